#include "jit/codegen/contraction/narrow_weights.h"

#include "base/integer.h"
#include "hlir/int4.h"
#include "hlir/view.h"
#include "hlir/weight_layout.h"
#include "jit/codegen/constant_operands.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"
#include "jit/codegen/quantization.h"

enum { VALUES, SCALE, ZERO_POINT };
enum { MIN_BLOCK_SIZE = 8, MAX_BLOCK_SIZE = 4096, PREFETCH_BLOCKS = 16 };

// ---- Recognising

/// Maps `index` in `node` to that in its source.
static struct shape index_source(const struct node *node, const struct shape *index) {
    return node->kind == NODE_VIEW ? shape_substitute_index(&node->access->index[0], index)
                                   : *index;
}

/// Returns the offset of the scale or the zero point, in terms of the contraction's variables.
static dim get_parameter_offset(const struct node *contraction, int operand) {
    const struct node *weights = contraction->operands[1];
    const struct node *parameter = node_get_source(weights)->operands[operand];
    struct shape index = index_source(weights, &contraction->access->index[1]);
    index = index_source(parameter, &index);
    return shape_flatten_index(&node_get_source(parameter)->shape, &index);
}

static dim substitute_k(dim offset, dim k) {
    dim values[INDEX_VAR_COUNT] = {[FIRST_REDUCTION_VAR] = k};
    return dim_simplify_div_mod(dim_substitute(offset, INDEX_VAR_BIT(FIRST_REDUCTION_VAR), values));
}

/// Returns the length of the blocks of k within which `offset` is constant, or 1 if it finds none.
static int64_t find_block_size(const struct node *contraction, dim offset) {
    int64_t k_size = get_contraction_k_size(contraction), size = MIN_BLOCK_SIZE;
    if (!(dim_get_index_vars(offset) & INDEX_VAR_BIT(FIRST_REDUCTION_VAR)))
        return k_size;
    while (size < min_i64(k_size, MAX_BLOCK_SIZE) &&
           substitute_k(offset, size) == substitute_k(offset, 0))
        size += MIN_BLOCK_SIZE;
    struct dim_pool *pool = dim_get_node(offset)->pool;
    dim block = dim_make_index_var(pool, FIRST_FREE_VAR, ceil_divide(k_size, size));
    dim k = dim_add(dim_mul(block, size), dim_make_index_var(pool, FIRST_FREE_VAR + 1, size));
    return dim_get_index_vars(substitute_k(offset, k)) & INDEX_VAR_BIT(FIRST_FREE_VAR + 1) ? 1
                                                                                           : size;
}

bool find_weight_encoding(const struct node *contraction, struct weight_encoding *encoding) {
    const struct node *widening = node_get_source(contraction->operands[1]);
    if (!node_is_weighted_gemm(contraction) || contraction->access->reduction_extents.rank != 1 ||
        !node_widens_weights(widening))
        return false;
    int64_t k_size = get_contraction_k_size(contraction);
    *encoding =
        (struct weight_encoding){.dtype = widening->operands[VALUES]->dtype, .block_size = k_size};
    if (widening->op == ELEMENTWISE_CAST)
        return true;
    for (int operand = SCALE; operand <= ZERO_POINT; operand++) {
        int64_t size = find_block_size(contraction, get_parameter_offset(contraction, operand));
        if (size == 1 ||
            (size != k_size && encoding->block_size != k_size && size != encoding->block_size))
            return false;
        encoding->block_size = min_i64(encoding->block_size, size);
    }
    encoding->is_int4 =
        node_holds_int4(widening->operands[VALUES]) && k_size % INT4_WORD_LENGTH == 0;
    return true;
}

// ---- Packing

/// Returns `operand` of the node that widens the weights, as [batch, k, column].
static struct node *arrange_operand(struct graph *graph, const struct node *contraction,
                                    int operand) {
    const struct node *weights = contraction->operands[1];
    return graph_arrange_by_k(
        graph, contraction,
        graph_apply_view(graph, weights, node_get_source(weights)->operands[operand]));
}

/// Returns one row of the scale or the zero point for each block.
static struct node *pack_parameter(struct graph *graph, const struct node *contraction, int operand,
                                   const struct contraction_descriptor *descriptor,
                                   int column_alignment) {
    int64_t block_size = descriptor->encoding.block_size;
    struct node *rows =
        graph_slice(graph, arrange_operand(graph, contraction, operand), 1, 0, block_size,
                    ceil_divide(get_contraction_k_size(contraction), block_size));
    rows = graph_add_unary(graph, ELEMENTWISE_COPY, pad_columns(graph, rows, column_alignment));
    return arrange_weights_in_panels(graph, rows, descriptor->nr, 1);
}

void pack_narrow_weights(struct graph *graph, const struct node *contraction,
                         struct contraction_descriptor *descriptor, int column_alignment) {
    struct weight_encoding *encoding = &descriptor->encoding;
    find_weight_encoding(contraction, encoding);
    graph->instruction_index = contraction->instruction_index;
    struct node *values = arrange_operand(graph, contraction, VALUES);
    if (encoding->is_int4)
        values = graph_move_axis(
            graph, graph_pack_int4(graph, graph_move_axis(graph, values, 1, 2)), 2, 1);
    descriptor->packed_weights =
        arrange_weights_in_panels(graph, pad_columns(graph, values, column_alignment),
                                  descriptor->nr, encoding->is_int4 ? INT4_WORD_LENGTH / 2 : 1);
    if (dtype_is_floating(encoding->dtype))
        return;
    encoding->scales = pack_parameter(graph, contraction, SCALE, descriptor, column_alignment);
    scalar zero_point = {0};
    if (node_is_splat(node_get_source(contraction->operands[1])->operands[ZERO_POINT], &zero_point))
        encoding->uniform_zero_point = (int)zero_point.integer;
    else
        encoding->zero_points =
            pack_parameter(graph, contraction, ZERO_POINT, descriptor, column_alignment);
}

