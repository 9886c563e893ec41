// Converters for normalisation and dropout.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/onnx/convert.h"

static double get_epsilon(const struct conversion *c) {
    return get_float_attribute(c, "epsilon", 1e-5);
}

/// Returns the axes from the attribute `axis` to the last.
static kiln_dims get_normalized_axes(const struct conversion *c, kiln_var x) {
    int rank = get_var_rank(c, x), first = normalize_axis(get_int_attribute(c, "axis", -1), rank);
    return make_arithmetic_dims(rank - first, first, 1);
}

static kiln_var build_inverse_stddev(const struct conversion *c, kiln_var x) {
    return kiln_primitive_rsqrt(c->p, apply_with_scalar(c, kiln_add, x, get_epsilon(c)));
}

enum { INPUT, SCALE, BIAS, MEAN, VARIANCE, BATCH_NORM_OPERANDS };

/// Replaces the mean and the variance in `x` with the batch's own, and sets the results that only
/// training mode has.
static void use_batch_statistics(const struct conversion *c, kiln_var *x) {
    enum { SAVED_MEAN = 3, SAVED_VARIANCE };
    if (is_result_live(c, SAVED_VARIANCE))
        UNSUPPORTED("result 4, saved_var, is used, but engines disagree on whether it is inverted");
    kiln_dims axes = make_arithmetic_dims(get_var_rank(c, x[INPUT]) - 1, 1, 1);
    axes.at[0] = 0;
    kiln_var statistics[2] = {0},
             momentum = build_scalar_like(c, x[INPUT], get_float_attribute(c, "momentum", 0.9));
    statistics[1] = build_variance(c, x[INPUT], axes, &statistics[0]);
    for (int i = 0; i < 2; i++) {
        kiln_var statistic = flatten_tensor(c, statistics[i]);
        set_exact_result(c, 1 + i,
                         cast_to_dtype(c, build_lerp(c, statistic, x[MEAN + i], momentum),
                                       get_original_dtype(c, MEAN + i)));
        x[MEAN + i] = statistic;
    }
    set_result(c, SAVED_MEAN, x[MEAN]);
}

/// A vector is a batch with one channel. If `spatial` is 0, each element of an image is a channel.
static kiln_var convert_batch_norm(const struct conversion *c) {
    kiln_var *x = get_operands(c, 0, BATCH_NORM_OPERANDS);
    kiln_dims shape = get_var_shape(c, x[INPUT]);
    bool is_reshaped = shape.count == 1 || !get_bool_attribute(c, "spatial", true);
    if (is_reshaped)
        x[INPUT] = reshape_exact(
            c, x[INPUT],
            KILN_SHAPE(get_axis_size(c, x[INPUT], 0), multiply_dims(c, shape, 1, shape.count)));
    for (int i = SCALE; i < BATCH_NORM_OPERANDS; i++)
        x[i] = cast_to_dtype(c, is_reshaped ? flatten_tensor(c, x[i]) : x[i],
                             kiln_var_dtype(c->p, x[INPUT]));
    if (get_bool_attribute(c, "training_mode", false))
        use_batch_statistics(c, x);
    else
        require_evaluation_mode(!is_result_live(c, 1) && !is_result_live(c, 2));
    kiln_var y = kiln_batchnorm(c->p, x[INPUT], x[SCALE], x[BIAS], x[MEAN], x[VARIANCE],
                                get_epsilon(c), KILN_NCHW);
    return is_reshaped ? reshape_exact(c, y, shape) : y;
}

static kiln_var convert_instance_norm(const struct conversion *c) {
    return apply_channel_affine(
        c, kiln_layer_norm(c->p, get_operand(c, 0), KILN_NO_VAR, KILN_NO_VAR, 2, get_epsilon(c)));
}

/// Before opset 21, the scale and the bias are per group instead of per channel.
static kiln_var convert_group_norm(const struct conversion *c) {
    enum { PER_CHANNEL_OPSET = 21 };
    kiln_var x = get_operand(c, 0);
    int group_count = get_int_attribute(c, "num_groups", 0);
    kiln_var y = normalize_channel_groups(c, x, group_count, get_epsilon(c));
    if (c->op->opset_version >= PER_CHANNEL_OPSET)
        return apply_channel_affine(c, y);
    return reshape_exact(c, apply_channel_affine(c, split_axis(c, y, 1, group_count)),
                         get_var_shape(c, x));
}

