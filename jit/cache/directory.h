// The kernel cache directory: its location, its trust check, and eviction.
#pragma once

#include "base/file.h"

#define ENTRY_SUFFIX ".kernel"

/// Returns the cache directory, creating it if needed: KILN_CACHE_DIR, or else "kiln" in the XDG
/// cache directory. Returns NULL if there is none, or if it is not trusted. The path is in the
/// scratch arena.
const char *get_cache_directory(void);

/// Entries are run as code, so a file or directory is trusted only if no other user can write it.
bool is_trusted_by_cache(const struct stat *status);

/// Removes the least recently used entries until `directory`, which may be NULL, is within its size
/// limit. It never fails.
void trim_cache_directory(const char *directory);
