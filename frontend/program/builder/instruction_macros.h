// The typed builder functions only marshal their arguments into an instruction for kiln_append.
// These macros do that, in a function whose program is `p`. They stringify parameter names into
// attribute names, which saved programs hold.
#pragma once

#include "base/arena.h"
#include "kiln/ops.h"

#define BOOL(name) {#name, KILN_ATTRIBUTE_BOOL, {.boolean = (name)}}
#define INT(name) {#name, KILN_ATTRIBUTE_INT, {.integer = (name)}}
#define REAL(name) {#name, KILN_ATTRIBUTE_REAL, {.real = (name)}}
#define DTYPE(name) {#name, KILN_ATTRIBUTE_DTYPE, {.dtype = (name)}}
#define INTS(name) encode_ints_attribute(#name, &(name))
#define STRING(name, value) {name, KILN_ATTRIBUTE_STRING, {.string = (value)}}

/// An enumerator as its string. One that is out of range becomes NULL, which kiln_append rejects.
#define CHOICE(name, value, strings)                                                               \
    STRING(name, (unsigned)(value) < (unsigned)COUNT_OF(strings) ? (strings)[value] : NULL)

#define OPERANDS(...)                                                                              \
    .operands = (kiln_var[]){__VA_ARGS__}, .operand_count = COUNT_OF(((kiln_var[]){__VA_ARGS__}))
#define ATTRIBUTES(...)                                                                            \
    .attributes = (kiln_attribute[]){__VA_ARGS__},                                                 \
    .attribute_count = COUNT_OF(((kiln_attribute[]){__VA_ARGS__}))

/// The op is the calling function's name, without "kiln_".
#define APPEND(...) kiln_append(p, &(kiln_instruction){&__func__[sizeof "kiln"], __VA_ARGS__})

#define DATA_FORMAT(value) CHOICE("data_format", value, ((const char *[]){"NCHW", "NHWC"}))

static inline kiln_attribute encode_ints_attribute(const char *name, const kiln_dims *list) {
    int count = list->count <= KILN_MAX_DIMS ? list->count : -1;
    return (kiln_attribute){name, KILN_ATTRIBUTE_INTS, {.ints = {list->at, count}}};
}
