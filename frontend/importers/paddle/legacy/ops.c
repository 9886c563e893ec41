// The mappings of legacy ops, and the rewrites for those that differ from Paddle 3's.
#include "frontend/importers/paddle/legacy/ops.h"

#include "frontend/importers/paddle/legacy/emit.h"
#include "frontend/importers/paddle/legacy/variables.h"

#include <math.h>
#include <string.h>

static struct model_value *get_required_input(const struct translation *t, int index) {
    REQUIRE(t->op.inputs.items[index], "the %s at %s lacks operand %d", quote_name(t->source->type),
            quote_name(t->op.name), index);
    return t->op.inputs.items[index];
}

static int get_input_rank(const struct translation *t, int index) {
    return get_required_input(t, index)->shape.count;
}

static struct model_value *emit_integer(struct translation *t, double number) {
    return legacy_emit_integers(t, &number, 1);
}

static struct model_op make_flatten_op(struct translation *t, struct model_value *x, double first,
                                       double last) {
    struct model_op op = legacy_create_op(t, "flatten", VALUES(x));
    legacy_set_number(&op, "start_axis", first);
    legacy_set_number(&op, "stop_axis", last);
    return op;
}

/// Returns the number that the string attribute `name` spells, or else `default_value`.
static double parse_string_attribute(struct translation *t, const char *name,
                                     double default_value) {
    const struct model_attribute *text = legacy_find_attribute(t, name);
    double value = default_value;
    if (text && text->string && *text->string && !parse_double(text->string, &value))
        legacy_reject_op(
            t, scratch_format("its %s %s is not a number", name, quote_name(text->string)));
    return value;
}

// ---- Inputs, outputs and control flow

static void rewrite_feed(struct translation *t) {
    legacy_set_string(&t->op, "name", get_first_variable_name(t, get_output_slot(t, "Out")));
}

static void rewrite_fetch(struct translation *t) {
    legacy_set_string(&t->op, "name", get_first_variable_name(t, get_input_slot(t, "X")));
}

/// Becomes an `if` whose branches only yield. Inputs of different types are rejected, because phi
/// type inference would treat one as a dummy.
static void rewrite_select_input(struct translation *t) {
    const Legacy__Slot *candidates = get_input_slot(t, "X");
    if (candidates->n_variables != 2 || get_output_slot(t, "Out")->n_variables != 1) {
        legacy_reject_op(
            t, scratch_format("it has %zu inputs X and %zu outputs, and Kiln supports only 2 and 1",
                              candidates->n_variables, get_output_slot(t, "Out")->n_variables));
        return;
    }
    struct model_value *false_value = variable_read(t, candidates->variables[0]);
    struct model_value *true_value = variable_read(t, candidates->variables[1]);
    if (true_value->shape.count != false_value->shape.count ||
        true_value->dtype != false_value->dtype)
        legacy_reject_op(
            t, scratch_format("its inputs X, %s and %s, differ in rank or in element type",
                              format_declared_type(false_value), format_declared_type(true_value)));
    struct model_op cast = legacy_create_op(t, "cast", VALUES(get_required_input(t, 0)));
    legacy_set_string(&cast, "dtype", "bool");
    t->op.inputs = VALUES(legacy_emit_op(t, cast));
    PUSH(get_scratch_arena(), t->op.blocks, (struct model_block){.yields = VALUES(true_value)});
    PUSH(get_scratch_arena(), t->op.blocks, (struct model_block){.yields = VALUES(false_value)});
}

static void rewrite_write_to_array(struct translation *t) {
    t->op.inputs.items[0] = variable_read(t, get_first_variable_name(t, get_output_slot(t, "Out")));
}

// ---- Arithmetic

/// Aligns the operand of lower rank with the other at `axis`, where NumPy would align the last
/// axes.
static void align_at_axis(struct translation *t) {
    int lower_rank_index = get_input_rank(t, 1) < get_input_rank(t, 0),
        rank = get_input_rank(t, lower_rank_index);
    double axis = legacy_get_number(t, "axis", -1),
           trailing_axis_count = get_input_rank(t, !lower_rank_index) - rank - axis;
    if (axis == -1 || trailing_axis_count == 0 || rank == get_input_rank(t, !lower_rank_index))
        return;
    if (!(axis >= 0 && trailing_axis_count > 0)) {
        legacy_reject_op(
            t, scratch_format("its axis is %g, but must be in [-1, %d] for ranks %d and %d", axis,
                              get_input_rank(t, !lower_rank_index) - rank, get_input_rank(t, 0),
                              get_input_rank(t, 1)));
        return;
    }
    double axes[KILN_MAX_RANK];
    for (int i = 0; i < trailing_axis_count; i++)
        axes[i] = rank + i;
    model_values operands = VALUES(get_required_input(t, lower_rank_index),
                                   legacy_emit_integers(t, axes, (int)trailing_axis_count));
    t->op.inputs.items[lower_rank_index] =
        legacy_emit_op(t, legacy_create_op(t, "unsqueeze", operands));
}

