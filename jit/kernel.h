// A fusion group as loop IR, with a description of how to launch it.
#pragma once

#include "base/file.h"
#include "base/text.h"
#include "hlir/algorithm.h"
#include "hlir/schedule.h"
#include "jit/ir/format.h"
#include "jit/tiling.h"
#include "target/target.h"

/// One entry of a kernel's argument array.
struct argument {
    enum {
        ARGUMENT_SIZE,
        ARGUMENT_LITERAL,
        ARGUMENT_BUFFER,
        ARGUMENT_FUNCTION,
        ARGUMENT_MICROKERNEL,
        ARGUMENT_CANCELLATION,
        ARGUMENT_RANDOM_GENERATOR
    } kind;
    dim size;
    int64_t literal; ///< Holds one element in its first bytes.
    /// Whose contiguous data to pass: an input, a stored node or a weight.
    struct node *buffer;
    void (*function)(void);
    bool is_rarely_read; ///< For a buffer: only a fallback path reads it.
    bool is_duplicate;   ///< For a buffer: another argument, without this flag, is equal.
    bool is_mutable;     ///< For a size: a launch may overwrite it.
    int microkernel_index;
};

/// Returns whether the buffer `argument` counts in estimates of the kernel's memory traffic.
static inline bool argument_adds_traffic(const struct argument *argument) {
    return !argument->is_rarely_read && !argument->is_duplicate;
}

typedef LIST(struct argument) argument_list;

/// A function that kernels call, and share if their code for it is equal.
struct microkernel {
    const char *name;
    struct bytes code; ///< Loop IR.
};

/// The distinct microkernels of a plan.
struct microkernel_set {
    LIST(struct microkernel) list;
    struct table indices; ///< By code.
};

struct kernel {
    const struct fusion_group *group;
    kernel_function *builtin_function; ///< For a call node, which needs no generated code.
    const struct ir_instruction *code;
    int code_length;
    argument_list arguments;
    LIST(const struct node *) checks; ///< Its index check nodes, indexed by status - 1.
    struct tiling tiling;
    dim scratch_bytes; ///< For each thread. It may depend on the tiling's symbols.
};

/// What a kernel writes at the start of its scratch memory when an index check fails: three vectors
/// of the check's type.
struct index_failure {
    char indices[DATA_ALIGNMENT];
    char sizes[DATA_ALIGNMENT];
    char mask[DATA_ALIGNMENT]; ///< Not zero in the lanes that are out of range.
};

/// Generates the kernel of `group` in the graph's arena, and adds no node to the graph.
/// `descriptor` describes the group's contraction, or is NULL if it has none. The microkernels
/// that the kernel calls are added to `microkernels`.
struct kernel *kernel_generate(const struct schedule *schedule, const struct fusion_group *group,
                               const struct contraction_descriptor *descriptor,
                               const struct target *target, struct microkernel_set *microkernels);

/// Sets the size arguments, once tiling_choose has bound the tile sizes.
void kernel_evaluate_sizes(const struct kernel *kernel, struct bindings *bindings,
                           int64_t *arguments);

/// The kernel's loop IR, as the cache and the compiler take it.
static inline struct bytes kernel_get_code(const struct kernel *kernel) {
    return (struct bytes){kernel->code, kernel->code_length * sizeof *kernel->code};
}

void kernel_print(struct text *text, const struct kernel *kernel);
