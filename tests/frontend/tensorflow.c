// Graphs that TensorFlow wrote, with its outputs, and corrupted copies of their files.
#include "tests/support/models.h"

#include <math.h>
#include <string.h>

static struct file_contents read_graph(const char *name) {
    return read_file(get_source_path(test_format("tests/frontend/tensorflow/%s/graph.pb", name)));
}

Test(tensorflow, window_ops_match_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/channels_*");
    expect_all_stored_results("tests/frontend/tensorflow/images");
}

Test(tensorflow, other_ops_match_tensorflow) {
    const char *names[] = {"arithmetic",     "reductions", "products", "movement",
                           "strided_slices", "resampling", "patches",  "transposed_convolutions",
                           "diagonals",      "segments",   "scatters", "guarded_arithmetic"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        expect_all_stored_results(test_format("tests/frontend/tensorflow/%s", names[i]));
}

Test(tensorflow, sets_and_arrays_match_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/*sets*");
    expect_all_stored_results("tests/frontend/tensorflow/*array*");
}

Test(tensorflow, random_ops_match_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/random_moments");
    expect_all_stored_results("tests/frontend/tensorflow/stateless_random");
}

Test(tensorflow, old_and_fused_ops_match_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/deprecated_ops");
    expect_all_stored_results("tests/frontend/tensorflow/block_cells");
    expect_all_stored_results("tests/frontend/tensorflow/fused_*");
}

Test(tensorflow, folded_shared_and_indexed_switches_match_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/dead_sides");
    expect_all_stored_results("tests/frontend/tensorflow/learning_phases_*");
    expect_all_stored_results("tests/frontend/tensorflow/switch_cases_*");
}

Test(tensorflow, transforms_match_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/transforms");
    expect_all_stored_results("tests/frontend/tensorflow/complex_*");
}

Test(tensorflow, control_flow_matches_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/control_flow_*");
    expect_all_stored_results("tests/frontend/tensorflow/sizes_*");
}

// ---- Scenarios: several runs on one context, of which TensorFlow rejects some

/// Uses a relative tolerance per element, so that an error in a small element is detected.
static void expect_close_elements(kiln_tensor actual, kiln_tensor expected, const char *label) {
    const char *difference = tensor_find_difference(actual, expected, 1e-5);
    cr_expect_null(difference, "%s: %s", label, difference);
    for (int64_t i = 0; !difference && i < tensor_count_elements(expected); i++) {
        double value = tensor_get(actual, i), reference = tensor_get(expected, i);
        cr_expect(fabs(value - reference) <= 1e-5 * fabs(reference), "%s: %g, expected %g", label,
                  value, reference);
    }
}

/// errors.txt has a line for each run: "-", or a part of its error message. tensors.npy has each
/// run's inputs, and then its outputs unless it fails.
static void check_scenario(const char *directory) {
    kiln_program *p = kiln_load(test_format("%s/graph.pb", directory));
    kiln_executable *executable = p ? kiln_compile(p, NULL) : NULL;
    cr_assert(executable, "%s: %s", directory, kiln_last_error());
    kiln_context *context = kiln_context_create(executable);
    const char *path = test_format("%s/tensors.npy", directory);
    FILE *file = fopen(path, "rb");
    cr_assert(file, "cannot open %s", path);
    char *lines = read_file(test_format("%s/errors.txt", directory)).data;
    for (int run = 0; *lines; run++) {
        const char *error = strsep(&lines, "\n");
        for (int i = 0; i < kiln_input_count(p); i++) {
            kiln_tensor input = tensor_read(file, path);
            cr_assert_eq(kiln_bind_input(context, kiln_input_at(p, i).name, &input), KILN_OK);
        }
        const char *message = kiln_run(context) == KILN_OK ? "-" : kiln_last_error();
        bool succeeds = strcmp(error, "-") == 0;
        cr_assert(succeeds ? strcmp(message, "-") == 0 : strstr(message, error) != NULL,
                  "%s, run %d: the error is %s, expected %s", directory, run, message, error);
        for (int i = 0; succeeds && i < kiln_output_count(p); i++)
            expect_close_elements(copy_context_output(context, kiln_output_at(p, i).name),
                                  tensor_read(file, path),
                                  test_format("%s, run %d, output %d", directory, run, i));
    }
    cr_expect_eq(fgetc(file), EOF, "%s has tensors for more runs", directory);
    fclose(file);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
}

Test(tensorflow, edge_case_results_and_errors_match_tensorflow) {
    for_each_match("tests/frontend/tensorflow/scenarios/*", check_scenario);
}

// ---- Nodes as inputs

static kiln_program *load_with_input(const char *fixture, const char *node, kiln_dims shape) {
    return kiln_load_with_options(
        get_source_path(test_format("tests/frontend/tensorflow/%s", fixture)),
        &(kiln_load_options){.input_shapes = &(kiln_input_shape){node, shape},
                             .input_shape_count = 1});
}

Test(tensorflow, a_node_with_a_given_shape_replaces_the_inputs_before_it) {
    kiln_program *p = load_with_input("scenarios/unranked_scalars", "hidden", KILN_SHAPE(2));
    cr_assert(p, "%s", kiln_last_error());
    cr_expect_eq(kiln_input_count(p), 3);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    kiln_bind_input(context, "hidden", &(kiln_tensor){KILN_F32, KILN_SHAPE(2), (float[]){3, -4}});
    kiln_bind_input(context, "x1", &(kiln_tensor){KILN_F32, KILN_SCALAR, &(float){1}});
    kiln_bind_input(context, "x2", &(kiln_tensor){KILN_BOOL, KILN_SCALAR, &(bool){false}});
    cr_assert_eq(kiln_run(context), KILN_OK, "%s", kiln_last_error());
    expect_close_elements(copy_context_output(context, "Identity"),
                          (kiln_tensor){KILN_F32, KILN_SHAPE(2), (float[]){-3, 4}}, "-hidden");
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
    EXPECT_FAILURE(!load_with_input("scenarios/unranked_scalars", "cond/Merge", KILN_SCALAR),
                   "\"Merge\" node \"cond/Merge\" cannot become an input");
}

// ---- Invalid files

Test(tensorflow, corrupted_graphs_load_or_fail_cleanly) {
    expect_corruption_is_handled("tests/frontend/tensorflow/*/graph.pb");
    expect_corruption_is_handled("tests/frontend/tensorflow/scenarios/assertions*/graph.pb");
}

Test(tensorflow, all_unsupported_ops_are_reported_together) {
    struct file_contents graph = PATCH_CONTENTS(read_graph("images"), "\x12\x03LRN", "\x12\x03NRL");
    graph = PATCH_CONTENTS(graph, "\x12\x0cSpaceToDepth", "\x12\x0cSpaceToWidth");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(graph, "NDHWC", "NWHDC")) &&
                       kiln_last_status() == KILN_UNSUPPORTED,
                   "\"NRL\" (2, first at \"LRN", "\"SpaceToWidth\" (1, first at \"SpaceToDepth\")",
                   "\"Conv3D\" (1, first at \"Conv3D\"): attribute data_format has the "
                   "unsupported value \"NWHDC\"");
    graph = PATCH_CONTENTS(read_graph("control_flow_structured"), "\x12\x04Tanh", "\x12\x04Tank");
    EXPECT_FAILURE(!load_contents(graph), "\"Tank\" (1, first at \"scan/while/scan/while/Tanh\")");
}

