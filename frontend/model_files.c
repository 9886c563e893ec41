#include "frontend/model_files.h"

#include "base/cancellation.h"
#include "frontend/importers/common/wrong_formats.h"
#include "frontend/importers/onnx/onnx.h"
#include "frontend/importers/paddle/graph.h"
#include "frontend/importers/tensorflow/tensorflow.h"
#include "frontend/model_path.h"
#include "frontend/program/program.h"
#include "frontend/serialization/bundle.h"
#include "frontend/serialization/files.h"
#include "frontend/serialization/format.h"

/// Opens a file that the model may not need. An error is stored in `read_error`.
static struct model_file open_optional_file(const char *path) {
    struct arena *arena = get_scratch_arena();
    const char *label = quote_name(path);
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        rethrow_if_fatal();
        return (struct model_file){label, .read_error = scratch_format("%s", kiln_last_error())};
    }
    struct model_file source = {label, blob_get_range(blob_open_file(arena, path))};
    error_scope_leave(&scope);
    return source;
}

static void destroy_program(void *state) {
    kiln_program_destroy(((struct import *)state)->program);
}

static struct model_file open_paddle_weights(const struct model_files *files) {
    if (!files->path)
        return files->weights;
    struct model_file weights =
        open_optional_file(path_replace_extension(files->path, PADDLE_WEIGHTS));
    if (weights.read_error && file_exists(path_replace_extension(files->path, ".pdparams")))
        weights.read_error =
            scratch_format("%s; beside it are only " TRAINING_WEIGHTS_HINT, weights.read_error);
    return weights;
}

enum model_format { BUNDLE, JSON, LEGACY_PADDLE, ONNX, TENSORFLOW, SAVED_MODEL };

/// Detects the format from the contents, and falls back to the file name.
static enum model_format detect_format(const struct model_files *files) {
    struct bytes graph = blob_read_prefix(files->graph.contents);
    const char *path = files->path ? files->path : "";
    if (bundle_has_magic(graph) || files->expects_bundle || has_extension(path, BUNDLE_EXTENSION))
        return BUNDLE;
    if (json_matches_signature(graph) && !has_extension(path, ".pb"))
        return JSON;
    if (saved_model_recognises(graph))
        return SAVED_MODEL;
    if (tensorflow_recognises(graph))
        return TENSORFLOW;
    if (onnx_matches_signature(graph) || has_extension(path, ".onnx"))
        return ONNX;
    if (paddle_is_legacy(graph) || is_legacy_graph(path))
        return LEGACY_PADDLE;
    return has_extension(path, ".pb") ? TENSORFLOW : JSON;
}

static void import_legacy(struct import *import, const struct model_files *files) {
    struct paddle_graph graph = paddle_read_legacy(files->graph.contents);
    const char *path = files->path;
    struct model_file weights = {0};
    if (!path || !is_paddle_1_graph(path))
        weights = open_paddle_weights(files);
    else if (file_exists(path_replace_file_name(path, "__params__")))
        weights = open_optional_file(path_replace_file_name(path, "__params__"));
    else if (file_exists(path_replace_file_name(path, "params")))
        weights = open_optional_file(path_replace_file_name(path, "params"));
    else
        graph.weights_directory = path_replace_file_name(path, "");
    paddle_import(import, graph, &weights);
}

/// A saved program has its ports already, and declares nothing else.
static void require_no_port_options(const struct import *import) {
    const kiln_load_options *options = import->options;
    REQUIRE(import->mode != IMPORT_INFO && !options->output_count &&
                (!options->input_shape_count || options->shapes_are_examples),
            "it is a saved program or a bundle, but input_shapes, outputs and "
            "kiln_read_model_info are only for Paddle, ONNX and TensorFlow models");
}

static void import_json(struct import *import, const struct model_files *files) {
    const cJSON *root = json_parse(blob_read_bytes(get_scratch_arena(), files->graph.contents),
                                   get_scratch_arena());
    if (saved_is_program(root)) {
        require_no_port_options(import);
        struct model_file weights = files->path
                                        ? open_optional_file(saved_find_weights(files->path, root))
                                        : files->weights;
        saved_import(import, root, &weights, true);
    } else {
        struct model_file weights = open_paddle_weights(files);
        paddle_import(import, paddle_read_json(root), &weights);
    }
}

/// A caller that loads untrusted models must not receive machine code under a model's name.
static void import_bundle(struct import *import, const struct model_files *files) {
    REQUIRE(bundle_has_magic(blob_read_prefix(files->graph.contents)),
            "the file is not a bundle: it lacks the magic number that `kiln compile` writes");
    REQUIRE(files->path || files->expects_bundle, "the data is a bundle, which holds machine code: "
                                                  "if you trust it, use kiln_bundle_from_memory");
    REQUIRE(!files->path || !is_named_as_model(files->path),
            "the file is a bundle, which holds machine code, but has a model's file name: if "
            "you trust it, end its name in " BUNDLE_EXTENSION);
    require_no_port_options(import);
    bundle_import(import, files->graph.contents, !files->is_mapped);
}

static void import_graph(struct import *import, const struct model_files *files) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        fail(kiln_last_status(), "cannot load %s: %s", files->graph.label, kiln_last_error());
    enum model_format format = detect_format(files);
    REQUIRE(format == SAVED_MODEL || !import->options->signature,
            "the option signature is %s, but only a TensorFlow SavedModel has signatures",
            quote_name(import->options->signature));
    switch (format) {
    case BUNDLE: import_bundle(import, files); break;
    case JSON: import_json(import, files); break;
    case LEGACY_PADDLE: import_legacy(import, files); break;
    case ONNX: onnx_import(import, files->graph.contents, files->path, &files->weights); break;
    case TENSORFLOW: tensorflow_import(import, files->graph.contents); break;
    case SAVED_MODEL: saved_model_import(import, files->graph.contents, files->path); break;
    }
    error_scope_leave(&scope);
}

struct import *import_files(const struct model_files *files, struct import request) {
    struct import *import = arena_defer(get_scratch_arena(), destroy_program, sizeof *import);
    *import = request;
    import->program = kiln_program_create();
    import_check_builder(import);
    import->program->is_importing = true;
    reject_known_wrong_formats(&files->graph);
    import_graph(import, files);
    return import;
}

struct model_files open_model_files(const char *path, bool maps_file) {
    REQUIRE(path, "the model path is NULL");
    path = find_model_graph_path(path);
    struct blob *blob = (maps_file ? blob_map_file : blob_open_file)(get_scratch_arena(), path);
    return (struct model_files){path,
                                {quote_name(path), blob_get_range(blob)},
                                .expects_bundle = maps_file,
                                .is_mapped = maps_file};
}
