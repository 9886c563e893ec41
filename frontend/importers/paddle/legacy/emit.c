#include "frontend/importers/paddle/legacy/emit.h"

#include "frontend/importers/paddle/types.h"

#include <string.h>

model_values copy_value_list(struct model_value *const *values, int count) {
    return (model_values){arena_copy(get_scratch_arena(), values, count * sizeof *values), count,
                          count};
}

struct model_op legacy_create_op(const struct translation *t, const char *type,
                                 model_values inputs) {
    return (struct model_op){type, t->op.name, inputs, .original_type = t->source->type};
}

void legacy_set_attribute(struct model_op *op, struct model_attribute attribute) {
    FOR_EACH (existing, op->attributes) {
        if (strcmp(existing->name, attribute.name) == 0) {
            *existing = attribute;
            return;
        }
    }
    PUSH(get_scratch_arena(), op->attributes, attribute);
}

void legacy_set_numbers(struct model_op *op, const char *name, const double *numbers, int count) {
    numbers = arena_copy(get_scratch_arena(), numbers, count * sizeof *numbers);
    legacy_set_attribute(op, (struct model_attribute){name, NULL, numbers, count});
}

void legacy_set_number(struct model_op *op, const char *name, double number) {
    legacy_set_numbers(op, name, &number, 1);
}

void legacy_set_string(struct model_op *op, const char *name, const char *string) {
    legacy_set_attribute(op, (struct model_attribute){name, string, .count = -1});
}

struct model_value *create_temporary_value(void) {
    return value_create((struct model_value){""});
}

struct model_value *legacy_emit_op(struct translation *t, struct model_op op) {
    struct model_value *result = create_temporary_value();
    op.outputs = VALUES(result);
    PUSH(get_scratch_arena(), t->scope->block.ops, op);
    return result;
}

struct model_value *legacy_emit_number(struct translation *t, double number, kiln_dtype dtype) {
    struct model_op full = legacy_create_op(t, "full", (model_values){0});
    legacy_set_numbers(&full, "shape", NULL, 0);
    legacy_set_number(&full, "value", number);
    legacy_set_string(&full, "dtype", paddle_get_dtype_name(dtype));
    return legacy_emit_op(t, full);
}

struct model_value *legacy_emit_integers(struct translation *t, const double *numbers, int count) {
    struct model_op full = legacy_create_op(t, "full_int_array", (model_values){0});
    legacy_set_numbers(&full, "value", numbers, count);
    return legacy_emit_op(t, full);
}

struct model_value *legacy_emit_tuple(struct translation *t, model_values members) {
    return legacy_emit_op(t, legacy_create_op(t, "builtin.combine", members));
}

struct model_value *legacy_emit_current_op(struct translation *t) {
    struct model_value *result = legacy_emit_op(t, t->op);
    *result = *get_declared_result(t);
    return result;
}
