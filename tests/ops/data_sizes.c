// Results whose sizes depend on data. The expected values are NumPy's.
#include "base/dim.h"
#include "tests/support/run.h"

#include <string.h>

#define I64(shape, ...) tensor_from_values(KILN_I64, shape, DOUBLES(__VA_ARGS__))

static kiln_var add_dynamic_matrix(kiln_program *p) {
    return kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "m"), kiln_symbol(p, "n")));
}

Test(data_sizes, nonzero_and_masked_select) {
    kiln_program *p = create_test_program();
    kiln_var x = add_dynamic_matrix(p);
    add_output(p, kiln_nonzero(p, x));
    kiln_var selected = kiln_masked_select(
        p, x, kiln_primitive_greater(p, x, add_tensor_constant(p, F32(KILN_SCALAR, 1))));
    add_output(p, selected);
    add_output(p, kiln_reduce_sum(p, selected, KILN_NO_DIMS, false));
    expect_outputs(p, TENSORS(F32(KILN_SHAPE(2, 3), 0, 2, -0.0, NAN, 0, 5)),
                   TENSORS(I64(KILN_SHAPE(3, 2), 0, 1, 1, 0, 1, 2), F32(KILN_SHAPE(2), 2, 5),
                           F32(KILN_SCALAR, 7)),
                   0);
    for (int rows = 0; rows < 2; rows++)
        expect_outputs(
            p, TENSORS(F32(KILN_SHAPE(rows, 70), 0)),
            TENSORS(I64(KILN_SHAPE(0, 2), 0), F32(KILN_SHAPE(0), 0), F32(KILN_SCALAR, 0)), 0);
}

Test(data_sizes, unique) {
    kiln_program *p = create_test_program();
    kiln_unique_results results = kiln_unique(p, add_dynamic_matrix(p));
    add_output(p, results.values);
    add_output(p, results.first);
    add_output(p, results.inverse);
    add_output(p, results.counts);
    expect_outputs(p, TENSORS(F32(KILN_SHAPE(2, 3), 7, -1, 7, 3, -1, 7)),
                   TENSORS(F32(KILN_SHAPE(3), -1, 3, 7), I64(KILN_SHAPE(3), 1, 3, 0),
                           I64(KILN_SHAPE(6), 2, 0, 2, 1, 0, 2), I64(KILN_SHAPE(3), 2, 1, 3)),
                   0);
    kiln_tensor empty = I64(KILN_SHAPE(0), 0);
    expect_outputs(p, TENSORS(F32(KILN_SHAPE(0, 3), 0)),
                   TENSORS(F32(KILN_SHAPE(0), 0), empty, empty, empty), 0);
}

Test(data_sizes, arithmetic_on_a_shape_needs_no_run) {
    kiln_program *p = create_test_program();
    kiln_var x = add_dynamic_matrix(p),
             shape = kiln_cast(p, kiln_dims_tensor(p, KILN_I64, kiln_var_shape(p, x)), KILN_I32);
    kiln_var half =
        kiln_primitive_floor_divide(p, kiln_reduce_prod(p, shape, KILN_NO_DIMS, false),
                                    add_tensor_constant(p, TENSOR(KILN_I32, KILN_SCALAR, 2)));
    kiln_var rows = kiln_gather(p, shape, add_tensor_constant(p, I64(KILN_SCALAR, -2)), 0);
    kiln_dims sizes = kiln_dims_of(p, kiln_stack(p, VARS(half, rows), 0));
    kiln_dims dims = kiln_var_shape(p, x);
    cr_expect_eq(sizes.at[0],
                 kiln_dim_floor_divide(p, kiln_dim_multiply(p, dims.at[0], dims.at[1]), 2));
    cr_expect_eq(sizes.at[1], dims.at[0]);
    add_output(p, kiln_relu(p, kiln_reshape(p, x, KILN_SHAPE(sizes.at[0], 2))));
    cr_expect_eq(count_program_kernels(p, NULL), 1);
}

Test(data_sizes, an_input_can_be_a_bound_or_a_size) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(5), 1, 2, 3, 4, 5);
    kiln_var data = add_input_like(p, x);
    kiln_dims dims = kiln_dims_of(p, add_input_like(p, I64(KILN_SHAPE(3), 0)));
    kiln_var slice = kiln_slice(p, data, KILN_NO_DIMS, KILN_DIMS(dims.at[0]), KILN_DIMS(dims.at[1]),
                                KILN_NO_DIMS);
    add_output(p, kiln_tile(p, slice, KILN_DIMS(dims.at[2])));
    expect_outputs(p, TENSORS(x, I64(KILN_SHAPE(3), -2, 9e18, 3)),
                   TENSORS(F32(KILN_SHAPE(6), 4, 5)), 0);
    expect_outputs(p, TENSORS(x, I64(KILN_SHAPE(3), -9e18, -2, 1)),
                   TENSORS(F32(KILN_SHAPE(3), 1, 2, 3)), 0);
    const char *error_message = NULL;
    EXPECT_FAILURE(!try_run(p, NULL, TENSORS(x, I64(KILN_SHAPE(3), 0, 1, -1)), &error_message),
                   "tile", "cannot be negative");
}

