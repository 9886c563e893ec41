// 4-bit integers. They have no dtype: a tensor holds one in each i8 or u8 element, or is packed,
// with two consecutive elements of its last axis in each byte, the first in the low half.
#pragma once

#include "hlir/graph.h"

enum { INT4_BITS = 4, INT4_MASK = 15 };

static inline int int4_get_lowest(kiln_dtype dtype) {
    return dtype == KILN_I8 ? -8 : 0;
}

/// Doubles the last axis of `packed`. The result has its dtype, and is signed if that is.
struct node *graph_unpack_int4(struct graph *graph, struct node *packed);

/// Packs the low 4 bits of each element of `x`, whose last axis must have an even size.
struct node *graph_pack_int4(struct graph *graph, struct node *x);

/// Returns whether `node` is the result of graph_unpack_int4.
bool node_unpacks_int4(const struct node *node);

/// Returns whether the i8 or u8 `node` is known to hold only 4-bit values of its signedness.
bool node_holds_int4(const struct node *node);
