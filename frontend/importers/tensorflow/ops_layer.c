// Converters for matrix products, convolution, pooling, patches and normalisation.
#include "base/shape.h"
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/einsum.h"
#include "frontend/importers/common/windows.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

#include <math.h>

// ---- Products

enum { UNBATCHED, BATCHED };

static kiln_var convert_matmul(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    bool batched = c->converter->variant == BATCHED;
    for (int i = 0; i < 2 && !batched; i++)
        get_shape_of_rank(c, x[i], 2);
    for (int i = 0; i < 2 && !batched; i++)
        get_shape_of_rank(c, x[i], 2);
    kiln_dtype dtype = find_attribute(c, "Tout") ? tensorflow_get_dtype_attribute(c, "Tout", NULL)
                                                 : kiln_var_dtype(c->p, x[0]);
    dtype = dtype_is_in(dtype, HALF_TYPES) ? KILN_F32 : dtype;
    kiln_var a = cast_to_dtype(c, x[0], dtype), b = cast_to_dtype(c, x[1], dtype);
    return kiln_matmul(c->p, a, b, get_bool_attribute(c, batched ? "adj_x" : "transpose_a", false),
                       get_bool_attribute(c, batched ? "adj_y" : "transpose_b", false), 1);
}

static kiln_var convert_bias_add(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    return kiln_add(c->p, x[0],
                    reshape_for_broadcast(c, x[1],
                                          tensorflow_get_data_format(c) == KILN_NCHW ? 1 : -1,
                                          get_var_rank(c, x[0])));
}

// ---- Windows

/// Returns the spatial entries of `list`, the attribute `name`, which must have `rank` entries. The
/// batch and channel entries must equal `neutral`.
static kiln_dims get_spatial_entries(const struct conversion *c, kiln_dims list, const char *name,
                                     int rank, kiln_dim neutral) {
    REQUIRE(rank >= 3, "its input has rank %d, but must have rank 3 or more", rank);
    REQUIRE(list.count == rank, "its %s covers %d axes, but its input has rank %d", name,
            list.count, rank);
    bool channels_first = tensorflow_get_data_format(c) == KILN_NCHW;
    if (list.at[0] != neutral || list.at[channels_first ? 1 : rank - 1] != neutral)
        UNSUPPORTED("its %s has %s, and Kiln supports only %s on the batch and channel axes", name,
                    dims_format(list.at, list.count), dim_format(neutral));
    return slice_dims(list, 1 + channels_first, rank - !channels_first);
}

/// TensorFlow interleaves each axis's leading and trailing padding; Kiln lists all leading ones
/// first.
static kiln_dims read_explicit_padding(const struct conversion *c, int rank) {
    kiln_dims paddings = get_dims_attribute(c, "explicit_paddings"), padding = {0};
    for (int side = 0; side < 2; side++) {
        kiln_dims side_padding = {paddings.count / 2};
        for (int axis = 0; axis < side_padding.count; axis++)
            side_padding.at[axis] = paddings.at[2 * axis + side];
        side_padding = get_spatial_entries(c, side_padding, "explicit_paddings", rank, 0);
        for (int i = 0; i < side_padding.count; i++)
            padding.at[padding.count++] = side_padding.at[i];
    }
    return padding;
}

/// The strides are operand `strides_operand` if it exists, and otherwise an attribute.
static kiln_conv_options read_window_options(const struct conversion *c, int rank,
                                             int strides_operand) {
    static const kiln_padding_algorithm algorithms[] = {KILN_PADDING_VALID, KILN_PADDING_SAME,
                                                        KILN_PADDING_EXPLICIT};
    kiln_conv_options options = {
        get_spatial_entries(c, get_dims_argument(c, strides_operand, "strides"), "strides", rank,
                            1),
        .data_format = tensorflow_get_data_format(c)};
    options.dilation = get_spatial_entries(
        c, get_dims_attribute_or(c, "dilations", make_arithmetic_dims(rank, 1, 0)), "dilations",
        rank, 1);
    options.padding_algorithm =
        algorithms[GET_ENUM_ATTRIBUTE(c, "padding", "VALID", "SAME", "EXPLICIT")];
    if (options.padding_algorithm == KILN_PADDING_EXPLICIT)
        options.padding = read_explicit_padding(c, rank);
    return options;
}

