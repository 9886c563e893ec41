// A binary heap of (key, index) pairs, for the builtin kernels that select elements by rank.
#pragma once

#include "base/dtype.h"
#include "base/integer.h"

#include <math.h>

/// An element's key in the high half and the complement of its index in the low half, so that a
/// greater candidate ranks earlier.
__extension__ typedef __int128 candidate;

static inline candidate make_candidate(int64_t key, int64_t index) {
    return (candidate)key * ((candidate)1 << 64) + (uint64_t)~index;
}

static inline int64_t get_candidate_index(candidate c) {
    return ~(int64_t)c;
}

/// Returns an integer that orders as `value` does, with NaN above all and the two zeros equal.
static inline int64_t get_float_key(double value) {
    int64_t bits = (scalar){value}.integer;
    return isnan(value) ? INT64_MAX : bits < 0 ? -(bits & INT64_MAX) : bits;
}

/// Sifts `item` down from index `root` of a min-heap. Most items belong near the leaves, so the
/// hole first descends to a leaf, and `item` is then sifted up (bottom-up heapsort).
static inline void sift_down(candidate *heap, int64_t count, int64_t root, candidate item) {
    int64_t hole = root;
    for (int64_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        child += heap[min_i64(child + 1, count - 1)] < heap[child];
        heap[hole] = heap[child];
    }
    for (; hole > root && item < heap[(hole - 1) / 2]; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = item;
}
