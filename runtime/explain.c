// Describes a plan's kernels in terms of the program's instructions.
#include "runtime/scaling_model.h"

#include <inttypes.h>

static const char *format_node_type(struct context *context, const struct node *node) {
    struct shape shape = node->shape;
    for (int axis = 0; context->state >= SIZES_EVALUATED && axis < shape.rank; axis++)
        if (!dim_get_block(shape.dims[axis]))
            shape.dims[axis] = dim_evaluate(&context->bindings, shape.dims[axis]);
    return tensor_type_format(node->dtype, &shape);
}

static const char *format_bytes(double bytes) {
    int tenths = (int)(bytes / (bytes < 1e6 ? 1e2 : 1e5) + 0.5);
    return scratch_format("%d.%d %s", tenths / 10, tenths % 10, bytes < 1e6 ? "kB" : "MB");
}

static void explain_stores(struct text *text, struct context *context,
                           const struct fusion_group *group) {
    const struct plan *plan = context->plan;
    FOR_EACH (node_entry, group->nodes) {
        const struct node_schedule *node_schedule =
            &plan->schedule->node_schedules[(*node_entry)->id];
        if (node_schedule->is_stored)
            text_append(text, "    writes %s%s\n", format_node_type(context, *node_entry),
                        node_schedule->alias_target
                            ? scratch_format(" in place for %s",
                                             get_instruction_label(
                                                 plan->instructions,
                                                 node_schedule->alias_target->instruction_index))
                            : "");
    }
}

// ---- Scaling

/// Modelled cycles of one launch or of several, summed over all of the context's threads.
struct thread_cycles {
    double useful, repeated, idle, overhead;
};

static bool has_scaling_model(const struct context *context) {
    return context->state >= SIZES_EVALUATED && context->launcher.thread_count > 1;
}

static void add_thread_cycles(struct thread_cycles *cycles, const struct launch_model *model,
                              int thread_count) {
    struct launch_cost cost = model->tasks.cost;
    cycles->useful += model->serial_cycles;
    cycles->repeated += cost.total_cycles - model->serial_cycles;
    cycles->idle += cost.critical_cycles * thread_count - cost.total_cycles;
    cycles->overhead += cost.overhead_cycles * thread_count;
}

static int get_percentage(double part, double whole) {
    return (int)(100 * part / whole + 0.5);
}

static const char *format_efficiency(struct thread_cycles cycles) {
    double total = cycles.useful + cycles.repeated + cycles.idle + cycles.overhead;
    return scratch_format("efficiency %d%% (idle %d%%, repeated work %d%%, overhead %d%%)",
                          get_percentage(cycles.useful, total), get_percentage(cycles.idle, total),
                          get_percentage(cycles.repeated, total),
                          get_percentage(cycles.overhead, total));
}

/// Describes the launch that dispatch `index` starts, if any, and adds its cycles to `total`.
static void explain_tasks(struct text *text, struct context *context, int index,
                          struct thread_cycles *total) {
    struct launch_model model = context_model_launch(context, index);
    struct task_plan tasks = model.tasks;
    if (tasks.task_count == 0)
        return;
    struct thread_cycles cycles = {0};
    add_thread_cycles(&cycles, &model, context->launcher.thread_count);
    add_thread_cycles(total, &model, context->launcher.thread_count);
    text_append(text, "    %s%" PRId64 " task%s on %d thread%s\n",
                context->pipeline_stages[index].pipeline ? "the pipeline has " : "",
                tasks.task_count, tasks.task_count == 1 ? "" : "s", tasks.thread_count,
                tasks.thread_count == 1 ? "" : "s");
    text_append(
        text, "    modelled: %.0f cycles, load balance %d%%, %s\n", launch_get_cycles(tasks.cost),
        get_percentage(tasks.cost.total_cycles, tasks.cost.critical_cycles * tasks.thread_count),
        format_efficiency(cycles));
}

// ---- Kernels