enum { STANDARD, DEPTHWISE };

/// Returns the filter in Kiln's layout. TensorFlow's is [spatial..., input, output channels].
static kiln_var get_filter(const struct conversion *c) {
    kiln_var filter = move_axis(c, get_operand(c, 1), -2, 0);
    return move_axis(c, filter, -1, c->converter->variant == DEPTHWISE);
}

static kiln_var convert_conv(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), filter = get_filter(c);
    kiln_conv_options options = read_window_options(c, get_var_rank(c, x), c->op->inputs.count);
    return c->converter->variant == DEPTHWISE ? kiln_depthwise_conv2d(c->p, x, filter, &options)
                                              : build_convolution(c, x, filter, &options);
}

/// `sizes` are the spatial sizes of the result.
static kiln_var transpose_convolution(const struct conversion *c, kiln_var x, kiln_var filter,
                                      kiln_conv_options options, kiln_dims sizes) {
    kiln_dims padding = options.padding, no_padding = {sizes.count};
    options.padding = KILN_NO_DIMS;
    for (int i = 0; i < padding.count; i++) // Explicit padding is computed, and then cropped.
        sizes.at[i % sizes.count] = kiln_dim_add(c->p, sizes.at[i % sizes.count], padding.at[i]);
    x = build_transposed_convolution(c, x, filter, options, no_padding, sizes);
    for (int i = 0; i < padding.count / 2; i++)
        x = slice_axis(c, x, i + (options.data_format == KILN_NCHW ? 2 : 1), padding.at[i],
                       kiln_dim_subtract(c->p, sizes.at[i], padding.at[sizes.count + i]));
    return x;
}

/// The first operand is the result's shape, or only its height and width.
static kiln_var convert_transposed_conv(const struct conversion *c) {
    kiln_var filter = get_filter(c), x = get_operand(c, 2);
    kiln_dims shape = get_dims_operand(c, 0);
    kiln_conv_options options = read_window_options(c, get_var_rank(c, x), c->op->inputs.count);
    int spatial_rank = options.stride.count;
    bool is_whole = shape.count != spatial_rank;
    REQUIRE(!is_whole || shape.count == spatial_rank + 2,
            "its input_sizes has %d entries, but out_backprop has rank %d", shape.count,
            spatial_rank + 2);
    int first = !is_whole ? 0 : options.data_format == KILN_NCHW ? 2 : 1;
    if (c->converter->variant == DEPTHWISE) {
        options.groups = get_axis_size(c, filter, 0);
        filter = kiln_expand_dims(c->p, merge_axes(c, filter, 0, 1), KILN_DIMS(1));
    }
    kiln_var y = transpose_convolution(c, x, filter, options,
                                       slice_dims(shape, first, first + spatial_rank));
    for (int axis = 0; is_whole && axis < shape.count; axis++)
        if (axis < first || axis >= first + spatial_rank)
            assert_sizes_equal(
                c, shape.at[axis], get_axis_size(c, y, axis),
                "input_sizes must have the batch of out_backprop and the channels of filter");
    return y;
}

static kiln_var convert_pool(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims kernel_size =
        get_spatial_entries(c, get_dims_argument(c, 1, "ksize"), "ksize", get_var_rank(c, x), 1);
    kiln_conv_options window = read_window_options(c, get_var_rank(c, x), 2);
    return build_pooling(c, x,
                         &(kiln_pool_options){c->converter->variant, kernel_size, window.stride,
                                              window.padding, .data_format = window.data_format,
                                              .padding_algorithm = window.padding_algorithm});
}

// ---- Patches

