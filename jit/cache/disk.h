// The kernel cache's entries on disk. They are only ever an optimisation, so nothing here fails.
//
// An entry holds a kernel's loop IR, its library, and a checksum. Its name is a hash of the IR,
// which names the instruction set, and of the compiler. It is used only if both of those match.
#pragma once

#include "base/file.h"

/// Returns the library for the loop IR `code`, allocated in `arena`. Its size is 0 on a miss.
struct bytes disk_cache_read(const char *directory, struct bytes code, struct arena *arena);

void disk_cache_write(const char *directory, struct bytes code, struct bytes library);
