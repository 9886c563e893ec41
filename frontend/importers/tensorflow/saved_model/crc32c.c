#include "frontend/importers/tensorflow/saved_model/crc32c.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/integer.h"

#include <isa-l/crc.h>

enum { CHUNK_BYTES = 256 << 10 };

static uint32_t mask_checksum(uint32_t checksum) {
    return (checksum >> 15 | checksum << 17) + 0xa282ead8;
}

bool crc32c_matches(struct blob_range range, uint32_t stored) {
    struct arena *arena = arena_create_child(get_scratch_arena());
    void *buffer = arena_allocate_data(arena, min_i64((int64_t)range.size, CHUNK_BYTES));
    uint32_t state = UINT32_MAX;
    for (size_t offset = 0; offset < range.size; offset += CHUNK_BYTES) {
        fail_if_interrupted();
        int size = (int)min_i64((int64_t)(range.size - offset), CHUNK_BYTES);
        blob_read(blob_slice(range, offset, size), buffer);
        state = crc32_iscsi(buffer, size, state);
    }
    arena_clear(arena);
    return mask_checksum(~state) == stored;
}
