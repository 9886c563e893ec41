// Random ops. Each function returns x itself where its op does not apply.
#include "tests/fuzz/sample.h"

#include "ops/op.h"

static struct sample_value make_value_like(const struct sample *s, struct sample_value x,
                                           kiln_var result) {
    return sample_make_value(s, result, x.is_exact, x.magnitude_bound);
}

/// Returns whether `x` can be rounded further, or summed in another order, with a bounded error.
static bool has_bounded_error(struct sample_value x) {
    return dtype_is_in(x.dtype, NUMERIC_TYPES) && isfinite(x.magnitude_bound);
}

static bool accepts_dtype(const char *op, struct sample_value x) {
    return dtype_is_in(x.dtype, op_find(op)->types);
}

static kiln_var append_op(const struct sample *s, const char *op, const kiln_var *operands,
                          int count) {
    return kiln_append(s->p, &(kiln_instruction){op, operands, count});
}

// ---- Elementwise

static struct sample_value apply_cast(struct sample *s, struct sample_value x, int axis) {
    (void)axis;
    double bound = x.dtype == KILN_BOOL         ? 1
                   : dtype_is_floating(x.dtype) ? x.magnitude_bound
                                                : INFINITY;
    return x.is_exact ? sample_make_value(s, kiln_cast(s->p, x.var, random_below(DTYPE_COUNT)),
                                          true, bound)
                      : x;
}

static struct sample_value apply_unary(struct sample *s, struct sample_value x, int axis) {
    (void)axis;
    if (dtype_is_in(x.dtype, HALF_TYPES))
        return make_value_like(s, x, kiln_cast(s->p, x.var, KILN_F32));
    const char *smooth_op = CHOOSE_ONE(const char *, "primitive_tanh", "sigmoid", "primitive_erf",
                                       "silu", "primitive_sin", "softmax", "gelu");
    if (is_one_in(3) && has_bounded_error(x) && accepts_dtype(smooth_op, x) && x.shape.count > 0)
        return sample_make_value(s, append_op(s, smooth_op, VARS(x.var)), false,
                                 2 * x.magnitude_bound + 1);
    const char *op =
        CHOOSE_ONE(const char *, "relu", "relu6", "primitive_abs", "primitive_negative");
    if (x.is_exact && is_one_in(2))
        op = CHOOSE_ONE(const char *, "primitive_floor", "primitive_ceil", "primitive_round",
                        "round_even", "primitive_sign", "primitive_sqrt", "primitive_isnan",
                        "primitive_bitwise_not", "primitive_logical_not");
    return accepts_dtype(op, x) ? sample_make_value(s, append_op(s, op, VARS(x.var)), x.is_exact,
                                                    x.magnitude_bound + 1)
                                : x;
}

static struct sample_value apply_arithmetic(struct sample *s, struct sample_value x, int axis) {
    (void)axis;
    const char *op = CHOOSE_ONE(const char *, "add", "add", "multiply", "multiply",
                                "primitive_subtract", "primitive_max", "primitive_min");
    if (!accepts_dtype(op, x))
        return x;
    struct sample_value y = sample_choose_operand(s, x, x.dtype, false);
    kiln_var result =
        is_one_in(2) ? append_op(s, op, VARS(x.var, y.var)) : append_op(s, op, VARS(y.var, x.var));
    return sample_make_value(
        s, result, x.is_exact && y.is_exact,
        fmax(x.magnitude_bound * y.magnitude_bound, x.magnitude_bound + y.magnitude_bound));
}

static struct sample_value apply_discontinuous(struct sample *s, struct sample_value x, int axis) {
    (void)axis;
    const char *op =
        CHOOSE_ONE(const char *, "primitive_divide", "primitive_floor_divide", "primitive_mod",
                   "primitive_floor_mod", "primitive_less", "primitive_greater_equal",
                   "primitive_equal", "primitive_logical_xor", "primitive_bitwise_and",
                   "primitive_left_shift", "primitive_right_shift");
    if (!x.is_exact || !accepts_dtype(op, x))
        return x;
    kiln_var result = append_op(s, op, VARS(x.var, sample_choose_operand(s, x, x.dtype, true).var));
    // Max and min may give either zero, and a division would tell them apart.
    if (dtype_is_in(kiln_var_dtype(s->p, result), FLOAT_TYPES))
        result = kiln_primitive_abs(s->p, result);
    return sample_make_value(s, result, true, INFINITY);
}

static struct sample_value apply_select(struct sample *s, struct sample_value x, int axis) {
    (void)axis;
    struct sample_value condition = sample_choose_operand(s, x, KILN_BOOL, true),
                        y = sample_choose_operand(s, x, x.dtype, false);
    return sample_make_value(s, kiln_select(s->p, condition.var, x.var, y.var),
                             x.is_exact && y.is_exact, fmax(x.magnitude_bound, y.magnitude_bound));
}

