// Dependency analysis: the regions that each dispatch of a plan reads and writes. Tile pipelines
// and in-place execution are chosen from its results.
#pragma once

#include "plan/plan.h"

/// Sets `dependencies`, `stores` and `tileable_axis_count` of each dispatch, and `writer_count` and
/// `in_place_source` of each buffer. The rest of `plan` must be complete.
void analyze_dependencies(struct plan *plan);