struct patches {
    kiln_conv_options window;
    kiln_dims sizes;
    kiln_pad_mode pad_mode;
    double pad_value;
};

/// `sizes_name` and `rates_name` name attributes. The second may be absent.
static struct patches read_patches(const struct conversion *c, const char *sizes_name,
                                   const char *rates_name) {
    int rank = get_var_rank(c, get_operand(c, 0));
    struct patches patches = {read_window_options(c, rank, c->op->inputs.count)};
    if (sizes_name)
        patches.sizes =
            get_spatial_entries(c, get_dims_attribute(c, sizes_name), sizes_name, rank, 1);
    if (find_attribute(c, rates_name))
        patches.window.dilation =
            get_spatial_entries(c, get_dims_attribute(c, rates_name), rates_name, rank, 1);
    return patches;
}

/// Replaces spatial axis `i` of the channels-last `x` with two: the windows, and their taps.
static kiln_var gather_windows(const struct conversion *c, kiln_var x,
                               const struct patches *patches, int i) {
    kiln_program *p = c->p;
    const kiln_conv_options *window = &patches->window;
    kiln_dim stride = window->stride.at[i], dilation = window->dilation.at[i];
    REQUIRE(stride > 0 && dilation > 0 && patches->sizes.at[i] > 0,
            "its stride, rate and window size along axis %d are %s, but must be positive constants",
            i + 1, dims_format((kiln_dim[]){stride, dilation, patches->sizes.at[i]}, 3));
    kiln_dim extent = kiln_dim_add(p, kiln_dim_multiply(p, patches->sizes.at[i] - 1, dilation), 1);
    kiln_dims before = {get_var_rank(c, x)}, after = before;
    before.at[i + 1] = window->padding.at[i];
    after.at[i + 1] = window->padding.at[window->stride.count + i];
    if (window->padding_algorithm == KILN_PADDING_SAME)
        split_padding(c, compute_same_padding(c, get_axis_size(c, x, i + 1), extent, stride),
                      KILN_PADDING_SAME, &before.at[i + 1], &after.at[i + 1]);
    x = kiln_pad(p, x, before, after, patches->pad_mode, patches->pad_value);
    kiln_dim last_start = kiln_dim_subtract(p, get_axis_size(c, x, i + 1), extent);
    kiln_dim count =
        kiln_dim_max(p, kiln_dim_add(p, kiln_dim_floor_divide(p, last_start, stride), 1), 0);
    kiln_var starts =
        apply_with_scalar(c, kiln_multiply, build_iota(c, count, 0, 2), (double)stride);
    kiln_var taps = kiln_arange(p, KILN_I64, patches->sizes.at[i], 0, (double)dilation);
    return kiln_gather(p, x, kiln_add(p, starts, taps), i + 1);
}

/// Returns [batch, windows along each axis..., taps, channels] for a channels-last `x`.
static kiln_var extract_patches(const struct conversion *c, kiln_var x,
                                const struct patches *patches) {
    int spatial_rank = patches->sizes.count;
    for (int i = spatial_rank - 1; i >= 0; i--)
        x = move_axis(c, gather_windows(c, x, patches, i), i + 2, spatial_rank + 1);
    return merge_axes(c, x, spatial_rank + 1, 2 * spatial_rank);
}

static kiln_var convert_extract_patches(const struct conversion *c) {
    struct patches patches = read_patches(c, "ksizes", "rates");
    return merge_axes(c, extract_patches(c, get_operand(c, 0), &patches), patches.sizes.count + 1,
                      patches.sizes.count + 2);
}

static kiln_var convert_dilation(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    get_shape_of_rank(c, x[0], 4);
    struct patches patches = read_patches(c, NULL, "rates");
    patches.sizes = slice_dims(get_shape_of_rank(c, x[1], 3), 0, 2);
    patches.pad_value = -INFINITY;
    kiln_var sums = kiln_add(c->p, extract_patches(c, x[0], &patches), merge_axes(c, x[1], 0, 1));
    return kiln_reduce_max(c->p, sums, KILN_DIMS(-2), false);
}

