#include "jit/codegen/contraction/overflow_plan.h"

#include "base/integer.h"
#include "hlir/call.h"

enum { MAX_WEIGHT_SUM = INT16_MAX / INT8_MAX, TASK_CHUNKS = 64 };

static inline int16_t max_i16(int a, int b) {
    return (int16_t)(a > b ? a : b);
}

/// Returns the plan that the weights of `sign` need. A step has `pair_count` pairs, and the
/// next is `step_stride` bytes on.
static inline int plan_chunk(const int8_t *weights, int64_t pair_count, int64_t step_stride,
                             int sign) {
    int16_t largest_half = 0, largest_total = 0;
    for (int64_t pair = 0; pair < pair_count; pair++) {
        int16_t halves[2] = {0};
        for (int step = 0; step < CHUNK_STEPS; step++) {
            const int8_t *bytes = weights + step * step_stride + 2 * pair;
            halves[step / 2] = (int16_t)(halves[step / 2] + max_i16(sign * bytes[0], 0) +
                                         max_i16(sign * bytes[1], 0));
        }
        largest_half = max_i16(largest_half, max_i16(halves[0], halves[1]));
        largest_total = max_i16(largest_total, (int16_t)(halves[0] + halves[1]));
    }
    return (largest_total > MAX_WEIGHT_SUM) + (largest_half > MAX_WEIGHT_SUM);
}

static int plan_chunks(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        uint8_t *plans;
        const int8_t *weights;
        int64_t chunk_count, nr, plane_chunk_count;
    });
    int64_t step_bytes = STEP_BYTES * call.nr, plane_bytes = call.plane_chunk_count * step_bytes;
    for (int64_t i = begin * TASK_CHUNKS; i < min_i64(end * TASK_CHUNKS, call.chunk_count); i++) {
        const int8_t *chunk = call.weights +
                              i / call.plane_chunk_count * CHUNK_STEPS * plane_bytes +
                              i % call.plane_chunk_count * step_bytes;
        call.plans[i] = max_i64(plan_chunk(chunk, 2 * call.nr, plane_bytes, 1),
                                plan_chunk(chunk, 2 * call.nr, plane_bytes, -1));
    }
    return KERNEL_OK;
}

static struct work_estimate estimate_work(const dim *sizes) {
    return (struct work_estimate){ceil_divide(sizes[0], TASK_CHUNKS),
                                  sizes[1] * TASK_CHUNKS * CHUNK_BYTES};
}

struct node *graph_plan_overflow(struct graph *graph, struct node *packed) {
    static const struct builtin_kernel kernel = {"plan_overflow", plan_chunks, estimate_work};
    const dim *sizes = packed->shape.dims;
    struct shape shape = {3, {sizes[0], sizes[2], sizes[3]}};
    return graph_add_call(
        graph, &(struct node){
                   .dtype = KILN_U8,
                   .shape = shape,
                   .operand_count = 1,
                   .operands = &packed,
                   .builtin_kernel = &kernel,
                   .sizes = {3, {shape_count_elements(&shape), sizes[4], sizes[2] * sizes[3]}}});
}
