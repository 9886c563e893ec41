// The functions of kiln/special_ops.h, except those in windows.c.
#include "frontend/program/builder/instruction_macros.h"

// ---- Constants

kiln_var kiln_constant(kiln_program *p, kiln_dtype dtype, kiln_dims shape, const void *data) {
    kiln_tensor value = {dtype, shape, data};
    return APPEND(ATTRIBUTES({"value", KILN_ATTRIBUTE_TENSOR, {.tensor = &value}}));
}

kiln_var kiln_fill_constant(kiln_program *p, kiln_dtype dtype, kiln_dims shape, double value,
                            const char *str_value) {
    return APPEND(ATTRIBUTES(DTYPE(dtype), INTS(shape), REAL(value),
                             STRING("str_value", str_value ? str_value : "")));
}

kiln_var kiln_primitive_const_scalar(kiln_program *p, kiln_dtype dtype, double value,
                                     const char *name) {
    return APPEND(ATTRIBUTES(DTYPE(dtype), REAL(value)), .name = name);
}

kiln_var kiln_parameter(kiln_program *p, const char *name, kiln_dtype dtype, kiln_dims shape,
                        const void *data) {
    kiln_tensor value = {dtype, shape, data};
    return APPEND(
        ATTRIBUTES(STRING("name", name), {"value", KILN_ATTRIBUTE_TENSOR, {.tensor = &value}}));
}

// ---- Activations

kiln_var kiln_dropout_infer(kiln_program *p, kiln_var x, double dropout_prob,
                            kiln_dropout_implementation implementation) {
    static const char *const names[] = {"downgrade_in_infer", "upscale_in_train"};
    return APPEND(OPERANDS(x), ATTRIBUTES(REAL(dropout_prob),
                                          CHOICE("dropout_implementation", implementation, names)));
}

// ---- Ordering and normalisation

kiln_var kiln_topk(kiln_program *p, kiln_var x, kiln_dim k, kiln_dim axis, bool largest,
                   kiln_var *positions) {
    kiln_var values = APPEND(OPERANDS(x), ATTRIBUTES(INT(k), INT(axis), BOOL(largest)));
    if (positions)
        *positions = kiln_result(p, values, 1);
    return values;
}

#define BATCHNORM(op)                                                                              \
    kiln_var kiln_##op(kiln_program *p, kiln_var x, kiln_var scale, kiln_var bias, kiln_var mean,  \
                       kiln_var variance, double epsilon, kiln_data_format data_format) {          \
        return APPEND(OPERANDS(x, scale, bias, mean, variance),                                    \
                      ATTRIBUTES(REAL(epsilon), DATA_FORMAT(data_format)));                        \
    }

BATCHNORM(batchnorm)
BATCHNORM(fused_batchnorm_inference)
BATCHNORM(fused_meta_batchnorm_inference)

kiln_var kiln_layer_norm(kiln_program *p, kiln_var x, kiln_var scale, kiln_var bias, int begin_axis,
                         double epsilon) {
    if (bias.id && !scale.id)
        scale = kiln_primitive_const_scalar(p, kiln_var_dtype(p, x), 1, NULL);
    return APPEND(.operands = (kiln_var[]){x, scale, bias},
                  .operand_count = 1 + !!scale.id + !!bias.id,
                  ATTRIBUTES(INT(begin_axis), REAL(epsilon)));
}

// ---- Shapes

void kiln_split(kiln_program *p, kiln_var x, kiln_dim axis, kiln_dims sizes, kiln_var *pieces) {
    kiln_var first = APPEND(OPERANDS(x), ATTRIBUTES(INT(axis), INTS(sizes)));
    for (int i = 0; i < sizes.count && sizes.count <= KILN_MAX_DIMS; i++)
        pieces[i] = kiln_result(p, first, i);
}

kiln_var kiln_pad(kiln_program *p, kiln_var x, kiln_dims before, kiln_dims after,
                  kiln_pad_mode mode, double value) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap"};
    return APPEND(OPERANDS(x),
                  ATTRIBUTES(INTS(before), INTS(after), CHOICE("mode", mode, modes), REAL(value)));
}

kiln_var kiln_resize(kiln_program *p, kiln_var x, kiln_dims shape,
                     const kiln_resize_options *options) {
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const coordinates[] = {"half_pixel", "asymmetric", "align_corners"};
    static const char *const roundings[] = {"half_up", "half_down", "down", "up"};
    kiln_resize_options o = options ? *options : (kiln_resize_options){0};
    int rank = kiln_var_shape(p, x).count;
    bool has_scales = false;
    for (int axis = 0; axis < rank; axis++)
        has_scales |= o.scales[axis] != 0;
    kiln_tensor scales = {KILN_F64, KILN_SHAPE(has_scales ? rank : 0), o.scales};
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(shape), CHOICE("mode", o.mode, modes),
                                          CHOICE("coordinates", o.coordinates, coordinates),
                                          CHOICE("rounding", o.rounding, roundings),
                                          {"scales", KILN_ATTRIBUTE_TENSOR, {.tensor = &scales}}));
}

// ---- Scattering

static const char *const reductions[] = {"replace", "add", "multiply", "min", "max"};

kiln_var kiln_scatter(kiln_program *p, kiln_var x, kiln_var indices, kiln_var updates,
                      kiln_dim axis, kiln_scatter_reduction reduction) {
    return APPEND(OPERANDS(x, indices, updates),
                  ATTRIBUTES(INT(axis), CHOICE("reduction", reduction, reductions)));
}

kiln_var kiln_scatter_elements(kiln_program *p, kiln_var x, kiln_var indices, kiln_var updates,
                               kiln_dim axis, kiln_scatter_reduction reduction) {
    return APPEND(OPERANDS(x, indices, updates),
                  ATTRIBUTES(INT(axis), CHOICE("reduction", reduction, reductions)));
}

kiln_var kiln_scatter_nd(kiln_program *p, kiln_var x, kiln_var indices, kiln_var updates,
                         kiln_scatter_reduction reduction) {
    return APPEND(OPERANDS(x, indices, updates),
                  ATTRIBUTES(CHOICE("reduction", reduction, reductions)));
}
