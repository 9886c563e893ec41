#include "frontend/importers/common/cumulative.h"

#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/recurrence.h"

#include <math.h>

struct cumulative_loop {
    kiln_var x; ///< The reduced axis is its first.
    enum cumulative_reduction reduction;
};

static void build_cumulative_step(const struct conversion *c, const void *cell, kiln_var time,
                                  kiln_var *accumulators) {
    const struct cumulative_loop *loop = cell;
    kiln_var element = kiln_gather(c->p, loop->x, time, 0);
    accumulators[0] = loop->reduction == CUMULATIVE_PRODUCT
                          ? kiln_multiply(c->p, accumulators[0], element)
                          : build_log_add_exp(c, accumulators[0], element);
}

kiln_var build_cumulative_reduction(const struct conversion *c, kiln_var x, kiln_dim axis,
                                    enum cumulative_reduction reduction) {
    x = swap_axes(c, x, axis, 0);
    kiln_dims shape = get_var_shape(c, x), before = {shape.count}, after = {shape.count};
    double identity = reduction == CUMULATIVE_PRODUCT ? 1 : -INFINITY;
    struct recurrence loop = {shape.at[0], get_bool_attribute(c, "reverse", false),
                              .state_count = 1, .build_step = build_cumulative_step};
    if (get_bool_attribute(c, "exclusive", false)) {
        (loop.is_reversed ? after.at : before.at)[0] = 1;
        x = kiln_pad(c->p, x, before, after, KILN_PAD_CONSTANT, identity);
        x = slice_axis(c, x, 0, loop.is_reversed, INT64_MAX);
    }
    loop.cell = &(struct cumulative_loop){x, reduction};
    loop.states[0] =
        build_broadcast(c, build_scalar_like(c, x, identity), slice_dims(shape, 1, shape.count));
    return swap_axes(c, build_recurrence(c, &loop), axis, 0);
}
