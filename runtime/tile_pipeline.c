// Lays out and runs a tile pipeline.
#include "base/clock.h"
#include "base/integer.h"
#include "runtime/context.h"

#include <string.h>

static const struct dispatch *get_dispatch(const struct context *context, int dispatch_index) {
    return &context->plan->dispatches.items[dispatch_index];
}

static int64_t get_row_count(const struct context *context, const struct tile_pipeline *pipeline,
                             int dispatch_index) {
    return context->pipeline_stages[dispatch_index].max_region.root_shape.dims[pipeline->axis];
}

static int64_t get_row_bytes(const struct context *context, const struct tile_pipeline *pipeline,
                             int buffer, int producer_index) {
    const struct shape *whole = &context->pipeline_stages[producer_index].max_region.root_shape;
    return context->layout.sizes[buffer] / shape_get_product(whole, 0, pipeline->axis + 1);
}

// ---- Row tiles

static bool has_materialized_output(const struct context *context, int dispatch_index) {
    FOR_EACH (store, get_dispatch(context, dispatch_index)->stores)
        if (context->layout.line_buffer_offsets[store->buffer] == NO_LINE_BUFFER)
            return true;
    return false;
}

void tile_pipeline_infer_rows(const struct context *context, const struct tile_pipeline *pipeline,
                              int64_t tile, struct row_range *rows) {
    int64_t tile_count = pipeline->tasks_per_outer_index * pipeline->tiles_per_task;
    for (int dispatch_index = pipeline->first; dispatch_index <= pipeline->last; dispatch_index++)
        rows[dispatch_index - pipeline->first] = (struct row_range){INT64_MAX, 0};
    for (int dispatch_index = pipeline->last; dispatch_index >= pipeline->first; dispatch_index--) {
        struct row_range *range = &rows[dispatch_index - pipeline->first];
        int64_t extent = get_row_count(context, pipeline, dispatch_index);
        int64_t alignment =
            max_i64(tiling_get_region_alignment(
                        &get_dispatch(context, dispatch_index)->kernel->tiling, pipeline->axis),
                    1);
        if (has_materialized_output(context, dispatch_index)) {
            int64_t aligned_block_count = ceil_divide(extent, alignment);
            range->begin =
                min_i64(range->begin, aligned_block_count * tile / tile_count * alignment);
            range->end =
                max_i64(range->end, aligned_block_count * (tile + 1) / tile_count * alignment);
        }
        range->begin = clamp_i64(range->begin, 0, extent) / alignment * alignment;
        range->end = min_i64(round_up(range->end, alignment), extent);
        FOR_EACH (dependency, get_dispatch(context, dispatch_index)->dependencies) {
            if (dependency->producer_index < pipeline->first)
                continue;
            struct axis_region bounds = access_region_get_axis(&dependency->region, pipeline->axis);
            struct row_range *source = &rows[dependency->producer_index - pipeline->first];
            source->begin = min_i64(source->begin, bounds.scale * range->begin + bounds.first);
            source->end = max_i64(source->end, bounds.scale * (range->end - 1) + bounds.last + 1);
        }
    }
}

/// One thread's progress through a task. The arrays are by stage.
struct task_state {
    const struct context *context;
    const struct tile_pipeline *pipeline;
    char *scratch;
    int64_t outer;
    int64_t computed_end[MAX_PIPELINE_STAGES];
    int64_t base_row[MAX_PIPELINE_STAGES]; ///< The row at the start of the stage's line buffers.
};

/// Moves the live rows, from `base_row` on, to the start of the dispatch's line buffers.
static void slide_line_buffers(struct task_state *state, int dispatch_index, int64_t base_row) {
    int stage_index = dispatch_index - state->pipeline->first;
    FOR_EACH (store, get_dispatch(state->context, dispatch_index)->stores) {
        int64_t offset = state->context->layout.line_buffer_offsets[store->buffer];
        if (offset == NO_LINE_BUFFER || base_row >= state->computed_end[stage_index] ||
            base_row == state->base_row[stage_index])
            continue;
        int64_t bytes =
            get_row_bytes(state->context, state->pipeline, store->buffer, dispatch_index);
        memmove(state->scratch + offset,
                state->scratch + offset + (base_row - state->base_row[stage_index]) * bytes,
                (state->computed_end[stage_index] - base_row) * bytes);
    }
    state->base_row[stage_index] = base_row;
}

