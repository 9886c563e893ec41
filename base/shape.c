#include "base/shape.h"

#include "base/integer.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static void check_rank(int rank) {
    if (rank < 0 || rank > MAX_RANK)
        fail(KILN_UNSUPPORTED, "rank %d is out of range [0, %d]", rank, MAX_RANK);
}

struct shape shape_from_dims(const dim *dims, int count) {
    check_rank(count);
    struct shape shape = {.rank = count};
    for (int axis = 0; axis < count; axis++)
        shape.dims[axis] = dims[axis];
    return shape;
}

kiln_dims shape_export(const struct shape *shape) {
    kiln_dims dims = {.count = shape->rank};
    memcpy(dims.at, shape->dims, sizeof shape->dims);
    return dims;
}

void shape_append(struct shape *shape, dim size) {
    check_rank(shape->rank + 1);
    shape->dims[shape->rank++] = size;
}

bool shape_equal(const struct shape *a, const struct shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof(dim)) == 0;
}

bool shape_is_constant(const struct shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (!dim_is_constant(shape->dims[axis]))
            return false;
    return true;
}

int shape_get_block(const struct shape *shape) {
    int block = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        block = (int)max_i64(block, dim_get_block(shape->dims[axis]));
    return block;
}

dim shape_get_product(const struct shape *shape, int from, int to) {
    dim product = 1;
    for (int axis = from; axis < to; axis++)
        product = dim_mul(product, shape->dims[axis]);
    return product;
}

dim shape_count_elements(const struct shape *shape) {
    return shape_get_product(shape, 0, shape->rank);
}

struct shape shape_make_identity_index(struct dim_pool *pool, const struct shape *shape) {
    struct shape index = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        index.dims[axis] = dim_make_index_var(pool, axis, shape->dims[axis]);
    return index;
}

dim shape_flatten_index(const struct shape *shape, const struct shape *index) {
    dim offset = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        offset = dim_add(dim_mul(offset, shape->dims[axis]), index->dims[axis]);
    return dim_simplify_div_mod(offset);
}

struct shape shape_unflatten_offset(const struct shape *shape, dim offset) {
    struct shape index = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++) {
        dim quotient = dim_div(offset, shape_get_product(shape, axis + 1, shape->rank));
        bool is_outermost = shape_get_product(shape, 0, axis) == 1 && shape->dims[axis] != 1;
        index.dims[axis] = is_outermost ? quotient : dim_mod(quotient, shape->dims[axis]);
    }
    return index;
}

dim dim_substitute_index(dim value, const struct shape *index) {
    return dim_simplify_div_mod(dim_substitute(value, INDEX_VAR_BIT(index->rank) - 1, index->dims));
}

struct shape shape_substitute_index(const struct shape *values, const struct shape *index) {
    struct shape result = {.rank = values->rank};
    for (int axis = 0; axis < values->rank; axis++)
        result.dims[axis] = dim_substitute_index(values->dims[axis], index);
    return result;
}

index_var_set shape_get_index_vars(const struct shape *index) {
    index_var_set index_vars = 0;
    for (int axis = 0; axis < index->rank; axis++)
        index_vars |= dim_get_index_vars(index->dims[axis]);
    return index_vars;
}

struct shape shape_evaluate(struct bindings *bindings, const struct shape *shape) {
    struct shape result = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        result.dims[axis] = dim_evaluate(bindings, shape->dims[axis]);
    return result;
}

int insert_axis_by_stride(int *axes, int count, int axis, const double *strides) {
    int index = count;
    for (; index > 0 && strides[axes[index - 1]] < strides[axis]; index--)
        axes[index] = axes[index - 1];
    axes[index] = axis;
    return index;
}

const char *dims_format(const dim *dims, int count) {
    struct text text = text_create(get_scratch_arena());
    text_append(&text, "[");
    for (int i = 0; i < count; i++)
        text_append(&text, "%s%s", i ? ", " : "", dim_format(dims[i]));
    text_append(&text, "]");
    return text.chars;
}

const char *shape_format(const struct shape *shape) {
    return dims_format(shape->dims, shape->rank);
}

const char *tensor_type_format(kiln_dtype dtype, const struct shape *shape) {
    return scratch_format("%s%s", kiln_dtype_name(dtype), shape_format(shape));
}

size_t kiln_tensor_bytes(const kiln_tensor *tensor) {
    int64_t bytes = (int64_t)kiln_dtype_size(tensor->dtype);
    if (bytes == 0 || tensor->shape.count < 0 || tensor->shape.count > MAX_RANK)
        return SIZE_MAX;
    for (int axis = 0; axis < tensor->shape.count; axis++) {
        int64_t size = tensor->shape.at[axis];
        if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes))
            return SIZE_MAX;
    }
    return bytes;
}

size_t tensor_validate(const kiln_tensor *tensor) {
    REQUIRE(tensor, "the tensor is NULL");
    REQUIRE(kiln_dtype_name(tensor->dtype), "%d is not an element type", tensor->dtype);
    check_rank(tensor->shape.count);
    size_t bytes = kiln_tensor_bytes(tensor);
    for (int axis = 0; axis < tensor->shape.count; axis++)
        REQUIRE(tensor->shape.at[axis] >= 0,
                "tensor axis %d has size %" PRId64 ", but sizes must be non-negative constants",
                axis, tensor->shape.at[axis]);
    REQUIRE(bytes != SIZE_MAX, "the byte size of a tensor of shape %s overflows 64 bits",
            dims_format(tensor->shape.at, tensor->shape.count));
    return bytes;
}

void check_tensor_byte_limit(int64_t bytes) {
    if (bytes > KILN_MAX_TENSOR_BYTES)
        fail(KILN_UNSUPPORTED, "a tensor of %" PRId64 " bytes is past the limit of %" PRId64, bytes,
             KILN_MAX_TENSOR_BYTES);
}

struct shape shape_keep_axes(struct shape shape, index_var_set axes) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(axes & INDEX_VAR_BIT(axis)))
            shape.dims[axis] = 1;
    return shape;
}
