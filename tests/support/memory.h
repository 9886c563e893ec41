// Memory that a test never has to free.
#pragma once

#include <stddef.h>

/// Zeroed memory, and text, that last until the process ends or `release_test_memory` is called.
void *test_allocate(size_t bytes);
char *test_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
void release_test_memory(void);
