// Symbolic integer expressions, for tensor sizes and index arithmetic.
//
// A dim is a constant or the handle of an interned polynomial, so two dims with the same simplified
// form compare equal with ==. A polynomial's factors are variables, floor divisions, remainders,
// minima and maxima. Arithmetic that overflows fails with KILN_UNSUPPORTED. Division by a size of
// zero has an unspecified result, but raises no signal.
#pragma once

#include "base/table.h"
#include "kiln/base.h"

typedef kiln_dim dim;

/// A bit mask of index variables. An index variable is identified by a number below
/// INDEX_VAR_COUNT.
typedef uint32_t index_var_set;
enum { INDEX_VAR_COUNT = 32 };

#define INDEX_VAR_BIT(index_var) ((index_var_set)1 << (index_var))
#define FOR_EACH_INDEX_VAR(index_var, set)                                                         \
    for (int(index_var) = 0; (index_var) < INDEX_VAR_COUNT; (index_var)++)                         \
        if ((set)&INDEX_VAR_BIT(index_var))

static inline int count_index_vars(index_var_set set) {
    return __builtin_popcount(set);
}

/// `set` must not be empty.
static inline int get_lowest_index_var(index_var_set set) {
    return __builtin_ctz(set);
}

enum dim_kind {
    DIM_SYMBOL, ///< A size that is bound at run time.
    DIM_INDEX,  ///< Index variable `immediate`, which ranges over [0, a).
    DIM_LOCAL,  ///< Non-negative local `immediate` of the kernel being generated.
    DIM_DIV,
    DIM_MOD,
    DIM_MIN,
    DIM_MAX,
    DIM_PRODUCT, ///< a * b, where `b` is a factor with no lower id, or a product of those.
    DIM_SUM,     ///< `immediate` plus the sum of `terms`.
};

struct dim_term {
    int64_t coefficient;
    dim monomial; ///< Anything but a constant or a sum.
};

struct dim_node {
    struct dim_pool *pool;
    dim handle;
    enum dim_kind kind;
    int id;         ///< In creation order, so operands have lower ids.
    int tree_size;  ///< Node count of the expression as a tree, saturated at INT_MAX.
    int complexity; ///< Like tree_size, but each loop-invariant operand's count is capped.
    int depth;
    index_var_set index_vars;
    bool has_locals, has_symbols, has_tile_sizes;
    int block;       ///< Innermost block that binds one of its data-dependent symbols, or 0.
    double estimate; ///< For cost models; assumes a typical value for each symbol.
    int64_t lower_bound, upper_bound; ///< Inclusive bounds on the value.
    int64_t immediate;
    dim a, b;
    const char *name;
    int term_count;
    struct dim_term terms[];
};

enum { DIM_MAX_TILE_SIZES = 16 };

/// Owns expression nodes. An expression must not mix dims from different pools.
struct dim_pool {
    struct arena *arena;
    struct table interned, symbols, imported;
    struct table registered; ///< Handles of its sizes, and constants from dim_pool_register.
    dim tile_sizes[DIM_MAX_TILE_SIZES]; ///< 0 until first requested.
    int node_count;
    unsigned serial; ///< From 1. Encoded in each handle, since a later pool may reuse addresses.
};

struct dim_pool *dim_pool_create(struct arena *arena);

/// Returns whether the user-supplied `value` is a size of `pool`, or a constant that cannot be the
/// result of C arithmetic on a handle. kiln/base.h states the rule.
bool dim_pool_accepts(const struct dim_pool *pool, dim value);

/// Makes dim_pool_accepts return true for `value`, which is a size of `pool` or any constant.
void dim_pool_register(struct dim_pool *pool, dim value);

// Handles lie below this base, far from any size or open slice end. Each is a square root, modulo
// 2^62, of its node's address plus 1, with its pool's serial in the top bits. That is
// pseudo-random, so arithmetic on handles gives no other handle, and yet one multiplication decodes
// it.
#define DIM_HANDLE_BASE (-((int64_t)1 << 62))
enum { DIM_ADDRESS_BITS = 56, DIM_MAX_SERIAL = 63 };

