// Selecting a SavedModel's meta graph and signature. Everything is in the scratch arena.
#pragma once

#include "frontend/importers/common/graph.h"
#include "tensorflow.pb-c.h"

/// The signature whose outputs TensorFlow runs once, after it restores the variables.
#define INIT_SIGNATURE "__saved_model_init_op"

/// One tensor of a signature. A sparse or ragged tensor has one for each of its components.
struct signature_port {
    const char *name;
    Tf__DensePort declared;
};

typedef LIST(struct signature_port) signature_ports;

/// Each list is sorted by name, with numbers in numeric order. Components keep their own order.
struct signature {
    signature_ports inputs, outputs;
};

/// Returns the meta graph for inference on a CPU, judging by the tags. It has a graph.
const Tf__MetaGraph *select_meta_graph(const Tf__SavedModel *model);

/// Returns NULL if `meta_graph` has no signature called `name`.
const Tf__EntryPoint *find_entry_point(const Tf__MetaGraph *meta_graph, const char *name);

/// Returns the signature `name`. If that is NULL, returns serving_default, or else the only one.
/// Otherwise fails with a list of the signatures.
struct signature select_signature(const Tf__MetaGraph *meta_graph, const char *name);
