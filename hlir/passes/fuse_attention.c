// The pass that recognises attention in the primitives that exporters' graphs lower to.
#include "base/error.h"
#include "hlir/attention.h"
#include "hlir/passes/passes.h"
#include "hlir/view.h"

#include <math.h>

enum {
    MAX_SCORE_STEPS = 6,
    MAX_DECODING_ROWS = 8, // Up to this many rows, a panel would be mostly padding.
};

/// A node of the old graph, read at `index`: a function of the scores' index variables.
struct indexed_node {
    const struct node *node;
    struct shape index;
};

/// An elementwise op between the first product and the softmax.
struct score_step {
    struct indexed_node result;
    int score_operand; ///< The operand that depends on the product.
};

struct match {
    struct graph *graph;
    const int *use_counts;
    struct node **replacements; ///< By old node id, for each operand of a node that was visited.
    const struct node *scores;  ///< The softmax's input: [batch..., row, key].
    int row_axis;
    bool zeroes_nan;
    struct indexed_node product;
    int step_count;
    struct score_step steps[MAX_SCORE_STEPS]; ///< From the softmax back to the product.
};

static struct shape get_identity(const struct match *m, const struct shape *shape) {
    return shape_make_identity_index(m->graph->dim_pool, shape);
}

/// Returns `indexed` as an access to the source of its node.
static struct indexed_node resolve_view(struct indexed_node indexed) {
    if (indexed.node->kind != NODE_VIEW)
        return indexed;
    return (struct indexed_node){
        indexed.node->operands[0],
        shape_substitute_index(&indexed.node->access->index[0], &indexed.index)};
}

// ---- The softmax

/// Returns whether `node` reads operand 0 along all of its last axis, at the node's own row.
static bool reduces_last_axis(const struct match *m, const struct node *node) {
    const struct shape *shape = &node->operands[0]->shape;
    const struct access *access = node->access;
    struct shape index = get_identity(m, shape);
    if (shape->rank != node->shape.rank || shape->rank < 2 || access->reduction_vars.rank != 1)
        return false;
    index.dims[shape->rank - 1] = access->reduction_vars.dims[0];
    return shape_equal(&index, &access->index[0]) &&
           access->reduction_extents.dims[0] == shape->dims[shape->rank - 1];
}

/// Returns the value for each row that `node` broadcasts along its last axis, or NULL.
static const struct node *match_row_broadcast(const struct match *m, const struct node *node) {
    struct shape index = get_identity(m, &node->shape);
    index.dims[index.rank - 1] = 0;
    return node->kind == NODE_VIEW && shape_equal(&index, &node->access->index[0])
               ? node->operands[0]
               : NULL;
}

static bool is_row_reduction(const struct match *m, const struct node *node, enum elementwise_op op,
                             const struct node *operand) {
    return node && node->kind == NODE_REDUCE && node->op == op && node->operands[0] == operand &&
           m->use_counts[node->id] == 1 && reduces_last_axis(m, node);
}

/// Returns e if `node` is e / sum(e) or e * (1 / sum(e)), or else NULL.
static const struct node *match_normalization(const struct match *m, const struct node *node) {
    bool is_product = node_is_op(node, ELEMENTWISE_MUL);
    if (!is_product && !node_is_op(node, ELEMENTWISE_DIV))
        return NULL;
    const struct node *sum = match_row_broadcast(m, node->operands[1]);
    scalar numerator = {0};
    if (sum && is_product)
        sum = node_is_op(sum, ELEMENTWISE_DIV) && node_is_splat(sum->operands[0], &numerator) &&
                      numerator.floating == 1
                  ? sum->operands[1]
                  : NULL;
    return is_row_reduction(m, sum, ELEMENTWISE_ADD, node->operands[0]) ? node->operands[0] : NULL;
}

