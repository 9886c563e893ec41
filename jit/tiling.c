#include "jit/tiling.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

enum {
    // The minimum work that amortises waking a thread and moving its data.
    THREAD_CYCLES = 6000,
    EXTRA_THREAD_CYCLES = 2000, // The same beyond two threads, which start in parallel.
    FORK_JOIN_CYCLES = 1500,    // For each doubling of the thread count.
    TASK_CYCLES = 150,          // The overhead of starting a task.
    MAX_BATCH_CYCLES = 1 << 26, // Bounds the delay of a cancellation.
    CANDIDATE_COUNT = 7,
};

_Static_assert(DIM_MAX_TILE_SIZES >= 2 * MAX_RANK, "each axis of a tiling needs a symbol");

static void make_untiled(struct tile_axis *axis) {
    axis->role = TILE_FIXED;
    axis->size = dim_max(axis->extent, 1);
}

void tiling_add(struct tiling *tiling, enum tile_role role, dim extent, int64_t size_or_alignment,
                index_var_set root_axes) {
    struct tile_axis *axis = &tiling->axes[tiling->rank++];
    *axis = (struct tile_axis){.role = role,
                               .cost_role = role,
                               .extent = extent,
                               .alignment = size_or_alignment,
                               .size = size_or_alignment,
                               .root_axes = root_axes,
                               .root_stride = 1,
                               .range_argument = NO_RANGE};
    if (role != TILE_FIXED && dim_get_upper_bound(extent) <= size_or_alignment)
        make_untiled(axis);
}

static double estimate_element_cycles(const struct tiling *tiling, double work) {
    return work / (2 * tiling->lanes); // Two vector operations a cycle.
}

static int64_t get_row_limit(const struct tiling *tiling, int64_t cache_bytes) {
    double cached_rows =
        tiling->row_cache_bytes ? (double)cache_bytes / tiling->row_cache_bytes : 0;
    return max_i64(tiling->row_limit, (int64_t)cached_rows);
}

static bool is_one_task(const struct tiling *tiling, int64_t row_limit) {
    double element_count = 1, rows = 1;
    for (int i = 0; i < tiling->rank; i++) {
        element_count *= (double)dim_get_upper_bound(tiling->axes[i].extent);
        if (tiling->axes[i].role == TILE_ROWS)
            rows *= (double)dim_get_upper_bound(tiling->axes[i].extent);
    }
    return element_count * estimate_element_cycles(
                               tiling, (double)dim_get_upper_bound(tiling->element_work)) <
               2 * THREAD_CYCLES &&
           (!row_limit || rows <= (double)row_limit);
}

void tiling_finish(struct tiling *tiling, struct dim_pool *dims, int64_t cache_bytes) {
    bool is_single_task = is_one_task(tiling, get_row_limit(tiling, cache_bytes));
    for (int i = 0; i < tiling->rank; i++) {
        struct tile_axis *axis = &tiling->axes[i];
        if (axis->role != TILE_FIXED && is_single_task)
            make_untiled(axis);
        else if (axis->role != TILE_FIXED)
            axis->size = dim_make_tile_size(dims, i);
    }
}

// ---- Output regions

int tiling_get_region_alignment(const struct tiling *tiling, int axis) {
    for (int i = 0; i < tiling->rank; i++)
        if (tiling->axes[i].range_argument != NO_RANGE &&
            tiling->axes[i].root_axes & INDEX_VAR_BIT(axis))
            return tiling->axes[i].root_stride;
    return 0;
}

static struct tile_range get_range_in_region(const struct tile_axis *axis,
                                             const struct output_region *region) {
    int64_t first = 0, last = 0, stride = 1, outer = region->outer_index;
    for (int i = region->root_shape.rank - 1; i >= 0; i--) {
        int64_t extent = region->root_shape.dims[i], first_index = 0, last_index = extent - 1;
        if (i == region->axis) {
            first_index = region->begin;
            last_index = region->end - 1;
        } else if (i < region->axis) {
            first_index = last_index = outer % extent;
            outer /= extent;
        }
        if (axis->root_axes & INDEX_VAR_BIT(i)) {
            first += first_index * stride;
            last += last_index * stride;
            stride *= extent;
        }
    }
    return (struct tile_range){first / axis->root_stride, last / axis->root_stride + 1};
}

