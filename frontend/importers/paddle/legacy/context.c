#include "frontend/importers/paddle/legacy/context.h"

#include <string.h>

struct variable *legacy_find_variable(const struct translation *t, const char *name) {
    for (const struct scope *scope = t->scope; scope; scope = scope->outer) {
        struct variable *variable = table_find_name(&scope->variables, name);
        if (variable)
            return variable;
    }
    fail(KILN_INVALID, "the %s at %s uses the variable %s, which is not declared",
         quote_name(t->source->type), quote_name(t->op.name), quote_name(name));
}

static const Legacy__Slot *find_slot(Legacy__Slot *const *slots, size_t count, const char *name) {

    for (size_t i = 0; i < count; i++)
        if (strcmp(slots[i]->name, name) == 0)
            return slots[i];
    Legacy__Slot empty = LEGACY__SLOT__INIT;
    empty.name = scratch_format("%s", name); // For error messages.
    return arena_copy(get_scratch_arena(), &empty, sizeof empty);
}

const Legacy__Slot *get_input_slot(const struct translation *t, const char *name) {
    return find_slot(t->source->inputs, t->source->n_inputs, name);
}

const Legacy__Slot *get_output_slot(const struct translation *t, const char *name) {
    return find_slot(t->source->outputs, t->source->n_outputs, name);
}

const char *get_first_variable_name(const struct translation *t, const Legacy__Slot *slot) {
    REQUIRE(slot->n_variables > 0, "the %s at %s has no variable in its slot %s",
            quote_name(t->source->type), quote_name(t->op.name), quote_name(slot->name));
    return slot->variables[0];
}

const struct model_value *get_declared_result(const struct translation *t) {
    const char *slot_name =
        scratch_format("%.*s", (int)strcspn(t->mapping->results, " *"), t->mapping->results);
    return &legacy_find_variable(t, get_first_variable_name(t, get_output_slot(t, slot_name)))
                ->declared;
}

const struct model_attribute *legacy_find_attribute(const struct translation *t, const char *name) {
    return op_find_attribute(&t->op, name);
}

double legacy_get_number(const struct translation *t, const char *name, double default_value) {
    return op_get_number_attribute(&t->op, name, default_value);
}

void legacy_reject_op(struct translation *t, const char *reason) {
    t->unsupported_reason = t->unsupported_reason ? t->unsupported_reason : reason;
}
