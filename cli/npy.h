// NumPy's .npy files.
#pragma once

#include "kiln/base.h"

#include <stdio.h>

/// Reads any version, in either byte order and either memory order, into `*tensor`, whose data the
/// caller releases with free. Returns NULL, or an error message, which lasts until the thread's
/// next call.
const char *npy_read(FILE *file, kiln_tensor *tensor);

/// Returns false if writing fails. NumPy has no bf16, so that is written as f32, which is lossless.
bool npy_write(FILE *file, const kiln_tensor *tensor);
