// The ops that open and end blocks.
#include "hlir/control.h"
#include "base/error.h"
#include "hlir/view.h"
#include "ops/op.h"

static struct node *get_condition(const struct lowering *l) {
    struct node *condition = l->operands[0];
    REQUIRE(condition->dtype == KILN_BOOL, "condition must be a bool, but is %s: use cast",
            kiln_dtype_name(condition->dtype));
    graph_add_check(l->graph, SIZES_EQUAL, shape_count_elements(&condition->shape), 1,
                    "condition must have one element");
    return graph_reshape(l->graph, condition, &(struct shape){0});
}

/// Appends the operands to `list`. If `condition` is not NULL, it replaces operand 0.
static void append_operands(const struct lowering *l, node_list *list, struct node *condition) {
    for (int i = 0; i < l->operand_count; i++)
        PUSH(l->graph->arena, *list, i == 0 && condition ? condition : l->operands[i]);
}

/// Returns the innermost open block. Fails unless it has `kind`, which the op `opener` opens.
static struct block *require_open_block(const struct lowering *l, enum block_kind kind,
                                        const char *opener) {
    static const char *const descriptions[] = {[BLOCK_TOP] = "the top level",
                                               [BLOCK_THEN] = "an if branch",
                                               [BLOCK_ELSE] = "an else branch",
                                               [BLOCK_PREHEADER] = "a while loop",
                                               [BLOCK_LOOP] = "a while loop"};
    struct block *block = graph_get_current_block(l->graph);
    REQUIRE(block->kind == kind, "the innermost open block is %s, which was not opened by %s",
            descriptions[block->kind], opener);
    return block;
}

/// Checks that the operands from `first` on match the `count` nodes of `expected` in dtype and
/// rank.
static void require_matching_types(const struct lowering *l, int first, struct node **expected,
                                   int count) {
    REQUIRE(l->operand_count - first == count, "expected %d values, but got %d", count,
            l->operand_count - first);
    for (int i = 0; i < count; i++) {
        const struct node *x = l->operands[first + i];
        REQUIRE(x->dtype == expected[i]->dtype && x->shape.rank == expected[i]->shape.rank,
                "value %d is %s, but must have the type and rank of %s", i,
                tensor_type_format(x->dtype, &x->shape),
                tensor_type_format(expected[i]->dtype, &expected[i]->shape));
    }
}

/// Closes the current block with a node of `kind` that takes the block's terminator operands.
static struct node *end_block(struct graph *graph, enum node_kind kind, int first_block) {
    const struct block *block = graph_get_current_block(graph);
    graph->current_block =
        kind == NODE_WHILE ? graph->blocks.items[block->parent].parent : block->parent;
    return graph_add_effect(graph, &(struct node){kind, .block_id = first_block,
                                                  .operand_count = block->terminator_operands.count,
                                                  .operands = block->terminator_operands.items});
}

/// Describes loop-carried value or result `value_index`. It has the dtype and shape of `prototype`,
/// with a new symbol for each of `dynamic_axes`.
static struct node make_block_value(const struct lowering *l, const struct node *prototype,
                                    int value_index, index_var_set dynamic_axes) {
    struct node value = {NODE_LOOP_CARRIED, prototype->dtype, prototype->shape,
                         .value_index = value_index, .dynamic_axes = dynamic_axes};
    FOR_EACH_INDEX_VAR (axis, dynamic_axes)
        value.shape.dims[axis] = dim_make_data_dependent_symbol(
            l->graph->dim_pool, lowering_get_symbol_name(l, value_index * MAX_RANK + axis),
            l->graph->current_block, false);
    return value;
}

static struct node *add_block_result(const struct lowering *l, struct node *control,
                                     struct node value) {
    value.kind = NODE_RESULT;
    value.operand_count = 1;
    value.operands = &control;
    return graph_add_node(l->graph, &value);
}

// ---- if

static struct node *lower_if(const struct lowering *l) {
    struct node *condition = get_condition(l);
    graph_open_block(l->graph, BLOCK_THEN);
    append_operands(l, &graph_get_current_block(l->graph)->terminator_operands, condition);
    return NULL;
}

