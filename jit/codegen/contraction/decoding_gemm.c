// The generator for f32 matrix products with narrow weights (narrow_weights.h).
//
// With many rows, each k block of a panel is decoded into the L1 cache, for the GEMM generator's
// register tiles to read. With few, the product is bound by memory, and each row decodes the
// weights in registers as it multiplies them.
#include "base/integer.h"
#include "jit/codegen/contraction/narrow_weights.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

enum {
    MAX_FEW_ROWS = 2,
    ACCUMULATOR_COUNT = 8, // Enough to hide the latency of multiply-adds.
    SUM_BLOCK_SIZE = 256,  // An accumulator restarts after this many terms.
};

void decoding_gemm_pack_weights(struct graph *graph, const struct node *contraction,
                                struct contraction_descriptor *descriptor) {
    set_register_tile(descriptor, gemm_choose_kernel_tile(graph->target, contraction, false));
    pack_narrow_weights(graph, contraction, descriptor, descriptor->nr);
}

// ---- Many rows

static struct address decode_block(const struct gemm *g) {
    struct emitter *e = g->e;
    struct interval k = g->region.intervals[FIRST_REDUCTION_VAR];
    int nr = g->tile.nr, length = get_decode_group_length(g->node);
    ir_value buffer = emit_scratch(e, dim_mul(k.max_length, (int64_t)sizeof(float) * nr));
    ir_value destination = emit_generic_pointer(e, (struct address){buffer}, KILN_F32);
    struct narrow_panel panel = narrow_panel_create(g);
    dim first_group = emit_generic_value(e, dim_div(k.begin, length));
    dim group_count = emit_generic_value(e, dim_div(dim_sub(k.end, k.begin), length));

    int depth = ir_get_depth(e->ir);
    begin_microkernel(e, "decode weights");
    dim group = emit_loop(e, 0, group_count, 1);
    narrow_panel_prefetch(&panel, dim_add(first_group, group), length);
    for (int column = 0; column < nr; column += g->lanes) {
        ir_value weights[INT4_WORD_LENGTH];
        narrow_panel_decode(&panel, dim_add(first_group, group), length, column, weights);
        for (int i = 0; i < length; i++)
            emit_store(e, weights[i],
                       (struct address){destination, dim_add(dim_mul(group, (int64_t)length * nr),
                                                             i * nr + column)},
                       g->lanes);
    }
    ir_end_to_depth(e->ir, depth);
    dim row = dim_sub(g->node->access->reduction_vars.dims[0], k.begin);
    dim column =
        dim_sub(make_unbounded_index(e, g->column_axis), g->region.intervals[g->column_axis].begin);
    return (struct address){buffer, dim_add(dim_mul(row, nr), column)};
}

// ---- Few rows

/// One row times one panel.
struct row_product {
    struct narrow_panel panel;
    ir_value a;
    int vector_count, group_length;
    int accumulators_per_vector;
};

/// Adds the products of the groups [begin, end) to the variables `totals`.
static void accumulate_groups(const struct row_product *p, dim begin, dim end,
                              const ir_value *totals) {
    struct emitter *e = p->panel.e;
    struct ir *ir = e->ir;
    int lanes = p->panel.lanes, count = p->accumulators_per_vector;
    ir_value accumulators[ACCUMULATOR_COUNT], weights[INT4_WORD_LENGTH];
    for (int i = 0; i < p->vector_count * count; i++)
        accumulators[i] =
            ir_emit_variable(ir, ir_emit_integer(ir, ir_make_vector_type(KILN_F32, lanes), 0));
    dim group = emit_loop(e, begin, end, 1);
    narrow_panel_prefetch(&p->panel, group, p->group_length);
    for (int v = 0; v < p->vector_count; v++) {
        narrow_panel_decode(&p->panel, group, p->group_length, v * lanes, weights);
        for (int i = 0; i < p->group_length; i++) {
            struct address element = {p->a, dim_add(dim_mul(group, p->group_length), i)};
            ir_value a = ir_emit_splat(
                ir, emit_load(e, ir_make_vector_type(KILN_F32, 1), element, 1), lanes);
            ir_value sum = accumulators[v * count + i % count];
            ir_emit_set(ir, sum, ir_emit_fma(ir, a, weights[i], ir_emit_get(ir, sum)));
        }
    }
    ir_end_block(ir);
    for (int i = 0; i < p->vector_count * count; i++) {
        ir_value sum = ir_emit_get(ir, accumulators[i]);
        ir_emit_set(ir, totals[i / count],
                    ir_emit_binary(ir, IR_ADD, sum, ir_emit_get(ir, totals[i / count])));
    }
}

static void multiply_row(const struct gemm *g, dim row) {
    struct emitter *e = g->e;
    struct row_product p = {narrow_panel_create(g), gemm_emit_row_pointer(g, row, g->a, KILN_F32),
                            g->tile.vector_count, get_decode_group_length(g->node)};
    // A power of two, so that the terms of a group are shared equally.
    p.accumulators_per_vector =
        (int)min_i64(1 << (31 - __builtin_clz(ACCUMULATOR_COUNT / p.vector_count)), p.group_length);
    ir_value sums = gemm_emit_row_pointer(g, row, g->epilogue.buffer, KILN_F32),
             totals[MAX_UNROLL_FACTOR];
    dim group_count = emit_generic_size(e, get_contraction_k_size(g->node) / p.group_length);
    int64_t block_groups = (int64_t)SUM_BLOCK_SIZE * p.accumulators_per_vector / p.group_length;

    begin_microkernel(e, "decoding GEMV");
    for (int v = 0; v < p.vector_count; v++)
        totals[v] = ir_emit_variable(
            e->ir, ir_emit_integer(e->ir, ir_make_vector_type(KILN_F32, g->lanes), 0));
    dim begin = emit_loop(e, 0, group_count, block_groups);
    accumulate_groups(&p, begin, dim_min(dim_add(begin, block_groups), group_count), totals);
    ir_end_block(e->ir);
    for (int v = 0; v < p.vector_count; v++)
        emit_store(e, ir_emit_get(e->ir, totals[v]), (struct address){sums, (int64_t)v * g->lanes},
                   g->lanes);
}

static void emit_few_rows(struct gemm g) {
    int task_depth = ir_get_depth(g.e->ir);
    struct row_range rows = gemm_get_task_rows(&g);
    gemm_open_panel(&g);
    g.epilogue = epilogue_open(g.e, g.group, &g.region, 0);
    int depth = ir_get_depth(g.e->ir);
    multiply_row(&g, emit_loop(g.e, rows.first, dim_add(rows.first, rows.count), 1));
    ir_end_to_depth(g.e->ir, depth);
    epilogue_close(&g.epilogue);
    ir_end_to_depth(g.e->ir, task_depth);
}

// ---- The kernel

void decoding_gemm_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct node *node = group->contraction;
    struct gemm g = gemm_create(e, group, get_register_tile(e),
                                (double)sizeof(float) * (double)get_contraction_k_size(node));
    e->kernel->tiling.row_limit = MIN_ROWS_PER_COPY;
    e->kernel->tiling.column_setup_cost = 2 * (double)get_contraction_k_size(node) / g.lanes;
    gemm_open_task(&g);
    gemm_prepare_a(&g, true);
    g.packed_weights = get_weights_address(e, node);
    g.k_alignment = get_decode_group_length(node);
    g.compute_b_block = decode_block;

    if (gemm_begin_few_rows(&g, MAX_FEW_ROWS))
        emit_few_rows(g);
    if (gemm_begin_many_rows(&g, MAX_FEW_ROWS))
        gemm_emit_panels(&g);
}
