// Products of a few rows with a matrix that is known only at run time, as of a decoder's queries
// with its key and value caches.
//
// They are bound by memory, so each reads the matrix once and in order, for all rows. A register
// tile would transpose the keys, and read the values a panel at a time.
#pragma once

#include "jit/codegen/contraction/gemm.h"

/// An entry of the matrix is a row or a column of it, whichever is contiguous.
struct cache_product {
    int max_rows; ///< The rows in all up to which it is used, or 0 if it never is.
    bool is_along_k;
    bool is_narrow; ///< Whether an entry is a few whole vectors, as a head's key or value is.
};

/// Returns the form that suits the contraction of `g` when it has few rows. Call before the task
/// loop is opened: it may adjust the tiling.
struct cache_product choose_cache_product(const struct gemm *g);

/// Emits the current task, epilogue included.
void emit_cache_product(struct gemm g, struct cache_product form);
