// The generator for convolutions whose register tile is one vector of channels for several adjacent
// pixels: depthwise ones, and those with one vector of outputs in each group.
//
//   for each task: a few image rows, and a block of channels
//       for each image row, each register tile of pixels in it, and each vector of channels
//           for each row of the window, and each input channel of the group
//               accumulate its taps, loading each input once for all the pixels that use it
//
// A depthwise input that is only zero-padded is read in place: a window row that falls in the
// padding takes a branch, and the few loads at the ends of a tile are masked. Any other input is
// first copied to scratch memory.
#include "base/integer.h"
#include "jit/codegen/contraction/axes.h"
#include "jit/codegen/contraction/epilogue.h"
#include "jit/codegen/contraction/integer_products.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

#include <math.h>

enum {
    // Pixels in a register tile. More do not help a depthwise tile, which loads whole vectors.
    MAX_TILE_PIXELS = 12,
    MAX_DEPTHWISE_PIXELS = 8,
    MIN_ROW_PIXELS = 5,          // Shorter rows have too few accumulators to beat the GEMM.
    MAX_UNROLLED_TAPS = 9,       // A longer row of the window is a loop.
    MIN_LARGE_WINDOW = 25,       // In taps.
    MAX_K_SIZE = 256,            // Sums are not blocked.
    TASK_INPUT_BYTES = 96 << 10, // Of input in a task.
    CHANNEL_BLOCK_BYTES = 256,   // Of channels in a task,
    NARROW_BLOCK_BYTES = 128,    // or if each is read many times.
    ALIASING_PIXEL_BYTES = 512,  // Pixels at multiples of this stride share few L1 cache sets.
    MAX_UNTILED_ROW_PIXELS = 256,
    MAX_TILE_RUNS = 3,
    MAX_FUSED_COST = 43, // Of an epilogue in registers.
};

struct sliding_window {
    struct emitter *e;
    const struct node *node;
    int column_axis;
    int pixel_axis; ///< Of the pixels of a register tile. An axis of groups may follow it.
    int lanes, max_pixel_count;
    int tap_var;       ///< The unrolled reduction variable, or NO_INDEX_VAR.
    int64_t tap_count; ///< Its extent, or 1.
    bool copies_input;
    struct padded_operand input;
    struct region region;
    struct address weights;
    struct epilogue epilogue;
};

// ---- Axes

/// A convolution that is not depthwise reduces over the axes of its window, and then over channels.
static int get_pixel_axis(const struct node *convolution) {
    return contraction_is_depthwise(convolution) ? get_column_axis(convolution) - 1
                                                 : convolution->access->reduction_extents.rank - 1;
}

/// Returns the reduction variable along a row of the window, or NO_INDEX_VAR if it is not unrolled.
static int find_tap_var(const struct node *convolution) {
    const struct shape *extents = &convolution->access->reduction_extents;
    int axis = extents->rank - (contraction_is_depthwise(convolution) ? 1 : 2);
    return axis >= 0 && dim_is_constant(extents->dims[axis]) &&
                   extents->dims[axis] <= MAX_UNROLLED_TAPS
               ? FIRST_REDUCTION_VAR + axis
               : NO_INDEX_VAR;
}

static bool has_group_axis(const struct sliding_window *w) {
    return w->pixel_axis + 1 < w->column_axis;
}

/// Returns the index variables that differ between the loads of one window row.
static index_var_set get_unrolled_vars(const struct sliding_window *w) {
    return INDEX_VAR_BIT(w->pixel_axis) | (w->tap_count > 1 ? INDEX_VAR_BIT(w->tap_var) : 0);
}

