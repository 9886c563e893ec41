// What kiln_compile returns: one instance, or a cache of them if the program has static inputs.
#pragma once

#include "base/random.h"
#include "driver/specialization_cache.h"
#include "plan/signature.h"

struct kiln_executable {
    struct arena *arena;
    atomic_int reference_count; ///< The caller's, and one for each context.
    const struct signature *signature;
    int thread_count;
    atomic_int compiled_count;         ///< Compiled kernels, over all instances.
    struct random_generator generator; ///< For the contexts that have no seed of their own.

    // Exactly one of these is set.
    struct instance *instance;
    struct specialization_cache *specializations;
};
