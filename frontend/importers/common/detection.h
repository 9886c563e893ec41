// Non-maximum suppression and region pooling, as all formats need them.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// Selected boxes. Entries that hold no box have the index -1 and the score -inf.
struct box_selection {
    kiln_var indices, scores; ///< i32 and f32.
};

/// Returns both results of the kiln_non_max_suppression whose first result is `indices`.
struct box_selection get_box_selection(const struct conversion *c, kiln_var indices);

/// Returns whether each entry of `selection` holds a box.
kiln_var build_selection_mask(const struct conversion *c, struct box_selection selection);

/// Returns the number of boxes along the last axis of `selection`, as i32.
kiln_var count_selected_boxes(const struct conversion *c, struct box_selection selection);

/// The arguments that ONNX and TensorFlow give kiln_non_max_suppression.
struct suppression_operands {
    kiln_var boxes, scores, iou_threshold, score_threshold, sigma;
    kiln_dim max_count;
};

/// Greedy suppression of boxes that are given by any two opposite corners. A run fails unless
/// `iou_threshold` is in [0, 1].
struct box_selection suppress_unordered_boxes(const struct conversion *c,
                                              struct suppression_operands operands);

/// The detections of each image, as [images, count].
struct detections {
    struct box_selection selection;
    kiln_var classes; ///< i64. Valid in every entry.
};

/// Merges the classes of `selection`, which is [images, classes, count], and keeps the `max_count`
/// best entries of each image. They are sorted by score if `sorts_by_score` is set, and otherwise
/// keep their order.
struct detections merge_classes(const struct conversion *c, struct box_selection selection,
                                kiln_dim max_count, bool sorts_by_score);

/// Returns the coordinates of `detections` as [images, count, 4], with zeros where there is no box.
/// `boxes` is the operand of kiln_non_max_suppression.
kiln_var gather_detected_boxes(const struct conversion *c, kiln_var boxes,
                               struct detections detections);

/// Returns `indices`. A run fails unless each is in [0, the size of axis 0 of `images`).
kiln_var check_image_indices(const struct conversion *c, kiln_var indices, kiln_var images);
