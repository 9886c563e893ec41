// Loop nests: the code for a fusion group without a contraction, and for elementwise code around
// one.
#pragma once

#include "jit/codegen/expression_graph.h"

/// Emits the loops that evaluate `graph` over `region` of `domain`. `graph` must have no
/// reductions.
void loop_nest_emit_region(struct expression_graph *graph, const struct shape *domain,
                           const struct region *region);

/// As loop_nest_emit_region, but prefetches the rows of the next tile, which is `tile_distance`
/// elements further along the contiguous axis, unless that is 0.
void loop_nest_emit_tile(struct expression_graph *graph, const struct shape *domain,
                         const struct region *region, int tile_distance);

/// Emits the kernel for `group`, which must have no contraction.
void loop_nest_emit_kernel(struct emitter *e, const struct fusion_group *group);

// The remaining declarations are private to this directory.

/// An expression that has been redirected to load from scratch memory, with its original state.
struct redirected_expression {
    struct expression *expression;
    struct expression original;
};

struct loop_nest {
    struct expression_graph *graph;
    struct loop_set loops;
    /// The loops outside every reduction, which enclose all others. One iteration of them is a row.
    index_var_set row_vars;
    /// For each loop, the output axes that it traverses completely and in order, or 0.
    index_var_set covered_axes[INDEX_VAR_COUNT];
    bool is_kernel;    ///< False if the nest is a small part of another kernel.
    int tile_distance; ///< See loop_nest_emit_tile.
    LIST(struct redirected_expression) redirected;
};

// ---- simplification.c

/// Splits a loop whose counter is divided by a constant, and merges loops that are contiguous in
/// every access:
///
///     for i < 6: x[i / 2]                  becomes    for i < 3, j < 2: x[i]
///     for i < 3, j < 2: x[2 * i + j]       becomes    for j < 6: x[j]
void loop_nest_simplify(struct loop_nest *nest);

// ---- loop_order.c

/// The nesting order, vectorisation and unrolling of a set of loops.
struct loop_order {
    int count;
    int index_vars[INDEX_VAR_COUNT]; ///< Outermost first.
    int vector_var;                  ///< Or NO_INDEX_VAR.
    int unroll_factor, lanes;
    int row_length; ///< The length of packed rows, or 0 without row packing.
    double cost;    ///< Estimated, per row.
};

/// Orders the loops of `nest`. `vector_var` is NO_INDEX_VAR if it is cheaper to vectorise the
/// reduction loops instead.
struct loop_order loop_nest_choose_order(const struct loop_nest *nest);

/// Orders the loops of `reduction`, and chooses a `vector_var` if `vectorise` is set.
struct loop_order loop_nest_choose_reduction_order(const struct loop_nest *nest,
                                                   const struct expression *reduction,
                                                   bool vectorise);

/// Returns the estimated number of vector operations per row of `nest`.
dim loop_nest_estimate_row_work(const struct loop_nest *nest);

// ---- task_tiling.c

/// Adds the row loops to the kernel's tiling. `tile_vars` receives each tiling axis's index
/// variable.
void loop_nest_tile_rows(struct loop_nest *nest, int *tile_vars);

// ---- loop_nest.c

/// Emits the expressions that `roots` depend on and whose index variables are bound in `position`.
void loop_nest_emit_available(struct loop_nest *nest, const struct loop_position *position,
                              struct expression *const *roots, int root_count);

/// Emits all loops of `nest` in `order`, without transposing loads.
void loop_nest_emit_loops(struct loop_nest *nest, const struct loop_order *order);

/// Chooses an order for the current loops of `nest` and emits them, with no specialisation.
void loop_nest_emit_in_best_order(struct loop_nest *nest);

/// Emits the loops of `nest` in `order`, transposing loads first if that is profitable.
void loop_nest_emit_in_order(struct loop_nest *nest, const struct loop_order *order);

// ---- reduction.c

void loop_nest_emit_reduction(struct loop_nest *nest, const struct loop_position *position,
                              struct expression *reduction);

// ---- transpose.c

/// Returns an index variable along which some loads are contiguous although they are strided along
/// `order->vector_var`, if a blocked transpose is profitable. Otherwise returns NO_INDEX_VAR.
int loop_nest_find_transpose_var(const struct loop_nest *nest, const struct loop_order *order);

/// Emits `nest` block by block. Loads that are contiguous along `transpose_var` are first
/// transposed into scratch memory.
void loop_nest_emit_transposed(struct loop_nest *nest, const struct loop_order *order,
                               int transpose_var);

// ---- snapshot.c

/// Pointers to everything in a loop nest that uses index variables.
struct index_uses {
    LIST(dim *) index_expressions;
    LIST(struct loop_set *) loop_sets; ///< The nest's loops, then each reduction's.
};
struct index_uses loop_nest_collect_index_uses(struct loop_nest *nest);

/// The saved values of `uses`, for undoing a rewrite of a loop nest.
struct loop_nest_snapshot {
    struct index_uses uses;
    dim *index_expressions;
    struct loop_set *loop_sets;
    index_var_set row_vars;
};
struct loop_nest_snapshot loop_nest_save(struct loop_nest *nest);
void loop_nest_restore(struct loop_nest *nest, const struct loop_nest_snapshot *snapshot);

// ---- specialization.c

/// The range of `index_var` in which no sliding window is clipped by a border.
struct interior {
    int index_var;
    dim begin, end;
};

/// Removes the border clamps from `nest` along an index variable in which its loads have a short
/// stride, and returns the range in which that is valid. If there is none, leaves `nest` unchanged
/// and returns NO_INDEX_VAR as `index_var`.
struct interior loop_nest_assume_interior(struct loop_nest *nest);

/// Emits `nest`, with fast paths where they apply. Every live concat must have a selected input.
void loop_nest_emit_specialized(struct loop_nest *nest);

/// If dynamic sizes may broadcast, emits a run-time check and a single flat loop over the task for
/// the usual case that they do not, then opens the else block for the general case. `full_loops`
/// are the loops before tiling, and `tile_vars` the index variables of the tiling axes.
void loop_nest_emit_flat_case(struct loop_nest *nest, const struct loop_set *full_loops,
                              const int *tile_vars);

// ---- row_packing.c

/// If the innermost loop is short, emits `nest` with several of its rows packed into each vector.
/// Otherwise emits nothing and returns false.
bool loop_nest_emit_packed_rows(struct loop_nest *nest);
