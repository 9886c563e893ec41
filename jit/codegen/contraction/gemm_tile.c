// The GEMM register tile: the choice of its shape, and its code.
#include "jit/codegen/contraction/cost_model.h"
#include "jit/codegen/contraction/gemm.h"
#include "jit/codegen/contraction/weights.h"

#include "base/integer.h"

enum {
    MAX_UNROLLED_EXTENT = 8, // A reduction axis up to this extent is unrolled,
    MAX_UNROLLED_FMAS = 220, // up to this many multiply-adds.
};

// ---- Tile selection

struct register_tile gemm_choose_register_tile(const struct target *target,
                                               const struct node *contraction,
                                               bool has_uniform_stride, bool allows_pairs) {
    struct shape rows = contraction_get_row_shape(contraction);
    const struct shape *extents = &contraction->access->reduction_extents;
    int64_t max_rows = clamp_i64(dim_get_upper_bound(shape_count_elements(&rows)), 1,
                                 has_uniform_stride ? MAX_MR : MAX_ROW_POINTERS);
    int lanes = get_column_lanes(target, contraction);
    allows_pairs &= contraction->dtype == KILN_F32 && extents->rank > 0 &&
                    dim_mod(extents->dims[extents->rank - 1], 2) == 0;
    struct register_tile best = {0};
    for (int kr = 1; kr <= 1 + allows_pairs; kr++) {
        for (int vector_count = 1; vector_count <= MAX_UNROLL_FACTOR; vector_count++) {
            int mr = (int)min_i64((target->vector_register_count - 1 - vector_count) / vector_count,
                                  max_rows);
            // One row keeps no vector of B in a register, and a wide tile reads B in fewer passes.
            if (max_rows == 1 && !has_weights(contraction))
                mr = 1;
            struct register_tile tile = {
                .mr = mr, .vector_count = vector_count, .kr = kr, .nr = vector_count * lanes / kr};
            if (mr > 0 && (!best.mr || estimate_row_cycles(contraction, tile) <
                                           estimate_row_cycles(contraction, best)))
                best = tile;
        }
    }
    return best;
}

/// How many elements of B share one lane of the accumulators, as two of bf16 do one of f32.
static int count_lane_elements(const struct contraction_descriptor *descriptor) {
    return dtype_get_size(descriptor->accumulator_dtype) / dtype_get_size(descriptor->b_dtype);
}

void set_register_tile(struct contraction_descriptor *descriptor, struct register_tile tile) {
    descriptor->mr = tile.mr;
    descriptor->nr = tile.nr;
    descriptor->kr = tile.kr * count_lane_elements(descriptor);
}

struct register_tile get_register_tile(const struct emitter *e) {
    const struct contraction_descriptor *descriptor = e->descriptor;
    int kr = descriptor->kr / count_lane_elements(descriptor);
    int lanes = e->target->vector_bytes / dtype_get_size(descriptor->accumulator_dtype);
    return (struct register_tile){.mr = descriptor->mr,
                                  .vector_count = descriptor->nr * kr / lanes,
                                  .kr = kr,
                                  .nr = descriptor->nr};
}

// ---- Accumulation

struct tile {
    int row_count;
    /// Each is bound to its row, and vectorised across the panel.
    struct loop_position rows[MAX_MR];
    ir_value accumulators[MAX_MR][MAX_UNROLL_FACTOR];
};

struct loop_position gemm_make_row_position(const struct gemm *g, dim row) {
    struct loop_position position = loop_position_create(g->e, g->lanes);
    struct shape index = shape_unflatten_offset(&g->row_shape, row);
    for (int axis = 0; axis < g->column_axis; axis++)
        loop_position_bind(&position, axis,
                           g->row_shape.dims[axis] == 1 ? g->region.intervals[axis].begin
                                                        : index.dims[axis]);
    loop_position_bind(&position, ROW_VAR, dim_sub(row, g->first_row));
    loop_position_bind_vector(&position, g->column_axis, g->region.intervals[g->column_axis].begin,
                              g->tile.nr);
    return position;
}

/// Substitutes into `address` the row that `position` binds, and folds it into the pointer.
static struct address fold_into_pointer(const struct gemm *g, const struct loop_position *position,
                                        struct address address) {
    struct loop_position row = *position;
    row.bound_vars &= ~INDEX_VAR_BIT(g->column_axis);
    dim offset = loop_position_substitute(&row, address.offset), start = offset;
    // What remains is relative to the start of the panel and the k block.
    FOR_EACH_INDEX_VAR (index_var, dim_get_index_vars(offset))
        loop_position_bind(&row, index_var, g->region.intervals[index_var].begin);
    start = loop_position_substitute(&row, start);
    ir_value pointer =
        emit_element_pointer(g->e, (struct address){address.buffer, start}, g->node->dtype);
    return (struct address){pointer, dim_sub(offset, start)};
}

