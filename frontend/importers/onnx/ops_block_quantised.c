// Converters for ONNX Runtime's ops on weights that are quantised in blocks.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/quantized_operands.h"

#include <limits.h>

static int get_positive_attribute(const struct conversion *c, const char *name, int default_value) {
    int value = get_int_attribute(c, name, default_value);
    REQUIRE(default_value || find_attribute(c, name), "attribute %s is missing", name);
    REQUIRE(value > 0, "attribute %s is %d, but must be positive", name, value);
    return value;
}

// ---- Packed integers

static int get_bit_count(const struct conversion *c) {
    int bit_count = get_int_attribute(c, "bits", 4);
    if (bit_count != 2 && bit_count != 4 && bit_count != CHAR_BIT)
        UNSUPPORTED("attribute bits is %d, but must be 2, 4 or 8", bit_count);
    return bit_count;
}

/// Splits each 4-bit element of `x` into two 2-bit ones along the last axis, low bits first.
static kiln_var split_into_bit_pairs(const struct conversion *c, kiln_var x) {
    int rank = get_var_rank(c, x);
    kiln_var shifts = build_constant(c, KILN_U8, KILN_SHAPE(2), (double[]){0, 2}, 2);
    x = kiln_primitive_right_shift(c->p, kiln_expand_dims(c->p, x, KILN_DIMS(rank)), shifts);
    return merge_axes(c, apply_with_scalar(c, kiln_primitive_bitwise_and, x, 3), rank - 1, rank);
}

/// Unpacks the last axis of `packed`, whose bytes hold integers of `bit_count` bits, low bits
/// first.
static kiln_var unpack_bits(const struct conversion *c, kiln_var packed, int bit_count) {
    kiln_dtype dtype = kiln_var_dtype(c->p, packed);
    REQUIRE(dtype == KILN_U8, "packed data is %s, but must be u8", kiln_dtype_name(dtype));
    if (bit_count == CHAR_BIT)
        return packed;
    kiln_var halves = kiln_unpack_int4(c->p, packed);
    return bit_count == 2 ? split_into_bit_pairs(c, halves) : halves;
}

/// Unpacks `packed` to `shape`. Each row of the last axis is padded to a multiple of `alignment`
/// elements, and then to whole bytes.
static kiln_var unpack_rows(const struct conversion *c, kiln_var packed, int bit_count,
                            kiln_dims shape, int alignment) {
    int last = normalize_axis(-1, shape.count);
    kiln_dim row_size = shape.at[last];
    kiln_dim padded_size =
        kiln_dim_multiply(c->p, ceil_divide_dim(c, row_size, alignment), alignment);
    shape.at[last] = ceil_divide_dim(c, padded_size, CHAR_BIT / bit_count);
    return slice_axis(c, unpack_bits(c, reshape_exact(c, packed, shape), bit_count), last, 0,
                      row_size);
}

/// The zero point of packed data that has none: the middle of its range.
static kiln_var build_midpoint(const struct conversion *c, int bit_count) {
    return build_scalar(c, KILN_U8, 1 << (bit_count - 1));
}

// ---- MatMulNBits

enum { INPUT, WEIGHTS, SCALES, ZERO_POINTS, GROUP_INDICES, BIAS };

static bool has_float_zero_points(const struct conversion *c) {
    return has_operand(c, ZERO_POINTS) &&
           dtype_is_floating(kiln_var_dtype(c->p, get_operand(c, ZERO_POINTS)));
}

/// Returns [N, K] weights. Floating-point zero points are replaced by the midpoint.
static struct quantized_tensor read_block_weights(const struct conversion *c, int block_size) {
    int bit_count = get_bit_count(c), column_count = get_positive_attribute(c, "N", 0),
        depth = get_positive_attribute(c, "K", 0);
    kiln_dims block_shape = KILN_SHAPE(column_count, ceil_divide_dim(c, depth, block_size));
    struct quantized_tensor weights = {unpack_rows(c, get_operand(c, WEIGHTS), bit_count,
                                                   KILN_SHAPE(column_count, depth), block_size)};
    weights.scale = reshape_exact(c, get_scale_operand(c, SCALES), block_shape);
    weights.zero_point =
        has_operand(c, ZERO_POINTS) && !has_float_zero_points(c)
            ? unpack_rows(c, get_operand(c, ZERO_POINTS), bit_count, block_shape, 1)
            : build_midpoint(c, bit_count);
    return weights;
}

