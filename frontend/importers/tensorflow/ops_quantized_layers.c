// Converters for the 8-bit layers that the graph transform quantize_nodes writes.
//
// Each tensor comes with the range of real values that its integers span, as in the mode MIN_FIRST
// of QuantizeV2. Products and sums are qint32, until a Requantize narrows them.
#include "frontend/importers/common/quantization.h"
#include "frontend/importers/tensorflow/convert.h"

#include <math.h>

struct ranged_tensor {
    kiln_var values;
    kiln_var min, max; ///< f32 scalars.
};

/// The bounds are operands `min_operand` and `min_operand + 1`.
static struct ranged_tensor get_ranged_operand(const struct conversion *c, int operand_index,
                                               int min_operand, kiln_dtype dtype) {
    kiln_var values = get_operand(c, operand_index);
    import_check_builder(c->import);
    if (kiln_var_dtype(c->p, values) != dtype)
        UNSUPPORTED_SHAPE(c, "operand %d is %s, but must be %s", operand_index,
                          kiln_dtype_name(kiln_var_dtype(c->p, values)),
                          dtype == KILN_U8 ? "quint8" : "qint32");
    return (struct ranged_tensor){values, get_scalar_operand(c, min_operand, KILN_F32),
                                  get_scalar_operand(c, min_operand + 1, KILN_F32)};
}

static kiln_var set_ranged_results(const struct conversion *c, struct ranged_tensor y) {
    set_result(c, 1, y.min);
    set_result(c, 2, y.max);
    return y.values;
}

// ---- Between integers and real values. `x` gives the range, and its values only their type.

static bool is_wide(const struct conversion *c, struct ranged_tensor x) {
    return kiln_var_dtype(c->p, x.values) == KILN_I32;
}

static double get_lowest_integer(const struct conversion *c, struct ranged_tensor x) {
    return is_wide(c, x) ? INT32_MIN : 0;
}

static kiln_var compute_width(const struct conversion *c, struct ranged_tensor x) {
    return kiln_cast(c->p, kiln_primitive_subtract(c->p, x.max, x.min), KILN_F64);
}

/// The difference between the real values of consecutive integers, in f64.
static kiln_var compute_step(const struct conversion *c, struct ranged_tensor x) {
    return apply_with_scalar(c, kiln_primitive_divide, compute_width(c, x),
                             is_wide(c, x) ? UINT32_MAX : UINT8_MAX);
}

/// Returns `value` if the range of `x` is a single number, and otherwise `regular`.
static kiln_var select_if_degenerate(const struct conversion *c, struct ranged_tensor x,
                                     kiln_var value, kiln_var regular) {
    return kiln_select(c->p, kiln_primitive_equal(c->p, x.min, x.max), value, regular);
}

/// The number of integers for each real unit, in f64. The operations are in TensorFlow's order,
/// because the zero point of a symmetric range is a rounding tie.
static kiln_var compute_scale(const struct conversion *c, struct ranged_tensor x) {
    double count = is_wide(c, x) ? 0x1p32 : 0x1p8;
    kiln_var width = apply_with_scalar(c, kiln_multiply, compute_width(c, x), count / (count - 1));
    return select_if_degenerate(
        c, x, width, kiln_primitive_divide(c->p, build_scalar_like(c, width, count), width));
}

/// Computes in `dtype`, and returns f32. The minimum is rounded to a whole number of steps.
static kiln_var convert_to_real(const struct conversion *c, struct ranged_tensor x,
                                kiln_dtype dtype) {
    kiln_program *p = c->p;
    kiln_var step = compute_step(c, x), narrow_step = kiln_cast(p, step, KILN_F32);
    kiln_var step_count = kiln_primitive_round(p, kiln_primitive_divide(p, x.min, narrow_step));
    kiln_var min = select_if_degenerate(c, x, x.min, kiln_multiply(p, step_count, narrow_step));
    kiln_var steps =
        apply_with_scalar(c, kiln_add, kiln_cast(p, x.values, dtype), -get_lowest_integer(c, x));
    kiln_var real = kiln_add(p, cast_to_dtype(c, min, dtype),
                             kiln_multiply(p, steps, cast_to_dtype(c, step, dtype)));
    return cast_to_dtype(c, real, KILN_F32);
}

