// Describes loaded kernels to GDB and LLDB, through GDB's JIT interface, so that a backtrace names
// a kernel and unwinds through it.
#pragma once

#include "jit/cache/library.h"

/// Creates an in-memory ELF file with the symbol `name` and the unwind table of the kernel at
/// `mapping`. Release it with kiln_free.
struct symbol_file *symbol_file_create(const char *mapping, const struct library_layout *layout,
                                       const char *name);

/// Only one thread at a time may call these.
void debugger_register(struct symbol_file *file);
void debugger_unregister(struct symbol_file *file);
