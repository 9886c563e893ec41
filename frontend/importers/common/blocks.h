// Converting branches and loops.
#pragma once

#include "frontend/importers/common/sequences.h"

/// The converters for OP_BRANCH and OP_LOOP.
kiln_var convert_branch(const struct conversion *c);
kiln_var convert_loop(const struct conversion *c);

/// The loop-carried values of a loop under construction.
struct loop_builder {
    int count;
    kiln_var *vars; ///< Initial values; after loop_open, an iteration's; finally, the results.
    struct phi_type **phi_types;
    int *sizes_indices; ///< For a ragged sequence, the index of its sizes in `vars`. Otherwise 0.
};

/// Returns a loop with no carried values and space for `capacity`, in the scratch arena.
struct loop_builder loop_create(int capacity);

/// Adds a carried value that starts as `initial`. `phi` must be the same object on every restart of
/// the import.
void loop_add_carried_value(struct loop_builder *loop, struct phi_type *phi, kiln_var initial);

/// Adds a carried value whose type is known: only its `dynamic_axes` change size.
void loop_add_auxiliary_value(struct loop_builder *loop, kiln_var initial, unsigned dynamic_axes);

/// If carried value `index` is a ragged sequence in any iteration, adds a carried value for its
/// sizes. `initial` describes its initial value.
void loop_add_ragged_sizes(const struct conversion *c, struct loop_builder *loop, int index,
                           struct ragged_sizes initial);

/// Returns carried value `index` of `vars`, which has the layout of `loop->vars`.
struct sequence loop_get_sequence(const struct loop_builder *loop, const kiln_var *vars, int index);

/// Stores `value` as carried value `index` of `next`. Requests a restart of the import if it is
/// ragged along a new axis.
void loop_set_next_sequence(const struct conversion *c, const struct loop_builder *loop,
                            kiln_var *next, int index, struct sequence value);

/// Build the loop body between these two calls.
void loop_open(const struct conversion *c, struct loop_builder *loop, kiln_var condition);
void loop_close(const struct conversion *c, struct loop_builder *loop, kiln_var condition,
                const kiln_var *next);

/// Whether `op` is a loop that has a probe left to try.
bool loop_can_probe(const struct model_op *op);

/// Call when the op of `c` is invalid. If it is inside a loop that has a probe left to try, selects
/// that probe, requests a restart of the import and returns true. See `enum loop_probe`.
bool loop_start_probe(const struct conversion *c);
