// Converters for random ops.
#include "frontend/importers/common/random.h"
#include "frontend/importers/onnx/convert.h"

static kiln_var draw_key(const struct conversion *c) {
    double seed = get_float_attribute(c, "seed", 0);
    return kiln_random_key(c->p, find_attribute(c, "seed") ? hash_seeds(&seed, 1) : NO_SEED);
}

enum { FROM_ATTRIBUTES, LIKE_OPERAND };

static kiln_dims get_result_shape(const struct conversion *c) {
    return c->converter->variant == LIKE_OPERAND ? get_var_shape(c, get_operand(c, 0))
                                                 : get_dims_attribute(c, "shape");
}

static kiln_dtype get_result_dtype(const struct conversion *c) {
    return get_dtype_attribute(
        c, "dtype",
        c->converter->variant == LIKE_OPERAND ? kiln_var_dtype(c->p, get_operand(c, 0)) : KILN_F32);
}

static kiln_var convert_uniform(const struct conversion *c) {
    return kiln_random_uniform(c->p, draw_key(c), get_result_dtype(c), get_result_shape(c),
                               get_float_attribute(c, "low", 0), get_float_attribute(c, "high", 1));
}

static kiln_var convert_normal(const struct conversion *c) {
    return kiln_random_normal(c->p, draw_key(c), get_result_dtype(c), get_result_shape(c),
                              get_float_attribute(c, "mean", 0),
                              get_float_attribute(c, "scale", 1));
}

static kiln_var convert_bernoulli(const struct conversion *c) {
    return build_bernoulli(c, draw_key(c), get_operand(c, 0), get_result_dtype(c));
}

static kiln_var convert_multinomial(const struct conversion *c) {
    kiln_var indices =
        sample_by_logits(c, draw_key(c), get_operand(c, 0), get_int_attribute(c, "sample_size", 1));
    return cast_to_dtype(c, indices, get_dtype_attribute(c, "dtype", KILN_I32));
}

const struct converter onnx_random_converters[] = {
    {"RandomUniform", convert_uniform},
    {"RandomUniformLike", convert_uniform, .variant = LIKE_OPERAND},
    {"RandomNormal", convert_normal},
    {"RandomNormalLike", convert_normal, .variant = LIKE_OPERAND},
    {"Bernoulli", convert_bernoulli, .variant = LIKE_OPERAND},
    {"Multinomial", convert_multinomial},
    {0},
};