static void explain_dispatch(struct text *text, struct context *context, int index,
                             struct thread_cycles *total) {
    const struct plan *plan = context->plan;
    const struct dispatch *dispatch = &plan->dispatches.items[index];
    const struct fusion_group *group = dispatch->kernel->group;
    static const char *const block_descriptions[] = {
        [BLOCK_TOP] = "",
        [BLOCK_THEN] = ", in a branch",
        [BLOCK_ELSE] = ", in a branch",
        [BLOCK_PREHEADER] = ", before a loop",
        [BLOCK_LOOP] = ", in a loop",
    };
    enum block_kind kind = plan->graph->blocks.items[group->root->block].kind;
    text_append(text, "kernel %d%s: %s\n", index, block_descriptions[kind], dispatch->ops);
    instruction_indices indices = list_instructions(group);
    FOR_EACH (instruction_index, indices)
        text_append(text, "    %s\n",
                    get_instruction_label(plan->instructions, *instruction_index));
    explain_stores(text, context, group);

    const struct tile_pipeline *pipeline =
        context->state >= SIZES_EVALUATED ? context->pipeline_stages[index].pipeline : NULL;
    if (pipeline)
        text_append(text, "    runs with kernels %d to %d, in %" PRId64 " row tiles\n",
                    pipeline->first, pipeline->last,
                    pipeline->launch.task_count * pipeline->tiles_per_task);
    if (has_scaling_model(context))
        explain_tasks(text, context, index, total);
    text_append(text, "    not fused: %s\n",
                plan->schedule->node_schedules[group->root->id].rejection_reason);
}

void context_explain(struct text *text, struct context *context) {
    const struct plan *plan = context->plan;
    struct thread_cycles total = {0};
    for (int i = 0; i < plan->dispatches.count; i++)
        explain_dispatch(text, context, i, &total);
    if (total.useful > 0)
        text_append(text, "modelled on %d threads: %s\n", context->launcher.thread_count,
                    format_efficiency(total));
    text_append(text, "%d kernel%s for %s; %s of weights", plan->dispatches.count,
                plan->dispatches.count == 1 ? "" : "s", plan->target->name,
                format_bytes((double)context->instance->weights->size));
    if (context->state >= SIZES_EVALUATED)
        text_append(text, "; %s of working memory",
                    format_bytes((double)context_get_bytes(context)));
    text_append(text, "\n");
}

void context_explain_dot(struct text *text, struct context *context) {
    const struct plan *plan = context->plan;
    text_append(text, "digraph kiln {\n    node [shape=box];\n");
    for (int i = 0; i < plan->buffers.count; i++) {
        const char *type = format_node_type(context, plan->buffers.items[i].node);
        if (i < plan_get_io_count(plan))
            text_append(text, "    b%d [shape=ellipse, label=%s];\n", i,
                        quote_name(scratch_format(
                            "%s %s", signature_format_label(context->signature, i), type)));
        else if (plan->buffers.items[i].kind >= BUFFER_TEMPORARY)
            text_append(text, "    b%d [shape=plaintext, label=%s];\n", i, quote_name(type));
    }
    for (int index = 0; index < plan->dispatches.count; index++) {
        const struct dispatch *dispatch = &plan->dispatches.items[index];
        text_append(text, "    k%d [label=%s];\n", index,
                    quote_name(scratch_format("%d: %s", index, dispatch->ops)));
        for (int i = 0; i < dispatch->kernel->arguments.count; i++) {
            int buffer = dispatch->buffers[i];
            if (buffer == NO_BUFFER || plan->buffers.items[buffer].kind == BUFFER_WEIGHT ||
                dispatch->kernel->arguments.items[i].is_duplicate)
                continue;
            if (dispatch_writes_buffer(dispatch, buffer))
                text_append(text, "    k%d -> b%d;\n", index, buffer);
            else
                text_append(text, "    b%d -> k%d;\n", buffer, index);
        }
    }
    text_append(text, "}\n");
}
