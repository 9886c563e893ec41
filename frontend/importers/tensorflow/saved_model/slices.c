#include "frontend/importers/tensorflow/saved_model/slices.h"

#include "base/integer.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { WHOLE_AXIS = -1, MAX_ENCODED_INTEGER_BYTES = 8 };

struct tensor_slice make_whole_slice(kiln_dims shape) {
    return (struct tensor_slice){{shape.count}, shape};
}

/// Restricts `axis`, which must still be whole.
static void restrict_axis(struct tensor_slice *slice, const char *key, int axis, int64_t start,
                          int64_t length) {
    int64_t size = slice->shape.at[axis];
    length = length == WHOLE_AXIS ? size : length;
    REQUIRE(start >= 0 && length >= 0 && length <= size - start,
            "a slice of %s has start %" PRId64 " and length %" PRId64
            " on axis %d, whose size in the checkpoint is %" PRId64,
            quote_name(key), start, length, axis, size);
    slice->start.at[axis] = start;
    slice->shape.at[axis] = length;
}

struct tensor_slice parse_slice_spec(const char *spec, const char *key, kiln_dims shape) {
    struct tensor_slice slice = make_whole_slice(shape);
    if (!*spec)
        return slice;
    char *rest = scratch_format("%s", spec);
    bool matches = true;
    for (int axis = 0; axis < shape.count; axis++)
        matches &= strtoll(rest, &rest, 10) == shape.at[axis];
    for (int axis = 0; matches && axis < shape.count; axis++) {
        matches = *rest == (axis ? ':' : ' ');
        if (matches && rest[1] == '-') {
            rest += 2;
        } else if (matches) {
            int64_t start = strtoll(rest + 1, &rest, 10);
            restrict_axis(&slice, key, axis, start, strtoll(rest + (*rest == ','), &rest, 10));
        }
    }
    REQUIRE(matches && !*rest,
            "the slice %s does not match the shape of %s in the checkpoint, which may be another "
            "model's",
            quote_name(spec), quote_name(key));
    return slice;
}

struct tensor_slice convert_stored_slice(const Tf__Slice *stored, const char *key,
                                         kiln_dims shape) {
    REQUIRE(stored->n_extents == (size_t)shape.count,
            "the checkpoint has a slice of rank %zu for %s, which has rank %d", stored->n_extents,
            quote_name(key), shape.count);
    struct tensor_slice slice = make_whole_slice(shape);
    for (int axis = 0; axis < shape.count; axis++)
        restrict_axis(&slice, key, axis, stored->extents[axis]->start,
                      stored->extents[axis]->length);
    return slice;
}

// ---- Keys, in an encoding that preserves the order of the encoded values

/// Writes `value` big-endian, with one leading bit inverted for each byte. Returns the end.
static uint8_t *encode_integer(uint8_t *bytes, int64_t value) {
    int size = 1;
    while (size < MAX_ENCODED_INTEGER_BYTES && value >= INT64_C(1) << (7 * size - 1))
        size++;
    uint64_t encoded = (uint64_t)value ^ ((UINT64_C(1) << size) - 1) << 7 * size;
    while (size--)
        *bytes++ = (uint8_t)(encoded >> 8 * size);
    return bytes;
}

struct bytes encode_slice_key(const Tf__Slice *stored, const char *key) {
    enum { FIXED_BYTES = 5 + 2 * KILN_MAX_RANK * MAX_ENCODED_INTEGER_BYTES };
    uint8_t *start = arena_allocate(get_scratch_arena(), FIXED_BYTES + strlen(key), 1);
    // A zero, the key, its terminator 0 1, and the rank preceded by its size in bytes.
    uint8_t *end = (uint8_t *)stpcpy((char *)start + 1, key) + 1;
    *end++ = 1;
    *end++ = stored->n_extents > 0;
    if (stored->n_extents)
        *end++ = (uint8_t)stored->n_extents;
    for (size_t axis = 0; axis < stored->n_extents; axis++)
        end = encode_integer(encode_integer(end, stored->extents[axis]->start),
                             stored->extents[axis]->length);
    return (struct bytes){start, end - start};
}

// ---- Copying

bool are_slices_equal(const struct tensor_slice *a, const struct tensor_slice *b) {
    for (int axis = 0; axis < a->shape.count; axis++)
        if (a->start.at[axis] != b->start.at[axis] || a->shape.at[axis] != b->shape.at[axis])
            return false;
    return true;
}

struct tensor_slice intersect_slices(const struct tensor_slice *a, const struct tensor_slice *b) {
    struct tensor_slice common = *a;
    for (int axis = 0; axis < a->shape.count; axis++) {
        int64_t end =
            min_i64(a->start.at[axis] + a->shape.at[axis], b->start.at[axis] + b->shape.at[axis]);
        common.start.at[axis] = max_i64(a->start.at[axis], b->start.at[axis]);
        common.shape.at[axis] = max_i64(end - common.start.at[axis], 0);
    }
    return common;
}

/// Returns the offset, in elements of a buffer that holds `outer`, of element `index` of `inner`.
static int64_t get_element_offset(const struct tensor_slice *outer,
                                  const struct tensor_slice *inner, int64_t index) {
    int64_t offset = 0, stride = 1;
    for (int axis = outer->shape.count - 1; axis >= 0; axis--) {
        offset += stride *
                  (inner->start.at[axis] - outer->start.at[axis] + index % inner->shape.at[axis]);
        index /= inner->shape.at[axis];
        stride *= outer->shape.at[axis];
    }
    return offset;
}

void copy_slice_intersection(void *destination, const struct tensor_slice *destination_slice,
                             const void *source, const struct tensor_slice *source_slice,
                             size_t element_size) {
    struct tensor_slice common = intersect_slices(destination_slice, source_slice);
    int64_t element_count = (int64_t)kiln_tensor_bytes(&(kiln_tensor){KILN_U8, common.shape});
    int64_t row_size = common.shape.count ? common.shape.at[common.shape.count - 1] : 1;
    for (int64_t i = 0; i < element_count; i += row_size)
        memcpy((char *)destination +
                   get_element_offset(destination_slice, &common, i) * element_size,
               (const char *)source + get_element_offset(source_slice, &common, i) * element_size,
               row_size * element_size);
}
