// Identifying the value of a node that depends only on constants, without computing it.
#pragma once

#include "hlir/graph.h"

struct fingerprint {
    uint64_t high, low;
};

/// Returns, by node id, a hash of how each of the `count` `targets` is computed; or NULL for one
/// that depends on anything but constants. A blob is identified by the index of its instruction, so
/// only graphs of one program can be compared. In the scratch arena.
const struct fingerprint **graph_compute_fingerprints(const struct graph *graph,
                                                      struct node *const *targets, int count);
