// The generator for GEMMs with paired products, which is Winograd's inner product of 1968:
//
//     (x0 + b1) * (x1 + b0)  =  x0 * b0 + x1 * b1  +  x0 * x1 + b0 * b1
//
// The last two terms are summed once for each row and each column. Two multiply-adds thus become
// one, and two additions that run on adders which a GEMM leaves idle. Pairing half of the values of
// k fills the processor's dispatch width. paired_weights.h explains the scaling and the accuracy.
//
//   for each task: a range of rows, and a range of columns
//       scale the rows of A, and list those that can be paired and those that cannot
//       for each panel of nr columns
//           for each k block, and each of the two lists: register tiles of mr listed rows
//           apply the epilogue
#include "base/integer.h"
#include "jit/codegen/contraction/cost_model.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/paired_rows.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

enum {
    MR = PAIRED_MR,
    VECTOR_COUNT = 2,
    LINE_LENGTH = 16,
    PREFETCHES_PER_ITERATION = 2,
    MIN_ROW_COUNT = 4,  // Fewer rows wait for the weights.
    MIN_ROW_LIMIT = 64, // The rows of a task that repay reading the weights again.
};

bool paired_gemm_is_applicable(const struct contraction_algorithm *algorithm,
                               const struct selection_options *options,
                               const struct node *contraction) {
    (void)algorithm;
    struct shape rows = contraction_get_row_shape(contraction);
    return target_has_feature(options->target, FEATURE_SPARE_ADDERS) &&
           node_is_weighted_gemm(contraction) && !options->keeps_weight_values &&
           dim_get_upper_bound(shape_count_elements(&rows)) >= MIN_ROW_COUNT;
}

static struct paired_layout get_layout(const struct node *contraction, int nr) {
    return paired_lay_out(get_contraction_k_size(contraction),
                          contraction->shape.dims[get_column_axis(contraction)], nr);
}

void paired_gemm_pack_weights(struct graph *graph, const struct node *contraction,
                              struct contraction_descriptor *descriptor) {
    int nr = VECTOR_COUNT * get_column_lanes(graph->target, contraction);
    set_register_tile(descriptor, (struct register_tile){MR, VECTOR_COUNT, 1, nr});
    struct paired_layout layout = get_layout(contraction, nr);
    descriptor->packed_weights = graph_pack_paired_weights(graph, contraction, &layout);
}

// ---- Register tiles

/// The generic state of the microkernel for one class of rows, one panel and one k block.
struct k_block {
    struct emitter *e;
    enum row_class class;
    int lanes, nr;
    ir_value list, tiles, weights, corrections, column_scales, sums;
    dim row_count, tile_stride, k_begin, k_length;
    dim prefetch_step; ///< In elements.
};

struct tile {
    dim index;
    int row_count;
    ir_value rows;                           ///< A pointer to the packed tile.
    ir_value accumulators[MR][VECTOR_COUNT]; ///< Variables.
};

static ir_value load_vector(const struct k_block *b, ir_value pointer, dim offset, int v) {
    return emit_load(b->e, ir_make_vector_type(KILN_F32, b->lanes),
                     (struct address){pointer, dim_add(offset, (int64_t)v * b->lanes)}, b->lanes);
}

static ir_value load_splat(const struct k_block *b, ir_value pointer, dim offset) {
    return ir_emit_splat(
        b->e->ir,
        emit_load(b->e, ir_make_vector_type(KILN_F32, 1), (struct address){pointer, offset}, 1),
        b->lanes);
}

static struct tile create_tile(const struct k_block *b, dim index, int row_count) {
    struct emitter *e = b->e;
    struct tile tile = {
        index, row_count,
        emit_element_pointer(e, (struct address){b->tiles, dim_mul(index, b->tile_stride)},
                             KILN_F32)};
    for (int r = 0; r < row_count; r++)
        for (int v = 0; v < VECTOR_COUNT; v++)
            tile.accumulators[r][v] = ir_emit_variable(
                e->ir, ir_emit_integer(e->ir, ir_make_vector_type(KILN_F32, b->lanes), 0));
    return tile;
}

/// One iteration of the k loop reads a vector of each row, from these pointers.
struct operands {
    ir_value rows, weights;
};

static ir_value load_element(const struct k_block *b, struct operands operands, int r, int k) {
    return load_splat(b, operands.rows, TILE_ELEMENTS + r * b->lanes + k);
}

static void multiply_add(struct ir *ir, ir_value a, ir_value b, ir_value accumulator) {
    ir_emit_set(ir, accumulator, ir_emit_fma(ir, a, b, ir_emit_get(ir, accumulator)));
}

