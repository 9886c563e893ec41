// Branches, loops, arrays and sizes from data. The expected values are literals or computed in C.
#include "driver/context.h"
#include "tests/support/system.h"

#include <pthread.h>
#include <string.h>

#define I64(shape, ...) tensor_from_values(KILN_I64, shape, DOUBLES(__VA_ARGS__))
#define I64_SCALAR(value) I64(KILN_SCALAR, value)

static kiln_var build_i64_scalar(kiln_program *p, int value) {
    return kiln_primitive_const_scalar(p, KILN_I64, value, NULL);
}

static kiln_var add_constant(kiln_program *p, kiln_var x, int amount) {
    return kiln_scale(p, x, 1, amount, true);
}

static kiln_var is_odd(kiln_program *p, kiln_var x) {
    return kiln_cast(p, kiln_primitive_mod(p, x, build_i64_scalar(p, 2)), KILN_BOOL);
}

/// Opens and ends a loop whose first value counts from 0 to below `limit`.
static void begin_counted_loop(kiln_program *p, kiln_var limit, kiln_var *values, int count,
                               const unsigned *varying) {
    values[0] = build_i64_scalar(p, 0);
    kiln_while(p, kiln_primitive_less(p, values[0], limit), values, count, varying);
}

static void end_counted_loop(kiln_program *p, kiln_var limit, kiln_var *values, int count) {
    values[0] = add_constant(p, values[0], 1);
    kiln_end_while(p, kiln_primitive_less(p, values[0], limit), values, count);
}

/// The Collatz sequence from an input down to 1, and its odd members.
static kiln_program *build_collatz(void) {
    kiln_program *p = create_test_program();
    kiln_var empty = kiln_array_create(p, KILN_I64, KILN_SCALAR);
    kiln_var v[] = {add_input_like(p, I64_SCALAR(0)), empty, empty};
    kiln_while(p, kiln_primitive_greater(p, v[0], build_i64_scalar(p, 1)), v, 3,
               (unsigned[]){0, 1, 1});
    v[1] = kiln_array_write(p, v[1], kiln_array_size(p, v[1]), v[0]);
    kiln_if(p, is_odd(p, v[0]));
    kiln_else(p, VARS(kiln_scale(p, v[0], 3, 1, true),
                      kiln_array_write(p, v[2], kiln_array_size(p, v[2]), v[0])));
    kiln_var chosen[] = {kiln_primitive_divide(p, v[0], build_i64_scalar(p, 2)), v[2]};
    kiln_end_if(p, chosen, 2);
    v[0] = chosen[0];
    v[2] = chosen[1];
    kiln_end_while(p, kiln_primitive_greater(p, v[0], build_i64_scalar(p, 1)), v, 3);
    add_output(p, v[1]);
    add_output(p, v[2]);
    return p;
}

static void expect_collatz(const kiln_program *p) {
    expect_outputs(p, TENSORS(I64_SCALAR(6)),
                   TENSORS(I64(KILN_SHAPE(8), 6, 3, 10, 5, 16, 8, 4, 2), I64(KILN_SHAPE(2), 3, 5)),
                   0);
    expect_outputs(p, TENSORS(I64_SCALAR(1)), TENSORS(I64(KILN_SHAPE(0), 0), I64(KILN_SHAPE(0), 0)),
                   0);
}

Test(control, a_loop_with_a_branch_fills_arrays_until_the_data_stops_it) {
    expect_collatz(build_collatz());
}

Test(control, blocks_and_their_symbols_survive_saving) {
    kiln_program *p = build_collatz();
    kiln_var steps = kiln_output_at(p, 0).value;
    kiln_reshape(p, steps, KILN_SHAPE(kiln_var_shape(p, steps).at[0], 1));
    const char *path = test_format("%s/collatz.json", create_test_directory());
    cr_assert_eq(kiln_save(p, path), KILN_OK, "%s", kiln_last_error());
    kiln_program *loaded = kiln_load(path);
    cr_assert(loaded, "%s", kiln_last_error());
    expect_collatz(loaded);
    kiln_program_destroy(loaded);
}

