// Applies the caller's kiln_load_options to a graph that a reader has produced.
#pragma once

#include "frontend/importers/common/graph.h"

/// Replaces the outputs of `graph`, adds the optional inputs that the caller names, and sets the
/// shapes that the caller gives. Marks the live ops, and lists `import->unranked_inputs`.
void apply_load_options(struct import *import, struct model_graph *graph);

/// Returns the shape that the caller gives for input `name` of `graph`, or NULL.
const kiln_dims *find_given_shape(const struct import *import, const struct model_graph *graph,
                                  const char *name);

/// Sets the ports and the metadata of `import->info`.
void describe_graph(struct import *import, const struct model_graph *graph);
