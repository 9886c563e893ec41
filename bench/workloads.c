#include "bench/workloads.h"

#include <stdio.h>
#include <stdlib.h>

void *create_random_data(const kiln_tensor *tensor) {
    size_t bytes = kiln_tensor_bytes(tensor), count = bytes / kiln_dtype_size(tensor->dtype);
    void *data = aligned_alloc(64, (bytes / 64 + 1) * 64);
    for (size_t i = 0; data && i < count; i++) {
        if (tensor->dtype == KILN_F32)
            ((float *)data)[i] = (float)(2 * drand48() - 1);
        else if (tensor->dtype == KILN_F64)
            ((double *)data)[i] = 2 * drand48() - 1;
        else if (tensor->dtype == KILN_I32)
            ((int32_t *)data)[i] = (int32_t)(drand48() * INDEX_LIMIT);
        else
            ((uint8_t *)data)[i] = (uint8_t)(drand48() * INDEX_LIMIT);
    }
    return data;
}

static kiln_var add_input(kiln_program *p, kiln_dtype dtype, kiln_dims shape) {
    char name[16];
    snprintf(name, sizeof name, "x%d", kiln_input_count(p));
    return kiln_input(p, name, dtype, shape);
}

static kiln_var add_matrix_input(kiln_program *p, kiln_dim n) {
    return add_input(p, KILN_F32, KILN_SHAPE(n, n));
}

static kiln_var add_image_input(kiln_program *p, kiln_dim n) {
    return add_input(p, KILN_F32, KILN_SHAPE(1, n, n, 64));
}

static kiln_var add_weights(kiln_program *p, kiln_dims shape) {
    void *data = create_random_data(&(kiln_tensor){KILN_F32, shape});
    kiln_var constant = kiln_constant(p, KILN_F32, shape, data);
    free(data);
    return constant;
}

#define WORKLOAD(name, ...)                                                                        \
    static kiln_var name(kiln_program *p, kiln_dim n) {                                            \
        return __VA_ARGS__;                                                                        \
    }
#define X add_matrix_input(p, n)
#define TYPED(dtype) add_input(p, dtype, KILN_SHAPE(n, n))
#define INDICES add_input(p, KILN_I32, KILN_SHAPE(n))
#define NHWC(...) (&(kiln_conv_options){__VA_ARGS__, .data_format = KILN_NHWC})

WORKLOAD(build_add, kiln_add(p, X, X))
WORKLOAD(build_add_row, kiln_add(p, X, add_input(p, KILN_F32, KILN_SHAPE(n))))
WORKLOAD(build_multiply_f64, kiln_multiply(p, TYPED(KILN_F64), TYPED(KILN_F64)))
WORKLOAD(build_xor_i32, kiln_primitive_bitwise_xor(p, TYPED(KILN_I32), TYPED(KILN_I32)))
WORKLOAD(build_divide_i32, kiln_primitive_floor_divide(p, TYPED(KILN_I32), TYPED(KILN_I32)))
WORKLOAD(build_cast_u8, kiln_cast(p, TYPED(KILN_U8), KILN_F32))
WORKLOAD(build_select_less, kiln_select(p, kiln_primitive_less(p, X, X), X, X))
WORKLOAD(build_exp, kiln_primitive_exp(p, X))
WORKLOAD(build_sin, kiln_primitive_sin(p, X))
WORKLOAD(build_gelu, kiln_gelu(p, X, false))
WORKLOAD(build_sum_all, kiln_reduce_sum(p, X, KILN_NO_DIMS, false))
WORKLOAD(build_sum_rows, kiln_reduce_sum(p, X, KILN_DIMS(1), false))
WORKLOAD(build_max_columns, kiln_reduce_max(p, X, KILN_DIMS(0), false))
WORKLOAD(build_argmax, kiln_argmax(p, X, 1, false))
WORKLOAD(build_softmax, kiln_softmax(p, X, 1))
WORKLOAD(build_layer_norm, kiln_layer_norm(p, X, add_weights(p, KILN_SHAPE(n)),
                                           add_weights(p, KILN_SHAPE(n)), 1, 1e-5))
WORKLOAD(build_transpose, kiln_transpose(p, X, KILN_DIMS(1, 0)))
WORKLOAD(build_concat, kiln_concat(p, (kiln_var[]){X, X}, 2, 1))
WORKLOAD(build_strided_slice,
         kiln_slice(p, X, KILN_DIMS(1), KILN_DIMS(0), KILN_DIMS(n), KILN_DIMS(2)))
WORKLOAD(build_reflect_pad, kiln_pad(p, X, KILN_DIMS(2, 2), KILN_DIMS(2, 2), KILN_PAD_REFLECT, 0))
WORKLOAD(build_gather, kiln_gather(p, X, INDICES, 1))
WORKLOAD(build_scatter, kiln_scatter(p, X, INDICES, X, 0, KILN_SCATTER_ADD))
WORKLOAD(build_cumsum, kiln_cumsum(p, X, 1, false, false))
WORKLOAD(build_topk, kiln_topk(p, X, 5, 1, true, NULL))
WORKLOAD(build_max_pool,
         kiln_pool2d(p, add_image_input(p, n),
                     &(kiln_pool_options){KILN_POOL_MAX, KILN_DIMS(3, 3), KILN_DIMS(2, 2),
                                          .data_format = KILN_NHWC}))
