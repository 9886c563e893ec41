// The k largest or smallest elements of each row.
#include "base/cancellation.h"
#include "ops/op.h"

#include "base/integer.h"
#include "hlir/call.h"
#include "hlir/view.h"
#include "ops/candidate_heap.h"

enum {
    CHUNK_SIZE = 32, // Elements that are skipped together if none outranks the heap's root.
    MAX_SHORT_ROW_LENGTH = 24,
    POLL_INTERVAL = 1 << 16, // Elements between two checks for cancellation.
};

/// The only code that depends on the dtype.
struct dtype_kernels {
    void (*compute_keys)(int64_t *keys, const void *data, int64_t count, int64_t flip_mask);
    /// Returns false only if no element of `chunk` outranks `threshold`.
    bool (*may_outrank)(const void *chunk, const void *threshold, bool largest);
};

#define DEFINE_DTYPE_KERNELS(dtype, type, wide_type)                                               \
    static void compute_keys_##type(int64_t *keys, const void *data, int64_t count,                \
                                    int64_t flip_mask) {                                           \
        const type *x = data;                                                                      \
        for (int64_t i = 0; i < count; i++)                                                        \
            keys[i] = flip_mask ^ (dtype_is_in(dtype, FLOAT_TYPES) ? get_float_key((double)x[i])   \
                                                                   : (int64_t)x[i]);               \
    }                                                                                              \
    static bool may_outrank_##type(const void *chunk, const void *threshold, bool largest) {       \
        const type *x = chunk, limit = *(const type *)threshold;                                   \
        int rejected_count = 0;                                                                    \
        _Pragma("GCC unroll 1") for (int i = 0; i < CHUNK_SIZE; i++)                               \
            rejected_count += largest ? x[i] <= limit : x[i] >= limit;                             \
        return rejected_count < CHUNK_SIZE;                                                        \
    }
FOR_EACH_NUMERIC_TYPE(DEFINE_DTYPE_KERNELS)

#define ROW(dtype, type, wide_type) [dtype] = {compute_keys_##type, may_outrank_##type},
static const struct dtype_kernels kernels_by_dtype[] = {
    [KILN_BOOL] = {compute_keys_uint8_t, may_outrank_uint8_t}, FOR_EACH_NUMERIC_TYPE(ROW)};

struct topk_arguments {
    int64_t *indices;
    const char *x;
    int64_t rows, length, k, dtype, largest;
    struct cancellation *cancellation;
};

/// Ranks each element by counting those that outrank it, with no data-dependent branch.
static void select_by_rank(const struct topk_arguments *call, const char *x, int64_t *indices) {
    int64_t keys[MAX_SHORT_ROW_LENGTH], length = call->length;
    kernels_by_dtype[call->dtype].compute_keys(keys, x, length, call->largest - 1);
    int ranks[MAX_SHORT_ROW_LENGTH] = {0};
    for (int64_t i = 0; i < length; i++) {
        int rank = 0;
        for (int64_t j = 0; j < i; j++) {
            int is_earlier_ahead = keys[j] >= keys[i];
            rank += is_earlier_ahead;
            ranks[j] += !is_earlier_ahead;
        }
        ranks[i] = rank;
    }
    int64_t discarded = 0;
    for (int64_t i = 0; i < length; i++)
        *(ranks[i] < call->k ? &indices[ranks[i]] : &discarded) = i;
}

static bool is_cancelled(const struct topk_arguments *call, int64_t index) {
    return index % POLL_INTERVAL == POLL_INTERVAL - 1 && call->cancellation &&
           cancellation_poll(call->cancellation);
}

