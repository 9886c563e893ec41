// From a program to a plan, and to an instance that runs it.
#pragma once

#include "kiln/runtime.h"
#include "runtime/instance.h"

/// Optimises `program` and generates its kernels' IR, in `arena`. `options` are resolved, and their
/// target need not run here. `dump`, which may be NULL, receives the graph after the pass
/// `dump_name`.
const struct plan *compile_plan(const kiln_program *program, const kiln_options *options,
                                struct arena *arena, const char *dump_name, struct text *dump);

/// Returns an instance with one reference, from resolved `options`. `compiled_count` must outlive
/// it.
struct instance *compile_instance(const kiln_program *program, const kiln_options *options,
                                  atomic_int *compiled_count);
