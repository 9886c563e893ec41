// Chooses tile pipelines. It estimates the cycles that each range of dispatches would save, and
// finds the best partition by dynamic programming.
#include "base/integer.h"
#include "runtime/context.h"

#include <math.h>
#include <string.h>

enum {
    MIN_EXCHANGED_BYTES = 64 << 10, // A kernel with smaller tensors may run on one thread.
    TILE_SIZE_COUNT = 5,
};

// The extra cycles for a byte that misses the private cache, and for one that misses the shared
// cache too.
static const double shared_byte_cycles = 0.06, memory_byte_cycles = 0.2;

// Small row tiles have more partial register tiles, and start with colder caches.
static const double tiling_overhead = 0.05;

/// A pipeline under construction, which grows by prepending stages.
struct candidate {
    struct tile_pipeline pipeline;
    /// The product of the outer axes, and the last stage's extent along the axis.
    int64_t outer_count, row_count;
    /// The stage with the most work, which determines the load balance.
    const struct pipeline_stage *heaviest_stage;
    /// The rows that adjacent tiles share, by stage from the last.
    double overlap_rows[MAX_PIPELINE_STAGES];
    double streamed_bytes; ///< Of all tensors whose footprint grows with the tile size.
    double overlap_bytes;  ///< Of the overlapping rows at one tile boundary.
    double weight_bytes;
    double work_cycles, refetch_cycles, setup_cycles;
    double recompute_cycles;   ///< To recompute the overlap at the start of one task.
    double intermediate_bytes; ///< Written and read between stages.
    double unfused_cycles;     ///< The cost of `intermediate_bytes` without a pipeline.
};

static double estimate_miss_ratio(double footprint, double capacity) {
    return footprint > capacity ? 1 - capacity / footprint : 0;
}

/// Returns the cycles to move one byte, at a reuse distance of `footprint` bytes per thread.
static double estimate_byte_cycles(const struct context *context, double footprint) {
    return shared_byte_cycles *
               estimate_miss_ratio(footprint,
                                   0.75 * (double)context->instance->cache_sizes.private_bytes) +
           memory_byte_cycles *
               estimate_miss_ratio(footprint * context->launcher.thread_count,
                                   (double)context->instance->cache_sizes.shared_bytes);
}

double estimate_exchange_cycles(double bytes, int thread_count) {
    const double byte_cycles = 0.35; // Fitted on Zen 3. Cores that share an L3 cache lose less.
    return thread_count > 1 ? bytes * byte_cycles : 0;
}

/// Returns the total size of the weights of `dispatch` if `count_weights`, or else of its other
/// buffers.
static double get_argument_bytes(const struct context *context, const struct dispatch *dispatch,
                                 bool count_weights) {
    double bytes = 0;
    FOR_EACH (argument, dispatch->buffer_arguments)
        if (argument->adds_traffic &&
            (context->plan->buffers.items[argument->buffer].kind == BUFFER_WEIGHT) == count_weights)
            bytes += (double)context->layout.sizes[argument->buffer];
    return bytes;
}

/// Adds to `c` the `dependency` of a later stage on the new first stage. Returns false if the two
/// cannot share row tiles.
static bool add_dependency(const struct context *context, struct candidate *c, int consumer_index,
                           const struct dependency *dependency) {
    const struct plan *plan = context->plan;
    if (dependency->max_axis < c->pipeline.axis)
        return false;
    struct axis_region bounds = access_region_get_axis(&dependency->region, c->pipeline.axis);
    double producer_row_count = (double)context->pipeline_stages[dependency->producer_index]
                                    .max_region.root_shape.dims[c->pipeline.axis];
    double overlap_rows =
        (double)bounds.scale * (c->overlap_rows[c->pipeline.last - consumer_index] - 1) +
        (double)(bounds.last - bounds.first + 1);
    double *producer_overlap = &c->overlap_rows[c->pipeline.last - dependency->producer_index];
    *producer_overlap = fmin(fmax(*producer_overlap, overlap_rows), producer_row_count);

    double bytes = (double)context->layout.sizes[dependency->buffer];
    double footprint = get_argument_bytes(context, &plan->dispatches.items[consumer_index], false) /
                       context->launcher.thread_count;
    c->streamed_bytes -= bytes;
    c->intermediate_bytes += 2 * bytes;
    c->unfused_cycles += 2 * bytes * estimate_byte_cycles(context, footprint) +
                         estimate_exchange_cycles(bytes, context->launcher.thread_count);
    return true;
}

