// Convolutions, as contractions over channels-last data.
#include "ops/convolution.h"
#include "base/text.h"
#include "ops/layout.h"

#include <inttypes.h>

/// A contraction under construction: the spatial axes are set up, and the channel axes are not yet.
struct convolution_builder {
    struct graph *graph;
    struct node *x; ///< Padded.
    struct shape shape;
    struct shape kernel_index; ///< The reduction variable of each spatial axis.
    struct access access;
};

static struct convolution_builder begin_convolution(struct graph *graph, struct node *x,
                                                    const struct window *windows,
                                                    int spatial_rank) {
    struct convolution_builder builder = {graph, x, {1, {x->shape.dims[0]}}};
    shape_append(&builder.access.index[0],
                 dim_make_index_var(graph->dim_pool, 0, x->shape.dims[0]));
    for (int i = 0; i < spatial_rank; i++) {
        const struct window *window = &windows[i];
        dim output_size = window_get_output_size(graph, window, false);
        dim kernel_offset = access_add_reduction_var(graph, &builder.access, window->kernel_size,
                                                     window->kernel_size);
        dim start =
            dim_mul(dim_make_index_var(graph->dim_pool, 1 + i, output_size), window->stride);
        shape_append(&builder.shape, output_size);
        shape_append(&builder.kernel_index, kernel_offset);
        shape_append(&builder.access.index[0],
                     dim_add(start, dim_mul(kernel_offset, window->dilation)));
    }
    for (int i = spatial_rank - 1; i >= 0; i--)
        builder.x = graph_pad(graph, builder.x, 1 + i, windows[i].padding_before,
                              windows[i].padding_after, (scalar){0});
    return builder;
}

/// Appends an axis of `size` to the result, and returns its index variable.
static dim add_axis(struct convolution_builder *builder, dim size) {
    shape_append(&builder->shape, size);
    return dim_make_index_var(builder->graph->dim_pool, builder->shape.rank - 1, size);
}

/// Contracts input channel `channel` with `filter` at the index [leading_index...,
/// kernel_index...].
static struct node *finish_convolution(struct convolution_builder *builder, struct node *filter,
                                       dim channel, struct shape leading_index) {
    shape_append(&builder->access.index[0], channel);
    builder->access.index[1] = leading_index;
    for (int i = 0; i < builder->kernel_index.rank; i++)
        shape_append(&builder->access.index[1], builder->kernel_index.dims[i]);
    return graph_contract(builder->graph, builder->x, filter, &builder->shape, &builder->access);
}

static struct node *build_depthwise(struct convolution_builder *builder, struct node *filter,
                                    int64_t groups) {
    dim output_channels = filter->shape.dims[0], multiplier = dim_div(output_channels, groups);
    if (multiplier != 1) {
        struct shape repeated_shape = builder->x->shape;
        int last = repeated_shape.rank - 1;
        repeated_shape.dims[last] = output_channels;
        struct shape index = shape_make_identity_index(builder->graph->dim_pool, &repeated_shape);
        index.dims[last] = dim_div(index.dims[last], multiplier);
        builder->x = graph_add_view(builder->graph, builder->x, &repeated_shape, &index);
    }
    dim channel = add_axis(builder, output_channels);
    return finish_convolution(builder, filter, channel, (struct shape){2, {channel, 0}});
}

static struct node *build_grouped(struct convolution_builder *builder, struct node *filter,
                                  int64_t groups) {
    dim output_channels = filter->shape.dims[0], channels_per_group = filter->shape.dims[1];
    dim input_channel = access_add_reduction_var(builder->graph, &builder->access,
                                                 channels_per_group, channels_per_group);
    if (groups == 1)
        return finish_convolution(
            builder, filter, input_channel,
            (struct shape){2, {add_axis(builder, output_channels), input_channel}});

    struct shape result_shape = builder->shape,
                 grouped_filter_shape = {2, {groups, dim_div(output_channels, groups)}};
    shape_append(&result_shape, output_channels);
    for (int axis = 1; axis < filter->shape.rank; axis++)
        shape_append(&grouped_filter_shape, filter->shape.dims[axis]);
    dim group = add_axis(builder, groups),
        output_channel = add_axis(builder, grouped_filter_shape.dims[1]);
    struct node *output_by_group =
        finish_convolution(builder, graph_reshape(builder->graph, filter, &grouped_filter_shape),
                           dim_add(dim_mul(group, channels_per_group), input_channel),
                           (struct shape){3, {group, output_channel, input_channel}});
    return graph_reshape(builder->graph, output_by_group, &result_shape);
}

struct node *compose_convolution(struct graph *graph, struct node *x, struct node *filter,
                                 const struct window *windows, int64_t groups) {
    int spatial_rank = x->shape.rank - 2;
    graph_add_check(graph, SIZES_EQUAL, x->shape.dims[spatial_rank + 1],
                    dim_mul(filter->shape.dims[1], groups),
                    "the input's channel count must equal filter.shape[1] * groups");
    graph_add_check(graph, SIZES_EQUAL, dim_mod(filter->shape.dims[0], groups), 0,
                    "filter.shape[0] % groups must be 0");
    struct convolution_builder builder = begin_convolution(graph, x, windows, spatial_rank);
    return groups > 1 && filter->shape.dims[1] == 1 ? build_depthwise(&builder, filter, groups)
                                                    : build_grouped(&builder, filter, groups);
}

