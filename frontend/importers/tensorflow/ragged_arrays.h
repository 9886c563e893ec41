// Finding the tensor lists and TensorArrays whose elements may differ in size.
#pragma once

#include "frontend/importers/common/graph.h"

/// Its presence permits a write to produce a ragged sequence. See sequences.h.
#define RAGGED_ATTRIBUTE "_ragged"

/// Adds RAGGED_ATTRIBUTE to each write whose result reaches only ops that accept a ragged sequence.
/// Any other array, such as one that is stacked, must have elements of one shape and is not padded.
void mark_ragged_writes(const struct model_graph *graph);
