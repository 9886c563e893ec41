// Liveness analysis: the nodes that the outputs depend on, through operands and data-dependent
// symbols.
#pragma once

#include "hlir/graph.h"

/// Returns use counts by node id, counting uses in `targets` and by the nodes that they depend on.
int *graph_count_uses(const struct graph *graph, struct node *const *targets, int target_count,
                      struct arena *arena);

/// Returns use counts by node id, counting uses as an output and by live nodes. A live effect has a
/// count of at least 1. Those are the values of a live loop or branch, the checks on live sizes,
/// and each assertion with its enclosing loops and branches.
int *graph_count_live_uses(const struct graph *graph, struct arena *arena);
