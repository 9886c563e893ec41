// Converters for normalisation and dropout.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/paddle/convert.h"

static double get_epsilon(const struct conversion *c) {
    return get_float_attribute(c, "epsilon", 1e-5);
}

/// Returns the optional operand `index`, or else `value` with the type and shape of `prototype`.
static kiln_var get_operand_or_fill(const struct conversion *c, int index, kiln_var prototype,
                                    double value) {
    if (has_operand(c, index))
        return get_operand(c, index);
    return kiln_fill_constant(c->p, kiln_var_dtype(c->p, prototype), get_var_shape(c, prototype),
                              value, NULL);
}

/// Sets `*mean` and returns the variance, over all axes of `x` but the channels.
static kiln_var build_batch_statistics(const struct conversion *c, kiln_var x, kiln_var *mean) {
    int rank = get_var_rank(c, x);
    kiln_dims axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != (paddle_get_data_format(c) == KILN_NCHW ? 1 : rank - 1))
            axes.at[axes.count++] = axis;
    kiln_var variance = flatten_tensor(c, build_variance(c, x, axes, mean));
    *mean = flatten_tensor(c, *mean);
    return variance;
}

/// A layer whose use_global_stats is False normalises by its input's statistics even in evaluation
/// mode. Paddle then leaves an input of one element per channel unchanged.
static kiln_var convert_batch_norm(const struct conversion *c) {
    bool uses_global_stats = get_bool_attribute(c, "use_global_stats", false);
    require_evaluation_mode(uses_global_stats || get_bool_attribute(c, "is_test", true));
    bool uses_batch_stats =
        !uses_global_stats && get_bool_attribute(c, "trainable_statistics", false);
    kiln_var x = get_operand(c, 0), mean = get_operand(c, 1);
    kiln_var variance = uses_batch_stats ? build_batch_statistics(c, x, &mean) : get_operand(c, 2);
    kiln_var scale = get_operand_or_fill(c, 3, mean, 1), bias = get_operand_or_fill(c, 4, mean, 0);
    kiln_var y = kiln_batchnorm(c->p, x, scale, bias, mean, variance, get_epsilon(c),
                                paddle_get_data_format(c));
    if (!uses_batch_stats)
        return y;
    kiln_dim is_unchanged =
        are_dims_equal(c, get_element_count(c, get_var_shape(c, x)), get_axis_size(c, mean, 0));
    return kiln_select(c->p, build_dim_scalar(c, KILN_BOOL, is_unchanged), x, y);
}

/// The scale and the bias are stored flat.
static kiln_var convert_layer_norm(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), affine[2] = {0};
    kiln_dims shape = get_var_shape(c, x);
    int first = normalize_axis(get_int_attribute(c, "begin_norm_axis", 1), shape.count);
    kiln_dims normalised_shape = slice_dims(shape, first, shape.count);
    for (int i = 0; i < 2; i++)
        if (has_operand(c, 1 + i))
            affine[i] = reshape_exact(c, get_operand(c, 1 + i), normalised_shape);
    return kiln_layer_norm(c->p, x, affine[0], affine[1], first, get_epsilon(c));
}

/// Normalises each group of each NCHW image, then scales and shifts each channel.
static kiln_var build_group_norm(const struct conversion *c, kiln_var x, kiln_dim groups) {
    return apply_channel_affine(c, normalize_channel_groups(c, x, groups, get_epsilon(c)));
}

static kiln_var convert_group_norm(const struct conversion *c) {
    kiln_var x = transpose_to_nchw(c, get_operand(c, 0));
    return transpose_from_nchw(c, build_group_norm(c, x, get_int_attribute(c, "groups", 0)));
}

static kiln_var convert_instance_norm(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_group_norm(c, x, get_var_shape(c, x).at[1]);
}

static kiln_var convert_dropout(const struct conversion *c) {
    require_evaluation_mode(get_bool_attribute(c, "is_test", true));
    kiln_var x = get_operand(c, 0);
    if (attribute_equals(c, "mode", "upscale_in_train"))
        return x;
    kiln_var probability = get_scalar_argument(c, 2, "p", kiln_var_dtype(c->p, x));
    return kiln_multiply(c->p, x, build_one_minus(c, probability));
}

