// Models that Paddle exported, with its outputs, and corrupted copies of their files.
// paddle_layers.py, paddle_ops and paddle_api in tests/conformance generate the models.
#include "tests/support/models.h"

#include <cjson/cJSON.h>
#include <locale.h>
#include <string.h>

static const char *get_fixture_path(const char *model, const char *file) {
    return get_source_path(test_format("tests/frontend/paddle/%s/%s", model, file));
}

Test(paddle, loads_residual_network_from_directory) {
    expect_stored_output(kiln_load(get_fixture_path("residual", "")),
                         get_fixture_path("residual", ""));
}

Test(paddle, loads_mobile_network_from_graph_file) {
    expect_stored_output(kiln_load(get_fixture_path("mobile", "inference.json")),
                         get_fixture_path("mobile", ""));
}

Test(paddle, loads_branches_from_memory) {
    struct file_contents graph = read_file(get_fixture_path("branches", "inference.json")),
                         weights = read_file(get_fixture_path("branches", "inference.pdiparams"));
    kiln_program *p = kiln_load_from_memory(graph.data, graph.size, weights.data, weights.size);
    memset(graph.data, 0, graph.size);
    memset(weights.data, 0, weights.size);
    expect_stored_output(p, get_fixture_path("branches", ""));
}

// ---- Many ops at once

Test(paddle, ops_match_paddle) {
    expect_all_stored_results("tests/frontend/paddle/ops/*");
}

Test(paddle, layers_match_paddle_from_both_formats) {
    expect_all_stored_results("tests/frontend/paddle/api/*");
}

/// A changed digit gives a wrong operand, axis, size or attribute.
static void check_changed_digits(const char *directory) {
    enum { ITERATION_COUNT = 150 };
    struct file_contents graph = read_file(test_format("%s/inference.json", directory)),
                         weights = {0};
    if (strstr(graph.data, "\"#\":\"p\"")) // It has a parameter.
        weights = read_file(test_format("%s/inference.pdiparams", directory));
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        char *digit = strpbrk(graph.data + random_below((int)graph.size), "0123456789");
        if (!digit)
            continue;
        char original = *digit;
        *digit = "0123456789-"[random_below(11)];
        kiln_program *p = kiln_load_from_memory(graph.data, graph.size, weights.data, weights.size);
        cr_expect(p || !strstr(kiln_last_error(), "internal"), "%s", kiln_last_error());
        kiln_program_destroy(p);
        *digit = original;
    }
}

Test(paddle, corrupted_graphs_load_or_fail_cleanly) {
    for_each_match("tests/frontend/paddle/ops/*", check_changed_digits);
    for_each_match("tests/frontend/paddle/api/json", check_changed_digits);
}

// ---- Files

static const char *read_graph_text(void) {
    return read_file(get_fixture_path("residual", "inference.json")).data;
}

static struct file_contents read_weights(const char *model) {
    return read_file(get_fixture_path(model, "inference.pdiparams"));
}

/// Saves a model under an unusual stem, beside another JSON file, and returns the directory.
static const char *save_model(const char *graph, struct file_contents weights) {
    const char *directory = create_test_directory();
    write_file_in(directory, "config.json", LITERAL("{}"));
    write_file_in(directory, "mod\xc3\xa8le v1.2.json", make_text_contents(graph));
    if (weights.data)
        write_file_in(directory, "mod\xc3\xa8le v1.2.pdiparams", weights);
    return directory;
}

Test(paddle, byte_order_mark_and_crlf_are_ignored) {
    const char *graph =
        test_format("\xef\xbb\xbf%s\r\n",
                    replace_first(read_graph_text(), "\"program\":", "\r\n\t\"program\" : "));
    expect_stored_output(kiln_load(save_model(graph, read_weights("residual"))),
                         get_fixture_path("residual", ""));
}

/// Reverses the keys of every object.
static void reverse_keys(cJSON *json) {
    for (cJSON *item = json->child; item; item = item->next)
        reverse_keys(item);
    for (int i = 1; cJSON_IsObject(json) && i < cJSON_GetArraySize(json); i++)
        cJSON_InsertItemInArray(json, 0, cJSON_DetachItemFromArray(json, i));
}

Test(paddle, indentation_and_key_order_are_ignored) {
    cJSON *tree = cJSON_Parse(read_graph_text());
    reverse_keys(tree);
    char *graph = cJSON_Print(tree);
    cr_assert(strstr(graph, "\"program\"") < strstr(graph, "\"base_code\""));
    expect_stored_output(kiln_load(save_model(graph, read_weights("residual"))),
                         get_fixture_path("residual", ""));
    cJSON_free(graph);
    cJSON_Delete(tree);
}

Test(paddle, decimal_comma_locale_has_no_effect) {
    kiln_program *p = kiln_load(get_fixture_path("residual", ""));
    char *expected = kiln_program_print(p);
    const char *directory = create_test_directory(),
               *path = test_format("%s/saved.json", directory);
    SPAWN("localedef", "-i", "de_DE", "-f", "ISO-8859-1", test_format("%s/comma", directory));
    setenv("LOCPATH", directory, 1);
    cr_assert(setlocale(LC_NUMERIC, "comma") && strcmp(test_format("%.1f", 0.5), "0,5") == 0);

    cr_assert_eq(kiln_save(p, path), KILN_OK);
    kiln_program_destroy(p);
    expect_stored_output(kiln_load(path), get_fixture_path("residual", ""));
    p = kiln_load(get_fixture_path("residual", ""));
    char *actual = kiln_program_print(p);
    cr_expect_str_eq(actual, expected);
    expect_stored_output(p, get_fixture_path("residual", ""));
    kiln_free(actual);
    kiln_free(expected);
}

