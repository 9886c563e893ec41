// Converters for non-maximum suppression, region proposals, region pooling and deformable
// convolution. Paddle lists the boxes of all images in one tensor, beside a count for each image.
#include "frontend/importers/common/deformable_convolution.h"
#include "frontend/importers/common/detection.h"
#include "frontend/importers/paddle/boxes.h"

#include <math.h>

/// Returns the index of the image of each of `box_count` boxes, from each image's count.
static kiln_var build_image_indices(const struct conversion *c, kiln_var counts,
                                    kiln_dim box_count) {
    kiln_program *p = c->p;
    get_shape_of_rank(c, counts, 1);
    kiln_var ends = kiln_cumsum(p, cast_to_dtype(c, counts, KILN_I64), 0, false, false);
    kiln_var is_after = kiln_primitive_greater_equal(p, build_iota(c, box_count, 0, 2), ends);
    return kiln_reduce_sum(p, kiln_cast(p, is_after, KILN_I64), KILN_DIMS(1), false);
}

/// Returns whether each box belongs to each image, as [images, boxes]. If the counts in operand
/// `counts_index` are absent, there is one image.
static kiln_var build_image_mask(const struct conversion *c, int counts_index, kiln_dim box_count) {
    if (!has_operand(c, counts_index))
        return kiln_fill_constant(c->p, KILN_BOOL, KILN_SHAPE(1, box_count), 1, NULL);
    kiln_var counts = get_operand(c, counts_index),
             images = build_image_indices(c, counts, box_count);
    return kiln_primitive_equal(c->p, build_iota(c, get_axis_size(c, counts, 0), 0, 2), images);
}

/// Returns the number of true elements along the last axis of `mask`, as i32.
static kiln_var count_true_elements(const struct conversion *c, kiln_var mask) {
    return kiln_reduce_sum(c->p, kiln_cast(c->p, mask, KILN_I32), KILN_DIMS(-1), false);
}

static kiln_var append_unit_axis(const struct conversion *c, kiln_var x) {
    return kiln_expand_dims(c->p, x, KILN_DIMS(-1));
}

static kiln_var build_float_attribute(const struct conversion *c, const char *name,
                                      double default_value) {
    return build_scalar(c, KILN_F32, get_float_attribute(c, name, default_value));
}

// ---- Non-maximum suppression

enum { BOXES, SCORES, BOX_COUNTS };

/// Returns the attribute keep_top_k, for which a negative value means no limit.
static kiln_dim get_detection_limit(const struct conversion *c) {
    int limit = get_int_attribute(c, "keep_top_k", -1);
    return limit < 0 ? INT32_MAX : limit;
}

/// Whether the scores are [boxes of all images, classes], with one box for each score. Otherwise
/// they are [images, classes, boxes], and the classes share the boxes.
static bool has_class_boxes(const struct conversion *c) {
    return get_var_rank(c, get_operand(c, SCORES)) == 2;
}

/// Returns the boxes as kiln_non_max_suppression takes them.
static kiln_var get_candidate_boxes(const struct conversion *c) {
    kiln_var boxes = get_operand(c, BOXES);
    kiln_dim coordinate_count = get_shape_of_rank(c, boxes, 3).at[2];
    if (kiln_dim_is_constant(coordinate_count) && coordinate_count != 4)
        UNSUPPORTED_SHAPE(c, "its boxes have %d coordinates, and Kiln supports only 4",
                          (int)coordinate_count);
    boxes = check_axis_size(c, boxes, 2, 4);
    return has_class_boxes(c) ? kiln_expand_dims(c->p, move_axis(c, boxes, 1, 0), KILN_DIMS(0))
                              : kiln_expand_dims(c->p, boxes, KILN_DIMS(1));
}

