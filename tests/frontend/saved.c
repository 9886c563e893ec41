// Kiln's file format: round trips, hand-written files, and invalid files.
#include "tests/support/system.h"

#include <dirent.h>
#include <float.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define KILN(...) SPAWN(get_build_path("kiln"), __VA_ARGS__)

static const char *join_path(const char *directory, const char *name) {
    return test_format("%s/%s", directory, name);
}

/// Asserts that `p` has loaded, and keeps it reachable until the test's process exits.
static kiln_program *keep_program(kiln_program *p) {
    cr_assert(p, "%s", kiln_last_error());
    kiln_program **reference = test_allocate(sizeof(kiln_program *));
    return *reference = p;
}

static const char *print_program(const kiln_program *p) {
    char *text = kiln_program_print(p), *copy = test_format("%s", text);
    kiln_free(text);
    return copy;
}

/// Saves `p` as model.json in a new directory, and returns the directory.
static const char *save_to_new_directory(const kiln_program *p) {
    const char *directory = create_test_directory();
    cr_assert_eq(kiln_save(p, join_path(directory, "model.json")), KILN_OK, "%s",
                 kiln_last_error());
    return directory;
}

// ---- Round trips

/// Checks that the copy prints the same, and is saved the same.
static kiln_program *round_trip(const kiln_program *p) {
    const char *directory = save_to_new_directory(p);
    kiln_program *copy = keep_program(kiln_load(directory));
    cr_expect_str_eq(print_program(copy), print_program(p));
    cr_expect_str_eq(read_file(join_path(save_to_new_directory(copy), "model.json")).data,
                     read_file(join_path(directory, "model.json")).data);
    return copy;
}

static void expect_same_results(const kiln_program *p, const kiln_program *copy,
                                const kiln_tensor *inputs) {
    kiln_tensor *expected = evaluate_program(p, inputs), *actual = evaluate_program(copy, inputs);
    cr_assert(expected && actual, "%s", kiln_last_error());
    for (int i = 0; i < kiln_output_count(p); i++)
        cr_expect_null(tensor_find_difference(actual[i], expected[i], 0), "output %d differs", i);
}

static void expect_same_bits(kiln_tensor tensor) {
    kiln_program *p = create_test_program();
    add_output(p, add_tensor_constant(p, tensor));
    kiln_program *copy = round_trip(p);
    kiln_tensor read;
    cr_assert(kiln_var_constant(copy, kiln_output_at(copy, 0).value, &read));
    cr_expect(memcmp(read.data, tensor.data, kiln_tensor_bytes(&tensor)) == 0, "%s",
              print_program(copy));
}

Test(saved, attributes_of_every_type_and_several_results) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(4, 6));
    kiln_var input = add_input_like(p, x), outputs[3], indices;
    kiln_split(p, input, 1, KILN_DIMS(1, -1, 2), outputs);
    add_output(p, kiln_topk(p, outputs[1], 2, 0, false, &indices));
    add_output(p, kiln_cast(p, indices, KILN_I16));
    add_output(p, kiln_scale(p, outputs[2], 0.1, -1e-300, false));
    add_output(p, kiln_pad(p, input, KILN_DIMS(1, 0), KILN_DIMS(0, -2), KILN_PAD_REFLECT, 0));
    add_output(p, kiln_pad(p, input, KILN_DIMS(1, 0), KILN_DIMS(0, 0), KILN_PAD_CONSTANT, NAN));
    add_output(p, kiln_clip(p, input, -0.0, INFINITY));
    add_output(p, kiln_fill_constant(p, KILN_F64, KILN_SCALAR, -INFINITY, NULL));
    add_output(p, kiln_fill_constant(p, KILN_I64, KILN_SHAPE(2), 0, "9007199254740993"));
    add_output(p, kiln_slice(p, input, KILN_NO_DIMS, KILN_DIMS(INT64_MAX, 1),
                             KILN_DIMS(INT64_MIN, INT64_MAX), KILN_DIMS(-1, 2)));
    add_output(p, kiln_resize(p, input, KILN_SHAPE(4, 9),
                              &(kiln_resize_options){KILN_RESIZE_LINEAR, .scales = {0, 1.6}}));
    add_output(p, kiln_layer_norm(p, input, KILN_NO_VAR, outputs[0], 1, 1e-3));
    add_output(p, input);
    expect_same_results(p, round_trip(p), &x);
}

