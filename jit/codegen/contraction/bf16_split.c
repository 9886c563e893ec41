// The GEMM generator for operands that are split into bf16 terms, as bf16_terms.h describes.
//
//   for each task: a range of rows, and a range of columns
//       split each row of A into terms, which form a contiguous matrix
//       multiply that by the weights, with AMX or else with the GEMM generator's register tiles
#include "base/integer.h"
#include "hlir/view.h"
#include "jit/codegen/contraction/amx_tile.h"
#include "jit/codegen/contraction/bf16_terms.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/weights.h"

// ---- Splitting

static ir_value round_to_bf16(struct ir *ir, ir_value x) {
    ir_value bits = ir_emit_integer_bitcast(ir, x);
    bits = ir_emit_binary(ir, IR_ADD, bits, ir_emit_constant_like(ir, bits, BF16_ROUNDING_BIAS));
    return ir_emit_bitcast(
        ir, ir_emit_binary(ir, IR_AND, bits, ir_emit_constant_like(ir, bits, -(1 << 16))),
        KILN_F32);
}

/// Splits the two vectors of A at `position`, and stores their terms. Inactive lanes become zeros.
static void split_vectors(const struct gemm *g, const struct split_rows *split,
                          const struct loop_position *position, struct address destination) {
    struct ir *ir = g->e->ir;
    int term_count = g->node->algorithm->term_count;
    ir_value residual[2], term[2];
    for (int i = 0; i < 2; i++) {
        residual[i] = i < position->unroll_factor ? emit_vector_load(position, i, KILN_F32, g->a)
                                                  : ir_emit_constant_like(ir, residual[0], 0);
        if (term_count > 1)
            residual[i] = ir_emit_binary(ir, IR_MUL, residual[i],
                                         ir_emit_constant_like(ir, residual[i], BF16_TERM_SCALE));
    }
    for (int n = 0; n < term_count; n++) {
        for (int i = 0; i < 2; i++) {
            term[i] = n == term_count - 1 ? residual[i] : round_to_bf16(ir, residual[i]);
            residual[i] = ir_emit_binary(ir, IR_SUB, residual[i], term[i]);
        }
        struct ir_instruction narrow = {
            IR_NARROW, ir_make_vector_type(KILN_BF16, BF16_SPLIT_LANES), {term[0], term[1]}};
        emit_store(g->e, ir_append(ir, narrow),
                   (struct address){destination.buffer,
                                    dim_add(destination.offset, n * split->term_stride)},
                   BF16_SPLIT_LANES);
    }
}

/// Splits one row of A. Stores overrun the innermost reduction axis, and the next iteration of the
/// outer axes overwrites the excess.
static void split_row(const struct gemm *g, const struct split_rows *split, dim row) {
    struct emitter *e = g->e;
    struct address destination = {split->buffer,
                                  dim_mul(dim_sub(row, split->rows.first), split->row_stride)};
    destination = emit_advance(e, destination, KILN_BF16);
    ir_value zeros = ir_emit_integer(e->ir, ir_make_vector_type(KILN_BF16, BF16_SPLIT_LANES), 0);
    int64_t k_size = get_contraction_k_size(g->node);
    for (int n = 0; k_size < split->padded_k_size && n < g->node->algorithm->term_count; n++)
        emit_store(e, zeros,
                   (struct address){destination.buffer,
                                    destination.offset + n * split->term_stride + k_size},
                   BF16_SPLIT_LANES);

    dim k = get_contraction_k_index(g->node);
    for (struct vector_loop loop = gemm_start_k_loop(g, row, 2); vector_loop_next(&loop);)
        split_vectors(g, split, &loop.position,
                      (struct address){destination.buffer,
                                       dim_add(destination.offset,
                                               loop_position_substitute(&loop.position, k))});
}

/// Returns the strides of the split rows. The row stride is an odd number of cache lines.
static struct split_rows compute_split_layout(const struct target *target,
                                              const struct node *node) {
    int k_alignment = target_has_feature(target, FEATURE_AMX_BF16) ? AMX_BLOCK_SIZE : 2;
    struct split_rows split = {.padded_k_size =
                                   round_up(get_contraction_k_size(node), k_alignment)};
    split.term_stride = round_up(get_contraction_k_size(node), BF16_SPLIT_LANES) + BF16_SPLIT_LANES;
    split.row_stride =
        (node->algorithm->term_count * split.term_stride / BF16_SPLIT_LANES | 1) * BF16_SPLIT_LANES;
    return split;
}

