// Transposed convolution by polyphase decomposition. The outputs whose indices are equal modulo the
// stride form a phase, and each phase is a regular convolution with a subset of the filter's taps.
// No inserted zeros are multiplied.
#include "ops/convolution.h"

#include "base/error.h"
#include "hlir/view.h"
#include "kiln/ops.h"
#include "ops/compose.h"

#include <inttypes.h>

enum { MAX_PHASES = 256, MAX_NARROW_CHANNELS = 8 };

struct transposed_convolution {
    struct graph *graph;
    struct node *x;
    int spatial_rank;
    int64_t groups;
    struct window windows[MAX_RANK];
    dim phase_sizes[MAX_RANK]; ///< The output size of one phase.
};

/// Converts `filter` from [C_in, C_out / groups, taps...] to [C_out, C_in / groups, taps...].
static struct node *swap_channels(struct graph *graph, struct node *filter, int64_t groups) {
    const struct shape *filter_shape = &filter->shape;
    dim channels_per_group = dim_div(filter_shape->dims[0], groups);
    struct shape split = {2, {groups, channels_per_group}},
                 shape = {2, {dim_mul(groups, filter_shape->dims[1]), channels_per_group}};
    append_axes(&split, filter_shape, 1, filter_shape->rank);
    append_axes(&shape, filter_shape, 2, filter_shape->rank);
    return graph_reshape(graph, graph_move_axis(graph, graph_reshape(graph, filter, &split), 2, 1),
                         &shape);
}

/// Returns the regular window of `phase` along `axis`. It uses the filter's taps `*last_tap`,
/// `*last_tap - *tap_step` and so on.
static struct window get_phase_window(const struct transposed_convolution *t, int axis,
                                      int64_t phase, int64_t *last_tap, int64_t *tap_step) {
    const struct window *full_window = &t->windows[axis];
    struct window window = {full_window->input_size, 0, 1, 1};
    for (*tap_step = 1; *tap_step * full_window->dilation % full_window->stride != 0; ++*tap_step)
        continue;
    for (int64_t tap = 0; tap < *tap_step && tap < full_window->kernel_size; tap++) {
        if (tap * full_window->dilation % full_window->stride != phase)
            continue;
        window.kernel_size = (full_window->kernel_size - 1 - tap) / *tap_step + 1;
        window.dilation = *tap_step * full_window->dilation / full_window->stride;
        *last_tap = tap + (window.kernel_size - 1) * *tap_step;
        window.padding_before = *last_tap * full_window->dilation / full_window->stride;
        window.padding_after = dim_sub(dim_sub(t->phase_sizes[axis], full_window->input_size),
                                       tap * full_window->dilation / full_window->stride);
    }
    return window;
}

/// Interleaves the phases of the axes from `axis` on. `windows` is already set for the earlier
/// axes.
static struct node *interleave_phases(const struct transposed_convolution *t, struct node *filter,
                                      struct window *windows, int axis) {
    struct graph *graph = t->graph;
    struct shape shape = t->x->shape;
    shape.dims[t->spatial_rank + 1] = filter->shape.dims[0];
    for (int i = 0; i < t->spatial_rank; i++)
        shape.dims[1 + i] = dim_mul(t->phase_sizes[i], i < axis ? 1 : t->windows[i].stride);
    if (axis > 0 && windows[axis - 1].kernel_size == 0)
        return graph_add_splat(graph, t->x->dtype, &shape, (scalar){0});
    if (axis == t->spatial_rank)
        return conform_to_shape(
            graph, compose_convolution(graph, t->x, filter, windows, t->groups), &shape,
            "each phase of a transposed convolution must have its computed output size");
    struct node *phases[MAX_PHASES];
    for (int phase = 0; phase < t->windows[axis].stride; phase++) {
        int64_t last_tap = 0, tap_step = 1;
        windows[axis] = get_phase_window(t, axis, phase, &last_tap, &tap_step);
        phases[phase] = interleave_phases(
            t, graph_slice(graph, filter, 2 + axis, last_tap, -tap_step, windows[axis].kernel_size),
            windows, axis + 1);
    }
    return graph_reshape(
        graph, compose_stack(graph, phases, (int)t->windows[axis].stride, 2 + axis), &shape);
}

