#include "base/dim_walk.h"

#include "base/dim_intern.h"
#include "base/error.h"
#include "base/integer.h"

typedef dim rewrite_function(dim value, const void *state);

enum { TERM_BATCH_SIZE = 12 };

/// Returns `partial_sum` plus `count` terms. It is not inlined, so that the accumulator is in no
/// recursive call's stack frame.
__attribute__((noinline)) static dim add_terms(dim partial_sum, const struct dim_term *terms,
                                               const dim *monomials, int count) {
    struct dim_accumulator sum;
    dim_accumulator_reset(&sum);
    dim_accumulate(&sum, 1, partial_sum);
    for (int i = 0; i < count; i++)
        dim_accumulate(&sum, terms[i].coefficient, monomials[i]);
    return dim_accumulator_finish(&sum);
}

/// Rebuilds the sum or binary expression `value`, with `rewrite` applied to each operand.
static dim rebuild_expression(dim value, rewrite_function *rewrite, const void *state) {
    const struct dim_node *node = dim_get_node(value);
    if (node->kind != DIM_SUM) {
        dim a = rewrite(node->a, state);
        return dim_apply_binary(node->kind, a, rewrite(node->b, state));
    }
    dim sum = node->immediate, monomials[TERM_BATCH_SIZE];
    for (int first = 0; first < node->term_count; first += TERM_BATCH_SIZE) {
        int count = (int)min_i64(node->term_count - first, TERM_BATCH_SIZE);
        for (int i = 0; i < count; i++)
            monomials[i] = rewrite(node->terms[first + i].monomial, state);
        sum = add_terms(sum, node->terms + first, monomials, count);
    }
    return sum;
}

struct substitution {
    index_var_set index_vars;
    const dim *values;
};

static dim substitute_index_vars(dim value, const void *state) {
    const struct substitution *substitution = state;
    if (!(dim_get_index_vars(value) & substitution->index_vars))
        return value;
    if (dim_has_kind(value, DIM_INDEX))
        return substitution->values[dim_get_node(value)->immediate];
    return rebuild_expression(value, substitute_index_vars, state);
}

dim dim_substitute(dim value, index_var_set index_vars, const dim *values) {
    return substitute_index_vars(value, &(struct substitution){index_vars, values});
}

dim dim_substitute_zeros(dim value, index_var_set index_vars) {
    static const dim zeros[INDEX_VAR_COUNT];
    return dim_substitute(value, index_vars, zeros);
}

static dim import_expression(dim value, const void *state) {
    struct dim_pool *pool = (struct dim_pool *)state;
    if (dim_is_constant(value) || dim_get_node(value)->pool == pool)
        return value;
    const dim *cached = table_find(&pool->imported, &value, sizeof value);
    if (cached)
        return *cached;
    const struct dim_node *node = dim_get_node(value);
    if (node->kind == DIM_SYMBOL && node->block && !table_find_name(&pool->symbols, node->name))
        return dim_make_data_dependent_symbol(pool, node->name, node->block, node->lower_bound < 0);
    if (node->kind == DIM_SYMBOL)
        return dim_make_symbol(pool, node->name);
    if (node->kind == DIM_INDEX)
        return dim_make_index_var(pool, (int)node->immediate, import_expression(node->a, state));
    return dim_import_as(pool, value, rebuild_expression(value, import_expression, state));
}

dim dim_import_as(struct dim_pool *pool, dim value, dim replacement) {
    void **cached = table_find_or_insert(&pool->imported, pool->arena, &value, sizeof value);
    if (!*cached)
        *cached = arena_copy(pool->arena, &replacement, sizeof replacement);
    return *(dim *)*cached;
}

void dim_clear_import_cache(struct dim_pool *pool) {
    pool->imported = (struct table){0};
}

dim dim_import(struct dim_pool *pool, dim value) {
    return import_expression(value, pool);
}

