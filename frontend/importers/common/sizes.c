#include "frontend/importers/common/sizes.h"

#include "base/dim.h"

#include <inttypes.h>

kiln_dims get_var_shape(const struct conversion *c, kiln_var x) {
    import_check_builder(c->import);
    return kiln_var_shape(c->p, x);
}

int get_var_rank(const struct conversion *c, kiln_var x) {
    return get_var_shape(c, x).count;
}

kiln_dims get_shape_of_rank(const struct conversion *c, kiln_var x, int rank) {
    kiln_dims shape = get_var_shape(c, x);
    REQUIRE(shape.count == rank, "an operand has rank %d, but must have rank %d", shape.count,
            rank);
    return shape;
}

kiln_dim multiply_dims(const struct conversion *c, kiln_dims shape, int from, int to) {
    kiln_dim size = 1;
    for (int axis = from; axis < to; axis++)
        size = kiln_dim_multiply(c->p, size, shape.at[axis]);
    return size;
}

kiln_dim get_element_count(const struct conversion *c, kiln_dims shape) {
    return multiply_dims(c, shape, 0, shape.count);
}

int get_constant_axis(kiln_dim axis) {
    if (!kiln_dim_is_constant(axis))
        UNSUPPORTED("axis is %s, which is computed at run time, but must be a constant",
                    dim_format(axis));
    REQUIRE(axis >= -KILN_MAX_RANK && axis < KILN_MAX_RANK,
            "axis %" PRId64 " is out of range [%d, %d]", axis, -KILN_MAX_RANK, KILN_MAX_RANK - 1);
    return (int)axis;
}

int normalize_axis(kiln_dim axis, int rank) {
    int number = get_constant_axis(axis);
    REQUIRE(number >= -rank && number < rank, "axis %d is out of range for rank %d", number, rank);
    return number < 0 ? number + rank : number;
}

kiln_dim normalize_dynamic_axis(const struct conversion *c, kiln_dim axis, int rank) {
    return kiln_dim_is_constant(axis) ? normalize_axis(axis, rank)
                                      : wrap_negative_index(c, axis, rank);
}

kiln_dim make_constant_dim(scalar number, kiln_dtype dtype) {
    int64_t value = scalar_cast(number, dtype, KILN_I64).integer;
    return kiln_dim_is_constant(value) ? value : INT64_MIN;
}

kiln_dims make_dims_from_ints(kiln_ints list) {
    REQUIRE(list.count <= KILN_MAX_DIMS, "an integer list has %d entries, above the limit of %d",
            list.count, KILN_MAX_DIMS);
    kiln_dims dims = {list.count};
    for (int i = 0; i < list.count; i++)
        dims.at[i] = list.at[i];
    return dims;
}

kiln_dims make_arithmetic_dims(int count, kiln_dim first, kiln_dim step) {
    REQUIRE(count >= 0 && count <= KILN_MAX_DIMS,
            "axis count %d is out of range [0, %d]; check the operand ranks", count, KILN_MAX_DIMS);
    kiln_dims list = {count};
    for (int i = 0; i < count; i++)
        list.at[i] = first + i * step;
    return list;
}

kiln_dims slice_dims(kiln_dims list, int from, int to) {
    REQUIRE(from >= 0 && from <= to && to <= list.count,
            "entries [%d, %d) are out of range for a list of length %d; check the operand ranks "
            "and attribute lengths",
            from, to, list.count);
    kiln_dims part = {to - from};
    for (int i = 0; i < part.count; i++)
        part.at[i] = list.at[from + i];
    return part;
}

kiln_dims insert_dim(kiln_dims shape, int axis, kiln_dim size) {
    REQUIRE(shape.count < KILN_MAX_DIMS, "axis count %d is above the limit of %d", shape.count + 1,
            KILN_MAX_DIMS);
    for (int i = shape.count++; i > axis; i--)
        shape.at[i] = shape.at[i - 1];
    shape.at[axis] = size;
    return shape;
}

kiln_dim is_dim_negative(const struct conversion *c, kiln_dim size) {
    return kiln_dim_subtract(c->p, 0, kiln_dim_max(c->p, kiln_dim_min(c->p, size, 0), -1));
}

kiln_dim are_dims_equal(const struct conversion *c, kiln_dim a, kiln_dim b) {
    kiln_dim below = is_dim_negative(c, kiln_dim_subtract(c->p, a, b));
    return kiln_dim_subtract(
        c->p, 1, kiln_dim_add(c->p, below, is_dim_negative(c, kiln_dim_subtract(c->p, b, a))));
}

kiln_dim wrap_negative_index(const struct conversion *c, kiln_dim index, kiln_dim size) {
    return kiln_dim_add(c->p, index, kiln_dim_multiply(c->p, is_dim_negative(c, index), size));
}

kiln_dim ceil_divide_dim(const struct conversion *c, kiln_dim size, kiln_dim divisor) {
    return kiln_dim_floor_divide(
        c->p, kiln_dim_add(c->p, size, kiln_dim_subtract(c->p, divisor, 1)), divisor);
}

kiln_dim get_axis_size(const struct conversion *c, kiln_var x, kiln_dim axis) {
    kiln_dims shape = get_var_shape(c, x);
    kiln_dim size = 0, index = normalize_dynamic_axis(c, axis, shape.count);
    for (int i = 0; i < shape.count; i++)
        size = kiln_dim_add(c->p, size,
                            kiln_dim_multiply(c->p, are_dims_equal(c, index, i), shape.at[i]));
    return size;
}

kiln_dim replace_minus_one(const struct conversion *c, kiln_dim size, kiln_dim replacement) {
    if (is_dim_negative(c, size) == 0)
        return size;
    kiln_dim increment = kiln_dim_add(c->p, replacement, 1);
    return kiln_dim_add(c->p, size,
                        kiln_dim_multiply(c->p, are_dims_equal(c, size, -1), increment));
}
