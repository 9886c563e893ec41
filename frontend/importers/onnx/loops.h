// Converters for Loop and Scan. If uses the common convert_branch.
#pragma once

#include "frontend/importers/common/conversion.h"

kiln_var onnx_convert_loop(const struct conversion *c);
kiln_var onnx_convert_scan(const struct conversion *c);
kiln_var onnx_convert_sequence_map(const struct conversion *c);
