#include "hlir/access_region.h"

#include "base/error.h"
#include "base/integer.h"
#include "hlir/attention.h"

#define UNBOUNDED ((int64_t)1 << 48)

static const struct axis_region unbounded_region = {
    .scale = 0, .first = -UNBOUNDED, .last = UNBOUNDED};

struct region_collector {
    const struct schedule *schedule;
    const struct shape *domain;
    access_region_list regions;
};

static struct axis_region infer_axis_region(dim index, int axis) {
    dim scale = 0;
    if (!dim_get_stride(index, axis, &scale) || !dim_is_constant(scale) || scale < 0 ||
        scale > INT16_MAX)
        return unbounded_region;
    dim offset = dim_substitute_zeros(index, INDEX_VAR_BIT(axis));
    return (struct axis_region){scale,
                                clamp_i64(dim_get_lower_bound(offset), -UNBOUNDED, UNBOUNDED),
                                clamp_i64(dim_get_upper_bound(offset), -UNBOUNDED, UNBOUNDED)};
}

static void add_region(struct region_collector *collector, struct node *node, struct shape index,
                       bool is_write) {
    if (node->kind != NODE_INPUT &&
        (node_is_precomputed(node) || !collector->schedule->node_schedules[node->id].is_stored))
        return;
    struct access_region region = {.owner =
                                       schedule_resolve_owner(collector->schedule, node, &index),
                                   .is_write = is_write,
                                   .next_axis = unbounded_region};
    region.index = index;
    for (; region.identity_axis_count < min_i64(index.rank, collector->domain->rank);
         region.identity_axis_count++) {
        dim extent = collector->domain->dims[region.identity_axis_count];
        struct axis_region axis_region =
            infer_axis_region(index.dims[region.identity_axis_count], region.identity_axis_count);
        region.next_axis = axis_region;
        if (extent != region.owner->shape.dims[region.identity_axis_count] ||
            (extent != 1 &&
             (axis_region.scale != 1 || axis_region.first != 0 || axis_region.last != 0)))
            break;
        region.next_axis = unbounded_region;
    }
    PUSH(get_scratch_arena(), collector->regions, region);
}

/// `outer_index` maps the contraction's index to that of its operand `group`. It is NULL for a
/// kernel's main group.
static void add_read(struct region_collector *collector, const struct fusion_group *group,
                     struct node *node, struct shape index, const struct shape *outer_index) {
    node = schedule_resolve_source(collector->schedule, node, &index);
    if (collector->schedule->node_schedules[node->id].group != group)
        add_region(collector, node,
                   outer_index ? shape_substitute_index(&index, outer_index) : index, false);
}

static void collect_regions(struct region_collector *collector, const struct fusion_group *group,
                            const struct shape *outer_index) {
    struct dim_pool *pool = collector->schedule->graph->dim_pool;
    add_read(collector, group, group->root, shape_make_identity_index(pool, &group->root->shape),
             outer_index);
    FOR_EACH (entry, group->nodes) {
        struct node *node = *entry;
        const struct node_schedule *node_schedule = &collector->schedule->node_schedules[node->id];
        add_region(collector, node, node_schedule->index, true);
        for (int i = 0; i < node->operand_count; i++) {
            if (node->kind == NODE_CONTRACT)
                collect_regions(collector, group->operand_groups[i], &node->access->index[i]);
            else if (node->kind == NODE_ATTENTION)
                collect_regions(collector, group->operand_groups[i],
                                (struct shape[]){attention_get_operand_index(pool, node, i)});
            else if (!schedule_is_in_place(collector->schedule, node, i))
                add_read(collector, group, node->operands[i],
                         node_get_operand_index(node, node_schedule, i), outer_index);
        }
    }
}

access_region_list group_find_access_regions(const struct schedule *schedule,
                                             const struct fusion_group *group) {
    struct region_collector collector = {schedule, &group->root->shape};
    collect_regions(&collector, group, NULL);
    return collector.regions;
}
