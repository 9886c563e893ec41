// Networks that exchange the bits of a lane's index with those of its vector's index.
#include "jit/ir/ir.h"

#include <string.h>

/// The round for `bit`, which goes from 1 to half the lane count, on the adjacent vectors `pair`.
/// The lane's lowest remaining bit leaves as `odd`, and the bit that tells the pair apart enters.
static ir_value emit_exchange(struct ir *ir, const ir_value *pair, int bit, bool odd) {
    struct ir_type type = ir_get_type(ir, pair[0]);
    // AVX2 needs a second instruction to move single lanes between the halves of a vector.
    bool uses_halves = ir->code.items[0].immediate == ISA_AVX2 && type.lanes == 8 &&
                       dtype_get_size(type.dtype) == 4;
    int scope = !uses_halves ? 0 : bit < 4 ? IR_UNZIP_WITHIN_HALVES : IR_UNZIP_HALVES;
    return ir_append(
        ir, (struct ir_instruction){IR_UNZIP, type, {pair[0], pair[1]}, .immediate = scope + odd});
}

void ir_emit_transpose(struct ir *ir, ir_value *vectors) {
    int count = ir_get_type(ir, vectors[0]).lanes;
    for (int bit = 1; bit < count; bit *= 2) {
        ir_value next[IR_MAX_LANES];
        for (int i = 0; i < count; i += 2) {
            next[i / 2] = emit_exchange(ir, &vectors[i], bit, false);
            next[(count + i) / 2] = emit_exchange(ir, &vectors[i], bit, true);
        }
        memcpy(vectors, next, count * sizeof *next);
    }
}

ir_value ir_emit_lane_sums(struct ir *ir, ir_value *vectors) {
    int lanes = ir_get_type(ir, vectors[0]).lanes;
    for (int bit = 1; bit < lanes; bit *= 2) {
        for (int i = 0; i < lanes / bit; i += 2) {
            ir_value even = emit_exchange(ir, &vectors[i], bit, false);
            vectors[i / 2] =
                ir_emit_binary(ir, IR_ADD, even, emit_exchange(ir, &vectors[i], bit, true));
        }
    }
    return vectors[0];
}
