#include "hlir/schedule.h"

struct node *schedule_resolve_owner(const struct schedule *schedule, struct node *node,
                                    struct shape *index) {
    while (!node_is_precomputed(node) && schedule->node_schedules[node->id].alias_target) {
        *index = shape_substitute_index(&schedule->node_schedules[node->id].index_in_target, index);
        node = schedule->node_schedules[node->id].alias_target;
    }
    return node;
}

dim schedule_get_capacity(const struct schedule *schedule, const struct node *node) {
    // Packed weights are added after scheduling, and have no node schedule.
    return node->binding_time == RUN_TIME ? schedule->node_schedules[node->id].capacity : 0;
}

dim schedule_get_offset(const struct schedule *schedule, const struct node *owner,
                        const struct shape *index) {
    struct shape storage_shape = owner->shape;
    if (schedule_get_capacity(schedule, owner))
        storage_shape.dims[schedule->node_schedules[owner->id].capacity_axis] =
            schedule->node_schedules[owner->id].capacity;
    return shape_flatten_index(&storage_shape, index);
}

struct storage schedule_get_storage(const struct schedule *schedule, struct node *node) {
    struct shape index = shape_make_identity_index(schedule->graph->dim_pool, &node->shape);
    node = schedule_resolve_owner(schedule, node, &index);
    return (struct storage){node, schedule_get_offset(schedule, node, &index)};
}

bool schedule_is_in_place(const struct schedule *schedule, const struct node *target,
                          int input_index) {
    const struct node *operand = target->operands[input_index];
    const struct node_schedule *node_schedule = &schedule->node_schedules[operand->id];
    if (!node_schedule->is_stored)
        node_schedule = &schedule->node_schedules[node_get_source(operand)->id];
    return node_schedule->alias_target == target && node_schedule->input_index == input_index;
}

struct node *schedule_resolve_source(const struct schedule *schedule, struct node *node,
                                     struct shape *index) {
    if (node->kind != NODE_VIEW || node_is_precomputed(node) ||
        schedule->node_schedules[node->id].is_stored)
        return node;
    *index = shape_substitute_index(&node->access->index[0], index);
    return node->operands[0];
}

bool node_is_precomputed(const struct node *node) {
    if (node->binding_time == RUN_TIME)
        return node->kind == NODE_INPUT || node_is_block_value(node);
    if (node->kind != NODE_VIEW)
        return node->kind != NODE_INDEX;
    // Constants are rearranged ahead of time, but a broadcast is cheaper to read than to store.
    const struct node *source = node->operands[0];
    return source->kind != NODE_INDEX && source->shape.rank > 0 &&
           shape_count_elements(&node->shape) <= shape_count_elements(&source->shape);
}

dim concat_get_input_offset(const struct node *concat, int input_index) {
    dim start = 0;
    for (int i = 0; i < input_index; i++)
        start = dim_add(start, concat->operands[i]->shape.dims[concat->axis]);
    return start;
}

struct shape node_get_operand_index(const struct node *node,
                                    const struct node_schedule *node_schedule, int operand) {
    struct shape index = node_schedule->index;
    if (node_is_opaque(node)) {
        index = (struct shape){0}; // It reads all of the operand.
    } else if (node->kind == NODE_CONCAT) {
        int axis = node->axis;
        bool has_unit_extent = node->operands[operand]->shape.dims[axis] == 1;
        index.dims[axis] =
            has_unit_extent ? 0 : dim_sub(index.dims[axis], concat_get_input_offset(node, operand));
    } else if (node_uses_access(node, operand)) {
        index = node->access->index[operand];
        for (int axis = 0; axis < index.rank; axis++)
            index.dims[axis] = access_substitute(index.dims[axis], &node_schedule->index,
                                                 &node_schedule->reduction_vars);
    }
    return index;
}
