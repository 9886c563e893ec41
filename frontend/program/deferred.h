// Instructions that cannot be lowered yet, because their axes depend on an input's values.
//
// Such an instruction's results are opaque nodes with the right dtype and rank. The program is
// never compiled as it is: driver/specialization_cache.h compiles copies in which those inputs, its
// static inputs, are constants.
#pragma once

#include "frontend/program/program.h"
#include "ops/op.h"

/// If the instruction must be deferred, adds opaque results, records its static inputs in
/// `program`, and returns true.
bool lower_deferred(kiln_program *program, const struct lowering *lowering);
