// Extracting what one signature runs from a SavedModel's graph, which also saves, restores and
// perhaps trains the model. Everything is in the scratch arena.
#pragma once

#include "frontend/importers/common/graph.h"
#include "tensorflow.pb-c.h"

struct subgraph {
    struct table graph_nodes; ///< All of the graph's nodes, by name.
    struct table feeds;       ///< The Placeholder for each input tensor, by "node:index".
    struct table included;    ///< By name.
    LIST(Tf__Node *) nodes;
};

/// Returns an empty subgraph of `graph`.
struct subgraph subgraph_create(const Tf__Graph *graph);

/// Returns the graph's node for `tensor`, which is "node", "node:1" or "^node", or NULL.
const Tf__Node *subgraph_find_node(const struct subgraph *subgraph, const char *tensor);

/// Makes the tensor of `port` an input, and appends its Placeholder to the nodes. If the graph
/// computes that tensor, a new Placeholder replaces it. Call this before subgraph_include.
void subgraph_add_feed(struct subgraph *subgraph, const Tf__DensePort *port);

/// Adds all that `tensor` depends on, up to the inputs. Returns its name in the subgraph.
const char *subgraph_include(struct subgraph *subgraph, const char *tensor);