static void split_task_rows(const struct gemm *g, struct split_rows *split) {
    struct emitter *e = g->e;
    dim capacity = dim_round_up(gemm_get_row_capacity(g), AMX_BLOCK_SIZE);
    split->buffer =
        emit_scratch(e, dim_mul(capacity, split->row_stride * dtype_get_size(KILN_BF16)));
    split->rows = gemm_get_task_rows(g);
    int depth = ir_get_depth(e->ir);
    split_row(g, split,
              emit_loop(e, split->rows.first, dim_add(split->rows.first, split->rows.count), 1));
    ir_end_to_depth(e->ir, depth);
}

// ---- Multiplying

/// Returns the address of the packed weights. Its offset counts bf16 pairs.
static struct address locate_weights(const struct gemm *g) {
    struct address start = get_weights_address(g->e, g->node);
    return (struct address){start.buffer, dim_div(start.offset, 2)};
}

/// Returns a copy of `node` that reduces over one axis of `pair_count` pairs. The copy is allocated
/// in `arena`, and belongs to no graph.
static struct node *make_paired_contraction(struct arena *arena, struct dim_pool *dims,
                                            const struct node *node, int64_t pair_count) {
    struct access *access = NEW(arena, struct access);
    access->index[1] = node->access->index[1];
    shape_append(&access->reduction_extents, pair_count);
    shape_append(&access->reduction_vars,
                 dim_make_index_var(dims, FIRST_REDUCTION_VAR, pair_count));
    struct node *paired = arena_copy(arena, node, sizeof *node);
    paired->access = access;
    return paired;
}

/// The layout of a panel is [k block, term, pair, column, 2].
void bf16_split_pack_weights(struct graph *graph, const struct node *contraction,
                             struct contraction_descriptor *descriptor) {
    bool uses_amx = target_has_feature(graph->target, FEATURE_AMX_BF16);
    int64_t padded_k_size = compute_split_layout(graph->target, contraction).padded_k_size;
    const struct node *paired = make_paired_contraction(get_scratch_arena(), graph->dim_pool,
                                                        contraction, padded_k_size / 2);
    descriptor->a_dtype = descriptor->b_dtype = KILN_BF16;
    set_register_tile(
        descriptor,
        uses_amx ? (struct register_tile){.mr = AMX_BLOCK_SIZE, .kr = 1, .nr = AMX_BLOCK_SIZE}
                 : gemm_choose_register_tile(graph->target, paired, true, false));

    struct node *weights =
        arrange_padded_weights(graph, contraction, descriptor->nr, padded_k_size);
    int64_t batch = weights->shape.dims[0], columns = weights->shape.dims[2];
    weights = arrange_weights_in_panels(graph, weights, descriptor->nr, descriptor->kr);
    int64_t length = (uses_amx ? AMX_BLOCK_SIZE : padded_k_size) * descriptor->nr;
    weights = graph_reshape(graph, weights,
                            &(struct shape){3, {batch, padded_k_size * columns / length, length}});
    descriptor->packed_weights =
        graph_split_weights(graph, weights, contraction->algorithm->term_count);
}

static void multiply_with_dot_products(struct gemm *g, const struct split_rows *split) {
    const struct node *paired =
        make_paired_contraction(g->e->arena, g->e->dims, g->node, split->padded_k_size / 2);
    struct shape identity = shape_make_identity_index(g->e->dims, &g->row_shape);
    dim row = dim_sub(shape_flatten_index(&g->row_shape, &identity), split->rows.first);
    g->packed_weights = locate_weights(g);
    g->a = (struct address){split->buffer, dim_add(dim_mul(row, split->row_stride / 2),
                                                   paired->access->reduction_vars.dims[0])};
    g->node = paired;
    g->region.intervals[FIRST_REDUCTION_VAR] = make_full_interval(split->padded_k_size / 2);
    gemm_emit_panels(g);
}

void bf16_split_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct node *node = group->contraction;
    bool uses_amx = target_has_feature(e->target, FEATURE_AMX_BF16);
    struct split_rows split = compute_split_layout(e->target, node);
    if (uses_amx)
        amx_emit_configure(e);
    struct gemm g = gemm_create(e, group, get_register_tile(e),
                                (double)split.row_stride * dtype_get_size(KILN_BF16));
    gemm_open_task(&g);
    e->kernel->tiling.lanes *= uses_amx ? 6 / node->algorithm->term_count : 2;
    g.a = prepare_operand_tile(e, group, 0, &g.region, ACCESS_ALONG_K, false);
    split_task_rows(&g, &split);
    if (!uses_amx) {
        multiply_with_dot_products(&g, &split);
        return;
    }
    g.packed_weights = locate_weights(&g);
    amx_emit_panels(&g, &split);
    amx_emit_release(e);
}
