// Cancellation of long calls: by the host's interrupt check (kiln_set_interrupt_check), or by a
// request from another thread (kiln_cancel).
#pragma once

#include "kiln/base.h"

#include <stdatomic.h>

/// The interval between two interrupt checks, and so the longest timeout of any wait.
enum { INTERRUPT_INTERVAL_MILLISECONDS = 50 };

/// Restarts this thread's interrupt timer. Each public call does this first, so that a short call
/// makes no check. A thread that has never called this makes no checks.
void interrupt_reset_timer(void);

/// Fails with KILN_CANCELLED if the interval has elapsed and the host's check returns true. Builder
/// calls must not reach this, because a program records their errors permanently.
void fail_if_interrupted(void);

/// For code that recovers from errors: rethrows the last error if it is KILN_CANCELLED or
/// KILN_NO_MEMORY, which must abort the whole call.
void rethrow_if_fatal(void);

/// The cancellation state of work that several threads share. A zeroed one is not cancelled.
struct cancellation {
    atomic_bool is_requested; ///< By kiln_cancel. Any thread may set or clear it.
    atomic_bool is_cancelled; ///< Set by cancellation_poll, and cleared only between runs.
};

/// Returns whether the remaining work must be skipped. Thread-safe; needs no error scope.
bool cancellation_poll(struct cancellation *cancellation);

/// Sets the thread's last error to KILN_CANCELLED, and returns that status.
kiln_status set_cancelled_error(void);

/// Fails with KILN_CANCELLED. Requires an error scope.
_Noreturn void fail_as_cancelled(void);
