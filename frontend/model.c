// The public functions that load, check and describe models.
#include "frontend/input_ranks.h"
#include "frontend/program/program.h"
#include "kiln/bundle.h"

static const kiln_load_options default_options;

static const kiln_load_options *validate_options(const kiln_load_options *options) {
    if (!options)
        return &default_options;
    REQUIRE(options->input_shape_count == 0 ||
                (options->input_shape_count > 0 && options->input_shapes),
            "input_shape_count is %d, but must be the length of input_shapes",
            options->input_shape_count);
    REQUIRE(options->output_count == 0 || (options->output_count > 0 && options->outputs),
            "output_count is %d, but must be the length of outputs", options->output_count);
    for (int i = 0; i < options->output_count; i++)
        REQUIRE(options->outputs[i], "outputs[%d] is NULL", i);
    return options;
}

static struct blob_range borrow_memory(const void *data, size_t size) {
    return blob_get_range(blob_borrow(get_scratch_arena(), (struct bytes){data, data ? size : 0}));
}

/// Opens the model at `path`, or else the one in the memory that `options` points to.
static struct model_files open_model(const char *path, const kiln_load_options *options) {
    if (path || !options || !options->graph)
        return open_model_files(path, false);
    return (struct model_files){
        .graph = {"the graph in memory", borrow_memory(options->graph, options->graph_size)},
        .weights = {"the weights in memory", borrow_memory(options->weights, options->weights_size),
                    options->weights ? NULL : "no weights were given"}};
}

// ---- Loading

/// Fails if the import reports any diagnostic.
static kiln_program *load_program(struct model_files files, const kiln_load_options *options) {
    struct import *import = import_with_ranks(
        &files, (struct import){get_scratch_arena(), .options = validate_options(options)});
    struct text text = text_create(get_scratch_arena());
    FOR_EACH (diagnostic, import->diagnostics) {
        text_append(&text, import->diagnostics.count > 1 ? "\n  " : " ");
        if (*diagnostic->op)
            text_append(&text, "op %s (%d, first at %s): ", quote_name(diagnostic->op),
                        diagnostic->count, quote_name(diagnostic->first));
        text_append(&text, "%s", diagnostic->cause);
    }
    if (text.length)
        fail(import->status, "cannot load %s:%s", files.graph.label, text.chars);
    import_check_builder(import);
    kiln_program *program = import->program;
    import->program = NULL;
    program->is_importing = false;
    return program;
}

kiln_program *kiln_load_with_options(const char *path, const kiln_load_options *options) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    kiln_program *program = load_program(open_model(path, options), options);
    error_scope_leave(&scope);
    return program;
}

kiln_program *kiln_load(const char *path) {
    return kiln_load_with_options(path, NULL);
}

kiln_program *kiln_load_from_memory(const void *graph, size_t graph_size, const void *weights,
                                    size_t weights_size) {
    if (!graph) {
        set_last_error(KILN_INVALID, "kiln_load_from_memory: graph is NULL");
        return NULL;
    }
    return kiln_load_with_options(NULL, &(kiln_load_options){.graph = graph,
                                                             .weights = weights,
                                                             .graph_size = graph_size,
                                                             .weights_size = weights_size});
}

kiln_program *kiln_map_bundle(const char *path) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    kiln_program *program = load_program(open_model_files(path, true), NULL);
    error_scope_leave(&scope);
    return program;
}

kiln_program *kiln_bundle_from_memory(const void *data, size_t size) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    REQUIRE(data, "kiln_bundle_from_memory: data is NULL");
    struct model_files files = {.graph = {"the bytes in memory", borrow_memory(data, size)},
                                .expects_bundle = true};
    kiln_program *program = load_program(files, NULL);
    error_scope_leave(&scope);
    return program;
}

// ---- Reports

/// A report or a description, which the caller frees by its address.
struct owned_result {
    union {
        kiln_check_report report;
        kiln_model_info info;
    };
    struct arena *arena;
};

static struct owned_result *create_result(void) {
    struct owned_result *result = NEW(get_result_arena(), struct owned_result);
    result->arena = get_result_arena();
    return result;
}

static void destroy_result(void *result) {
    if (result)
        arena_destroy(((struct owned_result *)result)->arena);
}

kiln_check_report *kiln_check_with_options(const char *path, const kiln_load_options *options) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    struct model_files files = open_model(path, options);
    const struct import *import = import_with_ranks(
        &files, (struct import){get_result_arena(), .options = validate_options(options)});
    kiln_check_report *report = &create_result()->report;
    *report =
        (kiln_check_report){import->inputs.items, import->outputs.items, import->diagnostics.items,
                            import->inputs.count, import->outputs.count, import->diagnostics.count};
    const char *targets = kiln_bundle_targets(import->program);
    report->bundle_targets = targets ? arena_copy_string(get_result_arena(), targets) : NULL;
    error_scope_leave(&scope);
    return report;
}

kiln_check_report *kiln_check(const char *path) {
    return kiln_check_with_options(path, NULL);
}

void kiln_check_report_destroy(kiln_check_report *report) {
    destroy_result(report);
}

kiln_model_info *kiln_read_model_info(const char *path, const kiln_load_options *options) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    struct model_files files = open_model(path, options);
    struct import request = {get_result_arena(), .options = validate_options(options),
                             .mode = IMPORT_INFO,
                             .info = {.producer = "",
                                      .domain = "",
                                      .description = "",
                                      .graph_name = "",
                                      .graph_description = "",
                                      .version = KILN_UNKNOWN}};
    kiln_model_info *info = &create_result()->info;
    *info = import_files(&files, request)->info;
    error_scope_leave(&scope);
    return info;
}

void kiln_model_info_destroy(kiln_model_info *info) {
    destroy_result(info);
}
