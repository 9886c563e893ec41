#include "frontend/importers/common/phi_types.h"

#include "base/dim_walk.h"
#include "frontend/importers/common/arrays.h"

kiln_var get_phi_operand(const struct import *import, const struct phi_type *phi, int side,
                         kiln_var value) {
    if (!phi->is_replaced[side])
        return value;
    kiln_dims shape = phi->shape;
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = import_restore_dim(import, shape.at[axis]);
    if (is_unshaped_array(import->program, value))
        shape.at[0] = kiln_var_shape(import->program, value).at[0];
    return kiln_fill_constant(import->program, phi->dtype, shape, 0, NULL);
}

static bool is_unshaped(const kiln_program *p, const struct phi_type *phi, kiln_var value) {
    kiln_dims shape = kiln_var_shape(p, value);
    return (phi->allows_dummies && shape.count == 1 && shape.at[0] == 0) ||
           is_unshaped_array(p, value);
}

unsigned find_probe_axes(const struct import *import, const struct phi_type *phi, kiln_var initial,
                         kiln_dim max_size) {
    if (is_unshaped(import->program, phi, initial))
        return 0;
    kiln_dims shape = kiln_var_shape(import->program, initial);
    unsigned axes = 0;
    for (int axis = 0; axis < shape.count; axis++)
        axes |= (unsigned)(dim_get_upper_bound(shape.at[axis]) <= max_size) << axis;
    return axes;
}

/// If `dummy` and `reference` differ in rank or type, records that zeros like `reference` replace
/// side `side`. Returns whether it changed `phi`.
static bool replace_dummy(struct import *import, struct phi_type *phi, int side, kiln_var dummy,
                          kiln_var reference) {
    const kiln_program *p = import->program;
    kiln_dims shape = kiln_var_shape(p, reference);
    bool types_match = shape.count == kiln_var_shape(p, dummy).count &&
                       kiln_var_dtype(p, reference) == kiln_var_dtype(p, dummy);
    if (phi->is_replaced[0] || phi->is_replaced[1] || types_match)
        return false;
    // The sizes must outlive this program. A data-dependent one is not yet known where the zeros
    // are created, so it becomes 0.
    struct dim_pool *saved_dims = dim_pool_create(import->arena);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = dim_get_block(shape.at[axis]) ? 0 : dim_import(saved_dims, shape.at[axis]);
    if (is_unshaped(p, phi, dummy))
        shape.at[0] = 0;
    *phi = (struct phi_type){
        .is_replaced = {side == 0, side == 1}, kiln_var_dtype(p, reference), shape};
    import->needs_restart = true;
    return true;
}

void widen_loop_type(struct import *import, struct phi_type *phi, kiln_var carried, kiln_var next) {
    const kiln_program *p = import->program;
    if ((phi->starts_undefined || is_unshaped(p, phi, carried)) &&
        replace_dummy(import, phi, 0, carried, next))
        return;
    kiln_dims before = kiln_var_shape(p, carried), after = kiln_var_shape(p, next);
    for (int axis = 0; axis < before.count && before.count == after.count; axis++) {
        if (before.at[axis] != after.at[axis] && !(phi->dynamic_axes >> axis & 1)) {
            phi->dynamic_axes |= 1U << axis;
            import->needs_restart = true;
        }
    }
}

void unify_branch_types(struct import *import, struct phi_type *phi, kiln_var first,
                        kiln_var second) {
    const kiln_program *p = import->program;
    kiln_var sides[] = {first, second};
    int side = phi->allows_dummies
                   ? kiln_var_shape(p, second).count < kiln_var_shape(p, first).count
                   : is_unshaped_array(p, second);
    kiln_tensor constant;
    bool is_dummy = phi->allows_dummies && kiln_var_shape(p, sides[side]).count == 0 &&
                    kiln_var_constant(p, sides[side], &constant);
    if (is_dummy || is_unshaped(p, phi, sides[side]))
        replace_dummy(import, phi, side, sides[side], sides[!side]);
}
