// The loops around the tile registers:
//
//   for each panel of 32 columns, and each block of 32 rows
//       for each chunk of k: accumulate in 2x2 registers, and add those to the block's totals
//       recompute in f32 each row whose totals are not finite
//       apply the epilogue to each row
#include "jit/codegen/contraction/amx_tile.h"

#include "base/integer.h"
#include "jit/codegen/arithmetic.h"
#include "jit/codegen/contraction/bf16_terms.h"

enum {
    LANES = 16, // A tile register has LANES rows, each of LANES f32 sums or bf16 pairs.
    ROW_BYTES = 64,
    PAIRS_PER_TERM = LANES * AMX_BLOCK_SIZE, // In one term of a k block of the weights.
    K_CHUNK_SIZE = 512, // Accumulators restart this often, which bounds their rounding error.
    F32_K_CHUNK_SIZE = 256,
    PREFETCH_SLICE_COUNT = 4, // The row blocks that share the prefetching of the next panel.
};

// The first register of each operand. C has four registers, and A and B two each.
enum tile_register { C_REGISTERS = 0, A_REGISTERS = 4, B_REGISTERS = 6 };

struct row_block {
    const struct gemm *gemm;
    const struct split_rows *split;
    struct address weights;      ///< The panel. Its offset counts bf16 pairs.
    ir_value chunk_sums, totals; ///< Scratch buffers of 32x32 f32 sums.
    dim first_row, row_count;    ///< A range of the task's rows.
};

// ---- Tile registers

static void emit_tile_op(struct emitter *e, enum ir_op op, int registers, ir_value address,
                         int64_t stride) {
    ir_append(e->ir,
              (struct ir_instruction){op, .operands = {address, stride ? emit_dim(e, stride) : 0},
                                      .immediate = registers});
}

static void multiply_tiles(struct emitter *e, int c_register, int a_register, int b_register) {
    emit_tile_op(e, IR_TILE_DOT, 100 * b_register + 10 * a_register + c_register, 0, 0);
}

void amx_emit_configure(struct emitter *e) {
    // The tile configuration: palette 1, then each register's bytes per row (u16) and rows (u8).
    enum { WIDTHS = ROW_BYTES * 0x10001, HEIGHTS = LANES * 0x1010101 };
    static const int32_t words[LANES] = {1,      [4] = WIDTHS,   WIDTHS, WIDTHS,
                                         WIDTHS, [12] = HEIGHTS, HEIGHTS};
    ir_value lanes[LANES], configuration = emit_scratch(e, sizeof words);
    for (int i = 0; i < LANES; i++)
        lanes[i] = ir_emit_integer(e->ir, ir_make_vector_type(KILN_I32, 1), words[i]);
    emit_store(e, ir_emit_vector(e->ir, lanes, LANES), (struct address){configuration}, LANES);
    emit_tile_op(e, IR_TILES_BEGIN, 0, configuration, 0);
}

void amx_emit_release(struct emitter *e) {
    ir_end_to_depth(e->ir, 0);
    emit_tile_op(e, IR_TILES_END, 0, 0, 0);
}

static dim get_weights_offset(const struct row_block *b, dim block, int term) {
    return dim_add(b->weights.offset,
                   dim_mul(dim_add(dim_mul(block, b->gemm->node->algorithm->term_count), term),
                           PAIRS_PER_TERM));
}

static void load_rows(const struct row_block *b, dim block, int term, int half) {
    const struct split_rows *split = b->split;
    dim offset = dim_add(dim_mul(dim_add(b->first_row, (int64_t)half * LANES), split->row_stride),
                         dim_add(dim_mul(block, AMX_BLOCK_SIZE), term * split->term_stride));
    emit_tile_op(
        b->gemm->e, IR_TILE_LOAD, A_REGISTERS + half,
        emit_element_pointer(b->gemm->e, (struct address){split->buffer, offset}, KILN_BF16),
        split->row_stride * dtype_get_size(KILN_BF16));
}

static void load_weights(const struct row_block *b, dim block, int term, int half) {
    struct address address = {b->weights.buffer,
                              dim_add(get_weights_offset(b, block, term), (int64_t)half * LANES)};
    emit_tile_op(b->gemm->e, IR_TILE_LOAD, B_REGISTERS + half,
                 emit_element_pointer(b->gemm->e, address, KILN_I32), 2 * (int64_t)ROW_BYTES);
}

