// Compiling and running programs.
//
// An executable holds kernels and packed weights, and any number of threads may share it. A context
// holds one caller's bindings and working memory, and one thread at a time may use it.
#ifndef KILN_RUNTIME_H
#define KILN_RUNTIME_H

#include "kiln/program.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct kiln_executable kiln_executable;
typedef struct kiln_context kiln_context;

/// How exactly f32 values are multiplied by constant weights, in matmul and dense convolution. Each
/// is only a permission: a layer keeps more where less would be no faster. Tensors and sums stay
/// f32. docs/numerics.md has the errors.
typedef enum {
    KILN_PRECISION_DEFAULT, ///< F32, unless the program is a bundle that was made with another.
    KILN_PRECISION_F32,
    KILN_PRECISION_BF16X3, ///< Each factor has 16 significant bits, as a sum of two bf16 terms.
    KILN_PRECISION_BF16,   ///< Each factor has 8.
    /// Matmuls and pointwise convolutions multiply 8-bit integers, which are scaled for each column
    /// of the weights and each row of the other operand. It needs no calibration.
    KILN_PRECISION_INT8,
} kiln_precision;

/// The name of `precision`: "f32", "bf16x3", "bf16" or "int8". NULL for KILN_PRECISION_DEFAULT, and
/// for a value that is not a kiln_precision.
const char *kiln_precision_name(kiln_precision precision);

/// Zeroed options, or NULL, are the defaults.
typedef struct {
    /// The maximum thread count of a run, or of weight packing. If 0, one for each physical
    /// core that the process's affinity and quota allow.
    int threads;

    /// The best instruction set to use: "amx", "avx512bf16", "avx512vnni", "avx512", "avxvnni",
    /// "zen3", "avx2" or "portable". "zen3" is AVX2, tuned for AMD's cores. If NULL, KILN_ISA
    /// decides, or else the processor, but "amx" is used only where named. A bundle takes the best
    /// of its own within that.
    const char *target;

    /// Optimisations to disable, separated by commas. kiln_pass_name lists them. If NULL, none,
    /// or those that a bundle was made without.
    const char *disable;

    /// Called as kernels are compiled, on the thread that is waiting for them.
    void (*progress)(void *state, int done, int total);
    void *progress_state;

    kiln_precision precision;
} kiln_options;

/// Fuses `program` and packs its weights. The first kiln_prepare or kiln_run generates the machine
/// code, or loads it from the cache. Returns NULL on failure.
kiln_executable *kiln_compile(const kiln_program *program, const kiln_options *options);

/// The executable lives on until its last context is destroyed. NULL is allowed.
void kiln_executable_destroy(kiln_executable *executable);

/// Whether the size of the program's output `index` may depend on data, and not only on the inputs'
/// shapes. Leave such an output unbound.
bool kiln_output_depends_on_data(const kiln_executable *executable, int index);

/// Replaces a parameter with a copy of a tensor of its type and shape. The next kiln_prepare or
/// kiln_run repacks, once, the weights that depend on it, and compiles nothing. No context of the
/// executable may be running during this call.
kiln_status kiln_set_parameter(kiln_executable *executable, const char *name,
                               const kiln_tensor *value);

/// Returns NULL on failure. A NULL executable keeps the error of the call that returned it, and so
/// does a NULL context below, so a chain of calls needs only its last one checked.
kiln_context *kiln_context_create(kiln_executable *executable);
void kiln_context_destroy(kiln_context *context);

/// Makes later runs read input `name` from `tensor->data`, which is not copied. The shape gives the
/// program's symbols their values. The data may be NULL if only kiln_prepare and output shapes are
/// needed. After a failure the input is unbound.
kiln_status kiln_bind_input(kiln_context *context, const char *name, const kiln_tensor *tensor);

/// Makes later runs write output `name` to `data`, which has `capacity` bytes and is aligned to the
/// element size. It may overlap inputs, but not other outputs. If `data` is NULL, or after a
/// failure, the output is unbound and the context allocates it. An output whose size depends on
/// data cannot be bound.
///
/// The results never depend on overlaps. If `data` is the address of an input, an elementwise
/// update, a scatter or a slice update of that input runs in place, at the cost of what it writes.
/// An input that would be overwritten while it is still needed is copied first.
kiln_status kiln_bind_output(kiln_context *context, const char *name, void *data, size_t capacity);

/// As kiln_bind_input and kiln_bind_output, for a tensor that is the leading part, along `axis`, of
/// a dense array whose size on that axis is `axis_capacity`. The rest of the array is never read or
/// written. `axis` is from 0 to the rank minus 1. An output that does not fit fails the run.
/// kiln_get_output describes a strided output by its own shape and the array's address.
///
/// This is how a key/value cache grows in place. If an output is a concat that extends an input
/// along an axis of dynamic size, bind both to one array, and bind the input again with each new
/// length: a run then writes only the new elements. Other strided tensors go through a dense copy.
kiln_status kiln_bind_input_strided(kiln_context *context, const char *name,
                                    const kiln_tensor *tensor, int axis, int64_t axis_capacity);
kiln_status kiln_bind_output_strided(kiln_context *context, const char *name, void *data,
                                     size_t capacity, int axis, int64_t axis_capacity);

/// Compiles, and reserves memory for the bound shapes, so that a run has neither to do.
kiln_status kiln_prepare(kiln_context *context);

/// Runs once. While shapes and bindings stay the same, it allocates nothing. After a failure the
/// outputs' contents are unspecified, and so are those of inputs that they overlap, except that:
/// - an error that kiln_prepare would report, or a cancellation before the run, writes nothing;
/// - a scatter checks all of its indices before it writes;
/// - a cache that grows in place keeps the input's elements, so that the run can be repeated.
kiln_status kiln_run(kiln_context *context);

/// Describes output `name` for the bound input shapes, before or after a run; only after one if its
/// size depends on data. The data of an unbound output belongs to the context, and is valid until
/// the next run, which may use it as an input. Get every output that you need before binding an
/// input with another shape, or other axes.
kiln_status kiln_get_output(kiln_context *context, const char *name, kiln_tensor *tensor);

/// Ends the context's run promptly, with KILN_CANCELLED; and every later one until kiln_resume.
/// These two may be called from any thread.
void kiln_cancel(kiln_context *context);
void kiln_resume(kiln_context *context);

// ---- Seeds. Each execution of kiln_random_key draws the next key of a sequence, which does not
// depend on the thread count. With no seed, here or in the instruction, keys are unpredictable.

/// Restarts the sequence that the executable's contexts share. Concurrent runs draw distinct keys
/// from it, in no set order. No context that shares it may be running during this call.
void kiln_executable_set_seed(kiln_executable *executable, uint64_t seed);

/// Gives the context a sequence of its own, or restarts that. It is the same as an executable's
/// with this seed.
void kiln_context_set_seed(kiln_context *context, uint64_t seed);

// ---- A context's memory. It grows to what the largest shape so far has needed, and no further.

/// The bytes that the bound input shapes need, unbound outputs included. For loops, and sizes that
/// depend on data, it counts what earlier runs have needed.
kiln_status kiln_context_bytes(kiln_context *context, size_t *bytes);

/// Makes kiln_prepare and kiln_run fail with KILN_NO_MEMORY, before they allocate, if they would
/// need more than `bytes`. 0 is no limit.
void kiln_context_set_limit(kiln_context *context, size_t bytes);

/// Releases all that the context holds for runs, the data of unbound outputs included.
void kiln_context_trim(kiln_context *context);

#ifdef __cplusplus
}
#endif
#endif
