// Converters for quantisation. TensorFlow describes it by the range of values that the integers
// span. Each op derives its scale and rounds in the order of TensorFlow's kernel, since the last
// bit of a product can decide an integer.
#include "frontend/importers/common/quantization.h"
#include "frontend/importers/tensorflow/convert.h"

#include <float.h>
#include <limits.h>
#include <math.h>

enum { X, MIN, MAX };

/// The bounds of each channel, or of the whole tensor.
struct value_range {
    kiln_var min, max;
};

struct integer_range {
    double lowest, highest;
};

// ---- Ranges

static struct integer_range make_integer_range(int bit_count, bool is_signed) {
    double count = ldexp(1, bit_count), lowest = is_signed ? -count / 2 : 0;
    return (struct integer_range){lowest, lowest + count - 1};
}

static struct integer_range get_dtype_range(kiln_dtype dtype) {
    if (dtype != KILN_I8 && dtype != KILN_U8 && dtype != KILN_I16)
        UNSUPPORTED("attribute T is %s, but must be qint8, quint8 or qint16",
                    kiln_dtype_name(dtype));
    return make_integer_range(CHAR_BIT * (int)kiln_dtype_size(dtype), dtype != KILN_U8);
}

static struct integer_range apply_narrow_range(const struct conversion *c,
                                               struct integer_range integers) {
    integers.lowest += get_bool_attribute(c, "narrow_range", false);
    return integers;
}

/// Shapes the bounds to broadcast along the op's `axis`, where -1 means the whole tensor.
static struct value_range get_range_operands(const struct conversion *c) {
    int axis = get_int_attribute(c, "axis", -1), rank = get_var_rank(c, get_operand(c, X));
    kiln_var bounds[2];
    for (int i = 0; i < 2; i++) {
        kiln_var bound = get_operand(c, MIN + i);
        bounds[i] = axis == -1 ? kiln_reshape(c->p, bound, KILN_SCALAR)
                               : reshape_for_broadcast(c, bound, axis, rank);
    }
    return (struct value_range){bounds[0], bounds[1]};
}

static void assert_range_is_ordered(const struct conversion *c, struct value_range range) {
    kiln_assert_all(c->p, kiln_primitive_less_equal(c->p, range.min, range.max),
                    "the minimum of the range must not exceed its maximum");
}

static kiln_var divide_number(const struct conversion *c, double number, kiln_var divisor) {
    return kiln_primitive_divide(c->p, build_scalar_like(c, divisor, number), divisor);
}

/// The difference between the values of consecutive integers, and its reciprocal.
static kiln_var compute_step(const struct conversion *c, struct value_range range,
                             struct integer_range integers) {
    return apply_with_scalar(c, kiln_primitive_divide,
                             kiln_primitive_subtract(c->p, range.max, range.min),
                             integers.highest - integers.lowest);
}

static kiln_var compute_inverse_step(const struct conversion *c, struct value_range range,
                                     struct integer_range integers) {
    return divide_number(c, integers.highest - integers.lowest,
                         kiln_primitive_subtract(c->p, range.max, range.min));
}

/// The factor that maps `bound` to `integer`, or the largest float unless they have the same sign.
static kiln_var compute_bound_factor(const struct conversion *c, kiln_var bound, double integer) {
    kiln_var product = apply_with_scalar(c, kiln_multiply, bound, integer);
    return build_where(c, apply_with_scalar(c, kiln_primitive_greater, product, 0),
                       divide_number(c, integer, bound), FLT_MAX);
}

static kiln_var round_half_up(const struct conversion *c, kiln_var x) {
    return kiln_primitive_floor(c->p, apply_with_scalar(c, kiln_add, x, 0.5));
}

// ---- FakeQuantWithMinMax*

static int check_bit_count(int64_t bit_count, int min_count, int max_count) {
    REQUIRE(bit_count >= min_count && bit_count <= max_count,
            "num_bits is %s, but must be from %d to %d", format_double((double)bit_count),
            min_count, max_count);
    return (int)bit_count;
}

