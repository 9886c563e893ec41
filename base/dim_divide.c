// Floor division and remainder. Reshape indices use these, so their simplification determines
// whether a sequence of views reduces to affine strides.
#include "base/dim_intern.h"
#include "base/integer.h"

/// dividend = quotient * divisor + remainder
struct division {
    dim quotient, remainder;
};

static int get_degree(dim monomial) {
    int count = 0;
    for (; monomial != 1; count++)
        dim_split_first_factor(monomial, &monomial);
    return count;
}

/// Returns monomial / divisor, or 0 if `monomial` lacks a factor of `divisor`.
static dim divide_monomial(dim monomial, dim divisor) {
    dim quotient = 1;
    while (monomial != 1 && divisor != 1) {
        dim divisor_rest = 1;
        dim factor = dim_split_first_factor(monomial, &monomial);
        if (factor == dim_split_first_factor(divisor, &divisor_rest))
            divisor = divisor_rest;
        else
            quotient = dim_mul(quotient, factor);
    }
    return divisor == 1 ? dim_mul(quotient, monomial) : 0;
}

static struct dim_term get_leading_term(dim value) {
    struct dim_sum sum = dim_as_sum(value);
    struct dim_term leading = {sum.constant, 1};
    for (int i = 0; i < sum.term_count; i++) {
        struct dim_term term = dim_sum_get_term(&sum, i);
        if (get_degree(term.monomial) >= get_degree(leading.monomial))
            leading = term;
    }
    return leading;
}

/// One step of polynomial long division: extracts the terms of `dividend` that are multiples of the
/// leading term of `divisor`.
static struct division extract_multiples(dim dividend, dim divisor) {
    struct dim_term leading = get_leading_term(divisor);
    struct dim_sum sum = dim_as_sum(dividend);
    dim quotient =
        dim_is_constant(divisor) ? dim_make_constant(floor_divide(sum.constant, divisor)) : 0;
    for (int i = 0; i < sum.term_count; i++) {
        struct dim_term term = dim_sum_get_term(&sum, i);
        if (floor_modulo(term.coefficient, leading.coefficient) == 0)
            quotient = dim_add(
                quotient,
                dim_mul(dim_make_constant(floor_divide(term.coefficient, leading.coefficient)),
                        divide_monomial(term.monomial, leading.monomial)));
    }
    dim remainder = dim_sub(dividend, dim_mul(quotient, divisor));
    if (dim_get_complexity(remainder) > dim_get_complexity(dividend) ||
        (dim_get_lower_bound(remainder) < 0 && !dim_is_constant(divisor)))
        return (struct division){0, dividend};
    return (struct division){quotient, remainder};
}

/// Returns whether 0 <= value < limit can be proved.
static bool is_in_range(dim value, dim limit) {
    return dim_get_lower_bound(value) >= 0 && dim_is_provably_le(dim_add(value, 1), limit);
}

static int64_t compute_gcd(int64_t a, int64_t b) {
    return b == 0 ? max_i64(a, -a) : compute_gcd(b, floor_modulo(a, b));
}

/// Returns the largest proper factor f > 1 of a constant `divisor` for which
/// extract_multiples(dividend, f) has a remainder in [0, f); or 0 if there is none.
static int64_t find_separable_factor(dim dividend, dim divisor) {
    struct dim_sum sum = dim_as_sum(dividend);
    int64_t best = 0;
    for (int i = 0; i < sum.term_count && dim_is_constant(divisor); i++) {
        int64_t factor = compute_gcd(divisor, dim_sum_get_term(&sum, i).coefficient);
        if (factor > max_i64(best, 1) && factor < divisor &&
            is_in_range(extract_multiples(dividend, factor).remainder, factor))
            best = factor;
    }
    return best;
}

/// Divides the `remainder` that extract_multiples leaves by the non-negative `divisor`.
static dim divide_remainder(dim remainder, dim divisor) {
    if (remainder == 0 || is_in_range(remainder, divisor))
        return 0;
    int64_t factor = find_separable_factor(remainder, divisor);
    if (factor)
        return dim_div(extract_multiples(remainder, factor).quotient, divisor / factor);

    // (x / e + c) / d is (x + c e) / (e d), which avoids nesting for consecutive strided layers.
    int64_t constant = dim_as_sum(remainder).constant;
    dim inner = dim_sub(remainder, constant);
    if (dim_has_kind(inner, DIM_DIV) && dim_get_lower_bound(dim_get_node(inner)->b) >= 0 &&
        (!dim_is_constant(dim_get_node(inner)->b) || dim_get_node(inner)->b <= INT32_MAX)) {
        dim x = dim_get_node(inner)->a, e = dim_get_node(inner)->b;
        return dim_div(dim_add(x, dim_mul(constant, e)), dim_mul(e, divisor));
    }
    return dim_intern(DIM_DIV, remainder, divisor);
}

dim dim_div(dim a, dim b) {
    if (dim_is_constant(a) && dim_is_constant(b))
        return dim_make_constant(floor_divide(a, b));
    if (b == 0 || b == 1)
        return dim_mul(a, b);
    if (dim_get_lower_bound(b) < 0)
        return dim_is_constant(b) ? dim_div(dim_sub(0, a), dim_sub(0, b))
                                  : dim_intern(DIM_DIV, a, b);
    struct division division = extract_multiples(a, b);
    return dim_add(division.quotient, divide_remainder(division.remainder, b));
}

dim dim_mod(dim a, dim b) {
    if (dim_is_constant(a) && dim_is_constant(b))
        return dim_make_constant(floor_modulo(a, b));
    if (b == 0 || b == 1)
        return 0;
    if (dim_get_lower_bound(b) < 0)
        return dim_intern(DIM_MOD, a, b);
    dim remainder = extract_multiples(a, b).remainder;
    if (remainder == 0 || is_in_range(remainder, b))
        return remainder;
    int64_t factor = find_separable_factor(remainder, b);
    if (factor) {
        struct division division = extract_multiples(remainder, factor);
        return dim_add(dim_mul(dim_mod(division.quotient, b / factor), factor), division.remainder);
    }
    if (dim_has_kind(remainder, DIM_MOD) && dim_get_lower_bound(dim_get_node(remainder)->b) > 0 &&
        extract_multiples(dim_get_node(remainder)->b, b).remainder == 0)
        return dim_mod(dim_get_node(remainder)->a, b);
    return dim_intern(DIM_MOD, remainder, b);
}

dim dim_ceil_div(dim a, dim b) {
    return dim_div(dim_add(a, dim_sub(b, 1)), b);
}

dim dim_round_up(dim a, dim multiple) {
    return dim_mul(dim_ceil_div(a, multiple), multiple);
}
