#include "runtime/scaling_model.h"

#include "base/integer.h"

#include <math.h>

static struct task_plan plan_tasks(struct context *context, int dispatch_index, int thread_count,
                                   const struct output_region *region) {
    return tiling_choose(&context->plan->dispatches.items[dispatch_index].kernel->tiling,
                         &context->bindings, thread_count,
                         context->instance->cache_sizes.private_bytes, region);
}

/// Returns the cycles of task `task` of one outer index, with the rows that it recomputes.
static double estimate_pipeline_task_cycles(struct context *context,
                                            const struct tile_pipeline *pipeline, int64_t task) {
    int64_t computed_ends[MAX_PIPELINE_STAGES] = {0};
    double cycles = 0;
    for (int64_t tile = 0; tile < pipeline->tiles_per_task; tile++) {
        struct row_range rows[MAX_PIPELINE_STAGES];
        tile_pipeline_infer_rows(context, pipeline, task * pipeline->tiles_per_task + tile, rows);
        for (int i = 0; i <= pipeline->last - pipeline->first; i++) {
            struct output_region region = context->pipeline_stages[pipeline->first + i].max_region;
            region.begin = max_i64(rows[i].begin, computed_ends[i]);
            region.end = computed_ends[i] = rows[i].end;
            if (region.begin < region.end)
                cycles += STAGE_LAUNCH_CYCLES +
                          plan_tasks(context, pipeline->first + i, 1, &region).cost.total_cycles;
        }
    }
    return cycles;
}

static struct task_plan plan_pipeline_tasks(struct context *context,
                                            const struct tile_pipeline *pipeline) {
    const struct launch *launch = &pipeline->launch;
    double mean_cycles = 0, max_cycles = 0;
    for (int64_t task = 0; task < pipeline->tasks_per_outer_index; task++) {
        double cycles = estimate_pipeline_task_cycles(context, pipeline, task);
        mean_cycles += cycles / (double)pipeline->tasks_per_outer_index;
        max_cycles = fmax(max_cycles, cycles);
    }
    return (struct task_plan){launch->task_count, launch->thread_count,
                              .cost = estimate_launch_cost(launch->task_count, launch->thread_count,
                                                           mean_cycles, max_cycles)};
}

/// Returns the bytes that dispatch `consumer_index` reads from recent dispatches before
/// `first_index`. Older results have left the private caches.
static double count_received_bytes(const struct context *context, int consumer_index,
                                   int first_index) {
    double bytes = 0;
    FOR_EACH (dependency, context->plan->dispatches.items[consumer_index].dependencies)
        if (dependency->producer_index < first_index)
            bytes += (double)context->layout.sizes[dependency->buffer] /
                     context->plan->buffers.items[dependency->buffer].writer_count;
    return bytes;
}

struct launch_model context_model_launch(struct context *context, int dispatch_index) {
    const struct tile_pipeline *pipeline = context->pipeline_stages[dispatch_index].pipeline;
    struct launch_model model = {0};
    if (context->plan->dispatches.items[dispatch_index].has_data_dependent_sizes ||
        (pipeline && dispatch_index != pipeline->first))
        return model;
    model.tasks = pipeline
                      ? plan_pipeline_tasks(context, pipeline)
                      : plan_tasks(context, dispatch_index, context->launcher.thread_count, NULL);
    if (model.tasks.task_count == 0)
        return model;
    int thread_count = model.tasks.thread_count;
    for (int i = dispatch_index; i <= (pipeline ? pipeline->last : dispatch_index); i++) {
        model.serial_cycles += plan_tasks(context, i, 1, NULL).cost.total_cycles;
        model.tasks.cost.overhead_cycles +=
            estimate_exchange_cycles(count_received_bytes(context, i, dispatch_index),
                                     thread_count) /
            thread_count;
    }
    // One thread could run the same tasks.
    model.serial_cycles = fmin(model.serial_cycles, model.tasks.cost.total_cycles);
    return model;
}
