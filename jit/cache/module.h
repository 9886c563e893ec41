// The kernels that are loaded in this process, keyed by loop IR and reference-counted. These
// functions are thread-safe.
#pragma once

#include "base/file.h"
#include "jit/ir/format.h"

/// Returns the loaded kernel for `code`, or NULL. It stays loaded until `owner` is destroyed.
kernel_function *module_find(struct bytes code, struct arena *owner);

/// Loads `library`, which was compiled from `code`, until `owner` is destroyed. Debuggers and
/// profilers show it as `op_names`.
kernel_function *module_load(struct bytes code, struct bytes library, const char *op_names,
                             struct arena *owner);
