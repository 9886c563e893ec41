// The current values of a loop nest's index variables, and vector memory accesses at them.
//
// At most one index variable is vectorised. The position then covers `unroll_factor` consecutive
// vectors, of which only the last can be partial. Parameter `vector_index` selects one of them.
#pragma once

#include "jit/codegen/emitter.h"

enum { MAX_UNROLL_FACTOR = 8, NO_INDEX_VAR = -1, MAX_PERMUTE_STRIDE = 8 };

struct loop_position {
    struct emitter *e;
    int lanes;
    /// With row packing, the vectorised loop counts rows of `row_length` elements, and a vector
    /// holds as many whole rows as fit, in `usable_lanes` lanes. Otherwise these are 1 and `lanes`.
    int row_length, usable_lanes;
    index_var_set bound_vars;
    dim indices[INDEX_VAR_COUNT]; ///< For `vector_var`, the index of the first lane.
    int vector_var;
    int unroll_factor;
    dim last_lane_count; ///< Active lanes in the last unrolled vector.
};

/// Returns a position with no index variable bound.
struct loop_position loop_position_create(struct emitter *e, int lanes);

void loop_position_bind(struct loop_position *position, int index_var, dim index);

/// Vectorises `index_var` over [index, index + length). `length` must be a constant, or at most the
/// lane count.
void loop_position_bind_vector(struct loop_position *position, int index_var, dim index,
                               dim length);

/// Returns whether `index_vars` contains the vectorised index variable.
bool varies_across_lanes(const struct loop_position *position, index_var_set index_vars);

/// Substitutes the bound index variables into `value`, for the first lane.
dim loop_position_substitute(const struct loop_position *position, dim value);

/// Emits a mask, for values of `get_compute_type`, of the active lanes. Returns 0 if all lanes are
/// active.
ir_value emit_active_lane_mask(const struct loop_position *position, int vector_index,
                               struct ir_type value_type);

/// Load or store the active lanes of one vector, with any stride. No other element is accessed.
ir_value emit_vector_load(const struct loop_position *position, int vector_index, kiln_dtype dtype,
                          struct address address);
void emit_vector_store(const struct loop_position *position, int vector_index, ir_value value,
                       struct address address);

/// Loads the scalar for `lane`. An inactive lane loads the element of the last active lane.
ir_value emit_lane_load(const struct loop_position *position, int vector_index, int lane,
                        kiln_dtype dtype, struct address address);

/// Returns whether emit_vector_load handles short strides by loading whole vectors and permuting
/// them. A stride is short up to min(lanes / 2, MAX_PERMUTE_STRIDE).
bool can_permute_loads(const struct target *target, kiln_dtype dtype, int lanes);

/// Emits the index expression `value` for each lane, as a vector of `dtype`.
ir_value emit_vector_index(const struct loop_position *position, int vector_index, kiln_dtype dtype,
                           dim value);

/// An iterator that emits a vectorised loop. The body is emitted once for the unrolled main loop
/// and once for the remainder:
///
///     struct vector_loop loop = vector_loop_start(outer, index_var, begin, end, unroll_factor);
///     while (vector_loop_next(&loop))
///         emit the body at loop.position;
struct vector_loop {
    struct loop_position position;
    int index_var, unroll_factor;
    int next_phase; ///< 0 for the main loop, 1 for the remainder.
    int depth;      ///< The number of open blocks at the start.
    dim begin, end;
};
struct vector_loop vector_loop_start(const struct loop_position *outer, int index_var, dim begin,
                                     dim end, int unroll_factor);
bool vector_loop_next(struct vector_loop *loop);
