// Resolves loop IR to callable code: from this process's memory, from the disk cache, or by
// compiling. Equal kernels share one copy, which stays loaded while it is referenced. These
// functions are thread-safe, and return the number of kernels that they compiled.
#pragma once

#include "base/file.h"
#include "jit/ir/format.h"

struct cache_request {
    struct bytes code;    ///< Loop IR.
    struct bytes library; ///< Its machine code, which the caller may already have from a bundle.
    const char *op_names; ///< Its name in debuggers and profilers.
    kernel_function *function;
};

struct cache_options {
    int process_count; ///< The maximum number of concurrent compilers.
    void (*progress)(void *state, int done, int total); ///< May be NULL.
    void *state;
};

/// Sets `function` in each request that lacks one. It is valid until `owner` is destroyed.
int cache_load(struct cache_request *requests, int count, struct arena *owner,
               const struct cache_options *options);

/// Sets `library`, in the scratch arena, in each request that has neither a library nor a function.
/// It loads nothing, so the code may be for another processor.
int cache_fetch(struct cache_request *requests, int count, const struct cache_options *options);
