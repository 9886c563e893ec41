#include "hlir/symbolic_values.h"

#include "base/error.h"

#include <math.h>

enum { MAX_VALUE_COMPLEXITY = 512 };

/// A constant in the range of handles is treated as unknown.
static dim make_constant_value(scalar value) {
    return dim_is_constant(value.integer) ? value.integer : UNKNOWN_VALUE;
}

static dim get_value_at(const struct graph *graph, const struct node *node,
                        const struct shape *index) {
    const dim *values = graph->symbolic_values.items[node->id];
    if (!values)
        return UNKNOWN_VALUE;
    dim offset = shape_flatten_index(&node->shape, index);
    bool is_in_range =
        dim_is_constant(offset) && offset >= 0 && offset < shape_count_elements(&node->shape);
    return is_in_range ? values[offset] : UNKNOWN_VALUE;
}

/// 1 if a < b, and otherwise 0.
static dim make_less(dim a, dim b) {
    return dim_clamp(dim_sub(b, a), 0, 1);
}

static dim make_not_equal(dim a, dim b) {
    return dim_add(make_less(a, b), make_less(b, a));
}

/// Returns the truncating quotient or remainder, given the flooring one, `floor_op`.
static dim apply_truncating(dim (*floor_op)(dim, dim), dim a, dim b) {
    return dim_sub(floor_op(dim_max(a, 0), b), floor_op(dim_max(dim_sub(0, a), 0), b));
}

static dim apply_symbolic_op(enum elementwise_op op, kiln_dtype dtype, const dim *x) {
    switch (op) {
    case ELEMENTWISE_ADD: return dim_add(x[0], x[1]);
    case ELEMENTWISE_SUB: return dim_sub(x[0], x[1]);
    case ELEMENTWISE_MUL: return dim_mul(x[0], x[1]);
    case ELEMENTWISE_NEG: return dim_sub(0, x[0]);
    case ELEMENTWISE_DIV:
        return dim_get_lower_bound(x[1]) > 0 ? apply_truncating(dim_div, x[0], x[1])
                                             : UNKNOWN_VALUE;
    case ELEMENTWISE_MOD:
        return dim_get_lower_bound(x[1]) > 0 ? apply_truncating(dim_mod, x[0], x[1])
                                             : UNKNOWN_VALUE;
    case ELEMENTWISE_MIN: return dim_min(x[0], x[1]);
    case ELEMENTWISE_MAX: return dim_max(x[0], x[1]);
    case ELEMENTWISE_AND: return dtype == KILN_BOOL ? dim_min(x[0], x[1]) : UNKNOWN_VALUE;
    case ELEMENTWISE_OR: return dtype == KILN_BOOL ? dim_max(x[0], x[1]) : UNKNOWN_VALUE;
    case ELEMENTWISE_XOR: return dtype == KILN_BOOL ? make_not_equal(x[0], x[1]) : UNKNOWN_VALUE;
    case ELEMENTWISE_LESS: return make_less(x[0], x[1]);
    case ELEMENTWISE_LESS_EQUAL: return dim_sub(1, make_less(x[1], x[0]));
    case ELEMENTWISE_EQUAL: return dim_sub(1, make_not_equal(x[0], x[1]));
    case ELEMENTWISE_NOT_EQUAL: return make_not_equal(x[0], x[1]);
    case ELEMENTWISE_SELECT: return dim_add(x[2], dim_mul(x[0], dim_sub(x[1], x[2])));
    case ELEMENTWISE_CAST: return dtype == KILN_BOOL ? make_not_equal(x[0], 0) : x[0];
    case ELEMENTWISE_CHECK_INDEX:
        return dim_get_lower_bound(x[0]) >= 0 && make_less(x[0], x[1]) == 1 ? x[0] : UNKNOWN_VALUE;
    default: return UNKNOWN_VALUE;
    }
}

// ---- Wrapping to 32 bits

static bool fits_i32(dim value) {
    return dim_get_lower_bound(value) >= INT32_MIN && dim_get_upper_bound(value) <= INT32_MAX;
}

/// Whether `value` is unbounded only through terms that are at most small multiples of a size. A
/// product of sizes grows faster than its estimate shows, and so has a lower limit.
static bool has_small_terms(dim value) {
    enum { MAX_ESTIMATE = 1 << 13, MAX_PRODUCT_ESTIMATE = 1 << 8, MAX_OFFSET = 1 << 20 };
    struct dim_sum sum = dim_as_sum(value);
    bool is_small =
        sum.constant > -MAX_OFFSET && sum.constant < MAX_OFFSET &&
        (dim_get_upper_bound(value) == INT64_MAX || dim_get_lower_bound(value) == -INT64_MAX);
    for (int i = 0; is_small && i < sum.term_count; i++) {
        struct dim_term term = dim_sum_get_term(&sum, i);
        double estimate = fabs(dim_estimate_value(term.monomial));
        is_small = fabs((double)term.coefficient) * estimate <= MAX_ESTIMATE &&
                   (!dim_has_kind(term.monomial, DIM_PRODUCT) || estimate <= MAX_PRODUCT_ESTIMATE);
    }
    return is_small;
}

