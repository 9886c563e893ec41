#include "frontend/importers/common/reshape.h"

#include "base/dim_walk.h"
#include "frontend/importers/common/builder_helpers.h"

/// The meaning of a 0 in a shape.
enum zero_rule { ZERO_IS_SIZE, ZERO_COPIES, ZERO_COPIES_UNLESS_EMPTY };

static bool has_entry(kiln_dims shape, kiln_dim size) {
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] == size)
            return true;
    return false;
}

/// Whether a tensor of shape `source` is provably empty if `size` is 0.
static bool implies_empty(kiln_dim size, kiln_dims source) {
    for (int axis = 0; axis < source.count; axis++)
        if (dim_zero_implies(size, source.at[axis]))
            return true;
    return false;
}

/// Whether `size` is computed from the sizes in `source`, and is no difference that could be -1.
static bool regroups_sizes(const struct conversion *c, kiln_dim size, kiln_dims source) {
    return dim_get_lower_bound(size) >= 0 ? dim_symbols_occur_in(size, source.at, source.count)
                                          : implies_empty(kiln_dim_max(c->p, size, 0), source);
}

/// Whether a 0 in the dynamic entry `axis` of `shape` can give a valid result of another shape.
static bool may_copy(kiln_dims shape, int axis, kiln_dims source, enum zero_rule rule) {
    kiln_dim size = shape.at[axis];
    if (rule == ZERO_IS_SIZE || axis >= source.count || dim_zero_implies(size, source.at[axis]))
        return false;
    bool others_are_positive = true;
    for (int other = 0; other < shape.count; other++)
        others_are_positive &= other == axis || dim_get_lower_bound(shape.at[other]) > 0;
    return (rule == ZERO_COPIES && !others_are_positive) || !implies_empty(size, source);
}

/// Whether kiln_reshape, in which a constant 0 always copies, is correct for a 0 at `axis`.
static bool builder_can_copy(const struct conversion *c, int axis, kiln_dims source,
                             enum zero_rule rule) {
    if (rule != ZERO_COPIES_UNLESS_EMPTY)
        return rule == ZERO_COPIES;
    if (axis >= source.count)
        return false;
    bool is_exact = true;
    for (int other = 0; other < source.count; other++)
        is_exact &= dim_get_lower_bound(source.at[other]) > 0 ||
                    dim_zero_implies(source.at[other], source.at[axis]);
    return is_exact || (c->op->outputs.count && c->op->outputs.items[0]->precedes_weights);
}

/// Whether to keep the expression of the entry `size`, with a run-time check that it does not copy.
/// After the last weights this matters less to speed, so a -1, which makes many more shapes valid,
/// is resolved exactly there.
static bool keeps_expression(const struct conversion *c, kiln_dims shape, kiln_dim size,
                             kiln_dims source) {
    const struct model_value *result = c->op->outputs.count ? c->op->outputs.items[0] : NULL;
    bool is_in_network =
        result && (result->precedes_weights || (result->follows_weights && !has_entry(shape, -1)));
    return is_in_network && !dim_get_block(size) && regroups_sizes(c, size, source);
}

/// Replaces each 0 of `shape` that copies with the size in `source`, and each negative entry with
/// 0. Each entry stays a single factor, so products of them do not expand.
static kiln_dims copy_zeros(const struct conversion *c, kiln_dims shape, kiln_dims source,
                            enum zero_rule rule) {
    kiln_dims sizes = shape;
    kiln_dim is_copying = rule == ZERO_COPIES_UNLESS_EMPTY
                              ? kiln_dim_min(c->p, get_element_count(c, source), 1)
                              : rule == ZERO_COPIES;
    for (int axis = 0; axis < shape.count; axis++) {
        kiln_dim size = shape.at[axis], copied = 0;
        if (axis < source.count && (size == 0 || may_copy(shape, axis, source, rule)))
            copied = kiln_dim_multiply(
                c->p, kiln_dim_min(c->p, is_copying, are_dims_equal(c, size, 0)), source.at[axis]);
        sizes.at[axis] = kiln_dim_max(c->p, size, copied);
    }
    return sizes;
}

static kiln_dim multiply_nonzero_sizes(const struct conversion *c, kiln_dims shape) {
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = kiln_dim_max(c->p, shape.at[axis], 1);
    return get_element_count(c, shape);
}

/// Returns the result's shape, with every special entry resolved. If another entry is 0, any size
/// is valid for a -1, and the frameworks infer it from the non-zero sizes.
static kiln_dims resolve_shape(const struct conversion *c, kiln_dims shape, kiln_dims source,
                               enum zero_rule rule) {
    kiln_dims sizes = copy_zeros(c, shape, source, rule);
    kiln_dim has_no_zero = 1;
    for (int axis = 0; axis < shape.count; axis++)
        has_no_zero =
            kiln_dim_min(c->p, has_no_zero,
                         kiln_dim_add(c->p, sizes.at[axis], is_dim_negative(c, shape.at[axis])));
    kiln_dim nonzero_count = kiln_dim_multiply(c->p, kiln_dim_subtract(c->p, 1, has_no_zero),
                                               multiply_nonzero_sizes(c, source));
    kiln_dim count = kiln_dim_max(c->p, get_element_count(c, source), nonzero_count);
    kiln_dim inferred = kiln_dim_floor_divide(c->p, count, multiply_nonzero_sizes(c, sizes));
    for (int axis = 0; axis < shape.count; axis++) {
        kiln_dim is_inferred =
            dim_get_lower_bound(shape.at[axis]) < 0 ? are_dims_equal(c, shape.at[axis], -1) : 0;
        sizes.at[axis] =
            kiln_dim_max(c->p, sizes.at[axis], kiln_dim_multiply(c->p, is_inferred, inferred));
    }
    return sizes;
}

