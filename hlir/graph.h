// The primitive graph: the few kinds of node that every op is lowered to.
//
// Nodes are immutable, interned and in topological order. A pass builds a new graph. Constructors
// do not validate arguments: ops/ validates user input, and verify.c checks the passes.
#pragma once

#include "base/shape.h"
#include "hlir/elementwise_op.h"
#include "target/target.h"

struct blob;

enum node_kind {
    NODE_INPUT,     ///< Input `input_index`.
    NODE_PARAMETER, ///< Parameter `parameter_index`: a constant that can be replaced between runs.
    NODE_CONSTANT,  ///< `data` or `blob`; at rank 0, `value`.
    NODE_INDEX,     ///< The value of `index_expression` at each index, as an i64 or i32.
    NODE_ELEMENTWISE, ///< `op` applied to operands that have the node's shape.
    NODE_VIEW,        ///< The operand at access->index[0].
    NODE_CONCAT,      ///< The operands joined along `axis`. Padding is a concat too.
    NODE_REDUCE,      ///< Reduces the operand with `op` over whole axes or a window.
    /// The sum of two operands' products over the reduction variables. They have its dtype, except
    /// that an i32 one may multiply u8 by weights of i8, or if it is depthwise of i16.
    NODE_CONTRACT,
    NODE_ATTENTION, ///< Only after the pass "attention": see attention.h.
    NODE_GATHER,    ///< A view of operand 0 in which GATHER_VAR is the value of operand 1.
    NODE_CALL,      ///< Calls `builtin_kernel` on the operands and `sizes`: see call.h.
    // The remaining kinds are effects (checks and control flow): see control.h.
    NODE_CHECK,        ///< Fails the run unless the two `sizes` satisfy `relation`.
    NODE_SIZE,         ///< Binds symbol `index_expression` to element `element_index`.
    NODE_IF,           ///< Runs block `block_id`, or the other branch.
    NODE_WHILE,        ///< Repeats block `block_id`.
    NODE_LOOP_CARRIED, ///< A loop-carried value at the start of an iteration.
    NODE_RESULT,       ///< A result of the operand, which is an `if` or a `while`.
    NODE_KIND_COUNT
};

/// Index variables below MAX_RANK are a node's output axes. Its reduction variables follow.
enum { FIRST_REDUCTION_VAR = MAX_RANK, GATHER_VAR = 2 * MAX_RANK, FIRST_FREE_VAR };

/// The indices at which a node reads its operands, as functions of its output index and its
/// reduction variables.
struct access {
    struct shape index[2];

    /// The reduction variables and their extents. A reduction's extents may depend on its output
    /// index, which is how a pooling window is clipped at the border.
    struct shape reduction_vars, reduction_extents;

    /// For a bijective view: the view's index as a function of the operand's index.
    bool is_invertible;
    struct shape inverse;
};

/// The instruction index of an input node.
enum { NO_INSTRUCTION = -1 };

/// When a node's value can be computed.
enum binding_time {
    COMPILE_TIME,   ///< It depends only on constants.
    PARAMETER_TIME, ///< It depends only on constants and parameters.
    RUN_TIME,
};

