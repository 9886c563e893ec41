// The simplifier must preserve an expression's value, and must cancel inverse reshapes.
#include "base/error.h"
#include "base/integer.h"
#include "base/shape.h"
#include "tests/support/run.h"

enum { SYMBOL_COUNT = 2, INDEX_COUNT = 3 };

struct sample {
    dim expression;
    int64_t value; ///< The expected value, computed with plain integers.
};

static struct sample leaves[SYMBOL_COUNT + INDEX_COUNT];

static struct sample make_random_sample(int depth) {
    if (depth == 0 || random_below(6) == 0) {
        int64_t constant = random_below(20) - 4;
        return random_below(3) ? leaves[random_below(SYMBOL_COUNT + INDEX_COUNT)]
                               : (struct sample){constant, constant};
    }
    struct sample a = make_random_sample(depth - 1),
                  b = make_random_sample(random_below(2) ? 0 : depth - 1);
    int operation = random_below(b.value == 0 ? 6 : 10);
    switch (operation) {
    case 0:
    case 1: return (struct sample){dim_add(a.expression, b.expression), a.value + b.value};
    case 2: return (struct sample){dim_sub(a.expression, b.expression), a.value - b.value};
    case 3: return (struct sample){dim_mul(a.expression, b.expression), a.value * b.value};
    case 4: return (struct sample){dim_min(a.expression, b.expression), min_i64(a.value, b.value)};
    case 5: return (struct sample){dim_max(a.expression, b.expression), max_i64(a.value, b.value)};
    default: break;
    }
    int64_t quotient = (int64_t)floor((double)a.value / (double)b.value);
    if (operation < 8)
        return (struct sample){dim_div(a.expression, b.expression), quotient};
    return (struct sample){dim_mod(a.expression, b.expression), a.value - quotient * b.value};
}

static void check_random_expressions(void) {
    struct dim_pool *pool = dim_pool_create(get_scratch_arena());
    for (int i = 0; i < SYMBOL_COUNT; i++)
        leaves[i] = (struct sample){dim_make_symbol(pool, i ? "m" : "n"), 1 + random_below(9)};
    struct bindings bindings = bindings_create(get_scratch_arena(), pool);
    for (int i = 0; i < SYMBOL_COUNT; i++)
        dim_bind(&bindings, leaves[i].expression, leaves[i].value);
    for (int index_var = 0; index_var < INDEX_COUNT; index_var++) {
        int64_t constant = 2 + random_below(12);
        struct sample extent = random_below(2) ? leaves[random_below(SYMBOL_COUNT)]
                                               : (struct sample){constant, constant};
        bindings.index_values[index_var] = random_below((int)extent.value);
        leaves[SYMBOL_COUNT + index_var] =
            (struct sample){dim_make_index_var(pool, index_var, extent.expression),
                            bindings.index_values[index_var]};
    }
    for (int i = 0; i < 100; i++) {
        struct sample s = make_random_sample(4);
        if (dim_evaluate(&bindings, s.expression) != s.value ||
            dim_evaluate(&bindings, dim_simplify_div_mod(s.expression)) != s.value ||
            s.value < dim_get_lower_bound(s.expression) ||
            s.value > dim_get_upper_bound(s.expression))
            cr_assert_fail("%s should be %ld, and within its bounds", dim_format(s.expression),
                           s.value);
    }
}

static void run_in_error_scope(void (*body)(void)) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        cr_assert_fail("%s", kiln_last_error());
    body();
    error_scope_leave(&scope);
}

Test(dim, simplification_preserves_values_and_bounds) {
    for (int iteration = 0; iteration < 1000; iteration++)
        run_in_error_scope(check_random_expressions);
}

static void check_rows(void) {
    struct dim_pool *pool = dim_pool_create(get_scratch_arena());
    struct bindings bindings = {.index_values = {3, 700}};
    dim value =
        dim_add(dim_mul(dim_make_index_var(pool, 0, 5), 1000), dim_make_index_var(pool, 1, 1000));
    int64_t expected[DIM_MAX_ROW_LENGTH], row[DIM_MAX_ROW_LENGTH];
    for (int i = 0; i < DIM_MAX_ROW_LENGTH; i++)
        expected[i] = 3700 + i;
    for (int level = 0; level < 40; level++) {
        value = dim_mod(dim_add(dim_mul(value, 7), level), 10007 + level);
        dim_evaluate_row(&bindings, value, 1, row, DIM_MAX_ROW_LENGTH);
        for (int i = 0; i < DIM_MAX_ROW_LENGTH; i++)
            expected[i] = (expected[i] * 7 + level) % (10007 + level);
        cr_assert_arr_eq(row, expected, sizeof row, "at level %d", level);
    }
}

Test(dim, a_row_is_evaluated_at_any_depth) {
    run_in_error_scope(check_rows);
}

static void check_reshapes(void) {
    struct dim_pool *pool = dim_pool_create(get_scratch_arena());
    dim height = dim_ceil_div(dim_make_symbol(pool, "h"), 2),
        width = dim_add(dim_make_symbol(pool, "w"), 1);
    struct shape shapes[] = {{3, {4, 6, 5}}, {4, {dim_make_symbol(pool, "n"), height, width, 8}}};
    for (int i = 0; i < 2; i++) {
        dim offset = dim_make_index_var(pool, 0, shape_count_elements(&shapes[i]));
        struct shape index = shape_unflatten_offset(&shapes[i], offset),
                     identity = shape_make_identity_index(pool, &shapes[i]);
        cr_expect_eq(shape_flatten_index(&shapes[i], &index), offset);
        index = shape_unflatten_offset(&shapes[i], shape_flatten_index(&shapes[i], &identity));
        cr_expect_eq(index.dims[index.rank - 1], identity.dims[identity.rank - 1], "%s",
                     shape_format(&index));
    }
    cr_expect_str_eq(dim_format(dim_ceil_div(dim_ceil_div(height, 2), 2)), "(h + 7)/8");
}

Test(dim, flatten_inverts_unflatten) {
    run_in_error_scope(check_reshapes);
}

Test(dim, overflow_is_rejected) {
    kiln_program *p = create_test_program();
    kiln_input(p, "x", KILN_F32, KILN_SHAPE((int64_t)1 << 40, (int64_t)1 << 40));
    EXPECT_FAILURE(kiln_program_validate(p), "input \"x\"", "overflows");
}
