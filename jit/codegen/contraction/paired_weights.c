#include "jit/codegen/contraction/paired_weights.h"

#include "base/error.h"
#include "base/integer.h"
#include "hlir/call.h"
#include "jit/codegen/contraction/weights.h"

#include <math.h>

enum {
    K_ALIGNMENT = 16, // Two vectors, as paired_rows.c copies them.
    MAX_K_BLOCK_SIZE = 256,
    LANES = 4,
    STRIP_VECTORS = 4, // Loops take this many vectors of a panel's columns at a time.
    STRIP_WIDTH = STRIP_VECTORS * LANES,
};

static const float min_scale = 0x1p-90F; // Its product with a row's scale is still normal.
static const float rms_per_mean = 1.25F; // For magnitudes of normally distributed values.

struct paired_layout paired_lay_out(int64_t k_size, int64_t column_count, int nr) {
    struct paired_layout layout = {nr, ceil_divide(column_count, nr), round_up(k_size, K_ALIGNMENT),
                                   .k_block_count = ceil_divide(k_size, MAX_K_BLOCK_SIZE)};
    int64_t padded_column_count = layout.panel_count * nr;
    layout.k_block_size = round_up(ceil_divide(k_size, layout.k_block_count), K_ALIGNMENT);
    layout.corrections = layout.weights + padded_column_count * layout.padded_k_size;
    layout.column_scales = layout.corrections + padded_column_count * layout.k_block_count;
    layout.k_scales = layout.column_scales + padded_column_count;
    layout.statistics = layout.k_scales + layout.padded_k_size;
    layout.length = layout.statistics + round_up(PAIRED_STATISTIC_COUNT, K_ALIGNMENT);
    return layout;
}

typedef float floats __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(LANES * sizeof(double))));
typedef int32_t integers __attribute__((vector_size(sizeof(floats))));

/// One value for each column of a strip.
union strip_row {
    floats vectors[STRIP_VECTORS];
    float columns[STRIP_WIDTH];
};

struct packer {
    struct paired_layout layout;
    const float *source; ///< [panel, k, nr]
    float *packed;
    float *inverse_k_scales; ///< 0 where all weights are.
    float used_k_count;      ///< Of the other values of k.
    bool is_inexact;         ///< Whether a scaled weight has underflowed.
};

static int64_t get_strip_offset(const struct paired_layout *layout, int64_t column,
                                int64_t row_count) {
    return column / layout->nr * layout->nr * row_count + column % layout->nr;
}

static int64_t count_columns(const struct paired_layout *layout) {
    return layout->panel_count * layout->nr;
}

static float invert(float scale) {
    return scale == 0 ? 0 : 1 / scale;
}

/// Returns the nearest power of two that is at least `min_scale`, or 0 for 0.
static float round_scale(float scale) {
    return scale == 0 ? 0 : ldexpf(1, ilogbf(fmaxf(scale * (float)M_SQRT2, min_scale)));
}

static floats get_magnitudes(floats x) {
    return (floats)((integers)x & INT32_MAX);
}

/// Returns row `k` of `strip`.
static floats *get_row(const struct packer *p, const float *strip, int64_t k) {
    return (floats *)(strip + k * p->layout.nr);
}

/// Sums each column's magnitudes, times `inverse_k_scales`.
static union strip_row sum_columns(const struct packer *p, const float *strip) {
    union strip_row sums = {0};
    for (int64_t k = 0; k < p->layout.padded_k_size; k++)
        for (int v = 0; v < STRIP_VECTORS; v++)
            sums.vectors[v] += get_magnitudes(get_row(p, strip, k)[v] * p->inverse_k_scales[k]);
    return sums;
}

// ---- Scales along k

/// Adds to the scale of each k its share of each column. Returns the largest column's sum.
static float add_strip_shares(const struct packer *p, int64_t column, float *k_scales) {
    const float *strip = p->source + get_strip_offset(&p->layout, column, p->layout.padded_k_size);
    union strip_row sums = sum_columns(p, strip), factors;
    float largest_sum = 0;
    for (int i = 0; i < STRIP_WIDTH; i++) {
        largest_sum = isfinite(sums.columns[i]) ? fmaxf(largest_sum, sums.columns[i]) : INFINITY;
        factors.columns[i] = 1 / fmaxf(sums.columns[i], min_scale);
    }
    for (int64_t k = 0; k < p->layout.padded_k_size; k++) {
        floats shares = {0};
        for (int v = 0; v < STRIP_VECTORS; v++)
            shares += get_magnitudes(get_row(p, strip, k)[v]) * factors.vectors[v];
        k_scales[k] += (shares[0] + shares[2]) + (shares[1] + shares[3]);
    }
    return largest_sum;
}

