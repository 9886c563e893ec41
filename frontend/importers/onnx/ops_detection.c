// Converters for non-maximum suppression, region pooling and deformable convolution.
#include "base/shape.h"
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/deformable_convolution.h"
#include "frontend/importers/common/detection.h"
#include "frontend/importers/onnx/convert.h"

#include <float.h>
#include <math.h>

static kiln_var get_threshold_operand(const struct conversion *c, int index, double default_value) {
    return has_operand(c, index) ? get_scalar_operand(c, index, KILN_F32)
                                 : build_scalar(c, KILN_F32, default_value);
}

/// Converts boxes from (centre, size) to two corners.
static kiln_var convert_centers_to_corners(const struct conversion *c, kiln_var boxes) {
    kiln_var parts[2];
    kiln_split(c->p, boxes, -1, KILN_DIMS(2, 2), parts);
    kiln_var half_size = apply_with_scalar(c, kiln_multiply, parts[1], 0.5);
    kiln_var corners[] = {kiln_primitive_subtract(c->p, parts[0], half_size),
                          kiln_add(c->p, parts[0], half_size)};
    return kiln_concat(c->p, corners, 2, -1);
}

/// Returns a row (image, class, box) for each selected box. With flat indices, one kernel computes
/// all three columns.
static kiln_var list_selections(const struct conversion *c, struct box_selection selection) {
    kiln_program *p = c->p;
    kiln_dims shape = get_shape_of_rank(c, selection.indices, 3);
    kiln_var entries = kiln_nonzero(p, flatten_tensor(c, build_selection_mask(c, selection)));
    kiln_var class_count = build_dim_scalar(c, KILN_I64, kiln_dim_max(p, shape.at[1], 1));
    kiln_var class_size = build_dim_scalar(c, KILN_I64, kiln_dim_max(p, shape.at[2], 1));
    kiln_var rows = kiln_primitive_divide(p, entries, class_size);
    kiln_var boxes = kiln_gather(p, flatten_tensor(c, selection.indices), entries, 0);
    kiln_var columns[] = {kiln_primitive_divide(p, rows, class_count),
                          kiln_primitive_mod(p, rows, class_count), kiln_cast(p, boxes, KILN_I64)};
    return kiln_concat(p, columns, 3, 1);
}

static kiln_var convert_non_max_suppression(const struct conversion *c) {
    enum { BOXES, SCORES, MAX_OUTPUT_BOXES, IOU_THRESHOLD, SCORE_THRESHOLD };
    kiln_program *p = c->p;
    kiln_var boxes = get_operand(c, BOXES), scores = get_operand(c, SCORES);
    boxes = check_axis_size(c, boxes, 0, get_shape_of_rank(c, scores, 3).at[0]);
    if (get_bool_attribute(c, "center_point_box", false))
        boxes = convert_centers_to_corners(c, boxes);
    if (!has_operand(c, SCORE_THRESHOLD)) // Then even a score of -inf is a candidate.
        scores = apply_with_scalar(c, kiln_primitive_max, scores, -FLT_MAX);
    struct suppression_operands operands = {kiln_expand_dims(p, boxes, KILN_DIMS(1)), scores};
    operands.iou_threshold = get_threshold_operand(c, IOU_THRESHOLD, 0);
    operands.score_threshold = get_threshold_operand(c, SCORE_THRESHOLD, -INFINITY);
    operands.sigma = build_scalar(c, KILN_F32, 0);
    if (has_operand(c, MAX_OUTPUT_BOXES))
        operands.max_count = kiln_dim_max(p, get_int_operand(c, MAX_OUTPUT_BOXES), 0);
    return list_selections(c, suppress_unordered_boxes(c, operands));
}

static kiln_var convert_roi_align(const struct conversion *c) {
    bool is_aligned =
        c->op->opset_version >= 16 && GET_ENUM_ATTRIBUTE(c, "coordinate_transformation_mode",
                                                         "half_pixel", "output_half_pixel") == 0;
    kiln_var x = get_operand(c, 0), boxes = get_operand(c, 1);
    return kiln_roi_align(
        c->p, x, boxes, check_image_indices(c, get_operand(c, 2), x),
        get_int_attribute(c, "output_height", 1), get_int_attribute(c, "output_width", 1),
        get_float_attribute(c, "spatial_scale", 1), get_int_attribute(c, "sampling_ratio", 0),
        is_aligned, get_string_attribute(c, "mode", "avg"));
}

static kiln_var convert_max_roi_pool(const struct conversion *c) {
    kiln_dims size = get_dims_attribute(c, "pooled_shape");
    REQUIRE(size.count == 2, "pooled_shape is %s, but must have 2 entries",
            dims_format(size.at, size.count));
    kiln_var x = get_operand(c, 0), columns[2];
    kiln_split(c->p, get_operand(c, 1), 1, KILN_DIMS(1, 4), columns);
    kiln_var image_indices = check_image_indices(c, select_index(c, columns[0], 1, 0), x);
    return kiln_roi_pool(c->p, x, columns[1], image_indices, size.at[0], size.at[1],
                         get_float_attribute(c, "spatial_scale", 1));
}

static kiln_var convert_deform_conv(const struct conversion *c) {
    enum { X, FILTER, OFFSETS, BIAS, MASK };
    struct deformable_convolution d = {.x = get_operand(c, X)};
    int spatial_rank = get_var_rank(c, d.x) - 2;
    d.filter = get_operand(c, FILTER);
    d.offsets = get_operand(c, OFFSETS);
    d.mask = get_optional_operand(c, MASK);
    d.strides = get_dims_attribute_or(c, "strides", make_arithmetic_dims(spatial_rank, 1, 0));
    d.dilations = get_dims_attribute_or(c, "dilations", make_arithmetic_dims(spatial_rank, 1, 0));
    d.padding = get_dims_attribute_or(c, "pads", make_arithmetic_dims(spatial_rank, 0, 0));
    d.group_count = get_int_attribute(c, "group", 1);
    d.offset_group_count = get_int_attribute(c, "offset_group", 1);
    return add_channel_bias(c, build_deformable_convolution(c, &d), BIAS);
}

const struct converter onnx_detection_converters[] = {
    {"NonMaxSuppression", convert_non_max_suppression, .is_discontinuous = true},
    {"RoiAlign", convert_roi_align, .is_discontinuous = true},
    {"MaxRoiPool", convert_max_roi_pool, .is_discontinuous = true},
    {"DeformConv", convert_deform_conv},
    {0},
};