/// Whether `value` divides the element count of a tensor that comes before `node`.
static bool divides_element_count(const struct graph *graph, const struct node *node, dim value) {
    for (int id = node->id - 1; id >= 0 && dim_get_lower_bound(value) >= 0; id--) {
        dim count = shape_count_elements(&graph->nodes.items[id]->shape);
        if (!dim_is_constant(count) && dim_mod(count, value) == 0)
            return true;
    }
    return false;
}

/// `value`, which is not a constant, as an element of the i32 `node`. A value that could overflow
/// only with enormous tensors keeps its expression, so that shapes computed in i32 still compare
/// equal; graph_find_unwrapped_values lists those for a run to check.
static dim wrap_to_i32(const struct graph *graph, const struct node *node, dim value) {
    dim offset = dim_as_sum(value).constant;
    if (fits_i32(value) || has_small_terms(value) || divides_element_count(graph, node, value) ||
        (offset > 0 && offset <= INT16_MAX &&
         divides_element_count(graph, node, dim_sub(value, offset))))
        return value;
    return dim_add(dim_mod(dim_sub(value, INT32_MIN), (dim)UINT32_MAX + 1), INT32_MIN);
}

/// Whether `op` can give a result outside the range of its type.
static bool may_overflow(enum elementwise_op op) {
    return op == ELEMENTWISE_ADD || op == ELEMENTWISE_SUB || op == ELEMENTWISE_MUL ||
           op == ELEMENTWISE_NEG || op == ELEMENTWISE_CAST;
}

/// The terms of a wrapped value reach 2^32, so an expanded product of it could overflow 64 bits.
static bool is_wrapped(dim value) {
    return !dim_is_constant(value) && fits_i32(value) && dim_get_lower_bound(value) < INT32_MIN / 2;
}

static bool is_small_constant(dim value) {
    return dim_is_constant(value) && value > INT16_MIN && value < INT16_MAX;
}

/// A value that wraps to the i32 product of `a` and `b`, from the 16-bit halves of `a`.
static dim multiply_in_halves(dim a, dim b) {
    enum { RADIX = 1 << 16 };
    dim high = dim_mod(dim_mul(dim_div(a, RADIX), b), RADIX);
    return dim_add(dim_mul(dim_mod(a, RADIX), b), dim_mul(high, RADIX));
}

// ---- Elements

/// Applies the op of `node` to the elements `x`, wrapping as at run time. A non-constant result of
/// an integer type below 32 bits is unknown.
static dim apply_op(const struct graph *graph, const struct node *node, const dim *x) {
    enum elementwise_op op = node->op;
    kiln_dtype dtype = node->dtype;
    bool is_constant = true;
    for (int i = 0; i < elementwise_ops[op].arity; i++) {
        if (x[i] == UNKNOWN_VALUE)
            return UNKNOWN_VALUE;
        is_constant &= dim_is_constant(x[i]);
    }
    bool has_wrapped_factor = op == ELEMENTWISE_MUL && (is_wrapped(x[0]) || is_wrapped(x[1]));
    if (has_wrapped_factor && dtype != KILN_I32 && !is_small_constant(x[0]) &&
        !is_small_constant(x[1]))
        return UNKNOWN_VALUE;
    bool is_foldable =
        is_constant && elementwise_ops[op].evaluate_integer && op != ELEMENTWISE_CHECK_INDEX;
    dim value = is_foldable ? elementwise_ops[op].evaluate_integer(x[0], x[1])
                : has_wrapped_factor && dtype == KILN_I32 ? multiply_in_halves(x[0], x[1])
                                                          : apply_symbolic_op(op, dtype, x);
    if (is_foldable || dim_is_constant(value))
        return make_constant_value(scalar_cast((scalar){.integer = value}, KILN_I64, dtype));
    bool is_supported_type = dtype == KILN_BOOL || dtype_get_size(dtype) >= 4;
    if (value == UNKNOWN_VALUE || !is_supported_type ||
        dim_get_complexity(value) > MAX_VALUE_COMPLEXITY)
        return UNKNOWN_VALUE;
    return dtype == KILN_I32 && may_overflow(op) ? wrap_to_i32(graph, node, value) : value;
}

static dim compute_elementwise_value(const struct graph *graph, const struct node *node,
                                     const struct shape *index) {
    scalar splat_value = {0};
    if (node->op == ELEMENTWISE_CAST &&
        node_is_splat(node->operands[0], &splat_value)) // It may be floating-point.
        return make_constant_value(scalar_cast(splat_value, node->operands[0]->dtype, node->dtype));
    dim operands[3] = {0};
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = get_value_at(graph, node->operands[i], index);
    return apply_op(graph, node, operands);
}

static dim compute_concat_value(const struct graph *graph, const struct node *node,
                                struct shape index) {
    int input_index = 0, axis = node->axis;
    for (; graph->symbolic_values.items[node->operands[input_index]->id] &&
           index.dims[axis] >= node->operands[input_index]->shape.dims[axis];
         input_index++)
        index.dims[axis] -= node->operands[input_index]->shape.dims[axis];
    return get_value_at(graph, node->operands[input_index], &index);
}

