#include "frontend/importers/common/attributes.h"

#include "frontend/importers/common/builder_helpers.h"

#include <string.h>

const struct model_attribute *find_attribute(const struct conversion *c, const char *name) {
    return op_find_attribute(c->op, name);
}

double get_float_attribute(const struct conversion *c, const char *name, double default_value) {
    const struct model_attribute *attribute = find_attribute(c, name);
    REQUIRE(!attribute || attribute->count == 1, "attribute %s is not a single number", name);
    return attribute ? attribute->numbers[0] : default_value;
}

int get_int_attribute(const struct conversion *c, const char *name, int default_value) {
    return (int)scalar_from_double(get_float_attribute(c, name, default_value), KILN_I32).integer;
}

bool get_bool_attribute(const struct conversion *c, const char *name, bool default_value) {
    return get_float_attribute(c, name, default_value) != 0;
}

const char *get_string_attribute(const struct conversion *c, const char *name,
                                 const char *default_value) {
    const struct model_attribute *attribute = find_attribute(c, name);
    const char *string = attribute ? attribute->string : default_value;
    REQUIRE(string, "attribute %s is missing, or is not a string", name);
    return string;
}

bool attribute_equals(const struct conversion *c, const char *name, const char *value) {
    return strcmp(get_string_attribute(c, name, ""), value) == 0;
}

int get_enum_attribute(const struct conversion *c, const char *name, const char *const *choices) {
    const char *value = get_string_attribute(c, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(value, choices[i]) == 0)
            return i;
    UNSUPPORTED("attribute %s has the unsupported value %s", name, quote_name(value));
}

kiln_ints get_int_list_attribute(const struct conversion *c, const char *name) {
    const struct model_attribute *attribute = find_attribute(c, name);
    REQUIRE(attribute && attribute->count >= 0,
            "attribute %s is missing, or is not a list of numbers", name);
    kiln_dim *list = NEW_ARRAY(get_scratch_arena(), kiln_dim, attribute->count);
    for (int i = 0; i < attribute->count; i++)
        list[i] = make_constant_dim((scalar){.floating = attribute->numbers[i]}, KILN_F64);
    return (kiln_ints){list, attribute->count};
}

kiln_dims get_dims_attribute(const struct conversion *c, const char *name) {
    return make_dims_from_ints(get_int_list_attribute(c, name));
}

kiln_dims get_dims_attribute_or(const struct conversion *c, const char *name,
                                kiln_dims default_value) {
    return find_attribute(c, name) ? get_dims_attribute(c, name) : default_value;
}

// ---- Arguments

bool has_argument(const struct conversion *c, int operand_index, const char *name) {
    return has_operand(c, operand_index) || find_attribute(c, name);
}

kiln_dims get_dims_argument(const struct conversion *c, int operand_index, const char *name) {
    return has_operand(c, operand_index) ? get_dims_operand(c, operand_index)
                                         : get_dims_attribute(c, name);
}

kiln_var get_scalar_argument(const struct conversion *c, int operand_index, const char *name,
                             kiln_dtype dtype) {
    if (has_operand(c, operand_index))
        return get_scalar_operand(c, operand_index, dtype);
    REQUIRE(find_attribute(c, name), "attribute %s is missing, and so is operand %d", name,
            operand_index);
    return build_scalar(c, dtype, get_float_attribute(c, name, 0));
}
