// Pooling, as a reduction whose windows are clipped at the input's border.
#include "kiln/ops.h"
#include "ops/window.h"

/// The pooling window along one axis, as expressions of the output index.
struct pooling_window {
    dim output_size;
    dim start, length, max_length;
    dim divisor; ///< For average pooling.
};

static struct pooling_window get_adaptive_window(struct graph *graph, int axis, dim size,
                                                 dim output_size) {
    dim output_index = dim_make_index_var(graph->dim_pool, axis, output_size);
    dim start = dim_div(dim_mul(output_index, size), output_size);
    dim length = dim_sub(dim_ceil_div(dim_mul(dim_add(output_index, 1), size), output_size), start);
    return (struct pooling_window){
        output_size, start, length,
        dim_get_index_vars(length) ? dim_add(dim_div(size, output_size), 2) : length, length};
}

static struct pooling_window get_sliding_window(const struct lowering *l, int axis, int i,
                                                int spatial_rank) {
    struct window window = {l->operands[0]->shape.dims[axis],
                            lowering_get_positive_entry(l, "kernel_size", i, spatial_rank),
                            lowering_get_positive_entry(l, "stride_size", i, spatial_rank), 1};
    window_set_padding(l, &window, "padding_size", i, spatial_rank);
    graph_add_check(l->graph, SIZE_AT_MOST, dim_max(window.padding_before, window.padding_after),
                    window.kernel_size - 1, "padding_size must be at most kernel_size - 1");
    bool ceil_mode = lowering_get_attribute(l, "ceil_mode")->as.boolean;
    dim output_size = window_get_output_size(l->graph, &window, ceil_mode);
    dim start =
        dim_sub(dim_mul(dim_make_index_var(l->graph->dim_pool, axis, output_size), window.stride),
                window.padding_before);
    dim clipped_start = dim_max(start, 0), end = dim_add(start, window.kernel_size);
    if (ceil_mode || window.padding_after != 0)
        end = dim_min(end, window.input_size);
    dim length = dim_sub(end, clipped_start);
    if (!dim_get_index_vars(length))
        length = dim_max(length, 0);
    return (struct pooling_window){
        output_size, clipped_start, length, window.kernel_size,
        lowering_get_attribute(l, "exclusive")->as.boolean ? length : window.kernel_size};
}

static struct pooling_window get_pooling_window(const struct lowering *l, int axis, int i,
                                                int spatial_rank) {
    dim size = l->operands[0]->shape.dims[axis];
    if (lowering_get_attribute(l, "global_pooling")->as.boolean)
        return get_adaptive_window(l->graph, axis, size, 1);
    REQUIRE(lowering_get_attribute(l, "kernel_size")->as.ints.count == spatial_rank,
            "kernel_size has length %d, but must have length %d",
            lowering_get_attribute(l, "kernel_size")->as.ints.count, spatial_rank);
    if (!lowering_get_attribute(l, "adaptive")->as.boolean)
        return get_sliding_window(l, axis, i, spatial_rank);
    return get_adaptive_window(
        l->graph, axis, size,
        lowering_get_shape(l, "kernel_size", "an entry of kernel_size cannot be negative").dims[i]);
}

static struct node *lower_pool(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0];
    int spatial_rank = l->op->variant,
        first_axis = lowering_get_choice(l, "data_format") == KILN_NHWC ? 1 : 2;
    bool is_average = lowering_get_choice(l, "pool_type") == KILN_POOL_AVG;
    require_rank(x, spatial_rank + 2, "the input");
    REQUIRE(!is_average || dtype_is_in(x->dtype, FLOAT_TYPES),
            "x is %s, but pool_type avg requires f32 or f64: use cast", kiln_dtype_name(x->dtype));

    struct shape shape = x->shape;
    struct access access = {.index = {shape_make_identity_index(graph->dim_pool, &shape)}};
    dim divisor = 1;
    for (int i = 0; i < spatial_rank; i++) {
        struct pooling_window window = get_pooling_window(l, first_axis + i, i, spatial_rank);
        shape.dims[first_axis + i] = window.output_size;
        access.index[0].dims[first_axis + i] =
            dim_add(window.start,
                    access_add_reduction_var(graph, &access, window.length, window.max_length));
        divisor = dim_mul(divisor, window.divisor);
    }
    struct node *pooled =
        graph_reduce(graph, is_average ? ELEMENTWISE_ADD : ELEMENTWISE_MAX, x, &shape, &access);
    return is_average ? graph_add_binary(graph, ELEMENTWISE_DIV, pooled,
                                         graph_add_index(graph, x->dtype, &shape, divisor))
                      : pooled;
}

#define POOLING                                                                                    \
    ATTRIBUTES(CHOICE("pool_type", "max", "avg"), OPTIONAL_INTS("kernel_size"),                    \
               OPTIONAL_INTS("stride_size"), OPTIONAL_INTS("padding_size"), PADDING_ALGORITHM,     \
               OPTIONAL("ceil_mode", BOOL, .boolean = false),                                      \
               OPTIONAL("exclusive", BOOL, .boolean = true),                                       \
               OPTIONAL("global_pooling", BOOL, .boolean = false),                                 \
               OPTIONAL("adaptive", BOOL, .boolean = false), DATA_FORMAT)

const struct op pooling_ops[] = {
    {"pool1d", 1, ORDERED_TYPES, lower_pool, 1, POOLING},
    {"pool2d", 1, ORDERED_TYPES, lower_pool, 2, POOLING},
    {"pool3d", 1, ORDERED_TYPES, lower_pool, 3, POOLING},
    {0},
};
