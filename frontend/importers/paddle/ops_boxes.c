// Converters that generate prior boxes, and that encode, decode and clip boxes.
#include "frontend/importers/paddle/boxes.h"

#include <math.h>

typedef LIST(double) number_list;

/// Returns an empty list if the attribute is absent.
static number_list get_number_list_attribute(const struct conversion *c, const char *name) {
    const struct model_attribute *attribute = find_attribute(c, name);
    REQUIRE(!attribute || attribute->count >= 0, "attribute %s is not a list of numbers", name);
    number_list list = {0};
    for (int i = 0; attribute && i < attribute->count; i++)
        PUSH(get_scratch_arena(), list, attribute->numbers[i]);
    return list;
}

static kiln_var build_vector_attribute(const struct conversion *c, const char *name, int length,
                                       kiln_dtype dtype) {
    number_list list = get_number_list_attribute(c, name);
    REQUIRE(list.count == length, "attribute %s has length %d, but must have length %d", name,
            list.count, length);
    return build_constant(c, dtype, KILN_SHAPE(length), list.items, length);
}

static kiln_var build_point(const struct conversion *c, kiln_dtype dtype, double x, double y) {
    return build_constant(c, dtype, KILN_SHAPE(2), (double[]){x, y}, 2);
}

/// Returns the (width, height) of the NCHW `x`.
static kiln_var build_plane_size(const struct conversion *c, kiln_var x, kiln_dtype dtype) {
    kiln_dims shape = get_shape_of_rank(c, x, 4);
    return kiln_cast(c->p, kiln_dims_tensor(c->p, KILN_I64, KILN_DIMS(shape.at[3], shape.at[2])),
                     dtype);
}

/// Returns the (column, row) of each cell of the NCHW `x`, as [height, width, 2] in its type.
static kiln_var build_cell_grid(const struct conversion *c, kiln_var x) {
    kiln_dims plane = slice_dims(get_shape_of_rank(c, x, 4), 2, 4);
    kiln_var coordinates[2];
    for (int i = 0; i < 2; i++)
        coordinates[i] = build_broadcast(c, build_iota(c, plane.at[1 - i], 1 - i, 2), plane);
    return kiln_cast(c->p, kiln_stack(c->p, coordinates, 2, 2), kiln_var_dtype(c->p, x));
}

// ---- Priors. Each op lists one cell's boxes relative to its centre, and repeats them on a grid.

enum { MAX_PRIOR_COUNT = 1 << 16 }; // For each cell.

