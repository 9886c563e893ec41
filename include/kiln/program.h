// Programs: lists of tensor instructions. ops.h has a function that appends each kind.
//
// Builder calls can be nested without checking each. The program records the first error, later
// calls do nothing, and kiln_program_validate or kiln_compile reports it. A NULL program acts as
// one that has run out of memory. One thread at a time may change a program.
#ifndef KILN_PROGRAM_H
#define KILN_PROGRAM_H

#include "kiln/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_program kiln_program;

enum { KILN_MAX_INSTRUCTIONS = 1 << 20 };

/// A value in one program. The zeroed kiln_var, which a failed call returns, is no value.
typedef struct {
    uint32_t program;
    uint32_t id;
} kiln_var;

#ifdef __cplusplus
#define KILN_NO_VAR (kiln_var{0, 0})
#else
#define KILN_NO_VAR ((kiln_var){0, 0})
#endif

kiln_program *kiln_program_create(void);

/// Executables that were compiled from the program do not need it. NULL is allowed.
void kiln_program_destroy(kiln_program *program);

/// Returns the first error that a builder call has recorded.
kiln_status kiln_program_status(const kiln_program *program);

/// The same for a finished program, which must also not be empty.
kiln_status kiln_program_validate(const kiln_program *program);

/// The program as text, to be released with kiln_free; or NULL.
char *kiln_program_print(const kiln_program *program);

// ---- Checkpoints

/// Records the program's current state, and returns the checkpoint's index; or -1 if the program
/// has an error.
int kiln_create_checkpoint(kiln_program *program);

/// Undoes every builder call since `checkpoint` was created, including any error and any block that
/// was opened or ended. Values, dynamic sizes and checkpoints that were created since then become
/// invalid. Their memory is released only with the program.
kiln_status kiln_restore_checkpoint(kiln_program *program, int checkpoint);

// ---- Dynamic sizes

/// The size with this name. It takes its value, at each run, from an input that has it as a
/// dimension. One executable serves every value.
kiln_dim kiln_symbol(kiln_program *program, const char *name);

/// `value`, which the program accepts from then on even if it is large and not round: see kiln_dim.
kiln_dim kiln_dim_from_integer(kiln_program *program, int64_t value);

