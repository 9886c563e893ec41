// Clocks, for measurements and timeouts.
#pragma once

#include <stdint.h>
#include <time.h>

static inline int64_t get_clock_nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/// Returns the monotonic clock's time, from an unspecified epoch.
static inline int64_t get_monotonic_nanoseconds(void) {
    return get_clock_nanoseconds(CLOCK_MONOTONIC);
}

/// Returns the absolute time `milliseconds` from now, for POSIX timed waits.
static inline struct timespec get_deadline(int64_t milliseconds) {
    int64_t deadline = get_clock_nanoseconds(CLOCK_REALTIME) + milliseconds * 1000000;
    return (struct timespec){deadline / 1000000000, deadline % 1000000000};
}
