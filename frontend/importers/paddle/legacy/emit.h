// Creating Paddle 3 ops, and appending them to the current block.
#pragma once

#include "frontend/importers/paddle/legacy/context.h"

#define VALUES(...)                                                                                \
    copy_value_list((struct model_value *[]){__VA_ARGS__},                                         \
              COUNT_OF(((struct model_value *[]){__VA_ARGS__})))
model_values copy_value_list(struct model_value *const *values, int count);

/// Creates a temporary value, which corresponds to no variable of the file.
struct model_value *create_temporary_value(void);

/// Creates an op of `type`, with the location and the source type of the op being translated.
struct model_op legacy_create_op(const struct translation *t, const char *type,
                                 model_values inputs);

/// These replace any attribute of the same name.
void legacy_set_attribute(struct model_op *op, struct model_attribute attribute);
void legacy_set_numbers(struct model_op *op, const char *name, const double *numbers, int count);
void legacy_set_number(struct model_op *op, const char *name, double number);
void legacy_set_string(struct model_op *op, const char *name, const char *string);

/// Each appends an op to the current block, and returns its result.
struct model_value *legacy_emit_op(struct translation *t, struct model_op op);
struct model_value *legacy_emit_number(struct translation *t, double number, kiln_dtype dtype);
struct model_value *legacy_emit_integers(struct translation *t, const double *numbers, int count);
struct model_value *legacy_emit_tuple(struct translation *t, model_values members);

/// Appends `t->op` and returns its result. The caller then replaces `t->op` with a consumer of it.
struct model_value *legacy_emit_current_op(struct translation *t);
