// Reinterpreting the bits of a tensor as another type.
#include "base/integer.h"
#include "hlir/call.h"
#include "ops/op.h"

enum { TASK_BYTES = 1 << 16 };

static struct work_estimate estimate_copy_work(const dim *sizes) {
    return (struct work_estimate){dim_ceil_div(sizes[0], TASK_BYTES), TASK_BYTES / 16};
}

static int copy_bytes(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        char *result;
        const char *x;
        int64_t byte_count;
    });
    int64_t offset = begin * TASK_BYTES;
    if (begin < end)
        memcpy(call.result + offset, call.x + offset,
               min_i64(end * TASK_BYTES, call.byte_count) - offset);
    return KERNEL_OK;
}

/// A bool is always stored as 0 or 1, so it is cast from and to a byte.
static struct node *lower_bitcast(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"bitcast", copy_bytes, estimate_copy_work};
    struct node *x = l->operands[0];
    kiln_dtype dtype = lowering_get_attribute(l, "dtype")->as.dtype;
    REQUIRE(dtype_get_size(dtype) == dtype_get_size(x->dtype),
            "dtype is %s, but must have the size of x's type, %s", kiln_dtype_name(dtype),
            kiln_dtype_name(x->dtype));
    if (dtype == x->dtype || dtype_get_size(dtype) == 1)
        return graph_cast(l->graph, x, dtype);
    return graph_add_call(l->graph, &(struct node){.dtype = dtype,
                                                   .shape = x->shape,
                                                   .operand_count = 1,
                                                   .operands = &x,
                                                   .builtin_kernel = &kernel,
                                                   .sizes = {1, {node_count_bytes(x)}}});
}

const struct op bitcast_ops[] = {
    {"bitcast", 1, ANY_TYPE, lower_bitcast, ATTRIBUTES(REQUIRED("dtype", DTYPE)),
     .doc = "The bits of x as another type of the same size. Any byte but 0 is a true bool."},
    {0},
};
