// Use analysis: how often each of a model's values is read, and how it is connected to weights.
#pragma once

#include "frontend/importers/common/graph.h"

/// Sets `use_count`, `follows_weights` and `precedes_weights` of each value, from the live ops.
/// Weights are floating-point or 8-bit constants of more than one element.
void graph_analyze_uses(const struct model_graph *graph);
