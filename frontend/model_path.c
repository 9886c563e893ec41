#include "frontend/model_path.h"

#include "frontend/importers/common/wrong_formats.h"
#include "frontend/serialization/bundle.h"
#include "frontend/serialization/format.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LEGACY_GRAPH ".pdmodel"

bool has_extension(const char *path, const char *extension) {
    return strcmp(path, path_replace_extension(path, extension)) == 0;
}

bool is_paddle_1_graph(const char *path) {
    return strcmp(path_get_file_name(path), "__model__") == 0 ||
           (strcmp(path_get_file_name(path), "model") == 0 &&
            file_exists(path_replace_file_name(path, "params")));
}

bool is_legacy_graph(const char *path) {
    return has_extension(path, LEGACY_GRAPH) || is_paddle_1_graph(path);
}

static bool is_weights_file(const char *path) {
    return has_extension(path, PADDLE_WEIGHTS) || has_extension(path, SAVED_WEIGHTS_EXTENSION);
}

bool is_named_as_model(const char *path) {
    return is_legacy_graph(path) || has_extension(path, ".json") || has_extension(path, ".onnx") ||
           has_extension(path, ".pb") || is_weights_file(path);
}

static void free_matches(void *matches) {
    globfree(matches);
}

static const glob_t *list_files(const char *directory) {
    struct text pattern = text_create(get_scratch_arena());
    for (const char *c = directory; *c; c++)
        text_append(&pattern, strchr("*?[\\", *c) ? "\\%c" : "%c", *c);
    text_append(&pattern, "/*");
    glob_t *matches = arena_defer(get_scratch_arena(), free_matches, sizeof *matches);
    int result = glob(pattern.chars, GLOB_ERR, NULL, matches);
    if (result != 0 && result != GLOB_NOMATCH)
        fail(result == GLOB_NOSPACE ? KILN_NO_MEMORY : KILN_IO, "cannot read the directory %s: %s",
             quote_name(directory), strerror(errno));
    return matches;
}

/// Returns the priority of `path` as the graph file, or -1 if it is not a model. Published
/// directories hold other JSON too, so a graph with weights, or with the usual name, ranks higher.
/// Some hold a graph in both of Paddle's formats, or a converted or quantised copy. A bundle holds
/// code, so it ranks below any graph.
static int get_graph_priority(const char *path) {
    const char *name = path_get_file_name(path);
    bool has_weights = file_exists(path_replace_extension(path, PADDLE_WEIGHTS));
    if (is_legacy_graph(path))
        return 4 + has_weights;
    if (has_extension(path, ".onnx") || has_extension(path, ".pb") ||
        strcmp(name, "saved_model.pbtxt") == 0)
        return 3 + (strcmp(name, "model.onnx") == 0 || strcmp(name, "saved_model.pb") == 0);
    if (has_extension(path, BUNDLE_EXTENSION))
        return 1;
    if (!has_extension(path, ".json"))
        return -1;
    if (has_weights || file_exists(path_replace_extension(path, SAVED_WEIGHTS_EXTENSION)))
        return 6;
    bool has_usual_name = strcmp(name, "inference.json") == 0 || strcmp(name, "model.json") == 0;
    return has_usual_name || file_exists(path_replace_extension(path, ".pdparams")) ? 3 : 0;
}

static bool is_directory(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void reject_other_formats(const char *directory, const glob_t *files) {
    for (size_t i = 0; i < files->gl_pathc; i++) {
        const char *description = describe_wrong_extension(files->gl_pathv[i]);
        REQUIRE(!description, "the directory %s holds only %s, which is %s", quote_name(directory),
                quote_name(path_get_file_name(files->gl_pathv[i])), description);
    }
}

/// TensorFlow Serving and Estimator put each version of a SavedModel in a numbered subdirectory.
/// Returns the graph of the highest version, or NULL.
static const char *find_latest_version(const glob_t *files) {
    const char *latest = NULL;
    unsigned long long latest_version = 0;
    for (size_t i = 0; i < files->gl_pathc; i++) {
        const char *name = path_get_file_name(files->gl_pathv[i]);
        const char *graph = scratch_format("%s/saved_model.pb", files->gl_pathv[i]);
        unsigned long long version = strtoull(name, NULL, 10);
        if (!name[strspn(name, "0123456789")] && version >= latest_version && file_exists(graph)) {
            latest = graph;
            latest_version = version;
        }
    }
    return latest;
}

static const char *find_graph(const char *directory) {
    const glob_t *files = list_files(directory);
    const char *best = NULL, *tied = NULL;
    for (size_t i = 0; i < files->gl_pathc; i++) {
        const char *path = files->gl_pathv[i];
        if (get_graph_priority(path) < 0)
            continue;
        int difference = best ? get_graph_priority(path) - get_graph_priority(best) : 1;
        if (difference > 0) {
            best = path;
            tied = NULL;
        } else if (difference == 0) {
            tied = path;
        }
    }
    // A Hugging Face repository has JSON files that are no graphs, and its exports under onnx/.
    if (!best || get_graph_priority(best) == 0) {
        const char *exports = scratch_format("%s/onnx", directory);
        if (is_directory(exports) && strcmp(path_get_file_name(directory), "onnx") != 0)
            return find_graph(exports);
        const char *latest = find_latest_version(files);
        if (latest)
            return latest;
        reject_other_formats(directory, files);
    }
    REQUIRE(
        best,
        "the directory %s holds no model: Kiln looks for a .json, .pdmodel, __model__, .onnx or "
        ".pb graph, or a .kiln bundle",
        quote_name(directory));
    REQUIRE(!tied, "the directory %s holds both %s and %s: give the path of one",
            quote_name(directory), quote_name(best), quote_name(tied));
    return best;
}

const char *find_model_graph_path(const char *path) {
    if (is_directory(path))
        return find_graph(path);
    if (!is_weights_file(path) && file_exists(path))
        return path;
    const char *prefix = is_weights_file(path) ? path_replace_extension(path, "") : path;
    const char *json = scratch_format("%s.json", prefix),
               *legacy = scratch_format("%s" LEGACY_GRAPH, prefix);
    if (file_exists(json))
        return json;
    return file_exists(legacy) ? legacy : is_weights_file(path) ? json : path;
}
