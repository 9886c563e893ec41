// Conditions on sizes, which are proved, rejected, or deferred to a run-time check.
#include "base/text.h"
#include "hlir/control.h"
#include "hlir/index_check.h"

bool is_relation_satisfied(enum relation relation, int64_t a, int64_t b) {
    if (relation == INDEX_IN_RANGE)
        return a >= -b && a < b;
    return a == b || (relation == SIZE_AT_MOST ? a < b : relation == SIZE_BROADCASTS && a == 1);
}

const char *format_check_failure(enum relation relation, const char *message, dim a, dim b) {
    if (relation == CONDITION_HOLDS)
        return message;
    if (relation == INDEX_IN_RANGE)
        return format_index_error(a, -b, b, message);
    return scratch_format("%s (%s against %s)", message, dim_format(a), dim_format(b));
}

static bool is_proved(enum relation relation, dim a, dim b) {
    if (relation == INDEX_IN_RANGE)
        return is_relation_satisfied(relation, a, dim_get_lower_bound(b));
    return a == b || (relation == SIZE_AT_MOST && dim_is_provably_le(a, b)) ||
           (relation == SIZE_BROADCASTS && a == 1);
}

/// A check that depends only on input shapes goes in graph->checks. Any other becomes a node.
static void record_check(struct graph *graph, const struct node *check) {
    if (graph_choose_block(graph, check) != TOP_BLOCK || shape_get_block(&check->sizes))
        graph_add_node(graph, check);
    else
        PUSH(graph->arena, graph->checks,
             (struct check){.relation = check->relation,
                            .a = check->sizes.dims[0],
                            .b = check->sizes.dims[1],
                            .instruction_index = graph->instruction_index,
                            .message = check->message});
}

void graph_add_check(struct graph *graph, enum relation relation, dim a, dim b,
                     const char *message) {
    if (is_proved(relation, a, b))
        return;
    bool is_decidable = dim_is_constant(relation == INDEX_IN_RANGE ? b : dim_sub(a, b));
    if (is_decidable && (relation != SIZE_BROADCASTS || dim_is_constant(a)))
        fail(KILN_INVALID, "%s", format_check_failure(relation, message, a, b));
    struct node check = {NODE_CHECK, .relation = relation, .sizes = {2, {a, b}},
                         .message = message};
    int64_t key[] = {relation, a, b, graph_choose_block(graph, &check)};
    void **entry = table_find_or_insert(&graph->recorded_checks, graph->arena, key, sizeof key);
    if (*entry)
        return;
    record_check(graph, &check);
    *entry = graph; // Anything but NULL.
}

void graph_add_assertion(struct graph *graph, enum relation relation, dim a, dim b,
                         const char *message) {
    if (!is_proved(relation, a, b))
        record_check(graph, &(struct node){NODE_CHECK, .relation = relation, .sizes = {2, {a, b}},
                                           .message = message, .is_assertion = true});
}