/// x / sqrt(sum(x^2) + epsilon) along `axis`. Result 1 is the divisor.
static kiln_var convert_l2_normalize(const struct conversion *c) {
    kiln_var sum =
        kiln_reduce_sum(c->p, convert_square(c), KILN_DIMS(get_int_attribute(c, "axis", 1)), true);
    kiln_var norm = kiln_primitive_sqrt(c->p, apply_with_scalar(c, kiln_add, sum, get_epsilon(c)));
    set_result(c, 1, norm);
    return kiln_primitive_divide(c->p, get_operand(c, 0), norm);
}

static kiln_var convert_lrn(const struct conversion *c) {
    int64_t size = get_int_attribute(c, "n", 5);
    struct lrn_options options = {paddle_get_data_format(c) == KILN_NCHW ? 1 : -1,
                                  (size - 1) / 2,
                                  size / 2,
                                  get_float_attribute(c, "k", 2),
                                  get_float_attribute(c, "alpha", 1e-4),
                                  get_float_attribute(c, "beta", 0.75)};
    return build_lrn(c, get_operand(c, 0), options);
}

static kiln_var convert_affine_channel(const struct conversion *c) {
    bool is_nchw = GET_ENUM_ATTRIBUTE(c, "data_layout", "NCHW", "NHWC", "AnyLayout") == 0;
    kiln_var x = get_operand(c, 0);
    int axis = is_nchw ? 1 : -1;
    return move_axis(c, apply_channel_affine(c, move_axis(c, x, axis, 1)), 1, axis);
}

/// Returns matrix * vector, or transpose(matrix) * vector, divided by its norm plus `eps`.
static kiln_var build_power_step(const struct conversion *c, kiln_var matrix, kiln_var vector,
                                 bool transposes) {
    kiln_var product = build_numpy_matmul(c, matrix, vector, transposes, false);
    kiln_var norm = build_p_norm(c, product, 2, KILN_NO_DIMS, false);
    return kiln_primitive_divide(
        c->p, product, apply_with_scalar(c, kiln_add, norm, get_float_attribute(c, "eps", 1e-12)));
}

/// Divides the weights by their largest singular value, as estimated by power iteration.
static kiln_var convert_spectral_norm(const struct conversion *c) {
    enum { MAX_ITERATIONS = 1000 };
    int iteration_count = get_int_attribute(c, "power_iters", 1);
    if (iteration_count > MAX_ITERATIONS)
        UNSUPPORTED("its power_iters is %d, above the limit of %d", iteration_count,
                    MAX_ITERATIONS);
    kiln_var weights = get_operand(c, 0), u = flatten_tensor(c, get_operand(c, 1)),
             v = flatten_tensor(c, get_operand(c, 2));
    kiln_var matrix = move_axis(c, weights, get_int_attribute(c, "dim", 0), 0);
    matrix = merge_axes(c, matrix, 1, get_var_rank(c, matrix) - 1);
    for (int i = 0; i < iteration_count; i++) {
        v = build_power_step(c, matrix, u, true);
        u = build_power_step(c, matrix, v, false);
    }
    kiln_var image = build_numpy_matmul(c, matrix, v, false, false);
    return kiln_primitive_divide(c->p, weights, build_numpy_matmul(c, u, image, false, false));
}

const struct converter paddle_norm_converters[] = {
    {"batch_norm", convert_batch_norm},
    {"sync_batch_norm", convert_batch_norm},
    {"layer_norm", convert_layer_norm},
    {"group_norm", convert_group_norm},
    {"instance_norm", convert_instance_norm},
    {"dropout", convert_dropout},
    {"norm", convert_l2_normalize},
    {"lrn", convert_lrn},
    {"affine_channel", convert_affine_channel},
    {"spectral_norm", convert_spectral_norm},
    {0},
};
