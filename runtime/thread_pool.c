#include "runtime/thread_pool.h"

#include "base/cancellation.h"
#include "base/clock.h"
#include "base/float_mode.h"
#include "base/integer.h"
#include "runtime/contention.h"
#include "target/topology.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <unistd.h>

// Spin limits, in nanoseconds. Waking a thread takes some 50 microseconds.
enum {
    SPIN_BEFORE_YIELD = 20000,
    SPIN_DURING_RUN = 1000000,
    SPIN_BETWEEN_RUNS = 500000, // For all workers together.
};

struct worker {
    /// NULL while the worker spins; an offered job; or BUSY or ASLEEP, which only the worker
    /// stores.
    alignas(64) struct job *_Atomic mailbox;
    sem_t wakeup;
};

static struct job sentinels[2];
#define BUSY (&sentinels[0])
#define ASLEEP (&sentinels[1])

static struct worker workers[MAX_THREADS];
static atomic_int worker_count, run_count;
static _Thread_local int thread_run_count;
static _Thread_local struct contention_monitor monitor; ///< Only a worker reads its own.
static atomic_bool is_growing;
static unsigned generation; ///< Counts forks.

/// Threads do not survive a fork.
static void reset_in_child(void) {
    generation++;
    worker_count = 0;
    run_count = thread_run_count;
    is_growing = false;
}

__attribute__((constructor)) static void register_fork_handler(void) {
    pthread_atfork(NULL, NULL, reset_in_child);
}

// ---- Spinning

/// One iteration of a spin loop that began at `start`. Returns the elapsed time.
static int64_t spin_once(int64_t start) {
    int64_t elapsed = get_monotonic_nanoseconds() - start;
    if (elapsed > SPIN_BEFORE_YIELD)
        sched_yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    return elapsed;
}

// ---- A worker's loop

static bool replace_mailbox(struct worker *worker, struct job *expected, struct job *replacement) {
    return atomic_compare_exchange_strong(&worker->mailbox, &expected, replacement);
}

/// Returns the job that the worker has accepted, or NULL if none came within the spin limit.
static struct job *spin_for_job(struct worker *worker, int64_t start) {
    for (;;) {
        struct job *job = worker->mailbox;
        if (job && replace_mailbox(worker, job, BUSY))
            return job;
        int64_t elapsed = spin_once(start);
        if (elapsed * worker_count > SPIN_BETWEEN_RUNS && (!run_count || elapsed > SPIN_DURING_RUN))
            return NULL;
    }
}

static void sleep_until_offer(struct worker *worker) {
    int64_t start = get_monotonic_nanoseconds();
    if (replace_mailbox(worker, NULL, ASLEEP))
        while (sem_wait(&worker->wakeup) != 0)
            continue;
    monitor.window_start += get_monotonic_nanoseconds() - start;
}

static void run_job(struct worker *worker, struct job *job) {
    job->run(job);
    worker->mailbox = NULL; // First, so that the caller's next launch finds the worker idle.
    sem_post(&job->completion);
}

static void back_off(struct worker *worker, int64_t duration) {
    struct job *job = atomic_exchange(&worker->mailbox, BUSY);
    if (job) // Its caller does the work.
        sem_post(&job->completion);
    nanosleep(&(struct timespec){.tv_nsec = duration}, NULL);
    contention_start_window(&monitor);
    worker->mailbox = NULL;
}

static void *run_worker(void *argument) {
    struct worker *worker = argument;
    pthread_setname_np(pthread_self(), "kiln-worker");
    float_mode_enter();
    contention_start_window(&monitor);
    for (;;) {
        int64_t now = get_monotonic_nanoseconds(), backoff = contention_get_backoff(&monitor, now);
        if (backoff)
            back_off(worker, backoff);
        struct job *job = spin_for_job(worker, now + backoff);
        if (job)
            run_job(worker, job);
        else
            sleep_until_offer(worker);
    }
    return NULL;
}

// ---- Creating workers

static void block_signals(pthread_attr_t *attributes) {
    // A fault that is blocked would end the process without the host's handler seeing it.
    static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof fault_signals / sizeof *fault_signals; i++)
        sigdelset(&blocked, fault_signals[i]);
    pthread_attr_setsigmask_np(attributes, &blocked);
}

/// The caller may be pinned to fewer processors than `thread_count`.
static void widen_affinity(pthread_attr_t *attributes, int thread_count) {
    cpu_set_t caller, process;
    if (sched_getaffinity(0, sizeof caller, &caller) == 0 && CPU_COUNT(&caller) < thread_count &&
        sched_getaffinity(getpid(), sizeof process, &process) == 0) {
        CPU_OR(&caller, &caller, &process);
        pthread_attr_setaffinity_np(attributes, sizeof caller, &caller);
    }
}

static bool create_worker(struct worker *worker, const pthread_attr_t *attributes) {
    pthread_t thread = 0;
    worker->mailbox = NULL;
    sem_init(&worker->wakeup, 0, 0);
    return pthread_create(&thread, attributes, run_worker, worker) == 0;
}

void thread_pool_reserve(int requested_count) {
    if (worker_count >= requested_count || atomic_exchange(&is_growing, true))
        return;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    block_signals(&attributes);
    widen_affinity(&attributes, requested_count + 1);
    while (worker_count < requested_count && create_worker(&workers[worker_count], &attributes))
        worker_count++;
    pthread_attr_destroy(&attributes);
    is_growing = false;
}

// ---- A caller's side

void thread_pool_begin_run(void) {
    run_count++;
    thread_run_count++;
}

void thread_pool_end_run(void) {
    run_count--;
    thread_run_count--;
}

struct worker_share thread_pool_get_share(int thread_count) {
    int active_run_count = (int)max_i64(run_count, 1);
    int available_count = (int)clamp_i64(thread_count - active_run_count, 0, worker_count);
    return (struct worker_share){.count =
                                     (available_count + active_run_count - 1) / active_run_count,
                                 .end_index = available_count};
}

struct worker_share thread_pool_split_share(struct worker_share *share, int count) {
    int first_index = share->next_index;
    share->next_index += (int)ceil_divide((int64_t)(share->end_index - first_index) * count,
                                          max_i64(share->count, count));
    share->count -= count;
    return (struct worker_share){count, first_index, share->next_index};
}

void thread_pool_offer(struct job *job, struct worker_share *share) {
    share->count--;
    job->generation = generation;
    sem_init(&job->completion, 0, 0);
    while (share->next_index < share->end_index) {
        job->worker = &workers[share->next_index++];
        if (replace_mailbox(job->worker, NULL, job))
            return;
        if (replace_mailbox(job->worker, ASLEEP, job)) {
            sem_post(&job->worker->wakeup);
            return;
        }
    }
    job->worker = NULL;
}

static bool sleep_until_complete(struct job *job) {
    struct timespec deadline = get_deadline(INTERRUPT_INTERVAL_MILLISECONDS);
    int64_t start = get_monotonic_nanoseconds();
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool is_complete = sem_timedwait(&job->completion, &deadline) == 0;
    pthread_setcancelstate(cancel_state, NULL);
    monitor.window_start += get_monotonic_nanoseconds() - start;
    return is_complete;
}

bool thread_pool_join(struct job *job) {
    if (!job->worker || job->generation != generation || sem_trywait(&job->completion) == 0 ||
        replace_mailbox(job->worker, job, NULL))
        return true;
    for (int64_t start = get_monotonic_nanoseconds(); spin_once(start) < SPIN_DURING_RUN;)
        if (sem_trywait(&job->completion) == 0)
            return true;
    return sleep_until_complete(job);
}
