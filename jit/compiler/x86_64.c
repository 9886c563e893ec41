// The x86-64 ISAs: AVX2, and AVX-512 with its bf16 and AMX extensions. Templates use AT&T syntax.
#include "jit/compiler/templates.h"

// Sets of ISAs and of dtypes, for the rows of `templates`.
enum { AVX2 = 1 << ISA_AVX2, AVX512 = 1 << ISA_AVX512, AVX = AVX2 | AVX512 };

enum {
    I8 = 1 << KILN_I8,
    U8 = 1 << KILN_U8,
    I16 = 1 << KILN_I16,
    I32 = 1 << KILN_I32,
    I64 = 1 << KILN_I64,
    BF16 = 1 << KILN_BF16,
    F32 = 1 << KILN_F32,
    F64 = 1 << KILN_F64,
    SIGNED = I8 | I16 | I32 | I64,
    SMALL = I8 | U8 | I16,
    ANY = NUMERIC_TYPES,
};

// The upper half of a shorter vector only fills lanes that the result does not have.
#define PACK_WORDS "vextracti128 $1, %t1, %x0; vpackssdw %x0, %x1, %x0"

static const struct instruction_template templates[] = {
    {IR_FMA, AVX, FLOAT_TYPES, ANY, "vfmadd231< %2, %1, %0"},
    {OP_FMA_INTO_FACTOR, AVX, FLOAT_TYPES, ANY, "vfmadd213< %2, %1, %0"},
    {IR_DOT, AVX512, BF16, F32, "vdpbf16ps %2, %1, %0"},
    {IR_DOT, AVX2, U8, I32, "%{vex%} vpdpbusd %2, %1, %0"},
    {IR_DOT, AVX2, I16, I32, "%{vex%} vpdpwssd %2, %1, %0"},
    {IR_DOT, AVX512, U8, I32, "vpdpbusd %2, %1, %0"},
    {IR_DOT, AVX512, I16, I32, "vpdpwssd %2, %1, %0"},
    {OP_PAIR_PRODUCTS, AVX, U8, I16, "vpmaddubsw %2, %1, %0"},
    {OP_PAIR_PRODUCTS, AVX, I16, I32, "vpmaddwd %2, %1, %0"},
    {IR_NARROW, AVX512, ANY, ANY, "vcvtne2ps2bf16 %1, %2, %0"},
    {IR_SQRT, AVX, FLOAT_TYPES, ANY, "vsqrt< %1, %0"},
    {IR_ROUND, AVX2, FLOAT_TYPES, ANY, "vround< %2, %1, %0"},
    {IR_ROUND, AVX512, FLOAT_TYPES, ANY, "vrndscale< %2, %1, %0"},
    {IR_SCALE, AVX512, FLOAT_TYPES, ANY, "vscalef< %2, %1, %0"},

    {IR_MIN, AVX, FLOAT_TYPES, ANY, "vmin< %2, %1, %0"},
    {IR_MAX, AVX, FLOAT_TYPES, ANY, "vmax< %2, %1, %0"},
    {IR_MIN, AVX, U8, ANY, "vpminub %2, %1, %0"},
    {IR_MAX, AVX, U8, ANY, "vpmaxub %2, %1, %0"},
    {IR_MIN, AVX2, I8 | I16 | I32, ANY, "vpmins< %2, %1, %0"},
    {IR_MAX, AVX2, I8 | I16 | I32, ANY, "vpmaxs< %2, %1, %0"},
    {IR_MIN, AVX512, SIGNED, ANY, "vpmins< %2, %1, %0"},
    {IR_MAX, AVX512, SIGNED, ANY, "vpmaxs< %2, %1, %0"},

    {IR_LESS, AVX, FLOAT_TYPES, ANY, "vcmplt_oq< %2, %1, %0"},
    {IR_LESS_EQUAL, AVX, FLOAT_TYPES, ANY, "vcmple_oq< %2, %1, %0"},
    {IR_EQUAL, AVX, FLOAT_TYPES, ANY, "vcmpeq< %2, %1, %0"},
    {IR_NOT_EQUAL, AVX, FLOAT_TYPES, ANY, "vcmpneq< %2, %1, %0"},
    {IR_LESS, AVX, SIGNED, ANY, "vpcmpgt< %1, %2, %0"},
    {IR_LESS, AVX512, U8, ANY, "vpcmpltub %2, %1, %0"},
    {IR_LESS_EQUAL, AVX512, SIGNED, ANY, "vpcmple< %2, %1, %0"},
    {IR_LESS_EQUAL, AVX512, U8, ANY, "vpcmpleub %2, %1, %0"},
    {IR_EQUAL, AVX, INTEGER_TYPES, ANY, "vpcmpeq< %2, %1, %0"},
    {IR_NOT_EQUAL, AVX512, INTEGER_TYPES, ANY, "vpcmpneq< %2, %1, %0"},
    {OP_PREDICATE_TO_MASK, AVX512, ANY, ANY, "vpmovm2> %1, %0"},
    {OP_SELECT_BY_PREDICATE, AVX512, FLOAT_TYPES, ANY, "vblendm< %2, %3, %0%{%1%}"},
    {OP_SELECT_BY_PREDICATE, AVX512, INTEGER_TYPES, ANY, "vpblendm< %2, %3, %0%{%1%}"},
    {IR_SIGN_BITS, AVX2, I32, ANY, "vmovmskps %1, %k0"},
    {IR_COUNT_BITS, AVX, I64, ANY, "popcnt %1, %0"},
    {IR_FIND_BIT, AVX, I64, ANY, "tzcnt %1, %0"},
    {IR_ANY, AVX2, INTEGER_TYPES, ANY, "xor %k0, %k0; vptest %1, %1; setnz %b0"},
    {IR_SELECT, AVX2, FLOAT_TYPES, ANY, "vblendv< %1, %2, %3, %0"},

    {IR_CONVERT, AVX, I32, FLOAT_TYPES, "vcvtdq2> %1, %0"},
    {IR_CONVERT, AVX, FLOAT_TYPES, I32, "vcvtt<2dq %1, %0"},
    {IR_CONVERT, AVX512, I64, FLOAT_TYPES, "vcvtqq2> %1, %0"},
    {IR_CONVERT, AVX512, FLOAT_TYPES, I64, "vcvtt<2qq %1, %0"},
    {IR_CONVERT, AVX, FLOAT_TYPES, FLOAT_TYPES, "vcvt<2> %1, %0"},
    {IR_CONVERT, AVX, U8, I16 | I32 | I64, "vpmovzx<> %1, %0"},
    {IR_CONVERT, AVX, I8, I16, "vpmovsx<> %1, %0"},
    {IR_CONVERT, AVX, I8 | I16, I32, "vpmovsx<> %1, %0"},
    {IR_CONVERT, AVX, I8 | I16 | I32, I64, "vpmovsx<> %1, %0"},
    {IR_CONVERT, AVX512, I16 | I32 | I64, SMALL | I32, "vpmov<> %1, %0"},
    {IR_FROM_F16, AVX, I16, F32, "vcvtph2ps %1, %0"},
    {IR_SATURATE, AVX512, I32, U8, "vpmovusdb %1, %0"},
    {IR_SATURATE, AVX512, I32, I8 | I16, "vpmovsd> %1, %0"},
    {IR_SATURATE, AVX2, I32, U8, PACK_WORDS "; vpackuswb %x0, %x0, %x0"},
    {IR_SATURATE, AVX2, I32, I8, PACK_WORDS "; vpacksswb %x0, %x0, %x0"},
    {IR_SATURATE, AVX2, I32, I16, PACK_WORDS},

    {OP_SWAP_BYTES + 4, AVX, ANY, ANY, "vpshufd $0xb1, %1, %0"},
    {OP_SWAP_BYTES + 8, AVX, ANY, ANY, "vpshufd $0x4e, %1, %0"},
    {OP_SWAP_BYTES + 16, AVX, ANY, ANY, "vpermq $0x4e, %1, %0"},
    {OP_SWAP_BYTES + 32, AVX512, ANY, ANY, "vshufi32x4 $0x4e, %1, %1, %0"},

    {IR_PERMUTE, AVX2, I32 | F32, ANY, "vperm< %1, %2, %0"},
    {IR_PERMUTE, AVX512, I8 | U8, ANY, "vpshufb %2, %1, %0"}, // At most 16 lanes.
    {IR_PERMUTE, AVX512, I16 | I32 | I64 | FLOAT_TYPES, ANY, "vperm< %1, %2, %0"},
    {OP_PERMUTE_TWO, AVX512, I16 | I32 | I64 | FLOAT_TYPES, ANY, "vpermt2< %2, %1, %0"},
    {OP_EVEN_LANES, AVX2, I32 | F32, ANY, "vshufps $0x88, %2, %1, %0; vpermpd $0xd8, %0, %0"},
    {OP_ODD_LANES, AVX2, I32 | F32, ANY, "vshufps $0xdd, %2, %1, %0; vpermpd $0xd8, %0, %0"},
    {OP_EVEN_LANES_OF_HALVES, AVX2, I32 | F32, ANY, "vshufps $0x88, %2, %1, %0"},
    {OP_ODD_LANES_OF_HALVES, AVX2, I32 | F32, ANY, "vshufps $0xdd, %2, %1, %0"},
    {OP_LOW_HALVES, AVX2, I32 | F32, ANY, "vinsertf128 $1, %x2, %1, %0"},
    {OP_HIGH_HALVES, AVX2, I32 | F32, ANY, "vperm2f128 $0x31, %2, %1, %0"},
    {OP_EVEN_LANES, AVX2, I64 | F64, ANY, "vunpcklpd %2, %1, %0; vpermpd $0xd8, %0, %0"},
    {OP_ODD_LANES, AVX2, I64 | F64, ANY, "vunpckhpd %2, %1, %0; vpermpd $0xd8, %0, %0"},

    // Masked accesses. The memory operand comes first, and then the mask or predicate. AVX2's
    // masked stores are omitted: they take 12 cycles on AMD's cores, more than the generic form.
    {IR_LOAD, AVX512, ANY, ANY, "vmovdqu# %1, %0%{%2%}%{z%}"},
    {IR_STORE, AVX512, ANY, ANY, "vmovdqu# %2, %0%{%1%}"},
    {IR_LOAD, AVX2, FLOAT_TYPES, ANY, "vmaskmov< %1, %2, %0"},
    {IR_LOAD, AVX2, I32 | I64, ANY, "vpmaskmov< %1, %2, %0"},

    // AMX.
    {IR_TILES_BEGIN, AVX512, .text = "ldtilecfg (%0)"},
    {IR_TILES_END, AVX512, .text = "tilerelease"},
    {IR_TILE_ZERO, AVX512, .text = "tilezero %%tmm#"},
    {IR_TILE_LOAD, AVX512, .text = "tileloadd (%0,%1,1), %%tmm#"},
    {IR_TILE_STORE, AVX512, .text = "tilestored %%tmm#, (%0,%1,1)"},
    {IR_TILE_DOT, AVX512, .text = "tdpbf16ps %%tmm#, %%tmm#, %%tmm#"},
    {0},
};

