#include "tests/support/narrow_matrices.h"

static kiln_tensor make_values(struct narrow_format format, kiln_dims shape) {
    if (!format.is_int4 && !dtype_is_floating(format.dtype))
        return make_bytes(format.dtype, shape, UNIFORM);
    kiln_tensor t = tensor_zeros(format.dtype, shape);
    for (int64_t i = 0; i < tensor_count_elements(t); i++)
        tensor_set(t, i,
                   format.is_int4 ? random_below(16) - (format.dtype == KILN_I8 ? 8 : 0)
                                  : (random_below(511) - 255) / 64.0);
    return t;
}

static kiln_tensor decode_matrix(const struct narrow_matrix *m) {
    kiln_tensor decoded = tensor_zeros(KILN_F32, m->values.shape);
    int64_t column_count = decoded.shape.at[1];
    for (int64_t i = 0; i < tensor_count_elements(decoded); i++) {
        int64_t block = m->format.block_size > 0 ? i / column_count / m->format.block_size : 0;
        double value = tensor_get(m->values, i);
        if (!dtype_is_floating(m->format.dtype))
            value = (value - get_broadcast_element(m->zero_points, block, i % column_count)) *
                    get_broadcast_element(m->scales, block, i % column_count);
        tensor_set(decoded, i, value);
    }
    return decoded;
}

struct narrow_matrix make_narrow_matrix(struct narrow_format format, int64_t row_count,
                                        int64_t column_count) {
    struct narrow_matrix m = {format, make_values(format, KILN_SHAPE(row_count, column_count))};
    int64_t block_count = format.block_size > 0 ? (row_count - 1) / format.block_size + 1 : 1;
    kiln_dims shape =
        format.block_size == PER_TENSOR ? KILN_SCALAR : KILN_SHAPE(block_count, column_count);
    int uniform_value = format.dtype == KILN_I8 ? -3 : 8;
    m.scales = make_scales(shape);
    m.zero_points =
        format.zero_point_kind == VARYING_ZERO_POINT
            ? make_values(format, shape)
            : TENSOR(format.dtype, KILN_SCALAR, format.zero_point_kind ? uniform_value : 0);
    m.decoded = decode_matrix(&m);
    return m;
}

static kiln_tensor pack_int4(kiln_tensor t) {
    kiln_tensor packed = tensor_zeros(t.dtype, KILN_SHAPE(t.shape.at[0], t.shape.at[1] / 2));
    for (int64_t i = 0; i < tensor_count_elements(t); i++)
        ((uint8_t *)packed.data)[i / 2] |= (((const uint8_t *)t.data)[i] & 15) << (i % 2 * 4);
    return packed;
}

static kiln_tensor get_stored_layout(const struct narrow_matrix *m, kiln_tensor t) {
    return m->format.is_transposed && t.shape.count ? transpose_matrix(t) : t;
}

kiln_var add_narrow_matrix(kiln_program *p, const struct narrow_matrix *m) {
    kiln_tensor stored = get_stored_layout(m, m->values);
    kiln_var values = m->format.is_int4
                          ? kiln_unpack_int4(p, add_tensor_constant(p, pack_int4(stored)))
                          : add_tensor_constant(p, stored);
    if (dtype_is_floating(m->format.dtype))
        return kiln_cast(p, values, KILN_F32);
    kiln_var scales = add_tensor_constant(p, get_stored_layout(m, m->scales));
    return kiln_dequantize(
        p, values, scales, add_tensor_constant(p, get_stored_layout(m, m->zero_points)),
        m->format.is_transposed, m->format.block_size > 0 ? m->format.block_size : 0);
}

kiln_tensor multiply_matrices(kiln_tensor x, kiln_tensor w) {
    int64_t k_size = w.shape.at[0], column_count = w.shape.at[1];
    kiln_tensor y = tensor_zeros(KILN_F32, KILN_SHAPE(x.shape.at[0], column_count));
    const float *a = x.data, *b = w.data;
    for (int64_t i = 0; i < tensor_count_elements(y); i++) {
        double sum = 0;
        for (int64_t k = 0; k < k_size; k++)
            sum +=
                (double)a[i / column_count * k_size + k] * b[k * column_count + i % column_count];
        tensor_set(y, i, sum);
    }
    return y;
}
