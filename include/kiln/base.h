// Errors, element types, sizes and tensors: what every other part of the API uses.
#ifndef KILN_BASE_H
#define KILN_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The library's version, such as "0.1.0".
const char *kiln_version(void);

// ---- Errors

/// What a call that can fail returns. One that returns a pointer gives NULL instead.
typedef enum {
    KILN_OK,
    KILN_INVALID,     ///< An argument, a program or a file is invalid.
    KILN_UNSUPPORTED, ///< Valid, but not implemented or above one of Kiln's limits.
    KILN_NO_MEMORY,
    KILN_IO,       ///< A file could not be read or written.
    KILN_COMPILER, ///< The compiler process could not be started, or failed.
    KILN_CANCELLED,
} kiln_status;

/// The cause of this thread's latest failure. The text lasts until the thread's next failure.
const char *kiln_last_error(void);

/// The status of this thread's latest failure.
kiln_status kiln_last_status(void);

/// Returns a copy of `name` that is safe to display or log. Control characters, and bytes that are
/// not UTF-8, become JSON's \uXXXX. Kiln's own messages are already escaped. Release it with
/// kiln_free. Returns NULL on failure.
char *kiln_printable(const char *name);

/// Lets the host abort long calls, as on Ctrl-C. While a call loads, compiles, waits or runs, it
/// calls `is_interrupted` on its own thread about every 50 ms; a shorter call never does. If that
/// returns true, the call fails with KILN_CANCELLED and can be made again. `is_interrupted` must
/// not use the objects of the call. NULL removes the check. Set it while no other call is in
/// progress.
void kiln_set_interrupt_check(bool (*is_interrupted)(void *state), void *state);

// ---- Memory

/// The source of all of the library's memory. Both functions may be called from any thread.
typedef struct {
    /// Returns `size` bytes aligned to `alignment`, a power of two, or NULL.
    void *(*allocate)(void *state, size_t size, size_t alignment);
    void (*release)(void *state, void *memory);
    void *state;
} kiln_allocator;

/// Replaces the allocator; NULL restores the default. Call it while no Kiln object exists.
void kiln_set_allocator(const kiln_allocator *allocator);

/// Releases text that the library returned as `char *`. NULL is allowed.
void kiln_free(void *memory);

// ---- Element types

/// A bool is one byte, 0 or 1. F16 and BF16 are storage types: cast them before any arithmetic.
typedef enum {
    KILN_BOOL,
    KILN_I8,
    KILN_U8,
    KILN_I16,
    KILN_I32,
    KILN_I64,
    KILN_F16,
    KILN_BF16,
    KILN_F32,
    KILN_F64,
} kiln_dtype;

/// The type's name, such as "f32", or NULL if `dtype` is not a type.
const char *kiln_dtype_name(kiln_dtype dtype);

/// The bytes in one element, or 0 if `dtype` is not a type.
size_t kiln_dtype_size(kiln_dtype dtype);

// ---- Sizes

enum { KILN_MAX_RANK = 8, KILN_MAX_DIMS = 2 * KILN_MAX_RANK };

/// The maximum size of one value of a program: 1 TiB.
#define KILN_MAX_TENSOR_BYTES ((int64_t)1 << 40)

/// A size, bound or padding: a plain integer, or a handle from kiln_symbol or kiln_dim_*.
///
/// A handle belongs to one program, and C's arithmetic does not apply to it. The builder rejects
/// what such arithmetic gives: an integer above 2^41 in magnitude that is not round. A round one
/// is within 2^20 of k * 2^j or k * 10^j for some k up to 1000, as INT64_MAX and INT64_MIN are.
/// kiln_dim_from_integer passes any other. A small result, as of `n % 2` or `(int)n`, cannot be
/// detected.
typedef int64_t kiln_dim;

/// Whether `dim` is a plain integer.
bool kiln_dim_is_constant(kiln_dim dim);

/// A short list, passed by value: a shape, axes, strides or paddings.
typedef struct {
    int count;
    kiln_dim at[KILN_MAX_DIMS];
} kiln_dims;

/// KILN_DIMS(1, 2) is a list of two; KILN_NO_DIMS is the empty list.
#ifdef __cplusplus
extern "C++" template <typename... Sizes> constexpr kiln_dims kiln_list(Sizes... sizes) {
    return {sizeof...(sizes), {static_cast<kiln_dim>(sizes)...}};
}
#define KILN_DIMS(...) kiln_list(__VA_ARGS__)
#define KILN_NO_DIMS kiln_list()
#else
#define KILN_DIMS(...)                                                                             \
    ((kiln_dims){(int)(sizeof((kiln_dim[]){__VA_ARGS__}) / sizeof(kiln_dim)), {__VA_ARGS__}})
#define KILN_NO_DIMS ((kiln_dims){0, {0}})
#endif

/// The same lists, for where they are shapes.
#define KILN_SHAPE(...) KILN_DIMS(__VA_ARGS__)
#define KILN_SCALAR KILN_NO_DIMS

// ---- Tensors

/// Describes dense, row-major elements that it does not own. Every size is a plain integer.
typedef struct {
    kiln_dtype dtype;
    kiln_dims shape;
    const void *data; ///< Aligned to the element's size. May be NULL when there are no elements.
} kiln_tensor;

/// The size of the elements of `tensor` in bytes, or SIZE_MAX if its type or shape is invalid.
size_t kiln_tensor_bytes(const kiln_tensor *tensor);

#ifdef __cplusplus
}
#endif
#endif
