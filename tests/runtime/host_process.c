// Kiln's effect on its host process: forks, signals, floating-point state, affinity and quotas.
#include "base/error.h"
#include "target/topology.h"
#include "tests/support/resources.h"
#include "tests/support/scaling.h"

#include <fenv.h>
#include <glob.h>
#include <locale.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { THREADED_LENGTH = 1 << 20 };

static bool check_parallel_run(void *executable) {
    return check_scaled_output(executable, 3, THREADED_LENGTH);
}

static bool check_child_creates_pool(void *executable) {
    return check_parallel_run(executable) && count_process_threads() >= 2 &&
           count_scaling_compilations(5) == 1;
}

Test(host, parent_and_child_run_after_a_fork) {
    use_new_cache();
    kiln_executable *executable = compile_scaling(3, &(kiln_options){2});
    cr_assert(check_parallel_run(executable));
    cr_expect(run_check_in_child(check_child_creates_pool, executable));
    cr_expect(check_parallel_run(executable));
    kiln_executable_destroy(executable);
}

static struct {
    sem_t compiling, may_continue;
    pid_t parent;
} rendezvous;

static void block_first_compile(void *state, int done, int total) {
    (void)state, (void)total;
    if (done == 0 && getpid() == rendezvous.parent) {
        sem_post(&rendezvous.compiling);
        sem_wait(&rendezvous.may_continue);
    }
}

static void *run_first_call(void *executable) {
    return check_parallel_run(executable) ? executable : NULL;
}

/// Returns once a new thread is inside the executable's first compile, where it waits for
/// `may_continue`.
static kiln_executable *begin_compiling(pthread_t *thread) {
    use_new_cache();
    rendezvous.parent = getpid();
    cr_assert(!sem_init(&rendezvous.compiling, 0, 0) && !sem_init(&rendezvous.may_continue, 0, 0));
    kiln_executable *executable =
        compile_scaling(3, &(kiln_options){.progress = block_first_compile});
    cr_assert(!pthread_create(thread, NULL, run_first_call, executable) &&
              !sem_wait(&rendezvous.compiling));
    return executable;
}

Test(host, a_child_finishes_a_compile_that_another_thread_had_begun) {
    pthread_t thread;
    kiln_executable *executable = begin_compiling(&thread);
    void *result = NULL;
    cr_expect(run_check_in_child(check_parallel_run, executable));
    cr_expect(!sem_post(&rendezvous.may_continue) && !pthread_join(thread, &result) && result);
    kiln_executable_destroy(executable);
}

Test(host, a_thread_that_is_cancelled_first_finishes_its_call) {
    pthread_t thread;
    kiln_executable *executable = begin_compiling(&thread);
    cr_assert(!pthread_cancel(thread) && !sem_post(&rendezvous.may_continue) &&
              !pthread_join(thread, NULL));
    cr_assert_eq(kiln_executable_describe(executable).compiled, 1);
    cr_expect(check_parallel_run(executable));
    kiln_executable_destroy(executable);
}

static bool fails_with_zero_file_size_limit(void *unused) {
    (void)unused;
    return count_scaling_compilations(3) >= 0 &&
           setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0 &&
           count_scaling_compilations(3) < 0 && strstr(kiln_last_error(), "File too large");
}

Test(host, a_limit_on_file_sizes_raises_no_signal) {
    cr_expect(run_check_in_child(fails_with_zero_file_size_limit, NULL));
}

#ifndef __SANITIZE_ADDRESS__ // AddressSanitizer's own locks do not survive such a fork.
static atomic_bool forks_are_done;

static void *load_and_unload(void *unused) {
    while (!forks_are_done)
        count_scaling_compilations(3);
    return unused;
}

static bool can_load_kernel(void *unused) {
    (void)unused;
    return count_scaling_compilations(5) >= 0;
}

Test(host, a_fork_is_safe_while_another_thread_loads_kernels) {
    cr_assert(count_scaling_compilations(3) >= 0 && count_scaling_compilations(5) >= 0);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, load_and_unload, NULL), 0);
    int success_count = 0;
    while (success_count < 300 && run_check_in_child(can_load_kernel, NULL))
        success_count++;
    forks_are_done = true;
    cr_expect(pthread_join(thread, NULL) == 0 && success_count == 300, "child %d failed",
              success_count);
}
#endif

Test(host, floating_point_traps_never_fire_and_stay_enabled) {
    enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };
    kiln_tensor x = F32(KILN_SHAPE(3), 0, 1, 2),
                expected = F32(KILN_SHAPE(3), NAN, INFINITY, INFINITY);
    feenableexcept(TRAPS);
    int traps = fegetexcept();
    kiln_program *p = create_test_program();
    kiln_var infinity = kiln_fill_constant(p, KILN_F32, KILN_SCALAR, 1e300, NULL);
    add_output(p, kiln_multiply(p, add_input_like(p, x), infinity));
    kiln_tensor actual = *run_program(p, NULL, &x);
    for (int i = 0; i < 2; i++)
        kiln_program_destroy(kiln_load(get_source_path(
            i ? "tests/frontend/onnx/transformer" : "tests/frontend/paddle/ops/activations")));
    cr_expect_eq(fegetexcept(), traps);
    fedisableexcept(TRAPS);
    cr_expect_null(tensor_find_difference(actual, expected, 0));
}

static void ignore_signal(int signal_number) {
    (void)signal_number;
}

static const char *format_process_state(void) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    const char *state = test_format("%s %p", setlocale(LC_ALL, NULL), (void *)uselocale(NULL));
    for (int signal_number = 1; signal_number < NSIG; signal_number++) {
        struct sigaction action = {0};
        sigaction(signal_number, NULL, &action);
        state = test_format("%s %p/%d/%d", state, (void *)action.sa_handler, action.sa_flags,
                            sigismember(&mask, signal_number));
    }
    for (char **variable = environ; *variable; variable++)
        state = test_format("%s %s", state, *variable);
    return state;
}

