// The thread pool when its workers are unavailable, and the default thread count.
#include "base/clock.h"
#include "base/error.h"
#include "runtime/launcher.h"
#include "target/caches.h"
#include "target/topology.h"
#include "tests/support/run.h"
#include "tests/support/scaling.h"

#include <string.h>

TestSuite(thread_pool, .timeout = 300);

static sem_t job_started, job_may_end;

static void block_worker(struct job *job) {
    (void)job;
    sem_post(&job_started);
    sem_wait(&job_may_end);
}

/// Returns once a worker is inside `job`. One that is backing off declines it.
static void occupy_worker(struct job *job, int thread_count) {
    cr_assert(!sem_init(&job_started, 0, 0) && !sem_init(&job_may_end, 0, 0));
    job->run = block_worker;
    for (;;) {
        struct worker_share share = thread_pool_get_share(thread_count);
        thread_pool_offer(job, &share);
        struct timespec deadline = get_deadline(1000);
        if (job->worker && sem_timedwait(&job_started, &deadline) == 0)
            return;
        if (!thread_pool_join(job)) { // It was accepted after the timeout.
            sem_wait(&job_started);
            return;
        }
    }
}

Test(thread_pool, a_run_does_not_wait_for_a_worker_that_has_none_of_its_tasks) {
    kiln_executable *executable = compile_scaling(3, &(kiln_options){2});
    cr_assert(check_scaled_output(executable, 3, 1 << 20));
    struct job job;
    occupy_worker(&job, 2);
    cr_expect(check_scaled_output(executable, 3, 1 << 20));
    sem_post(&job_may_end);
    while (!thread_pool_join(&job))
        continue;
    kiln_executable_destroy(executable);
}

Test(thread_pool, concurrent_runs_share_the_remaining_processors) {
    const int expected_counts[] = {7, 3, 2, 1, 1, 1, 1, 0, 0};
    thread_pool_reserve(7);
    for (int run_count = 1; run_count <= 9; run_count++) {
        thread_pool_begin_run();
        struct worker_share share = thread_pool_get_share(8);
        cr_expect_eq(share.count, expected_counts[run_count - 1], "%d runs", run_count);
        cr_expect_eq(share.end_index, run_count < 8 ? 8 - run_count : 0);
    }
}

Test(thread_pool, a_split_share_has_its_proportion_of_the_workers) {
    struct worker_share rest = {.count = 8, .next_index = 2, .end_index = 18};
    struct worker_share part = thread_pool_split_share(&rest, 3);
    cr_expect(part.count == 3 && part.next_index == 2 && part.end_index == 8);
    cr_expect(rest.count == 5 && rest.next_index == 8 && rest.end_index == 18);
}

/// Returns the explanation of a softmax of `row_count` long rows, which tasks cannot split.
static const char *explain_softmax(int row_count, int thread_count) {
    kiln_program *p = create_test_program();
    kiln_tensor x = {KILN_F32, KILN_SHAPE(row_count, 1 << 22)};
    add_output(p, kiln_softmax(p, add_input_like(p, x), -1));
    kiln_executable *executable =
        kiln_compile(p, &(kiln_options){thread_count, .disable = "spread"});
    kiln_context *context = create_bound_context(executable, p, &x);
    char *text = kiln_explain(context);
    const char *copy = test_format("%s", text);
    kiln_free(text);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return copy;
}

