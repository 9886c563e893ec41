// One caller's state for running an instance: its bindings, and the sizes, memory and launches that
// follow from them. Functions here need an error scope unless they return a status.
#pragma once

#include "base/random.h"
#include "kiln/inspect.h"
#include "plan/signature.h"
#include "runtime/buffer_pool.h"
#include "runtime/instance.h"
#include "runtime/launcher.h"
#include "runtime/memory_layout.h"
#include "runtime/row_layout.h"
#include "runtime/tile_pipeline.h"

/// The size along `axis` of the dense array that a tensor is the leading part of.
struct axis_capacity {
    int axis;
    int64_t size;
};

/// An input or an output, as the caller has bound it.
struct io_binding {
    bool is_bound;
    struct shape shape;
    void *data;
    size_t capacity; ///< In bytes. Outputs only.
    bool is_strided; ///< Whether the caller has given `axis_capacity`.
    struct axis_capacity axis_capacity;

    // Set when sizes are evaluated.
    struct row_layout layout; ///< Of `data`.
    /// Whether the kernels cannot address `layout`, and so use a dense copy in `owned_buffer`.
    bool is_staged;

    /// An unbound or staged output's data, or a copy of an input that is staged or overwritten.
    struct growable_buffer owned_buffer;
    /// An output's previous allocation, which the next run may read as an input.
    struct growable_buffer previous_buffer;
    bool is_copied; ///< Whether an input is read from `owned_buffer`.
};

/// How far a context is prepared. Each state includes those before it. Changing a binding moves the
/// context to an earlier state.
enum context_state {
    UNPREPARED,
    SIZES_EVALUATED, ///< Sizes, tilings and offsets are computed from the input shapes.
    MEMORY_RESERVED, ///< The workspace, scratch memory and unbound outputs are allocated.
    ARGUMENTS_BOUND, ///< Each launch has its function and its pointers.
};

/// A context's state for one dispatch, apart from its launch.
struct dispatch_state {
    /// Whether the launch is configured to run alone, for the context's `symbol_values`.
    bool is_configured;
    bool is_skipped;       ///< Whether it would only copy a buffer onto itself.
    int64_t scratch_bytes; ///< Per thread.
    /// With data-dependent sizes: the bindings' `memo_generation` when it was last configured.
    int64_t configured_generation;
};

struct context {
    const struct signature *signature;
    struct instance *instance; ///< NULL until context_set_instance.
    const struct plan *plan;   ///< The instance's.
    struct arena *plan_arena;  ///< Holds the arrays whose sizes depend on the plan.
    enum context_state state;
    struct io_binding *io_bindings; ///< By I/O index.

    struct bindings bindings;
    int64_t *symbol_values; ///< Of the plan's `size_symbols`, when sizes were last evaluated.
    struct memory_layout layout;
    struct launch *launches;                ///< By dispatch.
    struct pipeline_stage *pipeline_stages; ///< By dispatch.
    struct dispatch_state *dispatch_states; ///< By dispatch.
    int max_thread_count;                   ///< The maximum over all launches.
    int64_t scratch_bytes;                  ///< Per thread.
    bool is_code_bound; ///< Whether the launches have the functions and the literals of `instance`.
    bool has_copies;    ///< Whether any input is copied or any output is staged.
    bool is_profiling;
    int64_t profile_start; ///< When a profiled run launched its first kernel, or 0.

    struct growable_buffer workspace, scratch;
    struct buffer_pool pool;
    int64_t memory_limit;
    bool has_results; ///< Whether a run has sized the outputs that depend on data.
    struct launcher launcher;
    struct random_generator generator;
};

// ---- context.c

/// The context lasts as long as `arena`, and so must `signature`.
void context_init(struct context *context, const struct signature *signature, int thread_count,
                  struct arena *arena);

/// Makes `context` run `instance`, which must have the same signature. Keeps the bindings.
void context_set_instance(struct context *context, struct instance *instance);

