// Interning of symbolic expressions, polynomial arithmetic, and comparisons.
#include "base/dim_intern.h"
#include "base/error.h"
#include "base/integer.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

// These limits bound the time and stack depth of any traversal of an expression.
enum { MAX_COMPLEXITY = 1 << 16, MAX_DEPTH = 1024 };

void dim_fail_overflow(int64_t a, char operation, int64_t b) {
    fail(KILN_UNSUPPORTED, "a size or index overflows 64 bits: %" PRId64 " %c %" PRId64, a,
         operation, b);
}

static _Noreturn void fail_too_complex(const char *metric, int value, int limit) {
    fail(KILN_UNSUPPORTED, "a size expression has %d %s, above the limit of %d", value, metric,
         limit);
}

dim dim_make_constant(int64_t number) {
    if (!dim_is_constant(number))
        fail(KILN_UNSUPPORTED,
             "the size or index %" PRId64 " overflows into the range of symbolic handles", number);
    return number;
}

static int64_t checked_add(int64_t a, int64_t b) {
    int64_t sum = 0;
    if (__builtin_add_overflow(a, b, &sum))
        dim_fail_overflow(a, '+', b);
    return dim_make_constant(sum);
}

static int64_t checked_mul(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product))
        dim_fail_overflow(a, '*', b);
    return dim_make_constant(product);
}

// ---- Interning

struct dim_pool *dim_pool_create(struct arena *arena) {
    static atomic_uint pool_count;
    struct dim_pool *pool = NEW(arena, struct dim_pool);
    pool->arena = arena;
    pool->serial = 1 + atomic_fetch_add(&pool_count, 1) % DIM_MAX_SERIAL;
    return pool;
}

bool kiln_dim_is_constant(kiln_dim value) {
    return dim_is_constant(value);
}

static void merge_operand_properties(struct dim_node *node, dim operand) {
    if (dim_is_constant(operand))
        return;
    // Traversals skip or memoise loop-invariant operands, so their contribution is capped.
    enum { MAX_INVARIANT_COMPLEXITY = 32 };
    const struct dim_node *child = dim_get_node(operand);
    node->complexity += dim_is_size(child)
                            ? (int)min_i64(child->complexity, MAX_INVARIANT_COMPLEXITY)
                            : child->complexity;
    node->tree_size = (int)min_i64((int64_t)node->tree_size + child->tree_size, INT32_MAX);
    node->has_symbols |= child->has_symbols;
    node->has_tile_sizes |= child->has_tile_sizes;
    node->depth = (int)max_i64(node->depth, child->depth + 1);
    node->index_vars |= child->index_vars;
    node->has_locals |= child->has_locals;
    node->block = (int)max_i64(node->block, child->block);
}

/// The interning key of a node. It includes only the terms in use.
struct key {
    int64_t kind, number;
    dim a, b;
    struct dim_term terms[];
};

static struct dim_node *intern_node(struct dim_pool *pool, const struct key *key, int term_count) {
    size_t term_bytes = term_count * sizeof(struct dim_term);
    void **entry =
        table_find_or_insert(&pool->interned, pool->arena, key, sizeof *key + term_bytes);
    if (*entry)
        return *entry;

    struct dim_node *node = arena_allocate(pool->arena, 1, sizeof *node + term_bytes);
    *node = (struct dim_node){.pool = pool,
                              .kind = key->kind,
                              .tree_size = 1,
                              .complexity = 1,
                              .immediate = key->number,
                              .a = key->a,
                              .b = key->b,
                              .term_count = term_count};
    memcpy(node->terms, key->terms, term_bytes);
    node->index_vars = node->kind == DIM_INDEX ? INDEX_VAR_BIT(node->immediate) : 0;
    node->has_locals = node->kind == DIM_LOCAL;
    node->has_symbols = node->kind == DIM_SYMBOL;
    if (node->kind != DIM_INDEX)
        merge_operand_properties(node, node->a);
    merge_operand_properties(node, node->b);
    for (int i = 0; i < term_count; i++)
        merge_operand_properties(node, node->terms[i].monomial);
    if (node->complexity > MAX_COMPLEXITY)
        fail_too_complex("operations", node->complexity, MAX_COMPLEXITY);
    if (node->depth > MAX_DEPTH)
        fail_too_complex("levels", node->depth, MAX_DEPTH);
    dim_compute_bounds_and_estimate(node);

