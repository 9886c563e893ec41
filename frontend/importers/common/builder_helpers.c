#include "frontend/importers/common/builder_helpers.h"

#include "base/shape.h"

#include <math.h>

// ---- Arithmetic

kiln_var cast_to_dtype(const struct conversion *c, kiln_var x, kiln_dtype dtype) {
    return kiln_var_dtype(c->p, x) == dtype ? x : kiln_cast(c->p, x, dtype);
}

kiln_var widen_half(const struct conversion *c, kiln_var x) {
    return dtype_is_in(kiln_var_dtype(c->p, x), HALF_TYPES) ? kiln_cast(c->p, x, KILN_F32) : x;
}

kiln_var build_constant(const struct conversion *c, kiln_dtype dtype, kiln_dims shape,
                        const double *numbers, int count) {
    size_t size = kiln_dtype_size(dtype);
    REQUIRE(count >= 0 && kiln_tensor_bytes(&(kiln_tensor){dtype, shape}) == count * size,
            "value count %d does not match shape %s", count, dims_format(shape.at, shape.count));
    char *data = arena_allocate(get_scratch_arena(), count, size);
    for (int i = 0; i < count; i++) {
        scalar number = scalar_from_double(numbers[i], dtype);
        scalars_store(&number, dtype, data + i * size, 1, 1);
    }
    return kiln_constant(c->p, dtype, shape, data);
}

kiln_var build_scalar(const struct conversion *c, kiln_dtype dtype, double value) {
    return kiln_fill_constant(c->p, dtype, KILN_SCALAR, value, NULL);
}

kiln_var build_scalar_like(const struct conversion *c, kiln_var reference, double value) {
    return build_scalar(c, kiln_var_dtype(c->p, reference), value);
}

kiln_var build_dim_scalar(const struct conversion *c, kiln_dtype dtype, kiln_dim size) {
    return kiln_reshape(c->p, kiln_dims_tensor(c->p, dtype, KILN_DIMS(size)), KILN_SCALAR);
}

kiln_dim read_scalar_as_dim(const struct conversion *c, kiln_var x) {
    return kiln_dims_of(c->p, x).at[0];
}

/// A constant `scale` that is a multiple of 1/64 multiplies exactly, so the result is a symbolic
/// expression in `size` and not data-dependent.
kiln_dim scale_dim(const struct conversion *c, kiln_dim size, kiln_var scale) {
    enum { MAX_DENOMINATOR = 64 };
    kiln_tensor constant;
    if (kiln_var_evaluate(c->p, scale, &constant)) {
        double factor = scalar_load(constant.dtype, constant.data, 0).floating;
        REQUIRE(factor > 0 && factor < INT32_MAX,
                "scale is %s, but must be positive and less than %d", format_double(factor),
                INT32_MAX);
        for (int divisor = 1; divisor <= MAX_DENOMINATOR; divisor *= 2)
            if (factor * divisor == floor(factor * divisor))
                return kiln_dim_floor_divide(
                    c->p, kiln_dim_multiply(c->p, size, (kiln_dim)(factor * divisor)), divisor);
    }
    kiln_var product =
        kiln_multiply(c->p, build_dim_scalar(c, kiln_var_dtype(c->p, scale), size), scale);
    return read_scalar_as_dim(c, kiln_cast(c->p, product, KILN_I64));
}

kiln_var apply_with_scalar(const struct conversion *c, binary_builder *op, kiln_var x,
                           double number) {
    return op(c->p, x, build_scalar_like(c, x, number));
}

kiln_var build_one_minus(const struct conversion *c, kiln_var x) {
    return kiln_scale(c->p, x, -1, 1, true);
}

kiln_var build_where(const struct conversion *c, kiln_var condition, kiln_var x,
                     double else_value) {
    return kiln_select(c->p, condition, x, build_scalar_like(c, x, else_value));
}

kiln_var build_lerp(const struct conversion *c, kiln_var from, kiln_var to, kiln_var weight) {
    return kiln_add(c->p, from,
                    kiln_multiply(c->p, weight, kiln_primitive_subtract(c->p, to, from)));
}

kiln_var build_clamp(const struct conversion *c, kiln_var x, kiln_var low, kiln_var high) {
    return kiln_primitive_min(c->p, kiln_primitive_max(c->p, x, low), high);
}

kiln_var build_numpy_matmul(const struct conversion *c, kiln_var a, kiln_var b, bool transpose_a,
                            bool transpose_b) {
    bool is_row = get_var_rank(c, a) == 1, is_column = get_var_rank(c, b) == 1;
    kiln_var product =
        kiln_matmul(c->p, a, b, transpose_a && !is_row, transpose_b && !is_column, 1);
    if (is_row)
        product = kiln_squeeze(c->p, product, KILN_DIMS(-2));
    return is_column ? kiln_squeeze(c->p, product, KILN_DIMS(-1)) : product;
}

// ---- Movement

