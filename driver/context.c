// The public functions of a context. Each selects the instance for the bound static inputs, if the
// executable has any, and leaves the rest to runtime/context.h.
#include "driver/context.h"

#include "driver/output_ranks.h"

// ---- Lifetime

static void release_executable(void *context) {
    kiln_executable_destroy(((kiln_context *)context)->executable);
}

static kiln_context *create_context(kiln_executable *executable, struct arena *arena) {
    kiln_context *context = arena_defer(arena, release_executable, sizeof *context);
    context->arena = arena;
    context->executable = executable;
    executable->reference_count++;
    context_init(&context->runtime, executable->signature, executable->thread_count, arena);
    context->runtime.generator.fallback = &executable->generator;
    if (executable->instance)
        context_set_instance(&context->runtime, executable->instance);
    return context;
}

kiln_context *kiln_context_create(kiln_executable *executable) {
    if (!executable) {
        get_null_handle_status("executable");
        return NULL;
    }
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    kiln_context *context = create_context(executable, get_result_arena());
    error_scope_leave(&scope);
    return context;
}

void kiln_context_destroy(kiln_context *context) {
    if (context)
        arena_destroy(context->arena);
}

// ---- Specialisation

static void select_instance(kiln_context *context) {
    struct specialization_cache *cache = context->executable->specializations;
    if (!cache || specialization_matches(context->specialization, &context->runtime))
        return;
    context->runtime.state = UNPREPARED;
    context->specialization = specialization_cache_select(cache, &context->runtime);
}

/// Until an input is bound again, the context keeps describing its last run, even if the caller has
/// overwritten a static input.
static void evaluate_sizes(kiln_context *context) {
    if (context->runtime.state == UNPREPARED)
        select_instance(context);
    context_prepare_to(&context->runtime, SIZES_EVALUATED);
}

// ---- Bindings

static kiln_status bind_input(kiln_context *context, const char *name, const kiln_tensor *tensor,
                              const struct axis_capacity *axis_capacity) {
    if (!context)
        return get_null_handle_status("context");
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    int index = signature_find(context->runtime.signature, name, true);
    context_bind_input(&context->runtime, index, tensor, axis_capacity);
    if (context->specialization &&
        !specialization_accepts_input(context->specialization, &context->runtime, index))
        context->runtime.state = UNPREPARED;
    return error_scope_leave(&scope);
}

kiln_status kiln_bind_input(kiln_context *context, const char *name, const kiln_tensor *tensor) {
    return bind_input(context, name, tensor, NULL);
}

kiln_status kiln_bind_input_strided(kiln_context *context, const char *name,
                                    const kiln_tensor *tensor, int axis, int64_t axis_capacity) {
    return bind_input(context, name, tensor, &(struct axis_capacity){axis, axis_capacity});
}

static kiln_status bind_output(kiln_context *context, const char *name, void *data, size_t capacity,
                               const struct axis_capacity *axis_capacity) {
    if (!context)
        return get_null_handle_status("context");
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    int index = signature_find(context->runtime.signature, name, false);
    if (data && context->executable->instance)
        context_require_bindable(&context->runtime, index);
    context_bind_output(&context->runtime, index, data, capacity, axis_capacity);
    return error_scope_leave(&scope);
}

kiln_status kiln_bind_output(kiln_context *context, const char *name, void *data, size_t capacity) {
    return bind_output(context, name, data, capacity, NULL);
}

kiln_status kiln_bind_output_strided(kiln_context *context, const char *name, void *data,
                                     size_t capacity, int axis, int64_t axis_capacity) {
    return bind_output(context, name, data, capacity, &(struct axis_capacity){axis, axis_capacity});
}

kiln_status kiln_get_output(kiln_context *context, const char *name, kiln_tensor *tensor) {
    if (!context)
        return get_null_handle_status("context");
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    int index = signature_find(context->runtime.signature, name, false);
    REQUIRE(tensor, "kiln_get_output: output parameter tensor is NULL");
    evaluate_sizes(context);
    *tensor = get_ranked_output(&context->runtime, index);
    return error_scope_leave(&scope);
}

// ---- Running

kiln_status kiln_prepare(kiln_context *context) {
    if (!context)
        return get_null_handle_status("context");
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    select_instance(context);
    context_prepare(&context->runtime);
    return error_scope_leave(&scope);
}

static kiln_status try_select_instance(kiln_context *context) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    select_instance(context);
    return error_scope_leave(&scope);
}

kiln_status kiln_run(kiln_context *context) {
    if (!context)
        return get_null_handle_status("context");
    interrupt_reset_timer();
    if (context->executable->specializations && try_select_instance(context) != KILN_OK)
        return kiln_last_status();
    return context_run(&context->runtime, NULL);
}

kiln_status kiln_run_profiled(kiln_context *context, kiln_kernel_profile *kernels, int count) {
    if (kiln_prepare(context) != KILN_OK)
        return kiln_last_status();
    int kernel_count = context->runtime.plan->dispatches.count;
    if (!kernels || count < kernel_count)
        return set_last_error(
            KILN_INVALID,
            "kiln_run_profiled: kernels is %s and count is %d, but the profile needs %d entries",
            kernels ? "an array" : "NULL", count, kernel_count);
    for (int i = kernel_count; i < count; i++)
        kernels[i] = (kiln_kernel_profile){.ops = "", .method = "", .chain = i};
    return context_run(&context->runtime, kernels);
}

void kiln_cancel(kiln_context *context) {
    if (context)
        context->runtime.launcher.cancellation.is_requested = true;
}

void kiln_resume(kiln_context *context) {
    if (context)
        context->runtime.launcher.cancellation.is_requested = false;
}

// ---- Random ops

void kiln_executable_set_seed(kiln_executable *executable, uint64_t seed) {
    if (executable)
        random_generator_set_seed(&executable->generator, seed);
}

void kiln_context_set_seed(kiln_context *context, uint64_t seed) {
    if (context)
        random_generator_set_seed(&context->runtime.generator, seed);
}

// ---- Memory

kiln_status kiln_context_bytes(kiln_context *context, size_t *bytes) {
    if (!context)
        return get_null_handle_status("context");
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    REQUIRE(bytes, "kiln_context_bytes: output parameter bytes is NULL");
    evaluate_sizes(context);
    *bytes = context_get_bytes(&context->runtime);
    return error_scope_leave(&scope);
}

void kiln_context_set_limit(kiln_context *context, size_t bytes) {
    if (context)
        context_set_limit(&context->runtime, bytes);
}

void kiln_context_trim(kiln_context *context) {
    if (context)
        context_trim(&context->runtime);
}

// ---- Explaining

static char *describe_context(kiln_context *context,
                              void (*write)(struct text *, struct context *)) {
    if (!context) {
        get_null_handle_status("context");
        return NULL;
    }
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    if (context_is_bound(&context->runtime) || context->executable->specializations)
        evaluate_sizes(context);
    struct text text = text_create(get_scratch_arena());
    write(&text, &context->runtime);
    char *result = string_export(text.chars);
    error_scope_leave(&scope);
    return result;
}

char *kiln_explain(kiln_context *context) {
    return describe_context(context, context_explain);
}

char *kiln_explain_dot(kiln_context *context) {
    return describe_context(context, context_explain_dot);
}
