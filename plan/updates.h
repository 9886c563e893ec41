// Finds the outputs that can be computed in the memory of an input. Whether one is depends on the
// caller's bindings: see runtime/io_memory.c.
#pragma once

#include "plan/plan.h"

/// Sets `in_place_updates`, and moves their intermediates into the outputs' memory. Dependencies
/// must have been analysed.
void find_in_place_updates(struct plan *plan);