/// Floating-point zero points differ from the midpoint by a constant for each block. Multiplying
/// that by the sum of each block of `x` corrects the product, and leaves the weights packed.
static kiln_var build_zero_point_correction(const struct conversion *c, kiln_var x,
                                            struct quantized_tensor weights, int block_size) {
    kiln_program *p = c->p;
    kiln_dims block_shape = get_var_shape(c, weights.scale);
    kiln_var offsets = reshape_exact(c, get_operand(c, ZERO_POINTS), block_shape);
    offsets = kiln_primitive_subtract(p, kiln_cast(p, weights.zero_point, KILN_F32), offsets);
    int last = get_var_rank(c, x) - 1;
    kiln_dims before = {last + 1}, after = {last + 1};
    after.at[last] = block_shape.at[1] * block_size - get_axis_size(c, weights.values, 1);
    x = split_axis(c, kiln_pad(p, x, before, after, KILN_PAD_CONSTANT, 0), last, block_shape.at[1]);
    kiln_var block_sums = kiln_reduce_sum(p, x, KILN_DIMS(-1), false);
    return kiln_matmul(p, block_sums, kiln_multiply(p, offsets, weights.scale), false, true, 1);
}

static kiln_var multiply_by_block_weights(const struct conversion *c, kiln_var x) {
    enum { INT8_ACCURACY_LEVEL = 4 };
    int block_size = get_positive_attribute(c, "block_size", 0);
    struct quantized_tensor weights = read_block_weights(c, block_size);
    kiln_var matrix =
        kiln_dequantize(c->p, weights.values, weights.scale, weights.zero_point, 1, block_size);
    kiln_var y = get_int_attribute(c, "accuracy_level", 0) == INT8_ACCURACY_LEVEL
                     ? kiln_quantized_matmul(c->p, x, matrix, false, true)
                     : kiln_matmul(c->p, x, matrix, false, true, 1);
    if (has_float_zero_points(c))
        y = kiln_add(c->p, y, build_zero_point_correction(c, x, weights, block_size));
    return get_var_rank(c, x) == 1 ? kiln_squeeze(c->p, y, KILN_DIMS(0)) : y;
}

/// Empty weights stand for a matrix of zeros.
static kiln_var convert_matmul_nbits(const struct conversion *c) {
    if (has_operand(c, GROUP_INDICES))
        UNSUPPORTED("operand g_idx is present, but blocks must be consecutive: quantise the model "
                    "without activation reordering");
    if (get_int_attribute(c, "weight_prepacked", 0))
        UNSUPPORTED("attribute weight_prepacked is %d, but must be 0",
                    get_int_attribute(c, "weight_prepacked", 0));
    kiln_var x = get_operand(c, INPUT);
    kiln_dims shape = get_var_shape(c, x);
    shape.at[normalize_axis(-1, shape.count)] = get_positive_attribute(c, "N", 0);
    kiln_var y = get_element_count(c, get_var_shape(c, get_operand(c, WEIGHTS))) == 0
                     ? kiln_fill_constant(c->p, KILN_F32, shape, 0, NULL)
                     : multiply_by_block_weights(c, x);
    return has_operand(c, BIAS) ? kiln_add(c->p, y, get_operand(c, BIAS)) : y;
}

// ---- MatMulBnb4

enum { CODE_COUNT = 16 };

/// Returns the value of each 4-bit code, for the attribute `quant_type`.
static kiln_var build_code_table(const struct conversion *c) {
    static const double tables[][CODE_COUNT] = {
        // FP4, divided by its maximum.
        {0, 1. / 192, 2. / 3, 1, 1. / 3, 1. / 2, 1. / 6, 1. / 4, -0., -1. / 192, -2. / 3, -1,
         -1. / 3, -1. / 2, -1. / 6, -1. / 4},
        // NF4: quantiles of the normal distribution.
        {-1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635,
         -0.18477343022823334, -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725,
         0.24611230194568634, 0.33791524171829224, 0.44070982933044434, 0.5626170039176941,
         0.7229568362236023, 1}};
    int type = get_int_attribute(c, "quant_type", 1);
    if (type < 0 || type >= COUNT_OF(tables))
        UNSUPPORTED("attribute quant_type is %d, but must be 0 (FP4) or 1 (NF4)", type);
    return build_constant(c, KILN_F32, KILN_SHAPE(CODE_COUNT), tables[type], CODE_COUNT);
}