/// These scales carry the magnitude of the largest column, so a scaled row of A underflows only
/// where its products do. Returns false if a weight is not finite, or too large to scale.
static bool choose_k_scales(struct packer *p) {
    float *k_scales = p->packed + p->layout.k_scales, largest_sum = 0;
    for (int64_t k = 0; k < p->layout.padded_k_size; k++)
        p->inverse_k_scales[k] = 1;
    for (int64_t column = 0; column < count_columns(&p->layout); column += STRIP_WIDTH)
        largest_sum = fmaxf(largest_sum, add_strip_shares(p, column, k_scales));
    if (largest_sum > 1 / min_scale)
        return false;
    for (int64_t k = 0; k < p->layout.padded_k_size; k++) {
        bool is_negated = k % PAIRED_GROUP_SIZE == 0 && __builtin_parityll(k);
        float scale = round_scale(k_scales[k] * largest_sum / (float)count_columns(&p->layout));
        k_scales[k] = is_negated ? -scale : scale;
        p->inverse_k_scales[k] = invert(k_scales[k]);
        p->used_k_count += scale != 0;
    }
    return true;
}

// ---- Columns

static float *locate_strip(const struct packer *p, int64_t column) {
    return p->packed + p->layout.weights +
           get_strip_offset(&p->layout, column, p->layout.padded_k_size);
}

/// Stores the scaled weights of one strip. Returns each column's remaining RMS value.
static union strip_row scale_strip(struct packer *p, int64_t column) {
    const float *source = p->source + get_strip_offset(&p->layout, column, p->layout.padded_k_size);
    float *strip = locate_strip(p, column), *scales = p->packed + p->layout.column_scales + column;
    union strip_row sums = sum_columns(p, source), rms, factors;
    for (int i = 0; i < STRIP_WIDTH; i++) {
        float unscaled_rms = sums.columns[i] * rms_per_mean * invert(p->used_k_count);
        scales[i] = sums.columns[i] == 0 ? 0 : round_scale(fmaxf(unscaled_rms, min_scale));
        factors.columns[i] = invert(scales[i]);
        rms.columns[i] = unscaled_rms * factors.columns[i];
    }
    integers has_changed = {0};
    for (int64_t k = 0; k < p->layout.padded_k_size; k++) {
        float k_factor = p->inverse_k_scales[k], k_scale = p->packed[p->layout.k_scales + k];
        floats *row = get_row(p, strip, k), *source_row = get_row(p, source, k);
        for (int v = 0; v < STRIP_VECTORS; v++) {
            floats weights = source_row[v],
                   scaled = row[v] = weights * k_factor * factors.vectors[v];
            has_changed |= scaled * ((floats *)scales)[v] * k_scale != weights;
        }
    }
    p->is_inexact |= has_changed[0] | has_changed[1] | has_changed[2] | has_changed[3];
    return rms;
}

/// Stores the corrections of one strip. Returns the sums of the squares of their terms. A
/// correction's error is the same in every row, so an average of rows keeps it. The sums are
/// therefore doubles.
static union strip_row sum_pairs(const struct packer *p, int64_t column) {
    const struct paired_layout *layout = &p->layout;
    const float *strip = locate_strip(p, column);
    float *corrections =
        p->packed + layout->corrections + get_strip_offset(layout, column, layout->k_block_count);
    union strip_row square_sums = {0};
    for (int64_t block = 0; block < layout->k_block_count; block++) {
        int64_t end = min_i64((block + 1) * layout->k_block_size, layout->padded_k_size);
        doubles sums[STRIP_VECTORS] = {0};
        for (int64_t k = block * layout->k_block_size; k < end; k += PAIRED_GROUP_SIZE) {
            for (int v = 0; v < STRIP_VECTORS; v++) {
                floats first = get_row(p, strip, k)[v], second = get_row(p, strip, k + 1)[v];
                sums[v] -= __builtin_convertvector(first, doubles) *
                           __builtin_convertvector(second, doubles);
                floats products = first * second;
                square_sums.vectors[v] += products * products;
            }
        }
        for (int v = 0; v < STRIP_VECTORS; v++)
            get_row(p, corrections, block)[v] = __builtin_convertvector(sums[v], floats);
    }
    return square_sums;
}