/// Returns the row-major offset in the channels-last `x` of each window's first maximum.
static kiln_var find_maximum_offsets(const struct conversion *c, kiln_var x) {
    struct patches patches = read_patches(c, "ksize", "dilations");
    patches.pad_mode = KILN_PAD_EDGE; // A repeated element is in the window already.
    kiln_dims shape = get_var_shape(c, x);
    kiln_var offsets =
        reshape_exact(c, kiln_arange(c->p, KILN_I64, get_element_count(c, shape), 0, 1), shape);
    kiln_var taps = kiln_argmax(c->p, extract_patches(c, x, &patches), -2, true);
    offsets = kiln_gather_elements(c->p, extract_patches(c, offsets, &patches), taps, -2);
    return kiln_squeeze(c->p, offsets, KILN_DIMS(-2));
}

static kiln_var convert_pool_with_argmax(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), offsets = find_maximum_offsets(c, x);
    kiln_dim image_size = multiply_dims(c, get_shape_of_rank(c, x, 4), 1, 4);
    if (!get_bool_attribute(c, "include_batch_in_index", false))
        offsets = kiln_primitive_mod(c->p, offsets, build_dim_scalar(c, KILN_I64, image_size));
    set_result(c, 1,
               cast_to_dtype(c, offsets, tensorflow_get_dtype_attribute(c, "Targmax", "i64")));
    return convert_pool(c);
}

/// Inference graphs use this gradient for unpooling.
static kiln_var convert_max_pool_gradient(const struct conversion *c) {
    int channel_axis = tensorflow_get_data_format(c) == KILN_NCHW ? 1 : -1;
    kiln_var x = move_axis(c, get_operand(c, 0), channel_axis, -1);
    kiln_dims shape = get_var_shape(c, x);
    kiln_var zeros = kiln_fill_constant(c->p, kiln_var_dtype(c->p, x),
                                        KILN_SHAPE(get_element_count(c, shape)), 0, NULL);
    kiln_var sums =
        kiln_scatter(c->p, zeros, find_maximum_offsets(c, x),
                     move_axis(c, get_operand(c, 2), channel_axis, -1), 0, KILN_SCATTER_ADD);
    return move_axis(c, reshape_exact(c, sums, shape), -1, channel_axis);
}

// ---- Normalisation

/// Sets the results batch_mean and batch_variance in training mode, from the batch's statistics.
static void set_moving_statistics(const struct conversion *c, kiln_var mean, kiln_var variance,
                                  kiln_dim sample_count) {
    kiln_dim divisor = kiln_dim_max(c->p, kiln_dim_subtract(c->p, sample_count, 1), 1);
    kiln_dtype dtype = kiln_var_dtype(c->p, variance);
    kiln_var correction = kiln_primitive_divide(c->p, build_dim_scalar(c, dtype, sample_count),
                                                build_dim_scalar(c, dtype, divisor));
    kiln_var statistics[] = {mean, kiln_multiply(c->p, variance, correction)};
    double factor = get_float_attribute(c, "exponential_avg_factor", 1);
    for (int i = 0; i < 2; i++)
        set_exact_result(c, 1 + i,
                         factor == 1 ? statistics[i]
                                     : build_lerp(c, get_operand(c, 3 + i), statistics[i],
                                                  build_scalar_like(c, mean, factor)));
}