    node->handle = dim_encode_handle(node);
    if (dim_is_size(node))
        dim_pool_register(pool, node->handle);
    node->id = pool->node_count++;
    return *entry = node;
}

dim dim_intern(enum dim_kind kind, dim a, dim b) {
    struct dim_pool *pool = dim_get_node(dim_is_constant(a) ? b : a)->pool;
    return intern_node(pool, &(struct key){.kind = kind, .a = a, .b = b}, 0)->handle;
}

dim dim_make_fresh_symbol(struct dim_pool *pool, const char *label) {
    const char *name = arena_copy_string(pool->arena, label);
    struct dim_node *node =
        intern_node(pool, &(struct key){.kind = DIM_SYMBOL, .number = pool->node_count}, 0);
    node->name = name;
    return node->handle;
}

dim dim_make_tile_size(struct dim_pool *pool, int index) {
    // All are created at once, so that their order in a sum does not depend on earlier kernels.
    for (int i = 0; i < DIM_MAX_TILE_SIZES && !pool->tile_sizes[DIM_MAX_TILE_SIZES - 1]; i++) {
        pool->tile_sizes[i] = dim_make_fresh_symbol(pool, "tile");
        ((struct dim_node *)dim_get_node(pool->tile_sizes[i]))->has_tile_sizes = true;
    }
    return pool->tile_sizes[index];
}

dim dim_make_symbol(struct dim_pool *pool, const char *name) {
    void **entry = table_find_or_insert_name(&pool->symbols, pool->arena, name);
    if (!*entry)
        *entry = (void *)dim_get_node(dim_make_fresh_symbol(pool, name));
    return ((const struct dim_node *)*entry)->handle;
}

const char *format_symbol_name(const char *prefix, int index) {
    return scratch_format("%s.%d", prefix, index);
}

dim dim_make_data_dependent_symbol(struct dim_pool *pool, const char *name, int block,
                                   bool may_be_negative) {
    REQUIRE(!table_find_name(&pool->symbols, name), "symbol %s is already defined",
            quote_name(name));
    struct dim_node *node = (struct dim_node *)dim_get_node(dim_make_symbol(pool, name));
    node->block = block;
    node->lower_bound = may_be_negative ? -INT64_MAX : 0;
    return node->handle;
}

dim dim_make_index_var(struct dim_pool *pool, int index_var, dim extent) {
    if (extent == 1)
        return 0;
    return intern_node(pool, &(struct key){.kind = DIM_INDEX, .number = index_var, .a = extent}, 0)
        ->handle;
}

dim dim_make_local(struct dim_pool *pool, int local_index) {
    return intern_node(pool, &(struct key){.kind = DIM_LOCAL, .number = local_index}, 0)->handle;
}

// ---- Polynomials

struct dim_sum dim_as_sum(dim value) {
    if (dim_is_constant(value))
        return (struct dim_sum){.constant = value};
    const struct dim_node *node = dim_get_node(value);
    if (node->kind == DIM_SUM)
        return (struct dim_sum){.constant = node->immediate,
                                .term_count = node->term_count,
                                .terms = node->terms,
                                .expression = value};
    return (struct dim_sum){.term_count = 1, .expression = value};
}

struct dim_term dim_sum_get_term(const struct dim_sum *sum, int i) {
    return sum->terms ? sum->terms[i] : (struct dim_term){1, sum->expression};
}

