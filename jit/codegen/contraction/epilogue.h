// The epilogue: the fused operations that consume a contraction's accumulators.
#pragma once

#include "jit/codegen/expression_graph.h"

/// Allocates scratch memory for the region `tile` of the result, with contiguous rows.
struct address allocate_result_tile(struct emitter *e, const struct node *contraction,
                                    const struct region *tile);

/// A short epilogue is applied to the accumulators in registers. Any other runs as a loop nest over
/// the finished `tile` in `buffer`, while that is still in cache.
struct epilogue {
    struct expression_graph *expressions;
    bool in_registers;
    struct address buffer;
    struct region tile;
};

/// The epilogue is applied in registers only if it takes at most `max_cost` operations a vector.
struct epilogue epilogue_open(struct emitter *e, const struct fusion_group *group,
                              const struct region *tile, int max_cost);

/// Makes the addresses that epilogue_apply uses generic, relative to `origin`.
void epilogue_generalize(struct epilogue *epilogue, const struct loop_position *origin);

/// Consumes the contraction's `values` at `position`, which binds every output index variable.
void epilogue_apply(const struct epilogue *epilogue, const struct loop_position *position,
                    const ir_value *values);

/// Call after the tile's last epilogue_apply. Emits the loop nest, if the epilogue needs one.
void epilogue_close(const struct epilogue *epilogue);
