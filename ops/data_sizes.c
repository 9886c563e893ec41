// Ops whose sizes depend on data.
#include "base/error.h"
#include "hlir/call.h"
#include "hlir/control.h"
#include "hlir/symbolic_values.h"
#include "ops/compose.h"

#include <string.h>

/// Binds a symbol for each data-dependent element, and checks that the others do not overflow i32.
static struct node *lower_dims_of(const struct lowering *l) {
    static const char rule[] =
        "a tensor's size or element count that is cast to i32, and then used "
        "as a size, must fit i32";
    struct node *x = l->operands[0];
    const dim *values = graph_get_symbolic_values(l->graph, x);
    REQUIRE(values, "values has shape %s, but must have a static element count of at most %d",
            shape_format(&x->shape), MAX_SYMBOLIC_VALUES);
    for (int i = 0; i < shape_count_elements(&x->shape); i++)
        if (values[i] == UNKNOWN_VALUE)
            graph_bind_size(l->graph, x, i, lowering_get_symbol_name(l, i), true);
    dim_list unwrapped = graph_find_unwrapped_values(l->graph, x);
    FOR_EACH (value, unwrapped) {
        graph_add_check(l->graph, SIZE_AT_MOST, *value, INT32_MAX, rule);
        graph_add_check(l->graph, SIZE_AT_MOST, INT32_MIN, *value, rule);
    }
    return NULL;
}

/// The driver finds this instruction, and reads its rank after a run.
static struct node *lower_set_output_rank(const struct lowering *l) {
    const struct node *rank = l->operands[1];
    REQUIRE(rank->dtype == KILN_I64 && rank->shape.rank == 0, "rank is %s, but must be i64[]",
            tensor_type_format(rank->dtype, &rank->shape));
    return l->operands[0];
}

static struct work_estimate estimate_single_task(const dim *sizes) {
    (void)sizes;
    return (struct work_estimate){1, 1};
}

// ---- nonzero

static int run_true_count(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)begin, (void)end, (void)scratch;
    enum { BLOCK_SIZE = 128 }; // The count of a block fits a byte, which fills the vector lanes.
    CALL_ARGUMENTS({
        int64_t *count;
        const uint8_t *mask;
        int64_t length;
    });
    int64_t count = 0, start = 0;
    for (; start + BLOCK_SIZE <= call.length; start += BLOCK_SIZE) {
        uint8_t block_count = 0;
        for (int i = 0; i < BLOCK_SIZE; i++)
            block_count += call.mask[start + i] != 0;
        count += block_count;
    }
    for (; start < call.length; start++)
        count += call.mask[start] != 0;
    *call.count = count;
    return 0;
}

/// A call is cheaper than a reduction, which widens each element and takes two launches if its
/// size is dynamic.
static struct node *count_true_elements(struct graph *graph, struct node *mask) {
    static const struct builtin_kernel kernel = {"true_count", run_true_count,
                                                 estimate_single_task};
    return graph_add_call(graph,
                          &(struct node){.dtype = KILN_I64,
                                         .operand_count = 1,
                                         .operands = &mask,
                                         .builtin_kernel = &kernel,
                                         .sizes = {1, {shape_count_elements(&mask->shape)}}});
}

static int run_true_indices(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        int64_t *indices;
        const uint8_t *mask;
        int64_t count;
    });
    // Branch-free: every index is written, and `found_count` advances only at a true element.
    for (int64_t i = 0, found_count = 0; begin < end && found_count < call.count; i++) {
        call.indices[found_count] = i;
        found_count += call.mask[i] != 0;
    }
    return 0;
}

