// The file of microkernels that the build compiles ahead of time, and installs beside the compiler.
// The compiler replies with an entry's library instead of compiling it again, so the file changes
// only the time. One that is missing, corrupt or from another build is ignored.
#pragma once

#include "base/file.h"

#include <xxhash.h>

#define PRECOMPILED_FILE_NAME "kiln-microkernels"

/// Returns the key of the loop IR `code`, here and in the disk cache. It depends on the compiler.
XXH128_hash_t compute_code_key(struct bytes code);

/// Returns the entry for the loop IR `code`, in the scratch arena. The file is a series of these.
struct bytes precompiled_encode_entry(struct bytes code, struct bytes library);

/// Returns the library for `code` in the contents of `file`, or no bytes.
struct bytes precompiled_find(struct bytes file, struct bytes code);