Test(control, a_branch_that_is_not_taken_is_not_checked) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_I64, KILN_SHAPE(kiln_symbol(p, "n"))),
             index = add_input_like(p, I64_SCALAR(0));
    kiln_if(p, is_odd(p, index));
    kiln_var pairs = kiln_reduce_sum(p, kiln_reshape(p, x, KILN_SHAPE(-1, 2)), KILN_DIMS(1), false);
    kiln_else(p, VARS(kiln_add(p, pairs, kiln_gather(p, x, index, 0))));
    kiln_end_if(p, &x, 1);
    add_output(p, x);
    kiln_tensor three = I64(KILN_SHAPE(3), 1, 2, 3), four = I64(KILN_SHAPE(4), 1, 2, 3, 4);
    expect_outputs(p, TENSORS(three, I64_SCALAR(100)), &three, 0);
    expect_outputs(p, TENSORS(four, I64_SCALAR(1)), TENSORS(I64(KILN_SHAPE(2), 5, 9)), 0);
    const char *error = NULL;
    EXPECT_FAILURE(!try_run(p, NULL, TENSORS(three, I64_SCALAR(1)), &error), "reshape",
                   "3 against 2");
    EXPECT_FAILURE(!try_run(p, NULL, TENSORS(four, I64_SCALAR(5)), &error), "gather",
                   "out of range");
}

Test(control, carried_values_can_swap_repeat_and_grow) {
    kiln_program *p = create_test_program();
    kiln_tensor first = I64(KILN_SHAPE(1), 0), second = I64(KILN_SHAPE(2), 0, 1);
    kiln_var v[4] = {{0}, add_input_like(p, first), add_input_like(p, second)},
             limit = add_input_like(p, I64_SCALAR(0));
    v[3] = v[1];
    begin_counted_loop(p, limit, v, 4, (unsigned[]){0, 1, 1, 1});
    kiln_var word = kiln_concat(p, VARS(v[2], v[1]), 0);
    v[1] = v[2];
    v[2] = v[3] = word;
    end_counted_loop(p, limit, v, 4);
    for (int i = 1; i < 4; i++)
        add_output(p, v[i]);
    kiln_tensor longest = I64(KILN_SHAPE(8), 0, 1, 0, 0, 1, 0, 1, 0);
    expect_outputs(p, TENSORS(first, second, I64_SCALAR(3)),
                   TENSORS(I64(KILN_SHAPE(5), 0, 1, 0, 0, 1), longest, longest), 0);
    expect_outputs(p, TENSORS(first, second, I64_SCALAR(0)), TENSORS(first, second, first), 0);
}

Test(control, an_inner_loop_is_reinitialized_and_an_update_preserves_live_values) {
    kiln_program *p = create_test_program();
    kiln_tensor start = I64(KILN_SHAPE(4), 10, 20, 30, 40);
    kiln_var base = add_constant(p, add_input_like(p, start), 1),
             limit = add_input_like(p, I64_SCALAR(0));
    kiln_var outer[2] = {{0}, kiln_fill_constant(p, KILN_I64, start.shape, 0, NULL)};
    begin_counted_loop(p, limit, outer, 2, NULL);
    kiln_var inner[2] = {{0}, base};
    begin_counted_loop(p, outer[0], inner, 2, NULL);
    kiln_var changed =
        kiln_scatter(p, inner[1], inner[0], build_i64_scalar(p, 1), 0, KILN_SCATTER_ADD);
    inner[1] = kiln_add(p, changed, kiln_primitive_subtract(p, changed, inner[1])); // Adds 2.
    end_counted_loop(p, outer[0], inner, 2);
    outer[1] = kiln_add(p, outer[1],
                        kiln_scatter(p, inner[1], build_i64_scalar(p, 3), build_i64_scalar(p, 7), 0,
                                     KILN_SCATTER_REPLACE));
    end_counted_loop(p, limit, outer, 2);
    add_output(p, outer[1]);
    add_output(p, add_constant(p, base, -1));
    expect_outputs(p, TENSORS(start, I64_SCALAR(3)),
                   TENSORS(I64(KILN_SHAPE(4), 37, 65, 93, 21), start), 0);
}

