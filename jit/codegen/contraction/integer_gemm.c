// The generator for matmuls and convolutions of u8 by i8.
//
//   for each task: a range of rows, and a range of columns
//       unless the rows of A are contiguous and equally spaced, copy them so that they are
//       unless the target has integer dot products, separate their outliers (outliers.h)
//       for each panel
//           multiply the rows by it (integer_panel.h), and apply the epilogue to the sums
#include "base/integer.h"
#include "hlir/view.h"
#include "hlir/weight_layout.h"
#include "jit/codegen/contraction/cost_model.h"
#include "jit/codegen/contraction/integer_panel.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

enum {
    TASK_SUM_BYTES = 16 << 10, // Half of an L1 cache.
    BLOCK_COLUMNS = 32,        // The epilogue is applied to at least this many at once.
    MIN_TASK_ROWS = 32,
    EPILOGUE_WORK = 32, // For each element of the result, in multiply-adds.
    MAX_UNROLLED_VECTORS = 4,
};

static int64_t get_padded_k_size(const struct node *contraction) {
    return round_up(get_contraction_k_size(contraction), CHUNK_BYTES);
}

void integer_gemm_pack_weights(struct graph *graph, const struct node *contraction,
                               struct contraction_descriptor *descriptor) {
    int nr = integer_panel_choose_width(graph->target, KILN_U8,
                                        contraction->shape.dims[get_column_axis(contraction)]);
    descriptor->mr = 1;
    descriptor->nr = nr;
    descriptor->kr = STEP_BYTES;
    descriptor->nc = nr * ceil_divide(BLOCK_COLUMNS, nr);
    struct node *weights =
        arrange_padded_weights(graph, contraction, nr, get_padded_k_size(contraction));
    descriptor->packed_weights =
        arrange_panels_in_planes(graph, arrange_weights_in_panels(graph, weights, nr, STEP_BYTES));
    if (graph->target->has_integer_dot)
        return;
    descriptor->overflow_plans = graph_plan_overflow(graph, descriptor->packed_weights);
    struct node *sums =
        pad_columns(graph, graph_sum_columns(graph, contraction, contraction->operands[1]), nr);
    descriptor->column_sums = graph_reshape(
        graph, sums, &(struct shape){3, {sums->shape.dims[0], sums->shape.dims[1] / nr, nr}});
}

// ---- The rows of A

/// The innermost reduction axes, along which A is contiguous.
struct contiguous_run {
    int first_axis;
    int64_t length;
};

static struct contiguous_run find_contiguous_run(const struct gemm *g) {
    const struct shape *extents = &g->node->access->reduction_extents;
    struct contiguous_run run = {extents->rank, 1};
    dim stride = 0;
    while (run.first_axis > 0 &&
           dim_get_stride(g->a.offset, FIRST_REDUCTION_VAR + run.first_axis - 1, &stride) &&
           stride == run.length)
        run.length *= extents->dims[--run.first_axis];
    return run;
}

static void copy_vector(struct emitter *e, ir_value source, ir_value destination, dim offset,
                        int width) {
    ir_value bytes =
        emit_load(e, ir_make_vector_type(KILN_U8, width), (struct address){source, offset}, width);
    emit_store(e, bytes, (struct address){destination, offset}, width);
}

/// Copies `length` bytes. The last vector overlaps the one before, so that none is partial.
static void copy_bytes(struct emitter *e, ir_value source, ir_value destination, int64_t length,
                       dim generic_length) {
    int width = e->target->vector_bytes;
    while (width > length)
        width /= 2;
    bool is_unrolled = length <= (int64_t)MAX_UNROLLED_VECTORS * width;
    dim last = dim_sub(is_unrolled ? length : generic_length, width);
    for (int64_t offset = 0; is_unrolled && offset < last; offset += width)
        copy_vector(e, source, destination, offset, width);
    if (!is_unrolled) {
        copy_vector(e, source, destination, emit_loop(e, 0, last, width), width);
        ir_end_block(e->ir);
    }
    copy_vector(e, source, destination, last, width);
}

/// Copies the task's rows of A to `buffer`, `row_stride` apart.
static void copy_rows(const struct gemm *g, ir_value buffer, int64_t row_stride) {
    struct emitter *e = g->e;
    const struct access *access = g->node->access;
    struct contiguous_run run = find_contiguous_run(g);
    index_var_set loop_vars = gemm_get_row_vars(g) | (INDEX_VAR_BIT(run.first_axis) - 1)
                                                         << FIRST_REDUCTION_VAR;
    struct shape identity = shape_make_identity_index(e->dims, &g->row_shape);
    dim packed_offset =
        dim_add(dim_mul(shape_flatten_index(&g->row_shape, &identity), row_stride),
                shape_flatten_index(&access->reduction_extents, &access->reduction_vars));
    struct loop_position position = gemm_make_origin(g);
    struct address source = emit_generic_address(&position, g->a, KILN_U8, 0);
    struct address destination = {emit_generic_pointer(e, (struct address){buffer}, KILN_U8),
                                  emit_generic_offset(&position, packed_offset, 0)};
    struct region loops = g->region;
    FOR_EACH_INDEX_VAR (index_var, loop_vars)
        loops.intervals[index_var] = emit_generic_interval(e, loops.intervals[index_var], 1);
    dim length = emit_generic_size(e, run.length);

    int depth = ir_get_depth(e->ir);
    begin_microkernel(e, "copy rows");
    FOR_EACH_INDEX_VAR (index_var, loop_vars)
        loop_position_bind(
            &position, index_var,
            emit_loop(e, loops.intervals[index_var].begin, loops.intervals[index_var].end, 1));
    source.offset = loop_position_substitute(&position, source.offset);
    destination.offset = loop_position_substitute(&position, destination.offset);
    ir_value source_pointer = emit_element_pointer(e, source, KILN_U8);
    copy_bytes(e, source_pointer, emit_element_pointer(e, destination, KILN_U8), run.length,
               length);
    ir_end_to_depth(e->ir, depth);
}