Test(saved, quantization_ops) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, 4));
    kiln_var input = add_input_like(p, x);
    kiln_var scales = kiln_constant(p, KILN_F32, KILN_SHAPE(2, 2), (float[]){0.1F, 0.02F, 0.3F, 1});
    kiln_var half = kiln_fill_constant(p, KILN_F32, KILN_SCALAR, 0.5, NULL);
    kiln_var zero = kiln_fill_constant(p, KILN_I8, KILN_SCALAR, 3, NULL);
    kiln_var packed = kiln_constant(p, KILN_I8, KILN_SHAPE(2, 2), (int8_t[]){-128, 127, 53, -7});
    kiln_var integers = kiln_unpack_int4(p, packed);
    add_output(p, kiln_quantize(p, input, scales, zero, 1, 2, true));
    add_output(p, kiln_requantize(p, kiln_cast(p, integers, KILN_I32), half, zero, 0, true));
    add_output(p, kiln_quantized_matmul(p, input, kiln_dequantize(p, integers, scales, zero, 1, 2),
                                        false, true));
    expect_same_results(p, round_trip(p), &x);
}

Test(saved, expressions_of_dynamic_sizes) {
    kiln_program *p = create_test_program();
    kiln_dim n = kiln_symbol(p, "n"), m = kiln_symbol(p, "m");
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(n, m));
    kiln_dim half = kiln_dim_floor_divide(p, kiln_dim_add(p, n, 1), 2);
    kiln_dim product = kiln_dim_multiply(p, kiln_dim_multiply(p, n, m), kiln_dim_add(p, m, -3));
    kiln_dim odd = kiln_dim_subtract(p, n, kiln_dim_multiply(p, kiln_dim_floor_divide(p, n, 2), 2));
    add_output(p, kiln_dims_tensor(p, KILN_I64,
                                   KILN_DIMS(half, product, odd, kiln_dim_subtract(p, 7, m),
                                             kiln_dim_floor_divide(p, n, m), kiln_dim_min(p, n, m),
                                             kiln_dim_max(p, half, kiln_dim_multiply(p, m, 3)))));
    add_output(p, kiln_topk(p, x, half, 0, true, NULL));
    kiln_program *copy = keep_program(kiln_load(save_to_new_directory(p)));
    expect_same_results(p, copy, TENSORS(tensor_random(KILN_F32, KILN_SHAPE(9, 2))));
    expect_same_results(p, copy, TENSORS(tensor_random(KILN_F32, KILN_SHAPE(4, 5))));
}

Test(saved, extreme_elements_keep_their_bits) {
    const int64_t exact = (int64_t)1 << 53;
    const int64_t integers[] = {INT64_MIN, -exact - 1, -exact,    1 - exact, 0,
                                exact - 1, exact,      exact + 1, INT64_MAX};
    expect_same_bits((kiln_tensor){KILN_I64, KILN_SHAPE(9), integers});
    for (kiln_dtype dtype = 0; kiln_dtype_name(dtype); dtype++) {
        expect_same_bits(TENSOR(dtype, KILN_SHAPE(2, 7), NAN, -NAN, INFINITY, -INFINITY, -0.0, 0.1,
                                65504, 0x1p-24, FLT_MAX, FLT_TRUE_MIN, DBL_MAX, -DBL_TRUE_MIN,
                                DBL_MIN, 1 + DBL_EPSILON));
        expect_same_bits(tensor_random(dtype, KILN_SHAPE(256)));
        expect_same_bits(tensor_random(dtype, KILN_SCALAR));
        expect_same_bits(tensor_zeros(dtype, KILN_SHAPE(3, 0)));
    }
}

