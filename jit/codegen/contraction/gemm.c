// The GEMM generator, for matmul and for ordinary and grouped convolution.
//
//   for each task: a range of rows, and a range of columns
//       prepare the rows of A
//       for each panel of nr columns
//           for each k block, whose weights stay in cache
//               for each register tile of mr rows: accumulate, then store or apply the epilogue
//
// The rows are all the axes that the weights do not depend on, flattened, so a tile can cross from
// one image row to the next. Each of its rows has its own pointer; there is no im2col buffer.
#include "jit/codegen/contraction/gemm.h"

#include "base/integer.h"
#include "jit/codegen/contraction/cache_products.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/task_packing.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

enum {
    K_BLOCK_SIZE = 256, // Accumulators restart this often, which also bounds rounding error.
    // An epilogue in registers needs its own copy of the tiles' code. It repays the compile time
    // only if it is cheap, and if the sum is short enough for a second pass to matter.
    MAX_FUSED_COST = 14,
    MAX_FUSED_K = 384,
    MAX_TINY_K = 32,   // Up to this k, the setup of a tile or of a call is a significant cost.
    MAX_SHORT_K = 128, // Above this k, computing a row's address is a negligible cost.
};

static int find_last_row_axis(const struct shape *rows) {
    int axis = rows->rank - 1;
    while (axis > 0 && rows->dims[axis] == 1)
        axis--;
    return axis;
}

/// The tiling's axes are the result's, with the columns first, so that a thread that runs
/// consecutive tasks reads only part of the weights.
static void describe_tiling(const struct gemm *g, double row_bytes) {
    struct tiling *tiling = &g->e->kernel->tiling;
    const struct shape *shape = &g->node->shape;
    int element_size = dtype_get_size(g->node->dtype), last_row = find_last_row_axis(&g->row_shape);
    double k_size = dim_estimate_value(get_contraction_k_size(g->node));

    tiling_add(tiling, TILE_COLUMNS, shape->dims[g->column_axis], g->tile.nr, 0);
    for (int axis = 0; axis < g->column_axis; axis++)
        tiling_add(tiling, g->row_shape.dims[axis] == 1 ? TILE_FIXED : TILE_ROWS, shape->dims[axis],
                   axis == last_row ? g->tile.mr : 1, INDEX_VAR_BIT(axis));

    tiling->row_cache_bytes = 4 * (row_bytes + element_size * g->tile.nr);
    tiling->row_limit = (k_size <= MAX_TINY_K ? 16 : 8) * min_i64(g->tile.mr, MAX_MR);
    if (!g->e->descriptor->packed_weights) // Each task copies its columns of the second operand.
        tiling->row_limit = max_i64(tiling->row_limit, MIN_ROWS_PER_COPY);

    tiling->row_cost = row_bytes / 16;
    tiling->column_cost = k_size * element_size / 16;
    tiling->element_work = dim_add(get_contraction_k_size(g->node), 4);
    tiling->lanes = g->lanes;
}

// ---- Rows

struct row_range gemm_get_task_rows(const struct gemm *g) {
    struct shape first = {.rank = g->row_shape.rank}, last = first;
    for (int axis = 0; axis < g->column_axis; axis++) {
        first.dims[axis] = g->row_shape.dims[axis] == 1 ? 0 : g->region.intervals[axis].begin;
        last.dims[axis] =
            g->row_shape.dims[axis] == 1 ? 0 : dim_sub(g->region.intervals[axis].end, 1);
    }
    dim begin = shape_flatten_index(&g->row_shape, &first),
        end = dim_add(shape_flatten_index(&g->row_shape, &last), 1);
    struct row_range range = {emit_local(g->e, begin)};
    range.count = emit_local(g->e, dim_sub(end, begin));
    return range;
}

bool gemm_begin_few_rows(const struct gemm *g, int max_rows) {
    dim row_count = shape_count_elements(&g->row_shape);
    bool is_possible = dim_get_lower_bound(row_count) <= max_rows;
    if (is_possible)
        emit_if_less(g->e, row_count, max_rows + 1);
    return is_possible;
}

bool gemm_begin_many_rows(const struct gemm *g, int max_rows) {
    dim row_count = shape_count_elements(&g->row_shape);
    bool is_possible = !dim_is_provably_le(row_count, max_rows);
    if (is_possible && dim_get_lower_bound(row_count) <= max_rows)
        ir_begin_else(g->e->ir);
    return is_possible;
}

