// The kiln command and the examples, as a user runs them.
#include "tests/support/system.h"

#include <cjson/cJSON.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define KILN(...) SPAWN(get_build_path("kiln"), __VA_ARGS__)
#define MODEL get_source_path("tests/frontend/paddle/residual")
#define INPUT test_format("x=%s/x.npy", MODEL)

static cJSON *parse_json_output(struct process_result result) {
    cr_assert_eq(result.status, 0, "%s", result.errors);
    cJSON **json = test_allocate(sizeof(cJSON *));
    *json = cJSON_Parse(result.output);
    cr_assert(*json, "%s", result.output);
    return *json;
}

static double get_number(const cJSON *object, const char *key) {
    cr_assert(cJSON_IsNumber(cJSON_GetObjectItem(object, key)), "there is no number %s", key);
    return cJSON_GetObjectItem(object, key)->valuedouble;
}

static void expect_exit(struct process_result result, int status, const char *expected_text) {
    cr_expect_eq(result.status, status, "%s", result.errors);
    cr_expect(strstr(status ? result.errors : result.output, expected_text),
              "\"%s\" is not in: %s%s", expected_text, result.output, result.errors);
}

Test(command, run_writes_the_outputs_and_counts_what_it_compiled) {
    use_new_cache();
    const char *directory = test_format("%s/new/directory", create_test_directory());
    cJSON *report = parse_json_output(
        KILN("run", MODEL, "--input", INPUT, "--output-dir", directory, "--json"));
    cJSON *output = cJSON_GetArrayItem(cJSON_GetObjectItem(report, "outputs"), 0);
    cr_expect_gt(get_number(report, "compiled"), 0);
    cr_expect_str_eq(cJSON_GetObjectItem(output, "name")->valuestring, "fetch_name_0");
    cr_expect_str_eq(cJSON_GetObjectItem(output, "dtype")->valuestring, "f32");
    cr_expect_eq(cJSON_GetArrayItem(cJSON_GetObjectItem(output, "shape"), 1)->valueint, 5);
    kiln_tensor written = tensor_from_file(cJSON_GetObjectItem(output, "file")->valuestring);
    cr_expect_null(
        tensor_find_difference(written, tensor_from_file(test_format("%s/y.npy", MODEL)), 1e-5));
    cr_expect_eq(get_number(parse_json_output(KILN("run", MODEL, "--input", INPUT, "--output-dir",
                                                   directory, "--json", "--threads", "1")),
                            "compiled"),
                 0);
}

Test(command, an_output_name_cannot_escape_the_output_directory) {
    const char *model = create_test_directory(), *directory = create_test_directory();
    const char *graph = replace_first(read_file(test_format("%s/inference.json", MODEL)).data,
                                      "fetch_name_0", "../\\u001b[2J");
    struct file_contents weights = read_file(test_format("%s/inference.pdiparams", MODEL));
    write_file(test_format("%s/m.json", model), graph, strlen(graph));
    write_file(test_format("%s/m.pdiparams", model), weights.data, weights.size);
    expect_exit(KILN("run", model, "--input", INPUT, "--output-dir", directory), 0,
                "../\\u001b[2J");
    cr_expect_eq(access(test_format("%s/_.___2J.npy", directory), R_OK), 0);
}

Test(command, a_run_that_cannot_write_every_output_writes_none) {
    const char *directory = create_test_directory(),
               *model = test_format("%s/two.json", create_test_directory());
    kiln_program *p = create_test_program();
    add_output(p, kiln_arange(p, KILN_F32, 3, 0, 1));
    add_output(p, kiln_arange(p, KILN_F32, 1 << 20, 0, 1));
    cr_assert_eq(kiln_save(p, model), KILN_OK);
    expect_exit(SPAWN("sh", "-c", "trap '' XFSZ; ulimit -f 1000; exec \"$0\" \"$@\"",
                      get_build_path("kiln"), "run", model, "--output-dir", directory),
                1, "y1.npy\": File too large");
    cr_expect_eq(count_directory_entries(directory, NULL), 0);
    SPAWN("sh", "-c", "ulimit -f 1000; ulimit -c 0; \"$0\" \"$@\"; true", get_build_path("kiln"),
          "run", model, "--output-dir", directory);
    cr_expect_eq(count_directory_entries(directory, NULL), 0, "a signal has left a temporary file");
    cr_assert_eq(mkdir(test_format("%s/y1.npy", directory), 0700), 0);
    expect_exit(KILN("run", model, "--output-dir", directory), 1, "Is a directory");
    cr_expect_eq(count_directory_entries(directory, NULL), 1);
}