Test(control, a_loop_body_is_fused_and_its_invariants_are_hoisted) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(3, 20)),
                weights = tensor_random(KILN_F32, KILN_SHAPE(20, 20));
    kiln_var input = add_input_like(p, x), w = add_tensor_constant(p, weights),
             limit = add_input_like(p, I64_SCALAR(0)), v[2] = {{0}, input};
    begin_counted_loop(p, limit, v, 2, NULL);
    kiln_var state = kiln_matmul(p, v[1], w, false, false, 1);
    v[1] = kiln_primitive_tanh(p, kiln_add(p, state, kiln_matmul(p, input, w, false, true, 1)));
    end_counted_loop(p, limit, v, 2);
    add_output(p, v[1]);

    kiln_tensor expected = x;
    for (int iteration = 0; iteration < 3; iteration++) {
        kiln_tensor next = tensor_zeros(KILN_F32, x.shape);
        for (int i = 0; i < 60; i++) {
            double sum = 0;
            for (int k = 0; k < 20; k++)
                sum +=
                    tensor_get(expected, i / 20 * 20 + k) * tensor_get(weights, k * 20 + i % 20) +
                    tensor_get(x, i / 20 * 20 + k) * tensor_get(weights, i % 20 * 20 + k);
            tensor_set(next, i, tanh(sum));
        }
        expected = next;
    }
    expect_outputs(p, TENSORS(x, I64_SCALAR(3)), &expected, 1e-5);

    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    char *text = kiln_explain(context);
    cr_expect(strstr(text, ", in a loop: matmul + add + primitive_tanh\n") &&
                  strstr(text, "before a loop: matmul\n"),
              "%s", text);
    kiln_free(text);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

/// Appends `limit` rows, each filled with its index, while summing the row before.
static kiln_context *create_append_context(kiln_tensor limit_value) {
    kiln_program *p = create_test_program();
    kiln_var limit = add_input_like(p, limit_value),
             zero = kiln_fill_constant(p, KILN_I64, KILN_SHAPE(8), 0, NULL);
    kiln_var v[3] = {{0}, kiln_expand_dims(p, zero, KILN_DIMS(0)), zero};
    begin_counted_loop(p, limit, v, 3, (unsigned[]){0, 1, 0});
    kiln_var last = kiln_array_read(p, v[1], v[0]),
             first = kiln_array_read(p, v[1], build_i64_scalar(p, 0));
    kiln_var next = add_constant(p, v[0], 1);
    v[1] = kiln_array_write(p, v[1], next, kiln_add(p, zero, next));
    v[2] = kiln_add(p, v[2], kiln_add(p, first, last));
    end_counted_loop(p, limit, v, 3);
    kiln_output(p, "rows", v[1]);
    kiln_output(p, "sums", v[2]);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    kiln_executable_destroy(executable);
    cr_assert_eq(kiln_bind_input(context, "x0", &limit_value), KILN_OK, "%s", kiln_last_error());
    return context;
}

Test(control, appending_is_in_place) {
    enum { COUNT = 100000 };
    kiln_context *context = create_append_context(I64_SCALAR(COUNT));
    kiln_tensor rows;
    EXPECT_FAILURE(kiln_get_output(context, "rows", &rows), "depends on data");
    EXPECT_FAILURE(kiln_bind_output(context, "rows", &rows, sizeof rows), "depends on data");
    cr_assert_eq(kiln_run(context), KILN_OK, "%s", kiln_last_error());
    rows = copy_context_output(context, "rows");
    cr_assert_eq(rows.shape.at[0], COUNT + 1);
    for (int i = 0; i <= COUNT; i++)
        cr_assert_eq(tensor_get(rows, 8 * i + 7), i);
    cr_expect_eq(tensor_get(copy_context_output(context, "sums"), 7), COUNT * (COUNT - 1.0) / 2);
    int in_place_count = 0;
    FOR_EACH (command, context->runtime.plan->commands)
        in_place_count += command->kind == COMMAND_DISPATCH && command->transfers_ownership;
    cr_expect_eq(in_place_count, 1);
    kiln_context_destroy(context);
}

Test(control, an_endless_array_stops_at_the_memory_limit) {
    kiln_context *context = create_append_context(I64_SCALAR(1e18));
    kiln_context_set_limit(context, 1 << 20);
    EXPECT_FAILURE(kiln_run(context) == KILN_NO_MEMORY, "limit is 1048576");
    kiln_tensor small_limit = I64_SCALAR(3);
    cr_assert(!kiln_bind_input(context, "x0", &small_limit) && !kiln_run(context), "%s",
              kiln_last_error());
    cr_expect_eq(tensor_get(copy_context_output(context, "sums"), 0), 3);
    kiln_context_destroy(context);
}

static void *cancel_after_delay(void *context) {
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    kiln_cancel(context);
    return NULL;
}

