// The file of a bundle: a saved program, its weights, and libraries of machine code and packed
// weights, which are only bytes here. docs/deployment.md describes it.
#pragma once

#include "frontend/serialization/format.h"
#include "kiln/runtime.h"

#define BUNDLE_EXTENSION ".kiln"

/// A kernel's library, or a packed weight.
struct bundle_entry {
    const char *key; ///< Identifies the loop IR or the nodes that it was made from.
    struct bytes data;
};
typedef LIST(struct bundle_entry) bundle_entries;

/// A bundle's contents other than the program.
struct bundle {
    const char *build_id; ///< The Kiln build that wrote it; only that build can use the code.
    const char *targets;  ///< Separated by commas.
    const char *disabled_passes;
    kiln_precision precision;
    struct table libraries;      ///< In a loaded bundle: maps each kernel's key to its library.
    struct table packed_weights; ///< In a loaded bundle: maps each key to a blob.
};

/// A bundle's file, as parts to write one after another.
typedef LIST(struct bytes) bundle_parts;

/// In the scratch arena. The parts point into the saved program and the entries. The size of each
/// packed weight must be a multiple of DATA_ALIGNMENT.
bundle_parts bundle_encode(const struct bundle *bundle, struct saved_program saved,
                           bundle_entries kernels, bundle_entries packed_weights);

bool bundle_has_magic(struct bytes file);

/// Builds import->program from `file`, and attaches the rest of the bundle. Fails if
/// the file is truncated or corrupt. The weights are read to check that only if `verifies_weights`.
void bundle_import(struct import *import, struct blob_range file, bool verifies_weights);
