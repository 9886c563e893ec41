// Evaluation of symbolic expressions, given values for their symbols and index variables.
#pragma once

#include "base/dim.h"

/// Values of a pool's symbols, and memoised values of the expressions over them.
struct bindings {
    struct binding *entries; ///< By node id.
    int entry_count;
    int64_t symbol_generation, memo_generation; ///< Entries of other generations are stale.
    int64_t index_values[INDEX_VAR_COUNT];      ///< By index variable.
};

/// Allocates an entry for each dim now in `pool`. Dims created later are not memoised.
struct bindings bindings_create(struct arena *arena, const struct dim_pool *pool);

/// Invalidates all symbol bindings and memoised values.
void bindings_clear(struct bindings *bindings);

/// Binds `symbol` to `value`. Rebinding invalidates memoised values, but keeps the other symbols.
void dim_bind(struct bindings *bindings, dim symbol, int64_t value);
bool dim_is_bound(const struct bindings *bindings, dim symbol);

/// Fails if a symbol is unbound or the arithmetic overflows. Does not allocate.
int64_t dim_evaluate(struct bindings *bindings, dim value);

enum { DIM_MAX_ROW_LENGTH = 256 };

/// Sets row[i] to `value` with `index_var` advanced by i, for i < count <= DIM_MAX_ROW_LENGTH.
/// `value` must be a memory offset, since overflow is not checked.
void dim_evaluate_row(struct bindings *bindings, dim value, int index_var, int64_t *row,
                      int64_t count);
