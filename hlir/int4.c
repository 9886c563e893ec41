#include "hlir/int4.h"

#include "base/integer.h"
#include "hlir/call.h"
#include "hlir/view.h"

enum { TASK_BYTES = 1 << 14 }; // Of packed data.

static struct work_estimate estimate_work(const dim *sizes) {
    return (struct work_estimate){.task_count = dim_ceil_div(sizes[0], TASK_BYTES),
                                  .task_cycles = TASK_BYTES};
}

static int unpack_bytes(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        uint8_t *destination;
        const uint8_t *source;
        int64_t byte_count, sign_bit;
    });
    uint8_t sign_bit = call.sign_bit;
    for (int64_t i = begin * TASK_BYTES; i < min_i64(end * TASK_BYTES, call.byte_count); i++) {
        uint8_t byte = call.source[i];
        call.destination[2 * i] = ((byte & INT4_MASK) ^ sign_bit) - sign_bit;
        call.destination[2 * i + 1] = ((byte >> INT4_BITS) ^ sign_bit) - sign_bit;
    }
    return KERNEL_OK;
}

static int pack_bytes(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        uint8_t *destination;
        const uint8_t *source;
        int64_t byte_count;
    });
    for (int64_t i = begin * TASK_BYTES; i < min_i64(end * TASK_BYTES, call.byte_count); i++)
        call.destination[i] = (call.source[2 * i] & INT4_MASK) | call.source[2 * i + 1]
                                                                     << INT4_BITS;
    return KERNEL_OK;
}

static const struct builtin_kernel unpack_kernel = {"unpack_int4", unpack_bytes, estimate_work};
static const struct builtin_kernel pack_kernel = {"pack_int4", pack_bytes, estimate_work};

struct node *graph_unpack_int4(struct graph *graph, struct node *packed) {
    struct shape shape = packed->shape;
    shape.dims[shape.rank - 1] = dim_mul(shape.dims[shape.rank - 1], 2);
    struct shape sizes = {2,
                          {shape_count_elements(&packed->shape), -int4_get_lowest(packed->dtype)}};
    return graph_add_call(graph, &(struct node){.dtype = packed->dtype,
                                                .shape = shape,
                                                .operand_count = 1,
                                                .operands = &packed,
                                                .builtin_kernel = &unpack_kernel,
                                                .sizes = sizes});
}

bool node_unpacks_int4(const struct node *node) {
    return node->builtin_kernel == &unpack_kernel;
}

/// If each pair of elements of `x` is one byte of an unpacked tensor, returns a view of those bytes
/// with `shape`; otherwise NULL.
static struct node *find_packed_view(struct graph *graph, const struct node *x,
                                     const struct shape *shape) {
    if (!node_unpacks_int4(node_get_source(x)))
        return NULL;
    dim offsets[2];
    for (int half = 0; half < 2; half++) {
        struct shape index = shape_make_identity_index(graph->dim_pool, shape);
        index.dims[index.rank - 1] = dim_add(dim_mul(index.dims[index.rank - 1], 2), half);
        offsets[half] = dim_substitute_index(view_get_offset(graph, x), &index);
    }
    if (dim_mod(offsets[0], 2) != 0 || dim_sub(offsets[1], offsets[0]) != 1)
        return NULL;
    struct node *packed = node_get_source(x)->operands[0];
    packed =
        graph_reshape(graph, packed, &(struct shape){1, {shape_count_elements(&packed->shape)}});
    return graph_add_view(graph, packed, shape, &(struct shape){1, {dim_div(offsets[0], 2)}});
}

struct node *graph_pack_int4(struct graph *graph, struct node *x) {
    struct shape shape = x->shape;
    shape.dims[shape.rank - 1] = dim_div(shape.dims[shape.rank - 1], 2);
    struct node *view = find_packed_view(graph, x, &shape);
    if (view)
        return view;
    return graph_add_call(graph, &(struct node){.dtype = x->dtype,
                                                .shape = shape,
                                                .operand_count = 1,
                                                .operands = &x,
                                                .builtin_kernel = &pack_kernel,
                                                .sizes = {1, {shape_count_elements(&shape)}}});
}

/// Returns the first operand of `node` if it is `op` with the constant `bound`; otherwise NULL.
static const struct node *match_bound(const struct node *node, enum elementwise_op op, int bound) {
    scalar value = {0};
    return node_is_op(node, op) && node_is_splat(node->operands[1], &value) &&
                   value.integer == bound
               ? node->operands[0]
               : NULL;
}

bool node_holds_int4(const struct node *node) {
    node = node_get_source(node);
    int lowest = int4_get_lowest(node->dtype);
    const struct node *unbounded = match_bound(node, ELEMENTWISE_MIN, lowest + INT4_MASK);
    return node_unpacks_int4(node) ||
           (unbounded && match_bound(unbounded, ELEMENTWISE_MAX, lowest));
}
