// The mappings of the legacy ops that have no block.
#pragma once

#include "frontend/importers/paddle/legacy/context.h"

/// Returns the mapping of the legacy op `source_type`, or NULL if there is none.
const struct legacy_op_mapping *legacy_find_mapping(const char *source_type);
