// Ops that write at data-dependent indices. Each computes flat offsets in fused code, and one
// builtin kernel then applies the updates in order.
#include "ops/compose.h"

#include "base/error.h"
#include "base/integer.h"
#include "hlir/call.h"
#include "kiln/ops.h"
#include "ops/indices.h"
#include "ops/slicing.h"

#include <string.h>

// ---- The builtin kernel

/// The data consists of `batch_count` independent batches. Each receives `count` updates of `width`
/// contiguous elements.
struct scatter_arguments {
    char *result;
    const char *x;
    const int64_t *offsets; ///< Within a batch. Consecutive batches' are `offsets_stride` apart.
    const char *updates;
    int64_t batch_count, batch_size, offsets_stride, count, width, dtype, reduction;
};

enum { MIN_MEMCPY_BYTES = 128 }; // Shorter updates are faster without a call.

#define APPLY_UPDATES_OF_WIDTH(type, value, width)                                                 \
    for (int64_t batch = begin; batch < end; batch++) {                                            \
        type *restrict data = (type *)c.result + batch * c.batch_size;                             \
        const type *restrict updates = (const type *)c.updates + batch * c.count * (width);        \
        const int64_t *offsets = c.offsets + batch * c.offsets_stride;                             \
        for (int64_t i = 0; i < c.count; i++) {                                                    \
            for (int64_t j = 0, start = offsets[i]; j < (width); j++) {                            \
                type a = data[start + j], b = updates[i * (width) + j];                            \
                (void)a;                                                                           \
                data[start + j] = (type)(value);                                                   \
            }                                                                                      \
        }                                                                                          \
    }
#define APPLY_UPDATES(type, value)                                                                 \
    if (c.width == 1)                                                                              \
        APPLY_UPDATES_OF_WIDTH(type, value, 1)                                                     \
    else                                                                                           \
        APPLY_UPDATES_OF_WIDTH(type, value, c.width)

// Integers are combined in an unsigned type, where they wrap. Only NaN is unequal to itself.
#define DEFINE_SCATTER(dtype, type, wide_type)                                                     \
    static void scatter_##type(struct scatter_arguments c, int64_t begin, int64_t end) {           \
        switch (c.reduction) {                                                                     \
        case KILN_SCATTER_ADD: APPLY_UPDATES(type, (wide_type)a + (wide_type)b) break;             \
        case KILN_SCATTER_MULTIPLY: APPLY_UPDATES(type, (wide_type)a * (wide_type)b) break;        \
        case KILN_SCATTER_MIN: APPLY_UPDATES(type, a < b || a != a ? a : b) break;                 \
        case KILN_SCATTER_MAX: APPLY_UPDATES(type, a > b || a != a ? a : b) break;                 \
        default: APPLY_UPDATES(type, b)                                                            \
        }                                                                                          \
    }
FOR_EACH_NUMERIC_TYPE(DEFINE_SCATTER)

static void replace_with_memcpy(struct scatter_arguments c, int64_t begin, int64_t end) {
    int64_t size = dtype_get_size(c.dtype), bytes = c.width * size;
    for (int64_t batch = begin; batch < end; batch++)
        for (int64_t i = 0; i < c.count; i++)
            memcpy(c.result +
                       (batch * c.batch_size + c.offsets[batch * c.offsets_stride + i]) * size,
                   c.updates + (batch * c.count + i) * bytes, bytes);
}

/// Copies as many batches at a time as stay in cache until they are updated.
static int run_scatter(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
#define ROW(dtype, type, wide_type) [dtype] = scatter_##type,
    static void (*const kernels[])(struct scatter_arguments, int64_t,
                                   int64_t) = {[KILN_BOOL] = scatter_uint8_t,
                                               [KILN_F16] = scatter_int16_t,
                                               [KILN_BF16] = scatter_int16_t,
                                               FOR_EACH_NUMERIC_TYPE(ROW)};
    enum { CACHE_BLOCK_BYTES = 16 << 10 };
    (void)scratch;
    CALL_ARGUMENTS(scatter_arguments);
    int64_t size = dtype_get_size(call.dtype), bytes = call.batch_size * size;
    bool uses_memcpy =
        call.reduction == KILN_SCATTER_REPLACE && call.width * size >= MIN_MEMCPY_BYTES;
    for (int64_t block_begin = begin, block_end = 0; block_begin < end && bytes > 0;
         block_begin = block_end) {
        block_end = min_i64(block_begin + ceil_divide(CACHE_BLOCK_BYTES, bytes), end);
        if (call.result != call.x)
            memcpy(call.result + block_begin * bytes, call.x + block_begin * bytes,
                   (block_end - block_begin) * bytes);
        (uses_memcpy ? replace_with_memcpy : kernels[call.dtype])(call, block_begin, block_end);
    }
    return 0;
}

