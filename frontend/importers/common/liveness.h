// Liveness analysis of a model's graph.
#pragma once

#include "frontend/importers/common/graph.h"

/// Sets `is_live` on every op and value that the graph's outputs depend on.
void mark_live_ops(const struct model_graph *graph);

/// Whether result `result` of a branch or loop is live, or the loop-carried value for it is.
bool is_phi_live(const struct model_op *op, int result);
