// Recognising quantised tensors, and changing their representation.
#include "hlir/quantization/quantization.h"

enum {
    SIGN_BIT = 0x80,
    MAX_MATCH_DEPTH = 12, // Enough for views around the padding of three spatial axes.
    MAX_MAP_DEPTH = 4,
    MAX_UNIFORM_ELEMENTS = 1 << 20,
};

struct node *fold_broadcast_binary(struct graph *graph, enum elementwise_op op, struct node *a,
                                   struct node *b) {
    struct shape shape = a->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == 1)
            shape.dims[axis] = b->shape.dims[axis];
    a = graph_broadcast(graph, a, &shape);
    return graph_fold(graph, graph_add_binary(graph, op, a, graph_broadcast(graph, b, &shape)));
}

static struct node *add_integer_splat(struct graph *graph, const struct node *prototype,
                                      int64_t value) {
    return graph_add_splat(graph, prototype->dtype, &prototype->shape,
                           scalar_from_double((double)value, prototype->dtype));
}

// ---- Signedness

struct node *flip_signedness(struct graph *graph, struct node *x) {
    struct node *source = node_get_source(x);
    if (source->binding_time != RUN_TIME && source->shape.rank > 0)
        return graph_apply_view(graph, x, graph_fold(graph, graph_flip_bytes(graph, source)));
    bool is_signed = x->dtype == KILN_I8;
    struct node *sign = add_integer_splat(graph, source, is_signed ? -SIGN_BIT : SIGN_BIT);
    struct node *flipped = fold_broadcast_binary(graph, ELEMENTWISE_XOR, source, sign);
    flipped = graph_fold(graph, graph_cast(graph, flipped, is_signed ? KILN_U8 : KILN_I8));
    return graph_apply_view(graph, x, flipped);
}

static struct node *remove_flip(struct node *node, const void *unused) {
    (void)unused;
    scalar mask = {0};
    if (!node_is_op(node, ELEMENTWISE_CAST) || !node_is_op(node->operands[0], ELEMENTWISE_XOR))
        return NULL;
    struct node **operands = node->operands[0]->operands;
    return operands[0]->dtype == KILN_U8 && node_is_splat(operands[1], &mask) &&
                   mask.integer == SIGN_BIT
               ? operands[0]
               : NULL;
}

static struct node *map_to_depth(struct graph *graph, struct node *node, source_mapper *mapper,
                                 const void *state, int depth) {
    struct node *mapped = mapper(node, state), *operands[MAX_CONCAT_INPUTS] = {0};
    bool preserves_values = node->kind == NODE_VIEW || node->kind == NODE_CONCAT ||
                            (node->kind == NODE_REDUCE && node->op == ELEMENTWISE_MAX);
    if (mapped || !preserves_values || depth == 0)
        return mapped;
    struct node copy = *node;
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = map_to_depth(graph, node->operands[i], mapper, state, depth - 1);
        if (!operands[i])
            return NULL;
        copy.dtype = operands[i]->dtype;
    }
    return graph_copy_node(graph, &copy, operands);
}

struct node *map_sources(struct graph *graph, struct node *node, source_mapper *mapper,
                         const void *state) {
    return map_to_depth(graph, node, mapper, state, MAX_MAP_DEPTH);
}

struct node *find_unsigned_form(struct graph *graph, struct node *x) {
    return map_sources(graph, x, remove_flip, NULL);
}

// ---- Matching

struct matcher {
    struct graph *graph;
    kiln_dtype dtype;
};

/// Returns the integer `x` as a splat if it is a constant whose elements are all equal.
static struct node *simplify_uniform(struct graph *graph, struct node *x) {
    const struct node *source = node_get_source(x);
    if (source->kind != NODE_CONSTANT ||
        shape_count_elements(&source->shape) > MAX_UNIFORM_ELEMENTS)
        return x;
    scalar first = constant_get_element(source, 0);
    for (int64_t i = shape_count_elements(&source->shape) - 1; i > 0; i--)
        if (constant_get_element(source, i).integer != first.integer)
            return x;
    return graph_add_splat(graph, x->dtype, &x->shape, first);
}

/// Returns the 8-bit tensor that `node` is a cast of, or NULL.
static struct node *find_cast_bytes(struct graph *graph, const struct node *node) {
    const struct node *cast = node_get_source(node);
    return node_is_op(cast, ELEMENTWISE_CAST) && dtype_is_in(cast->operands[0]->dtype, BYTE_TYPES)
               ? graph_apply_view(graph, node, cast->operands[0])
               : NULL;
}

