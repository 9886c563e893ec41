#include "frontend/importers/common/detection.h"

struct box_selection get_box_selection(const struct conversion *c, kiln_var indices) {
    import_check_builder(c->import);
    return (struct box_selection){indices, kiln_result(c->p, indices, 1)};
}

kiln_var build_selection_mask(const struct conversion *c, struct box_selection selection) {
    return apply_with_scalar(c, kiln_primitive_greater_equal, selection.indices, 0);
}

kiln_var count_selected_boxes(const struct conversion *c, struct box_selection selection) {
    kiln_var ones = kiln_cast(c->p, build_selection_mask(c, selection), KILN_I32);
    return kiln_reduce_sum(c->p, ones, KILN_DIMS(-1), false);
}

struct box_selection suppress_unordered_boxes(const struct conversion *c,
                                              struct suppression_operands operands) {
    kiln_program *p = c->p;
    kiln_var threshold = operands.iou_threshold;
    kiln_assert_all(p, kiln_primitive_equal(p, kiln_clip(p, threshold, 0, 1), threshold),
                    "iou_threshold must be in [0, 1]");
    return get_box_selection(c, kiln_non_max_suppression(p, operands.boxes, operands.scores,
                                                         threshold, operands.score_threshold,
                                                         operands.sigma, operands.max_count, -1,
                                                         "greedy", "unordered", 1));
}

struct detections merge_classes(const struct conversion *c, struct box_selection selection,
                                kiln_dim max_count, bool sorts_by_score) {
    kiln_program *p = c->p;
    kiln_dims shape = get_shape_of_rank(c, selection.scores, 3);
    kiln_dim count = kiln_dim_min(p, max_count, multiply_dims(c, shape, 1, 3));
    kiln_var scores = merge_axes(c, selection.scores, 1, 2), entries;
    kiln_topk(p, scores, count, 1, true, &entries);
    if (!sorts_by_score)
        entries = kiln_topk(p, entries, count, 1, false, NULL);
    kiln_var class_size = build_dim_scalar(c, KILN_I64, kiln_dim_max(p, shape.at[2], 1));
    return (struct detections){
        {kiln_gather_elements(p, merge_axes(c, selection.indices, 1, 2), entries, 1),
         kiln_gather_elements(p, scores, entries, 1)},
        kiln_primitive_divide(p, entries, class_size)};
}

kiln_var gather_detected_boxes(const struct conversion *c, kiln_var boxes,
                               struct detections detections) {
    kiln_program *p = c->p;
    kiln_dims shape = get_shape_of_rank(c, boxes, 4);
    kiln_var indices = detections.selection.indices,
             rows = kiln_cast(p, kiln_relu(p, indices), KILN_I64);
    kiln_var outer_indices[] = {build_iota(c, get_axis_size(c, indices, 0), 0, 2),
                                detections.classes};
    for (int axis = 0; axis < 2; axis++) {
        // The minimum broadcasts an axis of size 1.
        kiln_var last = build_dim_scalar(c, KILN_I64, kiln_dim_subtract(p, shape.at[axis], 1));
        kiln_var stride = build_dim_scalar(c, KILN_I64, multiply_dims(c, shape, axis + 1, 3));
        rows = kiln_add(p, rows,
                        kiln_multiply(p, kiln_primitive_min(p, outer_indices[axis], last), stride));
    }
    kiln_var mask =
        kiln_expand_dims(p, build_selection_mask(c, detections.selection), KILN_DIMS(2));
    return build_where(c, mask, kiln_gather(p, merge_axes(c, boxes, 0, 2), rows, 0), 0);
}

kiln_var check_image_indices(const struct conversion *c, kiln_var indices, kiln_var images) {
    kiln_var image_count = build_dim_scalar(c, KILN_I64, get_axis_size(c, images, 0));
    return kiln_check_indices(c->p, cast_to_dtype(c, indices, KILN_I64), image_count);
}
