// A loop over time steps with carried states, for recurrent layers and cumulative products.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

enum { MAX_RECURRENT_STATES = 2 };

struct recurrence {
    kiln_dim step_count;
    bool is_reversed;
    kiln_var lengths; ///< The length of each sequence, as an i64 column, or KILN_NO_VAR.
    int state_count;
    kiln_var states[MAX_RECURRENT_STATES]; ///< Each keeps its shape. The first is also the output.

    /// Updates `states` for one time step. `time` is an i64 scalar.
    void (*build_step)(const struct conversion *c, const void *cell, kiln_var time,
                       kiln_var *states);
    const void *cell;
};

/// Returns the outputs of all time steps, stacked on a new axis 0, and leaves the final states in
/// `recurrence->states`. Past a sequence's length, the states are unchanged and the output is 0.
kiln_var build_recurrence(const struct conversion *c, struct recurrence *recurrence);

/// Returns part `index` of the `count` equal parts of `gates`, which is [batch, count * hidden].
kiln_var select_gate(const struct conversion *c, kiln_var gates, int index, int count);
