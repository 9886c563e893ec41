#include "plan/traffic.h"

#include <math.h>

struct traffic_analysis {
    const struct schedule *schedule;
    const struct fusion_group *group;
    dim extents[INDEX_VAR_COUNT]; ///< Of the group's index variables.
    access_counts *accesses;
};

static void find_extents(struct traffic_analysis *a) {
    for (int axis = 0; axis < a->group->root->shape.rank; axis++)
        a->extents[axis] = a->group->root->shape.dims[axis];
    FOR_EACH (node_entry, a->group->nodes) {
        const struct shape *variables =
            &a->schedule->node_schedules[(*node_entry)->id].reduction_vars;
        for (int i = 0; (*node_entry)->kind == NODE_REDUCE && i < variables->rank; i++)
            a->extents[dim_get_node(variables->dims[i])->immediate] =
                dim_get_node(variables->dims[i])->a;
    }
}

/// `gather_variables` are those that a gathered index in `index` depends on.
static void add_access(struct traffic_analysis *a, struct node *node, struct shape index,
                       index_var_set gather_variables) {
    struct arena *arena = a->schedule->graph->arena;
    index_var_set variables =
        (shape_get_index_vars(&index) & ~INDEX_VAR_BIT(GATHER_VAR)) | gather_variables;
    struct access_count access = {schedule_resolve_owner(a->schedule, node, &index)};
    FOR_EACH_INDEX_VAR (variable, variables)
        PUSH(arena, access.extents, a->extents[variable]);
    PUSH(arena, *a->accesses, access);
}

static void add_load(struct traffic_analysis *a, struct node *node, struct shape index,
                     index_var_set gather_variables) {
    node = schedule_resolve_source(a->schedule, node, &index);
    if (a->schedule->node_schedules[node->id].group != a->group)
        add_access(a, node, index, gather_variables);
}

static void add_node(struct traffic_analysis *a, struct node *node) {
    const struct node_schedule *node_schedule = &a->schedule->node_schedules[node->id];
    for (int i = 0; !node_has_algorithm(node) && i < node->operand_count; i++)
        add_load(a, node->operands[i], node_get_operand_index(node, node_schedule, i),
                 node->kind == NODE_GATHER ? shape_get_index_vars(&node_schedule->index) : 0);
    if (node_schedule->is_stored)
        add_access(a, node, node_schedule->index, 0);
}

static void add_group(const struct schedule *schedule, const struct fusion_group *group,
                      access_counts *accesses) {
    struct traffic_analysis a = {.schedule = schedule, .group = group, .accesses = accesses};
    find_extents(&a);
    FOR_EACH (node_entry, group->nodes)
        add_node(&a, *node_entry);
    add_load(&a, group->root,
             shape_make_identity_index(schedule->graph->dim_pool, &group->root->shape), 0);
    for (int i = 0; group->contraction && i < group->contraction->operand_count; i++)
        add_group(schedule, group->operand_groups[i], accesses);
}

access_counts traffic_analyze(const struct schedule *schedule, const struct fusion_group *group) {
    access_counts accesses = {0};
    if (!node_is_opaque(group->root))
        add_group(schedule, group, &accesses);
    return accesses;
}

double traffic_get_bytes(access_counts accesses, const struct node *owner,
                         struct bindings *bindings) {
    double total = 0;
    bool has_access = false;
    FOR_EACH (access, accesses) {
        if (access->owner != owner)
            continue;
        double bytes = dtype_get_size(owner->dtype);
        FOR_EACH (extent, access->extents)
            bytes *= (double)dim_evaluate(bindings, *extent);
        total += bytes;
        has_access = true;
    }
    return has_access ? total : INFINITY;
}
