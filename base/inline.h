// Forced inlining, for builtin kernels.
#pragma once

/// The function is compiled with its caller's ISA and constant arguments.
#define ALWAYS_INLINE static inline __attribute__((always_inline))
