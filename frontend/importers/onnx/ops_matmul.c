// Converters for matrix products and determinants.
#include "frontend/importers/common/einsum.h"
#include "frontend/importers/onnx/convert.h"

#include <math.h>

static kiln_var convert_matmul(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return build_numpy_matmul(c, x[0], x[1], false, false);
}

static kiln_var scale_by_attribute(const struct conversion *c, kiln_var x, const char *name) {
    double factor = get_float_attribute(c, name, 1);
    return factor == 1 ? x : kiln_scale(c->p, x, factor, 0, true);
}

static bool is_fraction(const struct conversion *c, const char *name) {
    return fmod(get_float_attribute(c, name, 1), 1) != 0;
}

/// Integers that are scaled by a fraction are truncated once, at the end.
static kiln_var convert_gemm(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    enum { BATCHED_OPSET = 29 };
    REQUIRE(c->op->opset_version >= BATCHED_OPSET ||
                (get_var_rank(c, x[0]) <= 2 && get_var_rank(c, x[1]) <= 2),
            "A and B have ranks %d and %d, but neither can be above 2 before opset %d",
            get_var_rank(c, x[0]), get_var_rank(c, x[1]), BATCHED_OPSET);
    kiln_var product = build_numpy_matmul(c, x[0], x[1], get_bool_attribute(c, "transA", false),
                                          get_bool_attribute(c, "transB", false));
    bool fractional = is_fraction(c, "alpha") || is_fraction(c, "beta");
    kiln_var y =
        scale_by_attribute(c, fractional ? cast_to_exact_float(c, product) : product, "alpha");
    if (has_operand(c, 2) && get_float_attribute(c, "beta", 1) != 0) {
        kiln_var addend = cast_to_dtype(c, get_operand(c, 2), kiln_var_dtype(c->p, y));
        y = kiln_add(c->p, y, scale_by_attribute(c, addend, "beta"));
    }
    return cast_to_dtype(c, y, kiln_var_dtype(c->p, product));
}

/// Multiplies by the weights of every group, and then gathers. Gathering first would copy the
/// weights for each row.
static kiln_var convert_grouped_matmul(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    kiln_var products =
        kiln_matmul(c->p, x[0], x[1], false, get_bool_attribute(c, "transB", false), 1);
    if (has_operand(c, 3))
        products =
            kiln_add(c->p, products, kiln_expand_dims(c->p, get_operand(c, 3), KILN_DIMS(1)));
    return kiln_gather_nd(c->p, move_axis(c, products, 0, 1),
                          kiln_expand_dims(c->p, x[2], KILN_DIMS(-1)), 1);
}

/// One step of Gaussian elimination with partial pivoting, which zeroes `column` below the diagonal
/// of each of `*matrices`. Returns the pivots as [batch, 1], negated where rows were swapped.
static kiln_var eliminate_column(const struct conversion *c, kiln_var *matrices, kiln_var column) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, *matrices);
    kiln_var rows = build_iota(c, shape.at[1], 1, 2),
             entries = kiln_gather(p, *matrices, column, 2);
    kiln_var candidates = build_where(c, kiln_primitive_greater_equal(p, rows, column),
                                      kiln_primitive_abs(p, entries), -1);
    kiln_var pivot_row = kiln_argmax(p, candidates, 1, true);
    kiln_var order = kiln_select(p, kiln_primitive_equal(p, rows, pivot_row), column, rows);
    order = kiln_select(p, kiln_primitive_equal(p, rows, column), pivot_row, order);
    kiln_var swapped = kiln_gather_elements(
        p, *matrices, build_broadcast(c, kiln_expand_dims(p, order, KILN_DIMS(2)), shape), 1);
    kiln_var pivots = kiln_gather_elements(p, entries, pivot_row, 1);
    kiln_var is_eliminated =
        kiln_primitive_logical_and(p, kiln_primitive_greater(p, rows, column),
                                   apply_with_scalar(c, kiln_primitive_not_equal, pivots, 0));
    kiln_var factors = build_where(
        c, is_eliminated, kiln_primitive_divide(p, kiln_gather(p, swapped, column, 2), pivots), 0);
    kiln_var multiples = kiln_multiply(p, kiln_expand_dims(p, factors, KILN_DIMS(2)),
                                       kiln_gather(p, swapped, flatten_tensor(c, column), 1));
    *matrices = kiln_primitive_subtract(p, swapped, multiples);
    return kiln_select(p, kiln_primitive_equal(p, pivot_row, column), pivots,
                       kiln_primitive_negative(p, pivots));
}

/// Computed in f64, where the product of the pivots seldom overflows before its end.
static kiln_var convert_determinant(const struct conversion *c) {
    enum { COLUMN, MATRICES, PRODUCTS, CARRIED_COUNT };
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0);
    kiln_dim size = get_axis_size(c, x, -2);
    kiln_dims shape = get_var_shape(c, check_axis_size(c, x, -1, size));
    shape.count -= 2;
    kiln_dim batch_size = get_element_count(c, shape);
    kiln_var end = build_dim_scalar(c, KILN_I64, size),
             carried[CARRIED_COUNT] = {build_scalar_like(c, end, 0)};
    carried[MATRICES] =
        reshape_exact(c, cast_to_dtype(c, x, KILN_F64), KILN_SHAPE(batch_size, size, size));
    carried[PRODUCTS] = kiln_fill_constant(p, KILN_F64, KILN_SHAPE(batch_size, 1), 1, NULL);
    if (size != 0) {
        kiln_while(p, kiln_primitive_less(p, carried[COLUMN], end), carried, CARRIED_COUNT, NULL);
        kiln_var pivots = eliminate_column(c, &carried[MATRICES], carried[COLUMN]);
        carried[PRODUCTS] = kiln_multiply(p, carried[PRODUCTS], pivots);
        carried[COLUMN] = apply_with_scalar(c, kiln_add, carried[COLUMN], 1);
        kiln_end_while(p, kiln_primitive_less(p, carried[COLUMN], end), carried, CARRIED_COUNT);
    }
    return cast_to_dtype(c, reshape_exact(c, carried[PRODUCTS], shape), kiln_var_dtype(p, x));
}

const struct converter onnx_matmul_converters[] = {
    {"MatMul", convert_matmul},
    {"Gemm", convert_gemm},
    {"GroupedMatMul", convert_grouped_matmul},
    {"Det", convert_determinant},
    {"Einsum", convert_einsum},
    {0},
};