static void prefetch_next_panel(const struct row_block *b, dim block) {
    int64_t pair_count =
        b->gemm->node->algorithm->term_count * PAIRS_PER_TERM / PREFETCH_SLICE_COUNT;
    dim slice = dim_mod(dim_div(b->first_row, AMX_BLOCK_SIZE), PREFETCH_SLICE_COUNT);
    dim start =
        dim_add(get_weights_offset(b, dim_add(block, b->split->padded_k_size / AMX_BLOCK_SIZE), 0),
                dim_mul(slice, pair_count));
    for (int64_t pair = 0; pair < pair_count; pair += LANES)
        emit_prefetch(b->gemm->e, KILN_I32,
                      (struct address){b->weights.buffer, dim_add(start, pair)});
}

/// Accumulates k block `block` for the rows of `half_count` (1 or 2) A registers.
static void multiply_block(const struct row_block *b, dim block, int half_count) {
    // Pairs of (A term, B term), ordered so that consecutive pairs share one operand.
    static const int order[][2] = {{2, 0}, {1, 0}, {1, 1}, {0, 1}, {0, 2}, {0, 0}};
    int loaded_terms[] = {-1, -1};
    for (int i = 0; i < COUNT_OF(order); i++) {
        int term_count = b->gemm->node->algorithm->term_count, a_term = order[i][0],
            b_term = order[i][1];
        if (a_term + b_term >= term_count)
            continue;
        for (int accumulator = 0; accumulator < 2 * half_count; accumulator++) {
            int row = accumulator / 2, column = accumulator % 2;
            if (a_term != loaded_terms[0] && column == 0)
                load_rows(b, block, a_term, row);
            if (b_term != loaded_terms[1] && row == 0)
                load_weights(b, block, b_term, column);
            multiply_tiles(b->gemm->e, C_REGISTERS + accumulator, A_REGISTERS + row,
                           B_REGISTERS + column);
        }
        loaded_terms[0] = a_term;
        loaded_terms[1] = b_term;
    }
}

static struct address get_sums_address(ir_value sums_buffer, dim row, int half) {
    return (struct address){sums_buffer,
                            dim_add(dim_mul(row, AMX_BLOCK_SIZE), (int64_t)half * LANES)};
}

static void multiply_chunk(const struct row_block *b, struct interval blocks, int half_count,
                           ir_value sums_buffer) {
    struct emitter *e = b->gemm->e;
    for (int accumulator = 0; accumulator < 2 * half_count; accumulator++)
        emit_tile_op(e, IR_TILE_ZERO, C_REGISTERS + accumulator, 0, 0);
    int depth = ir_get_depth(e->ir);
    dim block = emit_loop(e, blocks.begin, blocks.end, 1);
    if (b->gemm->prefetches)
        prefetch_next_panel(b, block);
    multiply_block(b, block, half_count);
    ir_end_to_depth(e->ir, depth);
    for (int accumulator = 0; accumulator < 2 * half_count; accumulator++)
        emit_tile_op(
            e, IR_TILE_STORE, C_REGISTERS + accumulator,
            emit_element_pointer(
                e,
                get_sums_address(sums_buffer, (int64_t)(accumulator / 2) * LANES, accumulator % 2),
                KILN_F32),
            2 * (int64_t)ROW_BYTES);
}

// ---- Totals

static ir_value load_sums(struct emitter *e, ir_value sums_buffer, dim row, int half) {
    return emit_load(e, ir_make_vector_type(KILN_F32, LANES),
                     get_sums_address(sums_buffer, row, half), LANES);
}

static ir_value emit_zeros(struct ir *ir) {
    return ir_emit_integer(ir, ir_make_vector_type(KILN_F32, LANES), 0);
}

/// Adds the unscaled chunk sums to the totals. `nan_check` becomes NaN if a total is not finite.
static void add_chunk_to_totals(const struct row_block *b, dim first_block, ir_value nan_check) {
    struct emitter *e = b->gemm->e;
    struct ir *ir = e->ir;
    int depth = ir_get_depth(ir);
    dim row = emit_loop(e, 0, b->row_count, 1);
    dim loaded_lanes = emit_local(e, dim_min(dim_mul(first_block, LANES), LANES));
    ir_value scale = ir_emit_constant_like(
        ir, emit_zeros(ir),
        b->gemm->node->algorithm->term_count > 1 ? 1.0 / BF16_TERM_SCALE / BF16_TERM_SCALE : 1);
    ir_value totals[2];
    for (int half = 0; half < 2; half++) {
        struct address address = get_sums_address(b->totals, row, half);
        ir_value previous = loaded_lanes == 0 ? emit_zeros(ir)
                                              : emit_load(e, ir_make_vector_type(KILN_F32, LANES),
                                                          address, loaded_lanes);
        totals[half] = ir_emit_fma(ir, load_sums(e, b->chunk_sums, row, half), scale, previous);
        emit_store(e, totals[half], address, LANES);
    }
    ir_emit_set(ir, nan_check,
                ir_emit_fma(ir, ir_emit_binary(ir, IR_ADD, totals[0], totals[1]), emit_zeros(ir),
                            ir_emit_get(ir, nan_check)));
    ir_end_to_depth(ir, depth);
}

