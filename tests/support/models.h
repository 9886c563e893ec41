// Models that a framework exported, with its reference outputs. tests/conformance generates them.
#pragma once

#include "tests/support/system.h"

/// Runs `p` on the inputs in `directory`/tensors.npy, and compares with the outputs that follow
/// them there. Destroys `p`.
void expect_stored_results(kiln_program *p, const char *directory);

/// The same for the model in each directory that matches `pattern`.
void expect_all_stored_results(const char *pattern);

/// Compares the model in `directory` with tensors.npy there, as expect_outputs does.
void expect_stored_results_on_every_target(const char *directory);

/// Checks `p` on every target against x.npy and y.npy in `directory`. Destroys `p`.
void expect_stored_output(kiln_program *p, const char *directory);

/// Calls `check` on each match of the glob `pattern`, which is relative to the repository and must
/// match something.
void for_each_match(const char *pattern, void (*check)(const char *path));

/// Checks that each file that matches `pattern`, truncated or with one byte changed, either loads
/// or is rejected without an internal error.
void expect_corruption_is_handled(const char *pattern);

/// Loads a model that needs no other file.
kiln_program *load_contents(struct file_contents model);

/// Returns a copy of `file` with each occurrence of `old`, which must occur, replaced by `new`,
/// which must have the same length.
#define PATCH_CONTENTS(file, old, new) patch_contents(file, LITERAL(old), LITERAL(new))
struct file_contents patch_contents(struct file_contents file, struct file_contents old,
                                    struct file_contents new);
