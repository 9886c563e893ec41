#include "base/dtype.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
    int64_t lowest, highest; // For integer types and bool.
    int fraction_bits;       // For f16 and bf16.
} dtypes[DTYPE_COUNT] = {
    [KILN_BOOL] = {"bool", 1, .lowest = 0, .highest = 1},
    [KILN_I8] = {"i8", 1, .lowest = INT8_MIN, .highest = INT8_MAX},
    [KILN_U8] = {"u8", 1, .lowest = 0, .highest = UINT8_MAX},
    [KILN_I16] = {"i16", 2, .lowest = INT16_MIN, .highest = INT16_MAX},
    [KILN_I32] = {"i32", 4, .lowest = INT32_MIN, .highest = INT32_MAX},
    [KILN_I64] = {"i64", 8, .lowest = INT64_MIN, .highest = INT64_MAX},
    [KILN_F16] = {"f16", 2, .fraction_bits = 10},
    [KILN_BF16] = {"bf16", 2, .fraction_bits = 7},
    [KILN_F32] = {"f32", 4},
    [KILN_F64] = {"f64", 8},
};

const char *kiln_dtype_name(kiln_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].name : NULL;
}

bool dtype_find(const char *name, kiln_dtype *dtype) {
    for (int candidate = 0; candidate < DTYPE_COUNT; candidate++) {
        if (strcmp(name, dtypes[candidate].name) == 0) {
            *dtype = candidate;
            return true;
        }
    }
    return false;
}

size_t kiln_dtype_size(kiln_dtype dtype) {
    return (unsigned)dtype < DTYPE_COUNT ? dtypes[dtype].size : 0;
}

scalar scalar_get_lowest(kiln_dtype dtype) {
    return dtype_is_floating(dtype) ? (scalar){.floating = -INFINITY}
                                    : (scalar){.integer = dtypes[dtype].lowest};
}

scalar scalar_get_highest(kiln_dtype dtype) {
    return dtype_is_floating(dtype) ? (scalar){.floating = INFINITY}
                                    : (scalar){.integer = dtypes[dtype].highest};
}

static double decode_half(uint16_t bits, int fraction_bits) {
    int max_exponent = 0x7fff >> fraction_bits;
    int exponent = (bits & 0x7fff) >> fraction_bits;
    int fraction = bits & ((1 << fraction_bits) - 1);
    double magnitude = ldexp(fraction, 1 - max_exponent / 2 - fraction_bits);
    if (exponent == max_exponent)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent > 0)
        magnitude =
            ldexp(fraction + (1 << fraction_bits), exponent - max_exponent / 2 - fraction_bits);
    return bits >> 15 ? -magnitude : magnitude;
}

/// Rounds to the nearest, with ties to even.
static uint16_t encode_half(double value, int fraction_bits) {
    int max_exponent = 0x7fff >> fraction_bits;
    int infinity = max_exponent << fraction_bits;
    int sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value))
        return sign | infinity | (isnan(value) ? 1 << (fraction_bits - 1) : 0);
    int exponent = (int)fmax(logb(value), 1 - (max_exponent >> 1));
    // The leading 1 of a normal number carries into the exponent field, as rounding up may too.
    int significand = (int)rint(ldexp(fabs(value), fraction_bits - exponent));
    int bits = ((exponent + max_exponent / 2 - 1) << fraction_bits) + significand;
    return sign | (bits < infinity ? bits : infinity);
}

/// Loads element offsets[i], or element i * stride if `offsets` is NULL.
static inline void load_elements(scalar *values, kiln_dtype dtype, const void *data,
                                 const int64_t *offsets, int64_t stride, int64_t count) {
#define LOAD(type, field, value)                                                                   \
    for (int64_t i = 0; i < count; i++) {                                                          \
        type element = ((const type *)data)[offsets ? offsets[i] : i * stride];                    \
        values[i].field = (value);                                                                 \
    }                                                                                              \
    break
    switch (dtype) {
    case KILN_BOOL: LOAD(uint8_t, integer, element != 0);
    case KILN_I8: LOAD(int8_t, integer, (int64_t)element);
    case KILN_U8: LOAD(uint8_t, integer, element);
    case KILN_I16: LOAD(int16_t, integer, element);
    case KILN_I32: LOAD(int32_t, integer, element);
    case KILN_I64: LOAD(int64_t, integer, element);
    case KILN_F16:
    case KILN_BF16: LOAD(uint16_t, floating, decode_half(element, dtypes[dtype].fraction_bits));
    case KILN_F32: LOAD(float, floating, element);
    case KILN_F64: LOAD(double, floating, element);
    }
#undef LOAD
}

void scalars_load(scalar *values, kiln_dtype dtype, const void *data, int64_t stride,
                  int64_t count) {
    load_elements(values, dtype, data, NULL, stride, count);
}

void scalars_gather(scalar *values, kiln_dtype dtype, const void *data, const int64_t *offsets,
                    int64_t count) {
    load_elements(values, dtype, data, offsets, 0, count);
}

void scalars_store(const scalar *values, kiln_dtype dtype, void *data, int64_t stride,
                   int64_t count) {
#define STORE(type, value)                                                                         \
    for (int64_t i = 0; i < count; i++)                                                            \
        ((type *)data)[i * stride] = (type)(value);                                                \
    break
    switch (dtype) {
    case KILN_BOOL: STORE(uint8_t, values[i].integer != 0);
    case KILN_I8:
    case KILN_U8: STORE(uint8_t, values[i].integer);
    case KILN_I16: STORE(uint16_t, values[i].integer);
    case KILN_I32: STORE(uint32_t, values[i].integer);
    case KILN_I64: STORE(int64_t, values[i].integer);
    case KILN_F16:
    case KILN_BF16: STORE(uint16_t, encode_half(values[i].floating, dtypes[dtype].fraction_bits));
    case KILN_F32: STORE(float, values[i].floating);
    case KILN_F64: STORE(double, values[i].floating);
    }
#undef STORE
}

scalar scalar_load(kiln_dtype dtype, const void *data, int64_t offset) {
    scalar value = {0};
    scalars_load(&value, dtype, (const char *)data + offset * dtype_get_size(dtype), 1, 1);
    return value;
}

static int64_t saturate_to_integer(double value, kiln_dtype dtype) {
    if (isnan(value))
        return 0;
    if (value <= (double)dtypes[dtype].lowest)
        return dtypes[dtype].lowest;
    return value >= (double)dtypes[dtype].highest ? dtypes[dtype].highest : (int64_t)value;
}

scalar scalar_cast(scalar value, kiln_dtype from, kiln_dtype to) {
    // Each conversion rounds once, except that the 16-bit types are converted through f32.
    if (!dtype_is_floating(from) && dtype_is_floating(to))
        value.floating = to == KILN_F64 ? (double)value.integer : (float)value.integer;
    else if (dtype_is_in(to, HALF_TYPES))
        value.floating = (float)value.floating;
    else if (dtype_is_floating(from) && !dtype_is_floating(to))
        value.integer =
            to == KILN_BOOL ? value.floating != 0 : saturate_to_integer(value.floating, to);
    int64_t element = 0;
    scalars_store(&value, to, &element, 1, 1);
    return scalar_load(to, &element, 0);
}

scalar scalar_from_double(double value, kiln_dtype dtype) {
    return scalar_cast((scalar){.floating = value}, KILN_F64, dtype);
}

const char *scalar_format(scalar value, kiln_dtype dtype) {
    if (!dtype_is_floating(dtype))
        return scratch_format("%" PRId64, value.integer);
    return dtype == KILN_F64 ? format_double(value.floating) : format_float((float)value.floating);
}
