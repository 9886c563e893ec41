#include "base/input_file.h"

#include "base/cancellation.h"
#include "base/clock.h"
#include "base/integer.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define XXH_STATIC_LINKING_ONLY // For the size of XXH3_state_t.
#include <xxhash.h>

static int64_t convert_to_nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

struct input_file *input_file_open(struct arena *arena, const char *path) {
    struct input_file *file = NEW(arena, struct input_file);
    file->path = arena_copy_string(arena, path);
    file->descriptor = file_open(arena, path, &file->status);
    file->verified_change_time = convert_to_nanoseconds(file->status.st_ctim);
    return file;
}

static _Noreturn void fail_as_modified(const struct input_file *file) {
    fail(KILN_IO,
         "%s has been modified since it was loaded: load it again, and replace a file that is in "
         "use by renaming another over it",
         quote_name(file->path));
}

static _Noreturn void fail_to_read(const struct input_file *file) {
    fail(KILN_IO, "cannot read %s: %s", quote_name(file->path), strerror(errno));
}

/// Timestamps come from the coarse clock, so a write in the same tick as the previous one may leave
/// them unchanged. Some file systems also round them down to one or two seconds.
static bool wait_until_timestamps_advance(const struct stat *status) {
    enum { MAX_WAIT_MILLISECONDS = 20 };
    int64_t rounding = status->st_ctim.tv_nsec ? 0 : 2000000000;
    for (int i = 0; i < MAX_WAIT_MILLISECONDS; i++) {
        if (get_clock_nanoseconds(CLOCK_REALTIME_COARSE) - rounding >
            convert_to_nanoseconds(status->st_ctim))
            return true;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return false;
}

static void read_unchecked(const struct input_file *file, size_t offset, size_t size,
                           void *destination) {
    for (size_t transferred = 0; transferred < size;) {
        ssize_t count = pread(file->descriptor, (char *)destination + transferred,
                              size - transferred, (off_t)(offset + transferred));
        if (count == 0)
            fail_as_modified(file);
        if (count < 0 && errno != EINTR)
            fail_to_read(file);
        transferred += count > 0 ? count : 0;
    }
}

uint64_t input_file_compute_checksum(const struct input_file *file, size_t offset, size_t size) {
    enum { CHUNK_BYTES = 128 << 10 };
    struct arena *arena = arena_create_child(get_scratch_arena());
    void *chunk = arena_allocate_data(arena, CHUNK_BYTES);
    XXH3_state_t state;
    XXH3_64bits_reset(&state);
    for (size_t position = 0; position < size; position += CHUNK_BYTES) {
        fail_if_interrupted();
        size_t chunk_size = min_i64((int64_t)(size - position), CHUNK_BYTES);
        read_unchecked(file, offset + position, chunk_size, chunk);
        XXH3_64bits_update(&state, chunk, chunk_size);
    }
    arena_clear(arena);
    return XXH3_64bits_digest(&state);
}

static struct stat get_status(const struct input_file *file) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0)
        fail_to_read(file);
    if (!is_same_file(&status, &file->status) || status.st_size != file->status.st_size)
        fail_as_modified(file);
    return status;
}

/// A writer can restore the modification time, as `cp -p` does, but not the status change time.
static int64_t get_change_time(const struct input_file *file) {
    return convert_to_nanoseconds(get_status(file).st_ctim);
}

bool input_file_prepare_to_keep(struct input_file *file) {
    struct rlimit limit = {RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    // open() returns the lowest free descriptor, so all below it are in use.
    if ((rlim_t)file->descriptor >= limit.rlim_cur / 4 ||
        !wait_until_timestamps_advance(&file->status))
        return false;
    file->checksum = input_file_compute_checksum(file, 0, file->status.st_size);
    file->has_checksum = true;
    return true;
}

/// The status has changed, perhaps only by a rename or a new mode. Fails unless the contents have
/// not.
static void verify_contents(struct input_file *file) {
    struct stat status = get_status(file);
    wait_until_timestamps_advance(&status);
    bool is_intact = file->has_checksum
                         ? input_file_compute_checksum(file, 0, status.st_size) == file->checksum
                         : convert_to_nanoseconds(status.st_mtim) ==
                               convert_to_nanoseconds(file->status.st_mtim);
    if (!is_intact)
        fail_as_modified(file);
    file->verified_change_time = convert_to_nanoseconds(status.st_ctim);
}

void input_file_read(struct input_file *file, size_t offset, size_t size, void *destination) {
    enum { MAX_ATTEMPTS = 4 };
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        int64_t verified_change_time = file->verified_change_time;
        read_unchecked(file, offset, size, destination);
        // A write updates the timestamps before the data, so this check must follow the read.
        if (get_change_time(file) == verified_change_time)
            return;
        verify_contents(file);
    }
    fail_as_modified(file);
}

static void unmap_file(void *state) {
    const struct bytes *mapping = state;
    if (mapping->data)
        munmap((void *)mapping->data, mapping->size);
}

const void *input_file_map(struct arena *arena, const struct input_file *file) {
    struct bytes *mapping = arena_defer(arena, unmap_file, sizeof *mapping);
    void *data = mmap(NULL, file->status.st_size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (data == MAP_FAILED)
        fail(errno == ENOMEM ? KILN_NO_MEMORY : KILN_IO, "cannot map %s: %s",
             quote_name(file->path), strerror(errno));
    *mapping = (struct bytes){data, file->status.st_size};
    return data;
}
