#include "tests/support/resources.h"

#include "tests/support/system.h"

#include <malloc.h>
#include <stdio.h>
#include <sys/wait.h>

struct allocations allocations;

static void *allocate_counted(void *state, size_t size, size_t alignment) {
    (void)state;
    void *memory = allocations.failure_countdown-- == 0 ? NULL : memalign(alignment, size);
    allocations.allocated_count += memory != NULL;
    allocations.live_bytes += (long)malloc_usable_size(memory);
    return memory;
}

static void release_counted(void *state, void *memory) {
    (void)state;
    allocations.released_count++;
    allocations.live_bytes -= (long)malloc_usable_size(memory);
    free(memory);
}

void count_allocations(void) {
    allocations.failure_countdown = -1;
    kiln_set_allocator(&(kiln_allocator){allocate_counted, release_counted});
}

int count_open_descriptors(void) {
    return count_directory_entries("/proc/self/fd", NULL);
}

int count_process_threads(void) {
    return count_directory_entries("/proc/self/task", NULL);
}

int count_mappings(void) {
    FILE *file = fopen("/proc/self/maps", "r");
    cr_assert(file);
    int lines = 0;
    for (int c = fgetc(file); c != EOF; c = fgetc(file))
        lines += c == '\n';
    fclose(file);
    return lines;
}

bool has_children(void) {
    return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}
