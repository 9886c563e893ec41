// The micro-benchmarks: a small program for each category of ops.
#pragma once

#include <kiln/kiln.h>

/// Integer inputs are filled with numbers below this, so that they can serve as indices.
enum { INDEX_LIMIT = 32 };

struct workload {
    const char *category, *name;
    kiln_var (*build)(kiln_program *p, kiln_dim n);
    kiln_dim sizes[2]; ///< A small and a large n.
};

/// The list ends with a zeroed row.
extern const struct workload workloads[];

/// Returns random data for `tensor`, which the caller frees.
void *create_random_data(const kiln_tensor *tensor);