/// Returns the integers for `real` in its own floating-point type, without saturating them.
static kiln_var convert_to_integers(const struct conversion *c, kiln_var real,
                                    struct ranged_tensor x) {
    kiln_program *p = c->p;
    kiln_dtype dtype = kiln_var_dtype(p, real);
    kiln_var scale = cast_to_dtype(c, compute_scale(c, x), dtype);
    kiln_var offset =
        kiln_primitive_round(p, kiln_multiply(p, cast_to_dtype(c, x.min, dtype), scale));
    return kiln_primitive_subtract(
        p, kiln_primitive_round(p, kiln_multiply(p, real, scale)),
        apply_with_scalar(c, kiln_add, offset, -get_lowest_integer(c, x)));
}

/// Returns the integer that represents `number`, as an f64 that is not saturated.
static kiln_var find_integer(const struct conversion *c, double number, struct ranged_tensor x) {
    return convert_to_integers(c, build_scalar(c, KILN_F64, number), x);
}

static kiln_var saturate_to_u8(const struct conversion *c, kiln_var x) {
    return kiln_cast(c->p, kiln_clip(c->p, x, 0, UINT8_MAX), KILN_U8);
}

// ---- Products and sums

static kiln_var centre_values(const struct conversion *c, struct ranged_tensor x) {
    kiln_var zero = find_integer(c, 0, x), zero_point = saturate_to_u8(c, zero);
    kiln_assert_all(c->p, kiln_primitive_equal(c->p, kiln_cast(c->p, zero_point, KILN_F64), zero),
                    "the range of each operand must include 0");
    return subtract_zero_point(c, x.values, zero_point, -1);
}

/// The converter's `builder_op` is the TensorFlow op to apply to the integers.
static kiln_var convert_product(const struct conversion *c) {
    struct ranged_tensor a = get_ranged_operand(c, 0, 2, KILN_U8),
                         b = get_ranged_operand(c, 1, 4, KILN_U8);
    kiln_var step = kiln_multiply(c->p, kiln_cast(c->p, compute_step(c, a), KILN_F32),
                                  kiln_cast(c->p, compute_step(c, b), KILN_F32));
    kiln_var operands[] = {centre_values(c, a), centre_values(c, b)};
    struct ranged_tensor y = {tensorflow_apply_op(c, c->converter->builder_op, operands, 2)};
    y.min = apply_with_scalar(c, kiln_multiply, step, INT32_MIN);
    y.max = kiln_primitive_negative(c->p, y.min);
    return set_ranged_results(c, y);
}

enum { ADD_HEADROOM_BITS = 14, BIAS_HEADROOM_BITS = 17 }; // A converter's `variant`.

/// Converts the quint8 `x` to qint32 in the range of `y`. QuantizedAdd converts only 0 and 1, and
/// extrapolates from them.
static kiln_var widen_term(const struct conversion *c, struct ranged_tensor x,
                           struct ranged_tensor y) {
    kiln_program *p = c->p;
    if (c->converter->variant == BIAS_HEADROOM_BITS)
        return kiln_cast(p, convert_to_integers(c, convert_to_real(c, x, KILN_F32), y), KILN_I32);
    kiln_var values = kiln_cast(p, x.values, KILN_I32), points[2];
    for (int i = 0; i < 2; i++) {
        x.values = build_scalar(c, KILN_U8, i);
        kiln_var real = kiln_cast(p, convert_to_real(c, x, KILN_F64), KILN_F64);
        points[i] = kiln_cast(p, convert_to_integers(c, real, y), KILN_I32);
    }
    return kiln_add(p, points[0],
                    kiln_multiply(p, values, kiln_primitive_subtract(p, points[1], points[0])));
}