/// Adds a run-time check that fails if a dynamic entry of `shape` is a 0 that copies, and the
/// reshape is valid with that copy.
static void check_no_zero_copies(const struct conversion *c, kiln_dims shape, kiln_dims source,
                                 enum zero_rule rule) {
    kiln_dims sizes = copy_zeros(c, shape, source, rule);
    kiln_dim copied = 0;
    for (int axis = 0; axis < shape.count; axis++)
        if (!kiln_dim_is_constant(shape.at[axis]))
            copied =
                kiln_dim_max(c->p, copied, kiln_dim_subtract(c->p, sizes.at[axis], shape.at[axis]));
    kiln_dim is_valid = has_entry(shape, -1) ? 1
                                             : are_dims_equal(c, get_element_count(c, sizes),
                                                              get_element_count(c, source));
    kiln_var failure = build_dim_scalar(c, KILN_I64, kiln_dim_min(c->p, copied, is_valid));
    kiln_assert_all(
        c->p, apply_with_scalar(c, kiln_primitive_less_equal, failure, 0),
        "a dynamic entry of the shape is 0 and would copy a non-zero size of the input, "
        "which is not supported next to layers with weights");
}

/// Replaces the -1 of `shape`, beside dynamic entries that may be 0, without dividing by them.
/// Returns false if they do not cancel, or if the exact rule should be used instead.
static bool infer_by_cancelling(const struct conversion *c, kiln_dims *shape, kiln_dims source) {
    kiln_dim dynamic_product = 1, constant_product = 1;
    int inferred_axis = -1;
    for (int axis = 0; axis < shape->count; axis++) {
        kiln_dim size = shape->at[axis];
        kiln_dim *product = kiln_dim_is_constant(size) ? &constant_product : &dynamic_product;
        if (size == -1 && inferred_axis < 0)
            inferred_axis = axis;
        else
            *product = kiln_dim_multiply(c->p, *product, kiln_dim_max(c->p, size, 0));
    }
    if (constant_product == 0 ||
        dim_get_lower_bound(dynamic_product) > 0) // The builder infers or rejects it.
        return true;
    kiln_dim count = get_element_count(c, source);
    kiln_dim rest = kiln_dim_floor_divide(c->p, count, dynamic_product);
    if (kiln_dim_multiply(c->p, rest, dynamic_product) != count)
        return false;
    // Cancelling one dynamic size from a source that has no other is exact even if that is 0.
    bool is_exact = has_entry(source, dynamic_product) && kiln_dim_is_constant(rest) && rest > 0;
    const struct model_value *result = c->op->outputs.count ? c->op->outputs.items[0] : NULL;
    if (!is_exact && !(result && (result->precedes_weights || result->follows_weights)))
        return false;
    kiln_dim inferred = kiln_dim_floor_divide(c->p, rest, constant_product);
    if (inferred != 0) // The builder would take a 0 to copy.
        shape->at[inferred_axis] = inferred;
    return inferred != 0;
}

static kiln_var reshape_by_rule(const struct conversion *c, kiln_var x, kiln_dims shape,
                                enum zero_rule rule) {
    kiln_dims source = get_var_shape(c, x);
    bool needs_resolving = rule == ZERO_COPIES_UNLESS_EMPTY && has_entry(source, 0),
         needs_check = false;
    for (int axis = 0; axis < shape.count; axis++) {
        kiln_dim size = shape.at[axis];
        needs_resolving |= size == 0 && !builder_can_copy(c, axis, source, rule);
        if (kiln_dim_is_constant(size))
            continue;
        bool copies = may_copy(shape, axis, source, rule);
        if (copies || (dim_get_lower_bound(size) < 0 && !has_entry(shape, -1)))
            needs_resolving |= !keeps_expression(c, shape, size, source);
        needs_check |= copies;
    }
    if (!needs_resolving && rule == ZERO_IS_SIZE && has_entry(shape, -1))
        needs_resolving = !infer_by_cancelling(c, &shape, source);
    if (needs_resolving)
        return reshape_exact(c, x, resolve_shape(c, shape, source, rule));
    if (needs_check)
        check_no_zero_copies(c, shape, source, rule);
    return kiln_reshape(c->p, x, shape);
}

kiln_var build_reshape(const struct conversion *c, kiln_var x, kiln_dims shape, bool zero_copies) {
    return reshape_by_rule(c, x, shape, zero_copies ? ZERO_COPIES : ZERO_IS_SIZE);
}

kiln_var reshape_copying_unless_empty(const struct conversion *c, kiln_var x, kiln_dims shape) {
    return reshape_by_rule(c, x, shape, ZERO_COPIES_UNLESS_EMPTY);
}
