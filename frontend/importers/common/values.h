// Mapping a model's values to builder variables.
#pragma once

#include "frontend/importers/common/conversion.h"

/// Fails unless `value` is a tensor. A parameter becomes a constant on first use.
kiln_var get_value_var(const struct conversion *c, struct model_value *value);

/// A program input with the value's declared type. A dynamic axis without a name gets the symbol
/// `name.axis`.
kiln_var declare_input(kiln_program *p, const char *name, const struct model_value *value);

/// Returns a dummy input of the declared type, to replace a `value` that could not be converted.
kiln_var build_poison_value(kiln_program *p, const struct model_value *value);

/// For an op that is valid only if `symbol` equals `size`. If `symbol` is a size of the graph's
/// inputs, `size` is a constant and the op runs unconditionally, restarts the import with those
/// inputs declared with `size`. Otherwise does nothing.
void fix_input_size(const struct conversion *c, kiln_dim symbol, kiln_dim size);

/// The same for the input `port` alone, and a constant `size`.
void fix_port_size(struct import *import, const struct model_port *port, kiln_dim symbol,
                   kiln_dim size);

/// Returns the symbol of an input's axis that has no name of its own, such as "x.0".
const char *format_axis_symbol(const char *input_name, int axis);

/// Some exporters give every dynamic axis a name such as "?", without meaning that they are equal.
bool is_anonymous_axis(const char *name);
