#include "jit/codegen/contraction/paired_rows.h"

#include "jit/codegen/constant_operands.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

#include <math.h>

enum { UNROLL_FACTOR = 2, F32_EXPONENT_MASK = 0x7f800000 };

/// The sums over a row, of |x|, x^2, (x0 * x1)^2 and x0 * x1.
enum row_sum { MAGNITUDES, SQUARES, PAIR_SQUARES, PAIRS, ROW_SUM_COUNT };

/// The generic state of the microkernel that prepares one row.
struct row_preparation {
    struct emitter *e;
    int lanes;
    ir_value source, k_scales, statistics;
    ir_value copy;      ///< The row times `k_scales`, padded with zeros.
    ir_value pair_sums; ///< By k block.
    ir_value tiles[ROW_CLASS_COUNT], lists[ROW_CLASS_COUNT];
    dim row, k_size, padded_k_size, k_block_size, k_block_count, block_stride, tile_stride;
    ir_value sums[ROW_SUM_COUNT][UNROLL_FACTOR]; ///< Variables.
};

struct address paired_get_address(const struct gemm *g, dim offset) {
    struct address start = get_weights_address(g->e, g->node);
    return (struct address){start.buffer, dim_add(start.offset, offset)};
}

static struct ir_type get_vector_type(const struct row_preparation *p) {
    return ir_make_vector_type(KILN_F32, p->lanes);
}

static ir_value load_scalar(const struct row_preparation *p, struct address address) {
    return emit_load(p->e, ir_make_vector_type(KILN_F32, 1), address, 1);
}

// ---- Sums

static void create_sums(struct row_preparation *p, enum row_sum sum) {
    for (int v = 0; v < UNROLL_FACTOR; v++)
        p->sums[sum][v] =
            ir_emit_variable(p->e->ir, ir_emit_integer(p->e->ir, get_vector_type(p), 0));
}

static void add_to_sum(struct ir *ir, ir_value variable, ir_value x) {
    ir_emit_set(ir, variable, ir_emit_binary(ir, IR_ADD, ir_emit_get(ir, variable), x));
}

static void add_square_to_sum(struct ir *ir, ir_value variable, ir_value x) {
    ir_emit_set(ir, variable, ir_emit_fma(ir, x, x, ir_emit_get(ir, variable)));
}

/// Returns the scalar value of `sum`. Only the first lane of each group holds a pair's product.
static ir_value reduce_sum(const struct row_preparation *p, enum row_sum sum) {
    struct ir *ir = p->e->ir;
    ir_value total = ir_emit_get(ir, p->sums[sum][0]);
    for (int v = 1; v < UNROLL_FACTOR; v++)
        total = ir_emit_binary(ir, IR_ADD, total, ir_emit_get(ir, p->sums[sum][v]));
    int lane_stride = sum == PAIRS || sum == PAIR_SQUARES ? PAIRED_GROUP_SIZE : 1;
    for (int distance = p->lanes / 2; distance >= lane_stride; distance /= 2)
        total = ir_emit_binary(ir, IR_ADD, total, ir_emit_unary(ir, IR_SWAP, total, distance));
    return ir_emit_extract(ir, total, 0);
}

// ---- The two passes

/// Copies `count` elements of the row from `k`, and adds them to the sums numbered `v`.
static void copy_vector(const struct row_preparation *p, int v, dim k, dim count) {
    struct emitter *e = p->e;
    struct ir *ir = e->ir;
    ir_value x = emit_load(e, get_vector_type(p), (struct address){p->source, k}, count);
    x = ir_emit_binary(
        ir, IR_MUL, x,
        emit_load(e, get_vector_type(p), (struct address){p->k_scales, k}, p->lanes));
    emit_store(e, x, (struct address){p->copy, k}, p->lanes);
    ir_value pairs = ir_emit_binary(ir, IR_MUL, x, ir_emit_unary(ir, IR_SWAP, x, 1));
    add_to_sum(ir, p->sums[MAGNITUDES][v], emit_float_abs(ir, x));
    add_square_to_sum(ir, p->sums[SQUARES][v], x);
    add_square_to_sum(ir, p->sums[PAIR_SQUARES][v], pairs);
    add_to_sum(ir, p->sums[PAIRS][v], pairs);
}

/// Returns the padded range of k in `block`.
static struct interval get_block_interval(const struct row_preparation *p, dim block) {
    dim begin = emit_local(p->e, dim_mul(block, p->k_block_size));
    return (struct interval){
        begin, emit_local(p->e, dim_min(dim_add(begin, p->k_block_size), p->padded_k_size))};
}

