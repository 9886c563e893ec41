// An output that is bound to its own input is updated in place, with the results of a copy.
#include "tests/support/run.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ASSERT_OK(call) cr_assert_eq(call, KILN_OK, "%s", kiln_last_error())

enum { ROWS = 515, COLUMNS = 1024, STATE_BYTES = ROWS * COLUMNS * sizeof(float), MAX_INPUTS = 4 };

static kiln_tensor clone_tensor(kiln_tensor tensor) {
    size_t bytes = kiln_tensor_bytes(&tensor);
    tensor.data = memcpy(test_allocate(bytes), tensor.data, bytes);
    return tensor;
}

static void expect_equal(kiln_tensor actual, kiln_tensor expected) {
    const char *difference = tensor_find_difference(actual, expected, 0);
    cr_assert(!difference, "%s", difference);
}

/// Binds `inputs`, and output i to input i for each i below `state_count`.
static kiln_context *bind_in_place(const kiln_program *p, const kiln_options *options,
                                   const kiln_tensor *inputs, int state_count) {
    kiln_executable *executable = kiln_compile(p, options);
    kiln_context *context = kiln_context_create(executable);
    kiln_executable_destroy(executable);
    for (int i = 0; i < kiln_input_count(p); i++)
        ASSERT_OK(kiln_bind_input(context, kiln_input_at(p, i).name, &inputs[i]));
    for (int i = 0; i < state_count; i++)
        ASSERT_OK(kiln_bind_output(context, kiln_output_at(p, i).name, (void *)inputs[i].data,
                                   kiln_tensor_bytes(&inputs[i])));
    return context;
}

/// Compares a run in place with a run on separate buffers. Returns the former's working memory.
static size_t check_update(const kiln_program *p, const kiln_options *options,
                           const kiln_tensor *inputs, int state_count) {
    kiln_tensor *expected = run_program(p, options, inputs), copies[MAX_INPUTS];
    for (int i = 0; i < kiln_input_count(p); i++)
        copies[i] = clone_tensor(inputs[i]);
    kiln_context *context = bind_in_place(p, options, copies, state_count);
    ASSERT_OK(kiln_run(context));
    for (int i = 0; i < kiln_output_count(p); i++)
        expect_equal(copy_context_output(context, kiln_output_at(p, i).name), expected[i]);
    size_t bytes = 0;
    ASSERT_OK(kiln_context_bytes(context, &bytes));
    kiln_context_destroy(context);
    return bytes;
}

static kiln_var add_scaled(kiln_program *p, kiln_var x, double factor) {
    return kiln_scale(p, x, factor, 0, true);
}

static kiln_var add_row_slice(kiln_program *p, kiln_var x, kiln_dim begin, kiln_dim end) {
    return kiln_slice(p, x, KILN_DIMS(0), KILN_DIMS(begin), KILN_DIMS(end), KILN_NO_DIMS);
}

static kiln_tensor create_state(void) {
    return tensor_random(KILN_F32, KILN_SHAPE(ROWS, COLUMNS));
}

// ---- Elementwise updates

Test(in_place, a_gradient_step_needs_no_memory) {
    kiln_program *p = create_test_program();
    kiln_dims shape = KILN_SHAPE(kiln_symbol(p, "rows"), kiln_symbol(p, "columns"));
    kiln_var w = kiln_input(p, "w", KILN_F32, shape), g = kiln_input(p, "g", KILN_F32, shape);
    kiln_output(p, "w", kiln_primitive_subtract(p, w, add_scaled(p, g, 0.1)));
    const kiln_tensor inputs[] = {tensor_random(KILN_F32, KILN_SHAPE(301, 1003)),
                                  tensor_random(KILN_F32, KILN_SHAPE(301, 1003))};
    for (int i = 0; get_test_target(i); i++)
        cr_expect_eq(check_update(p, &(kiln_options){3, get_test_target(i)}, inputs, 1), 0);
}

Test(in_place, one_kernel_updates_several_states) {
    kiln_program *p = create_test_program();
    const kiln_tensor inputs[] = {create_state(), create_state(), create_state()};
    kiln_var w = add_input_like(p, inputs[0]), momentum = add_input_like(p, inputs[1]);
    kiln_var next = kiln_add(p, add_scaled(p, momentum, 0.9), add_input_like(p, inputs[2]));
    add_output(p, kiln_primitive_subtract(p, w, kiln_add(p, next, momentum)));
    add_output(p, next);
    cr_expect_eq(check_update(p, &(kiln_options){2}, inputs, 2), 0);
}

