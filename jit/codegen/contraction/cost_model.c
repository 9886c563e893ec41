#include "jit/codegen/contraction/cost_model.h"

#include "jit/codegen/contraction/bf16_terms.h"
#include "jit/codegen/contraction/winograd_transforms.h"

#include <math.h>

enum {
    TRANSFORM_CYCLES = 3, // For each vector at each point of a tile.
    BYTES_PER_CYCLE = 6,  // The memory bandwidth for weights.
    MIN_DYNAMIC_EXTENT = 16,
    FMA_LATENCY = 4,
};

/// Returns the number of tiles of side `tile` that cover the rows. A dynamic batch counts as 1.
static double estimate_tile_count(const struct node *node, int tile) {
    index_var_set non_row_vars = shape_get_index_vars(&node->access->index[1]);
    double tiles = 1;
    for (int axis = 0; axis < node->shape.rank - 1; axis++) {
        dim size = node->shape.dims[axis];
        double estimate = axis == 0 || dim_is_constant(size)
                              ? (double)dim_get_lower_bound(size)
                              : fmax(dim_estimate_value(size), MIN_DYNAMIC_EXTENT);
        tiles *=
            non_row_vars & INDEX_VAR_BIT(axis) ? 1 : ceil(fmax(estimate, 1) / (axis ? tile : 1));
    }
    return tiles;
}

static double get_column_count(const struct node *node) {
    return (double)node->shape.dims[node->shape.rank - 1];
}

static double round_up_double(double value, double multiple) {
    return ceil(value / multiple) * multiple;
}

// ---- In f32

/// Returns the multiplications per output tile and input channel, relative to the direct algorithm.
double get_f32_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                const struct target *target) {
    (void)target;
    int tile = algorithm->winograd_tile;
    double points = winograd_count_points(tile);
    return tile ? points * points / (FILTER_TAPS * tile * tile) : 1;
}

/// `product_cost` is the time of a multiply-add relative to f32's.
static double estimate_cycles(const struct contraction_algorithm *algorithm,
                              const struct target *target, const struct node *node,
                              double product_cost, int weight_bytes) {
    int tile = algorithm->winograd_tile ? algorithm->winograd_tile : 1;
    double lanes = target->vector_bytes / 4.0, tiles = estimate_tile_count(node, tile);
    double output_count = get_column_count(node);
    double k_size = node_estimate_reduction_size(node), transform_cycles = 0;
    if (tile > 1) {
        double points = winograd_count_points(tile) * winograd_count_points(tile);
        double input_count = k_size / WINOGRAD_TAPS / WINOGRAD_TAPS;
        k_size = points * input_count;
        transform_cycles = tiles * points * (input_count + output_count) / lanes * TRANSFORM_CYCLES;
    }
    return hypot(tiles * k_size * output_count * product_cost / (2 * lanes),
                 k_size * output_count * weight_bytes / BYTES_PER_CYCLE) +
           transform_cycles;
}

double estimate_f32_cycles(const struct contraction_algorithm *algorithm,
                           const struct target *target, const struct node *node) {
    return estimate_cycles(algorithm, target, node, 1, sizeof(float));
}

/// Converts the cycles for one row to an estimate that is comparable with the direct algorithm's,
/// which assumes the fewest rows that the shape allows.
static double scale_direct_cycles(const struct contraction_algorithm *algorithm,
                                  const struct target *target, const struct node *node,
                                  double row_cycles) {
    double direct_row_cycles =
        node_estimate_reduction_size(node) * get_column_count(node) / (target->vector_bytes / 2.0);
    return estimate_f32_cycles(algorithm, target, node) * row_cycles / direct_row_cycles;
}

// ---- With paired products

/// Three multiply-adds replace four, but their loads and additions limit the rate. Measured on
/// Zen 3.
double get_paired_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                   const struct target *target) {
    (void)algorithm, (void)target;
    return 0.82;
}