Test(thread_pool, the_explanation_models_idle_threads_for_any_thread_count) {
    const struct {
        int row_count, thread_count;
        const char *expected_tasks, *expected_summary;
    } cases[] = {
        {64, 64, "64 tasks on 64 threads", "on 64 threads: efficiency 100% (idle 0%,"},
        {4, 16, "4 tasks on 4 threads", "on 16 threads: efficiency 25% (idle 75%,"},
        {3, 2, "load balance 75%", "on 2 threads: efficiency 75% (idle 25%,"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = explain_softmax(cases[i].row_count, cases[i].thread_count);
        cr_expect(strstr(text, cases[i].expected_tasks) && strstr(text, cases[i].expected_summary),
                  "%s", text);
    }
    cr_expect_null(strstr(explain_softmax(4, 1), "modelled"));
}

enum { TASK_COUNT = 1000 };

static int count_tasks(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    for (int64_t task = begin; task < end; task++)
        ((atomic_int *)(intptr_t)arguments[0])[task]++;
    return KERNEL_OK;
}

/// Every 16th launch may have partitions at all four levels of the tree.
Test(thread_pool, each_task_runs_exactly_once) {
    enum { THREAD_COUNT = 24 };
    struct error_scope scope;
    cr_assert_not(CATCH_ERROR(&scope));
    struct launcher launcher;
    launcher_init(&launcher, THREAD_COUNT, get_scratch_arena());
    for (int i = 0; i < 5000; i++) {
        atomic_int counts[TASK_COUNT + 1] = {0};
        struct launch launch = {
            count_tasks, (int64_t[]){(intptr_t)counts}, random_below(i % 2 ? TASK_COUNT : 8),
            1 + random_below(i % 16 == 1 ? THREAD_COUNT : 5), 1 + random_below(50)};
        launcher_run(&launcher, &launch);
        launcher_end_run(&launcher);
        int wrong_count = 0;
        for (int task = 0; task <= TASK_COUNT; task++)
            wrong_count += counts[task] != (task < launch.task_count);
        if (wrong_count)
            cr_assert_fail("launch %d ran %d tasks a wrong number of times", i, wrong_count);
    }
    error_scope_leave(&scope);
}

Test(thread_pool, hardware_threads_of_one_core_count_once) {
    const char *root = create_test_directory(),
               *siblings[] = {"0,2\n", "1,3\n", "0,2\n", "1,3\n", "4-5\n"};
    for (int i = 0; i < 5; i++) {
        const char *directory = test_format("%s/sys/devices/system/cpu/cpu%d/topology", root, i);
        cr_assert_eq(SPAWN("mkdir", "-p", directory).status, 0);
        write_file_in(directory, "thread_siblings_list", make_text_contents(siblings[i]));
    }
    struct error_scope scope;
    cr_assert_not(CATCH_ERROR(&scope));
    cpu_set_t affinity;
    CPU_ZERO(&affinity);
    const int processors[] = {2, 0, 3, 1, 4, 9}, expected_counts[] = {1, 1, 2, 2, 3, 4};
    for (int i = 0; i < 6; i++) {
        CPU_SET(processors[i], &affinity);
        cr_expect_eq(count_physical_cores(root, &affinity), expected_counts[i]);
    }
    error_scope_leave(&scope);
}

Test(thread_pool, the_shared_cache_grows_with_the_thread_count) {
    const struct {
        const char *size, *processors;
        int thread_count, expected_mebibytes;
    } cases[] = {
        {"32768K\n", "0-7,64-71\n", 1, 8}, {"32768K\n", "0-7,64-71\n", 64, 128},
        {"32768K\n", "0-1\n", 2, 8},       {"32768K\n", "0-1\n", 16, 64},
        {"6144K\n", "0,2,4\n", 1, 6},      {"", "", 1, 8},
    };
    const char *root = create_test_directory();
    const char *directory = test_format("%s/sys/devices/system/cpu/cpu0/cache/index3", root);
    cr_assert_eq(SPAWN("mkdir", "-p", directory).status, 0);
    struct error_scope scope;
    cr_assert_not(CATCH_ERROR(&scope));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_file_in(directory, "size", make_text_contents(cases[i].size));
        write_file_in(directory, "shared_cpu_list", make_text_contents(cases[i].processors));
        struct cache_sizes sizes =
            get_cache_sizes(root, &(struct target){0}, cases[i].thread_count);
        cr_expect_eq(sizes.shared_bytes, (int64_t)cases[i].expected_mebibytes << 20, "case %d", i);
    }
    error_scope_leave(&scope);
}