kiln_var reshape_exact(const struct conversion *c, kiln_var x, kiln_dims shape) {
    if (get_element_count(c, shape) != 0)
        return kiln_reshape(c->p, x, shape);
    check_axis_size(c, flatten_tensor(c, x), 0, 0);
    return kiln_fill_constant(c->p, kiln_var_dtype(c->p, x), shape, 0, NULL);
}

kiln_var flatten_tensor(const struct conversion *c, kiln_var x) {
    return kiln_reshape(c->p, x, KILN_SHAPE(-1));
}

kiln_var build_broadcast(const struct conversion *c, kiln_var x, kiln_dims shape) {
    return kiln_primitive_broadcast_to(c->p, x, shape, KILN_NO_DIMS);
}

kiln_var move_axis(const struct conversion *c, kiln_var x, int from, int to) {
    kiln_dims permutation = {get_var_rank(c, x)};
    from = normalize_axis(from, permutation.count);
    to = normalize_axis(to, permutation.count);
    for (int axis = 0; axis < permutation.count; axis++) {
        int remaining_index = axis - (axis > to);
        permutation.at[axis] = axis == to ? from : remaining_index + (remaining_index >= from);
    }
    return from == to ? x : kiln_transpose(c->p, x, permutation);
}

kiln_var merge_axes(const struct conversion *c, kiln_var x, int first, int last) {
    kiln_dims input_shape = get_var_shape(c, x), shape = {0};
    for (int axis = 0; axis < input_shape.count; axis++)
        if (axis <= first || axis > last)
            shape.at[shape.count++] = axis == first ? multiply_dims(c, input_shape, first, last + 1)
                                                    : input_shape.at[axis];
    return reshape_exact(c, x, shape);
}

kiln_var split_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim outer_size) {
    kiln_dims input_shape = get_var_shape(c, x), shape = {0};
    REQUIRE(!kiln_dim_is_constant(outer_size) || outer_size > 0,
            "group count is %s, but must be at least 1", dim_format(outer_size));
    axis = normalize_axis(axis, input_shape.count);
    for (int i = 0; i < input_shape.count; i++) {
        if (i == axis)
            shape.at[shape.count++] = outer_size;
        shape.at[shape.count++] =
            kiln_dim_floor_divide(c->p, input_shape.at[i], i == axis ? outer_size : 1);
    }
    return reshape_exact(c, x, shape);
}

/// Returns [size, 1, 1, ...], which broadcasts along `axis` of a tensor of rank `rank`.
static kiln_dims make_broadcast_shape(kiln_dim size, int axis, int rank) {
    kiln_dims shape = make_arithmetic_dims(rank - normalize_axis(axis, rank), 1, 0);
    shape.at[0] = size;
    return shape;
}

kiln_var reshape_for_broadcast(const struct conversion *c, kiln_var vector, int axis, int rank) {
    return kiln_reshape(c->p, vector, make_broadcast_shape(-1, axis, rank));
}

kiln_var slice_axis(const struct conversion *c, kiln_var x, int axis, kiln_dim start,
                    kiln_dim end) {
    return kiln_slice(c->p, x, KILN_DIMS(axis), KILN_DIMS(start), KILN_DIMS(end), KILN_NO_DIMS);
}

kiln_var check_axis_size(const struct conversion *c, kiln_var x, int axis, kiln_dim size) {
    kiln_split(c->p, x, axis, KILN_DIMS(size), &x);
    return x;
}

kiln_var select_index(const struct conversion *c, kiln_var x, int axis, int64_t index) {
    return kiln_squeeze(c->p, slice_axis(c, x, axis, index, index + 1), KILN_DIMS(axis));
}

kiln_var build_iota(const struct conversion *c, kiln_dim count, int axis, int rank) {
    kiln_dims shape = make_broadcast_shape(count, axis, rank);
    return reshape_exact(c, kiln_arange(c->p, KILN_I64, count, 0, 1), shape);
}

kiln_var build_diagonal_mask(const struct conversion *c, binary_builder *compare, kiln_dim rows,
                             kiln_dim columns, kiln_var offset) {
    kiln_var diagonal = kiln_add(c->p, build_iota(c, rows, 0, 2), offset);
    return compare(c->p, build_iota(c, columns, 1, 2), diagonal);
}

kiln_var build_triangle(const struct conversion *c, kiln_var x, binary_builder *compare,
                        kiln_var offset) {
    kiln_dims shape = get_var_shape(c, x);
    const kiln_dim *matrix_shape = &shape.at[normalize_axis(-2, shape.count)];
    return build_where(c, build_diagonal_mask(c, compare, matrix_shape[0], matrix_shape[1], offset),
                       x, 0);
}

void broadcast_to_common_shape(const struct conversion *c, kiln_var *vars, int count) {
    kiln_var combined = cast_to_dtype(c, vars[0], KILN_BOOL); // Only its shape is used.
    for (int i = 1; i < count; i++)
        combined = kiln_primitive_logical_or(c->p, combined, cast_to_dtype(c, vars[i], KILN_BOOL));
    for (int i = 0; i < count; i++)
        vars[i] = build_broadcast(c, vars[i], get_var_shape(c, combined));
}
