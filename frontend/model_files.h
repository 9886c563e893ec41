// Opens a model's files, and selects the importer for them.
#pragma once

#include "frontend/importers/common/import.h"

/// A model's files. If `path` is set, the weights are in the graph's directory, under a name that
/// depends on the format.
struct model_files {
    const char *path;
    struct model_file graph, weights;
    bool expects_bundle; ///< Whether the caller has said that it is a bundle.
    bool is_mapped;
};

/// Opens the model at `path`, in the scratch arena. Only a bundle can be mapped.
struct model_files open_model_files(const char *path, bool maps_file);

/// Runs the import that `request` describes by its `arena`, `options`, `mode` and `inferred_ranks`.
/// The result, and its program unless the caller takes that, belong to the scratch arena.
struct import *import_files(const struct model_files *files, struct import request);
