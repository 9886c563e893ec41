// Which files a save replaces, with which permissions, and what an interrupted one leaves.
#include "tests/support/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

static void enter_new_directory(void) {
    cr_assert_eq(chdir(create_test_directory()), 0);
    umask(022);
}

TestSuite(saved_files, .init = enter_new_directory);

enum { NO_WEIGHTS = -1, CANNOT_LOAD = -2 };

/// A program whose output is a constant of `value`, which needs a weights file unless NO_WEIGHTS.
static kiln_program *create_program(int value) {
    kiln_program *p = create_test_program();
    add_output(p, add_tensor_constant(p, F32(KILN_SHAPE(value == NO_WEIGHTS ? 1 : 300), value)));
    return p;
}

static void save_value(const char *path, int value) {
    cr_assert_eq(kiln_save(create_program(value), path), KILN_OK, "%s", kiln_last_error());
}

static int load_value(const char *path) {
    kiln_program *p = kiln_load(path);
    kiln_tensor constant;
    bool loaded = kiln_var_constant(p, kiln_output_at(p, 0).value, &constant);
    int value = loaded ? (int)tensor_get(constant, 0) : CANNOT_LOAD;
    kiln_program_destroy(p);
    return value;
}

static int count_files(void) {
    return count_directory_entries(".", NULL);
}

static void copy_file(const char *source, const char *destination) {
    struct file_contents contents = read_file(source);
    write_file(destination, contents.data, contents.size);
}

static mode_t get_mode(const char *path) {
    struct stat status;
    cr_assert_eq(stat(path, &status), 0, "%s does not exist", path);
    return status.st_mode & ACCESSPERMS;
}

/// STEM.CHECKSUM.weights for a graph whose stem is "model".
static const char *get_checksum_path(const char *graph_path) {
    static const char key[] = "\"weights_checksum\": \"";
    return test_format("model.%.16s.weights",
                       strstr(read_file(graph_path).data, key) + strlen(key));
}

// ---- Ownership

Test(saved_files, saving_again_leaves_only_the_usual_files) {
    const int values[] = {1, 2, 2, NO_WEIGHTS, 3};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        save_value("model.json", values[i]);
        cr_expect_eq(load_value("model.json"), values[i]);
        cr_expect_eq(count_files(), values[i] == NO_WEIGHTS ? 1 : 2);
        cr_expect_eq(access("model.weights", F_OK) == 0, values[i] != NO_WEIGHTS);
    }
}

Test(saved_files, programs_of_one_stem_keep_their_weights) {
    static const char *const paths[] = {"model.v1", "model.v2", "model", "model.json"};
    int values[4];
    for (int i = 0; i < 4; i++)
        save_value(paths[i], values[i] = i);
    for (int step = 0; step < 100; step++) { // Few values, so that programs often share weights.
        int index = random_below(4);
        save_value(paths[index], values[index] = NO_WEIGHTS + random_below(4));
        for (int i = 0; i < 4; i++)
            cr_assert_eq(load_value(paths[i]), values[i], "%s at step %d", paths[i], step);
    }
    for (int i = 0; i < 4; i++)
        save_value(paths[i], NO_WEIGHTS);
    unlink("model.weights"); // Once a copy had taken precedence, it was no longer any program's.
    cr_expect_eq(count_files(), 4);
}

Test(saved_files, an_unrelated_file_of_the_default_name_is_kept) {
    write_file("yolo.weights", "darknet", 7);
    cr_assert(mkdir("directory.weights", 0700) == 0 && symlink("absent", "link.weights") == 0);
    const int values[] = {1, 2, NO_WEIGHTS};
    static const char *const paths[] = {"yolo.json", "directory.json", "link.json"};
    for (int i = 0; i < 9; i++) {
        save_value(paths[i % 3], values[i / 3]);
        cr_expect_eq(load_value(paths[i % 3]), values[i / 3]);
    }
    char target[8];
    cr_expect_str_eq(read_file("yolo.weights").data, "darknet");
    cr_expect_eq(readlink("link.weights", target, sizeof target), 6);
    cr_expect_eq(count_files(), 6);
}

Test(saved_files, a_copied_or_renamed_graph_keeps_its_weights) {
    save_value("model.json", 1);
    copy_file("model.json", "model.backup");
    save_value("model.json", 2);
    cr_expect(load_value("model.backup") == 1 && load_value("model.json") == 2);

    write_file("yolo.weights", "darknet", 7);
    copy_file("model.backup", "yolo.json");
    save_value("yolo.json", 3);
    cr_expect_str_eq(read_file("yolo.weights").data, "darknet");

    save_value("first.json", 4);
    cr_assert_eq(rename("first.json", "second.json"), 0);
    save_value("first.json", 5);
    cr_assert_eq(rename("first.weights", "second.weights"), 0);
    cr_expect(load_value("second.json") == 4 && load_value("first.json") == 5);
}

Test(saved_files, a_graph_with_no_checksum_keeps_its_weights) {
    save_value("model.json", 1);
    char *text = read_file("model.json").data;
    memcpy(strstr(text, ",\n  \"weights_checksum\""), "}", 2);
    write_file("model.edited", text, strlen(text));
    save_value("model.json", 2);
    cr_expect(load_value("model.edited") == 1 && load_value("model.json") == 2);
}

