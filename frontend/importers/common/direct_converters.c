#include "frontend/importers/common/direct_converters.h"

#include "frontend/importers/common/builder_helpers.h"

kiln_var convert_builder_op(const struct conversion *c) {
    int count = c->op->inputs.count;
    return kiln_append(
        c->p, &(kiln_instruction){c->converter->builder_op, get_operands(c, 0, count), count});
}

kiln_var convert_variadic_op(const struct conversion *c) {
    kiln_var pair[2] = {get_operand(c, 0)};
    for (int i = 1; i < c->op->inputs.count; i++) {
        pair[1] = get_operand(c, i);
        pair[0] = kiln_append(c->p, &(kiln_instruction){c->converter->builder_op, pair, 2});
    }
    return pair[0];
}

kiln_var convert_identity(const struct conversion *c) {
    struct model_value *input = get_operand_value(c, 0);
    set_exact_result(c, 0, input->members ? KILN_NO_VAR : get_operand(c, 0));
    if (c->op->outputs.count) {
        struct model_value *result = c->op->outputs.items[0];
        set_unrounded_value(result, input->unrounded);
        result->ragged = input->ragged;
        result->members = input->members;
        result->member_count = input->member_count;
    }
    return KILN_NO_VAR;
}

/// Whether a cast of `x` to `dtype` narrows what may be a shape, and is unconnected to weights.
static bool narrows_shape(const struct conversion *c, kiln_var x, kiln_dtype dtype) {
    const struct model_value *result = c->op->outputs.count ? c->op->outputs.items[0] : NULL;
    if (dtype != KILN_I32 || kiln_var_dtype(c->p, x) != KILN_I64 || !result ||
        result->follows_weights || result->precedes_weights)
        return false;
    kiln_dim count = get_element_count(c, get_var_shape(c, x));
    return kiln_dim_is_constant(count) && count <= KILN_MAX_DIMS;
}

/// The builder rejects a size beyond i32 that is cast and then used as a size, which keeps a
/// network's shapes comparable. Reducing it to the range of i32 beforehand makes it wrap.
static kiln_var wrap_to_i32_range(const struct conversion *c, kiln_var x) {
    x = apply_with_scalar(c, kiln_add, apply_with_scalar(c, kiln_primitive_mod, x, 0x1p32),
                          0x1p32 + 0x1p31);
    return apply_with_scalar(c, kiln_add, apply_with_scalar(c, kiln_primitive_mod, x, 0x1p32),
                             -0x1p31);
}

kiln_var cast_operand(const struct conversion *c, kiln_dtype dtype) {
    kiln_var x = get_operand(c, 0);
    if (kiln_var_dtype(c->p, x) == dtype)
        return convert_identity(c);
    return kiln_cast(c->p, narrows_shape(c, x, dtype) ? wrap_to_i32_range(c, x) : x, dtype);
}
