// Every tensor here is a matrix with a row for each block. Offsets are in bytes within a block.
#include "frontend/importers/onnx/gguf_blocks.h"

#include "base/shape.h"
#include "frontend/importers/common/movement.h"
#include "frontend/importers/onnx/convert.h"

#include <inttypes.h>
#include <math.h>

enum { BYTE_BITS = 8, BYTE_VALUES = 256 };

struct blocks {
    const struct conversion *c;
    kiln_var bytes;
};

// ---- Fields

/// Returns `length` bytes, as i32.
static kiln_var read_bytes(struct blocks b, int offset, int length) {
    return kiln_cast(b.c->p, slice_axis(b.c, b.bytes, 1, offset, offset + length), KILN_I32);
}

static kiln_var read_signed_bytes(struct blocks b, int offset, int length) {
    return kiln_cast(b.c->p, kiln_cast(b.c->p, read_bytes(b, offset, length), KILN_I8), KILN_I32);
}

/// low + high * 2^shift
static kiln_var join_bits(struct blocks b, kiln_var low, kiln_var high, int shift) {
    return kiln_add(b.c->p, low, apply_with_scalar(b.c, kiln_primitive_left_shift, high, shift));
}

/// Reads a little-endian f16 or f32, as f32.
static kiln_var read_float(struct blocks b, int offset, kiln_dtype dtype) {
    kiln_var bits = read_bytes(b, offset, 1);
    for (int i = 1; i < (int)kiln_dtype_size(dtype); i++)
        bits = join_bits(b, bits, read_bytes(b, offset + i, 1), i * BYTE_BITS);
    bits = cast_to_dtype(b.c, bits, dtype == KILN_F16 ? KILN_I16 : KILN_I32);
    return widen_half(b.c, kiln_bitcast(b.c->p, bits, dtype));
}

static kiln_var read_half(struct blocks b, int offset) {
    return read_float(b, offset, KILN_F16);
}

/// Returns the bytes as [blocks, runs, 1, run_length].
static kiln_var read_runs(struct blocks b, int offset, int length, int run_length) {
    return kiln_expand_dims(b.c->p,
                            split_axis(b.c, read_bytes(b, offset, length), 1, length / run_length),
                            KILN_DIMS(2));
}

/// Reads fields of `bits` bits. Each run of `run_length` bytes gives the lowest field of each of
/// its bytes, then the next field of each, and so on.
static kiln_var read_fields(struct blocks b, int offset, int length, int bits, int run_length) {
    const struct conversion *c = b.c;
    kiln_var shifts =
        reshape_for_broadcast(c, kiln_arange(c->p, KILN_I32, BYTE_BITS / bits, 0, bits), 2, 4);
    kiln_var shifted =
        kiln_primitive_right_shift(c->p, read_runs(b, offset, length, run_length), shifts);
    return merge_axes(c, apply_with_scalar(c, kiln_primitive_bitwise_and, shifted, (1 << bits) - 1),
                      1, 3);
}

/// Reads the first `count` base-3 digits of each byte, taken as a fraction of 256, in the order of
/// read_fields.
static kiln_var read_trits(struct blocks b, int offset, int length, int count) {
    const struct conversion *c = b.c;
    kiln_var powers =
        build_constant(c, KILN_I32, KILN_SHAPE(count, 1), (double[]){1, 3, 9, 27, 81}, count);
    kiln_var fractions = apply_with_scalar(
        c, kiln_primitive_bitwise_and,
        kiln_multiply(c->p, read_runs(b, offset, length, length), powers), BYTE_VALUES - 1);
    kiln_var digits =
        apply_with_scalar(c, kiln_primitive_right_shift,
                          apply_with_scalar(c, kiln_multiply, fractions, 3), BYTE_BITS);
    return merge_axes(c, digits, 1, 3);
}

static kiln_var concat_columns(struct blocks b, kiln_var left, kiln_var right) {
    return kiln_concat(b.c->p, (kiln_var[]){left, right}, 2, 1);
}

// ---- Arithmetic

