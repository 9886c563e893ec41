// Files that users mistake for models, and what to do with each.
#pragma once

#include "frontend/importers/common/import.h"

#define TRAINING_WEIGHTS_HINT "training weights (.pdparams): export the model with paddle.jit.save"

/// Fails if `file` has a format that is commonly mistaken for model data, such as a Git LFS
/// pointer.
void reject_known_wrong_formats(const struct model_file *file);

/// Returns the same description for the file name `path`, or NULL if that suggests no such format.
const char *describe_wrong_extension(const char *path);