/// With one vector of columns, a GEMM loads an input for each multiply-add.
bool sliding_window_is_applicable(const struct contraction_algorithm *algorithm,
                                  const struct selection_options *options,
                                  const struct node *contraction) {
    (void)algorithm;
    if (!node_is_weighted_gemm(contraction) || find_tap_var(contraction) == NO_INDEX_VAR)
        return false;
    const struct access *access = contraction->access;
    const dim *sizes = contraction->shape.dims;
    int pixel_axis = get_pixel_axis(contraction), column_axis = get_column_axis(contraction);
    index_var_set window_vars =
        INDEX_VAR_BIT(pixel_axis) | INDEX_VAR_BIT(find_tap_var(contraction));
    return access->index[0].rank == pixel_axis + 2 &&
           dim_get_index_vars(access->index[0].dims[pixel_axis]) == window_vars &&
           !(shape_get_index_vars(&access->index[1]) & (INDEX_VAR_BIT(pixel_axis + 1) - 1)) &&
           column_axis <= pixel_axis + 2 &&
           sizes[column_axis] == get_column_lanes(options->target, contraction) &&
           dim_get_upper_bound(sizes[pixel_axis]) >= MIN_ROW_PIXELS &&
           dim_get_upper_bound(get_contraction_k_size(contraction)) <= MAX_K_SIZE;
}

// ---- Tasks

static bool has_large_window(const struct node *contraction) {
    return dim_get_lower_bound(get_contraction_k_size(contraction)) >= MIN_LARGE_WINDOW;
}

/// Returns the size of equal channel blocks, each a whole number of vectors.
static int choose_block_width(const struct target *target, const struct node *contraction) {
    int lanes = get_column_lanes(target, contraction);
    int64_t max_vectors =
        (has_large_window(contraction) ? NARROW_BLOCK_BYTES : CHANNEL_BLOCK_BYTES) /
        target->vector_bytes;
    dim channels = contraction->shape.dims[get_column_axis(contraction)];
    if (!dim_is_constant(channels))
        return (int)max_vectors * lanes;
    int64_t vector_count = ceil_divide(channels, lanes);
    return (int)ceil_divide(vector_count, ceil_divide(vector_count, max_vectors)) * lanes;
}

/// Returns whether the inputs of a tile would evict one another from the L1 cache, and are reused
/// often enough to repay a copy.
static bool has_cache_conflicts(const struct sliding_window *w) {
    dim pixel_bytes = dim_mul(w->node->shape.dims[w->column_axis], dtype_get_size(w->node->dtype));
    dim stride = 0;
    dim_get_stride(w->node->access->index[0].dims[w->pixel_axis], w->pixel_axis, &stride);
    return stride == 1 && has_large_window(w->node) &&
           dim_mod(pixel_bytes, ALIASING_PIXEL_BYTES) == 0;
}

/// Returns the bytes of an input pixel that one block of columns reads.
static int64_t get_block_input_bytes(const struct sliding_window *w) {
    const struct shape *extents = &w->node->access->reduction_extents;
    return dtype_get_size(w->node->dtype) * (contraction_is_depthwise(w->node)
                                                 ? w->e->descriptor->nr
                                                 : extents->dims[extents->rank - 1]);
}

static void describe_tiling(const struct sliding_window *w) {
    struct tiling *tiling = &w->e->kernel->tiling;
    const struct shape *shape = &w->node->shape;
    const struct access *access = w->node->access;
    int64_t block_bytes = get_block_input_bytes(w);
    int64_t groups_per_task = has_group_axis(w) ? ceil_divide(NARROW_BLOCK_BYTES, block_bytes) : 1;
    double pixel_bytes = (double)(groups_per_task * block_bytes), min_rows = 1;
    for (int axis = 0; axis <= w->pixel_axis; axis++) {
        dim extent = shape->dims[axis], stride = 0;
        bool is_untiled = axis == w->pixel_axis && axis > 1 &&
                          dim_get_upper_bound(extent) <= MAX_UNTILED_ROW_PIXELS;
        if (is_untiled)
            tiling_add(tiling, TILE_FIXED, extent, dim_get_upper_bound(extent), 0);
        else
            tiling_add(tiling, TILE_ROWS, extent, axis == w->pixel_axis ? w->max_pixel_count : 1,
                       INDEX_VAR_BIT(axis));
        dim_get_stride(access->index[0].dims[axis], axis, &stride);
        pixel_bytes *=
            fmax(dim_estimate_value(stride), 1) * (is_untiled ? dim_estimate_value(extent) : 1);
        // With fewer image rows, copying the halo would dominate.
        if (axis == w->pixel_axis && axis > 1)
            min_rows = 8 * (is_untiled ? 1 : dim_estimate_value(extent));
    }
    if (has_group_axis(w))
        tiling_add(tiling, TILE_FIXED, shape->dims[w->pixel_axis + 1], groups_per_task, 0);
    tiling_add(tiling, TILE_FIXED, shape->dims[w->column_axis], w->e->descriptor->nr, 0);
    tiling->row_limit = (int64_t)fmax(TASK_INPUT_BYTES / pixel_bytes, min_rows);
    tiling->element_work = dim_add(get_contraction_k_size(w->node), 8);
    tiling->lanes = w->lanes;
}

