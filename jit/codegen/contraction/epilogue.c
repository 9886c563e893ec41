#include "jit/codegen/contraction/epilogue.h"

#include "jit/codegen/contraction/axes.h"
#include "jit/codegen/loops/loop_nest.h"
#include "jit/codegen/microkernel.h"

struct address allocate_result_tile(struct emitter *e, const struct node *contraction,
                                    const struct region *tile) {
    // Strides use full extents, so that a flattened row index needs no division. No memory is
    // wasted, because an axis is tiled only when all outer axes have tile size 1.
    index_var_set batch_vars = shape_get_index_vars(&contraction->access->index[1]);
    int column = get_column_axis(contraction);
    dim width = tile->intervals[column].max_length, stride = width, element_count = width;
    dim offset = dim_sub(make_unbounded_index(e, column), tile->intervals[column].begin);
    for (int axis = column - 1; axis >= 0; axis--) {
        if (batch_vars & INDEX_VAR_BIT(axis))
            continue;
        dim extent = contraction->shape.dims[axis];
        offset = dim_add(offset, dim_mul(dim_sub(dim_make_index_var(e->dims, axis, extent),
                                                 tile->intervals[axis].begin),
                                         stride));
        stride = dim_mul(stride, extent);
        element_count = dim_mul(element_count, tile->intervals[axis].max_length);
    }
    struct address address = {
        emit_scratch(e, dim_mul(element_count, dtype_get_size(contraction->dtype))), offset};
    return emit_advance(e, address, contraction->dtype);
}

static bool is_vector_access(dim offset, int column) {
    dim stride = 0;
    return dim_get_stride(offset, column, &stride) && (stride == 0 || stride == 1);
}

static bool fits_in_registers(const struct expression_graph *expressions, int max_cost) {
    const struct node *contraction = expressions->contraction->node;
    int column = get_column_axis(contraction), cost = expressions->stores.count;
    FOR_EACH (expression, expressions->expressions) {
        if ((*expression)->kind == EXPRESSION_CONCAT ||
            !is_vector_access((*expression)->address.offset, column))
            return false;
        cost += expression_estimate_cost(*expression);
    }
    FOR_EACH (store, expressions->stores)
        if (!is_vector_access(store->address.offset, column))
            return false;
    return cost <= max_cost && dim_is_constant(contraction->shape.dims[column]) &&
           expressions->lanes * dtype_get_size(contraction->dtype) ==
               expressions->e->target->vector_bytes;
}

struct epilogue epilogue_open(struct emitter *e, const struct fusion_group *group,
                              const struct region *tile, int max_cost) {
    struct epilogue epilogue = {expression_graph_create(e, group), .tile = *tile};
    epilogue.in_registers = fits_in_registers(epilogue.expressions, max_cost);
    if (!epilogue.in_registers)
        epilogue.buffer = allocate_result_tile(e, group->contraction, tile);
    return epilogue;
}

void epilogue_generalize(struct epilogue *epilogue, const struct loop_position *origin) {
    struct expression_graph *expressions = epilogue->expressions;
    if (!epilogue->in_registers) {
        epilogue->buffer =
            emit_generic_address(origin, epilogue->buffer, expressions->contraction->dtype, 0);
        return;
    }
    FOR_EACH (entry, expressions->expressions)
        if ((*entry)->kind == EXPRESSION_LOAD)
            (*entry)->address = emit_generic_address(origin, (*entry)->address, (*entry)->dtype, 0);
    FOR_EACH (store, expressions->stores)
        store->address = emit_generic_address(origin, store->address, store->expression->dtype, 0);
}

void epilogue_apply(const struct epilogue *epilogue, const struct loop_position *position,
                    const ir_value *values) {
    struct expression_graph *expressions = epilogue->expressions;
    for (int vector = 0; vector < position->unroll_factor; vector++) {
        if (epilogue->in_registers)
            expressions->contraction->values[vector] = values[vector];
        else
            emit_vector_store(position, vector, values[vector], epilogue->buffer);
    }
    if (!epilogue->in_registers)
        return;
    expressions->contraction->is_emitted = true;
    FOR_EACH (expression, expressions->expressions)
        if (*expression != expressions->contraction)
            emit_expression(*expression, position);
    FOR_EACH (store, expressions->stores)
        emit_expression_store(store, position);
}

/// Returns the tile's width if it is a panel of longer rows, and otherwise 0. The hardware does not
/// prefetch a panel, which has only a cache line or two of each row.
static int get_tile_distance(const struct epilogue *epilogue) {
    const struct node *contraction = epilogue->expressions->contraction->node;
    int column = get_column_axis(contraction);
    dim width = epilogue->tile.intervals[column].max_length;
    return dim_is_constant(width) && width < dim_get_upper_bound(contraction->shape.dims[column])
               ? (int)width
               : 0;
}

void epilogue_close(const struct epilogue *epilogue) {
    if (epilogue->in_registers)
        return;
    struct expression *result = epilogue->expressions->contraction;
    const struct shape *domain = &result->node->shape;
    struct shape identity = shape_make_identity_index(epilogue->expressions->e->dims, domain);
    result->kind = EXPRESSION_LOAD;
    result->address = (struct address){epilogue->buffer.buffer,
                                       dim_substitute_index(epilogue->buffer.offset, &identity)};
    loop_nest_emit_tile(epilogue->expressions, domain, &epilogue->tile,
                        get_tile_distance(epilogue));
}
