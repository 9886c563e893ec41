#include "frontend/importers/common/arrays.h"

#include "frontend/importers/common/builder_helpers.h"

kiln_var build_unshaped_array(kiln_program *p, kiln_dim length) {
    return kiln_fill_constant(p, KILN_BF16, (kiln_dims){KILN_MAX_RANK, {length}}, 0, NULL);
}

bool is_unshaped_array(const kiln_program *p, kiln_var value) {
    kiln_dims shape = kiln_var_shape(p, value);
    bool is_unshaped = shape.count == KILN_MAX_RANK && kiln_var_dtype(p, value) == KILN_BF16;
    for (int axis = 1; axis < shape.count; axis++)
        is_unshaped &= shape.at[axis] == 0;
    return is_unshaped;
}

kiln_var materialize_array(const struct conversion *c, kiln_var array, kiln_var element) {
    if (!is_unshaped_array(c->p, array))
        return array;
    kiln_dims shape = insert_dim(get_var_shape(c, element), 0, get_var_shape(c, array).at[0]);
    return kiln_fill_constant(c->p, kiln_var_dtype(c->p, element), shape, 0, NULL);
}

kiln_var build_array_write(const struct conversion *c, kiln_var array, kiln_var index,
                           kiln_var element) {
    return kiln_array_write(c->p, materialize_array(c, array, element), index, element);
}

kiln_var concat_array_elements(const struct conversion *c, kiln_var array, int axis, bool stacks) {
    axis = normalize_axis(axis, get_var_rank(c, array) - !stacks);
    kiln_var stacked = move_axis(c, array, 0, axis);
    return stacks ? stacked : merge_axes(c, stacked, axis, axis + 1);
}
