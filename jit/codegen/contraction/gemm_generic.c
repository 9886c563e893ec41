// Prepares a GEMM's register tiles to be a microkernel that layers of any shape share.
#include "jit/codegen/contraction/gemm.h"
#include "jit/codegen/contraction/weights.h"

#include "jit/codegen/microkernel.h"

index_var_set gemm_get_row_vars(const struct gemm *g) {
    index_var_set row_vars = 0;
    for (int axis = 0; axis < g->column_axis; axis++)
        row_vars |= g->row_shape.dims[axis] == 1 ? 0 : INDEX_VAR_BIT(axis);
    return row_vars;
}

struct loop_position gemm_make_origin(const struct gemm *g) {
    index_var_set output_vars = INDEX_VAR_BIT(g->column_axis + 1) - 1;
    index_var_set reduction_vars = (INDEX_VAR_BIT(g->node->access->reduction_extents.rank) - 1)
                                   << FIRST_REDUCTION_VAR;
    struct loop_position origin =
        make_origin(g->e, g->region.intervals, output_vars | reduction_vars);
    loop_position_bind(&origin, ROW_VAR, 0);
    return origin;
}

static ir_value emit_pointer_at(const struct loop_position *position, struct address address,
                                kiln_dtype dtype) {
    address.offset = loop_position_substitute(position, address.offset);
    return emit_generic_pointer(position->e, address, dtype);
}

ir_value gemm_emit_origin_pointer(const struct gemm *g, struct address address, kiln_dtype dtype) {
    struct loop_position origin = gemm_make_origin(g);
    return emit_pointer_at(&origin, address, dtype);
}

struct loop_position gemm_make_row_origin(const struct gemm *g, dim row) {
    struct loop_position position = gemm_make_origin(g);
    struct shape index = shape_unflatten_offset(&g->row_shape, row);
    FOR_EACH_INDEX_VAR (axis, gemm_get_row_vars(g))
        loop_position_bind(&position, axis, index.dims[axis]);
    return position;
}

ir_value gemm_emit_row_pointer(const struct gemm *g, dim row, struct address address,
                               kiln_dtype dtype) {
    struct loop_position position = gemm_make_row_origin(g, row);
    return emit_pointer_at(&position, address, dtype);
}

ir_value gemm_emit_panel_pointer(const struct gemm *g, struct node *packed, int nr) {
    struct address address = get_packed_address(g->e, g->node, packed);
    dim panel = dim_div(g->region.intervals[g->column_axis].begin, nr);
    address.offset = dim_add(
        address.offset, dim_mul(panel, shape_get_product(&packed->shape, 2, packed->shape.rank)));
    return gemm_emit_origin_pointer(g, address, packed->dtype);
}

// ---- Rows

dim gemm_get_row_capacity(const struct gemm *g) {
    dim capacity = 1;
    FOR_EACH_INDEX_VAR (axis, gemm_get_row_vars(g))
        capacity = dim_mul(capacity, g->region.intervals[axis].max_length);
    return capacity;
}

bool gemm_get_row_stride(const struct gemm *g, dim offset, dim *row_stride) {
    dim inner_rows = 1, stride = 0;
    *row_stride = 0;
    for (int axis = g->column_axis - 1; axis >= 0; axis--) {
        if (g->row_shape.dims[axis] == 1)
            continue;
        dim_get_stride(offset, axis, &stride);
        *row_stride = inner_rows == 1 ? stride : *row_stride;
        if (stride != dim_mul(*row_stride, inner_rows))
            return false;
        inner_rows = dim_mul(inner_rows, g->row_shape.dims[axis]);
    }
    return true;
}

/// Makes `address` generic, with ROW_VAR in place of the row axes, if its rows are equally spaced.
static struct address generalize_address(const struct gemm *g, struct address address,
                                         kiln_dtype dtype, index_var_set unrolled_vars) {
    struct loop_position origin = gemm_make_origin(g);
    dim row_stride = 0;
    if (!has_generic_form(address.offset, origin.bound_vars) ||
        !gemm_get_row_stride(g, address.offset, &row_stride))
        return address;
    address.offset = dim_add(dim_substitute(address.offset, gemm_get_row_vars(g), origin.indices),
                             dim_mul(row_stride, make_unbounded_index(g->e, ROW_VAR)));
    return emit_generic_address(&origin, address, dtype, unrolled_vars);
}