static kiln_var convert_layer_norm(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), scale = get_operand(c, 1), mean = {0};
    kiln_dims axes = get_normalized_axes(c, x);
    if (is_result_live(c, 1) || is_result_live(c, 2)) {
        kiln_dtype stash_dtype = get_dtype_attribute(c, "stash_type", KILN_F32);
        set_exact_result(c, 2,
                         cast_to_dtype(c,
                                       build_inverse_stddev(c, build_variance(c, x, axes, &mean)),
                                       stash_dtype));
        set_exact_result(c, 1, cast_to_dtype(c, mean, stash_dtype));
    }
    return kiln_layer_norm(c->p, x, scale, get_optional_operand(c, 2), (int)axes.at[0],
                           get_epsilon(c));
}

/// The result has the scale's type.
static kiln_var convert_rms_norm(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), scale = get_operand(c, 1);
    x = cast_to_dtype(c, normalize_by_rms(c, x, get_normalized_axes(c, x), get_epsilon(c)),
                      kiln_var_dtype(c->p, scale));
    set_exact_result(c, 0,
                     cast_to_dtype(c, kiln_multiply(c->p, x, scale), get_original_dtype(c, 1)));
    return KILN_NO_VAR;
}

static kiln_var convert_lp_norm(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_var norm = build_p_norm(c, x, get_int_attribute(c, "p", 2),
                                 KILN_DIMS(get_int_attribute(c, "axis", -1)), true);
    return build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, norm, 0),
                       kiln_primitive_divide(c->p, x, norm), 0);
}

static kiln_var convert_mean_variance_norm(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), mean = {0};
    kiln_var variance =
        build_variance(c, x, get_dims_attribute_or(c, "axes", KILN_DIMS(0, 2, 3)), &mean);
    kiln_var stddev = apply_with_scalar(c, kiln_add, kiln_primitive_sqrt(c->p, variance),
                                        get_float_attribute(c, "epsilon", 1e-9));
    return kiln_primitive_divide(c->p, kiln_primitive_subtract(c->p, x, mean), stddev);
}

static kiln_var convert_lrn(const struct conversion *c) {
    int64_t size = get_int_attribute(c, "size", 0);
    REQUIRE(size > 0, "size is %d, but must be positive", (int)size);
    return build_lrn(c, get_operand(c, 0),
                     (struct lrn_options){1, (size - 1) / 2, size / 2,
                                          get_float_attribute(c, "bias", 1),
                                          get_float_attribute(c, "alpha", 1e-4) / (double)size,
                                          get_float_attribute(c, "beta", 0.75)});
}

static kiln_var convert_dropout(const struct conversion *c) {
    enum { BOOL_MASK_OPSET = 10 };
    double training = 0;
    require_evaluation_mode(!has_operand(c, 2) ||
                            (try_get_constant_operand(c, 2, &training) && training == 0));
    kiln_var x = get_operand(c, 0);
    kiln_dtype mask_dtype =
        c->op->opset_version >= BOOL_MASK_OPSET ? KILN_BOOL : kiln_var_dtype(c->p, x);
    set_result(c, 1, kiln_fill_constant(c->p, mask_dtype, get_var_shape(c, x), 1, NULL));
    return x;
}

const struct converter onnx_norm_converters[] = {
    {"BatchNormalization", convert_batch_norm},
    {"InstanceNormalization", convert_instance_norm},
    {"GroupNormalization", convert_group_norm},
    {"LayerNormalization", convert_layer_norm},
    {"RMSNormalization", convert_rms_norm},
    {"SimplifiedLayerNormalization", convert_rms_norm}, // ONNX Runtime's earlier name.
    {"LpNormalization", convert_lp_norm},
    {"MeanVarianceNormalization", convert_mean_variance_norm},
    {"LRN", convert_lrn},
    {"Dropout", convert_dropout},
    {0},
};