static void accumulate_product(const struct k_block *b, const struct tile *tile,
                               struct operands operands, int k) {
    ir_value weights[VECTOR_COUNT];
    for (int v = 0; v < VECTOR_COUNT; v++)
        weights[v] = load_vector(b, operands.weights, (int64_t)k * b->nr, v);
    for (int r = 0; r < tile->row_count; r++) {
        ir_value x = load_element(b, operands, r, k);
        for (int v = 0; v < VECTOR_COUNT; v++)
            multiply_add(b->e->ir, x, weights[v], tile->accumulators[r][v]);
    }
}

static void accumulate_pair(const struct k_block *b, const struct tile *tile,
                            struct operands operands, int k) {
    struct ir *ir = b->e->ir;
    ir_value weights[2][VECTOR_COUNT];
    for (int i = 0; i < 2; i++)
        for (int v = 0; v < VECTOR_COUNT; v++)
            weights[i][v] = load_vector(b, operands.weights, (int64_t)(k + i) * b->nr, v);
    for (int r = 0; r < tile->row_count; r++) {
        ir_value x0 = load_element(b, operands, r, k);
        ir_value x1 = load_element(b, operands, r, k + 1);
        for (int v = 0; v < VECTOR_COUNT; v++) {
            ir_value left = ir_emit_binary(ir, IR_ADD, x0, weights[1][v]);
            multiply_add(ir, left, ir_emit_binary(ir, IR_ADD, x1, weights[0][v]),
                         tile->accumulators[r][v]);
        }
    }
}

/// Together, the tiles of a block prefetch the next block's weights at an even rate. One row
/// is faster with the hardware's prefetching alone.
static void accumulate(const struct k_block *b, const struct tile *tile) {
    struct emitter *e = b->e;
    dim iteration_count = emit_local(e, dim_div(b->k_length, b->lanes));
    dim stride = emit_local(e, dim_mul(b->prefetch_step, PREFETCHES_PER_ITERATION));
    dim slice = dim_add(dim_mul(b->k_length, b->nr),
                        dim_mul(dim_mul(tile->index, iteration_count), stride));
    ir_value next_weights = emit_element_pointer(e, (struct address){b->weights, slice}, KILN_F32);
    dim iteration = emit_loop(e, 0, iteration_count, 1), first_k = dim_mul(iteration, b->lanes);
    for (int i = 0; tile->row_count > 1 && i < PREFETCHES_PER_ITERATION; i++)
        emit_prefetch(e, KILN_F32,
                      (struct address){next_weights, dim_add(dim_mul(iteration, stride),
                                                             dim_mul(b->prefetch_step, i))});
    struct operands operands = {
        emit_element_pointer(e, (struct address){tile->rows, dim_mul(first_k, MR)}, KILN_F32),
        emit_element_pointer(e, (struct address){b->weights, dim_mul(first_k, b->nr)}, KILN_F32)};
    for (int k = 0; k < b->lanes; k++) {
        if (b->class == PAIRED_ROWS && k % PAIRED_GROUP_SIZE == 0)
            accumulate_pair(b, tile, operands, k++);
        else
            accumulate_product(b, tile, operands, k);
    }
    ir_end_block(e->ir);
}

/// Returns a pointer to the sums of row `r`. The excess rows of a partial tile get the last row's.
/// They cost nothing, since fewer accumulators would be bound by latency.
static ir_value locate_sums(const struct k_block *b, const struct tile *tile, int r) {
    struct emitter *e = b->e;
    dim row = emit_index_load(e, b->list,
                              dim_min(dim_add(dim_mul(tile->index, MR), r + 1), b->row_count));
    return emit_element_pointer(e, (struct address){b->sums, dim_mul(row, b->nr)}, KILN_F32);
}

/// Returns the block's products for vector `v` of row `r`, plus `earlier_sum` unless that is 0.
static ir_value complete_sum(const struct k_block *b, const struct tile *tile, int r, int v,
                             ir_value earlier_sum) {
    struct ir *ir = b->e->ir;
    ir_value sum = ir_emit_get(ir, tile->accumulators[r][v]),
             scale = load_vector(b, b->column_scales, 0, v);
    if (b->class == PAIRED_ROWS) {
        ir_value correction =
            ir_emit_binary(ir, IR_ADD, load_splat(b, tile->rows, TILE_CORRECTIONS + r),
                           load_vector(b, b->corrections, 0, v));
        sum = ir_emit_binary(ir, IR_ADD, sum, correction);
        scale = ir_emit_binary(ir, IR_MUL, scale, load_splat(b, tile->rows, TILE_SCALES + r));
    }
    return earlier_sum ? ir_emit_fma(ir, sum, scale, earlier_sum)
                       : ir_emit_binary(ir, IR_MUL, sum, scale);
}

