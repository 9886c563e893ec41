#include "frontend/importers/tensorflow/values.h"

#include "frontend/importers/common/protobuf.h"

#include <string.h>

enum { COMPLEX64_TYPE = 8, COMPLEX128_TYPE = 18 };

static const Tf__Value absent_value = TF__VALUE__INIT;

/// qint8, quint8, qint16 and qint32 are read as the integers that hold them.
static const char *get_type_name(int code) {
    static const char *const names[] = {
        "invalid",   "f32",    "f64",        "i32", "u8",       "i16",     "i8",     "string",
        "complex64", "i64",    "bool",       "i8",  "u8",       "i32",     "bf16",   "i16",
        "quint16",   "uint16", "complex128", "f16", "resource", "variant", "uint32", "uint64"};
    return code >= 0 && code < COUNT_OF(names) ? names[code] : scratch_format("type %d", code);
}

bool tf_is_complex_type(int code) {
    return code == COMPLEX64_TYPE || code == COMPLEX128_TYPE;
}

const Tf__Value *tf_node_get_attribute(const Tf__Node *node, const char *name) {
    for (size_t i = 0; i < node->n_attributes; i++)
        if (node->attributes[i]->value && strcmp(node->attributes[i]->name, name) == 0)
            return node->attributes[i]->value;
    return &absent_value;
}

static const int64_t *copy_sizes(const Tf__Shape *shape) {
    int64_t *sizes = NEW_ARRAY(get_scratch_arena(), int64_t, shape->n_axes);
    for (size_t axis = 0; axis < shape->n_axes; axis++)
        sizes[axis] = shape->axes[axis]->size;
    return sizes;
}

static const char *join_texts(const Tf__List *list) {
    struct text text = text_create(get_scratch_arena());
    for (size_t i = 0; i < list->n_texts; i++)
        text_append(&text, "%s%s", i ? "," : "", list->texts[i]);
    return text.chars;
}

struct model_attribute tf_convert_attribute(const Tf__Attribute *attribute) {
    const Tf__Value *value = attribute->value ? attribute->value : &absent_value;
    const char *name = attribute->name;
    if (value->has_integer || value->has_truth)
        return make_ints_attribute(name, value->has_truth ? &value->truth : &value->integer, 1);
    if (value->has_real)
        return make_floats_attribute(name, &value->real, 1);
    if (value->list && value->list->n_texts)
        return (struct model_attribute){name, join_texts(value->list), .count = -1};
    if (value->list && value->list->n_floats)
        return make_floats_attribute(name, value->list->floats, value->list->n_floats);
    if (value->list)
        return make_ints_attribute(name, value->list->integers, value->list->n_integers);
    if (value->shape && !value->shape->unknown_rank)
        return make_ints_attribute(name, copy_sizes(value->shape), value->shape->n_axes);
    return (struct model_attribute){
        name, value->has_type ? get_type_name(value->type) : value->text, .count = -1};
}

struct model_value *tf_create_tensor_value(int type, const Tf__Shape *shape) {
    return value_create(make_typed_value(get_type_name(type), copy_sizes(shape),
                                         shape->unknown_rank ? -1 : (int64_t)shape->n_axes));
}

struct model_value *tf_read_placeholder(const Tf__Node *node, int graph_version) {
    enum { SCALAR_SHAPE_VERSION = 22 }; // Before it, an unknown shape was written as a scalar's.
    const Tf__Shape *shape = tf_node_get_attribute(node, "shape")->shape;
    bool is_ambiguous =
        shape && !shape->unknown_rank && !shape->n_axes && graph_version < SCALAR_SHAPE_VERSION;
    struct model_value *value =
        tf_create_tensor_value(tf_node_get_attribute(node, "dtype")->type,
                               shape && !is_ambiguous ? shape : &(Tf__Shape){.unknown_rank = true});
    if (is_ambiguous && value->missing_rank)
        value->missing_rank = RANK_UNKNOWN_OR_ZERO;
    return value;
}

/// The elements of a string tensor, separated by spaces.
static const char *join_strings(const Tf__Tensor *tensor) {
    struct text text = text_create(get_scratch_arena());
    for (size_t i = 0; i < tensor->n_strings; i++)
        if (tensor->strings[i].len)
            text_append(&text, "%s%.*s", text.length ? " " : "", (int)tensor->strings[i].len,
                        (const char *)tensor->strings[i].data);
    return text.chars;
}