static struct node *lower_nonzero(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"true_positions", run_true_indices,
                                                 estimate_single_task};
    struct graph *graph = l->graph;
    struct node *mask = graph_cast(graph, l->operands[0], KILN_BOOL);
    const struct shape *shape = &mask->shape;
    struct node *true_count = count_true_elements(graph, mask);
    struct shape column_shape = {
        2, {graph_bind_size(graph, true_count, 0, lowering_get_symbol_name(l, 0), false), 1}};
    if (shape->rank == 0)
        return graph_add_splat(graph, KILN_I64, &(struct shape){2, {column_shape.dims[0], 0}},
                               (scalar){0});
    struct node *flat_indices =
        graph_add_call(graph, &(struct node){.dtype = KILN_I64,
                                             .shape = column_shape,
                                             .operand_count = 1,
                                             .operands = &mask,
                                             .builtin_kernel = &kernel,
                                             .sizes = {1, {column_shape.dims[0]}}});
    struct node *coordinates[MAX_RANK];
    for (int axis = shape->rank - 1; axis > 0; axis--) {
        struct node *size = graph_add_index(graph, KILN_I64, &column_shape, shape->dims[axis]);
        coordinates[axis] = graph_add_binary(graph, ELEMENTWISE_MOD, flat_indices, size);
        flat_indices = graph_add_binary(graph, ELEMENTWISE_DIV, flat_indices, size);
    }
    coordinates[0] = flat_indices;
    return graph_concat(graph, coordinates, shape->rank, 1);
}

// ---- Arrays

static int run_array_write(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        char *result;
        const char *array, *element;
        int64_t stored_length, length, index,
            element_bytes; // In array elements, apart from the last.
    });
    if (begin == end || call.element_bytes == 0)
        return 0;
    if (call.result != call.array && call.stored_length > 0)
        memcpy(call.result, call.array, call.stored_length * call.element_bytes);
    if (call.length > call.stored_length)
        memset(call.result + call.stored_length * call.element_bytes, 0,
               (call.length - call.stored_length) * call.element_bytes);
    memcpy(call.result + call.index * call.element_bytes, call.element, call.element_bytes);
    return 0;
}

static struct node *lower_array_write(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"array_write", run_array_write,
                                                 estimate_single_task, true};
    struct node *array = l->operands[0], *element = l->operands[1];
    REQUIRE(array->shape.rank > 0, "array has rank %d, but must have rank 1 or more",
            array->shape.rank);
    dim length = array->shape.dims[0];
    dim index = require_non_negative_size(l->graph, lowering_get_attribute(l, "index")->as.integer,
                                          "index cannot be negative");
    dim has_data = 1;
    for (int axis = 1; axis < array->shape.rank; axis++)
        has_data = dim_min(has_data, array->shape.dims[axis]);
    dim has_fixed_shape = dim_min(length, dim_max(has_data, dim_min(index, 1))); // 1 or 0.
    if (length != 0)
        require_rank(element, array->shape.rank - 1, "the element");
    for (int axis = 0; length != 0 && axis < element->shape.rank; axis++)
        if (array->shape.dims[1 + axis] != element->shape.dims[axis])
            graph_add_check(l->graph, SIZES_EQUAL,
                            dim_mul(has_fixed_shape, element->shape.dims[axis]),
                            dim_mul(has_fixed_shape, array->shape.dims[1 + axis]),
                            "element must have the same shape as the array's existing elements");
    struct shape shape = {1, {dim_max(length, dim_add(index, 1))}};
    append_axes(&shape, &element->shape, 0, element->shape.rank);
    return graph_add_call(l->graph,
                          &(struct node){.dtype = array->dtype,
                                         .shape = shape,
                                         .operand_count = 2,
                                         .operands = l->operands,
                                         .builtin_kernel = &kernel,
                                         .sizes = {4,
                                                   {dim_mul(length, has_data), shape.dims[0], index,
                                                    node_count_bytes(element)}}});
}

const struct op data_size_ops[] = {
    {"dims_of", 1, INTEGER_TYPES, lower_dims_of, ATTRIBUTES(SYMBOL)},
    {"nonzero", 1, ORDERED_TYPES, lower_nonzero, ATTRIBUTES(SYMBOL)},
    {"set_output_rank", 2, ANY_TYPE, lower_set_output_rank, .operand_constraints = "xi"},
    {"array_write", 2, ANY_TYPE, lower_array_write, ATTRIBUTES(REQUIRED("index", INT))},
    {0},
};
