#include "tests/support/system.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char root_directory[] = "/tmp/kiln-test-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_root(void) {
    nftw(root_directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *create_test_directory(void) {
    if (strstr(root_directory, "XXXXXX"))
        cr_assert(mkdtemp(root_directory) && atexit(remove_root) == 0);
    return mkdtemp(test_format("%s/XXXXXX", root_directory));
}

const char *use_new_cache(void) {
    const char *directory = create_test_directory();
    setenv("KILN_CACHE_DIR", directory, 1);
    return directory;
}

int count_directory_entries(const char *directory, const char **first) {
    glob_t found = {0};
    glob(test_format("%s/*", directory), 0, NULL, &found);
    int count = (int)found.gl_pathc;
    if (first && count)
        *first = test_format("%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

const char *get_source_path(const char *relative) {
    return test_format("%s/%s", KILN_SOURCE_DIR, relative);
}

const char *get_build_path(const char *name) {
    return test_format("%s/%s", KILN_BUILD_DIR, name);
}

struct file_contents make_text_contents(const char *text) {
    return (struct file_contents){(char *)text, strlen(text)};
}

struct file_contents read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    cr_assert(file && fseek(file, 0, SEEK_END) == 0, "cannot open %s", path);
    struct file_contents contents = {.size = ftell(file)};
    contents.data = test_allocate(contents.size + 1);
    cr_assert(fseek(file, 0, SEEK_SET) == 0 &&
              fread(contents.data, 1, contents.size, file) == contents.size);
    fclose(file);
    return contents;
}

void write_file(const char *path, const void *data, size_t size) {
    FILE *file = fopen(path, "wb");
    cr_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "cannot write %s",
              path);
}

const char *write_file_in(const char *directory, const char *name, struct file_contents contents) {
    const char *path = test_format("%s/%s", directory, name);
    write_file(path, contents.data, contents.size);
    return path;
}

char *replace_first(const char *text, const char *old, const char *replacement) {
    const char *found = strstr(text, old);
    cr_assert(found, "there is no %s to replace", old);
    return test_format("%.*s%s%s", (int)(found - text), text, replacement, found + strlen(old));
}

struct process_result spawn_and_wait(const char *const *arguments) {
    const char *directory = create_test_directory();
    const char *output = test_format("%s/out", directory);
    const char *errors = test_format("%s/err", directory);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output, O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors, O_WRONLY | O_CREAT, 0600);
    pid_t child = 0;
    int status = 0;
    cr_assert_eq(
        posix_spawnp(&child, arguments[0], &actions, NULL, (char *const *)arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    cr_assert(waitpid(child, &status, 0) == child);
    cr_assert(WIFEXITED(status), "%s was killed: %s", arguments[0], read_file(errors).data);
    return (struct process_result){WEXITSTATUS(status), read_file(output).data,
                                   read_file(errors).data};
}

bool run_check_in_child(bool (*check)(void *state), void *state) {
    enum { TIMEOUT_SECONDS = 120 };
    pid_t child = fork();
    if (child == 0) {
        alarm(TIMEOUT_SECONDS);
        _exit(!check(state));
    }
    int status = 1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}
