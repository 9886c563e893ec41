// Infers the ranks of inputs that a model does not declare.
//
// Every converter already rejects the ranks that its op cannot take. The model is therefore
// converted with each candidate, and a rank is fixed if it is the only one that converts.
#pragma once

#include "frontend/model_files.h"

/// As import_files, but infers the ranks that neither the model nor the caller gives. An input
/// whose rank stays unknown is reported as a diagnostic.
struct import *import_with_ranks(const struct model_files *files, struct import request);
