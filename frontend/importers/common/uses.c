#include "frontend/importers/common/uses.h"

static void count_uses(model_values values) {
    FOR_EACH (value, values)
        if (*value)
            (*value)->use_count++;
}

static bool is_weight(const struct model_value *value) {
    if (!value || !value->parameter_name || !value->is_tensor)
        return false;
    bool has_several_elements = false;
    for (int axis = 0; axis < value->shape.count; axis++)
        has_several_elements |= value->shape.at[axis] > 1;
    return has_several_elements &&
           (dtype_is_floating(value->dtype) || value->dtype == KILN_I8 || value->dtype == KILN_U8);
}

/// Counts uses and sets `follows_weights`. Returns whether any op of `block` follows weights.
static bool analyze_forward(const struct model_block *block) {
    bool any_follows = false;
    FOR_EACH (op, block->ops) {
        if (!op->is_live)
            continue;
        bool follows = false;
        count_uses(op->inputs);
        if (op->type_input)
            op->type_input->use_count--;
        FOR_EACH (input, op->inputs)
            follows |= is_weight(*input) || (*input && (*input)->follows_weights);
        FOR_EACH (inner, op->blocks)
            follows |= analyze_forward(inner);
        FOR_EACH (output, op->outputs)
            (*output)->follows_weights |= follows;
        any_follows |= follows;
    }
    count_uses(block->yields);
    return any_follows;
}

static void mark_preceding_weights(model_values values, bool precedes) {
    FOR_EACH (value, values)
        if (*value)
            (*value)->precedes_weights |= precedes;
}

static void analyze_backward(const struct model_block *block) {
    for (int i = block->ops.count - 1; i >= 0; i--) {
        const struct model_op *op = &block->ops.items[i];
        if (!op->is_live)
            continue;
        bool precedes = false;
        FOR_EACH (output, op->outputs)
            precedes |= (*output)->precedes_weights;
        FOR_EACH (inner, op->blocks) {
            mark_preceding_weights(inner->yields, precedes);
            analyze_backward(inner);
        }
        FOR_EACH (input, op->inputs)
            precedes |= is_weight(*input);
        mark_preceding_weights(op->inputs, precedes);
    }
}

void graph_analyze_uses(const struct model_graph *graph) {
    FOR_EACH (output, graph->outputs)
        output->value->use_count++;
    analyze_forward(&graph->root_block);
    analyze_backward(&graph->root_block);
}
