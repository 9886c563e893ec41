// Elementwise ops of several operands, which broadcast.
#include "ops/compose.h"

#include "base/error.h"
#include "hlir/view.h"

#include <inttypes.h>

static struct node *lower_elementwise(const struct lowering *l) {
    return compose_binary(l->graph, l->op->variant, l->operands[0], l->operands[1]);
}

static struct node *lower_swapped(const struct lowering *l) {
    return compose_binary(l->graph, l->op->variant, l->operands[1], l->operands[0]);
}

static struct node *lower_logical(const struct lowering *l) {
    struct node *a = graph_cast(l->graph, l->operands[0], KILN_BOOL);
    return compose_binary(l->graph, l->op->variant, a,
                          graph_cast(l->graph, l->operands[1], KILN_BOOL));
}

/// Aligns axis 0 of operand b with axis `axis` of operand a.
static struct node *lower_at_axis(const struct lowering *l) {
    struct node *a = l->operands[0], *b = l->operands[1];
    int64_t axis = lowering_get_integer(l, "axis"), max_axis = a->shape.rank - b->shape.rank;
    if (axis != -1) {
        REQUIRE(axis >= 0 && axis <= max_axis,
                "axis is %" PRId64
                ", but must be -1 or in [0, rank(a) - rank(b)], which is [0, %" PRId64 "]",
                axis, max_axis);
        b = compose_unsqueeze(l->graph, b, (INDEX_VAR_BIT(max_axis - axis) - 1) << b->shape.rank);
    }
    return compose_binary(l->graph, l->op->variant, a, b);
}

/// True where truncating and floor division differ: `remainder` is non-zero, and its sign is not
/// that of `divisor`.
static struct node *build_needs_floor_correction(struct graph *graph, struct node *remainder,
                                                 struct node *divisor) {
    struct node *signs_differ = compose_binary(
        graph, ELEMENTWISE_XOR, compose_with_scalar(graph, ELEMENTWISE_LESS, remainder, 0),
        compose_with_scalar(graph, ELEMENTWISE_LESS, divisor, 0));
    return compose_binary(graph, ELEMENTWISE_AND, signs_differ,
                          compose_with_scalar(graph, ELEMENTWISE_NOT_EQUAL, remainder, 0));
}

static struct node *lower_floor_divide(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *a = l->operands[0], *b = l->operands[1],
                *quotient = compose_binary(graph, ELEMENTWISE_DIV, a, b);
    if (dtype_is_floating(a->dtype))
        return graph_add_unary(graph, ELEMENTWISE_FLOOR, quotient);
    struct node *correction =
        build_needs_floor_correction(graph, compose_binary(graph, ELEMENTWISE_MOD, a, b), b);
    return compose_binary(graph, ELEMENTWISE_SUB, quotient,
                          graph_cast(graph, correction, a->dtype));
}

/// A floating-point quotient may round up to an integer, as 1 / 0.1 does. The remainder is exact,
/// so this computes (a - remainder) / b, rounded to the nearest integer.
static struct node *lower_exact_floor_divide(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *a = l->operands[0], *b = l->operands[1];
    if (!dtype_is_floating(a->dtype))
        return lower_floor_divide(l);
    struct node *quotient = compose_binary(graph, ELEMENTWISE_DIV, a, b),
                *remainder = compose_binary(graph, ELEMENTWISE_MOD, a, b);
    struct node *estimate = compose_binary(graph, ELEMENTWISE_DIV,
                                           compose_binary(graph, ELEMENTWISE_SUB, a, remainder), b);
    estimate = compose_binary(
        graph, ELEMENTWISE_SUB, estimate,
        graph_cast(graph, build_needs_floor_correction(graph, remainder, b), a->dtype));
    struct node *rounded = graph_add_unary(graph, ELEMENTWISE_FLOOR, estimate);
    struct node *rounds_up =
        compose_binary(graph, ELEMENTWISE_LESS, compose_full_like(graph, estimate, 0.5),
                       compose_binary(graph, ELEMENTWISE_SUB, estimate, rounded));
    rounded =
        compose_binary(graph, ELEMENTWISE_ADD, rounded, graph_cast(graph, rounds_up, a->dtype));
    // A zero has the quotient's sign, and dividing by zero gives the quotient itself.
    rounded = graph_select(graph, compose_with_scalar(graph, ELEMENTWISE_EQUAL, rounded, 0),
                           compose_with_scalar(graph, ELEMENTWISE_MUL, quotient, 0), rounded);
    struct node *is_division_by_zero = graph_broadcast(
        graph, compose_with_scalar(graph, ELEMENTWISE_EQUAL, b, 0), &rounded->shape);
    return graph_select(graph, is_division_by_zero, quotient, rounded);
}

static struct node *lower_floor_mod(const struct lowering *l) {
    struct graph *graph = l->graph;
    struct node *remainder = compose_binary(graph, ELEMENTWISE_MOD, l->operands[0], l->operands[1]);
    struct node *b = graph_broadcast(graph, l->operands[1], &remainder->shape);
    remainder = graph_select(graph, build_needs_floor_correction(graph, remainder, b),
                             graph_add_binary(graph, ELEMENTWISE_ADD, remainder, b), remainder);
    if (!dtype_is_floating(b->dtype))
        return remainder;
    // A zero takes the divisor's sign too.
    struct node *magnitude = graph_add_unary(graph, ELEMENTWISE_ABS, remainder);
    return graph_select(graph, compose_with_scalar(graph, ELEMENTWISE_LESS, b, 0),
                        graph_add_unary(graph, ELEMENTWISE_NEG, magnitude), magnitude);
}

