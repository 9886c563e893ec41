// Running the compiler executable.
#pragma once

#include "base/file.h"
#include "jit/ir/format.h"

struct compile_job {
    struct bytes code;     ///< Loop IR.
    struct bytes artifact; ///< The output, NUL-terminated, in the scratch arena.
};

typedef void job_callback(struct compile_job *job, void *state);

/// Compiles each job to a library or to assembly, by `kind`, on up to `process_count` processes.
/// Calls `on_done`, which may be NULL, as each job finishes. Fails as KILN_COMPILER. No process or
/// file is left behind.
void compile_jobs(struct compile_job *jobs, int count, enum message_kind kind, int process_count,
                  job_callback *on_done, void *state);
