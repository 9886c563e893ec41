// Evaluating small constant values while a program is being built.
#include "hlir/evaluate.h"
#include "frontend/program/program.h"
#include "hlir/rewrite.h"
#include "hlir/symbolic_values.h"

enum { MAX_NODE_COUNT = 128, MAX_ELEMENT_COUNT = 4096 };

static bool has_constant_values(struct graph *graph, const struct node *node) {
    const dim *values = graph_get_symbolic_values(graph, node);
    bool is_constant = values != NULL;
    for (int i = 0; is_constant && i < shape_count_elements(&node->shape); i++)
        is_constant = dim_is_constant(values[i]) && values[i] != UNKNOWN_VALUE;
    return is_constant;
}

/// Builds a constant from the symbolic values of `node`. They give a tensor's static sizes even if
/// its other sizes are dynamic.
static struct node *copy_symbolic_values(struct graph *graph, struct graph *target,
                                         const struct node *node) {
    const dim *values = graph_get_symbolic_values(graph, node);
    char *data = arena_allocate(target->arena, node_count_bytes(node), 1);
    for (int i = 0; i < shape_count_elements(&node->shape); i++)
        scalars_store(&(scalar){.integer = values[i]}, node->dtype,
                      data + (size_t)i * dtype_get_size(node->dtype), 1, 1);
    return graph_add_constant(target, node->dtype, &node->shape, data);
}

/// Copies `node` and its transitive operands to `target`. Returns NULL unless they are small and
/// constant.
static struct node *copy_constant_subgraph(struct graph *graph, struct graph *target,
                                           const struct node *node, int *node_count) {
    if (has_constant_values(graph, node))
        return copy_symbolic_values(graph, target, node);
    if (++*node_count > MAX_NODE_COUNT || node->kind < NODE_CONSTANT || node->kind >= NODE_CALL ||
        node_depends_on_sizes(node) || shape_count_elements(&node->shape) > MAX_ELEMENT_COUNT)
        return NULL;
    struct node **operands = NEW_ARRAY(target->arena, struct node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = copy_constant_subgraph(graph, target, node->operands[i], node_count);
        if (!operands[i])
            return NULL;
    }
    struct node *copy = graph_copy_node(target, node, operands);
    return copy->binding_time == COMPILE_TIME ? copy : NULL;
}

static bool evaluate_node(kiln_program *program, const struct node *node, kiln_tensor *tensor) {
    struct graph *target = graph_create(get_scratch_arena(), dim_pool_create(get_scratch_arena()));
    target->is_folding_enabled = true;
    int node_count = 0;
    struct node *copy = copy_constant_subgraph(program->graph, target, node, &node_count);
    if (!copy)
        return false;
    void *data = arena_allocate(program->arena, node_count_bytes(node), 1);
    graph_evaluate(target, &(struct evaluation){0}, &copy, &data, 1);
    *tensor = (kiln_tensor){node->dtype, shape_export(&node->shape), data};
    return true;
}

bool kiln_var_evaluate(kiln_program *program, kiln_var value, kiln_tensor *tensor) {
    if (kiln_var_constant(program, value, tensor))
        return true;
    if (!program_find_value(program, value))
        return false;
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return false);
    const struct value *found = program_find_value(program, value);
    const kiln_instruction *definition = program_get_instruction(program, found->instruction_index);
    if (definition && instruction_get_blob(definition))
        rethrow_error(); // kiln_var_constant could not load it.
    bool is_constant = evaluate_node(program, found->node, tensor);
    error_scope_leave(&scope);
    return is_constant;
}