/// Stores each row's offset in A, relative to the first row's, in `g->row_offsets`.
static void emit_row_offset_table(const struct gemm *g, const struct loop_position *origin) {
    struct emitter *e = g->e;
    struct shape identity = shape_make_identity_index(e->dims, &g->row_shape);
    dim row = emit_generic_offset(origin, shape_flatten_index(&g->row_shape, &identity), 0);
    dim offset =
        emit_generic_offset(origin, dim_substitute_zeros(g->a.offset, ~gemm_get_row_vars(g)), 0);
    struct region rows = g->region;
    FOR_EACH_INDEX_VAR (axis, gemm_get_row_vars(g))
        rows.intervals[axis] = emit_generic_interval(e, rows.intervals[axis], 1);
    int depth = ir_get_depth(e->ir);
    begin_microkernel(e, "row offsets");
    struct loop_position position = *origin;
    FOR_EACH_INDEX_VAR (axis, gemm_get_row_vars(g))
        loop_position_bind(&position, axis,
                           emit_loop(e, rows.intervals[axis].begin, rows.intervals[axis].end, 1));
    emit_store(e, emit_dim(e, loop_position_substitute(&position, offset)),
               (struct address){g->row_offsets, loop_position_substitute(&position, row)}, 1);
    ir_end_to_depth(e->ir, depth);
}

void gemm_prepare_row_offsets(struct gemm *g) {
    struct loop_position origin = gemm_make_origin(g);
    dim row_stride = 0;
    if (g->tiles_per_image_row || !has_generic_form(g->a.offset, origin.bound_vars) ||
        gemm_get_row_stride(g, g->a.offset, &row_stride))
        return;
    g->row_offsets = emit_scratch(g->e, dim_mul(gemm_get_row_capacity(g), sizeof(int64_t)));
    emit_row_offset_table(g, &origin);
    g->a.offset = dim_substitute(g->a.offset, gemm_get_row_vars(g), origin.indices);
}

// ---- One panel and k block

/// Hides the lengths of the reduction's loops. Returns the variables that are unrolled instead.
static index_var_set generalize_reduction(struct gemm *g) {
    struct shape unrolled = gemm_get_unrolled_extents(g, &g->region);
    index_var_set unrolled_vars = 0;
    for (int i = 0; i < unrolled.rank; i++) {
        struct interval *interval = &g->region.intervals[FIRST_REDUCTION_VAR + i];
        if (unrolled.dims[i] != 1)
            unrolled_vars |= INDEX_VAR_BIT(FIRST_REDUCTION_VAR + i);
        else if (dim_sub(interval->end, interval->begin) != 1)
            *interval = emit_generic_interval(g->e, *interval, 1);
    }
    return unrolled_vars;
}

static void generalize_epilogue(struct gemm *g) {
    struct expression_graph *expressions = g->epilogue.expressions;
    FOR_EACH (entry, expressions->expressions)
        if ((*entry)->kind == EXPRESSION_LOAD)
            (*entry)->address = generalize_address(g, (*entry)->address, (*entry)->dtype, 0);
    FOR_EACH (store, expressions->stores)
        store->address = generalize_address(g, store->address, store->expression->dtype, 0);
    dim column_count = g->node->shape.dims[g->column_axis];
    if (column_count % g->tile.nr != 0)
        g->remaining_columns = emit_generic_value(
            g->e, dim_sub(column_count, g->region.intervals[g->column_axis].begin));
}

/// Divides a row of the panel among the task's tiles. An iteration prefetches at most a cache line.
static dim emit_prefetch_step(const struct gemm *g) {
    int64_t max_step = DATA_ALIGNMENT / dtype_get_size(g->node->dtype) / g->tile.kr;
    dim tile_count =
        emit_local(g->e, dim_max(dim_ceil_div(gemm_get_task_rows(g).count, g->tile.mr), 1));
    return emit_generic_value(g->e, dim_min(dim_ceil_div(g->tile.nr, tile_count), max_step));
}

static void generalize_k_block(struct gemm *g, index_var_set unrolled_vars) {
    g->prefetches &= !unrolled_vars; // A window that small stays in the cache.
    if (g->prefetches) {
        g->prefetch_step = emit_prefetch_step(g);
        struct loop_position origin = gemm_make_origin(g);
        g->k_offset = emit_generic_offset(&origin, get_contraction_k_index(g->node), unrolled_vars);
        g->k_block_size = emit_generic_value(g->e, dim_sub(g->k_end, g->k_begin));
    }
    if (!g->partial_sums.buffer)
        return;
    g->partial_sums = generalize_address(g, g->partial_sums, g->node->dtype, 0);
    g->k_begin = emit_generic_value(g->e, g->k_begin);
    if (g->epilogue.in_registers)
        g->remaining_k =
            emit_generic_value(g->e, dim_sub(get_contraction_k_size(g->node), g->k_end));
}

void gemm_generalize(struct gemm *g) {
    index_var_set unrolled_vars = generalize_reduction(g);
    index_var_set row_vars = g->tile.mr > MAX_ROW_POINTERS ? INDEX_VAR_BIT(ROW_VAR) : 0;
    index_var_set packed_vars =
        g->packed_weights.buffer ? INDEX_VAR_BIT(get_last_reduction_var(g->node)) : 0;
    g->a = generalize_address(g, g->a, g->node->dtype, unrolled_vars | row_vars);
    g->b = generalize_address(g, g->b, g->node->dtype, unrolled_vars | packed_vars);
    generalize_k_block(g, unrolled_vars);
    if (g->epilogue.in_registers)
        generalize_epilogue(g);
}
