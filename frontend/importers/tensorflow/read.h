// Reading the nodes of a GraphDef, or of a part of a SavedModel's graph.
#pragma once

#include "frontend/importers/common/limits.h"
#include "frontend/importers/tensorflow/body.h"

/// Values that the caller has chosen as outputs, to be found in the functions that are called
/// outside branches and loops.
struct value_search {
    LIST(const char *) names;
    struct table *named_values; ///< Receives those that are found.
};

struct reader {
    struct blob_range file;
    int graph_version;
    struct table functions;
    struct graph_size inlined_size;
    const struct model_block *root_block;
    struct variables *variables; ///< NULL for a GraphDef, which has no values for its variables.
    struct value_search *search; ///< May be NULL.
};

/// Returns a reader for nodes of `graph`, which was parsed from `file`.
struct reader reader_create(struct blob_range file, const Tf__Graph *graph);

/// Appends the ops of `nodes`, all of which TensorFlow would run, to `block`. Returns their body,
/// with the results of each node set.
struct body read_subgraph(struct reader *reader, Tf__Node **nodes, size_t count,
                          struct model_block *block);

/// Returns the value of `edge`, whose source has been read.
struct model_value *get_edge_value(struct edge edge);
