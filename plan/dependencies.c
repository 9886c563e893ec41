#include "plan/dependencies.h"

#include "base/integer.h"

static void add_dependencies(struct plan *plan, int consumer_index, int buffer,
                             const struct access_region *region) {
    for (int producer_index = (int)max_i64(consumer_index - MAX_PIPELINE_STAGES + 1, 0);
         producer_index < consumer_index; producer_index++)
        FOR_EACH (store, plan->dispatches.items[producer_index].stores)
            if (store->buffer == buffer)
                PUSH(plan->graph->arena, plan->dispatches.items[consumer_index].dependencies,
                     (struct dependency){.producer_index = producer_index,
                                         .buffer = buffer,
                                         .max_axis = (int)min_i64(region->identity_axis_count,
                                                                  store->exact_axis_count - 1),
                                         .region = *region});
}

/// Whether `group` accesses each element of `owner` only while it computes the element of its root
/// at the same index.
static bool is_accessed_elementwise(const struct fusion_group *group, access_region_list regions,
                                    const struct node *owner) {
    FOR_EACH (region, regions)
        if (region->owner == owner ? region->identity_axis_count < group->root->shape.rank
                                   : region->is_write && region->owner != group->root)
            return false;
    return !group->has_reduction && owner->shape.rank == group->root->shape.rank &&
           dtype_get_size(owner->dtype) == dtype_get_size(group->root->dtype);
}

/// Finds an operand that the result of `dispatch` may overwrite. That saves fetching the result's
/// memory, as for the sum in a residual block.
static void find_in_place_source(struct plan *plan, const struct dispatch *dispatch,
                                 access_region_list regions, const int *buffer_indices) {
    const struct fusion_group *group = dispatch->kernel->group;
    // A kernel whose index check fails is run again, to find the index.
    if (dispatch->stores.count != 1 || dispatch->kernel->checks.count ||
        !is_accessed_elementwise(group, regions, group->root))
        return;
    struct buffer *result = &plan->buffers.items[dispatch->stores.items[0].buffer];
    if (result->first_use != dispatch->command_index || result->node != group->root)
        return;
    FOR_EACH (region, regions) {
        int buffer = buffer_indices[region->owner->id];
        if (buffer != NO_BUFFER && !region->is_write && region->owner->kind != NODE_INPUT &&
            plan->buffers.items[buffer].last_use == dispatch->command_index &&
            is_accessed_elementwise(group, regions, region->owner))
            result->in_place_source = buffer;
    }
}

/// Returns the number of leading axes of the root along which a launch of `dispatch` can be tiled.
static int count_tileable_axes(const struct plan *plan, const struct dispatch *dispatch) {
    const struct kernel *kernel = dispatch->kernel;
    const struct shape *root = &kernel->group->root->shape;
    bool can_pipeline = plan->schedule->allows_tile_pipelines && kernel->code &&
                        !kernel->checks.count && !dispatch->has_data_dependent_sizes &&
                        !dispatch->has_dynamic_buffers && !shape_get_block(root) &&
                        kernel->arguments.count <= MAX_STAGE_ARGUMENTS;
    int axis_count = 0;
    while (can_pipeline && axis_count < root->rank) {
        int alignment = root->dims[axis_count] == 1
                            ? 1
                            : tiling_get_region_alignment(&kernel->tiling, axis_count);
        axis_count += alignment > 0;
        // A region has one index on each outer axis, so that axis must have no larger alignment.
        can_pipeline = alignment == 1;
    }
    return axis_count;
}

static void analyze_dispatch(struct plan *plan, int index, const int *buffer_indices) {
    struct dispatch *dispatch = &plan->dispatches.items[index];
    access_region_list regions =
        dispatch->kernel->builtin_function
            ? (access_region_list){0}
            : group_find_access_regions(plan->schedule, dispatch->kernel->group);
    FOR_EACH (region, regions) {
        int buffer = buffer_indices[region->owner->id];
        if (buffer == NO_BUFFER)
            continue;
        if (region->is_write) {
            plan->buffers.items[buffer].writer_count++;
            PUSH(plan->graph->arena, dispatch->stores,
                 (struct store_region){buffer, region->identity_axis_count});
        } else {
            add_dependencies(plan, index, buffer, region);
        }
    }
    find_in_place_source(plan, dispatch, regions, buffer_indices);
    dispatch->tileable_axis_count = count_tileable_axes(plan, dispatch);
}

void analyze_dependencies(struct plan *plan) {
    int *buffer_indices =
        NEW_ARRAY(get_scratch_arena(), int, plan->graph->nodes.count); // By node id.
    for (int id = 0; id < plan->graph->nodes.count; id++)
        buffer_indices[id] = NO_BUFFER;
    for (int i = 0; i < plan->buffers.count; i++)
        buffer_indices[plan->buffers.items[i].node->id] = i;
    for (int dispatch_index = 0; dispatch_index < plan->dispatches.count; dispatch_index++)
        analyze_dispatch(plan, dispatch_index, buffer_indices);
}