static void add_prior(number_list *priors, double x, double y, double width, double height) {
    REQUIRE(priors->count < 4 * MAX_PRIOR_COUNT, "a cell has more than %d priors", MAX_PRIOR_COUNT);
    double corners[] = {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
    for (int i = 0; i < COUNT_OF(corners); i++)
        PUSH(get_scratch_arena(), *priors, corners[i]);
}

/// Repeats `point`, which is [..., 2], as both corners of a box.
static kiln_var repeat_point(const struct conversion *c, kiln_var point) {
    return kiln_concat(c->p, (kiln_var[]){point, point}, 2, -1);
}

/// Returns [height, width, priors, 4], for `centers` of [height, width, 2].
static kiln_var translate_priors(const struct conversion *c, number_list priors, kiln_var centers) {
    kiln_var boxes = build_constant(c, kiln_var_dtype(c->p, centers),
                                    KILN_SHAPE(priors.count / 4, 4), priors.items, priors.count);
    return kiln_add(c->p, kiln_expand_dims(c->p, repeat_point(c, centers), KILN_DIMS(2)), boxes);
}

/// Sets the second result to the attribute `variances` for each box, and returns `boxes`.
static kiln_var set_prior_variances(const struct conversion *c, kiln_var boxes) {
    kiln_var variances = build_vector_attribute(c, "variances", 4, kiln_var_dtype(c->p, boxes));
    set_result(c, 1, build_broadcast(c, variances, get_var_shape(c, boxes)));
    return boxes;
}

/// Returns the distance between the cells of operand 0, in pixels of the image in operand 1.
static kiln_var build_cell_step(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    double width = get_float_attribute(c, "step_w", 0),
           height = get_float_attribute(c, "step_h", 0);
    if (width != 0 && height != 0)
        return build_point(c, dtype, width, height);
    kiln_var image_size = build_plane_size(c, get_operand(c, 1), dtype);
    return kiln_primitive_divide(c->p, image_size, build_plane_size(c, x, dtype));
}

static kiln_var build_cell_centers(const struct conversion *c, kiln_var step) {
    kiln_var cells = apply_with_scalar(c, kiln_add, build_cell_grid(c, get_operand(c, 0)),
                                       get_float_attribute(c, "offset", 0.5));
    return kiln_multiply(c->p, cells, step);
}

/// Divides `boxes` by the size of the image in operand 1, and applies the attribute `clip`.
static kiln_var normalize_priors(const struct conversion *c, kiln_var boxes,
                                 bool clips_by_default) {
    kiln_var size = build_plane_size(c, get_operand(c, 1), kiln_var_dtype(c->p, boxes));
    boxes = kiln_primitive_divide(c->p, boxes, repeat_point(c, size));
    return get_bool_attribute(c, "clip", clips_by_default) ? kiln_clip(c->p, boxes, 0, 1) : boxes;
}

/// Returns 1, and then each distinct aspect ratio, followed by its reciprocal if `flip` is set.
static number_list expand_aspect_ratios(const struct conversion *c) {
    number_list given = get_number_list_attribute(c, "aspect_ratios"), ratios = {0};
    REQUIRE(given.count <= MAX_PRIOR_COUNT / 16,
            "aspect_ratios has %d entries, but the limit is %d", given.count, MAX_PRIOR_COUNT / 16);
    PUSH(get_scratch_arena(), ratios, 1);
    FOR_EACH (ratio, given) {
        bool is_new = true;
        FOR_EACH (other, ratios)
            is_new &= !(fabs(*ratio - *other) < 1e-6);
        if (is_new)
            PUSH(get_scratch_arena(), ratios, *ratio);
        if (is_new && get_bool_attribute(c, "flip", true))
            PUSH(get_scratch_arena(), ratios, 1 / *ratio);
    }
    return ratios;
}

static kiln_var convert_prior_box(const struct conversion *c) {
    number_list min_sizes = get_number_list_attribute(c, "min_sizes"),
                max_sizes = get_number_list_attribute(c, "max_sizes"),
                ratios = expand_aspect_ratios(c), priors = {0};
    REQUIRE(max_sizes.count == 0 || max_sizes.count == min_sizes.count,
            "max_sizes has length %d, but must be empty or have the length of min_sizes, %d",
            max_sizes.count, min_sizes.count);
    // The index of the ratio that the square of the mean size follows.
    int square_index =
        get_bool_attribute(c, "min_max_aspect_ratios_order", false) ? 0 : ratios.count - 1;
    for (int i = 0; i < min_sizes.count; i++)
        for (int j = 0; j < ratios.count; j++) {
            double size = min_sizes.items[i], scale = sqrt(ratios.items[j]);
            add_prior(&priors, 0, 0, size * scale, size / scale);
            if (j == square_index && max_sizes.count > 0) {
                double side = sqrt(size * max_sizes.items[i]);
                add_prior(&priors, 0, 0, side, side);
            }
        }
    kiln_var boxes = translate_priors(c, priors, build_cell_centers(c, build_cell_step(c)));
    return set_prior_variances(c, normalize_priors(c, boxes, true));
}

/// Returns the offsets of `density` by `density` centres in a cell of `cell_size`, as [density^2,
/// 2].
static kiln_var build_density_offsets(const struct conversion *c, kiln_var cell_size, int density) {
    kiln_program *p = c->p;
    kiln_var indices[2];
    for (int i = 0; i < 2; i++)
        indices[i] =
            build_broadcast(c, build_iota(c, density, 1 - i, 2), KILN_SHAPE(density, density));
    kiln_var grid = kiln_cast(p, merge_axes(c, kiln_stack(p, indices, 2, 2), 0, 1),
                              kiln_var_dtype(p, cell_size));
    kiln_var shift = apply_with_scalar(c, kiln_exact_floor_divide, cell_size, density);
    return kiln_primitive_subtract(
        p, kiln_multiply(p, apply_with_scalar(c, kiln_add, grid, 0.5), shift),
        apply_with_scalar(c, kiln_multiply, cell_size, 0.5));
}

static kiln_var convert_density_prior_box(const struct conversion *c) {
    kiln_program *p = c->p;
    number_list sizes = get_number_list_attribute(c, "fixed_sizes"),
                ratios = get_number_list_attribute(c, "fixed_ratios"), priors = {0};
    kiln_dims densities = get_dims_attribute(c, "densities");
    REQUIRE(densities.count == sizes.count && sizes.count > 0,
            "densities has length %d and fixed_sizes has length %d, but they must be equal and "
            "positive",
            densities.count, sizes.count);
    kiln_var step = build_cell_step(c), offsets[KILN_MAX_DIMS];
    kiln_var cell_size = kiln_primitive_trunc(p, kiln_reduce_mean(p, step, KILN_NO_DIMS, false));
    for (int i = 0; i < sizes.count; i++) {
        kiln_dim density = densities.at[i];
        REQUIRE(density > 0 && density <= MAX_PRIOR_COUNT,
                "entry %d of densities is not in [1, %d]", i, MAX_PRIOR_COUNT);
        FOR_EACH (ratio, ratios)
            for (int64_t j = 0; j < density * density; j++)
                add_prior(&priors, 0, 0, sizes.items[i] * sqrt(*ratio),
                          sizes.items[i] / sqrt(*ratio));
        offsets[i] = kiln_tile(p, build_density_offsets(c, cell_size, (int)density),
                               KILN_DIMS(ratios.count, 1));
    }
    kiln_var boxes = kiln_add(p, translate_priors(c, priors, build_cell_centers(c, step)),
                              repeat_point(c, kiln_concat(p, offsets, sizes.count, 0)));
    // Even without `clip`, no box extends outside the image.
    boxes = normalize_priors(c, boxes, true);
    boxes = build_clamp(c, boxes,
                        build_constant(c, kiln_var_dtype(p, boxes), KILN_SHAPE(4),
                                       (double[]){0, 0, -INFINITY, -INFINITY}, 4),
                        build_constant(c, kiln_var_dtype(p, boxes), KILN_SHAPE(4),
                                       (double[]){INFINITY, INFINITY, 1, 1}, 4));
    return set_prior_variances(
        c, get_bool_attribute(c, "flatten_to_2d", false) ? merge_axes(c, boxes, 0, 2) : boxes);
}

static kiln_var convert_anchor_generator(const struct conversion *c) {
    number_list sizes = get_number_list_attribute(c, "anchor_sizes"),
                ratios = get_number_list_attribute(c, "aspect_ratios"),
                stride = get_number_list_attribute(c, "stride"), priors = {0};
    kiln_var cells = build_cell_grid(c, get_operand(c, 0));
    kiln_var step = build_vector_attribute(c, "stride", 2, kiln_var_dtype(c->p, cells));
    double offset = get_float_attribute(c, "offset", 0.5), *steps = stride.items;
    FOR_EACH (ratio, ratios) {
        // In f32, whose rounding decides ties.
        float width = roundf(sqrtf((float)(steps[0] * steps[1]) / (float)*ratio));
        float height = roundf(width * (float)*ratio);
        FOR_EACH (size, sizes)
            add_prior(&priors, offset * (steps[0] - 1), offset * (steps[1] - 1),
                      *size / steps[0] * width - 1, *size / steps[1] * height - 1);
    }
    return set_prior_variances(c, translate_priors(c, priors, kiln_multiply(c->p, cells, step)));
}

// ---- box_coder and box_clip

/// Returns the deltas from each of `priors` to each of `targets`, as [targets, priors, 4].
static kiln_var encode_boxes(const struct conversion *c, kiln_var priors, kiln_var targets,
                             int pixel_offset) {
    kiln_program *p = c->p;
    targets = kiln_expand_dims(p, targets, KILN_DIMS(1));
    struct centered_boxes prior = compute_box_centers(c, priors, pixel_offset);
    // Paddle adds the pixel offset to a target's size, but not to its centre.
    struct centered_boxes target = compute_box_centers(c, targets, 0);
    target.size = apply_with_scalar(c, kiln_add, target.size, pixel_offset);
    kiln_var halves[2];
    halves[0] = kiln_primitive_divide(p, kiln_primitive_subtract(p, target.center, prior.center),
                                      prior.size);
    halves[1] = kiln_primitive_log(
        p, kiln_primitive_abs(p, kiln_primitive_divide(p, target.size, prior.size)));
    return kiln_concat(p, halves, 2, -1);
}

static kiln_var convert_box_coder(const struct conversion *c) {
    enum { PRIORS, VARIANCES, TARGETS };
    kiln_program *p = c->p;
    bool decodes = GET_ENUM_ATTRIBUTE(c, "code_type", "encode_center_size", "decode_center_size");
    int pixel_offset = !get_bool_attribute(c, "box_normalized", true),
        axis = get_int_attribute(c, "axis", 0);
    kiln_var priors = get_operand(c, PRIORS), targets = get_operand(c, TARGETS);
    kiln_dim prior_count = get_shape_of_rank(c, priors, 2).at[0];
    get_shape_of_rank(c, targets, decodes ? 3 : 2);
    kiln_var variances = has_operand(c, VARIANCES) ? get_operand(c, VARIANCES)
                         : get_number_list_attribute(c, "variance").count > 0
                             ? build_vector_attribute(c, "variance", 4, kiln_var_dtype(p, priors))
                             : build_scalar_like(c, priors, 1);
    if (!decodes)
        return kiln_primitive_divide(p, encode_boxes(c, priors, targets, pixel_offset), variances);
    REQUIRE(axis == 0 || axis == 1, "axis is %d, but must be 0 or 1", axis);
    targets = check_axis_size(c, targets, 1 - axis, prior_count);
    if (has_operand(c, VARIANCES))
        variances = kiln_expand_dims(p, variances, KILN_DIMS(axis));
    return decode_boxes(c, kiln_expand_dims(p, priors, KILN_DIMS(axis)),
                        kiln_multiply(p, variances, targets), pixel_offset, INFINITY);
}

/// Operand 1 has the height, the width and the scale of the resized image.
static kiln_var convert_box_clip(const struct conversion *c) {
    kiln_var image = get_operand(c, 1);
    require_single_image(c, image);
    kiln_var size =
        kiln_primitive_divide(c->p, get_image_sizes(c, image), slice_axis(c, image, 1, 2, 3));
    size = kiln_reshape(c->p, kiln_primitive_round(c->p, size), KILN_SHAPE(2));
    kiln_var boxes = get_operand(c, 0), rows = kiln_reshape(c->p, boxes, KILN_SHAPE(-1, 4));
    return reshape_exact(c, clip_boxes(c, rows, size, 1), get_var_shape(c, boxes));
}

// ---- yolo_box

/// Returns channels [begin, end) of `x` as [batch, anchors, height, width, channels per anchor].
static kiln_var arrange_by_anchor(const struct conversion *c, kiln_var x, kiln_dim begin,
                                  kiln_dim end, int anchor_count) {
    return move_axis(c, split_axis(c, slice_axis(c, x, 1, begin, end), 1, anchor_count), 2, 4);
}

/// `predictions` is the result of arrange_by_anchor, and `anchors` is [anchors, 1, 1, 2].
static kiln_var decode_yolo_boxes(const struct conversion *c, kiln_var predictions,
                                  kiln_var anchors) {
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, 0), corners[2];
    kiln_dtype dtype = kiln_var_dtype(p, x);
    kiln_var images = check_axis_size(c, get_operand(c, 1), 0, get_axis_size(c, x, 0));
    kiln_var image_size =
        kiln_expand_dims(p, kiln_cast(p, get_image_sizes(c, images), dtype), KILN_DIMS(1, 2));
    kiln_var cell_size = kiln_primitive_divide(p, image_size, build_plane_size(c, x, dtype));
    double scale = get_float_attribute(c, "scale_x_y", 1);
    kiln_var offsets = kiln_scale(p, kiln_sigmoid(p, slice_axis(c, predictions, 4, 0, 2)), scale,
                                  (1 - scale) / 2, true);
    kiln_var center = kiln_multiply(p, kiln_add(p, build_cell_grid(c, x), offsets), cell_size);
    kiln_var half_anchors = apply_with_scalar(c, kiln_primitive_divide, anchors,
                                              2 * get_float_attribute(c, "downsample_ratio", 32));
    kiln_var half_size =
        kiln_multiply(p, kiln_primitive_exp(p, slice_axis(c, predictions, 4, 2, 4)),
                      kiln_multiply(p, half_anchors, cell_size));
    corners[0] = kiln_primitive_subtract(p, center, half_size);
    corners[1] = kiln_add(p, center, half_size);
    if (get_bool_attribute(c, "clip_bbox", true)) {
        corners[0] = kiln_relu(p, corners[0]);
        corners[1] =
            kiln_primitive_min(p, corners[1], apply_with_scalar(c, kiln_add, image_size, -1));
    }
    return kiln_concat(p, corners, 2, 4);
}