/// Returns the scores as [images, classes, boxes], with -inf for the background class and for the
/// boxes of other images.
static kiln_var get_candidate_scores(const struct conversion *c) {
    kiln_var scores = get_operand(c, SCORES);
    if (has_class_boxes(c)) {
        kiln_var mask = build_image_mask(c, BOX_COUNTS, get_axis_size(c, scores, 0));
        scores = build_where(c, kiln_expand_dims(c->p, mask, KILN_DIMS(1)),
                             move_axis(c, scores, 1, 0), -INFINITY);
    }
    int background = get_int_attribute(c, "background_label", 0);
    kiln_dim class_count = get_shape_of_rank(c, scores, 3).at[1];
    if (background < 0)
        return scores;
    kiln_var classes = build_iota(c, class_count, 1, 3);
    return build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, classes, background),
                       scores, -INFINITY);
}

static struct box_selection suppress_candidates(const struct conversion *c, kiln_var boxes,
                                                kiln_dim max_count, const char *method,
                                                double sigma) {
    kiln_var scores = get_candidate_scores(c),
             iou_threshold = build_float_attribute(c, "nms_threshold", 0.3),
             score_threshold = build_float_attribute(c, "score_threshold", 0);
    return get_box_selection(
        c, kiln_non_max_suppression(c->p, boxes, scores, iou_threshold, score_threshold,
                                    build_scalar(c, KILN_F32, sigma), max_count,
                                    get_int_attribute(c, "nms_top_k", -1), method,
                                    get_bool_attribute(c, "normalized", true) ? "closed" : "pixel",
                                    get_float_attribute(c, "nms_eta", 1)));
}

/// Returns the index of each detection among the boxes of all images in the operand.
static kiln_var build_flat_box_indices(const struct conversion *c, struct detections detections) {
    kiln_program *p = c->p;
    kiln_var indices = kiln_cast(p, detections.selection.indices, KILN_I64);
    kiln_var stride = build_dim_scalar(c, KILN_I64, get_axis_size(c, get_operand(c, BOXES), 1));
    if (has_class_boxes(c))
        return kiln_add(p, kiln_multiply(p, indices, stride), detections.classes);
    kiln_var images = build_iota(c, get_axis_size(c, indices, 0), 0, 2);
    return kiln_add(p, kiln_multiply(p, images, stride), indices);
}

/// Returns the rows (class, score, box) of all images, and sets the other two results: each row's
/// index among the boxes, and each image's row count.
static kiln_var list_detections(const struct conversion *c, kiln_var boxes,
                                struct detections detections) {
    kiln_program *p = c->p;
    kiln_var entries = kiln_nonzero(p, build_selection_mask(c, detections.selection)), columns[3];
    kiln_var indices = kiln_cast(p, build_flat_box_indices(c, detections), KILN_I32);
    set_result(c, 1, append_unit_axis(c, kiln_gather_nd(p, indices, entries, 0)));
    set_result(c, 2, count_selected_boxes(c, detections.selection));
    columns[0] = append_unit_axis(c, kiln_cast(p, detections.classes, KILN_F32));
    columns[1] = append_unit_axis(c, detections.selection.scores);
    columns[2] = gather_detected_boxes(c, boxes, detections);
    return kiln_gather_nd(p, kiln_concat(p, columns, 3, 2), entries, 0);
}

/// Sorts each class of `selection` by box index.
static struct box_selection sort_by_index(const struct conversion *c,
                                          struct box_selection selection) {
    kiln_var order, indices = selection.indices;
    indices = kiln_topk(c->p, indices, get_axis_size(c, indices, 2), 2, false, &order);
    return (struct box_selection){indices, kiln_gather_elements(c->p, selection.scores, order, 2)};
}

static kiln_var convert_multiclass_nms3(const struct conversion *c) {
    kiln_var boxes = get_candidate_boxes(c);
    kiln_dim limit = get_detection_limit(c);
    struct box_selection selection = suppress_candidates(c, boxes, limit, "greedy", 0);
    if (has_class_boxes(c))
        selection = sort_by_index(c, selection);
    return list_detections(c, boxes, merge_classes(c, selection, limit, false));
}

/// The first version returns [[-1]] if there is no detection.
static kiln_var convert_multiclass_nms(const struct conversion *c) {
    enum { COLUMN_COUNT = 6 };
    kiln_program *p = c->p;
    kiln_var rows = convert_multiclass_nms3(c);
    kiln_dim row_count = get_axis_size(c, rows, 0), has_rows = kiln_dim_min(p, row_count, 1);
    rows = kiln_pad(p, rows, KILN_DIMS(0, 0), KILN_DIMS(kiln_dim_subtract(p, 1, has_rows), 0),
                    KILN_PAD_CONSTANT, -1);
    return slice_axis(c, rows, 1, 0,
                      kiln_dim_add(p, kiln_dim_multiply(p, has_rows, COLUMN_COUNT - 1), 1));
}

