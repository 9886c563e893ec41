// Appends: outputs that extend an input along an axis of dynamic size, as a key/value cache does.
//
//     present = concat(past, new) -> concat(copy(past), copy(new))
//
// Each copy is a kernel that writes directly into the output. Both `past` and `present` have a
// capacity along the axis, which kernels take as an argument. If the caller binds them to the same
// memory with the same capacity, copy(past) would change nothing, and the runtime skips it.
#pragma once

#include "hlir/schedule.h"

/// Returns whether `node` is a concat that extends an input along an axis of dynamic size.
bool node_extends_input(const struct node *node);

/// Returns whether mark_appends would change `graph`.
bool graph_has_appends(const struct graph *graph);

/// Fills the empty graph `result` from `graph`, with a copy for each operand of an append.
void mark_appends(const struct graph *graph, struct graph *result);

/// Whether mark_appends inserted `node`.
static inline bool node_is_append_copy(const struct node *node) {
    return node->kind == NODE_ELEMENTWISE && node->op == ELEMENTWISE_COPY && node->copy_id < 0;
}

/// Whether `node` is the concat of such copies.
static inline bool node_is_append(const struct node *node) {
    return node->kind == NODE_CONCAT && node_is_append_copy(node->operands[0]);
}

/// Gives each append, and the input that it extends, a capacity symbol.
void schedule_add_capacities(struct schedule *schedule);
