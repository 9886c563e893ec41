#include "cli/npy.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = 6, MAX_HEADER = 1 << 16, ALIGNMENT = 64 };

/// NumPy has no bf16. The ml_dtypes package saves one as two raw bytes.
static const char *const dtype_codes[] = {
    [KILN_BOOL] = "b1", [KILN_I8] = "i1",  [KILN_U8] = "u1",   [KILN_I16] = "i2", [KILN_I32] = "i4",
    [KILN_I64] = "i8",  [KILN_F16] = "f2", [KILN_BF16] = "V2", [KILN_F32] = "f4", [KILN_F64] = "f8",
};

struct header {
    kiln_tensor tensor;
    bool big_endian, fortran_order;
};

/// The result lasts until the thread's next call.
__attribute__((format(printf, 1, 2))) static const char *format_error(const char *format, ...) {
    static _Thread_local char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return message;
}

/// Returns the length of the printable ASCII prefix of `text`, up to any character in `delimiters`.
static int count_printable(const char *text, const char *delimiters) {
    enum { MAX_LENGTH = 60 };
    int length = 0;
    while (length < MAX_LENGTH && text[length] >= ' ' && text[length] <= '~' &&
           !strchr(delimiters, text[length]))
        length++;
    return length;
}

/// Returns the start of the value of `key` in `header`, a Python dictionary; or "" if it is absent.
static const char *find_header_value(const char *header, const char *key) {
    const char *found = strstr(header, key), *colon = found ? strchr(found, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static const char *parse_dtype(const char *text, struct header *header) {
    for (kiln_dtype dtype = 0; strlen(text) > 4 && kiln_dtype_name(dtype); dtype++) {
        if (strncmp(text + 2, dtype_codes[dtype], 2) == 0 && text[4] == text[0]) {
            header->tensor.dtype = dtype;
            header->big_endian = text[1] == '>';
            return NULL;
        }
    }
    return format_error("its dtype is not one of bool, int8, uint8, int16, int32, int64, float16, "
                        "float32 and float64: descr is %.*s",
                        count_printable(text, ",}"), text);
}

static const char *parse_shape(const char *text, kiln_dims *shape) {
    const char *tuple = text;
    int tuple_length = count_printable(tuple, ")}");
    tuple_length += tuple[tuple_length] == ')';
    if (*text++ != '(')
        return "its header has no shape";
    while (*(text += strspn(text, " ,L")) != ')') {
        if (*text < '0' || *text > '9')
            return format_error("its header's shape is malformed: %.*s", tuple_length, tuple);
        if (shape->count == KILN_MAX_RANK)
            return format_error("its rank is above the limit of %d: shape is %.*s", KILN_MAX_RANK,
                                tuple_length, tuple);
        char *end = NULL;
        shape->at[shape->count++] = strtoll(text, &end, 10);
        text = end;
    }
    return NULL;
}

static const char *describe_bad_magic(const char *start, size_t count) {
    if (memcmp(start, MAGIC, count < MAGIC_BYTES ? count : MAGIC_BYTES) == 0)
        return count ? "it is truncated" : "it is empty";
    if (memcmp(start, "version ", strlen("version ")) == 0)
        return "it is a Git LFS pointer, not the file itself: run `git lfs pull`";
    if (memcmp(start, "PK", strlen("PK")) == 0)
        return "it is an archive, such as .npz: write each array with numpy.save";
    return "it is not a .npy file; numpy.save writes one";
}

static const char *read_header(FILE *file, struct header *header) {
    char start[MAGIC_BYTES + 2] = "";
    size_t count = fread(start, 1, sizeof start, file);
    if (count < sizeof start || memcmp(start, MAGIC, MAGIC_BYTES) != 0)
        return ferror(file) ? strerror(errno) : describe_bad_magic(start, count);
    uint32_t length = 0;
    char text[MAX_HEADER + 1] = "";
    if (fread(&length, start[MAGIC_BYTES] == 1 ? 2 : 4, 1, file) != 1 || length > MAX_HEADER ||
        fread(text, 1, length, file) != length)
        return "its header is truncated or too long";
    header->fortran_order = *find_header_value(text, "fortran_order") == 'T';
    const char *error = parse_dtype(find_header_value(text, "descr"), header);
    return error ? error : parse_shape(find_header_value(text, "shape"), &header->tensor.shape);
}

static void swap_bytes(char *data, size_t bytes, size_t element_size) {
    for (char *element = data; element < data + bytes; element += element_size) {
        for (size_t low = 0, high = element_size - 1; low < high; low++, high--) {
            char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

static void copy_to_row_major(char *target, const char *source, size_t bytes, size_t element_size,
                              kiln_dims shape) {
    for (size_t i = 0; i < bytes / element_size; i++) {
        size_t target_index = 0, remaining_index = i;
        for (int axis = 0; axis < shape.count; axis++) {
            target_index = target_index * shape.at[axis] + remaining_index % shape.at[axis];
            remaining_index /= shape.at[axis];
        }
        memcpy(target + target_index * element_size, source + i * element_size, element_size);
    }
}

static char *allocate_aligned(size_t bytes) {
    return aligned_alloc(ALIGNMENT, bytes / ALIGNMENT * ALIGNMENT + ALIGNMENT);
}

static const char *describe_truncation(size_t expected_bytes) {
    return format_error("it is truncated: its shape needs %zu bytes of data", expected_bytes);
}

const char *npy_read(FILE *file, kiln_tensor *tensor) {

    struct header header = {0};
    const char *error = read_header(file, &header);
    if (error)
        return error;
    size_t bytes = kiln_tensor_bytes(&header.tensor),
           element_size = kiln_dtype_size(header.tensor.dtype);
    struct stat status;
    if (bytes == SIZE_MAX)
        return "it is truncated: the size of its shape overflows";
    if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
        bytes > (size_t)status.st_size)
        return describe_truncation(bytes);

    char *data = allocate_aligned(bytes),
         *row_major = header.fortran_order ? allocate_aligned(bytes) : data;
    if (!data || !row_major)
        error = format_error("out of memory: could not allocate %zu bytes", bytes);
    else if (fread(data, 1, bytes, file) != bytes)
        error = describe_truncation(bytes);
    if (!error && header.big_endian)
        swap_bytes(data, bytes, element_size);
    if (!error && header.fortran_order)
        copy_to_row_major(row_major, data, bytes, element_size, header.tensor.shape);
    if (header.fortran_order)
        free(data);
    if (error)
        free(row_major);
    else
        *tensor = (kiln_tensor){header.tensor.dtype, header.tensor.shape, row_major};
    return error;
}

static void write_header(FILE *file, kiln_dtype dtype, kiln_dims shape) {
    char text[512];
    int length = sprintf(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         kiln_dtype_size(dtype) == 1 ? '|' : '<', dtype_codes[dtype]);
    for (int axis = 0; axis < shape.count; axis++)
        length += sprintf(text + length, "%" PRId64 ", ", shape.at[axis]);
    length += sprintf(text + length, "), }");
    int prefix_length = MAGIC_BYTES + 4,
        padded_length =
            (prefix_length + length) / ALIGNMENT * ALIGNMENT + ALIGNMENT - prefix_length;
    fprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, padded_length % 256, padded_length / 256,
            padded_length - 1, text);
}

bool npy_write(FILE *file, const kiln_tensor *tensor) {
    size_t bytes = kiln_tensor_bytes(tensor);
    bool widens_to_f32 = tensor->dtype == KILN_BF16;
    write_header(file, widens_to_f32 ? KILN_F32 : tensor->dtype, tensor->shape);
    for (size_t i = 0; widens_to_f32 && i < bytes / 2; i++)
        fwrite(&(uint32_t){(uint32_t)((const uint16_t *)tensor->data)[i] << 16}, 4, 1, file);
    if (!widens_to_f32 && bytes)
        fwrite(tensor->data, 1, bytes, file);
    return !ferror(file);
}
