// The converter for TfIdfVectorizer, which counts the n-grams of integer tokens.
#include "base/integer.h"
#include "frontend/importers/onnx/convert.h"

#include <math.h>

/// Counts the occurrences of each row of `grams` in each row of `tokens`, as f32[batch, grams].
/// The tokens of an occurrence are evenly spaced.
static kiln_var count_grams(const struct conversion *c, kiln_var tokens, kiln_var grams) {
    kiln_program *p = c->p;
    kiln_dim length = get_axis_size(c, tokens, 1), gram_length = get_axis_size(c, grams, 1);
    kiln_dim max_skip = gram_length == 1 ? 0 : get_int_attribute(c, "max_skip_count", 0);
    kiln_var strides =
        build_iota(c, kiln_dim_min(p, max_skip + 1, kiln_dim_max(p, length, 1)), 0, 2);
    strides = apply_with_scalar(c, kiln_add, strides, 1);
    kiln_var last = build_dim_scalar(c, KILN_I64, kiln_dim_subtract(p, length, 1));
    kiln_var matches = build_scalar(c, KILN_BOOL, 1); // [batch, grams, strides, starts]
    for (int i = 0; i < gram_length; i++) {
        kiln_var indices = kiln_add(p, build_iota(c, length, 1, 2),
                                    apply_with_scalar(c, kiln_multiply, strides, i));
        kiln_var actual = kiln_gather(p, tokens, kiln_primitive_min(p, indices, last), 1);
        kiln_var is_equal =
            kiln_primitive_equal(p, kiln_expand_dims(p, actual, KILN_DIMS(1)),
                                 reshape_for_broadcast(c, select_index(c, grams, 1, i), 1, 4));
        matches = kiln_primitive_logical_and(p, matches, is_equal);
        if (i == gram_length - 1)
            matches =
                kiln_primitive_logical_and(p, matches, kiln_primitive_less_equal(p, indices, last));
    }
    return kiln_reduce_sum(p, kiln_cast(p, matches, KILN_F32), KILN_DIMS(2, 3), false);
}

/// Returns the list attribute `name` as a vector. Its integers must be exact as doubles.
static kiln_var read_vector_attribute(const struct conversion *c, const char *name,
                                      kiln_dtype dtype) {
    int count = get_int_list_attribute(c, name).count;
    const double *numbers = find_attribute(c, name)->numbers;
    for (int i = 0; i < count && dtype == KILN_I64; i++)
        if (fabs(numbers[i]) >= 0x1p53)
            UNSUPPORTED("%s[%d] is %s, but must be below 2^53 in magnitude", name, i,
                        format_double(numbers[i]));
    return build_constant(c, dtype, KILN_SHAPE(count), numbers, count);
}

static kiln_dim get_output_width(const struct conversion *c) {
    kiln_ints indices = get_int_list_attribute(c, "ngram_indexes");
    kiln_dim width = 0;
    for (int i = 0; i < indices.count; i++) {
        REQUIRE(indices.at[i] >= 0 && indices.at[i] < INT32_MAX,
                "ngram_indexes[%d] is %s, which is out of range [0, %d)", i,
                dim_format(indices.at[i]), INT32_MAX);
        width = max_i64(width, indices.at[i] + 1);
    }
    return width;
}

/// Applies `mode` to the `counts` of the pool's grams [first, end).
static kiln_var weight_counts(const struct conversion *c, kiln_var counts, kiln_dim first,
                              kiln_dim end) {
    enum { TF, IDF, TFIDF };
    int mode = GET_ENUM_ATTRIBUTE(c, "mode", "TF", "IDF", "TFIDF");
    if (mode == IDF)
        counts = apply_with_scalar(c, kiln_primitive_min, counts, 1);
    if (mode == TF || !find_attribute(c, "weights"))
        return counts;
    kiln_var weights = slice_axis(c, read_vector_attribute(c, "weights", KILN_F32), 0, first, end);
    return kiln_multiply(c->p, counts, check_axis_size(c, weights, 0, end - first));
}

/// The pool lists the grams by length, and `ngram_counts` has the offset at which each length
/// starts.
static kiln_var count_pool(const struct conversion *c, kiln_var tokens) {
    kiln_var pool = read_vector_attribute(c, "pool_int64s", KILN_I64);
    kiln_var columns = read_vector_attribute(c, "ngram_indexes", KILN_I64);
    kiln_ints offsets = get_int_list_attribute(c, "ngram_counts");
    kiln_var counts = kiln_fill_constant(
        c->p, KILN_F32, KILN_SHAPE(get_axis_size(c, tokens, 0), get_output_width(c)), 0, NULL);
    kiln_dim end_gram = 0, pool_size = get_axis_size(c, pool, 0);
    for (int length = 1; length <= offsets.count; length++) {
        kiln_dim start = offsets.at[length - 1],
                 end = length < offsets.count ? offsets.at[length] : pool_size;
        REQUIRE(start >= 0 && start <= end && end <= pool_size && (end - start) % length == 0,
                "ngram_counts gives the range [%s, %s), which does not hold whole grams of length "
                "%d in a pool of %s",
                dim_format(start), dim_format(end), length, dim_format(pool_size));
        kiln_dim gram_count = (end - start) / length;
        end_gram += gram_count;
        if (!gram_count || length < get_int_attribute(c, "min_gram_length", 1) ||
            length > get_int_attribute(c, "max_gram_length", 1))
            continue;
        kiln_var grams = split_axis(c, slice_axis(c, pool, 0, start, end), 0, gram_count);
        kiln_dim first = end_gram - gram_count;
        counts = kiln_scatter(c->p, counts, slice_axis(c, columns, 0, first, end_gram),
                              weight_counts(c, count_grams(c, tokens, grams), first, end_gram), 1,
                              KILN_SCATTER_ADD);
    }
    return counts;
}

static kiln_var convert_tf_idf_vectorizer(const struct conversion *c) {
    if (find_attribute(c, "pool_strings"))
        UNSUPPORTED("attribute pool_strings is set, but Kiln has no strings");
    kiln_var tokens = cast_to_dtype(c, get_operand(c, 0), KILN_I64);
    int rank = get_var_rank(c, tokens);
    REQUIRE(rank == 1 || rank == 2, "the input has rank %d, but must have rank 1 or 2", rank);
    kiln_var y = count_pool(c, rank == 1 ? kiln_expand_dims(c->p, tokens, KILN_DIMS(0)) : tokens);
    return rank == 1 ? flatten_tensor(c, y) : y;
}

const struct converter onnx_ngram_converters[] = {
    {"TfIdfVectorizer", convert_tf_idf_vectorizer},
    {0},
};