/// Returns p if `node` is select(p != p, 0, p), or else NULL.
static const struct node *match_nan_replacement(const struct node *node) {
    if (!node_is_op(node, ELEMENTWISE_SELECT) || !node_is_zeros(node->operands[1]))
        return NULL;
    const struct node *condition = node->operands[0], *value = node->operands[2];
    return node_is_op(condition, ELEMENTWISE_NOT_EQUAL) && condition->operands[0] == value &&
                   condition->operands[1] == value
               ? value
               : NULL;
}

/// Sets m->scores if `weights` is a softmax of them that has one consumer.
static bool match_softmax(struct match *m, const struct node *weights) {
    const struct node *softmax = match_nan_replacement(weights);
    m->zeroes_nan = softmax;
    if (m->use_counts[weights->id] != 1 || (softmax && m->use_counts[softmax->id] != 3))
        return false;
    const struct node *exponentials = match_normalization(m, softmax ? softmax : weights);
    if (!exponentials || !node_is_op(exponentials, ELEMENTWISE_EXP) ||
        m->use_counts[exponentials->id] != 2 ||
        !node_is_op(exponentials->operands[0], ELEMENTWISE_SUB))
        return false;
    m->scores = exponentials->operands[0]->operands[0];
    const struct node *maximum = match_row_broadcast(m, exponentials->operands[0]->operands[1]);
    return m->use_counts[m->scores->id] == 2 &&
           (is_row_reduction(m, maximum, ELEMENTWISE_MAX_NUMBER, m->scores) ||
            is_row_reduction(m, maximum, ELEMENTWISE_MAX, m->scores));
}

// ---- The scores

/// Returns the factor by which `node` multiplies its operand `input`, or 0 unless that is a
/// moderate constant, which can move to the queries.
static double get_scale(const struct node *node, int input) {
    scalar constant = {0};
    bool is_division = node_is_op(node, ELEMENTWISE_DIV) && input == 0;
    if (!(is_division || node_is_op(node, ELEMENTWISE_MUL)) ||
        !node_is_splat(node->operands[1 - input], &constant) ||
        !(fabs(constant.floating) > 0x1p-16 && fabs(constant.floating) < 0x1p16))
        return 0;
    return is_division ? 1 / constant.floating : constant.floating;
}

static bool is_score_step(const struct node *node, int input) {
    return get_scale(node, input) != 0 || node_is_op(node, ELEMENTWISE_ADD) ||
           (node_is_op(node, ELEMENTWISE_SELECT) && input > 0);
}

/// Returns the index of operand `input` of the product, in which the reduction variable remains.
static struct shape get_factor_index(const struct match *m, int input) {
    return shape_substitute_index(&m->product.node->access->index[input], &m->product.index);
}

static bool has_feature_count(dim size) {
    return dim_is_constant(size) && size > 1 && size <= MAX_ATTENTION_FEATURES;
}

static bool is_query_key_product(const struct match *m) {
    const struct node *product = m->product.node;
    struct shape query_index = get_factor_index(m, 0), key_index = get_factor_index(m, 1);
    return product->access->reduction_extents.rank == 1 &&
           has_feature_count(product->access->reduction_extents.dims[0]) &&
           product->operands[1]->binding_time == RUN_TIME &&
           !(shape_get_index_vars(&query_index) & INDEX_VAR_BIT(m->row_axis + 1)) &&
           !(shape_get_index_vars(&key_index) & INDEX_VAR_BIT(m->row_axis));
}

/// Searches for the product from `scores`, through scales, additions and selections. The recursion
/// is at most MAX_SCORE_STEPS deep.
static bool match_scores(struct match *m, struct indexed_node scores) {
    const struct node *view = scores.node;
    scores = resolve_view(scores);
    const struct node *node = scores.node;
    if ((view != m->scores && m->use_counts[view->id] != 1) ||
        (node != view && m->use_counts[node->id] != 1))
        return false;
    if (node->kind == NODE_CONTRACT) {
        m->product = scores;
        return is_query_key_product(m);
    }
    for (int i = 0; i < node->operand_count && m->step_count < MAX_SCORE_STEPS; i++) {
        m->steps[m->step_count++] = (struct score_step){scores, i};
        if (is_score_step(node, i) &&
            match_scores(m, (struct indexed_node){node->operands[i], scores.index}))
            return true;
        m->step_count--;
    }
    return false;
}

