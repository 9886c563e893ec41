#include "base/file.h"

#include "base/cancellation.h"
#include "base/integer.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/// The bytes to copy, read or write between two interrupt checks. A kernel cache entry is smaller.
enum { CHUNK_BYTES = 16 << 20 };

/// Returns the size of the chunk at `offset`, of at most `remaining` bytes. Checks for an interrupt
/// at each multiple of CHUNK_BYTES but 0.
static size_t begin_chunk(size_t offset, size_t remaining) {
    if (offset && offset % CHUNK_BYTES == 0)
        fail_if_interrupted();
    return min_i64((int64_t)remaining, CHUNK_BYTES - (int64_t)(offset % CHUNK_BYTES));
}

bool bytes_match_at(struct bytes text, size_t offset, const char *expected) {
    return offset < text.size && strlen(expected) <= text.size - offset &&
           memcmp((const char *)text.data + offset, expected, strlen(expected)) == 0;
}

size_t bytes_get_total_size(const struct bytes *parts, int part_count) {
    size_t size = 0;
    for (int i = 0; i < part_count; i++)
        size += parts[i].size;
    return size;
}

void bytes_gather(void *destination, const struct bytes *parts, int part_count) {
    size_t offset = 0;
    for (int i = 0; i < part_count; i++) {
        for (size_t transferred = 0, size; transferred < parts[i].size;
             transferred += size, offset += size) {
            size = begin_chunk(offset, parts[i].size - transferred);
            memcpy((char *)destination + offset, (const char *)parts[i].data + transferred, size);
        }
    }
}

struct bytes bytes_join(struct arena *arena, const struct bytes *parts, int part_count) {
    size_t size = bytes_get_total_size(parts, part_count);
    void *joined = arena_allocate_data(arena, size);
    bytes_gather(joined, parts, part_count);
    return (struct bytes){joined, size};
}

static void close_descriptor(void *descriptor) {
    if (*(int *)descriptor >= 0)
        close(*(int *)descriptor);
}

int *arena_create_file_descriptor(struct arena *arena) {
    int *descriptor = arena_defer(arena, close_descriptor, sizeof(int));
    *descriptor = -1;
    return descriptor;
}

bool read_all(int descriptor, void *data, size_t size) {
    for (size_t transferred = 0; transferred < size;) {
        ssize_t count = read(descriptor, (char *)data + transferred, size - transferred);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        transferred += count > 0 ? count : 0;
    }
    return true;
}

bool write_all(int descriptor, const void *data, size_t size) {
    for (size_t transferred = 0; transferred < size;) {
        ssize_t count = write(descriptor, (const char *)data + transferred, size - transferred);
        if (count < 0 && errno != EINTR)
            return false;
        transferred += count > 0 ? count : 0;
    }
    return true;
}

bool write_new_file(int descriptor, const struct bytes *parts, int part_count) {
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    errno = EFBIG;
    if (bytes_get_total_size(parts, part_count) > limit.rlim_cur)
        return false;
    size_t offset = 0;
    for (int i = 0; i < part_count; i++) {
        for (size_t transferred = 0, size; transferred < parts[i].size;
             transferred += size, offset += size) {
            size = begin_chunk(offset, parts[i].size - transferred);
            if (!write_all(descriptor, (const char *)parts[i].data + transferred, size))
                return false;
        }
    }
    return true;
}

static _Noreturn void fail_with_errno(const char *action, const char *path, int error) {
    fail(KILN_IO, "cannot %s %s: %s", action, quote_name(path), strerror(error));
}

int file_open(struct arena *arena, const char *path, struct stat *status) {
    int *descriptor = arena_create_file_descriptor(arena);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (*descriptor < 0 || fstat(*descriptor, status) != 0)
        fail_with_errno("read", path, errno);
    if (!S_ISREG(status->st_mode))
        fail(KILN_IO, "cannot read %s: it is not a regular file", quote_name(path));
    return *descriptor;
}

struct bytes file_read_with_status(struct arena *arena, const char *path, struct stat *status) {
    struct arena *file_arena = arena_create_child(get_scratch_arena());
    int descriptor = file_open(file_arena, path, status);
    char *data = arena_allocate_data(arena, status->st_size + 1);
    for (size_t offset = 0, size; offset < (size_t)status->st_size; offset += size) {
        size = begin_chunk(offset, status->st_size - offset);
        errno = EIO; // Reported if the file has been truncated.
        if (!read_all(descriptor, data + offset, size))
            fail_with_errno("read", path, errno);
    }
    arena_clear(file_arena);
    data[status->st_size] = '\0';
    return (struct bytes){data, status->st_size};
}

struct bytes file_read(struct arena *arena, const char *path) {
    return file_read_with_status(arena, path, &(struct stat){0});
}

static void discard_file(void *file) {
    temporary_file_discard(file);
}

static struct temporary_file *write_temporary_file(const char *path, const char *permissions_path,
                                                   const struct bytes *parts, int part_count) {
    bool is_private = !permissions_path;
    struct temporary_file *file = arena_defer(get_scratch_arena(), discard_file, sizeof *file);
    int *scoped_descriptor = arena_create_file_descriptor(get_scratch_arena());
    int descriptor = *scoped_descriptor =
        temporary_file_open(file, path, permissions_path, is_private ? 0600 : DEFFILEMODE);
    if (descriptor < 0)
        fail_with_errno("write", path, errno);
    bool is_written = write_new_file(descriptor, parts, part_count) &&
                      (is_private || fsync(descriptor) == 0 || errno == EINVAL);
    *scoped_descriptor = -1;
    if (close(descriptor) != 0 || !is_written)
        fail_with_errno("write", path, errno);
    return file;
}

struct temporary_file *file_write_private(const char *path, const struct bytes *parts,
                                          int part_count) {
    return write_temporary_file(path, NULL, parts, part_count);
}

struct temporary_file *file_write_replacement(const char *path, const char *permissions_path,
                                              const struct bytes *parts, int part_count) {
    struct stat status;
    if (stat(permissions_path, &status) == 0 && !S_ISREG(status.st_mode))
        fail(KILN_IO, "cannot write %s: it is not a regular file", quote_name(permissions_path));
    return write_temporary_file(path, permissions_path, parts, part_count);
}

void file_commit(struct temporary_file *file, const char *path) {
    if (!temporary_file_commit(file, path))
        fail_with_errno("write", path, errno);
}

static void close_directory(void *directory) {
    if (*(DIR **)directory)
        closedir(*(DIR **)directory);
}

DIR *directory_open(struct arena *arena, const char *path) {
    DIR **directory = arena_defer(arena, close_directory, sizeof(DIR *));
    return *directory = opendir(path);
}

bool file_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

const char *path_get_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_replace_file_name(const char *path, const char *name) {
    return scratch_format("%.*s%s", (int)(path_get_file_name(path) - path), path, name);
}

const char *path_replace_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.'), *slash = strrchr(path, '/');
    bool has_extension = dot && dot > (slash ? slash + 1 : path);
    return scratch_format("%.*s%s", (int)(has_extension ? (size_t)(dot - path) : strlen(path)),
                          path, extension);
}
