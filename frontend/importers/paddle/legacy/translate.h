// Translating a legacy op into Paddle 3 ops, for which Kiln has converters.
#pragma once

#include "frontend/importers/paddle/legacy/context.h"

/// Appends the Paddle 3 ops for `source` to `scope->block`, with `location` as their name. If
/// `mapping` is NULL or cannot be applied, appends one op that has an unsupported reason instead.
void legacy_translate(struct scope *scope, const Legacy__Op *source,
                      const struct legacy_op_mapping *mapping, const char *location);
