// String building in an arena, name quoting, and number formatting and parsing.
#pragma once

#include "base/arena.h"
#include "base/error.h"

#define HEXADECIMAL_DIGITS "0123456789abcdef"

struct text {
    struct arena *arena;
    char *chars; ///< Always NUL-terminated.
    size_t length, capacity;
};

struct text text_create(struct arena *arena);
void text_append(struct text *text, const char *format, ...) PRINTF_LIKE(2);

/// Returns a copy of `string` that the library's caller frees with kiln_free.
char *string_export(const char *string);

/// Like sprintf, with the result allocated in the scratch arena.
char *scratch_format(const char *format, ...) PRINTF_LIKE(1);

/// Returns the untrusted `name` as a double-quoted JSON string, with the escapes of kiln_printable.
/// Allocated in the scratch arena.
const char *quote_name(const char *name);

/// Like quote_name, but preserves invalid UTF-8 bytes, for files that are parsed again.
const char *quote_name_losslessly(const char *name);

/// Return the shortest decimal form that round-trips to `value`, independent of the locale.
/// Allocated in the scratch arena.
const char *format_double(double value);
const char *format_float(float value);

/// Parses all of `string` as a number, independent of the locale. Returns false if it is not one.
bool parse_double(const char *string, double *value);

/// Returns the index of `value` in the '|'-separated list `choices`, or -1.
int find_choice_index(const char *choices, const char *value);
