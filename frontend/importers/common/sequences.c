#include "frontend/importers/common/sequences.h"

#include "frontend/importers/common/arrays.h"

static kiln_dims get_element_shape(const struct conversion *c, struct sequence sequence) {
    kiln_dims shape = get_var_shape(c, sequence.elements);
    return slice_dims(shape, 1, shape.count);
}

/// Raises `*bounds` to at least `shape`. Returns the axes along which the two may differ.
static unsigned extend_bounds(const struct conversion *c, kiln_dims *bounds, kiln_dims shape) {
    if (bounds->count != shape.count)
        UNSUPPORTED_SHAPE(c,
                          "a sequence has elements of ranks %d and %d, but must have one rank if "
                          "its length or an index is known only at run time",
                          bounds->count, shape.count);
    unsigned axes = 0;
    for (int axis = 0; axis < shape.count; axis++) {
        axes |= (unsigned)(bounds->at[axis] != shape.at[axis]) << axis;
        bounds->at[axis] = kiln_dim_max(c->p, bounds->at[axis], shape.at[axis]);
    }
    return axes;
}

/// Pads the end of each axis of `x` with zeros, up to `bounds`.
static kiln_var pad_to_bounds(const struct conversion *c, kiln_var x, kiln_dims bounds) {
    kiln_dims after = get_var_shape(c, x);
    bool is_unchanged = true;
    for (int axis = 0; axis < after.count; axis++) {
        after.at[axis] = kiln_dim_subtract(c->p, bounds.at[axis], after.at[axis]);
        is_unchanged &= after.at[axis] == 0;
    }
    return is_unchanged ? x
                        : kiln_pad(c->p, x, (kiln_dims){after.count}, after, KILN_PAD_CONSTANT, 0);
}

static struct sequence stack_members(const struct conversion *c, const struct model_value *tuple) {
    int count = tuple->member_count;
    if (!count)
        return (struct sequence){build_unshaped_array(c->p, 0)};
    kiln_var *members = NEW_ARRAY(get_scratch_arena(), kiln_var, count);
    kiln_var *sizes = NEW_ARRAY(get_scratch_arena(), kiln_var, count);
    kiln_dims bounds = get_var_shape(c, get_value_var(c, tuple->members[0]));
    struct sequence sequence = {0};
    for (int i = 0; i < count; i++) {
        members[i] = get_value_var(c, tuple->members[i]);
        sequence.ragged.axes |= extend_bounds(c, &bounds, get_var_shape(c, members[i]));
    }
    for (int i = 0; i < count && sequence.ragged.axes; i++) {
        sizes[i] = kiln_dims_tensor(c->p, KILN_I64, get_var_shape(c, members[i]));
        members[i] = pad_to_bounds(c, members[i], bounds);
    }
    sequence.elements = kiln_stack(c->p, members, count, 0);
    if (sequence.ragged.axes)
        sequence.ragged.sizes = kiln_stack(c->p, sizes, count, 0);
    return sequence;
}

struct sequence read_sequence(const struct conversion *c, struct model_value *value) {
    return value->members ? stack_members(c, value)
                          : (struct sequence){get_value_var(c, value), value->ragged};
}

void bind_sequence(struct model_value *value, struct sequence sequence) {
    value->var = sequence.elements;
    value->ragged = sequence.ragged;
    value->unrounded = KILN_NO_VAR;
    value->members = NULL;
    value->member_count = 0;
}

kiln_var get_element_sizes(const struct conversion *c, struct sequence sequence) {
    if (sequence.ragged.axes)
        return sequence.ragged.sizes;
    kiln_dims shape = get_element_shape(c, sequence);
    return build_broadcast(c, kiln_dims_tensor(c->p, KILN_I64, shape),
                           KILN_SHAPE(get_axis_size(c, sequence.elements, 0), shape.count));
}

/// Crops axis `first_axis` + i of `x` to sizes[i], for each bit i of `axes`.
static kiln_var crop_axes(const struct conversion *c, kiln_var x, int first_axis, unsigned axes,
                          kiln_var sizes) {
    for (int axis = 0; axes >> axis; axis++)
        if (axes >> axis & 1)
            x = slice_axis(
                c, x, first_axis + axis, 0,
                kiln_dim_max(c->p, read_scalar_as_dim(c, select_index(c, sizes, 0, axis)), 0));
    return x;
}

kiln_var read_element(const struct conversion *c, struct sequence sequence, kiln_var index) {
    kiln_var element = kiln_array_read(c->p, sequence.elements, index);
    if (!sequence.ragged.axes)
        return element;
    return crop_axes(c, element, 0, sequence.ragged.axes,
                     kiln_array_read(c->p, sequence.ragged.sizes, index));
}

