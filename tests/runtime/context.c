// Binding, dynamic sizes, memory and threads.
#include "tests/support/run.h"

#include "tests/support/resources.h"

#include <fenv.h>

/// A context that holds the last reference to its executable.
static kiln_context *create_context(const kiln_program *p, const kiln_options *options) {
    kiln_executable *executable = kiln_compile(p, options);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(context, "%s", kiln_last_error());
    kiln_executable_destroy(executable);
    return context;
}

static kiln_program *build_dynamic_sum(void) {
    kiln_program *p = create_test_program();
    kiln_var a = kiln_input(p, "a", KILN_F32, KILN_SHAPE(2, kiln_symbol(p, "n")));
    kiln_var b = kiln_input(p, "b", KILN_F32, KILN_SHAPE(2, kiln_symbol(p, "m")));
    kiln_set_name(p, "sum");
    kiln_output(p, "y", kiln_add(p, a, b));
    return p;
}

static kiln_program *build_perceptron(int layer_count) {
    kiln_program *p = create_test_program();
    kiln_var value = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "batch"), 96));
    for (int layer = 0; layer < layer_count; layer++)
        value = kiln_primitive_tanh(
            p, kiln_matmul(p, value,
                           add_tensor_constant(p, tensor_random(KILN_F32, KILN_SHAPE(96, 96))),
                           false, false, 0.1));
    kiln_output(p, "y", value);
    return p;
}

Test(context, a_dynamic_size_of_one_broadcasts) {
    kiln_tensor wide = F32(KILN_SHAPE(2, 20), 1, 2), narrow = F32(KILN_SHAPE(2, 1), 10),
                sum = F32(KILN_SHAPE(2, 20), 11, 12);
    expect_outputs(build_dynamic_sum(), TENSORS(wide, narrow), &sum, 0);
    expect_outputs(build_dynamic_sum(), TENSORS(narrow, wide), &sum, 0);
    expect_outputs(build_dynamic_sum(), TENSORS(wide, wide), TENSORS(F32(KILN_SHAPE(2, 20), 2, 4)),
                   0);
}

Test(context, two_dynamic_sizes_can_be_broadcast_together_any_number_of_times) {
    kiln_program *p = create_test_program();
    kiln_var a = kiln_input(p, "a", KILN_I32, KILN_SHAPE(kiln_symbol(p, "n")));
    kiln_var b = kiln_input(p, "b", KILN_I32, KILN_SHAPE(kiln_symbol(p, "m"))), sum = a;
    for (int i = 0; i < 500; i++)
        sum = i % 2 ? kiln_add(p, a, sum) : kiln_add(p, sum, b);
    add_output(p, sum);
    kiln_tensor inputs[] = {TENSOR(KILN_I32, KILN_SHAPE(1), 1),
                            TENSOR(KILN_I32, KILN_SHAPE(2), 1, 2)};
    cr_expect_null(tensor_find_difference(*run_program(p, NULL, inputs),
                                          TENSOR(KILN_I32, KILN_SHAPE(2), 501, 751), 0));
}

Test(context, invalid_bindings_report_what_is_expected) {
    kiln_context *context = create_context(build_dynamic_sum(), NULL);
    kiln_tensor three = F32(KILN_SHAPE(2, 3), 0), four = F32(KILN_SHAPE(2, 4), 0),
                wide = tensor_zeros(KILN_F64, three.shape);
    float small[2];
    EXPECT_FAILURE(kiln_bind_input(context, "c", &three), "no input \"c\"", "\"a\", \"b\"");
    EXPECT_FAILURE(kiln_bind_input(context, "a", &wide), "f64[2, 3]", "expects f32[2, n]");
    EXPECT_FAILURE(
        kiln_bind_input(context, "a",
                        &(kiln_tensor){KILN_F32, three.shape, (const char *)four.data + 1}),
        "aligned");
    cr_assert(!kiln_bind_input(context, "a", &three));
    EXPECT_FAILURE(kiln_run(context), "input \"b\"", "not bound");
    cr_assert(!kiln_bind_input(context, "b", &four));
    EXPECT_FAILURE(kiln_run(context), "add \"sum\"", "broadcast", "3 against 4");
    cr_assert(!kiln_bind_input(context, "b", &three) &&
              !kiln_bind_output(context, "y", small, sizeof small));
    EXPECT_FAILURE(kiln_run(context), "output \"y\"", "needs 24 bytes");
    cr_expect(!kiln_bind_output(context, "y", NULL, 0) && !kiln_run(context), "%s",
              kiln_last_error());
    kiln_context_destroy(context);
}