// ---- Views and concats

static struct sample_value apply_transpose(struct sample *s, struct sample_value x, int axis) {
    (void)axis;
    kiln_dims permutation = {x.shape.count};
    for (int i = 0; i < permutation.count; i++) {
        int other = random_below(i + 1);
        permutation.at[i] = permutation.at[other];
        permutation.at[other] = i;
    }
    return make_value_like(s, x, kiln_transpose(s->p, x.var, permutation));
}

/// Merges an axis with the next, and may split the result another way.
static struct sample_value apply_reshape(struct sample *s, struct sample_value x, int axis) {
    kiln_dims shape = {0};
    for (int i = 0; i < x.shape.count; i++) {
        kiln_dim size = x.shape.at[i];
        if (size == 0) // In a reshape, 0 means the input's size.
            return x;
        if (i == axis && i + 1 < x.shape.count && x.shape.at[i + 1] != 0 && !is_one_in(3))
            size = kiln_dim_multiply(s->p, size, x.shape.at[++i]);
        int factor = 1 + random_below(4);
        if (i >= axis && x.shape.count < 4 && sample_evaluate_size(s, size) % factor == 0 &&
            is_one_in(2)) {
            shape.at[shape.count++] = kiln_dim_floor_divide(s->p, size, factor);
            size = factor;
        }
        shape.at[shape.count++] = size;
    }
    return make_value_like(s, x, kiln_reshape(s->p, x.var, shape));
}

static struct sample_value apply_slice(struct sample *s, struct sample_value x, int axis) {
    int size = sample_evaluate_size(s, x.shape.at[axis]),
        step = CHOOSE_ONE(int, 1, 1, 1, 2, 3, -1, -1, -2);
    kiln_dim low = CHOOSE_ONE(kiln_dim, 0, 1, size / 3, -size, INT64_MIN);
    kiln_dim high = CHOOSE_ONE(kiln_dim, -1, size - size / 4, INT64_MAX, x.shape.at[axis]);
    return make_value_like(s, x,
                           kiln_slice(s->p, x.var, KILN_DIMS(axis),
                                      KILN_DIMS(step > 0 ? low : high),
                                      KILN_DIMS(step > 0 ? high : low), KILN_DIMS(step)));
}

static struct sample_value apply_repeat(struct sample *s, struct sample_value x, int axis) {
    kiln_dims repeats = {x.shape.count}, shape = x.shape;
    for (int i = 0; i < repeats.count; i++)
        repeats.at[i] = i == axis ? 2 + random_below(2) : 1;
    shape.at[axis] = kiln_dim_multiply(s->p, shape.at[axis], repeats.at[axis]);
    return make_value_like(s, x,
                           is_one_in(2) ? kiln_tile(s->p, x.var, repeats)
                                        : kiln_resize(s->p, x.var, shape, NULL));
}

static struct sample_value apply_pad(struct sample *s, struct sample_value x, int axis) {
    kiln_dims before = {x.shape.count}, after = before;
    bool is_empty = false;
    for (int i = 0; i < x.shape.count; i++) {
        is_empty |= sample_evaluate_size(s, x.shape.at[i]) == 0;
        if (i == axis || is_one_in(4)) {
            before.at[i] = random_below(4);
            after.at[i] = random_below(4);
        }
    }
    kiln_pad_mode mode =
        is_empty || is_one_in(2) ? KILN_PAD_CONSTANT : random_below(KILN_PAD_WRAP + 1);
    return sample_make_value(s, kiln_pad(s->p, x.var, before, after, mode, random_below(2)),
                             x.is_exact, x.magnitude_bound + 1);
}

static struct sample_value apply_concat(struct sample *s, struct sample_value x, int axis) {
    kiln_dims shape = x.shape;
    if (x.shape.count < 5 && is_one_in(4)) {
        struct sample_value y = sample_choose_operand(s, x, x.dtype, false);
        kiln_var broadcast = kiln_primitive_broadcast_to(s->p, y.var, shape, KILN_NO_DIMS);
        return sample_make_value(
            s, kiln_stack(s->p, VARS(broadcast, x.var), axis + random_below(2)),
            x.is_exact && y.is_exact, fmax(x.magnitude_bound, y.magnitude_bound));
    }
    shape.at[axis] = sample_make_size(s, CHOOSE_ONE(int, 0, 1, 1, 3, 16));
    kiln_var other = sample_add_operand(s, x.dtype, shape).var,
             sliced = apply_slice(s, x, axis).var;
    kiln_var result = is_one_in(2) ? kiln_concat(s->p, VARS(other, x.var), axis)
                                   : kiln_concat(s->p, VARS(x.var, sliced, other), axis);
    return sample_make_value(s, result, x.is_exact, x.magnitude_bound + 1);
}

