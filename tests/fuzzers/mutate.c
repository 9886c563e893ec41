#include "tests/fuzzers/fuzzer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t draw_random_below(unsigned *seed, size_t limit) {
    return limit ? (size_t)rand_r(seed) % limit : 0;
}

int64_t get_boundary_integer(size_t choice) {
    static const int64_t large_values[] = {17,
                                           64,
                                           255,
                                           1000,
                                           65536,
                                           1 << 30,
                                           INT32_MAX,
                                           1LL << 31,
                                           1LL << 32,
                                           1LL << 38,
                                           1LL << 40,
                                           1LL << 61,
                                           1LL << 62,
                                           (1LL << 62) + 4096,
                                           INT64_MAX - 1,
                                           INT64_MAX};
    size_t count = sizeof large_values / sizeof *large_values;
    choice %= 4 * count;
    if (choice < 2 * count)
        return (int64_t)choice % 14 - 4;
    return choice < 3 * count ? large_values[choice % count] : -large_values[choice % count] - 1;
}

struct byte_range {
    size_t start, size;
};

/// Replaces the range `old` of `data` with `replacement`, which may point into `data`, if the
/// result fits in `capacity`. Returns the new size.
static size_t replace_range(uint8_t *data, size_t size, size_t capacity, struct byte_range old,
                            const void *replacement, size_t replacement_size) {
    if (size - old.size + replacement_size > capacity)
        return size;
    void *copy = memcpy(malloc(replacement_size + 1), replacement, replacement_size);
    memmove(data + old.start + replacement_size, data + old.start + old.size,
            size - old.start - old.size);
    memcpy(data + old.start, copy, replacement_size);
    free(copy);
    return size - old.size + replacement_size;
}

// ---- JSON

static bool is_char_in(uint8_t c, const char *set) {
    return c && strchr(set, c);
}

/// Returns the first JSON value at or after `offset` that starts with one of `first_chars`.
static struct byte_range find_json_value(const uint8_t *text, size_t size, size_t offset,
                                         const char *first_chars) {
    while (offset < size && !(offset && is_char_in(text[offset - 1], ":,[ ") &&
                              is_char_in(text[offset], first_chars)))
        offset++;
    size_t end = offset;
    bool in_string = false;
    for (int depth = 0; end < size; end++) {
        if (!in_string && !depth && is_char_in(text[end], ",:]}"))
            break;
        in_string ^= text[end] == '"';
        depth += in_string ? 0 : is_char_in(text[end], "[{") - is_char_in(text[end], "]}");
    }
    return (struct byte_range){offset, end - offset};
}

size_t mutate_json(uint8_t *data, size_t size, size_t capacity, unsigned *seed) {
    static const char *const kinds[] = {"-0123456789", "-0123456789", "\"", "[", "{", "tf"};
    const char *kind = kinds[draw_random_below(seed, sizeof kinds / sizeof *kinds)];
    struct byte_range old = find_json_value(data, size, draw_random_below(seed, size), kind);
    struct byte_range other = find_json_value(data, size, draw_random_below(seed, size), kind);
    if (draw_random_below(seed, 8) == 0 && old.size && old.start + old.size < size) {
        // Including its comma, a list item can be deleted or duplicated.
        old.size++;
        return replace_range(data, size, capacity,
                             draw_random_below(seed, 2) ? old : (struct byte_range){old.start},
                             data + old.start, draw_random_below(seed, 2) * old.size);
    }
    if (*kind != '-' || draw_random_below(seed, 4) == 0)
        return replace_range(data, size, capacity, old, data + other.start, other.size);
    char number[32];
    size_t length =
        sprintf(number, "%" PRId64, get_boundary_integer(draw_random_below(seed, RAND_MAX)));
    return replace_range(data, size, capacity, old, number, length);
}

// ---- Protobuf

enum { VARINT, FIXED_64, BYTES, FIXED_32 = 5, MAX_VARINT_BYTES = 10 };

struct field {
    int wire_type;
    struct byte_range record, value; ///< The value of BYTES starts with its length.
    struct byte_range payload;
};

static uint64_t read_varint(const uint8_t *data, size_t size, size_t *offset) {
    uint64_t value = 0;
    for (int i = 0; i < MAX_VARINT_BYTES && (*offset)++ < size; i++) {
        value |= (uint64_t)(data[*offset - 1] & 0x7f) << 7 * i;
        if (data[*offset - 1] < 0x80)
            break;
    }
    return value;
}

