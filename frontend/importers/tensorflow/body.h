// The nodes of a graph, or of one call of a function, with their edges resolved.
//
// Freezing lowers each If and While to Switch, Merge and other dataflow nodes, which route values
// through a flat graph. A region is a branch or a loop recovered from those nodes.
#pragma once

#include "frontend/importers/common/graph.h"
#include "frontend/importers/common/topological_sort.h"
#include "tensorflow.pb-c.h"

#define PLACEHOLDER_TYPES "Placeholder|PlaceholderV2"

enum { CONTROL_EDGE = -1 };

struct edge {
    struct tf_node *source;
    int result_index; ///< The index of the source's result, or CONTROL_EDGE.
};

/// One side of a region. A branch's sides are false and true, or the cases of a _SwitchN; a loop's
/// are its test and its body.
struct tf_location {
    struct region *region; ///< NULL at the top level.
    int side;
};

/// The roles from ROLE_ENTER on are those of control flow nodes.
enum role {
    ROLE_OP,
    ROLE_ARGUMENT,
    ROLE_DEAD,    ///< On the side of a branch that a constant predicate does not select.
    ROLE_FORWARD, ///< A Switch or a Merge of such a branch. It forwards its only data input.
    ROLE_ENTER,
    ROLE_EXIT,
    ROLE_SWITCH,
    ROLE_MERGE,
    ROLE_NEXT_ITERATION, ///< NextIteration: the back edge to a loop's Merge.
    ROLE_LOOP_CONDITION, ///< LoopCond.
};

struct tf_node {
    const Tf__Node *def;
    enum role role;
    LIST(struct edge) inputs;         ///< Excludes a loop's back edge.
    struct tf_node *back_edge_source; ///< For a loop's Merge, the source of its back edge.
    bool has_data_consumer,
        has_control_consumer; ///< Whether it has a data consumer; a control consumer.
    bool is_output;           ///< Whether it is an output of the graph.
    /// Whether TensorFlow runs it: an output depends on it by edges of any kind.
    bool is_reachable;
    int result_count;

    struct tf_location location;    ///< The region and side in which it runs.
    struct region *boundary_region; ///< The region that it enters or exits, or NULL.
    bool is_loop_variant; ///< Whether it is in a loop's test, and depends on a carried value.

    const Tf__Node *constant; ///< The Const whose value it has, or NULL.
    int live_result;          ///< For ROLE_FORWARD, the only result that is not dead.
    /// Whether it is in a branch, but has a value that is available outside: a Switch, or a Const
    /// or an identity that depends on nothing else in the branch. Several branches may share it.
    bool is_shareable;
    LIST(struct region *) switched_regions; ///< For a Switch, those that its predicate controls.

    struct tf_node *array;  ///< The TensorArrayV3 whose flow it produces, or NULL.
    bool is_overwritten[2]; ///< Per result: whether a write consumes it as its flow.
    const char *unsupported_reason;

    model_values results; ///< Set once the node has been read.
};

struct region {
    bool is_loop;
    struct tf_location parent;
    struct region *merged_into; ///< Union-find parent: the region that it was merged into.
    int index;
    const char *name; ///< Of the first node that enters it.

    LIST(struct tf_node *) merges;
    bool has_used_result; ///< Whether any result of the loop has a consumer.
    struct model_value *condition;
    struct tf_node *switch_node; ///< For a branch, one of the Switches that enter it.
    int side_count;
    struct model_block *sides; ///< NULL until the reader needs one.
};

struct body {
    struct tf_node *nodes; ///< The arguments come first.
    int count;
    struct table nodes_by_name;
    LIST(struct region *) regions;
    const struct table *functions; ///< The file's functions, by name.
    bool is_cut;                   ///< Whether body_cut_at_inputs has replaced a node.
};

/// Creates a body from `count` nodes, and resolves their inputs. `signature` is a function's, or
/// NULL for the graph. The result is in the scratch arena.
struct body body_create(Tf__Node **nodes, size_t count, const Tf__Signature *signature,
                        const struct table *functions);

/// Resolves `text`, which is "node", "node:1", "^node", or in a function "node:output:1".
struct edge body_find_edge(const struct body *body, const char *text);

/// Finds the regions, and returns a topological order. An item i >= body->count denotes region i -
/// body->count, which follows its contents and precedes the consumers of its results.
dependency_list body_find_regions_and_sort(struct body *body);

/// Sets ROLE_DEAD or ROLE_FORWARD if a constant predicate implies it. Call it in topological order.
void tf_node_fold_control_flow(struct tf_node *node);

/// Returns the representative of all the regions that were merged with `region`.
struct region *region_find_root(struct region *region);

/// Marks as unsupported each TensorArrayV3 whose flow does not depend on all earlier writes to it.
void body_check_arrays(const struct body *body, dependency_list order);

/// Extends `is_reachable` from the nodes that have it to all that they depend on.
void body_propagate_reachability(const struct body *body);

/// Turns each node of the graph that `options` gives a shape into a Placeholder. Call it before
/// body_find_regions_and_sort.
void body_cut_at_inputs(struct body *body, const kiln_load_options *options);

/// Sets `is_output` and `is_reachable` on the outputs of the graph, after
/// body_find_regions_and_sort. Only the outputs that `options` chooses, if any, are reachable.
void body_mark_outputs(const struct body *body, const kiln_load_options *options);

/// Sets the inputs and outputs of `graph`. The nodes must have been read.
void body_find_ports(const struct body *body, const kiln_load_options *options,
                     struct model_graph *graph);

/// Adds the value `name` to `named_values`, if `body` has it outside branches and loops. The name
/// is "node" or "node:1", optionally after `prefix`. The nodes must have been read.
void body_find_named_value(const struct body *body, const char *prefix, const char *name,
                           struct table *named_values);

/// Whether the type of `node` is one of `types`, which are separated by '|'.
bool tf_node_has_type(const struct tf_node *node, const char *types);

/// Returns the number of data inputs, which precede the control inputs.
int tf_node_count_data_inputs(const struct tf_node *node);

/// Returns the number of sides of a Switch or a _SwitchN.
int tf_node_count_sides(const struct tf_node *node);

/// Whether the results of `node` are its inputs.
bool tf_node_is_identity(const struct tf_node *node);

/// Whether it fails a run on a condition: Assert, CheckNumerics or EnsureShape.
bool tf_node_is_assertion(const struct tf_node *node);
