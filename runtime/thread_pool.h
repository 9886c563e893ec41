// The process's worker threads. They are created on first need, and again after a fork.
//
// A caller offers a job to an idle worker, and withdraws it if the worker has not accepted it by
// the time that the work is done. So a caller never waits for a worker that is asleep, descheduled
// or busy with another caller's job. Any thread may call these, outside an error scope too.
#pragma once

#include <semaphore.h>
#include <stdbool.h>

struct job {
    void (*run)(struct job *job);
    struct worker *worker; ///< The worker that the job was offered to, or NULL.
    unsigned generation;   ///< The pool's fork count when the job was offered.
    sem_t completion;
};

/// Creates workers until there are `requested_count`, or until the system refuses one.
void thread_pool_reserve(int requested_count);

/// Bracket a run that offers jobs. Workers spin for longer during one.
void thread_pool_begin_run(void);
void thread_pool_end_run(void);

/// The workers that one launch may use. Each run in progress occupies one of `thread_count`
/// processors, and the runs share the workers for the rest equally.
struct worker_share {
    int count;
    int next_index, end_index; ///< Of the workers that have not been tried yet.
};
struct worker_share thread_pool_get_share(int thread_count);

/// Removes `count` workers from `share`, with their proportion of its indices, and returns them.
struct worker_share thread_pool_split_share(struct worker_share *share, int count);

/// Offers `job`, whose `run` is set, to the next idle worker in `share`, if there is one. The job
/// may never run, so it must be a share of work that the caller would otherwise do. If it runs, it
/// may read `share`, and offer jobs itself.
void thread_pool_offer(struct job *job, struct worker_share *share);

/// Withdraws `job`, or waits for the worker that accepted it. Returns false after a timeout of
/// INTERRUPT_INTERVAL_MILLISECONDS, and must then be called again.
bool thread_pool_join(struct job *job);
