#include "plan/plan.h"

#include "base/cancellation.h"
#include "hlir/call.h"
#include "jit/codegen/contraction/algorithms.h"
#include "plan/dependencies.h"
#include "plan/shared_launches.h"
#include "plan/size_symbols.h"
#include "plan/updates.h"

bool dispatch_uses_buffer(const struct dispatch *dispatch, int buffer) {
    for (int i = 0; i < dispatch->kernel->arguments.count; i++)
        if (dispatch->buffers[i] == buffer)
            return true;
    return false;
}

bool dispatch_writes_buffer(const struct dispatch *dispatch, int buffer) {
    FOR_EACH (store, dispatch->stores)
        if (store->buffer == buffer)
            return true;
    return dispatch->kernel->builtin_function && dispatch->buffers[0] == buffer;
}

/// The fusion groups and the control flow values of one block.
struct block_contents {
    LIST(struct fusion_group *) groups;
    node_list loop_carried, results;
};

struct planner {
    struct plan *plan;
    struct block_contents *blocks;
    int scheduled_node_count; ///< Later nodes are packed weights.
    struct table buffers;     ///< Maps a node id to its buffer index.
};

// ---- Buffers

static int add_buffer(struct planner *p, struct node *node, enum buffer_kind kind) {
    int buffer_index = p->plan->buffers.count;
    PUSH(p->plan->graph->arena, p->plan->buffers,
         (struct buffer){.kind = kind,
                         .node = node,
                         .bytes = node_count_bytes(node),
                         .first_use = -1,
                         .last_use = -1,
                         .in_place_source = NO_BUFFER,
                         .has_data_dependent_size = shape_get_block(&node->shape) != 0});
    *table_find_or_insert(&p->buffers, get_scratch_arena(), &node->id, sizeof node->id) =
        arena_copy(get_scratch_arena(), &buffer_index, sizeof buffer_index);
    return buffer_index;
}

static enum buffer_kind choose_buffer_kind(const struct planner *p, const struct node *node) {
    if (node_is_effect(node) || shape_get_block(&node->shape))
        return BUFFER_POOLED;
    bool is_computed =
        node->id < p->scheduled_node_count && p->plan->schedule->node_schedules[node->id].is_stored;
    // A block may exist to avoid a large allocation, so allocate only when it executes.
    bool may_be_skipped = node->block != TOP_BLOCK && !shape_is_constant(&node->shape);
    return !is_computed ? BUFFER_WEIGHT : may_be_skipped ? BUFFER_POOLED : BUFFER_TEMPORARY;
}

/// Returns the buffer index of `node`, and records a use by the next command.
static int use_buffer(struct planner *p, struct node *node) {
    const int *existing_index = table_find(&p->buffers, &node->id, sizeof node->id);
    int buffer_index =
        existing_index ? *existing_index : add_buffer(p, node, choose_buffer_kind(p, node));
    struct buffer *buffer = &p->plan->buffers.items[buffer_index];
    buffer->last_use = p->plan->commands.count;
    buffer->first_use = buffer->first_use < 0 ? buffer->last_use : buffer->first_use;
    return buffer_index;
}

/// Extends to the latest command the lifetime of each buffer that is defined before the loop at
/// `start` and read in it, since every iteration needs that buffer.
static void extend_lifetimes_over_loop(struct plan *plan, int start) {
    FOR_EACH (buffer, plan->buffers)
        if (buffer->last_use >= start &&
            (buffer->first_use < start || buffer->kind == BUFFER_INPUT))
            buffer->last_use = plan->commands.count - 1;
}

// ---- Commands

static int add_command(struct planner *p, struct command command) {
    command.first_dead_buffer = NO_BUFFER;
    PUSH(p->plan->graph->arena, p->plan->commands, command);
    return p->plan->commands.count - 1;
}

