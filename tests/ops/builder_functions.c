// An op's builder function must pass all of its arguments to the right instruction. This covers
// every hand-written function, and each form of generated one. The printer omits defaults, so the
// arguments differ from the defaults and from each other.
#include "ops/op.h"
#include "tests/support/run.h"

#include <string.h>

#define NAMED(op) {#op, kiln_##op}

static kiln_program *p;
static kiln_var x, y, i, mask, image, filter; // Printed as %1 to %6.

static kiln_var add_input(kiln_dtype dtype, kiln_dims shape) {
    return add_input_like(p, (kiln_tensor){dtype, shape});
}

/// Checks that the program's last instruction defines `result` and prints as `expected`.
static void expect_instruction(kiln_var result, const char *expected) {
    cr_assert(kiln_program_status(p) == KILN_OK, "%s", kiln_last_error());
    cr_expect_eq(result.id, kiln_instruction_at(p, kiln_program_size(p) - 1)->results[0].id);
    char *text = kiln_program_print(p);
    text[strlen(text) - 1] = '\0';
    const char *printed = strstr(strrchr(text, '\n'), " = ") + strlen(" = ");
    cr_expect(strcmp(printed, expected) == 0, "%s is not %s", printed, expected);
    kiln_free(text);
}

static void check_constants(void) {
    const int32_t data[] = {7, 8};
    expect_instruction(kiln_constant(p, KILN_I32, KILN_SHAPE(2), data), "constant(value=[7, 8])");
    expect_instruction(kiln_parameter(p, "w", KILN_I32, KILN_SHAPE(2), data),
                       "parameter(name=\"w\", value=[7, 8])");
    expect_instruction(kiln_fill_constant(p, KILN_F64, KILN_SHAPE(2), 3, NULL),
                       "fill_constant(dtype=f64, shape=[2], value=3)");
    expect_instruction(kiln_fill_constant(p, KILN_F64, KILN_SCALAR, 0, "inf"),
                       "fill_constant(dtype=f64, shape=[], str_value=\"inf\")");
    expect_instruction(kiln_primitive_const_scalar(p, KILN_U8, 3, "three"),
                       "primitive_const_scalar(dtype=u8, value=3) \"three\"");
    expect_instruction(kiln_arange(p, KILN_I16, 4, 2, 3),
                       "arange(dtype=i16, count=4, start=2, step=3)");
    expect_instruction(kiln_dims_tensor(p, KILN_I64, KILN_DIMS(4, 5)),
                       "dims_tensor(dtype=i64, values=[4, 5])");
}

static void check_unary_ops(void) {
    expect_instruction(kiln_primitive_bitwise_not(p, i), "primitive_bitwise_not(%3)");
    expect_instruction(kiln_scale(p, x, 2, 3, false),
                       "scale(%1, scale=2, bias=3, bias_after_scale=false)");
    expect_instruction(kiln_cast(p, x, KILN_BF16), "cast(%1, dtype=bf16)");
    expect_instruction(kiln_clip(p, x, 2, 3), "clip(%1, low=2, high=3)");
    expect_instruction(kiln_hard_sigmoid(p, x, 2, 3), "hard_sigmoid(%1, slope=2, offset=3)");
    expect_instruction(kiln_gelu(p, x, true), "gelu(%1, approximate=true)");
    expect_instruction(kiln_dropout_infer(p, x, 0.5, KILN_DOWNGRADE_IN_INFER),
                       "dropout_infer(%1, dropout_prob=0.5)");
    expect_instruction(kiln_dropout_infer(p, x, 0, KILN_UPSCALE_IN_TRAIN),
                       "dropout_infer(%1, dropout_implementation=\"upscale_in_train\")");
}

