#include "runtime/growable_buffer.h"

#include "base/arena.h"
#include "kiln/base.h"

void growable_buffer_free(struct growable_buffer *buffer) {
    kiln_free(buffer->data);
    *buffer = (struct growable_buffer){0};
}

void growable_buffer_reserve(struct growable_buffer *buffer, int64_t bytes) {
    if (buffer->data && buffer->capacity >= (size_t)bytes)
        return;
    growable_buffer_free(buffer);
    *buffer = (struct growable_buffer){heap_allocate(bytes), bytes};
}
