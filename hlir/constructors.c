// The constructor of each kind of node. Views are in view.c, calls in call.c, effects in control.c.
#include "hlir/graph.h"
#include "hlir/view.h"

// ---- Leaves

struct node *graph_add_input(struct graph *graph, kiln_dtype dtype, const struct shape *shape) {
    struct node *input = graph_add_node(
        graph, &(struct node){NODE_INPUT, dtype, *shape, .input_index = graph->inputs.count});
    PUSH(graph->arena, graph->inputs, input);
    return input;
}

struct node *graph_add_parameter(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                                 const void *data) {
    struct node *parameter = graph_add_node(
        graph, &(struct node){NODE_PARAMETER, dtype, *shape,
                              .parameter_index = graph->parameters.count, .data = data});
    PUSH(graph->arena, graph->parameters, parameter);
    return parameter;
}

struct node *graph_add_splat(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                             scalar value) {
    struct node *element =
        graph_add_node(graph, &(struct node){NODE_CONSTANT, dtype, .value = value});
    return graph_broadcast(graph, element, shape);
}

struct node *graph_add_constant(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                                const void *data) {
    dim element_count = shape_count_elements(shape);
    if (element_count == 0 || element_count == 1)
        return graph_add_splat(graph, dtype, shape,
                               element_count ? scalar_load(dtype, data, 0) : (scalar){0});
    return graph_add_node(graph, &(struct node){NODE_CONSTANT, dtype, *shape, .data = data});
}

struct node *graph_add_blob_constant(struct graph *graph, kiln_dtype dtype,
                                     const struct shape *shape, struct blob *blob) {
    return graph_add_node(graph, &(struct node){NODE_CONSTANT, dtype, *shape, .blob = blob});
}

struct node *graph_add_index(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                             dim index_expression) {
    if (dim_is_constant(index_expression))
        return graph_add_splat(graph, dtype, shape,
                               scalar_cast((scalar){.integer = index_expression}, KILN_I64, dtype));
    // i32 indices fit more lanes in a vector.
    bool fits_i32 = dim_get_lower_bound(index_expression) >= INT32_MIN &&
                    dim_get_upper_bound(index_expression) <= INT32_MAX;
    kiln_dtype index_type = fits_i32 && dtype != KILN_I64 ? KILN_I32 : KILN_I64;

    // Axes that the expression does not depend on are broadcast, so each value is computed once.
    struct shape compact_shape = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!(dim_get_index_vars(index_expression) & INDEX_VAR_BIT(axis)))
            compact_shape.dims[axis] = 1;
    struct node *index =
        graph_add_node(graph, &(struct node){NODE_INDEX, index_type, compact_shape,
                                             .index_expression = index_expression});
    return graph_broadcast(graph, graph_cast(graph, index, dtype), shape);
}

// ---- Elementwise nodes

static struct node *add_elementwise(struct graph *graph, enum elementwise_op op, kiln_dtype dtype,
                                    struct node **operands) {
    return graph_add_node(graph, &(struct node){NODE_ELEMENTWISE, dtype, operands[0]->shape, op,
                                                .operand_count = elementwise_ops[op].arity,
                                                .operands = operands});
}

struct node *graph_add_unary(struct graph *graph, enum elementwise_op op, struct node *x) {
    return add_elementwise(graph, op, x->dtype, &x);
}

struct node *graph_add_binary(struct graph *graph, enum elementwise_op op, struct node *a,
                              struct node *b) {
    return add_elementwise(graph, op, elementwise_ops[op].is_comparison ? KILN_BOOL : a->dtype,
                           (struct node *[]){a, b});
}

struct node *graph_select(struct graph *graph, struct node *condition, struct node *a,
                          struct node *b) {
    return add_elementwise(graph, ELEMENTWISE_SELECT, a->dtype, (struct node *[]){condition, a, b});
}

struct node *graph_cast(struct graph *graph, struct node *x, kiln_dtype dtype) {
    if (x->dtype == dtype)
        return x;
    // Kernels convert the 16-bit types from and to f32 alone.
    bool has_half_type = dtype_is_in(x->dtype, HALF_TYPES) || dtype_is_in(dtype, HALF_TYPES);
    if (has_half_type && x->dtype != KILN_F32 && dtype != KILN_F32)
        x = add_elementwise(graph, ELEMENTWISE_CAST, KILN_F32, &x);
    return add_elementwise(graph, ELEMENTWISE_CAST, dtype, &x);
}

struct node *graph_add_quantization(struct graph *graph, enum elementwise_op op, struct node *x,
                                    struct node *scale, struct node *zero_point) {
    return add_elementwise(graph, op, op == ELEMENTWISE_DEQUANTIZE ? KILN_F32 : zero_point->dtype,
                           (struct node *[]){x, scale, zero_point});
}

struct node *graph_materialize(struct graph *graph, struct node *x) {
    if (node_get_source(x)->kind != NODE_INDEX)
        return x;
    int block = graph->current_block;
    graph->current_block = x->block; // The consumer may be the terminator of that block.
    struct node *copy = graph_add_unary(graph, ELEMENTWISE_COPY, x);
    graph->current_block = block;
    return copy;
}