static void check_multi_operand_ops(void) {
    expect_instruction(kiln_atan2(p, x, y), "atan2(%1, %2)");
    expect_instruction(kiln_elementwise_add(p, x, y, 0), "elementwise_add(%1, %2, axis=0)");
    expect_instruction(kiln_elementwise_sub(p, x, y, 0), "elementwise_sub(%1, %2, axis=0)");
    expect_instruction(kiln_elementwise_mul(p, x, y, 0), "elementwise_mul(%1, %2, axis=0)");
    expect_instruction(kiln_elementwise_div(p, x, y, 0), "elementwise_div(%1, %2, axis=0)");
    expect_instruction(kiln_select(p, mask, x, y), "select(%4, %1, %2)");
}

static void check_reductions(void) {
    expect_instruction(kiln_reduce_sum(p, x, KILN_DIMS(1), true),
                       "reduce_sum(%1, axes=[1], keep_dim=true)");
    expect_instruction(kiln_argmax(p, x, 0, true), "argmax(%1, axis=0, keep_dim=true)");
    expect_instruction(kiln_argmin(p, x, 0, true), "argmin(%1, axis=0, keep_dim=true)");
    expect_instruction(kiln_cumsum(p, x, 0, true, false), "cumsum(%1, axis=0, exclusive=true)");
    expect_instruction(kiln_cumsum(p, x, -1, false, true), "cumsum(%1, reverse=true)");
    expect_instruction(kiln_topk(p, x, 1, -1, true, NULL), "topk(%1, k=1)");
    kiln_var indices = KILN_NO_VAR;
    expect_instruction(kiln_topk(p, x, 1, 0, false, &indices),
                       "topk(%1, k=1, axis=0, largest=false)");
    cr_expect_eq(kiln_var_dtype(p, indices), KILN_I64);
}

static void check_normalisation(void) {
    static const struct {
        const char *op;
        kiln_var (*function)(kiln_program *, kiln_var, kiln_var, kiln_var, kiln_var, kiln_var,
                             double, kiln_data_format);
    } forms[] = {NAMED(batchnorm), NAMED(fused_batchnorm_inference),
                 NAMED(fused_meta_batchnorm_inference)};
    kiln_var v[4];
    for (int k = 0; k < COUNT_OF(v); k++)
        v[k] = add_input(KILN_F32, KILN_SHAPE(2));
    for (int k = 0; k < COUNT_OF(forms); k++)
        expect_instruction(
            forms[k].function(p, x, v[0], v[1], v[2], v[3], 2, KILN_NHWC),
            test_format("%s(%%1, %%%u, %%%u, %%%u, %%%u, epsilon=2, data_format=\"NHWC\")",
                        forms[k].op, v[0].id, v[1].id, v[2].id, v[3].id));
    expect_instruction(kiln_softmax(p, x, 0), "softmax(%1, axis=0)");
    expect_instruction(kiln_layer_norm(p, x, y, x, 0, 2),
                       "layer_norm(%1, %2, %1, begin_axis=0, epsilon=2)");
    expect_instruction(kiln_layer_norm(p, x, y, KILN_NO_VAR, -1, 1e-5), "layer_norm(%1, %2)");
    expect_instruction(kiln_layer_norm(p, x, KILN_NO_VAR, KILN_NO_VAR, -1, 1e-5), "layer_norm(%1)");
    kiln_var shifted = kiln_layer_norm(p, x, KILN_NO_VAR, y, -1, 1e-5); // After a scale of 1.
    expect_instruction(shifted, test_format("layer_norm(%%1, %%%u, %%2)", shifted.id - 1));
}

