#include "frontend/importers/paddle/quantization.h"

#include "base/integer.h"

#include <string.h>

static kiln_var widen_int8(const struct conversion *c, kiln_var integers) {
    kiln_var one = build_scalar(c, KILN_F32, 1);
    return kiln_dequantize(c->p, integers, one, build_scalar(c, KILN_I8, 0), -1, 0);
}

void set_int8_result(const struct conversion *c, kiln_var integers) {
    REQUIRE(c->op->outputs.count > 0, "it has no result");
    struct model_value *result = c->op->outputs.items[0];
    set_result(c, 0, widen_int8(c, integers));
    result->int8_form = (struct int8_form){integers, result->var};
}

/// Reads a chunk at a time, so that the weights stay in their file.
static bool is_int8_parameter(const struct model_value *value) {
    enum { CHUNK_COUNT = 4096 };
    bool has_data = value->data || value->file_data.blob;
    if (!value->parameter_name || !has_data || value->dtype != KILN_F32)
        return false;
    size_t byte_count = kiln_tensor_bytes(&(kiln_tensor){KILN_F32, value->shape});
    float chunk[CHUNK_COUNT];
    for (size_t offset = 0; offset < byte_count; offset += sizeof chunk) {
        size_t size = min_i64(sizeof chunk, (int64_t)(byte_count - offset));
        if (value->file_data.blob)
            blob_read(blob_slice(value->file_data, offset, size), chunk);
        else
            memcpy(chunk, (const char *)value->data + offset, size);
        if (!are_integers_in_range(chunk, size / sizeof(float), INT8_MIN, INT8_MAX))
            return false;
    }
    return true;
}

static bool is_quantized_result(const struct model_value *value) {
    return value->var.id && value->int8_form.widened.id == value->var.id;
}

kiln_var find_int8_operand(const struct conversion *c, int index) {
    kiln_var x = get_operand(c, index);
    const struct model_value *value = get_operand_value(c, index);
    if (is_quantized_result(value))
        return value->int8_form.integers;
    bool is_int8 = kiln_var_dtype(c->p, x) == KILN_I8 || is_int8_parameter(value);
    return is_int8 ? cast_to_dtype(c, x, KILN_I8) : KILN_NO_VAR;
}

kiln_var get_weights_operand(const struct conversion *c, int index) {
    kiln_var weights = get_operand(c, index);
    bool is_quantized = is_quantized_result(get_operand_value(c, index - 1)) &&
                        is_int8_parameter(get_operand_value(c, index));
    return is_quantized ? widen_int8(c, kiln_cast(c->p, weights, KILN_I8)) : weights;
}
