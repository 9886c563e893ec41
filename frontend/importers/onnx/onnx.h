// Importing ONNX models.
#pragma once

#include "frontend/importers/common/import.h"

/// Whether `file` starts like an ONNX model.
bool onnx_matches_signature(struct bytes file);

/// External data is resolved relative to `path`. For a model in memory, `path` is NULL and `data`
/// is its only data file.
void onnx_import(struct import *import, struct blob_range file, const char *path,
                 const struct model_file *data);
