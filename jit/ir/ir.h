// Building and printing loop IR. Pure instructions are value-numbered as they are appended.
#pragma once

#include "base/dtype.h"
#include "base/table.h"
#include "base/text.h"
#include "jit/ir/format.h"
#include "target/target.h"

struct ir {
    struct arena *arena;
    LIST(struct ir_instruction) code;
    LIST(ir_value) enclosing_blocks; ///< For each instruction, the opener of its block.
    LIST(ir_value) open_blocks;      ///< The stack of blocks that have not ended.
    struct table pure_values;        ///< Maps a pure instruction to its latest value.
};

struct ir ir_create(struct arena *arena, enum isa isa);

/// Appends `instruction` and returns its value, or returns an equal pure value that is in scope.
ir_value ir_append(struct ir *ir, struct ir_instruction instruction);

/// Returns the type of `lanes` elements of `dtype` in their memory representation.
struct ir_type ir_make_vector_type(kiln_dtype dtype, int lanes);

struct ir_type ir_get_type(const struct ir *ir, ir_value value);
bool ir_is_constant(const struct ir *ir, ir_value value, scalar *constant);

ir_value ir_emit_constant(struct ir *ir, struct ir_type type, scalar value);
ir_value ir_emit_integer(struct ir *ir, struct ir_type type, int64_t value);

/// Emits the constant `value` with the type of `prototype`.
ir_value ir_emit_constant_like(struct ir *ir, ir_value prototype, double value);

/// The result of these three has the type of the last operand, except that comparisons give masks.
ir_value ir_emit_unary(struct ir *ir, enum ir_op op, ir_value a, int64_t immediate);
ir_value ir_emit_binary(struct ir *ir, enum ir_op op, ir_value a, ir_value b);
ir_value ir_emit_fma(struct ir *ir, ir_value a, ir_value b, ir_value c);

/// Emits `sum` plus, in each lane, the dot product of the elements of `a` and `b` packed in that
/// lane. `dtype` is their element type, which struct ir_type does not distinguish from an integer.
ir_value ir_emit_dot(struct ir *ir, ir_value a, ir_value b, kiln_dtype dtype, ir_value sum);

/// Emits a mask of the lanes of the floating-point `a` that are NaN.
ir_value ir_emit_is_nan(struct ir *ir, ir_value a);

/// Emits `mask ? a : b`. `mask` may have any element size.
ir_value ir_emit_select(struct ir *ir, ir_value mask, ir_value a, ir_value b);

ir_value ir_emit_convert(struct ir *ir, ir_value a, kiln_dtype dtype);
ir_value ir_emit_saturate(struct ir *ir, ir_value a, kiln_dtype dtype);
ir_value ir_emit_bitcast(struct ir *ir, ir_value a, kiln_dtype dtype);

/// Reinterprets all of `a` as elements of `dtype`, which may change the lane count.
ir_value ir_emit_vector_bitcast(struct ir *ir, ir_value a, kiln_dtype dtype);

/// Reinterprets `a` as signed integers of the same size.
ir_value ir_emit_integer_bitcast(struct ir *ir, ir_value a);

ir_value ir_emit_splat(struct ir *ir, ir_value a, int lanes);
ir_value ir_emit_extract(struct ir *ir, ir_value a, int lane);
ir_value ir_emit_unzip(struct ir *ir, ir_value a, ir_value b, bool odd);

/// Transposes the square matrix whose rows are `vectors`, one for each of their lanes.
void ir_emit_transpose(struct ir *ir, ir_value *vectors);

/// Returns the vector whose lane i is the sum of the lanes of vectors[i]. Overwrites `vectors`.
ir_value ir_emit_lane_sums(struct ir *ir, ir_value *vectors);

/// Lane i of the result is lane `lane_indices[i]` of `a`. The result has as many lanes as
/// `lane_indices`, which may have fewer than `a`.
ir_value ir_emit_permute(struct ir *ir, ir_value a, ir_value lane_indices);
ir_value ir_emit_vector(struct ir *ir, const ir_value *lanes, int count);

ir_value ir_emit_variable(struct ir *ir, ir_value initial);
ir_value ir_emit_get(struct ir *ir, ir_value variable);
void ir_emit_set(struct ir *ir, ir_value variable, ir_value value);

/// ir_begin_* open a block, which ir_end_block closes. A value defined in a block is out of scope
/// after it.
ir_value ir_begin_loop(struct ir *ir, ir_value begin, ir_value end, int64_t step);
void ir_begin_if_less(struct ir *ir, ir_value a, ir_value b);
void ir_begin_microkernel(struct ir *ir, int name_index);
void ir_begin_else(struct ir *ir);
void ir_end_block(struct ir *ir);

/// Returns whether the block that defines `value` is still open.
bool ir_is_in_scope(const struct ir *ir, ir_value value);

/// Returns the innermost open IR_MICROKERNEL, or 0.
ir_value ir_find_open_microkernel(const struct ir *ir);

/// Returns the number of open blocks.
static inline int ir_get_depth(const struct ir *ir) {
    return ir->open_blocks.count;
}

/// Ends blocks until only `depth` are open.
void ir_end_to_depth(struct ir *ir, int depth);

/// Interleaves the code of `count` independent computations, so that the processor overlaps their
/// latencies. Computation i is the instructions from starts[i] to the next start, or to the end,
/// and nothing but results[i] refers to them. Does nothing unless they are all pure or constants.
void ir_interleave(struct ir *ir, const ir_value *starts, ir_value *results, int count);

void ir_print(struct text *text, const struct ir_instruction *code, int count);
