#include "frontend/importers/common/json.h"

#include "base/dtype.h"
#include "base/error.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define WHITESPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void delete_tree(void *tree) {
    cJSON_Delete(*(cJSON **)tree);
}

static bool follows_comma(struct bytes text, size_t offset) {
    const char *chars = text.data;
    while (offset > 0 && strchr(WHITESPACE, chars[offset - 1]))
        offset--;
    return offset > 0 && chars[offset - 1] == ',';
}

/// Returns a hint if `offset` is at syntax that other languages allow but JSON does not, or NULL.
static const char *describe_nonstandard_syntax(struct bytes text, size_t offset) {
    if (bytes_match_at(text, offset, "NaN") || bytes_match_at(text, offset, "Infinity"))
        return "NaN and Infinity must be written as strings";
    if (bytes_match_at(text, offset, "//") || bytes_match_at(text, offset, "/*") ||
        bytes_match_at(text, offset, "#"))
        return "JSON has no comments";
    bool closes = bytes_match_at(text, offset, "]") || bytes_match_at(text, offset, "}");
    return closes && follows_comma(text, offset) ? "no comma may follow the last item" : NULL;
}

/// Returns the number of arrays and objects that are open at `offset`.
static long get_nesting_depth(struct bytes text, size_t offset) {
    const char *chars = text.data;
    long depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < offset; i++) {
        in_string ^= chars[i] == '"';
        if (in_string)
            i += chars[i] == '\\';
        else
            depth += (chars[i] == '{' || chars[i] == '[') - (chars[i] == '}' || chars[i] == ']');
    }
    return depth;
}

static const char *guess_error_cause(struct bytes text, size_t offset) {
    // cJSON stops one byte into a bad key, and before the sign of a bad number.
    for (size_t candidate = offset ? offset - 1 : 0; candidate <= offset + 1; candidate++)
        if (describe_nonstandard_syntax(text, candidate))
            return describe_nonstandard_syntax(text, candidate);
    return get_nesting_depth(text, text.size) > 0 ? "the file looks cut short" : NULL;
}

static _Noreturn void fail_with_syntax_error(struct bytes text, size_t offset) {
    if (get_nesting_depth(text, offset) >= CJSON_NESTING_LIMIT)
        fail(KILN_UNSUPPORTED, "JSON nesting is past the limit of %d deep", CJSON_NESTING_LIMIT);
    const char *chars = text.data;
    size_t line = 1, column = 1;
    for (size_t i = 0; i < offset; i++) {
        line += chars[i] == '\n';
        column = chars[i] == '\n' ? 1 : column + 1;
    }
    const char *cause = guess_error_cause(text, offset);
    fail(KILN_INVALID, "the file is not valid JSON at line %zu, column %zu%s%s", line, column,
         cause ? "; " : "", cause ? cause : "");
}

const cJSON *json_parse(struct bytes text, struct arena *arena) {
    REQUIRE(text.size > 0, "the file is empty");
    cJSON **tree = arena_defer(arena, delete_tree, sizeof(cJSON *));
    // cJSON before 1.7.18 may look one byte past the end.
    char *start = arena_allocate(get_scratch_arena(), text.size + 1, 1);
    const char *end = memcpy(start, text.data, text.size);
    errno = 0;
    *tree = cJSON_ParseWithLengthOpts(start, text.size, &end, false);
    if (!*tree && errno == ENOMEM)
        fail(KILN_NO_MEMORY, "out of memory while parsing %zu bytes of JSON", text.size);
    size_t offset = end - start;
    while (*tree && offset < text.size && strchr(WHITESPACE, start[offset]))
        offset++;
    if (!*tree || offset < text.size)
        fail_with_syntax_error(text, offset);
    return *tree;
}

const cJSON *json_find(const cJSON *object, const char *key) {
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

static void require_type(bool has_type, const cJSON *value, const char *description,
                         const char *type_name) {
    REQUIRE(value, "%s is missing", description);
    REQUIRE(has_type, "%s is not %s", description, type_name);
}

const cJSON *json_get_array(const cJSON *value, const char *description) {
    require_type(cJSON_IsArray(value), value, description, "a list");
    return value;
}

const char *json_get_string(const cJSON *value, const char *description) {
    require_type(cJSON_IsString(value), value, description, "a string");
    return value->valuestring;
}

double json_get_double(const cJSON *value, const char *description) {
    require_type(cJSON_IsNumber(value), value, description, "a number");
    return value->valuedouble;
}

int64_t json_get_integer(const cJSON *value, const char *description) {
    double number = json_get_double(value, description);
    require_type(number == floor(number), value, description, "an integer");
    return scalar_from_double(number, KILN_I64).integer;
}

bool json_matches_signature(struct bytes text) {
    const char *cursor = text.data, *end = cursor + text.size;
    cursor += bytes_match_at(text, 0, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    for (const char *expected = "{\""; *expected; expected++) {
        while (cursor < end && *cursor && strchr(WHITESPACE, *cursor))
            cursor++;
        if (cursor == end || *cursor != *expected)
            return false;
        cursor++;
    }
    return true;
}
