// A contraction's second operand, seen as one matrix for each batch index.
#pragma once

#include "hlir/graph.h"

/// Returns the extents of the non-column axes that select a set of weights, such as a convolution's
/// group. Other axes have extent 1.
struct shape contraction_get_batch_shape(const struct node *contraction);

/// Returns `x`, which has the shape of the second operand, as [batch, k..., column].
struct node *graph_arrange_by_k(struct graph *graph, const struct node *contraction,
                                struct node *x);

/// Sums the i8 `weights`, which have that shape too, over k. The result is i32 [batch, column].
struct node *graph_sum_columns(struct graph *graph, const struct node *contraction,
                               struct node *weights);
