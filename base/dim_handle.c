// Encoding of handles, and detection of values that result from C arithmetic on handles.
#include "base/dim_intern.h"

dim dim_encode_handle(const struct dim_node *node) {
    // The address is a multiple of 8, so this has a square root modulo any power of 2.
    uint64_t square = (uintptr_t)node + 1 + ((uint64_t)node->pool->serial << DIM_ADDRESS_BITS);
    uint64_t inverse_root = 1;
    for (int correct_bits = 3; correct_bits < 64; correct_bits = 2 * correct_bits - 2) // Newton.
        inverse_root *= (3 - square * inverse_root * inverse_root) / 2;
    const uint64_t handle_count = -DIM_HANDLE_BASE / 2;
    return DIM_HANDLE_BASE - (int64_t)(square * inverse_root % handle_count);
}

/// Whether `magnitude` is within 2^20 of k * base^j, for some k of at most 1000.
static bool is_near_round_number(uint64_t magnitude, uint64_t base) {
    enum { MAX_FACTOR = 1000, TOLERANCE = 1 << 20 };
    uint64_t unit = 1;
    while (magnitude / unit >= MAX_FACTOR)
        unit *= base;
    return (magnitude + TOLERANCE) % unit <= 2 * (uint64_t)TOLERANCE;
}

/// Sums, differences, products and quotients of handles are large and pseudo-random. Sizes are
/// small, and the sentinels for an open slice end are round numbers.
static bool is_unambiguous_constant(dim value) {
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    return dim_is_constant(value) &&
           (magnitude <= 2 * KILN_MAX_TENSOR_BYTES || is_near_round_number(magnitude, 2) ||
            is_near_round_number(magnitude, 10));
}

void dim_pool_register(struct dim_pool *pool, dim value) {
    if (!is_unambiguous_constant(value))
        *table_find_or_insert(&pool->registered, pool->arena, &value, sizeof value) = pool;
}

bool dim_pool_accepts(const struct dim_pool *pool, dim value) {
    return is_unambiguous_constant(value) || table_find(&pool->registered, &value, sizeof value);
}
