// How a kernel's work is partitioned into tasks.
//
// A task is one tile of the iteration space. Tile sizes are arguments of the kernel, chosen for
// each input shape and thread count, so neither of those changes the code or the order of any sum.
#pragma once

#include "base/shape.h"

enum tile_role {
    TILE_FIXED, ///< The generator has set the tile size.
    /// Tiled only once all outer row axes have tile size 1, so a tile's rows are contiguous.
    TILE_ROWS,
    TILE_COLUMNS, ///< Tiled independently. At most one axis.
    TILE_ROLE_COUNT,
};

enum { NO_RANGE = -1 };

struct tile_axis {
    enum tile_role role;
    enum tile_role cost_role; ///< The role that it was added with, even if it is left untiled.
    dim extent;
    int64_t alignment; ///< A chosen size is a multiple of this.
    dim size;          ///< A symbol that tiling_choose binds, unless the role is TILE_FIXED.

    index_var_set root_axes; ///< The axes of the kernel's root that it flattens, or 0.
    int root_stride;         ///< How many of their indices one of its indices covers.
    int range_argument;      ///< The index of its tile_range in the arguments, or NO_RANGE.
};

/// The range of an axis that a launch covers, as its kernel reads it from the arguments.
struct tile_range {
    int64_t begin, end, tile_count;
};

/// A region of a kernel's root: one index on the axes before `axis`, [begin, end) along `axis`, and
/// all of the later axes.
struct output_region {
    struct shape root_shape;
    int axis;
    int64_t outer_index; ///< The flattened index on the axes before `axis`.
    int64_t begin, end;
};

/// Costs are rough processor cycles.
struct tiling {
    int rank;
    /// The last axis varies fastest with the task index.
    struct tile_axis axes[2 * MAX_RANK];
    dim element_work;         ///< Operations per element of the iteration space.
    int lanes;                ///< Elements per vector operation.
    double row_cost;          ///< For a tile to load one row's data.
    double column_cost;       ///< For a tile to load one column's data.
    double column_setup_cost; ///< For it to decode that data, which no arithmetic hides.
    int row_multiple; ///< A tile's rows cost as much as the next multiple of this, if not 0.
    /// A tile may have `row_limit` rows, or more while the L2 cache has `row_cache_bytes` for each.
    /// If both are 0, it may have any number.
    int64_t row_limit;
    double row_cache_bytes;
};

/// Adds an axis. `size_or_alignment` is its tile size if `role` is TILE_FIXED, and otherwise its
/// alignment.
void tiling_add(struct tiling *tiling, enum tile_role role, dim extent, int64_t size_or_alignment,
                index_var_set root_axes);

/// Fixes the tile sizes if all the work is known to be one task, and otherwise makes them
/// symbols.
void tiling_finish(struct tiling *tiling, struct dim_pool *dims, int64_t cache_bytes);

/// The modelled cycles of a launch.
struct launch_cost {
    double total_cycles;    ///< Of all tasks, with the work that they repeat.
    double critical_cycles; ///< Of the tasks of the thread that finishes last.
    double overhead_cycles; ///< To start and join the threads, and to move data between them.
};

static inline double launch_get_cycles(struct launch_cost cost) {
    return cost.critical_cycles + cost.overhead_cycles;
}

/// Returns the cycles to start and join `thread_count` threads that are spinning.
double estimate_fork_join_cycles(int thread_count);

/// Returns the cost of `task_count` tasks on `thread_count` threads, from the mean and the maximum
/// cycles of a task. It includes no movement of data.
struct launch_cost estimate_launch_cost(int64_t task_count, int thread_count, double mean_cycles,
                                        double max_cycles);

struct task_plan {
    int64_t task_count;
    int thread_count;       ///< How many threads are profitable.
    int64_t max_batch_size; ///< How many tasks may run between two checks for cancellation.
    struct launch_cost cost;
};

/// Chooses the tile sizes for the input shape in `bindings`, and binds them there. They suit the
/// whole output, or if `region` is not NULL, regions of that size.
struct task_plan tiling_choose(const struct tiling *tiling, struct bindings *bindings,
                               int thread_count, int64_t cache_bytes,
                               const struct output_region *region);

/// The cycles for all of the work, and for each reload and each setup of the columns' data by
/// another task.
struct tiling_cost {
    double work_cycles, reload_cycles, setup_cycles;
};
struct tiling_cost tiling_cost(const struct tiling *tiling, struct bindings *bindings);

/// Returns the multiple that a region's bounds along the root's `axis` must be, or 0 if the axis
/// cannot be restricted.
int tiling_get_region_alignment(const struct tiling *tiling, int axis);

/// A tiling's concrete extents and tile sizes, once tiling_choose has bound them.
struct tile_sizes {
    int64_t extents[2 * MAX_RANK], sizes[2 * MAX_RANK];
};
struct tile_sizes tiling_evaluate_sizes(const struct tiling *tiling, struct bindings *bindings);

/// Updates a launch's `arguments` to cover only `region`. Returns the task count.
int64_t tiling_restrict(const struct tiling *tiling, const struct tile_sizes *sizes,
                        const struct output_region *region, int64_t *arguments);
