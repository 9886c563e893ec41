// A SavedModel's hash tables, which are constant once its init op has filled them.
#pragma once

#include "frontend/importers/common/graph.h"

/// For each HashTableV2 of `block` that `init_block` fills with constant numbers, makes its keys
/// and its values the op's operands. Any other table stays unsupported.
void tables_bind_contents(const struct model_block *block, const struct model_block *init_block);
