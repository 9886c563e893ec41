// Kiln's file format for a program. docs/models.md describes it.
#pragma once

#include "frontend/importers/common/import.h"
#include "frontend/importers/common/json.h"

/// Every later release reads every earlier version.
enum { SAVED_VERSION = 1 };

#define SAVED_VERSION_KEY "kiln_program"
#define SAVED_CHECKSUM_KEY "weights_checksum"
#define SAVED_WEIGHTS_EXTENSION ".weights"

/// Integers of a smaller magnitude are exact as JSON numbers.
#define SAVED_EXACT_LIMIT ((int64_t)1 << 53)

enum { SAVED_CHECKSUM_DIGITS = 16 };

/// Returns the checksum of `weights`, which the graph file records. In the scratch arena.
const char *saved_compute_checksum(struct blob_range weights);

/// The contents of the two files. There are no weights if all constants are small.
struct saved_program {
    struct bytes graph, weights;
    const char *checksum; ///< Of the weights, or NULL if there are none.
};

/// Each tensor's offset in the weights is a multiple of `alignment`. In the scratch arena.
struct saved_program saved_encode(const kiln_program *program, size_t alignment);

/// Whether a JSON file is meant as a saved program, even if it lacks its version.
bool saved_is_program(const cJSON *root);

/// Fails if the top-level structure is invalid. Any other error becomes a diagnostic of `import`.
/// `weights` are compared with the checksum in `root` if `verifies_checksum`.
void saved_import(struct import *import, const cJSON *root, const struct model_file *weights,
                  bool verifies_checksum);
