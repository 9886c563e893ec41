// Vector code for the quantisation primitives of hlir/elementwise_op.h.
#pragma once

#include "jit/codegen/emitter.h"

/// Emits `op`, one of the three, on its `operands`.
ir_value emit_quantization(struct emitter *e, enum elementwise_op op, const ir_value *operands);

/// For an `op` that quantises: emits its result as i32, not yet saturated from above.
ir_value emit_unsaturated_quantization(struct emitter *e, enum elementwise_op op,
                                       const ir_value *operands);

/// For an `op` that quantises: dequantises its result, without narrowing it in between.
ir_value emit_quantization_round_trip(struct emitter *e, enum elementwise_op op,
                                      const ir_value *operands, ir_value scale,
                                      ir_value zero_point);