/// Whether the dispatches of `pipeline` are consecutive commands, and the first and the last have
/// equal outer axes.
static bool can_run_together(const struct context *context, const struct tile_pipeline *pipeline) {
    const struct dispatch *dispatches = context->plan->dispatches.items;
    const struct shape *first = &context->pipeline_stages[pipeline->first].max_region.root_shape;
    const struct shape *last = &context->pipeline_stages[pipeline->last].max_region.root_shape;
    return dispatches[pipeline->last].command_index - dispatches[pipeline->first].command_index ==
               pipeline->last - pipeline->first &&
           memcmp(first->dims, last->dims, pipeline->axis * sizeof(dim)) == 0;
}

/// Prepends the preceding dispatch to `c`. Returns false if it cannot be a stage.
static bool prepend_stage(const struct context *context, struct candidate *c) {
    const struct plan *plan = context->plan;
    int first = --c->pipeline.first, axis = c->pipeline.axis;
    const struct dispatch *dispatch = &plan->dispatches.items[first];
    const struct pipeline_stage *stage = &context->pipeline_stages[first];
    if (dispatch->tileable_axis_count <= axis || stage->cost.work_cycles == 0 ||
        !can_run_together(context, &c->pipeline))
        return false;
    for (int consumer_index = first + 1; consumer_index <= c->pipeline.last; consumer_index++)
        FOR_EACH (dependency, plan->dispatches.items[consumer_index].dependencies)
            if (dependency->producer_index == first &&
                !add_dependency(context, c, consumer_index, dependency))
                return false;

    double *overlap_rows = &c->overlap_rows[c->pipeline.last - first];
    *overlap_rows +=
        first < c->pipeline.last
            ? (double)max_i64(tiling_get_region_alignment(&dispatch->kernel->tiling, axis) - 1, 0)
            : 0;
    double overlap_ratio =
        *overlap_rows / (double)(c->outer_count * stage->max_region.root_shape.dims[axis]);
    FOR_EACH (store, dispatch->stores)
        c->overlap_bytes += overlap_ratio * (double)context->layout.sizes[store->buffer];
    c->recompute_cycles += overlap_ratio * stage->cost.work_cycles;
    c->streamed_bytes += get_argument_bytes(context, dispatch, false);
    c->weight_bytes += get_argument_bytes(context, dispatch, true);
    if (!c->heaviest_stage || stage->cost.work_cycles > c->heaviest_stage->cost.work_cycles)
        c->heaviest_stage = stage;
    c->work_cycles += stage->cost.work_cycles;
    c->refetch_cycles += stage->cost.reload_cycles;
    c->setup_cycles += stage->cost.setup_cycles;
    return true;
}

/// Splits each outer index into about `requested_tile_count` row tiles, grouped into tasks that
/// divide evenly among `thread_count` threads.
static void choose_tiling(struct candidate *c, int64_t thread_count, double requested_tile_count) {
    int64_t task_count = 1;
    while (task_count < c->row_count && task_count * c->outer_count % thread_count != 0 &&
           task_count * c->outer_count < 8 * thread_count)
        task_count++;
    int64_t tiles_per_task = clamp_i64((int64_t)ceil(requested_tile_count / (double)task_count), 1,
                                       c->row_count / task_count);
    // Without overlap, each tile can be its own task.
    c->pipeline.tasks_per_outer_index =
        c->recompute_cycles ? task_count : task_count * tiles_per_task;
    c->pipeline.tiles_per_task = c->recompute_cycles ? tiles_per_task : 1;
}

/// Returns the time that threads wait for the slowest one, as a fraction of the work.
static double estimate_idle_ratio(const struct candidate *c, int64_t thread_count) {
    double task_count = (double)(c->outer_count * c->pipeline.tasks_per_outer_index);
    int64_t row_count =
        min_i64(c->row_count, c->heaviest_stage->max_region.root_shape.dims[c->pipeline.axis]);
    double max_rows = (double)ceil_divide(row_count, c->pipeline.tasks_per_outer_index);
    double mean_rows = (double)row_count / (double)c->pipeline.tasks_per_outer_index;
    return ((ceil(task_count / (double)thread_count) - 1) * mean_rows + max_rows) *
               (double)thread_count / (task_count * mean_rows) -
           1;
}

/// Returns the cycles that `c` saves with its current tiling.
static double estimate_saved_cycles(const struct context *context, const struct candidate *c) {
    double tile_count =
        (double)(c->outer_count * c->pipeline.tasks_per_outer_index * c->pipeline.tiles_per_task);
    double footprint = c->streamed_bytes / tile_count + c->overlap_bytes + c->weight_bytes / 2;
    // A kernel hides most of the fetching of its weights behind its arithmetic.
    double refetch_cycles =
        c->refetch_cycles * (0.05 + 3 * estimate_byte_cycles(context, footprint + c->weight_bytes));
    double cycles_per_tile = (c->pipeline.last - c->pipeline.first + 1) * STAGE_LAUNCH_CYCLES +
                             refetch_cycles + c->setup_cycles + c->overlap_bytes / 32;
    return c->unfused_cycles - c->intermediate_bytes * estimate_byte_cycles(context, footprint) -
           tile_count * cycles_per_tile -
           (double)(c->outer_count * (c->pipeline.tasks_per_outer_index - 1)) *
               c->recompute_cycles -
           c->work_cycles *
               (estimate_idle_ratio(c, context->launcher.thread_count) + tiling_overhead);
}

