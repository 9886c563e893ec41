// What buffers.c shares with arguments.c.
#pragma once

#include "native.h"

#include <stdbool.h>

/// Returns 0, or -1 with a TypeError if `count` is not `expected_count`.
int check_argument_count(Py_ssize_t count, Py_ssize_t expected_count);

/// The half-open range of addresses that a buffer's elements span.
struct address_range {
    Py_ssize_t begin, end;
};
struct address_range get_view_range(const Py_buffer *view);
