#include "jit/codegen/contraction/operand.h"

#include "jit/codegen/contraction/axes.h"
#include "jit/codegen/loops/loop_nest.h"

#include <math.h>

// ---- Tiles

/// Returns the region of an operand, accessed at `index`, that the iteration space `region` reads.
static struct region infer_operand_region(const struct shape *index, const struct region *region) {
    dim first_indices[2 * MAX_RANK], last_indices[2 * MAX_RANK], max_offsets[2 * MAX_RANK];
    for (int index_var = 0; index_var < 2 * MAX_RANK; index_var++) {
        first_indices[index_var] = region->intervals[index_var].begin;
        last_indices[index_var] = dim_sub(region->intervals[index_var].end, 1);
        max_offsets[index_var] = dim_sub(region->intervals[index_var].max_length, 1);
    }
    index_var_set all_vars = INDEX_VAR_BIT(2 * MAX_RANK) - 1;
    struct region bounds = {0};
    for (int axis = 0; axis < index->rank; axis++) {
        dim axis_index = index->dims[axis];
        dim max_distance = dim_sub(dim_substitute(axis_index, all_vars, max_offsets),
                                   dim_substitute_zeros(axis_index, all_vars));
        bounds.intervals[axis] =
            (struct interval){dim_substitute(axis_index, all_vars, first_indices),
                              dim_add(dim_substitute(axis_index, all_vars, last_indices), 1),
                              dim_add(max_distance, 1)};
    }
    return bounds;
}

/// Returns the offset of the load that depends on the most index variables.
static dim find_main_load_offset(const struct expression_graph *expressions) {
    dim offset = 0;
    FOR_EACH (expression, expressions->expressions)
        if ((*expression)->kind == EXPRESSION_LOAD &&
            count_index_vars((*expression)->index_vars) >
                count_index_vars(dim_get_index_vars(offset)))
            offset = (*expression)->address.offset;
    return offset;
}

/// Writes to `order` the tile's axes, outermost first. If `pattern` allows any layout, the order is
/// that of the source data, which avoids a transpose.
static void order_axes(const struct expression_graph *expressions, const struct shape *index,
                       int contiguous_var, enum access_pattern pattern, int *order) {
    dim source = find_main_load_offset(expressions);
    double keys[MAX_RANK];
    for (int axis = 0; axis < index->rank; axis++) {
        dim stride = 0;
        keys[axis] = dim_get_index_vars(index->dims[axis]) & INDEX_VAR_BIT(contiguous_var) ? 0 : 1;
        if (pattern == ACCESS_SCALARS && dim_is_affine(source) &&
            dim_get_stride(source, axis, &stride))
            keys[axis] = stride == 0 ? INFINITY : fabs(dim_estimate_value(stride));
        insert_axis_by_stride(order, axis, axis, keys);
    }
}

struct address allocate_region_buffer(struct emitter *e, const struct node *operand,
                                      const struct region *bounds, const int *order) {
    struct shape identity = shape_make_identity_index(e->dims, &operand->shape);
    dim offset = 0, element_count = 1;
    int size = dtype_get_size(operand->dtype);
    for (int i = identity.rank - 1; i >= 0; i--) {
        struct interval interval = bounds->intervals[order[i]];
        offset = dim_add(offset,
                         dim_mul(dim_sub(identity.dims[order[i]], interval.begin), element_count));
        element_count = dim_mul(element_count, interval.max_length);
        if (dim_mod(dim_mul(element_count, size), CACHE_CONFLICT_STRIDE) == 0)
            element_count = dim_add(element_count, DATA_ALIGNMENT / size);
    }
    struct address address = {emit_scratch(e, dim_mul(element_count, size)), offset};
    return emit_advance(e, address, operand->dtype);
}

static bool matches_access_pattern(dim offset, int contiguous_var, enum access_pattern pattern) {
    dim stride = 0;
    return dim_is_affine(offset) && dim_get_stride(offset, contiguous_var, &stride) &&
           (pattern == ACCESS_SCALARS || stride == 1 || (stride == 0 && pattern != ACCESS_ALONG_K));
}

/// Substitutes the output variables that `region` fixes, unless `offset` is affine anyway. A head
/// that several share is then read in place.
static dim substitute_fixed_vars(dim offset, const struct region *region) {
    dim begins[INDEX_VAR_COUNT] = {0};
    index_var_set fixed_vars = 0;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        begins[axis] = region->intervals[axis].begin;
        fixed_vars |= region->intervals[axis].max_length == 1 ? INDEX_VAR_BIT(axis) : 0;
    }
    return dim_is_affine(offset) ? offset : dim_substitute(offset, fixed_vars, begins);
}

