// Reuses the machine code in the bundle that a program was loaded from. `bundle` may be NULL in
// every function.
#pragma once

#include "frontend/serialization/bundle.h"
#include "jit/cache/cache.h"
#include "target/target.h"

/// Returns the string that identifies this build in a bundle's manifest.
const char *get_build_id(void);
/// Returns the key of the kernel whose IR is `code`, in the scratch arena.
const char *bundle_make_kernel_key(struct bytes code);

/// Whether this build wrote `bundle`. A program from another build is recompiled.
bool bundle_is_current(const struct bundle *bundle);

/// Returns the preferred target within `features` that `bundle` has code for, or else the preferred
/// one of all within `features`.
const struct target *bundle_choose_target(const struct bundle *bundle, feature_set features);

/// Gives each of the `count` requests a copy of its library, in `arena`. Returns the reason if
/// `bundle` lacks any, or else NULL.
const char *bundle_supply_libraries(const struct bundle *bundle, const kiln_options *options,
                                    struct cache_request *requests, int count, struct arena *arena);