/// Fills the end of each row with its first byte. Its weights are zero, but an arbitrary value
/// would be an outlier.
static void pad_rows(struct emitter *e, const struct byte_rows *rows, int64_t k_size) {
    int depth = ir_get_depth(e->ir);
    dim end = emit_generic_size(e, k_size);
    begin_microkernel(e, "pad rows");
    dim start = dim_mul(emit_loop(e, 0, rows->count, 1), rows->stride);
    ir_value first =
        emit_load(e, ir_make_vector_type(KILN_U8, 1), (struct address){rows->data, start}, 1);
    emit_store(e, ir_emit_splat(e->ir, first, CHUNK_BYTES),
               (struct address){rows->data, dim_add(start, end)}, CHUNK_BYTES);
    ir_end_to_depth(e->ir, depth);
}

static struct byte_rows prepare_rows(struct gemm *g) {
    struct emitter *e = g->e;
    int64_t k_size = get_contraction_k_size(g->node), row_bytes = get_padded_k_size(g->node);
    g->a = prepare_operand_tile(e, g->group, 0, &g->region, ACCESS_ALONG_K, false);
    struct byte_rows rows = {.count = emit_generic_value(e, gemm_get_task_rows(g).count),
                             .chunk_count = emit_generic_size(e, row_bytes / CHUNK_BYTES)};
    dim stride = 0;
    if (find_contiguous_run(g).length == row_bytes &&
        gemm_get_row_stride(g, g->a.offset, &stride)) {
        rows.data = gemm_emit_origin_pointer(g, g->a, KILN_U8);
        rows.stride = emit_generic_size(e, stride);
        return rows;
    }
    stride = choose_row_stride(k_size < row_bytes ? row_bytes + CHUNK_BYTES : row_bytes);
    ir_value buffer = emit_scratch(e, dim_mul(gemm_get_row_capacity(g), stride));
    copy_rows(g, buffer, stride);
    rows.data = emit_generic_pointer(e, (struct address){buffer}, KILN_U8);
    rows.stride = emit_generic_size(e, stride);
    if (k_size < row_bytes && e->descriptor->overflow_plans)
        pad_rows(e, &rows, k_size);
    return rows;
}

// ---- The kernel

static void adjust_tiling(const struct gemm *g) {
    struct tiling *tiling = &g->e->kernel->tiling;
    int64_t k_size = get_padded_k_size(g->node);
    int64_t cached_rows = max_i64(g->e->target->nominal_cache_bytes / 2 / k_size, MIN_TASK_ROWS);
    tiling->row_cache_bytes = 0;
    tiling->row_limit =
        min_i64(TASK_SUM_BYTES / ((int64_t)sizeof(int32_t) * g->tile.nr), cached_rows);
    tiling->row_cost = (double)k_size / 4;
    tiling->column_cost = (double)k_size / 8;
    tiling->column_setup_cost = (double)k_size / 2 / g->lanes;
    tiling->element_work = k_size + EPILOGUE_WORK;
    tiling->lanes *= get_integer_speedup(g->e->target);
}

/// Multiplies the rows by each panel of the current block.
static void multiply_block(struct gemm g, struct integer_panel panel) {
    const struct contraction_descriptor *descriptor = g.e->descriptor;
    int depth = ir_get_depth(g.e->ir);
    struct interval *columns = &g.region.intervals[g.column_axis];
    columns->begin = emit_loop(g.e, columns->begin, columns->end, panel.nr);
    panel.weights = get_panel_planes(&g, descriptor->packed_weights);
    if (descriptor->overflow_plans) {
        panel.plans = gemm_emit_panel_pointer(&g, descriptor->overflow_plans, panel.nr);
        panel.column_sums = gemm_emit_panel_pointer(&g, descriptor->column_sums, panel.nr);
    }
    panel.sums = gemm_emit_origin_pointer(&g, g.epilogue.buffer, KILN_I32);
    panel.sum_stride = g.tile.nr;
    integer_panel_emit(&panel);
    ir_end_to_depth(g.e->ir, depth);
}

void integer_gemm_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct contraction_descriptor *descriptor = e->descriptor;
    int64_t row_bytes = get_padded_k_size(group->contraction);
    struct gemm g = gemm_create(
        e, group, (struct register_tile){.mr = 1, .nr = (int)descriptor->nc}, (double)row_bytes);
    adjust_tiling(&g);
    gemm_open_task(&g);
    struct integer_panel panel = {e, KILN_U8, descriptor->nr, prepare_rows(&g)};
    if (descriptor->overflow_plans)
        panel.separated = emit_outlier_separation(e, &panel.a, gemm_get_row_capacity(&g), row_bytes,
                                                  group->contraction->shape.dims[g.column_axis]);

    gemm_open_panel(&g);
    g.epilogue = epilogue_open(e, group, &g.region, 0);
    multiply_block(g, panel);
    epilogue_close(&g.epilogue);
}
