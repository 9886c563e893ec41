#include "jit/codegen/contraction/winograd_accuracy.h"

#include "base/error.h"
#include "hlir/call.h"
#include "jit/codegen/contraction/winograd_transforms.h"

#include <float.h>
#include <math.h>

enum {
    MAX_NR = 128,
    TOP_COUNT = 4, // Of a filter's largest weights, which should be of similar magnitude.
};

// These are fitted, not derived. tests/jit/winograd.c checks them against the error bound, and
// pretrained ResNets must pass on nearly every tile.
static const double base_sensitivities[] = {[2] = 0.05, [4] = 0.105}; // By tile size.
static const double min_tap_density = 0.25, min_flatness = 0.15;
static const float negligible_weight = 0.01F;       // Relative to its filter's mean.
static const double max_dense_zero_fraction = 0.05; // A fraction of a filter's weights.

/// The layout of a group's packed filters. A panel interleaves `nr` filters.
struct packing {
    int64_t panel_count, panels_per_block, input_count, nr, kr, tile;
};

/// One value for each filter of a panel.
typedef float panel_row[MAX_NR];

static void load_magnitudes(const float *filters, const struct packing *p, int64_t panel, int tap,
                            int64_t input, panel_row magnitudes) {
    int64_t block = panel / p->panels_per_block;
    int64_t matrix =
        (block * FILTER_TAPS + tap) * p->panels_per_block + panel % p->panels_per_block;
    int64_t lane = input & (p->kr - 1);
    const float *row = filters + (matrix * p->input_count + input - lane) * p->nr + lane;
    for (int64_t i = 0; i < p->nr; i++)
        magnitudes[i] = fabsf(row[i * p->kr]);
}

/// Zero for a subnormal `value`: such a filter or channel counts as absent.
static float invert(float value) {
    return value < FLT_MIN ? 0 : 1 / value;
}

// ---- Input scales

/// Adds to `scales` the fraction of each filter's total magnitude that is in each input channel.
static void add_input_fractions(const float *filters, const struct packing *p, int64_t panel,
                                float *scales) {
    panel_row totals = {0}, magnitudes;
    for (int tap = 0; tap < FILTER_TAPS; tap++) {
        for (int64_t input = 0; input < p->input_count; input++) {
            load_magnitudes(filters, p, panel, tap, input, magnitudes);
            for (int64_t i = 0; i < p->nr; i++)
                totals[i] += magnitudes[i];
        }
    }
    for (int64_t input = 0; input < p->input_count; input++) {
        panel_row sums = {0};
        for (int tap = 0; tap < FILTER_TAPS; tap++) {
            load_magnitudes(filters, p, panel, tap, input, magnitudes);
            for (int64_t i = 0; i < p->nr; i++)
                sums[i] += magnitudes[i];
        }
        for (int64_t i = 0; i < p->nr; i++)
            scales[input] += sums[i] * invert(totals[i]);
    }
}

// ---- Filters

/// A weight is scaled by dividing it by its input channel's scale.
struct panel_summary {
    panel_row tap_sums[FILTER_TAPS], means; ///< Of scaled magnitudes.
    double square_sums[MAX_NR];
    panel_row top[TOP_COUNT]; ///< The largest magnitudes, unscaled, in descending order.
    int zero_counts[MAX_NR];  ///< Of negligible weights, in the channels that the filter reads.
    int input_count;          ///< Of the channels that are not absent.
};

static void summarize_row(struct panel_summary *s, int tap, float inverse_scale,
                          panel_row magnitudes, int64_t nr) {
    for (int64_t i = 0; i < nr; i++) {
        float scaled = magnitudes[i] * inverse_scale;
        s->tap_sums[tap][i] += scaled;
        s->square_sums[i] += (double)scaled * scaled;
    }
    for (int rank = 0; rank < TOP_COUNT; rank++) {
        for (int64_t i = 0; i < nr; i++) {
            float top = s->top[rank][i], value = magnitudes[i];
            s->top[rank][i] = value > top ? value : top;
            magnitudes[i] = top < value ? top : value;
        }
    }
}

static void summarize_panel(const float *filters, const float *scales, const struct packing *p,
                            int64_t panel, struct panel_summary *s) {
    panel_row magnitudes;
    for (int64_t input = 0; input < p->input_count; input++) {
        float inverse_scale = invert(scales[input]);
        s->input_count += inverse_scale != 0;
        for (int tap = 0; tap < FILTER_TAPS; tap++) {
            load_magnitudes(filters, p, panel, tap, input, magnitudes);
            summarize_row(s, tap, inverse_scale, magnitudes, p->nr);
        }
    }
    for (int tap = 0; tap < FILTER_TAPS; tap++)
        for (int64_t i = 0; i < p->nr; i++)
            s->means[i] += s->tap_sums[tap][i] / (float)(FILTER_TAPS * s->input_count);
}

/// Adds one input channel to `zero_counts`, and returns whether any filter ignores the channel.
static bool count_zeros(const float *filters, float scale, const struct packing *p, int64_t panel,
                        int64_t input, struct panel_summary *s) {
    panel_row magnitudes;
    int counts[MAX_NR];
    memset(counts, 0, p->nr * sizeof *counts);
    for (int tap = 0; tap < FILTER_TAPS; tap++) {
        load_magnitudes(filters, p, panel, tap, input, magnitudes);
        for (int64_t i = 0; i < p->nr; i++)
            counts[i] += magnitudes[i] < negligible_weight * scale * s->means[i];
    }
    bool is_ignored = false;
    for (int64_t i = 0; i < p->nr; i++) {
        is_ignored |= counts[i] == FILTER_TAPS;
        s->zero_counts[i] += counts[i] % FILTER_TAPS;
    }
    return is_ignored;
}

