// Paddle's names and numbers for element types.
#pragma once

#include "frontend/importers/common/graph.h"

struct paddle_dtype {
    kiln_dtype dtype;
    const char *tag;  ///< In a JSON graph's types.
    const char *name; ///< In attributes.
    int code;         ///< In the protobuf format and the weights file.
};
extern const struct paddle_dtype paddle_dtypes[DTYPE_COUNT];

const char *paddle_get_dtype_name(kiln_dtype dtype);

/// Returns a tensor type from its encoding in the protobuf format and the weights file.
struct model_value paddle_make_tensor_type(int dtype_code, const int64_t *sizes, size_t rank);
