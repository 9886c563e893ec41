// The simplest program that needs a kernel, for tests of the cache, the compiler and the runtime.
#pragma once

#include "tests/support/system.h"

/// Compiles y = `factor` * x, for a vector of any length. Each positive factor has its own kernel.
kiln_executable *compile_scaling(int factor, const kiln_options *options);

/// Returns whether a run on `length` elements, in a new context, gives the expected output. It
/// makes no assertion, so any thread or child process may call it.
bool check_scaled_output(kiln_executable *executable, int factor, int length);

/// Compiles, runs and destroys such a program. Returns the number of kernels compiled, or -1 on
/// failure.
int count_scaling_compilations(int factor);
