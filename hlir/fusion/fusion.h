// Internal interface of the fusion pass.
//
// Fusion visits nodes in reverse topological order, so each node's consumer groups and their
// indices are already known. The node is fused into the earliest consumer if rules.c allows, and
// otherwise becomes the root of a new kernel. Kernels run in the order of their roots, so fusion
// cannot create a cycle, and it takes linear time.
#pragma once

#include "hlir/schedule.h"

/// A fusion group under construction.
struct group_builder {
    struct fusion_group group;
    int kernel_root_id;           ///< Kernels run in this order.
    int block;                    ///< The block of its kernel.
    bool is_operand;              ///< Whether it computes an operand of a contraction.
    struct node *epilogue_anchor; ///< The contraction whose epilogue the group is.
    index_var_set split_vars;     ///< The variables whose ranges its concats split.
    int loop_nest_count;          ///< An upper bound on the loop nests after splitting.
    int cost;                     ///< The sum of estimate_node_cost over its nodes.
    int recompute_cost; ///< The cost of the nodes that are computed repeatedly per element.
};

/// One use of a node by a fusion group.
struct use {
    struct use *next;
    struct group_builder *consumer;
    struct shape index;
    double read_count; ///< Estimated number of element reads.
    bool needs_memory; ///< The consumer cannot compute the node inline.
    bool is_partial;   ///< It is in one input of a concat, so only part of the domain reads it.

    /// Whether the consumer only copies the node, as operand `input_index` of its root, to
    /// `index_in_root`.
    bool is_copy;
    int input_index;
    struct shape index_in_root;
};

/// Per-node result of the forward analysis that runs before fusion.
struct producer_info {
    struct node *anchor;    ///< The contraction or reduction ancestor with the highest id, or NULL.
    bool fuses_with_anchor; ///< Whether the node can be computed in the kernel of `anchor`.

    /// Identifies a connected component of same-shape elementwise nodes and their operands.
    int component;

    /// The cost of the costliest elementwise path that ends at the node, excluding nodes that fuse
    /// with an anchor.
    int chain_cost;
};

struct producer_info *analyze_producers(const struct graph *graph, struct arena *arena);

/// Estimates the vector instructions that `node` adds to a fusion group.
int estimate_node_cost(const struct node *node);

/// A producer, `node`, and the use through which it might be fused into a consumer group.
struct fusion_candidate {
    struct graph *graph;
    struct node *node;
    const struct producer_info *producer_info;
    const struct use *use;
    bool is_stored; ///< Whether the group would also have to store it.
};

/// Returns why `candidate` cannot be fused, or NULL if it can. The text may be in the scratch
/// arena.
const char *get_rejection_reason(const struct fusion_candidate *candidate);

/// Updates the consumer's costs and constraints for an accepted `candidate`. Returns the estimated
/// number of evaluations of the node.
double fuse_candidate(const struct fusion_candidate *candidate);

/// Sets the alias target of the scheduled `node`, if one of `uses` only copies it and the layout
/// allows.
void alias_output_buffer(struct schedule *schedule, const struct node *node,
                         const struct use *uses);