static struct sample_value apply_gather_or_scatter(struct sample *s, struct sample_value x,
                                                   int axis) {
    int size = sample_evaluate_size(s, x.shape.at[axis]);
    if (size == 0)
        return x;
    kiln_dims shape = x.shape;
    shape.at[axis] = sample_make_size(s, CHOOSE_ONE(int, 1, 2, 9, 17));
    if (is_one_in(2))
        return make_value_like(s, x,
                               kiln_gather(s->p, x.var,
                                           sample_add_indices(s, KILN_SHAPE(shape.at[axis]), size),
                                           axis));
    kiln_var indices = sample_add_indices(s, shape, size);
    if (is_one_in(2))
        return make_value_like(s, x, kiln_gather_elements(s->p, x.var, indices, axis));
    kiln_var updates = sample_add_operand(s, x.dtype, shape).var;
    return sample_make_value(
        s, kiln_scatter_elements(s->p, x.var, indices, updates, axis, KILN_SCATTER_REPLACE),
        x.is_exact, x.magnitude_bound + 1);
}

// ---- Reductions and contractions

static struct sample_value apply_reduce(struct sample *s, struct sample_value x, int axis) {
    kiln_dims axes = {0};
    double reduced_count = 1;
    for (int i = 0; i < x.shape.count; i++) {
        if (i == axis || is_one_in(4)) {
            axes.at[axes.count++] = i;
            reduced_count *= sample_evaluate_size(s, x.shape.at[i]);
        }
    }
    bool keep_dim = !is_one_in(3);
    if (has_bounded_error(x) && is_one_in(2))
        return sample_make_value(s, kiln_reduce_sum(s->p, x.var, axes, keep_dim), false,
                                 x.magnitude_bound * reduced_count);
    if (!dtype_is_in(x.dtype, ORDERED_TYPES))
        return x;
    kiln_var result =
        (is_one_in(2) ? kiln_reduce_max : kiln_reduce_min)(s->p, x.var, axes, keep_dim);
    return sample_make_value(s, result, x.is_exact,
                             reduced_count > 0 ? x.magnitude_bound : INFINITY);
}

/// Subtracts the maximum along `axis`: a reduction that is broadcast back over its row.
static struct sample_value apply_normalisation(struct sample *s, struct sample_value x, int axis) {
    if (!dtype_is_in(x.dtype, NUMERIC_TYPES))
        return x;
    kiln_var row_max = kiln_reduce_max(s->p, x.var, KILN_DIMS(axis), true);
    return sample_make_value(s, kiln_primitive_subtract(s->p, x.var, row_max), x.is_exact,
                             2 * x.magnitude_bound);
}

static struct sample_value apply_scan_or_sort(struct sample *s, struct sample_value x, int axis) {
    int size = sample_evaluate_size(s, x.shape.at[axis]);
    if (has_bounded_error(x) && is_one_in(3))
        return sample_make_value(s, kiln_cumsum(s->p, x.var, axis, is_one_in(2), is_one_in(2)),
                                 false, x.magnitude_bound * size);
    if (!x.is_exact || size == 0 || !dtype_is_in(x.dtype, ORDERED_TYPES))
        return x;
    return make_value_like(s, x,
                           is_one_in(3)
                               ? kiln_topk(s->p, x.var, 1 + size / 2, axis, is_one_in(2), NULL)
                               : kiln_argmax(s->p, x.var, axis, is_one_in(2)));
}

static struct sample_value make_sum_of_products(const struct sample *s, kiln_var sum,
                                                const struct sample_factors *factors, int length) {
    return sample_make_value(s, sum, length < factors->max_exact_length,
                             factors->magnitude_bound * length);
}

static struct sample_value apply_matmul(struct sample *s, struct sample_value x, int axis) {
    if (!has_bounded_error(x) || x.shape.count < 2)
        return x;
    // x is either operand. The other has all, a suffix or none of the batch axes of x.
    bool x_is_second = is_one_in(4), transposed = is_one_in(4), other_transposed = is_one_in(3);
    kiln_dim k = x.shape.at[x.shape.count - 1 - (transposed != x_is_second)];
    kiln_dim n = sample_make_size(s, CHOOSE_ONE(int, 1, 2, 5, 16, 17, 40, 70));
    kiln_dims shape = {0};
    for (int i = axis; i < x.shape.count - 2; i++)
        shape.at[shape.count++] = is_one_in(3) ? 1 : x.shape.at[i];
    shape.at[shape.count++] = other_transposed != x_is_second ? n : k;
    shape.at[shape.count++] = other_transposed != x_is_second ? k : n;
    struct sample_factors f = sample_add_factors(s, x, shape);
    kiln_var product = x_is_second
                           ? kiln_matmul(s->p, f.weights, f.x, other_transposed, transposed, 1)
                           : kiln_matmul(s->p, f.x, f.weights, transposed, other_transposed, 1);
    return make_sum_of_products(s, product, &f, sample_evaluate_size(s, k));
}