Test(saved, any_name_round_trips) {
    static const char *const names[] = {"a \"b\" \\ /",
                                        "\n\t\x1b[2J\x7f",
                                        "mod\xc3\xa8le \xf0\x9f\x94\xa5",
                                        "not UTF-8 \xff",
                                        "%s%n",
                                        "v1",
                                        " 5",
                                        "1e3",
                                        "min",
                                        "}{"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        kiln_program *p = create_test_program();
        kiln_var x = kiln_input(p, names[i], KILN_F32, KILN_SHAPE(kiln_symbol(p, names[i])));
        kiln_set_name(p, names[i]);
        kiln_var w = kiln_parameter(p, names[i], KILN_F32, KILN_SCALAR, &(float){2});
        kiln_output(p, names[i], kiln_add(p, x, w));
        kiln_program *copy = round_trip(p);
        cr_expect_str_eq(kiln_input_at(copy, 0).name, names[i]);
        cr_expect_str_eq(kiln_instruction_at(copy, 1)->name, names[i]);
        cr_expect(!kiln_dim_is_constant(kiln_var_shape(copy, kiln_input_at(copy, 0).value).at[0]));
    }
}

/// x plus a vector of 300 elements, which is too long to be written inline.
static kiln_program *create_shift_program(double shift) {
    kiln_program *p = create_test_program();
    kiln_tensor vector = F32(KILN_SHAPE(300), shift);
    kiln_var x = add_input_like(p, vector);
    add_output(p, kiln_add(p, x, kiln_parameter(p, "shift", KILN_F32, vector.shape, vector.data)));
    return p;
}

Test(saved, only_large_constants_need_a_weights_file) {
    kiln_program *p = create_test_program();
    add_output(p, add_tensor_constant(p, tensor_random(KILN_F32, KILN_SHAPE(256))));
    cr_expect_eq(count_directory_entries(save_to_new_directory(p), NULL), 1);
    // The odd count of bytes leaves the next constant unaligned in the file.
    add_output(p, add_tensor_constant(p, tensor_random(KILN_I8, KILN_SHAPE(257))));
    add_output(p, add_tensor_constant(p, tensor_random(KILN_F64, KILN_SHAPE(20, 20))));
    cr_expect_eq(read_file(join_path(save_to_new_directory(p), "model.weights")).size,
                 257 + 400 * sizeof(double));
    expect_same_results(p, round_trip(p), NULL);
}

Test(saved, a_parameter_can_still_be_replaced) {
    kiln_executable *executable = kiln_compile(round_trip(create_shift_program(1)), NULL);
    kiln_context *context = kiln_context_create(executable);
    kiln_tensor x = F32(KILN_SHAPE(300), 10), y;
    cr_assert(!kiln_set_parameter(executable, "shift", TENSORS(F32(x.shape, 5))) &&
                  !kiln_bind_input(context, "x0", &x) && !kiln_run(context) &&
                  !kiln_get_output(context, "y0", &y),
              "%s", kiln_last_error());
    cr_expect_null(tensor_find_difference(y, F32(x.shape, 15), 0));
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

Test(saved, paddle_models) {
    static const char *const models[] = {"branches", "mobile", "residual"};
    for (int i = 0; i < 3; i++) {
        const char *directory = join_path(get_source_path("tests/frontend/paddle"), models[i]);
        kiln_program *p = keep_program(kiln_load(directory));
        expect_same_results(p, keep_program(kiln_load(save_to_new_directory(p))),
                            TENSORS(tensor_from_file(join_path(directory, "x.npy"))));
    }
}

Test(saved, loads_from_memory_and_by_any_of_its_paths) {
    kiln_program *p = create_shift_program(3);
    const char *directory = save_to_new_directory(p);
    struct file_contents graph = read_file(join_path(directory, "model.json")),
                         weights = read_file(join_path(directory, "model.weights"));
    EXPECT_FAILURE(!kiln_load_from_memory(graph.data, graph.size, NULL, 0),
                   "no weights were given");
    kiln_program *copy =
        keep_program(kiln_load_from_memory(graph.data, graph.size, weights.data, weights.size));
    memset(graph.data, 0, graph.size);
    memset(weights.data, 0, weights.size);
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(300));
    expect_same_results(p, copy, &x);
    expect_same_results(p, keep_program(kiln_load(join_path(directory, "model"))), &x);
    expect_same_results(p, keep_program(kiln_load(join_path(directory, "model.weights"))), &x);
}

