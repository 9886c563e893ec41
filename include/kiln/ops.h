// The ops. Each function appends one instruction to a program and returns its result.
//
// Operands of one op have one element type: there is no implicit promotion. Elementwise ops
// broadcast as NumPy does, and comparisons and predicates give bools. A negative axis or index
// counts from the end, and an index out of range fails the run. Indices are of any integer type.
// docs/ops.md has each op's types, and docs/numerics.md the rules for NaN, overflow and division.
//
// Written by `./dev generate` from the table in ops/: edit that table, not this file.
#ifndef KILN_OPS_H
#define KILN_OPS_H

#include "kiln/special_ops.h"

#ifdef __cplusplus
extern "C" {
#endif

/// start, start + step, and so on: `count` elements.
kiln_var kiln_arange(kiln_program *p, kiln_dtype dtype, kiln_dim count, double start, double step);

/// A vector of sizes, which may be dynamic. It gives a shape as a tensor.
kiln_var kiln_dims_tensor(kiln_program *p, kiln_dtype dtype, kiln_dims values);

/// x itself.
kiln_var kiln_assign(kiln_program *p, kiln_var x);

/// x itself.
kiln_var kiln_primitive_identity(kiln_program *p, kiln_var x);

/// -x
kiln_var kiln_primitive_negative(kiln_program *p, kiln_var x);

/// |x|
kiln_var kiln_primitive_abs(kiln_program *p, kiln_var x);

/// -1, 0 or 1; NaN stays NaN.
kiln_var kiln_primitive_sign(kiln_program *p, kiln_var x);

/// Rounds down.
kiln_var kiln_primitive_floor(kiln_program *p, kiln_var x);

/// Rounds up.
kiln_var kiln_primitive_ceil(kiln_program *p, kiln_var x);

/// Rounds towards zero.
kiln_var kiln_primitive_trunc(kiln_program *p, kiln_var x);

/// Rounds halves away from zero.
kiln_var kiln_primitive_round(kiln_program *p, kiln_var x);

/// Rounds halves to the even neighbour.
kiln_var kiln_round_even(kiln_program *p, kiln_var x);

/// The square root.
kiln_var kiln_primitive_sqrt(kiln_program *p, kiln_var x);

/// 1 / sqrt(x)
kiln_var kiln_primitive_rsqrt(kiln_program *p, kiln_var x);

/// e to the power x.
kiln_var kiln_primitive_exp(kiln_program *p, kiln_var x);

/// The error function.
kiln_var kiln_primitive_erf(kiln_program *p, kiln_var x);

/// 1 - erf(x), with full relative accuracy where erf(x) is close to 1.
kiln_var kiln_erfc(kiln_program *p, kiln_var x);

/// The natural logarithm.
kiln_var kiln_primitive_log(kiln_program *p, kiln_var x);

/// The logarithm to base 2.
kiln_var kiln_primitive_log2(kiln_program *p, kiln_var x);

/// The logarithm to base 10.
kiln_var kiln_primitive_log10(kiln_program *p, kiln_var x);

/// The sine.
kiln_var kiln_primitive_sin(kiln_program *p, kiln_var x);

/// The cosine.
kiln_var kiln_primitive_cos(kiln_program *p, kiln_var x);

/// The tangent.
kiln_var kiln_primitive_tan(kiln_program *p, kiln_var x);

/// The hyperbolic sine.
kiln_var kiln_primitive_sinh(kiln_program *p, kiln_var x);

/// The hyperbolic cosine.
kiln_var kiln_primitive_cosh(kiln_program *p, kiln_var x);

/// The hyperbolic tangent.
kiln_var kiln_primitive_tanh(kiln_program *p, kiln_var x);

/// The inverse of sin.
kiln_var kiln_primitive_asin(kiln_program *p, kiln_var x);

/// The inverse of cos.
kiln_var kiln_primitive_acos(kiln_program *p, kiln_var x);

/// The inverse of tan.
kiln_var kiln_primitive_atan(kiln_program *p, kiln_var x);

/// The inverse of sinh.
kiln_var kiln_primitive_asinh(kiln_program *p, kiln_var x);

/// The inverse of cosh.
kiln_var kiln_primitive_acosh(kiln_program *p, kiln_var x);

/// The inverse of tanh.
kiln_var kiln_primitive_atanh(kiln_program *p, kiln_var x);

/// Whether x is NaN.
kiln_var kiln_primitive_isnan(kiln_program *p, kiln_var x);

/// Whether x is finite.
kiln_var kiln_primitive_isfinite(kiln_program *p, kiln_var x);

/// Whether x is infinite.
kiln_var kiln_primitive_isinf(kiln_program *p, kiln_var x);

/// ~x
kiln_var kiln_primitive_bitwise_not(kiln_program *p, kiln_var x);

/// Whether x is 0.
kiln_var kiln_primitive_logical_not(kiln_program *p, kiln_var x);

/// scale * x + bias, or scale * (x + bias). For integers, `scale` and `bias` must be integers.
kiln_var kiln_scale(kiln_program *p, kiln_var x, double scale, double bias, bool bias_after_scale);

/// min(max(x, low), high). An infinite bound is no bound.
kiln_var kiln_clip(kiln_program *p, kiln_var x, double low, double high);

/// Integers wrap. Floats become integers by truncating and saturating, with NaN giving 0. A cast to
/// f16 or bf16 rounds to f32 first.
kiln_var kiln_cast(kiln_program *p, kiln_var x, kiln_dtype dtype);

/// a + b
kiln_var kiln_add(kiln_program *p, kiln_var a, kiln_var b);

/// a * b
kiln_var kiln_multiply(kiln_program *p, kiln_var a, kiln_var b);

/// a + b, with b's first axis at a's `axis`. With -1, their last axes are aligned.
kiln_var kiln_elementwise_add(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis);

/// a - b, aligned as in elementwise_add.
kiln_var kiln_elementwise_sub(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis);

/// a * b, aligned as in elementwise_add.
kiln_var kiln_elementwise_mul(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis);

/// a / b, aligned as in elementwise_add.
kiln_var kiln_elementwise_div(kiln_program *p, kiln_var a, kiln_var b, kiln_dim axis);

/// a - b
kiln_var kiln_primitive_subtract(kiln_program *p, kiln_var a, kiln_var b);

/// a / b. Integers truncate.
kiln_var kiln_primitive_divide(kiln_program *p, kiln_var a, kiln_var b);

/// The remainder that has a's sign, as C's % and fmod give.
kiln_var kiln_primitive_mod(kiln_program *p, kiln_var a, kiln_var b);

/// floor(a / b)
kiln_var kiln_primitive_floor_divide(kiln_program *p, kiln_var a, kiln_var b);

/// The floor of the unrounded quotient, as Python's // gives: 9 for 1 and 0.1.
kiln_var kiln_exact_floor_divide(kiln_program *p, kiln_var a, kiln_var b);

/// The remainder that has b's sign.
kiln_var kiln_primitive_floor_mod(kiln_program *p, kiln_var a, kiln_var b);

/// a to the power b. For integers, a negative power is truncated.
kiln_var kiln_primitive_power(kiln_program *p, kiln_var a, kiln_var b);

/// The maximum of a and b.
kiln_var kiln_primitive_max(kiln_program *p, kiln_var a, kiln_var b);

/// The minimum of a and b.
kiln_var kiln_primitive_min(kiln_program *p, kiln_var a, kiln_var b);

/// a < b
kiln_var kiln_primitive_less(kiln_program *p, kiln_var a, kiln_var b);

/// a <= b
kiln_var kiln_primitive_less_equal(kiln_program *p, kiln_var a, kiln_var b);

/// a > b
kiln_var kiln_primitive_greater(kiln_program *p, kiln_var a, kiln_var b);

/// a >= b
kiln_var kiln_primitive_greater_equal(kiln_program *p, kiln_var a, kiln_var b);

/// a == b
kiln_var kiln_primitive_equal(kiln_program *p, kiln_var a, kiln_var b);

/// a != b
kiln_var kiln_primitive_not_equal(kiln_program *p, kiln_var a, kiln_var b);

/// Whether neither is 0.
kiln_var kiln_primitive_logical_and(kiln_program *p, kiln_var a, kiln_var b);

/// Whether either is not 0.
kiln_var kiln_primitive_logical_or(kiln_program *p, kiln_var a, kiln_var b);

/// Whether exactly one is 0.
kiln_var kiln_primitive_logical_xor(kiln_program *p, kiln_var a, kiln_var b);

/// a & b
kiln_var kiln_primitive_bitwise_and(kiln_program *p, kiln_var a, kiln_var b);

/// a | b
kiln_var kiln_primitive_bitwise_or(kiln_program *p, kiln_var a, kiln_var b);

/// a ^ b
kiln_var kiln_primitive_bitwise_xor(kiln_program *p, kiln_var a, kiln_var b);

/// a << b
kiln_var kiln_primitive_left_shift(kiln_program *p, kiln_var a, kiln_var b);

/// a >> b, keeping the sign.
kiln_var kiln_primitive_right_shift(kiln_program *p, kiln_var a, kiln_var b);

/// The angle of the point (b, a).
kiln_var kiln_atan2(kiln_program *p, kiln_var a, kiln_var b);

/// a where the bool `condition` holds, and b elsewhere.
kiln_var kiln_select(kiln_program *p, kiln_var condition, kiln_var a, kiln_var b);

/// max(x, 0)
kiln_var kiln_relu(kiln_program *p, kiln_var x);

/// x clamped to [0, 6].
kiln_var kiln_relu6(kiln_program *p, kiln_var x);

/// x, or slope * x where x is negative.
kiln_var kiln_leaky_relu(kiln_program *p, kiln_var x, double slope);

/// 1 / (1 + exp(-x))
kiln_var kiln_sigmoid(kiln_program *p, kiln_var x);

/// x * sigmoid(x)
kiln_var kiln_silu(kiln_program *p, kiln_var x);

/// slope * x + offset, clamped to [0, 1].
kiln_var kiln_hard_sigmoid(kiln_program *p, kiln_var x, double slope, double offset);

/// x * relu6(x + 3) / 6
kiln_var kiln_hard_swish(kiln_program *p, kiln_var x);

/// x * (1 + erf(x / sqrt(2))) / 2, or its usual approximation by tanh.
kiln_var kiln_gelu(kiln_program *p, kiln_var x, bool approximate);

/// The sum over the axes. In every reduction, no axes means all of them.
kiln_var kiln_reduce_sum(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim);

/// The product.
kiln_var kiln_reduce_prod(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim);

/// The minimum; for no elements, the type's highest value.
kiln_var kiln_reduce_min(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim);

/// The maximum; for no elements, the type's lowest value.
kiln_var kiln_reduce_max(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim);

/// The mean.
kiln_var kiln_reduce_mean(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim);

/// Whether any is not 0.
kiln_var kiln_reduce_any(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim);

/// Whether none is 0.
kiln_var kiln_reduce_all(kiln_program *p, kiln_var x, kiln_dims axes, bool keep_dim);

/// The i64 index of the first maximum, or of the first NaN. The axis cannot be empty.
kiln_var kiln_argmax(kiln_program *p, kiln_var x, kiln_dim axis, bool keep_dim);

/// As argmax, for the minimum.
kiln_var kiln_argmin(kiln_program *p, kiln_var x, kiln_dim axis, bool keep_dim);

/// exp(x), divided by its sum along the axis.
kiln_var kiln_softmax(kiln_program *p, kiln_var x, kiln_dim axis);

/// The same elements in another shape. A 0 copies the size at that index, and a single -1 is
/// inferred.
kiln_var kiln_reshape(kiln_program *p, kiln_var x, kiln_dims shape);

/// The result's axis i is x's axis order[i].
kiln_var kiln_transpose(kiln_program *p, kiln_var x, kiln_dims order);

/// Concatenates tensors along an axis.
kiln_var kiln_concat(kiln_program *p, const kiln_var *pieces, int count, kiln_dim axis);

/// Concatenates tensors of equal shape along a new axis.
kiln_var kiln_stack(kiln_program *p, const kiln_var *pieces, int count, kiln_dim axis);

/// Inserts axes of size 1 at the given indices of the result.
kiln_var kiln_expand_dims(kiln_program *p, kiln_var x, kiln_dims axes);

/// Removes axes of size 1. No axes means all whose size is statically 1.
kiln_var kiln_squeeze(kiln_program *p, kiln_var x, kiln_dims axes);

/// x's axis i becomes axis broadcast_axes[i]. With none given, the last axes are aligned.
kiln_var kiln_primitive_broadcast_to(kiln_program *p, kiln_var x, kiln_dims out_shape,
                                     kiln_dims broadcast_axes);

/// Repeats each axis. The shorter of the shape and `repeats` gains leading ones.
kiln_var kiln_tile(kiln_program *p, kiln_var x, kiln_dims repeats);

/// Python's x[start:end:stride] along each of `axes`, which if empty are 0, 1 and so on. Negative
/// bounds count from the end, and bounds are clamped: INT64_MAX, and INT64_MIN for a negative
/// stride, leave an end open. Empty strides are all 1. The result may be empty.
kiln_var kiln_slice(kiln_program *p, kiln_var x, kiln_dims axes, kiln_dims starts, kiln_dims ends,
                    kiln_dims strides);

/// Reverses the axes.
kiln_var kiln_flip(kiln_program *p, kiln_var x, kiln_dims axes);

/// In a layout such as NCHW16c, an uppercase letter is an axis, and a number with a lowercase
/// letter is an inner block of that axis: [N, C / 16, H, W, 16]. Axes may be split, merged and
/// reordered.
kiln_var kiln_layout_transform(kiln_program *p, kiln_var x, const char *src_layout,
                               const char *dst_layout);

/// As NumPy's take: the axis is replaced by those of the indices.
kiln_var kiln_gather(kiln_program *p, kiln_var x, kiln_var indices, kiln_dim axis);

/// As NumPy's take_along_axis: the indices have x's rank, and the result has their shape.
kiln_var kiln_gather_elements(kiln_program *p, kiln_var x, kiln_var indices, kiln_dim axis);

/// The indices' last axis holds tuples, each of which indexes x's leading axes. The first
/// `batch_dims` axes are common to both, and the tuples start after them.
kiln_var kiln_gather_nd(kiln_program *p, kiln_var x, kiln_var indices, kiln_dim batch_dims);

/// Adds a last axis of size `depth`, which is 1 at the index and 0 elsewhere.
kiln_var kiln_one_hot(kiln_program *p, kiln_var indices, kiln_dim depth, kiln_dtype dtype);

/// x with what `slice` would give replaced by `updates`, which broadcast to it.
kiln_var kiln_update_slice(kiln_program *p, kiln_var x, kiln_var updates, kiln_dims axes,
                           kiln_dims starts, kiln_dims ends, kiln_dims strides);

/// Cumulative sums. With `exclusive`, each sum omits its own element; with `reverse`, summation
/// starts at the end.
kiln_var kiln_cumsum(kiln_program *p, kiln_var x, kiln_dim axis, bool exclusive, bool reverse);

/// [M, K] times [K, N]. M is a's first `x_num_col_dims` axes, and K is b's first `y_num_col_dims`.
kiln_var kiln_mul(kiln_program *p, kiln_var a, kiln_var b, kiln_dim x_num_col_dims,
                  kiln_dim y_num_col_dims);

/// As mul, with the axes of M and N left unflattened, plus a bias that broadcasts to the result.
kiln_var kiln_mulbias(kiln_program *p, kiln_var a, kiln_var b, kiln_var bias,
                      kiln_dim x_num_col_dims, kiln_dim y_num_col_dims);

/// alpha * a * b over the last two axes, each optionally transposed; the others broadcast. A 1-D
/// `a` is a row and a 1-D `b` is a column, and that axis of size 1 stays in the result.
kiln_var kiln_matmul(kiln_program *p, kiln_var a, kiln_var b, bool transpose_a, bool transpose_b,
                     double alpha);

/// As matmul, but if `b` is dequantised from 4-bit constants in blocks, each such block of a row of
/// `a` may be rounded to 8 bits. That is faster, and less accurate.
kiln_var kiln_quantized_matmul(kiln_program *p, kiln_var a, kiln_var b, bool transpose_a,
                               bool transpose_b);

/// round_even(x / scale) + zero_point, saturated to the type of `zero_point` (i8, u8 or i16), or
/// with `int4` to 4 bits of that signedness. x and `scale` are f32, and NaN gives the lowest value.
/// The two parameters are shaped as for dequantize.
kiln_var kiln_quantize(kiln_program *p, kiln_var x, kiln_var scale, kiln_var zero_point,
                       kiln_dim axis, kiln_dim block_size, bool int4);

/// (x - zero_point) * scale, in f32. x and `zero_point` are both i8, u8, i16 or i32. Each parameter
/// has one element, or is a vector along `axis`, or broadcasts to x. With a `block_size`, it has
/// one element, or the shape of x with one index for each block along `axis`.
kiln_var kiln_dequantize(kiln_program *p, kiln_var x, kiln_var scale, kiln_var zero_point,
                         kiln_dim axis, kiln_dim block_size);

/// round_even(x * multiplier + zero_point), saturated to the type of `zero_point`. With
/// `round_first`, the zero point is added after rounding, which changes only ties. The i32 x is
/// converted to f32, and nothing else is rounded before the result. The two parameters are shaped
/// as for dequantize.
kiln_var kiln_requantize(kiln_program *p, kiln_var x, kiln_var multiplier, kiln_var zero_point,
                         kiln_dim axis, bool round_first);

/// Each byte of x as two 4-bit integers, low half first, which doubles the last axis. They are
/// signed if x is.
kiln_var kiln_unpack_int4(kiln_program *p, kiln_var x);

/// Pools a region of an image of the NCHW x for each row (x1, y1, x2, y2) of boxes, times
/// `spatial_scale`, into [regions, channels, output_height, output_width]. A bin is the mean of
/// `sampling_ratio` bilinear samples along each axis, or if that is 0, of one for each pixel, up to
/// 1024. `aligned` moves the boxes by -0.5; without it they are at least 1 pixel wide. The mode max
/// takes the largest weighted pixel of any sample, as in ONNX.
kiln_var kiln_roi_align(kiln_program *p, kiln_var x, kiln_var boxes, kiln_var image_indices,
                        kiln_dim output_height, kiln_dim output_width, double spatial_scale,
                        kiln_dim sampling_ratio, bool aligned, const char *mode);

/// As roi_align, but the scaled corners are rounded to pixels, which the region includes, and a bin
/// is the maximum of its pixels, or 0 if it has none. A NaN is ignored.
kiln_var kiln_roi_pool(kiln_program *p, kiln_var x, kiln_var boxes, kiln_var image_indices,
                       kiln_dim output_height, kiln_dim output_width, double spatial_scale);

/// Selects boxes for each class of each image. scores is [images, classes, n], and boxes is [images
/// or 1, classes or 1, n, 4], with the low corner first. The candidates are the boxes that score
/// above score_threshold, best first and then by index, and at most `max_candidates` unless that is
/// negative. The two results are the i32 indices and the scores of the first `max_count`
/// selections, padded with -1 and -inf to the largest count of any class. The method greedy drops a
/// box whose IoU with a selected one is above iou_threshold, which each selection multiplies by an
/// `eta` below 1 while it is above 0.5. If sigma is positive, it multiplies the score by exp(-IoU^2
/// / (2 sigma)) instead (Soft-NMS). The matrix methods select every candidate, with the decayed
/// score of Matrix NMS. In the convention closed, touching boxes without area suppress each other,
/// and pixel also adds 1 to each width and height. The convention unordered is open, for boxes that
/// are given by any two opposite corners.
kiln_var kiln_non_max_suppression(kiln_program *p, kiln_var boxes, kiln_var scores,
                                  kiln_var iou_threshold, kiln_var score_threshold, kiln_var sigma,
                                  kiln_dim max_count, kiln_dim max_candidates, const char *method,
                                  const char *convention, double eta);

/// The indices. A run fails if it uses one that is negative, or not below its size.
kiln_var kiln_check_indices(kiln_program *p, kiln_var indices, kiln_var sizes);

/// The bits of x as another type of the same size. Any byte but 0 is a true bool.
kiln_var kiln_bitcast(kiln_program *p, kiln_var x, kiln_dtype dtype);

/// A key for one random op, as i64[3]. Each execution draws a new one. Unless it is negative,
/// `seed` is used where the caller has set none.
kiln_var kiln_random_key(kiln_program *p, kiln_dim seed);

/// Uniform i32 or i64 values: the Philox-4x32-10 stream with the key key[0], from the counter whose
/// low and high halves are key[1] and key[2].
kiln_var kiln_random_bits(kiln_program *p, kiln_var key, kiln_dtype dtype, kiln_dims shape);

/// low + u * (high - low), for floating-point values u that are uniform in [0, 1). Equal keys give
/// equal values.
kiln_var kiln_random_uniform(kiln_program *p, kiln_var key, kiln_dtype dtype, kiln_dims shape,
                             double low, double high);

/// Normally distributed floating-point values. Equal keys give equal values.
kiln_var kiln_random_normal(kiln_program *p, kiln_var key, kiln_dtype dtype, kiln_dims shape,
                            double mean, double stddev);

/// The discrete Fourier transform of complex signals [..., length, 2], whose last axis has the real
/// and imaginary parts. The inverse divides by the length. Any length takes O(n log n) time.
kiln_var kiln_fft(kiln_program *p, kiln_var x, bool inverse);

/// The bins [..., length / 2 + 1, 2] of the Fourier transform of real signals [..., length]. The
/// other bins are their conjugates.
kiln_var kiln_rfft(kiln_program *p, kiln_var x);

/// The inverse of rfft. It ignores the imaginary parts of the bins that must be real.
kiln_var kiln_irfft(kiln_program *p, kiln_var x, kiln_dim length);

#ifdef __cplusplus
}
#endif
#endif
