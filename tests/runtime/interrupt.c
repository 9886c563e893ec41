// The host's interrupt check, and kiln_cancel inside a kernel.
#include "base/cancellation.h"
#include "tests/support/resources.h"
#include "tests/support/scaling.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <unistd.h>

static _Thread_local bool is_test_thread;
static atomic_int check_count;

static bool interrupt_test_thread(void *unused) {
    (void)unused;
    check_count++;
    return is_test_thread;
}

static void install_check(void) {
    is_test_thread = true;
    kiln_set_interrupt_check(interrupt_test_thread, NULL);
}

TestSuite(interrupt, .timeout = 300);

/// Prepared for one kernel that would take hours.
static kiln_context *create_quadratic_context(int thread_count) {
    kiln_program *p = create_test_program();
    kiln_dim n = kiln_symbol(p, "n");
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(n));
    kiln_var differences = kiln_primitive_subtract(p, kiln_reshape(p, x, KILN_SHAPE(n, 1)), x);
    kiln_output(p, "y",
                kiln_reduce_max(p, kiln_primitive_tanh(p, differences), KILN_DIMS(1), false));
    kiln_executable *executable = kiln_compile(p, &(kiln_options){thread_count});
    cr_assert_eq(kiln_executable_describe(executable).kernels, 1);
    kiln_context *context = kiln_context_create(executable);
    kiln_executable_destroy(executable);
    kiln_tensor large = tensor_zeros(KILN_F32, KILN_SHAPE(1 << 22));
    cr_assert(!kiln_bind_input(context, "x", &large) && !kiln_prepare(context), "%s",
              kiln_last_error());
    return context;
}

static void expect_usable(kiln_context *context) {
    kiln_tensor x = F32(KILN_SHAPE(2), 0, 1);
    cr_assert(!kiln_bind_input(context, "x", &x) && !kiln_run(context), "%s", kiln_last_error());
    cr_expect_null(
        tensor_find_difference(copy_context_output(context, "y"), F32(x.shape, 0, tanh(1)), 1e-6));
    kiln_context_destroy(context);
}

Test(interrupt, ends_one_long_kernel) {
    for (int thread_count = 1; thread_count <= 2; thread_count++) {
        kiln_context *context = create_quadratic_context(thread_count);
        check_count = 0;
        install_check();
        EXPECT_FAILURE(kiln_run(context) == KILN_CANCELLED, "cancelled");
        cr_expect_eq(check_count, 1);
        kiln_set_interrupt_check(NULL, NULL);
        expect_usable(context);
    }
}

static bool cancel_and_resume(void *context) {
    kiln_cancel(context);
    usleep(200000);
    kiln_resume(context);
    check_count++;
    return check_count > 100; // If no worker ever saw the request.
}

Test(interrupt, a_resumed_context_does_not_report_skipped_tasks_as_done) {
    kiln_context *context = create_quadratic_context(2);
    kiln_set_interrupt_check(cancel_and_resume, context);
    cr_expect_eq(kiln_run(context), KILN_CANCELLED);
    cr_expect_leq(check_count, 100);
    kiln_set_interrupt_check(NULL, NULL);
    expect_usable(context);
}

Test(interrupt, stops_the_compiler_process) {
    use_new_cache();
    const char *compiler =
        write_file_in(create_test_directory(), "compiler", LITERAL("#!/bin/sh\nsleep 1000\n"));
    cr_assert_eq(chmod(compiler, 0700), 0);
    const char *original = getenv("KILN_COMPILER");
    kiln_executable *executable = compile_scaling(3, NULL);
    setenv("KILN_COMPILER", compiler, 1);
    install_check();
    cr_expect(!check_scaled_output(executable, 3, 3) && kiln_last_status() == KILN_CANCELLED);
    cr_expect_not(has_children());
    kiln_set_interrupt_check(NULL, NULL);
    setenv("KILN_COMPILER", original ? original : "", 1);
    cr_expect(check_scaled_output(executable, 3, 3));
    kiln_executable_destroy(executable);
}

static sem_t compile_started, compile_may_continue;

static void block_compile(void *state, int done, int total) {
    (void)state, (void)total;
    if (done == 0) {
        sem_post(&compile_started);
        sem_wait(&compile_may_continue);
    }
}

static void *run_first_call(void *executable) {
    return check_scaled_output(executable, 3, 3) ? executable : NULL;
}

Test(interrupt, ends_a_wait_for_another_thread_s_compile) {
    use_new_cache();
    cr_assert(!sem_init(&compile_started, 0, 0) && !sem_init(&compile_may_continue, 0, 0));
    kiln_executable *executable = compile_scaling(3, &(kiln_options){.progress = block_compile});
    install_check();
    pthread_t thread;
    void *result = NULL;
    cr_assert(!pthread_create(&thread, NULL, run_first_call, executable) &&
              !sem_wait(&compile_started));
    cr_expect(!check_scaled_output(executable, 3, 3) && kiln_last_status() == KILN_CANCELLED);
    cr_expect(!sem_post(&compile_may_continue) && !pthread_join(thread, &result) && result);
    cr_expect(check_scaled_output(executable, 3, 3));
    kiln_executable_destroy(executable);
}

Test(interrupt, ends_constant_folding) {
    kiln_program *p = create_test_program();
    kiln_var x = add_random_weights(p, KILN_SHAPE(1 << 20));
    for (int i = 0; i < 2000; i++) // Many seconds of work.
        x = kiln_primitive_sin(p, x);
    add_output(p, x);
    install_check();
    cr_expect(!kiln_compile(p, NULL) && kiln_last_status() == KILN_CANCELLED);
    cr_expect_eq(kiln_program_validate(p), KILN_OK);
}

Test(interrupt, the_time_between_calls_does_not_count) {
    kiln_executable *executable = compile_scaling(3, NULL);
    cr_assert(check_scaled_output(executable, 3, 3));
    install_check();
    for (int i = 0; i < 3; i++) {
        cr_expect(check_scaled_output(executable, 3, 3));
        usleep(2000 * INTERRUPT_INTERVAL_MILLISECONDS);
    }
    cr_expect_eq(check_count, 0);
    kiln_executable_destroy(executable);
}
