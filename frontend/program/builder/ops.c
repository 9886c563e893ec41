// The functions of kiln/ops.h.
// Written by `./dev generate` from the table in ops/: edit that table, not this file.
#include "frontend/program/builder/instruction_macros.h"

kiln_var kiln_arange(kiln_program *p, kiln_dtype dtype, kiln_dim count, double start, double step) {
    return APPEND(ATTRIBUTES(DTYPE(dtype), INT(count), REAL(start), REAL(step)));
}

kiln_var kiln_dims_tensor(kiln_program *p, kiln_dtype dtype, kiln_dims values) {
    return APPEND(ATTRIBUTES(DTYPE(dtype), INTS(values)));
}

kiln_var kiln_assign(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_identity(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_negative(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_abs(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_sign(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_floor(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_ceil(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_trunc(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_round(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_round_even(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_sqrt(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_rsqrt(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_exp(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_erf(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_erfc(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_log(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_log2(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_log10(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_sin(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_cos(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_tan(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_sinh(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_cosh(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_tanh(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_asin(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_acos(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_atan(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_asinh(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_acosh(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_atanh(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_isnan(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_isfinite(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_isinf(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_bitwise_not(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_primitive_logical_not(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_scale(kiln_program *p, kiln_var x, double scale, double bias, bool bias_after_scale) {
    return APPEND(OPERANDS(x), ATTRIBUTES(REAL(scale), REAL(bias), BOOL(bias_after_scale)));
}

kiln_var kiln_clip(kiln_program *p, kiln_var x, double low, double high) {
    return APPEND(OPERANDS(x), ATTRIBUTES(REAL(low), REAL(high)));
}

kiln_var kiln_cast(kiln_program *p, kiln_var x, kiln_dtype dtype) {
    return APPEND(OPERANDS(x), ATTRIBUTES(DTYPE(dtype)));
}

kiln_var kiln_add(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_multiply(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_elementwise_add(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis) {
    return APPEND(OPERANDS(a, b), ATTRIBUTES(INT(axis)));
}

kiln_var kiln_elementwise_sub(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis) {
    return APPEND(OPERANDS(a, b), ATTRIBUTES(INT(axis)));
}

kiln_var kiln_elementwise_mul(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis) {
    return APPEND(OPERANDS(a, b), ATTRIBUTES(INT(axis)));
}

kiln_var kiln_elementwise_div(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis) {
    return APPEND(OPERANDS(a, b), ATTRIBUTES(INT(axis)));
}

kiln_var kiln_primitive_subtract(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_divide(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_mod(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_floor_divide(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_exact_floor_divide(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_floor_mod(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_power(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_max(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_min(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_less(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_less_equal(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_greater(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_greater_equal(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_equal(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_not_equal(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_logical_and(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_logical_or(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_logical_xor(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_bitwise_and(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_bitwise_or(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_bitwise_xor(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_left_shift(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_primitive_right_shift(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_atan2(kiln_program *p, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(a, b));
}

kiln_var kiln_select(kiln_program *p, kiln_var condition, kiln_var a, kiln_var b) {
    return APPEND(OPERANDS(condition, a, b));
}

kiln_var kiln_relu(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_relu6(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_leaky_relu(kiln_program *p, kiln_var x, double slope) {
    return APPEND(OPERANDS(x), ATTRIBUTES(REAL(slope)));
}

kiln_var kiln_sigmoid(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_silu(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_hard_sigmoid(kiln_program *p, kiln_var x, double slope, double offset) {
    return APPEND(OPERANDS(x), ATTRIBUTES(REAL(slope), REAL(offset)));
}

kiln_var kiln_hard_swish(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_gelu(kiln_program *p, kiln_var x, bool approximate) {
    return APPEND(OPERANDS(x), ATTRIBUTES(BOOL(approximate)));
}

kiln_var kiln_reduce_sum(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), BOOL(keep_dim)));
}

kiln_var kiln_reduce_prod(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), BOOL(keep_dim)));
}

kiln_var kiln_reduce_min(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), BOOL(keep_dim)));
}

kiln_var kiln_reduce_max(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), BOOL(keep_dim)));
}

kiln_var kiln_reduce_mean(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), BOOL(keep_dim)));
}

kiln_var kiln_reduce_any(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), BOOL(keep_dim)));
}

kiln_var kiln_reduce_all(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), BOOL(keep_dim)));
}

kiln_var kiln_argmax(kiln_program *p, kiln_var x, kiln_dim axis, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INT(axis), BOOL(keep_dim)));
}

kiln_var kiln_argmin(kiln_program *p, kiln_var x, kiln_dim axis, bool keep_dim) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INT(axis), BOOL(keep_dim)));
}

kiln_var kiln_softmax(kiln_program *p, kiln_var x, kiln_dim axis) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INT(axis)));
}

kiln_var kiln_reshape(kiln_program *p, kiln_var x, kiln_dims shape) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(shape)));
}

kiln_var kiln_transpose(kiln_program *p, kiln_var x, kiln_dims order) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(order)));
}

kiln_var kiln_concat(kiln_program *p, const kiln_var *pieces, int count, kiln_dim axis) {
    return APPEND(.operands = pieces, .operand_count = count, ATTRIBUTES(INT(axis)));
}

kiln_var kiln_stack(kiln_program *p, const kiln_var *pieces, int count, kiln_dim axis) {
    return APPEND(.operands = pieces, .operand_count = count, ATTRIBUTES(INT(axis)));
}

kiln_var kiln_expand_dims(kiln_program *p, kiln_var x, kiln_dims axes) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes)));
}

kiln_var kiln_squeeze(kiln_program *p, kiln_var x, kiln_dims axes) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes)));
}

kiln_var kiln_primitive_broadcast_to(kiln_program *p, kiln_var x, kiln_dims out_shape,
                                     kiln_dims broadcast_axes) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(out_shape), INTS(broadcast_axes)));
}

kiln_var kiln_tile(kiln_program *p, kiln_var x, kiln_dims repeats) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(repeats)));
}

kiln_var kiln_slice(kiln_program *p, kiln_var x, kiln_dims axes, kiln_dims starts, kiln_dims ends,
                    kiln_dims strides) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes), INTS(starts), INTS(ends), INTS(strides)));
}

kiln_var kiln_flip(kiln_program *p, kiln_var x, kiln_dims axes) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INTS(axes)));
}

kiln_var kiln_layout_transform(kiln_program *p, kiln_var x, const char *src_layout,
                               const char *dst_layout) {
    return APPEND(OPERANDS(x),
                  ATTRIBUTES(STRING("src_layout", src_layout), STRING("dst_layout", dst_layout)));
}

kiln_var kiln_gather(kiln_program *p, kiln_var x, kiln_var indices, kiln_dim axis) {
    return APPEND(OPERANDS(x, indices), ATTRIBUTES(INT(axis)));
}

kiln_var kiln_gather_elements(kiln_program *p, kiln_var x, kiln_var indices, kiln_dim axis) {
    return APPEND(OPERANDS(x, indices), ATTRIBUTES(INT(axis)));
}

kiln_var kiln_gather_nd(kiln_program *p, kiln_var x, kiln_var indices, kiln_dim batch_dims) {
    return APPEND(OPERANDS(x, indices), ATTRIBUTES(INT(batch_dims)));
}

kiln_var kiln_one_hot(kiln_program *p, kiln_var indices, kiln_dim depth, kiln_dtype dtype) {
    return APPEND(OPERANDS(indices), ATTRIBUTES(INT(depth), DTYPE(dtype)));
}

kiln_var kiln_update_slice(kiln_program *p, kiln_var x, kiln_var updates, kiln_dims axes,
                           kiln_dims starts, kiln_dims ends, kiln_dims strides) {
    return APPEND(OPERANDS(x, updates),
                  ATTRIBUTES(INTS(axes), INTS(starts), INTS(ends), INTS(strides)));
}

kiln_var kiln_cumsum(kiln_program *p, kiln_var x, kiln_dim axis, bool exclusive, bool reverse) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INT(axis), BOOL(exclusive), BOOL(reverse)));
}

kiln_var kiln_mul(kiln_program *p, kiln_var a, kiln_var b, kiln_dim x_num_col_dims,
                  kiln_dim y_num_col_dims) {
    return APPEND(OPERANDS(a, b), ATTRIBUTES(INT(x_num_col_dims), INT(y_num_col_dims)));
}

kiln_var kiln_mulbias(kiln_program *p, kiln_var a, kiln_var b, kiln_var bias,
                      kiln_dim x_num_col_dims, kiln_dim y_num_col_dims) {
    return APPEND(OPERANDS(a, b, bias), ATTRIBUTES(INT(x_num_col_dims), INT(y_num_col_dims)));
}

kiln_var kiln_matmul(kiln_program *p, kiln_var a, kiln_var b, bool transpose_a, bool transpose_b,
                     double alpha) {
    return APPEND(OPERANDS(a, b), ATTRIBUTES(BOOL(transpose_a), BOOL(transpose_b), REAL(alpha)));
}

kiln_var kiln_quantized_matmul(kiln_program *p, kiln_var a, kiln_var b, bool transpose_a,
                               bool transpose_b) {
    return APPEND(OPERANDS(a, b), ATTRIBUTES(BOOL(transpose_a), BOOL(transpose_b)));
}

kiln_var kiln_quantize(kiln_program *p, kiln_var x, kiln_var scale, kiln_var zero_point,
                       kiln_dim axis, kiln_dim block_size, bool int4) {
    return APPEND(OPERANDS(x, scale, zero_point),
                  ATTRIBUTES(INT(axis), INT(block_size), BOOL(int4)));
}

kiln_var kiln_dequantize(kiln_program *p, kiln_var x, kiln_var scale, kiln_var zero_point,
                         kiln_dim axis, kiln_dim block_size) {
    return APPEND(OPERANDS(x, scale, zero_point), ATTRIBUTES(INT(axis), INT(block_size)));
}

kiln_var kiln_requantize(kiln_program *p, kiln_var x, kiln_var multiplier, kiln_var zero_point,
                         kiln_dim axis, bool round_first) {
    return APPEND(OPERANDS(x, multiplier, zero_point), ATTRIBUTES(INT(axis), BOOL(round_first)));
}

kiln_var kiln_unpack_int4(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_roi_align(kiln_program *p, kiln_var x, kiln_var boxes, kiln_var image_indices,
                        kiln_dim output_height, kiln_dim output_width, double spatial_scale,
                        kiln_dim sampling_ratio, bool aligned, const char *mode) {
    return APPEND(OPERANDS(x, boxes, image_indices),
                  ATTRIBUTES(INT(output_height), INT(output_width), REAL(spatial_scale),
                             INT(sampling_ratio), BOOL(aligned), STRING("mode", mode)));
}

kiln_var kiln_roi_pool(kiln_program *p, kiln_var x, kiln_var boxes, kiln_var image_indices,
                       kiln_dim output_height, kiln_dim output_width, double spatial_scale) {
    return APPEND(OPERANDS(x, boxes, image_indices),
                  ATTRIBUTES(INT(output_height), INT(output_width), REAL(spatial_scale)));
}

kiln_var kiln_non_max_suppression(kiln_program *p, kiln_var boxes, kiln_var scores,
                                  kiln_var iou_threshold, kiln_var score_threshold, kiln_var sigma,
                                  kiln_dim max_count, kiln_dim max_candidates, const char *method,
                                  const char *convention, double eta) {
    return APPEND(OPERANDS(boxes, scores, iou_threshold, score_threshold, sigma),
                  ATTRIBUTES(INT(max_count), INT(max_candidates), STRING("method", method),
                             STRING("convention", convention), REAL(eta)));
}

kiln_var kiln_check_indices(kiln_program *p, kiln_var indices, kiln_var sizes) {
    return APPEND(OPERANDS(indices, sizes));
}

kiln_var kiln_bitcast(kiln_program *p, kiln_var x, kiln_dtype dtype) {
    return APPEND(OPERANDS(x), ATTRIBUTES(DTYPE(dtype)));
}

kiln_var kiln_random_key(kiln_program *p, kiln_dim seed) {
    return APPEND(ATTRIBUTES(INT(seed)));
}

kiln_var kiln_random_bits(kiln_program *p, kiln_var key, kiln_dtype dtype, kiln_dims shape) {
    return APPEND(OPERANDS(key), ATTRIBUTES(DTYPE(dtype), INTS(shape)));
}

kiln_var kiln_random_uniform(kiln_program *p, kiln_var key, kiln_dtype dtype, kiln_dims shape,
                             double low, double high) {
    return APPEND(OPERANDS(key), ATTRIBUTES(DTYPE(dtype), INTS(shape), REAL(low), REAL(high)));
}

kiln_var kiln_random_normal(kiln_program *p, kiln_var key, kiln_dtype dtype, kiln_dims shape,
                            double mean, double stddev) {
    return APPEND(OPERANDS(key), ATTRIBUTES(DTYPE(dtype), INTS(shape), REAL(mean), REAL(stddev)));
}

kiln_var kiln_fft(kiln_program *p, kiln_var x, bool inverse) {
    return APPEND(OPERANDS(x), ATTRIBUTES(BOOL(inverse)));
}

kiln_var kiln_rfft(kiln_program *p, kiln_var x) {
    return APPEND(OPERANDS(x));
}

kiln_var kiln_irfft(kiln_program *p, kiln_var x, kiln_dim length) {
    return APPEND(OPERANDS(x), ATTRIBUTES(INT(length)));
}
