// The legality and profitability rules for fusing a node into a group.
#include "base/integer.h"
#include "base/text.h"
#include "hlir/append.h"
#include "hlir/fusion/fusion.h"
#include "hlir/view.h"

#include <math.h>

enum {
    MAX_COST = 600,         // Above this, compile time is superlinear in kernel length.
    MAX_RECOMPUTE_COST = 8, // About the cost of a store and a load.
    MAX_INDEX_COMPLEXITY = 96,
    MAX_LOOP_NESTS = 32,
    MAX_SERIAL_ELEMENTS = 1 << 17, // A larger kernel needs rows to parallelise over.
};

int estimate_node_cost(const struct node *node) {
    return 1 + (node->kind == NODE_ELEMENTWISE ? elementwise_ops[node->op].cost : 8);
}

static const struct shape *get_domain(const struct group_builder *builder) {
    return &builder->group.root->shape;
}

/// Returns whether the group's `index_vars` map one-to-one onto the elements of the candidate node.
static bool is_bijective(const struct fusion_candidate *candidate, index_var_set index_vars) {
    const struct shape *shape = &candidate->node->shape, *index = &candidate->use->index;
    struct shape domain = shape_keep_axes(*get_domain(candidate->use->consumer), index_vars);
    struct shape identity = shape_make_identity_index(candidate->graph->dim_pool, &domain);
    if (shape_get_index_vars(index) != shape_get_index_vars(&identity) ||
        shape_count_elements(shape) != shape_count_elements(&domain))
        return false;
    bool is_permutation = true;
    for (int axis = 0; axis < shape->rank; axis++) {
        dim axis_index = index->dims[axis];
        is_permutation &= dim_has_kind(axis_index, DIM_INDEX)
                              ? dim_get_node(axis_index)->a == shape->dims[axis]
                              : shape->dims[axis] == 1;
    }
    return is_permutation ||
           shape_flatten_index(shape, index) == shape_flatten_index(&domain, &identity);
}

static bool has_anchor_kind(const struct fusion_candidate *candidate, enum node_kind kind) {
    return candidate->producer_info->fuses_with_anchor &&
           candidate->producer_info->anchor->kind == kind;
}

static bool is_in_epilogue(const struct fusion_candidate *candidate) {
    return has_anchor_kind(candidate, NODE_CONTRACT) || has_anchor_kind(candidate, NODE_ATTENTION);
}

/// Returns whether the node is a reduction, or has the element count of its anchor reduction.
static bool is_per_row(const struct fusion_candidate *candidate) {
    return has_anchor_kind(candidate, NODE_REDUCE) &&
           shape_count_elements(&candidate->node->shape) ==
               shape_count_elements(&candidate->producer_info->anchor->shape);
}

/// Estimates the node's evaluation count. It is hoisted out of inner loops that it does not depend
/// on.
static double estimate_evaluation_count(const struct fusion_candidate *candidate) {
    index_var_set index_vars = shape_get_index_vars(&candidate->use->index);
    const struct shape *domain = get_domain(candidate->use->consumer);
    if (is_per_row(candidate))
        return dim_estimate_value(shape_count_elements(&candidate->node->shape));
    if (index_vars >> FIRST_REDUCTION_VAR)
        return candidate->use->read_count;
    int depth = index_vars ? INDEX_VAR_COUNT - __builtin_clz(index_vars) : 0;
    return fmin(candidate->use->read_count,
                dim_estimate_value(shape_get_product(domain, 0, depth)));
}

/// Returns whether fusion would recompute elements. Contraction operands always are: their tiles
/// overlap, and each column of tiles computes them again.
static bool is_recomputed(const struct fusion_candidate *candidate) {
    return candidate->node->kind != NODE_CONCAT &&
           (candidate->use->consumer->is_operand ||
            estimate_evaluation_count(candidate) >
                1.25 * dim_estimate_value(shape_count_elements(&candidate->node->shape)));
}

static const char *get_epilogue_rejection(const struct fusion_candidate *candidate) {
    const struct group_builder *consumer = candidate->use->consumer;
    struct shape identity =
        shape_make_identity_index(candidate->graph->dim_pool, &candidate->node->shape);
    if (consumer->is_operand)
        return "it is an operand of a contraction";
    if (consumer->group.has_reduction)
        return "it follows a contraction, and its consumer contains a reduction";
    if (!shape_equal(&candidate->node->shape, get_domain(consumer)) ||
        !shape_equal(&candidate->use->index, &identity))
        return "it follows a contraction, and is read through a view or a concat";
    if (consumer->epilogue_anchor && consumer->epilogue_anchor != candidate->producer_info->anchor)
        return scratch_format("it follows contraction n%d, but its consumer is the epilogue of n%d",
                              candidate->producer_info->anchor->id, consumer->epilogue_anchor->id);
    return NULL;
}

/// Returns whether the node only combines broadcast values with each other or with constants, as in
/// the product of the rows' and the columns' scales.
static bool is_outer_product(const struct fusion_candidate *candidate) {
    const struct node *node = candidate->node;
    bool is_product = node->kind == NODE_ELEMENTWISE && !is_per_row(candidate);
    for (int i = 0; is_product && i < node->operand_count; i++)
        is_product =
            node->operands[i]->binding_time != RUN_TIME ||
            (node->operands[i]->kind == NODE_VIEW && !node->operands[i]->access->is_invertible);
    return is_product;
}