static void copy_row(struct row_preparation *p) {
    struct emitter *e = p->e;
    int64_t step = (int64_t)UNROLL_FACTOR * p->lanes;
    dim block = emit_loop(e, 0, p->k_block_count, 1);
    struct interval range = get_block_interval(p, block);
    dim main_end = emit_local(e, dim_min(range.end, dim_mul(dim_div(p->k_size, step), step)));
    create_sums(p, PAIRS);
    dim k = emit_loop(e, range.begin, main_end, step);
    for (int v = 0; v < UNROLL_FACTOR; v++)
        copy_vector(p, v, dim_add(k, (int64_t)v * p->lanes), p->lanes);
    ir_end_block(e->ir);
    k = emit_loop(e, main_end, range.end, p->lanes);
    copy_vector(p, 0, k, dim_clamp(dim_sub(p->k_size, k), 0, p->lanes));
    ir_end_block(e->ir);
    emit_store(e, reduce_sum(p, PAIRS), (struct address){p->pair_sums, block}, 1);
    ir_end_block(e->ir);
}

/// Adds the row to the list of `class`, and returns its index there.
static dim append_row(const struct row_preparation *p, enum row_class class) {
    struct emitter *e = p->e;
    ir_value list = p->lists[class];
    dim index = emit_index_load(e, list, 0);
    emit_store(e, emit_dim(e, dim_add(index, 1)), (struct address){list}, 1);
    emit_store(e, emit_dim(e, p->row), (struct address){list, dim_add(index, 1)}, 1);
    return index;
}

/// Stores the copy, times `factor`, in the next row of the tiles of `class`.
static void pack_row(const struct row_preparation *p, enum row_class class, ir_value factor) {
    struct emitter *e = p->e;
    struct ir *ir = e->ir;
    dim index = append_row(p, class), r = emit_local(e, dim_mod(index, PAIRED_MR));
    dim block = emit_loop(e, 0, p->k_block_count, 1);
    dim offset = dim_add(dim_mul(block, p->block_stride),
                         dim_mul(dim_div(index, PAIRED_MR), p->tile_stride));
    ir_value tile = emit_element_pointer(e, (struct address){p->tiles[class], offset}, KILN_F32);
    ir_value square = ir_emit_binary(ir, IR_MUL, emit_mul_constant(ir, factor, -1), factor);
    emit_store(
        e,
        ir_emit_binary(ir, IR_MUL, load_scalar(p, (struct address){p->pair_sums, block}), square),
        (struct address){tile, dim_add(r, TILE_CORRECTIONS)}, 1);
    emit_store(e, ir_emit_binary(ir, IR_DIV, ir_emit_constant_like(ir, factor, 1), factor),
               (struct address){tile, dim_add(r, TILE_SCALES)}, 1);

    struct interval range = get_block_interval(p, block);
    dim k = emit_loop(e, range.begin, range.end, (int64_t)UNROLL_FACTOR * p->lanes);
    for (int v = 0; v < UNROLL_FACTOR; v++, k = dim_add(k, p->lanes)) {
        ir_value x = emit_load(e, get_vector_type(p), (struct address){p->copy, k}, p->lanes);
        offset = dim_add(dim_mul(dim_sub(k, range.begin), PAIRED_MR), dim_mul(r, p->lanes));
        emit_store(e, ir_emit_binary(ir, IR_MUL, x, ir_emit_splat(ir, factor, p->lanes)),
                   (struct address){tile, dim_add(offset, TILE_ELEMENTS)}, p->lanes);
    }
    ir_end_block(ir);
    ir_end_block(ir);
}

// ---- Classification

static ir_value load_statistic(const struct row_preparation *p, enum paired_statistic statistic) {
    return load_scalar(p, (struct address){p->statistics, statistic});
}

/// Returns the power of two that is nearest to the row's RMS value.
static ir_value choose_scale(const struct row_preparation *p, ir_value square_sum) {
    struct ir *ir = p->e->ir;
    ir_value mean = ir_emit_binary(ir, IR_MUL, square_sum, load_statistic(p, PAIRED_INVERSE_COUNT));
    ir_value bits = ir_emit_integer_bitcast(
        ir, ir_emit_unary(ir, IR_SQRT, ir_emit_binary(ir, IR_ADD, mean, mean), 0));
    return ir_emit_bitcast(ir, emit_integer_constant_op(ir, IR_AND, bits, F32_EXPONENT_MASK),
                           KILN_F32);
}

/// Opens a block that runs if the row, times `factor`, meets the criterion. It fails that if any
/// step overflows, which also confines `factor` to a range where scaling is exact.
static void emit_if_accurate(const struct row_preparation *p, ir_value square_sum,
                             ir_value factor) {
    struct ir *ir = p->e->ir;
    ir_value shortfall = ir_emit_binary(ir, IR_MUL, ir_emit_unary(ir, IR_SQRT, square_sum, 0),
                                        load_statistic(p, PAIRED_SHORTFALL));
    ir_value min_products = ir_emit_binary(
        ir, IR_SUB, emit_mul_constant(ir, reduce_sum(p, MAGNITUDES), PAIRED_WEIGHT_THRESHOLD),
        shortfall);
    ir_value square = ir_emit_binary(ir, IR_MUL, factor, factor);
    ir_value variance =
        ir_emit_fma(ir, reduce_sum(p, PAIR_SQUARES), ir_emit_binary(ir, IR_MUL, square, square),
                    load_statistic(p, PAIRED_SQUARE_SUM));
    ir_begin_if_less(
        ir, emit_mul_constant(ir, ir_emit_unary(ir, IR_SQRT, variance, 0), PAIRED_ERROR_FACTOR),
        ir_emit_binary(ir, IR_MUL, min_products, factor));
}

