// From a program's primitive graph to a schedule of kernels.
#pragma once

#include "base/text.h"
#include "hlir/algorithm.h"
#include "hlir/schedule.h"

struct pipeline_options {
    const char *disabled_passes; ///< Comma-separated pass names. May be NULL.
    const char *dump_name;       ///< The pass after which to print to `dump`. May be NULL.
    struct text *dump;
    struct selection_options selection;
    const struct contraction_algorithm *algorithms; ///< The last row has no name.
    bool quantizes_products;                        ///< Whether to run insert_quantization.
};

/// Returns the name of pass `index`, or NULL past the last. Every pass can be dumped; all but the
/// first can be disabled.
const char *pipeline_get_pass_name(int index);

/// Fails unless `names` is valid as the option `disabled_passes`.
void pipeline_check_pass_names(const char *names);

/// Optimises and fuses a copy of the graph, made in `arena`. The copy still points to the data of
/// the original's constants. Fails on an unknown name in the options.
struct schedule *pipeline_run(const struct graph *graph, const struct pipeline_options *options,
                              struct arena *arena);
