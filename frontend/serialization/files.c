// Two files cannot be replaced atomically, and STEM.weights may belong to something else. So a save
// writes the weights to STEM.CHECKSUM.weights, replaces the graph, and only then moves the weights
// to STEM.weights, if that name is free. After any step, the old program or the new one loads.
#include "frontend/serialization/files.h"

#include "base/cancellation.h"
#include "frontend/program/program.h"
#include "frontend/serialization/format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// ---- Names

/// NULL if the graph has none that is well formed.
static const char *get_checksum(const cJSON *root) {
    const char *checksum = cJSON_GetStringValue(json_find(root, SAVED_CHECKSUM_KEY));
    bool is_valid = checksum && strspn(checksum, HEXADECIMAL_DIGITS) == SAVED_CHECKSUM_DIGITS &&
                    !checksum[SAVED_CHECKSUM_DIGITS];
    return is_valid ? checksum : NULL;
}

static const char *get_default_path(const char *graph_path) {
    return path_replace_extension(graph_path, SAVED_WEIGHTS_EXTENSION);
}

static const char *get_checksum_path(const char *graph_path, const char *checksum) {
    return path_replace_extension(graph_path,
                                  scratch_format(".%s" SAVED_WEIGHTS_EXTENSION, checksum));
}

static const char *find_weights(const char *graph_path, const char *checksum) {
    const char *path = checksum ? get_checksum_path(graph_path, checksum) : NULL;
    return path && file_exists(path) ? path : get_default_path(graph_path);
}

const char *saved_find_weights(const char *graph_path, const cJSON *root) {
    return find_weights(graph_path, get_checksum(root));
}

// ---- Which programs a weights file belongs to

/// Reads only the first bytes, since the file may be another format's large model.
static bool starts_as_json(const char *path) {
    char prefix[256];
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        fail(KILN_IO, "cannot read %s: %s", quote_name(path), strerror(errno));
    ssize_t size = read(descriptor, prefix, sizeof prefix);
    close(descriptor);
    return size > 0 && json_matches_signature((struct bytes){prefix, size});
}

/// NULL unless the file is a saved program. Fails if it cannot be read, or is not valid JSON.
static const cJSON *read_graph(const char *path) {
    if (!starts_as_json(path))
        return NULL;
    const cJSON *root = json_parse(file_read(get_scratch_arena(), path), get_scratch_arena());
    return saved_is_program(root) ? root : NULL;
}

/// The weights of the program that a save replaces.
struct previous_weights {
    char path[PATH_MAX]; ///< Empty if there are none.
    char checksum[SAVED_CHECKSUM_DIGITS + 1];
    struct stat status;
    bool is_shared; ///< Whether another program in the directory may load them.
};

static bool is_link_to(const char *path, const struct stat *target) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && stat(path, &status) == 0 &&
           is_same_file(&status, target);
}

static bool has_external_data(const cJSON *root) {
    const cJSON *instruction = NULL, *attribute = NULL;
    cJSON_ArrayForEach (instruction, json_find(root, "instructions"))
        cJSON_ArrayForEach (attribute, json_find(instruction, "attributes"))
            if (json_find(attribute, "offset"))
                return true;
    return false;
}

/// A graph with no checksum, such as a hand-written one, loads the file with the default name.
static bool loads_weights(const char *graph_path, const struct previous_weights *weights) {
    const char *path = find_weights(graph_path, weights->checksum);
    if (strcmp(path, weights->path) != 0 && !is_link_to(path, &weights->status))
        return false;
    const cJSON *root = read_graph(graph_path);
    const char *checksum = get_checksum(root);
    return checksum ? strcmp(checksum, weights->checksum) == 0 : has_external_data(root);
}

/// True also if the file cannot be read, but not if it is invalid JSON.
static bool is_other_user(const char *graph_path, const char *name,
                          const struct previous_weights *weights) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        rethrow_if_fatal();
        return kiln_last_status() == KILN_IO;
    }
    struct stat graph;
    const char *path = path_replace_file_name(graph_path, name);
    bool is_user = strcmp(path, graph_path) != 0 && loads_weights(path, weights) &&
                   !(lstat(graph_path, &graph) == 0 && is_link_to(path, &graph));
    error_scope_leave(&scope);
    return is_user;
}

