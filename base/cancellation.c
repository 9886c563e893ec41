#include "base/cancellation.h"

#include "base/clock.h"
#include "base/error.h"

#include <unistd.h>

static bool (*interrupt_check)(void *state);
static void *interrupt_state;

/// The time of this thread's next check in milliseconds, or one of these.
enum { TIMER_DISABLED, TIMER_NOT_STARTED };
static _Thread_local int64_t next_check_time;

void kiln_set_interrupt_check(bool (*is_interrupted)(void *state), void *state) {
    interrupt_check = is_interrupted;
    interrupt_state = state;
}

void interrupt_reset_timer(void) {
    if (interrupt_check)
        next_check_time = TIMER_NOT_STARTED;
}

/// Reading the coarse clock is a memory load, which is cheap enough for every kernel launch.
static int64_t get_coarse_milliseconds(void) {
    return get_clock_nanoseconds(CLOCK_MONOTONIC_COARSE) / 1000000;
}

static bool poll_interrupt(void) {
    if (!interrupt_check || next_check_time == TIMER_DISABLED)
        return false;
    int64_t now = get_coarse_milliseconds();
    if (next_check_time == TIMER_NOT_STARTED)
        next_check_time = now + INTERRUPT_INTERVAL_MILLISECONDS;
    if (now < next_check_time)
        return false;
    // A child that the check forks has none of the call's workers or compiler processes.
    pid_t process_id = getpid();
    bool is_interrupted = interrupt_check(interrupt_state) || getpid() != process_id;
    next_check_time = get_coarse_milliseconds() + INTERRUPT_INTERVAL_MILLISECONDS;
    return is_interrupted;
}

void fail_if_interrupted(void) {
    if (poll_interrupt())
        fail_as_cancelled();
}

void rethrow_if_fatal(void) {
    if (kiln_last_status() == KILN_CANCELLED || kiln_last_status() == KILN_NO_MEMORY)
        rethrow_error();
}

bool cancellation_poll(struct cancellation *cancellation) {
    if (!cancellation->is_cancelled && (cancellation->is_requested || poll_interrupt()))
        cancellation->is_cancelled = true;
    return cancellation->is_cancelled;
}

kiln_status set_cancelled_error(void) {
    return set_last_error(KILN_CANCELLED, "the call was cancelled");
}

void fail_as_cancelled(void) {
    set_cancelled_error();
    rethrow_error();
}