struct node {
    enum node_kind kind;
    kiln_dtype dtype;
    struct shape shape;
    enum elementwise_op op;
    union {
        int input_index;       ///< NODE_INPUT
        int parameter_index;   ///< NODE_PARAMETER
        int axis;              ///< NODE_CONCAT
        int relation;          ///< NODE_CHECK: an enum relation.
        int element_index;     ///< NODE_SIZE
        int block_id;          ///< NODE_IF and NODE_WHILE
        int value_index;       ///< NODE_LOOP_CARRIED and NODE_RESULT: among the block's values.
        int copy_id;           ///< NODE_ELEMENTWISE: keeps equal nodes distinct, as in append.h.
        int wrapped_axis_code; ///< ELEMENTWISE_CHECK_INDEX: see index_check.c.
        int allows_int8;       ///< NODE_CONTRACT: whether it may round operand 0 to 8 bits.
        int zeroes_nan;        ///< NODE_ATTENTION: whether a NaN in the softmax becomes 0.
        int key_word;          ///< Aliases the active member, for interning.
    };
    scalar value;
    dim index_expression;
    const void *data;
    struct blob
        *blob; ///< For a large constant, instead of `data`. The program holds the reference.
    const struct access *access;
    int operand_count;
    struct node **operands;
    const struct builtin_kernel *builtin_kernel;
    struct shape sizes;
    const char *message; ///< For a check: the requirement, for its error message.
    bool is_assertion;   ///< For a check: whether it keeps its sizes and its block live.
    const struct contraction_algorithm *algorithm; ///< For a contraction, after selection.
    index_var_set dynamic_axes; ///< For a block value: the axes whose size symbols it binds.

    // Set by graph_add_node.
    int id;
    int instruction_index; ///< The source instruction that it was lowered from.
    int block;             ///< The block that computes it.
    enum binding_time binding_time;
    double source_element_count; ///< Of the constants that it is computed from.
};

/// A condition on sizes that could not be proved, and is checked for each new input shape.
struct check {
    enum relation {
        SIZES_EQUAL,     ///< a == b
        SIZE_AT_MOST,    ///< a <= b
        SIZE_BROADCASTS, ///< a == b or a == 1
        CONDITION_HOLDS, ///< a == b, for a bool a and a b of 1
        INDEX_IN_RANGE,  ///< -b <= a < b, for a constant a. Its message only names the axis.
    } relation;
    dim a, b;
    int instruction_index;
    const char *message;
};

typedef LIST(struct node *) node_list;

/// A control flow region: the top level, a branch, or a loop body. The parent of a loop body is its
/// preheader, which runs once if the loop has any iteration.
struct block {
    enum block_kind { BLOCK_TOP, BLOCK_THEN, BLOCK_ELSE, BLOCK_PREHEADER, BLOCK_LOOP } kind;
    int parent, depth;
    int other_branch; ///< For a branch: the id of the other one.
    /// Collected while the block is being built, for its terminator.
    node_list terminator_operands, loop_carried_values;
};

enum { TOP_BLOCK = 1 };

struct graph {
    struct arena *arena;
    struct dim_pool *dim_pool;
    const struct target *target; ///< NULL in a program's own graph.
    node_list nodes, inputs, parameters, outputs;
    LIST(struct check) checks; ///< Checks that depend only on input shapes. Others are nodes.
    LIST(struct block) blocks; ///< Indexed from TOP_BLOCK. A child follows its parent.
    LIST(const dim *) symbolic_values; ///< By node id; filled lazily by symbolic_values.c.
    struct table interned, recorded_checks;
    int instruction_index;   ///< Assigned to new nodes and checks.
    int current_block;       ///< The innermost open block.
    bool is_folding_enabled; ///< Whether new nodes may be computed before a run.
};

struct graph *graph_create(struct arena *arena, struct dim_pool *pool);

/// Returns the node equal to `node` in the fields above `id`, adding it if there is none. Copies
/// everything except the contents of `data`.
struct node *graph_add_node(struct graph *graph, const struct node *node);

// ---- constructors.c

struct node *graph_add_input(struct graph *graph, kiln_dtype dtype, const struct shape *shape);

/// For both functions, `data` must outlive the graph.
struct node *graph_add_parameter(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                                 const void *data);
struct node *graph_add_constant(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                                const void *data);

/// `blob` must outlive the graph, and have more than one element.
struct node *graph_add_blob_constant(struct graph *graph, kiln_dtype dtype,
                                     const struct shape *shape, struct blob *blob);

/// Returns a tensor whose elements all equal `value`.
struct node *graph_add_splat(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                             scalar value);

