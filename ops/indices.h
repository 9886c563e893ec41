// Index tensors, shared by gathers, scatters, argmax and argmin.
#pragma once

#include "hlir/index_check.h"

/// A tensor of `shape` in which each element is its own index along `axis`.
struct node *compose_iota(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                          int axis);

/// The narrowest dtype that vectorises well and represents every index below `size`.
kiln_dtype select_index_dtype(dim size);

/// Maps `indices` from [-size, size) to [0, size); an index outside that range fails the run.
/// `axis`, which may be NO_AXIS, is only for the message.
struct node *normalize_indices(struct graph *graph, struct node *indices, dim size, int axis);

/// Gathers from `x`, replacing `axis` by the axes of `indices`, which must be in range.
struct node *compose_gather(struct graph *graph, struct node *x, struct node *indices, int axis);

/// Checks and normalises `indices`, which have the rank of `x` and each select one element along
/// `axis`.
struct node *normalize_element_indices(struct graph *graph, const struct node *x,
                                       struct node *indices, int axis);

/// Checks the index tuples along the last axis of `indices`. They index the axes of `x` from
/// `batch_rank` on; the earlier axes are common to both. Returns flat row-major i64 indices over
/// the batch axes and the indexed axes.
struct node *flatten_index_tuples(struct graph *graph, const struct node *x, struct node *indices,
                                  int batch_rank);
