// Converters for tensor arrays.
#include "frontend/importers/common/arrays.h"
#include "frontend/importers/paddle/convert.h"

static kiln_var convert_create_array(const struct conversion *c) {
    return kiln_array_create(c->p, paddle_get_dtype_attribute(c, "dtype"), KILN_SCALAR);
}

static kiln_var convert_create_array_like(const struct conversion *c) {
    kiln_var prototype = get_operand(c, 0);
    return kiln_fill_constant(c->p, kiln_var_dtype(c->p, prototype),
                              kiln_var_shape(c->p, prototype), get_float_attribute(c, "value", 0),
                              NULL);
}

static kiln_var convert_array_write(const struct conversion *c) {
    kiln_var array = get_operand(c, 0), element = get_operand(c, 1);
    return kiln_array_write(c->p, array, get_operand(c, 2), element);
}

static kiln_var convert_array_read(const struct conversion *c) {
    kiln_var array = get_operand(c, 0);
    return kiln_array_read(c->p, array, get_operand(c, 1));
}

static kiln_var convert_array_length(const struct conversion *c) {
    return kiln_reshape(c->p, kiln_array_size(c->p, get_operand(c, 0)), KILN_SHAPE(1));
}

static kiln_var convert_slice_array(const struct conversion *c) {
    kiln_var array = get_operand(c, 0);
    kiln_dim start = get_int_operand(c, 1);
    return slice_axis(c, array, 0, start, get_int_operand(c, 2));
}

/// Result 0 is the array without the element, and result 1 is the element.
static kiln_var convert_array_pop(const struct conversion *c) {
    kiln_var array = get_operand(c, 0);
    int index = get_int_attribute(c, "index", -1);
    kiln_var parts[2] = {slice_axis(c, array, 0, 0, index)};
    parts[1] = slice_axis(c, array, 0, index == -1 ? INT64_MAX : index + (int64_t)1, INT64_MAX);
    kiln_var index_scalar = kiln_primitive_const_scalar(c->p, KILN_I64, index, NULL);
    set_result(c, 1, kiln_array_read(c->p, array, index_scalar));
    return kiln_concat(c->p, parts, 2, 0);
}

/// Stacks or concatenates the elements along `axis`. Result 1 holds their sizes along it.
static kiln_var convert_array_to_tensor(const struct conversion *c) {
    kiln_var array = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, array);
    bool use_stack = get_bool_attribute(c, "use_stack", false);
    int axis = normalize_axis(get_int_attribute(c, "axis", 0), shape.count - !use_stack);
    if (is_result_live(c, 1)) {
        kiln_var size =
            build_dim_scalar(c, KILN_I32, axis + 1 < shape.count ? shape.at[axis + 1] : 1);
        set_result(c, 1, build_broadcast(c, size, KILN_SHAPE(shape.at[0])));
    }
    return concat_array_elements(c, array, axis, use_stack);
}

const struct converter paddle_array_converters[] = {
    {"create_array", convert_create_array},
    {"create_array_like", convert_create_array_like},
    {"array_write", convert_array_write},
    {"array_read", convert_array_read},
    {"array_length", convert_array_length},
    {"array_pop", convert_array_pop},
    {"slice_array", convert_slice_array},
    {"slice_array_dense", convert_array_read},
    {"array_to_tensor", convert_array_to_tensor},
    {"assign_array", convert_identity},
    {0},
};
