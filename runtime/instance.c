#include "runtime/instance.h"

#include "runtime/launcher.h"
#include "target/topology.h"

// ---- Weights

static void launch_rows(void *state, kernel_function *function, int64_t *arguments,
                        int64_t row_count, bool is_parallel) {
    enum { MAX_BATCH_ROWS = 256 };
    struct launcher *launcher = state;
    launcher_run(launcher,
                 &(struct launch){.function = function,
                                  .arguments = arguments,
                                  .task_count = row_count,
                                  .thread_count = is_parallel ? launcher->thread_count : 1,
                                  .max_batch_size = MAX_BATCH_ROWS});
    if (launcher_end_run(launcher))
        fail_as_cancelled();
}

/// Returns an executor, in the scratch arena, that runs the evaluator's rows on the thread pool.
static struct row_executor create_executor(int thread_count) {
    struct launcher *launcher = NEW(get_scratch_arena(), struct launcher);
    launcher_init(launcher, thread_count, get_scratch_arena());
    return (struct row_executor){launch_rows, launcher};
}

void instance_set_parameter(struct instance *instance, const char *name, const kiln_tensor *value) {
    weights_set_parameter(instance->weights, name, value);
    instance->is_loaded = false;
}

// ---- Code

/// Requests the microkernels of `dispatch`. One that is shared is named after its first caller.
static void request_microkernels(const struct plan *plan, const struct dispatch *dispatch,
                                 struct cache_request *requests, struct arena *arena) {
    FOR_EACH (argument, dispatch->kernel->arguments) {
        int index = argument->microkernel_index;
        if (argument->kind != ARGUMENT_MICROKERNEL || requests[index].op_names)
            continue;
        const struct microkernel *microkernel = &plan->microkernels.list.items[index];
        const char *name = scratch_format("%s: %s", dispatch->ops, microkernel->name);
        requests[index] = (struct cache_request){.code = microkernel->code,
                                                 .op_names = arena_copy_string(arena, name)};
    }
}

struct cache_request *create_code_requests(const struct plan *plan, struct arena *arena) {
    struct cache_request *requests =
        NEW_ARRAY(arena, struct cache_request, plan_count_functions(plan));
    for (int i = 0; i < plan->dispatches.count; i++) {
        const struct dispatch *dispatch = &plan->dispatches.items[i];
        requests[i] = (struct cache_request){.code = kernel_get_code(dispatch->kernel),
                                             .op_names = dispatch->ops,
                                             .function = dispatch->kernel->builtin_function};
        request_microkernels(plan, dispatch, requests + plan->dispatches.count, arena);
    }
    return requests;
}

static void load_code(struct instance *instance) {
    const struct compile_settings *settings = &instance->compile_settings;
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        if (settings->bundle_miss_reason && kiln_last_status() == KILN_COMPILER)
            fail(KILN_COMPILER, "%s. Compiling it here failed too: %s",
                 settings->bundle_miss_reason, kiln_last_error());
        rethrow_error();
    }
    // A failure unloads the functions, so the instance gets them only at the end.
    int count = plan_count_functions(instance->plan);
    struct cache_request *requests =
        arena_copy(get_scratch_arena(), instance->code, count * sizeof *requests);
    for (int i = 0; i < count; i++)
        if (requests[i].code.size) // A fork may have interrupted an earlier attempt.
            requests[i].function = NULL;
    *settings->compiled_count +=
        cache_load(requests, count, get_result_arena(),
                   &(struct cache_options){count_available_processors(), settings->progress,
                                           settings->progress_state});
    for (int i = 0; i < count; i++)
        instance->code[i].function = requests[i].function;
    instance->code_arena = get_result_arena();
    error_scope_leave(&scope);
}

void instance_load(struct instance *instance) {
    if (instance->is_loaded)
        return;
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        rethrow_error();
    lock_acquire_scoped(&instance->lock);
    if (!instance->code_arena)
        load_code(instance);
    if (!instance->is_loaded)
        weights_update(instance->weights, create_executor(instance->thread_count));
    instance->is_loaded = true;
    error_scope_leave(&scope);
}

// ---- Lifetime

static void unload_code(void *instance) {
    arena_destroy(((struct instance *)instance)->code_arena);
}

struct instance *instance_create(const struct plan *plan, const char *const *parameter_names,
                                 struct blob *const *packed_weights, struct cache_request *code,
                                 int thread_count, struct compile_settings settings,
                                 struct arena *arena) {
    struct instance *instance = arena_defer(arena, unload_code, sizeof *instance);
    *instance = (struct instance){.arena = arena,
                                  .reference_count = 1,
                                  .plan = plan,
                                  .weights = weights_create(plan, parameter_names, packed_weights,
                                                            create_executor(thread_count), arena),
                                  .thread_count = thread_count,
                                  .cache_sizes = get_cache_sizes("", plan->target, thread_count),
                                  .code = code,
                                  .compile_settings = settings};
    return instance;
}

void instance_release(struct instance *instance) {
    if (instance && atomic_fetch_sub(&instance->reference_count, 1) == 1)
        arena_destroy(instance->arena);
}
