// /tmp/perf-PID.map, from which `perf report` takes the names of generated code.
#pragma once

#include <stdbool.h>
#include <stddef.h>

/// Whether perf started the process, or KILN_PERF_MAP is set.
bool perf_map_is_enabled(void);

/// Records `name` for a range of code, if the map is enabled. Errors are ignored, so that profiling
/// never fails a run.
void perf_map_add(const void *address, size_t size, const char *name);
