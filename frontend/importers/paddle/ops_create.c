// Converters for constants, ranges, masks and other tensors that are created from attributes.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/ranges.h"
#include "frontend/importers/paddle/casts.h"
#include "frontend/importers/paddle/convert.h"

// ---- Constants

static kiln_var convert_assign_value(const struct conversion *c) {
    return build_constant_from_attributes(c, paddle_get_dtype_attribute(c, "dtype"));
}

/// Fills `shape` according to the attributes `value` and `dtype`. A single element becomes a
/// constant, since another converter may read it as an axis or a size.
static kiln_var fill_by_attributes(const struct conversion *c, kiln_dims shape) {
    kiln_dtype dtype = paddle_get_dtype_attribute(c, "dtype"),
               staging_dtype = get_staging_dtype(dtype);
    double value = get_float_attribute(c, "value", 0);
    kiln_var filled = get_element_count(c, shape) == 1
                          ? build_constant(c, staging_dtype, shape, &value, 1)
                          : kiln_fill_constant(c->p, staging_dtype, shape, value, NULL);
    return cast_tensor(c, filled, dtype);
}

/// Fills `shape` with the scalar operand `index`, or else with the attribute `value`.
static kiln_var fill_with_scalar(const struct conversion *c, int index, kiln_dtype dtype,
                                 kiln_dims shape) {
    kiln_var value = get_scalar_argument(c, index, "value", get_staging_dtype(dtype));
    return build_broadcast(c, cast_tensor(c, value, dtype), shape);
}

static kiln_var convert_full(const struct conversion *c) {
    return fill_by_attributes(c, get_dims_argument(c, 0, "shape"));
}

static kiln_var convert_full_int_array(const struct conversion *c) {
    kiln_ints values = get_int_list_attribute(c, "value");
    return kiln_constant(c->p, KILN_I64, KILN_SHAPE(values.count), values.at);
}

static kiln_var convert_full_with_tensor(const struct conversion *c) {
    return fill_with_scalar(c, 0, paddle_get_dtype_attribute(c, "dtype"), get_dims_operand(c, 1));
}

static kiln_var convert_full_like(const struct conversion *c) {
    return fill_with_scalar(c, 1, get_declared_result_dtype(c),
                            get_var_shape(c, get_operand(c, 0)));
}

/// A fill with shape[output_dim_idx] = input.shape[input_dim_idx].
static kiln_var convert_full_batch_size_like(const struct conversion *c) {
    kiln_dims input_shape = get_var_shape(c, get_operand(c, 0)),
              shape = get_dims_attribute(c, "shape");
    if (shape.count > 0)
        shape.at[normalize_axis(get_int_attribute(c, "output_dim_idx", 0), shape.count)] =
            input_shape
                .at[normalize_axis(get_int_attribute(c, "input_dim_idx", 0), input_shape.count)];
    return fill_by_attributes(c, shape);
}

static kiln_var convert_empty_like(const struct conversion *c) {
    return kiln_fill_constant(c->p, get_declared_result_dtype(c),
                              get_var_shape(c, get_operand(c, 0)), 0, NULL);
}

// ---- Sizes

static kiln_var convert_shape(const struct conversion *c) {
    return build_shape_tensor(c, c->converter->variant, 0, KILN_MAX_RANK);
}

static kiln_var convert_numel(const struct conversion *c) {
    return build_element_count(c, KILN_I64);
}

static kiln_var convert_is_empty(const struct conversion *c) {
    return apply_with_scalar(c, kiln_primitive_equal, convert_numel(c), 0);
}

// ---- Ranges

/// Paddle counts the elements in f32, where 0.3 / 0.1 is 3. In f64 it is more, which would add one.
static kiln_var build_f32_range(const struct conversion *c, kiln_var start, kiln_var end,
                                kiln_var step) {
    kiln_dim count = compute_range_length(c, start, end, step, KILN_F32);
    kiln_var range = build_range_of_length(c, cast_to_dtype(c, start, KILN_F64),
                                           cast_to_dtype(c, step, KILN_F64), count);
    return cast_to_dtype(c, range, KILN_F32);
}

/// The start, the end and the step are cast to the result's type first.
static kiln_var convert_arange(const struct conversion *c) {
    kiln_dtype dtype = paddle_get_dtype_attribute(c, "dtype");
    bool has_floating_operand = false;
    for (int i = 0; i < 3; i++)
        has_floating_operand |= dtype_is_floating(kiln_var_dtype(c->p, get_operand(c, i)));
    if (!has_floating_operand || (dtype_is_floating(dtype) && dtype != KILN_F32))
        return build_range_from_operands(c, dtype);
    double step_value = 0;
    REQUIRE(!try_get_constant_operand(c, 2, &step_value) || step_value != 0, "its step is 0");
    kiln_var start = get_scalar_operand(c, 0, dtype), end = get_scalar_operand(c, 1, dtype);
    return (dtype == KILN_F32 ? build_f32_range : build_range)(c, start, end,
                                                               get_scalar_operand(c, 2, dtype));
}

