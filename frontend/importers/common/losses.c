#include "frontend/importers/common/losses.h"

#include <math.h>

kiln_var build_nll_losses(const struct conversion *c, kiln_var log_likelihoods, int axis,
                          kiln_var *total_weight) {
    kiln_var labels = cast_to_dtype(c, get_operand(c, 1), KILN_I64);
    if (get_var_rank(c, labels) == get_var_rank(c, log_likelihoods))
        labels = kiln_squeeze(c->p, labels, KILN_DIMS(axis));
    kiln_var is_counted = apply_with_scalar(c, kiln_primitive_not_equal, labels,
                                            get_float_attribute(c, "ignore_index", -INFINITY));
    labels = build_where(c, is_counted, labels, 0);
    kiln_var selected = kiln_gather_elements(c->p, log_likelihoods,
                                             kiln_expand_dims(c->p, labels, KILN_DIMS(axis)), axis);
    kiln_var weights = has_operand(c, 2) ? kiln_gather(c->p, get_operand(c, 2), labels, 0)
                                         : build_scalar_like(c, selected, 1);
    *total_weight =
        kiln_reduce_sum(c->p, build_where(c, is_counted, weights, 0), KILN_NO_DIMS, false);
    kiln_var losses = kiln_primitive_negative(c->p, kiln_squeeze(c->p, selected, KILN_DIMS(axis)));
    return build_where(c, is_counted, kiln_multiply(c->p, losses, weights), 0);
}
