#include "frontend/importers/common/rank_variants.h"

#include "frontend/importers/common/blocks.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/variant_regions.h"

void request_rank_variants(const struct conversion *c, int first, int count) {
    enum { MAX_COMBINATIONS = 64 };
    int combination_count = count;
    for (const struct conversion *outer = c->outer; outer; outer = outer->outer)
        if (has_rank_variants(outer->op) && combination_count <= MAX_COMBINATIONS)
            combination_count *= outer->op->blocks.count;
    if (combination_count > MAX_COMBINATIONS)
        UNSUPPORTED("the result's rank depends on the run, and with earlier such ops has more than "
                    "%d combinations",
                    MAX_COMBINATIONS);
    struct model_op *op = (struct model_op *)c->op;
    op->variants.first = first;
    op->variants.requested_count = count;
    c->import->needs_restart = true;
}

bool drop_failed_variant(const struct conversion *c) {
    for (const struct conversion *outer = c->outer; outer; outer = outer->outer) {
        if (kiln_last_status() == KILN_INVALID && loop_can_probe(outer->op))
            return false;
        if (has_rank_variants(outer->op) && outer->op->variants.active_block) {
            outer->op->variants.active_block->is_dropped = true;
            c->import->needs_restart = true;
            return true;
        }
    }
    return false;
}

// ---- Squeezing

/// 1 if an axis of `size` is not squeezed, and otherwise 0.
static kiln_dim is_axis_kept(const struct conversion *c, kiln_dim size) {
    return kiln_dim_subtract(c->p, 1, are_dims_equal(c, size, 1));
}

/// The number of the first `axis_count` axes of `shape` that are not squeezed.
static kiln_dim count_kept_axes(const struct conversion *c, kiln_dims shape, int axis_count) {
    kiln_dim count = 0;
    for (int axis = 0; axis < axis_count; axis++)
        count = kiln_dim_add(c->p, count, is_axis_kept(c, shape.at[axis]));
    return count;
}

/// The sizes of `shape` that are not 1, given that there are `rank` of them.
static kiln_dims select_kept_sizes(const struct conversion *c, kiln_dims shape, int rank) {
    kiln_program *p = c->p;
    kiln_dims kept = {rank};
    for (int axis = 0; axis < shape.count; axis++) {
        kiln_dim size = kiln_dim_multiply(p, shape.at[axis], is_axis_kept(c, shape.at[axis]));
        kiln_dim index = count_kept_axes(c, shape, axis);
        for (int i = 0; i < rank; i++)
            kept.at[i] = kiln_dim_add(p, kept.at[i],
                                      kiln_dim_multiply(p, size, are_dims_equal(c, index, i)));
    }
    for (int i = 0; i < rank; i++)
        kept.at[i] = kiln_dim_max(p, kept.at[i], 0);
    return kept;
}

kiln_var squeeze_unit_axes(const struct conversion *c) {
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_var_shape(c, x);
    unsigned unit_axes = 0, dynamic_axes = 0;
    for (int axis = 0; axis < shape.count; axis++) {
        kiln_dim is_kept = is_axis_kept(c, shape.at[axis]);
        unit_axes |= (unsigned)(is_kept == 0) << axis;
        dynamic_axes |= (unsigned)!kiln_dim_is_constant(is_kept) << axis;
    }
    int max_rank = shape.count - __builtin_popcount(unit_axes);
    int min_rank = max_rank - __builtin_popcount(dynamic_axes);
    bool has_rank = c->op->variants.has_result_rank;
    int rank = has_rank ? c->op->variants.result_rank : max_rank;
    if (dynamic_axes && !has_rank && !has_poisoned_operand(c->op))
        request_rank_variants(c, max_rank, max_rank - min_rank + 1);
    if (rank == max_rank || rank == min_rank)
        return squeeze_axis_mask(c, x, rank == max_rank ? unit_axes : unit_axes | dynamic_axes);
    return reshape_exact(c, x, select_kept_sizes(c, shape, rank));
}

// ---- Variants

/// Returns the number of the variant that a run takes, as an i64 scalar.
static kiln_var build_selector(const struct conversion *c) {
    if (c->op->kind == OP_BRANCH_VARIANTS)
        return kiln_cast(c->p, get_scalar_operand(c, 0, KILN_BOOL), KILN_I64);
    kiln_dims shape = get_var_shape(c, get_operand(c, 0));
    return build_dim_scalar(c, KILN_I64, count_kept_axes(c, shape, shape.count));
}

static kiln_var is_variant_selected(const struct conversion *c, kiln_var selector, int index) {
    return apply_with_scalar(c, kiln_primitive_equal, selector, c->op->blocks.items[index].variant);
}

static void assert_variant_selected(const struct conversion *c, kiln_var selector, int index) {
    kiln_assert_all(c->p, is_variant_selected(c, selector, index),
                    "the rank of this op's result depends on the run, and the ops that follow do "
                    "not accept the rank that it has in this one");
}