/// Returns the prefetch address. Together, the tiles of a k block prefetch the next block's weights
/// at an even rate: one tile alone would wait for memory, and leave it idle during the others.
static struct address get_prefetch_address(const struct gemm *g, dim row) {
    dim slice =
        dim_mod(emit_local(g->e, dim_ceil_div(dim_sub(row, g->first_row), g->tile.mr)), g->tile.nr);
    dim start = dim_mul(g->k_block_size, dim_add(g->tile.nr, dim_mul(slice, g->prefetch_step)));
    ir_value pointer =
        emit_element_pointer(g->e, (struct address){g->b.buffer, start}, g->node->dtype);
    return (struct address){pointer, dim_mul(g->k_offset, g->prefetch_step)};
}

/// Returns the address of A, with the offset of the row at `position` if that is in a table.
static struct address get_row_address(const struct gemm *g, const struct loop_position *position) {
    if (!g->row_offsets)
        return g->a;
    ir_value offset =
        emit_load(g->e, IR_INDEX, (struct address){g->row_offsets, position->indices[ROW_VAR]}, 1);
    return (struct address){g->a.buffer, dim_add(g->a.offset, dim_make_local(g->e->dims, offset))};
}

/// The addresses that a tile reads in each k iteration.
struct operand_addresses {
    struct address a[MAX_MR], b, prefetch;
};

static struct operand_addresses get_operand_addresses(const struct gemm *g, const struct tile *tile,
                                                      dim row) {
    struct operand_addresses addresses = {.b = fold_into_pointer(g, &tile->rows[0], g->b)};
    for (int r = 0; r < tile->row_count; r++)
        addresses.a[r] = fold_into_pointer(g, &tile->rows[r], get_row_address(g, &tile->rows[r]));
    if (g->prefetches && tile->row_count >= g->tile.mr - 1)
        addresses.prefetch = get_prefetch_address(g, row);
    return addresses;
}

static void create_accumulators(const struct gemm *g, struct tile *tile) {
    struct ir *ir = g->e->ir;
    for (int r = 0; r < tile->row_count; r++)
        for (int v = 0; v < g->tile.vector_count; v++)
            tile->accumulators[r][v] = ir_emit_variable(
                ir, ir_emit_integer(ir, ir_make_vector_type(g->node->dtype, g->lanes), 0));
}

/// The type in which a lane of either operand is loaded: its own, or an integer that holds several.
static kiln_dtype get_lane_dtype(const struct gemm *g) {
    const struct contraction_descriptor *descriptor = g->e->descriptor;
    return count_lane_elements(descriptor) == 1
               ? descriptor->b_dtype
               : get_signed_dtype(dtype_get_size(descriptor->accumulator_dtype));
}

/// Broadcasts the `kr` current elements of a row of A to the lanes of every column.
static ir_value load_row(const struct gemm *g, const struct loop_position *position,
                         struct address row) {
    if (g->tile.kr == 1)
        return emit_vector_load(position, 0, get_lane_dtype(g), row);
    row.offset = loop_position_substitute(position, row.offset);
    ir_value pair = emit_load(g->e, ir_make_vector_type(KILN_F64, 1),
                              (struct address){emit_element_pointer(g->e, row, KILN_F32)}, 1);
    return ir_emit_vector_bitcast(g->e->ir, ir_emit_splat(g->e->ir, pair, g->lanes / 2), KILN_F32);
}

static ir_value multiply_add(const struct gemm *g, ir_value a, ir_value b, ir_value sum) {
    struct ir *ir = g->e->ir;
    const struct contraction_descriptor *descriptor = g->e->descriptor;
    if (count_lane_elements(descriptor) == 1)
        return ir_emit_fma(ir, a, b, sum);
    return ir_emit_dot(ir, ir_emit_vector_bitcast(ir, a, descriptor->a_dtype),
                       ir_emit_vector_bitcast(ir, b, descriptor->b_dtype), descriptor->b_dtype,
                       sum);
}

static void emit_k_iteration(const struct gemm *g, const struct tile *tile,
                             const struct operand_addresses *addresses,
                             const struct loop_position *position) {
    struct emitter *e = g->e;
    kiln_dtype dtype = get_lane_dtype(g);
    if (addresses->prefetch.buffer)
        emit_prefetch(
            e, dtype,
            (struct address){addresses->prefetch.buffer,
                             loop_position_substitute(position, addresses->prefetch.offset)});
    ir_value weights[MAX_UNROLL_FACTOR];
    for (int v = 0; v < g->tile.vector_count; v++)
        weights[v] = emit_vector_load(position, v, dtype, addresses->b);
    for (int r = 0; r < tile->row_count; r++) {
        ir_value element = load_row(g, position, addresses->a[r]);
        for (int v = 0; v < g->tile.vector_count; v++)
            ir_emit_set(
                e->ir, tile->accumulators[r][v],
                multiply_add(g, element, weights[v], ir_emit_get(e->ir, tile->accumulators[r][v])));
    }
}