// ---- io_bindings.c

/// As kiln_bind_input_strided and kiln_bind_output_strided, by I/O index. `axis_capacity` is NULL
/// for a dense tensor.
void context_bind_input(struct context *context, int io_index, const kiln_tensor *tensor,
                        const struct axis_capacity *axis_capacity);
void context_bind_output(struct context *context, int io_index, void *data, size_t capacity,
                         const struct axis_capacity *axis_capacity);

/// Returns whether the tensor `binding->shape` fits in `binding->axis_capacity`, if it is strided.
bool binding_fits_capacity(const struct io_binding *binding);

/// Fails unless binding_fits_capacity holds for `io_index`.
void context_require_capacity(const struct context *context, int io_index);

/// Fails unless `output` can be bound to the caller's memory.
void context_require_bindable(const struct context *context, int output);

/// Whether every input has a shape.
bool context_is_bound(const struct context *context);

/// Returns the output `io_index`. The state must be at least SIZES_EVALUATED.
kiln_tensor context_get_output(const struct context *context, int io_index);

// ---- io_memory.c

/// Sets `layout` and `is_staged` of each binding, and binds the plan's capacity symbols. Buffer
/// sizes must be evaluated.
void context_evaluate_layouts(struct context *context);

/// Checks the outputs' memory, and decides which inputs are copied and which dispatches are
/// skipped.
void context_resolve_overlaps(struct context *context);

/// Returns the size of the memory that the kernels address for `io_index`.
int64_t context_get_io_bytes(const struct context *context, int io_index);

/// Fill the copies of inputs before a run, and write staged outputs to the caller's memory after
/// it.
void context_copy_inputs(const struct context *context);
void context_copy_outputs(const struct context *context);

// ---- prepare.c

/// Prepares `context` until its state is at least `state`.
void context_prepare_to(struct context *context, enum context_state state);

/// As kiln_prepare.
void context_prepare(struct context *context);

/// Evaluates the size arguments of a dispatch and chooses its tiling, unless they are still valid.
void context_configure_launch(struct context *context, int dispatch_index);

/// Fails, naming the instruction, unless the size relation `check` holds.
void context_check_sizes(struct context *context, const struct check *check);

// ---- run.c

/// Runs once, and fills in `profile`, which has an entry for each dispatch, unless it is NULL.
kiln_status context_run(struct context *context, kiln_kernel_profile *profile);

// ---- interpret.c

/// Executes the commands of a context in state ARGUMENTS_BOUND. Adds to `profile` unless it is
/// NULL.
void context_interpret(struct context *context, kiln_kernel_profile *profile);

// ---- dispatch.c

/// Runs one dispatch. The first dispatch of a tile pipeline runs the whole pipeline, and the others
/// do nothing.
kiln_status context_launch(struct context *context, int dispatch_index);

// ---- explain.c

/// As kiln_explain and kiln_explain_dot. Shapes are evaluated if the state is at least
/// SIZES_EVALUATED.
void context_explain(struct text *text, struct context *context);
void context_explain_dot(struct text *text, struct context *context);

// ---- context_memory.c

/// Returns the total size of the workspace, the scratch memory, the pool and the owned I/O buffers.
/// The state must be at least SIZES_EVALUATED.
int64_t context_get_bytes(const struct context *context);

/// Fails if allocating `extra_bytes` more would exceed `memory_limit`.
void context_require_memory(const struct context *context, int64_t extra_bytes);

/// Allocate all the memory that the input shapes determine, or only the threads' scratch memory.
void context_reserve(struct context *context);
void context_reserve_scratch(struct context *context);

/// As kiln_context_set_limit and kiln_context_trim. They need no error scope.
void context_set_limit(struct context *context, size_t bytes);
void context_trim(struct context *context);

/// Returns the current address of `buffer`.
void *context_get_buffer_data(const struct context *context, int buffer);