Test(host, signals_environment_and_locale_are_unchanged) {
    use_new_cache();
    sigset_t blocked;
    cr_assert(!sigemptyset(&blocked) && !sigaddset(&blocked, SIGUSR1) &&
              !pthread_sigmask(SIG_BLOCK, &blocked, NULL));
    const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD};
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        signal(handled[i], ignore_signal);
    cr_assert(setlocale(LC_ALL, "C.UTF-8"));
    const char *before = format_process_state();

    kiln_program *p = kiln_load(get_source_path("examples/digits"));
    cr_assert_eq(kiln_save(p, test_format("%s/saved.json", create_test_directory())), KILN_OK);
    kiln_program_destroy(p);
    kiln_executable *executable = compile_scaling(3, &(kiln_options){2});
    cr_assert(check_parallel_run(executable));
    cr_expect_str_eq(format_process_state(), before);
    kiln_executable_destroy(executable);
}

Test(host, idle_workers_stop_using_cpu_time) {
    enum { WINDOW_MICROSECONDS = 100000, MAX_ATTEMPTS = 200 };
    kiln_executable *executable = compile_scaling(3, &(kiln_options){2});
    cr_assert(check_parallel_run(executable));
    bool is_idle = false;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && !is_idle; attempt++) {
        clock_t before = clock();
        usleep(WINDOW_MICROSECONDS);
        is_idle = clock() - before < WINDOW_MICROSECONDS / 200;
    }
    cr_expect(is_idle);
    kiln_executable_destroy(executable);
}

static bool pin_this_thread(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0;
}

static pid_t pinned_id;

static void *run_first_call_pinned(void *executable) {
    pinned_id = gettid();
    return pin_this_thread() ? run_first_call(executable) : NULL;
}

Test(host, the_pool_is_not_pinned_with_the_thread_that_first_needs_it) {
    kiln_executable *executable = compile_scaling(3, &(kiln_options){2});
    pthread_t thread;
    void *result = NULL;
    cr_assert(!pthread_create(&thread, NULL, run_first_call_pinned, executable) &&
              !pthread_join(thread, &result) && result);
    cpu_set_t process_affinity, thread_affinity;
    glob_t tasks;
    cr_assert(!sched_getaffinity(0, sizeof process_affinity, &process_affinity) &&
              !glob("/proc/self/task/*", 0, NULL, &tasks));
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
        pid_t id = (pid_t)strtol(strrchr(tasks.gl_pathv[i], '/') + 1, NULL, 10);
        // The thread that has ended may still be listed.
        cr_expect(id == pinned_id ||
                  sched_getaffinity(id, sizeof thread_affinity, &thread_affinity) != 0 ||
                  CPU_EQUAL(&thread_affinity, &process_affinity));
    }
    globfree(&tasks);
    kiln_executable_destroy(executable);
}

Test(host, one_allowed_processor_means_no_thread) {
    cr_assert(pin_this_thread());
    int before = count_process_threads();
    kiln_executable *executable = compile_scaling(3, NULL);
    cr_expect(check_parallel_run(executable) && kiln_executable_describe(executable).threads == 1);
    cr_expect_eq(count_process_threads(), before);
    kiln_executable_destroy(executable);
}

/// Returns the CPU quota of a mock system. `files` alternates paths and contents.
static int read_mock_quota(const char *groups, const char *const *files) {
    const char *root = create_test_directory(),
               *write_script = "mkdir -p \"${0%/*}\" && printf %s \"$1\" >\"$0\"";
    SPAWN("sh", "-c", write_script, test_format("%s/proc/self/cgroup", root), groups);
    for (; *files; files += 2)
        SPAWN("sh", "-c", write_script, test_format("%s/sys/fs/cgroup/%s", root, files[0]),
              files[1]);
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return -1;
    int quota = get_processor_quota(root);
    error_scope_leave(&scope);
    return quota;
}

#define FILES(...) ((const char *[]){__VA_ARGS__, NULL})

Test(host, the_lowest_quota_of_any_cgroup_applies) {
    cr_expect_eq(read_mock_quota("0::/\n", FILES("cpu.max", "250000 100000\n")), 3);
    cr_expect_eq(read_mock_quota("0::/\n", FILES("cpu.max", "max 100000\n")), MAX_THREADS);
    cr_expect_eq(read_mock_quota("0::/a/b\n", FILES("a/b/cpu.max", "800000 100000\n", "a/cpu.max",
                                                    "20000 10000\n")),
                 2);
    cr_expect_eq(read_mock_quota("5:cpuset:/c\n4:cpu,cpuacct:/a\n0::/\n",
                                 FILES("cpu/cpu.cfs_quota_us", "-1\n", "cpu/a/cpu.cfs_quota_us",
                                       "400000\n", "cpu/a/cpu.cfs_period_us", "100000\n")),
                 4);
    // A container sees its own group at the top, but is told the path outside.
    cr_expect_eq(
        read_mock_quota("4:cpu:/docker/f00d\n", FILES("cpu/cpu.cfs_quota_us", "50000\n",
                                                      "cpu/cpu.cfs_period_us", "100000\n")),
        1);
}

Test(host, sixteen_threads_share_an_executable) {
    use_new_cache();
    struct process_result result =
        SPAWN(get_build_path("kiln-callers"), get_source_path("tests/frontend/paddle/residual"));
    cr_expect_eq(result.status, 0, "%s%s", result.output, result.errors);
}