struct vector_loop gemm_start_k_loop(const struct gemm *g, dim row, int unroll_factor) {
    struct loop_position position = gemm_make_row_position(g, row);
    int inner_var = get_last_reduction_var(g->node);
    for (int index_var = FIRST_REDUCTION_VAR; index_var < inner_var; index_var++)
        loop_position_bind(&position, index_var,
                           emit_loop(g->e, 0, g->region.intervals[index_var].end, 1));
    return vector_loop_start(&position, inner_var, 0, g->region.intervals[inner_var].end,
                             unroll_factor);
}

/// Emits tiles of `tile_rows` rows over the first `covered` rows of `range`, which must be a
/// multiple of `tile_rows`. Returns the remaining rows.
static struct row_range emit_tile_loop(const struct gemm *g, struct row_range range, dim covered,
                                       int tile_rows) {
    struct emitter *e = g->e;
    if (covered == 0)
        return range;
    int depth = ir_get_depth(e->ir);
    dim end = emit_local(e, dim_add(range.first, covered));
    dim row = emit_local(e, emit_loop(e, range.first, end, tile_rows));
    gemm_emit_tile(g, dim_add(g->first_row, row), tile_rows);
    ir_end_to_depth(e->ir, depth);
    return (struct row_range){end, emit_local(e, dim_sub(range.count, covered))};
}

static struct row_range emit_full_tiles(const struct gemm *g, struct row_range range,
                                        int tile_rows) {
    return emit_tile_loop(g, range, dim_mul(dim_div(range.count, tile_rows), tile_rows), tile_rows);
}

/// Emits the loops over `row_count` rows. A tile with few accumulators is bound by FMA latency, so
/// if the row count allows, the remainder uses tiles of `mr - 1` rows instead of one small tile.
static void emit_row_loops(const struct gemm *g, dim row_count) {
    int mr = g->tile.mr;
    dim short_tile_rows = mr > 2 ? dim_mul(dim_mod(dim_sub(0, row_count), mr), mr - 1) : 0;
    dim has_enough = dim_clamp(dim_sub(dim_add(row_count, 1), short_tile_rows), 0, 1); // 1 or 0.
    short_tile_rows = emit_local(g->e, dim_mul(short_tile_rows, has_enough));
    dim full_tiles = dim_div(dim_max(dim_sub(row_count, short_tile_rows), 0), mr);
    struct row_range range =
        emit_tile_loop(g, (struct row_range){0, row_count}, dim_mul(full_tiles, mr), mr);
    range = emit_tile_loop(g, range, short_tile_rows, mr - 1);
    if (mr > 3)
        range = emit_full_tiles(g, range, mr / 3 + (mr < 6));
    emit_full_tiles(g, range, 1);
}

/// Emits the microkernel that covers the task's rows, for the current panel and k block.
static void emit_tiles(struct gemm *g) {
    struct row_range range = gemm_get_task_rows(g);
    bool is_one_tile = dim_is_constant(range.count) && range.count == g->tile.mr;
    dim row_count = is_one_tile ? range.count : emit_generic_value(g->e, range.count);
    g->first_row = range.first;
    gemm_generalize(g);
    int depth = ir_get_depth(g->e->ir);
    begin_microkernel(g->e, "GEMM");
    emit_row_loops(g, row_count);
    ir_end_to_depth(g->e->ir, depth);
}

/// Calls emit_tiles, once per image row if tiles must not cross image rows.
static void emit_task_rows(struct gemm g) {
    for (int axis = 0; g.tiles_per_image_row && axis < find_last_row_axis(&g.row_shape); axis++) {
        if (g.row_shape.dims[axis] == 1)
            continue;
        g.region.intervals[axis].begin =
            emit_loop(g.e, g.region.intervals[axis].begin, g.region.intervals[axis].end, 1);
        g.row_shape.dims[axis] = 1;
    }
    emit_tiles(&g);
}

// ---- Blocks and panels

/// Opens the loops over k blocks. Returns false if the reduction is a single block.
static bool open_k_blocks(struct gemm *g) {
    const struct shape *extents = &g->node->access->reduction_extents;
    g->k_begin = 0;
    g->k_end = get_contraction_k_size(g->node);
    if (dim_get_upper_bound(g->k_end) <= K_BLOCK_SIZE * 3 / 2)
        return false;

    // The innermost axes that fit are not split, the next is split, and outer ones have step 1.
    int split_axis = extents->rank - 1;
    int64_t inner_size = 1;
    for (; dim_get_upper_bound(extents->dims[split_axis]) <= K_BLOCK_SIZE / inner_size;
         split_axis--)
        inner_size *= dim_get_upper_bound(extents->dims[split_axis]);
    struct shape first = {.rank = extents->rank};
    for (int i = 0; i <= split_axis; i++) {
        dim extent = extents->dims[i];
        int64_t step = i < split_axis ? 1 : K_BLOCK_SIZE / inner_size;
        if (dim_is_constant(extent))
            step = round_up(ceil_divide(extent, ceil_divide(extent, step)),
                            i == extents->rank - 1 ? g->k_alignment : 1);
        first.dims[i] =
            emit_loop(g->e, 0, dim_max(extent, 1), step); // An empty sum is still stored.
        dim end = dim_add(first.dims[i], step);
        if (!dim_is_constant(extent) || extent % step != 0)
            end = emit_local(g->e, dim_min(end, extent));
        g->region.intervals[FIRST_REDUCTION_VAR + i] = (struct interval){first.dims[i], end, step};
    }
    g->k_begin = shape_flatten_index(extents, &first);
    first.dims[split_axis] = g->region.intervals[FIRST_REDUCTION_VAR + split_axis].end;
    g->k_end = shape_flatten_index(extents, &first);
    return true;
}