static bool has_other_users(const char *graph_path, const struct previous_weights *weights) {
    DIR *directory = directory_open(get_scratch_arena(), path_replace_file_name(graph_path, "."));
    if (!directory)
        return true;
    for (const struct dirent *entry = readdir(directory); entry; entry = readdir(directory))
        if (is_other_user(graph_path, entry->d_name, weights))
            return true;
    return false;
}

/// A file counts only if it has the checksum that the graph at `graph_path` records.
static void find_previous_weights(const char *graph_path, struct previous_weights *weights) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        rethrow_if_fatal();
        return;
    }
    const char *checksum = get_checksum(read_graph(graph_path));
    const char *path = checksum ? find_weights(graph_path, checksum) : "";
    if (stat(path, &weights->status) == 0 &&
        strcmp(saved_compute_checksum(blob_get_range(blob_open_file(get_scratch_arena(), path))),
               checksum) == 0) {
        snprintf(weights->path, sizeof weights->path, "%s", path);
        snprintf(weights->checksum, sizeof weights->checksum, "%s", checksum);
        weights->is_shared = true; // Until it is known not to be.
        weights->is_shared = has_other_users(graph_path, weights);
    }
    error_scope_leave(&scope);
}

// ---- Saving

/// Replaced weights keep their permissions. A new file is no more permissive than its graph.
static const char *select_permissions_path(const char *graph_path, const char *weights_path,
                                           const struct previous_weights *previous) {
    if (file_exists(weights_path))
        return weights_path;
    struct stat graph;
    bool is_stricter =
        stat(graph_path, &graph) == 0 && !(previous->status.st_mode & ~graph.st_mode & ACCESSPERMS);
    return *previous->path && (!previous->is_shared || is_stricter) ? previous->path : graph_path;
}

static void remove_file(void *path) {
    if (*(const char **)path)
        unlink(*(const char **)path);
}

/// Commits both files. If that fails, it leaves the directory as it was.
static void commit_files(struct temporary_file *graph, const char *graph_path,
                         struct temporary_file *weights, const char *weights_path) {
    const char **orphan_path = arena_defer(get_scratch_arena(), remove_file, sizeof *orphan_path);
    if (weights) {
        bool is_new = !file_exists(weights_path);
        file_commit(weights, weights_path);
        *orphan_path = is_new ? weights_path : NULL;
    }
    file_commit(graph, graph_path);
    *orphan_path = NULL;
}

/// Another process may have saved other weights under the name meanwhile.
static void remove_previous_weights(const struct previous_weights *weights) {
    struct stat status;
    if (!weights->is_shared && stat(weights->path, &status) == 0 &&
        is_same_file(&status, &weights->status))
        unlink(weights->path);
}

static void rename_unless_exists(const char *source, const char *destination) {
    struct stat status;
    bool is_unsupported =
        renameat2(AT_FDCWD, source, AT_FDCWD, destination, RENAME_NOREPLACE) != 0 &&
        errno != EEXIST;
    if (is_unsupported && lstat(destination, &status) != 0 && errno == ENOENT) // As on NFS.
        rename(source, destination);
}

static void save_program(const kiln_program *program, const char *path) {
    program_require_valid(program);
    REQUIRE(path && *path, "kiln_save: path is %s", path ? "empty" : "NULL");
    const char *default_path = get_default_path(path);
    REQUIRE(strcmp(path, default_path) != 0,
            "path %s is the name of a weights file: end it in .json", quote_name(path));
    struct previous_weights *previous = NEW(get_scratch_arena(), struct previous_weights);
    find_previous_weights(path, previous);

    struct saved_program saved = saved_encode(program, 1);
    const char *checksum_path = saved.checksum ? get_checksum_path(path, saved.checksum) : NULL;
    bool keeps_weights = saved.checksum && strcmp(saved.checksum, previous->checksum) == 0;
    struct temporary_file *graph = file_write_replacement(path, path, &saved.graph, 1);
    struct temporary_file *weights = NULL;
    if (checksum_path && !keeps_weights)
        weights = file_write_replacement(default_path,
                                         select_permissions_path(path, checksum_path, previous),
                                         &saved.weights, 1);
    commit_files(graph, path, weights, checksum_path);
    if (!keeps_weights)
        remove_previous_weights(previous);
    if (checksum_path)
        rename_unless_exists(checksum_path, default_path);
}

kiln_status kiln_save(const kiln_program *program, const char *path) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    save_program(program, path);
    return error_scope_leave(&scope);
}
