// Invalid calls. Each error must name the instruction, its operands' shapes and the violated rule.
#include "tests/support/run.h"

#include <inttypes.h>
#include <string.h>

#define D KILN_DIMS
#define NONE KILN_NO_DIMS
#define INPUT(dtype, ...) add_input_like(p, (kiln_tensor){KILN_##dtype, KILN_SHAPE(__VA_ARGS__)})
#define X(...) INPUT(F32, __VA_ARGS__)
#define I(...) INPUT(I32, __VA_ARGS__)
#define SCALAR(dtype) add_input_like(p, (kiln_tensor){KILN_##dtype})
#define CONV(...) (&(kiln_conv_options){__VA_ARGS__})
#define POOL(...) (&(kiln_pool_options){__VA_ARGS__})
#define RESIZE(...) (&(kiln_resize_options){__VA_ARGS__})

/// Calls kiln_<op> on a new program, all of whose inputs are to be its operands.
#define EXPECT_REJECTED(message, op, ...)                                                          \
    (p = create_test_program(), kiln_##op(p, __VA_ARGS__), expect_rejected(#op, message))

static kiln_program *p;

static void expect_rejected(const char *op, const char *message) {
    bool failed = kiln_program_status(p) != KILN_OK;
    cr_expect(failed, "%s should have failed with \"%s\"", op, message);
    if (!failed)
        return;
    EXPECT_FAILURE(failed, test_format("%s #0", op), message);
    for (int i = 0; i < kiln_input_count(p); i++) {
        char *type = kiln_var_print(p, kiln_input_at(p, i).value);
        EXPECT_FAILURE(kiln_program_status(p), type);
        kiln_free(type);
    }
}

Test(errors, constants) {
    EXPECT_REJECTED("data is NULL", constant, KILN_F32, D(2), NULL);
    EXPECT_REJECTED("non-negative", constant, KILN_F32, D(-2), "");
    EXPECT_REJECTED("name is NULL", parameter, NULL, KILN_U8, D(1), "");
    EXPECT_REJECTED("cannot be negative", fill_constant, KILN_F32, D(-1), 0, NULL);
    EXPECT_REJECTED("\"1x\", which is not a number", fill_constant, KILN_I64, D(1), 0, "1x");
    EXPECT_REJECTED("dtype is 77, which is not an element type", fill_constant, 77, D(1), 0, NULL);
    EXPECT_REJECTED("rank 9", fill_constant, KILN_F32, D(1, 1, 1, 1, 1, 1, 1, 1, 1), 0, NULL);
    EXPECT_REJECTED("300, which u8 cannot represent", primitive_const_scalar, KILN_U8, 300, NULL);
    EXPECT_REJECTED("i64 cannot represent", primitive_const_scalar, KILN_I64, 0x1p63, NULL);
    EXPECT_REJECTED("count cannot be negative", arange, KILN_F32, -1, 0, 1);
    EXPECT_REJECTED("step is 0.5", arange, KILN_I32, 3, 0, 0.5);
    EXPECT_REJECTED("use cast", arange, KILN_BOOL, 3, 0, 1);
}

Test(errors, elementwise) {
    EXPECT_REJECTED("operand 0 is i32, but must be f32 or f64: use cast", primitive_exp, I(2));
    EXPECT_REJECTED("use cast", relu, INPUT(F16, 2));
    EXPECT_REJECTED("use cast", primitive_bitwise_not, X(2));
    EXPECT_REJECTED("use cast", primitive_left_shift, INPUT(BOOL, 2), INPUT(BOOL, 2));
    EXPECT_REJECTED(
        "operand 1 is f64, but must have the dtype of the earlier operands, f32: use cast",
        multiply, X(2), INPUT(F64, 2));
    EXPECT_REJECTED("equal, or 1, to broadcast (3 against 4)", add, X(2, 3), X(4));
    EXPECT_REJECTED("to broadcast", primitive_floor_mod, X(0), X(2));
    EXPECT_REJECTED("axis is 2", elementwise_add, X(2, 3), X(3), 2);
    EXPECT_REJECTED("axis is -2", elementwise_sub, X(2, 3), X(2), -2);
    EXPECT_REJECTED("to broadcast", elementwise_mul, X(2, 3), X(3), 0);
    EXPECT_REJECTED("operand 0 is i32, but must be bool", select, I(2), X(2), X(2));
    EXPECT_REJECTED("to broadcast", select, INPUT(BOOL, 3), X(1), X(2));
    EXPECT_REJECTED("scale is 0.5, which i32 cannot represent", scale, I(2), 0.5, 0, true);
    EXPECT_REJECTED("low is 0.5 and high is 2", clip, I(2), 0.5, 2);
    EXPECT_REJECTED("not an element type", cast, X(2), -1);
    EXPECT_REJECTED("from 0 to 1", dropout_infer, X(2), NAN, KILN_UPSCALE_IN_TRAIN);
    EXPECT_REJECTED("dropout_implementation is NULL or an invalid enumerator", dropout_infer, X(2),
                    0, 2);
}

Test(errors, reductions_and_normalisation) {
    EXPECT_REJECTED("axis 2 is out of range for rank 2", reduce_sum, X(2, 3), D(2), false);
    EXPECT_REJECTED("axis 1 appears twice", reduce_max, X(2, 3), D(1, -1), false);
    EXPECT_REJECTED("use cast", reduce_mean, I(2), NONE, false);
    EXPECT_REJECTED("cannot be empty", argmax, X(2, 0), 1, false);
    EXPECT_REJECTED("out of range for rank 0", argmin, SCALAR(F32), 0, false);
    EXPECT_REJECTED("axis -3 is out of range", cumsum, X(2, 3), -3, false, false);
    EXPECT_REJECTED("more than the size of the axis (4 against 3)", topk, X(2, 3), 4, 1, true,
                    NULL);
    EXPECT_REJECTED("k cannot be negative", topk, X(2, 3), -1, 1, true, NULL);
    EXPECT_REJECTED("out of range", softmax, X(2, 3), 2);
    EXPECT_REJECTED("channel axis", batchnorm, X(3), X(3), X(3), X(3), X(3), 0, KILN_NCHW);
    EXPECT_REJECTED("channel count (1 against 3)", batchnorm, X(2, 3), X(3), X(3), X(1), X(3), 0,
                    KILN_NCHW);
    EXPECT_REJECTED("channel count", batchnorm, X(1, 2, 1, 1, 4), X(4), X(4), X(4), X(4), 0,
                    KILN_NCHW);
    EXPECT_REJECTED("channel count", batchnorm, X(1, 1, 1, 1, 4), X(4), X(4), X(1), X(4), 0,
                    KILN_NCHW);
    EXPECT_REJECTED("rank 1, not 2", batchnorm, X(2, 3), X(1, 3), X(3), X(3), X(3), 0, KILN_NHWC);
    EXPECT_REJECTED("to broadcast", layer_norm, X(2, 3), X(2), KILN_NO_VAR, 1, 0);
    EXPECT_REJECTED("lower rank", layer_norm, X(3), X(3), X(1, 3), 0, 0);
}

Test(errors, shapes) {
    EXPECT_REJECTED("number of elements (6 against 4)", reshape, X(2, 3), D(4));
    EXPECT_REJECTED("number of elements", reshape, X(2, 3), D(4, -1));
    EXPECT_REJECTED("shape is [-1, -1], but only one entry can be -1", reshape, X(2, 3), D(-1, -1));
    EXPECT_REJECTED("shape[1] is 0", reshape, X(6), D(6, 0));
    EXPECT_REJECTED("cannot be negative", reshape, X(6), D(-2, -3));
    EXPECT_REJECTED("order is [1], but must list all 2 axes", transpose, X(2, 3), D(1));
    EXPECT_REJECTED("appears twice", transpose, X(2, 3), D(1, 1));
    EXPECT_REJECTED("at least 1 operand, but got 0", concat, NULL, 0, 0);
    EXPECT_REJECTED("only along the concatenation axis", concat, (kiln_var[]){X(2, 3), X(2, 4)}, 2,
                    0);
    EXPECT_REJECTED("rank 2, not 1", concat, (kiln_var[]){X(2, 3), X(3)}, 2, 0);
    EXPECT_REJECTED("same shape", stack, (kiln_var[]){X(2), X(3)}, 2, 0);
    EXPECT_REJECTED("rank 9", stack, (kiln_var[]){X(1, 1, 1, 1, 1, 1, 1, 2)}, 1, 8);
    EXPECT_REJECTED("limit of 8 axes", expand_dims, X(1, 1, 1, 1, 1, 1, 1), D(0, 1));
    EXPECT_REJECTED("must have size 1", squeeze, X(2, 3), D(0));
    EXPECT_REJECTED("to broadcast", primitive_broadcast_to, X(2), D(3), NONE);
    EXPECT_REJECTED("lower rank", primitive_broadcast_to, X(1, 2), D(2), NONE);
    EXPECT_REJECTED("broadcast_axes has length 2", primitive_broadcast_to, X(2), D(2, 2), D(0, 1));
    EXPECT_REJECTED("cannot be negative", tile, X(2), D(-1));
    EXPECT_REJECTED("overflow", tile, X(1 << 20), D((int64_t)1 << 50));
    EXPECT_REJECTED("out of range", flip, X(2), D(1));
    EXPECT_REJECTED("is not a layout", layout_transform, X(2, 4), "NC", "NC4");
    EXPECT_REJECTED("same uppercase letters", layout_transform, X(2, 4), "NC", "NH");
    EXPECT_REJECTED("block size in dst_layout must be 0", layout_transform, X(2, 4), "NC", "NC3c");
    EXPECT_REJECTED("given in src_layout", layout_transform, X(2, 4), "C2c", "C");
    EXPECT_REJECTED("rank 3, not 2", layout_transform, X(2, 4), "NCW", "NWC");
}

Test(errors, slices_and_pads) {
    kiln_var outputs[2];
    EXPECT_REJECTED("add up", split, X(5), 0, D(2, 2), outputs);
    EXPECT_REJECTED("add up", split, X(5), 0, D(6, -1), outputs);
    EXPECT_REJECTED("sizes is [-1, -1]", split, X(5), 0, D(-1, -1), outputs);
    EXPECT_REJECTED("cannot be negative", split, X(5), 0, D(7, -2), outputs);
    EXPECT_REJECTED("strides[0] is 0", slice, X(5), NONE, D(0), D(1), D(0));
    EXPECT_REJECTED("lengths 1, 2, 0 and 0", slice, X(5), NONE, D(0), D(1, 2), NONE);
    EXPECT_REJECTED("out of range", slice, X(5), NONE, D(0, 0), D(1, 1), NONE);
    EXPECT_REJECTED("appears twice", slice, X(5), D(0, 0), D(0, 0), D(1, 1), NONE);
    EXPECT_REJECTED("to broadcast", update_slice, X(5), X(3), NONE, D(0), D(2), NONE);
    EXPECT_REJECTED("before has length 1 and after has length 1", pad, X(2, 3), D(1), D(1),
                    KILN_PAD_EDGE, 0);
    EXPECT_REJECTED("cropped cannot be negative", pad, X(2), D(-2), D(-1), KILN_PAD_CONSTANT, 0);
    EXPECT_REJECTED("unless mode is constant", pad, X(0), D(0), D(1), KILN_PAD_WRAP, 0);
    EXPECT_REJECTED("value is nan, which i32 cannot represent", pad, I(2), D(1), D(1),
                    KILN_PAD_CONSTANT, NAN);
    EXPECT_REJECTED("shape has length 1", resize, X(2, 3), D(4), NULL);
    EXPECT_REJECTED("empty axis cannot be enlarged", resize, X(0), D(4), NULL);
    EXPECT_REJECTED("x is i32, but mode linear requires f32 or f64", resize, I(2), D(4),
                    RESIZE(KILN_RESIZE_LINEAR));
    EXPECT_REJECTED("scales[0] is -2", resize, X(2), D(4), RESIZE(.scales = {-2}));
}

Test(errors, indexing) {
    EXPECT_REJECTED("operand 1 is f32, but must be i8", gather, X(3), X(2), 0);
    EXPECT_REJECTED("rank 9", gather, X(1, 1, 1, 1, 3), I(1, 1, 1, 1, 2), 0);
    EXPECT_REJECTED("rank 2, not 1", gather_elements, X(2, 3), I(2), 0);
    EXPECT_REJECTED("larger than x", gather_elements, X(2, 3), I(2, 4), 0);
    EXPECT_REJECTED("last size of indices is 3, but x has only 2 axes", gather_nd, X(2, 3), I(3),
                    0);
    EXPECT_REJECTED("first batch_dims axes", gather_nd, X(2, 3), I(3, 1), 1);
    EXPECT_REJECTED("batch_dims is -1", gather_nd, X(2, 3), I(2, 1), -1);
    EXPECT_REJECTED("to broadcast", scatter, X(3), I(2), X(3), 0, KILN_SCATTER_ADD);
    EXPECT_REJECTED("operand 2 is i32", scatter_elements, X(3), I(2), I(2), 0, KILN_SCATTER_ADD);
    EXPECT_REJECTED("x is f16, but reduction max requires", scatter_nd, INPUT(F16, 3), I(1),
                    INPUT(F16, 1), KILN_SCATTER_MAX);
    EXPECT_REJECTED("indices has rank 0", scatter_nd, X(3), SCALAR(I32), X(1), KILN_SCATTER_MAX);
    EXPECT_REJECTED("depth cannot be negative", one_hot, I(3), -1, KILN_F32);
}

Test(errors, quantization) {
    EXPECT_REJECTED("x is f64", quantize, INPUT(F64, 2), X(1), INPUT(U8, 1), -1, 0, false);
    EXPECT_REJECTED("scale is f16", quantize, X(2), INPUT(F16, 1), INPUT(U8, 1), -1, 0, false);
    EXPECT_REJECTED("zero_point is i32", quantize, X(2), X(1), I(1), -1, 0, false);
    EXPECT_REJECTED("with int4, zero_point is i16", quantize, X(2), X(1), INPUT(I16, 1), -1, 0,
                    true);
    EXPECT_REJECTED("block_size is -1", quantize, X(2), X(1), INPUT(U8, 1), -1, -1, false);
    EXPECT_REJECTED("axis 2 is out of range", quantize, X(2, 3), X(3), INPUT(U8, 1), 2, 0, false);
    EXPECT_REJECTED("to broadcast", quantize, X(2, 3), X(3), INPUT(U8, 1), 0, 0, false);
    EXPECT_REJECTED("x is f32", dequantize, X(2), X(1), X(1), -1, 0);
    EXPECT_REJECTED("zero_point is u8, but must be i8", dequantize, INPUT(I8, 2), X(1),
                    INPUT(U8, 1), -1, 0);
    EXPECT_REJECTED("ceil(size / block_size)", dequantize, I(2, 5), X(2, 2), I(1), -1, 2);
    EXPECT_REJECTED("ceil(size / block_size)", dequantize, I(2, 5), X(3), I(1), -1, 2);
    EXPECT_REJECTED("lower rank", dequantize, I(2), X(2, 2), I(1), -1, 0);
    EXPECT_REJECTED("x is i64", requantize, INPUT(I64, 2), X(1), INPUT(U8, 1), -1, false);
    EXPECT_REJECTED("multiplier is i32", requantize, I(2), I(1), INPUT(U8, 1), -1, false);
    EXPECT_REJECTED("x has rank 0", unpack_int4, SCALAR(U8));
    EXPECT_REJECTED("i8 or u8", unpack_int4, I(2));
    EXPECT_REJECTED("row count of b", quantized_matmul, X(2, 3), X(4, 5), false, false);
}

Test(errors, contractions) {
    EXPECT_REJECTED("row count of b (3 against 4)", matmul, X(2, 3), X(4, 5), false, false, 1);
    EXPECT_REJECTED("row count of b", matmul, X(3), X(4), false, false, 1);
    EXPECT_REJECTED("to broadcast", matmul, X(2, 1, 3), X(3, 3, 1), false, false, 1);
    EXPECT_REJECTED("use multiply", matmul, SCALAR(F32), X(3), false, false, 1);
    EXPECT_REJECTED("alpha is 0.5", matmul, I(2, 2), I(2, 2), false, false, 0.5);
    EXPECT_REJECTED("x_num_col_dims is 2", mul, X(2, 3), X(3, 4), 2, 1);
    EXPECT_REJECTED("row count of b", mul, X(2, 3), X(4, 3), 1, 1);
    EXPECT_REJECTED("to broadcast", mulbias, X(2, 3), X(3, 4), X(2), 1, 1);
    EXPECT_REJECTED("input must have rank 4, not 3", conv2d, X(1, 2, 5), X(1, 2, 3, 3), NULL);
    EXPECT_REJECTED("filter must have rank 5", conv3d, X(1, 2, 5, 5, 5), X(1, 2, 3, 3), NULL);
    EXPECT_REJECTED("filter.shape[1] * groups", conv1d, X(1, 3, 5), X(1, 2, 3), NULL);
    EXPECT_REJECTED("% groups must be 0", conv1d, X(1, 4, 5), X(3, 2, 3), CONV(.groups = 2));
    EXPECT_REJECTED("groups is -1", conv1d, X(1, 2, 5), X(1, 2, 3), CONV(.groups = -1));
    EXPECT_REJECTED("must fit", conv1d, X(1, 2, 4), X(1, 2, 3), CONV(.dilation = D(2)));
    EXPECT_REJECTED("filter.shape[2] is 0", conv1d, X(1, 2, 4), X(1, 2, 0), NULL);
    EXPECT_REJECTED("stride[0] is 0, but must be positive", conv1d, X(1, 2, 5), X(1, 2, 3),
                    CONV(D(0)));
    EXPECT_REJECTED("stride has length 2", conv1d, X(1, 2, 5), X(1, 2, 3), CONV(D(1, 1)));
    EXPECT_REJECTED("padding has length 3, but must have length 0, 1 or 2", conv1d, X(1, 2, 5),
                    X(1, 2, 3), CONV(.padding = D(1, 1, 1)));
    EXPECT_REJECTED("cannot be negative", conv1d, X(1, 2, 5), X(1, 2, 3), CONV(.padding = D(-1)));
    EXPECT_REJECTED("padding is [1], but must be empty when padding_algorithm is SAME", conv1d,
                    X(1, 2, 5), X(1, 2, 3),
                    CONV(.padding = D(1), .padding_algorithm = KILN_PADDING_SAME));
    EXPECT_REJECTED("channel count", depthwise_conv2d, X(1, 2, 5, 5), X(3, 1, 3, 3), NULL);
    EXPECT_REJECTED("rank 6", conv2d_nchwc, X(1, 2, 5, 5, 4), X(8, 8, 3, 3), NULL);
    EXPECT_REJECTED("block size x.shape[4] is 0", conv2d_nchwc, X(1, 2, 5, 5, 0),
                    X(1, 1, 3, 3, 4, 4), NULL);
    EXPECT_REJECTED("must equal filter.shape[0]", conv2d_transpose, X(1, 2, 5, 5), X(3, 2, 3, 3),
                    NULL, NONE);
    EXPECT_REJECTED("output_padding has length 1", conv2d_transpose, X(1, 2, 5, 5), X(2, 2, 3, 3),
                    NULL, D(1));
    EXPECT_REJECTED("after padding is cropped", conv2d_transpose, X(1, 2, 1, 1), X(2, 2, 3, 3),
                    CONV(.padding = D(2, 2)), NONE);
    EXPECT_REJECTED("padding_algorithm is SAME, but must be EXPLICIT", conv2d_transpose,
                    X(1, 2, 1, 1), X(2, 2, 3, 3), CONV(.padding_algorithm = KILN_PADDING_SAME),
                    NONE);
}

Test(errors, pooling) {
    EXPECT_REJECTED("kernel_size has length 0, but must have length 2", pool2d, X(1, 2, 5, 5),
                    NULL);
    EXPECT_REJECTED("rank 5, not 4", pool3d, X(1, 2, 5, 5), POOL(.global_pooling = true));
    EXPECT_REJECTED("must be positive", pool1d, X(1, 2, 5), POOL(.kernel_size = D(0)));
    EXPECT_REJECTED("must fit", pool1d, X(1, 2, 5), POOL(.kernel_size = D(6)));
    EXPECT_REJECTED("at most kernel_size - 1", pool1d, X(1, 2, 5),
                    POOL(KILN_POOL_MAX, D(2), D(1), D(2)));
    EXPECT_REJECTED("x is i32, but pool_type avg requires", pool1d, I(1, 2, 5),
                    POOL(KILN_POOL_AVG, D(2)));
}

// ---- Errors at run time

/// An input whose sizes are all symbols.
static kiln_var add_dynamic_input(kiln_tensor tensor) {
    for (int axis = 0; axis < tensor.shape.count; axis++)
        tensor.shape.at[axis] = kiln_symbol(p, test_format("n%d_%d", kiln_input_count(p), axis));
    return add_input_like(p, tensor);
}

/// Runs kiln_<op> of `a` and `b`, which are dynamic inputs that are given the two tensors.
#define EXPECT_RUN_FAILURE(message, first, second, op, ...)                                        \
    do {                                                                                           \
        const kiln_tensor inputs[] = {first, second};                                              \
        p = create_test_program();                                                                 \
        kiln_var a = add_dynamic_input(inputs[0]), b = add_dynamic_input(inputs[1]);               \
        add_output(p, kiln_##op(p, __VA_ARGS__));                                                  \
        expect_run_failure(#op " #0", message, inputs);                                            \
    } while (false)

static void expect_run_failure(const char *label, const char *message, const kiln_tensor *inputs) {
    const char *error_message = NULL;
    cr_assert(kiln_program_status(p) == KILN_OK, "%s", kiln_last_error());
    EXPECT_FAILURE(!evaluate_program(p, inputs), message);
    EXPECT_FAILURE(!try_run(p, NULL, inputs, &error_message), label, message);
}

#define ZEROS(...) tensor_zeros(KILN_F32, KILN_SHAPE(__VA_ARGS__))

Test(errors, dynamic_sizes_are_checked_at_run_time) {
    EXPECT_RUN_FAILURE("to broadcast", ZEROS(2), ZEROS(3), add, a, b);
    EXPECT_RUN_FAILURE("to broadcast", ZEROS(0), ZEROS(3), add, a, b);
    EXPECT_RUN_FAILURE("row count of b", ZEROS(2, 3), ZEROS(1, 2), matmul, a, b, false, false, 1);
    EXPECT_RUN_FAILURE("concatenation axis", ZEROS(2, 3), ZEROS(2, 1), concat, (kiln_var[]){a, b},
                       2, 0);
    EXPECT_RUN_FAILURE("number of elements", ZEROS(5), ZEROS(2, 3), reshape, a,
                       kiln_var_shape(p, b));
    EXPECT_RUN_FAILURE("channel count", ZEROS(1, 2, 1, 1, 3), ZEROS(4), batchnorm, a, b, b, b, b, 0,
                       0);
    EXPECT_RUN_FAILURE("to broadcast", ZEROS(5), ZEROS(3), update_slice, a, b, NONE, D(0), D(2),
                       NONE);
}

Test(errors, an_index_out_of_range_fails_the_run) {
    const double invalid_indices[] = {3, -4, 0x1p32, -0x1p63, 0x1p63};
    for (size_t k = 0; k < sizeof invalid_indices / sizeof *invalid_indices; k++) {
        kiln_tensor indices = TENSOR(KILN_I64, D(3), 0, invalid_indices[k], 1);
        const char *range = test_format("index %" PRId64 " is out of range [-3, 3)",
                                        ((const int64_t *)indices.data)[1]);
        const char *message = test_format("%s for axis 0", range);
        EXPECT_RUN_FAILURE(message, ZEROS(3), indices, gather, a, b, 0);
        EXPECT_RUN_FAILURE(message, ZEROS(3), indices, gather_elements, a, b, 0);
        EXPECT_RUN_FAILURE(message, ZEROS(3), indices, scatter, a, b, a, 0, KILN_SCATTER_ADD);
        EXPECT_RUN_FAILURE(message, ZEROS(3), indices, scatter_elements, a, b, a, 0,
                           KILN_SCATTER_REPLACE);
        EXPECT_RUN_FAILURE(range, ZEROS(3), indices, one_hot, b, kiln_var_shape(p, a).at[0],
                           KILN_F32);
    }
    EXPECT_RUN_FAILURE("index 200 is out of range [0, 0) for axis 0", ZEROS(0),
                       TENSOR(KILN_U8, D(1), 200), gather, a, b, 0);
    EXPECT_RUN_FAILURE("index -1 is out of range [0, 5)", TENSOR(KILN_I8, D(3), 0, -1, 9),
                       TENSOR(KILN_I8, D(3), 4, 5, 6), check_indices, a, b);
}

Test(errors, an_index_error_names_the_axis_of_a_tuple_or_a_constant) {
    p = create_test_program();
    kiln_var x = X(2, 3);
    add_output(
        p, kiln_gather_nd(p, x, add_tensor_constant(p, TENSOR(KILN_I32, D(2, 2), 1, 2, 0, -9)), 0));
    expect_run_failure("gather_nd #1", "index -9 is out of range [-3, 3) for axis 1",
                       TENSORS(ZEROS(2, 3)));
}

Test(errors, an_index_error_is_the_same_on_any_number_of_threads) {
    enum { ROW_COUNT = 3, COLUMN_COUNT = 1 << 16, TABLE_SIZE = 10 };
    kiln_tensor indices = tensor_zeros(KILN_I32, D(ROW_COUNT, COLUMN_COUNT));
    for (int i = COLUMN_COUNT - 77; i < tensor_count_elements(indices); i += 1001)
        tensor_set(indices, i, i);
    p = create_test_program();
    kiln_var table = add_tensor_constant(p, tensor_random(KILN_I32, D(TABLE_SIZE)));
    // The sums are stored in a buffer, which a kernel with no index check would overwrite.
    kiln_var sums =
        kiln_cumsum(p, kiln_expand_dims(p, add_dynamic_input(indices), D(0)), 0, false, false);
    add_output(p, kiln_cumsum(p, kiln_gather(p, table, sums, 0), -1, false, false));
    const char *expected = test_format("index %d is out of range [-10, 10)", COLUMN_COUNT - 77);
    for (int target = 0; get_test_target(target); target++) {
        for (int thread_count = 1; thread_count <= 7; thread_count += 3) {
            kiln_options options = {.threads = thread_count, .target = get_test_target(target)};
            const char *error_message = NULL;
            EXPECT_FAILURE(!try_run(p, &options, &indices, &error_message), "gather #", expected);
        }
    }
}

/// Gathers a constant index from an input of four elements.
static void build_constant_gather(bool is_dynamic, int index) {
    p = create_test_program();
    kiln_var x = is_dynamic ? add_dynamic_input(ZEROS(4)) : X(4);
    add_output(p, kiln_gather(p, x, kiln_primitive_const_scalar(p, KILN_I64, index, NULL), 0));
}

Test(errors, a_constant_index_is_reported_as_it_was_written) {
    for (int index = -5; index <= 4; index += 9) {
        const char *expected = test_format("index %d is out of range [-4, 4) for axis 0", index);
        build_constant_gather(false, index);
        EXPECT_FAILURE(kiln_program_status(p), expected);
        build_constant_gather(true, index);
        const char *error_message = NULL;
        EXPECT_FAILURE(!try_run(p, NULL, (kiln_tensor[]){ZEROS(4)}, &error_message), expected);
    }
}
