// Decides which dynamic axes of the inputs share a symbol.
//
// Exporters give one name to axes that need not be equal, and other engines never compare them. So
// axes of one name start with symbols of their own. Two are merged, and the import restarts, when
// the builder needs a check that one symbol would satisfy. An axis of an input whose rank was not
// declared likewise gets the size that a check requires.
#pragma once

#include "frontend/importers/common/graph.h"

/// An axis that has its name in common with another.
struct shared_axis {
    const char *declared_name;
    const char **symbol;  ///< Its entry in the input's `symbol_names`.
    int64_t example_size; ///< Or KILN_UNKNOWN. Axes that are known to differ are never merged.
};

struct input_axes {
    struct import *import;
    const struct model_graph *graph;
    LIST(struct shared_axis) shared;
    int check_count; ///< The checks of the current program that have been examined.
};

/// Sets the `symbol_names` of the inputs of `graph`, before its first conversion.
struct input_axes separate_input_axes(struct import *import, const struct model_graph *graph);

/// Examines the builder's new checks, and sets `import->needs_restart` if that changes an input.
void refine_input_axes(struct input_axes *axes);

/// Merges the axes of each name, except those that are known to differ. Returns whether any was
/// separate.
bool merge_all_input_axes(struct input_axes *axes);

/// Returns `sizes` of the program as if each name had one symbol, in a pool of the scratch arena.
kiln_dims use_declared_names(const struct input_axes *axes, kiln_dims sizes);
