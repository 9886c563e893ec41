// Converters that quantise and dequantise tensors. Each op is converted on its own: a compiler pass
// matches the pairs around a matrix product or a convolution.
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/int4.h"
#include "frontend/importers/onnx/quantized_operands.h"

enum { X, SCALE, ZERO_POINT };

static kiln_var dequantize_by_attributes(const struct conversion *c, struct quantized_tensor x) {
    return kiln_dequantize(c->p, x.values, x.scale, x.zero_point, get_int_attribute(c, "axis", 1),
                           get_int_attribute(c, "block_size", 0));
}

/// Returns operand SCALE with an element for each of `x`, which is what dequantising ones gives.
static kiln_var broadcast_scale(const struct conversion *c, kiln_var x) {
    struct quantized_tensor ones = {
        kiln_fill_constant(c->p, KILN_U8, get_var_shape(c, x), 1, NULL)};
    ones.scale = get_scale_operand(c, SCALE);
    ones.zero_point = build_scalar(c, KILN_U8, 0);
    return dequantize_by_attributes(c, ones);
}

/// Returns round_even(x / scale), with both operands and the quotient in `precision`.
static kiln_var round_quotient(const struct conversion *c, kiln_var x, kiln_dtype precision) {
    kiln_var divisor = widen_half(c, cast_to_dtype(c, broadcast_scale(c, x), precision));
    x = kiln_primitive_divide(c->p, widen_half(c, cast_to_dtype(c, x, precision)), divisor);
    return kiln_round_even(c->p, widen_half(c, cast_to_dtype(c, x, precision)));
}

static kiln_var convert_quantize(const struct conversion *c) {
    kiln_var x = get_operand(c, X), scale = get_scale_operand(c, SCALE);
    kiln_dtype precision = get_dtype_attribute(c, "precision", get_original_dtype(c, SCALE));
    if (dtype_is_in(precision, HALF_TYPES) || precision == KILN_F64) {
        x = round_quotient(c, x, precision);
        scale = build_scalar(c, KILN_F32, 1);
    }
    x = cast_to_dtype(c, x, KILN_F32);
    kiln_var zero_point =
        get_zero_point_operand(c, ZERO_POINT, get_storage_dtype(c, "output_dtype", KILN_U8));
    return kiln_quantize(c->p, x, scale, zero_point, get_int_attribute(c, "axis", 1),
                         get_int_attribute(c, "block_size", 0), has_int4_result(c));
}

static kiln_var convert_dequantize(const struct conversion *c) {
    kiln_var y = dequantize_by_attributes(c, get_quantized_triple(c, X));
    set_rounded_result(c, 0, y,
                       get_dtype_attribute(c, "output_dtype", get_original_dtype(c, SCALE)));
    return KILN_NO_VAR;
}

static kiln_var convert_dynamic_quantize(const struct conversion *c) {
    struct quantized_tensor y = quantize_dynamically(c, get_operand(c, X));
    set_result(c, SCALE, y.scale);
    set_result(c, ZERO_POINT, y.zero_point);
    return y.values;
}

const struct converter onnx_quantisation_converters[] = {
    {"QuantizeLinear", convert_quantize},
    {"DequantizeLinear", convert_dequantize},
    {"DynamicQuantizeLinear", convert_dynamic_quantize},
    {"com.microsoft.QuantizeLinear", convert_quantize},
    {"com.microsoft.DequantizeLinear", convert_dequantize},
    {0},
};
