// Compiles and plans each program that a fuzzer generates.
#include "tests/fuzzers/fuzzer.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_ALLOCATION_BYTES = 64 << 20 };

/// A small valid file can request a large tensor. Here that fails, as it would under a memory
/// limit.
static void *allocate_limited(void *state, size_t size, size_t alignment) {
    (void)state;
    return size <= MAX_ALLOCATION_BYTES ? memalign(alignment, size) : NULL;
}

static void free_memory(void *state, void *memory) {
    (void)state;
    free(memory);
}

__attribute__((constructor)) static void limit_memory(void) {
    kiln_set_allocator(&(kiln_allocator){allocate_limited, free_memory});
}

/// Aborts if the last error is a compiler failure, or its message is empty or has control
/// characters.
static void check_last_error(const kiln_program *program) {
    const char *message = kiln_last_error();
    bool is_valid = kiln_last_status() != KILN_COMPILER && *message;
    for (const unsigned char *c = (const unsigned char *)message; *c; c++)
        is_valid &= *c >= ' ' || *c == '\n';
    if (!is_valid) {
        fprintf(
            stderr,
            "status %d is KILN_COMPILER, or the message is empty or has control characters: %s\n",
            (int)kiln_last_status(), message);
        fputs(program ? kiln_program_print(program) : "", stderr);
        abort();
    }
}

static void bind_shapes(const kiln_program *program, kiln_context *context, int64_t dynamic_size) {
    for (int i = 0; i < kiln_input_count(program); i++) {
        kiln_port port = kiln_input_at(program, i);
        kiln_tensor tensor = {kiln_var_dtype(program, port.value),
                              kiln_var_shape(program, port.value)};
        for (int axis = 0; axis < tensor.shape.count; axis++)
            if (!kiln_dim_is_constant(tensor.shape.at[axis]))
                tensor.shape.at[axis] = dynamic_size;
        if (kiln_bind_input(context, port.name, &tensor) != KILN_OK)
            check_last_error(program);
    }
}

void plan_and_destroy(kiln_program *program) {
    static const char *const targets[] = {NULL, "avx2", "portable"};
    static const int64_t dynamic_sizes[] = {0, 1, 32, 1 << 20};
    kiln_options options = {1, targets[kiln_program_size(program) % 3]};
    kiln_executable *executable = kiln_compile(program, &options);
    kiln_context *context = kiln_context_create(executable);
    if (!context)
        check_last_error(program);
    for (size_t i = 0; context && i < sizeof dynamic_sizes / sizeof *dynamic_sizes; i++) {
        bind_shapes(program, context, dynamic_sizes[i]);
        if (kiln_context_bytes(context, &(size_t){0}) != KILN_OK)
            check_last_error(program);
    }
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    kiln_free(kiln_program_print(program));
    kiln_program_destroy(program);
}
