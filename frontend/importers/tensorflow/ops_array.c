// Converters for TensorList and TensorArrayV3 ops. Both types become the builder's arrays.
//
// A TensorList is operand 0 of its ops. A TensorArray is the last operand, which TensorFlow calls
// the flow and uses only for ordering. Its handle, operand 0, here holds whether the array may
// grow. An array whose elements may differ in size is a ragged sequence: see ragged_arrays.h.
#include "base/dim.h"
#include "frontend/importers/common/arrays.h"
#include "frontend/importers/common/sequences.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"
#include "frontend/importers/tensorflow/ragged_arrays.h"

#include <string.h>

enum { LIST_OP, ARRAY_OP }; // A converter's `variant`.

// ---- Creating

/// Returns `length` zero elements if `element_shape` is fully known, and otherwise an array with no
/// element type yet.
static kiln_var create_array(const struct conversion *c, kiln_dim length,
                             const kiln_dims *element_shape, const char *dtype_attribute) {
    for (int axis = 0; element_shape && axis < element_shape->count; axis++)
        element_shape = dim_get_lower_bound(element_shape->at[axis]) < 0 ? NULL : element_shape;
    if (!element_shape)
        return build_unshaped_array(c->p, length);
    return kiln_fill_constant(c->p, tensorflow_get_dtype_attribute(c, dtype_attribute, NULL),
                              insert_dim(*element_shape, 0, length), 0, NULL);
}

/// Operand `shape_operand` is the element shape. A scalar means an unknown rank.
static kiln_var create_tensor_list(const struct conversion *c, kiln_dim length, int shape_operand) {
    kiln_dims element_shape = get_dims_operand(c, shape_operand);
    return create_array(c, length,
                        get_var_rank(c, get_operand(c, shape_operand)) ? &element_shape : NULL,
                        "element_dtype");
}

static kiln_var create_tensor_array(const struct conversion *c, kiln_dim length) {
    const struct model_attribute *shape = find_attribute(c, "element_shape");
    kiln_dims element_shape =
        shape && shape->count >= 0 ? get_dims_attribute(c, "element_shape") : KILN_SHAPE(-1);
    return create_array(c, length, &element_shape, "dtype");
}

static kiln_var convert_empty_list(const struct conversion *c) {
    return create_tensor_list(c, 0, 0);
}

static kiln_var convert_reserve(const struct conversion *c) {
    return create_tensor_list(c, get_int_operand(c, 1), 0);
}

static kiln_var convert_array(const struct conversion *c) {
    set_result(c, 1, create_tensor_array(c, get_int_operand(c, 0)));
    return build_scalar(c, KILN_BOOL, get_bool_attribute(c, "dynamic_size", false));
}

// ---- Reading

static struct sequence get_sequence_operand(const struct conversion *c) {
    int count = c->op->inputs.count;
    return read_sequence(
        c, get_operand_value(c, c->converter->variant == ARRAY_OP && count ? count - 1 : 0));
}

/// If the array is ragged, its elements are padded.
static kiln_var get_array_operand(const struct conversion *c) {
    return get_sequence_operand(c).elements;
}

/// Returns the array for a read. One that was never written is zeros, of the op's element shape.
static kiln_var get_readable_array(const struct conversion *c, int shape_operand) {
    kiln_var array = get_array_operand(c);
    if (!is_unshaped_array(c->p, array))
        return array;
    kiln_dim length = get_axis_size(c, array, 0);
    array = c->converter->variant == ARRAY_OP ? create_tensor_array(c, length)
                                              : create_tensor_list(c, length, shape_operand);
    if (is_unshaped_array(c->p, array))
        UNSUPPORTED("it reads an array that has not been written, and its element_shape is not "
                    "fully known");
    return array;
}

static kiln_var check_element_indices(const struct conversion *c, kiln_var array,
                                      kiln_var indices) {
    return check_index_range(c, indices, get_axis_size(c, array, 0));
}

static kiln_var convert_length(const struct conversion *c) {
    return build_dim_scalar(c, KILN_I32, get_axis_size(c, get_array_operand(c), 0));
}

static kiln_var convert_read(const struct conversion *c) {
    struct sequence sequence = get_sequence_operand(c);
    if (sequence.ragged.axes)
        return read_element(
            c, sequence,
            check_element_indices(c, sequence.elements, get_scalar_operand(c, 1, KILN_I32)));
    kiln_var array = get_readable_array(c, 2);
    return kiln_gather(c->p, array, check_element_indices(c, array, get_operand(c, 1)), 0);
}

static kiln_var convert_stack(const struct conversion *c) {
    kiln_var array = get_readable_array(c, 1);
    int expected_length = get_int_attribute(c, "num_elements", -1);
    if (expected_length >= 0)
        assert_sizes_equal(c, get_axis_size(c, array, 0), expected_length,
                           "the length of the list must equal num_elements");
    return array;
}

static kiln_var convert_concat(const struct conversion *c) {
    struct sequence sequence = get_sequence_operand(c);
    sequence.elements = get_readable_array(c, 1);
    kiln_var result = concat_sequence(c, sequence, 0, false);
    if (is_result_live(c, 1))
        set_result(c, 1, select_index(c, get_element_sizes(c, sequence), 1, 0));
    return result;
}

