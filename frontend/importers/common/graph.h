// A model's graph as read from its files, before conversion, in one representation for all formats.
#pragma once

#include "base/dtype.h"
#include "frontend/importers/common/import.h"
#include "frontend/importers/common/phi_types.h"

#define UNSUPPORTED(...) fail(KILN_UNSUPPORTED, __VA_ARGS__)

/// The i8 tensor that a converter widened to f32, and that result.
struct int8_form {
    kiln_var integers, widened;
};

typedef LIST(kiln_var) var_list;

/// For an array whose elements may differ in size. See sequences.h.
struct ragged_sizes {
    kiln_var sizes; ///< i64[length, element rank]
    unsigned axes;  ///< Bit mask of an element's axes along which they may differ. 0 for none.
};

/// For a result of a variants op. See rank_variants.h.
struct merge_state {
    bool has_failed;      ///< Whether the last conversion could not merge its variants.
    bool has_no_consumer; ///< Whether it is only a block's result or an output.
    int max_rank;         ///< For an output of the graph, over all variants.
    bool is_marked;       ///< A temporary of variant_regions.c.
};

/// A value may be assigned more than once: an in-place op has its operand as its result too.
struct model_value {
    // As declared in the file, if at all. The sizes are only hints, except for an input.
    const char *type_name;
    bool is_tensor; ///< Whether it has a type that Kiln supports, and a known rank.
    /// For a value that lacks only a rank: whether its declaration could also mean a scalar.
    enum { RANK_NOT_NEEDED, RANK_UNKNOWN, RANK_UNKNOWN_OR_ZERO } missing_rank;
    kiln_dtype dtype;
    kiln_dims shape;           ///< -1 is dynamic.
    const char **symbol_names; ///< By axis. The list, or any entry, may be NULL.
    /// Whether the elements are 4-bit integers, each held in an i8 or a u8. A parameter's data has
    /// two in each byte, the first in the low half.
    bool is_int4;
    bool is_sequence; ///< Whether it is an ONNX sequence, whose array looks like any other tensor.

    // Only for a parameter.
    const char *parameter_name; ///< NULL for any other value.
    const void *data;
    struct blob_range file_data; ///< If it has a blob, it replaces `data`.
    /// If not 0, `data` has only this many elements, and the last one repeats.
    int64_t stored_element_count;
    const char *unsupported_reason; ///< Why the data could not be read, or NULL.

    const struct model_block *defining_block; ///< In a Paddle graph, the first block to assign it.
    bool is_live;                             ///< Whether a graph output depends on it.

    // Set by uses.h.
    int use_count;         ///< Reads of its elements: as an operand, a block's result or an output.
    bool follows_weights;  ///< Whether it is computed from weights.
    bool precedes_weights; ///< Whether it, or something computed from it, is combined with weights.

    // Set by conversion. A tuple has `members` and no `var`.
    int arithmetic_use_count; ///< The uses that could read `unrounded`.
    kiln_var var;
    /// The f32 value that an f16 or bf16 one was rounded from. All consumers must read the same
    /// value, so it is set only if there is one use, or if every use is arithmetic.
    kiln_var unrounded;
    struct int8_form int8_form; ///< Valid while `var` is its `widened`.
    struct model_value **members;
    int member_count;
    struct ragged_sizes ragged;
    struct merge_state merge;
    kiln_var run_time_rank; ///< For kiln_set_output_rank, or KILN_NO_VAR.
    bool is_poisoned; ///< Whether it depends on a failed op's result whose type is undeclared.
};

typedef LIST(struct model_value *) model_values;

/// A number, a list of numbers, a string or a tensor. Numbers of every width are stored as double.
struct model_attribute {
    const char *name;
    const char *string; ///< NULL for numbers. The members of a list are separated by commas.
    const double *numbers;
    int count; ///< -1 for anything but numbers.
    struct model_value *tensor;
};

typedef LIST(struct model_op) model_ops;

/// A graph's root block, a loop body or a branch. Its ops can read the values of enclosing blocks.
struct model_block {
    model_values arguments;
    model_ops ops;
    model_values yields;

    // Only in a variants op.
    int variant; ///< The condition, or the squeezed rank, that selects it.
    bool is_dropped;
    bool contradicts_declaration; ///< Whether a result lacks the rank that the model declares.
};

