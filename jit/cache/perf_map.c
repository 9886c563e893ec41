#include "jit/cache/perf_map.h"

#include "base/environment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

bool perf_map_is_enabled(void) {
    // perf sets the second for the command that it runs.
    return environment_get_string("KILN_PERF_MAP") || environment_get_string("PERF_BUILDID_DIR");
}

void perf_map_add(const void *address, size_t size, const char *name) {
    if (!perf_map_is_enabled())
        return;
    char path[sizeof "/tmp/perf-2147483647.map"];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    // Other JITs in the process append to it too. Another user may have put a link or a FIFO there.
    int descriptor =
        open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return;
    dprintf(descriptor, "%" PRIxPTR " %zx %s\n", (uintptr_t)address, size, name);
    close(descriptor);
}
