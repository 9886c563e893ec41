#include "target/target.h"

#include "base/environment.h"
#include "base/text.h"
#include "kiln/inspect.h"
#include "target/host.h"

#include <string.h>

#define AVX_PROPERTIES .has_fma = true, .has_f16 = true, .has_pair_products = true, .has_round = true

#define AVX2_PROPERTIES \
    AVX_PROPERTIES, .isa = ISA_AVX2, .vector_bytes = 32, .vector_register_count = 16, .has_bit_scans = true, .permute_element_sizes = 4

#define AVX512_PROPERTIES \
    AVX_PROPERTIES, .isa = ISA_AVX512, .vector_bytes = 64, .vector_register_count = 32, .has_scalef = true, .permute_element_sizes = 1 | 2 | 4 | 8

enum { AVX512_VNNI_FEATURES = FEATURE_AVX2 | FEATURE_AVX512 | FEATURE_AVX512_VNNI };

static const struct target targets[] = {
    {"portable", .isa = ISA_PORTABLE, .vector_bytes = 16, .vector_register_count = 16,
     .nominal_cache_bytes = 512 << 10},
    {"avx2", FEATURE_AVX2, AVX2_PROPERTIES, .nominal_cache_bytes = 512 << 10},
    {"zen3", FEATURE_AVX2 | FEATURE_SPARE_ADDERS, AVX2_PROPERTIES,
     .nominal_cache_bytes = 512 << 10},
    {"avxvnni", FEATURE_AVX2 | FEATURE_AVX_VNNI, AVX2_PROPERTIES, .has_integer_dot = true,
     .nominal_cache_bytes = 512 << 10},
    {"avx512", FEATURE_AVX2 | FEATURE_AVX512, AVX512_PROPERTIES, .nominal_cache_bytes = 1 << 20},
    {"avx512vnni", AVX512_VNNI_FEATURES, AVX512_PROPERTIES, .has_integer_dot = true,
     .nominal_cache_bytes = 1 << 20},
    {"avx512bf16", AVX512_VNNI_FEATURES | FEATURE_AVX512_BF16, AVX512_PROPERTIES,
     .has_integer_dot = true, .nominal_cache_bytes = 1 << 20},
    // Its kernels have not run on hardware, and they change the process's rules for signal stacks.
    {"amx", AVX512_VNNI_FEATURES | FEATURE_AVX512_BF16 | FEATURE_AMX_BF16, .is_opt_in = true,
     AVX512_PROPERTIES, .has_integer_dot = true, .nominal_cache_bytes = 2 << 20},
};

const struct target *target_get(int index) {
    return index >= 0 && index < COUNT_OF(targets) ? &targets[index] : NULL;
}

const char *kiln_target_name(int index) {
    return target_get(index) ? targets[index].name : NULL;
}

const struct target *target_get_for_isa(enum isa isa) {
    const struct target *target = targets;
    while (target->isa != isa)
        target++;
    return target;
}

const struct target *target_find(const char *name, const char *parameter) {
    struct text names = text_create(get_scratch_arena());
    for (int i = COUNT_OF(targets) - 1; i >= 0; i--) {
        if (strcmp(name, targets[i].name) == 0)
            return &targets[i];
        text_append(&names, "%s%s", !names.length ? "" : i ? ", " : " or ", targets[i].name);
    }
    fail(KILN_INVALID, "%s is %s, but must be %s", parameter, quote_name(name), names.chars);
}

const struct target *target_choose_within(feature_set features) {
    const struct target *target = &targets[COUNT_OF(targets) - 1];
    while (!target_suits(target, features))
        target--;
    return target;
}

feature_set target_get_allowed_features(const char *name) {
    const char *requested = name ? name : environment_get_string("KILN_ISA");
    if (requested && *requested)
        return (host_get_features() | FEATURE_SPARE_ADDERS) &
               target_find(requested, name ? "the target" : "KILN_ISA")->features;
    feature_set features = 0;
    for (int i = 0; i < COUNT_OF(targets); i++)
        features |= targets[i].is_opt_in ? 0 : targets[i].features;
    return host_get_features() & features;
}