static inline bool dim_is_constant(dim value) {
    return value > DIM_HANDLE_BASE || value < DIM_HANDLE_BASE + DIM_HANDLE_BASE / 2;
}

/// Returns the expression node of `value`, which must not be a constant.
static inline const struct dim_node *dim_get_node(dim value) {
    uint64_t square = (uint64_t)value * (uint64_t)value;
    return (const struct dim_node *)(uintptr_t)(square % ((uint64_t)1 << DIM_ADDRESS_BITS) - 1);
}

// ---- Variables

/// Returns the non-negative symbol `name`, creating it on first use.
dim dim_make_symbol(struct dim_pool *pool, const char *name);

/// Returns "prefix.index", the name of one of the symbols that an instruction binds. Allocated in
/// the scratch arena.
const char *format_symbol_name(const char *prefix, int index);

/// Creates a symbol that is bound at run time in graph block `block`. Fails if `name` is in use.
dim dim_make_data_dependent_symbol(struct dim_pool *pool, const char *name, int block,
                                   bool may_be_negative);

/// Creates a unique non-negative symbol. `label` is only for printing, not for lookup.
dim dim_make_fresh_symbol(struct dim_pool *pool, const char *label);

/// Returns the symbol for the tile size of a kernel's axis `index`. All kernels share these, so
/// that equal layers share their expressions. No expression that contains one is memoised.
dim dim_make_tile_size(struct dim_pool *pool, int index);

/// Returns index variable `index_var` with range [0, extent), or the constant 0 if `extent` is 1.
dim dim_make_index_var(struct dim_pool *pool, int index_var, dim extent);

dim dim_make_local(struct dim_pool *pool, int local_index);

// ---- Arithmetic

dim dim_add(dim a, dim b);
dim dim_sub(dim a, dim b);
dim dim_mul(dim a, dim b);
dim dim_div(dim a, dim b); ///< Rounds down.
dim dim_mod(dim a, dim b); ///< Has the divisor's sign.
dim dim_min(dim a, dim b);
dim dim_max(dim a, dim b);
dim dim_ceil_div(dim a, dim b);
dim dim_round_up(dim a, dim multiple);
dim dim_clamp(dim value, dim low, dim high);

/// Applies DIM_DIV, DIM_MOD, DIM_MIN, DIM_MAX or DIM_PRODUCT.
dim dim_apply_binary(enum dim_kind kind, dim a, dim b);

// ---- Queries

/// These six accessors return a field of the expression node, or its equivalent for a constant.
static inline int64_t dim_get_lower_bound(dim value) {
    return dim_is_constant(value) ? value : dim_get_node(value)->lower_bound;
}

static inline int64_t dim_get_upper_bound(dim value) {
    return dim_is_constant(value) ? value : dim_get_node(value)->upper_bound;
}

static inline index_var_set dim_get_index_vars(dim value) {
    return dim_is_constant(value) ? 0 : dim_get_node(value)->index_vars;
}

static inline int dim_get_complexity(dim value) {
    return dim_is_constant(value) ? 0 : dim_get_node(value)->complexity;
}

static inline int dim_get_block(dim value) {
    return dim_is_constant(value) ? 0 : dim_get_node(value)->block;
}

static inline double dim_estimate_value(dim value) {
    return dim_is_constant(value) ? (double)value : dim_get_node(value)->estimate;
}

static inline bool dim_has_kind(dim value, enum dim_kind kind) {
    return !dim_is_constant(value) && dim_get_node(value)->kind == kind;
}

/// Returns `value` in infix notation, or "size#id" for a very complex size. Allocated in the
/// scratch arena.
const char *dim_format(dim value);

/// Returns whether a <= b can be proved.
bool dim_is_provably_le(dim a, dim b);

/// A view of any dim as `constant` plus a sum of terms.
struct dim_sum {
    int64_t constant;
    int term_count;
    const struct dim_term *terms; ///< NULL if `expression` is itself the only term.
    dim expression;
};
struct dim_sum dim_as_sum(dim value);
struct dim_term dim_sum_get_term(const struct dim_sum *sum, int i);