/// Returns the sums of the squares of max(t - |b| / rms, 0).
static union strip_row sum_shortfalls(const struct packer *p, int64_t column, union strip_row rms) {
    const float *strip = locate_strip(p, column);
    union strip_row factors, square_sums = {0};
    for (int i = 0; i < STRIP_WIDTH; i++) // Only `min_scale` leaves a column smaller.
        factors.columns[i] = 1 / fmaxf(rms.columns[i], (float)M_SQRT1_2);
    for (int64_t k = 0; k < p->layout.padded_k_size; k++) {
        if (p->inverse_k_scales[k] == 0)
            continue;
        for (int v = 0; v < STRIP_VECTORS; v++) {
            floats differences = (float)PAIRED_WEIGHT_THRESHOLD -
                                 get_magnitudes(get_row(p, strip, k)[v]) * factors.vectors[v];
            square_sums.vectors[v] +=
                (floats)((integers)(differences * differences) & (differences > 0));
        }
    }
    return square_sums;
}

static void pack_strip(struct packer *p, int64_t column) {
    union strip_row rms = scale_strip(p, column), pair_squares = sum_pairs(p, column);
    union strip_row shortfall_squares = sum_shortfalls(p, column, rms);
    float *statistics = p->packed + p->layout.statistics;
    for (int i = 0; i < STRIP_WIDTH; i++) {
        if (p->packed[p->layout.column_scales + column + i] == 0) // Its result is exactly 0.
            continue;
        statistics[PAIRED_SQUARE_SUM] =
            fmaxf(statistics[PAIRED_SQUARE_SUM], pair_squares.columns[i]);
        statistics[PAIRED_SHORTFALL] =
            fmaxf(statistics[PAIRED_SHORTFALL], sqrtf(shortfall_squares.columns[i]));
    }
}

// ---- The matrix

/// Returns false if that is not exact, or if not even a row of normally distributed values could be
/// paired.
static bool pack_scaled(struct packer *p) {
    if (!choose_k_scales(p))
        return false;
    for (int64_t column = 0; column < count_columns(&p->layout); column += STRIP_WIDTH)
        pack_strip(p, column);
    float *statistics = p->packed + p->layout.statistics;
    statistics[PAIRED_INVERSE_COUNT] = invert(p->used_k_count);
    return !p->is_inexact && statistics[PAIRED_SHORTFALL] <
                                 PAIRED_WEIGHT_THRESHOLD * sqrtf(p->used_k_count) / rms_per_mean;
}

static void pack_unscaled(const struct packer *p) {
    const struct paired_layout *layout = &p->layout;
    memcpy(p->packed + layout->weights, p->source,
           count_columns(layout) * layout->padded_k_size * sizeof(float));
    for (int64_t i = layout->column_scales; i < layout->statistics; i++)
        p->packed[i] = 1;
    p->packed[layout->statistics + PAIRED_SHORTFALL] = INFINITY;
}

static int pack_matrices(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    CALL_ARGUMENTS({
        float *packed;
        const float *panels;
        int64_t batch, k_size, column_count, nr;
    });
    struct paired_layout layout = paired_lay_out(call.k_size, call.column_count, (int)call.nr);
    for (int64_t i = begin; i < end; i++) {
        struct packer p = {layout, call.panels + i * count_columns(&layout) * layout.padded_k_size,
                           call.packed + i * layout.length, scratch};
        memset(p.packed + layout.corrections, 0,
               (layout.length - layout.corrections) * sizeof(float));
        if (!pack_scaled(&p))
            pack_unscaled(&p);
    }
    return KERNEL_OK;
}

static struct work_estimate estimate_packing_work(const dim *sizes) {
    return (struct work_estimate){.task_count = sizes[0],
                                  .task_cycles = 3 * sizes[1] * sizes[2],
                                  .scratch_bytes =
                                      round_up(sizes[1], K_ALIGNMENT) * (int)sizeof(float)};
}

struct node *graph_pack_paired_weights(struct graph *graph, const struct node *contraction,
                                       const struct paired_layout *layout) {
    static const struct builtin_kernel builtin = {.name = "pack_paired_weights",
                                                  .run = pack_matrices,
                                                  .estimate_work = estimate_packing_work};
    INVARIANT(layout->nr % STRIP_WIDTH == 0);
    int nr = (int)layout->nr;
    struct node *panels = arrange_weights_in_panels(
        graph, arrange_padded_weights(graph, contraction, nr, layout->padded_k_size), nr, 1);
    panels =
        graph_add_unary(graph, ELEMENTWISE_COPY, panels); // The source is freed before the call.
    dim batch = panels->shape.dims[0];
    return graph_add_call(
        graph,
        &(struct node){.dtype = KILN_F32,
                       .shape = {2, {batch, layout->length}},
                       .operand_count = 1,
                       .operands = &panels,
                       .builtin_kernel = &builtin,
                       .sizes = {4, {batch, layout->padded_k_size, count_columns(layout), nr}}});
}
