// Vector code for the elementwise primitives.
//
// A bool is represented as a mask whose lanes have the size of the kernel's widest element type.
#pragma once

#include "jit/codegen/emitter.h"

/// Returns the IR type in which `lanes` values of `dtype` are computed.
struct ir_type get_compute_type(const struct emitter *e, kiln_dtype dtype, int lanes);

ir_value emit_constant(struct emitter *e, kiln_dtype dtype, int lanes, scalar value);

/// Convert `value` between the compute type and the memory type of `dtype`.
ir_value emit_from_memory(struct emitter *e, kiln_dtype dtype, ir_value value);
ir_value emit_to_memory(struct emitter *e, kiln_dtype dtype, ir_value value);

/// Returns the element type in which values of `dtype` are divided.
kiln_dtype get_division_dtype(kiln_dtype dtype);

/// Emits `op` on `operands` of `dtype`. Casts and index checks have their own functions below.
ir_value emit_elementwise(struct emitter *e, enum elementwise_op op, kiln_dtype dtype,
                          const ir_value *operands);

ir_value emit_cast(struct emitter *e, ir_value x, kiln_dtype from, kiln_dtype to);

/// Casts the f32 `x` to `half_type`, f16 or bf16, and back, in fewer instructions than two casts.
ir_value emit_half_round_trip(struct ir *ir, ir_value x, kiln_dtype half_type);

/// Reduces the lanes of `x` with `op`, and broadcasts the result to every lane.
ir_value emit_horizontal_reduction(struct emitter *e, enum elementwise_op op, kiln_dtype dtype,
                                   ir_value x);

/// Opens a block that runs if any bit of the integer vector `bits` is set.
void emit_if_any(struct emitter *e, ir_value bits);

/// Fails the kernel unless 0 <= `index` < `size` in each lane of `active_mask`, or in all lanes if
/// `active_mask` is 0. A failure writes a struct index_failure, and is attributed to node `check`.
void emit_index_check(struct emitter *e, ir_value index, ir_value size, ir_value active_mask,
                      const struct node *check);

/// Emits a floating-point rounding, root or transcendental function.
ir_value emit_float_function(struct emitter *e, enum elementwise_op op, const ir_value *operands);

ir_value emit_float_abs(struct ir *ir, ir_value x);

/// Emits the bits of the floating-point `x` as an integer, with all but the sign bit cleared.
ir_value emit_sign_bit(struct ir *ir, ir_value x);