static int64_t get_group_count(const struct lowering *l, dim channels, dim channels_per_group) {
    int64_t groups = lowering_get_integer(l, "groups");
    REQUIRE(groups >= 0, "groups is %" PRId64 ", but cannot be negative", groups);
    if (groups > 0)
        return groups;
    dim quotient = dim_div(channels, channels_per_group);
    return dim_is_constant(quotient) && quotient > 0 ? quotient : 1;
}

void read_convolution_windows(const struct lowering *l, const struct node *x,
                              const struct node *filter, struct window *windows) {
    int spatial_rank = x->shape.rank - 2;
    require_rank(filter, spatial_rank + 2, "the filter");
    for (int i = 0; i < spatial_rank; i++) {
        windows[i] = (struct window){
            x->shape.dims[1 + i],
            require_constant_dim(filter->shape.dims[2 + i], "the filter's spatial size"),
            lowering_get_positive_entry(l, "stride", i, spatial_rank),
            lowering_get_positive_entry(l, "dilation", i, spatial_rank)};
        REQUIRE(windows[i].kernel_size > 0, "filter.shape[%d] is %" PRId64 ", but must be positive",
                2 + i, windows[i].kernel_size);
        window_set_padding(l, &windows[i], "padding", i, spatial_rank);
    }
}

static struct node *lower_conv(const struct lowering *l) {
    struct node *x = lowering_get_channels_last_input(l, l->op->variant), *filter = l->operands[1];
    struct window windows[MAX_RANK];
    read_convolution_windows(l, x, filter, windows);
    int64_t groups = get_group_count(l, x->shape.dims[x->shape.rank - 1], filter->shape.dims[1]);
    return restore_data_format(l, compose_convolution(l->graph, x, filter, windows, groups));
}

static struct node *lower_depthwise(const struct lowering *l) {
    struct node *x = lowering_get_channels_last_input(l, 2), *filter = l->operands[1];
    struct window windows[MAX_RANK];
    read_convolution_windows(l, x, filter, windows);
    struct shape shape = filter->shape;
    int64_t channels = require_constant_dim(shape.dims[0], "filter.shape[0]");
    REQUIRE(channels > 0,
            "filter.shape[0], the channel count, is %" PRId64 ", but must be positive", channels);
    shape.dims[0] = dim_mul(channels, shape.dims[1]);
    shape.dims[1] = 1;
    return restore_data_format(l, compose_convolution(l->graph, x,
                                                      graph_reshape(l->graph, filter, &shape),
                                                      windows, channels));
}

static struct node *lower_blocked(const struct lowering *l) {
    struct node *x = l->operands[0], *filter = l->operands[1];
    require_rank(x, 5, "the input");
    require_rank(filter, 6, "the filter");
    int64_t block_sizes[] = {x->shape.dims[4], filter->shape.dims[4], filter->shape.dims[5]};
    static const char *const names[] = {"x.shape[4]", "filter.shape[4]", "filter.shape[5]"};
    for (int i = 0; i < COUNT_OF(block_sizes); i++)
        REQUIRE(require_constant_dim(block_sizes[i], names[i]) > 0,
                "the channel block size %s is %" PRId64 ", but must be positive", names[i],
                block_sizes[i]);
    x = transform_layout(l->graph, x, scratch_format("NCHW%" PRId64 "c", block_sizes[0]), "NHWC");
    filter = transform_layout(
        l->graph, filter,
        scratch_format("OIHW%" PRId64 "i%" PRId64 "o", block_sizes[1], block_sizes[2]), "OIHW");
    struct window windows[MAX_RANK];
    read_convolution_windows(l, x, filter, windows);
    struct node *y = compose_convolution(
        l->graph, x, filter, windows, get_group_count(l, x->shape.dims[3], filter->shape.dims[1]));
    return transform_layout(l->graph, y, "NHWC",
                            scratch_format("NCHW%" PRId64 "c", block_sizes[2]));
}

const struct op convolution_ops[] = {
    {"conv1d", 2, NUMERIC_TYPES, lower_conv, 1, ATTRIBUTES(WINDOW, GROUPS, DATA_FORMAT)},
    {"conv2d", 2, NUMERIC_TYPES, lower_conv, 2, ATTRIBUTES(WINDOW, GROUPS, DATA_FORMAT)},
    {"conv3d", 2, NUMERIC_TYPES, lower_conv, 3, ATTRIBUTES(WINDOW, GROUPS, DATA_FORMAT)},
    {"depthwise_conv2d", 2, NUMERIC_TYPES, lower_depthwise, ATTRIBUTES(WINDOW, DATA_FORMAT)},
    {"conv2d_nchwc", 2, NUMERIC_TYPES, lower_blocked, ATTRIBUTES(WINDOW, GROUPS)},
    {0},
};
