#include "target/topology.h"

#include "base/integer.h"
#include "base/text.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/// Returns up to MAX_BYTES of the procfs or sysfs file `path`, whose size stat does not report; or
/// "" on failure. Allocated in the scratch arena.
static char *read_system_file(const char *path) {
    enum { MAX_BYTES = 8192 };
    char text[MAX_BYTES];
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, text, sizeof text);
    if (descriptor >= 0)
        close(descriptor);
    return scratch_format("%.*s", (int)max_i64(length, 0), text);
}

/// Version 2 of cgroups has the quota and its period in one file, and version 1 in two.
static int64_t read_cgroup_quota(const char *cgroup_path, bool is_cgroup_v2) {
    char *text = read_system_file(
        scratch_format("%s/%s", cgroup_path, is_cgroup_v2 ? "cpu.max" : "cpu.cfs_quota_us"));
    int64_t quota = strtoll(text, &text, 10);
    int64_t period = strtoll(
        is_cgroup_v2 ? text : read_system_file(scratch_format("%s/cpu.cfs_period_us", cgroup_path)),
        NULL, 10);
    return quota > 0 && period > 0 ? ceil_divide(quota, period) : MAX_THREADS;
}

/// A line of /proc/self/cgroup is "number:controllers:path", with no controllers in version 2.
static int64_t get_hierarchy_quota(const char *root, char *line) {
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    if (!line || (*controllers && !strstr(scratch_format(",%s,", controllers), ",cpu,")))
        return MAX_THREADS;
    int64_t min_quota = MAX_THREADS;
    for (char *end = line + strlen(line); end; end = strrchr(line, '/')) {
        *end = '\0';
        const char *cgroup_path =
            scratch_format("%s/sys/fs/cgroup%s%s", root, *controllers ? "/cpu" : "", line);
        min_quota = min_i64(min_quota, read_cgroup_quota(cgroup_path, !*controllers));
    }
    return min_quota;
}

int get_processor_quota(const char *root) {
    char *lines = read_system_file(scratch_format("%s/proc/self/cgroup", root));
    int64_t min_quota = MAX_THREADS;
    while (lines)
        min_quota = min_i64(min_quota, get_hierarchy_quota(root, strsep(&lines, "\n")));
    return (int)min_quota;
}

/// Identifies a core by its first processor. If the topology is hidden, each is its own core.
static int get_core_index(const char *root, int processor) {
    static atomic_int cache[CPU_SETSIZE]; // The index plus one, or 0.
    if (!cache[processor]) {
        const char *siblings = read_system_file(scratch_format(
            "%s/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", root, processor));
        cache[processor] = 1 + (*siblings ? (int)strtol(siblings, NULL, 10) : processor);
    }
    return cache[processor] - 1;
}

int count_physical_cores(const char *root, const cpu_set_t *affinity) {
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int processor = 0; processor < CPU_SETSIZE; processor++)
        if (CPU_ISSET(processor, affinity))
            CPU_SET(get_core_index(root, processor), &cores);
    return CPU_COUNT(&cores);
}

/// Parses a list of processor ranges, such as "0-7,64-71".
static cpu_set_t parse_processor_list(char *text) {
    cpu_set_t processors;
    CPU_ZERO(&processors);
    do {
        int64_t first = strtoll(text, &text, 10);
        int64_t last = *text == '-' ? strtoll(text + 1, &text, 10) : first;
        for (int64_t processor = first; processor <= min_i64(last, CPU_SETSIZE - 1); processor++)
            CPU_SET(processor, &processors);
    } while (*text++ == ',');
    return processors;
}

struct shared_cache get_level3_cache(const char *root) {
    const char *directory = scratch_format("%s/sys/devices/system/cpu/cpu0/cache/index3", root);
    int64_t kibibytes = strtoll(read_system_file(scratch_format("%s/size", directory)), NULL, 10);
    cpu_set_t processors =
        parse_processor_list(read_system_file(scratch_format("%s/shared_cpu_list", directory)));
    return (struct shared_cache){kibibytes << 10,
                                 (int)max_i64(count_physical_cores(root, &processors), 1)};
}

static cpu_set_t get_affinity(void) {
    cpu_set_t affinity;
    if (sched_getaffinity(0, sizeof affinity, &affinity) != 0) // There are over CPU_SETSIZE.
        memset(&affinity, 0xff, sizeof affinity);
    return affinity;
}

int count_available_processors(void) {
    cpu_set_t affinity = get_affinity();
    return (int)min_i64(CPU_COUNT(&affinity), get_processor_quota(""));
}

int get_default_thread_count(void) {
    cpu_set_t affinity = get_affinity();
    return (int)min_i64(count_physical_cores("", &affinity), get_processor_quota(""));
}
