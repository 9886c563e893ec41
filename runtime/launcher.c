#include "runtime/launcher.h"

#include "base/integer.h"

#include <string.h>

enum { BATCHES_PER_PARTITION = 16, MAX_CHILD_COUNT = 4 };

/// A launch in progress. It is on the caller's stack.
struct parallel_launch {
    struct launch launch;
    struct partition *partitions;
    int partition_count;
    int64_t first_task_number;
    int64_t batch_size;
    struct cancellation *cancellation;
    atomic_int status;
};

void launcher_init(struct launcher *launcher, int thread_count, struct arena *arena) {
    size_t size = thread_count * sizeof(struct partition);
    *launcher = (struct launcher){thread_count, memset(arena_allocate_data(arena, size), 0, size)};
}

// ---- Claiming tasks

static int64_t get_first_task(const struct parallel_launch *shared, int index) {
    int64_t task_count = shared->launch.task_count;
    return task_count / shared->partition_count * index +
           min_i64(task_count % shared->partition_count, index);
}

/// Runs the unclaimed tasks of partition `index`. A claim needs no ordering: offering and joining a
/// job order all accesses to the kernel's data.
static void run_batches(struct parallel_launch *shared, int index, void *scratch) {
    atomic_int_fast64_t *counter = &shared->partitions[index].claimed_end;
    int64_t base = shared->first_task_number;
    int64_t first = get_first_task(shared, index), limit = get_first_task(shared, index + 1);
    int_fast64_t claimed_end = atomic_load_explicit(counter, memory_order_relaxed);
    while (claimed_end - base < limit && !cancellation_poll(shared->cancellation)) {
        int64_t begin = max_i64(claimed_end - base, first);
        int64_t end = min_i64(begin + shared->batch_size, limit);
        if (!atomic_compare_exchange_weak_explicit(counter, &claimed_end, base + end,
                                                   memory_order_relaxed, memory_order_relaxed))
            continue;
        int status = shared->launch.function(shared->launch.arguments, begin, end, scratch);
        if (status != KERNEL_OK)
            shared->status = status;
        claimed_end = atomic_load_explicit(counter, memory_order_relaxed);
    }
}

/// A thread starts on its own partition, which keeps data in the cache that produced it. It then
/// steals at distances that are powers of two, so it reads only O(log n) counters.
static void run_and_steal(struct parallel_launch *shared, int index, void *scratch) {
    run_batches(shared, index, scratch);
    for (int distance = 1; distance < shared->partition_count; distance *= 2)
        run_batches(shared, (index + distance) % shared->partition_count, scratch);
}

// ---- The tree of partitions

static void run_partition(struct job *job);

/// Divides the descendants of partition `index`, and their workers, among its children, and offers
/// each child. Returns their count, and the children in `children`.
static int offer_children(struct parallel_launch *shared, int index, struct partition **children) {
    const struct partition *parent = &shared->partitions[index];
    struct worker_share workers = parent->workers;
    int child_count = 0;
    for (int first = index + 1; first < parent->subtree_end; child_count++) {
        int remaining_count = parent->subtree_end - first;
        int size = (int)ceil_divide(remaining_count, MAX_CHILD_COUNT - child_count);
        struct partition *child = children[child_count] = &shared->partitions[first];
        child->job.run = run_partition;
        child->launch = shared;
        child->has_started = false;
        child->subtree_end = first += size;
        child->workers = size < remaining_count ? thread_pool_split_share(&workers, size) : workers;
        thread_pool_offer(&child->job, &child->workers);
    }
    return child_count;
}

/// Returns once all tasks of partition `index` and of its descendants are done. The recursion is
/// as deep as the tree.
static void run_subtree(struct parallel_launch *shared, int index, void *scratch) {
    struct partition *children[MAX_CHILD_COUNT];
    int child_count = offer_children(shared, index, children);
    run_and_steal(shared, index, scratch);
    for (int i = 0; i < child_count; i++) {
        while (!thread_pool_join(&children[i]->job))
            cancellation_poll(shared->cancellation);
        if (!children[i]->has_started)
            run_subtree(shared, (int)(children[i] - shared->partitions), scratch);
    }
}

static void run_partition(struct job *job) {
    struct partition *partition = (struct partition *)job;
    partition->has_started = true;
    run_subtree(partition->launch, (int)(partition - partition->launch->partitions),
                partition->scratch);
}

static int run_partitions(struct launcher *launcher, const struct launch *launch,
                          struct worker_share share) {
    int partition_count =
        (int)min_i64(min_i64(launch->thread_count, 1 + share.count), launch->task_count);
    struct parallel_launch shared = {
        .launch = *launch,
        .partitions = launcher->partitions,
        .partition_count = partition_count,
        .first_task_number = launcher->next_task_number,
        .batch_size = clamp_i64(launch->task_count / partition_count / BATCHES_PER_PARTITION, 1,
                                launch->max_batch_size),
        .cancellation = &launcher->cancellation,
        .status = KERNEL_OK,
    };
    launcher->next_task_number += launch->task_count;
    struct partition *root = launcher->partitions;
    root->subtree_end = partition_count;
    root->workers = share;
    run_subtree(&shared, 0, root->scratch);
    return shared.status;
}

// ---- Launches

static struct worker_share acquire_workers(struct launcher *launcher) {
    if (!launcher->uses_pool) {
        thread_pool_reserve(launcher->thread_count - 1);
        thread_pool_begin_run();
        launcher->uses_pool = true;
    }
    return thread_pool_get_share(launcher->thread_count);
}

int launcher_run(struct launcher *launcher, const struct launch *launch) {
    if (cancellation_poll(&launcher->cancellation) || launch->task_count == 0)
        return KERNEL_OK;
    struct worker_share share =
        launch->thread_count > 1 ? acquire_workers(launcher) : (struct worker_share){0};
    if (share.count > 0 || launch->task_count > launch->max_batch_size)
        return run_partitions(launcher, launch, share);
    return launch->function(launch->arguments, 0, launch->task_count,
                            launcher->partitions[0].scratch);
}

bool launcher_end_run(struct launcher *launcher) {
    if (launcher->uses_pool)
        thread_pool_end_run();
    launcher->uses_pool = false;
    return launcher->cancellation.is_cancelled &&
           atomic_exchange(&launcher->cancellation.is_cancelled, false);
}