static const char *get_reduction_rejection(const struct fusion_candidate *candidate) {
    const struct group_builder *consumer = candidate->use->consumer;
    index_var_set row_vars = shape_get_index_vars(&candidate->use->index);
    if (consumer->is_operand)
        return "it is an operand of a contraction";
    if (consumer->epilogue_anchor && !is_outer_product(candidate))
        return scratch_format(
            "it follows a reduction, but its consumer is the epilogue of contraction n%d",
            consumer->epilogue_anchor->id);
    if (!is_per_row(candidate))
        return NULL;
    if (!is_bijective(candidate, row_vars) ||
        (consumer->group.has_reduction && consumer->group.row_vars != row_vars) ||
        consumer->split_vars & ~row_vars)
        return "its consumer does not iterate over the reduction's rows";
    double element_count = dim_estimate_value(shape_count_elements(get_domain(consumer)));
    if (!row_vars && element_count > MAX_SERIAL_ELEMENTS)
        return scratch_format("the consumer would compute an estimated %.0f elements on one "
                              "thread, above the limit of %d",
                              element_count, MAX_SERIAL_ELEMENTS);
    return NULL;
}

/// Each concat input gets its own loop nest, over a subrange of one index variable.
static const char *get_concat_rejection(const struct fusion_candidate *candidate) {
    const struct group_builder *consumer = candidate->use->consumer;
    dim axis_index = candidate->use->index.dims[candidate->node->axis], stride = 0;
    index_var_set index_vars = dim_get_index_vars(axis_index);
    index_var_set splittable_vars =
        consumer->group.has_reduction ? consumer->group.row_vars : INDEX_VAR_BIT(MAX_RANK) - 1;
    if (count_index_vars(index_vars) != 1 || !(index_vars & splittable_vars) ||
        !dim_get_stride(axis_index, get_lowest_index_var(index_vars), &stride) || stride != 1)
        return scratch_format("its consumer does not iterate over concat axis %d with stride 1",
                              candidate->node->axis);
    if (consumer->loop_nest_count * candidate->node->operand_count > MAX_LOOP_NESTS)
        return scratch_format("the consumer would have %d loop nests, above the limit of %d",
                              consumer->loop_nest_count * candidate->node->operand_count,
                              MAX_LOOP_NESTS);
    return NULL;
}

static bool can_store(const struct fusion_candidate *candidate) {
    const struct group_builder *consumer = candidate->use->consumer;
    return !consumer->is_operand && !candidate->use->is_partial &&
           (is_bijective(candidate, INDEX_VAR_BIT(MAX_RANK) - 1) ||
            (is_per_row(candidate) && !consumer->split_vars));
}

const char *get_rejection_reason(const struct fusion_candidate *candidate) {
    const struct group_builder *consumer = candidate->use->consumer;
    const char *reason = NULL;
    if (candidate->use->needs_memory)
        return "its consumer needs it in memory";
    if (node_is_append(candidate->node))
        return "it extends an input in place";
    if (is_in_epilogue(candidate))
        reason = get_epilogue_rejection(candidate);
    else if (has_anchor_kind(candidate, NODE_REDUCE))
        reason = get_reduction_rejection(candidate);
    else if (candidate->node->kind == NODE_CONCAT)
        reason = get_concat_rejection(candidate);
    if (reason)
        return reason;
    if (candidate->is_stored && !can_store(candidate))
        return "it must also be stored, but its consumer cannot store each element exactly once";
    int fused_cost = consumer->cost + estimate_node_cost(candidate->node);
    if (fused_cost > MAX_COST)
        return scratch_format("the consumer's cost would be %d, above the limit of %d", fused_cost,
                              MAX_COST);
    int complexity = index_get_complexity(&candidate->use->index);
    if (complexity > MAX_INDEX_COMPLEXITY)
        return scratch_format("the index expression has %d nodes, above the limit of %d",
                              complexity, MAX_INDEX_COMPLEXITY);
    // Fusing only the end of an elementwise chain would leave several values to store.
    int cost = (int)max_i64(estimate_node_cost(candidate->node),
                            consumer->recompute_cost ? 0 : candidate->producer_info->chain_cost);
    if (is_recomputed(candidate) && consumer->recompute_cost + cost > MAX_RECOMPUTE_COST)
        return scratch_format("%s would recompute it at a cost of %d, above the limit of %d",
                              consumer->is_operand ? "the consuming contraction" : "the consumer",
                              consumer->recompute_cost + cost, MAX_RECOMPUTE_COST);
    return NULL;
}

double fuse_candidate(const struct fusion_candidate *candidate) {
    struct group_builder *consumer = candidate->use->consumer;
    struct node *node = candidate->node;
    consumer->cost += estimate_node_cost(node);
    if (is_recomputed(candidate))
        consumer->recompute_cost += estimate_node_cost(node);
    if (is_in_epilogue(candidate))
        consumer->epilogue_anchor = candidate->producer_info->anchor;
    if (is_per_row(candidate)) {
        consumer->group.has_reduction = true;
        consumer->group.row_vars = shape_get_index_vars(&candidate->use->index);
    }
    if (node->kind == NODE_CONCAT) {
        consumer->split_vars |= dim_get_index_vars(candidate->use->index.dims[node->axis]);
        consumer->loop_nest_count *= node->operand_count;
    }
    return estimate_evaluation_count(candidate);
}