WORKLOAD(build_resize, kiln_resize(p, add_image_input(p, n), KILN_SHAPE(1, 2 * n, 2 * n, 64),
                                   &(kiln_resize_options){KILN_RESIZE_LINEAR}))
WORKLOAD(build_matmul_weights, kiln_matmul(p, X, add_weights(p, KILN_SHAPE(n, n)), false, false, 1))
WORKLOAD(build_matmul_inputs, kiln_matmul(p, X, X, false, false, 1))
WORKLOAD(build_matmul_transposed, kiln_matmul(p, X, X, false, true, 1))
WORKLOAD(build_conv_3x3,
         kiln_conv2d(p, add_image_input(p, n), add_weights(p, KILN_SHAPE(64, 64, 3, 3)),
                     NHWC(.padding = KILN_DIMS(1, 1))))
WORKLOAD(build_conv_inputs,
         kiln_conv2d(p, add_image_input(p, n), add_input(p, KILN_F32, KILN_SHAPE(64, 64, 3, 3)),
                     NHWC(.padding = KILN_DIMS(1, 1))))
WORKLOAD(build_depthwise,
         kiln_conv2d(p, add_image_input(p, n), add_weights(p, KILN_SHAPE(64, 1, 3, 3)),
                     NHWC(.padding = KILN_DIMS(1, 1))))
WORKLOAD(build_conv_transpose,
         kiln_conv2d_transpose(p, add_image_input(p, n), add_weights(p, KILN_SHAPE(64, 64, 2, 2)),
                               NHWC(.stride = KILN_DIMS(2, 2)), KILN_NO_DIMS))

static kiln_var build_masked_select(kiln_program *p, kiln_dim n) {
    kiln_var x = add_matrix_input(p, n), zero = kiln_primitive_const_scalar(p, KILN_F32, 0, NULL);
    return kiln_masked_select(p, x, kiln_primitive_greater(p, x, zero));
}

static kiln_var build_append_loop(kiln_program *p, kiln_dim n) {
    kiln_var x = add_matrix_input(p, n), count = kiln_array_size(p, x);
    kiln_var rows = kiln_array_create(p, KILN_F32, KILN_SHAPE(n));
    kiln_while(p, kiln_primitive_less(p, kiln_array_size(p, rows), count), &rows, 1,
               (unsigned[]){1});
    kiln_var iteration = kiln_array_size(p, rows);
    rows = kiln_array_write(p, rows, iteration, kiln_relu(p, kiln_array_read(p, x, iteration)));
    kiln_end_while(p, kiln_primitive_less(p, kiln_array_size(p, rows), count), &rows, 1);
    return rows;
}

#define SQUARES {64, 4000}
#define IMAGES {14, 224}
#define MATRICES {64, 1000}

const struct workload workloads[] = {
    {"elementwise", "add", build_add, SQUARES},
    {"elementwise", "add a row", build_add_row, SQUARES},
    {"elementwise", "multiply f64", build_multiply_f64, SQUARES},
    {"elementwise", "xor i32", build_xor_i32, SQUARES},
    {"elementwise", "floor_divide i32", build_divide_i32, SQUARES},
    {"elementwise", "cast u8 to f32", build_cast_u8, SQUARES},
    {"elementwise", "less, select", build_select_less, SQUARES},
    {"transcendental", "exp", build_exp, SQUARES},
    {"transcendental", "sin", build_sin, SQUARES},
    {"transcendental", "gelu", build_gelu, SQUARES},
    {"reduction", "sum of all", build_sum_all, SQUARES},
    {"reduction", "sum of rows", build_sum_rows, SQUARES},
    {"reduction", "max of columns", build_max_columns, SQUARES},
    {"reduction", "argmax", build_argmax, SQUARES},
    {"normalisation", "softmax", build_softmax, SQUARES},
    {"normalisation", "layer_norm", build_layer_norm, SQUARES},
    {"movement", "transpose", build_transpose, SQUARES},
    {"movement", "concat", build_concat, SQUARES},
    {"movement", "slice by 2", build_strided_slice, SQUARES},
    {"movement", "reflect pad", build_reflect_pad, SQUARES},
    {"indexing", "gather columns", build_gather, SQUARES},
    {"indexing", "scatter-add rows", build_scatter, SQUARES},
    {"ordering", "cumsum", build_cumsum, SQUARES},
    {"ordering", "top 5", build_topk, SQUARES},
    {"sized by data", "masked_select", build_masked_select, SQUARES},
    {"sized by data", "loop of n appends", build_append_loop, SQUARES},
    {"window", "max pool 3x3", build_max_pool, IMAGES},
    {"window", "linear resize by 2", build_resize, IMAGES},
    {"contraction", "matmul by weights", build_matmul_weights, MATRICES},
    {"contraction", "matmul of two inputs", build_matmul_inputs, MATRICES},
    {"contraction", "the same, transposed", build_matmul_transposed, MATRICES},
    {"contraction", "conv 3x3", build_conv_3x3, IMAGES},
    {"contraction", "conv 3x3 of two inputs", build_conv_inputs, IMAGES},
    {"contraction", "depthwise 3x3", build_depthwise, IMAGES},
    {"contraction", "transposed conv 2x2", build_conv_transpose, IMAGES},
    {0},
};
