// Products of the narrow integers that are packed in each 32-bit lane of two vectors.
#pragma once

#include "jit/codegen/emitter.h"

/// Returns the low or the high half of each lane of `x`, extended to the whole lane.
ir_value emit_lane_half(struct ir *ir, ir_value x, bool is_high, bool is_signed);

/// Adds to each lane of `sums` the products of its two i16 in `a` and in `b`.
ir_value emit_word_dot(struct emitter *e, ir_value a, ir_value b, ir_value sums);

/// A sum of dot products of u8 by i8. Unless the target has integer dot products, each of the two
/// pairs of a lane is summed in 16 bits until the sum is finished, and must not overflow.
struct byte_dot_sum {
    ir_value sums;  ///< i32, and initially what the products are added to.
    ir_value pairs; ///< Initially 0.
};

void add_byte_dot(struct emitter *e, struct byte_dot_sum *sum, ir_value a, ir_value b);
ir_value finish_byte_dots(struct emitter *e, struct byte_dot_sum sum);

/// Adds to `sums` the dot product of `a` - `b` and `weights`, on a target without integer dot
/// products. In each byte, `a` is at most 128 and `b` at most 127, and one of them is 0.
ir_value emit_difference_dot(struct emitter *e, ir_value a, ir_value b, ir_value weights,
                             ir_value sums);

/// Loads the four bytes at `pointer` + 4 * `index` into each lane of a full vector.
ir_value emit_broadcast_word(struct emitter *e, ir_value pointer, dim index);

/// The type of a full vector of i32.
struct ir_type get_word_vector_type(const struct emitter *e);
