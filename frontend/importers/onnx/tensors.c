#include "frontend/importers/onnx/tensors.h"

#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/onnx/int4.h"

#include <inttypes.h>
#include <string.h>

// ---- Types

const char *onnx_get_type_name(int64_t code) {
    // clang-format off
    static const char *const names[] = {
        "undefined", "f32", "u8", "i8", "uint16", "i16", "i32", "i64", "string", "bool", "f16",
        "f64", "uint32", "uint64", "complex64", "complex128", "bf16", "float8e4m3fn",
        "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4", "int4", "float4e2m1",
        "float8e8m0", "uint2", "int2"};
    // clang-format on
    return code >= 0 && code < COUNT_OF(names) ? names[code]
                                               : scratch_format("type %" PRId64, code);
}

struct model_value onnx_make_declared_value(const Onnx__Type *type) {
    if (!type || !type->tensor) {
        const char *kind = !type                ? NULL
                           : type->has_sequence ? "sequence"
                           : type->has_map      ? "map"
                           : type->has_maybe    ? "optional"
                                                : NULL;
        return (struct model_value){kind ? kind : "?", .unsupported_reason = kind,
                                    .is_sequence = type && type->has_sequence};
    }
    const Onnx__Shape *shape = type->tensor->shape;
    size_t rank = shape ? shape->n_axes : 0;
    int64_t *sizes = NEW_ARRAY(get_scratch_arena(), int64_t, rank);
    const char **names = NEW_ARRAY(get_scratch_arena(), const char *, rank + 1);
    for (size_t axis = 0; axis < rank; axis++) {
        sizes[axis] = shape->axes[axis]->has_size ? shape->axes[axis]->size : -1;
        names[axis] = *shape->axes[axis]->name ? shape->axes[axis]->name : NULL;
    }
    struct model_value value =
        make_typed_value(onnx_get_type_name(type->tensor->type), sizes, shape ? (int64_t)rank : -1);
    value.symbol_names = names;
    return value;
}

// ---- Constants

static void fill_from_bytes(struct model_value *value, struct bytes raw) {
    size_t size = kiln_dtype_size(value->dtype);
    value_set_data(value, raw.data, raw.size / size, size, false);
}

static void read_elements(struct external_data *external, const Onnx__Tensor *tensor,
                          struct model_value *value) {
    size_t expected_size = kiln_tensor_bytes(&(kiln_tensor){value->dtype, value->shape});
    if (tensor->is_external)
        value_set_file_data(value, read_external_tensor(external, tensor, expected_size));
    else if (tensor->has_raw_range)
        value_set_file_data(value,
                            protobuf_resolve_range(external->model_contents, tensor->raw_range));
    else if (tensor->has_raw)
        fill_from_bytes(value, (struct bytes){tensor->raw.data, tensor->raw.len});
    else if (value->dtype == KILN_F32)
        value_set_data(value, tensor->floats, tensor->n_floats, sizeof(float), false);
    else if (value->dtype == KILN_F64)
        value_set_data(value, tensor->doubles, tensor->n_doubles, sizeof(double), false);
    else if (value->dtype == KILN_I64)
        value_set_data(value, tensor->wide, tensor->n_wide, sizeof(int64_t), false);
    else
        value_set_data(value, tensor->narrow, tensor->n_narrow, sizeof(int32_t), false);
}

/// Every encoding of a 4-bit tensor is that of an 8-bit tensor of its packed bytes.
static void read_packed_elements(struct external_data *external, const Onnx__Tensor *tensor,
                                 struct model_value *value) {
    kiln_dims shape = value->shape;
    value->shape = value_get_packed_shape(value);
    read_elements(external, tensor, value);
    value->shape = shape;
}

struct model_value *onnx_read_constant(struct external_data *external, const Onnx__Tensor *tensor,
                                       const char *name) {
    kiln_dtype storage_dtype = KILN_U8;
    bool is_int4 = find_int4_storage(tensor->type, &storage_dtype);
    struct model_value *value = value_create(make_typed_value(
        is_int4 ? kiln_dtype_name(storage_dtype) : onnx_get_type_name(tensor->type), tensor->sizes,
        (int64_t)tensor->n_sizes));
    value->parameter_name = name;
    value->is_int4 = is_int4;
    if (value->is_tensor)
        (is_int4 ? read_packed_elements : read_elements)(external, tensor, value);
    return value;
}