/// Reshapes the result to [1] if it is declared so. Before Paddle 2.5 there was no rank 0, and an
/// op that dropped every axis left one of size 1.
static void promote_scalar_result(struct translation *t) {
    kiln_dims shape = get_declared_result(t)->shape;
    if (shape.count == 1 && shape.at[0] == 1)
        t->op =
            legacy_create_op(t, "reshape", VALUES(legacy_emit_current_op(t), emit_integer(t, 1)));
}

/// The tolerances are strings, since a float attribute has only 32 bits.
static void rewrite_isclose(struct translation *t) {
    static const char *const names[] = {"rtol", "atol"};
    for (int i = 0; i < COUNT_OF(names); i++)
        legacy_set_number(&t->op, names[i], parse_string_attribute(t, names[i], i ? 1e-8 : 1e-5));
}

static void rewrite_matmul(struct translation *t) {
    double alpha = legacy_get_number(t, "alpha", 1);
    if (alpha != 1)
        t->op = legacy_create_op(
            t, "scale", VALUES(legacy_emit_current_op(t), legacy_emit_number(t, alpha, KILN_F64)));
    promote_scalar_result(t);
}

/// Before Paddle 2.5, the reduced axis was kept.
static void restore_dot_axis(struct translation *t) {
    if (get_declared_result(t)->shape.count == get_input_rank(t, 0))
        t->op = legacy_create_op(t, "unsqueeze",
                                 VALUES(legacy_emit_current_op(t), emit_integer(t, -1)));
}

/// Contracts the axes of x from x_num_col_dims on with the axes of y before y_num_col_dims.
static void rewrite_mul(struct translation *t) {
    double y_row_axis_count = legacy_get_number(t, "y_num_col_dims", 1);
    if (get_input_rank(t, 1) != y_row_axis_count + 1)
        legacy_reject_op(
            t, scratch_format(
                   "its y_num_col_dims is %g, and Kiln supports only the rank of Y minus 1, %d",
                   y_row_axis_count, get_input_rank(t, 1) - 1));
    t->op.inputs = VALUES(
        legacy_emit_op(t, make_flatten_op(t, get_required_input(t, 0),
                                          legacy_get_number(t, "x_num_col_dims", 1), -1)),
        legacy_emit_op(t, make_flatten_op(t, get_required_input(t, 1), 0, y_row_axis_count - 1)));
}

// ---- Constants

/// The attribute `value` is an f32, so `str_value` holds the exact value as text.
static void rewrite_fill_constant(struct translation *t) {
    double value = parse_string_attribute(t, "str_value", legacy_get_number(t, "value", 0));
    legacy_set_number(&t->op, "value", value);
    if (!t->op.inputs.items[0]) {
        t->op.type = "full";
        t->op.inputs = VALUES(t->op.inputs.items[1]);
    }
}

/// A fill_constant with shape[output_dim_idx] = input.shape[input_dim_idx].
static void rewrite_fill_batch_size_like(struct translation *t) {
    struct model_value *sizes =
        legacy_emit_op(t, legacy_create_op(t, "shape64", VALUES(get_required_input(t, 0))));
    double input_axis = legacy_get_number(t, "input_dim_idx", 0);
    double output_axis = legacy_get_number(t, "output_dim_idx", 0);
    struct model_op copied_size = legacy_create_op(
        t, "slice", VALUES(sizes, emit_integer(t, input_axis), emit_integer(t, input_axis + 1)));
    legacy_set_number(&copied_size, "axes", 0);
    legacy_set_numbers(&copied_size, "decrease_axis", NULL, 0);
    const struct model_attribute *shape_attribute = legacy_find_attribute(t, "shape");
    model_values shape = {0};
    for (int axis = 0; axis < shape_attribute->count; axis++)
        PUSH(get_scratch_arena(), shape,
             axis == output_axis ? legacy_emit_op(t, copied_size)
                                 : emit_integer(t, shape_attribute->numbers[axis]));
    t->op.inputs = VALUES(NULL, legacy_emit_tuple(t, shape));
    rewrite_fill_constant(t);
}

// ---- Shapes

