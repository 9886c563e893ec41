// The host's cache sizes, for run-time decisions: tile sizes and tile pipelines.
#pragma once

#include "target/target.h"

#include <stdint.h>

struct cache_sizes {
    int64_t private_bytes; ///< The L2 size of one core.
    int64_t shared_bytes;  ///< The last-level capacity that is available to all threads together.
};

/// Returns the sizes for `thread_count` threads on cores like the host's, with defaults for
/// `target` where the system reports none. `root` is the directory that contains sys/. Requires an
/// error scope.
struct cache_sizes get_cache_sizes(const char *root, const struct target *target, int thread_count);