static dim expand_remainders(dim value, const void *state) {
    if (is_complex_size(value))
        return value;
    if (dim_has_kind(value, DIM_SUM) || dim_has_kind(value, DIM_PRODUCT))
        return rebuild_expression(value, expand_remainders, state);
    if (!dim_has_kind(value, DIM_MOD))
        return value;
    dim a = dim_get_node(value)->a, b = dim_get_node(value)->b;
    return dim_sub(expand_remainders(a, state), dim_mul(b, dim_div(a, b)));
}

/// Counts the divisions and remainders in `value` that are not invariant in a kernel.
static int count_divisions(dim value) {
    if (dim_is_constant(value) || dim_is_size(dim_get_node(value)) ||
        dim_has_kind(value, DIM_INDEX))
        return 0;
    const struct dim_node *node = dim_get_node(value);
    int count = node->kind == DIM_DIV || node->kind == DIM_MOD;
    for (int i = 0; i < node->term_count; i++)
        count += count_divisions(node->terms[i].monomial);
    return count + count_divisions(node->a) + count_divisions(node->b);
}

dim dim_simplify_div_mod(dim value) {
    enum { MAX_COMPLEXITY = 256 }; // Expansion can multiply an expression's size.
    int division_count = count_divisions(value);
    if (division_count == 0 || dim_get_complexity(value) > MAX_COMPLEXITY)
        return value;
    dim expanded = expand_remainders(value, NULL);
    return count_divisions(expanded) < division_count ? expanded : value;
}

bool dim_get_stride(dim value, int index_var, dim *stride) {
    struct dim_sum sum = dim_as_sum(value);
    *stride = 0;
    for (int i = 0; i < sum.term_count; i++) {
        struct dim_term term = dim_sum_get_term(&sum, i);
        if (!(dim_get_index_vars(term.monomial) & INDEX_VAR_BIT(index_var)))
            continue;
        dim coefficient = term.coefficient;
        bool has_index_var = false;
        for (dim rest = term.monomial; rest != 1;) {
            dim factor = dim_split_first_factor(rest, &rest);
            if (!(dim_get_index_vars(factor) & INDEX_VAR_BIT(index_var)))
                coefficient = dim_mul(coefficient, factor);
            else if (has_index_var || !dim_has_kind(factor, DIM_INDEX))
                return false;
            else
                has_index_var = true;
        }
        *stride = dim_add(*stride, coefficient);
    }
    return true;
}

struct clamp_removal {
    int index_var;
    dim *begin, *end;
};

static dim remove_clamps(dim value, const void *state) {
    const struct clamp_removal *removal = state;
    if (!(dim_get_index_vars(value) & INDEX_VAR_BIT(removal->index_var)) ||
        dim_has_kind(value, DIM_INDEX))
        return value;
    const struct dim_node *node = dim_get_node(value);
    dim operand = dim_get_index_vars(node->a) ? node->a : node->b;
    dim bound = dim_get_index_vars(node->a) ? node->b : node->a;
    dim stride = 0;
    if ((node->kind != DIM_MIN && node->kind != DIM_MAX) ||
        node->index_vars != INDEX_VAR_BIT(removal->index_var) || dim_get_index_vars(bound) ||
        !dim_get_stride(operand, removal->index_var, &stride) || dim_get_lower_bound(stride) < 1)
        return rebuild_expression(value, remove_clamps, state);
    dim distance = dim_sub(bound, dim_substitute_zeros(operand, node->index_vars));
    if (node->kind == DIM_MAX)
        *removal->begin = dim_max(*removal->begin, dim_ceil_div(distance, stride));
    else
        *removal->end = dim_min(*removal->end, dim_add(dim_div(distance, stride), 1));
    return operand;
}

dim dim_remove_clamps(dim value, int index_var, dim *begin, dim *end) {
    return remove_clamps(value, &(struct clamp_removal){index_var, begin, end});
}

