// Converters: one function for each op of a model format, which makes builder calls.
//
// A converter fails on anything that it does not support. It returns the op's first result, and
// sets any others that it provides.
#pragma once

#include "frontend/importers/common/graph.h"

struct conversion {
    struct import *import;
    kiln_program *p;
    const struct model_op *op;
    const struct converter_family *families;
    const struct converter *converter;
    const struct conversion *outer;  ///< The conversion of the enclosing op, or NULL.
    bool widens_halves;              ///< Copied from the converter's family.
    const struct model_graph *graph; ///< Set only where `outer` is NULL.
};

struct converter {
    const char *type;
    kiln_var (*convert)(const struct conversion *c);
    // These two distinguish the ops that share one `convert` function.
    const char *builder_op; ///< An op name for kiln_append.
    int variant;
    /// Whether rounding an operand can change a result discontinuously, as in a comparison, or the
    /// result has a wider type. Such an op always reads the rounded f16 and bf16 operands.
    bool is_discontinuous;
};

/// A format's list of families ends with a zeroed entry, as does each family's `converters`.
struct converter_family {
    const char *name;
    const struct converter *converters;
    /// Whether f16 and bf16 operands are cast to f32, and f32 results back to the first operand's
    /// type. A result is not rounded if its only use is by another such op, which is continuous.
    /// Identity ops between the two are ignored.
    bool widens_halves;
};

/// Fills the program, inputs, outputs and diagnostics of `import`.
void convert_graph(struct import *import, struct model_graph *graph,
                   const struct converter_family *families);

/// Converts block `block_index` of the op, and records any diagnostics. Returns whether the import
/// can continue.
bool convert_nested_block(const struct conversion *c, int block_index);

/// Runs the converter of `op` as a part of conversion `c`, and returns what that returns.
kiln_var convert_substitute_op(const struct conversion *c, const struct model_op *op);

/// Whether one of `families` has a converter for ops of `type`.
bool has_converter(const struct converter_family *families, const char *type);

/// Unless `is_evaluating` is set, rejects the op as exported in training mode, and names the fix.
void require_evaluation_mode(bool is_evaluating);

/// Fails unless Kiln has an element type called `name`.
kiln_dtype get_dtype_by_name(const char *name);
