// Models how a context's launches scale with its thread count, for kiln_explain.
//
// The cycles are those of the cost model that chooses tile sizes (jit/tiling.h), so they need no
// run, and the host need not have the threads. They count idle threads, the work that tasks repeat,
// serial kernels and launch overhead. They do not count contention for memory bandwidth.
#pragma once

#include "runtime/context.h"

/// One launch: a kernel that runs alone, or a tile pipeline.
struct launch_model {
    struct task_plan tasks;
    double serial_cycles; ///< Of the same kernels on one thread.
};

/// Returns the model of the launch that dispatch `dispatch_index` starts. Its task count is 0 if it
/// starts none, or has data-dependent sizes. The state must be at least SIZES_EVALUATED.
struct launch_model context_model_launch(struct context *context, int dispatch_index);