// ---- Writing

static bool may_grow(const struct conversion *c) {
    double grows = 1;
    if (c->converter->variant == LIST_OP)
        return get_bool_attribute(c, "resize_if_index_out_of_bounds", false);
    try_get_constant_operand(c, 0, &grows);
    return grows != 0;
}

static kiln_var set_sequence_result(const struct conversion *c, struct sequence sequence) {
    FOR_EACH (output, c->op->outputs)
        bind_sequence(*output, sequence);
    return KILN_NO_VAR;
}

/// Writes `element`, and grows the array if `index` is beyond its end.
static struct sequence write_array_element(const struct conversion *c, struct sequence array,
                                           kiln_var index, kiln_var element) {
    if (find_attribute(c, RAGGED_ATTRIBUTE))
        return write_element(c, array, index, element);
    return (struct sequence){build_array_write(c, array.elements, index, element)};
}

/// An array that cannot grow keeps its size, which is then known before a run.
static kiln_var convert_write(const struct conversion *c) {
    kiln_var index = get_operand(c, 1);
    kiln_var element = get_operand(c, 2);
    struct sequence array = get_sequence_operand(c);
    array.elements = materialize_array(c, array.elements, element);
    kiln_dims array_shape = get_var_shape(c, array.elements),
              element_shape = get_var_shape(c, element);
    bool shapes_match =
        !array.ragged.axes && array_shape.count == element_shape.count + 1 &&
        memcmp(array_shape.at + 1, element_shape.at, element_shape.count * sizeof(kiln_dim)) == 0;
    if (shapes_match && !may_grow(c))
        return kiln_scatter(c->p, array.elements, check_element_indices(c, array.elements, index),
                            element, 0, KILN_SCATTER_REPLACE);
    array = write_array_element(c, array, index, element);
    if (!may_grow(c))
        array.elements = check_axis_size(c, array.elements, 0, array_shape.at[0]);
    return set_sequence_result(c, array);
}

static kiln_var convert_push(const struct conversion *c) {
    struct sequence list = get_sequence_operand(c);
    kiln_var end = kiln_array_size(c->p, list.elements);
    return set_sequence_result(c, write_array_element(c, list, end, get_operand(c, 1)));
}

static kiln_var resize_array(const struct conversion *c, kiln_var array, kiln_dim length) {
    kiln_dims before = {get_var_rank(c, array)}, after = before;
    after.at[0] = kiln_dim_subtract(c->p, length, get_axis_size(c, array, 0));
    return kiln_pad(c->p, array, before, after, KILN_PAD_CONSTANT, 0);
}

static kiln_var convert_resize(const struct conversion *c) {
    struct sequence list = get_sequence_operand(c);
    kiln_dim length = get_int_operand(c, 1);
    list.elements = resize_array(c, list.elements, length);
    if (list.ragged.axes)
        list.ragged.sizes = resize_array(c, list.ragged.sizes, length);
    return set_sequence_result(c, list);
}

static kiln_var convert_scatter(const struct conversion *c) {
    bool is_list = c->converter->variant == LIST_OP;
    kiln_var indices = get_operand(c, is_list ? 2 : 1), elements = get_operand(c, is_list ? 1 : 2);
    kiln_dims shape = get_var_shape(c, elements);
    kiln_var element =
        build_broadcast(c, build_scalar_like(c, elements, 0), slice_dims(shape, 1, shape.count));
    kiln_var array = materialize_array(c, get_array_operand(c), element);
    if (is_list || may_grow(c)) {
        kiln_dim last = read_scalar_as_dim(c, kiln_reduce_max(c->p, indices, KILN_NO_DIMS, false));
        array = resize_array(
            c, array, kiln_dim_max(c->p, kiln_dim_add(c->p, last, 1), get_axis_size(c, array, 0)));
    }
    return kiln_scatter(c->p, array, check_element_indices(c, array, indices), elements, 0,
                        KILN_SCATTER_REPLACE);
}

const struct converter tensorflow_array_converters[] = {
    {"EmptyTensorList", convert_empty_list},
    {"TensorListReserve", convert_reserve},
    {"TensorListFromTensor", convert_identity},
    {"TensorListLength", convert_length},
    {"TensorListGetItem", convert_read},
    {"TensorListGather", convert_read},
    {"TensorListStack", convert_stack},
    {"TensorListConcatV2", convert_concat},
    {"TensorListSetItem", convert_write},
    {"TensorListPushBack", convert_push},
    {"TensorListResize", convert_resize},
    {"TensorListScatterIntoExistingList", convert_scatter},
    {"TensorArrayV3", convert_array},
    {"TensorArraySizeV3", convert_length, .variant = ARRAY_OP},
    {"TensorArrayReadV3", convert_read, .variant = ARRAY_OP},
    {"TensorArrayGatherV3", convert_read, .variant = ARRAY_OP},
    {"TensorArrayConcatV3", convert_concat, .variant = ARRAY_OP},
    {"TensorArrayWriteV3", convert_write, .variant = ARRAY_OP},
    {"TensorArrayScatterV3", convert_scatter, .variant = ARRAY_OP},
    {0},
};
