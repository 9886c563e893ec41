// Detects that a worker thread is competing with another thread for its processor.
//
// Such a worker adds no throughput, and whenever it is preempted in a task, the launch's caller
// waits for a whole time slice. So it backs off, for longer each time that the contention persists.
#pragma once

#include <stdint.h>

/// Belongs to one thread. Times are in nanoseconds.
struct contention_monitor {
    int64_t window_start;               ///< The thread adds the time that it sleeps voluntarily.
    int64_t cpu_time, preemption_count; ///< The thread's totals at `window_start`.
    int64_t backoff;
};

/// Starts a measurement window.
void contention_start_window(struct contention_monitor *monitor);

/// Returns how long the thread should back off, or 0. It makes system calls only when `now` ends
/// the window, and then starts the next.
int64_t contention_get_backoff(struct contention_monitor *monitor, int64_t now);
