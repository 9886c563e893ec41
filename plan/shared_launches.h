// Finds dispatches whose launches are equal for every input shape, as those of a network's repeated
// layers are. A new shape then configures only the first of them, and copies the result.
#pragma once

#include "plan/plan.h"

/// Sets `template_index` and `distinct_sizes` of each dispatch.
void find_shared_launches(struct plan *plan);