// ---- Padding

/// Returns whether the index of `padding` differs between the loads of one window row.
static bool varies_within_tile(const struct sliding_window *w, const struct axis_padding *padding) {
    return dim_get_index_vars(padding->index) & get_unrolled_vars(w);
}

/// Returns 1 if 0 <= `index` < padding->size, and otherwise 0. Tests only the requested bounds.
static dim is_inside(const struct axis_padding *padding, dim index, bool checks_lower,
                     bool checks_upper) {
    dim upper_distance = checks_upper ? dim_sub(padding->size, index) : 1;
    dim lower_distance = checks_lower ? dim_add(index, 1) : 1;
    return dim_clamp(dim_min(lower_distance, upper_distance), 0, 1);
}

/// One row of the window, for a register tile of pixels.
struct window_row {
    /// The first tap of the first pixel, and the last of the last.
    struct loop_position first, last;
};

/// A tile lies within the output, so only the loads near its ends can reach the padding.
static ir_value load_input(const struct sliding_window *w, const struct window_row *row,
                           struct loop_position position) {
    for (int i = 0; i < w->input.padding_count; i++) {
        const struct axis_padding *padding = &w->input.paddings[i];
        if (!varies_within_tile(w, padding))
            continue;
        dim index = loop_position_substitute(&position, padding->index);
        bool checks_lower = !dim_is_provably_le(
            padding->before, dim_sub(index, loop_position_substitute(&row->first, padding->index)));
        bool checks_upper = !dim_is_provably_le(
            padding->after, dim_sub(loop_position_substitute(&row->last, padding->index), index));
        position.last_lane_count =
            emit_local(w->e, dim_mul(position.last_lane_count,
                                     is_inside(padding, index, checks_lower, checks_upper)));
    }
    struct ir_type type = ir_make_vector_type(w->node->dtype, w->lanes);
    if (position.last_lane_count == 0)
        return ir_emit_integer(w->e->ir, type, 0);
    if (w->copies_input)
        return ir_emit_convert(
            w->e->ir, emit_vector_load(&position, 0, w->e->descriptor->a_dtype, w->input.address),
            w->node->dtype);
    return emit_load(w->e, type,
                     (struct address){w->input.address.buffer,
                                      loop_position_substitute(&position, w->input.address.offset)},
                     position.last_lane_count);
}

// ---- Tiles

static struct loop_position offset_position(const struct sliding_window *w,
                                            struct loop_position position, int pixel, int64_t tap) {
    loop_position_bind(&position, w->pixel_axis, dim_add(position.indices[w->pixel_axis], pixel));
    if (w->tap_var != NO_INDEX_VAR)
        loop_position_bind(&position, w->tap_var, tap);
    return position;
}

/// A u8 in an i32 lane is a pair of i16 whose second is zero, and i16 multiply faster than i32.
static ir_value multiply_add(const struct sliding_window *w, ir_value input, ir_value weight,
                             ir_value sum) {
    return node_is_integer_contraction(w->node) && w->e->target->has_pair_products
               ? emit_word_dot(w->e, input, weight, sum)
               : ir_emit_fma(w->e->ir, input, weight, sum);
}

static ir_value load_weight(const struct sliding_window *w, const struct loop_position *origin,
                            int64_t tap) {
    struct loop_position position = offset_position(w, *origin, 0, tap);
    return ir_emit_convert(w->e->ir,
                           emit_vector_load(&position, 0, w->e->descriptor->b_dtype, w->weights),
                           w->node->dtype);
}

/// One multiply-add of a window row.
struct product {
    int pixel, tap;
    dim input_offset;
    bool is_emitted;
};

