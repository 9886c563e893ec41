#include "tests/support/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct block {
    struct block *next;
    alignas(max_align_t) char bytes[];
} *blocks;

void *test_allocate(size_t bytes) {
    struct block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        abort();
    block->next = blocks;
    blocks = block;
    return block->bytes;
}

void release_test_memory(void) {
    while (blocks) {
        struct block *block = blocks;
        blocks = block->next;
        free(block);
    }
}

char *test_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    char *copy = memcpy(test_allocate(length + 1), text, length);
    free(text);
    return copy;
}
