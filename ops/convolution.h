// Code shared by regular and transposed convolutions.
#pragma once

#include "ops/window.h"

#define WINDOW                                                                                     \
    OPTIONAL_INTS("stride"), OPTIONAL_INTS("padding"), OPTIONAL_INTS("dilation"), PADDING_ALGORITHM
#define GROUPS OPTIONAL("groups", INT, .integer = 0)

/// Fills `windows`, one per spatial axis, from the WINDOW attributes. `x` is channels-last.
void read_convolution_windows(const struct lowering *lowering, const struct node *x,
                              const struct node *filter, struct window *windows);

/// Convolves the channels-last `x` with `filter`, which is [output channels, input channels /
/// groups, kernel sizes...].
struct node *compose_convolution(struct graph *graph, struct node *x, struct node *filter,
                                 const struct window *windows, int64_t groups);
