#include "frontend/program/deferred.h"

#include "hlir/symbolic_values.h"

#include <string.h>

enum { MAX_EXPRESSION_LENGTH = 1024 };

/// Whether `attribute` determines the structure of the generated code, and not only its trip
/// counts.
static bool is_structural(const kiln_attribute *attribute) {
    return find_choice_index("axis|axes|order|strides", attribute->name) >= 0;
}

static kiln_ints get_integers(const kiln_attribute *attribute) {
    return attribute->type == KILN_ATTRIBUTE_INTS
               ? attribute->as.ints
               : (kiln_ints){&attribute->as.integer, attribute->type == KILN_ATTRIBUTE_INT};
}

static bool is_dynamic(const kiln_attribute *attribute) {
    kiln_ints integers = get_integers(attribute);
    for (int i = 0; i < integers.count; i++)
        if (!dim_is_constant(integers.at[i]))
            return true;
    return false;
}

// ---- Finding the static inputs

/// Sets marked[id] for each node that a symbol of `value` is read from. `name` is the attribute's.
static void mark_sources(const struct graph *graph, dim value, bool *marked, const char *name) {
    if (dim_is_constant(value))
        return;
    const struct dim_node *expression = dim_get_node(value);
    bool has_source = expression->kind != DIM_SYMBOL;
    FOR_EACH (node, graph->nodes)
        if (expression->kind == DIM_SYMBOL && (*node)->kind == NODE_SIZE &&
            (*node)->index_expression == value)
            has_source = marked[(*node)->operands[0]->id] = true;
    REQUIRE(has_source && expression->tree_size <= MAX_EXPRESSION_LENGTH,
            "%s cannot be dynamic, but depends on %s", name, dim_format(value));
    for (int i = 0; i < expression->term_count; i++)
        mark_sources(graph, expression->terms[i].monomial, marked, name);
    if (expression->kind != DIM_SYMBOL && expression->kind != DIM_SUM) {
        mark_sources(graph, expression->a, marked, name);
        mark_sources(graph, expression->b, marked, name);
    }
}

static void add_static_input(kiln_program *program, int input_index) {
    FOR_EACH (static_input, program->static_inputs)
        if (*static_input == input_index)
            return;
    PUSH(program->arena, program->static_inputs, input_index);
}

/// Whether the node is a small integer input, or is a constant once its operands are.
static bool is_specializable(struct graph *graph, const struct node *node) {
    if (node->kind == NODE_INPUT)
        return graph_get_symbolic_values(graph, node) != NULL;
    return node->kind != NODE_PARAMETER && node->kind < NODE_CALL && !node_depends_on_sizes(node);
}

static void record_static_inputs(kiln_program *program, const kiln_attribute *attribute) {
    struct graph *graph = program->graph;
    bool *marked = NEW_ARRAY(get_scratch_arena(), bool, graph->nodes.count);
    kiln_ints integers = get_integers(attribute);
    for (int i = 0; i < integers.count; i++)
        mark_sources(graph, integers.at[i], marked, attribute->name);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const struct node *node = graph->nodes.items[id];
        if (!marked[id])
            continue;
        if (!is_specializable(graph, node))
            fail(KILN_UNSUPPORTED,
                 "%s is %s, which is computed at run time from more than small integer inputs",
                 attribute->name, dims_format(integers.at, integers.count));
        if (node->kind == NODE_INPUT)
            add_static_input(program, node->input_index);
        for (int i = 0; i < node->operand_count; i++)
            marked[node->operands[i]->id] = true;
    }
}

// ---- Opaque results

/// Returns `attribute` with dummy values: axes 0, 1, ..., strides of 1, and a new symbol for any
/// other dynamic integer.
static kiln_attribute make_dummy_attribute(struct dim_pool *dims, kiln_attribute attribute) {
    kiln_ints original = get_integers(&attribute);
    dim *integers = NEW_ARRAY(get_scratch_arena(), dim, original.count + 1);
    for (int i = 0; i < original.count; i++) {
        integers[i] =
            dim_is_constant(original.at[i]) ? original.at[i] : dim_make_fresh_symbol(dims, "size");
        if (is_structural(&attribute))
            integers[i] = strcmp(attribute.name, "strides") == 0 ? 1 : i;
    }
    if (attribute.type == KILN_ATTRIBUTE_INT)
        attribute.as.integer = integers[0];
    else if (attribute.type == KILN_ATTRIBUTE_INTS)
        attribute.as.ints.at = integers;
    return attribute;
}

/// Infers the results' dtypes and ranks by lowering with dummy axes, on which they do not depend.
static node_list infer_result_types(const struct lowering *l) {
    struct arena *arena = get_scratch_arena();
    struct graph *graph = graph_create(arena, dim_pool_create(arena));
    struct node **operands = NEW_ARRAY(arena, struct node *, l->operand_count);
    for (int i = 0; i < l->operand_count; i++) {
        struct shape shape = {l->operands[i]->shape.rank};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = dim_make_fresh_symbol(graph->dim_pool, "size");
        operands[i] = graph_add_input(graph, l->operands[i]->dtype, &shape);
    }
    kiln_attribute *attributes = NEW_ARRAY(arena, kiln_attribute, op_count_attributes(l->op));
    for (int i = 0; i < op_count_attributes(l->op); i++)
        attributes[i] = make_dummy_attribute(graph->dim_pool, l->attributes[i]);
    node_list results = {0};
    op_lower(&(struct lowering){graph, l->op, operands, l->operand_count, attributes, &results});
    return results;
}

/// Adds a node with the dtype and rank of `prototype`. Like a loop-carried value, it is known only
/// during a run, and binds its own size symbols.
static struct node *add_opaque_result(const struct lowering *l, const struct node *prototype) {
    struct graph *graph = l->graph;
    struct node node = {NODE_LOOP_CARRIED,
                        prototype->dtype,
                        {prototype->shape.rank},
                        .value_index = -graph->nodes.count};
    const char *prefix =
        scratch_format("%s%d.%d", l->op->name, graph->instruction_index, l->results->count);
    for (int axis = 0; axis < node.shape.rank; axis++)
        node.shape.dims[axis] = dim_make_data_dependent_symbol(
            graph->dim_pool, format_symbol_name(prefix, axis), graph->current_block, false);
    return graph_add_node(graph, &node);
}

bool lower_deferred(kiln_program *program, const struct lowering *l) {
    bool is_deferred = false;
    for (int i = 0; i < op_count_attributes(l->op); i++) {
        if (is_dynamic(&l->attributes[i]) && is_structural(&l->attributes[i])) {
            record_static_inputs(program, &l->attributes[i]);
            is_deferred = true;
        }
    }
    node_list prototypes = is_deferred ? infer_result_types(l) : (node_list){0};
    FOR_EACH (prototype, prototypes)
        lowering_add_result(l, add_opaque_result(l, *prototype));
    return is_deferred;
}