Test(saved_files, a_symbolic_link_is_replaced_and_its_target_is_kept) {
    save_value("v1.json", 1);
    cr_assert(symlink("v1.json", "latest.json") == 0 &&
              symlink("v1.weights", "latest.weights") == 0);
    save_value("v1.json", 2);
    cr_expect_eq(load_value("latest.json"), 2);
    save_value("latest.json", 3);
    cr_expect(load_value("v1.json") == 2 && load_value("latest.json") == 3 && count_files() == 4);

    copy_file("v1.json", "other.json");
    cr_assert_eq(symlink("v1.weights", "other.weights"), 0);
    save_value("v1.json", 4);
    cr_expect(load_value("other.json") == 2 && load_value("v1.json") == 4);
}

// ---- Interruption. The linker routes the calls that change a directory through these functions.

static int calls_until_fault = -1;
static bool fault_exits;

static bool inject_fault(void) {
    if (calls_until_fault-- != 0)
        return false;
    if (fault_exits)
        _exit(1);
    errno = EIO;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
int __real_rename(const char *source, const char *destination);
int __real_unlink(const char *path);

int __wrap_rename(const char *source, const char *destination) {
    return inject_fault() ? -1 : __real_rename(source, destination);
}

int __wrap_unlink(const char *path) {
    int result = inject_fault() ? -1 : __real_unlink(path);
    return inject_fault() ? -1 : result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

enum { MAX_CALLS = 5 };

static bool save_with_fault(void *call_index) {
    calls_until_fault = *(int *)call_index;
    return kiln_save(create_program(2), "model.json") == KILN_OK;
}

Test(saved_files, a_failed_save_leaves_the_previous_program) {
    int failure_count = 0;
    for (int call_index = 0; call_index < MAX_CALLS; call_index++) {
        enter_new_directory();
        save_value("model.json", 1);
        bool saved = run_check_in_child(save_with_fault, &call_index);
        cr_expect_eq(load_value("model.json"), saved ? 2 : 1, "fault at call %d", call_index);
        cr_expect(saved || count_files() == 2);
        failure_count += !saved;
    }
    cr_expect_eq(failure_count, 2);
}

Test(saved_files, a_crash_leaves_the_previous_program_or_the_new_one) {
    const int expected[MAX_CALLS] = {1, 1, 2, 2, 2};
    fault_exits = true;
    for (int call_index = 0; call_index < MAX_CALLS; call_index++) {
        enter_new_directory();
        save_value("model.json", 1);
        cr_expect_eq(run_check_in_child(save_with_fault, &call_index), call_index == MAX_CALLS - 1);
        cr_expect_eq(load_value("model.json"), expected[call_index], "exit at call %d", call_index);
        save_value("model.json", 3);
        cr_expect_eq(load_value("model.json"), 3);
    }
}

// ---- Permissions

Test(saved_files, replaced_files_keep_their_permissions) {
    save_value("model.json", 1);
    cr_expect(get_mode("model.json") == 0644 && get_mode("model.weights") == 0644);
    cr_assert(chmod("model.json", 0664) == 0 && chmod("model.weights", 0400) == 0);
    save_value("model.json", 2);
    cr_expect(get_mode("model.json") == 0664 && get_mode("model.weights") == 0400);

    write_file("model.kiln", "", 0);
    cr_assert_eq(chmod("model.kiln", 0640), 0);
    cr_assert_eq(kiln_save_bundle(create_program(1), NULL, NULL, "model.kiln"), KILN_OK);
    cr_expect_eq(get_mode("model.kiln"), 0640);

    write_file("y0.npy", "", 0);
    cr_assert_eq(chmod("y0.npy", 0600), 0);
    cr_assert_eq(SPAWN(get_build_path("kiln"), "run", "model.json", "--output-dir", ".").status, 0);
    cr_expect(get_mode("y0.npy") == 0600 && tensor_get(tensor_from_file("y0.npy"), 0) == 2);
}

Test(saved_files, new_weights_are_as_private_as_their_program) {
    save_value("model.json", NO_WEIGHTS);
    cr_assert_eq(chmod("model.json", 0600), 0);
    save_value("model.json", 1);
    cr_expect(get_mode("model.json") == 0600 && get_mode("model.weights") == 0600);

    copy_file("model.json", "model.backup");
    cr_assert_eq(chmod("model.weights", 0644), 0);
    save_value("model.json", 2);
    cr_expect_eq(get_mode(get_checksum_path("model.json")), 0600);
}

Test(saved_files, a_replaced_file_keeps_its_owner_and_acl) {
    static const char name[] = "system.posix_acl_access";
    // Linux's encoding of user::rw-, user:1234:r--, group::---, mask::r--, other::---.
    static const uint16_t acl[] = {2,      0,      1,    6, 0xffff, 0xffff, 2,    4,
                                   1234,   0,      4,    0, 0xffff, 0xffff, 0x10, 4,
                                   0xffff, 0xffff, 0x20, 0, 0xffff, 0xffff};
    struct stat before, after;
    save_value("model.json", 1);
    // Each needs a privilege or a file system that the tests may not have.
    bool has_acl = setxattr("model.json", name, acl, sizeof acl, 0) == 0;
    cr_assert((chown("model.json", 1234, 1234) == 0 || errno == EPERM || errno == EINVAL) &&
              stat("model.json", &before) == 0);
    save_value("model.json", 2);
    cr_assert_eq(stat("model.json", &after), 0);
    cr_expect(after.st_uid == before.st_uid && after.st_gid == before.st_gid &&
              after.st_mode == before.st_mode);
    cr_expect_eq(getxattr("model.json", name, NULL, 0), has_acl ? (ssize_t)sizeof acl : -1);
}