/// In training, it normalises by the batch's own statistics.
static kiln_var convert_batch_norm(const struct conversion *c) {
    const kiln_var *operands = get_operands(c, 0, 5);
    kiln_var x = operands[0], mean = operands[3], variance = operands[4];
    kiln_data_format layout = tensorflow_get_data_format(c);
    bool is_volume =
        attribute_equals(c, "data_format", "NDHWC") || attribute_equals(c, "data_format", "NCDHW");
    kiln_dims shape = get_shape_of_rank(c, x, 4 + is_volume);
    set_exact_result(c, 1, mean);
    set_exact_result(c, 2, variance);
    if (get_bool_attribute(c, "is_training", true)) {
        kiln_dims axes = make_arithmetic_dims(shape.count - 1, layout == KILN_NCHW, 1);
        axes.at[0] = 0;
        variance = flatten_tensor(c, build_variance(c, x, axes, &mean));
        mean = flatten_tensor(c, mean);
        shape.at[layout == KILN_NCHW ? 1 : shape.count - 1] = 1;
        set_moving_statistics(c, mean, variance, get_element_count(c, shape));
    }
    return kiln_batchnorm(c->p, x, operands[1], operands[2], mean, variance,
                          get_float_attribute(c, "epsilon", 1e-4), layout);
}

static kiln_var convert_global_batch_norm(const struct conversion *c) {
    enum { X, MEAN, VARIANCE, BIAS, SCALE, OPERAND_COUNT };
    kiln_var *x = get_operands(c, 0, OPERAND_COUNT);
    get_shape_of_rank(c, x[X], 4);
    if (!get_bool_attribute(c, "scale_after_normalization", false))
        x[SCALE] = build_broadcast(c, build_scalar_like(c, x[X], 1), get_var_shape(c, x[BIAS]));
    return kiln_batchnorm(c->p, x[X], x[SCALE], x[BIAS], x[MEAN], x[VARIANCE],
                          get_float_attribute(c, "variance_epsilon", 0), KILN_NHWC);
}

static kiln_var convert_lrn(const struct conversion *c) {
    int radius = get_int_attribute(c, "depth_radius", 5);
    return build_lrn(c, get_operand(c, 0),
                     (struct lrn_options){-1, radius, radius, get_float_attribute(c, "bias", 1),
                                          get_float_attribute(c, "alpha", 1),
                                          get_float_attribute(c, "beta", 0.5)});
}

const struct converter tensorflow_layer_converters[] = {
    {"MatMul", convert_matmul},
    {"BatchMatMul", convert_matmul, .variant = BATCHED},
    {"BatchMatMulV2", convert_matmul, .variant = BATCHED},
    {"BatchMatMulV3", convert_matmul, .variant = BATCHED},
    {"Einsum", convert_einsum},
    {"BiasAdd", convert_bias_add},
    {"BiasAddV1", convert_bias_add},
    {"Conv2D", convert_conv},
    {"Conv3D", convert_conv},
    {"DepthwiseConv2dNative", convert_conv, .variant = DEPTHWISE},
    {"Conv2DBackpropInput", convert_transposed_conv},
    {"Conv3DBackpropInputV2", convert_transposed_conv},
    {"DepthwiseConv2dNativeBackpropInput", convert_transposed_conv, .variant = DEPTHWISE},
    {"MaxPool", convert_pool, .variant = KILN_POOL_MAX},
    {"MaxPoolV2", convert_pool, .variant = KILN_POOL_MAX},
    {"MaxPool3D", convert_pool, .variant = KILN_POOL_MAX},
    {"AvgPool", convert_pool, .variant = KILN_POOL_AVG},
    {"AvgPool3D", convert_pool, .variant = KILN_POOL_AVG},
    {"MaxPoolWithArgmax", convert_pool_with_argmax, .variant = KILN_POOL_MAX,
     .is_discontinuous = true},
    {"MaxPoolGrad", convert_max_pool_gradient, .is_discontinuous = true},
    {"ExtractImagePatches", convert_extract_patches},
    {"ExtractVolumePatches", convert_extract_patches},
    {"Dilation2D", convert_dilation},
    {"BatchNormWithGlobalNormalization", convert_global_batch_norm},
    {"FusedBatchNorm", convert_batch_norm},
    {"FusedBatchNormV2", convert_batch_norm},
    {"FusedBatchNormV3", convert_batch_norm},
    {"LRN", convert_lrn},
    {0},
};
