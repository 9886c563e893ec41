// Importing TensorFlow's frozen graphs and SavedModels.
#pragma once

#include "frontend/importers/common/import.h"

/// Whether `file` starts like a GraphDef.
bool tensorflow_recognises(struct bytes file);

void tensorflow_import(struct import *import, struct blob_range file);

/// Whether `file` starts like a saved_model.pb.
bool saved_model_recognises(struct bytes file);

/// Imports the signature that the options select. The variables are in the directory variables/
/// beside `path`, which is NULL for a file in memory.
void saved_model_import(struct import *import, struct blob_range file, const char *path);
