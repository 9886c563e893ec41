// Converters for searches in sorted numbers, including lookups in constant tables.
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/indexing.h"
#include "frontend/importers/tensorflow/convert.h"

enum { LOWER_BOUND, UPPER_BOUND }; // A converter's `variant`.

static kiln_var convert_bound(const struct conversion *c) {
    const kiln_var *x = get_operands(c, 0, 2);
    for (int i = 0; i < 2; i++)
        get_shape_of_rank(c, x[i], 2);
    return cast_to_dtype(c, search_sorted(c, x[0], x[1], c->converter->variant == UPPER_BOUND),
                         tensorflow_get_dtype_attribute(c, "out_type", "i32"));
}

static kiln_var convert_bucketize(const struct conversion *c) {
    const struct model_attribute *boundaries = find_attribute(c, "boundaries");
    REQUIRE(boundaries && boundaries->count >= 0, "attribute boundaries is not a list of numbers");
    kiln_var x = get_float_operand(c);
    kiln_var limits = build_constant(c, kiln_var_dtype(c->p, x), KILN_SHAPE(boundaries->count),
                                     boundaries->numbers, boundaries->count);
    return kiln_cast(c->p, search_sorted(c, limits, x, true), KILN_I32);
}

// ---- Tables. A table's handle is a tuple of its sorted keys and their values.

enum { KEYS, VALUES, MEMBER_COUNT };

/// The reader of a SavedModel supplies the keys and the values as operands.
static kiln_var convert_table(const struct conversion *c) {
    kiln_var *members = get_operands(c, 0, MEMBER_COUNT);
    members[VALUES] =
        check_axis_size(c, members[VALUES], 0, get_shape_of_rank(c, members[KEYS], 1).at[0]);
    get_shape_of_rank(c, members[VALUES], 1);
    kiln_var order = build_argsort(c, members[KEYS]);
    for (int i = 0; i < MEMBER_COUNT; i++)
        members[i] = kiln_gather(c->p, members[i], order, 0);
    set_tuple_result(c, 0, members, MEMBER_COUNT);
    return KILN_NO_VAR;
}

static kiln_var convert_find(const struct conversion *c) {
    int count = 0;
    kiln_var *table = get_tuple_operand(c, 0, &count);
    REQUIRE(count == MEMBER_COUNT, "its table_handle is not that of a table");
    kiln_var keys = get_operand(c, 1), indices = search_sorted(c, table[KEYS], keys, false);
    kiln_var size = build_dim_scalar(c, KILN_I64, get_axis_size(c, table[KEYS], 0)),
             entry[MEMBER_COUNT];
    for (int i = 0; i < MEMBER_COUNT; i++) // A key above all others has the index `size`.
        entry[i] = kiln_gather(
            c->p, kiln_pad(c->p, table[i], KILN_DIMS(0), KILN_DIMS(1), KILN_PAD_CONSTANT, 0),
            indices, 0);
    kiln_var is_found = kiln_primitive_logical_and(c->p, kiln_primitive_less(c->p, indices, size),
                                                   kiln_primitive_equal(c->p, entry[KEYS], keys));
    return kiln_select(c->p, is_found, entry[VALUES], get_operand(c, 2));
}

const struct converter tensorflow_search_converters[] = {
    {"LowerBound", convert_bound, .variant = LOWER_BOUND, .is_discontinuous = true},
    {"UpperBound", convert_bound, .variant = UPPER_BOUND, .is_discontinuous = true},
    {"Bucketize", convert_bucketize, .is_discontinuous = true},
    {"HashTableV2", convert_table},
    {"LookupTableFindV2", convert_find},
    {0},
};
