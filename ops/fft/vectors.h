// The types of kernel.c, and transfers between memory and vectors that hold one signal per lane.
#pragma once

#include "base/inline.h"
#include "base/integer.h"

#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

// The build defines FFT_BITS as 32 or 64.
#if FFT_BITS == 32
typedef float real;
#else
typedef double real;
#endif

#ifdef __AVX2__
#define LANES (256 / FFT_BITS)
#else
#define LANES (128 / FFT_BITS)
#endif

/// A segment is 128 bits of a vector. Shuffles within segments are the cheapest.
enum { SEGMENT_LANES = 128 / FFT_BITS };

typedef real vector __attribute__((vector_size(LANES * sizeof(real))));
typedef vector unaligned_vector __attribute__((aligned(sizeof(real))));

struct complex_scalar {
    real re, im;
};

struct complex_vector {
    vector re, im;
};

/// The product of two complex numbers, of which each may be a scalar or a vector.
#define MULTIPLY(a, b) {(a).re * (b).re - (a).im * (b).im, (a).re * (b).im + (a).im * (b).re}

// Shuffle indices into two vectors. A ZIP interleaves their low or high halves, and a SEGMENT_ZIP
// does that within each segment.
#if LANES == 2
#define EVEN_LANES 0, 2
#define ODD_LANES 1, 3
#define ZIP_LOW 0, 2
#define ZIP_HIGH 1, 3
#define REVERSED_LANES 1, 0
#elif LANES == 4
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#define ZIP_LOW 0, 4, 1, 5
#define ZIP_HIGH 2, 6, 3, 7
#define REVERSED_LANES 3, 2, 1, 0
#else
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#define ZIP_LOW 0, 8, 1, 9, 2, 10, 3, 11
#define ZIP_HIGH 4, 12, 5, 13, 6, 14, 7, 15
#define REVERSED_LANES 7, 6, 5, 4, 3, 2, 1, 0
#endif

#ifndef __AVX2__
#define SEGMENT_ZIP_LOW ZIP_LOW
#define SEGMENT_ZIP_HIGH ZIP_HIGH
#elif LANES == 4
#define SEGMENT_ZIP_LOW 0, 4, 2, 6
#define SEGMENT_ZIP_HIGH 1, 5, 3, 7
#else
#define SEGMENT_ZIP_LOW 0, 8, 1, 9, 4, 12, 5, 13
#define SEGMENT_ZIP_HIGH 2, 10, 3, 11, 6, 14, 7, 15
#endif

// ---- Rows: the signals are consecutive in memory

/// Loads a vector's first segment from `first`, and its second, if any, from `second`.
ALWAYS_INLINE vector load_segments(const real *first, const real *second) {
#ifdef __AVX2__
    return (vector)_mm256_loadu2_m128((const float *)second, (const float *)first);
#else
    (void)second;
    return *(const unaligned_vector *)first;
#endif
}

/// Sets result[i][lane] = data[offsets[lane] + i] for each i below SEGMENT_LANES.
ALWAYS_INLINE void load_transposed(vector result[SEGMENT_LANES], const real *data,
                                   const int64_t offsets[LANES]) {
    vector rows[SEGMENT_LANES];
    for (int i = 0; i < SEGMENT_LANES; i++)
        rows[i] = load_segments(data + offsets[i], data + offsets[(i + SEGMENT_LANES) % LANES]);
    for (int width = 1; width < SEGMENT_LANES; width *= 2) {
        for (int64_t i = 0; i < SEGMENT_LANES / 2; i++) {
            vector a = rows[i], b = rows[i + SEGMENT_LANES / 2];
            result[2 * i] = __builtin_shufflevector(a, b, SEGMENT_ZIP_LOW);
            result[2 * i + 1] = __builtin_shufflevector(a, b, SEGMENT_ZIP_HIGH);
        }
        for (int i = 0; i < SEGMENT_LANES; i++)
            rows[i] = result[i];
    }
}

/// Sets vectors[i][lane] = rows[lane][i]. Lanes from `row_count` on repeat the last row.
ALWAYS_INLINE void load_rows(vector *vectors, const real *rows, int64_t row_size,
                             int64_t row_count) {
    int64_t offsets[LANES];
    for (int lane = 0; lane < LANES; lane++)
        offsets[lane] = min_i64(lane, row_count - 1) * row_size;
    if (row_size < SEGMENT_LANES) {
        for (int64_t i = 0; i < row_size; i++)
            for (int lane = 0; lane < LANES; lane++)
                vectors[i][lane] = rows[offsets[lane] + i];
        return;
    }
    for (int64_t next = 0; next < row_size; next += SEGMENT_LANES) {
        int64_t i = min_i64(next, row_size - SEGMENT_LANES);
        load_transposed(vectors + i, rows + i, offsets);
    }
}

