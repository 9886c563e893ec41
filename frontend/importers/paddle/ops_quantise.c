// Converters for quantisation. It is symmetric: a "scale" is the magnitude that the largest integer
// represents, and Paddle ignores the zero points. The integers are held in f32 tensors.
#include "frontend/importers/paddle/convert.h"
#include "frontend/importers/paddle/quantization.h"

#include <inttypes.h>

enum { X, SCALE };
enum { PER_TENSOR = -1 }; // In place of an axis.

// ---- Arithmetic

static int get_max_integer_for_bits(int64_t bit_count, const char *name) {
    enum { MAX_BIT_COUNT = 16 };
    if (bit_count < 2 || bit_count > MAX_BIT_COUNT)
        UNSUPPORTED("attribute %s is %" PRId64 ", but must be from 2 to %d", name, bit_count,
                    MAX_BIT_COUNT);
    return (1 << (bit_count - 1)) - 1;
}

static int get_max_integer(const struct conversion *c) {
    enum { FLOAT8_E4M3_MAX = 448, FLOAT8_E5M2_MAX = 57344 };
    if (!find_attribute(c, "qmax"))
        return get_max_integer_for_bits(get_int_attribute(c, "bit_length", 8), "bit_length");
    int qmax = get_int_attribute(c, "qmax", 0);
    if (qmax == FLOAT8_E4M3_MAX || qmax == FLOAT8_E5M2_MAX)
        UNSUPPORTED("attribute qmax is %d, which selects an 8-bit floating-point type", qmax);
    REQUIRE(qmax > 0, "attribute qmax is %d, but must be positive", qmax);
    return qmax;
}

/// Shapes `scale` to broadcast along `axis` of operand X.
static kiln_var align_scale(const struct conversion *c, kiln_var scale, int axis) {
    return axis < 0 ? kiln_reshape(c->p, scale, KILN_SCALAR)
                    : align_parameter(c, flatten_tensor(c, scale), axis,
                                      get_var_rank(c, get_operand(c, X)));
}

/// Returns the integers for operand X, in its own type. A `round_type` of 0 rounds ties to even,
/// and 1 rounds them away from zero and omits the lowest integer.
static kiln_var round_to_integers(const struct conversion *c, kiln_var scale,
                                  int default_round_type) {
    kiln_program *p = c->p;
    int max_integer = get_max_integer(c);
    kiln_var x = get_operand(c, X);
    kiln_var divisor = kiln_select(p, apply_with_scalar(c, kiln_primitive_greater, scale, 1e-30),
                                   scale, apply_with_scalar(c, kiln_add, scale, 1e-6));
    kiln_var inverse = kiln_primitive_divide(p, build_scalar_like(c, scale, 1), divisor);
    kiln_var factor = apply_with_scalar(c, kiln_multiply, inverse, max_integer);
    if (get_int_attribute(c, "round_type", default_round_type) == 0)
        return kiln_clip(p, kiln_round_even(p, kiln_multiply(p, x, factor)), -max_integer - 1,
                         max_integer);
    x = build_clamp(c, x, kiln_primitive_negative(p, scale), scale);
    return kiln_primitive_round(p, kiln_multiply(p, x, factor));
}

static bool fits_int8(const struct conversion *c, kiln_var integers) {
    return get_max_integer(c) <= INT8_MAX && kiln_var_dtype(c->p, integers) == KILN_F32;
}

/// Sets the first result to `integers`.
static kiln_var set_integer_result(const struct conversion *c, kiln_var integers) {
    if (!fits_int8(c, integers))
        return integers;
    set_int8_result(c, narrow_integers(c, integers, KILN_I8));
    return KILN_NO_VAR;
}

/// Returns x * scale / max_integer, for an aligned `scale`.
static kiln_var scale_integers(const struct conversion *c, kiln_var x, kiln_var scale,
                               double max_integer) {
    kiln_var step = apply_with_scalar(c, kiln_primitive_divide, scale, max_integer);
    kiln_dtype dtype = kiln_var_dtype(c->p, step);
    if (kiln_var_dtype(c->p, x) == KILN_I8 && dtype == KILN_F32)
        return kiln_dequantize(c->p, x, step, build_scalar(c, KILN_I8, 0), -1, 0);
    return kiln_multiply(c->p, cast_to_dtype(c, x, dtype), step);
}

static kiln_var dequantize_input(const struct conversion *c, kiln_var scale, double max_integer) {
    kiln_var integers = find_int8_operand(c, X);
    return scale_integers(c, integers.id ? integers : get_operand(c, X), scale, max_integer);
}

// ---- quantize_linear and dequantize_linear

static kiln_var get_linear_scale(const struct conversion *c) {
    return align_scale(c, get_operand(c, SCALE), get_int_attribute(c, "quant_axis", 0));
}

static kiln_var convert_quantize_linear(const struct conversion *c) {
    require_evaluation_mode(get_bool_attribute(c, "is_test", true));
    if (get_bool_attribute(c, "only_observer", false))
        return get_operand(c, X);
    return set_integer_result(c, round_to_integers(c, get_linear_scale(c), 0));
}

