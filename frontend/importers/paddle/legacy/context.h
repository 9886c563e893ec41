// The state of the translation of one legacy op, and queries on it.
#pragma once

#include "frontend/importers/paddle/graph.h"
#include "paddle.pb-c.h"

/// The state of the block that is being read.
struct scope {
    const Legacy__Graph *file;
    bool *visited; ///< Indexed by block index.
    const struct scope *outer;
    int depth;
    struct table variables; ///< By name: those that the block declares or writes.
    struct model_block block;
};

/// A named variable. Each write binds it to a new SSA value.
struct variable {
    struct model_value declared;
    bool is_array;
    struct model_value *value;
};

struct translation {
    struct scope *scope;
    const Legacy__Op *source;
    const struct legacy_op_mapping *mapping;
    struct model_op op; ///< The last Paddle 3 op generated, which defines the results.
    const char *unsupported_reason;
};

/// The mapping of a legacy op to a Paddle 3 op. The three strings are space-separated lists.
struct legacy_op_mapping {
    const char *source_type, *type;
    /// The operands, in Paddle 3's order. Each is the first present of its alternatives, as in
    /// "ShapeTensor|shape": an input slot, or else an attribute, which becomes a constant. "X*" is
    /// always a tuple, "-" is an omitted operand, and "!X" is a slot that is allowed but ignored.
    const char *operands;
    /// Output slots. "Out*" unpacks a tuple, and "-" is a result that only training uses.
    const char *results;
    /// Attributes are copied unchanged, except that "perm<axis" renames one, "beta=1" rejects any
    /// other value, and "axis:0" or "axes:" sets a default of a number or an empty list.
    const char *attributes;
    void (*rewrite)(struct translation *t); ///< Optional: handles any other difference.
};

/// Looks `name` up in the current scope, then in the enclosing ones. Fails if it is undeclared.
struct variable *legacy_find_variable(const struct translation *t, const char *name);

/// Return the slot `name` of the source op, or an empty slot if it has none.
const Legacy__Slot *get_input_slot(const struct translation *t, const char *name);
const Legacy__Slot *get_output_slot(const struct translation *t, const char *name);

/// Returns the name of the first variable of `slot`. Fails if the slot is empty.
const char *get_first_variable_name(const struct translation *t, const Legacy__Slot *slot);

/// Returns the declared type of the source op's first result.
const struct model_value *get_declared_result(const struct translation *t);

/// Returns the attribute `name` of `t->op`, or NULL.
const struct model_attribute *legacy_find_attribute(const struct translation *t, const char *name);
double legacy_get_number(const struct translation *t, const char *name, double default_value);

/// Marks the op as unsupported. Only the first `reason` is kept.
void legacy_reject_op(struct translation *t, const char *reason);
