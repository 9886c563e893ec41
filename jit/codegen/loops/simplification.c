// Splitting and merging the loops of a nest to match its memory accesses.
#include "jit/codegen/loops/loop_nest.h"

enum { MIN_VECTOR_LOOP_LENGTH = 8, MAX_LOOPS = 2 * MAX_RANK };

struct simplifier {
    struct loop_nest *nest;
    struct index_uses uses;
    /// Never split or merged: they select a concat input or bound a loop.
    index_var_set pinned_vars;
    index_var_set used_vars;
};

static struct simplifier make_simplifier(struct loop_nest *nest) {
    struct simplifier simplifier = {.nest = nest,
                                    .uses = loop_nest_collect_index_uses(nest),
                                    .used_vars = nest->loops.index_vars |
                                                 (INDEX_VAR_BIT(FIRST_FREE_VAR) - 1)};
    FOR_EACH (expression, nest->graph->expressions)
        if ((*expression)->kind == EXPRESSION_CONCAT)
            simplifier.pinned_vars |= dim_get_index_vars((*expression)->address.offset);
    FOR_EACH (set, simplifier.uses.loop_sets)
        FOR_EACH_INDEX_VAR (index_var, (*set)->index_vars)
            simplifier.pinned_vars |= dim_get_index_vars((*set)->intervals[index_var].end);
    return simplifier;
}

static void substitute_index_vars(const struct simplifier *simplifier, index_var_set index_vars,
                                  const dim *values) {
    FOR_EACH (use, simplifier->uses.index_expressions)
        **use = dim_simplify_div_mod(dim_substitute(**use, index_vars, values));
}

/// Returns whether `index_var` is not pinned, and every loop over it has the range [0, extent).
static bool has_full_range(const struct simplifier *simplifier, int index_var, dim extent) {
    FOR_EACH (set, simplifier->uses.loop_sets) {
        struct interval interval = (*set)->intervals[index_var];
        if ((*set)->index_vars & INDEX_VAR_BIT(index_var) &&
            (interval.begin != 0 || interval.end != extent))
            return false;
    }
    return !(simplifier->pinned_vars & INDEX_VAR_BIT(index_var));
}

// ---- Splitting

static bool is_store_contiguous_along(const struct simplifier *simplifier, int index_var) {
    dim stride = 0;
    return dim_get_stride(simplifier->nest->graph->stores.items[0].address.offset, index_var,
                          &stride) &&
           stride == 1;
}

static bool can_split(const struct simplifier *simplifier, const struct dim_node *division) {
    dim divisor = division->b;
    if (!dim_has_kind(division->a, DIM_INDEX) || dim_get_index_vars(divisor) ||
        dim_get_lower_bound(divisor) < 0)
        return false;
    const struct dim_node *index = dim_get_node(division->a);
    int index_var = (int)index->immediate;
    return index_var != GATHER_VAR && dim_mod(index->a, divisor) == 0 &&
           dim_div(index->a, divisor) != 1 && has_full_range(simplifier, index_var, index->a) &&
           (dim_get_upper_bound(divisor) >= MIN_VECTOR_LOOP_LENGTH ||
            simplifier->nest->graph->e->target->permute_element_sizes ||
            !is_store_contiguous_along(simplifier, index_var));
}

static const struct dim_node *find_division(const struct simplifier *simplifier, dim value) {
    if (!dim_get_index_vars(value) || dim_has_kind(value, DIM_INDEX))
        return NULL;
    const struct dim_node *node = dim_get_node(value), *found = NULL;
    if ((node->kind == DIM_DIV || node->kind == DIM_MOD) && can_split(simplifier, node))
        return node;
    for (int i = 0; i < node->term_count && !found; i++)
        found = find_division(simplifier, node->terms[i].monomial);
    if (!found)
        found = find_division(simplifier, node->a);
    return found ? found : find_division(simplifier, node->b);
}

