// A layout of packed weights in which consecutive steps along k are in different planes, far apart.
//
// A product with one row is bound by memory, and a core reads several streams about a fifth faster
// than one: each has its own prefetcher state and its own DRAM banks.
#pragma once

#include "jit/codegen/contraction/gemm.h"

enum { PLANE_COUNT = 4 };

/// Rearranges `panels`, of shape [batch, panel, step, column, 4 bytes], as [batch, plane, panel,
/// step / PLANE_COUNT, column, 4 bytes]. The step count must be a multiple of PLANE_COUNT.
struct node *arrange_panels_in_planes(struct graph *graph, struct node *panels);

/// The steps of one panel, in groups of PLANE_COUNT. Strides count 32-bit words.
struct weight_planes {
    ir_value data;
    dim plane_stride, group_stride;
    int nr;
};

/// Returns the generic planes of the current panel of `packed`. Call before opening a microkernel.
struct weight_planes get_panel_planes(const struct gemm *g, struct node *packed);

/// Returns the address of the first column of the step in `plane` of `group`.
struct address get_step_address(struct emitter *e, const struct weight_planes *planes, dim group,
                                dim plane);

/// Prefetches as many weights as a group has, some way ahead of `group`.
void prefetch_planes(struct emitter *e, const struct weight_planes *planes, dim group);
