// Converters for the ops that Grappler and optimize_for_inference fuse. Each is converted as the
// ops that it replaced, which Kiln's compiler fuses again.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/tensorflow/convert.h"

#include <string.h>

#define APPLY_OP(c, type, ...)                                                                     \
    tensorflow_apply_op(c, type, (kiln_var[]){__VA_ARGS__}, COUNT_OF(((kiln_var[]){__VA_ARGS__})))

// ---- Epilogues

#define UNARY_TYPES                                                                                \
    "Abs|Acos|Acosh|Asin|Asinh|Atan|Atanh|Ceil|Cos|Cosh|Elu|Exp|Expm1|Floor|Inv|Log|Log1p|Neg|"    \
    "Reciprocal|Relu|Relu6|Rint|Round|Rsqrt|Selu|Sigmoid|Sin|Sinh|Softplus|Sqrt|Square|Tan|Tanh"

/// `name` is an entry of the attribute `attribute`.
static kiln_var apply_activation(const struct conversion *c, const char *attribute,
                                 const char *name, kiln_var x) {
    enum { IDENTITY, LEAKY_RELU, GELU_EXACT, GELU_APPROXIMATE, SWISH, HARD_SWISH, MISH };
    int choice = find_choice_index(
        "Identity|LeakyRelu|GeluExact|GeluApproximate|_MklSwish|_FusedHardSwish|_MklFusedMish",
        name);
    switch (choice) {
    case IDENTITY: return x;
    case LEAKY_RELU:
        return kiln_leaky_relu(c->p, x, get_float_attribute(c, "leakyrelu_alpha", 0.2));
    case GELU_EXACT:
    case GELU_APPROXIMATE: return kiln_gelu(c->p, x, choice == GELU_APPROXIMATE);
    case SWISH: return kiln_silu(c->p, x);
    case HARD_SWISH: return kiln_hard_swish(c->p, x);
    case MISH: return build_mish(c, x, SOFTPLUS_LINEAR_THRESHOLD);
    default:
        if (find_choice_index(UNARY_TYPES, name) < 0)
            UNSUPPORTED("attribute %s has the unsupported entry %s", attribute, quote_name(name));
        return APPLY_OP(c, name, x);
    }
}

/// Applies the ops in the list attribute `attribute` to `x`. Their other operands are those of the
/// fused op from `operand_index` on.
static kiln_var apply_epilogue(const struct conversion *c, const char *attribute, kiln_var x,
                               int operand_index) {
    char *names = scratch_format("%s", get_string_attribute(c, attribute, NULL));
    for (const char *name = strsep(&names, ","); name; name = strsep(&names, ",")) {
        if (find_choice_index("BiasAdd|Add|Mul", name) >= 0) {
            x = APPLY_OP(c, name, x, get_operand(c, operand_index));
            operand_index++;
        } else if (strcmp(name, "FusedBatchNorm") == 0) {
            const kiln_var *args = get_operands(c, operand_index, 4);
            x = kiln_batchnorm(c->p, x, args[0], args[1], args[2], args[3],
                               get_float_attribute(c, "epsilon", 1e-4),
                               tensorflow_get_data_format(c));
            operand_index += 4;
        } else {
            x = apply_activation(c, attribute, name, x);
        }
    }
    REQUIRE(operand_index == c->op->inputs.count, "it has %d operands, but its %s take %d",
            c->op->inputs.count, attribute, operand_index);
    return x;
}

/// The converter's `builder_op` is the TensorFlow op that takes the first two operands.
static kiln_var convert_fused_contraction(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    GET_ENUM_ATTRIBUTE(c, "filter_format", "HWIO");
    return apply_epilogue(c, "fused_ops", tensorflow_apply_op(c, c->converter->builder_op, x, 2),
                          2);
}

static kiln_var convert_unary_composition(const struct conversion *c) {
    return apply_epilogue(c, "op_names", get_operand(c, 0), 1);
}

static kiln_var convert_activation(const struct conversion *c) {
    return apply_activation(c, "type", c->op->type, get_operand(c, 0));
}

// ---- Normalisation

static kiln_var convert_batch_norm_ex(const struct conversion *c) {
    if (is_result_live(c, 1) || is_result_live(c, 2))
        UNSUPPORTED("its result batch_mean or batch_variance is used, and Kiln computes only y");
    kiln_var y = tensorflow_apply_op(c, "FusedBatchNormV3", get_operands(c, 0, 5), 5);
    for (int i = 5; i < c->op->inputs.count; i++)
        y = kiln_add(c->p, y, get_operand(c, i));
    return apply_activation(c, "activation_mode",
                            get_string_attribute(c, "activation_mode", "Identity"), y);
}

static kiln_var convert_layer_norm(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 3);
    return kiln_layer_norm(c->p, x[0], x[1], x[2], -1, get_float_attribute(c, "epsilon", 1e-3));
}

// ---- Convolutions that resize and pad their input

/// The last two operands are the paddings and the filter.
static kiln_var pad_and_convolve(const struct conversion *c, kiln_var x, int paddings_operand) {
    const kiln_var *operands = get_operands(c, paddings_operand, 2);
    return APPLY_OP(c, "Conv2D", APPLY_OP(c, "MirrorPad", x, operands[0]), operands[1]);
}

static kiln_var convert_pad_conv(const struct conversion *c) {
    return pad_and_convolve(c, get_operand(c, 0), 1);
}

static kiln_var convert_resize_pad_conv(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_resize_options options = {KILN_RESIZE_LINEAR,
                                   get_bool_attribute(c, "resize_align_corners", false)
                                       ? KILN_ALIGN_CORNERS
                                       : KILN_ASYMMETRIC};
    return pad_and_convolve(c, kiln_resize(c->p, x, tensorflow_get_resized_shape(c), &options), 2);
}

const struct converter tensorflow_fused_converters[] = {
    {"_FusedConv2D", convert_fused_contraction, "Conv2D"},
    {"_FusedConv3D", convert_fused_contraction, "Conv3D"},
    {"_FusedDepthwiseConv2dNative", convert_fused_contraction, "DepthwiseConv2dNative"},
    {"_FusedMatMul", convert_fused_contraction, "MatMul"},
    {"_MklFusedBatchMatMulV2", convert_fused_contraction, "BatchMatMulV2"},
    {"_UnaryOpsComposition", convert_unary_composition},
    {"_MklSwish", convert_activation},
    {"_MklFusedMish", convert_activation},
    {"_FusedBatchNormEx", convert_batch_norm_ex},
    {"_MklLayerNorm", convert_layer_norm},
    {"FusedPadConv2D", convert_pad_conv},
    {"FusedResizeAndPadConv2D", convert_resize_pad_conv},
    {0},
};
