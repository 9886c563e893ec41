// State shared by all code generators: the kernel under construction and its index arithmetic.
//
// Generators compute indices as symbolic expressions (dims). A run-time value, such as a loop
// counter, appears in a dim as a local. A subexpression that contains only symbols becomes a kernel
// argument.
#pragma once

#include "jit/ir/ir.h"
#include "jit/kernel.h"

struct emitter {
    struct arena *arena; ///< Freed once the kernel is generated.
    const struct schedule *schedule;
    const struct target *target;
    struct dim_pool *dims;
    const struct contraction_descriptor *descriptor; ///< Of the group's contraction, or NULL.
    struct kernel *kernel;
    struct ir *ir;
    struct table arguments;
    LIST(const char *) microkernel_names; ///< By the immediate of IR_MICROKERNEL.
    /// If the open microkernel chains its pointers: by buffer, the last pointer and its offset.
    struct table *pointer_chains;
    int vector_bytes; ///< The target's, unless a loop nest has chosen shorter vectors.
};

/// A base pointer and an element offset, which may contain index variables.
struct address {
    ir_value buffer;
    dim offset;
};

/// The indices [begin, end) along an axis. `max_length` bounds end - begin, and contains no locals.
struct interval {
    dim begin, end, max_length;
};

/// An interval for each index variable of a node: its output axes, then its reduction variables.
struct region {
    struct interval intervals[2 * MAX_RANK];
};

struct interval make_full_interval(dim extent);
struct region make_full_region(const struct shape *shape);

/// Returns `index_var` as a symbolic expression with no upper bound.
static inline dim make_unbounded_index(const struct emitter *e, int index_var) {
    return dim_make_index_var(e->dims, index_var, INT64_MAX);
}

/// Adds an argument to the kernel, even if it has an equal one, and returns its value.
ir_value add_argument(struct emitter *e, struct argument argument);

/// Emits `value`, which must contain no index variables.
ir_value emit_dim(struct emitter *e, dim value);

/// Evaluates the non-negative `value` once, and returns it as an opaque local, so that its
/// arithmetic is neither repeated nor expanded.
dim emit_local(struct emitter *e, dim value);

/// Opens a loop and returns its counter. A loop of exactly one iteration opens no block, so close
/// loops with ir_end_to_depth.
dim emit_loop(struct emitter *e, dim begin, dim end, int64_t step);

/// Opens a block that runs if `a` < `b`. Opens none if that is provably true.
void emit_if_less(struct emitter *e, dim a, dim b);

/// Opens the loop over the kernel's tasks. `intervals` receives the task's range on each tiling
/// axis.
void emit_task_loop(struct emitter *e, struct interval *intervals);

ir_value emit_buffer(struct emitter *e, struct node *owner);

/// Like emit_buffer, for a buffer that is read only for exceptional input values.
ir_value emit_cold_buffer(struct emitter *e, struct node *owner);

ir_value emit_function_pointer(struct emitter *e, void (*function)(void));

/// Passes the value of the splat `constant`, which must not be NaN, as an argument.
ir_value emit_literal(struct emitter *e, const struct node *constant, int lanes);

/// Allocates `bytes` of the thread's scratch memory, aligned for vectors.
ir_value emit_scratch(struct emitter *e, dim bytes);

/// Returns the address of `node` (a stored node, an input or a weight) at its identity index.
struct address emit_node_address(struct emitter *e, struct node *node);

/// Folds into the base pointer the non-constant terms of the offset that have no index variables.
struct address emit_advance(struct emitter *e, struct address address, kiln_dtype dtype);

/// Emits a pointer to the element at `address`, whose offset must contain no index variables.
ir_value emit_element_pointer(struct emitter *e, struct address address, kiln_dtype dtype);

/// Load or store a contiguous vector, accessing only its first `count` elements. The offset of
/// `address` must contain no index variables.
ir_value emit_load(struct emitter *e, struct ir_type type, struct address address, dim count);
void emit_store(struct emitter *e, ir_value value, struct address address, dim count);

/// Loads the i64 at `pointer`[`offset`], and returns it as a local.
dim emit_index_load(struct emitter *e, ir_value pointer, dim offset);

void emit_prefetch(struct emitter *e, kiln_dtype dtype, struct address address);