static bool match_attention(struct match *m, const struct node *old) {
    if (old->kind != NODE_CONTRACT || old->dtype != KILN_F32 || old->shape.rank == MAX_RANK ||
        !reduces_last_axis(m, old) || old->operands[1]->binding_time != RUN_TIME)
        return false;
    m->row_axis = old->shape.rank - 2;
    return has_feature_count(old->shape.dims[m->row_axis + 1]) &&
           dim_get_upper_bound(old->shape.dims[m->row_axis]) > MAX_DECODING_ROWS &&
           !(shape_get_index_vars(&old->access->index[1]) & INDEX_VAR_BIT(m->row_axis)) &&
           match_softmax(m, old->operands[0]) &&
           match_scores(m, (struct indexed_node){m->scores, get_identity(m, &m->scores->shape)});
}

// ---- Queries, keys and values

static struct node *multiply_by_constant(struct graph *graph, struct node *x, double factor) {
    scalar value = {.floating = (float)factor};
    return factor == 1 ? x
                       : graph_add_binary(graph, ELEMENTWISE_MUL, x,
                                          graph_add_splat(graph, KILN_F32, &x->shape, value));
}

/// Returns operand `input` of the product as [batch..., row or key, feature].
static struct node *arrange_factor(const struct match *m, int input) {
    struct shape shape = m->scores->shape, index = get_factor_index(m, input);
    shape.dims[m->row_axis] = shape.dims[m->row_axis + input];
    shape.dims[m->row_axis + 1] = m->product.node->access->reduction_extents.dims[0];
    struct shape score_index = get_identity(m, &shape),
                 feature = {1, {score_index.dims[m->row_axis + 1]}};
    score_index.dims[m->row_axis + 1] = score_index.dims[m->row_axis];
    for (int axis = 0; axis < index.rank; axis++)
        index.dims[axis] = access_substitute(index.dims[axis], &score_index, &feature);
    return graph_add_view(m->graph, m->replacements[m->product.node->operands[input]->id], &shape,
                          &index);
}

static struct node *arrange_values(const struct match *m, const struct node *old) {
    struct shape shape = old->shape, index = old->access->index[1];
    shape.dims[m->row_axis] = m->scores->shape.dims[m->row_axis + 1];
    struct shape identity = get_identity(m, &shape), key = {1, {identity.dims[m->row_axis]}};
    for (int axis = 0; axis < index.rank; axis++)
        index.dims[axis] = access_substitute(index.dims[axis], &identity, &key);
    return graph_add_view(m->graph, m->replacements[old->operands[1]->id], &shape, &index);
}

// ---- Masks

/// The layout of ATTENTION_BIAS, with size 1 along each axis but the keys' that no mask depends on.
struct panel_layout {
    struct shape shape, full_shape;
    struct shape score_index; ///< As a function of its own index.
};

static struct panel_layout choose_panel_layout(const struct match *m, dim row_count) {
    int row_axis = m->row_axis, width = get_attention_panel_width(m->graph->target);
    index_var_set axes = INDEX_VAR_BIT(row_axis + 1);
    for (const struct score_step *step = m->steps; step < m->steps + m->step_count; step++) {
        for (int i = 0; i < step->result.node->operand_count; i++) {
            struct indexed_node operand = resolve_view(
                (struct indexed_node){step->result.node->operands[i], step->result.index});
            axes |= i == step->score_operand ? 0 : shape_get_index_vars(&operand.index);
        }
    }
    struct panel_layout layout = {.full_shape = m->scores->shape};
    layout.full_shape.dims[row_axis] = dim_ceil_div(row_count, width);
    shape_append(&layout.full_shape, width);
    layout.shape = shape_keep_axes(layout.full_shape, axes | (axes & INDEX_VAR_BIT(row_axis)) << 2);
    struct shape index = get_identity(m, &layout.shape);
    layout.score_index = shape_from_dims(index.dims, row_axis + 2);
    layout.score_index.dims[row_axis] =
        dim_min(dim_add(dim_mul(index.dims[row_axis], width), index.dims[row_axis + 2]),
                dim_sub(row_count, 1));
    return layout;
}

