#include "runtime/contention.h"

#include "base/clock.h"
#include "base/integer.h"

#include <stdbool.h>
#include <sys/resource.h>

// In nanoseconds. A window spans a scheduler time slice. The first backoff is short, so that a
// daemon's brief wake-up costs a lone caller little.
enum { WINDOW_DURATION = 4000000, MIN_BACKOFF = 1000000, MAX_BACKOFF = 512000000 };

void contention_start_window(struct contention_monitor *monitor) {
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    monitor->preemption_count = usage.ru_nivcsw;
    monitor->cpu_time = get_clock_nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    monitor->window_start = get_monotonic_nanoseconds();
}

int64_t contention_get_backoff(struct contention_monitor *monitor, int64_t now) {
    int64_t elapsed = now - monitor->window_start;
    if (elapsed < WINDOW_DURATION)
        return 0;
    struct contention_monitor previous = *monitor;
    contention_start_window(monitor);
    // Time lost without a preemption went to page faults or a hypervisor, which a backoff would
    // not recover.
    bool is_contended = monitor->preemption_count > previous.preemption_count &&
                        monitor->cpu_time - previous.cpu_time < elapsed * 2 / 3;
    monitor->backoff = is_contended ? clamp_i64(4 * monitor->backoff, MIN_BACKOFF, MAX_BACKOFF)
                                    : monitor->backoff / 4;
    return is_contended ? monitor->backoff : 0;
}
