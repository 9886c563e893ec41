// Converters for the bands and diagonals of matrices, which are a tensor's last two axes.
#include "base/shape.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

static kiln_var build_mask(const struct conversion *c, binary_builder *compare, kiln_var x,
                           kiln_var offset) {
    return build_diagonal_mask(c, compare, get_axis_size(c, x, -2), get_axis_size(c, x, -1),
                               offset);
}

/// A negative count keeps the whole triangle.
static kiln_var convert_band_part(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    for (int is_upper = 0; is_upper < 2; is_upper++) {
        kiln_var count = get_scalar_operand(c, 1 + is_upper, KILN_I64);
        kiln_var size = build_dim_scalar(c, KILN_I64, get_axis_size(c, x, is_upper - 2));
        kiln_assert_all(c->p, kiln_primitive_less_equal(c->p, count, size),
                        is_upper ? "num_upper must not exceed the number of columns"
                                 : "num_lower must not exceed the number of rows");
        double constant = 0;
        if (try_get_constant_operand(c, 1 + is_upper, &constant) && constant < 0)
            continue;
        count = kiln_select(c->p, apply_with_scalar(c, kiln_primitive_less, count, 0), size, count);
        x = is_upper ? build_triangle(c, x, kiln_primitive_less_equal, count)
                     : build_triangle(c, x, kiln_primitive_greater_equal,
                                      kiln_primitive_negative(c->p, count));
    }
    return x;
}

/// Returns k, the column minus the row of the diagonal's elements. The first version of each op has
/// no such operand.
static kiln_dim get_diagonal_offset(const struct conversion *c, int operand_index) {
    kiln_dims k = has_operand(c, operand_index) ? get_dims_operand(c, operand_index) : KILN_DIMS(0);
    if (k.count != 1 && (k.count != 2 || k.at[0] != k.at[1]))
        UNSUPPORTED("its k is %s, and Kiln supports only a single diagonal",
                    dims_format(k.at, k.count));
    return k.at[0];
}

/// The row and the column of the first element of diagonal `offset`.
static kiln_dims find_diagonal_start(const struct conversion *c, kiln_dim offset) {
    return KILN_DIMS(kiln_dim_max(c->p, kiln_dim_subtract(c->p, 0, offset), 0),
                     kiln_dim_max(c->p, offset, 0));
}

/// Returns the length of the diagonal of `x` from `start`. A run fails if there is none.
static kiln_dim check_diagonal_length(const struct conversion *c, kiln_var x, kiln_dims start) {
    kiln_dim length =
        kiln_dim_min(c->p, kiln_dim_subtract(c->p, get_axis_size(c, x, -2), start.at[0]),
                     kiln_dim_subtract(c->p, get_axis_size(c, x, -1), start.at[1]));
    assert_size_at_most(c, 0, length, "k must select a diagonal of the matrix");
    return kiln_dim_max(c->p, length, 0);
}

static kiln_var replace_diagonal(const struct conversion *c, kiln_var x, kiln_var diagonal,
                                 kiln_dim offset) {
    kiln_dims start = find_diagonal_start(c, offset);
    kiln_dims before = {get_var_rank(c, diagonal)}, after = before;
    int axis = normalize_axis(-1, before.count);
    kiln_dim length = check_diagonal_length(c, x, start);
    before.at[axis] = start.at[1];
    after.at[axis] =
        kiln_dim_subtract(c->p, get_axis_size(c, x, -1), kiln_dim_add(c->p, start.at[1], length));
    kiln_var row = kiln_pad(c->p, check_axis_size(c, diagonal, axis, length), before, after,
                            KILN_PAD_CONSTANT, 0);
    kiln_var mask = build_mask(c, kiln_primitive_equal, x, build_dim_scalar(c, KILN_I64, offset));
    return kiln_select(c->p, mask, kiln_expand_dims(c->p, row, KILN_DIMS(-2)), x);
}

static kiln_var convert_matrix_diag_part(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dim offset = get_diagonal_offset(c, 1);
    check_diagonal_length(c, x, find_diagonal_start(c, offset));
    return extract_diagonal(c, x, offset);
}

static kiln_var convert_matrix_set_diag(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return replace_diagonal(c, x[0], x[1], get_diagonal_offset(c, 2));
}

/// If num_rows and num_cols are both -1, the result is the smallest square. Otherwise a -1 is the
/// smallest size that holds the diagonal.
static kiln_var convert_matrix_diag(const struct conversion *c) {
    enum { OFFSET = 1, ROWS, COLUMNS, PADDING };
    kiln_var diagonal = get_operand(c, 0);
    kiln_dim offset = get_diagonal_offset(c, OFFSET), length = get_axis_size(c, diagonal, -1);
    kiln_dims start = find_diagonal_start(c, offset), shape = get_var_shape(c, diagonal);
    kiln_dims sizes = has_operand(c, ROWS)
                          ? KILN_DIMS(get_int_operand(c, ROWS), get_int_operand(c, COLUMNS))
                          : KILN_DIMS(-1, -1);
    kiln_dim is_square = is_dim_negative(c, kiln_dim_max(c->p, sizes.at[0], sizes.at[1]));
    shape = slice_dims(shape, 0, shape.count - 1);
    for (int i = 0; i < 2; i++) {
        kiln_dim margin =
            kiln_dim_add(c->p, start.at[i], kiln_dim_multiply(c->p, is_square, start.at[1 - i]));
        shape = insert_dim(shape, shape.count,
                           replace_minus_one(c, sizes.at[i], kiln_dim_add(c->p, length, margin)));
    }
    kiln_var padding =
        has_operand(c, PADDING) ? get_operand(c, PADDING) : build_scalar_like(c, diagonal, 0);
    return replace_diagonal(c, build_broadcast(c, padding, shape), diagonal, offset);
}

/// The result's shape is the operand's, twice.
static kiln_var convert_diag(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x), doubled = shape;
    for (int axis = 0; axis < shape.count; axis++)
        doubled = insert_dim(doubled, doubled.count, shape.at[axis]);
    kiln_dim size = get_element_count(c, shape);
    kiln_var zeros = build_broadcast(c, build_scalar_like(c, x, 0), KILN_SHAPE(size, size));
    return reshape_exact(c, replace_diagonal(c, zeros, flatten_tensor(c, x), 0), doubled);
}

static kiln_var convert_diag_part(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x), half = slice_dims(shape, 0, shape.count / 2);
    REQUIRE(shape.count && shape.count % 2 == 0,
            "its input has rank %d, but must have a positive even rank", shape.count);
    for (int axis = 0; axis < half.count; axis++)
        x = check_axis_size(c, x, half.count + axis, half.at[axis]);
    kiln_dim size = get_element_count(c, half);
    return reshape_exact(c, extract_diagonal(c, reshape_exact(c, x, KILN_SHAPE(size, size)), 0),
                         half);
}

const struct converter tensorflow_diagonal_converters[] = {
    {"MatrixBandPart", convert_band_part},
    {"MatrixDiag", convert_matrix_diag},
    {"MatrixDiagV2", convert_matrix_diag},
    {"MatrixDiagV3", convert_matrix_diag},
    {"MatrixDiagPart", convert_matrix_diag_part},
    {"MatrixDiagPartV2", convert_matrix_diag_part},
    {"MatrixDiagPartV3", convert_matrix_diag_part},
    {"MatrixSetDiag", convert_matrix_set_diag},
    {"MatrixSetDiagV2", convert_matrix_set_diag},
    {"MatrixSetDiagV3", convert_matrix_set_diag},
    {"Diag", convert_diag},
    {"DiagPart", convert_diag_part},
    {0},
};
