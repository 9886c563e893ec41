#include "base/text.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct text text_create(struct arena *arena) {
    enum { INITIAL_CAPACITY = 64 };
    return (struct text){.arena = arena,
                         .chars = NEW_ARRAY(arena, char, INITIAL_CAPACITY),
                         .capacity = INITIAL_CAPACITY};
}

static void append_formatted(struct text *text, const char *format, va_list arguments) {
    va_list arguments_copy;
    va_copy(arguments_copy, arguments);
    size_t length = vsnprintf(NULL, 0, format, arguments_copy);
    va_end(arguments_copy);
    if (text->length + length >= text->capacity) {
        size_t capacity = 2 * (text->length + length);
        text->chars = memcpy(NEW_ARRAY(text->arena, char, capacity), text->chars, text->length);
        text->capacity = capacity;
    }
    text->length += vsnprintf(text->chars + text->length, length + 1, format, arguments);
}

void text_append(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_formatted(text, format, arguments);
    va_end(arguments);
}

char *string_export(const char *string) {
    return memcpy(heap_allocate(strlen(string) + 1), string, strlen(string) + 1);
}

char *scratch_format(const char *format, ...) {
    struct text text = text_create(get_scratch_arena());
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&text, format, arguments);
    va_end(arguments);
    return text.chars;
}

int find_choice_index(const char *choices, const char *value) {
    for (int index = 0; *choices; index++) {
        size_t length = strcspn(choices, "|");
        if (strlen(value) == length && memcmp(choices, value, length) == 0)
            return index;
        choices += length + (choices[length] == '|');
    }
    return -1;
}

// ---- Names

/// Decodes one UTF-8 code point and advances `*text` past it. On an invalid sequence, advances by
/// one byte and returns -1.
static int32_t decode_utf8(const char **text) {
    static const int32_t min_code_points[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    int continuation_count = bytes[0] >= 0xf0 ? 3 : bytes[0] >= 0xe0 ? 2 : 1;
    int32_t code = bytes[0] & 0x3f >> continuation_count;
    for (int i = 1; i <= continuation_count; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return -1;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || code < min_code_points[continuation_count] ||
        code > 0x10ffff || is_surrogate)
        return -1;
    *text += continuation_count;
    return code;
}

/// Returns whether `code` is a control character, a line separator or a bidirectional control.
static bool is_unprintable(int32_t code) {
    return code < ' ' || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/// Escapes unprintable characters as \uXXXX, and prefixes those in `special` with a backslash.
static const char *escape_string(const char *name, const char *special, bool keeps_invalid_bytes) {
    enum { REPLACEMENT_CHARACTER = 0xfffd };
    struct text text = text_create(get_scratch_arena());
    while (*name) {
        const char *start = name;
        int32_t code = decode_utf8(&name);
        if (code < 0 ? !keeps_invalid_bytes : is_unprintable(code))
            text_append(&text, "\\u%04x", code < 0 ? REPLACEMENT_CHARACTER : code);
        else
            text_append(&text, "%s%.*s", strchr(special, *start) ? "\\" : "", (int)(name - start),
                        start);
    }
    return text.chars;
}

const char *quote_name(const char *name) {
    return scratch_format("\"%s\"", escape_string(name, "\"\\", false));
}

const char *quote_name_losslessly(const char *name) {
    return scratch_format("\"%s\"", escape_string(name, "\"\\", true));
}

char *kiln_printable(const char *name) {
    if (!name) {
        get_null_handle_status("text");
        return NULL;
    }
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    char *result = string_export(escape_string(name, "", false));
    error_scope_leave(&scope);
    return result;
}

// ---- Numbers

/// Switches this thread to the C locale. Returns the previous locale, for leave_c_locale.
static locale_t enter_c_locale(void) {
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        fail(KILN_NO_MEMORY, "out of memory: could not create the C locale");
    return uselocale(c_locale);
}

static void leave_c_locale(locale_t previous) {
    freelocale(uselocale(previous));
}

static const char *format_shortest(double value, bool is_single_precision) {
    char digits[32];
    locale_t previous = enter_c_locale();
    for (int precision = 6; precision <= 17; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        double parsed = strtod(digits, NULL);
        if ((is_single_precision ? (float)parsed : parsed) == value)
            break;
    }
    leave_c_locale(previous);
    return arena_copy_string(get_scratch_arena(), digits);
}

const char *format_double(double value) {
    return format_shortest(value, false);
}

const char *format_float(float value) {
    return format_shortest(value, true);
}

bool parse_double(const char *string, double *value) {
    char *end = NULL;
    locale_t previous = enter_c_locale();
    *value = strtod(string, &end);
    leave_c_locale(previous);
    return end != string && *end == '\0';
}
