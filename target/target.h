// The code generation targets.
//
// A target is the set of features that its code needs. One target's code runs wherever another's
// does only if its features are a subset of the other's: targets have no total order.
#pragma once

#include <stdbool.h>

enum feature {
    FEATURE_AVX2 = 1 << 0,   ///< With FMA, F16C and BMI2.
    FEATURE_AVX512 = 1 << 1, ///< F, BW, DQ and VL.
    FEATURE_AVX512_BF16 = 1 << 2,
    FEATURE_AMX_BF16 = 1 << 3,
    FEATURE_AVX_VNNI = 1 << 4,
    FEATURE_AVX512_VNNI = 1 << 5,
    /// Floating-point adders that run beside the multipliers, as AMD's have since Zen 3. Code that
    /// is tuned for them runs without them too.
    FEATURE_SPARE_ADDERS = 1 << 6,
};
typedef unsigned feature_set;

/// The families of vector instructions, each of which has its templates in jit/compiler/. Targets
/// of one ISA share their kernels wherever the IR is the same.
enum isa { ISA_PORTABLE, ISA_AVX2, ISA_AVX512, ISA_COUNT };

struct target {
    const char *name;
    feature_set features;
    bool is_opt_in; ///< Whether it is chosen only by name.
    enum isa isa;

    // ISA properties that the code generators use.
    int vector_bytes;
    int vector_register_count;
    bool has_fma;                   ///< Whether IR_FMA rounds once.
    bool has_f16;                   ///< An instruction that converts f16 to f32.
    bool has_pair_products;         ///< IR_DOT of two u8 by i8, or two i16, without an addend.
    bool has_integer_dot;           ///< IR_DOT of four u8 by i8, or two i16, added to an i32.
    bool has_bit_scans;             ///< IR_SIGN_BITS, IR_COUNT_BITS and IR_FIND_BIT.
    bool has_round;                 ///< Instructions for floor, ceil, trunc and rint.
    bool has_scalef;                ///< An instruction that multiplies by a power of two.
    unsigned permute_element_sizes; ///< Bit mask of the sizes that one instruction permutes.

    /// A typical L2 cache's size. Generated code must not depend on the machine that generates it,
    /// so generators use this, and only the runtime uses the host's actual size.
    int nominal_cache_bytes;
};

/// Returns target `index`, or NULL past the last. Where several can run, the last is preferred.
const struct target *target_get(int index);

/// Returns the target of `isa` that has the fewest features.
const struct target *target_get_for_isa(enum isa isa);

/// Fails on an unknown `name`, and calls it `parameter` in the message.
const struct target *target_find(const char *name, const char *parameter);

static inline bool target_has_feature(const struct target *target, enum feature feature) {
    return target->features & feature;
}

/// Whether a processor with `features` has all that `target` is tuned for.
static inline bool target_suits(const struct target *target, feature_set features) {
    return (target->features & ~features) == 0;
}

static inline bool target_runs_on(const struct target *target, feature_set features) {
    return target_suits(target, features | FEATURE_SPARE_ADDERS);
}

/// Returns the preferred target that suits `features`.
const struct target *target_choose_within(feature_set features);

/// Returns the host's features that the target `name` has, or if that is NULL the one in KILN_ISA.
/// With neither, it returns all but those that only opt-in targets have.
feature_set target_get_allowed_features(const char *name);
