// The traversal that assigns nodes to fusion groups. See fusion.h.
#include "hlir/fusion/fusion.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/integer.h"
#include "base/text.h"
#include "hlir/algorithm.h"
#include "hlir/append.h"
#include "hlir/attention.h"
#include "hlir/call.h"
#include "hlir/in_place.h"
#include "hlir/view.h"

#include <math.h>

struct fuser {
    struct graph *graph;
    struct schedule *schedule;
    struct fusion_options options;
    struct arena *scratch;
    LIST(struct fusion_group *) kernels; ///< In reverse execution order.

    // All by node id.
    const struct producer_info *producer_infos;
    struct use **uses;
    bool *is_output;
    bool *needs_contiguous;                   ///< For a call operand, or a view under another view.
    struct group_builder **component_kernels; ///< The earliest kernel rooted in the component.
    int *updated_by; ///< The id of the next call that updates it in place, or 0.
};

static double estimate_element_count(const struct node *node) {
    return dim_estimate_value(shape_count_elements(&node->shape));
}

static void add_use(struct fuser *f, const struct node *node, struct use use) {
    use.next = f->uses[node->id];
    f->uses[node->id] = arena_copy(f->scratch, &use, sizeof use);
}

/// Returns a use at the identity index of the root of `consumer`.
static struct use make_identity_use(const struct fuser *f, struct group_builder *consumer) {
    const struct node *root = consumer->group.root;
    return (struct use){.consumer = consumer,
                        .index = shape_make_identity_index(f->graph->dim_pool, &root->shape),
                        .read_count = estimate_element_count(root)};
}

static struct group_builder *create_group(struct fuser *f, struct node *root, int kernel_root_id,
                                          int block) {
    struct group_builder *builder = NEW(f->graph->arena, struct group_builder);
    *builder = (struct group_builder){.group = {.root = root},
                                      .kernel_root_id = kernel_root_id,
                                      .block = block,
                                      .loop_nest_count = 1};
    return builder;
}

/// Forwards the uses of `view` to its operand, composing their indices.
static void forward_view_uses(struct fuser *f, const struct node *view) {
    for (const struct use *old = f->uses[view->id]; old; old = old->next) {
        struct use use = *old;
        use.index = shape_substitute_index(&view->access->index[0], &old->index);
        use.is_copy &= view->access->is_invertible;
        if (use.is_copy)
            use.index_in_root = shape_substitute_index(&old->index_in_root, &view->access->inverse);
        add_use(f, view->operands[0], use);
    }
}

// ---- Adding a node to a group

/// Returns the variables for `reduce` to iterate over. It reuses the inner loop variables of
/// `group` if the extents match, so that a node used by both is computed at one index.
static struct shape choose_reduction_vars(const struct fuser *f, const struct fusion_group *group,
                                          const struct node *reduce) {
    struct shape sizes = {0}, variables = {0};
    for (int axis = 0; axis < group->root->shape.rank; axis++) {
        dim size = group->root->shape.dims[axis];
        if (!(group->row_vars & INDEX_VAR_BIT(axis)) && size != 1) {
            shape_append(&sizes, size);
            shape_append(&variables, dim_make_index_var(f->graph->dim_pool, axis, size));
        }
    }
    return shape_equal(&sizes, &reduce->access->reduction_extents) ? variables
                                                                   : reduce->access->reduction_vars;
}

static void add_operand_groups(struct fuser *f, struct group_builder *consumer,
                               struct node *contraction) {
    consumer->group.contraction = contraction;
    consumer->group.operand_groups =
        NEW_ARRAY(f->graph->arena, struct fusion_group *, contraction->operand_count);
    for (int i = 0; i < contraction->operand_count; i++) {
        struct group_builder *operand =
            create_group(f, contraction->operands[i], consumer->kernel_root_id, consumer->block);
        operand->is_operand = true;
        consumer->group.operand_groups[i] = &operand->group;
        struct use use = make_identity_use(f, operand);
        use.needs_memory = i >= ATTENTION_BIAS || (i == 1 && contraction->algorithm->pack_operand);
        add_use(f, contraction->operands[i], use);
    }
}

