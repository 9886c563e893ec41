#include "hlir/graph.h"

#include "base/blob.h"
#include "base/error.h"
#include "hlir/call.h"
#include "hlir/control.h"

#include <math.h>
#include <string.h>

enum {
    // A node is folded if its work is at most FOLDING_GROWTH * source elements + FOLDING_ALLOWANCE.
    FOLDING_GROWTH = 8,
    FOLDING_ALLOWANCE = 1 << 16,
};

struct graph *graph_create(struct arena *arena, struct dim_pool *pool) {
    struct graph *graph = NEW(arena, struct graph);
    graph->arena = arena;
    graph->dim_pool = pool;
    while (graph->blocks.count <= TOP_BLOCK)
        PUSH(arena, graph->blocks, (struct block){BLOCK_TOP});
    graph->current_block = TOP_BLOCK;
    return graph;
}

// ---- Interning

enum { SCALAR_WORDS = 7, SHAPES_IN_KEY = 6 };

/// The interning key of a node.
struct key {
    int count;
    int64_t words[SCALAR_WORDS + MAX_CONCAT_INPUTS + SHAPES_IN_KEY * (1 + MAX_RANK)];
};

static void add_to_key(struct key *key, const struct shape *shape) {
    key->words[key->count++] = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        key->words[key->count++] = shape->dims[axis];
}

static struct key make_key(const struct node *node, int block) {
    int64_t packed_fields = node->kind | node->dtype << 8 | node->op << 16 | (int64_t)block << 32;
    struct key key = {.count = SCALAR_WORDS,
                      .words = {packed_fields, node->key_word, node->value.integer,
                                node->index_expression,
                                node->blob ? (intptr_t)node->blob : (intptr_t)node->data,
                                (intptr_t)node->builtin_kernel, (intptr_t)node->algorithm}};
    add_to_key(&key, &node->shape);
    add_to_key(&key, &node->sizes);
    for (int i = 0; i < node->operand_count; i++)
        key.words[key.count++] = node->operands[i]->id;
    if (node->access) {
        add_to_key(&key, &node->access->index[0]);
        add_to_key(&key, &node->access->index[1]);
        add_to_key(&key, &node->access->reduction_vars);
        add_to_key(&key, &node->access->reduction_extents);
    }
    return key;
}

static bool has_symbols(dim value) {
    return !dim_is_constant(value) && dim_get_node(value)->has_symbols;
}

bool node_depends_on_sizes(const struct node *node) {
    bool depends = !shape_is_constant(&node->shape) || !shape_is_constant(&node->sizes) ||
                   has_symbols(node->index_expression);
    for (int axis = 0; node->access && axis < MAX_RANK; axis++)
        depends |= has_symbols(node->access->index[0].dims[axis]) ||
                   has_symbols(node->access->reduction_extents.dims[axis]);
    return depends;
}

static void set_binding_time(const struct graph *graph, struct node *node) {
    double element_count = dim_estimate_value(shape_count_elements(&node->shape));
    node->binding_time = node->kind == NODE_INPUT || node_is_effect(node) || node_is_random(node)
                             ? RUN_TIME
                         : node->kind == NODE_PARAMETER ? PARAMETER_TIME
                                                        : COMPILE_TIME;
    node->source_element_count = node->data || node->blob ? element_count : 0;
    for (int i = 0; i < node->operand_count; i++) {
        const struct node *operand = node->operands[i];
        if (operand->binding_time > node->binding_time)
            node->binding_time = operand->binding_time;
        node->source_element_count =
            node->kind == NODE_CONCAT
                ? node->source_element_count + operand->source_element_count
                : fmax(node->source_element_count, operand->source_element_count);
    }
    bool is_computed = node->operand_count > 0 && node->kind != NODE_VIEW;
    // An index check that folding did not remove must fail at run time, so that the error names its
    // instruction.
    bool is_foldable = node->op != ELEMENTWISE_CHECK_INDEX &&
                       element_count * node_estimate_reduction_size(node) <=
                           FOLDING_GROWTH * node->source_element_count + FOLDING_ALLOWANCE;
    if (node->binding_time != RUN_TIME &&
        (node_depends_on_sizes(node) ||
         (is_computed && !(graph->is_folding_enabled && is_foldable))))
        node->binding_time = RUN_TIME;
}

