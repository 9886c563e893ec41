// Ops that fail a run on invalid data.
#include "hlir/control.h"
#include "hlir/symbolic_values.h"
#include "ops/compose.h"

/// The symbolic value of a tensor of one element, or UNKNOWN_VALUE.
static dim get_symbolic_value(struct graph *graph, const struct node *x) {
    const dim *values = graph_get_symbolic_values(graph, x);
    return values && shape_count_elements(&x->shape) == 1 ? values[0] : UNKNOWN_VALUE;
}

/// Asserts a comparison of two symbolic integers, so that the error reports both values. Returns
/// false if `condition` is anything else.
static bool assert_comparison(struct graph *graph, const struct node *condition,
                              const char *message) {
    if (condition->kind != NODE_ELEMENTWISE ||
        (condition->op != ELEMENTWISE_EQUAL && condition->op != ELEMENTWISE_LESS_EQUAL))
        return false;
    dim a = get_symbolic_value(graph, condition->operands[0]);
    dim b = get_symbolic_value(graph, condition->operands[1]);
    if (a == UNKNOWN_VALUE || b == UNKNOWN_VALUE)
        return false;
    graph_add_assertion(graph, condition->op == ELEMENTWISE_EQUAL ? SIZES_EQUAL : SIZE_AT_MOST, a,
                        b, message);
    return true;
}

static struct node *lower_assert_all(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *condition = l->operands[0];
    const char *message = lowering_get_attribute(l, "message")->as.string;
    if (assert_comparison(graph, condition, message))
        return NULL;
    struct node *conjunction = graph_reduce_axes(graph, ELEMENTWISE_MIN, condition,
                                                 INDEX_VAR_BIT(condition->shape.rank) - 1);
    dim is_satisfied = get_symbolic_value(graph, conjunction);
    if (is_satisfied == UNKNOWN_VALUE)
        is_satisfied =
            graph_bind_size(graph, conjunction, 0, lowering_get_symbol_name(l, 0), false);
    graph_add_assertion(graph, CONDITION_HOLDS, is_satisfied, 1, message);
    return NULL;
}

static struct node *lower_check_indices(const struct lowering *l) {
    return compose_binary(l->graph, ELEMENTWISE_CHECK_INDEX, l->operands[0], l->operands[1]);
}

const struct op assertion_ops[] = {
    {"assert_all", 1, BOOL_TYPES, lower_assert_all,
     ATTRIBUTES(REQUIRED("message", STRING), SYMBOL)},
    {"check_indices", 2, INTEGER_TYPES, lower_check_indices, .operand_names = "indices sizes",
     .doc = "The indices. A run fails if it uses one that is negative, or not below its size."},
    {0},
};
