// Programs with a constant that is large enough to be a blob, and their expected results.
#pragma once

#include "tests/support/run.h"

enum { MATRIX_ROWS = 400, MATRIX_COLUMNS = 333, MATRIX_BYTES = MATRIX_ROWS * MATRIX_COLUMNS * 4 };

/// A matrix of small integers, so that products with it are exact. Each `seed` gives another.
kiln_tensor make_matrix(int seed);

/// Adds an input x of shape [2, MATRIX_ROWS], and the output x @ `matrix`.
void add_matrix_product(kiln_program *p, kiln_var matrix);

/// Returns a new program of that product with make_matrix(seed).
kiln_program *create_product_program(int seed);

/// Returns whether `executable` runs, and gives the product with make_matrix(seed).
bool computes_product(kiln_executable *executable, int seed);

/// Compiles `p`, destroys it, and checks computes_product.
void expect_product(kiln_program *p, int seed);
