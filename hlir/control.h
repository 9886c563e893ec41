// Control flow and data-dependent sizes.
//
// The graph is one flat list. Each node records its block, and a block's nodes execute in order
// when execution reaches the block's terminator:
//
//     if(condition, then values..., else values...)
//     while(condition, initial values..., next condition, next values...)
//
// A NODE_RESULT follows for each value; a loop's condition is its first value. Each node is placed
// in the outermost valid block, so loop invariants are computed once, in the preheader.
#pragma once

#include "hlir/graph.h"

static inline struct block *graph_get_current_block(const struct graph *graph) {
    return &graph->blocks.items[graph->current_block];
}

/// Opens a block inside the current one.
void graph_open_block(struct graph *graph, enum block_kind kind);

/// Returns whether values defined in `block` are usable in the current block.
bool graph_is_block_in_scope(const struct graph *graph, int block);

/// Returns the block for the new `node`. Fails if it uses a size whose block has ended.
int graph_choose_block(const struct graph *graph, const struct node *node);

/// Adds the side-effecting node `effect`, with its operands materialised in memory.
struct node *graph_add_effect(struct graph *graph, const struct node *effect);

/// Returns a new symbol `name` that is bound at run time to element `element_index` of the integer
/// tensor `x`.
dim graph_bind_size(struct graph *graph, struct node *x, int element_index, const char *name,
                    bool may_be_negative);