static struct node *match_i32_zero_point(struct graph *graph, const struct node *node,
                                         kiln_dtype dtype) {
    scalar value = {0};
    if (node_is_splat(node, &value) && scalar_cast(value, KILN_I32, dtype).integer == value.integer)
        return graph_add_splat(graph, dtype, &node->shape, value);
    struct node *zero_point = find_cast_bytes(graph, node);
    return zero_point && zero_point->dtype == dtype ? zero_point : NULL;
}

static bool match_i32(struct graph *graph, const struct node *node, struct quantized *match) {
    bool has_zero_point = node_is_op(node, ELEMENTWISE_SUB);
    match->values = find_cast_bytes(graph, has_zero_point ? node->operands[0] : node);
    if (!match->values)
        return false;
    match->scale = graph_add_splat(graph, KILN_F32, &node->shape, (scalar){.floating = 1});
    match->zero_point = has_zero_point
                            ? match_i32_zero_point(graph, node->operands[1], match->values->dtype)
                            : add_integer_splat(graph, match->values, 0);
    return match->zero_point;
}

static bool match_source(const struct matcher *m, const struct node *node,
                         struct quantized *match) {
    if (node_is_op(node, ELEMENTWISE_DEQUANTIZE) &&
        dtype_is_in(node->operands[0]->dtype, BYTE_TYPES))
        *match = (struct quantized){node->operands[0], node->operands[1], node->operands[2]};
    else if (node->dtype != KILN_I32 || !match_i32(m->graph, node, match))
        return false;
    match->zero_point = simplify_uniform(m->graph, match->zero_point);
    if (match->values->dtype == m->dtype)
        return true;
    struct node *unsigned_form =
        m->dtype == KILN_U8 ? find_unsigned_form(m->graph, match->values) : NULL;
    match->values = unsigned_form ? unsigned_form : flip_signedness(m->graph, match->values);
    match->zero_point = flip_signedness(m->graph, match->zero_point);
    return true;
}

static bool match_to_depth(const struct matcher *m, struct node *node, struct quantized *match,
                           int depth);

/// Returns the per-tensor `parameter` with `shape`, or NULL if it has several elements.
static struct node *resize_parameter(struct graph *graph, const struct node *parameter,
                                     const struct shape *shape) {
    struct node *source = node_get_source(parameter);
    return shape_count_elements(&source->shape) == 1
               ? graph_broadcast(graph, graph_reshape(graph, source, &(struct shape){0}), shape)
               : NULL;
}

/// Zeros become the zero point.
static bool match_padding(const struct matcher *m, const struct node *concat,
                          struct quantized *match, int depth) {
    int data_index = node_is_zeros(concat->operands[0]);
    for (int i = data_index + 1; i < concat->operand_count; i++)
        if (!node_is_zeros(concat->operands[i]))
            return false;
    struct quantized data = {0};
    if (!match_to_depth(m, concat->operands[data_index], &data, depth - 1))
        return false;
    match->scale = resize_parameter(m->graph, data.scale, &concat->shape);
    match->zero_point = resize_parameter(m->graph, data.zero_point, &concat->shape);
    if (!match->scale || !match->zero_point)
        return false;
    struct node *inputs[MAX_CONCAT_INPUTS];
    for (int i = 0; i < concat->operand_count; i++)
        inputs[i] = i == data_index
                        ? data.values
                        : resize_parameter(m->graph, data.zero_point, &concat->operands[i]->shape);
    match->values = graph_concat(m->graph, inputs, concat->operand_count, concat->axis);
    return true;
}

static bool match_to_depth(const struct matcher *m, struct node *node, struct quantized *match,
                           int depth) {
    if (depth > 0 && node->kind == NODE_CONCAT)
        return match_padding(m, node, match, depth);
    if (depth == 0 || node->kind != NODE_VIEW)
        return match_source(m, node, match);
    if (!match_to_depth(m, node->operands[0], match, depth - 1))
        return false;
    match->values = graph_apply_view(m->graph, node, match->values);
    match->scale = graph_apply_view(m->graph, node, match->scale);
    match->zero_point = graph_apply_view(m->graph, node, match->zero_point);
    return true;
}

bool match_quantized(struct graph *graph, struct node *node, kiln_dtype dtype,
                     struct quantized *match) {
    return match_to_depth(&(struct matcher){graph, dtype}, node, match, MAX_MATCH_DEPTH);
}