struct sequence write_element(const struct conversion *c, struct sequence sequence, kiln_var index,
                              kiln_var element) {
    kiln_dim length = get_axis_size(c, sequence.elements, 0);
    if (length == 0 || is_unshaped_array(c->p, sequence.elements))
        return (struct sequence){build_array_write(c, sequence.elements, index, element)};
    kiln_dims bounds = get_element_shape(c, sequence), shape = get_var_shape(c, element);
    struct sequence result = {.ragged.axes =
                                  sequence.ragged.axes | extend_bounds(c, &bounds, shape)};
    if (result.ragged.axes)
        result.ragged.sizes = kiln_array_write(c->p, get_element_sizes(c, sequence), index,
                                               kiln_dims_tensor(c->p, KILN_I64, shape));
    result.elements =
        kiln_array_write(c->p, pad_to_bounds(c, sequence.elements, insert_dim(bounds, 0, length)),
                         index, pad_to_bounds(c, element, bounds));
    return result;
}

struct sequence append_element(const struct conversion *c, struct sequence sequence,
                               kiln_var element) {
    return write_element(c, sequence, kiln_array_size(c->p, sequence.elements), element);
}

struct sequence gather_sequence(const struct conversion *c, struct sequence sequence,
                                kiln_var indices) {
    sequence.elements = kiln_gather(c->p, sequence.elements, indices, 0);
    if (sequence.ragged.axes)
        sequence.ragged.sizes = kiln_gather(c->p, sequence.ragged.sizes, indices, 0);
    return sequence;
}

/// The maximum along axis 0 of `sizes`, or 0 if that axis is empty.
static kiln_var find_max_sizes(const struct conversion *c, kiln_var sizes) {
    return kiln_relu(c->p, kiln_reduce_max(c->p, sizes, KILN_DIMS(0), false));
}

struct sequence split_to_sequence(const struct conversion *c, kiln_var x, int axis,
                                  kiln_var sizes) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, x);
    axis = normalize_axis(axis, shape.count);
    kiln_var total = build_dim_scalar(c, KILN_I64, shape.at[axis]);
    kiln_assert_all(p, apply_with_scalar(c, kiln_primitive_greater_equal, sizes, 0),
                    "the sizes of a split cannot be negative");
    kiln_assert_all(p,
                    kiln_primitive_equal(p, kiln_reduce_sum(p, sizes, KILN_NO_DIMS, false), total),
                    "the sizes of a split must add up to the size of the axis");
    kiln_dim max_size = kiln_dim_max(p, read_scalar_as_dim(c, find_max_sizes(c, sizes)), 0);
    kiln_var starts = kiln_expand_dims(p, kiln_cumsum(p, sizes, 0, true, false), KILN_DIMS(1));
    kiln_var indices = kiln_primitive_min(p, kiln_add(p, starts, build_iota(c, max_size, 1, 2)),
                                          apply_with_scalar(c, kiln_add, total, -1));
    kiln_var is_axis =
        apply_with_scalar(c, kiln_primitive_equal, build_iota(c, shape.count, 1, 2), axis);
    kiln_var element_sizes = kiln_select(p, is_axis, kiln_expand_dims(p, sizes, KILN_DIMS(1)),
                                         kiln_dims_tensor(p, KILN_I64, shape));
    return (struct sequence){move_axis(c, kiln_gather(p, x, indices, axis), axis, 0),
                             {element_sizes, 1U << axis}};
}

/// Removes the padding along `axes`, where all elements must have the same sizes.
static kiln_var crop_uniform_axes(const struct conversion *c, struct sequence sequence,
                                  unsigned axes) {
    kiln_var max_sizes = find_max_sizes(c, sequence.ragged.sizes);
    kiln_var is_max = kiln_primitive_equal(c->p, sequence.ragged.sizes, max_sizes);
    for (int axis = 0; axes >> axis; axis++)
        if (axes >> axis & 1)
            kiln_assert_all(
                c->p, select_index(c, is_max, 1, axis),
                scratch_format("the elements of the sequence differ along axis %d", axis));
    return crop_axes(c, sequence.elements, 1, axes, max_sizes);
}

kiln_var concat_sequence(const struct conversion *c, struct sequence sequence, int axis,
                         bool stacks) {
    if (!sequence.ragged.axes)
        return concat_array_elements(c, sequence.elements, axis, stacks);
    axis = normalize_axis(axis, get_var_rank(c, sequence.elements) - !stacks);
    unsigned free_axes = stacks ? 0 : 1U << axis;
    kiln_var elements = crop_uniform_axes(c, sequence, sequence.ragged.axes & ~free_axes);
    kiln_var padded = concat_array_elements(c, elements, axis, stacks);
    if (!(sequence.ragged.axes & free_axes))
        return padded;
    kiln_var is_data =
        kiln_primitive_less(c->p, build_iota(c, get_axis_size(c, elements, 1 + axis), 1, 2),
                            slice_axis(c, sequence.ragged.sizes, 1, axis, axis + 1));
    kiln_var indices = flatten_tensor(c, kiln_nonzero(c->p, flatten_tensor(c, is_data)));
    return kiln_gather(c->p, padded, indices, axis);
}
