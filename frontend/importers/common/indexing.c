#include "frontend/importers/common/indexing.h"

// ---- Scatters

kiln_var build_scatter(const struct conversion *c, kiln_var x, struct scatter_destinations to,
                       kiln_var updates, kiln_scatter_reduction reduction) {
    return to.has_tuples ? kiln_scatter_nd(c->p, x, to.indices, updates, reduction)
                         : kiln_scatter_elements(c->p, x, to.indices, updates, to.axis, reduction);
}

/// floor((x + the sum of its updates) / counts), in i64. The high and the low 32 bits are summed
/// separately, so that nothing overflows.
static kiln_var build_integer_mean(const struct conversion *c, kiln_var x,
                                   struct scatter_destinations to, kiln_var updates,
                                   kiln_var counts) {
    kiln_program *p = c->p;
    kiln_var base = build_scalar(c, KILN_I64, 0x1p32);
    kiln_var high = build_scatter(c, kiln_primitive_floor_divide(p, x, base), to,
                                  kiln_primitive_floor_divide(p, updates, base), KILN_SCATTER_ADD);
    kiln_var low = build_scatter(c, kiln_primitive_floor_mod(p, x, base), to,
                                 kiln_primitive_floor_mod(p, updates, base), KILN_SCATTER_ADD);
    low = kiln_add(p, low, kiln_multiply(p, kiln_primitive_floor_mod(p, high, counts), base));
    return kiln_add(p, kiln_multiply(p, kiln_primitive_floor_divide(p, high, counts), base),
                    kiln_primitive_floor_divide(p, low, counts));
}

kiln_var build_scatter_mean(const struct conversion *c, kiln_var x, struct scatter_destinations to,
                            kiln_var updates, bool includes_self) {
    kiln_program *p = c->p;
    kiln_dtype dtype = kiln_var_dtype(p, x);
    REQUIRE(dtype != KILN_BOOL, "the data is bool, which has no mean");
    kiln_dtype sum_dtype = dtype_is_floating(dtype) ? KILN_F64 : KILN_I64;
    x = cast_to_dtype(c, x, sum_dtype);
    updates = cast_to_dtype(c, updates, sum_dtype);
    if (!includes_self)
        x = build_scatter(c, x, to, build_scalar_like(c, x, 0), KILN_SCATTER_REPLACE);
    kiln_var counts = kiln_fill_constant(p, sum_dtype, get_var_shape(c, x), includes_self, NULL);
    counts = build_scatter(c, counts, to, build_scalar_like(c, x, 1), KILN_SCATTER_ADD);
    counts = apply_with_scalar(c, kiln_primitive_max, counts, 1);
    kiln_var mean =
        sum_dtype == KILN_I64
            ? build_integer_mean(c, x, to, updates, counts)
            : kiln_primitive_divide(p, build_scatter(c, x, to, updates, KILN_SCATTER_ADD), counts);
    return cast_to_dtype(c, mean, dtype);
}

// ---- Distinct slices

kiln_var build_argsort(const struct conversion *c, kiln_var vector) {
    kiln_var order = {0};
    kiln_topk(c->p, vector, get_axis_size(c, vector, 0), 0, false, &order);
    return order;
}

/// Returns the indices that sort the rows of `matrix`, by a stable sort on each column from the
/// last to the first.
static kiln_var argsort_rows(const struct conversion *c, kiln_var matrix) {
    enum { COLUMN, ORDER, CARRIED_COUNT };
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, matrix);
    kiln_var order = kiln_arange(p, KILN_I64, shape.at[0], 0, 1);
    if (shape.at[1] == 0)
        return order;
    kiln_var carried[] = {build_dim_scalar(c, KILN_I64, shape.at[1]), order};
    kiln_while(p, apply_with_scalar(c, kiln_primitive_greater, carried[COLUMN], 0), carried,
               CARRIED_COUNT, NULL);
    carried[COLUMN] = apply_with_scalar(c, kiln_add, carried[COLUMN], -1);
    kiln_var keys = kiln_gather(p, kiln_gather(p, matrix, carried[COLUMN], 1), carried[ORDER], 0);
    carried[ORDER] = kiln_gather(p, carried[ORDER], build_argsort(c, keys), 0);
    kiln_end_while(p, apply_with_scalar(c, kiln_primitive_greater, carried[COLUMN], 0), carried,
                   CARRIED_COUNT);
    return carried[ORDER];
}

