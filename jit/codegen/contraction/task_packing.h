// A GEMM of many rows whose tasks pack the second operand for themselves.
//
//   for each block of columns: pack its panels
//       for each block of rows, which stays in the L2 cache: multiply it by those, as by weights
//
// Copying one panel at a time would instead read all of the task's rows from memory for each panel.
#pragma once

#include "jit/codegen/contraction/gemm.h"

bool should_pack_in_task(const struct gemm *g);

/// Emits the current task, epilogue included.
void emit_task_with_packing(struct gemm g);
