// An algorithm for contractions. jit/codegen/contraction/algorithms.c has the table of them, from
// which select_algorithms chooses a row for each contraction, and which profiles read.
#pragma once

#include "hlir/graph.h"

struct contraction_descriptor;
struct emitter;
struct fusion_group;

/// The inputs of algorithm selection, besides the contraction.
struct selection_options {
    const struct target *target;
    int term_count; ///< The bf16 terms that an f32 operand needs for the requested precision.
    bool keeps_weight_values; ///< Whether a gather should be able to read the packed weights.
};

struct contraction_algorithm {
    const char *name;      ///< In profiles and dumps. Empty for a direct algorithm.
    const char *pass_name; ///< The pass name that disables it, or NULL.
    bool is_attention; ///< Whether it is for NODE_ATTENTION, and so has no test, cost or weights.

    // Parameters that distinguish table rows with the same functions.
    int winograd_tile; ///< The side of an output tile.
    int term_count;    ///< The number of bf16 terms whose sum is each f32 operand.

    /// The estimated speedup over the earlier rows that selection requires. It allows for costs
    /// that the estimates omit.
    double min_speedup;

    bool (*is_applicable)(const struct contraction_algorithm *algorithm,
                          const struct selection_options *options, const struct node *contraction);
    double (*estimate_cycles)(const struct contraction_algorithm *algorithm,
                              const struct target *target, const struct node *contraction);

    /// Returns the time of its multiplications at peak throughput, relative to the direct
    /// algorithm.
    double (*get_arithmetic_ratio)(const struct contraction_algorithm *algorithm,
                                   const struct target *target);

    /// Returns the first operand as `emit` needs it. May be NULL.
    struct node *(*pad_input)(struct graph *graph, const struct node *contraction);

    /// Returns the second operand, which is known only at run time, as a view of a copy that `emit`
    /// reads. May be NULL.
    struct node *(*pack_operand)(struct graph *graph, const struct node *contraction);

    /// Chooses the register tile, and adds the nodes of the packed weights to `graph`.
    void (*pack_weights)(struct graph *graph, const struct node *contraction,
                         struct contraction_descriptor *descriptor);

    /// For a matrix product, returns the node that `pack_weights` adds, and sets `*index` to that
    /// of the weight for `k` and `column` in it. NULL if the algorithm changes the weights' values.
    struct node *(*locate_weight)(struct graph *graph, const struct node *contraction, dim k,
                                  dim column, struct shape *index);

    /// Emits the kernel of `group`, as the emitter's descriptor describes it.
    void (*emit)(struct emitter *emitter, const struct fusion_group *group);
};