/// Accumulates the taps [first_tap, end_tap). Their weights stay in registers, and each input is
/// consumed by all its products before the next is loaded. Each pixel still adds its taps in order.
static void add_taps(const struct sliding_window *w, const struct loop_position *origin,
                     const ir_value *accumulators, int pixel_count, int first_tap, int end_tap) {
    struct ir *ir = w->e->ir;
    struct window_row row = {offset_position(w, *origin, 0, 0),
                             offset_position(w, *origin, pixel_count - 1, w->tap_count - 1)};
    dim offset = shape_flatten_index(&w->node->operands[0]->shape, &w->node->access->index[0]);
    ir_value weights[MAX_UNROLLED_TAPS] = {0};
    for (int tap = first_tap; tap < end_tap; tap++)
        weights[tap] = load_weight(w, origin, tap);
    struct product products[MAX_TILE_PIXELS * MAX_UNROLLED_TAPS], *end = products;
    for (int pixel = 0; pixel < pixel_count; pixel++) {
        for (int tap = first_tap; tap < end_tap; tap++) {
            struct loop_position position = offset_position(w, *origin, pixel, tap);
            *end++ = (struct product){pixel, tap, loop_position_substitute(&position, offset)};
        }
    }
    for (struct product *first = products; first < end; first++) {
        if (first->is_emitted)
            continue;
        ir_value input = load_input(w, &row, offset_position(w, *origin, first->pixel, first->tap));
        for (struct product *product = first; product < end; product++) {
            if (product->input_offset != first->input_offset)
                continue;
            ir_value sum = accumulators[product->pixel];
            ir_emit_set(ir, sum,
                        multiply_add(w, input, weights[product->tap], ir_emit_get(ir, sum)));
            product->is_emitted = true;
        }
    }
}

/// A row of padding adds nothing, unless a weight is not finite.
static void add_padding_row(const struct sliding_window *w, const struct loop_position *origin,
                            const ir_value *accumulators, int pixel_count) {
    struct ir *ir = w->e->ir;
    ir_value zero = ir_emit_integer(ir, ir_make_vector_type(w->node->dtype, w->lanes), 0);
    ir_value product = zero;
    for (int tap = 0; tap < w->tap_count; tap++)
        product = ir_emit_fma(ir, zero, load_weight(w, origin, tap), product);
    for (int pixel = 0; pixel < pixel_count; pixel++)
        ir_emit_set(ir, accumulators[pixel],
                    ir_emit_binary(ir, IR_ADD, ir_emit_get(ir, accumulators[pixel]), product));
}

static void add_window_row(const struct sliding_window *w, const struct loop_position *origin,
                           const ir_value *accumulators, int pixel_count) {
    dim inside = 1;
    for (int i = 0; i < w->input.padding_count; i++) {
        const struct axis_padding *padding = &w->input.paddings[i];
        if (!varies_within_tile(w, padding))
            inside =
                dim_min(inside, is_inside(padding, loop_position_substitute(origin, padding->index),
                                          true, true));
    }
    emit_if_less(w->e, 0, inside);
    int weight_registers = w->e->target->vector_register_count - pixel_count - 1;
    for (int tap = 0; tap < w->tap_count; tap += weight_registers)
        add_taps(w, origin, accumulators, pixel_count, tap,
                 (int)min_i64(tap + weight_registers, w->tap_count));
    if (dim_is_provably_le(1, inside))
        return;
    ir_begin_else(w->e->ir);
    add_padding_row(w, origin, accumulators, pixel_count);
    ir_end_block(w->e->ir);
}

static void emit_tile(const struct sliding_window *w, const struct loop_position *origin,
                      int pixel_count) {
    struct ir *ir = w->e->ir;
    ir_value accumulators[MAX_TILE_PIXELS];
    for (int pixel = 0; pixel < pixel_count; pixel++)
        accumulators[pixel] = ir_emit_variable(
            ir, ir_emit_integer(ir, ir_make_vector_type(w->node->dtype, w->lanes), 0));

    struct loop_position position = *origin;
    int depth = ir_get_depth(ir);
    for (int index_var = FIRST_REDUCTION_VAR; index_var <= get_last_reduction_var(w->node);
         index_var++)
        if (index_var != w->tap_var)
            loop_position_bind(&position, index_var,
                               emit_loop(w->e, 0, w->region.intervals[index_var].end, 1));
    add_window_row(w, &position, accumulators, pixel_count);
    ir_end_to_depth(ir, depth);

    for (int pixel = 0; pixel < pixel_count; pixel++) {
        position = offset_position(w, *origin, pixel, 0);
        ir_value sum = ir_emit_get(ir, accumulators[pixel]);
        epilogue_apply(&w->epilogue, &position, &sum);
    }
}

