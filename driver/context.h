// What kiln_context_create returns.
#pragma once

#include "driver/executable.h"

struct kiln_context {
    struct context runtime;
    struct arena *arena;
    kiln_executable *executable;
    /// The one that `runtime` is set to, or NULL.
    const struct specialization *specialization;
};