static void select_by_heap(const struct topk_arguments *call, const char *x, int64_t *indices,
                           candidate *heap) {
    const struct dtype_kernels *dtype_kernels = &kernels_by_dtype[call->dtype];
    int64_t k = call->k, size = dtype_get_size(call->dtype), flip_mask = call->largest - 1,
            keys[CHUNK_SIZE];
    for (int64_t start = 0; start < k; start += CHUNK_SIZE) {
        dtype_kernels->compute_keys(keys, x + start * size, min_i64(k - start, CHUNK_SIZE),
                                    flip_mask);
        for (int64_t i = start; i < min_i64(k, start + CHUNK_SIZE); i++)
            heap[i] = make_candidate(keys[i - start], i);
    }
    for (int64_t root = k / 2 - 1; root >= 0 && !is_cancelled(call, root); root--)
        sift_down(heap, k, root, heap[root]);
    for (int64_t start = k; start < call->length; start += CHUNK_SIZE) {
        if (is_cancelled(call, start | (CHUNK_SIZE - 1)))
            return;
        int64_t count = min_i64(call->length - start, CHUNK_SIZE);
        if (count == CHUNK_SIZE &&
            !dtype_kernels->may_outrank(x + start * size, x + get_candidate_index(heap[0]) * size,
                                        call->largest))
            continue;
        dtype_kernels->compute_keys(keys, x + start * size, count, flip_mask);
        for (int64_t i = 0; i < count; i++)
            if (keys[i] > (int64_t)(heap[0] >> 64))
                sift_down(heap, k, 0, make_candidate(keys[i], start + i));
    }
    for (int64_t remaining = k - 1; remaining >= 0 && !is_cancelled(call, remaining); remaining--) {
        indices[remaining] = get_candidate_index(heap[0]);
        sift_down(heap, remaining, 0, heap[remaining]);
    }
}

static int run_topk(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    CALL_ARGUMENTS(topk_arguments);
    for (int64_t row = begin; row < end && call.k > 0; row++) {
        const char *x = call.x + row * call.length * dtype_get_size(call.dtype);
        if (call.length <= MAX_SHORT_ROW_LENGTH)
            select_by_rank(&call, x, call.indices + row * call.k);
        else
            select_by_heap(&call, x, call.indices + row * call.k, scratch);
    }
    return 0;
}

static struct work_estimate estimate_topk_work(const dim *sizes) {
    return (struct work_estimate){sizes[0], dim_add(sizes[1], dim_mul(sizes[2], 100)),
                                  dim_mul(sizes[2], sizeof(candidate))};
}

static struct node *build_topk_indices(struct graph *graph, struct node *x, int axis, dim k,
                                       bool largest) {
    static const struct builtin_kernel kernel = {"topk", run_topk, estimate_topk_work};
    int last = x->shape.rank - 1;
    x = graph_move_axis(graph, x, axis, last);
    struct node call = {.dtype = KILN_I64,
                        .shape = x->shape,
                        .operand_count = 1,
                        .operands = &x,
                        .builtin_kernel = &kernel};
    call.shape.dims[last] = k;
    call.sizes = (struct shape){
        5, {shape_get_product(&x->shape, 0, last), x->shape.dims[last], k, x->dtype, largest}};
    return graph_move_axis(graph, graph_add_call(graph, &call), last, axis);
}

static struct node *lower_topk(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *x = l->operands[0];
    int axis = lowering_get_axis(l, "axis", x->shape.rank);
    dim k = require_non_negative_size(graph, lowering_get_attribute(l, "k")->as.integer,
                                      "k cannot be negative");
    graph_add_check(graph, SIZE_AT_MOST, k, x->shape.dims[axis],
                    "k cannot be more than the size of the axis");
    struct node *indices =
        build_topk_indices(graph, x, axis, k, lowering_get_attribute(l, "largest")->as.boolean);
    struct shape index = shape_make_identity_index(graph->dim_pool, &indices->shape);
    lowering_add_result(l, graph_gather(graph, x, indices, &index, axis));
    return indices;
}

const struct op topk_ops[] = {
    {"topk", 1, ORDERED_TYPES, lower_topk,
     ATTRIBUTES(REQUIRED("k", INT), OPTIONAL("axis", INT, .integer = -1),
                OPTIONAL("largest", BOOL, .boolean = true))},
    {0},
};