/// The index of the only block to convert, or -1 if the run decides.
static int find_selected_block(const struct conversion *c, kiln_var selector) {
    kiln_tensor constant;
    if (c->op->blocks.count == 1 || c->import->diagnostics.count)
        return 0;
    if (!kiln_var_evaluate(c->p, selector, &constant))
        return -1;
    int index = c->op->blocks.count - 1;
    while (index && c->op->blocks.items[index].variant != *(const int64_t *)constant.data)
        index--;
    return index;
}

/// Whether `x` may be a shape or a list of axes, whose elements a merge would hide from consumers.
static bool may_be_shape(const struct conversion *c, kiln_var x) {
    kiln_dim count = get_element_count(c, get_var_shape(c, x));
    return !dtype_is_floating(kiln_var_dtype(c->p, x)) && kiln_dim_is_constant(count) &&
           count <= KILN_MAX_DIMS;
}

/// Appends the variant's tensor for the graph output `value`, with leading axes of size 1 up to the
/// rank of any variant, and then its own rank.
static void append_padded_output(const struct conversion *c, struct model_value *value,
                                 var_list *vars) {
    kiln_var x = get_value_var(c, value);
    int rank = get_var_rank(c, x);
    if (rank > value->merge.max_rank) {
        value->merge.max_rank = rank;
        c->import->needs_restart = true;
    }
    kiln_dims axes = make_arithmetic_dims(value->merge.max_rank - rank, 0, 1);
    PUSH(get_scratch_arena(), *vars, axes.count ? kiln_expand_dims(c->p, x, axes) : x);
    PUSH(get_scratch_arena(), *vars,
         value->run_time_rank.id ? value->run_time_rank : build_dim_scalar(c, KILN_I64, rank));
}

/// Returns the results of the variant in `block`, which has just been converted, and marks those
/// that cannot be merged with `previous`, the results of an earlier one.
static var_list read_variant_results(const struct conversion *c, struct model_block *block,
                                     const var_list *previous) {
    var_list vars = {0};
    block->contradicts_declaration = false;
    FOR_EACH (output, c->op->outputs) {
        struct model_value *value = *output;
        if (is_padded_output(c->op, value)) {
            append_padded_output(c, value, &vars);
            continue;
        }
        bool is_tensor = value->var.id && !value->members && !value->ragged.axes;
        kiln_var x = is_tensor ? value->var : build_scalar(c, KILN_BOOL, 0);
        int rank = get_var_rank(c, x);
        block->contradicts_declaration |= value->is_tensor && value->shape.count != rank;
        bool differs = previous->count && get_var_rank(c, previous->items[vars.count]) != rank;
        value->merge.has_failed |=
            !is_tensor || differs || (!value->merge.has_no_consumer && may_be_shape(c, x));
        PUSH(get_scratch_arena(), vars, x);
    }
    return vars;
}

static void bind_merged_results(const struct conversion *c, const kiln_var *vars) {
    for (int i = 0; i < c->op->outputs.count; i++) {
        struct model_value *value = c->op->outputs.items[i];
        set_exact_result(c, i, *vars++);
        value->run_time_rank = is_padded_output(c->op, value) ? *vars++ : KILN_NO_VAR;
    }
}

/// Builds a chain of branches, whose last else branch is the last variant.
static void convert_all_variants(const struct conversion *c, kiln_var selector) {
    struct model_op *op = (struct model_op *)c->op;
    int last = op->blocks.count - 1;
    var_list vars = {0};
    for (int i = 0; i <= last; i++) {
        if (i < last)
            kiln_if(c->p, is_variant_selected(c, selector, i));
        else
            assert_variant_selected(c, selector, i);
        FOR_EACH (output, op->outputs)
            (*output)->run_time_rank = KILN_NO_VAR;
        op->variants.active_block = &op->blocks.items[i];
        if (!convert_nested_block(c, i) || c->import->diagnostics.count)
            return;
        vars = read_variant_results(c, &op->blocks.items[i], &vars);
        if (i < last)
            kiln_else(c->p, vars.items, vars.count);
    }
    FOR_EACH (output, op->outputs)
        c->import->needs_restart |= (*output)->merge.has_failed;
    for (int i = 0; i < last; i++)
        kiln_end_if(c->p, vars.items, vars.count);
    bind_merged_results(c, vars.items);
}

kiln_var convert_rank_variants(const struct conversion *c) {
    ((struct model_op *)c->op)->variants.active_block = NULL;
    kiln_var selector = build_selector(c);
    int index = find_selected_block(c, selector);
    if (index < 0) {
        convert_all_variants(c, selector);
    } else {
        assert_variant_selected(c, selector, index);
        convert_nested_block(c, index);
    }
    return KILN_NO_VAR;
}
