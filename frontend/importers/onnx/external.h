// Reading tensors that are stored outside an ONNX model's own file.
#pragma once

#include "frontend/importers/common/import.h"
#include "onnx.pb-c.h"

struct external_data {
    struct arena *arena; ///< Holds the files. Each is opened once.
    const char *model_path;
    const struct model_file *memory_file; ///< Used if `model_path` is NULL.
    struct blob_range model_contents;
    struct table files;
};

/// Returns the data of `tensor`, which is `default_size` bytes long unless it has a `length` entry.
/// Fails if its file cannot be read, is too short, or is outside the model's directory.
struct blob_range read_external_tensor(struct external_data *external, const Onnx__Tensor *tensor,
                                       size_t default_size);