static struct work_estimate estimate_scatter_work(const dim *sizes) {
    return (struct work_estimate){sizes[0],
                                  dim_add(dim_div(sizes[1], 4), dim_mul(sizes[3], sizes[4]))};
}

// ---- Lowering

/// The destinations of the updates. The first `batch_rank` axes of x index the batches.
struct scatter_targets {
    int batch_rank;
    struct node *offsets;
    bool is_shared;           ///< Whether `offsets` has no batch axes, and applies to every batch.
    struct shape slice_shape; ///< The trailing axes of an update, which are contiguous in x.
};

static struct node *build_scatter(const struct lowering *l, struct scatter_targets targets,
                                  struct node *updates, kiln_scatter_reduction reduction) {
    static const struct builtin_kernel kernel = {"scatter", run_scatter, estimate_scatter_work,
                                                 true};
    struct node *x = l->operands[0];
    REQUIRE(reduction == KILN_SCATTER_REPLACE || dtype_is_in(x->dtype, NUMERIC_TYPES),
            "x is %s, but reduction %s requires %s: use cast", kiln_dtype_name(x->dtype),
            lowering_get_attribute(l, "reduction")->as.string, format_dtype_set(NUMERIC_TYPES));
    const struct shape *offsets_shape = &targets.offsets->shape;
    struct shape shape = shape_from_dims(x->shape.dims, targets.is_shared ? targets.batch_rank : 0);
    append_axes(&shape, offsets_shape, 0, offsets_shape->rank);
    append_axes(&shape, &targets.slice_shape, 0, targets.slice_shape.rank);
    dim count = shape_get_product(offsets_shape, targets.is_shared ? 0 : targets.batch_rank,
                                  offsets_shape->rank);
    struct node *operands[] = {x, targets.offsets,
                               broadcast_to_shape(l->graph, updates, &shape, NULL)};
    struct shape sizes = {7,
                          {shape_get_product(&x->shape, 0, targets.batch_rank),
                           shape_get_product(&x->shape, targets.batch_rank, x->shape.rank),
                           targets.is_shared ? 0 : count, count,
                           shape_count_elements(&targets.slice_shape), x->dtype, reduction}};
    return graph_add_call(l->graph, &(struct node){.dtype = x->dtype,
                                                   .shape = x->shape,
                                                   .operand_count = 3,
                                                   .operands = operands,
                                                   .builtin_kernel = &kernel,
                                                   .sizes = sizes});
}

static struct shape get_trailing_axes(const struct shape *shape, int axis) {
    return shape_from_dims(shape->dims + axis, shape->rank - axis);
}

/// indices * stride, as i64.
static struct node *build_offsets(struct graph *graph, struct node *indices, dim stride) {
    return graph_add_binary(graph, ELEMENTWISE_MUL, graph_cast(graph, indices, KILN_I64),
                            graph_add_index(graph, KILN_I64, &indices->shape, stride));
}

static struct node *lower_scatter(const struct lowering *l) {
    const struct shape *shape = &l->operands[0]->shape;
    int axis = lowering_get_axis(l, "axis", shape->rank);
    struct node *indices = normalize_indices(l->graph, l->operands[1], shape->dims[axis], axis);
    struct shape slice_shape = get_trailing_axes(shape, axis + 1);
    struct scatter_targets targets = {
        axis, build_offsets(l->graph, indices, shape_count_elements(&slice_shape)), true,
        slice_shape};
    return build_scatter(l, targets, l->operands[2], lowering_get_choice(l, "reduction"));
}