static const char *const dtype_suffixes[DTYPE_COUNT] = {
    [KILN_I8] = "b",  [KILN_U8] = "b",   [KILN_I16] = "w",  [KILN_I32] = "d",
    [KILN_I64] = "q", [KILN_F32] = "ps", [KILN_F64] = "pd",
};

static int64_t encode_rounding(enum ir_rounding rounding) {
    enum { SUPPRESS_INEXACT = 8 };
    static const int modes[] = {[IR_TO_EVEN] = 0, [IR_DOWN] = 1, [IR_UP] = 2, [IR_TO_ZERO] = 3};
    return modes[rounding] | SUPPRESS_INEXACT;
}

const struct isa_description avx2_description = {
    .flags = {"-mavx2", "-mfma", "-mbmi2", "-mtune=skylake"},
    .templates = templates,
    .dtype_suffixes = dtype_suffixes,
    .vector_constraint = "v",
    .encode_rounding = encode_rounding,
};

const struct isa_description avx512_description = {
    .flags = {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mbmi2",
              "-mtune=icelake-server", "-mprefer-vector-width=512"},
    .templates = templates,
    .dtype_suffixes = dtype_suffixes,
    .vector_constraint = "v",
    .predicate_constraint = "Yk",
    .encode_rounding = encode_rounding,
};