Test(command, check_lists_the_inputs_and_outputs) {
    expect_exit(KILN("check", MODEL), 0, "x  f32[?, 3, ?, ?]");
    cr_expect(cJSON_IsTrue(
        cJSON_GetObjectItem(parse_json_output(KILN("check", MODEL, "--json")), "runnable")));
}

Test(command, explain_shows_kernels_and_every_stage) {
    expect_exit(KILN("explain", MODEL, "--shape", "x=1,3,32,32"), 0,
                "conv2d + batchnorm + add + relu");
    expect_exit(KILN("explain", MODEL, "--shape", "x=1,3,32,32"), 0, "working memory");
    expect_exit(KILN("explain", MODEL), 0, "not fused: it is an operand of a contraction");
    expect_exit(KILN("explain", MODEL, "--dot"), 0, "k0 -> b");
    expect_exit(KILN("explain", MODEL, "--dump", "program"), 0, "= conv2d(");
    expect_exit(KILN("explain", MODEL, "--dump", "layout"), 0, "= contract(");
    expect_exit(KILN("explain", MODEL, "--dump", "loops"), 0, "= fma ");
    expect_exit(KILN("explain", MODEL, "--dump", "asm"), 0, "kernel:");
    cr_expect_eq(get_number(parse_json_output(KILN("explain", MODEL, "--json")), "kernels"), 6);
    cr_expect_gt(
        get_number(parse_json_output(KILN("explain", MODEL, "--json", "--disable", "fusion")),
                   "kernels"),
        10);
}

Test(command, bench_reports_times) {
    cJSON *report = parse_json_output(KILN("bench", MODEL, "--shape", "x=2,3,16,16", "--seconds",
                                           "0", "--profile", "--callers", "3", "--json"));
    cr_expect_gt(get_number(report, "runs_per_second"), 0);
    cr_expect(get_number(report, "median_ms") > 0 && get_number(report, "first_result_ms") > 0 &&
              get_number(report, "compiled") >= 0);
    cJSON *first = cJSON_GetArrayItem(cJSON_GetObjectItem(report, "profile"), 0);
    cr_expect_eq(get_number(first, "operations"), 2.0 * (2 * 8 * 8 * 8) * (3 * 5 * 5));
    cr_expect_gt(get_number(first, "share_of_limit"), 0);
}

Test(command, a_trace_has_each_kernel_in_order_within_its_run) {
    const char *path = test_format("%s/trace.json", create_test_directory());
    cJSON *report = parse_json_output(KILN("bench", MODEL, "--shape", "x=2,3,16,16", "--seconds",
                                           "0", "--trace", path, "--json"));
    cJSON *trace = parse_json_output(SPAWN("/bin/cat", path)), *event = NULL;
    double now = 0, run_end = 0;
    int run_count = 0, kernel_event_count = 0;
    cJSON_ArrayForEach (event, cJSON_GetObjectItem(trace, "traceEvents")) {
        bool is_run = strcmp(cJSON_GetObjectItem(event, "name")->valuestring, "run") == 0;
        double start = get_number(event, "ts"), end = start + get_number(event, "dur");
        cr_expect_str_eq(cJSON_GetObjectItem(event, "ph")->valuestring, "X");
        run_end = is_run ? end : run_end;
        cr_expect(start > now - 1e-4 && end > start && end < run_end + 1e-4);
        now = is_run ? start : end;
        *(is_run ? &run_count : &kernel_event_count) += 1;
    }
    cr_expect(run_count > 0 && kernel_event_count == run_count * get_number(report, "kernels"));
    expect_exit(KILN("bench", MODEL, "--shape", "x=1,3,16,16", "--seconds", "0", "--trace",
                     create_test_directory()),
                1, "cannot write");
}

