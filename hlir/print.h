// The primitive graph as text, in a stable form that tests can compare.
#pragma once

#include "base/text.h"
#include "hlir/graph.h"

/// Appends one line for `node`, such as "n3: f32[2, 4] = add(n1, n2)".
void node_print(struct text *text, const struct node *node);

/// Appends the live nodes, the checks and the outputs of `graph`.
void graph_print(struct text *text, const struct graph *graph);