/// Adds `coefficient` * `monomial`, and keeps the terms sorted by id.
static void accumulate_term(struct dim_accumulator *sum, int64_t coefficient, dim monomial) {
    int id = dim_get_node(monomial)->id, i = sum->term_count;
    while (i > 0 && dim_get_node(sum->terms[i - 1].monomial)->id >= id)
        i--;
    struct dim_term *term = &sum->terms[i];
    if (i < sum->term_count && term->monomial == monomial) {
        term->coefficient = checked_add(term->coefficient, coefficient);
        if (term->coefficient == 0)
            memmove(term, term + 1, (--sum->term_count - i) * sizeof *term);
    } else if (coefficient != 0) {
        if (sum->term_count == DIM_MAX_TERMS)
            fail_too_complex("terms", DIM_MAX_TERMS + 1, DIM_MAX_TERMS);
        memmove(term + 1, term, (sum->term_count++ - i) * sizeof *term);
        *term = (struct dim_term){coefficient, monomial};
    }
}

void dim_accumulator_reset(struct dim_accumulator *sum) {
    sum->constant = 0;
    sum->term_count = 0;
}

void dim_accumulate(struct dim_accumulator *sum, int64_t scale, dim value) {
    struct dim_sum addend = dim_as_sum(value);
    sum->constant = checked_add(sum->constant, checked_mul(scale, addend.constant));
    for (int i = 0; i < addend.term_count; i++) {
        struct dim_term term = dim_sum_get_term(&addend, i);
        accumulate_term(sum, checked_mul(scale, term.coefficient), term.monomial);
    }
}

dim dim_accumulator_finish(const struct dim_accumulator *sum) {
    if (sum->term_count == 0)
        return sum->constant;
    struct dim_term first = sum->terms[0];
    if (sum->term_count == 1 && sum->constant == 0 && first.coefficient == 1)
        return first.monomial;
    union {
        struct key key;
        char storage[sizeof(struct key) + sizeof sum->terms];
    } result;
    result.key = (struct key){DIM_SUM, sum->constant};
    memcpy(result.key.terms, sum->terms, sum->term_count * sizeof *sum->terms);
    return intern_node(dim_get_node(first.monomial)->pool, &result.key, sum->term_count)->handle;
}

/// Returns a + scale * b.
static dim add_scaled(dim a, int64_t scale, dim b) {
    struct dim_accumulator sum;
    dim_accumulator_reset(&sum);
    dim_accumulate(&sum, 1, a);
    dim_accumulate(&sum, scale, b);
    return dim_accumulator_finish(&sum);
}

dim dim_add(dim a, dim b) {
    return b == 0 ? a : a == 0 ? b : add_scaled(a, 1, b);
}

dim dim_sub(dim a, dim b) {
    return b == 0 ? a : add_scaled(a, -1, b);
}

dim dim_split_first_factor(dim monomial, dim *rest) {
    bool is_product = dim_has_kind(monomial, DIM_PRODUCT);
    *rest = is_product ? dim_get_node(monomial)->b : 1;
    return is_product ? dim_get_node(monomial)->a : monomial;
}

static dim multiply_monomials(dim a, dim b) {
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    dim rest_a = 1, rest_b = 1;
    dim first_a = dim_split_first_factor(a, &rest_a), first_b = dim_split_first_factor(b, &rest_b);
    if (dim_get_node(first_a)->id <= dim_get_node(first_b)->id)
        return dim_intern(DIM_PRODUCT, first_a, multiply_monomials(rest_a, b));
    return dim_intern(DIM_PRODUCT, first_b, multiply_monomials(a, rest_b));
}

dim dim_mul(dim a, dim b) {
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    struct dim_sum left = dim_as_sum(a), right = dim_as_sum(b);
    struct dim_accumulator product;
    dim_accumulator_reset(&product);
    dim_accumulate(&product, left.constant, b);
    for (int i = 0; i < left.term_count; i++) {
        struct dim_term x = dim_sum_get_term(&left, i);
        accumulate_term(&product, checked_mul(x.coefficient, right.constant), x.monomial);
        for (int j = 0; j < right.term_count; j++) {
            struct dim_term y = dim_sum_get_term(&right, j);
            accumulate_term(&product, checked_mul(x.coefficient, y.coefficient),
                            multiply_monomials(x.monomial, y.monomial));
        }
    }
    return dim_accumulator_finish(&product);
}

