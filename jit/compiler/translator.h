// Loop IR to a libgccjit function. Each value becomes a local, which GCC turns back into SSA.
#pragma once

#include "base/dtype.h"
#include "jit/compiler/templates.h"
#include "jit/ir/format.h"
#include "target/target.h"

#include <libgccjit.h>

typedef gcc_jit_rvalue *rvalue;
typedef gcc_jit_lvalue *lvalue;

static inline rvalue as_rvalue(lvalue variable) {
    return gcc_jit_lvalue_as_rvalue(variable);
}

/// The libgccjit objects for one IR instruction.
struct translation {
    rvalue value;
    lvalue variable;            ///< Of an IR_VARIABLE or an IR_LOOP.
    rvalue predicate;           ///< Of a comparison, where the ISA has predicates.
    gcc_jit_block *head, *exit; ///< Of an instruction that opens a block.
    ir_value parent_block;      ///< The enclosing block of such an instruction.
};

struct translator {
    gcc_jit_context *context;
    gcc_jit_function *function;
    gcc_jit_block *block; ///< The insertion point.
    enum isa isa;
    const struct isa_description *isa_description;
    int vector_bytes;
    const struct ir_instruction *code;
    struct translation *translations;
    rvalue parameter_array; ///< For calls of microkernels. NULL if there are none.
    gcc_jit_type *types[DTYPE_COUNT][IR_MAX_LANES + 1];
};

/// Adds the kernel to `context`. `translations` is a zeroed array of `count` elements.
void translate_kernel(gcc_jit_context *context, const struct ir_instruction *code, int count,
                      struct translation *translations);

// ---- values.c

gcc_jit_type *get_gcc_type(struct translator *t, struct ir_type type);
struct ir_type get_operand_type(const struct translator *t, const struct ir_instruction *in, int i);
rvalue get_operand(const struct translator *t, const struct ir_instruction *in, int i);
int get_type_bytes(struct ir_type type);
struct ir_type get_element_type(struct ir_type type);

rvalue make_index_constant(struct translator *t, int64_t value);
rvalue make_constant(struct translator *t, struct ir_type type, scalar value);
rvalue make_lane_indices(struct translator *t, struct ir_type type);
rvalue make_binary(struct translator *t, enum gcc_jit_binary_op op, rvalue a, rvalue b);
rvalue make_less(struct translator *t, rvalue a, rvalue b);
rvalue make_cast(struct translator *t, rvalue value, gcc_jit_type *type);
rvalue make_bitcast(struct translator *t, rvalue value, gcc_jit_type *type);

lvalue create_local(struct translator *t, gcc_jit_type *type);

/// Returns a new local, initialised to `value`.
lvalue copy_to_local(struct translator *t, rvalue value);

/// A pointer to the lanes of a local, or of a new one that holds the vector. GCC keeps such a local
/// in a register, which it does not for an array.
rvalue get_lane_pointer(struct translator *t, lvalue vector, struct ir_type type);
rvalue copy_to_lanes(struct translator *t, rvalue vector, struct ir_type type);

lvalue make_array_access(struct translator *t, rvalue array, rvalue index);
rvalue get_lane(struct translator *t, rvalue lanes, int lane);
rvalue make_vector(struct translator *t, struct ir_type type, rvalue *lanes);
rvalue make_splat(struct translator *t, struct ir_type type, rvalue element);

/// Opens `for (counter = begin; counter < end; ...)` or `if (condition)`, and closes either.
void open_loop(struct translator *t, struct translation *block, rvalue begin, rvalue end);
void open_branch(struct translator *t, struct translation *block, rvalue condition);
void open_else(struct translator *t, struct translation *block);
void close_block(struct translator *t, const struct translation *block, rvalue step);

/// Where an inline assembly operand is. The ISA's description gives each register's constraint.
enum operand_kind {
    OPERAND_VECTOR,
    OPERAND_VECTOR_OR_MEMORY,
    OPERAND_PREDICATE,
    OPERAND_GENERAL,
    OPERAND_MEMORY,
    OPERAND_IMMEDIATE
};

struct asm_input {
    enum operand_kind kind;
    rvalue value;
};

struct asm_output {
    enum operand_kind kind;
    lvalue destination;
    bool is_read;          ///< Whether the instruction also reads its previous value.
    bool is_written_early; ///< Whether it is written before the last read of an input.
};

/// Returns whether the ISA has a template for `op` on vectors of these types, and writes it to
/// `text`.
bool has_template(const struct translator *t, char *text, int op, struct ir_type from,
                  struct ir_type to);

/// Emits one instruction. All operands must exist before this call: libgccjit crashes otherwise.
void emit_asm(struct translator *t, const char *text, struct asm_output output,
              const struct asm_input *inputs, int count);

/// The same, for an instruction that gives a new value of `type`.
rvalue emit_template(struct translator *t, const char *text, gcc_jit_type *type,
                     enum operand_kind kind, const struct asm_input *inputs, int count);

/// Fails because `in` has neither a template nor a generic form.
_Noreturn void fail_unsupported(const struct translator *t, const struct ir_instruction *in);

// ---- arithmetic.c

rvalue translate_arithmetic(struct translator *t, ir_value value);

// ---- shuffles.c

/// Lane i of the result is lane (i ^ xor_mask) % from.lanes of `vector`.
rvalue permute_lanes(struct translator *t, rvalue vector, struct ir_type from, struct ir_type to,
                     int xor_mask);
rvalue translate_swap(struct translator *t, const struct ir_instruction *in);
rvalue translate_unzip(struct translator *t, const struct ir_instruction *in);
rvalue translate_permute(struct translator *t, const struct ir_instruction *in);

/// Returns the vector that a chain of IR_INSERTs builds, or NULL if `in` is not the last of them.
rvalue translate_insert(struct translator *t, const struct ir_instruction *in);

// ---- memory.c

/// Returns `pointer` + `count` * `size` bytes.
rvalue advance_pointer(struct translator *t, rvalue pointer, rvalue count, int64_t size);

/// Returns the operand of the conversion `in`. If that widens a value which is still in memory,
/// it is that memory: widening from a register crosses lanes, and takes twice as long.
struct asm_input get_widening_operand(struct translator *t, const struct ir_instruction *in);

rvalue translate_load(struct translator *t, const struct ir_instruction *in);
void translate_store(struct translator *t, const struct ir_instruction *in);
void translate_prefetch(struct translator *t, const struct ir_instruction *in);
void translate_tile(struct translator *t, const struct ir_instruction *in);
