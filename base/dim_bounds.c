// Interval analysis of a new expression, for proofs, and a value estimate, for cost models.
#include "base/dim_intern.h"
#include "base/integer.h"

#include <math.h>

// ---- Bounds

static int64_t multiply_bounds(int64_t a, int64_t b) {
    int64_t product = 0;
    if (__builtin_mul_overflow(a, b, &product) || is_unbounded(product))
        return (a < 0) == (b < 0) ? INT64_MAX : -INT64_MAX;
    return product;
}

/// Adds two lower or two upper bounds. Returns `unbounded` if either is unbounded, or on overflow.
static int64_t add_bounds(int64_t a, int64_t b, int64_t unbounded) {
    int64_t sum = 0;
    return is_unbounded(a) || is_unbounded(b) || __builtin_add_overflow(a, b, &sum) ? unbounded
                                                                                    : sum;
}

static void compute_sum_bounds(struct dim_node *node) {
    node->lower_bound = node->upper_bound = node->immediate;
    for (int i = 0; i < node->term_count; i++) {
        int64_t from = multiply_bounds(node->terms[i].coefficient,
                                       dim_get_lower_bound(node->terms[i].monomial));
        int64_t to = multiply_bounds(node->terms[i].coefficient,
                                     dim_get_upper_bound(node->terms[i].monomial));
        node->lower_bound = add_bounds(node->lower_bound, min_i64(from, to), -INT64_MAX);
        node->upper_bound = add_bounds(node->upper_bound, max_i64(from, to), INT64_MAX);
    }
}

static void compute_product_bounds(struct dim_node *node) {
    node->lower_bound = INT64_MAX;
    node->upper_bound = -INT64_MAX;
    for (int corner = 0; corner < 4; corner++) {
        int64_t value = multiply_bounds(
            corner & 1 ? dim_get_lower_bound(node->a) : dim_get_upper_bound(node->a),
            corner & 2 ? dim_get_lower_bound(node->b) : dim_get_upper_bound(node->b));
        node->lower_bound = min_i64(node->lower_bound, value);
        node->upper_bound = max_i64(node->upper_bound, value);
    }
}

static int64_t divide_bound(int64_t bound, int64_t divisor) {
    return is_unbounded(bound) ? bound : floor_divide(bound, divisor);
}

static void compute_division_bounds(struct dim_node *node) {
    int64_t low = dim_get_lower_bound(node->a), high = dim_get_upper_bound(node->a);
    if (dim_get_lower_bound(node->b) < 0) {
        node->lower_bound = -INT64_MAX;
    } else if (node->kind == DIM_MOD) {
        if (!is_unbounded(dim_get_upper_bound(node->b)))
            node->upper_bound = max_i64(dim_get_upper_bound(node->b) - 1, 0);
    } else if (dim_is_constant(node->b)) {
        node->lower_bound = divide_bound(low, node->b);
        node->upper_bound = divide_bound(high, node->b);
    } else {
        node->lower_bound = min_i64(low, 0);
        node->upper_bound = max_i64(high, 0);
    }
}

static void compute_bounds(struct dim_node *node) {
    node->lower_bound = 0;
    node->upper_bound = INT64_MAX;
    switch (node->kind) {
    case DIM_SYMBOL:
    case DIM_LOCAL: break;
    case DIM_INDEX:
        if (!is_unbounded(dim_get_upper_bound(node->a)))
            node->upper_bound = max_i64(dim_get_upper_bound(node->a) - 1, 0);
        break;
    case DIM_DIV:
    case DIM_MOD: compute_division_bounds(node); break;
    case DIM_MIN:
        node->lower_bound = min_i64(dim_get_lower_bound(node->a), dim_get_lower_bound(node->b));
        node->upper_bound = min_i64(dim_get_upper_bound(node->a), dim_get_upper_bound(node->b));
        break;
    case DIM_MAX:
        node->lower_bound = max_i64(dim_get_lower_bound(node->a), dim_get_lower_bound(node->b));
        node->upper_bound = max_i64(dim_get_upper_bound(node->a), dim_get_upper_bound(node->b));
        break;
    case DIM_PRODUCT: compute_product_bounds(node); break;
    case DIM_SUM: compute_sum_bounds(node); break;
    }
}

// ---- Estimates

enum { SYMBOL_ESTIMATE = 128, MIN_QUOTIENT_ESTIMATE = 4 };

static double estimate_node_value(const struct dim_node *node) {
    double a = dim_estimate_value(node->a), b = dim_estimate_value(node->b),
           sum = (double)node->immediate;
    switch (node->kind) {
    case DIM_SYMBOL: return SYMBOL_ESTIMATE;
    case DIM_LOCAL: return 0;
    case DIM_INDEX: return floor(a / 2);
    case DIM_DIV: return floor(a / fmax(b, 1));
    case DIM_MOD: return floor(b / 2);
    case DIM_MIN: return fmin(a, b);
    case DIM_MAX: return fmax(a, b);
    case DIM_PRODUCT: return a * b;
    case DIM_SUM: break;
    }
    for (int i = 0; i < node->term_count; i++)
        sum += (double)node->terms[i].coefficient * dim_estimate_value(node->terms[i].monomial);
    return sum;
}

void dim_compute_bounds_and_estimate(struct dim_node *node) {
    compute_bounds(node);
    node->estimate = estimate_node_value(node);
    // A size that many strides have divided must not be estimated as 0.
    bool is_divided = (node->kind == DIM_DIV || node->kind == DIM_MAX) && dim_is_size(node);
    if (is_divided && node->upper_bound > INT16_MAX)
        node->estimate = fmax(node->estimate, MIN_QUOTIENT_ESTIMATE);
}