static kiln_var convert_matrix_nms(const struct conversion *c) {
    get_shape_of_rank(c, get_operand(c, SCORES), 3);
    kiln_var boxes = get_candidate_boxes(c);
    struct box_selection selection = suppress_candidates(
        c, boxes, INT32_MAX,
        get_bool_attribute(c, "use_gaussian", false) ? "matrix_gaussian" : "matrix_linear",
        get_float_attribute(c, "gaussian_sigma", 2));
    kiln_var is_kept = kiln_primitive_greater(c->p, selection.scores,
                                              build_float_attribute(c, "post_threshold", 0));
    selection.indices = build_where(c, is_kept, selection.indices, -1);
    selection.scores = build_where(c, is_kept, selection.scores, -INFINITY);
    return list_detections(c, boxes, merge_classes(c, selection, get_detection_limit(c), true));
}

/// The boxes are already sorted, so they are given equal scores.
static kiln_var convert_nms(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var boxes = get_operand(c, BOXES), zero = build_scalar(c, KILN_F32, 0);
    kiln_dim count = get_shape_of_rank(c, boxes, 2).at[0];
    kiln_var scores = kiln_fill_constant(p, KILN_F32, KILN_SHAPE(1, 1, count), 1, NULL),
             threshold = build_float_attribute(c, "threshold", 1);
    struct box_selection selection = get_box_selection(
        c, kiln_non_max_suppression(p, kiln_expand_dims(p, boxes, KILN_DIMS(0, 1)), scores,
                                    threshold, zero, zero, count, -1, "greedy", "open", 1));
    kiln_var indices = kiln_masked_select(p, selection.indices, build_selection_mask(c, selection));
    return kiln_cast(p, indices, KILN_I64);
}

// ---- Proposals

enum { PROPOSAL_SCORES, DELTAS, IMAGES, ANCHORS, VARIANCES };

/// Returns the boxes of the anchors at `indices`, which is [images, count], before clipping.
static kiln_var decode_proposals(const struct conversion *c, kiln_var indices, int pixel_offset) {
    kiln_program *p = c->p;
    kiln_dims shape = get_shape_of_rank(c, get_operand(c, PROPOSAL_SCORES), 4);
    kiln_dim anchor_count = multiply_dims(c, shape, 1, 4);
    kiln_var deltas = reshape_exact(c, move_axis(c, get_operand(c, DELTAS), 1, 3),
                                    KILN_SHAPE(shape.at[0], anchor_count, 4));
    kiln_var anchors = reshape_exact(c, get_operand(c, ANCHORS), KILN_SHAPE(anchor_count, 4));
    kiln_var variances = reshape_exact(c, get_operand(c, VARIANCES), KILN_SHAPE(anchor_count, 4));
    deltas = kiln_gather_nd(p, deltas, append_unit_axis(c, indices), 1);
    deltas = kiln_multiply(p, kiln_gather(p, variances, indices, 0), deltas);
    return decode_boxes(c, kiln_gather(p, anchors, indices, 0), deltas, pixel_offset,
                        log(1000.0 / 16));
}

/// Returns whether each of `boxes` is large enough. The first version of the op, whose converter
/// has the variant 1, measures it in the original image, whose scale is the third column of the
/// images.
static kiln_var build_proposal_mask(const struct conversion *c, kiln_var boxes, kiln_var image_size,
                                    int pixel_offset) {
    kiln_program *p = c->p;
    struct centered_boxes box = compute_box_centers(c, boxes, pixel_offset);
    if (c->converter->variant == 1) {
        kiln_var scale = append_unit_axis(c, slice_axis(c, get_operand(c, IMAGES), 1, 2, 3));
        box.size = kiln_primitive_divide(p, compute_box_centers(c, boxes, 0).size, scale);
        box.size = apply_with_scalar(c, kiln_add, box.size, 1);
    }
    kiln_var mask = apply_with_scalar(c, kiln_primitive_greater_equal, box.size,
                                      fmax(get_float_attribute(c, "min_size", 0), 1));
    if (pixel_offset)
        mask = kiln_primitive_logical_and(p, mask,
                                          kiln_primitive_less_equal(p, box.center, image_size));
    return kiln_reduce_all(p, mask, KILN_DIMS(2), false);
}