Test(in_place, a_matmul_epilogue_updates_weights_after_their_other_readers) {
    kiln_program *p = create_test_program();
    const kiln_tensor inputs[] = {create_state(), tensor_random(KILN_F32, KILN_SHAPE(4, ROWS)),
                                  tensor_random(KILN_F32, KILN_SHAPE(4, COLUMNS))};
    kiln_var w = add_input_like(p, inputs[0]), x = add_input_like(p, inputs[1]),
             dy = add_input_like(p, inputs[2]);
    add_output(p, kiln_primitive_subtract(p, w, kiln_matmul(p, x, dy, true, false, 0.1)));
    add_output(p, kiln_matmul(p, dy, w, false, true, 1));
    cr_expect_lt(check_update(p, &(kiln_options){2}, inputs, 1), STATE_BYTES / 2);
}

Test(in_place, a_reader_of_the_old_and_the_new_value_sees_both) {
    kiln_program *p = create_test_program();
    kiln_tensor state = create_state();
    kiln_var old = add_input_like(p, state), new = kiln_scale(p, old, 2, 1, true);
    add_output(p, new);
    add_output(p, kiln_primitive_subtract(p, kiln_flip(p, new, KILN_DIMS(0)), old));
    check_update(p, &(kiln_options){2}, &state, 1);
}

Test(in_place, an_update_that_also_reads_other_indices_sees_old_values) {
    kiln_tensor state = tensor_random(KILN_F32, KILN_SHAPE(ROWS, ROWS));
    for (int variant = 0; variant < 3; variant++) {
        kiln_program *p = create_test_program();
        kiln_var x = add_input_like(p, state);
        add_output(p, kiln_add(p, x,
                               variant == 0   ? kiln_transpose(p, x, KILN_DIMS(1, 0))
                               : variant == 1 ? add_row_slice(p, x, 0, 1)
                                              : kiln_reduce_sum(p, x, KILN_DIMS(1), true)));
        check_update(p, &(kiln_options){2}, &state, 1);
    }
}

Test(in_place, no_row_is_updated_twice_in_a_tile_pipeline) {
    enum { ROW_COUNT = 8192, WIDTH = 512 };
    kiln_tensor state = tensor_random(KILN_F32, KILN_SHAPE(ROW_COUNT, WIDTH));
    for (int shift = 0; shift < 3; shift++) {
        kiln_program *p = create_test_program();
        kiln_var next = kiln_scale(p, add_input_like(p, state), 2, 1, true);
        add_output(p, next);
        add_output(p, kiln_matmul(p, add_row_slice(p, next, shift, ROW_COUNT),
                                  add_random_weights(p, KILN_SHAPE(WIDTH, 16)), false, false, 1));
        check_update(p, &(kiln_options){2}, &state, 1);
    }
}

// ---- Scatters

/// Inputs: the state, one row index, and one row.
static kiln_program *build_row_update(kiln_var *state, kiln_var *index, kiln_var *row) {
    kiln_program *p = create_test_program();
    *state = kiln_input(p, "state", KILN_F32, KILN_SHAPE(ROWS, COLUMNS));
    *index = kiln_input(p, "index", KILN_I64, KILN_SHAPE(1));
    *row = kiln_input(p, "row", KILN_F32, KILN_SHAPE(1, COLUMNS));
    return p;
}

static kiln_var add_row_update(kiln_program *p, kiln_var state, kiln_var index, kiln_var row,
                               int variant) {
    kiln_dim start = kiln_dims_of(p, index).at[0];
    switch (variant) {
    case 0: return kiln_scatter(p, state, index, row, 0, KILN_SCATTER_REPLACE);
    case 1:
        return kiln_update_slice(p, state, row, KILN_DIMS(0), KILN_DIMS(start),
                                 KILN_DIMS(kiln_dim_add(p, start, 1)), KILN_NO_DIMS);
    default: // Reads the old row, and updates twice.
        row = kiln_add(p, row, kiln_gather(p, state, index, 0));
        state = kiln_scatter(p, state, index, row, 0, KILN_SCATTER_REPLACE);
        return kiln_scatter(p, state, index, row, 0, KILN_SCATTER_MULTIPLY);
    }
}