/// Marks `use` as a copy if `node` is a root that only copies operand `input_index`.
static void mark_copy_use(const struct fuser *f, const struct node *node, int input_index,
                          struct use *use) {
    if (node != use->consumer->group.root || use->consumer->is_operand)
        return;
    use->input_index = input_index;
    if (node->kind == NODE_CONCAT) {
        use->is_copy = true;
        use->index_in_root =
            shape_make_identity_index(f->graph->dim_pool, &node->operands[input_index]->shape);
        dim *axis_index = &use->index_in_root.dims[node->axis];
        *axis_index = dim_add(*axis_index, concat_get_input_offset(node, input_index));
    } else if (node->kind == NODE_VIEW) {
        use->is_copy = node->access->is_invertible;
        use->index_in_root = node->access->inverse;
    }
}

static void add_operand_uses(struct fuser *f, const struct fusion_candidate *candidate,
                             double evaluation_count) {
    const struct node *node = candidate->node;
    for (int i = 0; i < node->operand_count; i++) {
        const struct node *operand = node->operands[i];
        struct use use = {
            .consumer = candidate->use->consumer,
            .is_partial = candidate->use->is_partial || node->kind == NODE_CONCAT,
            .index = node_get_operand_index(node, &f->schedule->node_schedules[node->id], i),
            .read_count = evaluation_count * node_estimate_reduction_size(node)};
        if (node->kind == NODE_CONCAT)
            use.read_count *=
                estimate_element_count(operand) / fmax(estimate_element_count(node), 1);
        // Broadcast gather indices are checked once and stored, then loaded as scalars.
        bool is_broadcast =
            estimate_element_count(node_get_source(operand)) < estimate_element_count(node);
        use.needs_memory =
            node_is_opaque(node) || (node->kind == NODE_GATHER && (i == 0 || is_broadcast));
        mark_copy_use(f, node, i, &use);
        add_use(f, operand, use);
    }
}

static void add_to_group(struct fuser *f, const struct fusion_candidate *candidate) {
    struct group_builder *consumer = candidate->use->consumer;
    struct node *node = candidate->node;
    double evaluation_count = fuse_candidate(candidate);
    PUSH(f->graph->arena, consumer->group.nodes, node);

    struct node_schedule *node_schedule = &f->schedule->node_schedules[node->id];
    node_schedule->group = &consumer->group;
    node_schedule->index = candidate->use->index;
    node_schedule->is_stored = candidate->is_stored;
    if (node->kind == NODE_REDUCE)
        node_schedule->reduction_vars = choose_reduction_vars(f, &consumer->group, node);
    if (node_has_algorithm(node))
        add_operand_groups(f, consumer, node);
    else
        add_operand_uses(f, candidate, evaluation_count);
}

static struct fusion_candidate make_candidate(const struct fuser *f, struct node *node,
                                              const struct use *use, bool is_stored) {
    return (struct fusion_candidate){.graph = f->graph,
                                     .node = node,
                                     .producer_info = &f->producer_infos[node->id],
                                     .use = use,
                                     .is_stored = is_stored};
}

static const struct use *find_earliest_use(const struct fuser *f, const struct node *node) {
    const struct use *earliest = f->uses[node->id];
    for (const struct use *use = earliest; use; use = use->next)
        if (use->consumer->kernel_root_id < earliest->consumer->kernel_root_id)
            earliest = use;
    return earliest;
}

/// Returns the highest kernel root id at which `node` can read its operands before one is updated
/// in place.
static int get_read_deadline(const struct fuser *f, const struct node *node) {
    int64_t deadline = INT32_MAX;
    for (int i = 0; i < node->operand_count; i++)
        if (f->updated_by[node_get_source(node->operands[i])->id])
            deadline = min_i64(deadline, f->updated_by[node_get_source(node->operands[i])->id]);
    return (int)deadline;
}