static kiln_var convert_dequantize_linear(const struct conversion *c) {
    if (get_bool_attribute(c, "only_observer", false))
        return get_operand(c, X);
    return dequantize_input(c, get_linear_scale(c), get_max_integer(c));
}

// ---- Fake quantisation

enum { QUANTIZES, ALSO_DEQUANTIZES }; // The converter's `variant`.

/// The second result is `scale`.
static kiln_var build_fake_quantization(const struct conversion *c, kiln_var scale, int axis) {
    set_result(c, 1, scale);
    scale = align_scale(c, scale, axis);
    kiln_var integers = round_to_integers(c, scale, 1);
    if (c->converter->variant == QUANTIZES)
        return set_integer_result(c, integers);
    if (fits_int8(c, integers))
        integers = narrow_integers(c, integers, KILN_I8);
    return scale_integers(c, integers, scale, get_max_integer(c));
}

static kiln_var compute_max_magnitudes(const struct conversion *c, int axis) {
    kiln_var magnitudes = kiln_primitive_abs(c->p, get_operand(c, X));
    return flatten_tensor(c, reduce_per_channel(c, kiln_reduce_max, magnitudes, axis));
}

static kiln_var convert_abs_max(const struct conversion *c) {
    return build_fake_quantization(c, compute_max_magnitudes(c, PER_TENSOR), PER_TENSOR);
}

/// With `is_test`, Paddle reads the scales from the variable of its second result, which the reader
/// of .pdmodel files adds as an operand.
static kiln_var convert_channel_abs_max(const struct conversion *c) {
    int axis =
        normalize_axis(get_int_attribute(c, "quant_axis", 0), get_var_rank(c, get_operand(c, X)));
    return build_fake_quantization(
        c, has_operand(c, SCALE) ? get_operand(c, SCALE) : compute_max_magnitudes(c, axis), axis);
}

/// Training estimates the scale, by a moving average or a window. Inference only reads it.
static kiln_var convert_saved_scale(const struct conversion *c) {
    require_evaluation_mode(get_bool_attribute(c, "is_test", false));
    return build_fake_quantization(c, get_operand(c, SCALE), PER_TENSOR);
}

static kiln_var convert_observer(const struct conversion *c) {
    require_evaluation_mode(get_bool_attribute(c, "is_test", false));
    return get_operand(c, X);
}

static kiln_var convert_dequantize_max_abs(const struct conversion *c) {
    REQUIRE(find_attribute(c, "max_range"), "attribute max_range is missing");
    return dequantize_input(c, align_scale(c, get_operand(c, SCALE), PER_TENSOR),
                            get_float_attribute(c, "max_range", 0));
}

/// With two scales, x is the product of weights that have the first and an input that has the
/// second.
static kiln_var convert_channel_dequantize(const struct conversion *c) {
    int count = 0;
    const kiln_var *scales = get_tuple_operand(c, SCALE, &count);
    kiln_dims bit_counts = get_dims_attribute_or(c, "quant_bits", KILN_DIMS(8));
    REQUIRE(count <= 2 && count <= bit_counts.count,
            "it has %d scales and %d quant_bits, but must have 1 or 2 scales, and bits for each",
            count, bit_counts.count);
    double max_integer = get_max_integer_for_bits(bit_counts.at[0], "quant_bits");
    if (count == 1)
        return dequantize_input(c, align_scale(c, scales[0], get_int_attribute(c, "quant_axis", 0)),
                                max_integer);
    kiln_var scale = align_scale(c, scales[0], get_int_attribute(c, "x_num_col_dims", 1));
    scale = kiln_multiply(c->p, scale, align_scale(c, scales[1], PER_TENSOR));
    return dequantize_input(c, scale,
                            max_integer * get_max_integer_for_bits(bit_counts.at[1], "quant_bits"));
}

const struct converter paddle_quantisation_converters[] = {
    {"quantize_linear", convert_quantize_linear},
    {"dequantize_linear", convert_dequantize_linear},
    {"fake_quantize_abs_max", convert_abs_max},
    {"fake_quantize_dequantize_abs_max", convert_abs_max, .variant = ALSO_DEQUANTIZES},
    {"fake_channel_wise_quantize_abs_max", convert_channel_abs_max},
    {"fake_channel_wise_quantize_dequantize_abs_max", convert_channel_abs_max,
     .variant = ALSO_DEQUANTIZES},
    {"fake_quantize_range_abs_max", convert_saved_scale},
    {"fake_quantize_moving_average_abs_max", convert_saved_scale},
    {"fake_quantize_dequantize_moving_average_abs_max", convert_saved_scale,
     .variant = ALSO_DEQUANTIZES},
    {"moving_average_abs_max_scale", convert_observer},
    {"fake_dequantize_max_abs", convert_dequantize_max_abs},
    {"fake_channel_wise_dequantize_max_abs", convert_channel_dequantize},
    {0},
};
