// Evenly spaced numbers, whose count may be known only at run time.
#pragma once

#include "frontend/importers/common/builder_helpers.h"

/// start, start + step, ..., excluding `end`. The three are scalars of one type.
kiln_var build_range(const struct conversion *c, kiln_var start, kiln_var end, kiln_var step);

/// max(ceil((end - start) / step), 0), with the division done in `float_dtype`.
kiln_dim compute_range_length(const struct conversion *c, kiln_var start, kiln_var end,
                              kiln_var step, kiln_dtype float_dtype);

/// start + i * step for i in [0, count).
kiln_var build_range_of_length(const struct conversion *c, kiln_var start, kiln_var step,
                               kiln_dim count);

/// The range whose start, end and step are operands 0, 1 and 2.
kiln_var build_range_from_operands(const struct conversion *c, kiln_dtype dtype);
kiln_var convert_range(const struct conversion *c); ///< The result has the start's type.
