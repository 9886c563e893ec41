// Topological sorting of a graph's nodes.
#pragma once

#include "base/arena.h"

typedef LIST(int) dependency_list;

/// Returns the indices [0, count), in the scratch arena, with each i after all of `dependencies[i]`
/// and otherwise in the original order. If there is a cycle, returns NULL and sets `*cycle_item` to
/// an index on it.
int *compute_topological_order(const dependency_list *dependencies, int count, int *cycle_item);
