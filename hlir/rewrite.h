// Graph rewriting: each pass builds a new graph from the old one.
#pragma once

#include "hlir/graph.h"

struct rewriter {
    struct graph *graph;   ///< The new graph.
    const int *use_counts; ///< By old node id, including uses as an output.
    void *state;
};

/// Returns the replacement for `old`, given its rewritten `operands`; or NULL to copy `old`.
typedef struct node *rewrite_rule(struct rewriter *rewriter, const struct node *old,
                                  struct node **operands);

/// Fills the empty graph `result` by applying `rule` to the live nodes of `old`, and copies all
/// inputs, parameters and checks. The graphs may have different dim pools. A NULL `rule` copies
/// every node.
void graph_rewrite(const struct graph *old, struct graph *result, rewrite_rule *rule, void *state);

/// Adds a copy of `old`, which may be from any graph, with new `operands` of the same shapes.
struct node *graph_copy_node(struct graph *graph, const struct node *old, struct node **operands);
