// Element types and scalar values.
#pragma once

#include "kiln/base.h"

enum { DTYPE_COUNT = KILN_F64 + 1 };

/// Sets of types, as bit masks.
enum dtype_class {
    BOOL_TYPES = 1 << KILN_BOOL,
    BYTE_TYPES = 1 << KILN_I8 | 1 << KILN_U8,
    INTEGER_TYPES = BYTE_TYPES | 1 << KILN_I16 | 1 << KILN_I32 | 1 << KILN_I64,
    HALF_TYPES = 1 << KILN_F16 | 1 << KILN_BF16,
    FLOAT_TYPES = 1 << KILN_F32 | 1 << KILN_F64,
    NUMERIC_TYPES = INTEGER_TYPES | FLOAT_TYPES,
    BITWISE_TYPES = BOOL_TYPES | INTEGER_TYPES,
    ORDERED_TYPES = BOOL_TYPES | NUMERIC_TYPES,
    ANY_TYPE = ORDERED_TYPES | HALF_TYPES,
};

static inline bool dtype_is_in(kiln_dtype dtype, unsigned types) {
    return types >> dtype & 1;
}

static inline bool dtype_is_floating(kiln_dtype dtype) {
    return dtype_is_in(dtype, FLOAT_TYPES | HALF_TYPES);
}

/// Sets `*dtype` to the type called `name`. Returns false if there is none.
bool dtype_find(const char *name, kiln_dtype *dtype);

static inline int dtype_get_size(kiln_dtype dtype) {
    return (int)kiln_dtype_size(dtype);
}

/// Returns the signed integer type of `size` bytes: 1, 2, 4 or 8.
static inline kiln_dtype get_signed_dtype(int size) {
    static const kiln_dtype by_size[] = {
        [1] = KILN_I8, [2] = KILN_I16, [4] = KILN_I32, [8] = KILN_I64};
    return by_size[size];
}

/// An exact value of any element type: floating-point types use `floating`, the others `integer`.
typedef union {
    double floating;
    int64_t integer;
} scalar;

/// Return the minimum and maximum of `dtype`, which are infinite for a floating-point type.
scalar scalar_get_lowest(kiln_dtype dtype);
scalar scalar_get_highest(kiln_dtype dtype);

/// Converts as the `cast` op does. To an integer type, integers wrap, and floating-point values
/// truncate and saturate, with NaN giving 0.
scalar scalar_cast(scalar value, kiln_dtype from, kiln_dtype to);

/// Returns `value` cast to `dtype`.
scalar scalar_from_double(double value, kiln_dtype dtype);

/// Reads `count` elements that lie `stride` elements apart.
void scalars_load(scalar *values, kiln_dtype dtype, const void *data, int64_t stride,
                  int64_t count);

/// Sets values[i] = data[offsets[i]] for i < count.
void scalars_gather(scalar *values, kiln_dtype dtype, const void *data, const int64_t *offsets,
                    int64_t count);

/// Writes elements `stride` apart, rounding or wrapping each to the type.
void scalars_store(const scalar *values, kiln_dtype dtype, void *data, int64_t stride,
                   int64_t count);

scalar scalar_load(kiln_dtype dtype, const void *data, int64_t offset);

/// Returns `value` in decimal. Allocated in the scratch arena.
const char *scalar_format(scalar value, kiln_dtype dtype);
