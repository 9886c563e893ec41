// Multiplication of bf16 terms in AMX tile registers.
#pragma once

#include "jit/codegen/contraction/gemm.h"

enum { AMX_BLOCK_SIZE = 32 }; ///< The m, n and k extents of 2x2 tile registers.

/// The scratch buffer that holds a task's rows of A as bf16 terms: [row, term, k].
struct split_rows {
    ir_value buffer;
    int64_t padded_k_size;           ///< The reduction size, including zero padding.
    int64_t term_stride, row_stride; ///< In elements.
    struct row_range rows;
};

/// Configure and release the tile registers, around a task loop that uses amx_emit_panels.
void amx_emit_configure(struct emitter *e);
void amx_emit_release(struct emitter *e);

/// Like gemm_emit_panels, for weights packed in k blocks of AMX_BLOCK_SIZE.
void amx_emit_panels(struct gemm *g, const struct split_rows *split);
