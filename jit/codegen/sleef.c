#include "jit/codegen/sleef.h"

// X(op, SLEEF's name, its suffix for accuracy)
#define FUNCTIONS(X)                                                                               \
    X(ELEMENTWISE_EXP, exp, u10) X(ELEMENTWISE_ERF, erf, u10)                                      \
    X(ELEMENTWISE_TANH, tanh, u10) X(ELEMENTWISE_LOG, log, u10)                                    \
    X(ELEMENTWISE_LOG2, log2, u10) X(ELEMENTWISE_LOG10, log10, u10)                                \
    X(ELEMENTWISE_SIN, sin, u10) X(ELEMENTWISE_COS, cos, u10)                                      \
    X(ELEMENTWISE_TAN, tan, u10) X(ELEMENTWISE_SINH, sinh, u10)                                    \
    X(ELEMENTWISE_COSH, cosh, u10) X(ELEMENTWISE_ASIN, asin, u10)                                  \
    X(ELEMENTWISE_ACOS, acos, u10) X(ELEMENTWISE_ATAN, atan, u10)                                  \
    X(ELEMENTWISE_ASINH, asinh, u10) X(ELEMENTWISE_ACOSH, acosh, u10)                              \
    X(ELEMENTWISE_ATANH, atanh, u10) X(ELEMENTWISE_ATAN2, atan2, u10)                              \
    X(ELEMENTWISE_POW, pow, u10) X(ELEMENTWISE_ERFC, erfc, u15)

// These are exact, and their names have no suffix.
#define EXACT_FUNCTIONS(X)                                                                         \
    X(ELEMENTWISE_MOD, fmod) X(ELEMENTWISE_FLOOR, floor)                                           \
    X(ELEMENTWISE_CEIL, ceil) X(ELEMENTWISE_TRUNC, trunc)                                          \
    X(ELEMENTWISE_RINT, rint)

// X(ISA, SLEEF's function for its vectors of f32, and for those of f64)
#ifdef __x86_64__
#define NATIVE_ISAS(X, name, suffix)                                                               \
    X(ISA_AVX2, Sleef_##name##f8_##suffix##avx2, Sleef_##name##d4_##suffix##avx2)                  \
    X(ISA_AVX512, Sleef_##name##f16_##suffix##avx512f, Sleef_##name##d8_##suffix##avx512f)
#else
#define NATIVE_ISAS(X, name, suffix)
#endif
#define ISAS(X, name, suffix)                                                                      \
    X(ISA_PORTABLE, Sleef_##name##f4_##suffix, Sleef_##name##d2_##suffix)                          \
    NATIVE_ISAS(X, name, suffix)
#define EXACT_ISAS(X, name) X(ISA_PORTABLE, Sleef_##name##f4, Sleef_##name##d2) NATIVE_ISAS(X, name, )

// sleef.h declares a width only where the compiler may itself use that width, so the functions are
// declared here. Only their addresses are taken.
#define DECLARE_PAIR(isa, for_f32, for_f64) vector_function for_f32, for_f64;
#define DECLARE(op, name, suffix) ISAS(DECLARE_PAIR, name, suffix)
#define DECLARE_EXACT(op, name) EXACT_ISAS(DECLARE_PAIR, name)
FUNCTIONS(DECLARE)
EXACT_FUNCTIONS(DECLARE_EXACT)

#define PAIR(isa, for_f32, for_f64) [isa] = {for_f32, for_f64},
#define ROW(op, name, suffix) [op] = {ISAS(PAIR, name, suffix)},
#define EXACT_ROW(op, name) [op] = {EXACT_ISAS(PAIR, name)},
static vector_function *const functions[ELEMENTWISE_OP_COUNT][ISA_COUNT][2] = {
    FUNCTIONS(ROW) EXACT_FUNCTIONS(EXACT_ROW)};

vector_function *sleef_find_function(enum elementwise_op op, kiln_dtype dtype, enum isa isa) {
    return functions[op][isa][dtype == KILN_F64];
}
