// The op table. A row gives an op's name, operands and attributes, and one function that checks
// its shapes and lowers it to primitives. The builder and the printer read the table, and the
// functions for C and Python and the page of ops are generated from it.
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "hlir/view.h"
#include "kiln/program.h"

struct attribute_spec {
    kiln_attribute default_value; ///< The name, the type and the default value.
    bool required;
    const char *choices; ///< The valid strings, separated by '|'. NULL allows any.
};

#define REQUIRED(name, type) {{name, KILN_ATTRIBUTE_##type}, true}
#define OPTIONAL(name, type, ...) {{name, KILN_ATTRIBUTE_##type, {__VA_ARGS__}}}
#define OPTIONAL_INTS(name) {{name, KILN_ATTRIBUTE_INTS}}
#define CHOICE(name, default_choice, others)                                                       \
    {{name, KILN_ATTRIBUTE_STRING, {.string = (default_choice)}}, false, default_choice "|" others}

/// For an op that binds symbols during a run: their name prefix. The builder generates a default.
#define SYMBOL OPTIONAL("symbol", STRING, .string = "")

/// The attributes of a row. The list ends with a zeroed entry.
#define ATTRIBUTES(...) .attributes = (const struct attribute_spec[]){__VA_ARGS__, {{0}}}

struct lowering;

enum { VARIADIC = -1 };

struct op {
    const char *name;
    int arity;      ///< VARIADIC for one or more.
    unsigned types; ///< The dtype_class of the operands' common dtype. 0 disables the check.
    struct node *(*lower)(const struct lowering *lowering); ///< Returns the last result, or NULL.
    int variant; ///< Distinguishes rows that share `lower`; often an elementwise opcode.
    const struct attribute_spec *attributes;

    /// One letter per operand: 'b' requires bool, 'i' an integer type, and 'x' one of `types`. NULL
    /// means 'x' for all.
    const char *operand_constraints;
    int optional_operand_count; ///< The number of optional operands after the first `arity`.

    /// The op's documentation. If it is set, `./dev generate` writes the op's function into
    /// kiln/ops.h. Otherwise the function is hand-written, in kiln/special_ops.h or kiln/control.h.
    const char *doc;
    const char *operand_names; ///< The operand names, separated by spaces. NULL means "x" or "a b".
};

/// One instruction being lowered. Its operands' types and its attributes have been checked.
struct lowering {
    struct graph *graph;
    const struct op *op;
    struct node **operands;
    int operand_count;
    const kiln_attribute *attributes; ///< All of the op's, in the row's order.
    node_list *results;               ///< In the scratch arena.
    struct blob *blob; ///< The data of a large constant, instead of its tensor attribute's.
};

/// The op table, by category. Each array ends with a zeroed row.
extern const struct op constant_ops[], unary_ops[], bitcast_ops[], binary_ops[], activation_ops[],
    reduction_ops[], normalisation_ops[], shape_ops[], slicing_ops[], padding_ops[], layout_ops[],
    gather_ops[], scatter_ops[], cumsum_ops[], topk_ops[], matmul_ops[], quantization_ops[],
    convolution_ops[], transposed_convolution_ops[], pooling_ops[], resize_ops[], control_ops[],
    data_size_ops[], assertion_ops[];
extern const struct op random_ops[], fourier_ops[];
extern const struct op roi_pooling_ops[], suppression_ops[];

/// Row `index` of the whole table, or NULL past the end.
const struct op *op_get_by_index(int index);

/// Returns the op called `name`. Fails if there is none.
const struct op *op_find(const char *name);

int op_count_attributes(const struct op *op);

/// Returns the index of attribute `name` in op->attributes. Fails if there is none.
int op_get_attribute_index(const struct op *op, const char *name);

/// Checks the operand count and dtypes, and lowers the instruction into lowering->results.
void op_lower(const struct lowering *lowering);

/// Appends `result`, for an op that has several results.
void lowering_add_result(const struct lowering *lowering, struct node *result);

/// Formats the dtype set `types`, as in "f32 or f64". In the scratch arena.
const char *format_dtype_set(unsigned types);

// ---- Reading attributes

const kiln_attribute *lowering_get_attribute(const struct lowering *lowering, const char *name);

/// These return attribute `name`, or `value`, and fail if it is not a constant.
int64_t lowering_get_integer(const struct lowering *lowering, const char *name);
int64_t require_constant_dim(dim value, const char *name);

/// Returns the index of string attribute `name` among its choices; 0 is the default.
int lowering_get_choice(const struct lowering *lowering, const char *name);

/// Returns the name of symbol `index` among those that the instruction binds. In the scratch arena.
const char *lowering_get_symbol_name(const struct lowering *lowering, int index);

/// Maps `axis` from [-rank, rank) to [0, rank), and fails outside that range. `name` is the
/// attribute that holds it.
int normalize_op_axis(dim axis, int rank, const char *name);
int lowering_get_axis(const struct lowering *lowering, const char *name, int rank);

/// Returns list attribute `name` as a set of axes. Fails if an axis is repeated.
index_var_set lowering_get_axes(const struct lowering *lowering, const char *name, int rank);

/// Checks that `size` >= 0, now or at run time, and returns max(size, 0), whose lower bound is
/// provable. `rule` is the error message, a string constant.
dim require_non_negative_size(struct graph *graph, dim size, const char *rule);

/// Returns list attribute `name` as a shape. `rule` is the error message for a negative entry.
struct shape lowering_get_shape(const struct lowering *lowering, const char *name,
                                const char *rule);

/// Fails unless `x` has rank `rank`. `name` identifies the operand in the message.
void require_rank(const struct node *x, int rank, const char *name);
