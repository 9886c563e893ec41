// The state from which runs draw the keys of random ops.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/// The key and the first 128-bit counter of a Philox stream.
struct random_key {
    uint64_t key, counter_low, counter_high;
};

/// A zeroed generator is unseeded. Any number of threads may draw from one at once.
struct random_generator {
    atomic_bool is_seeded;
    _Atomic uint64_t seed, draw_count;
    /// If not NULL, the generator that draws instead of this one while this one is unseeded.
    struct random_generator *fallback;
};

/// Restarts the sequence of keys.
void random_generator_set_seed(struct random_generator *generator, uint64_t seed);

/// Returns the next key. Its stream overlaps that of no other draw since the last seed was set.
/// An unseeded generator uses `default_seed`, or the system's entropy if that is negative.
struct random_key random_generator_draw(struct random_generator *generator, int64_t default_seed);