/// Returns a tensor whose elements are `index_expression`, cast to `dtype`. The expression may use
/// symbols and the tensor's index variables.
struct node *graph_add_index(struct graph *graph, kiln_dtype dtype, const struct shape *shape,
                             dim index_expression);

struct node *graph_add_unary(struct graph *graph, enum elementwise_op op, struct node *x);
struct node *graph_add_binary(struct graph *graph, enum elementwise_op op, struct node *a,
                              struct node *b);
struct node *graph_select(struct graph *graph, struct node *condition, struct node *a,
                          struct node *b);
struct node *graph_cast(struct graph *graph, struct node *x, kiln_dtype dtype);

/// `op` is one of the quantisation ops.
struct node *graph_add_quantization(struct graph *graph, enum elementwise_op op, struct node *x,
                                    struct node *scale, struct node *zero_point);

/// Returns `x`, or a copy of it if its source is a NODE_INDEX, which has no buffer.
struct node *graph_materialize(struct graph *graph, struct node *x);

/// Wider concats become trees, which keeps each kernel, and so compile time, small.
enum { MAX_CONCAT_INPUTS = 16 };

struct node *graph_concat(struct graph *graph, struct node *const *inputs, int count, int axis);

/// Pads `axis` of `x` with `before` leading and `after` trailing elements of `value`.
struct node *graph_pad(struct graph *graph, struct node *x, int axis, dim before, dim after,
                       scalar value);

/// The same for a `value` of rank 0.
struct node *graph_pad_with(struct graph *graph, struct node *x, int axis, dim before, dim after,
                            struct node *value);

/// Returns a tensor with the shape of `indices`. Each element is x[index], with component `axis` of
/// `index` replaced by the element of `indices`, which must be in range.
struct node *graph_gather(struct graph *graph, struct node *x, struct node *indices,
                          const struct shape *index, int axis);

/// Adds to `access` a reduction variable over [0, extent), and returns it. `max_extent` is an upper
/// bound on `extent`.
dim access_add_reduction_var(struct graph *graph, struct access *access, dim extent,
                             dim max_extent);

/// `shape` must have the rank of `x`.
struct node *graph_reduce(struct graph *graph, enum elementwise_op op, struct node *x,
                          const struct shape *shape, const struct access *access);

/// Reduces each axis in the bit mask `axes` to size 1.
struct node *graph_reduce_axes(struct graph *graph, enum elementwise_op op, struct node *x,
                               index_var_set axes);

/// Both indices of `access` must be affine and non-decreasing in each variable. Each component of
/// b's index is one variable or 0. The result's last axis indexes `b`; if it also indexes `a`, the
/// contraction is depthwise.
struct node *graph_contract(struct graph *graph, struct node *a, struct node *b,
                            const struct shape *shape, const struct access *access);

// ---- check.c

/// Fails immediately if `a relation b` is provably false, and otherwise records a run-time check
/// unless it is provably true. `message`, a string constant, states the requirement.
void graph_add_check(struct graph *graph, enum relation relation, dim a, dim b,
                     const char *message);

/// As graph_add_check, but a false condition fails only a run that reaches the current block, and
/// the check is never dead code. `message` must outlive the graph.
void graph_add_assertion(struct graph *graph, enum relation relation, dim a, dim b,
                         const char *message);

bool is_relation_satisfied(enum relation relation, int64_t a, int64_t b);

/// Returns "message (3 against 4)", or only `message` for CONDITION_HOLDS. Allocated in the scratch
/// arena.
const char *format_check_failure(enum relation relation, const char *message, dim a, dim b);

// ---- Queries

static inline bool contraction_is_depthwise(const struct node *contraction) {
    return shape_get_index_vars(&contraction->access->index[0]) &
           INDEX_VAR_BIT(contraction->shape.rank - 1);
}