struct shape gemm_get_unrolled_extents(const struct gemm *g, const struct region *region) {
    struct shape extents = g->node->access->reduction_extents;
    int64_t unroll_budget = g->tile.kr == 1 && extents.rank > 1
                                ? MAX_UNROLLED_FMAS / (g->tile.mr * g->tile.vector_count)
                                : 0;
    for (int i = extents.rank - 1; i >= 0; i--) {
        struct interval interval = region->intervals[FIRST_REDUCTION_VAR + i];
        bool unrolls = dim_is_constant(interval.end) && interval.begin == 0 &&
                       interval.end == extents.dims[i] && interval.end > 0 &&
                       interval.end <= min_i64(unroll_budget, MAX_UNROLLED_EXTENT);
        unroll_budget = unrolls ? unroll_budget / interval.end : 0;
        extents.dims[i] = unrolls ? interval.end : 1;
    }
    return extents;
}

static void accumulate(const struct gemm *g, const struct tile *tile,
                       const struct operand_addresses *addresses, const struct region *region) {
    int depth = ir_get_depth(g->e->ir);
    struct shape unrolled = gemm_get_unrolled_extents(g, region);
    for (int i = 0; tile->row_count < g->tile.mr && i < unrolled.rank; i++)
        unrolled.dims[i] = 1; // Remainders are too rare to repay the code.
    struct loop_position position = tile->rows[0];
    loop_position_bind_vector(&position, g->column_axis, position.indices[g->column_axis],
                              (int64_t)g->tile.vector_count * g->lanes);
    for (int i = 0; i < unrolled.rank; i++) {
        struct interval interval = region->intervals[FIRST_REDUCTION_VAR + i];
        if (unrolled.dims[i] == 1)
            loop_position_bind(&position, FIRST_REDUCTION_VAR + i,
                               emit_loop(g->e, interval.begin, interval.end,
                                         i == unrolled.rank - 1 ? g->tile.kr : 1));
    }
    for (int64_t n = 0; n < shape_count_elements(&unrolled); n++) {
        struct shape index = shape_unflatten_offset(&unrolled, n);
        for (int i = 0; i < unrolled.rank; i++)
            if (unrolled.dims[i] != 1)
                loop_position_bind(&position, FIRST_REDUCTION_VAR + i, index.dims[i]);
        emit_k_iteration(g, tile, addresses, &position);
    }
    ir_end_to_depth(g->e->ir, depth);
}

/// Like accumulate, for a one-axis reduction. Restarts the accumulators every `k_chunk_size`
/// iterations, which reduces rounding error.
static void accumulate_in_chunks(const struct gemm *g, const struct tile *tile,
                                 const struct operand_addresses *addresses) {
    struct ir *ir = g->e->ir;
    int depth = ir_get_depth(ir);
    struct region chunk = g->region;
    struct interval *interval = &chunk.intervals[FIRST_REDUCTION_VAR];
    bool is_divisible = dim_mod(get_contraction_k_size(g->node), g->k_chunk_size) == 0 &&
                        dim_mod(interval->max_length, g->k_chunk_size) == 0;
    dim begin = emit_loop(g->e, interval->begin, interval->end, g->k_chunk_size),
        end = dim_add(begin, g->k_chunk_size);
    *interval =
        (struct interval){begin, is_divisible ? end : dim_min(end, interval->end), g->k_chunk_size};
    struct tile *chunk_tile = arena_copy(g->e->arena, tile, sizeof *tile);
    create_accumulators(g, chunk_tile);
    accumulate(g, chunk_tile, addresses, &chunk);
    for (int r = 0; r < tile->row_count; r++) {
        for (int v = 0; v < g->tile.vector_count; v++) {
            ir_value total = ir_emit_get(ir, tile->accumulators[r][v]);
            ir_emit_set(
                ir, tile->accumulators[r][v],
                ir_emit_binary(ir, IR_ADD, total, ir_emit_get(ir, chunk_tile->accumulators[r][v])));
        }
    }
    ir_end_to_depth(ir, depth);
}

// ---- Epilogue