static bool has_equal_phases(const struct transposed_convolution *t) {
    bool equal = t->groups == 1;
    for (int i = 0; i < t->spatial_rank; i++)
        equal &=
            t->windows[i].dilation == 1 && t->windows[i].kernel_size % t->windows[i].stride == 0;
    return equal;
}

/// Computes equal phases as one contraction, of shape [batch, (index, phase)..., output channels].
static struct node *contract_all_phases(const struct transposed_convolution *t,
                                        struct node *filter) {
    struct graph *graph = t->graph;
    struct node *x = t->x;
    struct shape shape = {1, {x->shape.dims[0]}}, result_shape = shape,
                 filter_shape = shape_from_dims(filter->shape.dims, 2);
    struct access access = {
        .index = {{1, {dim_make_index_var(graph->dim_pool, 0, shape.dims[0])}}, {2}}};
    for (int i = 0; i < t->spatial_rank; i++) {
        int64_t stride = t->windows[i].stride, taps = t->windows[i].kernel_size / stride;
        dim tap = access_add_reduction_var(graph, &access, taps, taps);
        x = graph_pad(graph, x, 1 + i, taps - 1,
                      dim_sub(t->phase_sizes[i], t->windows[i].input_size), (scalar){0});
        shape_append(
            &access.index[0],
            dim_add(dim_make_index_var(graph->dim_pool, shape.rank, t->phase_sizes[i]), tap));
        append_axes(
            &access.index[1],
            &(struct shape){2, {tap, dim_make_index_var(graph->dim_pool, shape.rank + 1, stride)}},
            0, 2);
        append_axes(&shape, &(struct shape){2, {t->phase_sizes[i], stride}}, 0, 2);
        append_axes(&filter_shape, &(struct shape){2, {taps, stride}}, 0, 2);
        shape_append(&result_shape, dim_mul(t->phase_sizes[i], stride));
    }
    filter = graph_reshape(graph, filter, &filter_shape);
    for (int i = 0; i < t->spatial_rank; i++)
        filter = compose_flip(graph, filter, 2 + 2 * i);
    access.index[1].dims[0] = dim_make_index_var(graph->dim_pool, shape.rank, filter_shape.dims[0]);
    access.index[1].dims[1] =
        access_add_reduction_var(graph, &access, filter_shape.dims[1], filter_shape.dims[1]);
    shape_append(&access.index[0], access.index[1].dims[1]);
    shape_append(&shape, filter_shape.dims[0]);
    shape_append(&result_shape, filter_shape.dims[0]);
    return graph_reshape(graph, graph_contract(graph, x, filter, &shape, &access), &result_shape);
}

/// Few output channels would leave most vector lanes idle, so this folds the phases into the
/// channels: a regular convolution, followed by depth-to-space.
static struct node *convolve_phases_as_channels(const struct transposed_convolution *t,
                                                struct node *filter) {
    struct graph *graph = t->graph;
    const dim *filter_sizes = filter->shape.dims;
    const struct window *vertical = &t->windows[0], *horizontal = &t->windows[1];
    struct window windows[2];
    for (int i = 0; i < 2; i++) {
        int64_t taps = t->windows[i].kernel_size / t->windows[i].stride;
        windows[i] = (struct window){t->windows[i].input_size,
                                     taps,
                                     1,
                                     1,
                                     taps - 1,
                                     dim_sub(t->phase_sizes[i], t->windows[i].input_size)};
    }
    filter = graph_reshape(
        graph, filter,
        &(struct shape){6,
                        {filter_sizes[0], filter_sizes[1], windows[0].kernel_size, vertical->stride,
                         windows[1].kernel_size, horizontal->stride}});
    filter = graph_transpose(graph, compose_flip(graph, compose_flip(graph, filter, 2), 4),
                             (int[]){3, 5, 0, 1, 2, 4});
    filter =
        graph_reshape(graph, filter,
                      &(struct shape){4,
                                      {shape_get_product(&filter->shape, 0, 3), filter_sizes[1],
                                       windows[0].kernel_size, windows[1].kernel_size}});
    struct node *convolved = compose_convolution(graph, t->x, filter, windows, 1);
    const dim *sizes = convolved->shape.dims;
    struct node *split =
        graph_reshape(graph, convolved,
                      &(struct shape){6,
                                      {sizes[0], sizes[1], sizes[2], vertical->stride,
                                       horizontal->stride, filter_sizes[0]}});
    return graph_reshape(graph, graph_move_axis(graph, split, 3, 2),
                         &(struct shape){4,
                                         {sizes[0], dim_mul(sizes[1], vertical->stride),
                                          dim_mul(sizes[2], horizontal->stride), filter_sizes[0]}});
}

