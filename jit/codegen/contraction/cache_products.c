#include "jit/codegen/contraction/cache_products.h"

#include "base/integer.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

enum {
    MAX_NARROW_ROWS = 8,
    MAX_WIDE_ROWS = 4,
    MIN_MATRIX_SIZE = 4096, // A smaller one stays in the L1 cache.
    MAX_NARROW_WIDTH = 256,
    // A call of a microkernel covers up to this many entries, and this many elements of each.
    BLOCK_LENGTH = 128,
    BLOCK_WIDTH = 2048,
    // Values are summed in groups of entries. Narrow ones stay in the L1 cache for all rows, and
    // each wide one is a stream for the hardware prefetcher.
    NARROW_GROUP_SIZE = 32,
    WIDE_GROUP_SIZE = 8,
    CACHE_LINE_FLOATS = DATA_ALIGNMENT / sizeof(float),
    ELEMENT_VAR = 0, // In a microkernel: the index within an entry.
};

struct cache_product choose_cache_product(const struct gemm *g) {
    if (has_weights(g->node) || g->node->dtype != KILN_F32 || g->column_axis == 0 ||
        g->node->access->reduction_extents.rank != 1)
        return (struct cache_product){0};
    dim k_size = get_contraction_k_size(g->node), rows = g->node->shape.dims[g->column_axis - 1],
        column_count = g->node->shape.dims[g->column_axis];
    struct cache_product form = {.is_along_k =
                                     operand_is_contiguous(g->e, g->group, 1, FIRST_REDUCTION_VAR)};
    dim width = form.is_along_k ? k_size : column_count;
    form.is_narrow = dim_is_constant(width) && width % g->lanes == 0 && width <= MAX_NARROW_WIDTH;
    form.max_rows = form.is_narrow ? MAX_NARROW_ROWS : MAX_WIDE_ROWS;
    // In an encoder, the rows are as many as the entries, and the extra code would seldom run.
    if (rows == k_size || rows == column_count || dim_get_upper_bound(width) < g->lanes ||
        dim_get_lower_bound(shape_count_elements(&g->row_shape)) > form.max_rows ||
        dim_get_upper_bound(dim_mul(k_size, column_count)) < MIN_MATRIX_SIZE ||
        !(form.is_along_k || operand_is_contiguous(g->e, g->group, 1, g->column_axis)))
        return (struct cache_product){0};
    if (form.is_narrow && !form.is_along_k) {
        struct tile_axis *columns = &g->e->kernel->tiling.axes[0];
        columns->role = TILE_FIXED;
        columns->size = column_count;
    }
    return form;
}

/// A block of the cache, and the task's rows. Pointers and sizes are generic.
struct cache_block {
    struct emitter *e;
    struct ir_type type;
    dim width; ///< The contiguous elements of an entry. Constant only if they are narrow.
    ir_value entries, result;
    int64_t result_stride;
    dim entry_count, entry_stride, row_count;
    ir_value rows; ///< A table of the offset of each row in `a`.
    ir_value a;
};

static ir_value load_vector(const struct cache_block *b, ir_value pointer, dim offset) {
    return emit_load(b->e, b->type, (struct address){pointer, offset}, b->type.lanes);
}

static ir_value emit_row_pointer(const struct cache_block *b, dim row) {
    dim offset =
        dim_make_local(b->e->dims, emit_load(b->e, IR_INDEX, (struct address){b->rows, row}, 1));
    return emit_element_pointer(b->e, (struct address){b->a, offset}, KILN_F32);
}

/// For narrow entries, prefetches `count` elements at `slice` * `slice_stride` from `entry`. Slices
/// are spread over the rows' loops, so that memory stays busy while later rows reuse what the first
/// loaded.
static void prefetch_slice(const struct cache_block *b, dim entry, dim slice, int64_t slice_stride,
                           int64_t count) {
    dim start = dim_add(dim_mul(entry, b->entry_stride), dim_mul(slice, slice_stride));
    for (int64_t i = 0; dim_is_constant(b->width) && i < count; i += CACHE_LINE_FLOATS)
        emit_prefetch(b->e, KILN_F32, (struct address){b->entries, dim_add(start, i)});
}

static void create_accumulators(const struct cache_block *b, ir_value *accumulators, int count) {
    for (int i = 0; i < count; i++)
        accumulators[i] = ir_emit_variable(b->e->ir, ir_emit_integer(b->e->ir, b->type, 0));
}

static void accumulate(struct ir *ir, ir_value accumulator, ir_value a, ir_value b) {
    ir_emit_set(ir, accumulator, ir_emit_fma(ir, a, b, ir_emit_get(ir, accumulator)));
}

