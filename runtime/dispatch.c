// Launches one dispatch, and reports a failed index check in it.
#include "hlir/index_check.h"
#include "runtime/context.h"

/// Reruns a dispatch with the tiling of one thread, so that the index at which it stops does not
/// depend on the thread count. Its inputs are intact, since such a kernel never works in place.
/// Returns the kernel's status, and its scratch memory in `*scratch`.
static int rerun_serially(struct context *context, int dispatch_index, void **scratch) {
    const struct kernel *kernel = context->plan->dispatches.items[dispatch_index].kernel;
    const struct launch *launch = &context->launches[dispatch_index];
    int64_t task_count = tiling_choose(&kernel->tiling, &context->bindings, 1,
                                       context->instance->cache_sizes.private_bytes, NULL)
                             .task_count;
    int64_t *arguments = arena_copy(get_scratch_arena(), launch->arguments,
                                    kernel->arguments.count * sizeof *arguments);
    kernel_evaluate_sizes(kernel, &context->bindings, arguments);
    *scratch = arena_allocate_data(get_scratch_arena(),
                                   dim_evaluate(&context->bindings, kernel->scratch_bytes));
    return launch->function(arguments, 0, task_count, *scratch);
}

static const char *describe_failure(const struct node *check, const struct index_failure *failure) {
    int lane = 0;
    while (scalar_load(check->dtype, failure->mask, lane).integer == 0)
        lane++;
    return index_check_describe(check, scalar_load(check->dtype, failure->indices, lane).integer,
                                scalar_load(check->dtype, failure->sizes, lane).integer);
}

static kiln_status report_index_error(struct context *context, int dispatch_index) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    const struct plan *plan = context->plan;
    void *scratch = NULL;
    int status = rerun_serially(context, dispatch_index, &scratch);
    REQUIRE(status != KERNEL_OK,
            "%s: an index was out of range, in an input that changed "
            "during the run",
            plan->dispatches.items[dispatch_index].ops);
    const struct node *check =
        plan->dispatches.items[dispatch_index].kernel->checks.items[status - 1];
    fail(KILN_INVALID, "%s: %s",
         get_instruction_label(plan->instructions, check->instruction_index),
         describe_failure(check, scratch));
}

kiln_status context_launch(struct context *context, int dispatch_index) {
    const struct tile_pipeline *pipeline = context->pipeline_stages[dispatch_index].pipeline;
    if (context->dispatch_states[dispatch_index].is_skipped ||
        (pipeline && dispatch_index != pipeline->first))
        return KILN_OK;
    const struct launch *launch = pipeline ? &pipeline->launch : &context->launches[dispatch_index];
    int status = launcher_run(&context->launcher, launch);
    if (context->launcher.cancellation.is_cancelled)
        return set_cancelled_error();
    return status == KERNEL_OK ? KILN_OK : report_index_error(context, dispatch_index);
}