/// Returns the address that row 0 of `buffer` would have, so that a kernel's ordinary indexing
/// reaches the rows in the line buffer.
static int64_t get_virtual_base_address(const struct task_state *state, int buffer) {
    const struct plan *plan = state->context->plan;
    int producer_index = plan->commands.items[plan->buffers.items[buffer].first_use].target_index;
    int64_t row = state->outer * get_row_count(state->context, state->pipeline, producer_index) +
                  state->base_row[producer_index - state->pipeline->first];
    return (intptr_t)state->scratch + state->context->layout.line_buffer_offsets[buffer] -
           row * get_row_bytes(state->context, state->pipeline, buffer, producer_index);
}

static void launch_rows(const struct task_state *state, int index, struct row_range rows) {
    const struct dispatch *dispatch = get_dispatch(state->context, index);
    const struct launch *launch = &state->context->launches[index];
    struct pipeline_stage *stage = &state->context->pipeline_stages[index];
    int64_t start = state->context->is_profiling ? get_monotonic_nanoseconds() : 0;
    int64_t arguments[MAX_STAGE_ARGUMENTS];
    for (int i = 0; i < dispatch->kernel->arguments.count; i++) {
        int buffer = dispatch->buffers[i];
        bool is_line_buffered =
            buffer != NO_BUFFER &&
            state->context->layout.line_buffer_offsets[buffer] != NO_LINE_BUFFER;
        arguments[i] =
            is_line_buffered ? get_virtual_base_address(state, buffer) : launch->arguments[i];
    }
    struct output_region region = {.root_shape = stage->max_region.root_shape,
                                   .axis = state->pipeline->axis,
                                   .outer_index = state->outer,
                                   .begin = rows.begin,
                                   .end = rows.end};
    int64_t task_count =
        tiling_restrict(&dispatch->kernel->tiling, &stage->sizes, &region, arguments);
    launch->function(arguments, 0, task_count, state->scratch + state->pipeline->line_buffer_bytes);
    if (start)
        stage->nanoseconds += get_monotonic_nanoseconds() - start;
}

static void run_row_tile(struct task_state *state, int64_t tile) {
    const struct tile_pipeline *pipeline = state->pipeline;
    int stage_count = pipeline->last - pipeline->first + 1;
    struct row_range rows[MAX_PIPELINE_STAGES];
    int64_t first_live_rows[MAX_PIPELINE_STAGES];
    tile_pipeline_infer_rows(state->context, pipeline, tile, rows);
    for (int i = 0; i < stage_count; i++) {
        first_live_rows[i] = rows[i].begin = max_i64(rows[i].begin, state->computed_end[i]);
        FOR_EACH (dependency, get_dispatch(state->context, pipeline->first + i)->dependencies) {
            struct axis_region bounds = access_region_get_axis(&dependency->region, pipeline->axis);
            int source = dependency->producer_index - pipeline->first;
            if (source >= 0)
                first_live_rows[source] = clamp_i64(bounds.scale * rows[i].begin + bounds.first, 0,
                                                    first_live_rows[source]);
        }
    }
    for (int i = 0; i < stage_count; i++) {
        slide_line_buffers(state, pipeline->first + i, first_live_rows[i]);
        if (rows[i].begin < rows[i].end)
            launch_rows(state, pipeline->first + i, rows[i]);
        state->computed_end[i] = rows[i].end;
    }
}

/// A kernel_function. No kernel in a pipeline can fail.
static int run_tasks(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    struct context *context = (struct context *)(intptr_t)arguments[0];
    const struct tile_pipeline *pipeline = context->pipeline_stages[arguments[1]].pipeline;
    for (int64_t task = begin; task < end; task++) {
        struct task_state state = {.context = context,
                                   .pipeline = pipeline,
                                   .scratch = scratch,
                                   .outer = task / pipeline->tasks_per_outer_index};
        for (int64_t tile = 0; tile < pipeline->tiles_per_task; tile++) {
            if (cancellation_poll(&context->launcher.cancellation))
                return KERNEL_OK;
            run_row_tile(&state,
                         task % pipeline->tasks_per_outer_index * pipeline->tiles_per_task + tile);
        }
    }
    return KERNEL_OK;
}

// ---- Layout

/// Whether `pipeline`, which contains the producer of `store`, can keep its buffer in a line
/// buffer.
static bool can_use_line_buffer(const struct plan *plan, const struct tile_pipeline *pipeline,
                                const struct store_region *store) {
    const struct buffer *buffer = &plan->buffers.items[store->buffer];
    return buffer->kind == BUFFER_TEMPORARY && buffer->writer_count == 1 &&
           store->exact_axis_count > pipeline->axis &&
           buffer->last_use <= plan->dispatches.items[pipeline->last].command_index;
}

