// Reading the blocks of a legacy graph, including the nested blocks of loops and branches.
#pragma once

#include "frontend/importers/paddle/legacy/context.h"

/// The values of `Legacy__Type.kind` that Kiln supports.
enum { TENSOR_KIND = 7, ARRAY_KIND = 13 };

/// Declares the variables of block `index` in `scope`, and returns the block. Parameters belong to
/// the top block, even if a nested one repeats them.
const Legacy__Block *legacy_enter_block(struct scope *scope, size_t index);

/// Translates the ops of `block`, and appends the results to `scope->block`.
void legacy_read_ops(struct scope *scope, const Legacy__Block *block);
