// The execution plan: buffers, kernel dispatches, and a command list with branches.
#pragma once

#include "hlir/access_region.h"
#include "jit/kernel.h"
#include "plan/instructions.h"
#include "plan/traffic.h"

enum { NO_BUFFER = -1 };

/// A tensor that kernels read or write. It is dense unless its node's schedule has a capacity.
struct buffer {
    enum buffer_kind {
        BUFFER_INPUT,
        BUFFER_OUTPUT,
        BUFFER_WEIGHT,
        BUFFER_TEMPORARY, ///< Has a fixed offset in the context's workspace.
        /// Allocated during a run, because of its size or for an ownership transfer.
        BUFFER_POOLED,
        /// An intermediate of an update in place, stored in the memory of buffer `output`.
        BUFFER_IN_OUTPUT,
    } kind;
    struct node *node;
    dim bytes;
    int first_use, last_use; ///< Command indices.
    int next_dead_buffer;    ///< The next buffer with the same `last_use`, or NO_BUFFER.
    int writer_count;        ///< The number of generated kernels that store to it.
    /// A buffer of the same size that this one's producer may overwrite, or NO_BUFFER.
    int in_place_source;
    int output; ///< For BUFFER_IN_OUTPUT.
    bool has_data_dependent_size;
};

/// Whether the size or the address of `buffer` is known only during a run.
static inline bool buffer_is_dynamically_allocated(const struct buffer *buffer) {
    return buffer->kind == BUFFER_POOLED || buffer->has_data_dependent_size;
}

enum { MAX_PIPELINE_STAGES = 12, MAX_STAGE_ARGUMENTS = 512 };

/// A buffer that a dispatch reads, and that one of the previous MAX_PIPELINE_STAGES - 1 dispatches
/// writes.
struct dependency {
    int producer_index, buffer;
    /// The innermost axis along which producer and consumer can share row tiles, or -1.
    int max_axis;
    struct access_region region;
};

struct store_region {
    int buffer;
    int exact_axis_count; ///< As in `struct access_region`.
};

/// A kernel argument that is the address of a buffer.
struct buffer_argument {
    int index, buffer;
    bool adds_traffic; ///< As argument_adds_traffic.
};

/// A kernel argument that is a size.
struct size_argument {
    int index;
    dim size;
};

/// One invocation of a kernel.
struct dispatch {
    struct kernel *kernel;
    int *buffers;                                  ///< By argument: its buffer index, or NO_BUFFER.
    LIST(struct buffer_argument) buffer_arguments; ///< The same, without the other arguments.
    access_counts accesses;
    const char *ops;
    /// Whether sizes, and buffer addresses, must be recomputed before each launch.
    bool has_data_dependent_sizes, has_dynamic_buffers;
    uint64_t symbol_mask; ///< The size symbols that its launch depends on: see size_symbols.h.
    /// The first dispatch whose launch equals this one's, apart from `distinct_sizes` and buffers.
    int template_index;
    LIST(struct size_argument) distinct_sizes;

    // For tile pipelines: see runtime/tile_pipeline.h.
    int command_index;
    /// The number of leading axes of the root along which a launch can be tiled.
    int tileable_axis_count;
    LIST(struct dependency) dependencies;
    LIST(struct store_region) stores;
};

bool dispatch_uses_buffer(const struct dispatch *dispatch, int buffer);
bool dispatch_writes_buffer(const struct dispatch *dispatch, int buffer);

struct command {
    enum command_kind {
        /// Runs dispatch `target_index`. If `transfers_ownership` is set, buffer `destination`
        /// reuses the memory of buffer `source`, and the kernel updates it in place.
        COMMAND_DISPATCH,
        /// Gives `destination` the contents and the dynamic axis sizes of `source`.
        COMMAND_MOVE,
        /// Jumps to command `target_index` if the bool in `source` is false.
        COMMAND_BRANCH_IF_FALSE,
        COMMAND_JUMP,      ///< Jumps to command `target_index`.
        COMMAND_JOIN,      ///< The merge point of an `if` or a `while`. Does nothing.
        COMMAND_BIND_SIZE, ///< Binds the symbol of `node` to an element of `source`.
        COMMAND_CHECK,     ///< Fails unless the size relation of `node` holds.
    } kind;
    int target_index;        ///< A dispatch index or a command index, depending on `kind`.
    int source, destination; ///< Buffer indices.
    /// Whether `source` is dead after this command, so that `destination` gets its memory.
    bool transfers_ownership;
    int branch_index; ///< For COMMAND_JUMP: the conditional branch of its `if` or `while`.
    const struct node *node;
    /// The head of the list of buffers whose last use is this command, or NO_BUFFER.
    int first_dead_buffer;
};

/// An input that needs no copy if the caller binds an output to the same address.
struct in_place_update {
    int input, output;  ///< Buffer indices.
    int dispatch_index; ///< The first dispatch that writes the output's memory.
    /// Whether that dispatch only copies the input, so that it can be skipped in place.
    bool is_copy;
};

/// Everything about a run that depends only on the program, the options and the target. It holds
/// no machine code and no weights, and never changes once it is created.
struct plan {
    const struct target *target;
    const struct schedule *schedule;
    const struct graph *graph;
    const struct instruction_names *instructions;

    /// The inputs and outputs by I/O index, followed by the other buffers.
    LIST(struct buffer) buffers;
    LIST(struct dispatch) dispatches;
    struct microkernel_set microkernels;
    LIST(struct command) commands;
    LIST(struct in_place_update) in_place_updates;
    LIST(dim) size_symbols; ///< The symbols that bindings give values: input sizes and capacities.
    /// Whether every command is a dispatch, so that there is no control flow.
    bool is_straight_line;
};

/// Generates the kernels of `schedule`, and returns their plan in the arena of its graph, to which
/// it adds the nodes of packed weights. The plan keeps `schedule` and `instructions`.
const struct plan *plan_create(const struct schedule *schedule, const struct target *target,
                               const struct instruction_names *instructions);

/// A plan's functions are the kernel of each dispatch, followed by its microkernels.
static inline int plan_count_functions(const struct plan *plan) {
    return plan->dispatches.count + plan->microkernels.list.count;
}

static inline int plan_get_io_count(const struct plan *plan) {
    return plan->graph->inputs.count + plan->graph->outputs.count;
}
