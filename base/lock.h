// A lock for long-running work that may fail. A zero-initialised lock is unlocked.
//
// In a forked child every lock is unlocked, since its owner thread does not exist there. So a
// critical section must keep its data consistent at every point, and be safe to restart.
#pragma once

#include <pthread.h>

struct lock {
    unsigned generation; ///< The fork generation of the process that holds it, or 0.
    pthread_t owner;
};

/// Acquires `lock` until the innermost error scope ends. Fails if the wait is interrupted, or if
/// called from the interrupt check of the thread that holds `lock`.
void lock_acquire_scoped(struct lock *lock);
