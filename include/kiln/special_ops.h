// The ops whose functions take data, options or enumerators, or give several results. ops.h, which
// includes this, has the rest, and the rules that hold for all.
#ifndef KILN_SPECIAL_OPS_H
#define KILN_SPECIAL_OPS_H

#include "kiln/program.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Constants

/// Copies dense, row-major data, which need not be aligned.
kiln_var kiln_constant(kiln_program *p, kiln_dtype dtype, kiln_dims shape, const void *data);

/// As kiln_constant, but uses `data` in place. It must stay valid and unchanged until Kiln calls
/// `release(state)`, which it does exactly once, on failure too, unless `release` is NULL. That is
/// during this call if the data is copied after all, because it is small or misaligned; and at the
/// latest when every program and executable with the constant has been destroyed, on the thread
/// that destroys the last. An executable reads the data in place if it needs no other layout, and
/// its address and size are multiples of 64 bytes.
kiln_var kiln_lend_constant(kiln_program *p, kiln_dtype dtype, kiln_dims shape, const void *data,
                            void (*release)(void *state), void *state);

/// A tensor filled with `value`, cast to `dtype`. A `str_value` that is neither NULL nor empty
/// replaces it: "inf", "-inf", "nan" or a number, which for i64 is read exactly.
kiln_var kiln_fill_constant(kiln_program *p, kiln_dtype dtype, kiln_dims shape, double value,
                            const char *str_value);

/// A constant of rank 0. `name`, which may be NULL, names the instruction.
kiln_var kiln_primitive_const_scalar(kiln_program *p, kiln_dtype dtype, double value,
                                     const char *name);

/// A constant that kiln_set_parameter can replace between runs. This copies its first value.
kiln_var kiln_parameter(kiln_program *p, const char *name, kiln_dtype dtype, kiln_dims shape,
                        const void *data);

// ---- Activations

typedef enum {
    KILN_DOWNGRADE_IN_INFER, ///< x * (1 - dropout_prob)
    KILN_UPSCALE_IN_TRAIN,   ///< x
} kiln_dropout_implementation;

kiln_var kiln_dropout_infer(kiln_program *p, kiln_var x, double dropout_prob,
                            kiln_dropout_implementation implementation);

// ---- Ordering and normalisation

/// The k largest or smallest along an axis, best first, and their i64 positions if `positions` is
/// not NULL. Equal values keep their order, and NaN is above every number. A full k sorts.
kiln_var kiln_topk(kiln_program *p, kiln_var x, kiln_dim k, kiln_dim axis, bool largest,
                   kiln_var *positions);

/// Where the channels are: axis 1, as in NCHW, or the last axis, as in NHWC.
typedef enum { KILN_NCHW, KILN_NHWC } kiln_data_format;

/// (x - mean) * scale / sqrt(variance + epsilon) + bias, with one of each for each channel. An
/// NCHW input may also be blocked, as [N, C / c, H, W, c]. The three functions mean the same.
kiln_var kiln_batchnorm(kiln_program *p, kiln_var x, kiln_var scale, kiln_var bias, kiln_var mean,
                        kiln_var variance, double epsilon, kiln_data_format data_format);
kiln_var kiln_fused_batchnorm_inference(kiln_program *p, kiln_var x, kiln_var scale, kiln_var bias,
                                        kiln_var mean, kiln_var variance, double epsilon,
                                        kiln_data_format data_format);
kiln_var kiln_fused_meta_batchnorm_inference(kiln_program *p, kiln_var x, kiln_var scale,
                                             kiln_var bias, kiln_var mean, kiln_var variance,
                                             double epsilon, kiln_data_format data_format);

/// Normalises over the axes from `begin_axis` on. The scale and the bias broadcast to x, and each
/// may be KILN_NO_VAR.
kiln_var kiln_layer_norm(kiln_program *p, kiln_var x, kiln_var scale, kiln_var bias, int begin_axis,
                         double epsilon);

// ---- Shapes

/// Splits `axis` into `sizes`, of which one may be -1, and sets one entry of `pieces` for each.
void kiln_split(kiln_program *p, kiln_var x, kiln_dim axis, kiln_dims sizes, kiln_var *pieces);

/// As NumPy's modes. Reflecting does not repeat the edge.
typedef enum { KILN_PAD_CONSTANT, KILN_PAD_REFLECT, KILN_PAD_EDGE, KILN_PAD_WRAP } kiln_pad_mode;

/// `before` and `after` each have an entry for every axis. A negative one crops the axis first.
kiln_var kiln_pad(kiln_program *p, kiln_var x, kiln_dims before, kiln_dims after,
                  kiln_pad_mode mode, double value);

typedef enum { KILN_RESIZE_NEAREST, KILN_RESIZE_LINEAR, KILN_RESIZE_CUBIC } kiln_resize_mode;

/// The source coordinate of index i of the result.
typedef enum {
    KILN_HALF_PIXEL,    ///< (i + 0.5) / scale - 0.5
    KILN_ASYMMETRIC,    ///< i / scale
    KILN_ALIGN_CORNERS, ///< i * (old size - 1) / (new size - 1)
} kiln_resize_coordinates;

typedef enum {
    KILN_ROUND_HALF_UP,
    KILN_ROUND_HALF_DOWN,
    KILN_ROUND_DOWN,
    KILN_ROUND_UP
} kiln_resize_rounding;

