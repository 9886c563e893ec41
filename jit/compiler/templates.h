// What each ISA adds to libgccjit's generic vectors: compiler flags and inline assembly templates.
// Each architecture describes its ISAs in one file, such as x86_64.c.
//
// An op with no template uses its generic form. If it has none, its translation fails.
#pragma once

#include "jit/ir/format.h"
#include "target/target.h"

/// Pseudo-ops, which have templates but are not in the IR. A predicate has one bit per lane.
enum {
    OP_PREDICATE_TO_MASK = IR_OP_COUNT,
    OP_SELECT_BY_PREDICATE,
    OP_PERMUTE_TWO, ///< Permutes two vectors by a vector of lane indices, overwriting the first.
    OP_EVEN_LANES,  ///< Plus n, it is IR_UNZIP with the immediate n, for full-width vectors only.
    OP_ODD_LANES,
    OP_EVEN_LANES_OF_HALVES,
    OP_ODD_LANES_OF_HALVES,
    OP_LOW_HALVES,
    OP_HIGH_HALVES,
    OP_PAIR_PRODUCTS,   ///< IR_DOT without its third operand.
    OP_FMA_INTO_FACTOR, ///< IR_FMA that overwrites its first operand instead of its last.
    OP_SWAP_BYTES,      ///< OP_SWAP_BYTES + n swaps adjacent groups of n bytes.
};

enum { TEMPLATE_CAPACITY = 96, MAX_ISA_FLAGS = 12 };

struct instruction_template {
    int op;
    unsigned isas;                       ///< A bit mask of `enum isa`.
    unsigned source_types, result_types; ///< Bit masks of dtypes. Tile ops have none.

    /// The result is %0, and the operands follow. `<` and `>` expand to the suffixes of the source
    /// and result dtypes, and `#` to the source dtype's width in bits. For a tile op, the operands
    /// start at %0, and each `#` expands to a tile register index.
    const char *text;
};

struct isa_description {
    const char *flags[MAX_ISA_FLAGS]; ///< For GCC. NULL-terminated.

    /// The first matching row is used. The last row has no text.
    const struct instruction_template *templates;
    const char *const *dtype_suffixes; ///< Indexed by dtype.

    // GCC's register constraints.
    const char *vector_constraint;
    const char *predicate_constraint; ///< NULL if comparisons and masked accesses use vector masks.

    /// Returns the immediate operand of the IR_ROUND template.
    int64_t (*encode_rounding)(enum ir_rounding rounding);
};

extern const struct isa_description avx2_description, avx512_description;

/// Fails if `isa` is out of range.
const struct isa_description *get_isa_description(enum isa isa);

/// Writes to `text` the instruction for `op`, from operands of dtype `from` to a result of dtype
/// `to`. Returns false if `isa` has none.
bool find_template(char *text, enum isa isa, int op, kiln_dtype from, kiln_dtype to);

/// The same for a tile op. The decimal digits of `registers` are its tile register indices.
bool find_tile_template(char *text, enum isa isa, enum ir_op op, int64_t registers);
