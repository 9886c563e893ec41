// Turns a context's bindings into a list of direct calls, through each `enum context_state`.
#include "base/integer.h"
#include "plan/size_symbols.h"
#include "runtime/context.h"

// ---- Sizes

/// A symbol takes its value from the first input that has it as a dimension.
static void bind_symbols(struct context *context) {
    const struct plan *plan = context->plan;
    bindings_clear(&context->bindings);
    for (int i = 0; i < plan->graph->inputs.count; i++) {
        const struct shape *declared = &plan->buffers.items[i].node->shape;
        REQUIRE(context->io_bindings[i].is_bound, "%s, %s, is not bound",
                signature_format_label(context->signature, i),
                tensor_type_format(plan->buffers.items[i].node->dtype, declared));
        for (int axis = 0; axis < declared->rank; axis++)
            if (dim_has_kind(declared->dims[axis], DIM_SYMBOL) &&
                !dim_is_bound(&context->bindings, declared->dims[axis]))
                dim_bind(&context->bindings, declared->dims[axis],
                         context->io_bindings[i].shape.dims[axis]);
    }
}

void context_check_sizes(struct context *context, const struct check *check) {
    int64_t a = dim_evaluate(&context->bindings, check->a);
    int64_t b = dim_evaluate(&context->bindings, check->b);
    REQUIRE(is_relation_satisfied(check->relation, a, b), "%s: %s",
            get_instruction_label(context->plan->instructions, check->instruction_index),
            format_check_failure(check->relation, check->message, a, b));
}

static void check_sizes(struct context *context) {
    const struct plan *plan = context->plan;
    for (int i = 0; i < plan->graph->inputs.count; i++) {
        const struct shape *declared = &plan->buffers.items[i].node->shape;
        struct shape expected = shape_evaluate(&context->bindings, declared);
        REQUIRE(shape_equal(&expected, &context->io_bindings[i].shape),
                "%s is %s, but must be %s, which evaluates to %s",
                signature_format_label(context->signature, i),
                shape_format(&context->io_bindings[i].shape), shape_format(declared),
                shape_format(&expected));
    }
    FOR_EACH (check, plan->graph->checks)
        context_check_sizes(context, check);
}

static void configure_launch(struct context *context, int dispatch_index) {
    const struct kernel *kernel = context->plan->dispatches.items[dispatch_index].kernel;
    struct launch *launch = &context->launches[dispatch_index];
    struct pipeline_stage *stage = &context->pipeline_stages[dispatch_index];
    struct task_plan tasks = tiling_choose(
        &kernel->tiling, &context->bindings, stage->pipeline ? 1 : context->launcher.thread_count,
        context->instance->cache_sizes.private_bytes, stage->pipeline ? &stage->max_region : NULL);
    launch->task_count = tasks.task_count;
    launch->thread_count = tasks.thread_count;
    launch->max_batch_size = tasks.max_batch_size;
    if (tasks.task_count == 0)
        return;
    kernel_evaluate_sizes(kernel, &context->bindings, launch->arguments);
    int64_t scratch_bytes = dim_evaluate(&context->bindings, kernel->scratch_bytes);
    if (stage->pipeline) {
        stage->sizes = tiling_evaluate_sizes(&kernel->tiling, &context->bindings);
        scratch_bytes += stage->pipeline->line_buffer_bytes;
    }
    context->dispatch_states[dispatch_index].scratch_bytes = scratch_bytes;
}

/// Configures a launch from that of its template, which must be configured.
static void copy_launch(struct context *context, int dispatch_index) {
    const struct dispatch *dispatches = context->plan->dispatches.items;
    int template_index = dispatches[dispatch_index].template_index;
    const struct launch *source = &context->launches[template_index];
    struct launch *launch = &context->launches[dispatch_index];
    launch->task_count = source->task_count;
    launch->thread_count = source->thread_count;
    launch->max_batch_size = source->max_batch_size;
    if (launch->task_count == 0)
        return;
    const argument_list *arguments = &dispatches[template_index].kernel->arguments;
    for (int i = 0; i < arguments->count; i++)
        if (arguments->items[i].kind == ARGUMENT_SIZE)
            launch->arguments[i] = source->arguments[i];
    FOR_EACH (argument, dispatches[dispatch_index].distinct_sizes)
        launch->arguments[argument->index] = dim_evaluate(&context->bindings, argument->size);
    context->dispatch_states[dispatch_index].scratch_bytes =
        context->dispatch_states[template_index].scratch_bytes;
}

void context_configure_launch(struct context *context, int dispatch_index) {
    const struct launch *launch = &context->launches[dispatch_index];
    struct dispatch_state *state = &context->dispatch_states[dispatch_index];
    const struct dispatch *dispatch = &context->plan->dispatches.items[dispatch_index];
    bool is_reusable =
        !context->pipeline_stages[dispatch_index].pipeline && !dispatch->has_data_dependent_sizes;
    state->is_configured &= is_reusable;
    if (!state->is_configured) {
        bool has_template =
            is_reusable && context->dispatch_states[dispatch->template_index].is_configured;
        (has_template ? copy_launch : configure_launch)(context, dispatch_index);
    }
    state->is_configured = is_reusable;
    if (launch->task_count == 0)
        return;
    context->max_thread_count = (int)max_i64(context->max_thread_count, launch->thread_count);
    context->scratch_bytes = max_i64(context->scratch_bytes, state->scratch_bytes);
}

