#include "frontend/importers/common/operands.h"

#include "frontend/importers/common/builder_helpers.h"

bool has_poisoned_operand(const struct model_op *op) {
    FOR_EACH (input, op->inputs)
        if (*input && (*input)->is_poisoned)
            return true;
    return false;
}

bool has_operand(const struct conversion *c, int index) {
    return index < c->op->inputs.count && c->op->inputs.items[index];
}

struct model_value *get_operand_value(const struct conversion *c, int index) {
    REQUIRE(has_operand(c, index), "operand %d is missing", index);
    return c->op->inputs.items[index];
}

kiln_var get_operand(const struct conversion *c, int index) {
    struct model_value *value = get_operand_value(c, index);
    if (!c->widens_halves)
        return get_value_var(c, value);
    bool skips_rounding = value->unrounded.id && !c->converter->is_discontinuous;
    return skips_rounding ? value->unrounded : widen_half(c, get_value_var(c, value));
}

kiln_dtype get_original_dtype(const struct conversion *c, int index) {
    return kiln_var_dtype(c->p, get_operand_value(c, index)->var);
}

kiln_var get_optional_operand(const struct conversion *c, int index) {
    return has_operand(c, index) ? get_operand(c, index) : KILN_NO_VAR;
}

kiln_var *get_operands(const struct conversion *c, int first, int count) {
    REQUIRE(count > 0, "operand count from index %d is %d, but must be at least 1", first, count);
    kiln_var *operands = NEW_ARRAY(get_scratch_arena(), kiln_var, count);
    for (int i = 0; i < count; i++)
        operands[i] = get_operand(c, first + i);
    return operands;
}

kiln_var *get_tuple_operand(const struct conversion *c, int index, int *count) {
    const struct model_value *tuple = get_operand_value(c, index);
    REQUIRE(tuple->members && tuple->member_count > 0, "operand %d is not a list of tensors",
            index);
    kiln_var *members = NEW_ARRAY(get_scratch_arena(), kiln_var, tuple->member_count);
    for (int i = 0; i < tuple->member_count; i++)
        members[i] = get_value_var(c, tuple->members[i]);
    *count = tuple->member_count;
    return members;
}

// ---- Integer and scalar operands

typedef LIST(kiln_dim) dim_list;

static void append_entries(const struct conversion *c, dim_list *list, kiln_var part) {
    kiln_tensor tensor;
    if (kiln_var_evaluate(c->p, part, &tensor)) {
        for (size_t i = 0; i < kiln_tensor_bytes(&tensor) / kiln_dtype_size(tensor.dtype); i++)
            PUSH(get_scratch_arena(), *list,
                 make_constant_dim(scalar_load(tensor.dtype, tensor.data, i), tensor.dtype));
        return;
    }
    kiln_dims entries = kiln_dims_of(c->p, cast_to_dtype(c, part, KILN_I64));
    import_check_builder(c->import);
    for (int i = 0; i < entries.count; i++)
        PUSH(get_scratch_arena(), *list, entries.at[i]);
}

kiln_ints get_int_list_operand(const struct conversion *c, int index) {
    struct model_value *value = get_operand_value(c, index);
    dim_list list = {0};
    if (!value->members)
        append_entries(c, &list, get_value_var(c, value));
    for (int i = 0; i < value->member_count; i++)
        append_entries(c, &list, get_value_var(c, value->members[i]));
    return (kiln_ints){list.items, list.count};
}

kiln_dims get_dims_operand(const struct conversion *c, int index) {
    return make_dims_from_ints(get_int_list_operand(c, index));
}

kiln_dim get_int_operand(const struct conversion *c, int index) {
    kiln_ints list = get_int_list_operand(c, index);
    REQUIRE(list.count == 1, "operand %d has %d elements, but must have 1", index, list.count);
    return list.at[0];
}

/// Returns the operand, or its only member if it is a tuple.
static kiln_var unwrap_operand(const struct conversion *c, int index) {
    struct model_value *value = get_operand_value(c, index);
    return get_value_var(c, value->member_count == 1 ? value->members[0] : value);
}

kiln_var get_scalar_operand(const struct conversion *c, int index, kiln_dtype dtype) {
    return cast_to_dtype(c, kiln_reshape(c->p, unwrap_operand(c, index), KILN_SCALAR), dtype);
}

bool try_get_constant_operand(const struct conversion *c, int index, double *number) {
    kiln_tensor tensor;
    if (!kiln_var_evaluate(c->p, unwrap_operand(c, index), &tensor) ||
        kiln_tensor_bytes(&tensor) != kiln_dtype_size(tensor.dtype))
        return false;
    *number =
        scalar_cast(scalar_load(tensor.dtype, tensor.data, 0), tensor.dtype, KILN_F64).floating;
    return true;
}

int get_axis_operand(const struct conversion *c, int index) {
    return get_constant_axis(get_int_operand(c, index));
}
