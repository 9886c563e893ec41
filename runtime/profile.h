// Records per-kernel statistics during a profiled run.
#pragma once

#include "runtime/context.h"

void profile_clear(struct context *context, kiln_kernel_profile *kernels);

/// Records a launch that began at `start`, a get_monotonic_nanoseconds time, and has just ended.
void profile_record_launch(struct context *context, int dispatch_index, int64_t start,
                           kiln_kernel_profile *kernels);