struct tile_sizes tiling_evaluate_sizes(const struct tiling *tiling, struct bindings *bindings) {
    struct tile_sizes result = {0};
    for (int i = 0; i < tiling->rank; i++) {
        result.extents[i] = dim_evaluate(bindings, tiling->axes[i].extent);
        result.sizes[i] = dim_evaluate(bindings, tiling->axes[i].size);
    }
    return result;
}

int64_t tiling_restrict(const struct tiling *tiling, const struct tile_sizes *sizes,
                        const struct output_region *region, int64_t *arguments) {
    int64_t task_count = 1;
    for (int i = 0; i < tiling->rank; i++) {
        const struct tile_axis *axis = &tiling->axes[i];
        struct tile_range range = axis->range_argument == NO_RANGE
                                      ? (struct tile_range){0, sizes->extents[i]}
                                      : get_range_in_region(axis, region);
        range.tile_count = ceil_divide(range.end - range.begin, sizes->sizes[i]);
        task_count *= range.tile_count;
        if (axis->range_argument != NO_RANGE)
            memcpy(arguments + axis->range_argument, &range, sizeof range);
    }
    return task_count;
}

// ---- The cost model

/// A tiling with the concrete extents of one launch.
struct iteration_space {
    const struct tiling *tiling;
    int64_t extents[2 * MAX_RANK];
    double role_extents[TILE_ROLE_COUNT]; ///< The product of the extents with each cost role.
    double element_cycles;
};

/// Concrete tile sizes, and their estimated cost.
struct tiling_candidate {
    int64_t sizes[2 * MAX_RANK];
    struct task_plan plan;
};

double estimate_fork_join_cycles(int thread_count) {
    return thread_count > 1 ? FORK_JOIN_CYCLES * log2(thread_count) : 0;
}

struct launch_cost estimate_launch_cost(int64_t task_count, int thread_count, double mean_cycles,
                                        double max_cycles) {
    double total_cycles = mean_cycles * (double)task_count;
    double earlier_rounds = (double)(ceil_divide(task_count, thread_count) - 1);
    return (struct launch_cost){total_cycles,
                                fmin(earlier_rounds * mean_cycles + max_cycles, total_cycles),
                                estimate_fork_join_cycles(thread_count)};
}

static double estimate_task_cycles(const struct iteration_space *space, double rows,
                                   double columns) {
    const struct tiling *tiling = space->tiling;
    return rows * columns * space->element_cycles + rows * tiling->row_cost +
           columns * (tiling->column_cost + tiling->column_setup_cost) + TASK_CYCLES;
}

static double count_elements(const struct iteration_space *space) {
    return space->role_extents[TILE_FIXED] * space->role_extents[TILE_ROWS] *
           space->role_extents[TILE_COLUMNS];
}

/// Most kernels give each thread a range of rows, so their data stays in its core's cache. Returns
/// each thread's cycles to move data if instead `sharing_count` threads work on the same rows.
static double estimate_transfer_cycles(const struct iteration_space *space, int thread_count,
                                       double sharing_count) {
    const double element_cycles = 1;
    return element_cycles * count_elements(space) / thread_count * (1 - 1 / fmax(sharing_count, 1));
}

/// Sets the task count, the thread count and the cost of `candidate`.
static void estimate_cost(const struct iteration_space *space, struct tiling_candidate *candidate,
                          int max_thread_count) {
    const struct tiling *tiling = space->tiling;
    double tile_extents[TILE_ROLE_COUNT] = {1, 1, 1}, row_tile_count = 1, column_tile_count = 1;
    struct task_plan *plan = &candidate->plan;
    plan->task_count = 1;
    for (int i = 0; i < tiling->rank; i++) {
        const struct tile_axis *axis = &tiling->axes[i];
        int64_t tile_count = ceil_divide(space->extents[i], candidate->sizes[i]);
        tile_extents[axis->cost_role] *= (double)min_i64(candidate->sizes[i], space->extents[i]);
        plan->task_count *= tile_count;
        row_tile_count *= axis->role == TILE_ROWS || axis->root_axes ? (double)tile_count : 1;
        column_tile_count *= axis->role == TILE_COLUMNS ? (double)tile_count : 1;
    }
    int thread_count = plan->thread_count = (int)min_i64(plan->task_count, max_thread_count);
    double rows = tile_extents[TILE_FIXED] * tile_extents[TILE_ROWS];
    double multiple = fmax(tiling->row_multiple, 1), padded_rows = ceil(rows / multiple) * multiple;
    double mean_columns = space->role_extents[TILE_COLUMNS] / column_tile_count;
    double mean_rows = count_elements(space) / mean_columns / (double)plan->task_count;
    double max_cycles = estimate_task_cycles(space, padded_rows, tile_extents[TILE_COLUMNS]);
    double mean_cycles = estimate_task_cycles(space, mean_rows * padded_rows / rows, mean_columns);
    plan->cost = estimate_launch_cost(plan->task_count, thread_count, mean_cycles, max_cycles);
    plan->cost.overhead_cycles += estimate_transfer_cycles(
        space, thread_count,
        fmax(fmin(column_tile_count, thread_count), thread_count / row_tile_count));
}

