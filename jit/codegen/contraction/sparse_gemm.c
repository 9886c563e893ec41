// The generator for GEMMs whose first operand is rectified, and so about half zeros.
//
// Rows have their zeros at different k, so a register tile is one row by many columns. Every
// multiply-add then loads a vector of B, which the L1 cache sustains at nearly the peak rate.
//
//   for each task: a range of rows, and a range of columns
//       mark the elements of A that are not zero, in a word for each row and k block
//       for each panel of nr columns
//           for each k block, whose weights stay in the L1 cache
//               for each row: accumulate the marked values of k, and add that to the row's sums
//           apply the epilogue
//
// Adding a product of zero changes no sum, unless the weight is infinite or NaN. With such a
// weight, every element is marked.
#include "base/dim_intern.h"
#include "base/integer.h"
#include "hlir/sparsity.h"
#include "jit/codegen/contraction/cost_model.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/sparse_rows.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

enum {
    MIN_ROW_COUNT = 8,   // Fewer rows do not repay loading a block of weights.
    MIN_ROW_LIMIT = 128, // The rows of a task that repay reading the weights again.
    LINE_LENGTH = 16,
    MAX_PREFETCH_LINES = 16, // For one row.
};

bool sparse_gemm_is_applicable(const struct contraction_algorithm *algorithm,
                               const struct selection_options *options,
                               const struct node *contraction) {
    (void)algorithm;
    struct shape rows = contraction_get_row_shape(contraction);
    return options->target->has_bit_scans && node_is_weighted_gemm(contraction) &&
           dim_get_upper_bound(shape_count_elements(&rows)) >= MIN_ROW_COUNT &&
           node_is_rectified(contraction->operands[0]);
}

void sparse_gemm_pack_weights(struct graph *graph, const struct node *contraction,
                              struct contraction_descriptor *descriptor) {
    set_register_tile(descriptor, choose_sparse_tile(graph->target, contraction));
    pack_panels(graph, contraction, descriptor);
    descriptor->skipped_value =
        graph_find_skipped_value(graph, node_get_source(contraction->operands[1]));
}

// ---- One panel and k block

/// The generic state of the microkernel.
struct k_block {
    const struct gemm *g;
    ir_value a, offsets, masks, weights, sums;
    dim row_count, k_begin;
    dim next_weights_offset, prefetch_length; ///< Each row prefetches this much of the next block.
};

static void prefetch_weights(const struct k_block *b, dim row) {
    struct emitter *e = b->g->e;
    dim first = emit_local(e, dim_add(b->next_weights_offset, dim_mul(row, b->prefetch_length)));
    emit_prefetch(e, KILN_F32,
                  (struct address){b->weights, dim_add(first, emit_loop(e, 0, b->prefetch_length,
                                                                        LINE_LENGTH))});
    ir_end_block(e->ir);
}

/// Adds the products of the marked elements of `row` to the variables `accumulators`.
static void accumulate_row(const struct k_block *b, dim row, const ir_value *accumulators) {
    const struct gemm *g = b->g;
    struct emitter *e = g->e;
    struct ir *ir = e->ir;
    ir_value a = emit_element_pointer(
        e, (struct address){b->a, emit_index_load(e, b->offsets, row)}, KILN_F32);
    ir_value mask = emit_load(e, IR_INDEX, (struct address){b->masks, row}, 1),
             remaining = ir_emit_variable(ir, mask);
    emit_loop(e, 0, dim_make_local(e->dims, ir_emit_unary(ir, IR_COUNT_BITS, mask, 0)), 1);
    mask = ir_emit_get(ir, remaining);
    dim k = dim_make_local(e->dims, ir_emit_unary(ir, IR_FIND_BIT, mask, 0));
    ir_emit_set(ir, remaining,
                ir_emit_binary(ir, IR_AND, mask, ir_emit_binary(ir, IR_SUB, mask, emit_dim(e, 1))));
    ir_value x = ir_emit_splat(
        ir, emit_load(e, ir_make_vector_type(KILN_F32, 1), (struct address){a, k}, 1), g->lanes);
    ir_value weights =
        emit_element_pointer(e, (struct address){b->weights, dim_mul(k, g->tile.nr)}, KILN_F32);
    for (int v = 0; v < g->tile.vector_count; v++) {
        ir_value w = emit_load(e, ir_get_type(ir, x),
                               (struct address){weights, (int64_t)v * g->lanes}, g->lanes);
        ir_emit_set(ir, accumulators[v], ir_emit_fma(ir, x, w, ir_emit_get(ir, accumulators[v])));
    }
    ir_end_block(ir);
}

