// An allocation that is reused until a request exceeds its capacity.
#pragma once

#include <stddef.h>
#include <stdint.h>

/// Zero-initialised, it is empty.
struct growable_buffer {
    char *data;
    size_t capacity;
};

/// Ensures a capacity of at least `bytes`. Growing discards the contents.
void growable_buffer_reserve(struct growable_buffer *buffer, int64_t bytes);
void growable_buffer_free(struct growable_buffer *buffer);