/// Stores the first SEGMENT_LANES lanes of the vectors at `lanes` as rows, of which only
/// `row_count` exist. `row_size` is at least LANES.
ALWAYS_INLINE void store_segment_rows(const real *lanes, real *rows, int64_t row_size,
                                      int64_t row_count) {
    int64_t offsets[LANES];
    for (int64_t i = 0; i < LANES; i++)
        offsets[i] = i * LANES;
    for (int64_t next = 0; next < row_size; next += LANES) {
        int64_t i = min_i64(next, row_size - LANES);
        vector block[SEGMENT_LANES];
        load_transposed(block, lanes + i * LANES, offsets);
        for (int row = 0; row < SEGMENT_LANES; row++)
            if (row < row_count)
                *(unaligned_vector *)(rows + row * row_size + i) = block[row];
    }
}

/// The inverse of load_rows. It writes few rows at a time, since they may share a cache set.
ALWAYS_INLINE void store_rows(const vector *vectors, real *rows, int64_t row_size,
                              int64_t row_count) {
    row_count = min_i64(row_count, LANES);
    if (row_size < LANES) {
        for (int64_t i = 0; i < row_size; i++)
            for (int lane = 0; lane < row_count; lane++)
                rows[lane * row_size + i] = vectors[i][lane];
        return;
    }
    for (int row = 0; row < row_count; row += SEGMENT_LANES)
        store_segment_rows((const real *)vectors + row, rows + row * row_size, row_size,
                           row_count - row);
}

// ---- Columns: the lanes are consecutive complex numbers in memory

/// Lanes from `count` on are 0.
ALWAYS_INLINE struct complex_vector load_lanes(const struct complex_scalar *data, int64_t count) {
    if (count < LANES) {
        struct complex_vector x = {0};
        for (int lane = 0; lane < count; lane++)
            x.re[lane] = data[lane].re, x.im[lane] = data[lane].im;
        return x;
    }
    vector low = ((const unaligned_vector *)data)[0], high = ((const unaligned_vector *)data)[1];
    return (struct complex_vector){__builtin_shufflevector(low, high, EVEN_LANES),
                                   __builtin_shufflevector(low, high, ODD_LANES)};
}

/// Stores at most `count` lanes.
ALWAYS_INLINE void store_lanes(struct complex_scalar *data, int64_t count,
                               struct complex_vector x) {
    vector low = __builtin_shufflevector(x.re, x.im, ZIP_LOW);
    vector high = __builtin_shufflevector(x.re, x.im, ZIP_HIGH);
    if (count < LANES) {
        memcpy(data, (vector[]){low, high}, count * sizeof *data);
        return;
    }
    ((unaligned_vector *)data)[0] = low, ((unaligned_vector *)data)[1] = high;
}

ALWAYS_INLINE struct complex_vector reverse_lanes(struct complex_vector x) {
    return (struct complex_vector){__builtin_shufflevector(x.re, x.re, REVERSED_LANES),
                                   __builtin_shufflevector(x.im, x.im, REVERSED_LANES)};
}

/// Sets lane j of output[i] to lane i of input[j], for i and j below LANES.
ALWAYS_INLINE void transpose_tile(const struct complex_vector *input,
                                  struct complex_vector *output) {
    int64_t offsets[LANES];
    for (int64_t lane = 0; lane < LANES; lane++)
        offsets[lane] = lane * 2 * LANES;
    for (int first = 0; first < LANES; first += SEGMENT_LANES) {
        vector re[SEGMENT_LANES], im[SEGMENT_LANES];
        load_transposed(re, (const real *)&input->re + first, offsets);
        load_transposed(im, (const real *)&input->im + first, offsets);
        for (int i = 0; i < SEGMENT_LANES; i++)
            output[first + i] = (struct complex_vector){re[i], im[i]};
    }
}

/// Sets lane j of vectors[i] to matrix[i][j], for j below `column_count`.
static void load_columns(struct complex_vector *vectors, const struct complex_scalar *matrix,
                         int64_t row_count, int64_t stride, int64_t column_count) {
    for (int64_t i = 0; i < row_count; i++)
        vectors[i] = load_lanes(matrix + i * stride, column_count);
}

/// The inverse of load_columns.
static void store_columns(const struct complex_vector *vectors, struct complex_scalar *matrix,
                          int64_t row_count, int64_t stride, int64_t column_count) {
    for (int64_t i = 0; i < row_count; i++)
        store_lanes(matrix + i * stride, column_count, vectors[i]);
}
