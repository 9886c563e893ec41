// Tile pipelines (depth-first execution): consecutive kernels that run one row tile at a time, so
// that their intermediates stay in cache. Depth-first convolution blocks and tiled attention are
// both tile pipelines. The public name for one is "chain".
//
// The kernels share their outer axes and are tiled along the next axis. A task is a range of row
// tiles, which one thread passes through every kernel. Each producer computes only the rows that
// its consumers need next. An intermediate that is read only inside the pipeline is never
// materialised: its live rows are in a line buffer, in the thread's scratch memory.
//
// Where two tasks overlap, both threads store the same rows. That is safe because a kernel stores
// only final values, which do not depend on its tiling.
//
// Pipelines are chosen for each input shape. They change neither the code nor any result.
#pragma once

#include "plan/plan.h"
#include "runtime/launcher.h"

struct context;

enum { STAGE_LAUNCH_CYCLES = 600 }; ///< To start one stage on one row tile.

struct tile_pipeline {
    int first, last; ///< Dispatch indices, inclusive.
    int axis;
    int64_t tasks_per_outer_index; ///< The task count along `axis`.
    int64_t tiles_per_task;        ///< Row tiles.
    int64_t line_buffer_bytes;     ///< The scratch memory that precedes the kernels' own.
    struct launch launch;
    int64_t arguments[2]; ///< The context, and `first`.
};

/// A context's state for one dispatch that may be in a tile pipeline.
struct pipeline_stage {
    struct tile_pipeline *pipeline; ///< NULL if the dispatch runs alone.
    /// The best pipeline that ends at this dispatch. It may have only this stage.
    struct tile_pipeline best_pipeline;
    struct output_region max_region; ///< The largest region of the root that one row tile computes.
    bool repeats_rows;               ///< Whether two tasks compute the same row.
    struct tile_sizes sizes;
    struct tiling_cost cost;
    double saved_cycles;             ///< The maximum that pipelines can save up to this dispatch.
    atomic_int_fast64_t nanoseconds; ///< Summed over all threads, in a profiled run.
};

/// Chooses the pipelines of `context`, whose buffer sizes must be evaluated.
void choose_tile_pipelines(struct context *context);

/// Returns the cycles, summed over `thread_count` threads, that a launch loses if another launch
/// has produced `bytes` of its operands. Threads divide the two differently, share halos, and
/// prefetch each other's cache lines, so some of that data moves between cores.
double estimate_exchange_cycles(double bytes, int thread_count);

/// Returns whether dispatch `dispatch_index`, which could overwrite its operand `buffer` if it ran
/// alone, can do so in its pipeline. No row may be computed twice, and no earlier stage may use it.
bool tile_pipeline_allows_overwrite(const struct context *context, int dispatch_index, int buffer);

/// Indices [begin, end) along a pipeline's axis.
struct row_range {
    int64_t begin, end;
};

/// Sets `rows[i]` to the rows of stage i that row tile `tile` needs. Both bounds are monotonic in
/// `tile`.
void tile_pipeline_infer_rows(const struct context *context, const struct tile_pipeline *pipeline,
                              int64_t tile, struct row_range *rows);

/// Lays out the line buffers of a chosen `pipeline`, and sets up its launch.
void tile_pipeline_configure(struct context *context, struct tile_pipeline *pipeline);