static void add_to_vector(const struct cache_block *b, ir_value pointer, dim offset,
                          ir_value addend) {
    ir_value sum = ir_emit_binary(b->e->ir, IR_ADD, load_vector(b, pointer, offset), addend);
    emit_store(b->e, sum, (struct address){pointer, offset}, b->type.lanes);
}

static struct vector_loop start_element_loop(const struct cache_block *b, int unroll_factor) {
    struct loop_position origin = loop_position_create(b->e, b->type.lanes);
    return vector_loop_start(&origin, ELEMENT_VAR, 0, b->width, unroll_factor);
}

/// Loads a vector of `loop` from the entry or row that starts at `offset`.
static ir_value load_elements(const struct vector_loop *loop, int vector, ir_value pointer,
                              dim offset) {
    offset = dim_add(offset, make_unbounded_index(loop->position.e, ELEMENT_VAR));
    return emit_vector_load(&loop->position, vector, KILN_F32, (struct address){pointer, offset});
}

// ---- Keys

/// Adds to the result, which is [row, entry]. Lanes past the last entry repeat it.
static void multiply_by_keys(const struct cache_block *b) {
    struct emitter *e = b->e;
    int lanes = b->type.lanes;
    ir_value keys[IR_MAX_LANES], sums[IR_MAX_LANES] = {0};
    dim first = emit_loop(e, 0, b->entry_count, lanes);
    for (int i = 0; i < lanes; i++) {
        dim entry = emit_local(e, dim_min(dim_add(first, i), dim_sub(b->entry_count, 1)));
        keys[i] = emit_element_pointer(
            e, (struct address){b->entries, dim_mul(entry, b->entry_stride)}, KILN_F32);
    }
    dim row = emit_loop(e, 0, b->row_count, 1);
    ir_value query = emit_row_pointer(b, row);
    create_accumulators(b, sums, lanes);
    for (struct vector_loop loop = start_element_loop(b, 1); vector_loop_next(&loop);) {
        prefetch_slice(b, dim_add(first, 4 * (int64_t)lanes),
                       dim_add(dim_mul(row, b->width), loop.position.indices[ELEMENT_VAR]),
                       lanes / 2, lanes * lanes / 2);
        ir_value a = load_elements(&loop, 0, query, 0);
        for (int i = 0; i < lanes; i++)
            accumulate(e->ir, sums[i], a, load_elements(&loop, 0, keys[i], 0));
    }
    for (int i = 0; i < lanes; i++)
        sums[i] = ir_emit_get(e->ir, sums[i]);
    add_to_vector(b, b->result, dim_add(dim_mul(row, b->result_stride), first),
                  ir_emit_lane_sums(e->ir, sums));
}

// ---- Values

/// Adds to the result, which is [row, element].
static void multiply_by_values(const struct cache_block *b) {
    struct emitter *e = b->e;
    int lanes = b->type.lanes;
    int group_size = dim_is_constant(b->width) ? NARROW_GROUP_SIZE : WIDE_GROUP_SIZE;
    ir_value sums[MAX_UNROLL_FACTOR];
    dim first = emit_loop(e, 0, b->entry_count, group_size), row = emit_loop(e, 0, b->row_count, 1);
    ir_value weights = emit_row_pointer(b, row);
    struct vector_loop loop = start_element_loop(b, MAX_UNROLL_FACTOR);
    while (vector_loop_next(&loop)) {
        int vector_count = loop.position.unroll_factor, slice_size = vector_count * lanes / 2;
        create_accumulators(b, sums, vector_count);
        dim entry = emit_loop(e, first, dim_min(dim_add(first, group_size), b->entry_count), 1);
        prefetch_slice(b, dim_add(first, group_size),
                       dim_add(dim_mul(row, group_size), dim_sub(entry, first)), slice_size,
                       slice_size);
        ir_value a = ir_emit_splat(
            e->ir,
            emit_load(e, ir_make_vector_type(KILN_F32, 1), (struct address){weights, entry}, 1),
            lanes);
        for (int v = 0; v < vector_count; v++)
            accumulate(e->ir, sums[v], a,
                       load_elements(&loop, v, b->entries, dim_mul(entry, b->entry_stride)));
        ir_end_block(e->ir);
        dim start = dim_add(dim_mul(row, b->result_stride), loop.position.indices[ELEMENT_VAR]);
        for (int v = 0; v < vector_count; v++)
            add_to_vector(b, b->result, dim_add(start, (int64_t)v * lanes),
                          ir_emit_get(e->ir, sums[v]));
    }
}

// ---- Tasks

