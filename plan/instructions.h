// Maps a plan's nodes and kernels back to the program's instructions, for messages and profiles.
#pragma once

#include "hlir/schedule.h"

struct instruction_names {
    const char *op;    ///< A string constant.
    const char *label; ///< As in `conv2d "layer1"`.
};

/// Returns the label of instruction `index`, which may be NO_INSTRUCTION, for use in messages.
const char *get_instruction_label(const struct instruction_names *instructions, int index);

typedef LIST(int) instruction_indices;

/// Returns the sorted, distinct indices of the instructions that `group` computes, in the scratch
/// arena.
instruction_indices list_instructions(const struct fusion_group *group);

/// Returns the op names of those instructions, as in "conv2d + relu", in `arena`.
const char *format_ops(const struct instruction_names *instructions,
                       const struct fusion_group *group, struct arena *arena);
