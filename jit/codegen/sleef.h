// The vector functions that kernels call: SLEEF's, within 1 ULP.
#pragma once

#include "hlir/elementwise_op.h"
#include "target/target.h"

typedef void vector_function(void);

/// Returns the function for `op` on full vectors of `dtype` (f32 or f64) on `isa`, or NULL if none.
vector_function *sleef_find_function(enum elementwise_op op, kiln_dtype dtype, enum isa isa);
