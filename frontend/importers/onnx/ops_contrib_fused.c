// Converters for com.microsoft's activations, and for its products and convolutions that include
// one. They delegate to the converters of the standard ops.
#include "frontend/importers/onnx/convert.h"

/// Applies the standard unary op `type` to `x`. Its attributes `names` have the `count` `values`.
static kiln_var apply_standard_op(const struct conversion *c, const char *type, kiln_var x,
                                  const char *const *names, const double *values, int count) {
    struct arena *arena = get_scratch_arena();
    struct model_op op = {type, c->op->name};
    PUSH(arena, op.inputs, value_create((struct model_value){.var = x}));
    for (int i = 0; i < count; i++)
        PUSH(arena, op.attributes, (struct model_attribute){names[i], NULL, &values[i], 1});
    return convert_substitute_op(c, &op);
}

/// Converts the op as if it were the standard op `type`.
static kiln_var convert_as(const struct conversion *c, const char *type) {
    struct model_op op = *c->op;
    op.type = type;
    return convert_substitute_op(c, &op);
}

// ---- Activations

/// The variant is whether to use the tanh approximation.
static kiln_var convert_bias_gelu(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    if (has_operand(c, 1))
        x = kiln_add(c->p, x, get_operand(c, 1));
    return kiln_gelu(c->p, x, c->converter->variant);
}

static kiln_var convert_quick_gelu(const struct conversion *c) {
    double alpha = get_float_attribute(c, "alpha", 1.702);
    return apply_standard_op(c, "Swish", get_operand(c, 0), (const char *[]){"alpha"}, &alpha, 1);
}

// ---- Fused activations

enum { MAX_PARAMETERS = 2 };

struct activation {
    const char *type;
    int parameter_count;
    const char *parameter_names[MAX_PARAMETERS]; ///< In the order of `activation_params`.
};

static const struct activation activations[] = {
    {"Relu"},
    {"Sigmoid"},
    {"Tanh"},
    {"HardSwish"},
    {"Softplus"},
    {"Softsign"},
    {"Elu", 1, {"alpha"}},
    {"LeakyRelu", 1, {"alpha"}},
    {"ThresholdedRelu", 1, {"alpha"}},
    {"HardSigmoid", 2, {"alpha", "beta"}},
    {"Selu", 2, {"alpha", "gamma"}},
    {"Clip", 2, {"min", "max"}},
};

static const struct activation *get_activation(const struct conversion *c) {
    const char *types[COUNT_OF(activations) + 1] = {0};
    for (int i = 0; i < COUNT_OF(activations); i++)
        types[i] = activations[i].type;
    return &activations[get_enum_attribute(c, "activation", types)];
}

static kiln_var convert_fused_gemm(const struct conversion *c) {
    kiln_var y = convert_as(c, "Gemm");
    if (!find_attribute(c, "activation"))
        return y;
    const struct activation *activation = get_activation(c);
    double parameters[MAX_PARAMETERS] = {0};
    for (int i = 0; i < activation->parameter_count; i++) {
        const char *name = scratch_format("activation_%s", activation->parameter_names[i]);
        REQUIRE(find_attribute(c, name), "attribute %s is missing, but activation %s needs it",
                name, activation->type);
        parameters[i] = get_float_attribute(c, name, 0);
    }
    return apply_standard_op(c, activation->type, y, activation->parameter_names, parameters,
                             activation->parameter_count);
}

/// Operand 3 is added before the activation.
static kiln_var convert_fused_conv(const struct conversion *c) {
    kiln_var y = convert_as(c, "Conv");
    if (has_operand(c, 3))
        y = kiln_add(c->p, y, get_operand(c, 3));
    if (!find_attribute(c, "activation"))
        return y;
    const struct activation *activation = get_activation(c);
    const struct model_attribute *parameters = find_attribute(c, "activation_params");
    int count = parameters && activation->parameter_count ? parameters->count : 0;
    REQUIRE(count == activation->parameter_count,
            "attribute activation_params has %d elements, but activation %s needs %d", count,
            activation->type, activation->parameter_count);
    return apply_standard_op(c, activation->type, y, activation->parameter_names,
                             count ? parameters->numbers : NULL, count);
}

// ---- Matrix products

/// If attribute `name` is set, the operand's first axis holds its rows.
static kiln_var get_matrix_operand(const struct conversion *c, int index, const char *name) {
    kiln_var x = get_operand(c, index);
    return get_bool_attribute(c, name, false) ? move_axis(c, x, 0, -2) : x;
}

static kiln_var convert_fused_matmul(const struct conversion *c) {
    kiln_var a = get_matrix_operand(c, 0, "transBatchA");
    kiln_var b = get_matrix_operand(c, 1, "transBatchB");
    kiln_var product = build_numpy_matmul(c, a, b, get_bool_attribute(c, "transA", false),
                                          get_bool_attribute(c, "transB", false));
    return apply_with_scalar(c, kiln_multiply, product, get_float_attribute(c, "alpha", 1));
}

const struct converter onnx_contrib_fused_converters[] = {
    {"com.microsoft.Gelu", convert_bias_gelu},
    {"com.microsoft.BiasGelu", convert_bias_gelu},
    {"com.microsoft.FastGelu", convert_bias_gelu, .variant = true},
    {"com.microsoft.QuickGelu", convert_quick_gelu},
    {"com.microsoft.FusedMatMul", convert_fused_matmul},
    {"com.microsoft.FusedGemm", convert_fused_gemm},
    {"com.microsoft.FusedConv", convert_fused_conv},
    {0},
};
