#include "frontend/importers/paddle/legacy/variables.h"

#include "frontend/importers/paddle/legacy/emit.h"
#include "frontend/importers/paddle/types.h"

struct model_value *emit_initial_value(struct translation *t, const struct variable *variable) {
    if (!variable->is_array)
        return legacy_emit_number(t, 0, variable->declared.dtype);
    struct model_op create = legacy_create_op(t, "create_array", (model_values){0});
    legacy_set_string(&create, "dtype", paddle_get_dtype_name(variable->declared.dtype));
    return legacy_emit_op(t, create);
}

struct model_value *variable_read(struct translation *t, const char *name) {
    const struct variable *variable = legacy_find_variable(t, name);
    if (!variable->value && !variable->is_array)
        legacy_reject_op(t, scratch_format("it reads the variable %s before any op writes it",
                                           quote_name(name)));
    return variable->value ? variable->value : emit_initial_value(t, variable);
}

struct model_value *variable_write(const struct translation *t, const char *name) {
    struct variable *variable = legacy_find_variable(t, name);
    REQUIRE(variable == table_find_name(&t->scope->variables, name),
            "the %s at %s writes %s, which is not among its block's outputs",
            quote_name(t->source->type), quote_name(t->op.name), quote_name(name));
    return variable->value = value_create(variable->declared);
}
