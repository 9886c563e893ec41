// The calling convention of generated kernels and builtin kernels.
#pragma once

#include <stdint.h>

/// Runs tasks [begin, end). Returns KERNEL_OK, or the 1-based number of the index check that
/// failed.
typedef int kernel_function(const int64_t *arguments, int64_t begin, int64_t end, void *scratch);

enum { KERNEL_OK };