/// The result's range is the operands' largest magnitude, times 2 to the converter's `variant`.
static kiln_var convert_sum(const struct conversion *c) {
    kiln_program *p = c->p;
    struct ranged_tensor terms[] = {get_ranged_operand(c, 0, 2, KILN_U8),
                                    get_ranged_operand(c, 1, 4, KILN_U8)};
    kiln_var magnitude = kiln_primitive_max(
        p, kiln_primitive_max(p, terms[0].max, terms[1].max),
        kiln_primitive_negative(p, kiln_primitive_min(p, terms[0].min, terms[1].min)));
    struct ranged_tensor y = {build_scalar(c, KILN_I32, 0)};
    y.max = apply_with_scalar(c, kiln_multiply, magnitude, ldexp(1, c->converter->variant));
    y.min = kiln_primitive_negative(p, y.max);
    y.values = kiln_add(p, widen_term(c, terms[0], y), widen_term(c, terms[1], y));
    if (c->converter->variant == BIAS_HEADROOM_BITS) // It adds the zero point, which is -1 or 0.
        y.values = kiln_add(p, y.values, kiln_cast(p, find_integer(c, 0, y), KILN_I32));
    return set_ranged_results(c, y);
}

// ---- Narrowing

/// Returns the range of the values that `x` holds, extended to a minimum of at most 0.
static struct ranged_tensor find_used_range(const struct conversion *c, struct ranged_tensor x) {
    struct ranged_tensor lowest = x, highest = x;
    lowest.values = kiln_reduce_min(c->p, x.values, KILN_NO_DIMS, false);
    highest.values = kiln_reduce_max(c->p, x.values, KILN_NO_DIMS, false);
    x.min = kiln_clip(c->p, convert_to_real(c, lowest, KILN_F64), -INFINITY, 0);
    x.max = convert_to_real(c, highest, KILN_F64);
    return x;
}

/// Converts the qint32 `x` to quint8 in the range of `y`, in TensorFlow's fixed-point arithmetic.
static kiln_var requantize(const struct conversion *c, struct ranged_tensor x,
                           struct ranged_tensor y) {
    enum { FRACTION_BITS = 16, MULTIPLIER_BITS = 32 };
    kiln_program *p = c->p;
    y.values = build_scalar(c, KILN_U8, 0);
    kiln_var scale = apply_with_scalar(c, kiln_multiply, compute_scale(c, y), 1 << FRACTION_BITS);
    kiln_var middle = apply_with_scalar(c, kiln_multiply, kiln_add(p, x.min, x.max), 0.5);
    kiln_var terms[] = {compute_width(c, x), kiln_cast(p, middle, KILN_F64),
                        kiln_cast(p, y.min, KILN_F64)};
    for (int i = 0; i < COUNT_OF(terms); i++)
        terms[i] = kiln_cast(p, kiln_multiply(p, terms[i], scale), KILN_I64);
    kiln_var offset = apply_with_scalar(c, kiln_add, kiln_primitive_subtract(p, terms[1], terms[2]),
                                        1 << (FRACTION_BITS - 1));
    kiln_var fixed = kiln_multiply(p, kiln_cast(p, x.values, KILN_I64), terms[0]);
    fixed = apply_with_scalar(c, kiln_primitive_right_shift, fixed, MULTIPLIER_BITS);
    y.values = saturate_to_u8(c, apply_with_scalar(c, kiln_primitive_right_shift,
                                                   kiln_add(p, fixed, offset), FRACTION_BITS));
    return set_ranged_results(c, y);
}

static kiln_var convert_requantization_range(const struct conversion *c) {
    struct ranged_tensor used = find_used_range(c, get_ranged_operand(c, 0, 1, KILN_I32));
    set_result(c, 1, used.max);
    return used.min;
}

/// The new range is in operands 3 and 4, or else is that of the values.
static kiln_var convert_requantize(const struct conversion *c) {
    if (!attribute_equals(c, "out_type", "u8"))
        UNSUPPORTED("its out_type is %s, but must be quint8",
                    get_string_attribute(c, "out_type", NULL));
    struct ranged_tensor x = get_ranged_operand(c, 0, 1, KILN_I32);
    return requantize(
        c, x, has_operand(c, 3) ? get_ranged_operand(c, 0, 3, KILN_I32) : find_used_range(c, x));
}