// The files were written by the first release. Never write them again.
Test(saved, format_version_1_gives_the_same_results_in_every_release) {
    const char *directory = get_source_path("tests/frontend/saved");
    kiln_tensor x = tensor_from_file(join_path(directory, "x.npy"));
    kiln_tensor expected[] = {tensor_from_file(join_path(directory, "scores.npy")),
                              tensor_from_file(join_path(directory, "classes.npy"))};
    expect_outputs(keep_program(kiln_load(join_path(directory, "version1.json"))), &x, expected,
                   1e-5);
}

// ---- Hand-written files

/// Returns the example in the manual. Each test below corrupts one part of it.
static const char *read_manual_example(void) {
    const char *start = strstr(read_file(get_source_path("docs/models.md")).data, "```json\n");
    cr_assert(start);
    start += strlen("```json\n");
    return test_format("%.*s", (int)(strstr(start, "```") - start), start);
}

static kiln_program *load_text(const char *text) {
    return kiln_load_from_memory(text, strlen(text), NULL, 0);
}

#define EXPECT_REJECTED(old, new, ...)                                                             \
    EXPECT_FAILURE(!load_text(replace_first(read_manual_example(), old, new)), __VA_ARGS__)

Test(saved, the_manual_s_example_runs) {
    kiln_tensor x = F32(KILN_SHAPE(2, 2), 1, 2, -3, 4), y = F32(KILN_SHAPE(4), 1.5, 1, 0, 3);
    expect_outputs(keep_program(load_text(read_manual_example())), &x, &y, 0);
    const char *with_bom_and_crlf =
        test_format("\xef\xbb\xbf%s", replace_first(read_manual_example(), "\n", "\r\n"));
    expect_same_results(keep_program(load_text(read_manual_example())),
                        keep_program(load_text(with_bom_and_crlf)), &x);
}

Test(saved, structural_errors_are_reported) {
    EXPECT_REJECTED("\"kiln_program\": 1", "\"kiln_program\": 2", "version is 2", "reads 1 to 1");
    cr_expect_eq(kiln_last_status(), KILN_UNSUPPORTED);
    EXPECT_REJECTED("\"kiln_program\": 1,", "", "kiln_program", "missing");
    EXPECT_REJECTED("1,", "1", "not valid JSON at line 3");
    EXPECT_REJECTED("\"outputs\"", "\"output\"", "key \"output\" is not one of");
    EXPECT_REJECTED("\"op\": \"relu\"", "\"op\": \"relu\", \"op\": \"add\"",
                    "\"op\" is given twice");
    EXPECT_REJECTED("\"op\": \"relu\",", "", "instructions[2]", "op is missing");
    EXPECT_REJECTED("\"relu\"", "\"rellu\"", "instructions[2]", "unknown op \"rellu\"");
    EXPECT_REJECTED("[\"x\", \"bias\"]", "[\"x\", \"y\"]", "instructions[1]", "\"y\" is used");
    EXPECT_REJECTED("[\"x\", \"bias\"]", "\"x\"", "operands is not a list");
    EXPECT_REJECTED("[\"x\", \"bias\"]", "[\"x\"]", "add #1", "expected 2 operands");
    EXPECT_REJECTED("[\"bias\"]", "[\"x\"]", "\"x\" is defined twice");
    EXPECT_REJECTED("[\"bias\"]", "[\"bias\", \"more\"]", "only 1 result");
    EXPECT_REJECTED("{\"shape\"", "{\"sizes\"", "instructions[3]", "no attribute \"sizes\"");
    EXPECT_REJECTED("{\"name\": \"y\"", "{\"name\": \"z\"", "outputs[0]", "\"z\" is used");
}

Test(saved, non_standard_json_is_reported) {
    EXPECT_REJECTED("0.5", "NaN", "line 6", "as strings");
    EXPECT_REJECTED("0.5", "-Infinity", "line 6", "as strings");
    EXPECT_REJECTED("-1]", "-1, ]", "line 6", "no comma");
    EXPECT_REJECTED("\"y\"}]", "\"y\"}],", "no comma");
    EXPECT_REJECTED("\"outputs\"", "// Results\n\"outputs\"", "no comments");
    EXPECT_REJECTED("{", "# A model\n{", "line 1", "no comments");
    cr_expect(keep_program(
        load_text(replace_first(read_manual_example(), "0.5, -1", "\"NaN\", \"-Infinity\""))));
}

