#include "jit/codegen/attention/attention.h"

#include "jit/codegen/constant_operands.h"
#include "jit/codegen/contraction/algorithms.h"
#include "jit/codegen/contraction/epilogue.h"
#include "jit/codegen/loops/loop_nest.h"

enum { MAX_TASK_ROWS = 384 }; // Their queries and results stay in the L2 cache.

// ---- Operands and results

struct interval attention_make_block(const struct attention *a, dim first, int64_t length,
                                     dim end) {
    return (struct interval){first, emit_local(a->e, dim_min(dim_add(first, length), end)), length};
}

/// Returns the address of `tile`, which starts at `first` on the row axis of `shape`.
static struct address get_tile_address(const struct attention *a, const struct shape *shape,
                                       dim first, ir_value tile, int64_t row_stride) {
    struct shape index = shape_make_identity_index(a->e->dims, shape);
    dim offset = dim_add(dim_mul(dim_sub(index.dims[a->row_axis], first), row_stride),
                         index.dims[a->row_axis + 1]);
    return emit_advance(a->e, (struct address){tile, offset}, KILN_F32);
}

void attention_copy_operand(const struct attention *a, enum attention_operand operand,
                            struct interval indices, ir_value tile, int64_t row_stride) {
    const struct shape *shape = &a->node->operands[operand]->shape;
    struct expression_graph *expressions =
        expression_graph_create(a->e, a->group->operand_groups[operand]);
    struct region region = a->region;
    region.intervals[a->row_axis] = indices;
    region.intervals[a->row_axis + 1] = make_full_interval(shape->dims[a->row_axis + 1]);
    expression_graph_add_store(expressions, expressions->root,
                               get_tile_address(a, shape, indices.begin, tile, row_stride));
    loop_nest_emit_region(expressions, shape, &region);
}

struct address attention_get_address(const struct attention *a, enum attention_operand operand) {
    struct address address =
        expression_graph_create(a->e, a->group->operand_groups[operand])->root->address;
    struct shape batch_index = {a->row_axis};
    for (int axis = 0; axis < a->row_axis; axis++)
        batch_index.dims[axis] = a->region.intervals[axis].begin;
    address.offset = dim_substitute_index(address.offset, &batch_index);
    return address;
}

void attention_store_rows(const struct attention *a, struct interval rows, ir_value tile,
                          int64_t row_stride) {
    struct epilogue epilogue = {
        expression_graph_create(a->e, a->group),
        .buffer = get_tile_address(a, &a->node->shape, rows.begin, tile, row_stride),
        .tile = a->region};
    epilogue.tile.intervals[a->row_axis] = rows;
    epilogue_close(&epilogue);
}

// ---- Vectors

ir_value attention_load(const struct attention *a, ir_value pointer, dim offset) {
    return emit_load(a->e, a->type, (struct address){pointer, offset}, a->type.lanes);
}

void attention_store(const struct attention *a, ir_value value, ir_value pointer, dim offset) {
    emit_store(a->e, value, (struct address){pointer, offset}, a->type.lanes);
}

void attention_fill(const struct attention *a, ir_value pointer, dim count, double value) {
    int depth = ir_get_depth(a->e->ir);
    attention_store(a, ir_emit_constant(a->e->ir, a->type, (scalar){.floating = value}), pointer,
                    emit_loop(a->e, 0, count, a->type.lanes));
    ir_end_to_depth(a->e->ir, depth);
}

ir_value attention_allocate(const struct attention *a, dim count) {
    return emit_scratch(a->e, dim_mul(count, sizeof(float)));
}

// ---- The softmax

ir_value attention_apply_masks(const struct attention *a, ir_value product, ir_value bias,
                               ir_value gate) {
    struct ir *ir = a->e->ir;
    if (gate)
        product = ir_emit_bitcast(
            ir, ir_emit_binary(ir, IR_AND, ir_emit_integer_bitcast(ir, product), gate), KILN_F32);
    return bias ? ir_emit_binary(ir, IR_ADD, product, bias) : product;
}

ir_value attention_emit_weight(const struct attention *a, ir_value score, ir_value maximum) {
    return emit_nonpositive_exp(a->e, ir_emit_binary(a->e->ir, IR_SUB, score, maximum));
}

// A row whose softmax is NaN must give the sum of 0 * values, so only its sum may become NaN.
ir_value attention_sanitize_factor(const struct attention *a, ir_value factor) {
    struct ir *ir = a->e->ir;
    return a->node->zeroes_nan
               ? ir_emit_binary(ir, IR_MAX, factor, ir_emit_constant_like(ir, factor, 0))
               : factor;
}

ir_value attention_invert_sum(const struct attention *a, ir_value sum) {
    struct emitter *e = a->e;
    struct ir *ir = e->ir;
    ir_value zero = ir_emit_constant_like(ir, sum, 0);
    ir_value inverse = ir_emit_binary(ir, IR_DIV, ir_emit_constant_like(ir, sum, 1), sum);
    if (a->node->zeroes_nan)
        return ir_emit_select(ir, emit_greater_constant(ir, sum, 0), inverse, zero);
    // With no keys, the result is an empty sum, and not 0 / 0.
    ir_value has_keys = ir_emit_convert(ir, emit_dim(e, dim_min(a->key_count, 1)), KILN_F32);
    return ir_emit_select(ir,
                          emit_greater_constant(ir, ir_emit_splat(ir, has_keys, a->type.lanes), 0),
                          inverse, zero);
}

// ---- The kernel

static void describe_tiling(const struct attention *a) {
    struct tiling *tiling = &a->e->kernel->tiling;
    const dim *sizes = a->node->shape.dims;
    int64_t feature_count = a->key_features + a->value_features;
    for (int axis = 0; axis < a->row_axis; axis++)
        tiling_add(tiling, TILE_FIXED, sizes[axis], 1, INDEX_VAR_BIT(axis));
    tiling_add(tiling, TILE_ROWS, sizes[a->row_axis], a->panel_width, 0);
    tiling->row_limit = MAX_TASK_ROWS;
    tiling->column_cost = dim_estimate_value(a->key_count) * (double)feature_count / 4;
    tiling->element_work = dim_mul(dim_add(a->key_count, 4), feature_count + 16);
    tiling->lanes = a->type.lanes;
}

void attention_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct node *node = group->contraction;
    struct attention a = {
        .e = e,
        .group = group,
        .node = node,
        .row_axis = node->shape.rank - 2,
        .panel_width = get_attention_panel_width(e->target),
        .type = ir_make_vector_type(KILN_F32, e->target->vector_bytes / (int)sizeof(float)),
        .key_count = attention_get_key_count(node),
        .key_features = attention_count_features(node, ATTENTION_KEYS),
        .value_features = attention_count_features(node, ATTENTION_VALUES),
        .region = make_full_region(&node->shape)};
    describe_tiling(&a);
    emit_task_loop(e, a.region.intervals);
    attention_emit_panels(&a);
}
