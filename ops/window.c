#include "ops/window.h"

#include "kiln/ops.h"

#include <inttypes.h>

int64_t lowering_get_positive_entry(const struct lowering *l, const char *name, int axis,
                                    int spatial_rank) {
    kiln_ints list = lowering_get_attribute(l, name)->as.ints;
    if (list.count == 0)
        return 1;
    REQUIRE(list.count == spatial_rank, "%s has length %d, but must be empty or have length %d",
            name, list.count, spatial_rank);
    REQUIRE(require_constant_dim(list.at[axis], name) > 0,
            "%s[%d] is %" PRId64 ", but must be positive", name, axis, list.at[axis]);
    return list.at[axis];
}

dim window_get_dilated_size(const struct window *window) {
    return dim_add(dim_mul(window->kernel_size - 1, window->dilation), 1);
}

static void pad_to_same_size(struct window *window, bool is_extra_before) {
    // `covered` is the number of input elements from the start of the last window.
    dim covered = dim_add(dim_mod(dim_sub(window->input_size, 1), window->stride), 1);
    dim total = dim_max(dim_sub(window_get_dilated_size(window), covered), 0),
        half = dim_div(total, 2);
    dim larger_half = dim_max(dim_sub(total, half), 0);
    window->padding_before = is_extra_before ? larger_half : half;
    window->padding_after = is_extra_before ? half : larger_half;
}

void window_set_padding(const struct lowering *l, struct window *window, const char *name, int axis,
                        int spatial_rank) {
    static const char rule[] = "padding cannot be negative";
    kiln_ints list = lowering_get_attribute(l, name)->as.ints;
    int algorithm = lowering_get_choice(l, "padding_algorithm");
    if (algorithm != KILN_PADDING_EXPLICIT) {
        REQUIRE(list.count == 0, "%s is %s, but must be empty when padding_algorithm is %s", name,
                dims_format(list.at, list.count),
                lowering_get_attribute(l, "padding_algorithm")->as.string);
        window->allows_empty = true;
        if (algorithm != KILN_PADDING_VALID)
            pad_to_same_size(window, algorithm == KILN_PADDING_SAME_LOWER);
    } else if (list.count > 0) {
        REQUIRE(list.count == spatial_rank || list.count == 2 * spatial_rank,
                "%s has length %d, but must have length 0, %d or %d", name, list.count,
                spatial_rank, 2 * spatial_rank);
        window->padding_before = require_non_negative_size(l->graph, list.at[axis], rule);
        window->padding_after =
            require_non_negative_size(l->graph, list.at[list.count - spatial_rank + axis], rule);
    }
}

dim window_get_output_size(struct graph *graph, const struct window *window, bool ceil_mode) {
    dim input_end = dim_add(window->input_size, window->padding_before);
    dim padded = dim_add(input_end, window->padding_after);
    dim overhang = ceil_mode ? window->stride - 1 : 0;
    dim allowed_deficit = window->allows_empty ? dim_sub(dim_mul(window->stride, 2), 1) : overhang;
    dim required =
        dim_mul(window_get_dilated_size(window), dim_min(window->input_size, 1)); // Empty is valid.
    graph_add_check(graph, SIZE_AT_MOST, required, dim_add(padded, allowed_deficit),
                    "the window must fit in the padded input");
    dim output_size =
        dim_add(dim_div(dim_add(dim_sub(padded, window_get_dilated_size(window)), overhang),
                        window->stride),
                1);
    if (ceil_mode)
        output_size = dim_min(output_size, dim_ceil_div(input_end, window->stride));
    return dim_max(output_size, 0);
}

struct node *lowering_get_channels_last_input(const struct lowering *l, int spatial_rank) {
    struct node *x = l->operands[0];
    require_rank(x, spatial_rank + 2, "the input");
    return lowering_get_choice(l, "data_format") == KILN_NHWC
               ? x
               : graph_move_axis(l->graph, x, 1, spatial_rank + 1);
}

struct node *restore_data_format(const struct lowering *l, struct node *result) {
    if (lowering_get_choice(l, "data_format") == KILN_NHWC)
        return result;
    return graph_move_axis(l->graph, result, result->shape.rank - 1, 1);
}
