// The generator for matrix products with 4-bit weights whose other operand may be rounded to 8
// bits.
//
//   for each task: a range of rows, and a range of columns
//       round each 32 values of each row to i8, with a scale of their own
//       for each vector of columns, and each 32 values of k
//           unpack the weights into 8 registers, as u8
//           for each row: sum the integer products, scale the sum, and add it to the result
//
// 16 products of 4 and 8 bits cannot overflow 16 bits, so sums are widened once for each 32.
#include "base/integer.h"
#include "hlir/int4.h"
#include "jit/codegen/constant_operands.h"
#include "jit/codegen/contraction/cost_model.h"
#include "jit/codegen/contraction/integer_products.h"
#include "jit/codegen/contraction/narrow_weights.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/overflow_plan.h"
#include "jit/codegen/contraction/weight_planes.h"
#include "jit/codegen/microkernel.h"
#include "jit/codegen/quantization.h"

#include <float.h>

enum {
    GROUP_LENGTH = 32,
    GROUP_STEPS = GROUP_LENGTH / STEP_BYTES,
    BLOCK_COLUMNS = 32, // The epilogue is applied to this many at once.
    TASK_ROWS = 128,
    INTERLEAVED_ROWS = 2, // One row alone is bound by latency.
    ROUNDING_CYCLES = 24, // For each group.
};

/// A group of one row of A, in 32-bit words. The even and the odd values of k are apart, as the low
/// and the high halves of the weights' bytes are. Groups are stored by k, and then by row.
enum {
    EVEN_VALUES = 0,
    ODD_VALUES = GROUP_STEPS / 2,
    GROUP_SCALE = GROUP_STEPS,
    NEGATED_SUM,
    GROUP_WORDS
};

_Static_assert(ODD_VALUES - PLANE_COUNT == 0, "each word of a group has a plane");

bool int4_gemm_is_applicable(const struct contraction_algorithm *algorithm,
                             const struct selection_options *options,
                             const struct node *contraction) {
    (void)algorithm, (void)options;
    struct weight_encoding encoding = {0};
    return contraction->allows_int8 && find_weight_encoding(contraction, &encoding) &&
           encoding.is_int4 && get_contraction_k_size(contraction) % GROUP_LENGTH == 0 &&
           encoding.block_size % GROUP_LENGTH == 0;
}

void int4_gemm_pack_weights(struct graph *graph, const struct node *contraction,
                            struct contraction_descriptor *descriptor) {
    descriptor->a_dtype = KILN_I8;
    descriptor->b_dtype = KILN_U8;
    descriptor->mr = 1;
    descriptor->kr = INT4_WORD_LENGTH;
    descriptor->nr = get_column_lanes(graph->target, contraction);
    descriptor->nc = BLOCK_COLUMNS;
    pack_narrow_weights(graph, contraction, descriptor, BLOCK_COLUMNS);
    descriptor->packed_weights = arrange_panels_in_planes(graph, descriptor->packed_weights);
}

// ---- Rounding A

/// Returns the largest magnitude in `count` vectors, in every lane. A NaN counts as the largest.
static ir_value emit_largest_magnitude(struct emitter *e, const ir_value *values, int count) {
    ir_value largest = 0;
    for (int i = 0; i < count; i++) {
        ir_value bits = ir_emit_integer_bitcast(e->ir, emit_float_abs(e->ir, values[i]));
        largest = largest ? ir_emit_binary(e->ir, IR_MAX, largest, bits) : bits;
    }
    return ir_emit_bitcast(e->ir, emit_horizontal_reduction(e, ELEMENTWISE_MAX, KILN_I32, largest),
                           KILN_F32);
}

static void round_group(struct emitter *e, struct address source, ir_value group, int lanes) {
    struct ir *ir = e->ir;
    int count = GROUP_LENGTH / lanes;
    ir_value values[GROUP_LENGTH] = {0};
    for (int i = 0; i < count; i++)
        values[i] = emit_load(
            e, ir_make_vector_type(KILN_F32, lanes),
            (struct address){source.buffer, dim_add(source.offset, (int64_t)i * lanes)}, lanes);
    ir_value scale = emit_max_constant(
        ir, emit_mul_constant(ir, emit_largest_magnitude(e, values, count), 1.0 / INT8_MAX),
        FLT_MIN);
    ir_value inverse = ir_emit_binary(ir, IR_DIV, ir_emit_constant_like(ir, scale, 1), scale);
    ir_value zero_point = ir_emit_integer(ir, ir_make_vector_type(KILN_I8, lanes), 0);
    ir_value negated_sum = ir_emit_integer(ir, get_word_vector_type(e), 0);
    for (int i = 0; i < count; i++) {
        int is_odd = i % 2;
        ir_value alternate = ir_emit_unzip(ir, values[i - is_odd], values[i - is_odd + 1], is_odd);
        ir_value rounded = emit_unsaturated_quantization(
            e, ELEMENTWISE_QUANTIZE, (ir_value[]){alternate, inverse, zero_point});
        negated_sum = ir_emit_binary(ir, IR_SUB, negated_sum, rounded);
        emit_store(e, ir_emit_saturate(ir, rounded, KILN_I8),
                   (struct address){group, is_odd * ODD_VALUES * STEP_BYTES + i / 2 * lanes},
                   lanes);
    }
    negated_sum = ir_emit_convert(
        ir, emit_horizontal_reduction(e, ELEMENTWISE_ADD, KILN_I32, negated_sum), KILN_F32);
    emit_store(e, ir_emit_extract(ir, scale, 0), (struct address){group, GROUP_SCALE}, 1);
    emit_store(e, ir_emit_extract(ir, negated_sum, 0), (struct address){group, NEGATED_SUM}, 1);
}

