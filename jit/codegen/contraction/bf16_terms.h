// Multiplying f32 values on hardware that multiplies only bf16.
//
// A value is split into terms: t0 = bf16(x), t1 = bf16(x - t0), and so on. Three terms represent it
// exactly. Term i of one operand is multiplied by term j of the other if i + j < term_count; the
// other products are negligible.
//
// The hardware flushes subnormals to zero, so with several terms both operands are first scaled up
// until no term can be subnormal. A value that is not finite, or too large to scale, makes its sums
// non-finite, and the kernel recomputes those in f32.
#pragma once

#include "hlir/graph.h"

enum {
    MAX_BF16_TERMS = 3,
    BF16_SPLIT_LANES = 32, ///< Two f32 vectors, whose terms each fill one bf16 vector.
    BF16_TERM_SCALE = 1 << 24,
    BF16_ROUNDING_BIAS = 0x8000, ///< Added to a value's bits before the low half is cleared.
    /// The first term, a NaN, of a weight that cannot be split. The other terms then hold its f32
    /// bits.
    UNSPLIT_MARKER = 0x7fc0,
};

/// Converts f32 `weights` [batch, block, length] to bf16 [batch, block, term_count, length].
struct node *graph_split_weights(struct graph *graph, struct node *weights, int term_count);
