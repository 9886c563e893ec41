// Predicts from the graph which tensors have many zeros.
#pragma once

#include "hlir/graph.h"

/// Returns whether `node` keeps the zeros of a rectifier, which are about half of its elements.
bool node_is_rectified(const struct node *node);
