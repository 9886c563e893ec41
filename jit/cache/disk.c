#include "jit/cache/disk.h"

#include "base/text.h"
#include "digest.h"
#include "jit/cache/directory.h"
#include "jit/cache/precompiled.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

struct header {
    char compiler[sizeof KILN_COMPILER_DIGEST];
    uint64_t library_size, library_checksum;
};

_Static_assert(sizeof KILN_COMPILER_DIGEST % sizeof(uint64_t) == 0, "a header has no padding");

static struct header make_header(struct bytes library) {
    return (struct header){KILN_COMPILER_DIGEST, library.size,
                           XXH3_64bits(library.data, library.size)};
}

static const char *get_entry_path(const char *directory, struct bytes code) {
    XXH128_hash_t hash = compute_code_key(code);
    return scratch_format("%s/%016" PRIx64 "%016" PRIx64 ENTRY_SUFFIX, directory, hash.high64,
                          hash.low64);
}

static struct bytes extract_library(struct bytes entry, struct bytes code) {
    size_t start = sizeof(struct header) + code.size;
    if (entry.size <= start)
        return (struct bytes){0};
    const char *data = entry.data;
    struct bytes library = {data + start, entry.size - start};
    struct header expected = make_header(library);
    bool is_valid = memcmp(data, &expected, sizeof expected) == 0 &&
                    memcmp(data + sizeof expected, code.data, code.size) == 0;
    return is_valid ? library : (struct bytes){0};
}

struct bytes disk_cache_read(const char *directory, struct bytes code, struct arena *arena) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return (struct bytes){0};
    const char *path = get_entry_path(directory, code);
    struct bytes library = {0};
    if (access(path, R_OK) == 0) {
        struct stat status;
        struct bytes entry = file_read_with_status(arena, path, &status);
        library = is_trusted_by_cache(&status) ? extract_library(entry, code) : library;
        utimensat(AT_FDCWD, path, NULL, 0); // Updates the LRU timestamp.
    }
    error_scope_leave(&scope);
    return library;
}

void disk_cache_write(const char *directory, struct bytes code, struct bytes library) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return;
    struct header header = make_header(library);
    struct bytes parts[] = {{&header, sizeof header}, code, library};
    const char *path = get_entry_path(directory, code);
    file_commit(file_write_private(path, parts, COUNT_OF(parts)), path);
    error_scope_leave(&scope);
}