/// The blocks run over the flattened [N, K] weights, and each byte has its high half first.
static kiln_var convert_matmul_bnb4(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var x = get_operand(c, INPUT);
    kiln_dims shape =
        KILN_SHAPE(get_positive_attribute(c, "N", 0), get_positive_attribute(c, "K", 0));
    kiln_dim count = get_element_count(c, shape);
    kiln_var codes = unpack_bits(c, kiln_reshape(p, get_operand(c, WEIGHTS), KILN_SHAPE(-1, 1)), 4);
    codes = slice_axis(c, flatten_tensor(c, kiln_flip(p, codes, KILN_DIMS(1))), 0, 0, count);
    kiln_var table = build_code_table(c);
    kiln_var values = kiln_gather(p, table, kiln_cast(p, codes, KILN_I32), 0);
    kiln_var scales = repeat_interleave(c, flatten_tensor(c, get_operand(c, SCALES)), 0,
                                        get_positive_attribute(c, "block_size", 0));
    values = kiln_multiply(p, values, slice_axis(c, scales, 0, 0, count));
    return build_numpy_matmul(c, x, reshape_exact(c, values, shape), false,
                              get_bool_attribute(c, "transB", true));
}

// ---- GatherBlockQuantized

enum { TABLE, INDICES };

/// A u8 table is packed along its last axis, as are its zero points.
static struct quantized_tensor read_quantized_table(const struct conversion *c) {
    struct quantized_tensor table = get_quantized_operands(c, TABLE, SCALES, ZERO_POINTS);
    if (get_operand_value(c, TABLE)->is_int4)
        return table;
    int bit_count = get_bit_count(c);
    table.values = unpack_bits(c, table.values, bit_count);
    table.zero_point = has_operand(c, ZERO_POINTS) ? unpack_rows(c, table.zero_point, bit_count,
                                                                 get_var_shape(c, table.scale), 1)
                                                   : build_midpoint(c, bit_count);
    return table;
}

/// As kiln_gather, but an index that is out of range gives zeros.
static kiln_var gather_or_zero(const struct conversion *c, kiln_var x, kiln_var indices, int axis) {
    kiln_program *p = c->p;
    int rank = get_var_rank(c, x);
    axis = normalize_axis(axis, rank);
    kiln_dim size = get_axis_size(c, x, axis);
    indices = cast_to_dtype(c, indices, KILN_I64);
    kiln_var lowest = build_dim_scalar(c, KILN_I64, kiln_dim_subtract(p, 0, size));
    kiln_var clamped = build_clamp(c, indices, lowest,
                                   build_dim_scalar(c, KILN_I64, kiln_dim_subtract(p, size, 1)));
    kiln_var is_valid = kiln_primitive_equal(p, clamped, indices);
    for (int later_axis = axis + 1; later_axis < rank; later_axis++)
        is_valid = kiln_expand_dims(p, is_valid, KILN_DIMS(-1));
    return build_where(c, is_valid, kiln_gather(p, x, clamped, axis), 0);
}

static kiln_var convert_gather_block_quantized(const struct conversion *c) {
    enum { DEFAULT_BLOCK_SIZE = 128 };
    struct quantized_tensor table = read_quantized_table(c);
    kiln_var y = kiln_dequantize(c->p, table.values, table.scale, table.zero_point,
                                 get_int_attribute(c, "quantize_axis", 1),
                                 get_positive_attribute(c, "block_size", DEFAULT_BLOCK_SIZE));
    y = gather_or_zero(c, y, get_operand(c, INDICES), get_int_attribute(c, "gather_axis", 0));
    set_rounded_result(c, 0, y, get_original_dtype(c, SCALES));
    return KILN_NO_VAR;
}

const struct converter onnx_block_quantisation_converters[] = {
    {"com.microsoft.MatMulNBits", convert_matmul_nbits},
    {"com.microsoft.MatMulBnb4", convert_matmul_bnb4},
    {"com.microsoft.GatherBlockQuantized", convert_gather_block_quantized},
    {0},
};
