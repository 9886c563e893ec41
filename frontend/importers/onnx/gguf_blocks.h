// Decoding the quantised blocks of GGUF files, for DequantizePacked.
#pragma once

#include "frontend/importers/common/conversion.h"

kiln_var onnx_convert_dequantize_packed(const struct conversion *c);