static struct node *arrange_mask(const struct match *m, const struct panel_layout *layout,
                                 const struct score_step *step, int input) {
    struct shape index = shape_substitute_index(&step->result.index, &layout->score_index);
    return graph_add_view(m->graph, m->replacements[step->result.node->operands[input]->id],
                          &layout->shape, &index);
}

/// (gate ? scale * product : 0) + bias. Either node may be NULL.
struct score_function {
    double scale;
    struct node *bias, *gate;
};

static struct node *select_by_step(struct graph *graph, const struct score_step *step,
                                   struct node *condition, struct node *kept, struct node *other) {
    return step->score_operand == 1 ? graph_select(graph, condition, kept, other)
                                    : graph_select(graph, condition, other, kept);
}

static void apply_step(const struct match *m, const struct panel_layout *layout,
                       const struct score_step *step, struct score_function *f) {
    struct graph *graph = m->graph;
    const struct shape *shape = &layout->shape;
    double scale = get_scale(step->result.node, step->score_operand);
    if (scale != 0) {
        f->scale *= scale;
        f->bias = f->bias ? multiply_by_constant(graph, f->bias, scale) : NULL;
    } else if (node_is_op(step->result.node, ELEMENTWISE_ADD)) {
        struct node *term = arrange_mask(m, layout, step, 1 - step->score_operand);
        f->bias = f->bias ? graph_add_binary(graph, ELEMENTWISE_ADD, f->bias, term) : term;
    } else {
        struct node *condition = arrange_mask(m, layout, step, 0);
        f->bias =
            select_by_step(graph, step, condition,
                           f->bias ? f->bias : graph_add_splat(graph, KILN_F32, shape, (scalar){0}),
                           arrange_mask(m, layout, step, 3 - step->score_operand));
        f->gate = select_by_step(
            graph, step, condition,
            f->gate ? f->gate : graph_add_splat(graph, KILN_I32, shape, (scalar){.integer = -1}),
            graph_add_splat(graph, KILN_I32, shape, (scalar){0}));
    }
}

/// Sets ATTENTION_KEY_BEGIN and ATTENTION_KEY_END. A NaN in a row leaves all of its keys unmasked.
static void add_key_ranges(const struct match *m, struct node **operands) {
    struct graph *graph = m->graph;
    int key_axis = m->row_axis + 1;
    struct node *bias = operands[ATTENTION_BIAS];
    struct node *maxima = graph_reduce_axes(graph, ELEMENTWISE_MAX, bias, INDEX_VAR_BIT(key_axis));
    struct node *gaps =
        graph_reduce_axes(graph, ELEMENTWISE_MAX,
                          graph_add_binary(graph, ELEMENTWISE_SUB, bias,
                                           graph_broadcast(graph, maxima, &bias->shape)),
                          INDEX_VAR_BIT(key_axis + 1));
    const struct shape *shape = &gaps->shape;
    struct node *is_masked = graph_add_binary(
        graph, ELEMENTWISE_LESS, gaps,
        graph_add_splat(graph, KILN_F32, shape, (scalar){.floating = -MIN_MASKING_GAP}));
    dim key = get_identity(m, shape).dims[key_axis];
    for (int is_end = 0; is_end < 2; is_end++) {
        struct node *bounds = graph_select(
            graph, is_masked,
            graph_add_index(graph, KILN_I64, shape, is_end ? 0 : shape->dims[key_axis]),
            graph_add_index(graph, KILN_I64, shape, dim_add(key, is_end)));
        operands[ATTENTION_KEY_BEGIN + is_end] = graph_reduce_axes(
            graph, is_end ? ELEMENTWISE_MAX : ELEMENTWISE_MIN, bounds, INDEX_VAR_BIT(key_axis));
    }
}

