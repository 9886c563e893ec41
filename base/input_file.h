// An open file that is read long after it was opened, and whose modification is an error. Failures
// have status KILN_IO and name the path.
#pragma once

#include "base/file.h"

#include <stdint.h>

struct input_file {
    const char *path;
    int descriptor;
    struct stat status; ///< When it was opened.
    bool has_checksum;  ///< If not, a change is detected by the modification time.
    uint64_t checksum;
    /// A status change time, in nanoseconds, at which the contents were the original ones.
    _Atomic int64_t verified_change_time;
};

/// Opens the regular file `path` until `arena` is cleared.
struct input_file *input_file_open(struct arena *arena, const char *path);

/// Returns whether `file` may stay open: the process has descriptors to spare, and any later write
/// will change the file's timestamps. It may wait for one tick of their clock to ensure that. If
/// so, records the checksum of the contents.
bool input_file_prepare_to_keep(struct input_file *file);

/// Reads `size` bytes at `offset`. Fails if the contents have changed since the file was opened.
void input_file_read(struct input_file *file, size_t offset, size_t size, void *destination);

/// Returns the 64-bit XXH3 of the `size` bytes that are at `offset` now.
uint64_t input_file_compute_checksum(const struct input_file *file, size_t offset, size_t size);

/// Maps the whole file, which must not be empty, read-only until `arena` is cleared.
const void *input_file_map(struct arena *arena, const struct input_file *file);
