// Constant matrices that are stored in a narrow type, with their f32 values.
#pragma once

#include "tests/support/quantized.h"

enum zero_point_kind { NO_ZERO_POINT, UNIFORM_ZERO_POINT, VARYING_ZERO_POINT };

/// Special values of `block_size`.
enum { PER_TENSOR = -1, PER_COLUMN = 0 };

struct narrow_format {
    kiln_dtype dtype; ///< f16, bf16, i8 or u8. The other fields are for the last two.
    int block_size;   ///< The number of rows that share a scale and a zero point.
    enum zero_point_kind zero_point_kind;
    bool is_int4;
    bool is_transposed; ///< Whether it is stored as [column, row].
};

struct narrow_matrix {
    struct narrow_format format;
    kiln_tensor values, scales, zero_points; ///< As [row, column], with one value in each element.
    kiln_tensor decoded;                     ///< Multiples of 2^-6, of magnitude at most 32.
};

/// Returns a random matrix. With `is_int4`, the axis that is stored last must have an even size.
struct narrow_matrix make_narrow_matrix(struct narrow_format format, int64_t row_count,
                                        int64_t column_count);

/// Adds the constants of `m` and the ops that widen them. The result has the stored layout.
kiln_var add_narrow_matrix(kiln_program *p, const struct narrow_matrix *m);

/// Returns the product of the f32 matrices `x` and `w`, summed in double precision.
kiln_tensor multiply_matrices(kiln_tensor x, kiln_tensor w);