static struct node *lower_scatter_elements(const struct lowering *l) {
    struct graph *graph = l->graph;
    const struct shape *shape = &l->operands[0]->shape;
    int axis = lowering_get_axis(l, "axis", shape->rank), batch_rank = 0;
    struct node *indices = normalize_element_indices(graph, l->operands[0], l->operands[1], axis);
    struct shape index = shape_make_identity_index(graph->dim_pool, &indices->shape);
    index.dims[axis] = 0;
    while (batch_rank < axis && indices->shape.dims[batch_rank] == shape->dims[batch_rank])
        index.dims[batch_rank++] = 0;
    struct node *offsets =
        build_offsets(graph, indices, shape_get_product(shape, axis + 1, shape->rank));
    offsets = graph_add_binary(
        graph, ELEMENTWISE_ADD, offsets,
        graph_add_index(graph, KILN_I64, &indices->shape, shape_flatten_index(shape, &index)));
    return build_scatter(l, (struct scatter_targets){batch_rank, offsets}, l->operands[2],
                         lowering_get_choice(l, "reduction"));
}

static struct node *lower_scatter_nd(const struct lowering *l) {
    struct node *indices = l->operands[1],
                *flat_indices = flatten_index_tuples(l->graph, l->operands[0], indices, 0);
    struct shape slice_shape = get_trailing_axes(&l->operands[0]->shape,
                                                 (int)indices->shape.dims[indices->shape.rank - 1]);
    struct scatter_targets targets = {
        0, build_offsets(l->graph, flat_indices, shape_count_elements(&slice_shape)), true,
        slice_shape};
    return build_scatter(l, targets, l->operands[2], lowering_get_choice(l, "reduction"));
}

static struct node *lower_update_slice(const struct lowering *l) {
    const struct shape *input_shape = &l->operands[0]->shape;
    struct shape slice_shape = *input_shape, starts = {input_shape->rank};
    int64_t steps[MAX_RANK];
    for (int axis = 0; axis < input_shape->rank; axis++)
        steps[axis] = 1;
    int begin_axis = input_shape->rank, end_axis = 0;
    for (int i = 0, count = count_sliced_axes(l, input_shape->rank); i < count; i++) {
        struct slice_range range = get_slice_range(l, input_shape, i);
        if (range.step == 1 && range.count == input_shape->dims[range.axis])
            continue;
        slice_shape.dims[range.axis] = range.count;
        starts.dims[range.axis] = range.start;
        steps[range.axis] = range.step;
        begin_axis = (int)min_i64(begin_axis, range.axis);
        end_axis = (int)max_i64(end_axis, range.axis + (range.step != 1));
    }
    begin_axis = (int)min_i64(begin_axis, end_axis);
    struct shape offsets_shape =
                     shape_from_dims(slice_shape.dims + begin_axis, end_axis - begin_axis),
                 index = starts;
    for (int axis = begin_axis; axis < end_axis; axis++) {
        dim slice_index =
            dim_make_index_var(l->graph->dim_pool, axis - begin_axis, slice_shape.dims[axis]);
        index.dims[axis] = dim_add(starts.dims[axis], dim_mul(slice_index, steps[axis]));
    }
    struct node *offsets = graph_add_index(l->graph, KILN_I64, &offsets_shape,
                                           shape_flatten_index(input_shape, &index));
    return build_scatter(l,
                         (struct scatter_targets){begin_axis, offsets, true,
                                                  get_trailing_axes(&slice_shape, end_axis)},
                         l->operands[1], KILN_SCATTER_REPLACE);
}

#define REDUCTION CHOICE("reduction", "replace", "add|multiply|min|max")
#define ALONG_AXIS ATTRIBUTES(OPTIONAL("axis", INT, .integer = 0), REDUCTION)

const struct op scatter_ops[] = {
    {"scatter", 3, ANY_TYPE, lower_scatter, ALONG_AXIS, .operand_constraints = "xix"},
    {"scatter_elements", 3, ANY_TYPE, lower_scatter_elements, ALONG_AXIS,
     .operand_constraints = "xix"},
    {"scatter_nd", 3, ANY_TYPE, lower_scatter_nd, ATTRIBUTES(REDUCTION),
     .operand_constraints = "xix"},
    {"update_slice", 2, ANY_TYPE, lower_update_slice, SLICE_ATTRIBUTES,
     .operand_names = "x updates",
     .doc = "x with what `slice` would give replaced by `updates`, which broadcast to it."},
    {0},
};
