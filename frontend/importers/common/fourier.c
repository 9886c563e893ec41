#include "frontend/importers/common/fourier.h"

kiln_var resize_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim size) {
    kiln_dims shape = get_var_shape(c, x), before = make_arithmetic_dims(shape.count, 0, 0),
              after = before;
    axis = normalize_axis(axis, shape.count);
    if (shape.at[axis] == size)
        return x;
    after.at[axis] = kiln_dim_max(c->p, kiln_dim_subtract(c->p, size, shape.at[axis]), 0);
    x = kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, 0);
    return check_axis_size(c, slice_axis(c, x, axis, 0, size), axis, size);
}

kiln_dim count_one_sided_bins(const struct conversion *c, kiln_dim length) {
    return kiln_dim_add(c->p, kiln_dim_floor_divide(c->p, length, 2), 1);
}

kiln_var build_frames(const struct conversion *c, kiln_var x, int axis, kiln_dim length,
                      kiln_dim hop) {
    kiln_program *p = c->p;
    kiln_dim last_start = kiln_dim_subtract(p, get_axis_size(c, x, axis), length);
    kiln_dim frame_count = kiln_dim_add(p, kiln_dim_floor_divide(p, last_start, hop), 1);
    kiln_var starts =
        kiln_multiply(p, build_iota(c, frame_count, 0, 2), build_dim_scalar(c, KILN_I64, hop));
    return kiln_gather(p, x, kiln_add(p, starts, build_iota(c, length, 1, 2)), axis);
}

kiln_var build_conjugate(const struct conversion *c, kiln_var x) {
    return kiln_multiply(
        c->p, x, build_constant(c, kiln_var_dtype(c->p, x), KILN_SHAPE(2), (double[]){1, -1}, 2));
}

kiln_var build_real_transform(const struct conversion *c, kiln_var x, bool is_one_sided) {
    kiln_var bins = kiln_rfft(c->p, x);
    if (is_one_sided)
        return bins;
    kiln_dim length = get_axis_size(c, x, -1);
    kiln_var mirrored = slice_axis(c, bins, -2, 1, ceil_divide_dim(c, length, 2));
    mirrored = build_conjugate(c, kiln_flip(c->p, mirrored, KILN_DIMS(-2)));
    return resize_axis(c, kiln_concat(c->p, (kiln_var[]){bins, mirrored}, 2, -2), -2, length);
}

kiln_var build_inverse_real_transform(const struct conversion *c, kiln_var x, kiln_dim length) {
    return kiln_irfft(c->p, resize_axis(c, x, -2, count_one_sided_bins(c, length)), length);
}

// ---- Complex values

bool is_complex_operand(const struct conversion *c, int index) {
    return get_operand_value(c, index)->member_count == 1;
}

kiln_var get_complex_operand(const struct conversion *c, int index) {
    if (!is_complex_operand(c, index))
        UNSUPPORTED_SHAPE(c, "operand %d is not the complex result of an op that Kiln converts",
                          index);
    return check_axis_size(c, get_value_var(c, get_operand_value(c, index)->members[0]), -1, 2);
}

kiln_var set_complex_result(const struct conversion *c, kiln_var x) {
    set_tuple_result(c, 0, &x, 1);
    return KILN_NO_VAR;
}

kiln_var transpose_complex_operand(const struct conversion *c, kiln_dims order) {
    int rank = order.count;
    for (int i = 0; i < rank; i++)
        order.at[i] = normalize_axis(order.at[i], rank);
    return set_complex_result(
        c, kiln_transpose(c->p, get_complex_operand(c, 0), insert_dim(order, rank, rank)));
}

kiln_var convert_complex(const struct conversion *c) {
    kiln_var *parts = get_operands(c, 0, 2);
    broadcast_to_common_shape(c, parts, 2);
    return set_complex_result(c, kiln_stack(c->p, parts, 2, -1));
}

kiln_var convert_complex_part(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = get_complex_operand(c, 0);
    kiln_var real = select_index(c, x, -1, 0), imaginary = select_index(c, x, -1, 1);
    switch (c->converter->variant) {
    case REAL_PART: return real;
    case IMAGINARY_PART: return imaginary;
    case COMPLEX_ANGLE: return kiln_atan2(p, imaginary, real);
    default: break;
    }
    // The square of an f32 neither overflows nor underflows in f64.
    real = cast_to_dtype(c, real, KILN_F64), imaginary = cast_to_dtype(c, imaginary, KILN_F64);
    kiln_var sum =
        kiln_add(p, kiln_multiply(p, real, real), kiln_multiply(p, imaginary, imaginary));
    return cast_to_dtype(c, kiln_primitive_sqrt(p, sum), kiln_var_dtype(p, x));
}
