// Models in Paddle's legacy format, with Paddle's outputs, and corrupted copies of their files.
// tests/conformance/legacy generates the models.
#include "tests/support/models.h"

#include <string.h>
#include <unistd.h>

static const char *get_fixture_path(const char *model, const char *file) {
    return get_source_path(test_format("tests/frontend/legacy/%s/%s", model, file));
}

static struct file_contents read_graph(const char *model) {
    return read_file(get_fixture_path(model, "inference.pdmodel"));
}

static struct file_contents read_weights(const char *model) {
    return read_file(get_fixture_path(model, "inference.pdiparams"));
}

static void expect_to_load(const char *path) {
    kiln_program *p = kiln_load(path);
    cr_expect(p, "%s", kiln_last_error());
    kiln_program_destroy(p);
}

static const char *save_model(struct file_contents graph, struct file_contents weights) {
    const char *directory = create_test_directory();
    write_file_in(directory, "config.json", LITERAL("{}"));
    write_file_in(directory, "net.pdmodel", graph);
    write_file_in(directory, "net.pdiparams", weights);
    return directory;
}

Test(legacy, loads_classifier_from_directory) {
    expect_stored_output(kiln_load(get_fixture_path("classifier", "")),
                         get_fixture_path("classifier", ""));
}

Test(legacy, loads_lstm_from_path_prefix) {
    expect_stored_output(kiln_load(get_fixture_path("crnn", "inference")),
                         get_fixture_path("crnn", ""));
}

Test(legacy, loads_loop_array_and_branch_from_memory) {
    struct file_contents graph = read_graph("decoder"), weights = read_weights("decoder");
    kiln_program *p = kiln_load_from_memory(graph.data, graph.size, weights.data, weights.size);
    memset(graph.data, 0, graph.size);
    memset(weights.data, 0, weights.size);
    expect_stored_output(p, get_fixture_path("decoder", ""));
}

Test(legacy, ops_match_paddle_2) {
    expect_all_stored_results("tests/frontend/legacy/ops/*");
}

Test(legacy, ops_saved_by_paddle_3_match_paddle_3) {
    expect_all_stored_results("tests/frontend/legacy/ops_of_paddle_3/*");
}

Test(legacy, every_layout_of_the_files_is_found) {
    expect_to_load(get_fixture_path("classifier", "inference.pdmodel"));
    expect_to_load(get_fixture_path("classifier", "inference.pdiparams"));
    const char *names[][2] = {
        {"__model__", "__params__"}, {"__model__", "params"}, {"model", "params"}};
    for (int i = 0; i < 3; i++) {
        const char *directory = create_test_directory();
        write_file_in(directory, names[i][1], read_weights("classifier"));
        expect_to_load(write_file_in(directory, names[i][0], read_graph("classifier")));
        expect_to_load(directory);
    }
}

Test(legacy, json_has_priority_in_a_directory_with_both_formats) {
    const char *directory =
        save_model(LITERAL(""),
                   read_file(get_source_path("tests/frontend/paddle/mobile/inference.pdiparams")));
    write_file_in(directory, "net.json",
                  read_file(get_source_path("tests/frontend/paddle/mobile/inference.json")));
    expect_to_load(directory);
}

Test(legacy, a_parameter_may_have_its_own_file) {
    const char *directory = create_test_directory();
    write_file_in(directory, "__model__", read_graph("decoder"));
    const char *file = write_file_in(directory, "create_parameter_0.w_0", read_weights("decoder"));
    expect_stored_output(kiln_load(directory), get_fixture_path("decoder", ""));
    unlink(file);
    EXPECT_FAILURE(!kiln_load(directory), "create_parameter_0.w_0", "No such file");
    write_file_in(directory, "__model__",
                  PATCH_CONTENTS(read_graph("decoder"), "create_p", "../ate_p"));
    EXPECT_FAILURE(!kiln_load(directory), "outside the model's directory");
}

