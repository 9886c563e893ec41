#include "base/dim_evaluate.h"

#include "base/dim_intern.h"
#include "base/integer.h"
#include "base/text.h"

struct binding {
    int64_t generation; ///< `value` is valid while this equals the current generation.
    int64_t value;
};

struct bindings bindings_create(struct arena *arena, const struct dim_pool *pool) {
    return (struct bindings){.entries = NEW_ARRAY(arena, struct binding, pool->node_count),
                             .entry_count = pool->node_count,
                             .symbol_generation = 1,
                             .memo_generation = 1};
}

void bindings_clear(struct bindings *bindings) {
    bindings->symbol_generation = ++bindings->memo_generation;
}

void dim_bind(struct bindings *bindings, dim symbol, int64_t value) {
    const struct dim_node *node = dim_get_node(symbol);
    struct binding *entry = &bindings->entries[node->id];
    bindings->memo_generation += !node->has_tile_sizes &&
                                 entry->generation == bindings->symbol_generation &&
                                 entry->value != value;
    *entry = (struct binding){bindings->symbol_generation, value};
}

bool dim_is_bound(const struct bindings *bindings, dim symbol) {
    int id = dim_get_node(symbol)->id;
    return id < bindings->entry_count &&
           bindings->entries[id].generation == bindings->symbol_generation;
}

static int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
    int64_t product = 0, sum = 0;
    if (__builtin_mul_overflow(a, b, &product))
        dim_fail_overflow(a, '*', b);
    if (__builtin_add_overflow(product, c, &sum) || !dim_is_constant(sum))
        dim_fail_overflow(product, '+', c);
    return sum;
}

static int64_t evaluate_binary(enum dim_kind kind, int64_t a, int64_t b) {
    switch (kind) {
    case DIM_DIV: return floor_divide(a, b);
    case DIM_MOD: return floor_modulo(a, b);
    case DIM_MIN: return min_i64(a, b);
    case DIM_MAX: return max_i64(a, b);
    default: INVARIANT(kind == DIM_PRODUCT); return multiply_add(a, b, 0);
    }
}

static int64_t evaluate_uncached(struct bindings *bindings, const struct dim_node *node) {
    if (node->kind == DIM_INDEX)
        return bindings->index_values[node->immediate];
    int64_t a = dim_evaluate(bindings, node->a), b = dim_evaluate(bindings, node->b);
    int64_t sum = node->immediate;
    if (node->kind == DIM_SYMBOL)
        fail(KILN_INVALID, "the symbol %s has no value: make it a dimension of an input",
             quote_name(node->name));
    if (node->kind != DIM_SUM)
        return evaluate_binary(node->kind, a, b);
    for (int i = 0; i < node->term_count; i++) {
        struct dim_term term = node->terms[i];
        sum = multiply_add(term.coefficient, dim_evaluate(bindings, term.monomial), sum);
    }
    return sum;
}

int64_t dim_evaluate(struct bindings *bindings, dim value) {
    if (dim_is_constant(value))
        return value;
    const struct dim_node *node = dim_get_node(value);
    if (node->index_vars || node->id >= bindings->entry_count ||
        (node->has_tile_sizes && node->kind != DIM_SYMBOL))
        return evaluate_uncached(bindings, node);
    struct binding *entry = &bindings->entries[node->id];
    if (entry->generation !=
        (node->kind == DIM_SYMBOL ? bindings->symbol_generation : bindings->memo_generation))
        *entry = (struct binding){bindings->memo_generation, evaluate_uncached(bindings, node)};
    return entry->value;
}

static void evaluate_sum_row(struct bindings *bindings, const struct dim_node *sum, int index_var,
                             int64_t *row, int64_t count) {
    int64_t term[DIM_MAX_ROW_LENGTH];
    dim_evaluate_row(bindings, sum->immediate, index_var, row, count);
    for (int t = 0; t < sum->term_count; t++) {
        int64_t coefficient = sum->terms[t].coefficient;
        dim_evaluate_row(bindings, sum->terms[t].monomial, index_var, term, count);
        for (int64_t i = 0; i < count; i++)
            row[i] += coefficient * term[i];
    }
}

void dim_evaluate_row(struct bindings *bindings, dim value, int index_var, int64_t *row,
                      int64_t count) {
    enum { MAX_RECURSION_DEPTH = 16 }; // Each recursion level has a row on the stack.
    bool depends_on_var = dim_get_index_vars(value) & INDEX_VAR_BIT(index_var);
    if (depends_on_var && dim_get_node(value)->depth > MAX_RECURSION_DEPTH) {
        for (int64_t i = 0; i < count; i++, bindings->index_values[index_var]++)
            row[i] = dim_evaluate(bindings, value);
        bindings->index_values[index_var] -= count;
    } else if (!depends_on_var || dim_has_kind(value, DIM_INDEX)) {
        int64_t first = dim_evaluate(bindings, value);
        for (int64_t i = 0; i < count; i++)
            row[i] = first + (depends_on_var ? i : 0);
    } else if (dim_has_kind(value, DIM_SUM)) {
        evaluate_sum_row(bindings, dim_get_node(value), index_var, row, count);
    } else {
        const struct dim_node *node = dim_get_node(value);
        enum dim_kind kind = node->kind;
        int64_t b[DIM_MAX_ROW_LENGTH];
        dim_evaluate_row(bindings, node->a, index_var, row, count);
        dim_evaluate_row(bindings, node->b, index_var, b, count);
        for (int64_t i = 0; i < count; i++)
            row[i] = evaluate_binary(kind, row[i], b[i]);
    }
}
