// Executes a plan that has control flow or data-dependent sizes.
#include "base/clock.h"
#include "base/error.h"
#include "base/integer.h"
#include "runtime/context.h"
#include "runtime/profile.h"

#include <string.h>

// ---- Memory

/// Evaluates the size of buffer `index` and allocates it, preserving its first `preserved_bytes`.
static void allocate_dynamic_buffer(struct context *context, int index, int64_t preserved_bytes) {
    const struct buffer *buffer = &context->plan->buffers.items[index];
    int64_t bytes = context->layout.sizes[index] = dim_evaluate(&context->bindings, buffer->bytes);
    check_tensor_byte_limit(bytes);
    if (buffer->kind == BUFFER_OUTPUT) {
        context_require_memory(context, 0);
        growable_buffer_reserve(&context->io_bindings[index].owned_buffer, bytes);
        return;
    }
    int64_t limit =
        context->memory_limit == INT64_MAX
            ? INT64_MAX
            : context->memory_limit - context_get_bytes(context) + context->pool.total_bytes;
    if (!pool_allocate(&context->pool, index, bytes, preserved_bytes, limit))
        context_require_memory(context, bytes);
}

static void execute_move(struct context *context, const struct command *command) {
    const struct buffer *buffers = context->plan->buffers.items;
    const struct node *source = buffers[command->source].node,
                      *destination = buffers[command->destination].node;
    for (index_var_set axes = destination->dynamic_axes; axes; axes &= axes - 1) {
        int axis = get_lowest_index_var(axes);
        dim_bind(&context->bindings, destination->shape.dims[axis],
                 dim_evaluate(&context->bindings, source->shape.dims[axis]));
    }
    if (command->transfers_ownership)
        pool_transfer(&context->pool, command->source, command->destination);
    allocate_dynamic_buffer(context, command->destination, 0);
    if (!command->transfers_ownership && context->layout.sizes[command->destination] > 0)
        memcpy(context_get_buffer_data(context, command->destination),
               context_get_buffer_data(context, command->source),
               context->layout.sizes[command->destination]);
}

// ---- Launches

static void bind_dynamic_buffers(struct context *context, const struct command *command) {
    const struct plan *plan = context->plan;
    const struct dispatch *dispatch = &plan->dispatches.items[command->target_index];
    if (command->transfers_ownership) {
        pool_transfer(&context->pool, command->source, command->destination);
        allocate_dynamic_buffer(context, command->destination,
                                context->layout.sizes[command->source]);
    }
    for (int i = 0; i < dispatch->kernel->arguments.count; i++) {
        int index = command->transfers_ownership && dispatch->buffers[i] == command->source
                        ? command->destination
                        : dispatch->buffers[i];
        if (index == NO_BUFFER || !buffer_is_dynamically_allocated(&plan->buffers.items[index]))
            continue;
        if (plan->buffers.items[index].first_use == command - plan->commands.items)
            allocate_dynamic_buffer(context, index, 0);
        context->launches[command->target_index].arguments[i] =
            (intptr_t)context_get_buffer_data(context, index);
    }
}

/// Configures a launch with data-dependent sizes, unless no symbol has changed since it last was.
static void update_launch(struct context *context, int dispatch_index) {
    struct dispatch_state *state = &context->dispatch_states[dispatch_index];
    if (state->configured_generation == context->bindings.memo_generation)
        return;
    int64_t scratch_bytes = context->scratch_bytes;
    int thread_count = context->max_thread_count;
    context_configure_launch(context, dispatch_index);
    if (context->scratch_bytes != scratch_bytes || context->max_thread_count != thread_count)
        context_reserve_scratch(context);
    state->configured_generation = context->bindings.memo_generation;
}

static void execute_dispatch(struct context *context, const struct command *command,
                             kiln_kernel_profile *profile) {
    const struct dispatch *dispatch = &context->plan->dispatches.items[command->target_index];
    if (dispatch->has_data_dependent_sizes)
        update_launch(context, command->target_index);
    if (dispatch->has_dynamic_buffers)
        bind_dynamic_buffers(context, command);

    int64_t start = profile ? get_monotonic_nanoseconds() : 0;
    if (context_launch(context, command->target_index) != KILN_OK)
        rethrow_error();
    if (profile)
        profile_record_launch(context, command->target_index, start, profile);
}

// ---- Commands

static void bind_size(struct context *context, const struct command *command) {
    // Equivalent to any larger size, and small enough for arithmetic not to overflow.
    const int64_t max_magnitude = (int64_t)1 << 48;
    const struct node *node = command->node;
    scalar value =
        scalar_load(node->operands[0]->dtype, context_get_buffer_data(context, command->source),
                    node->element_index);
    dim_bind(&context->bindings, node->index_expression,
             clamp_i64(value.integer, -max_magnitude, max_magnitude));
}

/// Executes command `index`, and returns the index of the next command.
static int execute_command(struct context *context, int index, kiln_kernel_profile *profile) {
    const struct command *command = &context->plan->commands.items[index];
    const struct node *node = command->node;
    switch (command->kind) {
    case COMMAND_DISPATCH: execute_dispatch(context, command, profile); break;
    case COMMAND_MOVE: execute_move(context, command); break;
    case COMMAND_BRANCH_IF_FALSE:
        return *(const uint8_t *)context_get_buffer_data(context, command->source)
                   ? index + 1
                   : command->target_index;
    case COMMAND_JUMP: return command->target_index;
    case COMMAND_JOIN: break;
    case COMMAND_BIND_SIZE: bind_size(context, command); break;
    case COMMAND_CHECK:
        context_check_sizes(context, &(struct check){.relation = node->relation,
                                                     .a = node->sizes.dims[0],
                                                     .b = node->sizes.dims[1],
                                                     .instruction_index = node->instruction_index,
                                                     .message = node->message});
        break;
    }
    return index + 1;
}

void context_interpret(struct context *context, kiln_kernel_profile *profile) {
    const struct plan *plan = context->plan;
    context->has_results = false;
    for (int buffer = 0; buffer < context->pool.buffer_count; buffer++) {
        pool_release(&context->pool, buffer);
        if (plan->buffers.items[buffer].kind == BUFFER_OUTPUT &&
            buffer_is_dynamically_allocated(&plan->buffers.items[buffer]))
            context->layout.sizes[buffer] = 0;
    }
    for (int index = 0; index < plan->commands.count;) {
        // Launches poll too, but a loop need not have any.
        if ((index == 0 || plan->commands.items[index].kind == COMMAND_JUMP) &&
            cancellation_poll(&context->launcher.cancellation))
            fail_as_cancelled();
        int dead_buffer = plan->commands.items[index].first_dead_buffer;
        index = execute_command(context, index, profile);
        for (; dead_buffer != NO_BUFFER;
             dead_buffer = plan->buffers.items[dead_buffer].next_dead_buffer)
            if (plan->buffers.items[dead_buffer].kind == BUFFER_POOLED)
                pool_release(&context->pool, dead_buffer);
    }
    for (int i = plan->graph->inputs.count; i < plan_get_io_count(plan); i++)
        context->io_bindings[i].shape =
            shape_evaluate(&context->bindings, &plan->buffers.items[i].node->shape);
    context->has_results = true;
}