static struct model_value *create_constant_value(const Tf__Tensor *tensor) {
    const Tf__Shape *shape = tensor->shape ? tensor->shape : &(Tf__Shape){0};
    if (!tf_is_complex_type(tensor->type) || shape->unknown_rank || shape->n_axes >= KILN_MAX_RANK)
        return tf_create_tensor_value(tensor->type, shape);
    int64_t sizes[KILN_MAX_RANK];
    for (size_t axis = 0; axis <= shape->n_axes; axis++)
        sizes[axis] = axis < shape->n_axes ? shape->axes[axis]->size : 2;
    return value_create(make_typed_value(tensor->type == COMPLEX64_TYPE ? "f32" : "f64", sizes,
                                         (int64_t)shape->n_axes + 1));
}

/// `parts` has `count` real numbers. If that is too few for `value`, the last pair repeats.
static void set_complex_data(struct model_value *value, const void *parts, size_t count) {
    enum { MAX_EXPANDED_BYTES = 1 << 20 };
    size_t size = kiln_dtype_size(value->dtype), stored_bytes = count * size;
    size_t bytes = kiln_tensor_bytes(&(kiln_tensor){value->dtype, value->shape});
    if (count == 0 || count % 2 || stored_bytes >= bytes || bytes > MAX_EXPANDED_BYTES) {
        value_set_data(value, parts, count, size, count == 0);
        return;
    }
    char *data = NEW_ARRAY(get_scratch_arena(), char, bytes);
    memcpy(data, parts, stored_bytes);
    for (size_t offset = stored_bytes; offset < bytes; offset += 2 * size)
        memcpy(data + offset, data + offset - 2 * size, 2 * size);
    value_set_data(value, data, bytes / size, size, false);
}

/// A typed list may be shorter than the tensor. Its last element then repeats.
struct model_value *tf_read_constant(struct blob_range file, const Tf__Node *node,
                                     const char *name) {
    const Tf__Tensor *tensor = tf_node_get_attribute(node, "value")->tensor;
    REQUIRE(tensor, "the Const %s has no tensor in its attribute value", quote_name(name));
    struct model_value *value = create_constant_value(tensor);
    value->parameter_name = name;
    if (!value->is_tensor) {
        value->data = join_strings(tensor);
        return value;
    }
    size_t size = kiln_dtype_size(value->dtype);
    if (tensor->has_raw_range)
        value_set_file_data(value, protobuf_resolve_range(file, tensor->raw_range));
    else if (tensor->raw.len)
        value_set_data(value, tensor->raw.data, tensor->raw.len / size, size, false);
    else if (tensor->type == COMPLEX64_TYPE)
        set_complex_data(value, tensor->complex_floats, tensor->n_complex_floats);
    else if (tensor->type == COMPLEX128_TYPE)
        set_complex_data(value, tensor->complex_doubles, tensor->n_complex_doubles);
    else if (value->dtype == KILN_F32)
        value_set_data(value, tensor->floats, tensor->n_floats, size, true);
    else if (value->dtype == KILN_F64)
        value_set_data(value, tensor->doubles, tensor->n_doubles, size, true);
    else if (value->dtype == KILN_I64)
        value_set_data(value, tensor->wide, tensor->n_wide, size, true);
    else if (value->dtype == KILN_BOOL)
        value_set_data(value, tensor->truths, tensor->n_truths, sizeof(int32_t), true);
    else if (dtype_is_in(value->dtype, HALF_TYPES))
        value_set_data(value, tensor->halves, tensor->n_halves, sizeof(int32_t), true);
    else
        value_set_data(value, tensor->narrow, tensor->n_narrow, sizeof(int32_t), true);
    return value;
}

bool tf_read_integer_scalar(const Tf__Node *node, int64_t *number) {
    const Tf__Tensor *tensor = node ? tf_node_get_attribute(node, "value")->tensor : NULL;
    if (!tensor || tensor->has_raw_range)
        return false;
    const struct model_value *value = tf_read_constant((struct blob_range){0}, node, node->name);
    if (!value->is_tensor || value->shape.count || value->unsupported_reason || !value->data ||
        (value->dtype != KILN_BOOL && value->dtype != KILN_I32))
        return false;
    *number = scalar_load(value->dtype, value->data, 0).integer;
    return true;
}

struct model_attribute create_message_attribute(model_values data) {
    struct text text = text_create(get_scratch_arena());
    FOR_EACH (value, data) {
        const char *part = !(*value)->is_tensor && (*value)->data ? (*value)->data : "...";
        if (*part)
            text_append(&text, "%s%s", text.length ? " " : "", part);
    }
    return (struct model_attribute){"message", text.chars, .count = -1};
}
