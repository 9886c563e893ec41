// Where Winograd's algorithm applies, and the padding that it needs.
#include "base/integer.h"
#include "hlir/view.h"
#include "jit/codegen/contraction/winograd.h"
#include "jit/codegen/contraction/winograd_accuracy.h"
#include "jit/codegen/contraction/winograd_transforms.h"

enum { MIN_CHANNELS = 16 };

/// The padding of a convolution's input.
struct padding {
    struct node *value; ///< Of one element, or NULL if there is no padding.
    dim widths[X + 1][2];
};

/// Returns whether `input` repeats one element, which is the value of `padding` if that has one.
static bool is_padding(const struct node *input, const struct padding *padding) {
    const struct node *source = node_get_source(input);
    return source != input && shape_count_elements(&source->shape) == 1 &&
           (!padding->value || padding->value == source);
}

/// Returns `x` without its padding along `axis`, which it adds to `padding`.
static struct node *strip_padding(struct node *x, int axis, struct padding *padding) {
    if (x->kind != NODE_CONCAT || x->axis != axis)
        return x;
    struct padding extended = *padding;
    struct node *ends[] = {x->operands[0], x->operands[x->operand_count - 1]};
    bool is_padded[2];
    for (int i = 0; i < 2; i++) {
        is_padded[i] = is_padding(ends[i], &extended);
        extended.value = is_padded[i] ? node_get_source(ends[i]) : extended.value;
        extended.widths[axis][i] = is_padded[i] ? ends[i]->shape.dims[axis] : 0;
    }
    if (x->operand_count != 1 + is_padded[0] + is_padded[1])
        return x;
    *padding = extended;
    return x->operands[is_padded[0]];
}

struct node *winograd_pad_input(struct graph *graph, const struct node *convolution) {
    struct node *x = convolution->operands[0];
    struct padding padding = {0};
    for (int axis = Y; axis <= X; axis++)
        x = strip_padding(x, axis, &padding);
    struct node *value = padding.value
                             ? graph_reshape(graph, padding.value, &(struct shape){0})
                             : graph_add_splat(graph, x->dtype, &(struct shape){0}, (scalar){0});
    for (int axis = X; axis >= Y; axis--) {
        dim excess = dim_mod(dim_sub(0, convolution->shape.dims[axis]),
                             convolution->algorithm->winograd_tile);
        x = graph_pad_with(graph, x, axis, padding.widths[axis][0],
                           dim_add(padding.widths[axis][1], excess), value);
    }
    return x;
}

/// Returns the largest constant that `weights` is an elementwise function of, such as the filters
/// before a batch norm's scale; or NULL.
static const struct node *find_stored_weights(const struct node *weights) {
    for (weights = node_get_source(weights); weights->kind == NODE_ELEMENTWISE;) {
        const struct node *largest = weights->operands[0];
        for (int i = 1; i < weights->operand_count; i++)
            if (weights->operands[i]->source_element_count > largest->source_element_count)
                largest = weights->operands[i];
        weights = node_get_source(largest);
    }
    return weights->kind == NODE_CONSTANT && weights->shape.rank > 0 ? weights : NULL;
}

static bool is_zero(scalar element, kiln_dtype dtype) {
    return dtype_is_floating(dtype) ? element.floating == 0 : element.integer == 0;
}

/// Returns whether the guard would recompute every tile, which takes twice as long as the direct
/// kernel alone. Only zeros that follow a non-zero count, since all-zero filters or channels do not
/// affect accuracy.
static bool has_scattered_zeros(const struct node *weights) {
    enum { SAMPLE_COUNT = 16, SAMPLE_LENGTH = 256 }; // Each sample may be a read from a file.
    const struct node *stored = find_stored_weights(weights);
    int64_t count = stored ? shape_count_elements(&stored->shape) : 0, nonzero_count = 0,
            zero_count = 0;
    for (int64_t start = 0; start < count; start += max_i64(count / SAMPLE_COUNT, SAMPLE_LENGTH)) {
        scalar sample[SAMPLE_LENGTH];
        int64_t length = min_i64(count - start, SAMPLE_LENGTH);
        constant_read_elements(stored, start, length, sample);
        for (int64_t i = 1; i < length; i++) {
            if (!is_zero(sample[i - 1], stored->dtype)) {
                nonzero_count++;
                zero_count += is_zero(sample[i], stored->dtype);
            }
        }
    }
    return (double)zero_count > MAX_WINOGRAD_ZERO_FRACTION * (double)nonzero_count;
}

bool winograd_fits_convolution(const struct node *node) {
    const struct access *access = node->access;
    int column_axis = get_column_axis(node);
    index_var_set group_vars = winograd_is_grouped(node) ? INDEX_VAR_BIT(GROUP) : 0;
    if ((column_axis != OUTPUT && !group_vars) || access->reduction_extents.rank != 3 ||
        access->index[0].rank != 4 ||
        dim_get_index_vars(dim_sub(access->index[0].dims[3], access->reduction_vars.dims[2])) !=
            group_vars ||
        shape_get_index_vars(&access->index[1]) != (group_vars | INDEX_VAR_BIT(column_axis) |
                                                    shape_get_index_vars(&access->reduction_vars)))
        return false;
    for (int axis = 1; axis <= 2; axis++) {
        dim pixel_index =
            dim_sub(access->index[0].dims[axis], access->reduction_vars.dims[axis - 1]);
        if (access->reduction_extents.dims[axis - 1] != WINOGRAD_TAPS ||
            !dim_has_kind(pixel_index, DIM_INDEX))
            return false;
    }
    return access->reduction_extents.dims[2] >= MIN_CHANNELS &&
           node->shape.dims[column_axis] >= MIN_CHANNELS;
}

bool winograd_is_applicable(const struct contraction_algorithm *algorithm,
                            const struct selection_options *options,
                            const struct node *contraction) {
    (void)algorithm, (void)options;
    return node_is_weighted_gemm(contraction) && winograd_fits_convolution(contraction) &&
           !has_scattered_zeros(contraction->operands[1]);
}