/// Fuses `node` into its earliest consumer and returns NULL, or returns the rejection reason.
static const char *try_fuse_into_consumer(struct fuser *f, struct node *node) {
    const struct use *earliest = find_earliest_use(f, node);
    if (!earliest)
        return "it is a program output";
    if (node->kind == NODE_VIEW)
        return "it is a view that must be materialised";
    if (node_is_append_copy(node))
        return "it writes one part of an output that extends an input";
    if (node_is_opaque(node))
        return node->kind == NODE_CALL
                   ? scratch_format("it calls the builtin kernel %s", node->builtin_kernel->name)
                   : "it is a control flow or check node";
    if (!f->options.enable_fusion)
        return "fusion is disabled";
    if (earliest->consumer->block != node->block)
        return scratch_format(
            "it is in block %d, but its consumer is in block %d, a loop or a branch", node->block,
            earliest->consumer->block);
    if (earliest->consumer->kernel_root_id > get_read_deadline(f, node))
        return scratch_format("n%d updates its operand in place before the consumer runs",
                              get_read_deadline(f, node));
    struct use merged = *earliest;
    bool is_stored = f->is_output[node->id];
    for (const struct use *use = f->uses[node->id]; use; use = use->next) {
        if (use->consumer->kernel_root_id != merged.consumer->kernel_root_id) {
            is_stored = true;
        } else if (use->consumer != merged.consumer || !shape_equal(&use->index, &merged.index)) {
            return "its consumer reads it at more than one index";
        } else {
            merged.is_partial &= use->is_partial;
            merged.needs_memory |= use->needs_memory;
            merged.read_count = fmax(merged.read_count, use->read_count);
        }
    }
    if (is_stored && merged.is_copy && !f->is_output[node->id] && !f->needs_contiguous[node->id] &&
        f->options.enable_aliasing && node_is_reshape(f->graph, merged.consumer->group.root))
        return "it is stored in the buffer of its reshaped copy";
    struct fusion_candidate candidate = make_candidate(f, node, &merged, is_stored);
    const char *reason = get_rejection_reason(&candidate);
    if (!reason)
        add_to_group(f, &candidate);
    return reason;
}

/// Returns the kernel that may compute `node` beside its root: for a reduction, one with the same
/// loops over the same operand, as a minimum has with a maximum.
static struct group_builder *find_sibling(const struct fuser *f, const struct node *node) {
    enum { MAX_SEARCHED_USES = 8 };
    if (node->kind == NODE_ELEMENTWISE)
        return f->component_kernels[f->producer_infos[node->id].component];
    const struct use *use = node->kind == NODE_REDUCE ? f->uses[node->operands[0]->id] : NULL;
    for (int i = 0; use && i < MAX_SEARCHED_USES; use = use->next, i++) {
        const struct node *root = use->consumer->group.root;
        if (root->kind == NODE_REDUCE && root->operands[0] == node->operands[0] &&
            shape_equal(&root->shape, &node->shape) &&
            shape_equal(&root->access->index[0], &node->access->index[0]) &&
            shape_equal(&root->access->reduction_extents, &node->access->reduction_extents))
            return use->consumer;
    }
    return NULL;
}

/// Horizontal fusion: tries to add `node` to a kernel that shares operands with it and runs before
/// its first use.
static bool try_fuse_into_sibling(struct fuser *f, struct node *node) {
    struct group_builder *sibling = find_sibling(f, node);
    const struct use *earliest = find_earliest_use(f, node);
    if (!f->options.enable_fusion || !sibling || node_is_append_copy(node) ||
        sibling->block != node->block || sibling->kernel_root_id > get_read_deadline(f, node) ||
        (earliest && earliest->consumer->kernel_root_id <= sibling->kernel_root_id))
        return false;
    struct use use = make_identity_use(f, sibling);
    struct fusion_candidate candidate = make_candidate(f, node, &use, true);
    if (get_rejection_reason(&candidate))
        return false;
    add_to_group(f, &candidate);
    return true;
}

static void create_kernel(struct fuser *f, struct node *root, const char *reason) {
    struct group_builder *kernel = create_group(f, root, root->id, root->block);
    struct use use = make_identity_use(f, kernel);
    struct fusion_candidate candidate = make_candidate(f, root, &use, true);
    add_to_group(f, &candidate);
    f->schedule->node_schedules[root->id].rejection_reason =
        arena_copy_string(f->graph->arena, reason);
    PUSH(f->scratch, f->kernels, &kernel->group);
    if (root->kind == NODE_ELEMENTWISE && !node_is_append_copy(root))
        f->component_kernels[f->producer_infos[root->id].component] = kernel;
}