double estimate_paired_row_cycles(const struct target *target, const struct node *node) {
    const double start_cycles = 100, vector_cycles = 4.5;
    double lanes = target->vector_bytes / 4.0, k_size = node_estimate_reduction_size(node);
    double cycles = start_cycles + k_size * vector_cycles / lanes;
    const struct shape *extents = &node->access->reduction_extents;
    if (extents->rank > 1) { // The taps are copied.
        double channel_count = (double)extents->dims[extents->rank - 1];
        cycles += k_size / channel_count * (2 + ceil(channel_count / lanes));
    }
    return cycles;
}

double estimate_paired_cycles(const struct contraction_algorithm *algorithm,
                              const struct target *target, const struct node *node) {
    const double result_cycles = 7; // For each vector.
    double lanes = target->vector_bytes / 4.0, k_size = node_estimate_reduction_size(node);
    double column_count = get_column_count(node);
    double padded_work =
        round_up_double(k_size, 2 * lanes) * round_up_double(column_count, 2 * lanes);
    double cycles = padded_work / (2 * lanes) * get_paired_arithmetic_ratio(algorithm, target) +
                    estimate_paired_row_cycles(target, node) + column_count * result_cycles / lanes;
    return scale_direct_cycles(algorithm, target, node, cycles);
}

// ---- With a rectified operand

double get_sparse_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                   const struct target *target) {
    (void)algorithm, (void)target;
    return 0.5;
}

/// Returns the cycles for one row, in tiles of `vector_count` vectors. Measured on Zen 3.
static double estimate_sparse_row_cycles(const struct target *target, const struct node *node,
                                         int vector_count) {
    const struct shape *extents = &node->access->reduction_extents;
    double lanes = target->vector_bytes / 4.0, k_size = node_estimate_reduction_size(node);
    double channel_count = (double)extents->dims[extents->rank - 1];
    double block_count = k_size / channel_count * ceil(channel_count / SPARSE_BLOCK_SIZE);
    double element_cycles = fmax((vector_count + 1) / 2.0, FMA_LATENCY); // At two loads a cycle.
    double panel_cycles = k_size * get_sparse_arithmetic_ratio(NULL, target) * element_cycles +
                          block_count * (20 + 2.5 * vector_count) + 3 * vector_count;
    return panel_cycles * ceil(get_column_count(node) / (vector_count * lanes)) +
           1.5 * k_size / lanes + 5 * block_count;
}

struct register_tile choose_sparse_tile(const struct target *target,
                                        const struct node *contraction) {
    int best = 1;
    for (int count = 2; count <= MAX_SPARSE_VECTORS; count++)
        if (estimate_sparse_row_cycles(target, contraction, count) <
            estimate_sparse_row_cycles(target, contraction, best))
            best = count;
    return (struct register_tile){1, best, 1, best * get_column_lanes(target, contraction)};
}

double estimate_sparse_cycles(const struct contraction_algorithm *algorithm,
                              const struct target *target, const struct node *node) {
    int vector_count = choose_sparse_tile(target, node).vector_count;
    return scale_direct_cycles(algorithm, target, node,
                               estimate_sparse_row_cycles(target, node, vector_count));
}

// ---- In bf16 terms

struct bf16_unit {
    double products_per_cycle;                 ///< Products of two split operands per cycle.
    double split_cycles, epilogue_cycles;      ///< Cycles per element of A, and of the result.
    int m_alignment, n_alignment, k_alignment; ///< The multiples that m, n and k are padded to.
};

// Fitted to plain loops over 2x2 tiles on an Emerald Rapids Xeon. Indexed by term count.
static const struct bf16_unit amx_units[MAX_BF16_TERMS + 1] = {
    [1] = {.products_per_cycle = 190,
           .split_cycles = 0.4,
           .epilogue_cycles = 0.3,
           .m_alignment = 16,
           .n_alignment = 32,
           .k_alignment = 32},
    [2] = {.products_per_cycle = 96,
           .split_cycles = 0.5,
           .epilogue_cycles = 0.3,
           .m_alignment = 16,
           .n_alignment = 32,
           .k_alignment = 32},
    [3] = {.products_per_cycle = 56,
           .split_cycles = 0.7,
           .epilogue_cycles = 0.3,
           .m_alignment = 16,
           .n_alignment = 32,
           .k_alignment = 32},
};

