// Convolution and pooling for any supported spatial rank, and their padding.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

enum { MAX_SPATIAL_RANK = 3 };

kiln_var build_convolution(const struct conversion *c, kiln_var x, kiln_var filter,
                           const kiln_conv_options *options);
kiln_var build_pooling(const struct conversion *c, kiln_var x, const kiln_pool_options *options);

/// `options` must have a stride and a dilation for every spatial axis. If `output_sizes` is not
/// empty, the padding is derived from it, and divided as by split_padding.
kiln_var build_transposed_convolution(const struct conversion *c, kiln_var x, kiln_var filter,
                                      kiln_conv_options options, kiln_dims output_padding,
                                      kiln_dims output_sizes);

/// Returns the total padding for which an axis of `size` has ceil(size / stride) windows.
kiln_dim compute_same_padding(const struct conversion *c, kiln_dim size, kiln_dim window_extent,
                              kiln_dim stride);

/// Divides `total` between `*before` and `*after`. If it is odd, the extra element goes after for
/// KILN_PADDING_SAME, and otherwise before.
void split_padding(const struct conversion *c, kiln_dim total, kiln_padding_algorithm algorithm,
                   kiln_dim *before, kiln_dim *after);

/// Col2im: adds each window of `columns`, which is [batch, channels * window elements, windows], to
/// its position in an image. `options` must have a stride, a dilation and both paddings for every
/// spatial axis.
kiln_var sum_windows(const struct conversion *c, kiln_var columns, kiln_dims image_sizes,
                     kiln_dims window_sizes, const kiln_conv_options *options);
