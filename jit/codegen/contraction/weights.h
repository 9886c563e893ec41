// Packing a contraction's constant second operand. The packed forms are new nodes of the graph.
#pragma once

#include "jit/codegen/contraction/algorithms.h"
#include "jit/codegen/emitter.h"

/// Returns whether the second operand is known before a run, so that it can be packed.
bool has_weights(const struct node *contraction);

/// Pads the last axis of `x` with zeros, to a multiple of `nr`.
struct node *pad_columns(struct graph *graph, struct node *x, int nr);

/// Returns the weights as [batch, k..., column], zero-padded to a multiple of `nr` columns.
struct node *arrange_weights_by_k(struct graph *graph, const struct node *contraction, int nr);

/// The same as [batch, k, column], with k zero-padded too.
struct node *arrange_padded_weights(struct graph *graph, const struct node *contraction, int nr,
                                    int64_t padded_k_size);

/// Rearranges [batch, k..., column] to [batch, column / nr, k / kr, nr, kr].
struct node *arrange_weights_in_panels(struct graph *graph, struct node *weights, int nr, int kr);

/// Returns the address of `packed`, whose first axis is the batch, for the current batch index.
struct address get_packed_address(struct emitter *e, const struct node *contraction,
                                  struct node *packed);

/// The same for the descriptor's packed weights.
struct address get_weights_address(struct emitter *e, const struct node *contraction);

/// Packs the weights of `contraction`, if it has any, as the descriptor's `nr` and `kr` say.
void pack_panels(struct graph *graph, const struct node *contraction,
                 struct contraction_descriptor *descriptor);

/// Returns the address of the panel that starts at `first_column`, a multiple of `nr`.
struct address get_panel_address(struct emitter *e, const struct node *contraction,
                                 struct address packed, dim first_column, int nr);