/// Gives each row of `matrix` an integer that compares with the others as the row does.
static kiln_var rank_rows(const struct conversion *c, kiln_var matrix) {
    kiln_program *p = c->p;
    kiln_var order = argsort_rows(c, matrix);
    kiln_var predecessors =
        kiln_relu(p, kiln_arange(p, KILN_I64, get_axis_size(c, order, 0), -1, 1));
    kiln_var differs =
        kiln_primitive_not_equal(p, kiln_gather(p, matrix, order, 0),
                                 kiln_gather(p, matrix, kiln_gather(p, order, predecessors, 0), 0));
    kiln_var steps = kiln_cast(p, kiln_reduce_any(p, differs, KILN_DIMS(1), false), KILN_I64);
    return kiln_scatter(p, order, order, kiln_cumsum(p, steps, 0, false, false), 0,
                        KILN_SCATTER_REPLACE);
}

kiln_unique_results build_unique_slices(const struct conversion *c, kiln_var x, int axis) {
    int rank = get_var_rank(c, x);
    axis = normalize_axis(axis, rank);
    if (rank == 1)
        return kiln_unique(c->p, x);
    kiln_var rows = merge_axes(c, move_axis(c, x, axis, 0), 1, rank - 1);
    kiln_unique_results unique = kiln_unique(c->p, rank_rows(c, rows));
    unique.values = kiln_gather(c->p, x, unique.first, axis);
    return unique;
}

kiln_unique_results order_by_first_occurrence(const struct conversion *c,
                                              kiln_unique_results unique, int axis) {
    kiln_var order = build_argsort(c, unique.first);
    unique.values = kiln_gather(c->p, unique.values, order, axis);
    unique.first = kiln_gather(c->p, unique.first, order, 0);
    unique.counts = kiln_gather(c->p, unique.counts, order, 0);
    unique.inverse = kiln_gather(c->p, build_argsort(c, order), unique.inverse, 0);
    return unique;
}

// ---- Searching

struct binary_search {
    kiln_var sorted, values;
    bool counts_equal;
};

/// Each result is in [counts, counts + remaining]. Returns the counts for half of `remaining`, if
/// `distance` is the other half, rounded up.
static kiln_var bisect(const struct conversion *c, const struct binary_search *search,
                       kiln_var counts, kiln_var distance) {
    kiln_var advanced = kiln_add(c->p, counts, distance);
    kiln_var pivots = (get_var_rank(c, search->sorted) == 1 ? kiln_gather : kiln_gather_elements)(
        c->p, search->sorted, apply_with_scalar(c, kiln_add, advanced, -1), -1);
    kiln_var stays = (search->counts_equal ? kiln_primitive_greater : kiln_primitive_greater_equal)(
        c->p, pivots, search->values);
    return kiln_select(c->p, stays, counts, advanced);
}

static kiln_var bisect_in_loop(const struct conversion *c, const struct binary_search *search,
                               kiln_var counts, kiln_dim size) {
    enum { COUNTS, REMAINING, CARRIED_COUNT };
    kiln_program *p = c->p;
    kiln_var carried[CARRIED_COUNT] = {counts, build_dim_scalar(c, KILN_I64, size)};
    kiln_while(p, apply_with_scalar(c, kiln_primitive_greater, carried[REMAINING], 0), carried,
               CARRIED_COUNT, NULL);
    kiln_var half = apply_with_scalar(c, kiln_primitive_right_shift, carried[REMAINING], 1);
    carried[COUNTS] =
        bisect(c, search, carried[COUNTS], kiln_primitive_subtract(p, carried[REMAINING], half));
    carried[REMAINING] = half;
    kiln_end_while(p, apply_with_scalar(c, kiln_primitive_greater, half, 0), carried,
                   CARRIED_COUNT);
    return carried[COUNTS];
}

kiln_var search_sorted(const struct conversion *c, kiln_var sorted, kiln_var values,
                       bool counts_equal) {
    struct binary_search search = {sorted, values, counts_equal};
    kiln_dim size = get_axis_size(c, sorted, -1);
    kiln_var counts = kiln_fill_constant(c->p, KILN_I64, get_var_shape(c, values), 0, NULL);
    if (!kiln_dim_is_constant(size))
        return bisect_in_loop(c, &search, counts, size);
    for (; size > 0; size /= 2) // Unrolled steps can fuse.
        counts = bisect(c, &search, counts, build_dim_scalar(c, KILN_I64, size - size / 2));
    return counts;
}