static struct node *lower_select(const struct lowering *l) {
    struct shape shape = l->operands[0]->shape;
    struct node *operands[3];
    for (int i = 1; i < 3; i++)
        shape = broadcast_shapes(l->graph, &shape, &l->operands[i]->shape);
    for (int i = 0; i < 3; i++)
        operands[i] = graph_broadcast(l->graph, l->operands[i], &shape);
    return graph_select(l->graph, operands[0], operands[1], operands[2]);
}

#define AXIS ATTRIBUTES(OPTIONAL("axis", INT, .integer = -1))

const struct op binary_ops[] = {
    {"add", 2, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_ADD, .doc = "a + b"},
    {"multiply", 2, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_MUL, .doc = "a * b"},
    {"elementwise_add", 2, NUMERIC_TYPES, lower_at_axis, ELEMENTWISE_ADD, AXIS,
     .doc = "a + b, with b's first axis at a's `axis`. With -1, their last axes are aligned."},
    {"elementwise_sub", 2, NUMERIC_TYPES, lower_at_axis, ELEMENTWISE_SUB, AXIS,
     .doc = "a - b, aligned as in elementwise_add."},
    {"elementwise_mul", 2, NUMERIC_TYPES, lower_at_axis, ELEMENTWISE_MUL, AXIS,
     .doc = "a * b, aligned as in elementwise_add."},
    {"elementwise_div", 2, NUMERIC_TYPES, lower_at_axis, ELEMENTWISE_DIV, AXIS,
     .doc = "a / b, aligned as in elementwise_add."},
    {"primitive_subtract", 2, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_SUB, .doc = "a - b"},
    {"primitive_divide", 2, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_DIV,
     .doc = "a / b. Integers truncate."},
    {"primitive_mod", 2, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_MOD,
     .doc = "The remainder that has a's sign, as C's % and fmod give."},
    {"primitive_floor_divide", 2, NUMERIC_TYPES, lower_floor_divide, .doc = "floor(a / b)"},
    {"exact_floor_divide", 2, NUMERIC_TYPES, lower_exact_floor_divide,
     .doc = "The floor of the unrounded quotient, as Python's // gives: 9 for 1 and 0.1."},
    {"primitive_floor_mod", 2, NUMERIC_TYPES, lower_floor_mod,
     .doc = "The remainder that has b's sign."},
    {"primitive_power", 2, NUMERIC_TYPES, lower_elementwise, ELEMENTWISE_POW,
     .doc = "a to the power b. For integers, a negative power is truncated."},
    {"primitive_max", 2, ORDERED_TYPES, lower_elementwise, ELEMENTWISE_MAX,
     .doc = "The maximum of a and b."},
    {"primitive_min", 2, ORDERED_TYPES, lower_elementwise, ELEMENTWISE_MIN,
     .doc = "The minimum of a and b."},
    {"primitive_less", 2, ORDERED_TYPES, lower_elementwise, ELEMENTWISE_LESS, .doc = "a < b"},
    {"primitive_less_equal", 2, ORDERED_TYPES, lower_elementwise, ELEMENTWISE_LESS_EQUAL,
     .doc = "a <= b"},
    {"primitive_greater", 2, ORDERED_TYPES, lower_swapped, ELEMENTWISE_LESS, .doc = "a > b"},
    {"primitive_greater_equal", 2, ORDERED_TYPES, lower_swapped, ELEMENTWISE_LESS_EQUAL,
     .doc = "a >= b"},
    {"primitive_equal", 2, ORDERED_TYPES, lower_elementwise, ELEMENTWISE_EQUAL, .doc = "a == b"},
    {"primitive_not_equal", 2, ORDERED_TYPES, lower_elementwise, ELEMENTWISE_NOT_EQUAL,
     .doc = "a != b"},
    {"primitive_logical_and", 2, ORDERED_TYPES, lower_logical, ELEMENTWISE_AND,
     .doc = "Whether neither is 0."},
    {"primitive_logical_or", 2, ORDERED_TYPES, lower_logical, ELEMENTWISE_OR,
     .doc = "Whether either is not 0."},
    {"primitive_logical_xor", 2, ORDERED_TYPES, lower_logical, ELEMENTWISE_XOR,
     .doc = "Whether exactly one is 0."},
    {"primitive_bitwise_and", 2, BITWISE_TYPES, lower_elementwise, ELEMENTWISE_AND, .doc = "a & b"},
    {"primitive_bitwise_or", 2, BITWISE_TYPES, lower_elementwise, ELEMENTWISE_OR, .doc = "a | b"},
    {"primitive_bitwise_xor", 2, BITWISE_TYPES, lower_elementwise, ELEMENTWISE_XOR, .doc = "a ^ b"},
    {"primitive_left_shift", 2, INTEGER_TYPES, lower_elementwise, ELEMENTWISE_SHIFT_LEFT,
     .doc = "a << b"},
    {"primitive_right_shift", 2, INTEGER_TYPES, lower_elementwise, ELEMENTWISE_SHIFT_RIGHT,
     .doc = "a >> b, keeping the sign."},
    {"atan2", 2, FLOAT_TYPES, lower_elementwise, ELEMENTWISE_ATAN2,
     .doc = "The angle of the point (b, a)."},
    {"select", 3, ANY_TYPE, lower_select, .operand_constraints = "bxx",
     .operand_names = "condition a b",
     .doc = "a where the bool `condition` holds, and b elsewhere."},
    {0},
};
