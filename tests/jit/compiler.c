// Failures of the compiler process, and unusual host processes.
#include "base/error.h"
#include "jit/cache/processes.h"
#include "target/target.h"
#include "tests/support/resources.h"
#include "tests/support/scaling.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *temporary_directory;
static int initial_descriptor_count;

static void set_up_isolation(void) {
    use_new_cache();
    setenv("TMPDIR", temporary_directory = create_test_directory(), 1);
    initial_descriptor_count = count_open_descriptors();
}

TestSuite(compiler, .init = set_up_isolation);

static void expect_no_leaks(void) {
    cr_expect_eq(count_directory_entries(temporary_directory, NULL), 0);
    cr_expect_eq(count_open_descriptors(), initial_descriptor_count);
    cr_expect_not(has_children());
}

static void use_compiler_script(const char *commands) {
    const char *path = test_format("%s/compiler", create_test_directory()),
               *script = test_format("#!/bin/sh\n%s\n", commands);
    write_file(path, script, strlen(script));
    cr_assert_eq(chmod(path, 0700), 0);
    setenv("KILN_COMPILER", path, 1);
}

Test(compiler, missing_compiler_error_names_its_path) {
    setenv("KILN_COMPILER", "/no/such/compiler", 1);
    EXPECT_FAILURE(count_scaling_compilations(3) < 0, "/no/such/compiler", "KILN_COMPILER");
    expect_no_leaks();
}

Test(compiler, missing_assembler_error_names_binutils) {
    setenv("PATH", "/no/such/directory", 1);
    EXPECT_FAILURE(count_scaling_compilations(3) < 0 && kiln_last_status() == KILN_COMPILER,
                   "binutils");
    expect_no_leaks();
}

Test(compiler, crash_or_invalid_reply_can_be_retried) {
    kiln_executable *executable = compile_scaling(3, NULL);
    use_compiler_script("touch $TMPDIR/half; echo crash log; kill -SEGV $$");
    EXPECT_FAILURE(!check_scaled_output(executable, 3, 3), "exited unexpectedly", "crash log");
    use_compiler_script("yes >&0");
    EXPECT_FAILURE(!check_scaled_output(executable, 3, 3), "invalid reply");
    unsetenv("KILN_COMPILER");
    cr_expect(check_scaled_output(executable, 3, 3));
    kiln_executable_destroy(executable);
    expect_no_leaks();
}

static void ignore_signal(int number) {
    (void)number;
}

Test(compiler, timeout_expires_despite_host_signals) {
    setenv("KILN_COMPILER_SECONDS", "0.3", 1);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    const char *scripts[] = {"sleep 1000", "printf half >&0; sleep 1000"};
    for (int i = 0; i < 2; i++) {
        use_compiler_script(scripts[i]);
        EXPECT_FAILURE(count_scaling_compilations(3) < 0, "timed out after 0.3 seconds",
                       "KILN_COMPILER_SECONDS");
    }
    unsetenv("KILN_COMPILER");
    unsetenv("KILN_COMPILER_SECONDS");
    cr_expect_eq(count_scaling_compilations(3), 1);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    expect_no_leaks();
}

Test(compiler, host_descriptors_are_not_inherited) {
    int descriptor = fcntl(STDERR_FILENO, F_DUPFD, 77);
    use_compiler_script(test_format("test -e /proc/self/fd/%d || exec %s $1", descriptor,
                                    get_build_path("kiln-compiler")));
    cr_expect_eq(count_scaling_compilations(3), 1, "%s", kiln_last_error());
}

Test(compiler, host_may_ignore_sigchld) {
    signal(SIGCHLD, SIG_IGN);
    cr_expect_eq(count_scaling_compilations(3), 1, "%s", kiln_last_error());
    expect_no_leaks();
}

static bool compile_without_standard_streams(void *unused) {
    (void)unused;
    return close_range(STDIN_FILENO, STDERR_FILENO, 0) == 0 && count_scaling_compilations(3) == 1;
}

Test(compiler, a_host_may_have_closed_its_standard_streams) {
    cr_expect(run_check_in_child(compile_without_standard_streams, NULL));
}

static bool compile_one_kernel(void *unused) {
    (void)unused;
    return count_scaling_compilations(3) == 1;
}

Test(compiler, temporary_directory_is_removed_if_host_is_killed) {
    use_compiler_script(
        test_format("kill -KILL $PPID; exec %s $1", get_build_path("kiln-compiler")));
    cr_assert_not(run_check_in_child(compile_one_kernel, NULL));
    for (int attempt = 0; attempt < 6000 && count_directory_entries(temporary_directory, NULL);
         attempt++)
        usleep(10000);
    expect_no_leaks();
}

/// Returns whether the compiler accepts a kernel that applies `op` to two constants of `type`.
static bool try_compile_op(enum isa isa, enum ir_op op, struct ir_type type) {
    struct ir_instruction code[] = {
        {IR_HEADER, .immediate = isa}, {IR_CONSTANT, type}, {op, type, {1, 1}}};
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return false;
    compile_jobs(&(struct compile_job){{code, sizeof code}}, 1, MESSAGE_ASSEMBLY, 1, NULL, NULL);
    error_scope_leave(&scope);
    return true;
}

Test(compiler, op_without_template_or_generic_form_is_an_error) {
    static const struct {
        enum ir_op op;
        const char *name;
    } ops[] = {{IR_ROUND, "round"},         {IR_SCALE, "scale"},
               {IR_NARROW, "narrow"},       {IR_DOT, "dot"},
               {IR_PERMUTE, "permute"},     {IR_TILES_BEGIN, "tiles_begin"},
               {IR_TILES_END, "tiles_end"}, {IR_TILE_ZERO, "tile_zero"},
               {IR_TILE_LOAD, "tile_load"}, {IR_TILE_STORE, "tile_store"},
               {IR_TILE_DOT, "tile_dot"}};
    struct ir_type vector = {KILN_F32, 4};
    cr_expect(try_compile_op(ISA_PORTABLE, IR_ADD, vector), "%s", kiln_last_error());
    for (int i = 0; i < COUNT_OF(ops); i++)
        EXPECT_FAILURE(!try_compile_op(ISA_PORTABLE, ops[i].op, vector), "target portable",
                       test_format("no instruction for IR op %s", ops[i].name));
    EXPECT_FAILURE(!try_compile_op(ISA_AVX2, IR_SCALE, vector), "target avx2", "scale", "f32x4");
    EXPECT_FAILURE(!try_compile_op(ISA_AVX2, IR_TILE_ZERO, vector), "target avx2", "tile_zero");
    // Templates apply only to vectors that fit in one register.
    EXPECT_FAILURE(!try_compile_op(ISA_AVX512, IR_SCALE, (struct ir_type){KILN_F32, 1}), "f32x1");
    EXPECT_FAILURE(!try_compile_op(ISA_AVX512, IR_SCALE, (struct ir_type){KILN_F32, 32}), "f32x32");
    EXPECT_FAILURE(!try_compile_op(ISA_COUNT, IR_ADD, vector), "ISA", "out of range");
    expect_no_leaks();
}
