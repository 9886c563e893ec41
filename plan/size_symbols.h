// Finds which input sizes each dispatch depends on, so that a new shape configures only those
// again.
#pragma once

#include "plan/plan.h"

/// Sets `size_symbols` of `plan`, and `symbol_mask` of each dispatch.
void find_size_symbols(struct plan *plan);

/// Returns the bit of `plan->size_symbols.items[index]` in a mask. Several symbols may share one.
static inline uint64_t get_size_symbol_bit(int index) {
    return (uint64_t)1 << index % 64;
}