/// The bounds are cast to the result's type first. The second half counts back from the stop, so
/// that the last element equals it.
static kiln_var convert_linspace(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_dtype dtype = paddle_get_dtype_attribute(c, "dtype");
    kiln_var start = cast_to_dtype(c, get_scalar_operand(c, 0, dtype), KILN_F64),
             stop = cast_to_dtype(c, get_scalar_operand(c, 1, dtype), KILN_F64);
    kiln_dim count = get_int_operand(c, 2);
    kiln_var interval_count =
        build_dim_scalar(c, KILN_F64, kiln_dim_max(p, kiln_dim_subtract(p, count, 1), 1));
    kiln_var step =
        kiln_primitive_divide(p, kiln_primitive_subtract(p, stop, start), interval_count);
    kiln_dim forward_count =
        kiln_dim_min(p, count, kiln_dim_max(p, kiln_dim_floor_divide(p, count, 2), 1));
    kiln_var halves[2] = {build_range_of_length(c, start, step, forward_count)};
    halves[1] = build_range_of_length(c, stop, kiln_primitive_negative(p, step),
                                      kiln_dim_subtract(p, count, forward_count));
    halves[1] = kiln_flip(p, halves[1], KILN_DIMS(0));
    return cast_to_dtype(c, kiln_concat(p, halves, 2, 0), dtype);
}

// ---- Masks

static kiln_var convert_eye(const struct conversion *c) {
    kiln_dim rows = get_int_operand(c, 0),
             columns = replace_minus_one(c, get_int_operand(c, 1), rows);
    kiln_var mask = build_diagonal_mask(c, kiln_primitive_equal, rows, columns,
                                        build_dim_scalar(c, KILN_I64, 0));
    return cast_to_dtype(c, mask, paddle_get_dtype_attribute(c, "dtype"));
}

enum { LOWER, UPPER };

static kiln_var convert_triangle(const struct conversion *c) {
    binary_builder *compare =
        c->converter->variant == LOWER ? kiln_primitive_less_equal : kiln_primitive_greater_equal;
    kiln_var x = get_operand(c, 0);
    return build_triangle(c, x, compare,
                          build_dim_scalar(c, KILN_I64, get_int_attribute(c, "diagonal", 0)));
}

static kiln_var convert_triangle_indices(const struct conversion *c) {
    bool is_lower = c->converter->variant == LOWER;
    kiln_var mask =
        build_diagonal_mask(c, is_lower ? kiln_primitive_less_equal : kiln_primitive_greater_equal,
                            get_int_attribute(c, is_lower ? "rows" : "row", 0),
                            get_int_attribute(c, is_lower ? "cols" : "col", 0),
                            build_dim_scalar(c, KILN_I64, get_int_attribute(c, "offset", 0)));
    return cast_to_dtype(c, move_axis(c, kiln_nonzero(c->p, mask), 1, 0),
                         paddle_get_dtype_attribute(c, "dtype"));
}

static kiln_var convert_one_hot(const struct conversion *c) {
    kiln_var indices = get_operand(c, 0);
    return kiln_one_hot(c->p, indices, get_int_operand(c, 1), KILN_F32);
}

/// A negative max_len means the maximum of the lengths.
static kiln_var convert_sequence_mask(const struct conversion *c) {
    kiln_var input = get_operand(c, 0), lengths = cast_to_dtype(c, input, KILN_I64);
    kiln_dim width = get_dims_argument(c, 1, "max_len").at[0];
    if (is_dim_negative(c, width) != 0) {
        kiln_var max_length = kiln_relu(c->p, kiln_reduce_max(c->p, lengths, KILN_NO_DIMS, false));
        width =
            replace_minus_one(c, kiln_dim_max(c->p, width, -1), read_scalar_as_dim(c, max_length));
    }
    if (dtype_is_floating(kiln_var_dtype(c->p, input))) // Index 1 is below a length of 1.5.
        lengths = cast_to_dtype(c, kiln_primitive_ceil(c->p, input), KILN_I64);
    kiln_var indices = kiln_arange(c->p, KILN_I64, width, 0, 1);
    kiln_var mask =
        kiln_primitive_less(c->p, indices, kiln_expand_dims(c->p, lengths, KILN_DIMS(-1)));
    return cast_to_dtype(c, mask, get_declared_result_dtype(c));
}

const struct converter paddle_creation_converters[] = {
    {"assign_value", convert_assign_value},
    {"full", convert_full},
    {"empty", convert_full},
    {"full_int_array", convert_full_int_array},
    {"full_with_tensor", convert_full_with_tensor},
    {"full_like", convert_full_like},
    {"full_batch_size_like", convert_full_batch_size_like},
    {"empty_like", convert_empty_like},
    {"shape", convert_shape, .variant = KILN_I32},
    {"shape64", convert_shape, .variant = KILN_I64},
    {"numel", convert_numel},
    {"arange", convert_arange},
    {"linspace", convert_linspace},
    {"eye", convert_eye},
    {"tril", convert_triangle, .variant = LOWER},
    {"triu", convert_triangle, .variant = UPPER},
    {"one_hot", convert_one_hot},
    {"sequence_mask", convert_sequence_mask},
    {"is_empty", convert_is_empty},
    {"tril_indices", convert_triangle_indices, .variant = LOWER},
    {"triu_indices", convert_triangle_indices, .variant = UPPER},
    {0},
};
