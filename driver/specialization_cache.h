// The instances of a program whose code depends on the values of some inputs, such as axes. Those
// are its static inputs, and a specialisation is the program compiled with their values as
// constants.
#pragma once

#include "kiln/runtime.h"
#include "runtime/context.h"

/// Each has its own weights. Past this many, the oldest is evicted.
enum { MAX_SPECIALIZATIONS = 16 };

/// It lives in the arena of its instance.
struct specialization {
    struct instance *instance;
    const void **values; ///< By input: the data of a static one, and otherwise NULL.
};

struct specialization_cache {
    kiln_program *program; ///< A copy.
    kiln_options options;  ///< Resolved.
    atomic_int *compiled_count;
    atomic_int max_kernel_count;

    struct lock lock;
    const struct specialization *_Atomic entries[MAX_SPECIALIZATIONS];
    int next_index; ///< The index of the next entry to replace.
};

/// `options` are resolved. The cache lasts as long as `arena`, and so must `compiled_count`.
struct specialization_cache *specialization_cache_create(const kiln_program *program,
                                                         const kiln_options *options,
                                                         atomic_int *compiled_count,
                                                         struct arena *arena);

/// False if `input` is static, and `context` has not bound it to the value in `specialization`.
bool specialization_accepts_input(const struct specialization *specialization,
                                  const struct context *context, int input);

/// Whether it accepts every input. False if `specialization` is NULL.
bool specialization_matches(const struct specialization *specialization,
                            const struct context *context);

/// Gives `context` the instance for its bound values, which is compiled unless the cache has it.
/// The result is valid while the context has that instance. Any thread may call this.
const struct specialization *specialization_cache_select(struct specialization_cache *cache,
                                                         struct context *context);