Test(command, a_trace_is_written_through_a_link) {
    const char *link = test_format("%s/stdout", create_test_directory());
    cr_assert_eq(symlink("/proc/self/fd/2", link), 0);
    cr_expect(strstr(
        KILN("bench", MODEL, "--shape", "x=1,3,16,16", "--seconds", "0", "--trace", link).errors,
        "traceEvents"));
}

Test(command, a_precision_is_one_of_three) {
    expect_exit(KILN("explain", MODEL, "--precision", "bf16x3"), 0, "kernel 0");
    expect_exit(KILN("explain", MODEL, "--precision", "f16"), 2, "f32 bf16x3 bf16 int8");
}

Test(precision, only_explicit_precisions_have_names) {
    cr_expect_str_eq(kiln_precision_name(KILN_PRECISION_F32), "f32");
    cr_expect_str_eq(kiln_precision_name(KILN_PRECISION_BF16X3), "bf16x3");
    cr_expect_str_eq(kiln_precision_name(KILN_PRECISION_BF16), "bf16");
    cr_expect_null(kiln_precision_name(KILN_PRECISION_DEFAULT));
    cr_expect_null(kiln_precision_name(KILN_PRECISION_INT8 + 1));
    cr_expect_null(kiln_precision_name((kiln_precision)-1));
}

Test(command, wrong_usage_is_status_2) {
    expect_exit(SPAWN(get_build_path("kiln")), 2, "give a command");
    expect_exit(KILN("fly", MODEL), 2, "no command \"fly\"");
    expect_exit(KILN("run", MODEL, "--input", INPUT), 2, "--output-dir");
    expect_exit(KILN("bench", MODEL, "--threads", "many"), 2, "must be an integer");
    expect_exit(KILN("bench", MODEL, "--shape", "x=1,-3"), 2, "not a shape");
    expect_exit(KILN("bench", MODEL, "--disable", "luck"), 2, "fusion");
    expect_exit(KILN("check", MODEL, "--profile"), 2, "does not take --profile");
}

Test(command, a_failure_is_status_1_and_names_the_expected_input) {
    const char *directory = create_test_directory();
    expect_exit(KILN("run", MODEL, "--output-dir", directory), 1, "--input x=FILE.npy");
    expect_exit(
        KILN("run", MODEL, "--input", test_format("y=%s/x.npy", MODEL), "--output-dir", directory),
        1, "the program has \"x\"");
    expect_exit(
        KILN("run", MODEL, "--input", test_format("x=%s/y.npy", MODEL), "--output-dir", directory),
        1, "expects f32[x.0, 3,");
    expect_exit(KILN("run", MODEL, "--input", test_format("x=%s/inference.json", MODEL),
                     "--output-dir", directory),
                1, "not a .npy file");
    expect_exit(KILN("bench", MODEL), 1, "--shape x=");
    expect_exit(KILN("check", directory), 1, "holds no model");
    cr_expect_eq(rmdir(directory), 0, "a failed run left something behind");
}

Test(command, the_readme_example_matches_the_built_example) {
    // The rows' scores are (2.5, 2) and (0.5, 2).
    expect_exit(SPAWN(get_build_path("kiln-example")), 0, "0.622 0.378\n0.182 0.818\n");
    cr_expect(strstr(read_file(get_source_path("README.md")).data,
                     read_file(get_source_path("examples/builder.c")).data));
}

Test(command, the_library_exports_only_its_api) {
    struct process_result symbols = SPAWN("nm", "--dynamic", "--defined-only",
                                          "--format=just-symbols", get_build_path("libkiln.so"));
    cr_assert(symbols.status == 0 && strstr(symbols.output, "kiln_run\n"));
    for (const char *line = symbols.output; *line; line = strchr(line, '\n') + 1)
        cr_expect_eq(strncmp(line, "kiln_", 5), 0, "%.40s", line);
}