/// Adds each column's two lanes, which leaves a row's sums in the first half of its vectors.
static void reduce_lane_pairs(const struct gemm *g, const struct tile *tile) {
    struct ir *ir = g->e->ir;
    for (int r = 0; r < tile->row_count; r++) {
        for (int v = 0; v < g->tile.vector_count; v += 2) {
            ir_value a = ir_emit_get(ir, tile->accumulators[r][v]);
            ir_value b =
                v + 1 < g->tile.vector_count ? ir_emit_get(ir, tile->accumulators[r][v + 1]) : a;
            ir_value even_lanes = ir_emit_unzip(ir, a, b, false);
            ir_emit_set(ir, tile->accumulators[r][v / 2],
                        ir_emit_binary(ir, IR_ADD, even_lanes, ir_emit_unzip(ir, a, b, true)));
        }
    }
}

static void add_partial_sums(const struct gemm *g, const struct tile *tile) {
    struct ir *ir = g->e->ir;
    for (int r = 0; r < tile->row_count; r++) {
        for (int v = 0; v < tile->rows[r].unroll_factor; v++) {
            ir_value partial_sum =
                emit_vector_load(&tile->rows[r], v, g->node->dtype, g->partial_sums);
            ir_value sum = ir_emit_get(ir, tile->accumulators[r][v]);
            ir_emit_set(ir, tile->accumulators[r][v], ir_emit_binary(ir, IR_ADD, sum, partial_sum));
        }
    }
}

static void store_partial_sums(const struct gemm *g, const struct tile *tile) {
    for (int r = 0; r < tile->row_count; r++)
        for (int v = 0; v < tile->rows[r].unroll_factor; v++)
            emit_vector_store(&tile->rows[r], v, ir_emit_get(g->e->ir, tile->accumulators[r][v]),
                              g->partial_sums);
}

static void apply_epilogue(const struct gemm *g, const struct loop_position *rows,
                           ir_value (*accumulators)[MAX_UNROLL_FACTOR], int row_count,
                           int64_t column_count) {
    for (int r = 0; r < row_count; r++) {
        struct loop_position position = rows[r];
        loop_position_bind_vector(&position, g->column_axis,
                                  g->region.intervals[g->column_axis].begin, column_count);
        ir_value values[MAX_UNROLL_FACTOR];
        for (int v = 0; v < position.unroll_factor; v++)
            values[v] = ir_emit_get(g->e->ir, accumulators[r][v]);
        epilogue_apply(&g->epilogue, &position, values);
    }
}

void gemm_emit_epilogue(const struct gemm *g, const struct loop_position *rows,
                        ir_value (*accumulators)[MAX_UNROLL_FACTOR], int row_count) {
    // A partial last panel needs its own copy of an in-register epilogue.
    int64_t nr = g->tile.nr;
    dim column_count = g->node->shape.dims[g->column_axis];
    if (!g->epilogue.in_registers || column_count % nr == 0 || column_count < nr) {
        apply_epilogue(g, rows, accumulators, row_count,
                       g->epilogue.in_registers ? min_i64(column_count, nr) : nr);
        return;
    }
    emit_if_less(g->e, nr, g->remaining_columns);
    apply_epilogue(g, rows, accumulators, row_count, nr);
    ir_begin_else(g->e->ir);
    apply_epilogue(g, rows, accumulators, row_count, column_count % nr);
    ir_end_block(g->e->ir);
}

void gemm_emit_tile(const struct gemm *g, dim row, int row_count) {
    struct ir *ir = g->e->ir;
    struct tile *tile = NEW(g->e->arena, struct tile);
    tile->row_count = row_count;
    for (int r = 0; r < row_count; r++)
        tile->rows[r] = gemm_make_row_position(g, dim_add(row, r));

    create_accumulators(g, tile);
    struct operand_addresses addresses = get_operand_addresses(g, tile, row);
    if (g->k_chunk_size)
        accumulate_in_chunks(g, tile, &addresses);
    else
        accumulate(g, tile, &addresses, &g->region);
    if (g->tile.kr == 2)
        reduce_lane_pairs(g, tile);
    if (!g->partial_sums.buffer) {
        gemm_emit_epilogue(g, tile->rows, tile->accumulators, row_count);
        return;
    }
    ir_begin_if_less(ir, emit_dim(g->e, 0), emit_dim(g->e, g->k_begin));
    add_partial_sums(g, tile);
    ir_end_block(ir);
    if (!g->epilogue.in_registers) {
        store_partial_sums(g, tile);
        return;
    }
    ir_begin_if_less(ir, emit_dim(g->e, 0), emit_dim(g->e, g->remaining_k));
    store_partial_sums(g, tile);
    ir_begin_else(ir);
    gemm_emit_epilogue(g, tile->rows, tile->accumulators, row_count);
    ir_end_block(ir);
}
