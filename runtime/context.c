// Creates and destroys a context, and switches it to another instance.
#include "runtime/context.h"

static void release_context(void *state) {
    struct context *context = *(struct context **)state;
    context_trim(context);
    instance_release(context->instance);
    arena_destroy(context->plan_arena);
}

void context_set_instance(struct context *context, struct instance *instance) {
    const struct plan *plan = instance->plan;
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        rethrow_error();
    struct arena *arena = get_result_arena();
    struct bindings bindings = bindings_create(arena, plan->graph->dim_pool);
    struct memory_layout layout = memory_layout_create(plan, arena);
    struct buffer_pool pool = pool_create(plan->is_straight_line ? 0 : plan->buffers.count, arena);
    struct pipeline_stage *pipeline_stages =
        NEW_ARRAY(arena, struct pipeline_stage, plan->dispatches.count);
    struct launch *launches = NEW_ARRAY(arena, struct launch, plan->dispatches.count);
    struct dispatch_state *dispatch_states =
        NEW_ARRAY(arena, struct dispatch_state, plan->dispatches.count);
    int64_t *symbol_values = NEW_ARRAY(arena, int64_t, plan->size_symbols.count);
    for (int i = 0; i < plan->dispatches.count; i++)
        launches[i].arguments =
            NEW_ARRAY(arena, int64_t, plan->dispatches.items[i].kernel->arguments.count);
    error_scope_leave(&scope);

    instance->reference_count++;
    pool_free_all(&context->pool);
    arena_destroy(context->plan_arena);
    instance_release(context->instance);
    context->instance = instance;
    context->state = UNPREPARED;
    context->is_code_bound = false;
    context->plan = plan;
    context->plan_arena = arena;
    context->bindings = bindings;
    context->layout = layout;
    context->pool = pool;
    context->pipeline_stages = pipeline_stages;
    context->launches = launches;
    context->dispatch_states = dispatch_states;
    context->symbol_values = symbol_values;
    context->has_results = false;
}

void context_init(struct context *context, const struct signature *signature, int thread_count,
                  struct arena *arena) {
    *context = (struct context){.signature = signature, .memory_limit = INT64_MAX};
    context->io_bindings = NEW_ARRAY(arena, struct io_binding, signature->ios.count);
    launcher_init(&context->launcher, thread_count, arena);
    *(struct context **)arena_defer(arena, release_context, sizeof context) = context;
}
