// The packed weights in a bundle. Each has a key, which a plan of the same program derives again.
#pragma once

#include "frontend/serialization/bundle.h"
#include "plan/plan.h"

/// Returns, by buffer index, the key of each weight that is worth storing, and otherwise NULL. That
/// excludes a constant, which the bundle has anyway, and whatever a parameter changes. In the
/// scratch arena.
const char **bundle_make_weight_keys(const struct plan *plan);

/// Returns, by buffer index, the packed weights that `bundle` has for `plan`, and otherwise NULL.
/// `plan` must be of the program that was loaded from `bundle`, and need no other code. In the
/// scratch arena.
struct blob **bundle_find_packed_weights(const struct bundle *bundle, const struct plan *plan);
