// Lowers a contraction of one row to a sum of products, where that reads memory in order.
//
//     q[1, k] @ transpose(keys[n, k]) -> sum_k(q * keys)
//
// A register tile needs its columns to be contiguous, so it would transpose all of `keys` to use
// each element once. This is the product of a decoder's query with its key cache.
#pragma once

#include "hlir/graph.h"

/// Returns the replacement for `contraction`, whose operands are in `graph`, or NULL to keep it.
struct node *lower_to_dot_products(struct graph *graph, const struct node *contraction);