Test(control, another_thread_can_cancel_an_endless_loop) {
    kiln_program *p = create_test_program();
    kiln_var condition = kiln_input(p, "go", KILN_BOOL, KILN_SCALAR),
             iteration_count = build_i64_scalar(p, 0);
    kiln_while(p, condition, &iteration_count, 1, NULL);
    iteration_count = add_constant(p, iteration_count, 1);
    kiln_end_while(p, condition, &iteration_count, 1);
    kiln_output(p, "iteration_count", iteration_count);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    bool endless = true;
    cr_assert(!kiln_bind_input(context, "go", &(kiln_tensor){KILN_BOOL, KILN_SCALAR, &endless}) &&
              !kiln_prepare(context));
    pthread_t thread = 0;
    cr_assert_eq(pthread_create(&thread, NULL, cancel_after_delay, context), 0);
    EXPECT_FAILURE(kiln_run(context) == KILN_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
    endless = false;
    cr_expect_eq(kiln_run(context), KILN_CANCELLED);
    kiln_resume(context);
    cr_expect_eq(kiln_run(context), KILN_OK);
    cr_expect_eq(tensor_get(copy_context_output(context, "iteration_count"), 0), 0);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

Test(control, misused_blocks_are_reported) {
    for (int i = 0; i < 6; i++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_input_like(p, I64(KILN_SHAPE(2), 1)),
                 condition = add_input_like(p, TENSOR(KILN_BOOL, KILN_SCALAR, 1)), v = x;
        kiln_while(p, i == 0 ? x : condition, &v, 1, NULL);
        kiln_var inner = add_constant(p, v, 1);
        v = i == 1 ? kiln_concat(p, VARS(v, v), 0) : i == 2 ? condition : inner;
        if (i == 3)
            kiln_else(p, &v, 1);
        if (i != 4)
            kiln_end_while(p, condition, &v, 1);
        kiln_relu(p, inner);
        EXPECT_FAILURE(kiln_program_validate(p),
                       (const char *[]){"must be a bool", "set in varying (4 against 2)",
                                        "type and rank of i64[2]", "not opened by if",
                                        "has not been ended", "block that has ended"}[i]);
    }
}

Test(control, a_program_with_blocks_can_be_included_twice_in_another) {
    kiln_program *p = create_test_program(), *inner = build_collatz();
    kiln_var steps = kiln_output_at(inner, 0).value;
    kiln_dim half = kiln_dim_floor_divide(inner, kiln_var_shape(inner, steps).at[0], 2);
    kiln_dim start = kiln_dims_of(inner, kiln_input_at(inner, 0).value).at[0];
    add_output(inner, kiln_arange(inner, KILN_I64, kiln_dim_subtract(inner, start, half), 0, 1));
    kiln_var first[3], second[3];
    kiln_include(p, inner, (kiln_var[]){add_input_like(p, I64_SCALAR(0))}, first);
    kiln_include(p, inner, (kiln_var[]){build_i64_scalar(p, 5)}, second);
    add_output(p, first[2]);
    add_output(p, second[0]);
    add_output(p, second[2]);
    expect_outputs(p, TENSORS(I64_SCALAR(6)),
                   TENSORS(I64(KILN_SHAPE(2), 0, 1), I64(KILN_SHAPE(5), 5, 16, 8, 4, 2),
                           I64(KILN_SHAPE(3), 0, 1, 2)),
                   0);
    kiln_include(p, inner, first, second);
    EXPECT_FAILURE(kiln_program_validate(p), "input \"x0\"", "i64[]");
}

Test(control, the_loop_example_of_the_manual_runs) {
    kiln_program *p = create_test_program();
    kiln_var one = build_i64_scalar(p, 1), limit = add_input_like(p, I64_SCALAR(0));
    kiln_var v[] = {one, kiln_array_create(p, KILN_I64, KILN_SCALAR)};
    kiln_while(p, kiln_primitive_less(p, v[0], limit), v, 2, (unsigned[]){0, 1});
    v[1] = kiln_array_write(p, v[1], kiln_array_size(p, v[1]), v[0]);
    v[0] = kiln_add(p, v[0], v[0]);
    kiln_end_while(p, kiln_primitive_less(p, v[0], limit), v, 2);
    kiln_output(p, "powers", v[1]);
    expect_outputs(p, TENSORS(I64_SCALAR(9)), TENSORS(I64(KILN_SHAPE(4), 1, 2, 4, 8)), 0);
}

Test(control, a_loop_with_no_iterations_checks_and_reserves_nothing) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_I64, KILN_SHAPE(kiln_symbol(p, "n"))),
             v[2] = {{0}, build_i64_scalar(p, 7)};
    kiln_var limit = kiln_array_size(p, x);
    begin_counted_loop(p, limit, v, 2, NULL);
    kiln_dim huge = kiln_dim_multiply(
        p, kiln_dim_max(p, kiln_dim_subtract(p, 1, kiln_var_shape(p, x).at[0]), 0), 1LL << 40);
    kiln_var table = kiln_arange(p, KILN_I64, kiln_dim_add(p, huge, 2), 0, 1);
    v[1] =
        kiln_add(p, v[1], kiln_add(p, kiln_argmax(p, x, 0, false), kiln_gather(p, table, v[0], 0)));
    end_counted_loop(p, limit, v, 2);
    add_output(p, v[1]);
    expect_outputs(p, TENSORS(I64(KILN_SHAPE(0), 0)), TENSORS(I64_SCALAR(7)), 0);
    expect_outputs(p, TENSORS(I64(KILN_SHAPE(2), 3, 4)), TENSORS(I64_SCALAR(10)), 0);
}