static struct address prepare_b_panel(const struct gemm *g) {
    int nr = g->tile.nr;
    if (g->compute_b_block)
        return g->compute_b_block(g);
    if (g->packed_weights.buffer)
        return get_panel_address(g->e, g->node, g->packed_weights,
                                 g->region.intervals[g->column_axis].begin, nr);
    // A copy makes a block contiguous and pads a partial panel. It is profitable if many rows read
    // it.
    dim column_count = g->node->shape.dims[g->column_axis];
    bool is_reused =
        dim_get_upper_bound(shape_count_elements(&g->row_shape)) > 2 * (int64_t)g->tile.mr &&
        dim_get_upper_bound(column_count) > 2 * (int64_t)nr;
    return prepare_operand_tile(g->e, g->group, 1, &g->region, ACCESS_PANELS,
                                is_reused || dim_mod(column_count, nr) != 0);
}

void gemm_open_block(struct gemm *g, int index_var, int64_t length) {
    struct interval *interval = &g->region.intervals[index_var];
    dim begin = emit_loop(g->e, interval->begin, interval->end, length);
    *interval = (struct interval){
        begin, emit_local(g->e, dim_min(dim_add(begin, length), interval->end)), length};
}

void gemm_open_panel(struct gemm *g) {
    struct emitter *e = g->e;
    int nr = g->tile.nr;
    dim column_count = g->node->shape.dims[g->column_axis];
    struct interval *interval = &g->region.intervals[g->column_axis];
    dim first_column = emit_loop(e, interval->begin, interval->end, nr),
        end = dim_add(first_column, nr);
    if (dim_mod(column_count, nr) != 0 && dim_mod(dim_sub(interval->end, interval->begin), nr) != 0)
        end = emit_local(e, dim_min(end, column_count));
    *interval = (struct interval){first_column, end, nr};
}

void gemm_emit_panels(struct gemm *g) {
    struct emitter *e = g->e;
    gemm_prepare_row_offsets(g);
    gemm_open_panel(g);

    if (g->group)
        g->epilogue = epilogue_open(
            e, g->group, &g->region,
            node_estimate_reduction_size(g->node) <= MAX_FUSED_K ? MAX_FUSED_COST : 0);
    int depth = ir_get_depth(e->ir);
    bool has_k_blocks = open_k_blocks(g);
    if (!g->epilogue.in_registers)
        g->partial_sums = g->epilogue.buffer;
    else if (has_k_blocks)
        g->partial_sums = allocate_result_tile(e, g->node, &g->region);
    g->b = prepare_b_panel(g);
    emit_task_rows(*g);
    ir_end_to_depth(e->ir, depth);
    if (g->group)
        epilogue_close(&g->epilogue);
}

/// Returns whether to copy A with a padded stride. Rows whose stride is a multiple of
/// CACHE_CONFLICT_STRIDE evict one another from the cache, and the copy is profitable if many
/// panels read it.
static bool has_cache_conflicts(const struct gemm *g) {
    const struct shape *shape = &g->node->operands[0]->shape;
    dim row_bytes = dim_mul(shape->dims[shape->rank - 1], dtype_get_size(g->node->dtype));
    return dim_mod(row_bytes, CACHE_CONFLICT_STRIDE) == 0 && g->tile.mr > 1 &&
           dim_get_lower_bound(g->node->shape.dims[g->column_axis]) >= 8 * (int64_t)g->tile.nr;
}

/// With a large k stride, each element of A takes a cache line. A transposed copy is profitable if
/// many columns read it.
static enum access_pattern choose_a_access_pattern(const struct gemm *g) {
    const struct shape *extents = &g->node->access->reduction_extents;
    bool is_long = extents->rank > 0 &&
                   dim_get_upper_bound(extents->dims[extents->rank - 1]) >= 4 * (int64_t)g->lanes;
    bool is_reused =
        dim_get_upper_bound(g->node->shape.dims[g->column_axis]) >= 8 * (int64_t)g->lanes;
    return g->tile.kr > 1 || (is_long && is_reused) ? ACCESS_ALONG_K : ACCESS_SCALARS;
}