// ---- Ops that keep the range

/// The converter's `variant` is the upper bound, or 0 if there is none.
static kiln_var convert_relu(const struct conversion *c) {
    struct ranged_tensor x = get_ranged_operand(c, 0, 1, KILN_U8);
    kiln_var y = kiln_primitive_max(c->p, x.values, saturate_to_u8(c, find_integer(c, 0, x)));
    if (c->converter->variant)
        y = kiln_primitive_min(c->p, y,
                               saturate_to_u8(c, find_integer(c, c->converter->variant, x)));
    x.values = y;
    return set_ranged_results(c, x);
}

static kiln_var convert_max_pool(const struct conversion *c) {
    struct ranged_tensor x = get_ranged_operand(c, 0, 1, KILN_U8);
    x.values = tensorflow_apply_op(c, "MaxPool", &x.values, 1);
    return set_ranged_results(c, x);
}

/// The mean is truncated. The margin keeps a whole mean that rounded down.
static kiln_var convert_average_pool(const struct conversion *c) {
    struct ranged_tensor x = get_ranged_operand(c, 0, 1, KILN_U8);
    kiln_var wide = kiln_cast(c->p, x.values, KILN_F64);
    kiln_var mean = tensorflow_apply_op(c, "AvgPool", &wide, 1);
    x.values = kiln_cast(c->p, apply_with_scalar(c, kiln_add, mean, 1e-10), KILN_U8);
    return set_ranged_results(c, x);
}

static kiln_var convert_reshape(const struct conversion *c) {
    set_result(c, 1, get_scalar_operand(c, 2, KILN_F32));
    set_result(c, 2, get_scalar_operand(c, 3, KILN_F32));
    return tensorflow_apply_op(c, "Reshape", get_operands(c, 0, 2), 2);
}

/// The operands are the axis, the tensors, their minima and their maxima.
static kiln_var convert_concat(const struct conversion *c) {
    int count = (c->op->inputs.count - 1) / 3;
    kiln_var *parts = get_operands(c, 1, count);
    struct ranged_tensor *x = NEW_ARRAY(get_scratch_arena(), struct ranged_tensor, count);
    struct ranged_tensor y = {parts[0], build_scalar(c, KILN_F32, 0)};
    for (int i = 0; i < count; i++) {
        x[i] = get_ranged_operand(c, 1 + i, 1 + count + i, KILN_U8);
        x[i].max = get_scalar_operand(c, 1 + 2 * count + i, KILN_F32);
        y.min = kiln_primitive_min(c->p, y.min, x[i].min);
        y.max = i ? kiln_primitive_max(c->p, y.max, x[i].max) : x[i].max;
    }
    for (int i = 0; i < count; i++)
        parts[i] = saturate_to_u8(c, convert_to_integers(c, convert_to_real(c, x[i], KILN_F32), y));
    y.values = kiln_concat(c->p, parts, count, get_int_operand(c, 0));
    return set_ranged_results(c, y);
}

const struct converter tensorflow_quantized_layer_converters[] = {
    {"QuantizedConv2D", convert_product, "Conv2D"},
    {"QuantizedMatMul", convert_product, "MatMul"},
    {"QuantizedMul", convert_product, "Mul"},
    {"QuantizedBiasAdd", convert_sum, .variant = BIAS_HEADROOM_BITS},
    {"QuantizedAdd", convert_sum, .variant = ADD_HEADROOM_BITS},
    {"RequantizationRange", convert_requantization_range},
    {"Requantize", convert_requantize},
    {"QuantizeDownAndShrinkRange", convert_requantize},
    {"QuantizedRelu", convert_relu},
    {"QuantizedRelu6", convert_relu, .variant = 6},
    {"QuantizedMaxPool", convert_max_pool},
    {"QuantizedAvgPool", convert_average_pool},
    {"QuantizedReshape", convert_reshape},
    {"QuantizedConcat", convert_concat},
    {0},
};