/// A call's arguments are its result and then its operands. The first operand, which it updates,
/// must not alias any other operand.
static bool can_update_in_place(const struct dispatch *dispatch) {
    const struct node *root = dispatch->kernel->group->root;
    bool is_in_place = root->kind == NODE_CALL && root->builtin_kernel->updates_in_place &&
                       root->block != TOP_BLOCK;
    for (int i = 2; is_in_place && i < dispatch->kernel->arguments.count; i++)
        is_in_place = dispatch->buffers[i] != dispatch->buffers[1];
    return is_in_place;
}

static struct kernel *generate_kernel(struct plan *plan, const struct fusion_group *group) {
    if (!group->contraction)
        return kernel_generate(plan->schedule, group, NULL, plan->target, &plan->microkernels);
    struct contraction_descriptor descriptor =
        contraction_describe(plan->schedule->graph, group->contraction);
    int node_count = plan->graph->nodes.count;
    struct kernel *kernel =
        kernel_generate(plan->schedule, group, &descriptor, plan->target, &plan->microkernels);
    INVARIANT(plan->graph->nodes.count == node_count);
    return kernel;
}

static void add_dispatch(struct planner *p, const struct fusion_group *group) {
    struct plan *plan = p->plan;
    fail_if_interrupted();
    struct dispatch dispatch = {generate_kernel(plan, group),
                                .command_index = plan->commands.count};
    dispatch.ops = format_ops(plan->instructions, group, plan->graph->arena);
    dispatch.accesses = traffic_analyze(plan->schedule, group);
    dispatch.buffers = NEW_ARRAY(plan->graph->arena, int, dispatch.kernel->arguments.count);
    for (int i = 0; i < dispatch.kernel->arguments.count; i++) {
        struct node *node = dispatch.kernel->arguments.items[i].buffer;
        dispatch.buffers[i] = node ? use_buffer(p, node) : NO_BUFFER;
        if (node)
            PUSH(plan->graph->arena, dispatch.buffer_arguments,
                 (struct buffer_argument){
                     i, dispatch.buffers[i],
                     argument_adds_traffic(&dispatch.kernel->arguments.items[i])});
    }
    bool is_in_place = can_update_in_place(&dispatch);
    add_command(p, (struct command){COMMAND_DISPATCH, .target_index = plan->dispatches.count,
                                    .source = is_in_place ? dispatch.buffers[1] : NO_BUFFER,
                                    .destination = is_in_place ? dispatch.buffers[0] : NO_BUFFER});
    PUSH(plan->graph->arena, plan->dispatches, dispatch);
}

static void add_moves(struct planner *p, struct node *const *sources, node_list destinations) {
    for (int i = 0; i < destinations.count; i++) {
        int source = use_buffer(p, sources[i]);
        add_command(p, (struct command){COMMAND_MOVE, .source = source,
                                        .destination = use_buffer(p, destinations.items[i])});
    }
}

static void add_block(struct planner *p, int block);

/// Sets the target of the jump or branch at index `jump` to the next command.
static void patch_jump(struct planner *p, int jump) {
    p->plan->commands.items[jump].target_index = p->plan->commands.count;
}

static void add_if(struct planner *p, const struct node *node) {
    node_list results = p->blocks[node->block_id].results;
    int branch = add_command(
        p, (struct command){COMMAND_BRANCH_IF_FALSE, .source = use_buffer(p, node->operands[0])});
    add_block(p, node->block_id);
    add_moves(p, node->operands + 1, results);
    int jump =
        add_command(p, (struct command){COMMAND_JUMP, .source = NO_BUFFER, .branch_index = branch});
    patch_jump(p, branch);
    add_block(p, p->plan->graph->blocks.items[node->block_id].other_branch);
    add_moves(p, node->operands + 1 + results.count, results);
    patch_jump(p, jump);
    add_command(p, (struct command){COMMAND_JOIN, .source = NO_BUFFER});
}