/// Sets the operands from ATTENTION_BIAS on, and returns the count of all. They are interned, so
/// the layers that share a mask compute them once.
static int add_mask_operands(const struct match *m, const struct panel_layout *layout,
                             const struct score_function *f, struct node **operands) {
    if (!f->bias)
        return ATTENTION_BIAS;
    operands[ATTENTION_BIAS] = graph_add_unary(m->graph, ELEMENTWISE_COPY, f->bias);
    operands[ATTENTION_GATE] = f->gate;
    add_key_ranges(m, operands);
    int count = ATTENTION_GATE + (f->gate != NULL);
    for (int i = ATTENTION_BIAS; i < count; i++) {
        struct shape shape = layout->full_shape;
        if (operands[i]->dtype == KILN_I64)
            shape = shape_keep_axes(shape, INDEX_VAR_BIT(m->row_axis + 1) - 1);
        operands[i] = graph_broadcast(m->graph, operands[i], &shape);
    }
    return count;
}

/// Returns the first `row_count` rows of the result as an attention node.
static struct node *build_fused_rows(const struct match *m, struct node *const *factors,
                                     dim row_count) {
    struct panel_layout layout = choose_panel_layout(m, row_count);
    struct score_function f = {.scale = 1};
    for (int i = m->step_count - 1; i >= 0; i--)
        apply_step(m, &layout, &m->steps[i], &f);
    struct node *queries =
        graph_slice(m->graph, factors[ATTENTION_QUERIES], m->row_axis, 0, 1, row_count);
    struct node *operands[ATTENTION_GATE + 1] = {multiply_by_constant(m->graph, queries, f.scale),
                                                 factors[ATTENTION_KEYS],
                                                 factors[ATTENTION_VALUES]};
    struct node node = {NODE_ATTENTION, KILN_F32, operands[ATTENTION_VALUES]->shape,
                        .zeroes_nan = m->zeroes_nan, .operands = operands};
    node.shape.dims[m->row_axis] = row_count;
    node.operand_count = add_mask_operands(m, &layout, &f, operands);
    return graph_add_node(m->graph, &node);
}

// ---- Decoding

/// Returns whether there may be few rows and yet many keys.
static bool may_decode(const struct match *m) {
    const dim *sizes = &m->scores->shape.dims[m->row_axis];
    return dim_get_lower_bound(sizes[0]) <= MAX_DECODING_ROWS &&
           (dim_is_constant(sizes[1]) || !dim_symbols_occur_in(sizes[1], sizes, 1));
}

/// Returns a @ b, or a @ transpose(b). The batch indices that share a matrix of `b` become rows.
static struct node *multiply_matrices(const struct match *m, struct node *a, struct node *b,
                                      bool transposes_b) {
    int k_axis = m->row_axis + transposes_b, column_axis = m->row_axis + !transposes_b;
    struct shape shape = a->shape, b_shape = b->shape;
    if (b->kind == NODE_VIEW) {
        index_var_set axes = shape_get_index_vars(&b->access->index[0]);
        b_shape = shape_keep_axes(b_shape, axes | -INDEX_VAR_BIT(m->row_axis));
    }
    shape.dims[m->row_axis + 1] = b_shape.dims[column_axis];
    struct access access = {.index = {get_identity(m, &shape), get_identity(m, &b_shape)}};
    b = graph_add_view(m->graph, b, &b_shape, &access.index[1]);
    dim k = access_add_reduction_var(m->graph, &access, b_shape.dims[k_axis], b_shape.dims[k_axis]);
    access.index[1].dims[column_axis] = access.index[0].dims[m->row_axis + 1];
    access.index[0].dims[m->row_axis + 1] = access.index[1].dims[k_axis] = k;
    return graph_contract(m->graph, a, b, &shape, &access);
}

