// Builtin kernels that prepare quantised weights.
#include "base/integer.h"
#include "hlir/call.h"
#include "hlir/quantization/quantization.h"
#include "hlir/weight_layout.h"

#include <math.h>

enum { TASK_BYTES = 1 << 14, TASK_COLUMNS = 256 };

static struct node *add_call(struct graph *graph, const struct builtin_kernel *kernel,
                             kiln_dtype dtype, struct shape shape, struct shape sizes,
                             struct node *operand) {
    return graph_add_call(graph, &(struct node){.dtype = dtype,
                                                .shape = shape,
                                                .operand_count = 1,
                                                .operands = &operand,
                                                .builtin_kernel = kernel,
                                                .sizes = sizes});
}

// ---- Signedness

static int flip_bytes(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        uint8_t *destination;
        const uint8_t *source;
        int64_t byte_count;
    });
    for (int64_t i = begin * TASK_BYTES; i < min_i64(end * TASK_BYTES, call.byte_count); i++)
        call.destination[i] = call.source[i] ^ 0x80;
    return KERNEL_OK;
}

static struct work_estimate estimate_flip_work(const dim *sizes) {
    return (struct work_estimate){dim_ceil_div(sizes[0], TASK_BYTES), TASK_BYTES / 16};
}

struct node *graph_flip_bytes(struct graph *graph, struct node *x) {
    static const struct builtin_kernel kernel = {"flip_bytes", flip_bytes, estimate_flip_work};
    return add_call(graph, &kernel, x->dtype == KILN_I8 ? KILN_U8 : KILN_I8, x->shape,
                    (struct shape){1, {shape_count_elements(&x->shape)}}, x);
}

// ---- Columns. The sizes are the batch, k and the column count, and a task is a block of columns.

static struct work_estimate estimate_column_work(const dim *sizes) {
    return (struct work_estimate){sizes[0] * ceil_divide(sizes[2], TASK_COLUMNS),
                                  sizes[1] * TASK_COLUMNS};
}

static int sum_columns(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        uint32_t *sums;
        const int8_t *weights;
        int64_t batch_size, k_size, column_count;
    });
    int64_t block_count = ceil_divide(call.column_count, TASK_COLUMNS);
    for (int64_t task = begin; task < end; task++) {
        int64_t batch = task / block_count, first = task % block_count * TASK_COLUMNS;
        int64_t count = min_i64(call.column_count - first, TASK_COLUMNS);
        uint32_t sums[TASK_COLUMNS] = {0};
        for (int64_t row = batch * call.k_size; row < (batch + 1) * call.k_size; row++)
            for (int64_t i = 0; i < count; i++)
                sums[i] += (uint32_t)call.weights[row * call.column_count + first + i];
        memcpy(call.sums + batch * call.column_count + first, sums, count * sizeof *sums);
    }
    return KERNEL_OK;
}

struct node *graph_sum_columns(struct graph *graph, const struct node *contraction,
                               struct node *weights) {
    static const struct builtin_kernel kernel = {"sum_columns", sum_columns, estimate_column_work};
    weights = graph_arrange_by_k(graph, contraction, weights);
    const struct shape *shape = &weights->shape;
    dim batch_size = shape->dims[0], column_count = shape->dims[shape->rank - 1];
    return add_call(
        graph, &kernel, KILN_I32, (struct shape){2, {batch_size, column_count}},
        (struct shape){3, {batch_size, shape_get_product(shape, 1, shape->rank - 1), column_count}},
        weights);
}

/// Sets the scales of `count` columns of `weights`, whose rows are `stride` apart.
static void find_scales(const float *weights, int64_t k_size, int64_t stride, int64_t count,
                        float *scales) {
    uint32_t largest[TASK_COLUMNS] = {0}; // Magnitudes are ordered as their bits are, NaN last.
    for (int64_t k = 0; k < k_size; k++) {
        for (int64_t i = 0; i < count; i++) {
            uint32_t bits = 0;
            memcpy(&bits, &weights[k * stride + i], sizeof bits);
            bits &= INT32_MAX;
            largest[i] = bits > largest[i] ? bits : largest[i];
        }
    }
    memcpy(scales, largest, count * sizeof *scales);
    for (int64_t i = 0; i < count; i++)
        scales[i] = isfinite(scales[i]) ? fmaxf(scales[i] / INT8_MAX, 0x1p-126F) : NAN;
}

static int compute_scales(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        float *scales;
        const float *weights;
        int64_t batch_size, k_size, column_count;
    });
    for (int64_t first = begin * TASK_COLUMNS; first < end * TASK_COLUMNS; first += TASK_COLUMNS)
        find_scales(call.weights + first, call.k_size, call.column_count,
                    min_i64(call.column_count - first, TASK_COLUMNS), call.scales + first);
    return KERNEL_OK;
}

static int round_columns(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        uint8_t *values;
        const float *weights;
        int64_t batch_size, k_size, column_count;
    });
    for (int64_t first = begin * TASK_COLUMNS; first < end * TASK_COLUMNS; first += TASK_COLUMNS) {
        int64_t count = min_i64(call.column_count - first, TASK_COLUMNS);
        float scales[TASK_COLUMNS];
        find_scales(call.weights + first, call.k_size, call.column_count, count, scales);
        for (int64_t row = first; row < call.k_size * call.column_count; row += call.column_count) {
            for (int64_t i = 0; i < count; i++) {
                // The sum has no fraction bits, so its low byte is the rounded quotient.
                float sum = call.weights[row + i] / scales[i] + 0x1.8p23F;
                uint32_t bits = 0;
                memcpy(&bits, &sum, sizeof bits);
                call.values[row + i] = (uint8_t)bits;
            }
        }
    }
    return KERNEL_OK;
}

struct quantized graph_quantize_columns(struct graph *graph, struct node *weights) {
    static const struct builtin_kernel scale_kernel = {"column_scales", compute_scales,
                                                       estimate_column_work};
    static const struct builtin_kernel value_kernel = {"round_columns", round_columns,
                                                       estimate_column_work};
    const struct shape *shape = &weights->shape;
    struct shape sizes = {3, {1, shape->dims[0], shape->dims[1]}};
    struct node *values = add_call(graph, &value_kernel, KILN_I8, *shape, sizes, weights);
    struct node *scales = add_call(graph, &scale_kernel, KILN_F32,
                                   (struct shape){1, {shape->dims[1]}}, sizes, weights);
    return (struct quantized){values, graph_broadcast(graph, scales, shape),
                              graph_add_splat(graph, KILN_I8, shape, (scalar){0})};
}
