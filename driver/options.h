// Resolves a caller's options for this host and one program.
#pragma once

#include "kiln/runtime.h"

/// Checks the program and the options, which may be NULL, and fills in every default. The target is
/// then exactly the one to generate code for.
kiln_options options_resolve(const kiln_program *program, const kiln_options *options);
