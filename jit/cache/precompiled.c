#include "jit/cache/precompiled.h"

#include "base/error.h"
#include "digest.h"

#include <string.h>

/// Followed by the library.
struct entry_header {
    XXH128_hash_t key;
    uint64_t library_size, library_checksum;
};

XXH128_hash_t compute_code_key(struct bytes code) {
    uint64_t seed = XXH3_64bits(KILN_COMPILER_DIGEST, sizeof KILN_COMPILER_DIGEST);
    return XXH3_128bits_withSeed(code.data, code.size, seed);
}

struct bytes precompiled_encode_entry(struct bytes code, struct bytes library) {
    struct entry_header header = {compute_code_key(code), library.size,
                                  XXH3_64bits(library.data, library.size)};
    return bytes_join(get_scratch_arena(), (struct bytes[]){{&header, sizeof header}, library}, 2);
}

struct bytes precompiled_find(struct bytes file, struct bytes code) {
    XXH128_hash_t key = compute_code_key(code);
    struct entry_header header;
    for (size_t offset = 0; file.size - offset >= sizeof header; offset += header.library_size) {
        memcpy(&header, (const char *)file.data + offset, sizeof header);
        offset += sizeof header;
        if (header.library_size > file.size - offset)
            break;
        struct bytes library = {(const char *)file.data + offset, header.library_size};
        if (XXH128_isEqual(header.key, key) &&
            XXH3_64bits(library.data, library.size) == header.library_checksum)
            return library;
    }
    return (struct bytes){0};
}