/// op(x, factors) in f32, where each column of `factors` applies to consecutive columns of `x`.
static kiln_var apply_by_group(struct blocks b, binary_builder *op, kiln_var x, kiln_var factors) {
    const struct conversion *c = b.c;
    kiln_dim group_size = get_axis_size(c, x, 1) / get_axis_size(c, factors, 1);
    return op(c->p, cast_to_dtype(c, x, KILN_F32), repeat_interleave(c, factors, 1, group_size));
}

/// (codes - zero_point) * scales
static kiln_var scale_codes(struct blocks b, kiln_var codes, int zero_point, kiln_var scales) {
    return apply_by_group(b, kiln_multiply, apply_with_scalar(b.c, kiln_add, codes, -zero_point),
                          scales);
}

/// Scales `codes`, and subtracts minimums. Both are integers that an f16 multiplies, and those two
/// are adjacent at `offset`.
static kiln_var scale_and_shift(struct blocks b, kiln_var codes, kiln_var scales, kiln_var minimums,
                                int offset) {
    kiln_var y = scale_codes(b, codes, 0, scale_codes(b, scales, 0, read_half(b, offset)));
    return apply_by_group(b, kiln_primitive_subtract, y,
                          scale_codes(b, minimums, 0, read_half(b, offset + 2)));
}

static kiln_var look_up_levels(struct blocks b, const double *levels, int count, kiln_var codes) {
    return kiln_gather(b.c->p, build_constant(b.c, KILN_F32, KILN_SHAPE(count), levels, count),
                       codes, 0);
}

/// The scales that each value of a byte stands for.
static kiln_var decode_scale_bytes(struct blocks b, int length, double (*decode)(int byte)) {
    double levels[BYTE_VALUES];
    for (int byte = 0; byte < BYTE_VALUES; byte++)
        levels[byte] = decode(byte);
    return look_up_levels(b, levels, BYTE_VALUES, read_bytes(b, 0, length));
}

// ---- Formats with one scale

static kiln_var read_nibbles(struct blocks b, int offset) {
    return read_fields(b, offset, 16, 4, 16);
}

static kiln_var read_five_bit_codes(struct blocks b, int offset) {
    return join_bits(b, read_nibbles(b, offset + 4), read_fields(b, offset, 4, 1, 1), 4);
}

static kiln_var apply_scale_and_bias(struct blocks b, kiln_var codes) {
    return apply_by_group(b, kiln_add, scale_codes(b, codes, 0, read_half(b, 0)), read_half(b, 2));
}

static kiln_var decode_q1_0(struct blocks b) {
    return scale_codes(b, apply_with_scalar(b.c, kiln_multiply, read_fields(b, 2, 16, 1, 1), 2), 1,
                       read_half(b, 0));
}

static kiln_var decode_q2_0(struct blocks b) {
    return scale_codes(b, read_fields(b, 2, 16, 2, 1), 1, read_half(b, 0));
}

static kiln_var decode_q4_0(struct blocks b) {
    return scale_codes(b, read_nibbles(b, 2), 8, read_half(b, 0));
}

static kiln_var decode_q4_1(struct blocks b) {
    return apply_scale_and_bias(b, read_nibbles(b, 4));
}

static kiln_var decode_q5_0(struct blocks b) {
    return scale_codes(b, read_five_bit_codes(b, 2), 16, read_half(b, 0));
}

static kiln_var decode_q5_1(struct blocks b) {
    return apply_scale_and_bias(b, read_five_bit_codes(b, 4));
}

static kiln_var decode_q8_0(struct blocks b) {
    return scale_codes(b, read_signed_bytes(b, 2, 32), 0, read_half(b, 0));
}

static kiln_var decode_q8_1(struct blocks b) {
    return scale_codes(b, read_signed_bytes(b, 4, 32), 0, read_half(b, 0));
}

static kiln_var decode_q8_k(struct blocks b) {
    return scale_codes(b, read_signed_bytes(b, 4, 256), 0, read_float(b, 0, KILN_F32));
}

