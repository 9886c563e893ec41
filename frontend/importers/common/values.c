#include "frontend/importers/common/values.h"

#include "frontend/importers/common/builder_helpers.h"

#include <string.h>

const char *format_axis_symbol(const char *input_name, int axis) {
    return scratch_format("%s.%d", input_name, axis);
}

bool is_anonymous_axis(const char *name) {
    return !name || !name[strspn(name, "?+-0123456789")] || strcmp(name, "None") == 0;
}

kiln_var declare_input(kiln_program *p, const char *name, const struct model_value *value) {
    kiln_dims shape = value->shape;
    for (int axis = 0; axis < shape.count; axis++) {
        const char *symbol = value->symbol_names ? value->symbol_names[axis] : NULL;
        if (shape.at[axis] < 0)
            shape.at[axis] =
                kiln_symbol(p, is_anonymous_axis(symbol) ? format_axis_symbol(name, axis) : symbol);
    }
    return kiln_input(p, name, value->dtype, shape);
}

void fix_port_size(struct import *import, const struct model_port *port, kiln_dim symbol,
                   kiln_dim size) {
    kiln_dims shape = kiln_var_shape(import->program, port->value->var);
    for (int axis = 0; axis < shape.count; axis++) {
        if (shape.at[axis] != symbol)
            continue;
        port->value->shape.at[axis] = size;
        import->needs_restart = true;
    }
}

void fix_input_size(const struct conversion *c, kiln_dim symbol, kiln_dim size) {
    const struct model_graph *graph = c->outer->graph; // NULL in a branch or a loop.
    if (!graph || c->import->diagnostics.count || kiln_dim_is_constant(symbol) ||
        !kiln_dim_is_constant(size))
        return;
    FOR_EACH (port, graph->inputs)
        fix_port_size(c->import, port, symbol, size);
}

kiln_var build_poison_value(kiln_program *p, const struct model_value *value) {
    return declare_input(p, scratch_format("placeholder %d", kiln_input_count(p)), value);
}

static kiln_var add_data_constant(const struct conversion *c, const struct model_value *value,
                                  kiln_dims shape) {
    return value->file_data.blob
               ? import_add_constant(c->import, value->dtype, shape, value->file_data)
               : kiln_constant(c->p, value->dtype, shape, value->data);
}

static kiln_var build_int4_constant(const struct conversion *c, const struct model_value *value) {
    kiln_var elements =
        kiln_unpack_int4(c->p, add_data_constant(c, value, value_get_packed_shape(value)));
    return reshape_exact(c, slice_axis(c, elements, 0, 0, get_element_count(c, value->shape)),
                         value->shape);
}

static kiln_var build_value_constant(const struct conversion *c, const struct model_value *value) {
    if (value->is_int4)
        return build_int4_constant(c, value);
    if (!value->stored_element_count)
        return add_data_constant(c, value, value->shape);
    if (value->stored_element_count == 1)
        return build_broadcast(c, kiln_constant(c->p, value->dtype, KILN_SCALAR, value->data),
                               value->shape);
    kiln_var stored =
        kiln_constant(c->p, value->dtype, KILN_SHAPE(value->stored_element_count), value->data);
    kiln_dim repeat_count = get_element_count(c, value->shape) - value->stored_element_count;
    return reshape_exact(
        c, kiln_pad(c->p, stored, KILN_DIMS(0), KILN_DIMS(repeat_count), KILN_PAD_EDGE, 0),
        value->shape);
}

static kiln_var build_parameter(const struct conversion *c, const struct model_value *value) {
    if (!value->is_tensor)
        UNSUPPORTED("Kiln has no type %s, which the constant %s has", quote_name(value->type_name),
                    quote_name(value->parameter_name));
    REQUIRE(!value->unsupported_reason, "the constant %s cannot be read: %s",
            quote_name(value->parameter_name), value->unsupported_reason);
    bool has_data = value->data || value->file_data.blob;
    REQUIRE(has_data || c->import->diagnostics.count, "the parameter %s has no saved value",
            quote_name(value->parameter_name));
    kiln_set_name(c->p, value->parameter_name);
    kiln_var var = has_data ? build_value_constant(c, value) : build_poison_value(c->p, value);
    kiln_set_name(c->p, c->op->name);
    return var;
}

kiln_var get_value_var(const struct conversion *c, struct model_value *value) {
    if (!value->var.id && value->parameter_name)
        value->var = build_parameter(c, value);
    import_check_builder(c->import);
    if (!value->var.id)
        UNSUPPORTED("an operand is %s, but must be a tensor",
                    value->members ? "a sequence, a tuple or complex"
                                   : "a result that only training uses");
    return value->var;
}