/// Identifies the control flow ops whose block structure is the same in all formats.
enum model_op_kind {
    OP_REGULAR, ///< Its converter handles any blocks.
    OP_BRANCH,  ///< Takes a condition, and has two blocks that yield its results.
    /// Takes a condition and the initial values, and its block yields the next of each.
    /// Alternatively, both conditions are NULL, and a second block computes the condition from the
    /// carried values.
    OP_LOOP,
    /// These replace a branch or a squeeze during conversion. See rank_variants.h.
    OP_BRANCH_VARIANTS,
    OP_SQUEEZE_VARIANTS,
};

/// See rank_variants.h.
struct variant_state {
    int first, requested_count; ///< The arguments of request_rank_variants.
    bool is_interrupted;        ///< Whether a restart was requested during the op's conversion.
    struct model_block *active_block; ///< The one of several variants that is being converted.
    model_values padded_outputs;      ///< The results that keep a rank that varies.
    bool has_result_rank;             ///< Whether it is the squeeze of one variant.
    int result_rank;
};

/// A loop's body is first converted for the initial sizes of its carried values, and may be invalid
/// for those: a branch may index a list that starts empty. It is then converted with more axes
/// dynamic, only to find which of them change size.
enum loop_probe {
    PROBE_NO_LOOP,    ///< The op has not opened a loop.
    PROBE_NOT_NEEDED, ///< No op of the body has failed yet.
    PROBE_SMALL_AXES, ///< The axes of initial size 0 or 1 are dynamic.
    PROBE_ALL_AXES,
    PROBE_FINISHED, ///< A failure is now reported.
};

struct model_op {
    const char *type;             ///< Such as "conv2d".
    const char *name;             ///< Its location in the model, for diagnostics.
    model_values inputs, outputs; ///< An omitted input is NULL.
    LIST(struct model_attribute) attributes;
    LIST(struct model_block) blocks;
    struct model_value *type_input; ///< An input of which it reads only the type or shape.
    enum model_op_kind kind;
    int opset_version;          ///< 0 if the format has no versioned op sets.
    struct phi_type *phi_types; ///< For an op with blocks, indexed by result.
    int phi_count;              ///< Their number, for an OP_REGULAR.
    enum loop_probe probe;
    struct variant_state variants;
    bool is_live;
    bool is_skipped; ///< Whether the builder rejected the instructions that it was converted to.

    const char *original_type; ///< The model's name for the op type, if that differs from `type`.
    /// Set if the reader already knows that conversion is impossible.
    const char *unsupported_reason;
};

static inline bool has_rank_variants(const struct model_op *op) {
    return op->kind == OP_BRANCH_VARIANTS || op->kind == OP_SQUEEZE_VARIANTS;
}

struct model_port {
    const char *name;
    struct model_value *value;
};

struct optional_input {
    struct model_port port;
    struct model_value declared;
};

struct model_graph {
    struct model_block root_block;
    LIST(struct model_port) inputs, outputs;
    /// Parameters that the caller may make inputs, with their types as inputs.
    LIST(struct optional_input) optional_inputs;
    /// The values that the caller may choose as outputs, by name, besides `outputs`.
    struct table named_values;
    LIST(kiln_metadata_entry) metadata;
    bool has_in_place_ops; ///< Whether a value is assigned more than once.
};

// ---- For readers. Everything is allocated in the scratch arena.

struct model_value *value_create(struct model_value declared);

/// Returns a value of type `type_name`, which is a tensor only if that names one of Kiln's types. A
/// negative `rank` means unknown.
struct model_value make_typed_value(const char *type_name, const int64_t *sizes, int64_t rank);

/// Sets the data of `value` from the low bytes of `count` numbers, each `element_size` bytes wide.
/// Sets `unsupported_reason` instead unless they fill its shape, or `may_repeat` allows the last
/// one to repeat until they do.
void value_set_data(struct model_value *value, const void *numbers, size_t count,
                    size_t element_size, bool may_repeat);

/// As value_set_data, for elements of the value's own type that are in a model's file.
void value_set_file_data(struct model_value *value, struct blob_range data);

/// The shape of the bytes that hold the data of `value`, an `is_int4` parameter.
kiln_dims value_get_packed_shape(const struct model_value *value);

/// For example, "f32[?, 3]".
const char *format_declared_type(const struct model_value *value);

/// Returns NULL if `op` has no attribute called `name`.
const struct model_attribute *op_find_attribute(const struct model_op *op, const char *name);

/// Returns `default_value` unless `op` has the attribute `name` and it is a single number.
double op_get_number_attribute(const struct model_op *op, const char *name, double default_value);

struct model_attribute make_ints_attribute(const char *name, const int64_t *values, size_t count);
struct model_attribute make_floats_attribute(const char *name, const float *values, size_t count);