Test(context, output_shapes_are_known_before_a_run) {
    kiln_context *context = create_context(build_perceptron(1), NULL);
    kiln_tensor y;
    cr_assert(!kiln_bind_input(context, "x", &(kiln_tensor){KILN_F32, KILN_SHAPE(7, 96)}) &&
              !kiln_get_output(context, "y", &y));
    cr_expect(y.shape.count == 2 && y.shape.at[0] == 7 && y.shape.at[1] == 96);
    cr_expect_eq(kiln_prepare(context), KILN_OK);
    EXPECT_FAILURE(kiln_run(context), "no data");
    kiln_context_destroy(context);
}

Test(context, an_output_can_be_fed_back_as_it_grows) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n")));
    kiln_output(p, "y", kiln_concat(p, VARS(kiln_scale(p, x, 2, 0, true), x), 0));
    kiln_context *context = create_context(p, NULL);
    kiln_tensor value = F32(KILN_SHAPE(1), 1);
    for (int step = 0; step < 3; step++)
        cr_assert(!kiln_bind_input(context, "x", &value) && !kiln_run(context) &&
                  !kiln_get_output(context, "y", &value));
    cr_expect_null(tensor_find_difference(value, F32(KILN_SHAPE(8), 8, 4, 4, 2, 4, 2, 2, 1), 0));
    kiln_context_destroy(context);
}

Test(context, temporaries_share_memory) {
    size_t bytes[2];
    for (int i = 0; i < 2; i++) {
        kiln_context *context =
            create_context(build_perceptron(i ? 30 : 3), &(kiln_options){.disable = "chain"});
        cr_assert(!kiln_bind_input(context, "x", &(kiln_tensor){KILN_F32, KILN_SHAPE(500, 96)}) &&
                  !kiln_context_bytes(context, &bytes[i]));
        kiln_context_destroy(context);
    }
    cr_expect_eq(bytes[0], bytes[1]);
}

Test(context, a_prepared_run_allocates_nothing_even_for_a_smaller_shape) {
    count_allocations();
    kiln_context *context = create_context(build_perceptron(3), NULL);
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(300, 96));
    cr_assert(!kiln_bind_input(context, "x", &x) && !kiln_prepare(context));
    long before = allocations.allocated_count;
    cr_assert(!kiln_run(context));
    x.shape.at[0] = 11;
    cr_assert(!kiln_bind_input(context, "x", &x) && !kiln_run(context));
    cr_expect_eq(allocations.allocated_count, before);
    kiln_context_destroy(context);
}

Test(context, the_thread_count_changes_no_bit) {
    kiln_program *p = build_perceptron(2);
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1001, 96)),
                *expected = run_program(p, &(kiln_options){1}, &x);
    for (int thread_count = 2; thread_count < 8; thread_count += 2)
        cr_expect_null(tensor_find_difference(*run_program(p, &(kiln_options){thread_count}, &x),
                                              *expected, 0));
}

/// The weights are large enough to be packed in parallel, and no tile size divides their row count.
Test(context, packed_weights_do_not_depend_on_the_thread_count) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 67, 12, 12));
    kiln_var filters = add_tensor_constant(p, tensor_random(KILN_F32, KILN_SHAPE(301, 67, 3, 3)));
    kiln_var scales = add_tensor_constant(p, tensor_random(KILN_F32, KILN_SHAPE(301, 1, 1)));
    kiln_var image = kiln_input(p, "x", KILN_F32, x.shape);
    kiln_output(p, "y", kiln_multiply(p, kiln_conv2d(p, image, filters, NULL), scales));
    kiln_tensor expected = *run_program(p, &(kiln_options){1}, &x);
    for (int thread_count = 2; thread_count < 8; thread_count += 5)
        cr_expect_null(tensor_find_difference(*run_program(p, &(kiln_options){thread_count}, &x),
                                              expected, 0));
}

Test(context, an_index_error_names_its_instruction) {
    kiln_tensor x = F32(KILN_SHAPE(3), 1), good = TENSOR(KILN_I32, KILN_SHAPE(2), 0, 2),
                bad = TENSOR(KILN_I32, KILN_SHAPE(2), 0, 3);
    for (int i = 0; i < 4; i++) {
        kiln_program *p = create_test_program();
        kiln_var data = add_input_like(p, x), parts[2];
        kiln_tensor inputs[] = {x, i % 2 ? good : bad, i % 2 ? bad : good};
        for (int part = 0; part < 2; part++)
            parts[part] = kiln_gather(
                p, data, (i < 2 ? add_input_like : add_tensor_constant)(p, inputs[1 + part]), 0);
        add_output(p, kiln_add(p, parts[0], parts[1]));
        const char *error = NULL;
        EXPECT_FAILURE(!try_run(p, NULL, inputs, &error),
                       test_format("gather #%d: index 3 is out of range", i < 2 ? i : 2 * i - 3));
    }
}