/// The range is shifted so that 0 is exact. A range of [0, 0] gives zeros.
static kiln_var build_fake_quantization(const struct conversion *c, struct value_range range) {
    enum { MAX_BIT_COUNT = 16 };
    kiln_program *p = c->p;
    int bit_count = check_bit_count(get_int_attribute(c, "num_bits", CHAR_BIT), 2, MAX_BIT_COUNT);
    struct integer_range integers = apply_narrow_range(c, make_integer_range(bit_count, false));
    kiln_var step = compute_step(c, range, integers);
    kiln_var inverse_step = compute_inverse_step(c, range, integers);
    kiln_var zero =
        kiln_scale(p, kiln_primitive_divide(p, range.min, step), -1, integers.lowest, true);
    zero = kiln_primitive_round(p, kiln_clip(p, zero, integers.lowest, integers.highest));
    kiln_var low = kiln_multiply(p, kiln_scale(p, zero, -1, integers.lowest, true), step);
    kiln_var high = kiln_multiply(p, kiln_scale(p, zero, -1, integers.highest, true), step);
    kiln_var x = kiln_primitive_subtract(p, build_clamp(c, get_operand(c, X), low, high), low);
    x = kiln_primitive_subtract(p, kiln_multiply(p, x, inverse_step),
                                apply_with_scalar(c, kiln_add, zero, -integers.lowest));

    // Signed storage gives a symmetric range a zero point of 0.
    kiln_dtype dtype = bit_count <= CHAR_BIT ? KILN_I8 : KILN_I16;
    zero = apply_with_scalar(c, kiln_add, zero, make_integer_range(bit_count, true).lowest);
    x = narrow_integers(c, kiln_add(p, round_half_up(c, x), zero), dtype);
    return kiln_dequantize(p, x, step, narrow_integers(c, zero, dtype), -1, 0);
}

static kiln_var convert_fake_quant_args(const struct conversion *c) {
    double min = get_float_attribute(c, "min", -6), max = get_float_attribute(c, "max", 6);
    REQUIRE(min < max, "attribute min is %s, but must be less than max, which is %s",
            format_double(min), format_double(max));
    struct value_range range = {build_scalar(c, KILN_F32, min)};
    range.max = build_scalar(c, KILN_F32, max);
    return build_fake_quantization(c, range);
}

/// Bounds for each channel lie along the last axis.
static kiln_var convert_fake_quant_vars(const struct conversion *c) {
    const kiln_var *bounds = get_operands(c, MIN, 2);
    return build_fake_quantization(c, (struct value_range){bounds[0], bounds[1]});
}

// ---- QuantizeAndDequantize*

enum { BITS_IN_ATTRIBUTE, BITS_IN_OPERAND }; // The converter's `variant`.

static int get_symmetric_bit_count(const struct conversion *c, bool is_signed) {
    enum { BIT_COUNT_OPERAND = 3, MAX_SIGNED_BIT_COUNT = 61 };
    kiln_dim bit_count = c->converter->variant == BITS_IN_OPERAND
                             ? get_int_operand(c, BIT_COUNT_OPERAND)
                             : get_int_attribute(c, "num_bits", CHAR_BIT);
    if (!kiln_dim_is_constant(bit_count))
        UNSUPPORTED("num_bits is computed at run time, but must be a constant");
    return check_bit_count(bit_count, 1, MAX_SIGNED_BIT_COUNT + !is_signed);
}

static struct value_range measure_range(const struct conversion *c, kiln_var x) {
    int axis = get_int_attribute(c, "axis", -1);
    struct value_range range = {reduce_per_channel(c, kiln_reduce_min, x, axis)};
    range.max = reduce_per_channel(c, kiln_reduce_max, x, axis);
    return range;
}

/// Returns the largest factor that maps `*range` into `integers`, and sets `*step` to its
/// reciprocal. Extends the bound that does not determine the factor to the end of `integers`.
static kiln_var fit_symmetric_range(const struct conversion *c, struct value_range *range,
                                    struct integer_range integers, kiln_var *step) {
    kiln_program *p = c->p;
    kiln_var min_factor = compute_bound_factor(c, range->min, integers.lowest);
    kiln_var max_factor = compute_bound_factor(c, range->max, integers.highest);
    kiln_var uses_min = kiln_primitive_less(p, min_factor, max_factor);
    kiln_var min_step = apply_with_scalar(c, kiln_primitive_divide, range->min, integers.lowest);
    *step = kiln_select(p, uses_min, min_step,
                        apply_with_scalar(c, kiln_primitive_divide, range->max, integers.highest));
    range->min = kiln_select(p, uses_min, range->min,
                             apply_with_scalar(c, kiln_multiply, *step, integers.lowest));
    range->max = kiln_select(
        p, uses_min, apply_with_scalar(c, kiln_multiply, *step, integers.highest), range->max);
    return kiln_primitive_min(p, min_factor, max_factor);
}

