#include "target/caches.h"

#include "base/integer.h"
#include "target/topology.h"

#include <unistd.h>

enum {
    // A virtual machine reports the whole last level, but not the other cores that share it.
    MAX_BYTES_PER_CORE = 4 << 20,
    // A few threads may occupy this much, although it exceeds their cores' share.
    MIN_SHARED_BYTES = 8 << 20,
};

struct cache_sizes get_cache_sizes(const char *root, const struct target *target,
                                   int thread_count) {
    int64_t level2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
    struct shared_cache level3 = get_level3_cache(root);
    if (level3.bytes <= 0)
        level3 = (struct shared_cache){MIN_SHARED_BYTES, .core_count = 8};
    int64_t bytes_per_core = min_i64(level3.bytes / level3.core_count, MAX_BYTES_PER_CORE);
    return (struct cache_sizes){
        level2 > 0 ? level2 : target->nominal_cache_bytes,
        max_i64(min_i64(level3.bytes, MIN_SHARED_BYTES), bytes_per_core * thread_count)};
}