static struct cache_block prepare_rows(struct gemm *g) {
    struct emitter *e = g->e;
    struct row_range range = gemm_get_task_rows(g);
    g->a = prepare_operand_tile(e, g->group, 0, &g->region, ACCESS_ALONG_K, false);
    ir_value table = emit_scratch(e, MAX_NARROW_ROWS * sizeof(int64_t));
    int depth = ir_get_depth(e->ir);
    dim row = emit_loop(e, 0, range.count, 1);
    struct loop_position origin = gemm_make_origin(g),
                         position = gemm_make_row_origin(g, dim_add(range.first, row));
    dim offset = dim_sub(loop_position_substitute(&position, g->a.offset),
                         loop_position_substitute(&origin, g->a.offset));
    emit_store(e, emit_dim(e, offset), (struct address){table, row}, 1);
    ir_end_to_depth(e->ir, depth);
    return (struct cache_block){e, ir_make_vector_type(KILN_F32, g->lanes),
                                .row_count = emit_generic_value(e, range.count),
                                .rows = emit_generic_pointer(e, (struct address){table}, KILN_I64)};
}

static dim emit_generic_length(const struct gemm *g, int index_var) {
    const struct interval *interval = &g->region.intervals[index_var];
    return emit_generic_value(g->e, dim_sub(interval->end, interval->begin));
}

/// Adds the product for the current region to the result of `b`.
static void multiply_block(const struct gemm *g, struct cache_block b, struct cache_product form) {
    struct emitter *e = g->e;
    int entry_var = form.is_along_k ? g->column_axis : FIRST_REDUCTION_VAR,
        element_var = form.is_along_k ? FIRST_REDUCTION_VAR : g->column_axis;
    struct address cache = prepare_operand_tile(
        e, g->group, 1, &g->region, form.is_along_k ? ACCESS_ALONG_K : ACCESS_COLUMNS, false);
    dim stride = 0;
    dim_get_stride(cache.offset, entry_var, &stride);
    b.entries = gemm_emit_origin_pointer(g, cache, KILN_F32);
    b.entry_stride = emit_generic_size(e, stride);
    b.entry_count = emit_generic_length(g, entry_var);
    b.width = form.is_narrow ? g->region.intervals[element_var].max_length
                             : emit_generic_length(g, element_var);
    b.a = gemm_emit_origin_pointer(g, g->a, KILN_F32);
    int depth = ir_get_depth(e->ir);
    begin_microkernel(e, form.is_along_k ? "key products" : "value products");
    (form.is_along_k ? multiply_by_keys : multiply_by_values)(&b);
    ir_end_to_depth(e->ir, depth);
}

/// Opens a loop over the vectors of the result, and returns their offset.
static dim open_result_loop(const struct cache_block *b) {
    return emit_loop(b->e, 0, dim_mul(b->row_count, b->result_stride), b->type.lanes);
}

static void clear_result(const struct cache_block *b) {
    int depth = ir_get_depth(b->e->ir);
    emit_store(b->e, ir_emit_integer(b->e->ir, b->type, 0),
               (struct address){b->result, open_result_loop(b)}, b->type.lanes);
    ir_end_to_depth(b->e->ir, depth);
}

/// Like multiply_block, but sums the block by itself first, which bounds the rounding error.
static void multiply_block_separately(const struct gemm *g, const struct cache_block *b,
                                      struct cache_product form) {
    struct cache_block partial = *b;
    struct address buffer = {
        emit_scratch(g->e, form.max_rows * b->result_stride * (int64_t)sizeof(float))};
    partial.result = emit_generic_pointer(g->e, buffer, KILN_F32);
    clear_result(&partial);
    multiply_block(g, partial, form);
    dim offset = open_result_loop(b);
    add_to_vector(b, b->result, offset, load_vector(b, partial.result, offset));
}

void emit_cache_product(struct gemm g, struct cache_product form) {
    struct emitter *e = g.e;
    int task_depth = ir_get_depth(e->ir);
    for (int axis = 0; axis < g.column_axis; axis++)
        g.region.intervals[axis].max_length =
            dim_min(g.region.intervals[axis].max_length, form.max_rows);
    struct cache_block b = prepare_rows(&g);
    if (form.is_along_k || !form.is_narrow)
        gemm_open_block(&g, g.column_axis, form.is_along_k ? BLOCK_LENGTH : BLOCK_WIDTH);
    g.epilogue = epilogue_open(e, g.group, &g.region, 0);
    b.result = gemm_emit_origin_pointer(&g, g.epilogue.buffer, KILN_F32);
    b.result_stride = g.region.intervals[g.column_axis].max_length;
    clear_result(&b);
    int depth = ir_get_depth(e->ir);
    if (!form.is_along_k || !form.is_narrow)
        gemm_open_block(&g, FIRST_REDUCTION_VAR, form.is_along_k ? BLOCK_WIDTH : BLOCK_LENGTH);
    if (form.is_along_k || form.is_narrow)
        multiply_block(&g, b, form);
    else
        multiply_block_separately(&g, &b, form);
    ir_end_to_depth(e->ir, depth);
    epilogue_close(&g.epilogue);
    ir_end_to_depth(e->ir, task_depth);
}