static double get_zero_fraction(const struct panel_summary *s, int64_t filter) {
    return s->zero_counts[filter] / (double)(FILTER_TAPS * s->input_count);
}

/// 1 for a regular filter, down to 0 for an irregular one. A tap's density is its mean weight over
/// the filter's RMS weight, and flatness is the ratio of the largest few weights.
static double get_regularity(const struct panel_summary *s, int64_t filter) {
    if (get_zero_fraction(s, filter) > MAX_WINOGRAD_ZERO_FRACTION)
        return 0;
    double rms = sqrt(s->square_sums[filter] / (FILTER_TAPS * s->input_count));
    double regularity = fmin(1, s->top[TOP_COUNT - 1][filter] / s->top[0][filter] / min_flatness);
    for (int tap = 0; tap < FILTER_TAPS; tap++) {
        double density = s->tap_sums[tap][filter] / (s->input_count * rms);
        regularity = fmin(regularity, density / min_tap_density);
    }
    return regularity;
}

static float get_sensitivity(const struct packing *p, const struct panel_summary *s,
                             int64_t filter) {
    if (s->top[0][filter] < FLT_MIN)
        return 0;
    // Dividing by the patch's side converts its norm to a per-pixel norm. With few channels, the
    // largest product is more often small by chance.
    double base = base_sensitivities[p->tile] / winograd_count_points((int)p->tile) *
                  (1 + 8.0 / (double)p->input_count);
    return (float)fmin(base / get_regularity(s, filter), FLT_MAX);
}

// ---- The statistics

struct winograd_statistics_layout winograd_lay_out_statistics(int64_t input_count) {
    return (struct winograd_statistics_layout){.scales = 0,
                                               .masks = input_count,
                                               .lane_slack = 2 * input_count,
                                               .sensitivities = 2 * input_count + 1};
}

/// `statistics` already holds the scales.
static void add_panel(const float *filters, const struct packing *p, int64_t panel,
                      float *statistics) {
    struct winograd_statistics_layout layout = winograd_lay_out_statistics(p->input_count);
    const float *scales = statistics + layout.scales;
    struct panel_summary summary = {0};
    summarize_panel(filters, scales, p, panel, &summary);
    for (int64_t input = 0; input < p->input_count; input++)
        if (count_zeros(filters, scales[input], p, panel, input, &summary))
            statistics[layout.masks + input] = 0;
    for (int64_t i = 0; i < p->nr; i++) {
        statistics[layout.sensitivities + panel * p->nr + i] = get_sensitivity(p, &summary, i);
        if (get_zero_fraction(&summary, i) > max_dense_zero_fraction)
            statistics[layout.lane_slack] = 0;
    }
}

static void compute_group_statistics(const float *filters, const struct packing *p,
                                     float *statistics) {
    struct winograd_statistics_layout layout = winograd_lay_out_statistics(p->input_count);
    statistics[layout.lane_slack] = INFINITY;
    for (int64_t input = 0; input < p->input_count; input++) {
        statistics[layout.scales + input] = 0;
        memcpy(&statistics[layout.masks + input], &(int32_t){INT32_MAX}, sizeof(int32_t));
    }
    for (int64_t panel = 0; panel < p->panel_count; panel++)
        add_input_fractions(filters, p, panel, statistics + layout.scales);
    for (int64_t panel = 0; panel < p->panel_count; panel++)
        add_panel(filters, p, panel, statistics);
}

static int compute_statistics(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        float *statistics;
        const float *filters;
        struct packing packing;
        int64_t group_count, row_length;
    });
    const struct packing *p = &call.packing;
    int64_t weight_count = p->panel_count * p->nr * FILTER_TAPS * p->input_count;
    for (int64_t group = begin; group < end; group++)
        compute_group_statistics(call.filters + group * weight_count, p,
                                 call.statistics + group * call.row_length);
    return KERNEL_OK;
}

static struct work_estimate estimate_statistics_work(const dim *sizes) {
    return (struct work_estimate){.task_count = sizes[6],
                                  .task_cycles = 5 * FILTER_TAPS * sizes[0] * sizes[2] * sizes[3]};
}

struct node *graph_winograd_statistics(struct graph *graph, struct node *filters,
                                       int64_t group_count, int tile) {
    static const struct builtin_kernel builtin = {.name = "winograd_statistics",
                                                  .run = compute_statistics,
                                                  .estimate_work = estimate_statistics_work};
    const dim *sizes = filters->shape.dims;
    dim panel_count = sizes[0] / group_count * sizes[2], nr = sizes[4], kr = sizes[5];
    dim input_count = sizes[3] * kr;
    INVARIANT(nr <= MAX_NR && kr <= 2);
    dim length = winograd_lay_out_statistics(input_count).sensitivities + panel_count * nr;
    return graph_add_call(graph, &(struct node){.dtype = KILN_F32,
                                                .shape = {2, {group_count, length}},
                                                .operand_count = 1,
                                                .operands = &filters,
                                                .builtin_kernel = &builtin,
                                                .sizes = {8,
                                                          {panel_count, sizes[2], input_count, nr,
                                                           kr, tile, group_count, length}}});
}