static void emit_channels(const struct sliding_window *w, const struct loop_position *pixels,
                          int pixel_count) {
    struct interval channels = w->region.intervals[w->column_axis];
    if (dim_mod(w->node->shape.dims[w->column_axis], w->lanes) == 0) {
        struct loop_position position = *pixels;
        loop_position_bind_vector(&position, w->column_axis,
                                  emit_loop(w->e, channels.begin, channels.end, w->lanes),
                                  w->lanes);
        emit_tile(w, &position, pixel_count);
        return;
    }
    for (struct vector_loop loop =
             vector_loop_start(pixels, w->column_axis, channels.begin, channels.end, 1);
         vector_loop_next(&loop);)
        emit_tile(w, &loop.position, pixel_count);
}

/// Consecutive register tiles of one size in an image row.
struct tile_run {
    int pixel_count;
    dim tile_count;
};

/// Covers the task's part of an image row with tiles of decreasing size. Returns the number of
/// runs.
static int split_image_row(const struct sliding_window *w, struct tile_run *runs) {
    struct interval pixels = w->region.intervals[w->pixel_axis];
    dim remaining = emit_local(w->e, dim_sub(pixels.end, pixels.begin));
    int pixel_count = w->max_pixel_count, run_count = 0;
    if (dim_is_constant(remaining) && remaining > 0)
        pixel_count = (int)ceil_divide(remaining, ceil_divide(remaining, pixel_count));
    while (remaining != 0) {
        runs[run_count++] = (struct tile_run){
            pixel_count, emit_generic_value(w->e, dim_div(remaining, pixel_count))};
        remaining = emit_local(w->e, dim_mod(remaining, pixel_count));
        pixel_count = dim_is_constant(remaining) ? (int)remaining : pixel_count > 2 ? 2 : 1;
    }
    return run_count;
}

static void generalize_padding(struct axis_padding *padding, const struct loop_position *origin) {
    if (!has_generic_form(padding->index, origin->bound_vars))
        return;
    dim start = dim_add(loop_position_substitute(origin, padding->index), padding->before);
    start = dim_sub(emit_generic_value(origin->e, start), padding->before);
    padding->index = dim_add(start, emit_generic_offset(origin, padding->index, ~(index_var_set)0));
    padding->size = emit_generic_value(origin->e, padding->size);
}

/// Makes the state generic (jit/codegen/microkernel.h), for the rows at `outer`.
static void generalize(struct sliding_window *w, const struct loop_position *outer) {
    index_var_set output_vars = INDEX_VAR_BIT(w->column_axis + 1) - 1;
    index_var_set window_vars = (INDEX_VAR_BIT(w->node->access->reduction_extents.rank) - 1)
                                << FIRST_REDUCTION_VAR;
    struct loop_position origin = make_origin(w->e, w->region.intervals, output_vars | window_vars);
    FOR_EACH_INDEX_VAR (axis, outer->bound_vars)
        loop_position_bind(&origin, axis, outer->indices[axis]);
    w->input.address = emit_generic_address(&origin, w->input.address, w->e->descriptor->a_dtype,
                                            w->copies_input ? get_unrolled_vars(w) : 0);
    w->weights = emit_generic_address(&origin, w->weights, w->e->descriptor->b_dtype, 0);
    for (int i = 0; i < w->input.padding_count; i++)
        generalize_padding(&w->input.paddings[i], &origin);
    epilogue_generalize(&w->epilogue, &origin);
    struct interval *intervals = w->region.intervals;
    intervals[w->column_axis] = emit_generic_interval(w->e, intervals[w->column_axis], 1);
    if (w->pixel_axis > 0)
        intervals[w->pixel_axis - 1] = emit_generic_interval(w->e, intervals[w->pixel_axis - 1], 1);
}