/// Computes the totals of the row block. Returns a vector that has a NaN if any is not finite.
static ir_value accumulate_row_block(const struct row_block *b) {
    struct emitter *e = b->gemm->e;
    int64_t block_count = b->split->padded_k_size / AMX_BLOCK_SIZE;
    int64_t blocks_per_chunk =
        ceil_divide(block_count, ceil_divide(b->split->padded_k_size, K_CHUNK_SIZE));
    bool is_final = b->gemm->node->algorithm->term_count == 1 && blocks_per_chunk == block_count;
    ir_value nan_check = ir_emit_variable(e->ir, emit_zeros(e->ir)),
             sums_buffer = is_final ? b->totals : b->chunk_sums;
    int depth = ir_get_depth(e->ir);
    dim first_block = emit_loop(e, 0, block_count, blocks_per_chunk);
    struct interval chunk = {
        first_block, emit_local(e, dim_min(dim_add(first_block, blocks_per_chunk), block_count))};
    ir_begin_if_less(e->ir, emit_dim(e, LANES), emit_dim(e, b->row_count));
    multiply_chunk(b, chunk, 2, sums_buffer);
    ir_begin_else(e->ir);
    multiply_chunk(b, chunk, 1, sums_buffer);
    ir_end_block(e->ir);
    if (!is_final)
        add_chunk_to_totals(b, first_block, nan_check);
    ir_end_to_depth(e->ir, depth);
    return ir_emit_get(e->ir, nan_check);
}

// ---- The f32 fallback, for values that cannot be split

/// Reconstructs from their terms the f32 weights at reduction index `k`, for one register's
/// columns.
static ir_value reconstruct_weights(const struct row_block *b, dim k, int half) {
    struct emitter *e = b->gemm->e;
    struct ir *ir = e->ir;
    struct ir_type words = ir_make_vector_type(KILN_I32, LANES);
    ir_value half_bits = ir_emit_integer(ir, words, 16), sum = 0, terms[MAX_BF16_TERMS] = {0};
    ir_value shift = ir_emit_splat(
        ir, ir_emit_convert(ir, emit_dim(e, dim_mul(dim_mod(k, 2), 16)), KILN_I32), LANES);
    dim block_offset =
        dim_add(dim_mul(dim_mod(dim_div(k, 2), LANES), AMX_BLOCK_SIZE), (int64_t)half * LANES);
    for (int n = 0; n < b->gemm->node->algorithm->term_count; n++) {
        struct address address = {
            b->weights.buffer,
            dim_add(get_weights_offset(b, dim_div(k, AMX_BLOCK_SIZE), n), block_offset)};
        terms[n] = ir_emit_binary(
            ir, IR_SHIFT_LEFT,
            ir_emit_binary(ir, IR_SHIFT_RIGHT, emit_load(e, words, address, LANES), shift),
            half_bits);
        ir_value term = ir_emit_bitcast(ir, terms[n], KILN_F32);
        sum = sum ? ir_emit_binary(ir, IR_ADD, sum, term) : term;
    }
    ir_value unsplit_bits = terms[1];
    if (terms[2])
        unsplit_bits = ir_emit_binary(
            ir, IR_OR, unsplit_bits,
            ir_emit_binary(ir, IR_AND, ir_emit_binary(ir, IR_SHIFT_RIGHT, terms[2], half_bits),
                           ir_emit_integer(ir, words, UINT16_MAX)));
    return ir_emit_select(
        ir, ir_emit_is_nan(ir, sum), ir_emit_bitcast(ir, unsplit_bits, KILN_F32),
        ir_emit_binary(ir, IR_MUL, sum, ir_emit_constant_like(ir, sum, 1.0 / BF16_TERM_SCALE)));
}

