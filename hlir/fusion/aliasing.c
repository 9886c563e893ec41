// Copy elision: a stored value is written directly into the concat or view that would copy it.
#include "hlir/fusion/fusion.h"

/// Returns whether `node` can be stored in the buffer of the root that copies it at `use`. If it
/// has other uses, its innermost axis must stay contiguous for them.
static bool can_alias_root(const struct schedule *schedule, const struct node *node,
                           const struct use *use, bool is_only_use) {
    struct storage root = schedule_get_storage(schedule, use->consumer->group.root);
    dim offset = dim_substitute_index(root.offset, &use->index_in_root), stride = 0;
    int last = node->shape.rank - 1;
    while (last > 0 && node->shape.dims[last] == 1)
        last--;
    // The target's buffer must be allocated, and the offset known, before `node` is computed.
    if (root.owner->block != node->block || shape_get_block(&root.owner->shape) ||
        dim_get_block(offset))
        return false;
    return dim_is_affine(offset) &&
           (is_only_use || last < 0 ||
            (dim_get_stride(offset, last, &stride) && dim_is_provably_le(stride, 1)));
}

void alias_output_buffer(struct schedule *schedule, const struct node *node,
                         const struct use *uses) {
    struct node_schedule *node_schedule = &schedule->node_schedules[node->id];
    if (!node_schedule->is_stored || node_is_opaque(node))
        return;
    for (const struct use *use = uses; use; use = use->next) {
        if (use->is_copy && node_schedule->group != &use->consumer->group &&
            can_alias_root(schedule, node, use, !uses->next)) {
            node_schedule->alias_target = use->consumer->group.root;
            node_schedule->input_index = use->input_index;
            node_schedule->index_in_target = use->index_in_root;
            return;
        }
    }
}
