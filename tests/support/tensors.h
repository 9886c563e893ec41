// Tensors for tests. They last until the test's process ends.
#pragma once

#include "base/dtype.h"
#include "kiln/kiln.h"
#include "tests/support/memory.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>

/// TENSOR(KILN_I32, KILN_SHAPE(2), 7, 8). The values are doubles, cast to the type.
#define TENSOR(dtype, shape, ...)                                                                  \
    tensor_from_values(dtype, shape, DOUBLES(__VA_ARGS__))
#define F32(shape, ...) tensor_from_values(KILN_F32, shape, DOUBLES(__VA_ARGS__))
#define DOUBLES(...) (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double)

/// The values are repeated to fill the shape.
kiln_tensor tensor_from_values(kiln_dtype dtype, kiln_dims shape, const double *values,
                               size_t count);

kiln_tensor tensor_zeros(kiln_dtype dtype, kiln_dims shape);

/// Floats in [-1, 1), small integers, or bools, from a sequence that is the same in every run.
kiln_tensor tensor_random(kiln_dtype dtype, kiln_dims shape);

kiln_tensor tensor_from_file(const char *path);

/// Reads the next tensor of the .npy `file`. `path` is for error messages.
kiln_tensor tensor_read(FILE *file, const char *path);

int64_t tensor_count_elements(kiln_tensor tensor);
double tensor_get(kiln_tensor tensor, int64_t index);
void tensor_set(kiln_tensor tensor, int64_t index, double value);

/// Returns NULL if the tensors match, and otherwise a description of the first difference. Floats
/// may differ by `tolerance` times the largest finite expected magnitude. A NaN matches only a NaN.
const char *tensor_find_difference(kiln_tensor actual, kiln_tensor expected, double tolerance);

/// Returns an integer in [0, `limit`), from the same sequence, which `seed_random` restarts.
int random_below(int limit);
void seed_random(uint64_t seed);

/// Returns a sample of N(0, 1), from the same sequence.
double draw_normal(void);
