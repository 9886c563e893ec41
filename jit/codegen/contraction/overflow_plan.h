// How often the products of each chunk of i8 weights must be widened, on a target without integer
// dot products.
//
// Such a target multiplies u8 by i8 and adds pairs in 16 bits, and widening those sums costs as
// much again. For activations of 7 bits (outliers.h), a 16-bit sum is exact if its positive weights
// add up to at most 258, and its negative ones likewise. That holds for any one pair, and often for
// four.
#pragma once

#include "hlir/graph.h"

/// A chunk is CHUNK_STEPS steps of 4 bytes of A, by a panel's columns.
enum { CHUNK_STEPS = 4, STEP_BYTES = 4, CHUNK_BYTES = CHUNK_STEPS * STEP_BYTES };

/// Plan i sums CHUNK_STEPS >> i steps in 16 bits.
enum overflow_plan { WIDEN_ONCE, WIDEN_EVERY_TWO_STEPS, WIDEN_EVERY_STEP };

/// Returns a u8 plan for each chunk of `packed`, which is arranged in planes (weight_planes.h).
struct node *graph_plan_overflow(struct graph *graph, struct node *packed);
