// The kernel cache on disk. Any process may be using it during these calls.
#ifndef KILN_CACHE_H
#define KILN_CACHE_H

#include "kiln/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    /// The cache directory, or NULL if the environment names none. Release it with kiln_free.
    char *folder;
    bool trusted; ///< False if another user could write to it, so that it is not used.
    /// False if it cannot be created or written, so new kernels are not cached.
    bool writable;
    int64_t files; ///< The number of files that Kiln created.
    int64_t bytes, limit_bytes;
} kiln_cache_info;

kiln_status kiln_cache_describe(kiln_cache_info *info);

/// Deletes Kiln's own files from the cache directory, and nothing else.
kiln_status kiln_cache_clear(void);

#ifdef __cplusplus
}
#endif
#endif
