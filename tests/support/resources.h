// Resource counts of the test process, for finding leaks.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/// Counters of Kiln's allocations, once count_allocations has been called.
extern struct allocations {
    atomic_long allocated_count, released_count, live_bytes;
    atomic_long failure_countdown; ///< Decremented by each allocation. The one that sees 0 fails.
} allocations;

void count_allocations(void);

int count_open_descriptors(void);
int count_mappings(void);
int count_process_threads(void);

/// Whether the process has any child, running or not yet reaped.
bool has_children(void);
