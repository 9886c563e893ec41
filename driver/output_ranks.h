// Outputs whose rank depends on the run (kiln_set_output_rank). Each one's rank is computed as an
// extra scalar output, which follows the program's own and has no name in the signature.
#pragma once

#include "frontend/program/program.h"
#include "runtime/context.h"

/// Returns the graph of `program` with those extra outputs, in the scratch arena.
const struct graph *append_rank_outputs(const kiln_program *program);

/// Adds them to `signature`, which has all of the program's own inputs and outputs.
void declare_rank_outputs(const kiln_program *program, struct signature *signature);

/// Like context_get_output, but with the rank that the last run gave the output, if it has one.
kiln_tensor get_ranked_output(const struct context *context, int io_index);
