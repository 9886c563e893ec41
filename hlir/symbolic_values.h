// Shape value propagation: the elements of small integer tensors, as symbolic expressions. Models
// compute shapes in such tensors, and this resolves those computations at compile time.
#pragma once

#include "hlir/graph.h"

enum { MAX_SYMBOLIC_VALUES = KILN_MAX_DIMS };

/// Marks an element that is known only at run time. It is not a valid handle.
#define UNKNOWN_VALUE DIM_HANDLE_BASE

/// Returns the elements of `node` in row-major order, or NULL unless it has an integer or bool type
/// and a constant shape of at most MAX_SYMBOLIC_VALUES elements.
const dim *graph_get_symbolic_values(struct graph *graph, const struct node *node);

typedef LIST(dim) dim_list;

/// Returns the i32 values that the symbolic values of `root` depend on, and that were not wrapped
/// although their bounds allow overflow. The values of `root` are correct only if all of these fit
/// in i32. Allocated in the scratch arena.
dim_list graph_find_unwrapped_values(struct graph *graph, struct node *root);
