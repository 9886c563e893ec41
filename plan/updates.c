#include "plan/updates.h"

#include "hlir/in_place.h"

/// Returns the dispatch that first writes `buffer`, or NULL if the buffer has no fixed address or
/// no dispatch writes it.
static struct dispatch *get_producer(const struct plan *plan, int buffer) {
    const struct buffer *written = &plan->buffers.items[buffer];
    if (written->first_use < 0 || buffer_is_dynamically_allocated(written))
        return NULL;
    const struct command *command = &plan->commands.items[written->first_use];
    return command->kind == COMMAND_DISPATCH ? &plan->dispatches.items[command->target_index]
                                             : NULL;
}

static void add_update(struct plan *plan, int input, int output, const struct dispatch *dispatch,
                       bool is_copy) {
    PUSH(
        plan->graph->arena, plan->in_place_updates,
        (struct in_place_update){input, output, (int)(dispatch - plan->dispatches.items), is_copy});
}

// ---- Copies

/// Returns the input that `dispatch` copies to the same indices of `output`, if that is all that it
/// does. Otherwise returns NO_BUFFER.
static int find_copied_input(const struct plan *plan, const struct dispatch *dispatch, int output) {
    const struct fusion_group *group = dispatch->kernel->group;
    const struct node *root = group->root, *output_node = plan->buffers.items[output].node;
    if (group->nodes.count != 1 || root->kind != NODE_ELEMENTWISE || root->op != ELEMENTWISE_COPY ||
        root->operands[0]->kind != NODE_INPUT)
        return NO_BUFFER;
    bool is_prefix =
        schedule_get_capacity(plan->schedule, output_node) && output_node->operands[0] == root;
    return root == output_node || is_prefix ? root->operands[0]->input_index : NO_BUFFER;
}

// ---- Overwrites

/// Returns whether `source` has `kind`, and the producer of `result` can overwrite it.
static bool can_overwrite(const struct plan *plan, int source, enum buffer_kind kind, int result) {
    const struct dispatch *dispatch = get_producer(plan, result);
    const struct buffer *buffers = plan->buffers.items;
    // A kernel whose index check fails is run again, to find the index.
    return source != NO_BUFFER && buffers[source].kind == kind &&
           buffers[source].last_use == dispatch->command_index && !dispatch->kernel->checks.count &&
           group_can_overwrite(plan->schedule, dispatch->kernel->group, buffers[source].node,
                               buffers[result].node);
}

/// Returns a temporary that the producer of `result` can overwrite, or NO_BUFFER. One between two
/// generated kernels is left to tile pipelines, which may not materialise it at all.
static int find_intermediate(const struct plan *plan, int result) {
    const struct dispatch *dispatch = get_producer(plan, result);
    for (int i = 0; i < dispatch->kernel->arguments.count; i++) {
        int source = dispatch->buffers[i];
        if (can_overwrite(plan, source, BUFFER_TEMPORARY, result) && get_producer(plan, source) &&
            (dispatch->kernel->builtin_function ||
             get_producer(plan, source)->kernel->builtin_function))
            return source;
    }
    return NO_BUFFER;
}

static bool overwrites_any_input(const struct plan *plan, int result) {
    const struct dispatch *dispatch = get_producer(plan, result);
    for (int i = 0; i < dispatch->kernel->arguments.count; i++)
        if (can_overwrite(plan, dispatch->buffers[i], BUFFER_INPUT, result))
            return true;
    return false;
}

/// Follows the chain of overwrites back from `output`, as for scatter(scatter(x)). Returns its
/// earliest buffer that can overwrite an input, or `output` if none can.
static int find_chain_start(const struct plan *plan, int output) {
    int start = output;
    for (int buffer = output; (buffer = find_intermediate(plan, buffer)) != NO_BUFFER;)
        if (overwrites_any_input(plan, buffer))
            start = buffer;
    return start;
}

static void add_overwrites(struct plan *plan, int output) {
    int start = find_chain_start(plan, output);
    for (int buffer = output; buffer != start;) {
        get_producer(plan, buffer)->tileable_axis_count = 0; // A pipeline may compute a row twice.
        buffer = find_intermediate(plan, buffer);
        plan->buffers.items[buffer].kind = BUFFER_IN_OUTPUT;
        plan->buffers.items[buffer].output = output;
    }
    const struct dispatch *dispatch = get_producer(plan, start);
    for (int i = 0; i < dispatch->kernel->arguments.count; i++)
        if (can_overwrite(plan, dispatch->buffers[i], BUFFER_INPUT, start))
            add_update(plan, dispatch->buffers[i], output, dispatch, false);
    plan->buffers.items[output].first_use = dispatch->command_index;
}

void find_in_place_updates(struct plan *plan) {
    for (int output = plan->graph->inputs.count; output < plan_get_io_count(plan); output++) {
        struct dispatch *dispatch = get_producer(plan, output);
        if (!dispatch)
            continue;
        int copied_input = find_copied_input(plan, dispatch, output);
        if (copied_input == NO_BUFFER) {
            add_overwrites(plan, output);
        } else {
            add_update(plan, copied_input, output, dispatch, true);
            dispatch->tileable_axis_count = 0; // A stage of a pipeline cannot be skipped.
        }
    }
}
