// Reading and writing whole files. Failures have status KILN_IO and name the path.
#pragma once

#include "base/arena.h"
#include "base/temporary_file.h"

#include <dirent.h>
#include <stdbool.h>
#include <sys/stat.h>

struct bytes {
    const void *data;
    size_t size;
};

/// Returns whether `text` contains `expected` at `offset`, which may be past the end.
bool bytes_match_at(struct bytes text, size_t offset, const char *expected);

/// Returns the concatenation of `parts`, aligned to DATA_ALIGNMENT.
struct bytes bytes_join(struct arena *arena, const struct bytes *parts, int part_count);

/// The two steps of bytes_join, for memory outside an arena. bytes_gather fails if interrupted.
size_t bytes_get_total_size(const struct bytes *parts, int part_count);
void bytes_gather(void *destination, const struct bytes *parts, int part_count);

/// Returns storage, initially -1, for a file descriptor that is closed with `arena`.
int *arena_create_file_descriptor(struct arena *arena);

/// Opens the regular file `path` for reading until `arena` is cleared, sets `*status`, and returns
/// the descriptor.
int file_open(struct arena *arena, const char *path, struct stat *status);

/// Reads the regular file `path` into `arena`, followed by a NUL that `size` excludes.
struct bytes file_read(struct arena *arena, const char *path);

/// Like file_read, and sets `*status` from the descriptor that was read.
struct bytes file_read_with_status(struct arena *arena, const char *path, struct stat *status);

/// Writes the parts to a temporary file beside `path` that only its owner can read. Unless it is
/// committed, it is removed when the innermost error scope ends.
struct temporary_file *file_write_private(const char *path, const struct bytes *parts,
                                          int part_count);

/// Like file_write_private, for a user's file, which is also synced to storage. If
/// `permissions_path` exists, it must be a regular file, and the new file gets its permissions.
struct temporary_file *file_write_replacement(const char *path, const char *permissions_path,
                                              const struct bytes *parts, int part_count);

/// Renames the temporary file to `path`.
void file_commit(struct temporary_file *file, const char *path);

/// Opens a directory stream that is closed with `arena`. On failure, returns NULL and sets errno.
DIR *directory_open(struct arena *arena, const char *path);

bool file_exists(const char *path);
bool is_same_file(const struct stat *a, const struct stat *b);

/// Returns the part of `path` after the last slash.
const char *path_get_file_name(const char *path);

/// Returns the path of `name` in the directory of `path`. Allocated in the scratch arena.
const char *path_replace_file_name(const char *path, const char *name);

/// Returns `path` with its extension, if any, replaced by `extension`. Allocated in the scratch
/// arena.
const char *path_replace_extension(const char *path, const char *extension);

/// Transfer exactly `size` bytes. They return false on an error, and at an early end of input.
bool read_all(int descriptor, void *data, size_t size);
bool write_all(int descriptor, const void *data, size_t size);

/// Writes `parts` to an empty file. Returns false if they exceed RLIMIT_FSIZE, where write() would
/// raise SIGXFSZ. Fails if interrupted.
bool write_new_file(int descriptor, const struct bytes *parts, int part_count);
