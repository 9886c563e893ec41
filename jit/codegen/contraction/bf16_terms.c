#include "jit/codegen/contraction/bf16_terms.h"

#include "hlir/call.h"

#include <math.h>

union bits {
    float value;
    uint32_t word;
};

static void split_weight(float weight, int term_count, uint16_t *destination, int64_t stride) {
    union bits original = {weight}, residual = {weight * BF16_TERM_SCALE};
    bool is_splittable = fabsf(residual.value) < 0x1p127F;
    uint16_t unsplit[] = {UNSPLIT_MARKER, isnan(weight) ? UNSPLIT_MARKER : original.word >> 16,
                          original.word};
    for (int i = 0; i < term_count; i++) {
        union bits term = {.word = (residual.word + BF16_ROUNDING_BIAS) >> 16 << 16};
        destination[i * stride] = is_splittable ? term.word >> 16 : unsplit[i];
        residual.value -= term.value;
    }
}

static int split_weights(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        uint16_t *destination;
        const float *source;
        int64_t block_count, term_count, length;
    });
    for (int64_t block = begin; block < end; block++)
        for (int64_t i = 0; i < call.length; i++)
            split_weight(call.source[block * call.length + i], (int)call.term_count,
                         call.destination + block * call.term_count * call.length + i, call.length);
    return KERNEL_OK;
}

static struct work_estimate estimate_split_work(const dim *sizes) {
    return (struct work_estimate){.task_count = sizes[0], .task_cycles = 4 * sizes[1] * sizes[2]};
}

struct node *graph_split_weights(struct graph *graph, struct node *weights, int term_count) {
    static const struct builtin_kernel builtin = {
        .name = "split_weights", .run = split_weights, .estimate_work = estimate_split_work};
    if (term_count == 1)
        return graph_cast(graph, weights, KILN_BF16);
    const dim *sizes = weights->shape.dims;
    return graph_add_call(
        graph, &(struct node){.dtype = KILN_BF16,
                              .shape = {4, {sizes[0], sizes[1], term_count, sizes[2]}},
                              .operand_count = 1,
                              .operands = &weights,
                              .builtin_kernel = &builtin,
                              .sizes = {3, {sizes[0] * sizes[1], term_count, sizes[2]}}});
}