/// `boxes` is [images, 1, count, 4], and `scores` is [images, 1, count]. Each image has at least
/// one entry in the result, which may hold no box.
static struct detections suppress_proposals(const struct conversion *c, kiln_var boxes,
                                            kiln_var scores, int pixel_offset) {
    double threshold = get_float_attribute(c, "nms_thresh", 0.5);
    int limit = threshold > 0 ? get_int_attribute(c, "post_nms_top_n", 0) : 0;
    kiln_var iou_threshold = build_scalar(c, KILN_F32, threshold > 0 ? threshold : INFINITY),
             score_threshold = build_scalar(c, KILN_F32, -INFINITY);
    struct box_selection selection = get_box_selection(
        c, kiln_non_max_suppression(c->p, boxes, scores, iou_threshold, score_threshold,
                                    build_scalar(c, KILN_F32, 0), limit > 0 ? limit : INT32_MAX, -1,
                                    "greedy", pixel_offset ? "pixel" : "closed",
                                    get_float_attribute(c, "eta", 1)));
    kiln_dims before = KILN_DIMS(0, 0), after = KILN_DIMS(0, 1);
    selection.indices = kiln_pad(c->p, select_index(c, selection.indices, 1, 0), before, after,
                                 KILN_PAD_CONSTANT, -1);
    selection.scores = kiln_pad(c->p, select_index(c, selection.scores, 1, 0), before, after,
                                KILN_PAD_CONSTANT, -INFINITY);
    return (struct detections){selection, build_scalar(c, KILN_I64, 0)};
}

static kiln_var convert_generate_proposals(const struct conversion *c) {
    kiln_program *p = c->p;
    int pixel_offset = get_bool_attribute(c, "pixel_offset", true),
        limit = get_int_attribute(c, "pre_nms_top_n", 0);
    kiln_var scores = merge_axes(c, move_axis(c, get_operand(c, PROPOSAL_SCORES), 1, 3), 1, 3),
             indices;
    kiln_dim count = get_axis_size(c, scores, 1);
    scores =
        kiln_topk(p, scores, limit > 0 ? kiln_dim_min(p, count, limit) : count, 1, true, &indices);
    kiln_var image_size = get_image_sizes(c, get_operand(c, IMAGES));
    kiln_var boxes =
        clip_boxes(c, decode_proposals(c, indices, pixel_offset), image_size, pixel_offset);
    scores =
        build_where(c, build_proposal_mask(c, boxes, image_size, pixel_offset), scores, -INFINITY);
    boxes = kiln_expand_dims(p, boxes, KILN_DIMS(1));
    struct detections proposals =
        suppress_proposals(c, boxes, kiln_expand_dims(p, scores, KILN_DIMS(1)), pixel_offset);

    // An image without a proposal gets one of zeros.
    kiln_var mask = build_selection_mask(c, proposals.selection);
    scores = build_where(c, mask, proposals.selection.scores, 0);
    kiln_var ranks = build_iota(c, get_axis_size(c, mask, 1), 1, 2);
    mask = kiln_primitive_logical_or(p, mask, apply_with_scalar(c, kiln_primitive_equal, ranks, 0));
    kiln_var entries = kiln_nonzero(p, mask);
    set_result(c, 1, append_unit_axis(c, kiln_gather_nd(p, scores, entries, 0)));
    set_result(c, 2, count_true_elements(c, mask));
    return kiln_gather_nd(p, gather_detected_boxes(c, boxes, proposals), entries, 0);
}

