// Converters for reductions, softmax, sorting and sets.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/cumulative.h"
#include "frontend/importers/common/indexing.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/tensorflow/convert.h"

#include <math.h>

/// Integers are summed in i64, which is exact where f64 is not, and the quotient truncates.
static kiln_var build_mean(const struct conversion *c, kiln_var x, kiln_dims axes, bool keep_dims) {
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    if (dtype_is_floating(dtype))
        return kiln_reduce_mean(c->p, x, axes, keep_dims);
    kiln_var sum = kiln_reduce_sum(c->p, cast_to_dtype(c, x, KILN_I64), axes, keep_dims);
    kiln_dim count = 1;
    for (int i = 0; i < axes.count; i++)
        count = kiln_dim_multiply(c->p, count, get_axis_size(c, x, axes.at[i]));
    return cast_to_dtype(c, kiln_primitive_divide(c->p, sum, build_dim_scalar(c, KILN_I64, count)),
                         dtype);
}

/// Unlike the builder, TensorFlow takes an empty list of axes to reduce nothing.
static kiln_var convert_reduction(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims axes = get_dims_operand(c, 1);
    if (axes.count == 0)
        return x;
    return (c->converter->builder_op ? reduce_with_builder_op : build_mean)(
        c, x, axes, get_bool_attribute(c, "keep_dims", false));
}

enum { ARGMAX, ARGMIN };

static kiln_var convert_arg_reduction(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    x = (c->converter->variant == ARGMAX ? kiln_argmax : kiln_argmin)(c->p, x,
                                                                      get_int_operand(c, 1), false);
    return cast_to_dtype(c, x, tensorflow_get_dtype_attribute(c, "output_type", "i64"));
}

static kiln_var convert_log_softmax(const struct conversion *c) {
    return build_log_softmax(c, get_operand(c, 0), KILN_DIMS(-1), INFINITY);
}

static kiln_var convert_cumprod(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    return build_cumulative_reduction(c, x, get_int_operand(c, 1), CUMULATIVE_PRODUCT);
}

static kiln_var convert_l2_loss(const struct conversion *c) {
    return apply_with_scalar(c, kiln_multiply,
                             kiln_reduce_sum(c->p, convert_square(c), KILN_NO_DIMS, false), 0.5);
}

/// The second result is the gradient of the loss with respect to the logits.
static kiln_var convert_cross_entropy(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    kiln_var terms =
        kiln_multiply(c->p, x[1], kiln_primitive_negative(c->p, convert_log_softmax(c)));
    set_result(c, 1, kiln_primitive_subtract(c->p, kiln_softmax(c->p, x[0], -1), x[1]));
    return kiln_reduce_sum(c->p, terms, KILN_DIMS(-1), false);
}

static kiln_var convert_unique(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims axes = has_operand(c, 1) ? get_dims_operand(c, 1) : KILN_NO_DIMS;
    REQUIRE(axes.count == 1 || (axes.count == 0 && get_var_rank(c, x) == 1),
            "its axis has %d entries, for an input of rank %d", axes.count, get_var_rank(c, x));
    int axis = axes.count ? normalize_axis(axes.at[0], get_var_rank(c, x)) : 0;
    kiln_unique_results unique =
        order_by_first_occurrence(c, build_unique_slices(c, x, axis), axis);
    kiln_dtype dtype = tensorflow_get_dtype_attribute(c, "out_idx", "i32");
    set_result(c, 1, cast_to_dtype(c, unique.inverse, dtype));
    set_result(c, 2, cast_to_dtype(c, unique.counts, dtype));
    return unique.values;
}

static kiln_var convert_top_k(const struct conversion *c) {
    kiln_var x = get_operand(c, 0), indices = {0};
    kiln_dim k = has_operand(c, 1) ? get_int_operand(c, 1) : get_int_attribute(c, "k", 0);
    x = kiln_topk(c->p, x, k, -1, true, &indices);
    set_result(c, 1,
               cast_to_dtype(c, indices, tensorflow_get_dtype_attribute(c, "index_type", "i32")));
    return x;
}

static kiln_var convert_set_operation(const struct conversion *c) {
    const kiln_var *sets = get_operands(c, 0, 2);
    kiln_sparse result = kiln_set_operation(
        c->p, sets[0], sets[1],
        GET_ENUM_ATTRIBUTE(c, "set_operation", "intersection", "union", "a-b", "b-a"));
    set_result(c, 1, result.values);
    set_result(c, 2, result.dense_shape);
    return result.indices;
}

const struct converter tensorflow_reduction_converters[] = {
    {"Sum", convert_reduction, "reduce_sum"},
    {"Prod", convert_reduction, "reduce_prod"},
    {"Max", convert_reduction, "reduce_max"},
    {"Min", convert_reduction, "reduce_min"},
    {"Any", convert_reduction, "reduce_any"},
    {"All", convert_reduction, "reduce_all"},
    {"Mean", convert_reduction},
    {"ArgMax", convert_arg_reduction, .variant = ARGMAX, .is_discontinuous = true},
    {"ArgMin", convert_arg_reduction, .variant = ARGMIN, .is_discontinuous = true},
    {"Softmax", convert_builder_op, "softmax"},
    {"LogSoftmax", convert_log_softmax},
    {"Cumsum", convert_cumsum_by_operand},
    {"Cumprod", convert_cumprod},
    {"L2Loss", convert_l2_loss},
    {"SoftmaxCrossEntropyWithLogits", convert_cross_entropy},
    {"Unique", convert_unique, .is_discontinuous = true},
    {"UniqueV2", convert_unique, .is_discontinuous = true},
    {"UniqueWithCounts", convert_unique, .is_discontinuous = true},
    {"UniqueWithCountsV2", convert_unique, .is_discontinuous = true},
    {"TopK", convert_top_k, .is_discontinuous = true},
    {"TopKV2", convert_top_k, .is_discontinuous = true},
    {"DenseToDenseSetOperation", convert_set_operation},
    {0},
};
