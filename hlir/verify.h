// The verifier for the invariants of the primitive graph.
#pragma once

#include "hlir/graph.h"

/// Fails if `graph` is malformed. The message names the node, the invariant and `pass_name`.
void graph_verify(const struct graph *graph, const char *pass_name);