static ir_value accumulate_in_f32(const struct row_block *b, struct loop_position row, int half) {
    struct emitter *e = b->gemm->e;
    struct ir *ir = e->ir;
    const struct node *node = b->gemm->node;
    ir_value total = ir_emit_variable(ir, emit_zeros(ir));
    int outer_depth = ir_get_depth(ir);
    dim k_begin = emit_loop(e, 0, get_contraction_k_size(node), F32_K_CHUNK_SIZE);
    ir_value chunk_sum = ir_emit_variable(ir, emit_zeros(ir));
    int inner_depth = ir_get_depth(ir);
    dim k = emit_loop(e, k_begin,
                      dim_min(dim_add(k_begin, F32_K_CHUNK_SIZE), get_contraction_k_size(node)), 1);
    struct shape index = shape_unflatten_offset(&node->access->reduction_extents, k);
    for (int i = 0; i < index.rank; i++)
        loop_position_bind(&row, FIRST_REDUCTION_VAR + i, index.dims[i]);
    ir_value element = emit_vector_load(&row, 0, KILN_F32, b->gemm->a);
    ir_value weights = reconstruct_weights(b, k, half);
    ir_emit_set(ir, chunk_sum, ir_emit_fma(ir, element, weights, ir_emit_get(ir, chunk_sum)));
    ir_end_to_depth(ir, inner_depth);
    ir_emit_set(ir, total,
                ir_emit_binary(ir, IR_ADD, ir_emit_get(ir, total), ir_emit_get(ir, chunk_sum)));
    ir_end_to_depth(ir, outer_depth);
    return ir_emit_get(ir, total);
}

static struct loop_position make_row_position(const struct row_block *b, dim row) {
    return gemm_make_row_position(
        b->gemm, emit_local(b->gemm->e, dim_add(dim_add(b->split->rows.first, b->first_row), row)));
}

static void recompute_nonfinite_rows(const struct row_block *b, ir_value nan_check) {
    struct emitter *e = b->gemm->e;
    int depth = ir_get_depth(e->ir);
    emit_if_any(e, ir_emit_is_nan(e->ir, nan_check));
    dim row = emit_loop(e, 0, b->row_count, 1);
    for (int half = 0; half < 2; half++) {
        ir_value row_nan_check =
            ir_emit_binary(e->ir, IR_MUL, load_sums(e, b->totals, row, half), emit_zeros(e->ir));
        emit_if_any(e, ir_emit_is_nan(e->ir, row_nan_check));
        emit_store(e, accumulate_in_f32(b, make_row_position(b, row), half),
                   get_sums_address(b->totals, row, half), LANES);
        ir_end_block(e->ir);
    }
    ir_end_to_depth(e->ir, depth);
}

// ---- Panels

static void emit_row_epilogues(const struct row_block *b) {
    struct emitter *e = b->gemm->e;
    dim row = emit_loop(e, 0, b->row_count, 1);
    struct loop_position position = make_row_position(b, row);
    ir_value accumulator[1][MAX_UNROLL_FACTOR];
    for (int half = 0; half < 2; half++)
        accumulator[0][half] = ir_emit_variable(e->ir, load_sums(e, b->totals, row, half));
    gemm_emit_epilogue(b->gemm, &position, accumulator, 1);
}

void amx_emit_panels(struct gemm *g, const struct split_rows *split) {
    enum { MAX_FUSED_COST = 350 }; // The epilogue is emitted for only two vectors.
    struct emitter *e = g->e;
    gemm_open_panel(g);
    g->epilogue = epilogue_open(e, g->group, &g->region, MAX_FUSED_COST);
    g->remaining_columns =
        dim_sub(g->node->shape.dims[g->column_axis], g->region.intervals[g->column_axis].begin);
    struct loop_position any_row = gemm_make_row_position(g, split->rows.first);
    dim panel_offset = dim_mul(g->region.intervals[g->column_axis].begin,
                               split->padded_k_size / 2 * g->node->algorithm->term_count);
    struct address panel = {
        g->packed_weights.buffer,
        dim_add(loop_position_substitute(&any_row, g->packed_weights.offset), panel_offset)};
    const int64_t sums_bytes = sizeof(float) * AMX_BLOCK_SIZE * AMX_BLOCK_SIZE;
    struct row_block b = {.gemm = g, .split = split, .weights = emit_advance(e, panel, KILN_I32)};
    b.chunk_sums = emit_scratch(e, sums_bytes);
    b.totals = emit_scratch(e, sums_bytes);

    int depth = ir_get_depth(e->ir);
    b.first_row = emit_loop(e, 0, split->rows.count, AMX_BLOCK_SIZE);
    b.row_count = emit_local(e, dim_min(dim_sub(split->rows.count, b.first_row), AMX_BLOCK_SIZE));
    ir_value nan_check = accumulate_row_block(&b);
    if (g->node->algorithm->term_count > 1)
        recompute_nonfinite_rows(&b, nan_check);
    emit_row_epilogues(&b);
    ir_end_to_depth(e->ir, depth);
    epilogue_close(&g->epilogue);
}
