#include "jit/codegen/contraction/task_packing.h"

#include "base/integer.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/weights.h"

enum {
    BLOCK_COLUMNS = 512,
    BLOCK_TILES = 8,      // The register tiles in a block of rows.
    COPY_BLOCK_SIZE = 64, // Values of k, whose rows stay in the TLB for all panels.
    MIN_K_SIZE = 128,     // With fewer, all of a task's rows stay in the L2 cache.
};

bool should_pack_in_task(const struct gemm *g) {
    dim row_count = shape_count_elements(&g->row_shape);
    return !g->e->descriptor->packed_weights && g->node->access->reduction_extents.rank == 1 &&
           dim_get_upper_bound(row_count) > 2LL * BLOCK_TILES * g->tile.mr &&
           row_count == g->row_shape.dims[g->column_axis - 1] &&
           dim_get_upper_bound(get_contraction_k_size(g->node)) >= MIN_K_SIZE &&
           dim_get_upper_bound(g->node->shape.dims[g->column_axis]) > 2LL * g->tile.nr;
}

/// Calls `emit`, for the whole panels and then for a partial one if the column count is dynamic.
/// Loop nests over the former then have a constant width.
static void emit_by_panel_width(const struct gemm *g, void (*emit)(struct gemm *g)) {
    struct interval columns = g->region.intervals[g->column_axis];
    dim length = dim_sub(columns.end, columns.begin), split = columns.begin;
    int depth = ir_get_depth(g->e->ir);
    struct gemm part = *g;
    if (!dim_is_constant(g->node->shape.dims[g->column_axis])) {
        split = dim_add(split, dim_mul(emit_local(g->e, dim_div(length, g->tile.nr)), g->tile.nr));
        part.region.intervals[g->column_axis].end = split;
        emit(&part);
        ir_end_to_depth(g->e->ir, depth);
    }
    part = *g;
    part.region.intervals[g->column_axis].begin = split;
    emit(&part);
    ir_end_to_depth(g->e->ir, depth);
}

static void pack_panels_of_block(struct gemm *g) {
    gemm_open_panel(g);
    copy_second_operand(g->e, g->group, &g->region,
                        get_panel_address(g->e, g->node, g->packed_weights,
                                          g->region.intervals[g->column_axis].begin, g->tile.nr));
}

void emit_task_with_packing(struct gemm g) {
    struct emitter *e = g.e;
    dim k_size = get_contraction_k_size(g.node);
    int64_t block_columns = round_up(BLOCK_COLUMNS, g.tile.nr);
    const struct interval *columns = &g.region.intervals[g.column_axis];
    dim capacity = dim_min(dim_round_up(columns->max_length, g.tile.nr), block_columns);
    ir_value panels =
        emit_scratch(e, dim_mul(dim_mul(capacity, k_size), dtype_get_size(g.node->dtype)));
    gemm_open_block(&g, g.column_axis, block_columns);
    g.packed_weights = (struct address){panels, dim_mul(dim_sub(0, columns->begin), k_size)};
    g.prefetches = true;

    int depth = ir_get_depth(e->ir);
    struct gemm copy = g;
    if (!operand_is_contiguous(e, g.group, 1, FIRST_REDUCTION_VAR))
        gemm_open_block(&copy, FIRST_REDUCTION_VAR, COPY_BLOCK_SIZE);
    emit_by_panel_width(&copy, pack_panels_of_block);
    ir_end_to_depth(e->ir, depth);

    gemm_open_block(&g, g.column_axis - 1, (int64_t)BLOCK_TILES * g.tile.mr);
    gemm_prepare_a(&g, false);
    emit_by_panel_width(&g, gemm_emit_panels);
}
