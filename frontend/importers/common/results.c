#include "frontend/importers/common/results.h"

bool is_result_live(const struct conversion *c, int result) {
    return result < c->op->outputs.count && c->op->outputs.items[result]->is_live;
}

void set_exact_result(const struct conversion *c, int result, kiln_var var) {
    if (result >= c->op->outputs.count)
        return;
    c->op->outputs.items[result]->var = var;
    c->op->outputs.items[result]->unrounded = KILN_NO_VAR;
}

void set_unrounded_value(struct model_value *value, kiln_var unrounded) {
    bool uses_agree = value->use_count == 1 || value->use_count == value->arithmetic_use_count;
    value->unrounded = uses_agree ? unrounded : KILN_NO_VAR;
}

void set_rounded_result(const struct conversion *c, int result, kiln_var var, kiln_dtype dtype) {
    set_exact_result(c, result, dtype == KILN_F32 ? var : kiln_cast(c->p, var, dtype));
    if (dtype_is_in(dtype, HALF_TYPES) && is_result_live(c, result))
        set_unrounded_value(c->op->outputs.items[result], var);
}

/// Returns the type of the first operand that is not bool.
static kiln_dtype get_first_data_dtype(const struct conversion *c) {
    FOR_EACH (input, c->op->inputs)
        if (*input && kiln_var_dtype(c->p, (*input)->var) != KILN_BOOL)
            return kiln_var_dtype(c->p, (*input)->var);
    return KILN_BOOL;
}

void set_result(const struct conversion *c, int result, kiln_var var) {
    bool narrows = c->widens_halves && is_result_live(c, result) &&
                   kiln_var_dtype(c->p, var) == KILN_F32 &&
                   dtype_is_in(get_first_data_dtype(c), HALF_TYPES);
    if (narrows)
        set_rounded_result(c, result, var, get_first_data_dtype(c));
    else
        set_exact_result(c, result, var);
}

void set_results(const struct conversion *c, const kiln_var *vars, int count) {
    REQUIRE(count == c->op->outputs.count,
            "the op has %d results, but its operands and attributes produce %d",
            c->op->outputs.count, count);
    for (int i = 0; i < count; i++)
        set_result(c, i, vars[i]);
}

void set_tuple_result(const struct conversion *c, int result, const kiln_var *members, int count) {
    REQUIRE(result < c->op->outputs.count, "result %d is missing", result);
    struct model_value *tuple = c->op->outputs.items[result];
    tuple->var = KILN_NO_VAR;
    tuple->members = NEW_ARRAY(c->import->arena, struct model_value *, count + 1); // Never NULL.
    tuple->member_count = count;
    for (int i = 0; i < count; i++)
        tuple->members[i] =
            arena_copy(c->import->arena, &(struct model_value){.var = members[i]}, sizeof *tuple);
}