/// Returns a copy of the elementwise, view or reduce `node` of the softmax, for the rows of
/// `scores`. The recursion is as deep as the softmax.
static struct node *copy_softmax(const struct match *m, const struct node *node,
                                 struct node *scores) {
    if (node == m->scores)
        return scores;
    if (node->kind == NODE_CONSTANT)
        return m->replacements[node->id];
    struct node copy = *node, *operands[3];
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = copy_softmax(m, node->operands[i], scores);
    copy.shape.dims[m->row_axis] = scores->shape.dims[m->row_axis];
    struct access access = node->access ? *node->access : (struct access){0};
    struct shape identity = get_identity(m, &copy.shape);
    access.index[0] = shape_substitute_index(&access.index[0], &identity);
    copy.access = node->access ? &access : NULL;
    return graph_copy_node(m->graph, &copy, operands);
}

/// Returns the first `row_count` rows of the result of `old`, from separate primitives.
static struct node *build_unfused_rows(const struct match *m, const struct node *old,
                                       struct node *const *factors, dim row_count) {
    struct node *queries =
        graph_slice(m->graph, factors[ATTENTION_QUERIES], m->row_axis, 0, 1, row_count);
    struct node *scores = multiply_matrices(m, queries, factors[ATTENTION_KEYS], true);
    struct panel_layout layout = {scores->shape, .score_index = get_identity(m, &scores->shape)};
    for (int i = m->step_count - 1; i >= 0; i--) {
        const struct score_step *step = &m->steps[i];
        struct node copy = *step->result.node, *operands[3];
        for (int j = 0; j < copy.operand_count; j++)
            operands[j] = j == step->score_operand ? scores : arrange_mask(m, &layout, step, j);
        copy.shape = scores->shape;
        scores = graph_copy_node(m->graph, &copy, operands);
    }
    return multiply_matrices(m, copy_softmax(m, old->operands[0], scores),
                             factors[ATTENTION_VALUES], false);
}

// ---- The pass

static struct node *fuse_node(struct rewriter *rewriter, const struct node *old,
                              struct node **operands) {
    struct match m = {rewriter->graph, rewriter->use_counts, rewriter->state};
    for (int i = 0; i < old->operand_count; i++)
        m.replacements[old->operands[i]->id] = operands[i];
    if (!match_attention(&m, old))
        return NULL;
    dim row_count = old->shape.dims[m.row_axis];
    struct panel_layout layout = choose_panel_layout(&m, row_count);
    if (shape_equal(&layout.shape, &layout.full_shape))
        return NULL; // The mask's panels would be as large as all of the scores.
    struct node *factors[] = {arrange_factor(&m, 0), arrange_factor(&m, 1),
                              arrange_values(&m, old)};
    if (!may_decode(&m))
        return build_fused_rows(&m, factors, row_count);
    // With two consumers, a narrow cache would be widened in memory for each token.
    if (node_widens_weights(node_get_source(factors[ATTENTION_KEYS])))
        return NULL;
    // One of the two parts has all of the rows, and the other costs nothing.
    dim is_few = dim_clamp(dim_sub(MAX_DECODING_ROWS + 1, row_count), 0, 1);
    dim few_count = dim_mul(dim_min(row_count, MAX_DECODING_ROWS), is_few);
    struct node *parts[] = {build_fused_rows(&m, factors, dim_sub(row_count, few_count)),
                            build_unfused_rows(&m, old, factors, few_count)};
    return graph_concat(m.graph, parts, 2, m.row_axis);
}

void fuse_attention(const struct graph *graph, struct graph *result) {
    graph_rewrite(graph, result, fuse_node,
                  NEW_ARRAY(get_scratch_arena(), struct node *, graph->nodes.count));
}