// ---- Decoding

struct narrow_panel narrow_panel_create(const struct gemm *g) {
    const struct contraction_descriptor *descriptor = g->e->descriptor;
    const struct weight_encoding *encoding = &descriptor->encoding;
    struct narrow_panel panel = {g->e, encoding, descriptor->nr, g->lanes};
    if (descriptor->a_dtype == KILN_I8)
        panel.planes = get_panel_planes(g, descriptor->packed_weights);
    else
        panel.values = gemm_emit_panel_pointer(g, descriptor->packed_weights, panel.nr);
    if (encoding->scales)
        panel.scales = gemm_emit_panel_pointer(g, encoding->scales, panel.nr);
    if (encoding->zero_points)
        panel.zero_points = gemm_emit_panel_pointer(g, encoding->zero_points, panel.nr);
    else if (encoding->uniform_zero_point)
        panel.uniform_zero_point = emit_generic_size(g->e, encoding->uniform_zero_point);
    return panel;
}

static ir_value load_vector(const struct narrow_panel *panel, ir_value pointer, kiln_dtype dtype,
                            dim row, int column) {
    return emit_load(panel->e, ir_make_vector_type(dtype, panel->lanes),
                     (struct address){pointer, dim_add(dim_mul(row, panel->nr), column)},
                     panel->lanes);
}

struct block_parameters narrow_panel_load_parameters(const struct narrow_panel *panel,
                                                     dim group_index, int group_length,
                                                     int column) {
    struct ir *ir = panel->e->ir;
    const struct weight_encoding *encoding = panel->encoding;
    bool has_blocks = encoding->scales->shape.dims[2] > 1;
    dim block = has_blocks ? dim_div(group_index, encoding->block_size / group_length) : 0;
    if (has_blocks && column == 0)
        emit_prefetch(
            panel->e, KILN_F32,
            (struct address){panel->scales, dim_mul(dim_add(block, PREFETCH_BLOCKS), panel->nr)});
    ir_value zero_point =
        panel->zero_points
            ? load_vector(panel, panel->zero_points, encoding->dtype, block, column)
            : ir_emit_splat(
                  ir, ir_emit_convert(ir, emit_dim(panel->e, panel->uniform_zero_point), KILN_I32),
                  panel->lanes);
    zero_point = ir_emit_convert(ir, zero_point, KILN_I32);
    return (struct block_parameters){load_vector(panel, panel->scales, KILN_F32, block, column),
                                     zero_point};
}

int get_decode_group_length(const struct node *contraction) {
    return get_contraction_k_size(contraction) % INT4_WORD_LENGTH == 0 ? INT4_WORD_LENGTH : 1;
}

static ir_value extract_int4(struct ir *ir, ir_value words, int index, kiln_dtype dtype) {
    if (dtype == KILN_U8)
        return emit_integer_constant_op(
            ir, IR_AND,
            emit_integer_constant_op(ir, IR_SHIFT_RIGHT, words, (int64_t)INT4_BITS * index),
            INT4_MASK);
    words = emit_integer_constant_op(ir, IR_SHIFT_LEFT, words, 32 - INT4_BITS * (index + 1));
    return emit_integer_constant_op(ir, IR_SHIFT_RIGHT, words, 32 - INT4_BITS);
}

void narrow_panel_decode(const struct narrow_panel *panel, dim group_index, int group_length,
                         int column, ir_value *weights) {
    struct emitter *e = panel->e;
    const struct weight_encoding *encoding = panel->encoding;
    struct block_parameters block = {0};
    if (encoding->scales)
        block = narrow_panel_load_parameters(panel, group_index, group_length, column);
    ir_value words =
        encoding->is_int4 ? load_vector(panel, panel->values, KILN_I32, group_index, column) : 0;
    for (int i = 0; i < group_length; i++) {
        dim k = dim_add(dim_mul(group_index, group_length), i);
        ir_value value = words ? extract_int4(e->ir, words, i, encoding->dtype)
                               : load_vector(panel, panel->values, encoding->dtype, k, column);
        weights[i] = encoding->scales
                         ? emit_quantization(e, ELEMENTWISE_DEQUANTIZE,
                                             (ir_value[]){value, block.scale, block.zero_point})
                         : emit_cast(e, value, encoding->dtype, KILN_F32);
    }
}

void narrow_panel_prefetch(const struct narrow_panel *panel, dim group_index, int group_length) {
    enum { CACHE_LINE_BYTES = 64, PREFETCH_BYTES = 2048 };
    const struct weight_encoding *encoding = panel->encoding;
    int64_t group_bytes = (int64_t)group_length * panel->nr * dtype_get_size(encoding->dtype) /
                          (encoding->is_int4 ? 2 : 1);
    for (int64_t byte = 0; byte < group_bytes; byte += CACHE_LINE_BYTES)
        emit_prefetch(panel->e, KILN_U8,
                      (struct address){panel->values, dim_add(dim_mul(group_index, group_bytes),
                                                              PREFETCH_BYTES + byte)});
}
