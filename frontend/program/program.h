// The internal representation of a kiln_program.
//
// Each instruction is lowered as it is appended, so its result's shape, and any error in it, are
// known at once. The instructions themselves are kept for reading back and for messages.
#pragma once

#include "base/blob.h"
#include "base/text.h"
#include "hlir/graph.h"
#include "kiln/model.h"

struct value {
    struct node *node;     ///< NULL if kiln_restore_checkpoint has removed the value.
    int instruction_index; ///< The defining instruction's index, or NO_INSTRUCTION for an input.
    int block;             ///< The block in which it is in scope.
};

/// checkpoint.c names each list and table of a program and of its graph.
struct kiln_program {
    struct arena *arena;
    uint32_t serial;
    struct graph *graph;       ///< Each node records the index of its instruction.
    LIST(struct value) values; ///< Indexed by kiln_var.id - 1.
    LIST(kiln_instruction *) instructions;
    LIST(kiln_port) inputs, outputs;
    LIST(const char *) parameters; ///< Their names, by parameter index.
    LIST(int) static_inputs;       ///< The inputs whose values are axes: see deferred.h.
    struct table input_names, output_names, parameter_names, symbol_prefixes;
    LIST(kiln_metadata_entry *) metadata; ///< Checkpoints do not affect it.
    struct table metadata_entries;        ///< The same, by key.
    const char *instruction_name;         ///< For new instructions.
    const struct bundle *bundle;          ///< The bundle that it was loaded from, or NULL.
    LIST(struct checkpoint *) checkpoints;
    bool is_importing; ///< Whether its dims come from a file, which may hold any constant.

    kiln_status status;
    char error[ERROR_CAPACITY];
};

/// Returns storage for a program pointer. The program stored there is destroyed with `arena`.
kiln_program **program_create_owner(struct arena *arena);

/// Whether `program` is not NULL and has no recorded error. Otherwise builder calls do nothing.
bool program_is_valid(const kiln_program *program);

/// Records the thread's last error as the sticky error of `program`.
void program_record_error(kiln_program *program);

/// Enters the error scope of a builder call. `on_error` is a return statement. It runs if `program`
/// already has an error, or after a failure in the scope, which is then recorded in `program`.
#define ENTER_BUILDER_SCOPE_OR(scope, program, on_error)                                           \
    do {                                                                                           \
        if (!program_is_valid(program))                                                            \
            on_error;                                                                              \
        if (CATCH_ERROR(scope)) {                                                                  \
            program_record_error(program);                                                         \
            on_error;                                                                              \
        }                                                                                          \
    } while (false)

/// Fails unless kiln_program_validate passes.
void program_require_valid(const kiln_program *program);

/// Returns NULL if `value` does not belong to `program`.
const struct value *program_find_value(const kiln_program *program, kiln_var value);

kiln_var program_add_value(kiln_program *program, struct node *node, int instruction);

/// As kiln_append. If `tensor_data` has a blob, it is the data of the instruction's tensor
/// attribute, and a large constant shares it as blob_retain_range does.
kiln_var program_append(kiln_program *program, const kiln_instruction *instruction,
                        struct blob_range tensor_data);

/// Appends a constant whose data is `data`, as program_append does.
kiln_var program_add_constant(kiln_program *program, kiln_dtype dtype, kiln_dims shape,
                              struct blob_range data);

/// As kiln_instruction_at, but the data of a large constant may be NULL: see instruction_get_blob.
const kiln_instruction *program_get_instruction(const kiln_program *program, int index);

/// Returns the data of `instruction`, which a program holds, if it is a large constant; or NULL.
struct blob *instruction_get_blob(const kiln_instruction *instruction);

/// Sets the data pointer of the tensor attribute of `instruction`, which a program holds. On
/// failure, sets the thread's last error and returns false. Needs no error scope.
bool instruction_load_data(const kiln_instruction *instruction);

/// Copies `name` into `names`, a table of `program`. Fails if it is empty or already in use.
const char *program_reserve_name(kiln_program *program, struct table *names, const char *name);

/// Fails unless the caller's `value` is a plain integer or a size of `program`, and not the result
/// of C arithmetic on a handle. `name` is the parameter's, for the message.
void program_require_dim(const kiln_program *program, dim value, const char *name);

/// `conv2d "layer1"`, or `conv2d #3` for an instruction without a name. In the scratch arena.
const char *format_instruction_label(const kiln_instruction *instruction, int index);

/// Formats the type of `value`, as in "f32[batch, 3]". In the scratch arena.
const char *program_format_value_type(const kiln_program *program, kiln_var value);

/// Whether attribute `index` of an appended `instruction` has its default value.
bool attribute_is_default(const kiln_instruction *instruction, int index);

void program_print(struct text *text, const kiln_program *program);