/// Marks the launches that depend on a symbol whose value has changed as not configured.
static void invalidate_launches(struct context *context) {
    const struct plan *plan = context->plan;
    uint64_t changed_symbols = 0;
    for (int i = 0; i < plan->size_symbols.count; i++) {
        int64_t value = dim_evaluate(&context->bindings, plan->size_symbols.items[i]);
        changed_symbols |= value == context->symbol_values[i] ? 0 : get_size_symbol_bit(i);
        context->symbol_values[i] = value;
    }
    for (int i = 0; i < plan->dispatches.count; i++)
        if (plan->dispatches.items[i].symbol_mask & changed_symbols)
            context->dispatch_states[i].is_configured = false;
}

static void evaluate_buffer_size(struct context *context, int index) {
    const struct buffer *buffer = &context->plan->buffers.items[index];
    struct io_binding *output = buffer->kind == BUFFER_OUTPUT ? &context->io_bindings[index] : NULL;
    if (buffer_is_dynamically_allocated(buffer)) {
        context->layout.sizes[index] = 0;
        return;
    }
    context->layout.sizes[index] = dim_evaluate(&context->bindings, buffer->bytes);
    check_tensor_byte_limit(context->layout.sizes[index]);
    if (output)
        output->shape = shape_evaluate(&context->bindings, &buffer->node->shape);
}

static void evaluate_sizes(struct context *context) {
    const struct plan *plan = context->plan;
    bind_symbols(context);
    check_sizes(context);
    for (int i = 0; i < plan->buffers.count; i++)
        evaluate_buffer_size(context, i);
    context_evaluate_layouts(context);
    invalidate_launches(context);
    context->max_thread_count = 1;
    context->scratch_bytes = 0;
    memory_layout_reset(&context->layout, plan);
    choose_tile_pipelines(context);
    memory_layout_assign_offsets(&context->layout, plan);
    for (int dispatch_index = 0; dispatch_index < plan->dispatches.count; dispatch_index++)
        if (!plan->dispatches.items[dispatch_index].has_data_dependent_sizes)
            context_configure_launch(context, dispatch_index);
}

// ---- Arguments

/// Sets the functions and the arguments that no binding affects.
static void bind_code(struct context *context) {
    const struct plan *plan = context->plan;
    instance_load(context->instance);
    const struct cache_request *microkernels = context->instance->code + plan->dispatches.count;
    for (int index = 0; index < plan->dispatches.count; index++) {
        const struct kernel *kernel = plan->dispatches.items[index].kernel;
        struct launch *launch = &context->launches[index];
        launch->function = context->instance->code[index].function;
        for (int i = 0; i < kernel->arguments.count; i++) {
            const struct argument *argument = &kernel->arguments.items[i];
            if (argument->kind == ARGUMENT_LITERAL)
                launch->arguments[i] = argument->literal;
            else if (argument->kind == ARGUMENT_FUNCTION)
                launch->arguments[i] = (intptr_t)argument->function;
            else if (argument->kind == ARGUMENT_MICROKERNEL)
                launch->arguments[i] = (intptr_t)microkernels[argument->microkernel_index].function;
            else if (argument->kind == ARGUMENT_CANCELLATION)
                launch->arguments[i] = (intptr_t)&context->launcher.cancellation;
            else if (argument->kind == ARGUMENT_RANDOM_GENERATOR)
                launch->arguments[i] = (intptr_t)&context->generator;
        }
    }
    context->is_code_bound = true;
}

static void bind_arguments(struct context *context) {
    context_resolve_overlaps(context);
    if (!context->is_code_bound)
        bind_code(context);
    for (int index = 0; index < context->plan->dispatches.count; index++)
        FOR_EACH (argument, context->plan->dispatches.items[index].buffer_arguments)
            context->launches[index].arguments[argument->index] =
                (intptr_t)context_get_buffer_data(context, argument->buffer);
}

void context_prepare_to(struct context *context, enum context_state state) {
    static void (*const transitions[])(struct context *) = {[SIZES_EVALUATED] = evaluate_sizes,
                                                            [MEMORY_RESERVED] = context_reserve,
                                                            [ARGUMENTS_BOUND] = bind_arguments};
    for (; context->state < state; context->state++)
        transitions[context->state + 1](context);
}

static bool has_input_data(const struct context *context) {
    for (int i = 0; i < context->plan->graph->inputs.count; i++)
        if (!context->io_bindings[i].data && context->layout.sizes[i] > 0)
            return false;
    return true;
}

void context_prepare(struct context *context) {
    context_prepare_to(context, MEMORY_RESERVED);
    if (has_input_data(context))
        context_prepare_to(context, ARGUMENTS_BOUND);
    instance_load(context->instance);
    if (context->max_thread_count > 1)
        thread_pool_reserve(context->launcher.thread_count - 1);
}
