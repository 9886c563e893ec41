#include "runtime/row_layout.h"

#include "base/dtype.h"

#include <string.h>

struct row_layout make_row_layout(kiln_dtype dtype, const struct shape *shape, int axis,
                                  int64_t axis_capacity) {
    if (shape_count_elements(shape) == 0)
        return make_dense_layout(0);
    int64_t index_bytes =
        dim_mul(shape_get_product(shape, axis + 1, shape->rank), dtype_get_size(dtype));
    struct row_layout layout = {shape_get_product(shape, 0, axis),
                                dim_mul(shape->dims[axis], index_bytes),
                                dim_mul(axis_capacity, index_bytes)};
    check_tensor_byte_limit(dim_mul(layout.row_count, layout.stride));
    bool is_dense = layout.row_count == 1 || layout.row_bytes == layout.stride;
    return is_dense ? make_dense_layout(layout.row_count * layout.row_bytes) : layout;
}

void copy_rows(struct row_layout layout, void *destination, int64_t destination_stride,
               const void *source, int64_t source_stride) {
    for (int64_t row = 0; row < layout.row_count; row++)
        memcpy((char *)destination + row * destination_stride,
               (const char *)source + row * source_stride, layout.row_bytes);
}
