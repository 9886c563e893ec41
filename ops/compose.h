// Building blocks for composite ops. Unlike hlir's constructors, these broadcast.
#pragma once

#include "ops/op.h"

/// Returns the shape that `a` and `b` broadcast to. Unproved compatibility is checked at run time.
struct shape broadcast_shapes(struct graph *graph, const struct shape *a, const struct shape *b);

/// op(a, b), with broadcasting.
struct node *compose_binary(struct graph *graph, enum elementwise_op op, struct node *a,
                            struct node *b);

/// A tensor filled with `value`, with the dtype and shape of `prototype`.
struct node *compose_full_like(struct graph *graph, const struct node *prototype, double value);

/// op(x, value)
struct node *compose_with_scalar(struct graph *graph, enum elementwise_op op, struct node *x,
                                 double value);

/// Returns `value`. Fails if `dtype` is not floating-point and cannot represent it exactly. `name`
/// is the attribute that holds it.
double require_representable(double value, kiln_dtype dtype, const char *name);

struct node *compose_clamp(struct graph *graph, struct node *x, double low, double high);
struct node *compose_reciprocal(struct graph *graph, struct node *x);

/// The mean of `x` over `axes`, which keep size 1.
struct node *compose_mean(struct graph *graph, struct node *x, index_var_set axes);

/// Removes `axes`, which have size 1, from `x`.
struct node *compose_squeeze(struct graph *graph, struct node *x, index_var_set axes);

/// Broadcasts `vector` to the shape of `x`, so that it varies along `axis`.
struct node *broadcast_along_axis(struct graph *graph, struct node *vector, const struct node *x,
                                  int axis);

/// Inserts axes of size 1 into `x`. `axes` are their indices in the result.
struct node *compose_unsqueeze(struct graph *graph, struct node *x, index_var_set axes);

/// Checks, now or at run time, that `x` has `shape`, and returns a view with those size
/// expressions. `rule` is the error message, a string constant.
struct node *conform_to_shape(struct graph *graph, struct node *x, const struct shape *shape,
                              const char *rule);

struct node *compose_flip(struct graph *graph, struct node *x, int axis);

/// Concatenates `count` inputs of equal shape along a new axis, `axis`.
struct node *compose_stack(struct graph *graph, struct node *const *inputs, int count, int axis);

/// Appends axes [begin, end) of `source` to `shape`.
void append_axes(struct shape *shape, const struct shape *source, int begin, int end);

/// Broadcasts `x` to `shape`. Axis i of `x` becomes axes[i]; if `axes` is NULL, the trailing axes
/// are aligned.
struct node *broadcast_to_shape(struct graph *graph, struct node *x, const struct shape *shape,
                                const int *axes);
