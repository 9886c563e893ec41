// The types of phi values: where a loop's initial and next values merge, or those of two branches.
//
// The builder requires both sides to have one type, and a loop's dynamic axes to be declared.
// Models guarantee neither, so the importer iterates to a fixed point: whenever a phi type changes,
// the import restarts.
#pragma once

#include "frontend/importers/common/import.h"

/// A zeroed phi_type is the initial state.
struct phi_type {
    // A reader or a converter may set these in advance.
    bool is_invariant; ///< The value is loop-invariant.
    /// As in Paddle, a constant scalar or an empty vector may mean "undefined".
    bool allows_dummies;
    bool starts_undefined; ///< The initial value is a dummy.

    unsigned dynamic_axes; ///< Bit mask of the axes whose size changes between iterations.
    unsigned ragged_axes;  ///< For a sequence, those of either side. See sequences.h.
    /// Models pass a dummy for an undefined variable, and an empty array has no element shape. Such
    /// a side is replaced by zeros of `dtype` and `shape`.
    bool is_replaced[2];
    kiln_dtype dtype;
    kiln_dims shape;
};

/// Returns `value`, or the zeros that replace it if `phi->is_replaced[side]` is set.
kiln_var get_phi_operand(const struct import *import, const struct phi_type *phi, int side,
                         kiln_var value);

/// The axes of a loop's `initial` value that can be made dynamic, and whose size is at most
/// `max_size`, as a bit mask.
unsigned find_probe_axes(const struct import *import, const struct phi_type *phi, kiln_var initial,
                         kiln_dim max_size);

/// These compare the two sides, and set `import->needs_restart` if they change `phi`.
void widen_loop_type(struct import *import, struct phi_type *phi, kiln_var carried, kiln_var next);
void unify_branch_types(struct import *import, struct phi_type *phi, kiln_var first,
                        kiln_var second);