static kiln_var convert_quantize_and_dequantize(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, X), step;
    if (!dtype_is_in(kiln_var_dtype(p, x), FLOAT_TYPES))
        UNSUPPORTED("attribute T is %s, but must be f32 or f64",
                    kiln_dtype_name(kiln_var_dtype(p, x)));
    bool is_signed = get_bool_attribute(c, "signed_input", true);
    bool has_range = get_bool_attribute(c, "range_given", c->converter->variant == BITS_IN_OPERAND);
    int bit_count = get_symmetric_bit_count(c, is_signed);
    struct integer_range integers = make_integer_range(bit_count, is_signed);
    struct value_range range = has_range ? get_range_operands(c) : measure_range(c, x);
    if (has_range)
        assert_range_is_ordered(c, range);
    kiln_var factor = fit_symmetric_range(
        c, &range, is_signed ? apply_narrow_range(c, integers) : integers, &step);
    x = kiln_multiply(p, has_range ? build_clamp(c, x, range.min, range.max) : x, factor);
    x = GET_ENUM_ATTRIBUTE(c, "round_mode", "HALF_TO_EVEN", "HALF_UP") ? round_half_up(c, x)
                                                                       : kiln_round_even(p, x);
    // Without a given range, an unsigned op does not clamp negative values.
    if (bit_count > CHAR_BIT || kiln_var_dtype(p, x) != KILN_F32 || !(is_signed || has_range))
        return kiln_multiply(p, x, step);
    kiln_dtype dtype = is_signed ? KILN_I8 : KILN_U8;
    x = narrow_integers(c, x, dtype);
    return kiln_dequantize(p, x, step, build_scalar(c, dtype, 0), -1, 0);
}

// ---- QuantizeV2 and Dequantize

enum mode { MIN_COMBINED, MIN_FIRST, SCALED };

static enum mode get_mode(const struct conversion *c) {
    return GET_ENUM_ATTRIBUTE(c, "mode", "MIN_COMBINED", "MIN_FIRST", "SCALED");
}

/// Extends `range` to include 0, and to the relative width in `ensure_minimum_range`.
static struct value_range widen_range(const struct conversion *c, struct value_range range) {
    kiln_program *p = c->p;
    kiln_var magnitude = kiln_primitive_abs(p, range.min);
    magnitude = kiln_primitive_max(p, magnitude, kiln_primitive_abs(p, range.max));
    kiln_var min_width = apply_with_scalar(c, kiln_multiply, kiln_clip(p, magnitude, 1, INFINITY),
                                           get_float_attribute(c, "ensure_minimum_range", 0.01));
    range.min = kiln_clip(p, range.min, -INFINITY, 0);
    range.max = kiln_primitive_max(p, range.max, kiln_add(p, range.min, min_width));
    range.max = kiln_clip(p, range.max, 0, INFINITY);
    return range;
}

/// Replaces `*range` with the symmetric one that `integers` span.
static kiln_var round_scaled(const struct conversion *c, kiln_var x, struct value_range *range,
                             struct integer_range integers) {
    kiln_program *p = c->p;
    kiln_var factor = compute_bound_factor(c, range->min, integers.lowest);
    factor = kiln_primitive_min(p, factor, compute_bound_factor(c, range->max, integers.highest));
    range->min = divide_number(c, integers.lowest, factor);
    range->max = divide_number(c, integers.highest, factor);
    x = kiln_multiply(p, build_clamp(c, x, range->min, range->max), factor);
    return GET_ENUM_ATTRIBUTE(c, "round_mode", "HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN")
               ? kiln_round_even(p, x)
               : kiln_primitive_round(p, x);
}

/// Maps `range` onto `integers`. MIN_FIRST rounds the minimum separately, which keeps 0 exact.
static kiln_var round_affine(const struct conversion *c, kiln_var x, struct value_range range,
                             struct integer_range integers) {
    kiln_program *p = c->p;
    kiln_var factor = compute_inverse_step(c, range, integers);
    if (get_mode(c) == MIN_FIRST) {
        kiln_var offset = kiln_primitive_round(p, kiln_multiply(p, range.min, factor));
        x = kiln_primitive_subtract(p, kiln_primitive_round(p, kiln_multiply(p, x, factor)),
                                    offset);
        return apply_with_scalar(c, kiln_add, x, integers.lowest);
    }
    x = kiln_primitive_subtract(p, build_clamp(c, x, range.min, range.max), range.min);
    return kiln_primitive_round(
        p, apply_with_scalar(c, kiln_add, kiln_multiply(p, x, factor), integers.lowest));
}

