// Kiln rounds to nearest, keeps subnormals and traps on nothing, whatever its caller has set.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>

// Only MXCSR matters, and it is much faster to access than the whole fenv_t.
typedef unsigned float_mode;

/// Sets the default mode, and returns the one to restore.
static inline float_mode float_mode_enter(void) {
    float_mode saved = _mm_getcsr();
    if ((saved & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr(_MM_MASK_MASK);
    return saved;
}

static inline void float_mode_leave(float_mode saved) {
    if ((saved & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK)
        _mm_setcsr(saved);
}
#else
#include <fenv.h>

typedef fenv_t float_mode;

static inline float_mode float_mode_enter(void) {
    float_mode saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void float_mode_leave(float_mode saved) {
    fesetenv(&saved);
}
#endif
