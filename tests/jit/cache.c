// The memory and disk caches.
#include "target/host.h"
#include "tests/support/scaling.h"

#include <cjson/cJSON.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

Test(cache, first_call_compiles_one_kernel_for_all_sizes) {
    use_new_cache();
    kiln_executable *executable = compile_scaling(3, NULL);
    cr_expect_eq(kiln_executable_describe(executable).compiled, 0);
    cr_expect(check_scaled_output(executable, 3, 5) && check_scaled_output(executable, 3, 100000));
    cr_expect_eq(kiln_executable_describe(executable).compiled, 1);
    kiln_executable_destroy(executable);
}

Test(cache, a_second_process_compiles_nothing_and_needs_no_compiler) {
    use_new_cache();
    struct process_result first =
        SPAWN(get_build_path("kiln-demo"), get_source_path("examples/digits"));
    cr_assert(first.status == 0 && strstr(first.output, "compiling"), "%s%s", first.output,
              first.errors);
    setenv("KILN_COMPILER", "/no/such/compiler", 1);
    struct process_result second =
        SPAWN(get_build_path("kiln-demo"), get_source_path("examples/digits"));
    cr_expect(second.status == 0 && strstr(second.output, "Nothing was compiled"), "%s%s",
              second.output, second.errors);
    cr_expect(strstr(second.output, "8 of 8 match"));
}

Test(cache, loaded_code_is_shared_without_a_disk) {
    setenv("KILN_CACHE_DIR", "/proc/no/such/directory", 1);
    kiln_executable *first = compile_scaling(3, NULL);
    cr_expect(check_scaled_output(first, 3, 4) && kiln_executable_describe(first).compiled == 1);
    cr_expect_eq(count_scaling_compilations(3), 0);
    kiln_executable_destroy(first);
    cr_expect_eq(count_scaling_compilations(3), 1);
}

Test(cache, equal_layers_compile_once) {
    use_new_cache();
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(4, 16));
    kiln_var value = add_input_like(p, x);
    for (int layer = 0; layer < 5; layer++)
        value = kiln_relu(
            p, kiln_matmul(p, value,
                           add_tensor_constant(p, tensor_random(KILN_F32, KILN_SHAPE(16, 16))),
                           false, false, 1));
    add_output(p, value);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(!kiln_bind_input(context, "x0", &x) && !kiln_prepare(context));
    kiln_executable_info info = kiln_executable_describe(executable);
    // One kernel, and the microkernel that it calls.
    cr_expect(info.kernels == 5 && info.compiled == 2, "%d kernels, %d compiled", info.kernels,
              info.compiled);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

Test(cache, corrupt_and_mismatched_entries_are_rebuilt) {
    const char *path = NULL, *other = NULL;
    const char *other_directory = use_new_cache();
    count_scaling_compilations(5);
    const char *directory = use_new_cache();
    count_scaling_compilations(3);
    cr_assert(count_directory_entries(directory, &path) == 1 &&
              count_directory_entries(other_directory, &other) == 1);
    cr_expect_eq(count_scaling_compilations(3), 0);

    struct file_contents entry = read_file(path);
    write_file(path, entry.data, entry.size / 2);
    cr_expect_eq(count_scaling_compilations(3), 1);
    entry.data[entry.size - 2000] ^= 1;
    write_file(path, entry.data, entry.size);
    cr_expect_eq(count_scaling_compilations(3), 1);
    // As if two kernels had the same hash.
    entry = read_file(other);
    write_file(path, entry.data, entry.size);
    cr_expect_eq(count_scaling_compilations(3), 1);
}

Test(cache, directory_writable_by_others_is_not_used) {
    const char *directory = use_new_cache();
    count_scaling_compilations(3);
    cr_assert_eq(chmod(directory, 0777), 0);
    cr_expect_eq(count_scaling_compilations(3), 1);
}