/// Returns the pyramid level of each of `boxes`, as a floating-point integer.
static kiln_var compute_pyramid_levels(const struct conversion *c, kiln_var boxes, int min_level,
                                       int max_level) {
    kiln_program *p = c->p;
    kiln_var size = compute_box_centers(c, boxes, 0).size;
    kiln_var is_valid = apply_with_scalar(c, kiln_primitive_greater_equal, size, 0);
    size = apply_with_scalar(c, kiln_add, size, get_bool_attribute(c, "pixel_offset", true));
    kiln_var area = kiln_reduce_prod(p, build_where(c, is_valid, size, 0), KILN_DIMS(1), false);
    kiln_var scale = apply_with_scalar(c, kiln_primitive_divide, kiln_primitive_sqrt(p, area),
                                       get_int_attribute(c, "refer_scale", 1));
    kiln_var level = kiln_primitive_log2(p, apply_with_scalar(c, kiln_add, scale, 1e-6));
    level = apply_with_scalar(c, kiln_add, level, get_int_attribute(c, "refer_level", 0));
    return kiln_clip(p, kiln_primitive_floor(p, level), min_level, max_level);
}

static kiln_var convert_distribute_fpn_proposals(const struct conversion *c) {
    enum { MAX_LEVEL_COUNT = 32 };
    kiln_program *p = c->p;
    int min_level = get_int_attribute(c, "min_level", 0),
        max_level = get_int_attribute(c, "max_level", 0);
    REQUIRE(min_level >= 0 && min_level <= max_level && max_level < MAX_LEVEL_COUNT,
            "min_level is %d and max_level is %d, but they must be in order and in [0, %d)",
            min_level, max_level, MAX_LEVEL_COUNT);
    int level_count = max_level - min_level + 1;
    kiln_var boxes = get_operand(c, 0), level_boxes[MAX_LEVEL_COUNT], level_counts[MAX_LEVEL_COUNT];
    kiln_dim box_count = get_shape_of_rank(c, boxes, 2).at[0];
    kiln_var levels = compute_pyramid_levels(c, boxes, min_level, max_level),
             image_mask = build_image_mask(c, 1, box_count);
    for (int i = 0; i < level_count; i++) {
        kiln_var mask = apply_with_scalar(c, kiln_primitive_equal, levels, min_level + i);
        level_boxes[i] = kiln_gather_nd(p, boxes, kiln_nonzero(p, mask), 0);
        level_counts[i] = count_true_elements(c, kiln_primitive_logical_and(p, image_mask, mask));
    }
    set_tuple_result(c, 0, level_boxes, level_count);
    set_tuple_result(c, 1, level_counts, level_count);
    kiln_var order, inverse_order;
    kiln_topk(p, levels, box_count, 0, false, &order);
    kiln_topk(p, order, box_count, 0, false, &inverse_order);
    set_result(c, 2, append_unit_axis(c, kiln_cast(p, inverse_order, KILN_I32)));
    return KILN_NO_VAR;
}

/// Keeps the best boxes of all levels and images, and sorts them by image and then by score.
static kiln_var convert_collect_fpn_proposals(const struct conversion *c) {
    kiln_program *p = c->p;
    int level_count, score_level_count, counts_level_count;
    kiln_var *boxes = get_tuple_operand(c, 0, &level_count),
             *scores = get_tuple_operand(c, 1, &score_level_count), best, order;
    kiln_var all_scores = flatten_tensor(c, kiln_concat(p, scores, score_level_count, 0));
    kiln_var all_boxes = kiln_concat(p, boxes, level_count, 0);
    kiln_dim count = get_axis_size(c, all_boxes, 0);
    all_scores = check_axis_size(c, all_scores, 0, count);
    count = kiln_dim_min(p, count, get_int_attribute(c, "post_nms_topn", 0));
    kiln_topk(p, all_scores, count, 0, true, &best);
    if (!has_operand(c, 2)) {
        set_result(c, 1, kiln_dims_tensor(p, KILN_I32, KILN_DIMS(count)));
        return kiln_gather(p, all_boxes, best, 0);
    }
    kiln_var *images = get_tuple_operand(c, 2, &counts_level_count);
    REQUIRE(counts_level_count == level_count, "there are %d levels of boxes, but %d of counts",
            level_count, counts_level_count);
    kiln_var all_images = build_iota(c, get_axis_size(c, images[0], 0), 0, 2);
    for (int i = 0; i < level_count; i++)
        images[i] = build_image_indices(c, images[i], get_axis_size(c, boxes[i], 0));
    kiln_var best_images = kiln_gather(p, kiln_concat(p, images, level_count, 0), best, 0);
    kiln_topk(p, best_images, count, 0, false, &order);
    set_result(c, 1, count_true_elements(c, kiln_primitive_equal(p, all_images, best_images)));
    return kiln_gather(p, all_boxes, kiln_gather(p, best, order, 0), 0);
}

