// Tensors and expectations for the tests of quantised execution.
#pragma once

#include "base/arena.h"
#include "tests/support/run.h"

/// Fills an i8 or u8 tensor, relative to the range of its type.
enum byte_pattern {
    ALL_LOWEST,
    ALL_HIGHEST,
    ALTERNATING,     ///< The lowest and the highest value.
    UNIFORM,         ///< Random over the whole range.
    NARROW,          ///< Random within 24 of the middle.
    NARROW_OUTLIERS, ///< The same, but 1 element in 150 is the lowest or the highest value.
    BYTE_PATTERN_COUNT
};

kiln_tensor make_bytes(kiln_dtype dtype, kiln_dims shape, enum byte_pattern pattern);

/// Returns random f32 powers of two in [2^-6, 2^-3]. Products with them are exact.
kiln_tensor make_scales(kiln_dims shape);

/// Returns the element of the matrix `t` at `row` and `column`, broadcasting axes of size 1. A
/// scalar has one element.
double get_broadcast_element(kiln_tensor t, int64_t row, int64_t column);

kiln_tensor transpose_matrix(kiln_tensor t);

kiln_var add_scalar(kiln_program *p, kiln_dtype dtype, double value);

/// Adds `x` - `zero_point` in i32, which is how importers express an integer product's operands.
kiln_var add_centered(kiln_program *p, kiln_var x, kiln_var zero_point);

/// Returns the number of contractions in `p` whose algorithm is `method`, such as "int8".
int count_method(const kiln_program *p, const kiln_options *options, const char *method);

/// Checks that the first output of a run with `options` equals `expected` exactly.
void expect_exact_run(const kiln_program *p, const kiln_options *options, const kiln_tensor *inputs,
                      kiln_tensor expected);

/// The same on every target. Unless `method` is NULL, it must be some contraction's algorithm.
void expect_exact_output(const kiln_program *p, const kiln_tensor *inputs, kiln_tensor expected,
                         const char *method);

/// Returns whether kiln_explain's text for `inputs` contains `substring`.
bool explanation_contains(const kiln_program *p, const kiln_options *options,
                          const kiln_tensor *inputs, const char *substring);