static struct node *build_uncropped_output(const struct transposed_convolution *t,
                                           struct node *filter) {
    if (!has_equal_phases(t))
        return interleave_phases(t, filter, (struct window[MAX_RANK]){0}, 0);
    if (t->spatial_rank == 2 && dim_get_upper_bound(filter->shape.dims[0]) <= MAX_NARROW_CHANNELS)
        return convolve_phases_as_channels(t, filter);
    return contract_all_phases(t, filter);
}

/// The output size along `axis`, before the padding is cropped.
static dim get_uncropped_size(const struct lowering *l, const struct window *window, int axis) {
    kiln_ints output_padding = lowering_get_attribute(l, "output_padding")->as.ints;
    REQUIRE(output_padding.count == 0 || output_padding.count == l->op->variant,
            "output_padding has length %d, but must be empty or have length %d",
            output_padding.count, l->op->variant);
    dim size = dim_add(dim_mul(dim_sub(window->input_size, 1), window->stride),
                       window_get_dilated_size(window));
    return dim_add(size, output_padding.count
                             ? require_non_negative_size(l->graph, output_padding.at[axis],
                                                         "output_padding cannot be negative")
                             : 0);
}

static struct node *lower_transposed(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct transposed_convolution t = {graph, lowering_get_channels_last_input(l, l->op->variant),
                                       l->op->variant, lowering_get_integer(l, "groups")};
    struct node *filter = l->operands[1];
    REQUIRE(t.groups >= 0, "groups is %" PRId64 ", but cannot be negative", t.groups);
    REQUIRE(lowering_get_choice(l, "padding_algorithm") == KILN_PADDING_EXPLICIT,
            "padding_algorithm is %s, but must be EXPLICIT",
            lowering_get_attribute(l, "padding_algorithm")->as.string);
    t.groups += t.groups == 0;
    read_convolution_windows(l, t.x, filter, t.windows);
    graph_add_check(graph, SIZES_EQUAL, t.x->shape.dims[t.spatial_rank + 1], filter->shape.dims[0],
                    "the input's channel count must equal filter.shape[0]");
    graph_add_check(graph, SIZES_EQUAL, dim_mod(filter->shape.dims[0], t.groups), 0,
                    "filter.shape[0] % groups must be 0");
    dim sizes[MAX_RANK], phase_count = 1;
    for (int i = 0; i < t.spatial_rank; i++) {
        dim uncropped_size = get_uncropped_size(l, &t.windows[i], i);
        t.phase_sizes[i] = dim_max(dim_ceil_div(uncropped_size, t.windows[i].stride), 0);
        sizes[i] = require_non_negative_size(
            graph,
            dim_sub(uncropped_size,
                    dim_add(t.windows[i].padding_before, t.windows[i].padding_after)),
            "the output size after padding is cropped cannot be negative");
        phase_count = dim_mul(phase_count, t.windows[i].stride);
    }
    if (phase_count > MAX_PHASES && !has_equal_phases(&t))
        fail(KILN_UNSUPPORTED, "the product of stride is %" PRId64 ", above the limit of %d",
             phase_count, MAX_PHASES);
    struct node *y = build_uncropped_output(&t, swap_channels(graph, filter, t.groups));
    for (int i = 0; i < t.spatial_rank; i++)
        y = graph_slice(graph, y, 1 + i, t.windows[i].padding_before, 1, sizes[i]);
    return restore_data_format(l, y);
}

#define TRANSPOSED ATTRIBUTES(WINDOW, GROUPS, DATA_FORMAT, OPTIONAL_INTS("output_padding"))

const struct op transposed_convolution_ops[] = {
    {"conv2d_transpose", 2, NUMERIC_TYPES, lower_transposed, 2, TRANSPOSED},
    {"conv3d_transpose", 2, NUMERIC_TYPES, lower_transposed, 3, TRANSPOSED},
    {0},
};