/// Loop-carried values go through the result buffers between iterations, so that an iteration can
/// permute them.
static void add_while(struct planner *p, const struct node *node) {
    const struct block_contents *body = &p->blocks[node->block_id];
    add_moves(p, node->operands, body->results);
    int entry_branch =
        add_command(p, (struct command){COMMAND_BRANCH_IF_FALSE,
                                        .source = use_buffer(p, body->results.items[0])});
    add_block(p, p->plan->graph->blocks.items[node->block_id].parent);
    int branch = add_command(p, (struct command){COMMAND_BRANCH_IF_FALSE,
                                                 .source = use_buffer(p, body->results.items[0])});
    add_moves(p, body->results.items + 1, body->loop_carried);
    add_block(p, node->block_id);
    add_moves(p, node->operands + body->results.count, body->results);
    add_command(p, (struct command){COMMAND_JUMP, .target_index = branch, .source = NO_BUFFER,
                                    .branch_index = branch});
    patch_jump(p, entry_branch);
    patch_jump(p, branch);
    add_command(p, (struct command){COMMAND_JOIN, .source = NO_BUFFER});
    extend_lifetimes_over_loop(p->plan, branch);
}

static void add_block(struct planner *p, int block) {
    FOR_EACH (group, p->blocks[block].groups) {
        const struct node *root = (*group)->root;
        switch (root->kind) {
        case NODE_IF: add_if(p, root); break;
        case NODE_WHILE: add_while(p, root); break;
        case NODE_CHECK:
            add_command(p, (struct command){COMMAND_CHECK, .source = NO_BUFFER, .node = root});
            break;
        case NODE_SIZE:
            add_command(p,
                        (struct command){COMMAND_BIND_SIZE,
                                         .source = use_buffer(p, root->operands[0]), .node = root});
            break;
        default: add_dispatch(p, *group);
        }
    }
}

// ---- Ownership transfer

static bool reads_buffer(const struct plan *plan, const struct command *command, int buffer) {
    return command->source == buffer ||
           (command->kind == COMMAND_DISPATCH &&
            dispatch_uses_buffer(&plan->dispatches.items[command->target_index], buffer));
}

/// Whether any command that executes after command `start` reads the current contents of `buffer`.
static bool is_read_after(const struct plan *plan, int buffer, int start) {
    for (int index = start + 1; index <= plan->buffers.items[buffer].last_use; index++) {
        const struct command *command = &plan->commands.items[index];
        bool is_enclosing_jump = command->kind == COMMAND_JUMP && command->branch_index < start;
        if (reads_buffer(plan, command, buffer))
            return true;
        if (command->kind == COMMAND_MOVE && command->destination == buffer)
            return false;
        if (is_enclosing_jump && command->target_index > index) // Skip the else branch.
            index = command->target_index - 1;
        else if (is_enclosing_jump && plan->buffers.items[buffer].first_use < command->branch_index)
            return true;
    }
    return false;
}

static void mark_ownership_transfers(struct plan *plan) {
    for (int index = 0; index < plan->commands.count; index++) {
        struct command *command = &plan->commands.items[index];
        if ((command->kind != COMMAND_DISPATCH && command->kind != COMMAND_MOVE) ||
            command->source == NO_BUFFER)
            continue;
        struct buffer *source = &plan->buffers.items[command->source],
                      *destination = &plan->buffers.items[command->destination];
        command->transfers_ownership = source->kind >= BUFFER_TEMPORARY &&
                                       destination->kind >= BUFFER_TEMPORARY &&
                                       !is_read_after(plan, command->source, index);
        if (command->transfers_ownership)
            source->kind = destination->kind = BUFFER_POOLED;
    }
}

// ---- The whole plan

static bool has_data_dependent_sizes(const struct kernel *kernel) {
    bool is_data_dependent =
        dim_get_block(kernel->scratch_bytes) || dim_get_block(kernel->tiling.element_work);
    for (int i = 0; i < kernel->tiling.rank; i++)
        is_data_dependent |= dim_get_block(kernel->tiling.axes[i].extent) ||
                             dim_get_block(kernel->tiling.axes[i].size);
    FOR_EACH (argument, kernel->arguments)
        is_data_dependent |= dim_get_block(argument->size) != 0;
    return is_data_dependent;
}

