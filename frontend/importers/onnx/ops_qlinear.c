// Converters for ONNX Runtime's quantised forms of floating-point ops. Each dequantises its
// operands, applies the converter of the op that `builder_op` names, and quantises the result.
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/quantized_operands.h"

enum { TRIPLE = 3 }; // A quantised operand is its values, its scale and its zero point.

/// Returns the floating-point op, with the attributes of `c->op` and no operands or results.
static struct model_op make_float_op(const struct conversion *c) {
    return (struct model_op){c->converter->builder_op, c->op->name,
                             .attributes = c->op->attributes};
}

static void add_operand(struct model_op *op, kiln_var x) {
    PUSH(get_scratch_arena(), op->inputs, value_create((struct model_value){.var = x}));
}

static kiln_var dequantize_triple(const struct conversion *c, int first) {
    return dequantize_tensor(c, get_quantized_triple(c, first), -1);
}

/// Operands `scale` and `scale + 1` are the result's scale and zero point. If that is omitted, the
/// result has the type of operand `type_operand`.
static kiln_var quantize_result(const struct conversion *c, kiln_var y, int scale,
                                int type_operand) {
    kiln_var zero_point = get_zero_point_operand(c, scale + 1, get_original_dtype(c, type_operand));
    return kiln_quantize(c->p, y, get_scale_operand(c, scale), zero_point, -1, 0, false);
}

/// Converts `op` on `count` quantised operands, which start at operand `first` and are followed by
/// the result's parameters.
static kiln_var apply_to_triples(const struct conversion *c, struct model_op op, int first,
                                 int count) {
    for (int i = 0; i < count; i++)
        add_operand(&op, dequantize_triple(c, first + i * TRIPLE));
    return quantize_result(c, convert_substitute_op(c, &op), first + count * TRIPLE, first);
}

static kiln_var convert_unary(const struct conversion *c) {
    return apply_to_triples(c, make_float_op(c), 0, 1);
}

static kiln_var convert_binary(const struct conversion *c) {
    return apply_to_triples(c, make_float_op(c), 0, 2);
}

static kiln_var convert_where(const struct conversion *c) {
    struct model_op op = make_float_op(c);
    add_operand(&op, get_operand(c, 0));
    return apply_to_triples(c, op, 1, 2);
}

/// Unlike that of Softmax, the default axis is -1 in every opset.
static kiln_var convert_softmax(const struct conversion *c) {
    struct model_op op = {c->converter->builder_op, c->op->name};
    REQUIRE(find_attribute(c, "opset"), "attribute opset is missing");
    op.opset_version = get_int_attribute(c, "opset", 0);
    int64_t axis = get_int_attribute(c, "axis", -1);
    PUSH(get_scratch_arena(), op.attributes, make_ints_attribute("axis", &axis, 1));
    return apply_to_triples(c, op, 0, 1);
}

static kiln_var convert_pool(const struct conversion *c) {
    struct model_op op = make_float_op(c);
    int channel_axis = get_channel_axis(c);
    add_operand(&op, move_axis(c, dequantize_triple(c, 0), channel_axis, 1));
    return quantize_result(c, move_axis(c, convert_substitute_op(c, &op), 1, channel_axis), TRIPLE,
                           0);
}

/// The result's parameters precede the operands.
static kiln_var convert_concat(const struct conversion *c) {
    enum { FIRST_INPUT = 2 };
    struct model_op op = make_float_op(c);
    for (int first = FIRST_INPUT; first < c->op->inputs.count; first += TRIPLE)
        add_operand(&op, dequantize_triple(c, first));
    kiln_var y = convert_substitute_op(c, &op);
    return quantize_result(c, y, 0, FIRST_INPUT);
}

/// Only the weights are quantised. Their scales follow the mask, and then their zero points.
static kiln_var convert_embed_layer_norm(const struct conversion *c) {
    enum { FIRST_WEIGHT = 2, MASK = 7, WEIGHT_COUNT = MASK - FIRST_WEIGHT };
    struct model_op op = make_float_op(c);
    op.outputs = c->op->outputs;
    for (int i = 0; i <= MASK; i++) {
        int scale = i + WEIGHT_COUNT + 1;
        if (!has_operand(c, i))
            PUSH(get_scratch_arena(), op.inputs, NULL);
        else if (i < FIRST_WEIGHT || i == MASK)
            add_operand(&op, get_operand(c, i));
        else
            add_operand(&op, dequantize_tensor(
                                 c, get_quantized_operands(c, i, scale, scale + WEIGHT_COUNT), -1));
    }
    return convert_substitute_op(c, &op);
}

const struct converter onnx_qlinear_converters[] = {
    {"com.microsoft.QLinearAdd", convert_binary, "Add"},
    {"com.microsoft.QLinearMul", convert_binary, "Mul"},
    {"com.microsoft.QLinearSigmoid", convert_unary, "Sigmoid"},
    {"com.microsoft.QLinearLeakyRelu", convert_unary, "LeakyRelu"},
    {"com.microsoft.QLinearReduceMean", convert_unary, "ReduceMean"},
    {"com.microsoft.QLinearSoftmax", convert_softmax, "Softmax"},
    {"com.microsoft.QLinearWhere", convert_where, "Where"},
    {"com.microsoft.QLinearAveragePool", convert_pool, "AveragePool"},
    {"com.microsoft.QLinearGlobalAveragePool", convert_pool, "GlobalAveragePool"},
    {"com.microsoft.QLinearConcat", convert_concat, "Concat"},
    {"com.microsoft.QEmbedLayerNormalization", convert_embed_layer_norm,
     "com.microsoft.EmbedLayerNormalization"},
    {0},
};