static dim compute_reduction_value(const struct graph *graph, const struct node *node,
                                   const struct shape *index) {
    const struct access *access = node->access;
    if (!graph->symbolic_values.items[node->operands[0]->id] ||
        !shape_is_constant(&access->reduction_extents) ||
        shape_count_elements(&access->reduction_extents) > MAX_SYMBOLIC_VALUES)
        return UNKNOWN_VALUE;
    dim accumulator = UNKNOWN_VALUE;
    for (int iteration = 0; iteration < shape_count_elements(&access->reduction_extents);
         iteration++) {
        struct shape reduction_index =
                         shape_unflatten_offset(&access->reduction_extents, iteration),
                     source_index = access->index[0];
        for (int axis = 0; axis < source_index.rank; axis++)
            source_index.dims[axis] =
                access_substitute(source_index.dims[axis], index, &reduction_index);
        dim next = get_value_at(graph, node->operands[0], &source_index);
        accumulator = iteration ? apply_op(graph, node, (dim[3]){accumulator, next}) : next;
    }
    return accumulator;
}

/// Returns the element at `index` of a view or a gather.
static dim compute_view_value(const struct graph *graph, const struct node *node,
                              const struct shape *index) {
    dim values[INDEX_VAR_COUNT] = {0};
    values[GATHER_VAR] =
        node->kind == NODE_GATHER ? get_value_at(graph, node->operands[1], index) : 0;
    if (!dim_is_constant(values[GATHER_VAR]))
        return UNKNOWN_VALUE;
    struct shape source_index = shape_substitute_index(&node->access->index[0], index);
    for (int axis = 0; axis < source_index.rank; axis++)
        source_index.dims[axis] =
            dim_substitute(source_index.dims[axis], INDEX_VAR_BIT(GATHER_VAR), values);
    return get_value_at(graph, node->operands[0], &source_index);
}

static dim compute_value(const struct graph *graph, const struct node *node, int offset) {
    struct shape index = shape_unflatten_offset(&node->shape, offset);
    switch (node->kind) {
    case NODE_CONSTANT: return make_constant_value(constant_get_element(node, offset));
    case NODE_INDEX: return dim_substitute_index(node->index_expression, &index);
    case NODE_ELEMENTWISE: return compute_elementwise_value(graph, node, &index);
    case NODE_CONCAT: return compute_concat_value(graph, node, index);
    case NODE_REDUCE: return compute_reduction_value(graph, node, &index);
    case NODE_VIEW:
    case NODE_GATHER: return compute_view_value(graph, node, &index);
    default: return UNKNOWN_VALUE;
    }
}

/// If the arithmetic overflows, the element is unknown, and is computed with wrapping at run time.
static dim try_compute_value(const struct graph *graph, const struct node *node, int offset) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        if (kiln_last_status() == KILN_NO_MEMORY)
            rethrow_error();
        return UNKNOWN_VALUE;
    }
    dim value = compute_value(graph, node, offset);
    error_scope_leave(&scope);
    return value;
}

const dim *graph_get_symbolic_values(struct graph *graph, const struct node *target) {
    while (graph->symbolic_values.count <= target->id) {
        const struct node *node = graph->nodes.items[graph->symbolic_values.count];
        bool is_tracked = dtype_is_in(node->dtype, BITWISE_TYPES) &&
                          shape_is_constant(&node->shape) &&
                          shape_count_elements(&node->shape) <= MAX_SYMBOLIC_VALUES;
        dim *values =
            is_tracked ? NEW_ARRAY(graph->arena, dim, shape_count_elements(&node->shape)) : NULL;
        for (int i = 0; is_tracked && i < shape_count_elements(&node->shape); i++)
            values[i] = try_compute_value(graph, node, i);
        PUSH(graph->arena, graph->symbolic_values, values);
    }
    return graph->symbolic_values.items[target->id];
}

dim_list graph_find_unwrapped_values(struct graph *graph, struct node *root) {
    struct arena *arena = get_scratch_arena();
    struct table visited = {0};
    node_list worklist = {0};
    dim_list unwrapped = {0};
    PUSH(arena, worklist, root);
    while (worklist.count) {
        struct node *node = worklist.items[--worklist.count];
        const dim *values = graph_get_symbolic_values(graph, node);
        void **seen = table_find_or_insert(&visited, arena, &node->id, sizeof node->id);
        bool has_known_value = false;
        for (int i = 0; values && !*seen && i < shape_count_elements(&node->shape); i++) {
            has_known_value |= values[i] != UNKNOWN_VALUE;
            if (node->dtype == KILN_I32 && values[i] != UNKNOWN_VALUE && !fits_i32(values[i]))
                PUSH(arena, unwrapped, values[i]);
        }
        *seen = node;
        for (int i = 0; has_known_value && i < node->operand_count; i++)
            PUSH(arena, worklist, node->operands[i]);
    }
    return unwrapped;
}