// ---- Traversal

/// Returns whether `view` is used after its source is updated in place. Copying the view is then
/// cheaper than copying the source.
static bool outlives_source(const struct fuser *f, const struct node *view) {
    for (const struct use *use = f->uses[view->id]; use; use = use->next)
        if (use->consumer->kernel_root_id > get_read_deadline(f, view))
            return true;
    return false;
}

/// Returns whether `node` is a call that may overwrite operand 0: a value in a loop or a branch, or
/// an input that the caller binds to the call's result.
static bool may_update_in_place(const struct fuser *f, const struct node *node) {
    if (node->kind != NODE_CALL || !node->builtin_kernel->updates_in_place)
        return false;
    return node->block != TOP_BLOCK || f->is_output[node->id] || f->updated_by[node->id];
}

static void schedule_node(struct fuser *f, struct node *node) {
    bool is_live = f->uses[node->id] || f->is_output[node->id] || node_is_effect(node);
    if (!is_live || node_is_precomputed(node) || node->kind == NODE_INDEX)
        return;
    for (int i = 0; i < node->operand_count; i++)
        if (node_is_opaque(node) ||
            (node->kind == NODE_VIEW && node->operands[i]->kind == NODE_VIEW))
            f->needs_contiguous[node->operands[i]->id] = true;
    if (may_update_in_place(f, node))
        f->updated_by[node->operands[0]->id] = node->id;
    if (node->kind == NODE_VIEW && !f->is_output[node->id] && !f->needs_contiguous[node->id] &&
        !outlives_source(f, node)) {
        forward_view_uses(f, node);
        return;
    }
    const char *reason = try_fuse_into_consumer(f, node);
    if (reason && !try_fuse_into_sibling(f, node))
        create_kernel(f, node, reason);
    if (f->options.enable_aliasing && !f->is_output[node->id] && !f->needs_contiguous[node->id])
        alias_output_buffer(f->schedule, node, f->uses[node->id]);
}

static bool has_work(const struct schedule *schedule, const struct fusion_group *group) {
    for (int i = 0; i < group->root->operand_count; i++)
        if (!schedule_is_in_place(schedule, group->root, i))
            return shape_count_elements(&group->root->shape) != 0 || group->has_reduction;
    return group->root->operand_count == 0;
}

struct schedule *schedule_create(struct graph *graph, struct fusion_options options) {
    int count = graph->nodes.count;
    struct arena *scratch = arena_create_child(get_scratch_arena());
    struct schedule *schedule = NEW(graph->arena, struct schedule);
    schedule->graph = graph;
    schedule->node_schedules = NEW_ARRAY(graph->arena, struct node_schedule, count);
    struct fuser f = {.graph = graph,
                      .schedule = schedule,
                      .options = options,
                      .scratch = scratch,
                      .producer_infos = analyze_producers(graph, scratch),
                      .uses = NEW_ARRAY(scratch, struct use *, count),
                      .is_output = NEW_ARRAY(scratch, bool, count),
                      .needs_contiguous = NEW_ARRAY(scratch, bool, count),
                      .component_kernels = NEW_ARRAY(scratch, struct group_builder *, count),
                      .updated_by = NEW_ARRAY(scratch, int, count)};
    FOR_EACH (output, graph->outputs)
        f.is_output[(*output)->id] = true;
    schedule_add_capacities(schedule);

    for (int id = count - 1; id >= 0; id--) {
        fail_if_interrupted();
        schedule_node(&f, graph->nodes.items[id]);
    }

    for (int i = f.kernels.count - 1; i >= 0; i--)
        if (has_work(schedule, f.kernels.items[i]))
            PUSH(graph->arena, schedule->kernels, f.kernels.items[i]);
    if (options.enable_aliasing)
        schedule_delay_updates(schedule);

    arena_clear(scratch);
    return schedule;
}