/// The task's rows of A, rounded. The pointer and the counts are generic.
struct rounded_rows {
    ir_value groups;
    dim row_count, group_count;
};

static struct rounded_rows round_rows(const struct gemm *g) {
    struct emitter *e = g->e;
    struct row_range range = gemm_get_task_rows(g);
    int64_t group_count = get_contraction_k_size(g->node) / GROUP_LENGTH;
    ir_value buffer =
        emit_scratch(e, dim_mul(gemm_get_row_capacity(g), group_count * GROUP_WORDS * STEP_BYTES));
    struct rounded_rows rows = {emit_generic_pointer(e, (struct address){buffer}, KILN_I32),
                                emit_generic_value(e, range.count),
                                emit_generic_size(e, group_count)};
    int depth = ir_get_depth(e->ir);
    dim row = emit_loop(e, 0, range.count, 1);
    ir_value source = gemm_emit_row_pointer(g, dim_add(range.first, row), g->a, KILN_F32);
    ir_value first_group =
        emit_generic_pointer(e, (struct address){buffer, dim_mul(row, GROUP_WORDS)}, KILN_I32);
    begin_microkernel(e, "round to int8");
    dim group = emit_loop(e, 0, rows.group_count, 1);
    struct address destination = {first_group,
                                  dim_mul(group, dim_mul(rows.row_count, GROUP_WORDS))};
    round_group(e, (struct address){source, dim_mul(group, GROUP_LENGTH)},
                emit_element_pointer(e, destination, KILN_I32), g->lanes);
    ir_end_to_depth(e->ir, depth);
    return rows;
}

// ---- Multiplying

/// A group of weights, for one vector of columns.
struct weight_group {
    ir_value steps[GROUP_STEPS]; ///< In the order of A's words.
    ir_value scale, zero_point;  ///< Both f32.
};

static struct weight_group unpack_group(const struct narrow_panel *panel, dim group) {
    enum { LOW_HALVES = 0x0f0f0f0f, SIGN_BITS = ~0x77777777 };
    struct emitter *e = panel->e;
    struct ir *ir = e->ir;
    struct weight_group weights = {0};
    int signed_offset = -int4_get_lowest(panel->encoding->dtype);
    prefetch_planes(e, &panel->planes, group);
    for (int i = 0; i < ODD_VALUES; i++) {
        struct address address = get_step_address(e, &panel->planes, group, i);
        ir_value words = emit_load(e, get_word_vector_type(e), address, panel->lanes);
        if (signed_offset)
            words = emit_integer_constant_op(ir, IR_XOR, words, SIGN_BITS);
        weights.steps[EVEN_VALUES + i] = emit_integer_constant_op(ir, IR_AND, words, LOW_HALVES);
        weights.steps[ODD_VALUES + i] = emit_integer_constant_op(
            ir, IR_AND, emit_integer_constant_op(ir, IR_SHIFT_RIGHT, words, INT4_BITS), LOW_HALVES);
    }
    struct block_parameters block = narrow_panel_load_parameters(panel, group, GROUP_LENGTH, 0);
    weights.scale = block.scale;
    weights.zero_point = ir_emit_convert(
        ir, emit_integer_constant_op(ir, IR_ADD, block.zero_point, signed_offset), KILN_F32);
    return weights;
}

/// Sets products[r] to the dot products of `weights` and group r of `groups`, for r < `count`. Each
/// word is loaded just before its use, as the weights take half of the registers.
static void multiply_groups(struct emitter *e, const struct weight_group *weights, ir_value groups,
                            int count, ir_value *products) {
    struct ir *ir = e->ir;
    struct byte_dot_sum sums[INTERLEAVED_ROWS];
    for (int r = 0; r < count; r++)
        sums[r] = (struct byte_dot_sum){ir_emit_integer(ir, get_word_vector_type(e), 0)};
    for (int i = 0; i < GROUP_STEPS; i++)
        for (int r = 0; r < count; r++)
            add_byte_dot(e, &sums[r], weights->steps[i],
                         emit_broadcast_word(e, groups, r * GROUP_WORDS + i));
    for (int r = 0; r < count; r++)
        products[r] = ir_emit_convert(ir, finish_byte_dots(e, sums[r]), KILN_F32);
}