static void check_shape_ops(void) {
    expect_instruction(kiln_reshape(p, x, KILN_SHAPE(-1)), "reshape(%1, shape=[-1])");
    expect_instruction(kiln_transpose(p, x, KILN_DIMS(1, 0)), "transpose(%1, order=[1, 0])");
    expect_instruction(kiln_concat(p, VARS(x, y), 1), "concat(%1, %2, axis=1)");
    expect_instruction(kiln_stack(p, VARS(x, y), 1), "stack(%1, %2, axis=1)");
    kiln_var outputs[2];
    kiln_split(p, x, 1, KILN_DIMS(2, -1), outputs);
    expect_instruction(outputs[0], "split(%1, axis=1, sizes=[2, -1])");
    cr_expect_eq(kiln_var_shape(p, outputs[1]).at[1], 0);
    expect_instruction(kiln_expand_dims(p, x, KILN_DIMS(1)), "expand_dims(%1, axes=[1])");
    expect_instruction(kiln_squeeze(p, image, KILN_DIMS(0)), "squeeze(%5, axes=[0])");
    expect_instruction(kiln_primitive_broadcast_to(p, x, KILN_SHAPE(2, 3, 2), KILN_DIMS(0, 2)),
                       "primitive_broadcast_to(%1, out_shape=[2, 3, 2], broadcast_axes=[0, 2])");
    expect_instruction(kiln_tile(p, x, KILN_DIMS(3)), "tile(%1, repeats=[3])");
    expect_instruction(kiln_flip(p, x, KILN_DIMS(1)), "flip(%1, axes=[1])");
    expect_instruction(kiln_slice(p, x, KILN_DIMS(1), KILN_DIMS(0), KILN_DIMS(2), KILN_DIMS(3)),
                       "slice(%1, axes=[1], starts=[0], ends=[2], strides=[3])");
    expect_instruction(
        kiln_update_slice(p, x, y, KILN_DIMS(0), KILN_DIMS(1), KILN_DIMS(-3), KILN_DIMS(-1)),
        "update_slice(%1, %2, axes=[0], starts=[1], ends=[-3], strides=[-1])");
    expect_instruction(kiln_layout_transform(p, x, "NC", "NC2c"),
                       "layout_transform(%1, src_layout=\"NC\", dst_layout=\"NC2c\")");
}

static void check_pad_and_resize(void) {
    static const char *const pads[] = {[KILN_PAD_CONSTANT] = "",
                                       [KILN_PAD_REFLECT] = " mode=\"reflect\",",
                                       [KILN_PAD_EDGE] = " mode=\"edge\",",
                                       [KILN_PAD_WRAP] = " mode=\"wrap\","};
    for (int mode = 0; mode < COUNT_OF(pads); mode++)
        expect_instruction(
            kiln_pad(p, x, KILN_DIMS(1, 2), KILN_DIMS(3, 4), mode, 5),
            test_format("pad(%%1, before=[1, 2], after=[3, 4],%s value=5)", pads[mode]));
    static const struct {
        kiln_resize_options options;
        const char *text;
    } resizes[] = {
        {{.mode = KILN_RESIZE_LINEAR}, "mode=\"linear\""},
        {{.mode = KILN_RESIZE_CUBIC}, "mode=\"cubic\""},
        {{.coordinates = KILN_ASYMMETRIC}, "coordinates=\"asymmetric\""},
        {{.coordinates = KILN_ALIGN_CORNERS}, "coordinates=\"align_corners\""},
        {{.rounding = KILN_ROUND_HALF_DOWN}, "rounding=\"half_down\""},
        {{.rounding = KILN_ROUND_DOWN}, "rounding=\"down\""},
        {{.rounding = KILN_ROUND_UP}, "rounding=\"up\""},
        {{.scales = {0, 2.5}}, "scales=[0, 2.5]"},
    };
    for (int k = 0; k < COUNT_OF(resizes); k++)
        expect_instruction(kiln_resize(p, x, KILN_SHAPE(2, 5), &resizes[k].options),
                           test_format("resize(%%1, shape=[2, 5], %s)", resizes[k].text));
    expect_instruction(kiln_resize(p, x, KILN_SHAPE(2, 5), NULL), "resize(%1, shape=[2, 5])");
}

