#include "frontend/importers/common/liveness.h"

static void mark_live(struct model_value *value, bool *changed) {
    *changed |= value && !value->is_live;
    if (value)
        value->is_live = true;
}

bool is_phi_live(const struct model_op *op, int result) {
    bool is_live = op->outputs.items[result]->is_live;
    FOR_EACH (block, op->blocks)
        is_live |= op->kind == OP_LOOP && block->arguments.items[result]->is_live;
    return is_live;
}

/// For a branch or a loop, marks the conditions and only the operands of live phi values.
static void mark_control_flow_inputs(const struct model_op *op, bool *changed) {
    bool is_loop = op->kind == OP_LOOP;
    mark_live(op->inputs.items[0], changed);
    FOR_EACH (block, op->blocks)
        mark_live(is_loop ? block->yields.items[0] : NULL, changed);
    for (int i = 0; i < op->outputs.count; i++) {
        if (!is_phi_live(op, i))
            continue;
        mark_live(op->blocks.items[0].yields.items[is_loop + i], changed);
        mark_live(is_loop ? op->inputs.items[1 + i] : op->blocks.items[1].yields.items[i], changed);
    }
}

static void mark_all_inputs(const struct model_op *op, bool *changed) {
    FOR_EACH (input, op->inputs)
        mark_live(*input, changed);
    FOR_EACH (block, op->blocks)
        FOR_EACH (yield, block->yields)
            mark_live(*yield, changed);
}

static void mark_live_in_block(const struct model_block *block, bool *changed) {
    for (int i = block->ops.count - 1; i >= 0; i--) {
        struct model_op *op = &block->ops.items[i];
        FOR_EACH (output, op->outputs)
            op->is_live |= (*output)->is_live;
        if (!op->is_live)
            continue;
        (op->kind == OP_REGULAR ? mark_all_inputs : mark_control_flow_inputs)(op, changed);
        FOR_EACH (inner, op->blocks)
            mark_live_in_block(inner, changed);
    }
}

void mark_live_ops(const struct model_graph *graph) {
    FOR_EACH (output, graph->outputs)
        output->value->is_live = true;
    for (bool changed = true; changed;) {
        changed = false;
        mark_live_in_block(&graph->root_block, &changed);
    }
}