/// The result is a matrix, so an `axis` of 0 or of the rank leaves a size of 1.
static void rewrite_flatten(struct translation *t) {
    double axis = legacy_get_number(t, "axis", 1);
    struct model_value *x = get_required_input(t, 0);
    if (axis == 0 || axis == get_input_rank(t, 0)) {
        x = legacy_emit_op(t, make_flatten_op(t, x, 0, -1));
        t->op = legacy_create_op(t, "unsqueeze", VALUES(x, emit_integer(t, axis != 0)));
    } else {
        t->op = make_flatten_op(t, legacy_emit_op(t, make_flatten_op(t, x, axis, -1)), 0, axis - 1);
    }
}

/// The number of results is the size of the axis, which the graph may not declare.
static void rewrite_unbind(struct translation *t) {
    legacy_set_number(&t->op, "num", (double)get_output_slot(t, "Out")->n_variables);
}

static void rewrite_repeat_interleave(struct translation *t) {
    if (t->op.inputs.items[1])
        t->op.type = "repeat_interleave_with_tensor_index";
}

/// Paddle 1's indices end in an axis of size 1.
static void rewrite_lookup_table(struct translation *t) {
    t->op.inputs.items[0] = legacy_emit_op(
        t, legacy_create_op(t, "squeeze", VALUES(get_required_input(t, 0), emit_integer(t, -1))));
}

static void rewrite_tril_triu(struct translation *t) {
    t->op.type = legacy_get_number(t, "lower", 0) ? "tril" : "triu";
}

static void rewrite_slice(struct translation *t) {
    if (!legacy_find_variable(t, get_first_variable_name(t, get_input_slot(t, "Input")))->is_array)
        promote_scalar_result(t);
    else
        t->op.type = get_declared_result(t)->is_tensor ? "slice_array_dense" : "slice_array";
}

static void rewrite_split(struct translation *t) {
    if (legacy_get_number(t, "num", 0) > 0) {
        t->op.type = "split_with_num";
        t->op.inputs = VALUES(get_required_input(t, 0), get_required_input(t, 2));
    }
}

static void rewrite_set_value(struct translation *t) {
    if (!t->op.inputs.items[1]) {
        t->op.type = "set_value";
        t->op.inputs = VALUES(get_required_input(t, 0), get_required_input(t, 2),
                              get_required_input(t, 3), get_required_input(t, 4));
    }
}

/// Version 1 has one scale, and samples by the ratio of the sizes. Version 2 samples by the scale
/// itself, which is equivalent only for an integer scale.
static void rewrite_interp_v1(struct translation *t) {
    double scale = legacy_get_number(t, "scale", 0);
    bool uses_scale = scale > 0 && !t->op.inputs.items[1] && !t->op.inputs.items[2];
    if (uses_scale && scale != floor(scale))
        legacy_reject_op(t,
                         scratch_format("its scale is %g, and Kiln supports only integers", scale));
    legacy_set_numbers(&t->op, "scale", (double[]){scale, scale}, uses_scale ? 2 : 0);
}

/// With `is_test`, the op reads its scales from the variable that it would otherwise write them to.
static void rewrite_channel_quantize(struct translation *t) {
    if (!legacy_get_number(t, "is_test", 0))
        return;
    const char *name = get_first_variable_name(t, get_output_slot(t, "OutScale"));
    PUSH(get_scratch_arena(), t->op.inputs, variable_read(t, name));
}

// ---- The table

#define UNARY(name) {name, name, "X", "Out"}
#define BINARY(source_name, name) {source_name, name, "X Y", "Out", NULL, align_at_axis}
#define REDUCTION(name) {"reduce_" name, name, "X dim", "Out", NULL, promote_scalar_result}
#define CONVOLUTION(name) {name, name, "Input Filter", "Output"}
#define TRANSPOSED_CONVOLUTION(name)                                                               \
    {name, name, "Input Filter output_size", "Output", "output_padding:"}
#define INTERP_V2(name)                                                                            \
    {name "_v2", name, "X OutSize SizeTensor* Scale", "Out", "data_format<data_layout scale:"}
#define INTERP_V1(name)                                                                            \
    {name, name, "X OutSize SizeTensor* -", "Out", "data_format<data_layout", rewrite_interp_v1}
#define BATCH_NORM(source_name)                                                                    \
    {source_name, "batch_norm", "X Mean Variance Scale Bias !MomentumTensor", "Y",                 \
     "data_format<data_layout"}
#define LINEAR_QUANTIZER(name) {name, name, "X Scale !ZeroPoint !InAccum !InState", "Y"}
#define MEASURING_QUANTIZER(name) {name, name, "X", "Out OutScale"}
// In inference it does not write OutScale, which keeps its saved value.
#define TRAINED_QUANTIZER(name) {name, name, "X InScale !InAccum !InState !Iter", "Out"}
#define BOUNDS "StartsTensor|StartsTensorList|starts EndsTensor|EndsTensorList|ends"
#define TYPED_VALUES                                                                               \
    "values<bool_values values<int32_values values<int64_values values<fp32_values "               \
    "values<fp64_values"