/// Whether `node` is an f32 contraction, not depthwise, whose weights are known before a run.
static inline bool node_is_weighted_gemm(const struct node *node) {
    return node->kind == NODE_CONTRACT && node->dtype == KILN_F32 &&
           node->operands[1]->binding_time != RUN_TIME && !contraction_is_depthwise(node) &&
           node->access->reduction_extents.rank > 0 &&
           shape_count_elements(&node->operands[1]->shape) > 0;
}

/// Whether an algorithm (algorithm.h) emits the kernel of `node`, and its operands a tile at a
/// time.
static inline bool node_has_algorithm(const struct node *node) {
    return node->kind == NODE_CONTRACT || node->kind == NODE_ATTENTION;
}

static inline bool node_is_op(const struct node *node, enum elementwise_op op) {
    return node->kind == NODE_ELEMENTWISE && node->op == op;
}

/// Whether `node` dequantises 8-bit values, or casts 16-bit floats to f32.
static inline bool node_widens_weights(const struct node *node) {
    return (node_is_op(node, ELEMENTWISE_DEQUANTIZE) &&
            dtype_is_in(node->operands[0]->dtype, BYTE_TYPES)) ||
           (node_is_op(node, ELEMENTWISE_CAST) &&
            dtype_is_in(node->operands[0]->dtype, HALF_TYPES));
}

static inline bool node_dequantizes_activations(const struct node *node) {
    return node_is_op(node, ELEMENTWISE_DEQUANTIZE) && node_widens_weights(node) &&
           node->operands[0]->binding_time == RUN_TIME;
}

/// Whether `node` is a contraction of u8 by narrow integer weights, into i32.
static inline bool node_is_integer_contraction(const struct node *node) {
    return node->kind == NODE_CONTRACT && node->operands[0]->dtype == KILN_U8;
}

static inline bool node_is_effect(const struct node *node) {
    return node->kind >= NODE_CHECK;
}

/// Whether `node` is an input, a parameter or a constant.
static inline bool node_is_data(const struct node *node) {
    return node->kind == NODE_INPUT || node->kind == NODE_PARAMETER || node->kind == NODE_CONSTANT;
}

/// Whether `node` is a value that an `if` or a `while` defines.
static inline bool node_is_block_value(const struct node *node) {
    return node->kind == NODE_LOOP_CARRIED || node->kind == NODE_RESULT;
}

/// Whether `node` reads `operand` at the index in node->access, instead of at its output index.
static inline bool node_uses_access(const struct node *node, int operand) {
    return node->access && !(node->kind == NODE_GATHER && operand == 1);
}

/// Whether any symbol appears in the node itself.
bool node_depends_on_sizes(const struct node *node);

/// Returns whether all elements of `node` equal one constant, and stores it in `*value` unless
/// `value` is NULL.
bool node_is_splat(const struct node *node, scalar *value);

/// Returns whether all bits of all elements of `node` are known to be zero.
bool node_is_zeros(const struct node *node);

/// Returns whether the floating-point `node` is, or is a view of, a constant of finite elements.
bool node_is_finite_constant(const struct node *node);

/// Returns the data of `constant`, or NULL at rank 0. A blob stays in memory afterwards.
const void *constant_load_data(const struct node *constant);

/// Reads `count` elements of `constant`, which is not of rank 0, from the row-major `offset`. A
/// blob is not loaded.
void constant_read_elements(const struct node *constant, int64_t offset, int64_t count,
                            scalar *elements);

/// Returns the element of the NODE_CONSTANT `constant` at the row-major `offset`. It loads a blob.
scalar constant_get_element(const struct node *constant, int64_t offset);

/// Returns the operand of `node` if it is a view, and otherwise `node`.
struct node *node_get_source(const struct node *node);

/// Returns the size of the value of `node` in bytes.
dim node_count_bytes(const struct node *node);

/// Estimates the number of reduction iterations per output element.
double node_estimate_reduction_size(const struct node *node);

/// Substitutes `index` for the output variables and `reduction_index` for the reduction variables
/// in `value`, a component of a node's access.
dim access_substitute(dim value, const struct shape *index, const struct shape *reduction_index);
