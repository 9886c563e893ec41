// The geometry of a sliding window, which convolutions and pooling share.
#pragma once

#include "ops/op.h"

#define DATA_FORMAT CHOICE("data_format", "NCHW", "NHWC")
#define PADDING_ALGORITHM CHOICE("padding_algorithm", "EXPLICIT", "SAME|SAME_LOWER|VALID")

/// A window along one axis.
struct window {
    dim input_size; ///< The input size.
    int64_t kernel_size, stride, dilation;
    dim padding_before, padding_after; ///< Padding.
    bool allows_empty; ///< Whether the output size may be 0 because the input is too short.
};

/// Returns entry `axis` of list attribute `name`, which has `spatial_rank` positive entries, or is
/// empty to mean all 1.
int64_t lowering_get_positive_entry(const struct lowering *lowering, const char *name, int axis,
                                    int spatial_rank);

/// The dilated kernel size: (kernel_size - 1) * dilation + 1.
dim window_get_dilated_size(const struct window *window);

/// Sets the padding of `window` from list attribute `name` and from padding_algorithm.
void window_set_padding(const struct lowering *lowering, struct window *window, const char *name,
                        int axis, int spatial_rank);

/// Returns the output size. With `ceil_mode`, the last window may extend past the padding, provided
/// that it does not start in it. An empty input axis may give 0.
dim window_get_output_size(struct graph *graph, const struct window *window, bool ceil_mode);

/// Returns operand 0 as [batch, spatial..., channels].
struct node *lowering_get_channels_last_input(const struct lowering *lowering, int spatial_rank);

/// Transposes the channels-last `result` to the instruction's data_format.
struct node *restore_data_format(const struct lowering *lowering, struct node *result);
