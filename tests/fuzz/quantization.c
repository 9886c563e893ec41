// Random quantisation. Scales are powers of two, so the rewrites of the "quantize" pass round as
// the evaluator does, and short sums of products are exact in f32.
#include "tests/fuzz/sample.h"
#include "tests/support/quantized.h"

// Each weight's scale is at most 2^-8, and its difference from its zero point at most 255.
#define WEIGHT_SCALE_FACTOR 0x1p-5

/// Products are at most 255 * 255, and f32 holds integers up to 2^24.
enum { MAX_EXACT_LENGTH = (1 << 24) / (UINT8_MAX * UINT8_MAX) };

static bool can_quantize(struct sample_value x) {
    return x.dtype == KILN_F32 && x.is_exact;
}

// There are few encodings, so that consecutive ones are often equal.
struct sample_value apply_quantization(struct sample *s, struct sample_value x) {
    if (!can_quantize(x))
        return x;
    double step = is_one_in(4) ? 0x1p-4 : 0x1p-7;
    kiln_dtype dtype = is_one_in(4) ? KILN_I8 : KILN_U8;
    kiln_var scale = add_scalar(s->p, KILN_F32, step);
    kiln_var zero_point = add_scalar(s->p, dtype, is_one_in(4) ? 0 : 101);
    kiln_var values = kiln_quantize(s->p, x.var, scale, zero_point, 0, 0, false);
    return sample_make_value(s, kiln_dequantize(s->p, values, scale, zero_point, 0, 0), true,
                             UINT8_MAX * step);
}

static bool is_static_and_nonempty(kiln_dims shape) {
    for (int axis = 0; axis < shape.count; axis++)
        if (!kiln_dim_is_constant(shape.at[axis]) || shape.at[axis] == 0)
            return false;
    return true;
}

/// Adds dequantised weights of magnitude below 1. If `has_one_scale`, all have the same scale.
static kiln_var add_quantized_weights(struct sample *s, kiln_dims shape, bool has_one_scale) {
    kiln_dtype dtype = is_one_in(3) ? KILN_U8 : KILN_I8;
    int axis = random_below(shape.count);
    kiln_dims vector = KILN_SHAPE(shape.at[axis]);
    kiln_var values = add_tensor_constant(s->p, make_bytes(dtype, shape, UNIFORM));
    kiln_var scales = add_tensor_constant(s->p, make_scales(has_one_scale ? KILN_SCALAR : vector));
    kiln_var zero_points =
        is_one_in(2) ? add_scalar(s->p, dtype, dtype == KILN_U8 ? 128 : 0)
                     : add_tensor_constant(
                           s->p, make_bytes(dtype, is_one_in(2) ? KILN_SCALAR : vector, UNIFORM));
    return kiln_dequantize(s->p, values, kiln_scale(s->p, scales, WEIGHT_SCALE_FACTOR, 0, true),
                           zero_points, axis, 0);
}

struct sample_factors sample_add_factors(struct sample *s, struct sample_value x, kiln_dims shape) {
    if (!s->is_quantized || x.dtype != KILN_F32 || !is_static_and_nonempty(shape))
        return (struct sample_factors){x.var, sample_add_operand(s, x.dtype, shape).var,
                                       x.magnitude_bound};
    bool rounds_x = can_quantize(x) && !is_one_in(4), has_one_scale = is_one_in(2);
    x = rounds_x ? apply_quantization(s, x) : x;
    // Scales that differ within a sum, by a factor of up to 8, take three more bits.
    int max_exact_length = MAX_EXACT_LENGTH / (has_one_scale ? 1 : 8);
    return (struct sample_factors){x.var, add_quantized_weights(s, shape, has_one_scale),
                                   x.magnitude_bound, rounds_x ? max_exact_length : 0};
}
