// Partitions the rows of a loop nest into tasks.
#include "base/integer.h"
#include "jit/codegen/loops/loop_nest.h"

#include <math.h>

enum {
    MAX_SHORT_AXIS_LENGTH = 8,
    // Inner loops with at most this much work are never tiled.
    MAX_UNTILED_WORK = 16 << 10,
    // Each concat input or border makes its own pass over the tile, which must stay in the cache.
    MAX_MULTI_PASS_WORK = 256 << 10,
};

/// Moves short axes with a smaller store stride than the vectorised axis to the end of the tiling
/// order, although their loops may enclose the vectorised loop. A task that covered only part of
/// such an axis would write part of each cache line. Returns whether any axis moved.
static bool move_short_axes_innermost(const struct loop_nest *nest, struct loop_order *order,
                                      int row_loop_count) {
    dim offset = nest->graph->stores.items[0].address.offset, vector_stride = 0, stride = 0;
    if (row_loop_count < 2 || order->index_vars[row_loop_count - 1] != order->vector_var ||
        !dim_get_stride(offset, order->vector_var, &vector_stride))
        return false;
    int level = row_loop_count - 1;
    for (; level > 0; level--) {
        int index_var = order->index_vars[level - 1];
        if (dim_get_upper_bound(nest->loops.intervals[index_var].end) > MAX_SHORT_AXIS_LENGTH ||
            !dim_get_stride(offset, index_var, &stride) ||
            !dim_is_provably_le(stride, vector_stride))
            break;
        order->index_vars[level] = index_var;
    }
    order->index_vars[level] = order->vector_var;
    return level < row_loop_count - 1;
}

static int64_t get_tile_alignment(const struct loop_order *order, int transpose_var,
                                  int index_var) {
    if (index_var == order->vector_var)
        return (int64_t)order->unroll_factor * order->lanes;
    return index_var == transpose_var ? order->lanes : 1;
}

void loop_nest_tile_rows(struct loop_nest *nest, int *tile_vars) {
    struct loop_nest_snapshot snapshot = loop_nest_save(nest);
    bool has_borders = loop_nest_assume_interior(nest).index_var != NO_INDEX_VAR;
    struct tiling *tiling = &nest->graph->e->kernel->tiling;
    struct loop_order order = loop_nest_choose_order(nest);
    int row_loop_count = count_index_vars(nest->row_vars), tiled_count = row_loop_count;
    int transpose_var = loop_nest_find_transpose_var(nest, &order);
    bool revisits_cache_lines =
        transpose_var == NO_INDEX_VAR && move_short_axes_innermost(nest, &order, row_loop_count);
    tiling->element_work = loop_nest_estimate_row_work(nest);
    tiling->lanes = order.lanes;
    loop_nest_restore(nest, &snapshot);
    double work = fmax(dim_estimate_value(tiling->element_work), 1);
    while (tiled_count > 1) {
        double extent = (double)dim_get_upper_bound(
            nest->loops.intervals[order.index_vars[tiled_count - 1]].end);
        if (work * extent > MAX_UNTILED_WORK)
            break;
        work *= fmax(extent, 1);
        tiled_count--;
    }
    if (has_borders || revisits_cache_lines || find_unresolved_concat(nest->graph))
        tiling->row_limit = (int64_t)fmax(MAX_MULTI_PASS_WORK / work, 1);
    for (int i = 0; i < row_loop_count; i++) {
        tile_vars[i] = order.index_vars[i];
        dim extent = nest->loops.intervals[tile_vars[i]].end;
        if (i >= tiled_count)
            tiling_add(tiling, TILE_FIXED, extent, max_i64(dim_get_upper_bound(extent), 1), 0);
        else
            tiling_add(tiling, TILE_ROWS, extent,
                       get_tile_alignment(&order, transpose_var, tile_vars[i]),
                       nest->covered_axes[tile_vars[i]]);
    }
}