static struct node *append_node(struct graph *graph, const struct node *node, int block) {
    struct node *added = arena_copy(graph->arena, node, sizeof *node);
    added->operands =
        arena_copy(graph->arena, node->operands, node->operand_count * sizeof(struct node *));
    if (node->access)
        added->access = arena_copy(graph->arena, node->access, sizeof *node->access);
    added->id = graph->nodes.count;
    added->instruction_index = graph->instruction_index;
    added->block = block;
    node_count_bytes(added); // Fails if the size overflows.
    set_binding_time(graph, added);
    PUSH(graph->arena, graph->nodes, added);
    return added;
}

struct node *graph_add_node(struct graph *graph, const struct node *node) {
    int block = graph_choose_block(graph, node);
    if (node_is_effect(node) || node_is_random(node))
        return append_node(graph, node, block);
    INVARIANT(node->operand_count <= MAX_CONCAT_INPUTS);
    struct key key = make_key(node, block);
    void **entry = table_find_or_insert(&graph->interned, graph->arena, key.words,
                                        key.count * sizeof(int64_t));
    if (!*entry)
        *entry = append_node(graph, node, block);
    return *entry;
}

// ---- Queries

struct node *node_get_source(const struct node *node) {
    return node->kind == NODE_VIEW ? node->operands[0] : (struct node *)node;
}

bool node_is_splat(const struct node *node, scalar *value) {
    const struct node *source = node_get_source(node);
    if (value)
        *value = source->value;
    return source->kind == NODE_CONSTANT && source->shape.rank == 0;
}

bool node_is_zeros(const struct node *node) {
    scalar value = {0};
    return node_is_splat(node, &value) && value.integer == 0;
}

bool node_is_finite_constant(const struct node *node) {
    const struct node *constant = node_get_source(node);
    bool is_finite = constant->kind == NODE_CONSTANT;
    for (int64_t i = 0; is_finite && i < shape_count_elements(&constant->shape); i++)
        is_finite = isfinite(constant_get_element(constant, i).floating);
    return is_finite;
}

const void *constant_load_data(const struct node *constant) {
    return constant->blob ? blob_load(constant->blob) : constant->data;
}

void constant_read_elements(const struct node *constant, int64_t offset, int64_t count,
                            scalar *elements) {
    int64_t size = dtype_get_size(constant->dtype);
    struct arena *arena = arena_create_child(get_scratch_arena());
    const void *data = constant->blob
                           ? blob_read_bytes(arena, blob_slice(blob_get_range(constant->blob),
                                                               offset * size, count * size))
                                 .data
                           : (const char *)constant->data + offset * size;
    scalars_load(elements, constant->dtype, data, 1, count);
    arena_clear(arena);
}

scalar constant_get_element(const struct node *constant, int64_t offset) {
    const void *data = constant_load_data(constant);
    return data ? scalar_load(constant->dtype, data, offset) : constant->value;
}

dim node_count_bytes(const struct node *node) {
    return dim_mul(shape_count_elements(&node->shape), dtype_get_size(node->dtype));
}

double node_estimate_reduction_size(const struct node *node) {
    double iteration_count = 1;
    for (int i = 0; node->access && i < node->access->reduction_extents.rank; i++)
        iteration_count *= dim_estimate_value(node->access->reduction_extents.dims[i]);
    return iteration_count;
}

dim access_substitute(dim value, const struct shape *index, const struct shape *reduction_index) {
    dim values[2 * MAX_RANK];
    memcpy(values, index->dims, sizeof index->dims);
    memcpy(values + FIRST_REDUCTION_VAR, reduction_index->dims, sizeof reduction_index->dims);
    index_var_set index_vars = (INDEX_VAR_BIT(index->rank) - 1) |
                               (INDEX_VAR_BIT(reduction_index->rank) - 1) << FIRST_REDUCTION_VAR;
    return dim_simplify_div_mod(dim_substitute(value, index_vars, values));
}
