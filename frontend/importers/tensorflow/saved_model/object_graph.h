// Finding a variable's checkpoint key as TensorFlow's Python loader does. The model and its
// checkpoint each have a graph of the saved Python objects, whose edges have the same names.
#pragma once

#include "frontend/importers/tensorflow/saved_model/checkpoint.h"
#include "tensorflow.pb-c.h"

/// Returns the key of each of `objects` by its id, or NULL for one that is not a saved variable. In
/// the scratch arena.
const char **find_object_keys(const Tf__ObjectGraph *objects, struct checkpoint *checkpoint);
