#include "runtime/profile.h"

#include "base/clock.h"
#include "hlir/algorithm.h"
#include "hlir/attention.h"

#include <math.h>

void profile_clear(struct context *context, kiln_kernel_profile *kernels) {
    context->profile_start = 0;
    for (int i = 0; i < context->plan->dispatches.count; i++) {
        const struct dispatch *dispatch = &context->plan->dispatches.items[i];
        const struct node *contraction = dispatch->kernel->group->contraction;
        kernels[i] =
            (kiln_kernel_profile){.ops = dispatch->ops,
                                  .method = contraction ? contraction->algorithm->name : "",
                                  .chain = i};
    }
}

static double evaluate_element_count(struct context *context, const struct shape *shape) {
    double element_count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        element_count *= (double)dim_evaluate(&context->bindings, shape->dims[axis]);
    return element_count;
}

/// Returns the multiplications of the direct algorithm, with no masked key skipped.
static double count_products(struct context *context, const struct node *node) {
    if (node->kind == NODE_CONTRACT)
        return evaluate_element_count(context, &node->shape) *
               evaluate_element_count(context, &node->access->reduction_extents);
    return (evaluate_element_count(context, &node->operands[ATTENTION_QUERIES]->shape) +
            evaluate_element_count(context, &node->shape)) *
           (double)dim_evaluate(&context->bindings, attention_get_key_count(node));
}

static void add_work(struct context *context, const struct dispatch *dispatch,
                     kiln_kernel_profile *kernel) {
    const struct plan *plan = context->plan;
    const struct node *contraction = dispatch->kernel->group->contraction;
    const int64_t *arguments = context->launches[dispatch - plan->dispatches.items].arguments;
    const struct node *root = dispatch->kernel->group->root;
    bool is_in_place = root->kind == NODE_CALL && root->builtin_kernel->updates_in_place &&
                       arguments[0] == arguments[1];
    if (contraction) {
        kernel->operations += 2 * count_products(context, contraction);
        kernel->arithmetic = kernel->operations * contraction->algorithm->get_arithmetic_ratio(
                                                      contraction->algorithm, plan->target);
    }
    for (int i = 0; i < dispatch->kernel->arguments.count; i++) {
        int buffer = dispatch->buffers[i];
        if (buffer == NO_BUFFER || !argument_adds_traffic(&dispatch->kernel->arguments.items[i]))
            continue;
        if (is_in_place && i < 2)
            continue; // An update in place touches about as much as its other operands hold.
        double bytes = fmin((double)context->layout.sizes[buffer],
                            traffic_get_bytes(dispatch->accesses, plan->buffers.items[buffer].node,
                                              &context->bindings));
        kernel->bytes += bytes;
        if (plan->buffers.items[buffer].kind == BUFFER_WEIGHT)
            kernel->weight_bytes += bytes;
    }
}

static void add_time(kiln_kernel_profile *kernel, double start, double seconds) {
    if (kernel->seconds == 0)
        kernel->start = start;
    kernel->seconds += seconds;
}

/// Divides `seconds` among the stages of `pipeline`, in proportion to their thread time.
static void add_pipeline_time(struct context *context, const struct tile_pipeline *pipeline,
                              double start, double seconds, kiln_kernel_profile *kernels) {
    double total_nanoseconds = 1;
    for (int i = pipeline->first; i <= pipeline->last; i++)
        total_nanoseconds += (double)context->pipeline_stages[i].nanoseconds;
    for (int i = pipeline->first; i <= pipeline->last; i++) {
        double stage_seconds =
            seconds * (double)atomic_exchange(&context->pipeline_stages[i].nanoseconds, 0) /
            total_nanoseconds;
        kernels[i].chain = pipeline->first;
        add_time(&kernels[i], start, stage_seconds);
        start += stage_seconds;
    }
}

void profile_record_launch(struct context *context, int dispatch_index, int64_t start,
                           kiln_kernel_profile *kernels) {
    const struct tile_pipeline *pipeline = context->pipeline_stages[dispatch_index].pipeline;
    double seconds = 1e-9 * (double)(get_monotonic_nanoseconds() - start);
    if (!context->profile_start)
        context->profile_start = start;
    double start_seconds = 1e-9 * (double)(start - context->profile_start);
    if (!pipeline)
        add_time(&kernels[dispatch_index], start_seconds, seconds);
    else if (dispatch_index == pipeline->first)
        add_pipeline_time(context, pipeline, start_seconds, seconds, kernels);
    if (!context->dispatch_states[dispatch_index].is_skipped)
        add_work(context, &context->plan->dispatches.items[dispatch_index],
                 &kernels[dispatch_index]);
}