static struct node *lower_else(const struct lowering *l) {
    struct graph *graph = l->graph;
    int then_block_id = graph->current_block;
    struct block then_block = *require_open_block(l, BLOCK_THEN, "if");
    append_operands(l, &then_block.terminator_operands, NULL);
    graph->current_block = then_block.parent;
    graph_open_block(graph, BLOCK_ELSE);
    graph->blocks.items[then_block_id].other_branch = graph->current_block;
    graph_get_current_block(graph)->other_branch = then_block_id;
    graph_get_current_block(graph)->terminator_operands = then_block.terminator_operands;
    return NULL;
}

static struct node *lower_end_if(const struct lowering *l) {
    struct block *block = require_open_block(l, BLOCK_ELSE, "else");
    require_matching_types(l, 0, block->terminator_operands.items + 1,
                           block->terminator_operands.count - 1);
    append_operands(l, &block->terminator_operands, NULL);
    struct node *control = end_block(l->graph, NODE_IF, block->other_branch);
    for (int i = 0; i < l->operand_count; i++) {
        const struct node *then_value = block->terminator_operands.items[1 + i];
        index_var_set dynamic_axes = 0;
        for (int axis = 0; axis < then_value->shape.rank; axis++)
            dynamic_axes |= then_value->shape.dims[axis] == l->operands[i]->shape.dims[axis]
                                ? 0
                                : INDEX_VAR_BIT(axis);
        lowering_add_result(
            l, add_block_result(l, control, make_block_value(l, then_value, i, dynamic_axes)));
    }
    return NULL;
}

// ---- while

static struct node *lower_while(const struct lowering *l) {
    kiln_ints varying = lowering_get_attribute(l, "varying")->as.ints;
    REQUIRE(varying.count == 0 || varying.count == l->operand_count - 1,
            "varying has length %d, but must be empty or match the value count, %d", varying.count,
            l->operand_count - 1);
    struct node *condition = get_condition(l);
    graph_open_block(l->graph, BLOCK_PREHEADER);
    graph_open_block(l->graph, BLOCK_LOOP);
    struct block *block = graph_get_current_block(l->graph);
    append_operands(l, &block->terminator_operands, condition);
    for (int i = 1; i < l->operand_count; i++) {
        int64_t axes = varying.count ? varying.at[i - 1] : 0;
        REQUIRE(axes >= 0 && axes < INDEX_VAR_BIT(l->operands[i]->shape.rank),
                "varying[%d] is %s, which is not a mask of the axes of a value of rank %d", i - 1,
                dim_format(axes), l->operands[i]->shape.rank);
        struct node value = make_block_value(l, l->operands[i], i, (index_var_set)axes);
        struct node *carried = graph_add_node(l->graph, &value);
        PUSH(l->graph->arena, block->loop_carried_values, carried);
        lowering_add_result(l, carried);
    }
    return NULL;
}

static struct node *lower_end_while(const struct lowering *l) {
    struct block *block = require_open_block(l, BLOCK_LOOP, "while");
    require_matching_types(l, 1, block->loop_carried_values.items,
                           block->loop_carried_values.count);
    FOR_EACH (carried, block->loop_carried_values)
        for (int axis = 0; axis < (*carried)->shape.rank; axis++)
            if (!((*carried)->dynamic_axes & INDEX_VAR_BIT(axis)))
                graph_add_check(
                    l->graph, SIZES_EQUAL, l->operands[(*carried)->value_index]->shape.dims[axis],
                    (*carried)->shape.dims[axis],
                    "a loop-carried value can change its size only along an axis that is "
                    "set in varying");
    append_operands(l, &block->terminator_operands, get_condition(l));
    struct node *control = end_block(l->graph, NODE_WHILE, l->graph->current_block);
    add_block_result(l, control, make_block_value(l, block->terminator_operands.items[0], 0, 0));
    FOR_EACH (carried, block->loop_carried_values)
        lowering_add_result(l,
                            add_block_result(l, control,
                                             make_block_value(l, *carried, (*carried)->value_index,
                                                              (*carried)->dynamic_axes)));
    return NULL;
}

const struct op control_ops[] = {
    {"if", 1, 0, lower_if},
    {"else", VARIADIC, 0, lower_else},
    {"end_if", VARIADIC, 0, lower_end_if, ATTRIBUTES(SYMBOL)},
    {"while", VARIADIC, 0, lower_while, ATTRIBUTES(OPTIONAL_INTS("varying"), SYMBOL)},
    {"end_while", VARIADIC, 0, lower_end_while, ATTRIBUTES(SYMBOL)},
    {0},
};
