#include "hlir/in_place.h"

#include "base/error.h"
#include "hlir/call.h"

#include <string.h>

// ---- Overwriting

static bool call_can_overwrite(const struct node *call, const struct node *source) {
    if (call->kind != NODE_CALL || !call->builtin_kernel->updates_in_place)
        return false;
    for (int i = 0; i < call->operand_count; i++)
        if ((call->operands[i] == source) != (i == 0))
            return false;
    return true;
}

/// A kernel without a reduction stores each element once, after the loads at the same index. It is
/// therefore enough that all accesses to the two buffers have one offset.
static bool have_equal_offsets(const struct schedule *schedule, access_region_list regions,
                               const struct node *source, const struct node *result) {
    dim first_offset = 0;
    bool reads_source = false, writes_result = false;
    FOR_EACH (region, regions) {
        if (region->owner != source && region->owner != result)
            continue;
        dim offset = schedule_get_offset(schedule, region->owner, &region->index);
        if ((reads_source || writes_result) && offset != first_offset)
            return false;
        if (region->is_write != (region->owner == result))
            return false;
        first_offset = offset;
        reads_source |= !region->is_write;
        writes_result |= region->is_write;
    }
    return reads_source && writes_result;
}

bool group_can_overwrite(const struct schedule *schedule, const struct fusion_group *group,
                         const struct node *source, const struct node *result) {
    if (dtype_get_size(source->dtype) != dtype_get_size(result->dtype) ||
        node_count_bytes(source) != node_count_bytes(result))
        return false;
    if (node_is_opaque(group->root))
        return result == group->root && call_can_overwrite(group->root, source);
    return !group->has_reduction &&
           have_equal_offsets(schedule, group_find_access_regions(schedule, group), source, result);
}

// ---- Ordering

struct ordering {
    struct schedule *schedule;
    bool *is_output;              ///< By node id.
    access_region_list *accesses; ///< By the node id of a kernel's root. Filled lazily.
};

/// Only `owner` and `is_write` are set for a call or an effect.
static access_region_list get_accesses(struct ordering *o, const struct fusion_group *group) {
    struct node *root = group->root;
    access_region_list *accesses = &o->accesses[root->id];
    if (accesses->count)
        return *accesses;
    if (!node_is_opaque(root))
        return *accesses = group_find_access_regions(o->schedule, group);
    PUSH(get_scratch_arena(), *accesses, (struct access_region){root, .is_write = true});
    for (int i = 0; i < root->operand_count; i++)
        PUSH(get_scratch_arena(), *accesses, (struct access_region){root->operands[i]});
    return *accesses;
}

static bool reads_node(struct ordering *o, const struct fusion_group *group,
                       const struct node *node) {
    access_region_list accesses = get_accesses(o, group);
    FOR_EACH (access, accesses)
        if (access->owner == node && !access->is_write)
            return true;
    return false;
}

static bool depends_on(struct ordering *o, const struct fusion_group *consumer,
                       const struct fusion_group *producer) {
    access_region_list accesses = get_accesses(o, producer);
    FOR_EACH (access, accesses)
        if (access->is_write && reads_node(o, consumer, access->owner))
            return true;
    return false;
}

/// Moves kernel `index` after the later kernels that read `input`. Returns its new index.
static int move_after_readers(struct ordering *o, int index, const struct node *input) {
    struct fusion_group **kernels = o->schedule->kernels.items, *update = kernels[index];
    int last_reader = index;
    for (int i = index + 1; i < o->schedule->kernels.count && !depends_on(o, kernels[i], update);
         i++)
        if (reads_node(o, kernels[i], input))
            last_reader = i;
    memmove((void *)&kernels[index], (void *)&kernels[index + 1],
            (last_reader - index) * sizeof *kernels);
    kernels[last_reader] = update;
    return last_reader;
}

static void delay_kernel(struct ordering *o, int index) {
    const struct fusion_group *group = o->schedule->kernels.items[index];
    FOR_EACH (node, group->nodes) {
        struct shape unused_index = o->schedule->node_schedules[(*node)->id].index;
        const struct node *output = schedule_resolve_owner(o->schedule, *node, &unused_index);
        if (!o->is_output[output->id])
            continue;
        access_region_list accesses = get_accesses(o, group);
        FOR_EACH (access, accesses)
            if (access->owner->kind == NODE_INPUT &&
                group_can_overwrite(o->schedule, group, access->owner, output))
                index = move_after_readers(o, index, access->owner);
    }
}

void schedule_delay_updates(struct schedule *schedule) {
    int node_count = schedule->graph->nodes.count;
    struct ordering o = {schedule, NEW_ARRAY(get_scratch_arena(), bool, node_count),
                         NEW_ARRAY(get_scratch_arena(), access_region_list, node_count)};
    FOR_EACH (output, schedule->graph->outputs)
        o.is_output[(*output)->id] = true;
    // In reverse, so that an update moves before the updates that it depends on do.
    for (int index = schedule->kernels.count - 2; index >= 0; index--)
        delay_kernel(&o, index);
}
