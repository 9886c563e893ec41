// Reading an op's attributes. An attribute with a `default_value` may be absent.
#pragma once

#include "frontend/importers/common/conversion.h"

const struct model_attribute *find_attribute(const struct conversion *c, const char *name);
double get_float_attribute(const struct conversion *c, const char *name, double default_value);
int get_int_attribute(const struct conversion *c, const char *name, int default_value);
bool get_bool_attribute(const struct conversion *c, const char *name, bool default_value);
const char *get_string_attribute(const struct conversion *c, const char *name,
                                 const char *default_value);
bool attribute_equals(const struct conversion *c, const char *name, const char *value);
kiln_dims get_dims_attribute(const struct conversion *c, const char *name);
kiln_dims get_dims_attribute_or(const struct conversion *c, const char *name,
                                kiln_dims default_value);

/// Returns an integer list of any length, in the scratch arena.
kiln_ints get_int_list_attribute(const struct conversion *c, const char *name);

/// Returns the index of the string attribute `name` among the choices. The first is the default.
#define GET_ENUM_ATTRIBUTE(c, name, ...)                                                           \
    get_enum_attribute(c, name, (const char *[]){__VA_ARGS__, NULL})
int get_enum_attribute(const struct conversion *c, const char *name, const char *const *choices);

// ---- Arguments: operand `operand_index` if it is present, and otherwise attribute `name`

bool has_argument(const struct conversion *c, int operand_index, const char *name);
kiln_dims get_dims_argument(const struct conversion *c, int operand_index, const char *name);
kiln_var get_scalar_argument(const struct conversion *c, int operand_index, const char *name,
                             kiln_dtype dtype);