struct tiling_cost tiling_cost(const struct tiling *tiling, struct bindings *bindings) {
    struct tiling_cost cost = {.work_cycles = estimate_element_cycles(
                                   tiling, (double)dim_evaluate(bindings, tiling->element_work)),
                               .reload_cycles = tiling->column_cost,
                               .setup_cycles = tiling->column_setup_cost};
    for (int i = 0; i < tiling->rank; i++) {
        double extent = (double)dim_evaluate(bindings, tiling->axes[i].extent);
        cost.work_cycles *= extent;
        cost.reload_cycles *= tiling->axes[i].root_axes ? 1 : extent;
        cost.setup_cycles *= tiling->axes[i].root_axes ? 1 : extent;
    }
    return cost;
}

// ---- Choosing sizes

/// The state of a search for the cheapest tile sizes.
struct tiling_search {
    struct iteration_space space;
    int thread_count;
    int64_t row_count;
    int64_t min_row_parts;      ///< For tiles of the preferred maximum size.
    int64_t min_balanced_parts; ///< For larger tiles, where they divide evenly among the threads.
    struct tiling_candidate best;
};

/// Returns the multiple of `alignment` that divides `extent` evenly into tiles of about
/// `requested`.
static int64_t get_balanced_size(int64_t extent, int64_t requested, int64_t alignment) {
    return round_up(ceil_divide(extent, ceil_divide(extent, requested)), alignment);
}

/// Tries tiles of about `rows` rows, in `column_parts` ranges of columns.
static void try_candidate(struct tiling_search *search, int64_t rows, int64_t column_parts) {
    const struct tiling *tiling = search->space.tiling;
    struct tiling_candidate candidate = search->best;
    for (int i = tiling->rank - 1; i >= 0; i--) {
        const struct tile_axis *axis = &tiling->axes[i];
        int64_t extent = search->space.extents[i];
        if (axis->role == TILE_COLUMNS) {
            candidate.sizes[i] = round_up(ceil_divide(extent, column_parts), axis->alignment);
        } else if (axis->role == TILE_ROWS) {
            candidate.sizes[i] = min_i64(get_balanced_size(extent, rows, axis->alignment), extent);
            rows = candidate.sizes[i] < extent ? 1 : ceil_divide(rows, extent);
        }
    }
    estimate_cost(&search->space, &candidate, search->thread_count);
    if (search->best.plan.task_count == 0 ||
        launch_get_cycles(candidate.plan.cost) < launch_get_cycles(search->best.plan.cost))
        search->best = candidate;
}

/// Returns the extent of the innermost row axis, such as an image's width.
static int64_t get_inner_row_extent(const struct iteration_space *space) {
    for (int i = space->tiling->rank - 1; i >= 0; i--)
        if (space->tiling->axes[i].role == TILE_ROWS)
            return space->extents[i];
    return 1;
}

/// Returns the maximum number of column tiles.
static int64_t count_column_units(const struct iteration_space *space) {
    for (int i = 0; i < space->tiling->rank; i++)
        if (space->tiling->axes[i].role == TILE_COLUMNS)
            return ceil_divide(space->extents[i], space->tiling->axes[i].alignment);
    return 1;
}