static kiln_var convert_quantize(const struct conversion *c) {
    kiln_dtype dtype = tensorflow_get_dtype_attribute(c, "T", NULL);
    struct integer_range integers = get_dtype_range(dtype);
    struct value_range range = get_range_operands(c);
    assert_range_is_ordered(c, range);
    range = widen_range(c, range);
    kiln_var x = get_mode(c) == SCALED
                     ? round_scaled(c, get_operand(c, X), &range, apply_narrow_range(c, integers))
                     : round_affine(c, get_operand(c, X), range, integers);
    kiln_dims bound_shape = get_int_attribute(c, "axis", -1) == -1 ? KILN_SCALAR : KILN_SHAPE(-1);
    set_result(c, MIN, kiln_reshape(c->p, range.min, bound_shape));
    set_result(c, MAX, kiln_reshape(c->p, range.max, bound_shape));
    return narrow_integers(c, x, dtype);
}

static kiln_var dequantize_scaled(const struct conversion *c, kiln_var x, struct value_range range,
                                  struct integer_range integers) {
    kiln_var step = apply_with_scalar(c, kiln_primitive_divide, range.max, integers.highest);
    if (integers.lowest < 0)
        step = kiln_primitive_max(c->p, step,
                                  apply_with_scalar(c, kiln_primitive_divide, range.min,
                                                    apply_narrow_range(c, integers).lowest));
    return kiln_dequantize(c->p, x, step, build_scalar_like(c, x, 0), -1, 0);
}

/// Whether the f32 `x` is a constant, all of whose elements are in `integers`.
static bool holds_only_integers(const struct conversion *c, kiln_var x,
                                struct integer_range integers) {
    kiln_tensor constant;
    if (!kiln_var_evaluate(c->p, x, &constant))
        return false;
    return are_integers_in_range(constant.data, kiln_tensor_bytes(&constant) / sizeof(float),
                                 integers.lowest, integers.highest);
}

/// If an integer represents 0, it is the zero point. Otherwise the minimum is added afterwards.
static kiln_var dequantize_affine(const struct conversion *c, kiln_var x, struct value_range range,
                                  struct integer_range integers) {
    kiln_program *p = c->p;
    kiln_dtype dtype = kiln_var_dtype(p, x);
    kiln_var step = compute_step(c, range, integers), offset = range.min;
    kiln_var step_count = kiln_primitive_divide(p, range.min, step);
    if (get_mode(c) == MIN_FIRST) {
        step_count = kiln_primitive_round(p, step_count);
        offset = kiln_select(p, kiln_primitive_equal(p, range.min, range.max), range.min,
                             kiln_multiply(p, step_count, step));
    }
    kiln_var zero = kiln_scale(p, step_count, -1, integers.lowest, true);
    if (kiln_var_dtype(p, zero) == KILN_F32 && holds_only_integers(c, zero, integers))
        return kiln_dequantize(p, x, step, kiln_cast(p, zero, dtype), -1, 0);
    return kiln_add(p, kiln_dequantize(p, x, step, build_scalar(c, dtype, integers.lowest), -1, 0),
                    offset);
}

static kiln_var convert_dequantize(const struct conversion *c) {
    kiln_var x = get_operand(c, X);
    struct integer_range integers = get_dtype_range(kiln_var_dtype(c->p, x));
    x = (get_mode(c) == SCALED ? dequantize_scaled : dequantize_affine)(c, x, get_range_operands(c),
                                                                        integers);
    return cast_to_dtype(c, x, tensorflow_get_dtype_attribute(c, "dtype", "f32"));
}

const struct converter tensorflow_quantisation_converters[] = {
    {"FakeQuantWithMinMaxArgs", convert_fake_quant_args},
    {"FakeQuantWithMinMaxVars", convert_fake_quant_vars},
    {"FakeQuantWithMinMaxVarsPerChannel", convert_fake_quant_vars},
    {"QuantizeAndDequantizeV2", convert_quantize_and_dequantize},
    {"QuantizeAndDequantizeV3", convert_quantize_and_dequantize, .variant = BITS_IN_OPERAND},
    {"QuantizeAndDequantizeV4", convert_quantize_and_dequantize},
    {"QuantizeV2", convert_quantize},
    {"Dequantize", convert_dequantize},
    {0},
};