Test(context, compiling_rejects_a_symbol_that_no_input_binds) {
    kiln_program *p = create_test_program();
    add_output(
        p, kiln_tile(p, add_input_like(p, F32(KILN_SHAPE(3), 1)), KILN_DIMS(kiln_symbol(p, "m"))));
    EXPECT_FAILURE(!kiln_compile(p, NULL), "tile #0", "\"m\" has no value");
}

Test(context, the_callers_rounding_mode_changes_nothing_and_is_kept) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(1 << 20), 1), expected = F32(x.shape, 1);
    add_output(p, kiln_scale(p, add_input_like(p, x), 1, 0x1p-30, true));
    fesetround(FE_UPWARD);
    kiln_tensor *actual = run_program(p, &(kiln_options){.threads = 2}, &x);
    volatile float sum = 1;
    sum += 0x1p-30F;
    cr_expect_gt(sum, 1);
    fesetround(FE_TONEAREST);
    cr_expect_null(tensor_find_difference(actual[0], expected, 0));
}

Test(context, dynamic_sizes_survive_many_steps_that_each_use_them_twice) {
    enum { STEPS = 40, LENGTH = 100 };
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_I32, KILN_SHAPE(kiln_symbol(p, "n"))), rolled = x,
             maxima = x;
    for (int step = 0; step < 2 * STEPS; step++) {
        kiln_var *value = step % 2 ? &rolled : &maxima;
        kiln_var tail = kiln_slice(p, *value, KILN_NO_DIMS, KILN_DIMS(step % 2 ? -1 : 1),
                                   KILN_DIMS(INT64_MAX), KILN_NO_DIMS);
        kiln_var head =
            kiln_slice(p, *value, KILN_NO_DIMS, KILN_DIMS(0), KILN_DIMS(-1), KILN_NO_DIMS);
        *value = step % 2 ? kiln_concat(p, VARS(tail, head), 0) : kiln_primitive_max(p, tail, head);
    }
    add_output(p, rolled);
    add_output(p, maxima);
    kiln_tensor input = tensor_zeros(KILN_I32, KILN_SHAPE(LENGTH));
    for (int i = 0; i < LENGTH; i++)
        tensor_set(input, i, i);
    kiln_tensor *outputs = run_program(p, NULL, &input);
    cr_assert(tensor_count_elements(outputs[0]) == LENGTH &&
              tensor_count_elements(outputs[1]) == LENGTH - STEPS);
    for (int i = 0; i < LENGTH - STEPS; i++)
        cr_expect(tensor_get(outputs[0], i + STEPS) == i && tensor_get(outputs[1], i) == i + STEPS);
}

static kiln_status run_rows(kiln_context *context, int rows) {
    kiln_tensor x = F32(KILN_SHAPE(rows, 100), 1);
    return kiln_bind_input(context, "x", &x) ? kiln_last_status() : kiln_run(context);
}

static size_t get_live_bytes(void) {
    return allocations.live_bytes;
}

Test(context, memory_is_reported_limited_and_trimmed) {
    count_allocations();
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n"), 100));
    kiln_var w = add_tensor_constant(p, F32(KILN_SHAPE(100, 100), 1));
    kiln_output(p, "y", kiln_matmul(p, kiln_matmul(p, x, w, false, false, 1), w, false, false, 1));
    // With tile pipelines, memory use is not monotonic in the row count.
    kiln_executable *executable = kiln_compile(p, &(kiln_options){.disable = "chain"});
    kiln_context *context = kiln_context_create(executable);
    cr_assert_eq(run_rows(context, 1), KILN_OK, "%s", kiln_last_error());
    kiln_context_trim(context);
    size_t idle_bytes = get_live_bytes(), required_bytes = 0;

    for (int rows = 1000; rows <= 5000; rows += 1000)
        cr_assert_eq(run_rows(context, rows), KILN_OK);
    cr_assert_eq(kiln_context_bytes(context, &required_bytes), KILN_OK);
    cr_expect(required_bytes >= 4000000 && get_live_bytes() - idle_bytes >= required_bytes &&
                  get_live_bytes() - idle_bytes < required_bytes + 20000,
              "it reports %zu bytes, and holds %zu", required_bytes, get_live_bytes() - idle_bytes);

    kiln_context_set_limit(context, required_bytes);
    size_t before = get_live_bytes();
    EXPECT_FAILURE(run_rows(context, 5001) == KILN_NO_MEMORY,
                   test_format("limit is %zu", required_bytes));
    cr_expect_eq(get_live_bytes(), before);
    kiln_context_trim(context);
    cr_expect_eq(get_live_bytes(), idle_bytes);
    cr_assert_eq(run_rows(context, 5000), KILN_OK);
    cr_expect_eq(tensor_get(copy_context_output(context, "y"), 499999), 10000);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}