/// Tries the largest tiles, and then a few that occupy all threads.
static void try_row_counts(struct tiling_search *search, int64_t column_parts) {
    int64_t rows = ceil_divide(search->row_count, search->min_row_parts);
    int64_t row_thread_count = ceil_divide(search->thread_count, column_parts);
    int64_t parts = round_up(search->min_row_parts, row_thread_count);
    try_candidate(search, rows, column_parts);
    if (row_thread_count > 1 && parts - row_thread_count >= search->min_balanced_parts)
        try_candidate(search, ceil_divide(search->row_count, parts - row_thread_count),
                      column_parts);
    // Whole image rows leave some threads idle, but splitting them may cost more.
    int64_t inner_extent = get_inner_row_extent(&search->space);
    if (inner_extent < rows && inner_extent * parts > search->row_count)
        try_candidate(search, inner_extent, column_parts);
    for (int64_t end = parts + CANDIDATE_COUNT; parts < end; parts++)
        if (ceil_divide(search->row_count, parts) != rows)
            try_candidate(search, rows = ceil_divide(search->row_count, parts), column_parts);
}

static void find_best_candidate(struct tiling_search *search) {
    // On one thread, no partition is cheaper than a single tile.
    if (search->thread_count == 1 && search->min_row_parts == 1) {
        try_candidate(search, search->row_count, 1);
        return;
    }
    int64_t max_parts = min_i64(search->thread_count, 2 * count_column_units(&search->space) - 1);
    for (int parts = 1; parts <= max_parts; parts++)
        if (search->thread_count % parts == 0 || (parts & (parts - 1)) == 0)
            try_row_counts(search, parts);
}

static struct iteration_space evaluate_space(const struct tiling *tiling, struct bindings *bindings,
                                             const struct output_region *region) {
    double element_work = (double)dim_evaluate(bindings, tiling->element_work);
    struct iteration_space space = {tiling, .role_extents = {1, 1, 1},
                                    estimate_element_cycles(tiling, element_work)};
    for (int i = 0; i < tiling->rank; i++) {
        const struct tile_axis *axis = &tiling->axes[i];
        struct tile_range range =
            region && axis->range_argument != NO_RANGE
                ? get_range_in_region(axis, region)
                : (struct tile_range){0, dim_evaluate(bindings, axis->extent)};
        space.extents[i] = range.end - range.begin;
        space.role_extents[axis->cost_role] *= (double)space.extents[i];
    }
    return space;
}

/// Returns the fewest row tiles that suit a cache of `cache_bytes`, and form `batch_count` batches.
static int64_t count_row_parts(const struct tiling_search *search, int64_t cache_bytes,
                               int64_t batch_count) {
    int64_t row_limit = get_row_limit(search->space.tiling, cache_bytes);
    return max_i64(row_limit ? ceil_divide(search->row_count, row_limit) : 1,
                   min_i64(batch_count, search->row_count));
}

static int count_profitable_threads(double cycles, int max_thread_count) {
    double extra_cycles = cycles - 2 * THREAD_CYCLES;
    return extra_cycles < 0 ? 1
                            : (int)fmin(max_thread_count, 2 + extra_cycles / EXTRA_THREAD_CYCLES);
}

struct task_plan tiling_choose(const struct tiling *tiling, struct bindings *bindings,
                               int thread_count, int64_t cache_bytes,
                               const struct output_region *region) {
    struct tiling_search search = {evaluate_space(tiling, bindings, region), .row_count = 1};
    const struct iteration_space *space = &search.space;
    for (int i = 0; i < tiling->rank; i++) {
        const struct tile_axis *axis = &tiling->axes[i];
        search.best.sizes[i] =
            axis->role == TILE_FIXED ? max_i64(dim_evaluate(bindings, axis->size), 1) : 1;
        search.row_count *= axis->role == TILE_ROWS ? space->extents[i] : 1;
    }
    double cycles =
        count_elements(space) * space->element_cycles +
        space->role_extents[TILE_FIXED] * space->role_extents[TILE_COLUMNS] * tiling->column_cost;
    int64_t batch_count = 1 + (int64_t)fmin(cycles / MAX_BATCH_CYCLES, INT32_MAX);
    search.best.plan.thread_count = 1;
    if (count_elements(space) > 0) {
        search.thread_count = count_profitable_threads(cycles, thread_count);
        search.min_row_parts = count_row_parts(&search, cache_bytes, batch_count);
        search.min_balanced_parts = count_row_parts(&search, 2 * cache_bytes, batch_count);
        find_best_candidate(&search);
    }
    for (int i = 0; i < tiling->rank; i++)
        if (tiling->axes[i].role != TILE_FIXED)
            dim_bind(bindings, tiling->axes[i].size, search.best.sizes[i]);
    search.best.plan.max_batch_size = ceil_divide(search.best.plan.task_count, batch_count);
    return search.best.plan;
}