/// Zeroed options, or NULL, are the defaults.
typedef struct {
    kiln_resize_mode mode;
    kiln_resize_coordinates coordinates;
    kiln_resize_rounding rounding; ///< Of a coordinate, to its nearest neighbour.
    double scales[KILN_MAX_RANK];  ///< By axis. If 0, the new size over the old.
} kiln_resize_options;

/// Resamples each axis whose size changes, without antialiasing. The border repeats outwards.
kiln_var kiln_resize(kiln_program *p, kiln_var x, kiln_dims shape,
                     const kiln_resize_options *options);

// ---- Scattering

typedef enum {
    KILN_SCATTER_REPLACE,
    KILN_SCATTER_ADD,
    KILN_SCATTER_MULTIPLY,
    KILN_SCATTER_MIN,
    KILN_SCATTER_MAX
} kiln_scatter_reduction;

/// x, with `updates` applied where the matching gather would read. They broadcast to that gather's
/// shape and are applied in order, so of two replacements the later wins.
kiln_var kiln_scatter(kiln_program *p, kiln_var x, kiln_var indices, kiln_var updates,
                      kiln_dim axis, kiln_scatter_reduction reduction);
kiln_var kiln_scatter_elements(kiln_program *p, kiln_var x, kiln_var indices, kiln_var updates,
                               kiln_dim axis, kiln_scatter_reduction reduction);
kiln_var kiln_scatter_nd(kiln_program *p, kiln_var x, kiln_var indices, kiln_var updates,
                         kiln_scatter_reduction reduction);

// ---- Convolution and pooling

typedef enum {
    KILN_PADDING_EXPLICIT,
    KILN_PADDING_SAME,       ///< The size is the input's over the stride. Odd padding goes last.
    KILN_PADDING_SAME_LOWER, ///< The same, with odd padding first.
    /// No padding. As in TensorFlow, an axis that is shorter than the window, by less than twice
    /// the stride, gives an empty result instead of an error.
    KILN_PADDING_VALID,
} kiln_padding_algorithm;

/// Zeroed options, or NULL, are the defaults. Each list has an entry for each spatial axis.
/// A padding list may instead give all leading and then all trailing pads: top, left, bottom,
/// right.
typedef struct {
    kiln_dims stride;   ///< 1 if empty.
    kiln_dims padding;  ///< 0 if empty.
    kiln_dims dilation; ///< 1 if empty.
    int groups;         ///< If 0, it follows from the shapes.
    kiln_data_format data_format;
    kiln_padding_algorithm padding_algorithm;
} kiln_conv_options;

/// The filter is [outputs, inputs / groups, window...] in either format, and is not flipped.
kiln_var kiln_conv1d(kiln_program *p, kiln_var x, kiln_var filter,
                     const kiln_conv_options *options);
kiln_var kiln_conv2d(kiln_program *p, kiln_var x, kiln_var filter,
                     const kiln_conv_options *options);
kiln_var kiln_conv3d(kiln_program *p, kiln_var x, kiln_var filter,
                     const kiln_conv_options *options);

/// The filter is [channels, multiplier, height, width], and output f reads channel f / multiplier.
/// The options' groups are not used.
kiln_var kiln_depthwise_conv2d(kiln_program *p, kiln_var x, kiln_var filter,
                               const kiln_conv_options *options);

/// [N, C / c, H, W, c] with a filter of [O / o, C / groups / i, height, width, i, o] gives
/// [N, O / o, H', W', o]. The options' format is not used.
kiln_var kiln_conv2d_nchwc(kiln_program *p, kiln_var x, kiln_var filter,
                           const kiln_conv_options *options);

/// The filter is [inputs, outputs / groups, window...]. The padding, which must be explicit, is
/// cut off the result, and `output_padding`, if not empty, is added at the end of each axis.
kiln_var kiln_conv2d_transpose(kiln_program *p, kiln_var x, kiln_var filter,
                               const kiln_conv_options *options, kiln_dims output_padding);
kiln_var kiln_conv3d_transpose(kiln_program *p, kiln_var x, kiln_var filter,
                               const kiln_conv_options *options, kiln_dims output_padding);

typedef enum { KILN_POOL_MAX, KILN_POOL_AVG } kiln_pool_type;

typedef struct {
    kiln_pool_type pool_type;
    kiln_dims kernel_size;
    kiln_dims stride_size;  ///< 1 if empty.
    kiln_dims padding_size; ///< As for a convolution. Max pooling ignores the padding.
    bool ceil_mode;         ///< Adds a last, partial window, unless it would start in the padding.
    bool inclusive;         ///< An average divides by the whole window size, including padding.
    bool global_pooling;    ///< One window covers the plane.
    bool adaptive;          ///< kernel_size is the result's size.
    kiln_data_format data_format;
    kiln_padding_algorithm padding_algorithm;
} kiln_pool_options;

kiln_var kiln_pool1d(kiln_program *p, kiln_var x, const kiln_pool_options *options);
kiln_var kiln_pool2d(kiln_program *p, kiln_var x, const kiln_pool_options *options);
kiln_var kiln_pool3d(kiln_program *p, kiln_var x, const kiln_pool_options *options);

#ifdef __cplusplus
}
#endif
#endif
