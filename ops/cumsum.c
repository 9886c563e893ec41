// Cumulative sums along the middle axis of data viewed as [outer, length, width].
#include "ops/compose.h"

#include "base/integer.h"
#include "hlir/call.h"
#include "hlir/view.h"

#include <string.h>

enum { COLUMN_BLOCK_SIZE = 256 }; // The number of columns that are summed together.

struct cumsum_arguments {
    char *result;
    const char *x;
    int64_t outer, length, width, dtype;
};

#define DEFINE_CUMSUM(dtype, type, wide_type)                                                      \
    static void sum_rows_##type(const struct cumsum_arguments *call, int64_t begin, int64_t end) { \
        for (int64_t row = begin, length = call->length; row < end; row++) {                       \
            type *restrict output = (type *)call->result + row * length;                           \
            const type *input = (const type *)call->x + row * length;                              \
            wide_type sum = 0;                                                                     \
            for (int64_t i = 0; i < length; i++)                                                   \
                output[i] = (type)(sum += (wide_type)input[i]);                                    \
        }                                                                                          \
    }                                                                                              \
    static void sum_column_blocks_##type(const struct cumsum_arguments *call, int64_t begin,       \
                                         int64_t end) {                                            \
        int64_t width = call->width, size = call->length * width;                                  \
        int64_t block_count = ceil_divide(width, COLUMN_BLOCK_SIZE);                               \
        for (int64_t row = begin; row < end; row++) {                                              \
            int64_t column = row % block_count * COLUMN_BLOCK_SIZE;                                \
            int64_t count = min_i64(width - column, COLUMN_BLOCK_SIZE);                            \
            type *restrict output = (type *)call->result + row / block_count * size + column;      \
            const type *input = (const type *)call->x + row / block_count * size + column;         \
            wide_type sums[COLUMN_BLOCK_SIZE];                                                     \
            memset(sums, 0, count * sizeof *sums);                                                 \
            for (int64_t i = 0; i < size; i += width)                                              \
                for (int64_t j = 0; j < count; j++)                                                \
                    output[i + j] = (type)(sums[j] += (wide_type)input[i + j]);                    \
        }                                                                                          \
    }
FOR_EACH_NUMERIC_TYPE(DEFINE_CUMSUM)

static int run_cumsum(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
#define ROW(dtype, type, wide_type) [dtype] = {sum_rows_##type, sum_column_blocks_##type},
    static void (*const kernels[][2])(const struct cumsum_arguments *, int64_t,
                                      int64_t) = {FOR_EACH_NUMERIC_TYPE(ROW)};
    (void)scratch;
    CALL_ARGUMENTS(cumsum_arguments);
    kernels[call.dtype][call.width != 1](&call, begin, end);
    return 0;
}

static struct work_estimate estimate_cumsum_work(const dim *sizes) {
    return (struct work_estimate){dim_mul(sizes[0], dim_ceil_div(sizes[2], COLUMN_BLOCK_SIZE)),
                                  dim_mul(sizes[1], dim_min(sizes[2], COLUMN_BLOCK_SIZE))};
}

static struct node *lower_cumsum(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"cumsum", run_cumsum, estimate_cumsum_work};
    struct graph *graph = l->graph;
    struct node *x = l->operands[0];
    const struct shape shape = x->shape;
    int axis = lowering_get_axis(l, "axis", shape.rank);
    bool reverse = lowering_get_attribute(l, "reverse")->as.boolean;
    x = reverse ? compose_flip(graph, x, axis) : x;
    if (lowering_get_attribute(l, "exclusive")->as.boolean)
        x = graph_slice(graph, graph_pad(graph, x, axis, 1, 0, (scalar){0}), axis, 0, 1,
                        shape.dims[axis]);
    struct shape sizes = {4,
                          {shape_get_product(&shape, 0, axis), shape.dims[axis],
                           shape_get_product(&shape, axis + 1, shape.rank), x->dtype}};
    x = graph_add_call(graph, &(struct node){.dtype = x->dtype,
                                             .shape = shape,
                                             .operand_count = 1,
                                             .operands = &x,
                                             .builtin_kernel = &kernel,
                                             .sizes = sizes});
    return reverse ? compose_flip(graph, x, axis) : x;
}

const struct op cumsum_ops[] = {
    {"cumsum", 1, NUMERIC_TYPES, lower_cumsum,
     ATTRIBUTES(OPTIONAL("axis", INT, .integer = -1), OPTIONAL("exclusive", BOOL, .boolean = false),
                OPTIONAL("reverse", BOOL, .boolean = false)),
     .doc = "Cumulative sums. With `exclusive`, each sum omits its own element; with "
            "`reverse`, summation starts at the end."},
    {0},
};
