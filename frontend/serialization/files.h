// The files of a saved program: where its weights are, and how a save replaces them.
#pragma once

#include "frontend/importers/common/json.h"

/// The weights file of the saved program at `graph_path`, whose parsed graph is `root`. It is
/// STEM.CHECKSUM.weights if that exists, and otherwise STEM.weights. In the scratch arena.
const char *saved_find_weights(const char *graph_path, const cJSON *root);