/// Splits the loop over the dividend of `division` into loops over the quotient and the remainder.
static void split_loop(struct simplifier *simplifier, const struct dim_node *division) {
    struct dim_pool *dims = division->pool;
    int outer = (int)dim_get_node(division->a)->immediate,
        inner = get_lowest_index_var(~simplifier->used_vars);
    dim inner_extent = division->b,
        outer_extent = dim_div(dim_get_node(division->a)->a, inner_extent);
    dim values[INDEX_VAR_COUNT] = {0};
    values[outer] = dim_add(dim_mul(dim_make_index_var(dims, outer, outer_extent), inner_extent),
                            dim_make_index_var(dims, inner, inner_extent));
    substitute_index_vars(simplifier, INDEX_VAR_BIT(outer), values);
    FOR_EACH (set, simplifier->uses.loop_sets) {
        if (!((*set)->index_vars & INDEX_VAR_BIT(outer)))
            continue;
        (*set)->index_vars |= INDEX_VAR_BIT(inner);
        (*set)->intervals[outer] = make_full_interval(outer_extent);
        (*set)->intervals[inner] = make_full_interval(inner_extent);
    }
    if (simplifier->nest->row_vars & INDEX_VAR_BIT(outer))
        simplifier->nest->row_vars |= INDEX_VAR_BIT(inner);
    simplifier->nest->covered_axes[outer] = 0;
    simplifier->used_vars |= INDEX_VAR_BIT(inner);
}

static bool split_next_loop(struct simplifier *simplifier) {
    FOR_EACH (use, simplifier->uses.index_expressions) {
        const struct dim_node *division = find_division(simplifier, **use);
        if (division) {
            split_loop(simplifier, division);
            return true;
        }
    }
    return false;
}

// ---- Merging

static bool has_both_or_neither(index_var_set set, int a, int b) {
    return !(set & INDEX_VAR_BIT(a)) == !(set & INDEX_VAR_BIT(b));
}

static bool can_merge(const struct simplifier *simplifier, int outer, int inner, dim length) {
    if (outer == inner || simplifier->pinned_vars & INDEX_VAR_BIT(outer) ||
        !has_full_range(simplifier, inner, length) ||
        !has_both_or_neither(simplifier->nest->row_vars, outer, inner))
        return false;
    FOR_EACH (set, simplifier->uses.loop_sets)
        if (!has_both_or_neither((*set)->index_vars, outer, inner))
            return false;
    FOR_EACH (use, simplifier->uses.index_expressions) {
        dim outer_stride = 0, inner_stride = 0;
        if (!dim_get_stride(**use, outer, &outer_stride) ||
            !dim_get_stride(**use, inner, &inner_stride) || dim_get_index_vars(inner_stride) ||
            outer_stride != dim_mul(inner_stride, length))
            return false;
    }
    return true;
}

static void merge_loops(const struct simplifier *simplifier, int outer, int inner, dim length) {
    dim values[INDEX_VAR_COUNT] = {0};
    values[inner] = make_unbounded_index(simplifier->nest->graph->e, inner);
    substitute_index_vars(simplifier, INDEX_VAR_BIT(outer) | INDEX_VAR_BIT(inner), values);
    FOR_EACH (set, simplifier->uses.loop_sets) {
        struct interval interval = (*set)->intervals[outer];
        (*set)->index_vars &= ~INDEX_VAR_BIT(outer);
        (*set)->intervals[inner] =
            (struct interval){dim_mul(interval.begin, length), dim_mul(interval.end, length),
                              dim_mul(interval.max_length, length)};
    }
    simplifier->nest->row_vars &= ~INDEX_VAR_BIT(outer);
    index_var_set *covered_axes = simplifier->nest->covered_axes;
    bool in_order =
        covered_axes[outer] && covered_axes[outer] < (covered_axes[inner] & -covered_axes[inner]);
    covered_axes[inner] = in_order ? covered_axes[outer] | covered_axes[inner] : 0;
}

static bool merge_next_pair(const struct simplifier *simplifier, const struct loop_set *set) {
    FOR_EACH_INDEX_VAR (inner, set->index_vars) {
        dim length = set->intervals[inner].end;
        FOR_EACH_INDEX_VAR (outer, set->index_vars) {
            if (length == set->intervals[inner].max_length &&
                can_merge(simplifier, outer, inner, length)) {
                merge_loops(simplifier, outer, inner, length);
                return true;
            }
        }
    }
    return false;
}

void loop_nest_simplify(struct loop_nest *nest) {
    struct simplifier simplifier = make_simplifier(nest);
    for (int split_count = 0; split_count < MAX_LOOPS - MAX_RANK && split_next_loop(&simplifier);
         split_count++)
        continue;
    FOR_EACH (set, simplifier.uses.loop_sets)
        while (merge_next_pair(&simplifier, *set))
            continue;
    expression_graph_update_index_vars(nest->graph);
}
