// The loop IR: a flat list of instructions over explicit vectors, with structured control flow.
//
// It contains no pointers and no implicit padding, so its bytes serve as the cache key and as the
// message to the compiler process. A value is identified by the index of its instruction.
#pragma once

#include "base/dtype.h"
#include "base/launch.h"

#define KERNEL_SYMBOL "kernel"

/// The index of an earlier instruction. 0, the index of the header, means no value.
typedef int32_t ir_value;

enum { IR_MAX_LANES = 64, IR_MAX_OPERANDS = 4 };

/// Equal IR_PURE instructions are merged. IR_KERNEL_INVARIANT ones are also hoisted to the kernel's
/// entry. IR_EFFECT ones are neither merged nor moved.
enum ir_purity { IR_EFFECT, IR_PURE, IR_KERNEL_INVARIANT };

// X(op, name, purity). Operands are a, b, c and d; n is the immediate. Offsets count elements.
// A mask is an integer vector whose lanes are all ones or all zeros. Integers wrap.
#define IR_OPS(X)                                                                                  \
    X(IR_HEADER, "target", IR_EFFECT)                   /* n is the ISA */                         \
    X(IR_CONSTANT, "constant", IR_KERNEL_INVARIANT)     /* n, in each lane; floats as f64 bits */  \
    X(IR_LANE_INDICES, "lanes", IR_KERNEL_INVARIANT)    /* 0, 1, 2, ... */                         \
    X(IR_ARGUMENT, "argument", IR_KERNEL_INVARIANT)     /* arguments[n] */                         \
    X(IR_BUFFER, "buffer", IR_KERNEL_INVARIANT)         /* arguments[n], as a pointer */           \
    X(IR_LITERAL, "literal", IR_KERNEL_INVARIANT)       /* arguments[n] in each lane; no NaN */    \
    X(IR_SCRATCH, "scratch", IR_KERNEL_INVARIANT)                                                  \
    X(IR_TASK_BEGIN, "task_begin", IR_KERNEL_INVARIANT)                                            \
    X(IR_TASK_END, "task_end", IR_KERNEL_INVARIANT)                                                \
    X(IR_PARAMETER, "parameter", IR_KERNEL_INVARIANT)   /* what the caller passed as number n */   \
    X(IR_ADVANCE, "advance", IR_PURE)           /* the pointer a, plus b elements of n bytes */    \
    X(IR_BARRIER, "barrier", IR_PURE)           /* the pointer a, which GCC cannot analyse */      \
    X(IR_ADD, "add", IR_PURE)                                                                      \
    X(IR_SUB, "sub", IR_PURE)                                                                      \
    X(IR_MUL, "mul", IR_PURE)                                                                      \
    X(IR_DIV, "div", IR_PURE)                   /* as in C, so b must be safe for integers */      \
    X(IR_QUOTIENT, "quotient", IR_PURE)         /* a / b for scalars a >= 0 and b > 0 */           \
    X(IR_FMA, "fma", IR_PURE)                   /* a * b + c, rounded once where the target can */ \
    X(IR_DOT, "dot", IR_PURE)                   /* [c +] dot(a, b) by lane; n is a's dtype */      \
    X(IR_MIN, "min", IR_PURE)                   /* a < b ? a : b */                                \
    X(IR_MAX, "max", IR_PURE)                   /* a > b ? a : b */                                \
    X(IR_SQRT, "sqrt", IR_PURE)                                                                    \
    X(IR_ROUND, "round", IR_PURE)               /* n is an ir_rounding; needs target->has_round */ \
    X(IR_SCALE, "scale", IR_PURE)               /* a * 2^b; needs target->has_scalef */            \
    X(IR_CALL, "call", IR_PURE)                 /* c(a) or c(a, b), on full-width vectors */       \
    X(IR_AND, "and", IR_PURE)                                                                      \
    X(IR_OR, "or", IR_PURE)                                                                        \
    X(IR_XOR, "xor", IR_PURE)                                                                      \
    X(IR_SHIFT_LEFT, "shift_left", IR_PURE)     /* by less than the width */                       \
    X(IR_SHIFT_RIGHT, "shift_right", IR_PURE)   /* keeps the sign of a signed type */              \
    X(IR_LESS, "less", IR_PURE)                 /* comparisons give masks, of the same width */    \
    X(IR_LESS_EQUAL, "less_equal", IR_PURE)                                                        \
    X(IR_EQUAL, "equal", IR_PURE)                                                                  \
    X(IR_NOT_EQUAL, "not_equal", IR_PURE)                                                          \
    X(IR_ANY, "any", IR_PURE)                   /* 1 if any bit of a is set, and otherwise 0    */ \
    X(IR_SIGN_BITS, "sign_bits", IR_PURE)       /* bit i is lane i's; needs has_bit_scans */       \
    X(IR_COUNT_BITS, "count_bits", IR_PURE)     /* those set in the i64 a; likewise */             \
    X(IR_FIND_BIT, "find_bit", IR_PURE)         /* the lowest set in the i64 a != 0; likewise */   \
    X(IR_SELECT, "select", IR_PURE)             /* a ? b : c, where a is a mask of their width */  \
    X(IR_CONVERT, "convert", IR_PURE)           /* as in C, so a float must fit an integer type */ \
    X(IR_SATURATE, "saturate", IR_PURE)         /* narrows an i32 that may only be too large */    \
    X(IR_FROM_F16, "from_f16", IR_PURE)         /* f16 bits to f32; needs target->has_f16 */       \
    X(IR_NARROW, "narrow", IR_PURE)             /* the f32 lanes of a, then b, rounded to bf16 */  \
    X(IR_BITCAST, "bitcast", IR_PURE)                                                              \
    X(IR_SPLAT, "splat", IR_PURE)                                                                  \
    X(IR_EXTRACT, "extract", IR_PURE)           /* lane n of a */                                  \
    X(IR_INSERT, "insert", IR_PURE)             /* a with b as lane n; set all lanes in order */   \
    X(IR_SWAP, "swap", IR_PURE)                 /* lane i is a's lane i ^ n */                     \
    X(IR_UNZIP, "unzip", IR_PURE)               /* lane i is lane 2 i + n of a followed by b */    \
    X(IR_PERMUTE, "permute", IR_PURE)           /* a[b[i] % lanes]; see can_permute_loads */       \
    X(IR_LOAD, "load", IR_EFFECT)               /* a[b + n]; with c, only c lanes, then zeros */   \
    X(IR_STORE, "store", IR_EFFECT)             /* a[b + n] = d; with c, only that many lanes */   \
    X(IR_PREFETCH, "prefetch", IR_EFFECT)       /* a[b + n], which may be out of bounds */         \
    X(IR_TILES_BEGIN, "tiles_begin", IR_EFFECT) /* loads the tile configuration at a */            \
    X(IR_TILES_END, "tiles_end", IR_EFFECT)                                                        \
    X(IR_TILE_ZERO, "tile_zero", IR_EFFECT)     /* the digits of n are the tile registers */       \
    X(IR_TILE_LOAD, "tile_load", IR_EFFECT)     /* from the rows at a, which are b bytes apart */  \
    X(IR_TILE_STORE, "tile_store", IR_EFFECT)                                                      \
    X(IR_TILE_DOT, "tile_dot", IR_EFFECT)       /* adds the product of two tiles to the last */    \
    X(IR_VARIABLE, "variable", IR_EFFECT)       /* initialised to a */                             \
    X(IR_GET, "get", IR_EFFECT)                                                                    \
    X(IR_SET, "set", IR_EFFECT)                 /* assigns b to the variable a */                  \
    X(IR_PASS, "pass", IR_EFFECT)               /* a is parameter n of the next IR_INVOKE */       \
    X(IR_INVOKE, "invoke", IR_EFFECT)           /* the microkernel at arguments[n]; see below */   \
    X(IR_OPAQUE, "opaque", IR_EFFECT)           /* a copy of a, removed by outlining */            \
    X(IR_MICROKERNEL, "microkernel", IR_EFFECT) /* a block to outline, up to IR_END */             \
    X(IR_LOOP, "loop", IR_EFFECT)               /* over [a, b) in steps of c or n, up to IR_END */ \
    X(IR_IF, "if", IR_EFFECT)                   /* if scalar a < b, up to IR_ELSE or IR_END */     \
    X(IR_ELSE, "else", IR_EFFECT)                                                                  \
    X(IR_END, "end", IR_EFFECT)                                                                    \
    X(IR_FAIL, "fail", IR_EFFECT)               /* returns status n, unless the scalar a is 0 */

