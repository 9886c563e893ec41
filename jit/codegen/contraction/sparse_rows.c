#include "jit/codegen/contraction/sparse_rows.h"

#include "base/integer.h"
#include "hlir/call.h"
#include "jit/codegen/contraction/cost_model.h"
#include "jit/codegen/microkernel.h"

#include <math.h>

// ---- The skipped value

static int find_skipped_value(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)begin, (void)end, (void)scratch;
    CALL_ARGUMENTS({
        float *skipped_value;
        const float *weights;
        int64_t weight_count;
    });
    int has_non_finite = 0;
    for (int64_t i = 0; i < call.weight_count; i++)
        has_non_finite |= call.weights[i] * 0 != 0;
    *call.skipped_value = has_non_finite ? NAN : 0;
    return KERNEL_OK;
}

static struct work_estimate estimate_search_work(const dim *sizes) {
    return (struct work_estimate){.task_count = 1, .task_cycles = sizes[0]};
}

struct node *graph_find_skipped_value(struct graph *graph, struct node *weights) {
    static const struct builtin_kernel builtin = {.name = "find_skipped_value",
                                                  .run = find_skipped_value,
                                                  .estimate_work = estimate_search_work};
    return graph_add_call(graph,
                          &(struct node){.dtype = KILN_F32,
                                         .shape = {1, {1}},
                                         .operand_count = 1,
                                         .operands = &weights,
                                         .builtin_kernel = &builtin,
                                         .sizes = {1, {shape_count_elements(&weights->shape)}}});
}

// ---- Masks

static void store_row_offsets(const struct sparse_rows *rows, dim first_row) {
    struct emitter *e = rows->g->e;
    int depth = ir_get_depth(e->ir);
    dim row = emit_loop(e, 0, rows->row_count, 1);
    struct loop_position position = gemm_make_row_origin(rows->g, dim_add(first_row, row));
    emit_store(e, emit_dim(e, loop_position_substitute(&position, rows->g->a.offset)),
               (struct address){rows->offsets, row}, 1);
    ir_end_to_depth(e->ir, depth);
}

ir_value sparse_locate_channel(const struct sparse_rows *rows, dim tap, dim channel) {
    const struct gemm *g = rows->g;
    struct shape taps = g->node->access->reduction_extents;
    taps.rank--;
    struct shape index = shape_unflatten_offset(&taps, tap);
    dim offset = channel, stride = 0;
    for (int i = 0; i < taps.rank; i++) {
        dim_get_stride(g->a.offset, FIRST_REDUCTION_VAR + i, &stride);
        offset = dim_add(offset, dim_mul(index.dims[i], stride));
    }
    return emit_generic_pointer(g->e, (struct address){g->a.buffer, offset}, KILN_F32);
}

ir_value sparse_locate_masks(const struct sparse_rows *rows, dim tap, dim block) {
    dim offset = dim_mul(dim_add(dim_mul(tap, rows->blocks_per_tap), block), rows->row_capacity);
    return emit_generic_pointer(rows->g->e, (struct address){rows->masks, offset}, KILN_I64);
}

/// Returns `mask` with the marks of `count` elements at `address` added from bit `first_bit`.
static ir_value mark_vector(const struct gemm *g, ir_value mask, struct address address, dim count,
                            ir_value skipped_value, dim first_bit) {
    struct emitter *e = g->e;
    struct ir *ir = e->ir;
    ir_value x = emit_load(e, ir_make_vector_type(KILN_F32, g->lanes), address, count);
    ir_value marks = ir_emit_binary(ir, IR_NOT_EQUAL, x, skipped_value);
    ir_value bits = ir_append(ir, (struct ir_instruction){IR_SIGN_BITS, IR_INDEX, {marks}});
    if (count != g->lanes) {
        ir_value limit = ir_emit_binary(ir, IR_SHIFT_LEFT, emit_dim(e, 1), emit_dim(e, count));
        bits = ir_emit_binary(ir, IR_AND, bits, ir_emit_binary(ir, IR_SUB, limit, emit_dim(e, 1)));
    }
    return ir_emit_binary(ir, IR_OR, mask,
                          ir_emit_binary(ir, IR_SHIFT_LEFT, bits, emit_dim(e, first_bit)));
}

