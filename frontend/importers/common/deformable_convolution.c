// Samples the input into [batch, output pixels, taps, channels], with one gather of contiguous
// channels for each neighbouring pixel, and convolves that along the taps.
#include "frontend/importers/common/deformable_convolution.h"

#include "base/shape.h"
#include "frontend/importers/common/windows.h"

/// One of the pixels that each sample interpolates, as [batch, output pixels, taps, offset groups].
struct neighbor {
    kiln_var index, weight, is_inside;
};

static void check_attributes(const struct deformable_convolution *d, int spatial_rank) {
    REQUIRE(spatial_rank >= 1 && spatial_rank <= MAX_SPATIAL_RANK,
            "the input has %d spatial axes, but must have 1 to %d", spatial_rank, MAX_SPATIAL_RANK);
    REQUIRE(d->strides.count == spatial_rank && d->dilations.count == spatial_rank &&
                (d->padding.count == spatial_rank || d->padding.count == 2 * spatial_rank),
            "strides, dilations and padding have lengths %d, %d and %d, which do not match %d "
            "spatial axes",
            d->strides.count, d->dilations.count, d->padding.count, spatial_rank);
    REQUIRE(d->group_count > 0 && d->offset_group_count > 0,
            "the group counts are %d and %d, but must be positive", d->group_count,
            d->offset_group_count);
    for (int i = 0; i < spatial_rank; i++)
        REQUIRE(d->strides.at[i] > 0 && d->dilations.at[i] > 0,
                "strides is %s and dilations is %s, but all entries must be positive",
                dims_format(d->strides.at, spatial_rank),
                dims_format(d->dilations.at, spatial_rank));
}

/// Returns [batch, channels, output sizes...], for the given channel count.
static kiln_dims compute_output_shape(const struct conversion *c,
                                      const struct deformable_convolution *d, kiln_dim channels) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, d->x), filter = get_shape_of_rank(c, d->filter, shape.count);
    int spatial_rank = shape.count - 2;
    shape.at[1] = channels;
    for (int i = 0; i < spatial_rank; i++) {
        kiln_dim padding =
            kiln_dim_add(p, d->padding.at[i], d->padding.at[d->padding.count - spatial_rank + i]);
        kiln_dim last_tap =
            kiln_dim_multiply(p, kiln_dim_subtract(p, filter.at[2 + i], 1), d->dilations.at[i]);
        kiln_dim last_start = kiln_dim_subtract(p, kiln_dim_add(p, shape.at[2 + i], padding),
                                                kiln_dim_add(p, last_tap, 1));
        shape.at[2 + i] =
            kiln_dim_add(p, kiln_dim_floor_divide(p, last_start, d->strides.at[i]), 1);
    }
    return shape;
}

/// Checks the shape of the offsets or the mask, and returns it as [batch, output pixels, taps,
/// offset groups, component_count].
static kiln_var arrange_by_sample(const struct conversion *c,
                                  const struct deformable_convolution *d, kiln_var x,
                                  int component_count) {
    int rank = get_var_rank(c, d->x);
    kiln_dim tap_count = multiply_dims(c, get_shape_of_rank(c, d->filter, rank), 2, rank);
    kiln_dims expected = compute_output_shape(
        c, d, kiln_dim_multiply(c->p, tap_count, (int64_t)d->offset_group_count * component_count));
    get_shape_of_rank(c, x, rank);
    for (int axis = 0; axis < rank; axis++)
        x = check_axis_size(c, x, axis, expected.at[axis]);
    x = reshape_exact(c, x,
                      KILN_SHAPE(expected.at[0], d->offset_group_count, tap_count, component_count,
                                 multiply_dims(c, expected, 2, rank)));
    return kiln_transpose(c->p, x, KILN_DIMS(0, 4, 2, 1, 3));
}

/// Returns start + step * (the index along `axis`) for each element of `shape`, as a vector.
static kiln_var build_flat_coordinates(const struct conversion *c, kiln_dims shape, int axis,
                                       double start, double step) {
    kiln_var line = kiln_arange(c->p, KILN_I64, shape.at[axis], start, step);
    line = kiln_primitive_broadcast_to(c->p, line, shape, KILN_DIMS(axis));
    return merge_axes(c, line, 0, shape.count - 1);
}

