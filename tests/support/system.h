// Files and processes for tests.
#pragma once

#include "tests/support/run.h"

/// Creates an empty directory, which is removed when the test's process ends.
const char *create_test_directory(void);

/// Sets KILN_CACHE_DIR to such a directory, and returns it.
const char *use_new_cache(void);

/// Returns the number of files in `directory`. Stores the first one's path in `first`, unless NULL.
int count_directory_entries(const char *directory, const char **first);

/// Return a path in the repository, and a path in the build directory.
const char *get_source_path(const char *relative);
const char *get_build_path(const char *name);

struct file_contents {
    char *data; ///< Followed by a zero byte.
    size_t size;
};

/// The bytes of a string literal, which may hold zeros, and those of any other string.
#define LITERAL(text) ((struct file_contents){"" text, sizeof(text) - 1})
struct file_contents make_text_contents(const char *text);

struct file_contents read_file(const char *path);
void write_file(const char *path, const void *data, size_t size);

/// Writes the file `name` in `directory`, and returns its path.
const char *write_file_in(const char *directory, const char *name, struct file_contents contents);

/// The text with the first occurrence of `old`, which must occur, replaced.
char *replace_first(const char *text, const char *old, const char *replacement);

struct process_result {
    int status;
    const char *output, *errors;
};

/// Runs a program and waits for it.
#define SPAWN(...) spawn_and_wait((const char *[]){__VA_ARGS__, NULL})
struct process_result spawn_and_wait(const char *const *arguments);

/// Calls `check` in a forked child, which is killed on a timeout. Returns whether it returned true.
bool run_check_in_child(bool (*check)(void *state), void *state);