static void mark_data_dependent_dispatches(struct plan *plan) {
    plan->is_straight_line = plan->commands.count == plan->dispatches.count;
    FOR_EACH (dispatch, plan->dispatches) {
        dispatch->has_data_dependent_sizes = has_data_dependent_sizes(dispatch->kernel);
        for (int i = 0; i < dispatch->kernel->arguments.count; i++)
            dispatch->has_dynamic_buffers |=
                dispatch->buffers[i] != NO_BUFFER &&
                buffer_is_dynamically_allocated(&plan->buffers.items[dispatch->buffers[i]]);
    }
}

static void build_dead_buffer_lists(struct plan *plan) {
    for (int i = plan_get_io_count(plan); i < plan->buffers.count; i++) {
        struct command *last_command = &plan->commands.items[plan->buffers.items[i].last_use];
        plan->buffers.items[i].next_dead_buffer = last_command->first_dead_buffer;
        last_command->first_dead_buffer = i;
    }
}

/// Evaluates every size once, and fails on any symbol that no input binds.
static void require_bound_symbols(const struct plan *plan) {
    struct bindings bindings = bindings_create(get_scratch_arena(), plan->graph->dim_pool);
    FOR_EACH (input, plan->graph->inputs)
        for (int axis = 0; axis < (*input)->shape.rank; axis++)
            if (dim_has_kind((*input)->shape.dims[axis], DIM_SYMBOL))
                dim_bind(&bindings, (*input)->shape.dims[axis], 1);
    volatile int instruction_index = NO_INSTRUCTION;
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        fail(kiln_last_status(), "%s: %s",
             get_instruction_label(plan->instructions, instruction_index), kiln_last_error());
    FOR_EACH (node, plan->graph->nodes) {
        instruction_index = (*node)->instruction_index;
        if ((*node)->kind == NODE_SIZE)
            dim_bind(&bindings, (*node)->index_expression, 1);
        FOR_EACH_INDEX_VAR (axis, (*node)->dynamic_axes)
            dim_bind(&bindings, (*node)->shape.dims[axis], 1);
        shape_evaluate(&bindings, &(*node)->shape);
        dim_evaluate(&bindings, (*node)->index_expression);
        if ((*node)->access)
            shape_evaluate(&bindings, &(*node)->access->index[0]);
    }
    error_scope_leave(&scope);
}

static void add_all_commands(struct plan *plan) {
    struct arena *arena = get_scratch_arena();
    struct planner p = {.plan = plan,
                        .blocks =
                            NEW_ARRAY(arena, struct block_contents, plan->graph->blocks.count),
                        .scheduled_node_count = plan->graph->nodes.count};
    FOR_EACH (group, plan->schedule->kernels)
        PUSH(arena, p.blocks[(*group)->root->block].groups, *group);
    FOR_EACH (node, plan->graph->nodes) {
        if ((*node)->kind == NODE_LOOP_CARRIED)
            PUSH(arena, p.blocks[(*node)->block].loop_carried, *node);
        else if ((*node)->kind == NODE_RESULT)
            PUSH(arena, p.blocks[(*node)->operands[0]->block_id].results, *node);
    }
    FOR_EACH (input, plan->graph->inputs)
        add_buffer(&p, *input, BUFFER_INPUT);
    FOR_EACH (output, plan->graph->outputs)
        add_buffer(&p, *output, BUFFER_OUTPUT);
    add_block(&p, TOP_BLOCK);
}

const struct plan *plan_create(const struct schedule *schedule, const struct target *target,
                               const struct instruction_names *instructions) {
    struct plan *plan = NEW(schedule->graph->arena, struct plan);
    *plan = (struct plan){target, schedule, schedule->graph, instructions};
    require_bound_symbols(plan);
    add_all_commands(plan);
    mark_ownership_transfers(plan);
    mark_data_dependent_dispatches(plan);
    analyze_dependencies(plan);
    find_in_place_updates(plan);
    find_size_symbols(plan);
    find_shared_launches(plan);
    build_dead_buffer_lists(plan);
    return plan;
}
