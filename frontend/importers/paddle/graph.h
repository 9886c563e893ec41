// A Paddle graph as read from its files, before anything is converted.
#pragma once

#include "frontend/importers/common/graph.h"
#include "frontend/importers/common/json.h"

/// The values of an op's `version`.
enum { PADDLE_3_OPS, PADDLE_2_OPS };

struct paddle_graph {
    struct model_block top;
    model_values parameters; ///< The values that have a record in the weights file.

    // For the legacy format only.
    struct arena *arena;           ///< Holds the graph.
    struct table variables;        ///< The last value of each variable of the top block, by name.
    const char *weights_directory; ///< If set, has a file per parameter. Ends with '/'.
};

/// Reads the JSON format. The result is in the scratch arena.
struct paddle_graph paddle_read_json(const cJSON *root);

/// Whether `file` starts like a graph in the legacy protobuf format.
bool paddle_is_legacy(struct bytes file);

/// Reads the legacy format, and translates its ops to Paddle 3's. The result is in the scratch
/// arena.
struct paddle_graph paddle_read_legacy(struct blob_range file);

/// A legacy op type, and the Paddle 3 op type that it is usually translated to.
struct legacy_op_types {
    const char *source_type, *type;
};

/// Returns entry `index` of the table of legacy ops that have no block, or NULLs past its end.
struct legacy_op_types paddle_get_legacy_op_types(int index);

/// Adds the outer values that each block overwrites to its arguments and yields. Fails if the
/// blocks of a branch or a loop do not match its operands and results. Returns whether any op
/// overwrites a value.
bool paddle_analyse_data_flow(struct paddle_graph *graph);

/// Sorts `count` feed ops, or fetch ops, by their attribute `col`.
void paddle_sort_io_ops(struct model_op *ops, int count);

/// Converts `graph`. An error in an op or in `weights` is recorded as a diagnostic of `import`.
void paddle_import(struct import *import, struct paddle_graph graph,
                   const struct model_file *weights);

/// Sets each parameter's `data` from `weights`, a .pdiparams file, or from the graph's weights
/// directory. Fails if the weights do not match the graph.
void paddle_read_weights(struct paddle_graph *graph, const struct model_file *weights);
