// Edits a graph between two conversions, as its variants ops have requested. See rank_variants.h.
#pragma once

#include "frontend/importers/common/graph.h"

/// Creates the requested variants ops, removes dropped variants, and copies the consumers of each
/// result that could not be merged into the variants.
void update_variant_regions(struct model_graph *graph);

/// Whether `value`, a result of the variants op `op`, is an output of the graph whose rank varies.
bool is_padded_output(const struct model_op *op, const struct model_value *value);
