// Reshaping to a shape whose special entries, 0 and -1, may be known only at run time.
#pragma once

#include "frontend/importers/common/conversion.h"

/// Reshapes `x`. An entry of `shape` that is -1 is inferred, and if `zero_copies` is set, one that
/// is 0 copies the size of `x` at its index. Both hold for dynamic entries too.
///
/// Next to weights, an entry that is computed from the sizes of `x` keeps its own expression, so
/// that the layers still fuse. A run fails if that entry is a 0 whose copy would give a valid
/// result of another shape. There too, a -1 beside an entry that is 0 only at run time has the size
/// that it has for any other value of that entry.
kiln_var build_reshape(const struct conversion *c, kiln_var x, kiln_dims shape, bool zero_copies);

/// Like build_reshape, but a 0 copies only if `x` has elements, and is otherwise a size. Upstream
/// of weights, a constant 0 also copies if `x` is empty only at run time, so that the layers keep
/// their sizes.
kiln_var reshape_copying_unless_empty(const struct conversion *c, kiln_var x, kiln_dims shape);