static size_t write_varint(uint8_t *data, uint64_t value) {
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        data[length++] = value | 0x80;
    data[length] = value;
    return length + 1;
}

/// Chooses a random field of the message in `data`. Returns false if `data` is not a valid message.
static bool choose_field(const uint8_t *data, size_t size, unsigned *seed, struct field *chosen) {
    size_t offset = 0;
    for (size_t field_count = 1; offset < size; field_count++) {
        size_t start = offset;
        int type = read_varint(data, size, &offset) & 7;
        size_t value_offset = offset;
        uint64_t number = type == VARINT || type == BYTES ? read_varint(data, size, &offset) : 0;
        size_t length = type == BYTES ? number : type == FIXED_64 ? 8 : type == FIXED_32 ? 4 : 0;
        if (data[start] < 8 || (type > BYTES && type != FIXED_32) || offset > size ||
            length > size - offset)
            return false;
        offset += length;
        if (draw_random_below(seed, field_count) == 0)
            *chosen = (struct field){type,
                                     {start, offset - start},
                                     {value_offset, offset - value_offset},
                                     {offset - length, length}};
    }
    return size > 0;
}

/// Mutates bytes that are not a message: a name, packed numbers or a tensor's elements.
static size_t mutate_leaf(uint8_t *data, size_t size, size_t capacity, unsigned *seed) {
    if (size % sizeof(int32_t) || !size || draw_random_below(seed, 4) == 0)
        return LLVMFuzzerMutate(data, size, size + 8 < capacity ? size + 8 : capacity);
    int64_t number = get_boundary_integer(draw_random_below(seed, RAND_MAX));
    size_t width = size % sizeof(int64_t) || draw_random_below(seed, 3) == 0 ? sizeof(int32_t)
                                                                             : sizeof(int64_t);
    memcpy(data + width * draw_random_below(seed, size / width), &number, width);
    return size;
}

static size_t mutate_payload(uint8_t *data, size_t size, size_t capacity, const struct field *field,
                             unsigned *seed) {
    uint8_t *inner = memcpy(malloc(capacity), data + field->payload.start, field->payload.size);
    uint8_t length[MAX_VARINT_BYTES];
    size_t inner_size = mutate_protobuf(inner, field->payload.size, capacity, seed);
    size_t length_size = write_varint(length, inner_size);
    if (size - field->value.size + length_size + inner_size <= capacity) {
        size = replace_range(data, size, capacity, field->value, inner, inner_size);
        size = replace_range(data, size, capacity, (struct byte_range){field->value.start}, length,
                             length_size);
    }
    free(inner);
    return size;
}

size_t mutate_protobuf(uint8_t *data, size_t size, size_t capacity, unsigned *seed) {
    struct field field, other;
    uint8_t number[MAX_VARINT_BYTES];
    if (!choose_field(data, size, seed, &field) || !choose_field(data, size, seed, &other))
        return mutate_leaf(data, size, capacity, seed);
    if (other.record.size > field.record.size && draw_random_below(seed, 2))
        field = other;
    if (draw_random_below(seed, 10) ==
        0) // Deletes `field`, or inserts a copy of `other` before it.
        return replace_range(
            data, size, capacity,
            draw_random_below(seed, 2) ? field.record : (struct byte_range){field.record.start},
            data + other.record.start, draw_random_below(seed, 2) * other.record.size);
    if (field.wire_type == BYTES)
        return mutate_payload(data, size, capacity, &field, seed);
    if (field.wire_type == VARINT)
        return replace_range(
            data, size, capacity, field.value, number,
            write_varint(number, get_boundary_integer(draw_random_below(seed, RAND_MAX))));
    float float_value = (float)get_boundary_integer(draw_random_below(seed, RAND_MAX)) /
                        (float)draw_random_below(seed, 4);
    memcpy(data + field.payload.start, &float_value, sizeof float_value);
    return size;
}

size_t mutate_graph(uint8_t *data, size_t graph_size, size_t size, size_t capacity,
                    unsigned *seed) {
    size_t suffix_size = size - graph_size, graph_capacity = capacity - suffix_size;
    memmove(data + graph_capacity, data + graph_size, suffix_size);
    graph_size = draw_random_below(seed, 8) == 0 || !graph_size
                     ? LLVMFuzzerMutate(data, graph_size, graph_capacity)
                     : (*data == '{' ? mutate_json : mutate_protobuf)(data, graph_size,
                                                                      graph_capacity, seed);
    memmove(data + graph_size, data + graph_capacity, suffix_size);
    return graph_size + suffix_size;
}
