// Embedding lookups that read a constant table in its stored type.
#include "hlir/int4.h"
#include "hlir/quantization/quantization.h"

static struct node *gather_from(struct graph *graph, const struct node *gather,
                                struct node *table) {
    scalar value = {0};
    if (node_is_splat(table, &value))
        return graph_add_splat(graph, table->dtype, &gather->shape, value);
    struct node copy = *gather;
    copy.dtype = table->dtype;
    return graph_copy_node(graph, &copy, (struct node *[]){table, gather->operands[1]});
}

/// Returns whether `gather` copies whole rows of an even length.
static bool gathers_even_rows(const struct graph *graph, const struct node *gather) {
    const struct shape *index = &gather->access->index[0], *table = &gather->operands[0]->shape;
    int last = gather->shape.rank - 1;
    if (last < 0 || dim_mod(gather->shape.dims[last], 2) != 0)
        return false;
    struct shape outer_index = shape_from_dims(index->dims, index->rank - 1);
    index_var_set outer_vars = shape_get_index_vars(&outer_index) |
                               dim_get_index_vars(view_get_offset(graph, gather->operands[1]));
    return !(outer_vars & INDEX_VAR_BIT(last)) &&
           table->dims[table->rank - 1] == gather->shape.dims[last] &&
           index->dims[index->rank - 1] ==
               dim_make_index_var(graph->dim_pool, last, gather->shape.dims[last]);
}

/// Gathers packed rows, and unpacks only those.
static struct node *gather_int4(struct graph *graph, const struct node *gather,
                                struct node *table) {
    int last = gather->shape.rank - 1;
    dim byte_count = dim_div(gather->shape.dims[last], 2);
    struct access access = *gather->access;
    access.index[0].dims[access.index[0].rank - 1] =
        dim_make_index_var(graph->dim_pool, last, byte_count);
    struct node *indices = graph_slice(graph, gather->operands[1], last, 0, 1, byte_count);
    struct node packed = {NODE_GATHER, table->dtype, indices->shape, .access = &access,
                          .operand_count = 2};
    return graph_unpack_int4(
        graph,
        graph_copy_node(graph, &packed, (struct node *[]){graph_pack_int4(graph, table), indices}));
}

struct node *gather_before_widening(struct graph *graph, const struct node *node) {
    const struct node *table = node->operands[0], *widening = node_get_source(table);
    if (table->binding_time == RUN_TIME || !node_widens_weights(widening))
        return NULL;
    struct node *operands[3], result = *widening;
    for (int i = 0; i < widening->operand_count; i++) {
        struct node *part = graph_apply_view(graph, table, widening->operands[i]);
        operands[i] = i == 0 && node_holds_int4(part) && gathers_even_rows(graph, node)
                          ? gather_int4(graph, node, part)
                          : gather_from(graph, node, part);
    }
    result.shape = node->shape;
    return graph_copy_node(graph, &result, operands);
}
