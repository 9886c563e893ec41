#include "base/lock.h"

#include "base/arena.h"
#include "base/cancellation.h"
#include "base/clock.h"
#include "base/error.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // Only held briefly.
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static unsigned generation = 1;

static void lock_mutex(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock_mutex(void) {
    pthread_mutex_unlock(&mutex);
}

static void reset_locks_after_fork(void) {
    generation++;
    pthread_cond_init(&released, NULL); // Its waiters do not exist in the child.
    unlock_mutex();
}

__attribute__((constructor)) static void register_fork_handlers(void) {
    pthread_atfork(lock_mutex, unlock_mutex, reset_locks_after_fork);
}

static void release_lock(void *state) {
    struct lock *held = *(struct lock **)state;
    if (!held)
        return;
    lock_mutex();
    held->generation = 0;
    pthread_cond_broadcast(&released);
    unlock_mutex();
}

/// Waits for at most one interval between interrupt checks.
static bool try_acquire(struct lock *lock) {
    struct timespec deadline = get_deadline(INTERRUPT_INTERVAL_MILLISECONDS);
    lock_mutex();
    bool is_reentry = lock->generation == generation && pthread_equal(lock->owner, pthread_self());
    if (lock->generation == generation && !is_reentry)
        pthread_cond_timedwait(&released, &mutex, &deadline);
    bool is_free = lock->generation != generation;
    if (is_free)
        *lock = (struct lock){generation, pthread_self()};
    unlock_mutex();
    REQUIRE(!is_reentry, "reentrant call: this thread is already compiling the executable");
    return is_free;
}

void lock_acquire_scoped(struct lock *lock) {
    struct lock **held = arena_defer(get_scratch_arena(), release_lock, sizeof(struct lock *));
    while (!try_acquire(lock))
        fail_if_interrupted();
    *held = lock;
}
