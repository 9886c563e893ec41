// Formatting of symbolic expressions in infix notation.
#include "base/dim_intern.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const char *format_symbol(const char *name) {
    bool is_identifier = strspn(name, LETTERS) && !name[strspn(name, LETTERS "0123456789.")];
    return is_identifier ? name : quote_name(name);
}

static const char *format_operand(dim value) {
    bool needs_parentheses = dim_has_kind(value, DIM_SUM) || dim_has_kind(value, DIM_DIV) ||
                             dim_has_kind(value, DIM_MOD) || dim_has_kind(value, DIM_PRODUCT);
    return needs_parentheses ? scratch_format("(%s)", dim_format(value)) : dim_format(value);
}

static const char *format_factor(dim value) {
    return dim_has_kind(value, DIM_PRODUCT) ? dim_format(value) : format_operand(value);
}

static uint64_t get_magnitude(int64_t value) {
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static const char *format_sum(const struct dim_node *node) {
    struct text text = text_create(get_scratch_arena());
    for (int i = 0; i < node->term_count; i++) {
        struct dim_term term = node->terms[i];
        if (term.coefficient < 0)
            text_append(&text, i ? " - " : "-");
        else if (i)
            text_append(&text, " + ");
        if (get_magnitude(term.coefficient) != 1)
            text_append(&text, "%" PRIu64 "*", get_magnitude(term.coefficient));
        text_append(&text, "%s",
                    term.coefficient == 1 ? dim_format(term.monomial)
                                          : format_factor(term.monomial));
    }
    if (node->immediate)
        text_append(&text, " %c %" PRIu64, node->immediate < 0 ? '-' : '+',
                    get_magnitude(node->immediate));
    return text.chars;
}

const char *dim_format(dim value) {
    if (dim_is_constant(value))
        return scratch_format("%" PRId64, value);
    if (is_complex_size(value))
        return scratch_format("size#%d", dim_get_node(value)->id);
    const struct dim_node *node = dim_get_node(value);
    switch (node->kind) {
    case DIM_SYMBOL: return format_symbol(node->name);
    case DIM_INDEX: return scratch_format("i%" PRId64, node->immediate);
    case DIM_LOCAL: return scratch_format("v%" PRId64, node->immediate);
    case DIM_DIV: return scratch_format("%s/%s", format_operand(node->a), format_operand(node->b));
    case DIM_MOD: return scratch_format("%s%%%s", format_operand(node->a), format_operand(node->b));
    case DIM_MIN: return scratch_format("min(%s, %s)", dim_format(node->a), dim_format(node->b));
    case DIM_MAX: return scratch_format("max(%s, %s)", dim_format(node->a), dim_format(node->b));
    case DIM_PRODUCT:
        return scratch_format("%s*%s", format_factor(node->a), format_factor(node->b));
    case DIM_SUM: break;
    }
    return format_sum(node);
}
