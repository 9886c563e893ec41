// State that all importers share. They use the public builder, and continue past ops that they
// cannot convert, so that one report lists every unsupported op.
#pragma once

#include "base/blob.h"
#include "base/dim.h"
#include "base/table.h"
#include "base/text.h"
#include "kiln/control.h"
#include "kiln/model.h"
#include "kiln/ops.h"

/// One of a model's files, from disk or from memory.
struct model_file {
    const char *label; ///< For messages.
    struct blob_range contents;
    const char *read_error; ///< Why it could not be read, or NULL.
};

enum import_mode {
    IMPORT_PROGRAM,
    IMPORT_TRIAL, ///< The same, but only to see how far it gets: the first failure ends it.
    IMPORT_INFO,  ///< Only the declarations are read.
};

/// An input whose rank neither the model nor the caller gives.
struct unranked_input {
    const char *name;
    bool may_be_scalar; ///< Whether the model's declaration could also mean a scalar.
};

struct import {
    struct arena *arena; ///< Owns `inputs`, `outputs` and `diagnostics`.
    kiln_program *program;
    const kiln_load_options *options;
    enum import_mode mode;
    kiln_model_info info; ///< In `arena`. Set in the mode IMPORT_INFO.
    LIST(kiln_check_port) inputs, outputs;
    LIST(kiln_check_problem) diagnostics;
    struct table diagnostic_indices, counted_locations;
    kiln_status status; ///< The status of the first diagnostic.
    bool needs_restart; ///< Whether new information, such as a widened type, requires a restart.
    int skipped_op_count;
    int op_count;                        ///< In all blocks.
    int converted_op_count;              ///< In the root block.
    int64_t discarded_instruction_count; ///< Of the programs that restarts replaced.

    /// In `arena`. If there are any, nothing is converted unless `inferred_ranks` has their ranks.
    LIST(struct unranked_input) unranked_inputs;
    const int *inferred_ranks;
};

/// Records the thread's last error as a diagnostic for the op type `op` at `location`, or for the
/// whole model if `op` is empty. An out-of-memory error is rethrown instead.
void import_record_failure(struct import *import, const char *op, const char *location);

void import_clear_diagnostics(struct import *import);

/// Replaces the program with an empty one.
void import_restart(struct import *import);

/// Translates `size`, which was saved before a restart, into the current program.
kiln_dim import_restore_dim(const struct import *import, kiln_dim size);

/// Appends a constant to the program. A large one stays in its file, if `data` is in one.
kiln_var import_add_constant(const struct import *import, kiln_dtype dtype, kiln_dims shape,
                             struct blob_range data);

/// Formats a type for a report, with `?` for each size that is long or depends on data. In the
/// scratch arena.
const char *format_port_type(kiln_dtype dtype, kiln_dims shape);

/// A condition on the input sizes, which the builder has deferred to each run.
struct deferred_check {
    dim a, b;
    bool is_equality;
};

/// Returns false if the program has only `index` such checks.
bool import_get_check(const struct import *import, int index, struct deferred_check *check);

/// Rethrows the builder's error, if it has one.
void import_check_builder(const struct import *import);
