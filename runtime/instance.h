// A plan that can run in this process: the plan with its weights and its machine code. Any number
// of contexts, on any threads, share one.
#pragma once

#include "base/lock.h"
#include "jit/cache/cache.h"
#include "plan/weights.h"
#include "target/caches.h"

#include <stdatomic.h>

struct instance {
    struct arena *arena;
    atomic_int reference_count;
    const struct plan *plan;
    struct weights *weights;
    int thread_count;
    struct cache_sizes cache_sizes;

    /// By function (see plan_count_functions). A bundle may have supplied the libraries.
    struct cache_request *code;
    struct compile_settings {
        void (*progress)(void *state, int done, int total);
        void *progress_state;
        /// Why a program from a bundle needs the compiler, or NULL.
        const char *bundle_miss_reason;
        atomic_int *compiled_count; ///< Incremented for each compiled kernel.
    } compile_settings;

    struct lock lock;                 ///< Held while code is loaded or weights are repacked.
    struct arena *_Atomic code_arena; ///< Keeps the functions loaded. NULL until all of them are.
    atomic_bool is_loaded; ///< Whether the code is loaded and the weights are up to date.
};

/// Returns a request for each function of `plan`. A builtin kernel's request already has its
/// function.
struct cache_request *create_code_requests(const struct plan *plan, struct arena *arena);

/// Packs the weights, and returns an instance with one reference. It takes ownership of `arena`,
/// which must hold `plan` and `code`. `packed_weights` is as for weights_create.
struct instance *instance_create(const struct plan *plan, const char *const *parameter_names,
                                 struct blob *const *packed_weights, struct cache_request *code,
                                 int thread_count, struct compile_settings settings,
                                 struct arena *arena);

/// Drops one reference. `instance` may be NULL.
void instance_release(struct instance *instance);

/// Loads each function, and repacks the weights if a parameter has changed.
void instance_load(struct instance *instance);

/// As weights_set_parameter. The next instance_load repacks the weights.
void instance_set_parameter(struct instance *instance, const char *name, const kiln_tensor *value);
