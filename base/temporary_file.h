// Replacing a file atomically, by writing a temporary file beside it and renaming that.
//
// It needs only libc, so that the command can compile it too. A failure sets errno.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/// A zeroed one has no file.
struct temporary_file {
    char path[PATH_MAX];
};

/// Creates an empty file beside `destination`, and returns a descriptor for writing it, or -1.
///
/// If `permissions_path` is not NULL and resolves to a regular file, the new file gets that file's
/// mode and ACL, and its owner and group where the process may set them. Otherwise it gets
/// `default_mode`, less the umask. Call temporary_file_discard afterwards, even on failure.
int temporary_file_open(struct temporary_file *file, const char *destination,
                        const char *permissions_path, mode_t default_mode);

/// Renames the file to `destination`. A symbolic link there is replaced, and its target is not.
bool temporary_file_commit(struct temporary_file *file, const char *destination);

/// Removes the file unless it has been committed. It is async-signal-safe.
void temporary_file_discard(struct temporary_file *file);

/// Whether `suffix` is what a temporary file's name adds to its destination's.
bool is_temporary_suffix(const char *suffix);