/// Returns whether tiles must not cross image rows. A tile that crosses them computes each row's
/// address by division, unless the image rows of both A and the result are contiguous. A short
/// reduction cannot amortise that.
static bool should_tile_per_image_row(const struct node *node) {
    struct shape rows = contraction_get_row_shape(node);
    int last = find_last_row_axis(&rows);
    bool is_contiguous = true;
    for (int axis = 1; axis <= last; axis++)
        is_contiguous &= rows.dims[axis] == node->shape.dims[axis] &&
                         rows.dims[axis] == node->operands[0]->shape.dims[axis];
    return !is_contiguous && dim_get_upper_bound(get_contraction_k_size(node)) <= MAX_SHORT_K &&
           dim_estimate_value(rows.dims[last]) >= MAX_MR;
}

static struct gemm make_gemm(struct emitter *e, const struct node *node,
                             struct register_tile tile) {
    return (struct gemm){.e = e,
                         .node = node,
                         .column_axis = get_column_axis(node),
                         .lanes = get_column_lanes(e->target, node),
                         .row_shape = contraction_get_row_shape(node),
                         .tile = tile,
                         .k_alignment = tile.kr};
}

void gemm_emit_sub_gemm(struct emitter *e, const struct sub_gemm *sub_gemm) {
    struct gemm g = make_gemm(e, sub_gemm->contraction, sub_gemm->tile);
    g.region = sub_gemm->region;
    g.a = sub_gemm->a;
    g.packed_weights = sub_gemm->weights;
    g.prefetches = true;
    g.k_chunk_size = sub_gemm->k_chunk_size;
    g.epilogue.buffer = sub_gemm->result;
    int depth = ir_get_depth(e->ir);
    gemm_emit_panels(&g);
    ir_end_to_depth(e->ir, depth);
}

struct gemm gemm_create(struct emitter *e, const struct fusion_group *group,
                        struct register_tile tile, double row_bytes) {
    struct gemm g = make_gemm(e, group->contraction, tile);
    g.group = group;
    describe_tiling(&g, row_bytes);
    g.prefetches =
        e->descriptor->packed_weights && node_estimate_reduction_size(g.node) > MAX_TINY_K;
    return g;
}

void gemm_open_task(struct gemm *g) {
    struct interval intervals[MAX_RANK];
    emit_task_loop(g->e, intervals);
    g->region = contraction_get_region(g->node);
    for (int axis = 0; axis <= g->column_axis; axis++)
        g->region.intervals[axis] = intervals[axis == g->column_axis ? 0 : axis + 1];
}

void gemm_prepare_a(struct gemm *g, bool is_along_k) {
    g->tiles_per_image_row = should_tile_per_image_row(g->node);
    g->a = prepare_operand_tile(g->e, g->group, 0, &g->region,
                                is_along_k ? ACCESS_ALONG_K : choose_a_access_pattern(g),
                                has_cache_conflicts(g));
}

struct register_tile gemm_choose_kernel_tile(const struct target *target,
                                             const struct node *contraction, bool allows_pairs) {
    bool has_uniform_stride =
        should_tile_per_image_row(contraction) || contraction->access->reduction_extents.rank <= 1;
    return gemm_choose_register_tile(target, contraction, has_uniform_stride, allows_pairs);
}

void gemm_pack_weights(struct graph *graph, const struct node *contraction,
                       struct contraction_descriptor *descriptor) {
    set_register_tile(
        descriptor, gemm_choose_kernel_tile(graph->target, contraction, has_weights(contraction)));
    pack_panels(graph, contraction, descriptor);
}

void gemm_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct node *node = group->contraction;
    const struct shape *extents = &node->access->reduction_extents;
    // Adjacent windows overlap, so each row adds about one tap of data.
    double row_bytes = dtype_get_size(node->dtype) *
                       (extents->rank ? dim_estimate_value(extents->dims[extents->rank - 1]) : 1);
    struct gemm g = gemm_create(e, group, get_register_tile(e), row_bytes);
    struct cache_product form = choose_cache_product(&g);
    gemm_open_task(&g);
    if (form.max_rows && gemm_begin_few_rows(&g, form.max_rows))
        emit_cache_product(g, form);
    if (form.max_rows && !gemm_begin_many_rows(&g, form.max_rows))
        return;
    if (should_pack_in_task(&g)) {
        emit_task_with_packing(g);
        return;
    }
    gemm_prepare_a(&g, false);
    if (e->descriptor->packed_weights)
        g.packed_weights = get_weights_address(e, node);
    gemm_emit_panels(&g);
}