/// Stores the rows last to first, so that the last row overwrites the excess ones.
static void store_tile(const struct k_block *b, const struct tile *tile, bool adds_earlier_sums) {
    ir_value sums[MR], results[MR][VECTOR_COUNT];
    for (int r = 0; r < tile->row_count; r++) {
        sums[r] = locate_sums(b, tile, r);
        for (int v = 0; v < VECTOR_COUNT; v++)
            results[r][v] =
                complete_sum(b, tile, r, v, adds_earlier_sums ? load_vector(b, sums[r], 0, v) : 0);
    }
    for (int r = tile->row_count - 1; r >= 0; r--)
        for (int v = 0; v < VECTOR_COUNT; v++)
            emit_store(b->e, results[r][v], (struct address){sums[r], (int64_t)v * b->lanes},
                       b->lanes);
}

static void emit_tile(const struct k_block *b, dim index, int row_count) {
    struct tile tile = create_tile(b, index, row_count);
    accumulate(b, &tile);
    emit_if_less(b->e, 0, b->k_begin);
    store_tile(b, &tile, true);
    ir_begin_else(b->e->ir);
    store_tile(b, &tile, false);
    ir_end_block(b->e->ir);
}

static void emit_tiles(const struct k_block *b) {
    struct emitter *e = b->e;
    begin_microkernel(e, b->class == PAIRED_ROWS ? "paired GEMM" : "unpaired GEMM");
    emit_prefetch(e, KILN_F32,
                  (struct address){b->corrections}); // They are outside the weights' stream.
    emit_prefetch(e, KILN_F32, (struct address){b->column_scales});
    emit_if_less(e, b->row_count, 2); // With fewer instructions, more of its loads are in flight.
    emit_tile(b, 0, 1);
    ir_begin_else(e->ir);
    emit_tile(b, emit_loop(e, 0, dim_ceil_div(b->row_count, MR), 1), MR);
}

// ---- The kernel

static ir_value emit_packed_pointer(const struct gemm *g, dim offset) {
    return gemm_emit_origin_pointer(g, paired_get_address(g, offset), KILN_F32);
}

static void multiply_block(const struct gemm *g, const struct paired_layout *layout,
                           const struct paired_rows *rows, dim block_index, enum row_class class) {
    struct emitter *e = g->e;
    int nr = g->tile.nr, depth = ir_get_depth(e->ir);
    dim column = g->region.intervals[g->column_axis].begin,
        k = dim_mul(block_index, layout->k_block_size);
    dim row_count = emit_index_load(e, rows->lists[class], 0);
    emit_if_less(e, 0, row_count);
    struct k_block b = {e, class, g->lanes, nr};
    b.list = emit_generic_pointer(e, (struct address){rows->lists[class]}, KILN_I64);
    b.tiles = emit_generic_pointer(
        e, (struct address){rows->tiles[class], dim_mul(block_index, rows->block_stride)},
        KILN_F32);
    b.weights = emit_packed_pointer(
        g,
        dim_add(layout->weights, dim_add(dim_mul(column, layout->padded_k_size), dim_mul(k, nr))));
    b.corrections = emit_packed_pointer(
        g, dim_add(layout->corrections,
                   dim_add(dim_mul(column, layout->k_block_count), dim_mul(block_index, nr))));
    b.column_scales = emit_packed_pointer(g, dim_add(layout->column_scales, column));
    b.sums = gemm_emit_origin_pointer(g, g->epilogue.buffer, KILN_F32);
    b.row_count = emit_generic_value(e, row_count);
    b.tile_stride = emit_generic_size(e, rows->tile_stride);
    b.k_begin = emit_generic_value(e, k);
    b.k_length =
        emit_generic_value(e, dim_min(layout->k_block_size, dim_sub(layout->padded_k_size, k)));
    b.prefetch_step = emit_generic_value(
        e, dim_min(dim_ceil_div((int64_t)g->lanes * nr * MR / PREFETCHES_PER_ITERATION, row_count),
                   LINE_LENGTH));
    emit_tiles(&b);
    ir_end_to_depth(e->ir, depth);
}

void paired_gemm_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    struct register_tile tile = get_register_tile(e);
    struct paired_layout layout = get_layout(group->contraction, tile.nr);
    struct gemm g = gemm_create(e, group, tile, (double)layout.padded_k_size * sizeof(float));
    e->kernel->tiling.row_limit = MIN_ROW_LIMIT;
    e->kernel->tiling.row_cost = estimate_paired_row_cycles(e->target, group->contraction);
    e->kernel->tiling.row_multiple = MR;
    gemm_open_task(&g);
    g.a = prepare_operand_tile(e, group, 0, &g.region, ACCESS_ALONG_K, false);
    struct paired_rows rows = paired_prepare_rows(&g, &layout);
    gemm_open_panel(&g);
    g.epilogue = epilogue_open(e, group, &g.region, 0);
    int depth = ir_get_depth(e->ir);
    dim block_index = emit_loop(e, 0, layout.k_block_count, 1);
    for (enum row_class class = 0; class < ROW_CLASS_COUNT; class++)
        multiply_block(&g, &layout, &rows, block_index, class);
    ir_end_to_depth(e->ir, depth);
    epilogue_close(&g.epilogue);
}
