// The expression DAG of a fusion group: what to compute in one iteration of its loops, and where to
// store it. Views have been folded into the offsets of loads.
#pragma once

#include "jit/codegen/loop_position.h"

enum expression_kind {
    EXPRESSION_CONSTANT,
    EXPRESSION_INDEX, ///< The value of address.offset.
    EXPRESSION_LOAD,
    EXPRESSION_GATHER_INDEX, ///< A load of gather indices, one element at a time.
    EXPRESSION_GATHER,       ///< A load whose offset depends on its operand's value.
    EXPRESSION_ELEMENTWISE,
    EXPRESSION_CONCAT, ///< The concat input that contains the index address.offset.
    EXPRESSION_REDUCE,
    EXPRESSION_CONTRACTION, ///< Supplied by the generator of the group's contraction.
};

/// A set of loops, with the range of each, by index variable.
struct loop_set {
    index_var_set index_vars;
    struct interval intervals[INDEX_VAR_COUNT];
};

struct expression {
    enum expression_kind kind;
    kiln_dtype dtype;
    const struct node *node;
    int id; ///< In topological order: operands have lower ids.
    int operand_count;
    struct expression **operands;
    struct address address;
    struct loop_set *reduction_loops; ///< Only for EXPRESSION_REDUCE.
    index_var_set index_vars;         ///< Those that its value depends on.

    bool is_argument; ///< For EXPRESSION_CONSTANT: whether its value is passed at run time.

    // State during code generation.
    int input_index;                    ///< The concat input whose loops are being emitted, or -1.
    bool is_emitted;                    ///< Whether `values` is valid.
    ir_value values[MAX_UNROLL_FACTOR]; ///< One for each unrolled vector.
};

struct store {
    struct expression *expression;
    struct address address;
};

struct expression_graph {
    struct emitter *e;
    LIST(struct expression *) expressions;
    LIST(struct store) stores;
    struct expression *root, *contraction;
    int max_element_size; ///< In bytes, over all types that it computes in.
    int lanes;            ///< vector_bytes / max_element_size, unless a loop nest has chosen fewer.
};

/// Builds the expression graph of `group`, with a store for each node that the schedule stores.
struct expression_graph *expression_graph_create(struct emitter *e,
                                                 const struct fusion_group *group);

void expression_graph_add_store(struct expression_graph *graph, struct expression *expression,
                                struct address address);

/// Recomputes each expression's `index_vars`, after offsets or loops have changed.
void expression_graph_update_index_vars(struct expression_graph *graph);

/// Returns flags, indexed by id, for the expressions that `roots` depend on. Follows only the
/// selected input of a concat, and stops at expressions that are already emitted.
bool *mark_live_expressions(const struct expression_graph *graph, struct expression *const *roots,
                            int root_count);

/// Returns the expression of each store.
struct expression **get_stored_expressions(const struct expression_graph *graph);

/// mark_live_expressions with the stored expressions as roots.
bool *mark_live_from_stores(const struct expression_graph *graph);

/// Returns the last live concat whose input has not been selected, or NULL.
struct expression *find_unresolved_concat(const struct expression_graph *graph);

/// Returns the approximate number of vector instructions for `expression`.
int expression_estimate_cost(const struct expression *expression);

/// Returns whether `expression` is one of the functions of approximations.c.
bool expression_is_inline_approximation(const struct expression *expression);

/// Clears `is_emitted` on the expressions that depend on any of `index_vars`.
void invalidate_expressions(struct expression_graph *graph, index_var_set index_vars);

/// Returns the value of the emitted `expression` in unrolled vector `vector_index` of `position`.
ir_value expression_get_value(const struct expression *expression,
                              const struct loop_position *position, int vector_index);

/// Emits `expression`, which must not be a reduction. Its operands must be emitted, and its index
/// variables bound in `position`.
void emit_expression(struct expression *expression, const struct loop_position *position);

/// Emits `store`, whose expression must be emitted.
void emit_expression_store(const struct store *store, const struct loop_position *position);