/// Returns `sums` plus the scaled `products` of `weights` and group `r` of `groups`.
static ir_value add_scaled(struct emitter *e, const struct weight_group *weights, ir_value groups,
                           int r, ir_value products, ir_value sums) {
    struct ir *ir = e->ir;
    ir_value negated_sum = ir_emit_bitcast(
        ir, emit_broadcast_word(e, groups, r * GROUP_WORDS + NEGATED_SUM), KILN_F32);
    products = ir_emit_fma(ir, negated_sum, weights->zero_point, products); // Exact.
    ir_value scale = ir_emit_bitcast(
        ir, emit_broadcast_word(e, groups, r * GROUP_WORDS + GROUP_SCALE), KILN_F32);
    return ir_emit_fma(ir, products, ir_emit_binary(ir, IR_MUL, scale, weights->scale), sums);
}

static ir_value emit_group_pointer(struct emitter *e, const struct rounded_rows *rows, dim index) {
    return emit_element_pointer(e, (struct address){rows->groups, dim_mul(index, GROUP_WORDS)},
                                KILN_I32);
}

/// Keeps the sums in a register, since the next group would wait for their store.
static void multiply_single_row(const struct narrow_panel *panel, const struct rounded_rows *rows,
                                ir_value result) {
    struct emitter *e = panel->e;
    ir_value sums = ir_emit_variable(
        e->ir, ir_emit_integer(e->ir, ir_make_vector_type(KILN_F32, panel->lanes), 0));
    dim group = emit_loop(e, 0, rows->group_count, 1);
    struct weight_group weights = unpack_group(panel, group);
    ir_value groups = emit_group_pointer(e, rows, group), products = 0;
    multiply_groups(e, &weights, groups, 1, &products);
    ir_emit_set(e->ir, sums,
                add_scaled(e, &weights, groups, 0, products, ir_emit_get(e->ir, sums)));
    ir_end_block(e->ir);
    emit_store(e, ir_emit_get(e->ir, sums), (struct address){result}, panel->lanes);
}

static void multiply_rows(const struct narrow_panel *panel, const struct rounded_rows *rows,
                          ir_value result) {
    struct emitter *e = panel->e;
    struct ir_type type = ir_make_vector_type(KILN_F32, panel->lanes);
    dim row = emit_loop(e, 0, rows->row_count, 1);
    emit_store(e, ir_emit_integer(e->ir, type, 0),
               (struct address){result, dim_mul(row, BLOCK_COLUMNS)}, type.lanes);
    ir_end_block(e->ir);
    dim group = emit_loop(e, 0, rows->group_count, 1);
    struct weight_group weights = unpack_group(panel, group);
    dim begin = 0, end = dim_mul(dim_div(rows->row_count, INTERLEAVED_ROWS), INTERLEAVED_ROWS);
    for (int count = INTERLEAVED_ROWS; count > 0;
         count = count > 1, begin = end, end = rows->row_count) {
        row = emit_loop(e, begin, end, count);
        ir_value groups =
            emit_group_pointer(e, rows, dim_add(dim_mul(group, rows->row_count), row));
        ir_value products[INTERLEAVED_ROWS];
        multiply_groups(e, &weights, groups, count, products);
        for (int r = 0; r < count; r++) {
            struct address address = {result, dim_mul(dim_add(row, r), BLOCK_COLUMNS)};
            ir_value sums = emit_load(e, type, address, type.lanes);
            emit_store(e, add_scaled(e, &weights, groups, r, products[r], sums), address,
                       type.lanes);
        }
        ir_end_block(e->ir);
    }
}

/// Multiplies the rows by each vector of columns in the current block.
static void multiply_block(struct gemm g, const struct rounded_rows *rows) {
    struct emitter *e = g.e;
    int depth = ir_get_depth(e->ir);
    struct interval *columns = &g.region.intervals[g.column_axis];
    columns->begin = emit_loop(e, columns->begin, columns->end, g.lanes);
    struct narrow_panel panel = narrow_panel_create(&g);
    ir_value result = gemm_emit_origin_pointer(&g, g.epilogue.buffer, KILN_F32);
    begin_microkernel(e, "int4 GEMM");
    emit_if_less(e, rows->row_count, 2);
    multiply_single_row(&panel, rows, result);
    ir_begin_else(e->ir);
    multiply_rows(&panel, rows, result);
    ir_end_to_depth(e->ir, depth);
}

// ---- The kernel

void int4_gemm_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    double k_size = (double)get_contraction_k_size(group->contraction);
    struct gemm g =
        gemm_create(e, group, (struct register_tile){.mr = 1, .nr = BLOCK_COLUMNS}, k_size);
    struct tiling *tiling = &e->kernel->tiling;
    tiling->row_cache_bytes = 0;
    tiling->row_limit = TASK_ROWS;
    tiling->row_cost = k_size / GROUP_LENGTH * ROUNDING_CYCLES;
    tiling->column_cost = k_size / 16;
    tiling->column_setup_cost = k_size / g.lanes;
    tiling->lanes *= get_integer_speedup(e->target);
    gemm_open_task(&g);
    g.a = prepare_operand_tile(e, group, 0, &g.region, ACCESS_ALONG_K, false);
    struct rounded_rows rows = round_rows(&g);
    gemm_open_panel(&g);
    g.epilogue = epilogue_open(e, group, &g.region, 0);
    multiply_block(g, &rows);
    epilogue_close(&g.epilogue);
}
