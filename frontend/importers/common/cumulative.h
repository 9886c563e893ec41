// Cumulative reductions that the builder has no op for.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

enum cumulative_reduction { CUMULATIVE_PRODUCT, CUMULATIVE_LOG_SUM_EXP };

/// As kiln_cumsum for another `reduction`, with the op's attributes `exclusive` and `reverse`.
kiln_var build_cumulative_reduction(const struct conversion *c, kiln_var x, kiln_dim axis,
                                    enum cumulative_reduction reduction);
