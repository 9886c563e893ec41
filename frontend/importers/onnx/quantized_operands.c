#include "frontend/importers/onnx/quantized_operands.h"

kiln_var get_scale_operand(const struct conversion *c, int index) {
    return cast_to_dtype(c, get_operand(c, index), KILN_F32);
}

kiln_var get_zero_point_operand(const struct conversion *c, int index, kiln_dtype dtype) {
    return has_operand(c, index) ? get_operand(c, index) : build_scalar(c, dtype, 0);
}

struct quantized_tensor get_quantized_operands(const struct conversion *c, int values, int scale,
                                               int zero_point) {
    struct quantized_tensor tensor = {get_operand(c, values)};
    tensor.scale = get_scale_operand(c, scale);
    tensor.zero_point = get_zero_point_operand(c, zero_point, kiln_var_dtype(c->p, tensor.values));
    return tensor;
}

struct quantized_tensor get_quantized_triple(const struct conversion *c, int first) {
    return get_quantized_operands(c, first, first + 1, first + 2);
}

int get_channel_axis(const struct conversion *c) {
    return get_bool_attribute(c, "channels_last", false) ? -1 : 1;
}