bool tile_pipeline_allows_overwrite(const struct context *context, int dispatch_index, int buffer) {
    const struct pipeline_stage *stage = &context->pipeline_stages[dispatch_index];
    if (!stage->pipeline)
        return true;
    for (int other = stage->pipeline->first; other < dispatch_index; other++)
        if (dispatch_uses_buffer(get_dispatch(context, other), buffer))
            return false;
    return !stage->repeats_rows;
}

/// Sets `max_region` and `repeats_rows` of each stage.
static void measure_row_tiles(struct context *context, const struct tile_pipeline *pipeline) {
    struct pipeline_stage *stages = &context->pipeline_stages[pipeline->first];
    int stage_count = pipeline->last - pipeline->first + 1;
    for (int i = 0; i < stage_count; i++) {
        stages[i].max_region.axis = pipeline->axis;
        stages[i].max_region.end = 1;
        stages[i].repeats_rows = false;
    }
    int64_t previous_ends[MAX_PIPELINE_STAGES] = {0};
    for (int64_t tile = 0; tile < pipeline->tasks_per_outer_index * pipeline->tiles_per_task;
         tile++) {
        struct row_range rows[MAX_PIPELINE_STAGES];
        tile_pipeline_infer_rows(context, pipeline, tile, rows);
        bool starts_task = tile % pipeline->tiles_per_task == 0;
        for (int i = 0; i < stage_count; i++) {
            stages[i].max_region.end =
                max_i64(stages[i].max_region.end, rows[i].end - rows[i].begin);
            stages[i].repeats_rows |= starts_task && rows[i].begin < previous_ends[i];
            previous_ends[i] = rows[i].end;
        }
    }
}

static void reject_unsafe_overwrites(struct context *context,
                                     const struct tile_pipeline *pipeline) {
    for (int dispatch_index = pipeline->first; dispatch_index <= pipeline->last; dispatch_index++) {
        FOR_EACH (store, get_dispatch(context, dispatch_index)->stores) {
            int *source = &context->layout.in_place_sources[store->buffer];
            if (!tile_pipeline_allows_overwrite(context, dispatch_index, *source))
                *source = NO_BUFFER;
        }
    }
}

static void assign_line_buffer_offsets(struct context *context, struct tile_pipeline *pipeline) {
    pipeline->line_buffer_bytes = 0;
    for (int dispatch_index = pipeline->first; dispatch_index <= pipeline->last; dispatch_index++) {
        FOR_EACH (store, get_dispatch(context, dispatch_index)->stores) {
            if (context->layout.line_buffer_offsets[store->buffer] == NO_LINE_BUFFER)
                continue;
            int64_t bytes = get_row_bytes(context, pipeline, store->buffer, dispatch_index) *
                            context->pipeline_stages[dispatch_index].max_region.end;
            context->layout.line_buffer_offsets[store->buffer] = pipeline->line_buffer_bytes;
            pipeline->line_buffer_bytes += round_up(bytes, DATA_ALIGNMENT) + CACHE_CONFLICT_PADDING;
        }
    }
}

void tile_pipeline_configure(struct context *context, struct tile_pipeline *pipeline) {
    const struct plan *plan = context->plan;
    for (int dispatch_index = pipeline->first; dispatch_index <= pipeline->last; dispatch_index++) {
        context->pipeline_stages[dispatch_index].pipeline = pipeline;
        context->layout.pipeline_starts[get_dispatch(context, dispatch_index)->command_index] =
            get_dispatch(context, pipeline->first)->command_index;
        FOR_EACH (store, get_dispatch(context, dispatch_index)->stores)
            if (can_use_line_buffer(plan, pipeline, store))
                context->layout.line_buffer_offsets[store->buffer] = 0; // Until its size is known.
    }
    measure_row_tiles(context, pipeline);
    reject_unsafe_overwrites(context, pipeline);
    assign_line_buffer_offsets(context, pipeline);

    int64_t task_count =
        pipeline->tasks_per_outer_index *
        shape_get_product(&context->pipeline_stages[pipeline->last].max_region.root_shape, 0,
                          pipeline->axis);
    pipeline->arguments[0] = (intptr_t)context;
    pipeline->arguments[1] = pipeline->first;
    pipeline->launch =
        (struct launch){.function = run_tasks,
                        .arguments = pipeline->arguments,
                        .task_count = task_count,
                        .thread_count = (int)min_i64(task_count, context->launcher.thread_count),
                        .max_batch_size = task_count};
    context->max_thread_count =
        (int)max_i64(context->max_thread_count, pipeline->launch.thread_count);
}