Test(data_sizes, a_gather_can_read_a_range_of_any_length) {
    kiln_program *p = create_test_program();
    kiln_tensor indices = I64(KILN_SHAPE(3), 4, -1, 0);
    kiln_dim count = kiln_dims_of(p, add_input_like(p, I64(KILN_SCALAR, 0))).at[0];
    kiln_var range = kiln_arange(p, KILN_I64, count, 0, 1);
    add_output(p, kiln_gather(p, range, add_input_like(p, indices), 0));
    expect_outputs(p, TENSORS(I64(KILN_SCALAR, 9), indices), TENSORS(I64(KILN_SHAPE(3), 4, 8, 0)),
                   0);
}

Test(data_sizes, a_truncated_quotient_of_sizes_is_known_before_the_run) {
    const int cases[][2] = {
        {1, 2}, {4, 4}, {5, 4}, {6, 4}, {9, 6}}; // n, and (n - 5) / 2 + 4 as in C.
    for (int i = 0; i < 5; i++) {
        kiln_program *p = create_test_program();
        kiln_dim n = kiln_symbol(p, "n");
        kiln_input(p, "x", KILN_F32, KILN_SHAPE(n));
        kiln_var difference = kiln_dims_tensor(p, KILN_I64, KILN_DIMS(kiln_dim_subtract(p, n, 5)));
        kiln_var half =
            kiln_primitive_divide(p, difference, kiln_primitive_const_scalar(p, KILN_I64, 2, NULL));
        kiln_dims shape = kiln_dims_of(p, kiln_scale(p, half, 1, 4, true));
        kiln_output(p, "y", kiln_fill_constant(p, KILN_F32, shape, 1, NULL));
        kiln_executable *executable = kiln_compile(p, NULL);
        kiln_context *context = kiln_context_create(executable);
        kiln_tensor y = {0};
        kiln_bind_input(context, "x", &(kiln_tensor){KILN_F32, KILN_SHAPE(cases[i][0])});
        cr_assert(kiln_get_output(context, "y", &y) == KILN_OK, "%s", kiln_last_error());
        cr_assert(y.shape.at[0] == cases[i][1]);
        kiln_context_destroy(context);
        kiln_executable_destroy(executable);
    }
}

/// The size of the axis `n` of an empty input, as i32[1].
static kiln_var build_i32_size(kiln_program *p) {
    kiln_dim n = kiln_symbol(p, "n");
    kiln_input(p, "x", KILN_BOOL, KILN_SHAPE(n, 0));
    return kiln_dims_tensor(p, KILN_I32, KILN_DIMS(n));
}

Test(data_sizes, i32_arithmetic_on_a_size_wraps) {
    kiln_program *p = create_test_program();
    kiln_var size = build_i32_size(p), square = kiln_multiply(p, size, size);
    kiln_var offset = add_tensor_constant(p, TENSOR(KILN_I32, KILN_SCALAR, INT32_MAX));
    kiln_var modulus = add_tensor_constant(p, TENSOR(KILN_I32, KILN_SCALAR, 1000));
    kiln_var values[] = {square, kiln_multiply(p, square, square), kiln_add(p, size, offset),
                         kiln_primitive_mod(p, kiln_multiply(p, square, size), modulus)};
    kiln_dims sizes = kiln_dims_of(p, kiln_concat(p, values, 4, 0));
    add_output(p, kiln_dims_tensor(p, KILN_I64, sizes));
    for (int i = 0; i < sizes.count; i++)
        cr_expect_eq(dim_get_block(sizes.at[i]), 0, "size %d must be known before a run", i);
    const uint32_t lengths[] = {3, 70000};
    for (int i = 0; i < 2; i++) {
        uint32_t n = lengths[i];
        expect_outputs(p, TENSORS(tensor_zeros(KILN_BOOL, KILN_SHAPE(n, 0))),
                       TENSORS(I64(KILN_SHAPE(4), (int32_t)(n * n), (int32_t)(n * n * n * n),
                                   (int32_t)(n + INT32_MAX), (int32_t)(n * n * n) % 1000)),
                       0);
    }
}

Test(data_sizes, a_shape_in_i32_keeps_its_expressions) {
    kiln_program *p = create_test_program();
    kiln_dims shape = kiln_var_shape(p, add_dynamic_matrix(p));
    kiln_var count = kiln_reduce_prod(p, kiln_dims_tensor(p, KILN_I32, shape), KILN_NO_DIMS, false);
    cr_expect_eq(kiln_dims_of(p, count).at[0], kiln_dim_multiply(p, shape.at[0], shape.at[1]));
}

Test(data_sizes, a_size_beyond_i32_is_not_used_unwrapped) {
    kiln_program *p = create_test_program();
    add_output(p, kiln_dims_tensor(p, KILN_I64, kiln_dims_of(p, build_i32_size(p))));
    kiln_tensor x = tensor_zeros(KILN_BOOL, KILN_SHAPE((kiln_dim)INT32_MAX + 1, 0));
    const char *error_message = NULL;
    cr_assert_null(try_run(p, NULL, &x, &error_message));
    cr_expect(strstr(error_message, "must fit i32") && strstr(error_message, "2147483648"), "%s",
              error_message);
}
