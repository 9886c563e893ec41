#include "frontend/importers/common/quantization.h"

#include <math.h>

kiln_var align_parameter(const struct conversion *c, kiln_var parameter, int axis, int rank) {
    kiln_dims shape = get_var_shape(c, parameter);
    if (get_element_count(c, shape) == 1)
        return shape.count ? kiln_reshape(c->p, parameter, KILN_SCALAR) : parameter;
    return shape.count == 1 ? reshape_for_broadcast(c, parameter, axis, rank) : parameter;
}

kiln_var narrow_integers(const struct conversion *c, kiln_var x, kiln_dtype dtype) {
    kiln_var one = build_scalar(c, KILN_F32, 1);
    return kiln_quantize(c->p, x, one, build_scalar(c, dtype, 0), -1, 0, false);
}

bool are_integers_in_range(const float *numbers, size_t count, double lowest, double highest) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] != truncf(numbers[i]) || numbers[i] < lowest || numbers[i] > highest)
            return false;
    return true;
}

kiln_var reduce_per_channel(const struct conversion *c, reduction_builder *reduce, kiln_var x,
                            int channel_axis) {
    if (channel_axis < 0)
        return reduce(c->p, x, KILN_NO_DIMS, false);
    int rank = get_var_rank(c, x);
    channel_axis = normalize_axis(channel_axis, rank);
    kiln_dims axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != channel_axis)
            axes.at[axes.count++] = axis;
    return axes.count ? reduce(c->p, x, axes, true) : x;
}

kiln_var dequantize_tensor(const struct conversion *c, struct quantized_tensor x, int axis) {
    return kiln_dequantize(c->p, x.values, x.scale, x.zero_point, axis, 0);
}

kiln_var subtract_zero_point(const struct conversion *c, kiln_var x, kiln_var zero_point,
                             int axis) {
    zero_point = align_parameter(c, zero_point, axis, get_var_rank(c, x));
    x = cast_to_dtype(c, x, KILN_I32);
    return kiln_primitive_subtract(c->p, x, cast_to_dtype(c, zero_point, KILN_I32));
}

struct quantized_tensor quantize_dynamically(const struct conversion *c, kiln_var x) {
    kiln_program *p = c->p;
    kiln_var low =
        apply_with_scalar(c, kiln_primitive_min, kiln_reduce_min(p, x, KILN_NO_DIMS, false), 0);
    kiln_var high =
        apply_with_scalar(c, kiln_primitive_max, kiln_reduce_max(p, x, KILN_NO_DIMS, false), 0);
    kiln_var range = kiln_primitive_subtract(p, high, low);
    range =
        build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, range, 0), range, UINT8_MAX);
    kiln_var scale = apply_with_scalar(c, kiln_primitive_divide, range, UINT8_MAX);
    kiln_var negated_low = kiln_primitive_negative(p, low);
    kiln_var zero_point =
        kiln_quantize(p, negated_low, scale, build_scalar(c, KILN_U8, 0), -1, 0, false);
    return (struct quantized_tensor){kiln_quantize(p, x, scale, zero_point, -1, 0, false), scale,
                                     zero_point};
}

kiln_var build_integer_matmul(const struct conversion *c, struct quantized_tensor a,
                              struct quantized_tensor b) {
    kiln_var left = subtract_zero_point(c, a.values, a.zero_point, -2);
    return build_numpy_matmul(c, left, subtract_zero_point(c, b.values, b.zero_point, -1), false,
                              false);
}

kiln_var dequantize_sums(const struct conversion *c, kiln_var sums, struct quantized_tensor a,
                         struct quantized_tensor b) {
    int rank = get_var_rank(c, sums);
    kiln_var row_scale = align_parameter(c, a.scale, -2, rank);
    kiln_var scale = kiln_multiply(c->p, row_scale, align_parameter(c, b.scale, -1, rank));
    return kiln_multiply(c->p, kiln_cast(c->p, sums, KILN_F32), scale);
}

kiln_var multiply_quantized(const struct conversion *c, struct quantized_tensor a,
                            struct quantized_tensor b) {
    return dequantize_sums(c, build_integer_matmul(c, a, b), a, b);
}