static struct sample_value apply_pool(struct sample *s, struct sample_value x,
                                      kiln_data_format format) {
    bool is_average = dtype_is_in(x.dtype, FLOAT_TYPES) && is_one_in(2);
    kiln_pool_options options = {is_average ? KILN_POOL_AVG : KILN_POOL_MAX,
                                 KILN_DIMS(2 + random_below(2), 3),
                                 KILN_DIMS(1 + random_below(2), 1 + random_below(2)),
                                 KILN_DIMS(1, 1),
                                 is_one_in(3),
                                 is_one_in(2),
                                 .adaptive = is_one_in(4),
                                 .data_format = format};
    return sample_make_value(s, kiln_pool2d(s->p, x.var, &options), x.is_exact && !is_average,
                             x.magnitude_bound);
}

static struct sample_value apply_convolution_or_pool(struct sample *s, struct sample_value x,
                                                     int axis) {
    (void)axis;
    if (x.shape.count == 3)
        x = make_value_like(s, x, kiln_expand_dims(s->p, x.var, KILN_DIMS(0)));
    bool applies = has_bounded_error(x) && x.shape.count == 4;
    for (int i = 1; applies && i < 4; i++)
        applies = sample_evaluate_size(s, x.shape.at[i]) > 0;
    if (!applies)
        return x;
    kiln_data_format format = is_one_in(2) ? KILN_NCHW : KILN_NHWC;
    if (is_one_in(4))
        return apply_pool(s, x, format);
    int channels = sample_evaluate_size(s, x.shape.at[format == KILN_NCHW ? 1 : 3]),
        kernel_size = CHOOSE_ONE(int, 1, 2, 3, 3);
    int groups = CHOOSE_ONE(int, 1, 1, channels, 2 - channels % 2),
        group_outputs = groups > 2 ? 1 + is_one_in(4) : CHOOSE_ONE(int, 1, 3, 16, 20);
    kiln_conv_options options = {KILN_DIMS(1 + is_one_in(3), 1 + is_one_in(3)), KILN_NO_DIMS,
                                 KILN_DIMS(1, 1 + is_one_in(5)), groups, format};
    bool transposed = is_one_in(5);
    options.padding_algorithm = transposed ? KILN_PADDING_EXPLICIT : KILN_PADDING_SAME;
    struct sample_factors f = sample_add_factors(
        s, x,
        transposed ? KILN_SHAPE(channels, group_outputs, kernel_size, kernel_size)
                   : KILN_SHAPE((int64_t)groups * group_outputs, channels / groups, kernel_size,
                                kernel_size));
    kiln_var y = transposed ? kiln_conv2d_transpose(s->p, f.x, f.weights, &options, KILN_NO_DIMS)
                            : kiln_conv2d(s->p, f.x, f.weights, &options);
    return make_sum_of_products(s, y, &f, kernel_size * kernel_size * channels / groups);
}

struct sample_value apply_random_op(struct sample *s, struct sample_value x) {
    typedef struct sample_value op_generator(struct sample *, struct sample_value, int);
    if (s->is_quantized && is_one_in(3))
        x = apply_quantization(s, x);
    if (s->is_quantized && x.shape.count > 0 && is_one_in(3))
        return (is_one_in(2) ? apply_matmul : apply_convolution_or_pool)(s, x, 0);
    op_generator *elementwise =
        CHOOSE_ONE(op_generator *, apply_cast, apply_unary, apply_unary, apply_arithmetic,
                   apply_arithmetic, apply_arithmetic, apply_discontinuous, apply_select);
    op_generator *other = CHOOSE_ONE(
        op_generator *, apply_transpose, apply_transpose, apply_reshape, apply_reshape, apply_slice,
        apply_slice, apply_repeat, apply_pad, apply_concat, apply_concat, apply_gather_or_scatter,
        apply_reduce, apply_reduce, apply_normalisation, apply_scan_or_sort, apply_matmul,
        apply_matmul, apply_convolution_or_pool, apply_convolution_or_pool);
    return (x.shape.count == 0 || random_below(5) < 2 ? elementwise
                                                      : other)(s, x, random_below(x.shape.count));
}