/// Tries tile sizes from the cache size upwards. Leaves the best tiling in `c`, and returns its
/// saved cycles.
static double choose_best_tiling(const struct context *context, struct candidate *c) {
    double best = 0, tile_count = c->streamed_bytes / (double)c->outer_count /
                                  (0.4 * (double)context->instance->cache_sizes.private_bytes);
    struct tile_pipeline chosen = c->pipeline;
    for (int halving_count = 0; halving_count < TILE_SIZE_COUNT && c->unfused_cycles > 0;
         halving_count++) {
        choose_tiling(c, context->launcher.thread_count, ldexp(tile_count, -halving_count));
        double saved_cycles = estimate_saved_cycles(context, c);
        if (saved_cycles > best) {
            best = saved_cycles;
            chosen = c->pipeline;
        }
    }
    c->pipeline = chosen;
    return best;
}

static double get_saved_cycles_before(const struct context *context, int dispatch_index) {
    return dispatch_index > 0 ? context->pipeline_stages[dispatch_index - 1].saved_cycles : 0;
}

/// Sets `best_pipeline` and `saved_cycles` of dispatch `last`.
static void choose_pipeline_ending_at(struct context *context, int last) {
    struct pipeline_stage *stage = &context->pipeline_stages[last];
    for (int axis = 0; axis < context->plan->dispatches.items[last].tileable_axis_count; axis++) {
        struct candidate c = {.pipeline = {.first = last + 1, .last = last, .axis = axis},
                              .outer_count =
                                  shape_get_product(&stage->max_region.root_shape, 0, axis),
                              .row_count = stage->max_region.root_shape.dims[axis]};
        while (c.row_count > 1 && c.pipeline.first > max_i64(last - MAX_PIPELINE_STAGES + 1, 0) &&
               prepend_stage(context, &c)) {
            double saved_cycles = get_saved_cycles_before(context, c.pipeline.first) +
                                  choose_best_tiling(context, &c);
            if (saved_cycles > stage->saved_cycles) {
                stage->saved_cycles = saved_cycles;
                stage->best_pipeline = c.pipeline;
            }
        }
    }
}

static void describe_stage(struct context *context, int index) {
    const struct dispatch *dispatch = &context->plan->dispatches.items[index];
    struct pipeline_stage *stage = &context->pipeline_stages[index];
    if (dispatch->tileable_axis_count == 0)
        return;
    stage->max_region.root_shape =
        shape_evaluate(&context->bindings, &dispatch->kernel->group->root->shape);
    stage->cost = tiling_cost(&dispatch->kernel->tiling, &context->bindings);
}

/// Returns whether the tensors of `dispatch` miss the private cache, or move between cores.
static bool may_end_pipeline(const struct context *context, const struct dispatch *dispatch) {
    if (dispatch->tileable_axis_count == 0)
        return false;
    double bytes = get_argument_bytes(context, dispatch, false);
    return context->launcher.thread_count > 1 ? bytes >= MIN_EXCHANGED_BYTES
                                              : estimate_byte_cycles(context, bytes) > 0;
}

void choose_tile_pipelines(struct context *context) {
    const struct plan *plan = context->plan;
    int described_count = 0; // Only stages that could join a pipeline are described.
    for (int index = 0; index < plan->dispatches.count; index++) {
        const struct dispatch *dispatch = &plan->dispatches.items[index];
        struct pipeline_stage *stage = &context->pipeline_stages[index];
        stage->pipeline = NULL;
        stage->best_pipeline = (struct tile_pipeline){.first = index, .last = index};
        stage->saved_cycles = get_saved_cycles_before(context, index);
        if (!may_end_pipeline(context, dispatch))
            continue;
        for (int i = (int)max_i64(described_count, index - MAX_PIPELINE_STAGES + 1); i <= index;
             i++)
            describe_stage(context, i);
        described_count = index + 1;
        choose_pipeline_ending_at(context, index);
    }
    for (int last = plan->dispatches.count - 1; last >= 0;
         last = context->pipeline_stages[last].best_pipeline.first - 1)
        if (context->pipeline_stages[last].best_pipeline.first < last)
            tile_pipeline_configure(context, &context->pipeline_stages[last].best_pipeline);
}