static void check_indexing(void) {
    expect_instruction(kiln_gather(p, x, i, 1), "gather(%1, %3, axis=1)");
    expect_instruction(kiln_gather_elements(p, x, i, 1), "gather_elements(%1, %3, axis=1)");
    expect_instruction(kiln_gather_nd(p, filter, i, 1), "gather_nd(%6, %3, batch_dims=1)");
    expect_instruction(kiln_scatter(p, x, i, y, 1, KILN_SCATTER_REPLACE),
                       "scatter(%1, %3, %2, axis=1)");
    expect_instruction(kiln_scatter(p, x, i, y, 0, KILN_SCATTER_ADD),
                       "scatter(%1, %3, %2, reduction=\"add\")");
    expect_instruction(kiln_scatter_elements(p, x, i, y, 1, KILN_SCATTER_MULTIPLY),
                       "scatter_elements(%1, %3, %2, axis=1, reduction=\"multiply\")");
    expect_instruction(kiln_scatter_elements(p, x, i, y, 0, KILN_SCATTER_MIN),
                       "scatter_elements(%1, %3, %2, reduction=\"min\")");
    expect_instruction(kiln_scatter_nd(p, filter, i, y, KILN_SCATTER_MAX),
                       "scatter_nd(%6, %3, %2, reduction=\"max\")");
    expect_instruction(kiln_one_hot(p, i, 5, KILN_U8), "one_hot(%3, depth=5, dtype=u8)");
}

static void check_matrix_products(void) {
    expect_instruction(kiln_matmul(p, x, y, true, false, 2),
                       "matmul(%1, %2, transpose_a=true, alpha=2)");
    expect_instruction(kiln_matmul(p, x, y, false, true, 1), "matmul(%1, %2, transpose_b=true)");
    expect_instruction(kiln_mul(p, filter, x, 3, 1), "mul(%6, %1, x_num_col_dims=3)");
    expect_instruction(kiln_mulbias(p, filter, filter, x, 2, 2),
                       "mulbias(%6, %6, %1, x_num_col_dims=2, y_num_col_dims=2)");
    expect_instruction(kiln_mulbias(p, x, filter, y, 1, 1), "mulbias(%1, %6, %2)");
}

static void check_quantization(void) {
    kiln_var scale = add_input(KILN_F32, KILN_SCALAR), zero = add_input(KILN_I8, KILN_SHAPE(1));
    const char *parameters = test_format("%%%u, %%%u", scale.id, zero.id);
    expect_instruction(
        kiln_quantize(p, x, scale, zero, 0, 2, true),
        test_format("quantize(%%1, %s, axis=0, block_size=2, int4=true)", parameters));
    expect_instruction(
        kiln_dequantize(p, zero, scale, zero, 0, 2),
        test_format("dequantize(%%%u, %s, axis=0, block_size=2)", zero.id, parameters));
    expect_instruction(kiln_requantize(p, i, scale, zero, 0, true),
                       test_format("requantize(%%3, %s, axis=0, round_first=true)", parameters));
    expect_instruction(kiln_unpack_int4(p, zero), test_format("unpack_int4(%%%u)", zero.id));
    expect_instruction(kiln_quantized_matmul(p, x, y, true, false),
                       "quantized_matmul(%1, %2, transpose_a=true)");
}

/// An input of some rank whose sizes are all 2.
static kiln_var add_input_of_rank(int rank) {
    return add_input(KILN_F32, (kiln_dims){rank, {2, 2, 2, 2, 2, 2}});
}