Test(legacy, invalid_files_are_diagnosed) {
    struct file_contents graph = read_graph("classifier"), weights = read_weights("classifier");
    EXPECT_FAILURE(!kiln_load(save_model((struct file_contents){graph.data, 900}, weights)),
                   "net.pdmodel", "cut short");
    EXPECT_FAILURE(!kiln_load(save_model(LITERAL(""), weights)), "net.pdmodel", "empty");
    EXPECT_FAILURE(!kiln_load(save_model(weights, weights)), "net.pdmodel", "not a Paddle graph");
    EXPECT_FAILURE(!kiln_load(save_model(graph, read_weights("crnn"))), "net.pdiparams",
                   "another model");
    EXPECT_FAILURE(
        !kiln_load(save_model(graph, (struct file_contents){weights.data, weights.size - 1})),
        "net.pdiparams", "cut short");
    EXPECT_FAILURE(!kiln_load(write_file_in(create_test_directory(), "net.pdmodel", graph)),
                   "net.pdiparams", "No such file");
}

Test(legacy, diagnostics_use_the_legacy_op_names) {
    struct file_contents graph =
        PATCH_CONTENTS(read_graph("classifier"), "\x1a\x07softmax", "\x1a\x07hardmax");
    graph = PATCH_CONTENTS(graph, "offset\x10\x01\x25\0\0\x40\x40", "offset\x10\x01\x25\0\0\0\x40");
    graph = PATCH_CONTENTS(graph, "\x0a\x07strides", "\x0a\x07strider");
    graph = PATCH_CONTENTS(graph,
                           "\x0a\x05"
                           "alpha",
                           "\x0a\x05"
                           "fused");
    kiln_check_report *report = kiln_check(save_model(graph, read_weights("classifier")));
    const char *expected[][2] = {{"conv2d", "strides"},
                                 {"hard_swish", "offset is 2, and Kiln supports only 3"},
                                 {"matmul", "fused"},
                                 {"hardmax", "no converter"}};
    cr_assert(report && report->problem_count == 4, "%s", kiln_last_error());
    for (int i = 0; i < report->problem_count; i++) {
        cr_expect_str_eq(report->problems[i].op, expected[i][0]);
        cr_expect(strstr(report->problems[i].cause, expected[i][1]), "%s",
                  report->problems[i].cause);
    }
    cr_expect_str_eq(report->inputs[0].type, "f32[?, 3, ?, ?]");
    kiln_check_report_destroy(report);
}

Test(legacy, an_image_may_differ_from_its_declared_size) {
    kiln_check_report *report = kiln_check(get_fixture_path("classifier", ""));
    cr_assert(report && report->problem_count == 0);
    cr_expect_str_eq(report->inputs[0].type, "f32[?, 3, ?, ?]");
    kiln_check_report_destroy(report);
}

static void expect_program_or_error(struct file_contents graph, struct file_contents weights) {
    kiln_program *p = kiln_load_from_memory(graph.data, graph.size, weights.data, weights.size);
    if (!p && (!strstr(kiln_last_error(), "the graph in memory") ||
               strstr(kiln_last_error(), "internal error")))
        cr_assert_fail("%s", kiln_last_error());
    kiln_program_destroy(p);
}

Test(legacy, truncated_graphs_do_not_crash) {
    struct file_contents graph = read_graph("decoder"), weights = read_weights("decoder");
    char *end = (char *)test_allocate(graph.size) + graph.size;
    for (size_t size = 0; size < graph.size; size++)
        expect_program_or_error((struct file_contents){memcpy(end - size, graph.data, size), size},
                                weights);
}

Test(legacy, corrupted_graphs_do_not_crash) {
    const char *models[] = {"classifier", "crnn", "decoder"};
    for (int i = 0; i < 3; i++) {
        struct file_contents graph = read_graph(models[i]), weights = read_weights(models[i]);
        for (size_t offset = 0; offset < graph.size; offset += 7) {
            char original = graph.data[offset];
            graph.data[offset] = (char)(original ^ 1 << offset % 8);
            expect_program_or_error(graph, weights);
            graph.data[offset] = original;
        }
    }
}
