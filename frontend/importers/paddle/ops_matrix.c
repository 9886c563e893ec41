// Converters for diagonals, and for the inverse of a matrix.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/paddle/convert.h"

#include <stdlib.h>

// ---- Diagonals

/// The permutation that moves the two axes in the attributes `row_name` and `column_name` last.
static kiln_dims get_matrix_permutation(const struct conversion *c, int rank, const char *row_name,
                                        const char *column_name) {
    int row_axis = normalize_axis(get_int_attribute(c, row_name, 0), rank),
        column_axis = normalize_axis(get_int_attribute(c, column_name, 1), rank);
    REQUIRE(row_axis != column_axis, "its %s and %s are both axis %d", row_name, column_name,
            row_axis);
    kiln_dims permutation = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != row_axis && axis != column_axis)
            permutation.at[permutation.count++] = axis;
    permutation.at[permutation.count++] = row_axis;
    permutation.at[permutation.count++] = column_axis;
    return permutation;
}

static kiln_var convert_diagonal(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int rank = get_var_rank(c, x);
    int64_t offset = get_int_attribute(c, "offset", 0);
    x = kiln_transpose(c->p, x, get_matrix_permutation(c, rank, "axis1", "axis2"));
    return extract_diagonal(c, x, offset);
}

static kiln_var convert_trace(const struct conversion *c) {
    return kiln_reduce_sum(c->p, convert_diagonal(c), KILN_DIMS(-1), false);
}

/// Makes the last axis of the first operand the diagonal `offset` of square matrices.
static kiln_var build_diagonal_matrices(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    int rank = get_var_rank(c, x);
    int64_t offset = get_int_attribute(c, "offset", 0);
    kiln_dims before = {rank}, after = {rank};
    (offset > 0 ? before.at : after.at)[normalize_axis(-1, rank)] = llabs(offset);
    x = kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, 0);
    kiln_dim size = get_axis_size(c, x, -1);
    kiln_var mask = build_diagonal_mask(c, kiln_primitive_equal, size, size,
                                        build_dim_scalar(c, KILN_I64, offset));
    return build_where(c, mask, kiln_expand_dims(c->p, x, KILN_DIMS(-2)),
                       get_float_attribute(c, "padding_value", 0));
}

static kiln_var convert_diag(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return get_var_rank(c, x) == 1 ? build_diagonal_matrices(c) : convert_diagonal(c);
}

static kiln_var convert_diag_embed(const struct conversion *c) {
    kiln_var matrices = build_diagonal_matrices(c);
    kiln_dims permutation = get_matrix_permutation(c, get_var_rank(c, matrices), "dim1", "dim2"),
              inverse = {permutation.count};
    for (int axis = 0; axis < permutation.count; axis++)
        inverse.at[permutation.at[axis]] = axis;
    return kiln_transpose(c->p, matrices, inverse);
}

// ---- Inverses

/// One step of Gauss-Jordan elimination with partial pivoting, on `rows`: [batch, n, 2 * n].
static kiln_var eliminate_column(const struct conversion *c, kiln_var rows, kiln_var column) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, rows);
    kiln_var row_indices = build_iota(c, shape.at[1], 0, 2);
    kiln_var columns = kiln_reshape(p, column, KILN_SHAPE(1));
    kiln_var magnitudes = kiln_primitive_abs(p, kiln_gather(p, rows, columns, 2));
    magnitudes =
        build_where(c, kiln_primitive_greater_equal(p, row_indices, column), magnitudes, -1);
    kiln_var pivot_index = kiln_argmax(p, magnitudes, 1, true);
    kiln_var pivot_row = kiln_gather_nd(p, rows, pivot_index, 1);
    kiln_var pivot = kiln_gather(p, pivot_row, columns, 2);
    kiln_assert_all(p, apply_with_scalar(c, kiln_primitive_not_equal, pivot, 0),
                    "the input of inverse is a singular matrix");
    pivot_row = kiln_primitive_divide(p, pivot_row, pivot);
    kiln_var displaced_row = kiln_gather(p, rows, columns, 1);
    rows = kiln_select(p, kiln_primitive_equal(p, row_indices, pivot_index), displaced_row, rows);
    rows = kiln_primitive_subtract(p, rows,
                                   kiln_multiply(p, kiln_gather(p, rows, columns, 2), pivot_row));
    return kiln_select(p, kiln_primitive_equal(p, row_indices, column), pivot_row, rows);
}

static kiln_var convert_inverse(const struct conversion *c) {
    enum { ROWS, COLUMN, CARRIED_COUNT };
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x);
    int row_axis = normalize_axis(-2, shape.count);
    kiln_dim size = shape.at[row_axis];
    kiln_dims batch_shape = KILN_SHAPE(multiply_dims(c, shape, 0, row_axis), size, size);
    kiln_var zero = build_scalar(c, KILN_I64, 0), end = build_dim_scalar(c, KILN_I64, size);
    kiln_var identity = build_diagonal_mask(c, kiln_primitive_equal, size, size, zero);
    kiln_var halves[2] = {reshape_exact(c, x, batch_shape)};
    halves[1] = build_broadcast(c, cast_to_dtype(c, identity, kiln_var_dtype(p, x)), batch_shape);
    kiln_var carried[CARRIED_COUNT] = {kiln_concat(p, halves, 2, 2), zero};
    kiln_while(p, kiln_primitive_less(p, zero, end), carried, CARRIED_COUNT, NULL);
    carried[ROWS] = eliminate_column(c, carried[ROWS], carried[COLUMN]);
    carried[COLUMN] = apply_with_scalar(c, kiln_add, carried[COLUMN], 1);
    kiln_end_while(p, kiln_primitive_less(p, carried[COLUMN], end), carried, CARRIED_COUNT);
    return reshape_exact(c, slice_axis(c, carried[ROWS], 2, size, INT64_MAX), shape);
}

const struct converter paddle_matrix_converters[] = {
    {"diagonal", convert_diagonal},     {"trace", convert_trace},     {"diag", convert_diag},
    {"diag_embed", convert_diag_embed}, {"inverse", convert_inverse}, {0},
};
