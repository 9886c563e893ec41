#include "frontend/importers/common/graph.h"

#include <inttypes.h>
#include <string.h>

// ---- Values

struct model_value *value_create(struct model_value declared) {
    return arena_copy(get_scratch_arena(), &declared, sizeof declared);
}

struct model_value make_typed_value(const char *type_name, const int64_t *sizes, int64_t rank) {
    if (rank < 0) {
        struct model_value value = {scratch_format("%s of unknown rank", type_name)};
        value.missing_rank = dtype_find(type_name, &value.dtype) ? RANK_UNKNOWN : RANK_NOT_NEEDED;
        return value;
    }
    if (rank > KILN_MAX_RANK)
        return (struct model_value){scratch_format("%s of rank %" PRId64, type_name, rank)};
    struct model_value value = {type_name, .shape = {(int)rank}};
    for (int axis = 0; axis < rank; axis++)
        value.shape.at[axis] = sizes[axis] < 0 ? -1 : sizes[axis];
    value.is_tensor = dtype_find(type_name, &value.dtype);
    return value;
}

static const void *narrow_elements(const char *numbers, size_t count, size_t element_size,
                                   kiln_dtype dtype) {
    size_t dtype_bytes = kiln_dtype_size(dtype);
    if (dtype_bytes == element_size && dtype != KILN_BOOL)
        return numbers;
    char *data = arena_allocate(get_scratch_arena(), count, dtype_bytes);
    for (size_t i = 0; i < count; i++) {
        memcpy(data + i * dtype_bytes, numbers + i * element_size, dtype_bytes);
        if (dtype == KILN_BOOL)
            data[i] = (char)(data[i] != 0);
    }
    return data;
}

void value_set_data(struct model_value *value, const void *numbers, size_t count,
                    size_t element_size, bool may_repeat) {
    static const int64_t zero = 0;
    size_t bytes = kiln_tensor_bytes(&(kiln_tensor){value->dtype, value->shape});
    size_t shape_element_count = bytes / kiln_dtype_size(value->dtype);
    if (bytes == SIZE_MAX || count > shape_element_count ||
        (count < shape_element_count && !may_repeat)) {
        value->unsupported_reason = scratch_format("element count %zu does not match type %s",
                                                   count, format_declared_type(value));
        return;
    }
    value->data = count ? narrow_elements(numbers, count, element_size, value->dtype) : &zero;
    if (count < shape_element_count)
        value->stored_element_count = count ? (int64_t)count : 1;
}

void value_set_file_data(struct model_value *value, struct blob_range data) {
    size_t element_size = kiln_dtype_size(value->dtype);
    if (value->dtype != KILN_BOOL &&
        data.size == kiln_tensor_bytes(&(kiln_tensor){value->dtype, value->shape}))
        value->file_data = data;
    else
        value_set_data(value, blob_read_bytes(get_scratch_arena(), data).data,
                       data.size / element_size, element_size, false);
}

kiln_dims value_get_packed_shape(const struct model_value *value) {
    size_t element_count = kiln_tensor_bytes(&(kiln_tensor){value->dtype, value->shape});
    return KILN_SHAPE((kiln_dim)(element_count / 2 + element_count % 2));
}

const char *format_declared_type(const struct model_value *value) {
    if (!value->is_tensor)
        return quote_name(value->type_name);
    struct text text = text_create(get_scratch_arena());
    text_append(&text, "%s[", kiln_dtype_name(value->dtype));
    for (int axis = 0; axis < value->shape.count; axis++) {
        int64_t axis_size = value->shape.at[axis];
        text_append(&text, "%s%s", axis ? ", " : "",
                    axis_size < 0 ? "?" : scratch_format("%" PRId64, axis_size));
    }
    text_append(&text, "]");
    return text.chars;
}

// ---- Attributes

const struct model_attribute *op_find_attribute(const struct model_op *op, const char *name) {
    FOR_EACH (attribute, op->attributes)
        if (strcmp(attribute->name, name) == 0)
            return attribute;
    return NULL;
}

double op_get_number_attribute(const struct model_op *op, const char *name, double default_value) {
    const struct model_attribute *attribute = op_find_attribute(op, name);
    return attribute && attribute->count == 1 ? attribute->numbers[0] : default_value;
}

struct model_attribute make_ints_attribute(const char *name, const int64_t *values, size_t count) {
    double *numbers = NEW_ARRAY(get_scratch_arena(), double, count);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (double)values[i];
    return (struct model_attribute){name, NULL, numbers, (int)count};
}

struct model_attribute make_floats_attribute(const char *name, const float *values, size_t count) {
    double *numbers = NEW_ARRAY(get_scratch_arena(), double, count);
    for (size_t i = 0; i < count; i++)
        numbers[i] = values[i];
    return (struct model_attribute){name, NULL, numbers, (int)count};
}
