#include "frontend/importers/common/loop_dummies.h"

#include "frontend/importers/common/builder_helpers.h"

#include <string.h>

static bool contains_value(const model_values *values, const struct model_value *value) {
    FOR_EACH (member, *values)
        if (*member == value)
            return true;
    return false;
}

/// Appends to `copies` each of `results` whose counterpart in `sources` is in `copies`.
static void append_copies(model_values *copies, model_values sources, model_values results) {
    for (int i = 0; i < sources.count && i < results.count; i++)
        if (contains_value(copies, sources.items[i]) && !contains_value(copies, results.items[i]))
            PUSH(get_scratch_arena(), *copies, results.items[i]);
}

static bool contains_any_value(const model_values *values, model_values candidates) {
    FOR_EACH (candidate, candidates)
        if (contains_value(values, *candidate))
            return true;
    return false;
}

/// Whether a live op of `block` computes with one of `copies`, to which it appends further copies.
static bool has_computing_use(const struct model_block *block, model_values *copies) {
    FOR_EACH (op, block->ops) {
        if (!op->is_live)
            continue;
        if (strcmp(op->type, "assign") == 0)
            append_copies(copies, op->inputs, op->outputs);
        else if (contains_any_value(copies, op->inputs))
            return true;
        FOR_EACH (inner, op->blocks) {
            if (has_computing_use(inner, copies))
                return true;
            if (op->kind == OP_BRANCH)
                append_copies(copies, inner->yields, op->outputs);
            else if (contains_any_value(copies, inner->yields))
                return true;
        }
    }
    return false;
}

kiln_var expand_copied_dummy(const struct conversion *c, int result, kiln_var initial) {
    const struct model_block *body = c->op->blocks.items;
    struct model_value *argument = body->arguments.items[result];
    int rank = c->op->inputs.items[1 + result]->shape.count;
    kiln_tensor constant;
    if (!c->op->phi_types[result].allows_dummies || !argument->is_live || rank <= 0 ||
        get_var_rank(c, initial) > 0 || !kiln_var_constant(c->p, initial, &constant))
        return initial;
    model_values copies = {0};
    PUSH(get_scratch_arena(), copies, argument);
    if (has_computing_use(body, &copies))
        return initial;
    return kiln_expand_dims(c->p, initial, make_arithmetic_dims(rank, 0, 1));
}