Test(control, blocks_and_sizes_that_no_output_needs_are_dropped) {
    kiln_program *p = create_test_program();
    kiln_var x = add_input_like(p, I64_SCALAR(0)), results[2];
    kiln_include(p, build_collatz(), &x, results);
    kiln_reshape(p, kiln_nonzero(p, results[0]), KILN_SHAPE(3));
    add_output(p, add_constant(p, x, 1));
    expect_outputs(p, TENSORS(I64_SCALAR(6)), TENSORS(I64_SCALAR(7)), 0);
    cr_expect_eq(count_program_kernels(p, NULL), 1);
}

Test(control, a_cancelled_run_can_be_retried_on_its_own_last_output) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_I64, KILN_SHAPE(kiln_symbol(p, "n")));
    kiln_output(p, "y", kiln_tile(p, x, KILN_DIMS(2)));
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    kiln_tensor state = I64(KILN_SHAPE(1 << 18), 5);
    cr_assert(!kiln_bind_input(context, "x", &state) && !kiln_run(context) &&
              !kiln_get_output(context, "y", &state) && !kiln_bind_input(context, "x", &state));
    kiln_cancel(context);
    cr_expect_eq(kiln_run(context), KILN_CANCELLED);
    kiln_resume(context);
    cr_assert_eq(kiln_run(context), KILN_OK);
    cr_expect_null(
        tensor_find_difference(copy_context_output(context, "y"), I64(KILN_SHAPE(1 << 20), 5), 0));
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

Test(control, an_earlier_large_result_does_not_count_against_the_limit) {
    kiln_context *context = create_append_context(I64_SCALAR(8000));
    cr_assert_eq(kiln_run(context), KILN_OK);
    kiln_context_set_limit(context, 20000);
    kiln_tensor small_limit = I64_SCALAR(3);
    cr_expect(!kiln_bind_input(context, "x0", &small_limit) && !kiln_run(context), "%s",
              kiln_last_error());
    kiln_context_destroy(context);
}

Test(control, restoring_a_checkpoint_reopens_a_block_and_clears_the_error) {
    kiln_program *p = create_test_program();
    kiln_var x = add_input_like(p, I64_SCALAR(0));
    kiln_if(p, is_odd(p, x));
    kiln_else(p, VARS(add_constant(p, x, 1)));
    int checkpoint = kiln_create_checkpoint(p);

    kiln_var removed = add_constant(p, x, 100);
    kiln_end_if(p, &removed, 1);
    int later_checkpoint = kiln_create_checkpoint(p);
    kiln_else(p, NULL, 0);
    cr_expect_eq(kiln_create_checkpoint(p), -1);

    cr_assert_eq(kiln_restore_checkpoint(p, checkpoint), KILN_OK);
    EXPECT_FAILURE(kiln_restore_checkpoint(p, later_checkpoint), "checkpoint 1", "[0, 1)");
    kiln_var result = add_constant(p, x, 10);
    kiln_end_if(p, &result, 1);
    add_output(p, result);
    EXPECT_FAILURE(!kiln_var_print(p, removed), "not a value");
    expect_outputs(p, TENSORS(I64_SCALAR(3)), TENSORS(I64_SCALAR(4)), 0);
    expect_outputs(p, TENSORS(I64_SCALAR(4)), TENSORS(I64_SCALAR(14)), 0);
}