static void emit_row_microkernel(struct row_preparation *p) {
    struct ir *ir = p->e->ir;
    int depth = ir_get_depth(ir);
    begin_microkernel(p->e, "paired rows");
    for (enum row_sum sum = 0; sum < PAIRS; sum++)
        create_sums(p, sum);
    copy_row(p);
    ir_value square_sum = reduce_sum(p, SQUARES), scale = choose_scale(p, square_sum);
    ir_value factor = ir_emit_binary(ir, IR_DIV, ir_emit_constant_like(ir, scale, 1), scale);
    emit_if_accurate(p, square_sum, factor);
    pack_row(p, PAIRED_ROWS, factor);
    ir_begin_else(ir);
    pack_row(p, DIRECT_ROWS, ir_emit_constant_like(ir, factor, 1));
    ir_end_to_depth(ir, depth);
}

// ---- A task's rows

static struct paired_rows allocate_rows(const struct gemm *g, const struct paired_layout *layout) {
    struct emitter *e = g->e;
    dim capacity = gemm_get_row_capacity(g);
    struct paired_rows rows = {.tile_stride = TILE_ELEMENTS + PAIRED_MR * layout->k_block_size};
    rows.block_stride = dim_mul(dim_ceil_div(capacity, PAIRED_MR), rows.tile_stride);
    for (int class = 0; class < ROW_CLASS_COUNT; class++) {
        rows.tiles[class] =
            emit_scratch(e, dim_mul(rows.block_stride, layout->k_block_count * (int)sizeof(float)));
        rows.lists[class] = emit_scratch(e, dim_mul(dim_add(capacity, 1), sizeof(int64_t)));
        emit_store(e, emit_dim(e, 0), (struct address){rows.lists[class]}, 1);
    }
    return rows;
}

static ir_value allocate_generic_floats(struct emitter *e, int64_t count) {
    return emit_generic_pointer(e, (struct address){emit_scratch(e, count * (int)sizeof(float))},
                                KILN_F32);
}

/// Returns a generic pointer to the flattened `row` of A. A window's taps are first copied side by
/// side, with stores that overrun each tap.
static ir_value emit_contiguous_row(const struct gemm *g, dim row) {
    struct emitter *e = g->e;
    if (g->node->access->reduction_extents.rank == 1)
        return gemm_emit_row_pointer(g, row, g->a, KILN_F32);
    ir_value buffer = allocate_generic_floats(e, get_contraction_k_size(g->node) + g->lanes);
    int depth = ir_get_depth(e->ir);
    for (struct vector_loop loop = gemm_start_k_loop(g, row, 1); vector_loop_next(&loop);) {
        dim k = loop_position_substitute(&loop.position, get_contraction_k_index(g->node));
        emit_store(e, emit_vector_load(&loop.position, 0, KILN_F32, g->a),
                   (struct address){buffer, k}, g->lanes);
    }
    ir_end_to_depth(e->ir, depth);
    return buffer;
}

struct paired_rows paired_prepare_rows(const struct gemm *g, const struct paired_layout *layout) {
    struct emitter *e = g->e;
    struct paired_rows rows = allocate_rows(g, layout);
    struct row_range range = gemm_get_task_rows(g);
    int depth = ir_get_depth(e->ir);
    dim row = emit_loop(e, 0, range.count, 1);
    struct row_preparation p = {e, g->lanes};
    p.source = emit_contiguous_row(g, dim_add(range.first, row));
    p.k_scales = gemm_emit_origin_pointer(g, paired_get_address(g, layout->k_scales), KILN_F32);
    p.statistics = gemm_emit_origin_pointer(g, paired_get_address(g, layout->statistics), KILN_F32);
    p.copy = allocate_generic_floats(e, layout->padded_k_size);
    p.pair_sums = allocate_generic_floats(e, layout->k_block_count);
    for (int class = 0; class < ROW_CLASS_COUNT; class++) {
        p.tiles[class] = emit_generic_pointer(e, (struct address){rows.tiles[class]}, KILN_F32);
        p.lists[class] = emit_generic_pointer(e, (struct address){rows.lists[class]}, KILN_I64);
    }
    p.row = emit_generic_value(e, row);
    p.k_size = emit_generic_size(e, get_contraction_k_size(g->node));
    p.padded_k_size = emit_generic_size(e, layout->padded_k_size);
    p.k_block_size = emit_generic_size(e, layout->k_block_size);
    p.k_block_count = emit_generic_size(e, layout->k_block_count);
    p.block_stride = emit_generic_size(e, rows.block_stride);
    p.tile_stride = emit_generic_size(e, rows.tile_stride);
    emit_row_microkernel(&p);
    ir_end_to_depth(e->ir, depth);
    return rows;
}