/// With `iou_aware`, the first channels are each anchor's predicted IoU. Then each anchor has a
/// box, a confidence and the class scores.
static kiln_var convert_yolo_box(const struct conversion *c) {
    kiln_program *p = c->p;
    int anchor_count = get_number_list_attribute(c, "anchors").count / 2,
        class_count = get_int_attribute(c, "class_num", 0);
    REQUIRE(anchor_count > 0 && class_count > 0,
            "the anchor count is %d and class_num is %d, but both must be positive", anchor_count,
            class_count);
    kiln_dim iou_count = get_bool_attribute(c, "iou_aware", false) ? anchor_count : 0,
             channel_count = iou_count + anchor_count * (5 + (kiln_dim)class_count);
    kiln_var x = check_axis_size(c, get_operand(c, 0), 1, channel_count);
    kiln_var predictions = arrange_by_anchor(c, x, iou_count, channel_count, anchor_count);
    kiln_var confidence = kiln_sigmoid(p, slice_axis(c, predictions, 4, 4, 5));
    if (iou_count > 0) {
        double factor = get_float_attribute(c, "iou_aware_factor", 0.5);
        kiln_var iou = kiln_sigmoid(p, arrange_by_anchor(c, x, 0, iou_count, anchor_count));
        confidence = apply_with_scalar(c, kiln_primitive_power, confidence, 1 - factor);
        confidence =
            kiln_multiply(p, confidence, apply_with_scalar(c, kiln_primitive_power, iou, factor));
    }
    kiln_var is_dropped = apply_with_scalar(c, kiln_primitive_less, confidence,
                                            get_float_attribute(c, "conf_thresh", 0.01));
    kiln_var anchors = build_vector_attribute(c, "anchors", 2 * anchor_count, kiln_var_dtype(p, x));
    kiln_var results[2], zero = build_scalar_like(c, x, 0);
    results[0] = decode_yolo_boxes(c, predictions,
                                   kiln_reshape(p, anchors, KILN_SHAPE(anchor_count, 1, 1, 2)));
    results[1] =
        kiln_multiply(p, confidence, kiln_sigmoid(p, slice_axis(c, predictions, 4, 5, INT64_MAX)));
    for (int i = 0; i < 2; i++)
        results[i] = merge_axes(c, kiln_select(p, is_dropped, zero, results[i]), 1, 3);
    set_result(c, 1, results[1]);
    return results[0];
}

const struct converter paddle_box_converters[] = {
    {"prior_box", convert_prior_box},
    {"density_prior_box", convert_density_prior_box},
    {"anchor_generator", convert_anchor_generator},
    {"box_coder", convert_box_coder},
    {"box_clip", convert_box_clip},
    {"yolo_box", convert_yolo_box},
    {0},
};
