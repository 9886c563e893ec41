// Runs a context.
#include "base/float_mode.h"
#include "runtime/profile.h"

static kiln_status try_prepare(struct context *context) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    context_prepare_to(context, ARGUMENTS_BOUND);
    instance_load(context->instance);
    return error_scope_leave(&scope);
}

static void free_previous_outputs(struct context *context) {
    for (int i = context->plan->graph->inputs.count; i < plan_get_io_count(context->plan); i++)
        if (context->io_bindings[i].previous_buffer.data)
            growable_buffer_free(&context->io_bindings[i].previous_buffer);
}

static kiln_status launch_all(struct context *context) {
    kiln_status status = KILN_OK;
    for (int dispatch_index = 0;
         dispatch_index < context->plan->dispatches.count && status == KILN_OK; dispatch_index++)
        status = context_launch(context, dispatch_index);
    return status;
}

static kiln_status try_interpret(struct context *context, kiln_kernel_profile *profile) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        context->state = UNPREPARED; // Its scratch may not match its launches.
        return kiln_last_status();
    }
    context_interpret(context, profile);
    return error_scope_leave(&scope);
}

kiln_status context_run(struct context *context, kiln_kernel_profile *profile) {
    bool is_stale = context->state != ARGUMENTS_BOUND || !context->instance->is_loaded;
    if (is_stale && try_prepare(context) != KILN_OK)
        return kiln_last_status();
    if (context->has_copies)
        context_copy_inputs(context);
    if (profile)
        profile_clear(context, profile);
    context->is_profiling = profile != NULL;
    float_mode mode = float_mode_enter();
    kiln_status status = context->plan->is_straight_line && !profile
                             ? launch_all(context)
                             : try_interpret(context, profile);
    float_mode_leave(mode);
    launcher_end_run(&context->launcher);
    context->has_results = status == KILN_OK;
    if (status == KILN_OK && context->has_copies)
        context_copy_outputs(context);
    if (status == KILN_OK) // A retry may still read one as an input.
        free_previous_outputs(context);
    return status;
}