static void store_row(const struct k_block *b, dim row, const ir_value *accumulators,
                      bool adds_earlier_sums) {
    const struct gemm *g = b->g;
    struct ir *ir = g->e->ir;
    for (int v = 0; v < g->tile.vector_count; v++) {
        struct address address = {b->sums,
                                  dim_add(dim_mul(row, g->tile.nr), (int64_t)v * g->lanes)};
        ir_value sum = ir_emit_get(ir, accumulators[v]);
        if (adds_earlier_sums)
            sum = ir_emit_binary(ir, IR_ADD, sum,
                                 emit_load(g->e, ir_get_type(ir, sum), address, g->lanes));
        emit_store(g->e, sum, address, g->lanes);
    }
}

static void emit_rows(const struct k_block *b) {
    struct emitter *e = b->g->e;
    begin_microkernel(e, "sparse GEMM");
    dim row = emit_loop(e, 0, b->row_count, 1);
    prefetch_weights(b, row);
    ir_value accumulators[MAX_SPARSE_VECTORS];
    for (int v = 0; v < b->g->tile.vector_count; v++)
        accumulators[v] = ir_emit_variable(
            e->ir, ir_emit_integer(e->ir, ir_make_vector_type(KILN_F32, b->g->lanes), 0));
    accumulate_row(b, row, accumulators);
    emit_if_less(e, 0, b->k_begin);
    store_row(b, row, accumulators, true);
    ir_begin_else(e->ir);
    store_row(b, row, accumulators, false);
}

static void multiply_panel(const struct sparse_rows *rows) {
    const struct gemm *g = rows->g;
    struct emitter *e = g->e;
    int depth = ir_get_depth(e->ir), nr = g->tile.nr;
    dim tap = emit_loop(e, 0, rows->tap_count, 1), block = emit_loop(e, 0, rows->blocks_per_tap, 1);
    dim channel = dim_mul(block, SPARSE_BLOCK_SIZE),
        k = dim_add(dim_mul(tap, rows->channel_count), channel);
    struct address weights = get_panel_address(e, g->node, get_weights_address(e, g->node),
                                               g->region.intervals[g->column_axis].begin, nr);
    weights.offset = dim_add(weights.offset, dim_mul(k, nr));
    struct k_block b = {g, sparse_locate_channel(rows, tap, channel)};
    b.offsets = emit_generic_pointer(e, (struct address){rows->offsets}, KILN_I64);
    b.masks = sparse_locate_masks(rows, tap, block);
    b.weights = gemm_emit_origin_pointer(g, weights, KILN_F32);
    b.sums = gemm_emit_origin_pointer(g, g->epilogue.buffer, KILN_F32);
    b.row_count = emit_generic_value(e, rows->row_count);
    b.k_begin = emit_generic_value(e, k);
    b.next_weights_offset = emit_generic_value(
        e, dim_mul(dim_min(dim_sub(rows->channel_count, channel), SPARSE_BLOCK_SIZE), nr));
    dim line_count = dim_ceil_div(
        min_i64(rows->channel_count, SPARSE_BLOCK_SIZE) * nr / LINE_LENGTH, rows->row_count);
    b.prefetch_length =
        emit_generic_value(e, dim_mul(dim_min(line_count, MAX_PREFETCH_LINES), LINE_LENGTH));
    emit_rows(&b);
    ir_end_to_depth(e->ir, depth);
}

void sparse_gemm_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct shape *extents = &group->contraction->access->reduction_extents;
    double row_bytes = (double)extents->dims[extents->rank - 1] * sizeof(float);
    struct gemm g = gemm_create(e, group, get_register_tile(e), row_bytes);
    e->kernel->tiling.row_limit = MIN_ROW_LIMIT;
    gemm_open_task(&g);
    g.a = prepare_operand_tile(e, group, 0, &g.region, ACCESS_ALONG_K, false);
    struct sparse_rows rows = sparse_mark_rows(&g);
    gemm_open_panel(&g);
    g.epilogue = epilogue_open(e, group, &g.region, 0);
    multiply_panel(&rows);
    epilogue_close(&g.epilogue);
}