Test(cache, eviction_enforces_size_limit_and_skips_unrelated_files) {
    const char *directory = use_new_cache(), *path = NULL;
    count_scaling_compilations(2);
    count_directory_entries(directory, &path);
    setenv("KILN_CACHE_MB", test_format("%f", 2.5 * (double)read_file(path).size / (1 << 20)), 1);
    write_file(test_format("%s/notes.txt", directory), "mine", 4);
    for (int factor = 3; factor < 7; factor++)
        count_scaling_compilations(factor);
    cr_expect_eq(count_directory_entries(directory, NULL), 3);
    cr_expect_eq(count_scaling_compilations(6), 0);
    cr_expect_str_eq(read_file(test_format("%s/notes.txt", directory)).data, "mine");
}

Test(cache, an_entry_that_others_can_write_is_rebuilt) {
    const char *directory = use_new_cache(), *path = NULL;
    count_scaling_compilations(3);
    cr_assert(count_directory_entries(directory, &path) == 1 && chmod(path, 0666) == 0);
    cr_expect_eq(count_scaling_compilations(3), 1);
    cr_expect_eq(count_scaling_compilations(3), 0);
    if (geteuid() != 0) // Only root can change a file's owner.
        return;
    cr_assert_eq(chown(path, 12345, 12345), 0);
    cr_expect_eq(count_scaling_compilations(3), 1);
    cr_assert_eq(chown(directory, 12345, 12345), 0);
    cr_expect_eq(count_scaling_compilations(3), 1);
}

Test(cache, an_entry_for_another_processor_or_compiler_is_rebuilt) {
    const char *foreign_path = NULL, *native_path = NULL, *directory = use_new_cache();
    cr_assert(count_scaling_compilations(3) == 1 &&
              count_directory_entries(directory, &foreign_path) == 1);
    struct file_contents entry = read_file(foreign_path);
    entry.data[0] ^= 1; // It starts with the compiler's digest.
    write_file(foreign_path, entry.data, entry.size);
    cr_expect_eq(count_scaling_compilations(3), 1);
    if (!host_get_features())
        return;
    setenv("KILN_ISA", "portable", 1);
    cr_expect_eq(count_scaling_compilations(3), 1);
    directory = use_new_cache();
    cr_assert(count_scaling_compilations(3) == 1 &&
              count_directory_entries(directory, &native_path) == 1 &&
              rename(foreign_path, native_path) == 0);
    cr_expect_eq(count_scaling_compilations(3), 1);
}

Test(cache, fifo_or_directory_at_entry_path_is_ignored) {
    const char *directory = use_new_cache(), *path = NULL;
    cr_assert(count_scaling_compilations(3) == 1 && count_directory_entries(directory, &path) == 1);
    cr_assert(unlink(path) == 0 && mkfifo(path, 0600) == 0);
    cr_expect_eq(count_scaling_compilations(3), 1);
    cr_assert(unlink(path) == 0 && mkdir(path, 0700) == 0);
    cr_expect_eq(count_scaling_compilations(3), 1);
    cr_expect_eq(count_directory_entries(directory, NULL), 1);
}

Test(cache, eviction_does_not_affect_loaded_kernels) {
    const char *directory = use_new_cache();
    kiln_executable *executable = compile_scaling(3, NULL);
    cr_assert(check_scaled_output(executable, 3, 9));
    setenv("KILN_CACHE_MB", "0", 1);
    cr_assert_eq(SPAWN(get_build_path("kiln-example")).status, 0);
    cr_expect_eq(count_directory_entries(directory, NULL), 0);
    cr_expect(check_scaled_output(executable, 3, 1000));
    kiln_executable_destroy(executable);
}

enum { FACTOR_COUNT = 12 };

static pid_t fork_cache_writer(int first) {
    pid_t child = fork();
    for (int i = 0; child == 0 && i < FACTOR_COUNT; i++)
        if (count_scaling_compilations(2 + (first + i) % FACTOR_COUNT) < 0)
            _exit(1);
    if (child == 0)
        _exit(0);
    return child;
}