static kiln_var decode_tq1_0(struct blocks b) {
    kiln_var codes = concat_columns(b, read_trits(b, 0, 32, 5), read_trits(b, 32, 16, 5));
    return scale_codes(b, concat_columns(b, codes, read_trits(b, 48, 4, 4)), 1, read_half(b, 52));
}

static kiln_var decode_tq2_0(struct blocks b) {
    return scale_codes(b, read_fields(b, 0, 64, 2, 32), 1, read_half(b, 64));
}

// ---- Formats with a scale for each part of a block

static kiln_var decode_q2_k(struct blocks b) {
    kiln_var nibbles = read_nibbles(b, 0);
    return scale_and_shift(b, read_fields(b, 16, 64, 2, 32), slice_axis(b.c, nibbles, 1, 0, 16),
                           slice_axis(b.c, nibbles, 1, 16, 32), 80);
}

static kiln_var decode_q3_k(struct blocks b) {
    kiln_var codes = join_bits(b, read_fields(b, 32, 64, 2, 32), read_fields(b, 0, 32, 1, 32), 2);
    kiln_var scales = join_bits(b, read_fields(b, 96, 8, 4, 8), read_fields(b, 104, 4, 2, 4), 4);
    return scale_codes(b, codes, 4, scale_codes(b, scales, 32, read_half(b, 108)));
}

/// Reads the eight 6-bit scales (`part` 0) or minimums (1) of Q4_K and Q5_K. The last four are a
/// nibble and the spare bits of the first four's bytes.
static kiln_var read_six_bit_factors(struct blocks b, int part) {
    const struct conversion *c = b.c;
    int start = 4 * part;
    kiln_var bytes = read_bytes(b, 4 + start, 4);
    kiln_var nibbles = slice_axis(c, read_fields(b, 12, 4, 4, 4), 1, start, start + 4);
    return concat_columns(
        b, apply_with_scalar(c, kiln_primitive_bitwise_and, bytes, 63),
        join_bits(b, nibbles, apply_with_scalar(c, kiln_primitive_right_shift, bytes, 6), 4));
}

static kiln_var apply_six_bit_factors(struct blocks b, kiln_var codes) {
    return scale_and_shift(b, codes, read_six_bit_factors(b, 0), read_six_bit_factors(b, 1), 0);
}

static kiln_var decode_q4_k(struct blocks b) {
    return apply_six_bit_factors(b, read_fields(b, 16, 128, 4, 32));
}

static kiln_var decode_q5_k(struct blocks b) {
    return apply_six_bit_factors(
        b, join_bits(b, read_fields(b, 48, 128, 4, 32), read_fields(b, 16, 32, 1, 32), 4));
}

static kiln_var decode_q6_k(struct blocks b) {
    kiln_var codes = join_bits(b, read_fields(b, 0, 128, 4, 64), read_fields(b, 128, 64, 2, 32), 4);
    return scale_codes(b, codes, 32,
                       scale_codes(b, read_signed_bytes(b, 192, 16), 0, read_half(b, 208)));
}

// ---- Formats whose 16 levels are not evenly spaced

static kiln_var scale_iq4_codes(struct blocks b, kiln_var codes, kiln_var scales) {
    static const double levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};
    return apply_by_group(b, kiln_multiply, look_up_levels(b, levels, COUNT_OF(levels), codes),
                          scales);
}

static kiln_var decode_iq4_nl(struct blocks b) {
    return scale_iq4_codes(b, read_nibbles(b, 2), read_half(b, 0));
}

static kiln_var decode_iq4_xs(struct blocks b) {
    kiln_var scales = join_bits(b, read_fields(b, 4, 4, 4, 1), read_fields(b, 2, 2, 2, 1), 4);
    return scale_iq4_codes(b, read_fields(b, 8, 128, 4, 16),
                           scale_codes(b, scales, 32, read_half(b, 0)));
}

/// The levels are twice those of a 4-bit float, and so the scales are halved.
static kiln_var scale_fp4_codes(struct blocks b, kiln_var codes, kiln_var scales) {
    static const double levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    return apply_by_group(b, kiln_multiply, look_up_levels(b, levels, COUNT_OF(levels), codes),
                          scales);
}