static void check_convolutions(void) {
    kiln_conv_options options = {KILN_DIMS(1, 2), KILN_DIMS(3, 4), KILN_DIMS(5, 6), 1, KILN_NHWC};
    const char *window = "stride=[1, 2], padding=[3, 4], dilation=[5, 6]";
    expect_instruction(kiln_conv2d(p, image, filter, NULL), "conv2d(%5, %6)");
    expect_instruction(kiln_conv2d(p, image, filter, &options),
                       test_format("conv2d(%%5, %%6, %s, groups=1, data_format=\"NHWC\")", window));
    expect_instruction(kiln_depthwise_conv2d(p, image, filter, &options),
                       test_format("depthwise_conv2d(%%5, %%6, %s, data_format=\"NHWC\")", window));
    expect_instruction(kiln_conv2d_transpose(p, image, filter, &options, KILN_DIMS(0, 1)),
                       test_format("conv2d_transpose(%%5, %%6, %s, groups=1, data_format=\"NHWC\", "
                                   "output_padding=[0, 1])",
                                   window));
    kiln_var line = add_input_of_rank(3), volume = add_input_of_rank(5),
             blocks = add_input_of_rank(6);
    expect_instruction(
        kiln_conv2d_nchwc(p, volume, blocks, &options),
        test_format("conv2d_nchwc(%%%u, %%%u, %s, groups=1)", volume.id, blocks.id, window));
    expect_instruction(
        kiln_conv1d(p, line, line, &(kiln_conv_options){.padding_algorithm = KILN_PADDING_SAME}),
        test_format("conv1d(%%%u, %%%u, padding_algorithm=\"SAME\")", line.id, line.id));
    options = (kiln_conv_options){.padding_algorithm = KILN_PADDING_SAME_LOWER};
    expect_instruction(
        kiln_conv3d(p, volume, volume, &options),
        test_format("conv3d(%%%u, %%%u, padding_algorithm=\"SAME_LOWER\")", volume.id, volume.id));
    expect_instruction(kiln_conv3d_transpose(p, volume, volume, NULL, KILN_DIMS(0, 0, 1)),
                       test_format("conv3d_transpose(%%%u, %%%u, output_padding=[0, 0, 1])",
                                   volume.id, volume.id));
}

static void check_pooling(void) {
    kiln_pool_options options = {KILN_POOL_AVG,   KILN_DIMS(2, 3),   KILN_DIMS(4, 5),
                                 KILN_DIMS(0, 1), .ceil_mode = true, .data_format = KILN_NHWC};
    expect_instruction(kiln_pool2d(p, image, &options),
                       "pool2d(%5, pool_type=\"avg\", kernel_size=[2, 3], stride_size=[4, 5], "
                       "padding_size=[0, 1], ceil_mode=true, data_format=\"NHWC\")");
    options = (kiln_pool_options){
        .kernel_size = KILN_DIMS(2, 3), .inclusive = true, .padding_algorithm = KILN_PADDING_SAME};
    expect_instruction(
        kiln_pool2d(p, image, &options),
        "pool2d(%5, kernel_size=[2, 3], padding_algorithm=\"SAME\", exclusive=false)");
    kiln_var line = add_input_of_rank(3), volume = add_input_of_rank(5);
    expect_instruction(
        kiln_pool1d(p, line, &(kiln_pool_options){.kernel_size = KILN_DIMS(3), .adaptive = true}),
        test_format("pool1d(%%%u, kernel_size=[3], adaptive=true)", line.id));
    expect_instruction(kiln_pool3d(p, volume, &(kiln_pool_options){.global_pooling = true}),
                       test_format("pool3d(%%%u, global_pooling=true)", volume.id));
}

static bool was_appended(const struct op *op) {
    for (int k = 0; k < kiln_program_size(p); k++)
        if (strcmp(kiln_instruction_at(p, k)->op, op->name) == 0)
            return true;
    return false;
}

Test(builder_functions, each_function_appends_its_op_with_all_arguments) {
    p = create_test_program();
    x = add_input_of_rank(2), y = add_input_of_rank(2);
    i = add_input(KILN_I32, KILN_SHAPE(2, 2));
    mask = add_input(KILN_BOOL, KILN_SHAPE(2));
    image = add_input(KILN_F32, KILN_SHAPE(1, 2, 4, 2)), filter = add_input_of_rank(4);
    check_constants();
    check_unary_ops();
    check_multi_operand_ops();
    check_reductions();
    check_normalisation();
    check_shape_ops();
    check_pad_and_resize();
    check_indexing();
    check_matrix_products();
    check_quantization();
    check_convolutions();
    check_pooling();
    // The last categories, from control_ops on, have suites of their own.
    for (int row = 0; op_get_by_index(row) != control_ops; row++)
        cr_expect(op_get_by_index(row)->doc || was_appended(op_get_by_index(row)),
                  "kiln_%s is never called", op_get_by_index(row)->name);
}
