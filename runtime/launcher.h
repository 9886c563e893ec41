// Runs the tasks of a kernel launch, on the calling thread and on the thread pool.
#pragma once

#include "base/arena.h"
#include "base/cancellation.h"
#include "base/launch.h"
#include "runtime/thread_pool.h"

#include <stdalign.h>

/// A kernel with its arguments.
struct launch {
    kernel_function *function;
    int64_t *arguments;
    int64_t task_count;
    int thread_count;       ///< The maximum that is worth using.
    int64_t max_batch_size; ///< The maximum task count between two cancellation checks.
};

/// One thread's range of a launch's tasks. Other threads steal from it once their own are done.
///
/// Partitions form a tree, so that starting and joining n threads takes O(log n) time: the thread
/// that runs a partition offers its children to workers, and joins them.
struct partition {
    alignas(64) struct job job;
    struct parallel_launch *launch;
    int subtree_end;             ///< Its descendants follow it, up to this index.
    struct worker_share workers; ///< For its descendants.
    bool has_started;
    void *scratch; ///< Of the thread that owns the partition.
    /// The end of the claimed tasks. Task numbers increase from launch to launch, so a value from
    /// an earlier launch means that none is claimed, and no thread has to reset every partition.
    alignas(64) atomic_int_fast64_t claimed_end;
};

/// One caller's state, for a run of consecutive launches.
struct launcher {
    int thread_count;
    struct partition *partitions; ///< One for each thread. The first is the caller's.
    int64_t next_task_number;     ///< Of the first task of the next launch.
    bool uses_pool;               ///< Whether the current run has used the thread pool.
    struct cancellation cancellation;
};

void launcher_init(struct launcher *launcher, int thread_count, struct arena *arena);

/// Returns the kernel's status once all tasks are done, or skipped because of a cancellation. The
/// kernel is never called for an empty range of tasks, whose arguments may be unset.
int launcher_run(struct launcher *launcher, const struct launch *launch);

/// Ends the run, and returns whether it was cancelled.
bool launcher_end_run(struct launcher *launcher);