kiln_dim kiln_dim_add(kiln_program *program, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_subtract(kiln_program *program, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_multiply(kiln_program *program, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_floor_divide(kiln_program *program, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_min(kiln_program *program, kiln_dim a, kiln_dim b);
kiln_dim kiln_dim_max(kiln_program *program, kiln_dim a, kiln_dim b);

/// A size as text, such as "2*batch + 1", to be released with kiln_free; or NULL.
char *kiln_dim_print(const kiln_program *program, kiln_dim size);

// ---- Inputs and outputs. Names are copied, and are unique among inputs and among outputs.

kiln_var kiln_input(kiln_program *program, const char *name, kiln_dtype dtype, kiln_dims shape);
void kiln_output(kiln_program *program, const char *name, kiln_var value);

/// A complete description of an input.
typedef struct {
    const char *name;
    kiln_dtype dtype;
    kiln_dims shape;
    kiln_var value;
} kiln_placeholder;

/// Adds inputs after any earlier ones, and sets the value of each.
void kiln_set_inputs(kiln_program *program, kiln_placeholder *inputs, int count);

/// Describes the inputs, of which there are kiln_input_count.
void kiln_get_inputs(const kiln_program *program, kiln_placeholder *inputs);

/// An input or an output. The name lasts as long as the program.
typedef struct {
    const char *name;
    kiln_var value;
} kiln_port;

/// In the order in which they were added. Past the count, the port is zeroed.
int kiln_input_count(const kiln_program *program);
int kiln_output_count(const kiln_program *program);
kiln_port kiln_input_at(const kiln_program *program, int index);
kiln_port kiln_output_at(const kiln_program *program, int index);

// ---- Values. For one that is not the program's, these give KILN_F32, rank 0 and false.

kiln_dtype kiln_var_dtype(const kiln_program *program, kiln_var value);
kiln_dims kiln_var_shape(const kiln_program *program, kiln_var value);

/// If the value was made by kiln_constant, describes it and returns true. The program owns the
/// data. A large constant of a loaded model is read into memory now; if that fails, the result is
/// false and kiln_last_error has the cause.
bool kiln_var_constant(const kiln_program *program, kiln_var value, kiln_tensor *tensor);

/// The same for any small value that is computable from constants and fixed sizes, which it
/// evaluates. False if the value is known only in a run, or takes more than a few dozen small
/// operations.
bool kiln_var_evaluate(kiln_program *program, kiln_var value, kiln_tensor *tensor);

/// The value's type and shape, such as "f32[batch, 784]", to be released with kiln_free; or NULL.
char *kiln_var_print(const kiln_program *program, kiln_var value);

// ---- Instructions

typedef enum {
    KILN_ATTRIBUTE_BOOL,
    KILN_ATTRIBUTE_INT, ///< A kiln_dim, which may be dynamic where it is a size, bound or padding.
    KILN_ATTRIBUTE_REAL,
    KILN_ATTRIBUTE_STRING,
    KILN_ATTRIBUTE_DTYPE,
    KILN_ATTRIBUTE_INTS,
    KILN_ATTRIBUTE_TENSOR,
} kiln_attribute_type;

typedef struct {
    const kiln_dim *at;
    int count;
} kiln_ints;

typedef struct {
    const char *name;
    kiln_attribute_type type;
    union {
        bool boolean;
        kiln_dim integer;
        double real;
        const char *string;
        kiln_dtype dtype;
        kiln_ints ints;
        const kiln_tensor *tensor;
    } as;
} kiln_attribute;

typedef struct {
    const char *op; ///< As in ops.h, without "kiln_".
    const kiln_var *operands;
    int operand_count;
    const kiln_attribute *attributes; ///< In any order. Those left out take their defaults.
    int attribute_count;
    const char *name;        ///< For messages and explanations. May be NULL.
    const kiln_var *results; ///< kiln_append ignores them.
    int result_count;
} kiln_instruction;

/// Appends a copy of an instruction, and returns its first result.
kiln_var kiln_append(kiln_program *program, const kiln_instruction *instruction);

/// Result `index` of the instruction that gives `value`, or no value.
kiln_var kiln_result(const kiln_program *program, kiln_var value, int index);

/// A new program of the given inputs and instructions. In the two lists, a kiln_var's id is only a
/// label, which ties an operand to an earlier result or input. They may be written by hand, or be
/// parts of `source`, changed or not. Its outputs that the lists give then become the new
/// program's, and its dynamic sizes may be used. `source` may be NULL. Any error is recorded in the
/// new program.
kiln_program *kiln_program_create_from(const kiln_program *source, const kiln_placeholder *inputs,
                                       int input_count, const kiln_instruction *instructions,
                                       int instruction_count);

/// Appends all of another program's instructions, with a value for each of its inputs, and sets one
/// for each of its outputs. This is how to add your own instructions before and after a loaded
/// model. `source` is not needed afterwards.
void kiln_include(kiln_program *program, const kiln_program *source, const kiln_var *inputs,
                  kiln_var *outputs);

/// Names the instructions that are appended from now on without a name. NULL stops that.
void kiln_set_name(kiln_program *program, const char *name);

/// The number of instructions. Inputs are not instructions.
int kiln_program_size(const kiln_program *program);

/// An instruction, with all of its op's attributes; or NULL past the end. It lasts as long as the
/// program. A large constant of a loaded model is read into memory now; if that fails, its tensor's
/// data is NULL and kiln_last_error has the cause.
const kiln_instruction *kiln_instruction_at(const kiln_program *program, int index);

#ifdef __cplusplus
}
#endif
#endif
