// Paddle initialises a variable that only a loop's body sets with a dummy scalar. If the body sets
// it in a branch, the other branch copies the dummy, so both must have the declared rank.
#pragma once

#include "frontend/importers/common/conversion.h"

/// `initial` is the initial value for result `result` of the loop `c->op`. If it is a dummy that
/// the body only copies, returns it with the declared number of axes, each of size 1. Otherwise
/// returns `initial`.
kiln_var expand_copied_dummy(const struct conversion *c, int result, kiln_var initial);