static double decode_halved_e8m0(int byte) {
    return ldexp(1, byte - 128);
}

/// The sign bit is ignored, and the positive NaN is 0.
static double decode_halved_e4m3(int byte) {
    int exponent = byte >> 3 & 15, mantissa = byte & 7;
    return byte == 127 ? 0 : exponent ? ldexp(8 + mantissa, exponent - 11) : ldexp(mantissa, -10);
}

static kiln_var decode_mxfp4(struct blocks b) {
    return scale_fp4_codes(b, read_nibbles(b, 1), decode_scale_bytes(b, 1, decode_halved_e8m0));
}

static kiln_var decode_nvfp4(struct blocks b) {
    return scale_fp4_codes(b, read_fields(b, 4, 32, 4, 8),
                           decode_scale_bytes(b, 4, decode_halved_e4m3));
}

// ---- The op

struct block_format {
    const char *name;
    int element_count, byte_count;
    kiln_var (*decode)(struct blocks b);
};

/// The other formats index codebooks of hundreds of vectors.
static const struct block_format *find_block_format(const struct conversion *c) {
    static const struct block_format formats[] = {
        {"gguf:q1_0", 128, 18, decode_q1_0},    {"gguf:q2_0", 64, 18, decode_q2_0},
        {"gguf:q4_0", 32, 18, decode_q4_0},     {"gguf:q4_1", 32, 20, decode_q4_1},
        {"gguf:q5_0", 32, 22, decode_q5_0},     {"gguf:q5_1", 32, 24, decode_q5_1},
        {"gguf:q8_0", 32, 34, decode_q8_0},     {"gguf:q8_1", 32, 36, decode_q8_1},
        {"gguf:q2_k", 256, 84, decode_q2_k},    {"gguf:q3_k", 256, 110, decode_q3_k},
        {"gguf:q4_k", 256, 144, decode_q4_k},   {"gguf:q5_k", 256, 176, decode_q5_k},
        {"gguf:q6_k", 256, 210, decode_q6_k},   {"gguf:q8_k", 256, 292, decode_q8_k},
        {"gguf:tq1_0", 256, 54, decode_tq1_0},  {"gguf:tq2_0", 256, 66, decode_tq2_0},
        {"gguf:iq4_nl", 32, 18, decode_iq4_nl}, {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
        {"gguf:mxfp4", 32, 17, decode_mxfp4},   {"gguf:nvfp4", 64, 36, decode_nvfp4},
    };
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (attribute_equals(c, "format", formats[i].name))
            return &formats[i];
    UNSUPPORTED("attribute format has the unsupported value %s",
                quote_name(get_string_attribute(c, "format", NULL)));
}

kiln_var onnx_convert_dequantize_packed(const struct conversion *c) {
    const struct block_format *format = find_block_format(c);
    kiln_var x = get_operand(c, 0);
    kiln_dims shape = get_dims_attribute(c, "shape");
    REQUIRE(kiln_var_dtype(c->p, x) == KILN_U8 && get_var_rank(c, x) == 1,
            "x is %s of rank %d, but must be a u8 vector", kiln_dtype_name(kiln_var_dtype(c->p, x)),
            get_var_rank(c, x));
    for (int axis = 0; axis < shape.count; axis++)
        REQUIRE(shape.at[axis] >= 0, "shape[%d] is %" PRId64 ", but cannot be negative", axis,
                shape.at[axis]);
    REQUIRE(shape.count && shape.at[shape.count - 1] % format->element_count == 0,
            "shape is %s, but must end with a multiple of the block size, %d",
            dims_format(shape.at, shape.count), format->element_count);
    kiln_dim block_count =
        kiln_dim_floor_divide(c->p, get_element_count(c, shape), format->element_count);
    struct blocks blocks = {c, reshape_exact(c, x, KILN_SHAPE(block_count, format->byte_count))};
    return cast_to_dtype(c, reshape_exact(c, format->decode(blocks), shape),
                         get_dtype_attribute(c, "output_dtype", KILN_F32));
}
