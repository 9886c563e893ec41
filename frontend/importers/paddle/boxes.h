// Box arithmetic that Paddle's detection ops share. A point is (x, y) along the last axis, and a
// box is its low and its high corner. `pixel_offset` is 1 if a box includes its high corner, else
// 0.
#pragma once

#include "frontend/importers/paddle/convert.h"

/// A box as two points.
struct centered_boxes {
    kiln_var center, size;
};

struct centered_boxes compute_box_centers(const struct conversion *c, kiln_var boxes,
                                          int pixel_offset);

/// Moves `priors` by the first half of `deltas`, in units of their size, and scales them by the
/// exponential of the second half, which is limited to `max_log_scale`.
kiln_var decode_boxes(const struct conversion *c, kiln_var priors, kiln_var deltas,
                      int pixel_offset, double max_log_scale);

/// Returns the (width, height) of `images`, whose rows start with (height, width), as [images, 1,
/// 2].
kiln_var get_image_sizes(const struct conversion *c, kiln_var images);

/// Clamps both corners of `boxes` to an image of `image_size`.
kiln_var clip_boxes(const struct conversion *c, kiln_var boxes, kiln_var image_size,
                    int pixel_offset);

/// A run fails unless the first axis of `x` has size 1. For an op that would otherwise need a LoD
/// to assign boxes to images.
void require_single_image(const struct conversion *c, kiln_var x);