// ---- Comparisons

/// Returns an upper bound of `value`, with index variables replaced by their maximum values.
static dim maximize_index_vars(dim value) {
    struct dim_sum sum = dim_as_sum(value);
    dim result = sum.constant;
    for (int i = 0; i < sum.term_count; i++) {
        struct dim_term term = dim_sum_get_term(&sum, i);
        dim upper_bound = 1;
        bool is_monotonic = term.coefficient > 0;
        for (dim rest = term.monomial; rest != 1 && is_monotonic;) {
            dim factor = dim_split_first_factor(rest, &rest);
            is_monotonic = dim_get_lower_bound(factor) >= 0;
            if (dim_has_kind(factor, DIM_INDEX))
                factor = dim_sub(dim_get_node(factor)->a, 1);
            else if (dim_has_kind(factor, DIM_MOD) && dim_get_index_vars(factor))
                factor = dim_sub(dim_get_node(factor)->b, 1);
            upper_bound = dim_mul(upper_bound, factor);
        }
        result = add_scaled(result, term.coefficient, is_monotonic ? upper_bound : term.monomial);
    }
    return result;
}

bool dim_is_provably_le(dim a, dim b) {
    if (a == b ||
        (dim_get_upper_bound(a) <= dim_get_lower_bound(b) && !is_unbounded(dim_get_upper_bound(a))))
        return true;
    if (dim_is_constant(a) && dim_is_constant(b))
        return a <= b;
    if (dim_has_kind(a, DIM_MIN) && (dim_get_node(a)->a == b || dim_get_node(a)->b == b))
        return true;
    if (dim_has_kind(b, DIM_MAX) && (dim_get_node(b)->a == a || dim_get_node(b)->b == a))
        return true;
    dim difference = dim_sub(a, b);
    return dim_get_upper_bound(difference) <= 0 ||
           (dim_get_index_vars(difference) &&
            dim_get_upper_bound(maximize_index_vars(difference)) <= 0);
}

/// Interns a min or max that cannot be simplified, with its operands in canonical order.
static dim intern_min_max(enum dim_kind kind, dim a, dim b) {
    bool swap =
        dim_is_constant(a) || (!dim_is_constant(b) && dim_get_node(b)->id < dim_get_node(a)->id);
    return dim_intern(kind, swap ? b : a, swap ? a : b);
}

dim dim_min(dim a, dim b) {
    if (dim_is_provably_le(a, b))
        return a;
    return dim_is_provably_le(b, a) ? b : intern_min_max(DIM_MIN, a, b);
}

dim dim_max(dim a, dim b) {
    if (dim_is_provably_le(a, b))
        return b;
    if (dim_is_provably_le(b, a))
        return a;
    // max(max(x, c) + k, b) = max(x + k, b) if c + k <= b. This keeps repeated crops simple.
    int64_t shift = dim_as_sum(a).constant;
    dim inner = dim_is_constant(a) ? a : dim_sub(a, shift);
    if (dim_has_kind(inner, DIM_MAX) && dim_is_constant(dim_get_node(inner)->b) &&
        dim_is_provably_le(dim_add(dim_get_node(inner)->b, shift), b))
        return dim_max(dim_add(dim_get_node(inner)->a, shift), b);
    return intern_min_max(DIM_MAX, a, b);
}

dim dim_clamp(dim value, dim low, dim high) {
    return dim_min(dim_max(value, low), high);
}

dim dim_apply_binary(enum dim_kind kind, dim a, dim b) {
    switch (kind) {
    case DIM_DIV: return dim_div(a, b);
    case DIM_MOD: return dim_mod(a, b);
    case DIM_MIN: return dim_min(a, b);
    case DIM_MAX: return dim_max(a, b);
    default: return dim_mul(a, b);
    }
}
