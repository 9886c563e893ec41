// Reading JSON with cJSON. A missing value or one of the wrong type fails with a message.
#pragma once

#include "base/file.h"

#include <cjson/cJSON.h>
#include <stdint.h>

/// `arena` owns the tree. A syntax error is reported by line and column.
const cJSON *json_parse(struct bytes text, struct arena *arena);

/// Returns the member `key` of `object`, or NULL if it is absent or `object` is not an object.
const cJSON *json_find(const cJSON *object, const char *key);

/// In each of these, `description` names the value in error messages. A NULL `value` is missing.
const cJSON *json_get_array(const cJSON *value, const char *description);
const char *json_get_string(const cJSON *value, const char *description);
double json_get_double(const cJSON *value, const char *description);

/// Saturates, since a double holds INT64_MAX as 2^63.
int64_t json_get_integer(const cJSON *value, const char *description);

/// Whether `text` starts with `{"`, apart from whitespace and a byte order mark.
bool json_matches_signature(struct bytes text);