// A microkernel has a kernel's signature. IR_INVOKE passes it arguments + arguments[n + 1] as its
// arguments, and the parameters as its scratch memory. A failure status is returned to the caller.

enum ir_op {
#define X(op, name, purity) op,
    IR_OPS(X)
#undef X
        IR_OP_COUNT
};

/// Added to the immediate of IR_UNZIP, for AVX2 only: it then unzips each half of the vectors by
/// itself, or treats the halves as the lanes.
enum { IR_UNZIP_WITHIN_HALVES = 2, IR_UNZIP_HALVES = 4 };

enum ir_rounding { IR_TO_EVEN, IR_DOWN, IR_UP, IR_TO_ZERO };

/// `lanes` is 1 for a scalar, and 0 for a pointer or no value. Bools and 16-bit floats are
/// represented by integer types.
struct ir_type {
    uint8_t dtype;
    uint8_t lanes;
};

#define IR_INDEX ((struct ir_type){KILN_I64, 1})
#define IR_POINTER ((struct ir_type){0, 0})

/// Returns the signed integer type with the element size and lanes of `type`. Masks have this type.
static inline struct ir_type ir_get_integer_type(struct ir_type type) {
    return (struct ir_type){get_signed_dtype(dtype_get_size(type.dtype)), type.lanes};
}

struct ir_instruction {
    uint16_t op;
    struct ir_type type;
    ir_value operands[IR_MAX_OPERANDS];
    int32_t padding; ///< Always zero.
    int64_t immediate;
};

static inline enum ir_purity ir_get_purity(enum ir_op op) {
#define X(op, name, purity) purity,
    static const enum ir_purity purities[] = {IR_OPS(X)};
#undef X
    return purities[op];
}

// The compiler process reads requests and writes replies until end of input. Each is a struct
// message followed by `size` bytes: instructions in a request, and an artifact or an error message
// in a reply.
enum message_kind { MESSAGE_LIBRARY, MESSAGE_ASSEMBLY, MESSAGE_ERROR };

struct message {
    uint64_t kind;
    uint64_t size;
};
