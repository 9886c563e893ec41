#include "jit/codegen/contraction/weights.h"

#include "base/integer.h"
#include "hlir/view.h"
#include "hlir/weight_layout.h"
#include "jit/codegen/contraction/axes.h"

bool has_weights(const struct node *contraction) {
    return contraction->operands[1]->binding_time != RUN_TIME;
}

struct node *pad_columns(struct graph *graph, struct node *x, int nr) {
    int last = x->shape.rank - 1;
    return graph_pad(graph, x, last, 0, round_up(x->shape.dims[last], nr) - x->shape.dims[last],
                     (scalar){0});
}

struct node *arrange_weights_by_k(struct graph *graph, const struct node *contraction, int nr) {
    graph->instruction_index = contraction->instruction_index;
    return pad_columns(graph, graph_arrange_by_k(graph, contraction, contraction->operands[1]), nr);
}

struct node *arrange_padded_weights(struct graph *graph, const struct node *contraction, int nr,
                                    int64_t padded_k_size) {
    struct node *weights = arrange_weights_by_k(graph, contraction, nr);
    int64_t k_size = get_contraction_k_size(contraction);
    struct shape shape = {
        3, {weights->shape.dims[0], k_size, weights->shape.dims[weights->shape.rank - 1]}};
    return graph_pad(graph, graph_reshape(graph, weights, &shape), 1, 0, padded_k_size - k_size,
                     (scalar){0});
}

struct node *arrange_weights_in_panels(struct graph *graph, struct node *weights, int nr, int kr) {
    int last = weights->shape.rank - 1;
    struct shape split = {5,
                          {weights->shape.dims[0], shape_get_product(&weights->shape, 1, last) / kr,
                           kr, weights->shape.dims[last] / nr, nr}};
    return graph_transpose(graph, graph_reshape(graph, weights, &split), (int[]){0, 3, 1, 4, 2});
}

struct address get_packed_address(struct emitter *e, const struct node *contraction,
                                  struct node *packed) {
    struct shape batch = contraction_get_batch_shape(contraction),
                 index = shape_make_identity_index(e->dims, &batch);
    dim batch_stride = shape_get_product(&packed->shape, 1, packed->shape.rank);
    return (struct address){emit_buffer(e, packed),
                            dim_mul(shape_flatten_index(&batch, &index), batch_stride)};
}

struct address get_weights_address(struct emitter *e, const struct node *contraction) {
    return get_packed_address(e, contraction, e->descriptor->packed_weights);
}

void pack_panels(struct graph *graph, const struct node *contraction,
                 struct contraction_descriptor *descriptor) {
    if (has_weights(contraction))
        descriptor->packed_weights = arrange_weights_in_panels(
            graph, arrange_weights_by_k(graph, contraction, descriptor->nr), descriptor->nr,
            descriptor->kr);
}

struct address get_panel_address(struct emitter *e, const struct node *contraction,
                                 struct address packed, dim first_column, int nr) {
    dim offset = dim_add(packed.offset, dim_mul(first_column, get_contraction_k_size(contraction)));
    offset = dim_add(offset, dim_mul(get_contraction_k_index(contraction), nr));
    dim column = make_unbounded_index(e, get_column_axis(contraction));
    return (struct address){packed.buffer, dim_add(offset, dim_sub(column, first_column))};
}