/// Emits the microkernel for the task's rows of the image at `position`.
static void emit_image(struct sliding_window generic, struct loop_position position) {
    const struct sliding_window *w = &generic;
    struct tile_run runs[MAX_TILE_RUNS];
    int run_count = split_image_row(w, runs);
    generalize(&generic, &position);
    begin_strided_microkernel(w->e, "sliding window");
    int row_axis = w->pixel_axis - 1;
    if (row_axis >= 0)
        loop_position_bind(&position, row_axis,
                           emit_loop(w->e, w->region.intervals[row_axis].begin,
                                     w->region.intervals[row_axis].end, 1));
    dim pixel = w->region.intervals[w->pixel_axis].begin;
    for (const struct tile_run *run = runs; run < runs + run_count; run++) {
        int depth = ir_get_depth(w->e->ir);
        dim end = dim_add(pixel, dim_mul(run->tile_count, run->pixel_count));
        loop_position_bind(&position, w->pixel_axis, emit_loop(w->e, pixel, end, run->pixel_count));
        emit_channels(w, &position, run->pixel_count);
        ir_end_to_depth(w->e->ir, depth);
        pixel = end;
    }
}

/// Emits the task's images and their epilogue, for each of its groups.
static void emit_groups(struct sliding_window w, const struct fusion_group *group) {
    struct emitter *e = w.e;
    struct loop_position position = loop_position_create(e, w.lanes);
    if (has_group_axis(&w)) {
        struct interval *groups = &w.region.intervals[w.pixel_axis + 1];
        dim index = emit_loop(e, groups->begin, groups->end, 1);
        *groups = (struct interval){index, dim_add(index, 1), 1};
        loop_position_bind(&position, w.pixel_axis + 1, index);
    }
    w.epilogue = epilogue_open(e, group, &w.region, MAX_FUSED_COST);
    int depth = ir_get_depth(e->ir);
    for (int axis = 0; axis < w.pixel_axis - 1; axis++)
        loop_position_bind(
            &position, axis,
            emit_loop(e, w.region.intervals[axis].begin, w.region.intervals[axis].end, 1));
    emit_image(w, position);
    ir_end_to_depth(e->ir, depth);
    epilogue_close(&w.epilogue);
}

void sliding_window_pack_weights(struct graph *graph, const struct node *contraction,
                                 struct contraction_descriptor *descriptor) {
    descriptor->mr = descriptor->kr = 1;
    descriptor->nr = choose_block_width(graph->target, contraction);
    pack_panels(graph, contraction, descriptor);
}

void sliding_window_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct node *node = group->contraction;
    bool is_depthwise = contraction_is_depthwise(node);
    struct sliding_window w = {.e = e,
                               .node = node,
                               .column_axis = get_column_axis(node),
                               .pixel_axis = get_pixel_axis(node),
                               .lanes = get_column_lanes(e->target, node),
                               .max_pixel_count =
                                   is_depthwise ? MAX_DEPTHWISE_PIXELS : MAX_TILE_PIXELS,
                               .tap_var = find_tap_var(node),
                               .region = contraction_get_region(node)};
    w.tap_count = w.tap_var == NO_INDEX_VAR ? 1 : w.region.intervals[w.tap_var].end;
    w.copies_input = !is_depthwise || w.lanes == IR_MAX_LANES ||
                     node_is_integer_contraction(node) || has_cache_conflicts(&w) ||
                     !operand_is_padded(e, group, &w.input);
    describe_tiling(&w);
    emit_task_loop(e, w.region.intervals);

    int nr = e->descriptor->nr;
    w.region.intervals[w.column_axis].max_length = nr;
    if (w.copies_input)
        w.input = (struct padded_operand){prepare_operand_tile(
            e, group, 0, &w.region, is_depthwise ? ACCESS_COLUMNS : ACCESS_SCALARS, false)};
    w.weights = has_weights(node)
                    ? get_panel_address(e, node, get_weights_address(e, node),
                                        w.region.intervals[w.column_axis].begin, nr)
                    : prepare_operand_tile(e, group, 1, &w.region, ACCESS_COLUMNS, false);
    emit_groups(w, group);
}
