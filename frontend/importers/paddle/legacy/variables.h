// Reads and writes of named variables, as SSA values.
#pragma once

#include "frontend/importers/paddle/legacy/context.h"

/// Returns the value of `variable` before its first write: an empty array, or a dummy scalar that
/// phi type inference replaces.
struct model_value *emit_initial_value(struct translation *t, const struct variable *variable);

/// Returns the current value of `name`. Reading an unassigned tensor makes the op unsupported.
struct model_value *variable_read(struct translation *t, const char *name);

/// Binds `name` to a new value, and returns that value.
struct model_value *variable_write(const struct translation *t, const char *name);
