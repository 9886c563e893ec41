// Bundles: a program, its weights and its machine code, in one file that runs with no compiler.
// kiln_load opens one as it does any model.
//
// A bundle's code runs in the process that loads it. Trust one as you would a shared library.
#ifndef KILN_BUNDLE_H
#define KILN_BUNDLE_H

#include "kiln/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Compiles `program` and writes its bundle to `path`. Dynamic sizes stay dynamic. `targets` is a
/// comma-separated list of instruction sets, which this processor need not support. "host", like
/// NULL, is the one that kiln_compile would use, and "all" is every target of this processor's
/// architecture. The bundle stores `precision` and `disable` from `options` as its defaults. It
/// holds the weights both as the program has them and packed for each target. A failure leaves any
/// existing file at `path` unchanged.
kiln_status kiln_save_bundle(const kiln_program *program, const kiln_options *options,
                             const char *targets, const char *path);

/// As kiln_save_bundle, but without the packed weights. The file is smaller, and kiln_compile packs
/// the weights in each process.
kiln_status kiln_save_unpacked_bundle(const kiln_program *program, const kiln_options *options,
                                      const char *targets, const char *path);

/// As kiln_save_unpacked_bundle, but returns `*size` bytes, to be released with kiln_free; or NULL
/// on failure.
void *kiln_bundle_to_memory(const kiln_program *program, const kiln_options *options,
                            const char *targets, size_t *size);

/// As kiln_load for a bundle, but maps the file. Executables then use its weights in place, so that
/// all processes share one copy. The weights' checksums are not verified: kiln_check does that.
///
/// As with a shared library, the file may be deleted or renamed over, but must not be modified in
/// place while the program or an executable exists: that changes results, or raises SIGBUS.
kiln_program *kiln_map_bundle(const char *path);

/// Loads a bundle's bytes, which are not needed afterwards. kiln_load_from_memory rejects them, so
/// that whoever sends a model cannot send code. Returns NULL on failure.
kiln_program *kiln_bundle_from_memory(const void *data, size_t size);

/// The targets of the bundle that `program` was loaded from, or NULL if it is not from a bundle.
/// Loading runs none of a bundle's code, so a caller can check this to reject one. The program owns
/// the text.
const char *kiln_bundle_targets(const kiln_program *program);

#ifdef __cplusplus
}
#endif
#endif