/// Sets the two neighbours of each sample along spatial axis `axis`.
static void build_axis_neighbors(const struct conversion *c, const struct deformable_convolution *d,
                                 kiln_var offsets, int axis, struct neighbor *neighbors) {
    kiln_program *p = c->p;
    kiln_dims filter = get_var_shape(c, d->filter), output = compute_output_shape(c, d, 1);
    kiln_var starts =
        build_flat_coordinates(c, slice_dims(output, 2, output.count), axis,
                               -(double)d->padding.at[axis], (double)d->strides.at[axis]);
    kiln_var taps = build_flat_coordinates(c, slice_dims(filter, 2, filter.count), axis, 0,
                                           (double)d->dilations.at[axis]);
    kiln_var grid = kiln_add(p, kiln_expand_dims(p, starts, KILN_DIMS(1, 2)),
                             kiln_expand_dims(p, taps, KILN_DIMS(1)));
    kiln_dtype dtype = kiln_var_dtype(p, offsets);
    kiln_var coordinate = kiln_add(p, kiln_cast(p, grid, dtype), select_index(c, offsets, 4, axis));
    kiln_var low = kiln_primitive_floor(p, coordinate),
             fraction = kiln_primitive_subtract(p, coordinate, low),
             size = build_dim_scalar(c, dtype, get_axis_size(c, d->x, 2 + axis));
    for (int i = 0; i < 2; i++) {
        kiln_var pixel = apply_with_scalar(c, kiln_add, low, i);
        neighbors[i].is_inside = kiln_primitive_logical_and(
            p, apply_with_scalar(c, kiln_primitive_greater_equal, pixel, 0),
            kiln_primitive_less(p, pixel, size));
        neighbors[i].index =
            kiln_cast(p, build_where(c, neighbors[i].is_inside, pixel, 0), KILN_I64);
        neighbors[i].weight = i ? fraction : build_one_minus(c, fraction);
    }
}

/// Appends an inner axis of `size` to the row-major index `outer`.
static kiln_var append_index(const struct conversion *c, kiln_var outer, kiln_dim size,
                             kiln_var inner) {
    return kiln_add(c->p, kiln_multiply(c->p, outer, build_dim_scalar(c, KILN_I64, size)), inner);
}

/// Returns [batch, output pixels, taps, offset groups, channels per offset group].
static kiln_var sample_input(const struct conversion *c, const struct deformable_convolution *d) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, d->x);
    int spatial_rank = shape.count - 2;
    kiln_var offsets = arrange_by_sample(c, d, d->offsets, spatial_rank), sum = {0};
    kiln_var mask = d->mask.id ? select_index(c, arrange_by_sample(c, d, d->mask, 1), 4, 0)
                               : build_scalar_like(c, offsets, 1);
    struct neighbor neighbors[MAX_SPATIAL_RANK][2];
    for (int axis = 0; axis < spatial_rank; axis++)
        build_axis_neighbors(c, d, offsets, axis, neighbors[axis]);
    kiln_var rows = split_axis(c, move_axis(c, d->x, 1, -1), -1, d->offset_group_count);
    rows = merge_axes(c, rows, 0, spatial_rank + 1);
    for (int corner = 0; corner < 1 << spatial_rank; corner++) {
        kiln_var index = build_iota(c, shape.at[0], 0, 4), weight = mask;
        for (int axis = 0; axis < spatial_rank; axis++) {
            struct neighbor neighbor = neighbors[axis][corner >> axis & 1];
            index = append_index(c, index, shape.at[2 + axis], neighbor.index);
            weight =
                kiln_multiply(p, weight, build_where(c, neighbor.is_inside, neighbor.weight, 0));
        }
        index = append_index(c, index, d->offset_group_count,
                             build_iota(c, d->offset_group_count, 3, 4));
        weight = kiln_expand_dims(p, weight, KILN_DIMS(4));
        // The selection keeps an infinite pixel out of the samples that lie outside the input.
        kiln_var term = build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, weight, 0),
                                    kiln_multiply(p, kiln_gather(p, rows, index, 0), weight), 0);
        sum = corner ? kiln_add(p, sum, term) : term;
    }
    return sum;
}

kiln_var build_deformable_convolution(const struct conversion *c,
                                      const struct deformable_convolution *convolution) {
    int rank = get_var_rank(c, convolution->x);
    check_attributes(convolution, rank - 2);
    kiln_var samples = merge_axes(c, sample_input(c, convolution), 3, 4);
    kiln_var filter =
        kiln_expand_dims(c->p, merge_axes(c, convolution->filter, 2, rank - 1), KILN_DIMS(2));
    kiln_var y = kiln_conv2d(
        c->p, samples, filter,
        &(kiln_conv_options){.groups = convolution->group_count, .data_format = KILN_NHWC});
    kiln_dims shape = compute_output_shape(c, convolution, 1);
    for (int axis = 1; axis < rank; axis++)
        shape.at[axis] = axis < rank - 1 ? shape.at[axis + 1] : get_axis_size(c, filter, 0);
    return move_axis(c, reshape_exact(c, y, shape), -1, 1);
}