// ---- Concats

struct node *graph_concat(struct graph *graph, struct node *const *inputs, int count, int axis) {
    struct node *operands[MAX_CONCAT_INPUTS];
    struct node concat = {NODE_CONCAT, inputs[0]->dtype, inputs[0]->shape, .axis = axis,
                          .operands = operands};
    concat.shape.dims[axis] = 0;
    int subtree_size = 1;
    while (count > subtree_size * MAX_CONCAT_INPUTS)
        subtree_size *= MAX_CONCAT_INPUTS;
    for (int i = 0; i < count; i += subtree_size) {
        struct node *operand =
            subtree_size == 1
                ? inputs[i]
                : graph_concat(graph, inputs + i,
                               count - i < subtree_size ? count - i : subtree_size, axis);
        if (operand->shape.dims[axis] != 0)
            operands[concat.operand_count++] = operand;
        concat.shape.dims[axis] = dim_add(concat.shape.dims[axis], operand->shape.dims[axis]);
    }
    if (concat.operand_count <= 1)
        return concat.operand_count ? operands[0] : inputs[0];
    return graph_add_node(graph, &concat);
}

struct node *graph_pad_with(struct graph *graph, struct node *x, int axis, dim before, dim after,
                            struct node *value) {
    if (before == 0 && after == 0)
        return x;
    struct shape before_shape = x->shape, after_shape = x->shape;
    before_shape.dims[axis] = before;
    after_shape.dims[axis] = after;
    struct node *inputs[] = {graph_broadcast(graph, value, &before_shape), x, NULL};
    inputs[2] = graph_broadcast(graph, value, &after_shape);
    return graph_concat(graph, inputs, COUNT_OF(inputs), axis);
}

struct node *graph_pad(struct graph *graph, struct node *x, int axis, dim before, dim after,
                       scalar value) {
    return graph_pad_with(graph, x, axis, before, after,
                          graph_add_splat(graph, x->dtype, &(struct shape){0}, value));
}

// ---- Gathers

struct node *graph_gather(struct graph *graph, struct node *x, struct node *indices,
                          const struct shape *index, int axis) {
    struct access access = {.index = {*index}};
    access.index[0].dims[axis] =
        dim_make_index_var(graph->dim_pool, GATHER_VAR, x->shape.dims[axis]);
    return graph_add_node(graph, &(struct node){NODE_GATHER, x->dtype, indices->shape,
                                                .access = &access, .operand_count = 2,
                                                .operands = (struct node *[]){x, indices}});
}

// ---- Reductions and contractions

dim access_add_reduction_var(struct graph *graph, struct access *access, dim extent,
                             dim max_extent) {
    if (extent == 1)
        return 0;
    // A variable of extent 1 would simplify to 0, so one iteration could not be told from none.
    dim variable =
        dim_make_index_var(graph->dim_pool, FIRST_REDUCTION_VAR + access->reduction_vars.rank,
                           max_extent == 1 ? 2 : max_extent);
    shape_append(&access->reduction_vars, variable);
    shape_append(&access->reduction_extents, extent);
    return variable;
}

struct node *graph_reduce(struct graph *graph, enum elementwise_op op, struct node *x,
                          const struct shape *shape, const struct access *access) {
    if (access->reduction_vars.rank == 0)
        return graph_add_view(graph, x, shape, &access->index[0]);
    return graph_add_node(graph, &(struct node){NODE_REDUCE, x->dtype, *shape, op, .access = access,
                                                .operand_count = 1, .operands = &x});
}

struct node *graph_reduce_axes(struct graph *graph, enum elementwise_op op, struct node *x,
                               index_var_set axes) {
    struct shape shape = x->shape;
    struct access access = {.index = {shape_make_identity_index(graph->dim_pool, &shape)}};
    FOR_EACH_INDEX_VAR (axis, axes) {
        access.index[0].dims[axis] =
            access_add_reduction_var(graph, &access, shape.dims[axis], shape.dims[axis]);
        shape.dims[axis] = 1;
    }
    return graph_reduce(graph, op, x, &shape, &access);
}

struct node *graph_contract(struct graph *graph, struct node *a, struct node *b,
                            const struct shape *shape, const struct access *access) {
    if (shape_count_elements(shape) == 0 || shape_count_elements(&access->reduction_extents) == 0)
        return graph_add_splat(graph, a->dtype, shape, (scalar){0});
    if (dtype_get_size(a->dtype) == 1) { // No target multiplies bytes; i32 sums wrap identically.
        struct node *a_i32 = graph_cast(graph, a, KILN_I32);
        return graph_cast(
            graph, graph_contract(graph, a_i32, graph_cast(graph, b, KILN_I32), shape, access),
            a->dtype);
    }
    return graph_add_node(graph,
                          &(struct node){NODE_CONTRACT, a->dtype, *shape, .access = access,
                                         .operand_count = 2, .operands = (struct node *[]){a, b}});
}