Test(paddle, invalid_weights_are_diagnosed) {
    struct file_contents weights = read_weights("residual");
    char lfs_pointer[] = "version https://git-lfs.github.com/spec/v1\n", pickle[] = "\x80\x04\x95";
    EXPECT_FAILURE(!kiln_load(save_model(read_graph_text(),
                                         (struct file_contents){weights.data, weights.size - 5})),
                   "v1.2.pdiparams", "cut short");
    EXPECT_FAILURE(!kiln_load(save_model(read_graph_text(),
                                         (struct file_contents){weights.data, weights.size + 1})),
                   "v1.2.pdiparams", "1 bytes left");
    EXPECT_FAILURE(!kiln_load(save_model(read_graph_text(), read_weights("mobile"))),
                   "v1.2.pdiparams", "another model", "f32[8]");
    EXPECT_FAILURE(!kiln_load(save_model(read_graph_text(),
                                         (struct file_contents){lfs_pointer, sizeof lfs_pointer})),
                   "v1.2.pdiparams", "Git LFS");
    EXPECT_FAILURE(
        !kiln_load(save_model(read_graph_text(), (struct file_contents){pickle, sizeof pickle})),
        "v1.2.pdiparams", ".pdparams");
    const char *path = test_format("%s/mod\xc3\xa8le v1.2.json",
                                   save_model(read_graph_text(), (struct file_contents){0}));
    EXPECT_FAILURE(!kiln_load(path), "v1.2.pdiparams", "No such file");
}

Test(paddle, training_weights_and_html_files_are_diagnosed) {
    const char *directory = create_test_directory(),
               *weights = test_format("%s/m.pdparams", directory),
               *graph = test_format("%s/m.json", directory);
    write_file(weights, "\x80\x05", 2);
    EXPECT_FAILURE(!kiln_load(weights), "paddle.jit.save");
    EXPECT_FAILURE(!kiln_load(directory), "paddle.jit.save");
    write_file(graph, read_graph_text(), strlen(read_graph_text()));
    EXPECT_FAILURE(!kiln_load(directory), "m.pdiparams", "paddle.jit.save");
    write_file(graph, "<html>", 6);
    EXPECT_FAILURE(!kiln_load(directory), "web page");
}

Test(paddle, invalid_graphs_are_diagnosed) {
    struct file_contents weights = read_weights("residual");
    EXPECT_FAILURE(!kiln_load(save_model(test_format("%.900s", read_graph_text()), weights)),
                   "v1.2.json", "not valid JSON", "cut short");
    EXPECT_FAILURE(!kiln_load(save_model("{\"architectures\": []}", weights)), "v1.2.json",
                   "not a Paddle graph");
    EXPECT_FAILURE(!kiln_load(save_model("", weights)), "v1.2.json", "empty");
    EXPECT_FAILURE(
        !kiln_load(save_model(
            replace_first(read_graph_text(), "\"I\":[{\"%\":", "\"I\":[{\"%\":999"), weights)),
        "nothing before it defines");
    EXPECT_FAILURE(!kiln_load(create_test_directory()), "holds no model");
    EXPECT_FAILURE(!kiln_load("/no/such/model.json"), "/no/such/model.json", "No such file");
}

Test(paddle, truncated_weights_are_rejected) {
    struct file_contents weights = read_weights("branches"),
                         graph = read_file(get_fixture_path("branches", "inference.json"));
    for (size_t size = 0; size < weights.size; size++)
        cr_assert_null(kiln_load_from_memory(
            graph.data, graph.size, memcpy(test_allocate(size), weights.data, size), size));
}

Test(paddle, all_unsupported_ops_are_reported_together) {
    const char *graph =
        replace_first(replace_first(read_graph_text(), "1.relu", "1.warp"), "1.relu", "1.warp");
    const char *directory = save_model(
        replace_first(replace_first(graph, "1.matmul", "1.fold"), "EXPLICIT", "SIDEWAYS"),
        read_weights("residual"));
    EXPECT_FAILURE(!kiln_load(directory) && kiln_last_status() == KILN_UNSUPPORTED, "\"warp\" (2,",
                   "\"fold\" (1,", "SIDEWAYS");

    kiln_check_report *report = kiln_check(directory);
    cr_assert(report && report->problem_count == 3 && report->input_count == 1 &&
              report->output_count == 1);
    cr_expect_str_eq(report->inputs[0].type, "f32[?, 3, ?, ?]");
    cr_expect_str_eq(report->problems[1].op, "warp");
    cr_expect(strstr(report->problems[1].first, "ReLU"), "%s", report->problems[1].first);
    kiln_check_report_destroy(report);
}

Test(paddle, the_check_command_lists_every_unsupported_op) {
    const char *graph =
        replace_first(replace_first(read_graph_text(), "1.relu", "1.warp"), "1.relu", "1.warp");
    const char *directory =
        save_model(replace_first(graph, "1.matmul", "1.fold"), read_weights("residual"));
    struct process_result result = SPAWN(get_build_path("kiln"), "check", directory);
    cr_expect_eq(result.status, 1);
    const char *expected_substrings[] = {"warp (2, first at ", "ReLU", "fold (1, first at ",
                                         "Linear"};
    for (size_t i = 0; i < sizeof expected_substrings / sizeof *expected_substrings; i++)
        cr_expect(strstr(result.output, expected_substrings[i]), "%s", result.output);
}