bool operand_is_contiguous(struct emitter *e, const struct fusion_group *group, int operand,
                           int index_var) {
    dim offset = find_main_load_offset(expression_graph_create(e, group->operand_groups[operand])),
        stride = 0;
    offset = dim_substitute_index(offset, &group->contraction->access->index[operand]);
    return dim_get_stride(offset, index_var, &stride) && stride == 1;
}

struct address prepare_operand_tile(struct emitter *e, const struct fusion_group *group,
                                    int operand, const struct region *region,
                                    enum access_pattern pattern, bool forces_copy) {
    const struct node *node = group->operand_groups[operand]->root;
    const struct shape *index = &group->contraction->access->index[operand];
    int contiguous_var = pattern == ACCESS_ALONG_K ? get_last_reduction_var(group->contraction)
                                                   : get_column_axis(group->contraction);
    struct expression_graph *expressions =
        expression_graph_create(e, group->operand_groups[operand]);
    struct address address = expressions->root->address;
    address.offset = substitute_fixed_vars(dim_substitute_index(address.offset, index), region);
    if (!forces_copy && expressions->root->kind == EXPRESSION_LOAD &&
        matches_access_pattern(address.offset, contiguous_var, pattern))
        return address;
    struct region bounds = infer_operand_region(index, region);
    int order[MAX_RANK];
    order_axes(expressions, index, contiguous_var, pattern, order);
    address = allocate_region_buffer(e, node, &bounds, order);
    expression_graph_add_store(expressions, expressions->root, address);
    loop_nest_emit_region(expressions, &node->shape, &bounds);
    address.offset = dim_substitute_index(address.offset, index);
    return address;
}

void invert_second_operand_index(struct dim_pool *pool, const struct node *contraction,
                                 dim *values) {
    const struct shape *index = &contraction->access->index[1];
    struct shape identity = shape_make_identity_index(pool, &contraction->operands[1]->shape);
    for (int axis = 0; axis < index->rank; axis++)
        if (index->dims[axis] != 0)
            values[dim_get_node(index->dims[axis])->immediate] = identity.dims[axis];
}

void copy_second_operand(struct emitter *e, const struct fusion_group *group,
                         const struct region *region, struct address destination) {
    dim values[INDEX_VAR_COUNT] = {0};
    invert_second_operand_index(e->dims, group->contraction, values);
    destination.offset = dim_substitute(destination.offset, ~(index_var_set)0, values);
    struct expression_graph *expressions = expression_graph_create(e, group->operand_groups[1]);
    expression_graph_add_store(expressions, expressions->root,
                               emit_advance(e, destination, group->contraction->dtype));
    struct region bounds = infer_operand_region(&group->contraction->access->index[1], region);
    loop_nest_emit_region(expressions, &group->operand_groups[1]->root->shape, &bounds);
}

// ---- Padding

static bool is_zeros(const struct expression *expression) {
    return expression->kind == EXPRESSION_CONSTANT && expression->node->value.integer == 0;
}

/// Returns the index of the only input of `concat` that is not zeros, or -1.
static int find_data_input(const struct expression *concat) {
    int input_index = is_zeros(concat->operands[0]),
        after = concat->operand_count - input_index - 1;
    return after == 0 || (after == 1 && is_zeros(concat->operands[input_index + 1])) ? input_index
                                                                                     : -1;
}

bool operand_is_padded(struct emitter *e, const struct fusion_group *group,
                       struct padded_operand *padded) {
    const struct shape *index = &group->contraction->access->index[0];
    const struct expression *expression =
        expression_graph_create(e, group->operand_groups[0])->root;
    int column = get_column_axis(group->contraction);
    // Nested padding on one variable could exceed the recorded bounds.
    index_var_set used_vars = INDEX_VAR_BIT(column);
    *padded = (struct padded_operand){0};
    while (expression->kind == EXPRESSION_CONCAT && find_data_input(expression) >= 0 &&
           padded->padding_count < MAX_RANK) {
        int input_index = find_data_input(expression), axis = expression->node->axis;
        dim before = concat_get_input_offset(expression->node, input_index);
        dim size = expression->node->operands[input_index]->shape.dims[axis];
        dim data_index = dim_sub(dim_substitute_index(expression->address.offset, index), before);
        if (dim_get_index_vars(data_index) & used_vars)
            return false;
        used_vars |= dim_get_index_vars(data_index);
        padded->paddings[padded->padding_count++] = (struct axis_padding){
            .index = data_index,
            .size = size,
            .before = before,
            .after = dim_sub(expression->node->shape.dims[axis], dim_add(before, size))};
        expression = expression->operands[input_index];
    }
    padded->address = (struct address){expression->address.buffer,
                                       dim_substitute_index(expression->address.offset, index)};
    dim stride = 0;
    return expression->kind == EXPRESSION_LOAD && dim_is_affine(padded->address.offset) &&
           dim_get_stride(padded->address.offset, column, &stride) && stride == 1;
}
