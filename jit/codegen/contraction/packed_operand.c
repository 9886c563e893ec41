// A GEMM whose second operand is packed during the run, by a kernel of its own.
//
// Otherwise each task, and each row tile of a pipeline, copies the panels for itself. Many rows
// repay packing once, after which the operand is read as weights are.
#include "hlir/view.h"
#include "hlir/weight_layout.h"
#include "jit/codegen/contraction/gemm.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/weights.h"

bool packed_operand_is_applicable(const struct contraction_algorithm *algorithm,
                                  const struct selection_options *options,
                                  const struct node *contraction) {
    (void)algorithm, (void)options;
    const struct shape *shape = &contraction->shape, *b_shape = &contraction->operands[1]->shape;
    struct shape rows = contraction_get_row_shape(contraction),
                 batch = contraction_get_batch_shape(contraction);
    dim matrix_size = dim_mul(get_contraction_k_size(contraction), shape->dims[shape->rank - 1]);
    return !has_weights(contraction) && !contraction_is_depthwise(contraction) &&
           dim_is_constant(matrix_size) && contraction->access->reduction_extents.rank == 1 &&
           dim_get_lower_bound(shape_count_elements(&rows)) >= MIN_ROWS_PER_COPY &&
           shape_count_elements(b_shape) == dim_mul(shape_count_elements(&batch), matrix_size);
}

/// Returns the index in the panels of each element of the second operand.
static struct shape index_panels(struct graph *graph, const struct node *contraction, int nr) {
    struct shape batch = contraction_get_batch_shape(contraction),
                 batch_index = {.rank = batch.rank};
    dim values[INDEX_VAR_COUNT] = {0};
    invert_second_operand_index(graph->dim_pool, contraction, values);
    for (int axis = 0; axis < get_column_axis(contraction); axis++)
        batch_index.dims[axis] = values[axis];
    dim column = values[get_column_axis(contraction)];
    return (struct shape){5,
                          {shape_flatten_index(&batch, &batch_index), dim_div(column, nr),
                           values[FIRST_REDUCTION_VAR], dim_mod(column, nr), 0}};
}

struct node *packed_operand_pack(struct graph *graph, const struct node *contraction) {
    int nr = gemm_choose_kernel_tile(graph->target, contraction, false).nr;
    struct node *panels =
        arrange_weights_in_panels(graph, arrange_weights_by_k(graph, contraction, nr), nr, 1);
    struct shape index = index_panels(graph, contraction, nr);
    return graph_add_view(graph, graph_add_unary(graph, ELEMENTWISE_COPY, panels),
                          &contraction->operands[1]->shape, &index);
}

void packed_operand_describe(struct graph *graph, const struct node *contraction,
                             struct contraction_descriptor *descriptor) {
    set_register_tile(descriptor, gemm_choose_kernel_tile(graph->target, contraction, false));
    descriptor->packed_weights = node_get_source(contraction->operands[1]);
}