Test(tensorflow, unfrozen_graph_error_explains_freezing) {
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(read_graph("selected_sets"), "\x12\x0bPlaceholder",
                                                 "\x12\x0bVarHandleOp")),
                   "it is a variable", "convert_variables_to_constants_v2");
}

Test(tensorflow, invalid_files_are_diagnosed) {
    struct file_contents graph = read_graph("products");
    EXPECT_FAILURE(!load_contents((struct file_contents){graph.data, 30}), "TensorFlow",
                   "cut short");
    EXPECT_FAILURE(!load_contents(LITERAL("node {\n")), "as_text=False");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(graph, "\x0a\x02x1\x12", "\x0a\x02x9\x12")),
                   "\"x1\", which is not in the graph");
    graph = PATCH_CONTENTS(read_graph("array_growing_in_a_loop_older"), "\x12\x0dNextIteration",
                           "\x12\x0d"
                           "CheckNumerics");
    EXPECT_FAILURE(!load_contents(graph), "depends on its own result");
}

Test(tensorflow, unknown_result_name_in_a_function_is_rejected) {
    struct file_contents graph = read_graph("control_flow_structured");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(graph, "Tanh:y:0", "Tanh:w:0")),
                   "\"Tanh\" node \"scan/while/Tanh\" has no result named \"w\"");
    graph = read_graph("control_flow_older");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(graph, "TopKV2:indices:0", "TopKV2:indexes:0")),
                   "\"TopKV2\" node \"TopKV2\" has no result named \"indexes\"");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(graph, "TopKV2:indices:0", "TopKV2:values:01")),
                   "\"TopKV2:values:01\"", "is one tensor");
}

Test(tensorflow, diagnostics_continue_after_a_builder_error) {
    struct file_contents graph = PATCH_CONTENTS(PATCH_CONTENTS(read_graph("images"), "\x12\x03LRN",
                                                               "\x12\x03"
                                                               "Add"),
                                                "NDHWC", "NWHDC");
    EXPECT_FAILURE(!load_contents(graph), "\"Add\" (2, first at \"LRN", "expected 2 operands",
                   "\"Conv3D\" (1,", "NWHDC");
}

Test(tensorflow, array_whose_flow_skips_a_write_is_rejected) {
    struct file_contents graph = PATCH_CONTENTS(read_graph("growing_array_older"),
                                                "\x1a\x23TensorArrayWrite/TensorArrayWriteV3",
                                                "\x1a\x23TensorArray:00000000000000000000001");
    EXPECT_FAILURE(!load_contents(graph), "\"TensorArrayV3\" (1,", "not one chain");
}
