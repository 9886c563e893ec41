#include "frontend/importers/common/recurrence.h"

static kiln_var build_masked_step(const struct conversion *c, const struct recurrence *r,
                                  kiln_var time, kiln_var *states) {
    kiln_var previous[MAX_RECURRENT_STATES] = {states[0], states[r->state_count - 1]};
    r->build_step(c, r->cell, time, states);
    if (!r->lengths.id)
        return states[0];
    kiln_var is_active = kiln_primitive_less(c->p, time, r->lengths);
    for (int i = 0; i < r->state_count; i++)
        states[i] = kiln_select(c->p, is_active, states[i], previous[i]);
    return build_where(c, is_active, states[0], 0);
}

kiln_var build_recurrence(const struct conversion *c, struct recurrence *r) {
    enum { ITERATION, OUTPUTS, STATES };
    kiln_program *p = c->p;
    kiln_dims shape = insert_dim(get_var_shape(c, r->states[0]), 0, r->step_count);
    kiln_var last = build_dim_scalar(c, KILN_I64, kiln_dim_subtract(p, r->step_count, 1));
    kiln_var carried[STATES + MAX_RECURRENT_STATES] = {build_scalar_like(c, last, 0)};
    carried[OUTPUTS] = kiln_fill_constant(p, kiln_var_dtype(p, r->states[0]), shape, 0, NULL);
    for (int i = 0; i < r->state_count; i++)
        carried[STATES + i] = r->states[i];
    int count = STATES + r->state_count;

    kiln_while(p, kiln_primitive_less_equal(p, carried[ITERATION], last), carried, count, NULL);
    kiln_var time =
        r->is_reversed ? kiln_primitive_subtract(p, last, carried[ITERATION]) : carried[ITERATION];
    kiln_var output = build_masked_step(c, r, time, carried + STATES);
    carried[OUTPUTS] = kiln_scatter(p, carried[OUTPUTS], time, output, 0, KILN_SCATTER_REPLACE);
    carried[ITERATION] = apply_with_scalar(c, kiln_add, carried[ITERATION], 1);
    kiln_end_while(p, kiln_primitive_less_equal(p, carried[ITERATION], last), carried, count);

    for (int i = 0; i < r->state_count; i++)
        r->states[i] = carried[STATES + i];
    return carried[OUTPUTS];
}

kiln_var select_gate(const struct conversion *c, kiln_var gates, int index, int count) {
    return select_index(c, split_axis(c, gates, 1, count), 1, index);
}