Test(in_place, a_row_update_touches_no_other_row) {
    enum { ROW = 64 };
    size_t page_bytes = sysconf(_SC_PAGESIZE), row_offset = ROW * COLUMNS * sizeof(float);
    size_t accessible_bytes =
        page_bytes > sizeof(float[COLUMNS]) ? page_bytes : sizeof(float[COLUMNS]);
    char *memory = mmap(NULL, STATE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert(memory != MAP_FAILED &&
              !mprotect(memory + row_offset, accessible_bytes, PROT_READ | PROT_WRITE));
    kiln_tensor row = F32(KILN_SHAPE(1, COLUMNS), 3);
    for (int variant = 0; variant < 3; variant++) {
        kiln_var state, index, update;
        kiln_program *p = build_row_update(&state, &index, &update);
        add_output(p, add_row_update(p, state, index, update, variant));
        kiln_context *context = bind_in_place(p, NULL,
                                              TENSORS({KILN_F32, KILN_SHAPE(ROWS, COLUMNS), memory},
                                                      TENSOR(KILN_I64, KILN_SHAPE(1), ROW), row),
                                              1);
        ASSERT_OK(kiln_run(context));
        kiln_context_destroy(context);
        expect_equal((kiln_tensor){KILN_F32, row.shape, memory + row_offset},
                     F32(row.shape, variant < 2 ? 3 : 36));
    }
    munmap(memory, STATE_BYTES);
}

Test(in_place, scatters_and_elementwise_updates_chain_without_a_copy) {
    kiln_var state, index, row;
    kiln_program *p = build_row_update(&state, &index, &row);
    kiln_var updated = add_row_update(p, add_scaled(p, state, 0.5), index, row, 0);
    add_output(p, kiln_scale(p, updated, 2, 1, true));
    add_output(p, add_row_slice(p, state, 6, 9));
    const kiln_tensor inputs[] = {create_state(), TENSOR(KILN_I64, KILN_SHAPE(1), 7),
                                  tensor_random(KILN_F32, KILN_SHAPE(1, COLUMNS))};
    check_update(p, &(kiln_options){2}, inputs, 1);

    p = build_row_update(&state, &index, &row);
    updated = add_row_update(p, add_scaled(p, state, 0.5), index, row, 0);
    add_output(p, kiln_scale(p, updated, 2, 1, true));
    cr_expect_lt(check_update(p, &(kiln_options){2}, inputs, 1), STATE_BYTES / 8);
}

Test(in_place, a_later_reader_of_the_old_row_runs_before_the_scatter) {
    kiln_var state, index, row;
    kiln_program *p = build_row_update(&state, &index, &row);
    add_output(p, add_row_update(p, state, index, row, 0));
    add_output(p, kiln_gather(p, state, index, 0));
    const kiln_tensor inputs[] = {create_state(), TENSOR(KILN_I64, KILN_SHAPE(1), 7),
                                  tensor_random(KILN_F32, KILN_SHAPE(1, COLUMNS))};
    cr_expect_lt(check_update(p, NULL, inputs, 1), STATE_BYTES / 8);
}

Test(in_place, updates_that_are_part_of_the_state_keep_their_old_values) {
    kiln_program *p = create_test_program();
    kiln_tensor state = F32(KILN_SHAPE(3, 1), 1, 2, 3),
                indices = TENSOR(KILN_I64, KILN_SHAPE(3), 1, 2, 0);
    kiln_var x = add_input_like(p, state), index = add_input_like(p, indices);
    add_output(p, kiln_scatter(p, x, index, add_input_like(p, state), 0, KILN_SCATTER_REPLACE));
    kiln_context *context = bind_in_place(p, NULL, TENSORS(state, indices, state), 1);
    ASSERT_OK(kiln_run(context));
    kiln_context_destroy(context);
    expect_equal(state, F32(state.shape, 3, 1, 2));
}

Test(in_place, a_failed_index_check_or_a_cancelled_start_leaves_the_state_unchanged) {
    kiln_program *p = create_test_program();
    kiln_tensor state = create_state(), original = clone_tensor(state);
    const kiln_tensor inputs[] = {state, TENSOR(KILN_I64, KILN_SHAPE(2), 1, ROWS),
                                  F32(KILN_SHAPE(2, COLUMNS), 5)};
    kiln_var x = add_input_like(p, state), indices = add_input_like(p, inputs[1]);
    add_output(p, kiln_scatter(p, x, indices, add_input_like(p, inputs[2]), 0, KILN_SCATTER_ADD));
    kiln_context *context = bind_in_place(p, NULL, inputs, 1);
    EXPECT_FAILURE(kiln_run(context), "515");
    expect_equal(state, original);
    tensor_set(inputs[1], 1, 2);
    kiln_cancel(context);
    cr_expect_eq(kiln_run(context), KILN_CANCELLED);
    expect_equal(state, original);
    kiln_context_destroy(context);
}

Test(in_place, a_loop_that_reads_the_old_state_in_every_iteration_sees_it) {
    kiln_program *p = create_test_program();
    kiln_tensor state = create_state();
    kiln_var old = add_input_like(p, state), updated = add_scaled(p, old, 3);
    kiln_var values[] = {add_tensor_constant(p, F32(KILN_SCALAR, 0)), updated};
    kiln_var limit = add_tensor_constant(p, F32(KILN_SCALAR, 3));
    kiln_while(p, kiln_primitive_less(p, values[0], limit), values, 2, NULL);
    values[0] = kiln_scale(p, values[0], 1, 1, true);
    values[1] = kiln_add(p, values[1], old);
    kiln_end_while(p, kiln_primitive_less(p, values[0], limit), values, 2);
    add_output(p, updated);
    add_output(p, values[1]);
    check_update(p, &(kiln_options){2}, &state, 1);
}
