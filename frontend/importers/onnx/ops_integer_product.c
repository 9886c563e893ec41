// Converters for matrix products and convolutions of 8-bit integers, whose sums are exact.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/quantized_operands.h"

// ---- Results in i32

/// Operands 0 and 1 are the factors, and operands 2 and 3 their zero points.
static struct quantized_tensor get_unscaled_factor(const struct conversion *c, int index) {
    kiln_var values = get_operand(c, index);
    return (struct quantized_tensor){
        values, .zero_point = get_zero_point_operand(c, 2 + index, kiln_var_dtype(c->p, values))};
}

static kiln_var build_integer_convolution(const struct conversion *c, struct quantized_tensor x,
                                          struct quantized_tensor filter) {
    kiln_var input = subtract_zero_point(c, x.values, x.zero_point, 1);
    return onnx_build_convolution(c, input,
                                  subtract_zero_point(c, filter.values, filter.zero_point, 0));
}

static kiln_var convert_matmul_integer(const struct conversion *c) {
    struct quantized_tensor a = get_unscaled_factor(c, 0);
    return build_integer_matmul(c, a, get_unscaled_factor(c, 1));
}

static kiln_var convert_conv_integer(const struct conversion *c) {
    struct quantized_tensor x = get_unscaled_factor(c, 0);
    return build_integer_convolution(c, x, get_unscaled_factor(c, 1));
}

// ---- Quantised results

// Each factor is three operands: its values, its scale and its zero point.
enum { A = 0, A_SCALE, B = 3, Y_SCALE = 6, Y_ZERO_POINT, CONV_BIAS };

/// The converter's `variant`: whether the zero point is added before or after rounding. ONNX's
/// reference evaluator adds it first for QLinearConv only.
enum { ROUNDS_FIRST, ADDS_FIRST };

/// Rounds the f32 `x` to the type of the op's scales, in which ONNX combines them.
static kiln_var round_like_scales(const struct conversion *c, kiln_var x) {
    return widen_half(c, cast_to_dtype(c, x, get_original_dtype(c, A_SCALE)));
}

/// A vector `b.scale` lies along `channel_axis` of `sums`. `y_scale` is the index of the result's
/// scale, which its zero point follows.
static kiln_var requantize_sums(const struct conversion *c, kiln_var sums,
                                struct quantized_tensor a, struct quantized_tensor b,
                                int channel_axis, int y_scale) {
    int rank = get_var_rank(c, sums);
    kiln_var multiplier = align_parameter(c, a.scale, -2, rank);
    multiplier = round_like_scales(
        c, kiln_multiply(c->p, multiplier, align_parameter(c, b.scale, channel_axis, rank)));
    multiplier = round_like_scales(
        c, kiln_primitive_divide(c->p, multiplier,
                                 align_parameter(c, get_scale_operand(c, y_scale), -2, rank)));
    kiln_var zero_point = get_zero_point_operand(c, y_scale + 1, kiln_var_dtype(c->p, a.values));
    return kiln_requantize(c->p, sums, multiplier, align_parameter(c, zero_point, -2, rank), -1,
                           c->converter->variant == ROUNDS_FIRST);
}

static kiln_var convert_qlinear_matmul(const struct conversion *c) {
    struct quantized_tensor a = get_quantized_triple(c, A), b = get_quantized_triple(c, B);
    return requantize_sums(c, build_integer_matmul(c, a, b), a, b, -1, Y_SCALE);
}

static kiln_var convert_qlinear_conv(const struct conversion *c) {
    struct quantized_tensor x = get_quantized_triple(c, A), filter = get_quantized_triple(c, B);
    int channel_axis = get_channel_axis(c);
    x.values = move_axis(c, x.values, channel_axis, 1);
    kiln_var sums = add_channel_bias(c, build_integer_convolution(c, x, filter), CONV_BIAS);
    return move_axis(c, requantize_sums(c, sums, x, filter, 1, Y_SCALE), 1, channel_axis);
}

static struct quantized_tensor get_gemm_factor(const struct conversion *c, int first,
                                               const char *transpose_attribute) {
    struct quantized_tensor factor = get_quantized_triple(c, first);
    get_shape_of_rank(c, factor.values, 2);
    factor.values =
        move_axis(c, factor.values, get_bool_attribute(c, transpose_attribute, false), 0);
    return factor;
}

/// The bias has the scale of the sums. Without a scale for the result, that is f32.
static kiln_var convert_qgemm(const struct conversion *c) {
    enum { BIAS = 6, RESULT_SCALE };
    struct quantized_tensor a = get_gemm_factor(c, A, "transA"),
                            b = get_gemm_factor(c, B, "transB");
    a.scale = apply_with_scalar(c, kiln_multiply, a.scale, get_float_attribute(c, "alpha", 1));
    kiln_var sums = build_integer_matmul(c, a, b);
    if (has_operand(c, BIAS))
        sums = kiln_add(c->p, sums, get_operand(c, BIAS));
    return has_operand(c, RESULT_SCALE) ? requantize_sums(c, sums, a, b, -1, RESULT_SCALE)
                                        : dequantize_sums(c, sums, a, b);
}

// ---- Floating-point results

/// The result has the type of operand `type_operand`.
static kiln_var set_float_product(const struct conversion *c, struct quantized_tensor a,
                                  struct quantized_tensor b, int bias_operand, int type_operand) {
    kiln_var y = multiply_quantized(c, a, b);
    if (has_operand(c, bias_operand))
        y = kiln_add(c->p, y, widen_half(c, get_operand(c, bias_operand)));
    set_rounded_result(c, 0, y, get_original_dtype(c, type_operand));
    return KILN_NO_VAR;
}

static kiln_var convert_matmul_integer_to_float(const struct conversion *c) {
    enum { LEFT, RIGHT, LEFT_SCALE, RIGHT_SCALE, LEFT_ZERO_POINT, RIGHT_ZERO_POINT, BIAS };
    struct quantized_tensor a = get_quantized_operands(c, LEFT, LEFT_SCALE, LEFT_ZERO_POINT);
    return set_float_product(c, a, get_quantized_operands(c, RIGHT, RIGHT_SCALE, RIGHT_ZERO_POINT),
                             BIAS, LEFT_SCALE);
}

static kiln_var convert_dynamic_quantize_matmul(const struct conversion *c) {
    enum { INPUT, WEIGHTS, BIAS = 4 };
    struct quantized_tensor a = quantize_dynamically(c, widen_half(c, get_operand(c, INPUT)));
    return set_float_product(c, a, get_quantized_triple(c, WEIGHTS), BIAS, INPUT);
}

const struct converter onnx_integer_product_converters[] = {
    {"MatMulInteger", convert_matmul_integer},
    {"ConvInteger", convert_conv_integer},
    {"QLinearMatMul", convert_qlinear_matmul, .variant = ROUNDS_FIRST},
    {"QLinearConv", convert_qlinear_conv, .variant = ADDS_FIRST},
    {"com.microsoft.QLinearConv", convert_qlinear_conv, .variant = ROUNDS_FIRST},
    {"com.microsoft.QGemm", convert_qgemm, .variant = ROUNDS_FIRST},
    {"com.microsoft.MatMulIntegerToFloat", convert_matmul_integer_to_float},
    {"com.microsoft.DynamicQuantizeMatMul", convert_dynamic_quantize_matmul},
    {0},
};
