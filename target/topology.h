// The processors that this process may use, and the cache that they share. These functions require
// an error scope.
#pragma once

#include <sched.h>
#include <stdint.h>

enum { MAX_THREADS = 1024 };

/// Returns the minimum of the calling thread's affinity count and the cgroup quota.
int count_available_processors(void);

/// Like count_available_processors, but counts physical cores: SMT siblings share vector units.
int get_default_thread_count(void);

/// Counts the physical cores of the processors in `affinity`. `root` is the directory that contains
/// sys/. The topology is read once per process.
int count_physical_cores(const char *root, const cpu_set_t *affinity);

struct shared_cache {
    int64_t bytes;  ///< 0 if the system does not report the cache.
    int core_count; ///< The physical cores that share it. At least 1.
};

/// Returns the L3 cache of processor 0. A machine may have several. `root` is as above.
struct shared_cache get_level3_cache(const char *root);

/// Returns the minimum CPU quota, rounded up, of the process's cgroups and their ancestors, or
/// MAX_THREADS if there is none. `root` is the directory that contains proc/ and sys/.
int get_processor_quota(const char *root);
