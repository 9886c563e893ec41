// Converters for AffineGrid and GridSample.
#pragma once

#include "frontend/importers/common/conversion.h"

kiln_var onnx_convert_affine_grid(const struct conversion *c);
kiln_var onnx_convert_grid_sample(const struct conversion *c);
