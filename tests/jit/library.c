// Loading a kernel: the names that profilers see, and the errors when a system call is denied.
#include "tests/support/scaling.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/// The line of /proc/self/maps that holds `text`, or NULL.
static const char *find_mapping(const char *text) {
    static char line[1024];
    FILE *file = fopen("/proc/self/maps", "r");
    cr_assert(file);
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, file))
        is_found = strstr(line, text);
    fclose(file);
    return is_found ? line : NULL;
}

static const char *get_perf_map_path(void) {
    return test_format("/tmp/perf-%d.map", getpid());
}

Test(library, a_mapping_is_named_by_its_ops_and_no_file_is_written) {
    unlink(get_perf_map_path());
    kiln_executable *executable = compile_scaling(3, NULL);
    cr_assert(check_scaled_output(executable, 3, 3));
    cr_expect(find_mapping("kiln: add + add"));
    cr_expect_neq(access(get_perf_map_path(), F_OK), 0);
    kiln_executable_destroy(executable);
    cr_expect_null(find_mapping("kiln: add + add"));
}

Test(library, perf_gets_a_map_of_anonymous_code) {
    unlink(get_perf_map_path());
    setenv("PERF_BUILDID_DIR", create_test_directory(), 1);
    kiln_executable *executable = compile_scaling(3, NULL);
    cr_assert(check_scaled_output(executable, 3, 3));
    char *entry = read_file(get_perf_map_path()).data;
    unlink(get_perf_map_path());
    uintmax_t address = strtoumax(entry, &entry, 16), size = strtoumax(entry, &entry, 16);
    cr_expect_gt(size, 0);
    cr_expect_str_eq(entry, " kiln: add + add\n");
    const char *mapping = find_mapping(test_format("%jx-", address));
    cr_expect(mapping && strstr(mapping, " r-xp ") && !strchr(mapping, '/'), "%s", mapping);
    kiln_executable_destroy(executable);
}

/// Makes memfd_create fail with EPERM for the rest of this test, as a sandbox may.
static void forbid_memfd_create(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_memfd_create, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        cr_skip_test("the system has no seccomp filters");
}

Test(library, a_forbidden_memfd_is_named_as_the_cause) {
    use_new_cache();
    cr_assert_eq(count_scaling_compilations(3), 1);
    forbid_memfd_create();
    for (int factor = 3; factor <= 4; factor++) { // From the cache, and then from the compiler.
        EXPECT_FAILURE(count_scaling_compilations(factor) < 0, "memfd_create failed",
                       "not permitted");
        cr_expect_null(strstr(kiln_last_error(), "KILN_COMPILER"), "%s", kiln_last_error());
    }
}