Test(saved, no_number_is_silently_changed) {
    const char *tensor = "\"f32\", \"shape\": [2], \"data\": [0.5, -1]";
    EXPECT_REJECTED("\"f32\"", "\"float32\"", "inputs[0]", "\"float32\"", "f32 or f64");
    EXPECT_REJECTED("[0.5, -1]", "[0.5]", "data has 1 element", "the shape has 2");
    EXPECT_REJECTED("[0.5, -1]", "[0.5, \"1,5\"]", "not a number");
    EXPECT_REJECTED("[0.5, -1]", "[0.5, 1e39]", "f32 cannot represent the element 1e+39");
    EXPECT_REJECTED("[0.5, -1]", "[0.5, 1e999]", "too large");
    EXPECT_REJECTED(tensor, "\"f16\", \"shape\": [], \"data\": [70000]", "f16 cannot represent");
    EXPECT_REJECTED(tensor, "\"u8\", \"shape\": [], \"data\": [256]", "u8 cannot represent");
    EXPECT_REJECTED(tensor, "\"i32\", \"shape\": [], \"data\": [0.5]", "not an integer");
    EXPECT_REJECTED(tensor, "\"i64\", \"shape\": [], \"data\": [9007199254740993]", "as a string");
    EXPECT_REJECTED(tensor, "\"i64\", \"shape\": [], \"data\": [-9007199254740993]", "as a string");
    EXPECT_REJECTED("[\"n\", 2]", "[-1, 2]", "inputs[0]", "negative");
    EXPECT_REJECTED("[\"n\", 2]", "[true, 2]", "shape is not a number");
    EXPECT_REJECTED("[\"*\", \"n\", 2]", "[\"/\", \"n\", 2]", "an expression in shape");
    EXPECT_REJECTED("[\"*\", \"n\", 2]", "[\"-\", \"n\"]", "two or more operands");
    EXPECT_REJECTED("[\"*\", \"n\", 2]", "[\"//\", \"n\", 0]", "divides by 0");
    EXPECT_REJECTED("[\"*\", \"n\", 2]", "[\"%\", 4, 0]", "divides by 0");
}

Test(saved, a_misspelt_symbol_is_reported) {
    kiln_program *p = keep_program(
        load_text(replace_first(read_manual_example(), "[\"*\", \"n\"", "[\"*\", \"typo\"")));
    const char *error_message = NULL;
    EXPECT_FAILURE(!try_run(p, NULL, TENSORS(F32(KILN_SHAPE(2, 2), 1)), &error_message), "typo");
}

Test(saved, no_prefix_of_a_graph_loads) {
    const char *text = read_manual_example();
    for (size_t size = 0; text + size <= strrchr(text, '}'); size++)
        cr_assert_null(
            kiln_load_from_memory(memcpy(test_allocate(size), text, size), size, NULL, 0));
}

Test(saved, invalid_weights_are_reported_with_their_cause) {
    const char *directory = save_to_new_directory(create_shift_program(1)),
               *path = join_path(directory, "model.weights");
    struct file_contents weights = read_file(path),
                         graph = read_file(join_path(directory, "model.json"));
    const char *bad_offset_graph = replace_first(graph.data, "\"offset\": 0", "\"offset\": 1");
    EXPECT_FAILURE(!kiln_load_from_memory(bad_offset_graph, graph.size, weights.data, weights.size),
                   "beyond the end");
    write_file(path, weights.data, weights.size - 1);
    EXPECT_FAILURE(!kiln_load(directory), "model.weights", "truncated");
    cr_assert_eq(
        rename(join_path(save_to_new_directory(create_shift_program(2)), "model.weights"), path),
        0);
    EXPECT_FAILURE(!kiln_load(directory), "model.weights", "another program");
    const char *pointer = "version https://git-lfs.github.com/spec/v1\n";
    write_file(path, pointer, strlen(pointer));
    EXPECT_FAILURE(!kiln_load(directory), "model.weights", "git lfs pull");
    cr_assert_eq(unlink(path), 0);
    EXPECT_FAILURE(!kiln_load(directory), "model.weights", "No such file");
    cr_expect_eq(kiln_last_status(), KILN_IO);
}