Test(cache, concurrent_writers_survive_killed_processes) {
    const char *directory = use_new_cache(), *temporary_directory = create_test_directory();
    setenv("TMPDIR", temporary_directory, 1);
    pid_t children[8];
    for (int i = 0; i < 8; i++)
        cr_assert_gt(children[i] = fork_cache_writer(i / 2), 0);
    for (int i = 0; i < 8; i += 2) {
        for (int attempt = 0; attempt < 60000 && count_directory_entries(directory, NULL) < i;
             attempt++)
            usleep(1000);
        kill(children[i], SIGKILL);
    }
    for (int i = 0, status = 0; i < 8; i++)
        cr_expect(waitpid(children[i], &status, 0) > 0 && (i % 2 == 0 || status == 0));
    for (int i = 0; i < FACTOR_COUNT; i++)
        cr_expect_eq(count_scaling_compilations(2 + i), 0);
}

/// Runs the demo twice, in a mount namespace where the cache directory is a tmpfs with `options`.
static void expect_results_on_mount(const char *options, const char *setup_command,
                                    bool is_cached) {
    const char *script =
        test_format("mount -t tmpfs -o mode=700,%s none $0 && cd $0 && "
                    "export KILN_CACHE_DIR=$0 && %s; \"$1\" \"$2\" && \"$1\" \"$2\"",
                    options, setup_command);
    struct process_result result =
        SPAWN("unshare", "--map-root-user", "--mount", "sh", "-c", script, create_test_directory(),
              get_build_path("kiln-demo"), get_source_path("examples/digits"));
    if (strstr(result.errors, "unshare:") || strstr(result.errors, "mount:"))
        cr_skip_test("the system allows no private mounts");
    cr_expect(result.status == 0 && strstr(result.output, "8 of 8 match"), "%s: %s", options,
              result.errors);
    cr_expect_eq(strstr(result.output, "Nothing was compiled") != NULL, is_cached, "%s", options);
}

Test(cache, read_only_full_or_noexec_directory_still_gives_results) {
    expect_results_on_mount("ro", "true", false);
    expect_results_on_mount("size=16k", "cat /dev/zero >filler", false);
    expect_results_on_mount("noexec", "export TMPDIR=$0", true);
}

Test(cache, no_home_is_needed) {
    struct process_result result = SPAWN("env", "-u", "HOME", "-u", "KILN_CACHE_DIR", "-u",
                                         "XDG_CACHE_HOME", get_build_path("kiln-example"));
    cr_expect(result.status == 0 && strstr(result.output, "0.622"), "%s", result.errors);
}

Test(cache, cache_command_reports_usage_and_clears_only_cache_files) {
    const char *directory = use_new_cache(), *entry = NULL;
    cr_assert(count_scaling_compilations(3) == 1 &&
              count_directory_entries(directory, &entry) == 1);
    write_file(test_format("%s.0123abcd", entry), "partial", 7);
    write_file(test_format("%s.backup", entry), "mine", 4);
    write_file(test_format("%s/my.kernel", directory), "mine", 4);
    cJSON *json = cJSON_Parse(SPAWN(get_build_path("kiln"), "cache", "--json").output);
    cr_expect_str_eq(cJSON_GetStringValue(cJSON_GetObjectItem(json, "folder")), directory);
    cr_expect_eq(cJSON_GetNumberValue(cJSON_GetObjectItem(json, "bytes")),
                 read_file(entry).size + 7);
    cJSON_Delete(json);
    cr_expect(strstr(SPAWN(get_build_path("kiln"), "cache", "--clear").output, "kernels  0"));
    cr_expect(count_directory_entries(directory, NULL) == 2 && access(entry, F_OK) != 0);
    cr_assert_eq(chmod(directory, 0777), 0);
    cr_expect(strstr(SPAWN(get_build_path("kiln"), "cache").output, "another user can write"));
}