// clang-format off
static const struct legacy_op_mapping mappings[] = {
    {"feed", "feed", "!X", "Out", NULL, rewrite_feed},
    {"fetch", "fetch", "X", "", NULL, rewrite_fetch},
    {"select_input", "if", "Mask !X", "Out", NULL, rewrite_select_input},
    {"write_to_array", "array_write", "- X I", "Out", NULL, rewrite_write_to_array},
    {"read_from_array", "array_read", "X I", "Out"},
    {"lod_array_length", "array_length", "X", "Out"},
    {"tensor_array_to_tensor", "array_to_tensor", "X", "Out OutIndex"},

    UNARY("abs"), UNARY("assign"), UNARY("ceil"), UNARY("cos"), UNARY("elu"), UNARY("erf"), UNARY("exp"),
    UNARY("floor"), UNARY("gelu"), UNARY("log"), UNARY("log_softmax"), UNARY("logical_not"),
    UNARY("reciprocal"), UNARY("relu"), UNARY("round"), UNARY("rsqrt"), UNARY("sigmoid"), UNARY("sign"),
    UNARY("silu"), UNARY("sin"), UNARY("softmax"), UNARY("softplus"), UNARY("sqrt"), UNARY("square"),
    UNARY("tanh"), UNARY("acos"), UNARY("acosh"), UNARY("asin"), UNARY("asinh"), UNARY("atan"),
    UNARY("atanh"), UNARY("bitwise_not"), UNARY("celu"), UNARY("cosh"), UNARY("expm1"), UNARY("log10"),
    UNARY("log1p"), UNARY("log2"), UNARY("logit"), UNARY("logsigmoid"), UNARY("maxout"), UNARY("memcpy"),
    UNARY("rrelu"), UNARY("selu"), UNARY("share_data"), UNARY("sinh"), UNARY("softsign"), UNARY("stanh"),
    UNARY("tan"), UNARY("tanh_shrink"), UNARY("thresholded_relu"), UNARY("trunc"),
    {"isfinite_v2", "isfinite", "X", "Out"},
    {"isinf_v2", "isinf", "X", "Out"},
    {"isnan_v2", "isnan", "X", "Out"},
    {"hard_shrink", "hardshrink", "X", "Out"},
    {"softshrink", "softshrink", "X", "Out", "threshold<lambda"},
    {"swiglu", "swiglu", "x y", "out"},
    {"print", "print", "In", "Out"},
    {"brelu", "hardtanh", "X", "Out"},
    {"hard_sigmoid", "hardsigmoid", "X", "Out"},
    {"hard_swish", "hardswish", "X", "Out", "threshold=6 scale=6 offset=3"},
    {"leaky_relu", "leaky_relu", "X", "Out", "negative_slope<alpha"},
    {"mish", "mish", "X", "Out", "lambda<threshold"},
    {"prelu", "prelu", "X Alpha", "Out"},
    {"relu6", "relu6", "X", "Out", "threshold=6"},
    {"swish", "swish", "X", "Out", "beta=1"},
    {"cast", "cast", "X", "Out", "dtype<out_dtype"},
    {"clip", "clip", "X Min|min Max|max", "Out"},
    {"increment", "increment", "X", "Out", "value<step"},
    {"pow", "pow", "X", "Out", "y<factor"},
    {"scale", "scale", "X ScaleTensor|scale", "Out"},
    {"sum", "add_n", "X*", "Out"},
    {"atan2", "atan2", "X1 X2", "Out"},
    {"lerp", "lerp", "X Y Weight", "Out"},
    {"isclose", "isclose", "Input Other Rtol Atol", "Out", NULL, rewrite_isclose},
    {"allclose", "allclose", "Input Other Rtol Atol", "Out", NULL, rewrite_isclose},
    {"equal_all", "equal_all", "X Y", "Out", NULL, promote_scalar_result},
    {"where", "where", "Condition X Y", "Out"},

    BINARY("elementwise_add", "add"), BINARY("elementwise_sub", "subtract"),
    BINARY("elementwise_mul", "multiply"), BINARY("elementwise_div", "divide"),
    BINARY("elementwise_max", "maximum"), BINARY("elementwise_min", "minimum"),
    BINARY("elementwise_mod", "remainder"), BINARY("elementwise_pow", "elementwise_pow"),
    BINARY("elementwise_floordiv", "floor_divide"),
    BINARY("equal", "equal"), BINARY("not_equal", "not_equal"),
    BINARY("less_than", "less_than"), BINARY("less_equal", "less_equal"),
    BINARY("greater_than", "greater_than"), BINARY("greater_equal", "greater_equal"),
    BINARY("logical_and", "logical_and"), BINARY("logical_or", "logical_or"),
    BINARY("logical_xor", "logical_xor"), BINARY("bitwise_and", "bitwise_and"),
    BINARY("bitwise_or", "bitwise_or"), BINARY("bitwise_xor", "bitwise_xor"),
    BINARY("elementwise_fmax", "fmax"), BINARY("elementwise_fmin", "fmin"),
    BINARY("elementwise_heaviside", "heaviside"),

    REDUCTION("all"), REDUCTION("any"), REDUCTION("max"), REDUCTION("mean"), REDUCTION("min"),
    REDUCTION("prod"), REDUCTION("sum"), REDUCTION("amax"), REDUCTION("amin"),
    UNARY("cumprod"), UNARY("logcumsumexp"), UNARY("squared_l2_norm"),
    {"cummax", "cummax", "x", "out indices"},
    {"cummin", "cummin", "x", "out indices"},
    {"argsort", "argsort", "X", "Out Indices"},
    {"kthvalue", "kthvalue", "X", "Out Indices"},
    {"dist", "dist", "X Y", "Out", NULL, promote_scalar_result},
    {"frobenius_norm", "frobenius_norm", "X dim", "Out", NULL, promote_scalar_result},
    {"logsumexp", "logsumexp", "X", "Out", NULL, promote_scalar_result},
    {"mean", "mean_all", "X", "Out", NULL, promote_scalar_result},
    {"arg_max", "argmax", "X axis", "Out", "dtype:3", promote_scalar_result},
    {"arg_min", "argmin", "X axis", "Out", "dtype:3", promote_scalar_result},
    {"cumsum", "cumsum", "X axis", "Out"},
    {"p_norm", "p_norm", "X", "Out", NULL, promote_scalar_result},
    {"top_k", "topk", "X K|k", "Out Indices", "axis:-1 largest:1 sorted:1"},
    {"top_k_v2", "topk", "X K|k", "Out Indices"},

    {"bmm", "bmm", "X Y", "Out"},
    {"matmul", "matmul", "X Y", "Out",
     "transpose_x<transpose_X transpose_y<transpose_Y head_number=1", rewrite_matmul},
    {"matmul_v2", "matmul", "X Y", "Out", "transpose_x<trans_x transpose_y<trans_y", promote_scalar_result},
    {"mul", "matmul", "X Y", "Out", NULL, rewrite_mul},
    {"addmm", "addmm", "Input X Y", "Out", "alpha<Alpha beta<Beta"},
    {"bilinear_tensor_product", "bilinear", "X Y Weight Bias", "Out"},
    {"cross", "cross", "X Y", "Out", "axis<dim"},
    {"dot", "dot", "X Y", "Out", NULL, restore_dot_axis},
    {"einsum", "einsum", "Operands*", "Out", NULL, promote_scalar_result},
    {"kron", "kron", "X Y", "Out"},
    {"multi_dot", "multi_dot", "X*", "Out", NULL, promote_scalar_result},
    {"mv", "mv", "X Vec", "Out"},
    {"diag_embed", "diag_embed", "Input", "Out"},
    {"diag_v2", "diag", "X", "Out"},
    {"diagonal", "diagonal", "Input", "Out"},
    {"inverse", "inverse", "Input", "Output"},
    {"trace", "trace", "Input", "Out", NULL, promote_scalar_result},

    {"bce_loss", "bce_loss", "X Label", "Out"},
    {"hierarchical_sigmoid", "hsigmoid_loss", "X Label W Bias PathTable PathCode", "Out"},
    {"huber_loss", "huber_loss", "X Y", "Out Residual"},
    {"kldiv_loss", "kldiv_loss", "X Target", "Loss", NULL, promote_scalar_result},
    {"label_smooth", "label_smooth", "X PriorDist", "Out"},
    {"log_loss", "log_loss", "Predicted Labels", "Loss"},
    {"nll_loss", "nll_loss", "X Label Weight", "Out", NULL, promote_scalar_result},
    {"sigmoid_cross_entropy_with_logits", "sigmoid_cross_entropy_with_logits", "X Label pos_weight", "Out"},
    {"softmax_with_cross_entropy", "cross_entropy_with_softmax", "Logits Label", "Softmax Loss"},
    {"warpctc", "warpctc", "Logits Label LogitsLength LabelLength", "Loss"},
    {"warprnnt", "warprnnt", "input label input_lengths label_lengths", "loss"},

    CONVOLUTION("conv2d"), CONVOLUTION("depthwise_conv2d"), CONVOLUTION("conv3d"),
    TRANSPOSED_CONVOLUTION("conv3d_transpose"), INTERP_V2("linear_interp"), INTERP_V2("trilinear_interp"),
    TRANSPOSED_CONVOLUTION("conv2d_transpose"), TRANSPOSED_CONVOLUTION("depthwise_conv2d_transpose"),
    INTERP_V2("nearest_interp"), INTERP_V2("bilinear_interp"), INTERP_V2("bicubic_interp"),
    INTERP_V1("nearest_interp"), INTERP_V1("bilinear_interp"),
    BATCH_NORM("batch_norm"), BATCH_NORM("sync_batch_norm"),
    {"group_norm", "group_norm", "X Scale Bias", "Y", "data_format<data_layout"},
    {"instance_norm", "instance_norm", "X Scale Bias", "Y"},
    {"layer_norm", "layer_norm", "X Scale Bias", "Y"},
    {"dropout", "dropout", "X - dropout_prob !Seed", "Out", "mode<dropout_implementation"},
    {"grid_sampler", "grid_sample", "X Grid", "Output"},
    {"lookup_table_v2", "embedding", "Ids W", "Out"},
    {"pad", "pad", "X", "Out"},
    {"pad3d", "pad3d", "X Paddings|paddings", "Out", "pad_value<value"},
    {"pixel_shuffle", "pixel_shuffle", "X", "Out"},
    {"pool2d", "pool2d", "X ksize", "Out"},
    {"pool3d", "pool3d", "X ksize", "Out"},
    {"lp_pool2d", "lp_pool2d", "x kernel_size", "out"},
    {"max_pool2d_with_index", "max_pool2d_with_index", "X ksize", "Out Mask"},
    {"max_pool3d_with_index", "max_pool3d_with_index", "X ksize", "Out Mask"},
    {"fractional_max_pool2d", "fractional_max_pool2d", "x", "out mask"},
    {"fractional_max_pool3d", "fractional_max_pool3d", "x", "out mask"},
    {"unpool", "unpool", "X Indices output_size", "Out"},
    {"unpool3d", "unpool3d", "X Indices output_size", "Out"},
    {"fold", "fold", "X", "Y"},
    {"unfold", "unfold", "X", "Y"},
    {"affine_channel", "affine_channel", "X Scale Bias", "Out"},
    {"affine_grid", "affine_grid", "Theta OutputShape", "Output"},
    {"lookup_table", "embedding", "Ids W", "Out", NULL, rewrite_lookup_table},
    {"norm", "norm", "X", "Out Norm"},
    {"pad2d", "pad2d", "X Paddings|paddings", "Out"},
    {"spectral_norm", "spectral_norm", "Weight U V", "Out"},
    UNARY("channel_shuffle"), UNARY("lrn"), UNARY("pixel_unshuffle"), UNARY("temporal_shift"),
    {"rnn", "rnn", "Input PreState* WeightList* SequenceLength", "Out - State*"},

    {"multiclass_nms", "multiclass_nms", "BBoxes Scores", "Out"},
    {"multiclass_nms2", "multiclass_nms3", "BBoxes Scores", "Out Index"},
    {"multiclass_nms3", "multiclass_nms3", "BBoxes Scores RoisNum", "Out Index NmsRoisNum"},
    {"matrix_nms", "matrix_nms", "BBoxes Scores", "Out Index RoisNum"},
    {"nms", "nms", "Boxes", "KeepBoxesIdxs", "threshold<iou_threshold"},
    {"generate_proposals", "legacy_generate_proposals", "Scores BboxDeltas ImInfo Anchors Variances",
     "RpnRois RpnRoiProbs RpnRoisNum", "pre_nms_top_n<pre_nms_topN post_nms_top_n<post_nms_topN"},
    {"generate_proposals_v2", "generate_proposals", "Scores BboxDeltas ImShape Anchors Variances",
     "RpnRois RpnRoiProbs RpnRoisNum", "pre_nms_top_n<pre_nms_topN post_nms_top_n<post_nms_topN"},
    {"distribute_fpn_proposals", "distribute_fpn_proposals", "FpnRois RoisNum",
     "MultiFpnRois* MultiLevelRoIsNum* RestoreIndex"},
    {"collect_fpn_proposals", "collect_fpn_proposals", "MultiLevelRois* MultiLevelScores* MultiLevelRoIsNum*",
     "FpnRois RoisNum", "post_nms_topn<post_nms_topN"},
    {"lod_reset", "assign", "X !Y", "Out"},
    {"sequence_expand", "sequence_expand", "X Y", "Out", "ref_level=-1"},
    {"roi_align", "roi_align", "X ROIs RoisNum", "Out"},
    {"roi_pool", "roi_pool", "X ROIs RoisNum", "Out Argmax"},
    {"deformable_conv", "deformable_conv", "Input Offset Filter Mask", "Output"},
    {"deformable_conv_v1", "deformable_conv", "Input Offset Filter", "Output"},
    {"anchor_generator", "anchor_generator", "Input", "Anchors Variances"},
    {"prior_box", "prior_box", "Input Image", "Boxes Variances"},
    {"density_prior_box", "density_prior_box", "Input Image", "Boxes Variances"},
    {"box_clip", "box_clip", "Input ImInfo", "Output"},
    {"box_coder", "box_coder", "PriorBox PriorBoxVar TargetBox", "OutputBox"},
    {"yolo_box", "yolo_box", "X ImgSize", "Boxes Scores"},

    LINEAR_QUANTIZER("quantize_linear"), LINEAR_QUANTIZER("dequantize_linear"),
    MEASURING_QUANTIZER("fake_quantize_abs_max"), MEASURING_QUANTIZER("fake_quantize_dequantize_abs_max"),
    MEASURING_QUANTIZER("fake_channel_wise_quantize_dequantize_abs_max"),
    TRAINED_QUANTIZER("fake_quantize_range_abs_max"),
    TRAINED_QUANTIZER("fake_quantize_moving_average_abs_max"),
    TRAINED_QUANTIZER("fake_quantize_dequantize_moving_average_abs_max"),
    {"fake_channel_wise_quantize_abs_max", "fake_channel_wise_quantize_abs_max", "X", "Out OutScale", NULL,
     rewrite_channel_quantize},
    {"fake_dequantize_max_abs", "fake_dequantize_max_abs", "X Scale", "Out"},
    {"fake_channel_wise_dequantize_max_abs", "fake_channel_wise_dequantize_max_abs", "X Scales*", "Out"},
    {"moving_average_abs_max_scale", "moving_average_abs_max_scale", "X !InAccum !InState", "Out"},

    {"assign_value", "assign_value", "", "Out", TYPED_VALUES},
    {"fill_constant", "full_with_tensor", "ValueTensor ShapeTensor|ShapeTensorList|shape", "Out",
     NULL, rewrite_fill_constant},
    {"fill_constant_batch_size_like", "full_with_tensor", "Input", "Out", "shape:",
     rewrite_fill_batch_size_like},
    {"fill_any_like", "full_like", "X value", "Out", "dtype:-1"},
    {"fill_zeros_like", "full_like", "X value", "Out", "dtype:-1 value:0"},
    {"one_hot_v2", "one_hot", "X depth_tensor|depth", "Out", "allow_out_of_range=0"},
    {"range", "arange", "Start End Step", "Out", "dtype:-1"},
    {"shape", "shape", "Input", "Out"},
    {"size", "numel", "Input", "Out", NULL, promote_scalar_result},
    {"is_empty", "is_empty", "X", "Out", NULL, promote_scalar_result},
    {"empty", "empty", "ShapeTensor|ShapeTensorList|shape", "Out"},
    {"eye", "eye", "num_rows num_columns", "Out"},
    {"linspace", "linspace", "Start Stop Num", "Out"},
    {"sequence_mask", "sequence_mask", "X MaxLenTensor|maxlen", "Y"},
    {"tril_indices", "tril_indices", "", "out"},
    {"triu_indices", "triu_indices", "", "out"},
    {"tril_triu", "tril", "X", "Out", NULL, rewrite_tril_triu},

    {"uniform_random", "uniform", "ShapeTensor|ShapeTensorList|shape", "Out", "diag_num=0 dtype:5 min:-1 max:1"},
    {"gaussian_random", "gaussian", "ShapeTensor|ShapeTensorList|shape", "Out", "dtype:5"},
    {"randint", "randint", "ShapeTensor|ShapeTensorList|shape", "Out", "dtype:3"},
    {"randperm", "randperm", "", "Out", "dtype:3"},
    {"bernoulli", "bernoulli", "X", "Out"},
    {"multinomial", "multinomial", "X", "Out"},
    UNARY("frame"), UNARY("fft_r2c"), UNARY("real"), UNARY("imag"), UNARY("angle"), UNARY("as_real"),

    {"bincount", "bincount", "X Weights minlength", "Out"},
    {"gather_tree", "gather_tree", "Ids Parents", "Out"},
    {"index_add", "index_add", "X Index AddValue", "Out"},
    {"index_put", "index_put", "x indices* value", "out"},
    {"index_sample", "index_sample", "X Index", "Out"},
    {"masked_select", "masked_select", "X Mask", "Y"},
    {"multiplex", "multiplex", "X* Ids", "Out"},
    {"put_along_axis", "put_along_axis", "Input Index Value", "Result",
     "axis<Axis reduce<Reduce include_self<Include_self"},
    {"scatter", "scatter", "X Ids Updates", "Out"},
    {"scatter_nd_add", "scatter_nd_add", "X Index Updates", "Out"},
    {"searchsorted", "searchsorted", "SortedSequence Values", "Out"},
    {"take_along_axis", "take_along_axis", "Input Index", "Result", "axis<Axis"},
    {"unique", "unique", "X", "Out Indices Index Counts", "axis: is_sorted:0 is_sorted=1"},
    {"where_index", "nonzero", "Condition", "Out"},

    {"broadcast_tensors", "broadcast_tensors", "X*", "Out*"},
    {"crop_tensor", "crop", "X Shape|ShapeTensor|shape Offsets|OffsetsTensor|offsets", "Out"},
    {"meshgrid", "meshgrid", "X*", "Out*"},
    {"repeat_interleave", "repeat_interleave", "X RepeatsTensor", "Out", "axis<dim repeats<Repeats",
     rewrite_repeat_interleave},
    {"reverse", "flip", "X", "Out"},
    {"unbind", "unbind", "X", "Out*", NULL, rewrite_unbind},
    {"concat", "concat", "X* AxisTensor|axis", "Out"},
    {"expand", "tile", "X ExpandTimes|expand_times_tensor|expand_times", "Out"},
    {"expand_as_v2", "expand_as", "X Y", "Out"},
    {"expand_v2", "expand", "X Shape|expand_shapes_tensor|shape", "Out"},
    {"flatten", "flatten", "X", "Out", NULL, rewrite_flatten},
    {"flatten2", "flatten", "X", "Out", NULL, rewrite_flatten},
    {"flatten_contiguous_range", "flatten", "X", "Out"},
    {"flip", "flip", "X", "Out"},
    {"gather", "gather", "X Index Axis|axis", "Out", "axis:0"},
    {"gather_nd", "gather_nd", "X Index", "Out", NULL, promote_scalar_result},
    {"index_select", "index_select", "X Index", "Out", "axis<dim"},
    {"reshape", "reshape", "X ShapeTensor|Shape|shape", "Out"},
    {"reshape2", "reshape", "X ShapeTensor|Shape|shape", "Out"},
    {"roll", "roll", "X ShiftsTensor|shifts", "Out"},
    {"set_value", "set_value_with_tensor", "Input ValueTensor " BOUNDS " StepsTensorList|steps",
     "Out", "decrease_axes: none_axes: " TYPED_VALUES, rewrite_set_value},
    {"shuffle_channel", "channel_shuffle", "X", "Out", "groups<group"},
    {"slice", "slice", "Input " BOUNDS, "Out", "decrease_axis:", rewrite_slice},
    {"split", "split", "X SectionsTensorList|sections AxisTensor|axis", "Out*", NULL, rewrite_split},
    {"squeeze", "squeeze", "X axes", "Out", NULL, promote_scalar_result},
    {"squeeze2", "squeeze", "X axes", "Out", NULL, promote_scalar_result},
    {"stack", "stack", "X*", "Y"},
    {"strided_slice", "strided_slice", "Input " BOUNDS " StridesTensor|StridesTensorList|strides",
     "Out", NULL, promote_scalar_result},
    {"tile", "tile", "X RepeatTimes|repeat_times_tensor|repeat_times", "Out"},
    {"transpose", "transpose", "X", "Out", "perm<axis"},
    {"transpose2", "transpose", "X", "Out", "perm<axis"},
    {"unsqueeze", "unsqueeze", "X AxesTensor|AxesTensorList|axes", "Out"},
    {"unsqueeze2", "unsqueeze", "X AxesTensor|AxesTensorList|axes", "Out"},
    {"unstack", "unstack", "X", "Y*"},
};
// clang-format on

const struct legacy_op_mapping *legacy_find_mapping(const char *source_type) {
    for (int i = 0; i < COUNT_OF(mappings); i++)
        if (strcmp(mappings[i].source_type, source_type) == 0)
            return &mappings[i];
    return NULL;
}

struct legacy_op_types paddle_get_legacy_op_types(int index) {
    if (index >= COUNT_OF(mappings))
        return (struct legacy_op_types){0};
    return (struct legacy_op_types){mappings[index].source_type, mappings[index].type};
}