// Measured on a Zen 5 EPYC.
static const struct bf16_unit dot_product_unit = {.products_per_cycle = 64,
                                                  .split_cycles = 0.12,
                                                  .m_alignment = 1,
                                                  .n_alignment = 16,
                                                  .k_alignment = 2};

double get_bf16_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                 const struct target *target) {
    double product_count = algorithm->term_count * (algorithm->term_count + 1) / 2.0;
    return product_count /
           (target_has_feature(target, FEATURE_AMX_BF16) ? 16 : 2); // Times the FMA peak.
}

double estimate_bf16_cycles(const struct contraction_algorithm *algorithm,
                            const struct target *target, const struct node *node) {
    int term_count = algorithm->term_count;
    const struct bf16_unit *unit =
        target_has_feature(target, FEATURE_AMX_BF16) ? &amx_units[term_count] : &dot_product_unit;
    const struct shape *extents = &node->access->reduction_extents;
    double row_count = estimate_tile_count(node, 1),
           column_count = round_up_double(get_column_count(node), unit->n_alignment);
    double k_size = node_estimate_reduction_size(node),
           inner_extent = (double)extents->dims[extents->rank - 1];
    double weight_count = round_up_double(k_size, unit->k_alignment) * column_count;
    return hypot(round_up_double(row_count, unit->m_alignment) * weight_count /
                     unit->products_per_cycle,
                 weight_count * 2 * term_count / BYTES_PER_CYCLE) +
           row_count * (k_size / inner_extent * round_up_double(inner_extent, BF16_SPLIT_LANES) *
                            unit->split_cycles +
                        column_count * unit->epilogue_cycles);
}

// ---- In integers

int get_integer_speedup(const struct target *target) {
    return target->has_integer_dot ? 4 : target->has_pair_products ? 3 : 1;
}

/// Winograd's points are multiplied as i16.
double get_integer_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                    const struct target *target) {
    return get_f32_arithmetic_ratio(algorithm, target) /
           (algorithm->winograd_tile ? 2 : get_integer_speedup(target));
}

double estimate_integer_cycles(const struct contraction_algorithm *algorithm,
                               const struct target *target, const struct node *node) {
    // Without dot products, the additions compete with the multiplications. Measured on Zen 3.
    if (algorithm->winograd_tile)
        return estimate_cycles(algorithm, target, node, target->has_integer_dot ? 0.5 : 0.7,
                               sizeof(int16_t));
    return estimate_cycles(algorithm, target, node, target->has_integer_dot ? 0.25 : 0.45,
                           sizeof(int8_t));
}

// ---- Register tiles

/// Returns the cycles per k iteration of a tile, at two FMAs and two loads per cycle.
static double estimate_iteration_cycles(int mr, int vector_count) {
    // A larger `mr` loads each weight less often, a benefit that the load count alone understates.
    return fmax(fmax(mr * vector_count, mr + vector_count) / 2.0, FMA_LATENCY) +
           0.1 * (mr + 2 * vector_count);
}

double estimate_row_cycles(const struct node *contraction, struct register_tile tile) {
    double column_count =
        fmax(dim_estimate_value(contraction->shape.dims[get_column_axis(contraction)]), 1);
    double k_size = fmax(dim_estimate_value(get_contraction_k_size(contraction)), 1) / tile.kr;
    double epilogue_cycles = ceil((double)tile.vector_count / tile.kr) * (tile.kr == 1 ? 2 : 5);
    return (k_size * estimate_iteration_cycles(tile.mr, tile.vector_count) / tile.mr +
            epilogue_cycles) *
           ceil(column_count / tile.nr);
}
