// The result of fusion: the kernel that computes each node, and the buffer of each stored value.
//
// A kernel computes a fusion group: a loop nest over the shape of the group's root, in which each
// node is computed at one index. Views belong to no group; they are folded into their consumers'
// indices. A group may contain one contraction, whose operands are then groups of the same kernel,
// computed one tile at a time.
#pragma once

#include "hlir/graph.h"

struct fusion_group {
    struct node *root;
    LIST(struct node *) nodes; ///< Consumers before producers.
    struct node *contraction;  ///< Or an attention node.
    /// One for each operand of the contraction. An empty group only loads its root.
    struct fusion_group **operand_groups;

    /// If the group has reductions, `row_vars` are the index variables that are fixed during each.
    /// One value of those variables is a row.
    bool has_reduction;
    index_var_set row_vars;
};

/// The scheduling decisions for one node.
struct node_schedule {
    struct fusion_group *group;  ///< NULL for a view, an input or a weight.
    struct shape index;          ///< As a function of the group's index variables.
    struct shape reduction_vars; ///< For a reduction: the variables that it iterates over.
    bool is_stored;

    const char *rejection_reason; ///< For a root: why it is not fused into its consumer.

    /// Copy elision: a stored value may be written directly into the buffer of `alias_target`, the
    /// concat or view that would copy it as operand `input_index`.
    struct node *alias_target;
    int input_index;
    struct shape index_in_target;

    /// For an append and the input that it extends (hlir/append.h): a symbol for the number of
    /// indices that the buffer has room for along `capacity_axis`. 0 if the buffer is dense.
    dim capacity;
    int capacity_axis;
};

struct schedule {
    struct graph *graph;
    LIST(struct fusion_group *)
    kernels; ///< In execution order within each block. Includes effects.
    struct node_schedule *node_schedules; ///< By node id.
    bool allows_tile_pipelines;           ///< Whether consecutive kernels may run tile by tile.
};

/// The memory location of a node's elements.
struct storage {
    struct node *owner; ///< The node whose buffer contains them.
    dim offset;         ///< In elements, as a function of the node's index variables.
};

struct storage schedule_get_storage(const struct schedule *schedule, struct node *node);

/// Returns the capacity symbol of `node`, or 0 if it has none.
dim schedule_get_capacity(const struct schedule *schedule, const struct node *node);

/// Returns the element offset of `index` in the buffer of `owner`.
dim schedule_get_offset(const struct schedule *schedule, const struct node *owner,
                        const struct shape *index);

/// Returns the node whose buffer contains `node`, and maps `*index` to an index of that node.
struct node *schedule_resolve_owner(const struct schedule *schedule, struct node *node,
                                    struct shape *index);

/// Returns whether the producer of operand `input_index` of `target` writes directly into the
/// buffer of `target`.
bool schedule_is_in_place(const struct schedule *schedule, const struct node *target,
                          int input_index);

/// Returns the node that a kernel reads for `node` at `*index`. That is `node`, unless it is an
/// unmaterialised view: then it is the view's operand, and `*index` is mapped to match.
struct node *schedule_resolve_source(const struct schedule *schedule, struct node *node,
                                     struct shape *index);

/// Returns whether `node` is in memory without a kernel: an input, a weight or a block value.
bool node_is_precomputed(const struct node *node);

/// Whether `node` forms a group alone, with no generated code and with its operands in memory.
static inline bool node_is_opaque(const struct node *node) {
    return node->kind == NODE_CALL || node_is_effect(node);
}

/// Returns the start of input `input_index` along the axis of `concat`.
dim concat_get_input_offset(const struct node *concat, int input_index);

/// Returns the index at which `node`, scheduled as `node_schedule`, reads `operand`.
struct shape node_get_operand_index(const struct node *node,
                                    const struct node_schedule *node_schedule, int operand);

struct fusion_options {
    bool enable_fusion;   ///< If false, each computed node is a separate kernel.
    bool enable_aliasing; ///< If false, no value gets an alias target.
};

/// Partitions `graph` into kernels. Each output must be a distinct node with binding time RUN_TIME.
struct schedule *schedule_create(struct graph *graph, struct fusion_options options);
