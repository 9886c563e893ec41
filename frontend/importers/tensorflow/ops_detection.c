// Converters for non-maximum suppression and CropAndResize.
#include "base/shape.h"
#include "frontend/importers/common/detection.h"
#include "frontend/importers/tensorflow/convert.h"

#include <float.h>

// ---- Non-maximum suppression

/// Truncates or zero-pads `axis` of `x` to `size`.
static kiln_var resize_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim size) {
    kiln_dims before = make_arithmetic_dims(get_var_rank(c, x), 0, 0), after = before;
    kiln_dim kept_size = kiln_dim_min(c->p, get_axis_size(c, x, axis), size);
    after.at[axis] = kiln_dim_subtract(c->p, size, kept_size);
    return kiln_pad(c->p, slice_axis(c, x, axis, 0, kept_size), before, after, KILN_PAD_CONSTANT,
                    0);
}

/// The converter's variant is the op's version.
static kiln_var convert_non_max_suppression(const struct conversion *c) {
    enum { BOXES, SCORES, MAX_OUTPUT_SIZE, IOU_THRESHOLD, SCORE_THRESHOLD, SIGMA };
    kiln_program *p = c->p;
    int version = c->converter->variant;
    struct suppression_operands operands = {.max_count = get_int_operand(c, MAX_OUTPUT_SIZE)};
    operands.boxes = kiln_expand_dims(p, get_operand(c, BOXES), KILN_DIMS(0, 1));
    operands.scores = kiln_expand_dims(p, get_operand(c, SCORES), KILN_DIMS(0, 1));
    operands.iou_threshold = has_argument(c, IOU_THRESHOLD, "iou_threshold")
                                 ? get_scalar_argument(c, IOU_THRESHOLD, "iou_threshold", KILN_F32)
                                 : build_scalar(c, KILN_F32, 0.5);
    operands.score_threshold = version >= 3 ? get_scalar_operand(c, SCORE_THRESHOLD, KILN_F32)
                                            : build_scalar(c, KILN_F32, -FLT_MAX);
    operands.sigma =
        version == 5 ? get_scalar_operand(c, SIGMA, KILN_F32) : build_scalar(c, KILN_F32, 0);
    kiln_assert_all(p, apply_with_scalar(c, kiln_primitive_greater_equal, operands.sigma, 0),
                    "soft_nms_sigma cannot be negative");
    struct box_selection selection = suppress_unordered_boxes(c, operands);
    selection.indices = merge_axes(c, selection.indices, 0, 2);
    selection.scores = merge_axes(c, selection.scores, 0, 2);

    kiln_var mask = build_selection_mask(c, selection);
    kiln_var results[] = {selection.indices, selection.scores};
    bool is_padded = get_bool_attribute(c, "pad_to_max_output_size", false);
    kiln_var entries = is_padded ? KILN_NO_VAR : kiln_nonzero(p, mask);
    for (int i = 0; i < 2; i++)
        results[i] =
            is_padded ? resize_axis(c, build_where(c, mask, results[i], 0), 0, operands.max_count)
                      : kiln_gather_nd(p, results[i], entries, 0);
    if (version == 5)
        set_result(c, 1, results[1]);
    if (version >= 4)
        set_result(c, version - 3, count_selected_boxes(c, selection));
    return results[0];
}

