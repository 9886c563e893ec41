// Integer arithmetic that C lacks.
#pragma once

#include <stdint.h>

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t clamp_i64(int64_t value, int64_t low, int64_t high) {
    return min_i64(max_i64(value, low), high);
}

/// Rounds towards minus infinity. Dividing by zero gives 0, and the one overflow wraps.
static inline int64_t floor_divide(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/// The remainder of floor_divide, which has the divisor's sign. By zero it is 0.
static inline int64_t floor_modulo(int64_t a, int64_t b) {
    return b ? (int64_t)((uint64_t)a - (uint64_t)floor_divide(a, b) * (uint64_t)b) : 0;
}

/// For a >= 0 and b > 0.
static inline int64_t ceil_divide(int64_t a, int64_t b) {
    return a / b + (a % b != 0);
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_divide(a, multiple) * multiple;
}
