// Making a Paddle graph's data flow explicit.
#include "frontend/importers/paddle/graph.h"

#include <string.h>

/// Sets the op's form, and strips the trailing underscore from the type of an in-place op.
static void classify_op(struct model_op *op) {
    int length = (int)strlen(op->type);
    op->original_type = op->original_type ? op->original_type : op->type;
    if (length > 0 && op->type[length - 1] == '_')
        op->type = scratch_format("%.*s", length - 1, op->type);
    op->kind = strcmp(op->type, "while") == 0 ? OP_LOOP
               : strcmp(op->type, "if") == 0  ? OP_BRANCH
                                              : OP_REGULAR;
}

static void check_blocks(const struct model_op *op) {
    int is_loop = op->kind == OP_LOOP, result_count = op->outputs.count;
    if (op->kind == OP_REGULAR)
        return;
    bool is_valid =
        op->blocks.count == 2 - is_loop && op->inputs.count == 1 + is_loop * result_count;
    FOR_EACH (block, op->blocks) {
        is_valid &= block->arguments.count == is_loop * result_count &&
                    block->yields.count == is_loop + result_count;
        FOR_EACH (value, block->yields)
            is_valid &= *value != NULL;
    }
    FOR_EACH (value, op->inputs)
        is_valid &= *value != NULL;
    REQUIRE(is_valid,
            "the %s at %s is malformed: its %d operands, %d results and %d blocks do not match one "
            "another, or its blocks' arguments and yields",
            op->type, quote_name(op->name), op->inputs.count, result_count, op->blocks.count);
}

/// Makes `value`, which a block of `op` overwrites, a result of that branch or loop.
static void add_block_result(struct model_op *op, struct model_value *value) {
    struct arena *arena = get_scratch_arena();
    FOR_EACH (output, op->outputs)
        if (*output == value)
            return;
    PUSH(arena, op->outputs, value);
    if (op->kind == OP_LOOP)
        PUSH(arena, op->inputs, value);
    FOR_EACH (block, op->blocks) {
        PUSH(arena, block->yields, value);
        if (op->kind == OP_LOOP)
            PUSH(arena, block->arguments, value);
    }
}

static void allocate_phi_types(struct model_op *op) {
    op->phi_types = NEW_ARRAY(get_scratch_arena(), struct phi_type, op->outputs.count);
    for (int i = 0; i < op->outputs.count; i++)
        op->phi_types[i].allows_dummies = true;
}

/// Returns whether an op of `block` overwrites a value.
static bool propagate_writes(struct model_block *block, struct model_op *parent) {
    bool overwrites = false;
    FOR_EACH (argument, block->arguments)
        (*argument)->defining_block =
            (*argument)->defining_block ? (*argument)->defining_block : block;
    FOR_EACH (op, block->ops) {
        classify_op(op);
        check_blocks(op);
        FOR_EACH (inner, op->blocks)
            overwrites |= propagate_writes(inner, op);
        if (op->blocks.count)
            allocate_phi_types(op);
        FOR_EACH (output, op->outputs) {
            bool is_defined = (*output)->defining_block || (*output)->parameter_name;
            overwrites |= is_defined;
            if (!is_defined)
                (*output)->defining_block = block;
            else if ((*output)->defining_block != block && parent)
                add_block_result(parent, *output);
        }
    }
    return overwrites;
}

bool paddle_analyse_data_flow(struct paddle_graph *graph) {
    return propagate_writes(&graph->top, NULL);
}
