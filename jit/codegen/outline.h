// Splits generated code into a kernel and its microkernels. microkernel.h marks the blocks.
#pragma once

#include "jit/codegen/emitter.h"

/// Sets the code and the final arguments of `e->kernel` from `e->ir`, with each IR_MICROKERNEL
/// block moved to a function in `microkernels`. A block receives the arguments that it uses as a
/// range of the kernel's arguments, and every other outer value as a parameter.
///
/// A function that is left with only index arithmetic and calls gets its constants as arguments
/// too, so that layers of different shapes share it.
void outline_microkernels(struct emitter *e, struct microkernel_set *microkernels);