/// Repeats one image's row for each of its boxes, which are the rows of operand 1.
static kiln_var convert_sequence_expand(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    require_single_image(c, x);
    x = slice_axis(c, x, 0, 0, 1);
    kiln_dims shape = get_var_shape(c, x);
    shape.at[0] = get_axis_size(c, get_operand(c, 1), 0);
    return build_broadcast(c, x, shape);
}

// ---- Region pooling and deformable convolution

/// For the ops whose operands are the images, the boxes and the count of boxes for each image.
static kiln_var get_region_image_indices(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dim box_count = get_axis_size(c, get_operand(c, 1), 0);
    if (!has_operand(c, 2)) {
        require_single_image(c, x);
        return kiln_fill_constant(c->p, KILN_I64, KILN_SHAPE(box_count), 0, NULL);
    }
    kiln_var counts = check_axis_size(c, get_operand(c, 2), 0, get_axis_size(c, x, 0));
    return build_image_indices(c, counts, box_count);
}

static kiln_var convert_roi_align(const struct conversion *c) {
    int sampling_ratio = get_int_attribute(c, "sampling_ratio", -1);
    kiln_var image_indices = get_region_image_indices(c);
    return kiln_roi_align(
        c->p, get_operand(c, 0), get_operand(c, 1), image_indices,
        get_int_attribute(c, "pooled_height", 1), get_int_attribute(c, "pooled_width", 1),
        get_float_attribute(c, "spatial_scale", 1), sampling_ratio > 0 ? sampling_ratio : 0,
        get_bool_attribute(c, "aligned", false), "avg");
}

static kiln_var convert_roi_pool(const struct conversion *c) {
    if (is_result_live(c, 1))
        UNSUPPORTED("its result arg_max is used, and Kiln computes only the maxima");
    kiln_var image_indices = get_region_image_indices(c);
    return kiln_roi_pool(c->p, get_operand(c, 0), get_operand(c, 1), image_indices,
                         get_int_attribute(c, "pooled_height", 1),
                         get_int_attribute(c, "pooled_width", 1),
                         get_float_attribute(c, "spatial_scale", 1));
}

static kiln_var convert_deformable_conv(const struct conversion *c) {
    struct deformable_convolution d = {.x = get_operand(c, 0)};
    d.offsets = get_operand(c, 1);
    d.filter = get_operand(c, 2);
    d.mask = get_optional_operand(c, 3);
    d.strides = get_dims_attribute(c, "strides");
    d.dilations = get_dims_attribute(c, "dilations");
    d.padding = get_dims_attribute(c, "paddings");
    d.group_count = get_int_attribute(c, "groups", 1);
    d.offset_group_count = get_int_attribute(c, "deformable_groups", 1);
    return build_deformable_convolution(c, &d);
}

const struct converter paddle_detection_converters[] = {
    {"multiclass_nms", convert_multiclass_nms},
    {"multiclass_nms3", convert_multiclass_nms3},
    {"matrix_nms", convert_matrix_nms},
    {"nms", convert_nms},
    {"generate_proposals", convert_generate_proposals},
    {"legacy_generate_proposals", convert_generate_proposals, .variant = 1},
    {"distribute_fpn_proposals", convert_distribute_fpn_proposals},
    {"collect_fpn_proposals", convert_collect_fpn_proposals},
    {"sequence_expand", convert_sequence_expand},
    {"roi_align", convert_roi_align},
    {"roi_pool", convert_roi_pool},
    {"deformable_conv", convert_deformable_conv},
    {0},
};
