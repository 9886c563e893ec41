// Blocked layouts, such as NCHW16c. An uppercase letter is an axis, and a number with a lowercase
// letter is an inner block of that axis.
#pragma once

#include "hlir/graph.h"

/// Converts `x` from `source_layout` to `target_layout`. Fails if either does not match its shape.
struct node *transform_layout(struct graph *graph, struct node *x, const char *source_layout,
                              const char *target_layout);
