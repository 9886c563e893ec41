#include "target/host.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_amx_bf16(void) {
    enum { EXTENDED_FEATURES = 7, AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24 };
    unsigned unused = 0, features = 0;
    __get_cpuid_count(EXTENDED_FEATURES, 0, &unused, &unused, &unused, &features);
    return features & AMX_BF16 && features & AMX_TILE;
}

#if defined(__clang__) && __clang_major__ < 19 // Its __builtin_cpu_supports lacks these names.
static bool has_f16c(void) {
    unsigned unused = 0, features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    return features & bit_F16C;
}

static bool has_avx_vnni(void) {
    enum { EXTENDED_FEATURES = 7, AVX_VNNI = 1 << 4 };
    unsigned unused = 0, features = 0;
    __get_cpuid_count(EXTENDED_FEATURES, 1, &features, &unused, &unused, &unused);
    return features & AVX_VNNI && __builtin_cpu_supports("avx2");
}
#else
static bool has_f16c(void) {
    return __builtin_cpu_supports("f16c");
}

static bool has_avx_vnni(void) {
    return __builtin_cpu_supports("avxvnni");
}
#endif

static bool has_spare_adders(void) {
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("vpclmulqdq"); // New in Zen 3.
}

feature_set host_get_features(void) {
    feature_set features = 0;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2") && has_f16c())
        features |= FEATURE_AVX2;
    if (has_spare_adders())
        features |= FEATURE_SPARE_ADDERS;
    if (has_avx_vnni())
        features |= FEATURE_AVX_VNNI;
    if (__builtin_cpu_supports("avx512vnni"))
        features |= FEATURE_AVX512_VNNI;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        features |= FEATURE_AVX512;
    if (__builtin_cpu_supports("avx512bf16")) // CPUID is slow under a hypervisor, so ask only here.
        features |= FEATURE_AVX512_BF16 | (has_amx_bf16() ? FEATURE_AMX_BF16 : 0);
    return features;
}

feature_set host_get_architecture_features(void) {
    return FEATURE_AVX2 | FEATURE_AVX512 | FEATURE_AVX512_BF16 | FEATURE_AMX_BF16 |
           FEATURE_AVX_VNNI | FEATURE_AVX512_VNNI | FEATURE_SPARE_ADDERS;
}

bool host_request_amx(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#endif
