// Views: nodes that only compute an index into their operand.
//
// Nested views are composed into one, unless the index would be too complex. An identity view
// simplifies to its operand.
#pragma once

#include "hlir/graph.h"

/// Returns y of `shape`, with y[i0, i1, ...] = x[index]. `index` is a function of i0, i1, ...
struct node *graph_add_view(struct graph *graph, struct node *x, const struct shape *shape,
                            const struct shape *index);

/// Like graph_add_view, for an `access` that may be invertible.
struct node *graph_add_view_with_access(struct graph *graph, struct node *x,
                                        const struct shape *shape, const struct access *access);

/// Returns `source`, which has the shape of node_get_source(view), indexed as `view` indexes that.
struct node *graph_apply_view(struct graph *graph, const struct node *view, struct node *source);

/// `shape` must have the element count of `x`.
struct node *graph_reshape(struct graph *graph, struct node *x, const struct shape *shape);

/// The result's axis i is x's axis order[i].
struct node *graph_transpose(struct graph *graph, struct node *x, const int *order);

/// Transposes `x` by the inverse permutation of `order`.
struct node *graph_inverse_transpose(struct graph *graph, struct node *x, const int *order);

/// Moves axis `from` to `to`, and keeps the other axes in order.
struct node *graph_move_axis(struct graph *graph, struct node *x, int from, int to);

/// Aligns the axes of `x` with the trailing axes of `shape`. Each must have the same size, or size
/// 1.
struct node *graph_broadcast(struct graph *graph, struct node *x, const struct shape *shape);

/// Like graph_broadcast, with axis i of `x` mapped to axis axes[i].
struct node *graph_broadcast_axes(struct graph *graph, struct node *x, const struct shape *shape,
                                  const int *axes);

/// Selects the indices start + i * step along `axis`, for i < count.
struct node *graph_slice(struct graph *graph, struct node *x, int axis, dim start, dim step,
                         dim count);

/// Returns the element offset of `node` in the buffer of node_get_source(node), as a function of
/// the index variables of `node`.
dim view_get_offset(const struct graph *graph, const struct node *node);

/// Returns whether `node` is a view of all of its operand's elements, in their order.
bool node_is_reshape(const struct graph *graph, const struct node *node);

/// Returns the number of expression nodes in `index`.
int index_get_complexity(const struct shape *index);
