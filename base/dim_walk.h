// Traversals of symbolic expressions: substitution, simplification and stride analysis.
#pragma once

#include "base/dim.h"

/// Replaces each index variable v in `index_vars` with values[v].
dim dim_substitute(dim value, index_var_set index_vars, const dim *values);

/// Replaces each index variable in `index_vars` with 0.
dim dim_substitute_zeros(dim value, index_var_set index_vars);

/// Returns the equivalent of `value` in `pool`. Symbols are matched by name. `pool` caches imports,
/// and that cache must not be used after the source pool is destroyed.
dim dim_import(struct dim_pool *pool, dim value);
void dim_clear_import_cache(struct dim_pool *pool);

/// Maps `value`, from another pool, to `replacement` in the import cache, unless it is already
/// mapped. Returns the mapped dim.
dim dim_import_as(struct dim_pool *pool, dim value, dim replacement);

/// Removes from `value` each min and max that clamps an increasing linear function of `index_var`,
/// and narrows [*begin, *end) to the range in which those clamps have no effect.
dim dim_remove_clamps(dim value, int index_var, dim *begin, dim *end);

/// Cancels the divisions and remainders of a flattened index: x / n * n + x % n becomes x.
dim dim_simplify_div_mod(dim value);

/// If `value` is linear in `index_var`, sets `*stride` to its coefficient and returns true.
bool dim_get_stride(dim value, int index_var, dim *stride);

/// Returns whether `value` is linear in each index variable, with index-free coefficients.
bool dim_is_affine(dim value);

/// Whether `value` is provably 0 whenever `size` is.
bool dim_zero_implies(dim size, dim value);

/// Whether each symbol of the size `value` occurs in one of the `count` sizes in `others`.
bool dim_symbols_occur_in(dim value, const dim *others, int count);
