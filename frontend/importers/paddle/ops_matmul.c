// Converters for matrix products.
#include "frontend/importers/common/einsum.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/paddle/convert.h"
#include "frontend/importers/paddle/quantization.h"

/// Builds the matrix product of operands `first` and `first + 1`.
static kiln_var multiply_operands(const struct conversion *c, int first, bool transpose_a,
                                  bool transpose_b) {
    kiln_var a = get_operand(c, first);
    return build_numpy_matmul(c, a, get_weights_operand(c, first + 1), transpose_a, transpose_b);
}

static kiln_var convert_matmul(const struct conversion *c) {
    return multiply_operands(c, 0, get_bool_attribute(c, "transpose_x", false),
                             get_bool_attribute(c, "transpose_y", false));
}

static kiln_var convert_linear(const struct conversion *c) {
    kiln_var product =
        multiply_operands(c, 0, false, get_bool_attribute(c, "transpose_weight", false));
    return kiln_add(c->p, product, get_operand(c, 2));
}

/// As in BLAS, a beta of 0 leaves the first operand unread, so its NaNs do not propagate.
static kiln_var convert_addmm(const struct conversion *c) {
    kiln_var product = apply_with_scalar(c, kiln_multiply, multiply_operands(c, 1, false, false),
                                         get_float_attribute(c, "alpha", 1));
    double beta = get_float_attribute(c, "beta", 1);
    if (beta == 0)
        return product;
    return kiln_add(c->p, product, apply_with_scalar(c, kiln_multiply, get_operand(c, 0), beta));
}

static kiln_var convert_dot(const struct conversion *c) {
    return kiln_reduce_sum(c->p, convert_builder_op(c), KILN_DIMS(-1), false);
}

static kiln_var convert_einsum_of_tuple(const struct conversion *c) {
    int count = 0;
    const kiln_var *operands = get_tuple_operand(c, 0, &count);
    return build_einsum(c, get_string_attribute(c, "equation", NULL), operands, count);
}

static kiln_var convert_multi_dot(const struct conversion *c) {
    int count = 0;
    const kiln_var *operands = get_tuple_operand(c, 0, &count);
    kiln_var product = operands[0];
    for (int i = 1; i < count; i++)
        product = build_numpy_matmul(c, product, operands[i], false, false);
    return product;
}

static kiln_var convert_bilinear(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    kiln_var product = build_einsum(c, "bi,kij,bj->bk", (kiln_var[]){x[0], x[2], x[1]}, 3);
    return has_operand(c, 3) ? kiln_add(c->p, product, get_operand(c, 3)) : product;
}

/// Repeats b for each element of a, and each element of a for all of b.
static kiln_var convert_kron(const struct conversion *c) {
    kiln_var a = get_operand(c, 0), b = get_operand(c, 1);
    kiln_dims a_shape = get_var_shape(c, a), b_shape = get_var_shape(c, b);
    for (int offset = 1; offset <= a_shape.count && offset <= b_shape.count; offset++)
        a = repeat_interleave(c, a, -offset, b_shape.at[b_shape.count - offset]);
    return kiln_multiply(c->p, a, kiln_tile(c->p, b, a_shape));
}

/// The default axis is the first of size 3.
static int find_cross_axis(const struct conversion *c, kiln_dims shape) {
    enum { DEFAULT_AXIS = 9 };
    int axis = get_int_attribute(c, "axis", DEFAULT_AXIS);
    if (axis != DEFAULT_AXIS)
        return normalize_axis(axis, shape.count);
    for (axis = 0; axis < shape.count && kiln_dim_is_constant(shape.at[axis]); axis++)
        if (shape.at[axis] == 3)
            return axis;
    UNSUPPORTED_SHAPE(c, "it has no axis, and its input has no size 3 before axis %d", axis);
}

static kiln_var convert_cross(const struct conversion *c) {
    kiln_var a = get_operand(c, 0), b = get_operand(c, 1), components[3];
    int axis = find_cross_axis(c, get_var_shape(c, a));
    const kiln_var *x = build_unstack(c, a, axis, 3), *y = build_unstack(c, b, axis, 3);
    for (int i = 0; i < 3; i++) {
        int next = (i + 1) % 3, last = (i + 2) % 3;
        kiln_var product = kiln_multiply(c->p, x[next], y[last]);
        components[i] =
            kiln_primitive_subtract(c->p, product, kiln_multiply(c->p, x[last], y[next]));
    }
    return kiln_stack(c->p, components, 3, axis);
}

const struct converter paddle_matmul_converters[] = {
    {"matmul", convert_matmul},
    {"bmm", convert_matmul},
    {"mv", convert_matmul},
    {"linear_v2", convert_linear},
    {"addmm", convert_addmm},
    {"dot", convert_dot, "multiply"},
    {"baddbmm", convert_addmm},
    {"einsum", convert_einsum_of_tuple},
    {"multi_dot", convert_multi_dot},
    {"bilinear", convert_bilinear},
    {"kron", convert_kron},
    {"cross", convert_cross},
    {0},
};
