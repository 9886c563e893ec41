#include "frontend/importers/common/einsum.h"

#include "frontend/importers/common/builder_helpers.h"

#include <string.h>

/// The axes of an ellipsis are labelled with consecutive digits, of which the last is 9.
static const char all_labels[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { DIGIT_COUNT = 10 };

/// A tensor with a label for each axis.
struct einsum_term {
    kiln_var x;
    const char *labels;
};

/// Returns the `labels` that occur in `others` if `keep_matches` is set, and otherwise the rest.
static char *filter_labels(const char *labels, const char *others, bool keep_matches) {
    char *result = arena_copy_string(get_scratch_arena(), labels), *end = result;
    for (; *labels; labels++)
        if ((strchr(others, *labels) != NULL) == keep_matches)
            *end++ = *labels;
    *end = '\0';
    return result;
}

static kiln_dims find_label_axes(struct einsum_term term, const char *labels) {
    kiln_dims axes = {0};
    for (; *labels; labels++)
        axes.at[axes.count++] = strchr(term.labels, *labels) - term.labels;
    return axes;
}

static kiln_dims get_label_sizes(const struct conversion *c, struct einsum_term term,
                                 const char *labels) {
    kiln_dims sizes = find_label_axes(term, labels), shape = get_var_shape(c, term.x);
    for (int i = 0; i < sizes.count; i++)
        sizes.at[i] = shape.at[sizes.at[i]];
    return sizes;
}

/// Returns `text` with its ellipsis replaced by `ellipsis_rank` digits.
static const char *expand_ellipsis(const char *text, int ellipsis_rank) {
    const char *ellipsis = strstr(text, "...");
    REQUIRE(ellipsis_rank >= 0 && ellipsis_rank <= KILN_MAX_RANK,
            "equation term %s does not match the operand ranks: its ellipsis has %d axes, outside "
            "[0, %d]",
            quote_name(text), ellipsis_rank, KILN_MAX_RANK);
    text = ellipsis ? scratch_format("%.*s%.*s%s", (int)(ellipsis - text), text, ellipsis_rank,
                                     all_labels + DIGIT_COUNT - ellipsis_rank, ellipsis + 3)
                    : text;
    REQUIRE(!*filter_labels(text, all_labels, false) && strlen(text) <= KILN_MAX_RANK,
            "equation term %s is malformed: expected at most %d letters", quote_name(text),
            KILN_MAX_RANK);
    return text;
}

/// Takes the diagonal of each pair of axes with the same label.
static struct einsum_term take_diagonals(const struct conversion *c, struct einsum_term term) {
    for (int axis = (int)strlen(term.labels) - 1; axis > 0; axis--) {
        int first = (int)(strchr(term.labels, term.labels[axis]) - term.labels);
        if (first == axis)
            continue;
        kiln_dims shape = get_var_shape(c, term.x);
        shape.at[axis] = 1;
        kiln_var indices =
            build_broadcast(c, build_iota(c, shape.at[first], first, shape.count), shape);
        term.x =
            kiln_squeeze(c->p, kiln_gather_elements(c->p, term.x, indices, axis), KILN_DIMS(axis));
        term.labels = scratch_format("%.*s%s", axis, term.labels, term.labels + axis + 1);
    }
    return term;
}

static struct einsum_term sum_other_labels(const struct conversion *c, struct einsum_term term,
                                           const char *kept_labels) {
    kiln_dims axes = find_label_axes(term, filter_labels(term.labels, kept_labels, false));
    return (struct einsum_term){axes.count ? kiln_reduce_sum(c->p, term.x, axes, false) : term.x,
                                filter_labels(term.labels, kept_labels, true)};
}

/// Transposes and reshapes `term` to [batch..., rows, columns].
static kiln_var reshape_to_matrices(const struct conversion *c, struct einsum_term term,
                                    const char *batch, const char *rows, const char *columns) {
    kiln_dims shape = get_label_sizes(c, term, batch);
    for (int i = 0; i < 2; i++) {
        kiln_dims merged = get_label_sizes(c, term, i ? columns : rows);
        shape.at[shape.count++] = get_element_count(c, merged);
    }
    return reshape_exact(
        c,
        kiln_transpose(c->p, term.x,
                       find_label_axes(term, scratch_format("%s%s%s", batch, rows, columns))),
        shape);
}

/// `live_labels` are the labels of the remaining operands and of the result.
static struct einsum_term contract_terms(const struct conversion *c, struct einsum_term a,
                                         struct einsum_term b, const char *live_labels) {
    a = sum_other_labels(c, a, scratch_format("%s%s", b.labels, live_labels));
    b = sum_other_labels(c, b, scratch_format("%s%s", a.labels, live_labels));
    const char *common = filter_labels(a.labels, b.labels, true);
    const char *batch = filter_labels(common, live_labels, true),
               *reduced = filter_labels(common, live_labels, false);
    const char *rows = filter_labels(a.labels, common, false),
               *columns = filter_labels(b.labels, common, false);
    struct einsum_term product = {.labels = scratch_format("%s%s%s", batch, rows, columns)};
    REQUIRE(strlen(product.labels) <= KILN_MAX_RANK,
            "intermediate product %s has too many axes: the limit is %d",
            quote_name(product.labels), KILN_MAX_RANK);
    kiln_var left = reshape_to_matrices(c, a, batch, rows, reduced);
    product.x = kiln_matmul(c->p, left, reshape_to_matrices(c, b, batch, reduced, columns), false,
                            false, 1);
    kiln_dims shape = slice_dims(get_var_shape(c, product.x), 0, (int)strlen(batch));
    for (int i = 0; i < 2; i++) {
        kiln_dims sizes = i ? get_label_sizes(c, b, columns) : get_label_sizes(c, a, rows);
        for (int axis = 0; axis < sizes.count; axis++)
            shape.at[shape.count++] = sizes.at[axis];
    }
    product.x = reshape_exact(c, product.x, shape);
    return product;
}

/// `text` follows the arrow. If it is NULL, the result has the ellipsis axes, and then each letter
/// that occurs once in `input_labels`.
static const char *get_result_labels(const char *text, const char *input_labels) {
    const char *digits =
        filter_labels(scratch_format("%.*s", DIGIT_COUNT, all_labels), input_labels, true);
    if (text)
        return expand_ellipsis(text, (int)strlen(digits));
    struct text labels = text_create(get_scratch_arena());
    text_append(&labels, "%s", digits);
    for (const char *letter = all_labels + DIGIT_COUNT; *letter; letter++)
        if (strchr(input_labels, *letter) &&
            strchr(input_labels, *letter) == strrchr(input_labels, *letter))
            text_append(&labels, "%c", *letter);
    return labels.chars;
}

/// `equation` is the text before the arrow, and is split in place.
static void parse_terms(const struct conversion *c, char *equation, struct einsum_term *terms,
                        int count) {
    for (int i = 0; i < count; i++) {
        const char *text = strsep(&equation, ",");
        REQUIRE(text && (i + 1 < count || !equation), "equation has too %s terms for %d operands",
                text ? "many" : "few", count);
        int rank = get_var_rank(c, terms[i].x);
        terms[i].labels =
            expand_ellipsis(text, strstr(text, "...") ? rank + 3 - (int)strlen(text) : 0);
        get_shape_of_rank(c, terms[i].x, (int)strlen(terms[i].labels));
    }
}

kiln_var build_einsum(const struct conversion *c, const char *equation_text,
                      const kiln_var *operands, int count) {
    enum { MAX_OPERANDS = 64 };
    REQUIRE(count > 0 && count <= MAX_OPERANDS, "operand count %d is out of range [1, %d]", count,
            MAX_OPERANDS);
    char *equation = filter_labels(equation_text, " ", false);
    char *arrow = strstr(equation, "->");
    if (arrow)
        *arrow = '\0';
    struct einsum_term terms[MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        terms[i].x = operands[i];
    parse_terms(c, equation, terms, count);
    const char *suffix_labels[MAX_OPERANDS + 1]; // Entry i has the labels of terms[i..].
    suffix_labels[count] = "";
    for (int i = count - 1; i >= 0; i--)
        suffix_labels[i] = scratch_format("%s%s", terms[i].labels, suffix_labels[i + 1]);
    const char *output_labels = get_result_labels(arrow ? arrow + 2 : NULL, suffix_labels[0]);
    struct einsum_term accumulated = take_diagonals(c, terms[0]);
    for (int i = 1; i < count; i++)
        accumulated = contract_terms(c, accumulated, take_diagonals(c, terms[i]),
                                     scratch_format("%s%s", suffix_labels[i + 1], output_labels));
    accumulated = sum_other_labels(c, accumulated, output_labels);
    REQUIRE(strlen(output_labels) == strlen(accumulated.labels) &&
                !*filter_labels(output_labels, accumulated.labels, false),
            "the equation's result %s repeats a label, or has one that no operand has",
            quote_name(output_labels));
    return kiln_transpose(c->p, accumulated.x, find_label_axes(accumulated, output_labels));
}

kiln_var convert_einsum(const struct conversion *c) {
    int count = c->op->inputs.count;
    REQUIRE(count > 0, "it has no operands");
    return build_einsum(c, get_string_attribute(c, "equation", NULL), get_operands(c, 0, count),
                        count);
}