static kiln_var convert_combined_non_max_suppression(const struct conversion *c) {
    enum { BOXES, SCORES, MAX_SIZE_PER_CLASS, MAX_TOTAL_SIZE, IOU_THRESHOLD, SCORE_THRESHOLD };
    kiln_program *p = c->p;
    kiln_dim class_size = get_int_operand(c, MAX_SIZE_PER_CLASS),
             size = get_int_operand(c, MAX_TOTAL_SIZE);
    kiln_var smaller_size = build_dim_scalar(c, KILN_I64, kiln_dim_min(p, class_size, size));
    kiln_assert_all(p, apply_with_scalar(c, kiln_primitive_greater, smaller_size, 0),
                    "max_output_size_per_class and max_total_size must be positive");
    struct suppression_operands operands = {.max_count = kiln_dim_min(p, class_size, size)};
    operands.scores = move_axis(c, get_operand(c, SCORES), 2, 1);
    kiln_dims shape = get_shape_of_rank(c, operands.scores, 3);
    operands.boxes = check_axis_size(c, move_axis(c, get_operand(c, BOXES), 2, 1), 0, shape.at[0]);
    operands.iou_threshold = get_scalar_operand(c, IOU_THRESHOLD, KILN_F32);
    operands.score_threshold = get_scalar_operand(c, SCORE_THRESHOLD, KILN_F32);
    operands.sigma = build_scalar(c, KILN_F32, 0);
    if (get_bool_attribute(c, "pad_per_class", false))
        size = kiln_dim_min(p, size, kiln_dim_multiply(p, class_size, shape.at[1]));
    struct detections detections =
        merge_classes(c, suppress_unordered_boxes(c, operands), size, true);

    kiln_var mask = build_selection_mask(c, detections.selection);
    kiln_var classes = kiln_cast(p, detections.classes, KILN_F32);
    set_result(c, 1, resize_axis(c, build_where(c, mask, detections.selection.scores, 0), 1, size));
    set_result(c, 2, resize_axis(c, build_where(c, mask, classes, 0), 1, size));
    set_result(c, 3, count_selected_boxes(c, detections.selection));
    kiln_var boxes = gather_detected_boxes(c, operands.boxes, detections);
    if (get_bool_attribute(c, "clip_boxes", true))
        boxes = kiln_clip(p, boxes, 0, 1);
    return resize_axis(c, boxes, 1, size);
}

// ---- CropAndResize

/// op(a, b), rounded to f32 exactly once: it is neither contracted with another op nor turned into
/// a product with a reciprocal.
static kiln_var apply_rounded(const struct conversion *c, binary_builder *op, kiln_var a,
                              kiln_var b) {
    kiln_var wide_a = kiln_cast(c->p, a, KILN_F64), wide_b = kiln_cast(c->p, b, KILN_F64);
    return kiln_cast(c->p, op(c->p, wide_a, wide_b), KILN_F32);
}

/// The samples of each box along one axis, shaped to broadcast to [boxes, height, width].
struct crop_samples {
    kiln_var indices[2]; ///< The pixels before and after each sample, or twice the nearest.
    kiln_var fraction, is_inside;
};

/// Returns [boxes, sample_count]. The last bit decides whether a sample on the border is inside the
/// image, so every step is rounded as in TensorFlow.
static kiln_var compute_crop_coordinates(const struct conversion *c, int axis, kiln_var last_pixel,
                                         kiln_dim sample_count) {
    kiln_program *p = c->p;
    kiln_var boxes = check_axis_size(c, get_operand(c, 1), 1, 4);
    kiln_var start = slice_axis(c, boxes, 1, axis, axis + 1),
             end = slice_axis(c, boxes, 1, axis + 2, axis + 3);
    kiln_var step_count = build_dim_scalar(c, KILN_F32, kiln_dim_subtract(p, sample_count, 1));
    kiln_var extent =
        apply_rounded(c, kiln_multiply, kiln_primitive_subtract(p, end, start), last_pixel);
    kiln_var step = apply_rounded(c, kiln_primitive_divide, extent, step_count);
    kiln_var distances = apply_rounded(c, kiln_multiply, build_iota(c, sample_count, 1, 2), step);
    kiln_var coordinates =
        kiln_add(p, apply_rounded(c, kiln_multiply, start, last_pixel), distances);
    kiln_var center = apply_with_scalar(c, kiln_multiply, kiln_add(p, start, end), 0.5);
    return kiln_select(p, apply_with_scalar(c, kiln_primitive_greater, step_count, 0), coordinates,
                       apply_rounded(c, kiln_multiply, center, last_pixel));
}