bool dim_is_affine(dim value) {
    FOR_EACH_INDEX_VAR (index_var, dim_get_index_vars(value)) {
        dim stride = 0;
        if (!dim_get_stride(value, index_var, &stride) || dim_get_index_vars(stride))
            return false;
    }
    return true;
}

// ---- Zeros

/// Bounds the time of the two traversals below, which do not memoise shared subexpressions.
enum { MAX_PROOF_DEPTH = 8 };

/// Whether `value` is 0 if its subexpression `zero` is.
static bool is_zero_given(dim value, dim zero, int depth) {
    if (value == zero || dim_is_constant(value) || depth == MAX_PROOF_DEPTH)
        return value == zero || value == 0;
    const struct dim_node *node = dim_get_node(value);
    bool is_zero = node->kind == DIM_SUM && node->immediate == 0;
    for (int i = 0; is_zero && i < node->term_count; i++)
        is_zero = is_zero_given(node->terms[i].monomial, zero, depth + 1);
    bool a = is_zero_given(node->a, zero, depth + 1), b = is_zero_given(node->b, zero, depth + 1);
    switch (node->kind) {
    case DIM_PRODUCT: return a || b;
    case DIM_MIN:
        return (a && dim_get_lower_bound(node->b) >= 0) || (b && dim_get_lower_bound(node->a) >= 0);
    case DIM_MAX: return a && b;
    case DIM_DIV:
    case DIM_MOD: return a;
    default: return is_zero;
    }
}

static bool prove_zero_implies(dim size, dim value, int depth) {
    if (dim_get_lower_bound(size) > 0 || dim_get_upper_bound(size) < 0 ||
        is_zero_given(value, size, 0))
        return true;
    if (dim_is_constant(size) || depth == MAX_PROOF_DEPTH)
        return false;
    const struct dim_node *node = dim_get_node(size);
    if (node->kind == DIM_PRODUCT || node->kind == DIM_MIN)
        return prove_zero_implies(node->a, value, depth + 1) &&
               prove_zero_implies(node->b, value, depth + 1);
    if (node->kind == DIM_MAX)
        return (dim_get_lower_bound(node->a) >= 0 &&
                prove_zero_implies(node->a, value, depth + 1)) ||
               (dim_get_lower_bound(node->b) >= 0 && prove_zero_implies(node->b, value, depth + 1));
    if (node->kind != DIM_SUM)
        return false;
    // A sum of non-negative terms is 0 only if each term is.
    bool is_non_negative = node->immediate == 0, any_implies = false;
    for (int i = 0; is_non_negative && i < node->term_count; i++) {
        struct dim_term term = node->terms[i];
        is_non_negative = term.coefficient > 0 && dim_get_lower_bound(term.monomial) >= 0;
        any_implies = any_implies || prove_zero_implies(term.monomial, value, depth + 1);
    }
    return (is_non_negative && any_implies) || dim_mod(value, size) == 0;
}

bool dim_zero_implies(dim size, dim value) {
    return prove_zero_implies(size, value, 0);
}

// ---- Symbols

/// Adds `value` and its subexpressions to `visited`. Returns whether that added a symbol.
static bool visit_subexpressions(struct table *visited, dim value) {
    if (dim_is_constant(value))
        return false;
    void **entry = table_find_or_insert(visited, get_scratch_arena(), &value, sizeof value);
    if (*entry)
        return false;
    *entry = visited; // Anything but NULL.
    const struct dim_node *node = dim_get_node(value);
    bool added_symbol = node->kind == DIM_SYMBOL;
    for (int i = 0; i < node->term_count; i++)
        added_symbol |= visit_subexpressions(visited, node->terms[i].monomial);
    added_symbol |= visit_subexpressions(visited, node->a);
    return visit_subexpressions(visited, node->b) || added_symbol;
}

bool dim_symbols_occur_in(dim value, const dim *others, int count) {
    struct table visited = {0};
    for (int i = 0; i < count; i++)
        visit_subexpressions(&visited, others[i]);
    return !visit_subexpressions(&visited, value);
}