/// Emits the microkernel that stores the masks of `tap`.
static void mark_tap(const struct sparse_rows *rows, dim tap) {
    const struct gemm *g = rows->g;
    struct emitter *e = g->e;
    ir_value a = sparse_locate_channel(rows, tap, 0), masks = sparse_locate_masks(rows, tap, 0);
    ir_value offsets = emit_generic_pointer(e, (struct address){rows->offsets}, KILN_I64);
    ir_value skipped = emit_generic_pointer(
        e, (struct address){emit_buffer(e, e->descriptor->skipped_value)}, KILN_F32);
    dim row_count = emit_generic_value(e, rows->row_count),
        block_stride = emit_generic_size(e, rows->row_capacity);
    dim full_block_count = emit_generic_size(e, rows->channel_count / SPARSE_BLOCK_SIZE);
    dim remainder = emit_generic_size(e, rows->channel_count % SPARSE_BLOCK_SIZE);

    begin_microkernel(e, "mark nonzeros");
    skipped = ir_emit_splat(
        e->ir, emit_load(e, ir_make_vector_type(KILN_F32, 1), (struct address){skipped}, 1),
        g->lanes);
    dim row = emit_loop(e, 0, row_count, 1), row_offset = emit_index_load(e, offsets, row);
    dim block = emit_loop(e, 0, full_block_count, 1);
    ir_value mask = emit_dim(e, 0);
    for (int i = 0; i < SPARSE_BLOCK_SIZE; i += g->lanes) {
        dim offset = dim_add(row_offset, dim_add(dim_mul(block, SPARSE_BLOCK_SIZE), i));
        mask = mark_vector(g, mask, (struct address){a, offset}, g->lanes, skipped, i);
    }
    emit_store(e, mask, (struct address){masks, dim_add(dim_mul(block, block_stride), row)}, 1);
    ir_end_block(e->ir);

    emit_if_less(e, 0, remainder);
    mask = ir_emit_variable(e->ir, emit_dim(e, 0));
    dim i = emit_loop(e, 0, remainder, g->lanes);
    struct address address = {
        a, dim_add(row_offset, dim_add(dim_mul(full_block_count, SPARSE_BLOCK_SIZE), i))};
    ir_emit_set(e->ir, mask,
                mark_vector(g, ir_emit_get(e->ir, mask), address,
                            dim_min(dim_sub(remainder, i), g->lanes), skipped, i));
    ir_end_block(e->ir);
    emit_store(e, ir_emit_get(e->ir, mask),
               (struct address){masks, dim_add(dim_mul(full_block_count, block_stride), row)}, 1);
}

struct sparse_rows sparse_mark_rows(const struct gemm *g) {
    struct emitter *e = g->e;
    const struct shape *extents = &g->node->access->reduction_extents;
    struct row_range range = gemm_get_task_rows(g);
    struct sparse_rows rows = {g, range.count, gemm_get_row_capacity(g),
                               .tap_count = shape_get_product(extents, 0, extents->rank - 1),
                               .channel_count = extents->dims[extents->rank - 1]};
    rows.blocks_per_tap = ceil_divide(rows.channel_count, SPARSE_BLOCK_SIZE);
    dim column_bytes = dim_mul(rows.row_capacity, sizeof(int64_t));
    rows.offsets = emit_scratch(e, column_bytes);
    rows.masks = emit_scratch(e, dim_mul(column_bytes, rows.tap_count * rows.blocks_per_tap));
    store_row_offsets(&rows, range.first);
    int depth = ir_get_depth(e->ir);
    mark_tap(&rows, emit_loop(e, 0, rows.tap_count, 1));
    ir_end_to_depth(e->ir, depth);
    return rows;
}