static struct crop_samples build_crop_samples(const struct conversion *c, int axis,
                                              kiln_dim image_size, kiln_dim sample_count,
                                              bool is_nearest) {
    kiln_program *p = c->p;
    kiln_var last_pixel = build_dim_scalar(c, KILN_F32, kiln_dim_subtract(p, image_size, 1));
    kiln_var x = kiln_expand_dims(p, compute_crop_coordinates(c, axis, last_pixel, sample_count),
                                  KILN_DIMS(2 - axis));
    struct crop_samples samples;
    samples.is_inside =
        kiln_primitive_equal(p, build_clamp(c, x, build_scalar_like(c, x, 0), last_pixel), x);
    x = build_where(c, samples.is_inside, x, 0);
    kiln_var low = (is_nearest ? kiln_primitive_round : kiln_primitive_floor)(p, x);
    samples.fraction = kiln_expand_dims(p, kiln_primitive_subtract(p, x, low), KILN_DIMS(3));
    samples.indices[0] = kiln_cast(p, low, KILN_I64);
    samples.indices[1] = kiln_cast(p, is_nearest ? low : kiln_primitive_ceil(p, x), KILN_I64);
    return samples;
}

/// Returns image[box_indices, row, column, :].
static kiln_var gather_pixels(const struct conversion *c, kiln_var image, kiln_var box_indices,
                              kiln_var row, kiln_var column) {
    kiln_var index = kiln_expand_dims(c->p, box_indices, KILN_DIMS(1, 2));
    for (int axis = 1; axis <= 2; axis++) {
        kiln_var size = build_dim_scalar(c, KILN_I64, get_axis_size(c, image, axis));
        index = kiln_add(c->p, kiln_multiply(c->p, index, size), axis == 1 ? row : column);
    }
    return cast_to_dtype(c, kiln_gather(c->p, merge_axes(c, image, 0, 2), index, 0), KILN_F32);
}

static kiln_var convert_crop_and_resize(const struct conversion *c) {
    kiln_program *p = c->p;
    bool is_nearest = GET_ENUM_ATTRIBUTE(c, "method", "bilinear", "nearest");
    kiln_var image = get_operand(c, 0), lines[2];
    kiln_dims shape = get_shape_of_rank(c, image, 4), size = get_dims_operand(c, 3);
    REQUIRE(size.count == 2, "crop_size is %s, but must have 2 entries",
            dims_format(size.at, size.count));
    kiln_var smaller_size = build_dim_scalar(c, KILN_I64, kiln_dim_min(p, size.at[0], size.at[1]));
    kiln_assert_all(p, apply_with_scalar(c, kiln_primitive_greater, smaller_size, 0),
                    "crop_size must be positive");
    kiln_dim box_count = get_shape_of_rank(c, get_operand(c, 1), 2).at[0];
    kiln_var box_indices =
        check_image_indices(c, check_axis_size(c, get_operand(c, 2), 0, box_count), image);
    struct crop_samples rows = build_crop_samples(c, 0, shape.at[1], size.at[0], is_nearest),
                        columns = build_crop_samples(c, 1, shape.at[2], size.at[1], is_nearest);
    for (int i = 0; i < 2 - is_nearest; i++) {
        lines[i] = gather_pixels(c, image, box_indices, rows.indices[i], columns.indices[0]);
        if (!is_nearest)
            lines[i] = build_lerp(
                c, lines[i],
                gather_pixels(c, image, box_indices, rows.indices[i], columns.indices[1]),
                columns.fraction);
    }
    kiln_var crops = is_nearest ? lines[0] : build_lerp(c, lines[0], lines[1], rows.fraction);
    kiln_var is_inside = kiln_primitive_logical_and(p, rows.is_inside, columns.is_inside);
    crops = build_where(c, kiln_expand_dims(p, is_inside, KILN_DIMS(3)), crops,
                        get_float_attribute(c, "extrapolation_value", 0));
    set_exact_result(c, 0, crops); // It is f32 for an image of any type.
    return KILN_NO_VAR;
}

#define SUPPRESSION(name, version)                                                                 \
    {name, convert_non_max_suppression, .variant = (version), .is_discontinuous = true}

const struct converter tensorflow_detection_converters[] = {
    SUPPRESSION("NonMaxSuppression", 1),
    SUPPRESSION("NonMaxSuppressionV2", 2),
    SUPPRESSION("NonMaxSuppressionV3", 3),
    SUPPRESSION("NonMaxSuppressionV4", 4),
    SUPPRESSION("NonMaxSuppressionV5", 5),
    {"CombinedNonMaxSuppression", convert_combined_non_max_suppression, .is_discontinuous = true},
    {"CropAndResize", convert_crop_and_resize, .is_discontinuous = true},
    {0},
};
