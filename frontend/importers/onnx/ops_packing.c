// Converters for Pack and Unpack, which store small codes in a stream of bits.
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/gguf_blocks.h"

enum { BYTE_BITS = 8, MAX_RADIX = 256, MAX_DIGITS = 63 };

/// Each `group_size` codes are the digits of one number in base `radix`, which has `width` bits.
struct packing {
    int radix, group_size, width;
};

static struct packing read_packing(const struct conversion *c) {
    if (find_attribute(c, "bits")) {
        int bits = get_int_attribute(c, "bits", 0);
        REQUIRE(!find_attribute(c, "radix") && !find_attribute(c, "group_size"),
                "attribute bits excludes radix and group_size");
        REQUIRE(bits >= 1 && bits <= BYTE_BITS, "bits is %d, but must be in [1, 8]", bits);
        return (struct packing){1 << bits, 1, bits};
    }
    int radix = get_int_attribute(c, "radix", 0), size = get_int_attribute(c, "group_size", 0);
    bool is_valid = radix >= 2 && radix <= MAX_RADIX && size > 0;
    int64_t limit = 1;
    for (int i = 0; i < size && is_valid; i++)
        is_valid = !__builtin_mul_overflow(limit, radix, &limit);
    REQUIRE(is_valid,
            "radix is %d and group_size is %d, but radix must be in [2, 256], and "
            "radix^group_size in [2, 2^63)",
            radix, size);
    return (struct packing){radix, size, 64 - __builtin_clzll(limit - 1)};
}

/// [1, radix, radix^2, ...]
static kiln_var build_powers(const struct conversion *c, int radix, int count) {
    int64_t powers[MAX_DIGITS] = {1};
    for (int i = 1; i < count; i++)
        powers[i] = powers[i - 1] * radix;
    return kiln_constant(c->p, KILN_I64, KILN_SHAPE(count), powers);
}

/// Replaces each element of the i64 `matrix` with its `count` digits, least significant first.
static kiln_var split_digits(const struct conversion *c, kiln_var matrix, int radix, int count) {
    kiln_program *p = c->p;
    kiln_var x = kiln_expand_dims(p, matrix, KILN_DIMS(2));
    if (radix == 2) // Shifts vectorise, and integer division does not.
        x = apply_with_scalar(c, kiln_primitive_bitwise_and,
                              kiln_primitive_right_shift(p, x, build_iota(c, count, 0, 1)), 1);
    else if (count > 1)
        x = apply_with_scalar(c, kiln_primitive_mod,
                              kiln_primitive_divide(p, x, build_powers(c, radix, count)), radix);
    return merge_axes(c, x, 1, 2);
}

/// The inverse, which gives `length` columns. Each row is first cropped or padded with zeros.
static kiln_var join_digits(const struct conversion *c, kiln_var digits, int radix, int count,
                            kiln_dim length) {
    kiln_program *p = c->p;
    kiln_dims shape = get_var_shape(c, digits);
    kiln_dim padding = kiln_dim_subtract(p, kiln_dim_multiply(p, length, count), shape.at[1]);
    digits = kiln_pad(p, digits, KILN_DIMS(0, 0), KILN_DIMS(0, padding), KILN_PAD_CONSTANT, 0);
    digits = reshape_exact(c, digits, KILN_SHAPE(shape.at[0], length, count));
    return kiln_reduce_sum(p, kiln_multiply(p, digits, build_powers(c, radix, count)), KILN_DIMS(2),
                           false);
}

/// Returns operand 0 as an i64 matrix, whose rows lie along its `axis`. Sets `*shape` to its shape
/// with that axis last.
static kiln_var read_rows(const struct conversion *c, kiln_dims *shape) {
    kiln_var x = move_axis(c, get_operand(c, 0), get_int_attribute(c, "axis", -1), -1);
    REQUIRE(kiln_var_dtype(c->p, x) == KILN_U8, "the input is %s, but must be u8",
            kiln_dtype_name(kiln_var_dtype(c->p, x)));
    *shape = get_var_shape(c, x);
    int last = shape->count - 1;
    return reshape_exact(c, kiln_cast(c->p, x, KILN_I64),
                         KILN_SHAPE(multiply_dims(c, *shape, 0, last), shape->at[last]));
}

/// The inverse of read_rows, for rows of any length.
static kiln_var restore_rows(const struct conversion *c, kiln_var matrix, kiln_dims shape) {
    shape.at[shape.count - 1] = get_axis_size(c, matrix, 1);
    return move_axis(c, reshape_exact(c, kiln_cast(c->p, matrix, KILN_U8), shape), -1,
                     get_int_attribute(c, "axis", -1));
}

static kiln_dim count_bytes(const struct conversion *c, struct packing packing, kiln_dim groups) {
    return ceil_divide_dim(c, kiln_dim_multiply(c->p, groups, packing.width), BYTE_BITS);
}

static kiln_var convert_pack(const struct conversion *c) {
    kiln_dtype dtype = get_dtype_attribute(c, "output_type", KILN_U8);
    REQUIRE(dtype == KILN_U8, "output_type is %s, but must be u8", kiln_dtype_name(dtype));
    struct packing packing = read_packing(c);
    kiln_dims shape;
    kiln_var codes = read_rows(c, &shape);
    kiln_dim group_count = ceil_divide_dim(c, get_axis_size(c, codes, 1), packing.group_size);
    kiln_var groups = join_digits(c, codes, packing.radix, packing.group_size, group_count);
    kiln_var bits = split_digits(c, groups, 2, packing.width);
    return restore_rows(c, join_digits(c, bits, 2, BYTE_BITS, count_bytes(c, packing, group_count)),
                        shape);
}

static kiln_var convert_unpack(const struct conversion *c) {
    struct packing packing = read_packing(c);
    kiln_dims shape;
    kiln_var bytes = read_rows(c, &shape);
    kiln_dim count = get_int_operand(c, 1);
    kiln_assert_all(
        c->p,
        apply_with_scalar(c, kiln_primitive_greater_equal, build_dim_scalar(c, KILN_I64, count), 0),
        "count cannot be negative");
    count = kiln_dim_max(c->p, count, 0);
    kiln_dim group_count = ceil_divide_dim(c, count, packing.group_size);
    bytes = check_axis_size(c, bytes, 1, count_bytes(c, packing, group_count));
    kiln_var groups =
        join_digits(c, split_digits(c, bytes, 2, BYTE_BITS), 2, packing.width, group_count);
    kiln_var codes = split_digits(c, groups, packing.radix, packing.group_size);
    return restore_rows(c, slice_axis(c, codes, 1, 0, count), shape);
}

const struct converter onnx_packing_converters[] = {
    {"Pack", convert_pack},
    {"Unpack", convert_unpack},
    {"DequantizePacked", onnx_convert_dequantize_packed},
    {0},
};
