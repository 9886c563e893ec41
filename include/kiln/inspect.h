// Inspects what the compiler did. Returned text is released with kiln_free, and is NULL on failure.
#ifndef KILN_INSPECT_H
#define KILN_INSPECT_H

#include "kiln/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *target; ///< A string constant.
    int threads;
    /// Launches in a run, counting those in a loop once. Equal layers share their code.
    int kernels;
    int compiled; ///< The kernels and microkernels compiled so far, which no cache had.
    size_t weight_bytes;
} kiln_executable_info;

kiln_executable_info kiln_executable_describe(const kiln_executable *executable);

/// The name of pass `index`, or NULL past the last. Pass 0, which copies the program's primitives,
/// cannot be disabled.
const char *kiln_pass_name(int index);

/// The name of target `index`, in order of increasing features, or NULL past the last.
const char *kiln_target_name(int index);

/// One stage of compilation as text: "program", a pass's name, "loops" or "asm".
char *kiln_dump(const kiln_program *program, const kiln_options *options, const char *stage);

/// Each kernel's instructions and why fusion stopped there. If all inputs are bound, memory too.
char *kiln_explain(kiln_context *context);

/// The dataflow graph of the kernels, in Graphviz's DOT format.
char *kiln_explain_dot(kiln_context *context);

typedef struct {
    const char *ops;    ///< The ops that are fused in the kernel. The executable owns the text.
    const char *method; ///< The contraction's algorithm, such as "winograd 4"; or "".
    /// The index of the first kernel of its tile pipeline (kernels that run together, one row tile
    /// at a time), or else its own index. A pipeline's time is divided among its kernels, which are
    /// reported as if they had run in sequence.
    int chain;
    double start; ///< In seconds after the first kernel's.
    double seconds;
    double operations;   ///< Multiplications and additions in its contraction, by definition.
    double arithmetic;   ///< The f32 vector operations that cost as much as its method's products.
    double bytes;        ///< The bytes of tensors that it reads and writes.
    double weight_bytes; ///< The part of `bytes` that is weights.
} kiln_kernel_profile;

/// Runs once, and fills in an entry of `kernels` for each kernel, summed over loop iterations.
/// `count` must be at least the kernel count, which kiln_executable_describe gives once the context
/// is prepared.
kiln_status kiln_run_profiled(kiln_context *context, kiln_kernel_profile *kernels, int count);

#ifdef __cplusplus
}
#endif
#endif
