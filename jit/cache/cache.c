#include "jit/cache/cache.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/table.h"
#include "jit/cache/directory.h"
#include "jit/cache/disk.h"
#include "jit/cache/module.h"
#include "jit/cache/processes.h"

#include <stdlib.h>

struct batch {
    const char *directory;
    struct arena *arena; ///< For the libraries.
    const struct cache_options *options;
    LIST(struct compile_job) jobs;
    int done_count;
};

static void report_progress(const struct batch *batch) {
    if (batch->options->progress)
        batch->options->progress(batch->options->state, batch->done_count, batch->jobs.count);
}

static void store_artifact(struct compile_job *job, void *state) {
    struct batch *batch = state;
    job->artifact = bytes_join(batch->arena, &job->artifact, 1);
    if (batch->directory)
        disk_cache_write(batch->directory, job->code, job->artifact);
    batch->done_count++;
    report_progress(batch);
}

static int compare_size_descending(const void *left, const void *right) {
    size_t a = ((const struct compile_job *)left)->code.size;
    size_t b = ((const struct compile_job *)right)->code.size;
    return (a < b) - (a > b);
}

static void compile_batch(struct batch *batch) {
    // Largest first, so that the processes finish at about the same time.
    qsort(batch->jobs.items, batch->jobs.count, sizeof *batch->jobs.items, compare_size_descending);
    report_progress(batch);
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        trim_cache_directory(batch->directory);
        rethrow_error();
    }
    compile_jobs(batch->jobs.items, batch->jobs.count, MESSAGE_LIBRARY,
                 batch->options->process_count, store_artifact, batch);
    error_scope_leave(&scope);
    trim_cache_directory(batch->directory);
}

static bool is_satisfied(const struct cache_request *request) {
    return request->function || request->library.size;
}

/// Returns the entry of `libraries` for `code`, inserting it if absent, so that equal kernels are
/// fetched once.
static struct bytes *get_library_entry(struct table *libraries, struct bytes code) {
    void **entry = table_find_or_insert(libraries, get_scratch_arena(), code.data, code.size);
    return *entry = *entry ? *entry : NEW(get_scratch_arena(), struct bytes);
}

int cache_fetch(struct cache_request *requests, int count, const struct cache_options *options) {
    struct batch batch = {.arena = get_scratch_arena(), .options = options};
    struct table libraries = {0};
    for (int i = 0; i < count; i++) {
        struct bytes code = requests[i].code;
        if (is_satisfied(&requests[i]) || table_find(&libraries, code.data, code.size))
            continue;
        // Lazily, because this creates the directory, which a bundle does not need.
        if (!libraries.count)
            batch.directory = get_cache_directory();
        struct bytes *library = get_library_entry(&libraries, code);
        if (batch.directory)
            *library = disk_cache_read(batch.directory, code, get_scratch_arena());
        if (!library->size)
            PUSH(get_scratch_arena(), batch.jobs, (struct compile_job){code});
    }
    if (batch.jobs.count)
        compile_batch(&batch);
    FOR_EACH (job, batch.jobs)
        *get_library_entry(&libraries, job->code) = job->artifact;
    for (int i = 0; i < count; i++)
        if (!is_satisfied(&requests[i]))
            requests[i].library = *get_library_entry(&libraries, requests[i].code);
    return batch.jobs.count;
}

int cache_load(struct cache_request *requests, int count, struct arena *owner,
               const struct cache_options *options) {
    for (int i = 0; i < count; i++)
        if (!requests[i].function)
            requests[i].function = module_find(requests[i].code, owner);
    int compiled_count = cache_fetch(requests, count, options);
    for (int i = 0; i < count; i++) {
        struct cache_request *request = &requests[i];
        fail_if_interrupted();
        if (!request->function) // An equal kernel may have been loaded just now.
            request->function = module_find(request->code, owner);
        if (!request->function)
            request->function =
                module_load(request->code, request->library, request->op_names, owner);
    }
    return compiled_count;
}
