#include "frontend/importers/paddle/boxes.h"

struct centered_boxes compute_box_centers(const struct conversion *c, kiln_var boxes,
                                          int pixel_offset) {
    kiln_var corners[2];
    kiln_split(c->p, boxes, -1, KILN_DIMS(2, 2), corners);
    kiln_var size = apply_with_scalar(
        c, kiln_add, kiln_primitive_subtract(c->p, corners[1], corners[0]), pixel_offset);
    return (struct centered_boxes){
        kiln_add(c->p, corners[0], apply_with_scalar(c, kiln_multiply, size, 0.5)), size};
}

kiln_var decode_boxes(const struct conversion *c, kiln_var priors, kiln_var deltas,
                      int pixel_offset, double max_log_scale) {
    kiln_program *p = c->p;
    struct centered_boxes prior = compute_box_centers(c, priors, pixel_offset);
    kiln_var halves[2], corners[2];
    kiln_split(p, deltas, -1, KILN_DIMS(2, 2), halves);
    kiln_var center = kiln_add(p, kiln_multiply(p, halves[0], prior.size), prior.center);
    kiln_var scale =
        kiln_primitive_exp(p, apply_with_scalar(c, kiln_primitive_min, halves[1], max_log_scale));
    kiln_var half_size =
        apply_with_scalar(c, kiln_multiply, kiln_multiply(p, scale, prior.size), 0.5);
    corners[0] = kiln_primitive_subtract(p, center, half_size);
    corners[1] = apply_with_scalar(c, kiln_add, kiln_add(p, center, half_size), -pixel_offset);
    return kiln_concat(p, corners, 2, -1);
}

kiln_var get_image_sizes(const struct conversion *c, kiln_var images) {
    get_shape_of_rank(c, images, 2);
    kiln_var sizes = check_axis_size(c, slice_axis(c, images, 1, 0, 2), 1, 2);
    return kiln_expand_dims(c->p, kiln_flip(c->p, sizes, KILN_DIMS(1)), KILN_DIMS(1));
}

kiln_var clip_boxes(const struct conversion *c, kiln_var boxes, kiln_var image_size,
                    int pixel_offset) {
    kiln_var limit = apply_with_scalar(c, kiln_add, image_size, -pixel_offset);
    limit = kiln_concat(c->p, (kiln_var[]){limit, limit}, 2, -1);
    return kiln_relu(c->p, kiln_primitive_min(c->p, boxes, limit));
}

void require_single_image(const struct conversion *c, kiln_var x) {
    kiln_var image_count = build_dim_scalar(c, KILN_I64, get_axis_size(c, x, 0));
    kiln_assert_all(c->p, apply_with_scalar(c, kiln_primitive_equal, image_count, 1),
                    "the batch size must be 1, because a LoD assigns the boxes to images");
}
