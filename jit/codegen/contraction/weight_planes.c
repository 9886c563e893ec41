#include "jit/codegen/contraction/weight_planes.h"

#include "hlir/view.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

struct node *arrange_panels_in_planes(struct graph *graph, struct node *panels) {
    const dim *sizes = panels->shape.dims;
    struct shape split = {
        6, {sizes[0], sizes[1], sizes[2] / PLANE_COUNT, PLANE_COUNT, sizes[3], sizes[4]}};
    return graph_move_axis(graph, graph_reshape(graph, panels, &split), 3, 1);
}

struct weight_planes get_panel_planes(const struct gemm *g, struct node *packed) {
    const struct shape *shape = &packed->shape;
    int nr = (int)shape->dims[4];
    struct address address = get_packed_address(g->e, g->node, packed);
    dim panel = dim_div(g->region.intervals[g->column_axis].begin, nr);
    address.offset = dim_add(address.offset, dim_mul(panel, shape_get_product(shape, 3, 6)));
    return (struct weight_planes){gemm_emit_origin_pointer(g, address, packed->dtype),
                                  emit_generic_size(g->e, shape_get_product(shape, 2, 5)), nr, nr};
}

struct address get_step_address(struct emitter *e, const struct weight_planes *planes, dim group,
                                dim plane) {
    struct address start = {planes->data, dim_mul(plane, planes->plane_stride)};
    return (struct address){emit_element_pointer(e, start, KILN_I32),
                            dim_mul(group, planes->group_stride)};
}

void prefetch_planes(struct emitter *e, const struct weight_planes *planes, dim group) {
    enum { CACHE_LINE_WORDS = 16, PREFETCH_WORDS = 128 };
    for (int plane = 0; plane < PLANE_COUNT; plane++) {
        struct address step = get_step_address(e, planes, group, plane);
        for (int word = 0; word < planes->nr; word += CACHE_LINE_WORDS)
            emit_prefetch(
                e, KILN_I32,
                (struct address){step.buffer, dim_add(step.offset, PREFETCH_WORDS + word)});
    }
}
