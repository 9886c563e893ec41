// Setting an op's results.
#pragma once

#include "frontend/importers/common/conversion.h"

bool is_result_live(const struct conversion *c, int result);

/// These do nothing if the op has no such result. set_result may narrow `var` to f16 or bf16 (see
/// `widens_halves`); set_exact_result never does.
void set_result(const struct conversion *c, int result, kiln_var var);
void set_exact_result(const struct conversion *c, int result, kiln_var var);

/// Sets the result to the f32 `var` cast to `dtype`. If that is f16 or bf16, consumers that widen
/// halves may read `var` itself.
void set_rounded_result(const struct conversion *c, int result, kiln_var var, kiln_dtype dtype);

/// Sets all of the op's results. Fails unless it has exactly `count`.
void set_results(const struct conversion *c, const kiln_var *vars, int count);

/// Sets result `result` to a tuple of the `count` tensors in `members`.
void set_tuple_result(const struct conversion *c, int result, const kiln_var *members, int count);

/// Sets the `unrounded` of `value`, unless some of its uses would then read it and others not.
void set_unrounded_value(struct model_value *value, kiln_var unrounded);