Test(saved, a_check_lists_every_unknown_op_at_once) {
    const char *path = join_path(create_test_directory(), "model.json");
    const char *text = replace_first(replace_first(read_manual_example(), "\"add\"", "\"blend\""),
                                     "\"relu\"", "\"blend\"");
    text = replace_first(text, "\"reshape\"", "\"knead\"");
    write_file(path, text, strlen(text));
    kiln_check_report *report = kiln_check(path);
    cr_assert(report, "%s", kiln_last_error());
    cr_assert(report->input_count == 1 && report->problem_count == 2);
    cr_expect_str_eq(report->problems[0].op, "blend");
    cr_expect_str_eq(report->problems[0].first, "instructions[1]");
    cr_expect_eq(report->problems[0].count, 2);
    cr_expect_str_eq(report->problems[1].op, "knead");
    kiln_check_report_destroy(report);
}

// ---- Saving that fails

Test(saved, an_invalid_program_or_path_writes_nothing) {
    const char *directory = create_test_directory();
    kiln_program *broken = create_shift_program(1);
    kiln_relu(broken, KILN_NO_VAR);
    EXPECT_FAILURE(kiln_save(broken, join_path(directory, "model.json")), "relu");
    EXPECT_FAILURE(kiln_save(create_shift_program(1), join_path(directory, "model.weights")),
                   "end it in .json");
    EXPECT_FAILURE(kiln_save(create_shift_program(1), join_path(directory, "no/model.json")) ==
                       KILN_IO,
                   "No such file");
    EXPECT_FAILURE(kiln_save(create_shift_program(1), NULL), "path");
    cr_expect_eq(count_directory_entries(directory, NULL), 0);
}

Test(saved, a_full_disk_leaves_the_previous_files) {
    kiln_program *earlier = create_shift_program(1), *later = create_shift_program(2);
    const char *directory = save_to_new_directory(earlier);
    struct rlimit original_limit;
    cr_assert(getrlimit(RLIMIT_FSIZE, &original_limit) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    // The limit admits the graph file, but not the weights file.
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, original_limit.rlim_max}), 0);
    kiln_status status = kiln_save(later, join_path(directory, "model.json"));
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &original_limit), 0);
    EXPECT_FAILURE(status == KILN_IO, "model.weights");
    cr_expect_eq(count_directory_entries(directory, NULL), 2);
    expect_same_results(earlier, keep_program(kiln_load(directory)),
                        TENSORS(F32(KILN_SHAPE(300), 0)));
}

Test(saved, a_directory_at_the_path_is_an_error) {
    const char *directory = create_test_directory(), *path = join_path(directory, "model.json");
    cr_assert_eq(mkdir(path, 0700), 0);
    EXPECT_FAILURE(kiln_save(create_shift_program(1), path) == KILN_IO, "model.json",
                   "not a regular file");
    cr_expect_eq(count_directory_entries(directory, NULL), 1);
}

// ---- The command

static void expect_output(struct process_result result, const char *substring) {
    cr_expect(result.status == 0 && strstr(result.output, substring), "\"%s\" is not in: %s%s",
              substring, result.output, result.errors);
}

Test(saved, every_command_accepts_a_saved_program) {
    const char *directory = get_source_path("tests/frontend/saved"),
               *output_directory = create_test_directory();
    const char *model = join_path(directory, "version1.json"), *shape = "x=2,3,6,6";
    expect_output(KILN("check", model), "x  f32[batch, 3, 6, 6]");
    expect_output(KILN("explain", directory, "--shape", shape), "conv2d");
    expect_output(KILN("bench", model, "--shape", shape, "--seconds", "0", "--json"), "median_ms");
    expect_output(KILN("run", model, "--input", test_format("x=%s/x.npy", directory),
                       "--output-dir", output_directory),
                  "scores");
    cr_expect_null(
        tensor_find_difference(tensor_from_file(join_path(output_directory, "classes.npy")),
                               tensor_from_file(join_path(directory, "classes.npy")), 0));
}
