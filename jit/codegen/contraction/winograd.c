// The generator for 3x3 convolution by Winograd's algorithm.
//
//   for each task: a range of image tiles, and a range of blocks of one group's output channels
//       copy the padded input of those tiles, and transform each tile to its points
//       for each block
//           for each point: multiply [tiles, inputs] by [inputs, block], as a sub-GEMM
//           apply the output transform to each tile, and then the epilogue
//
// In f32, the transforms mix a tile's elements, so a large one would corrupt outputs whose windows
// do not contain it, and an infinity would make them NaN. A tile is therefore recomputed directly
// if the guard finds it inaccurate or if any result is not finite.
#include "jit/codegen/contraction/winograd.h"

#include "base/integer.h"
#include "hlir/view.h"
#include "jit/codegen/arithmetic.h"
#include "jit/codegen/contraction/operand.h"
#include "jit/codegen/contraction/weights.h"
#include "jit/codegen/microkernel.h"

#include <string.h>

enum {
    BLOCK_COLUMNS = 64,
    // Threads divide an image with few tiles by blocks, so those are half as wide.
    MAX_FEW_TILES = 64,
    // Large tiles amplify rounding error about six times, so their sums are short.
    K_CHUNK_SIZE = 16,
    TRANSFORM_WORK = 6, // Vector operations for each point.
};

typedef ir_value patch[MAX_WINOGRAD_POINTS][MAX_WINOGRAD_POINTS];

// ---- Transforms

/// Returns the sum of coefficients[i] * values[i] over every `step`th i, or 0 if it has no terms.
/// It starts from a coefficient of 1 if possible, which saves a multiplication.
static ir_value emit_linear_combination(struct ir *ir, const double *coefficients,
                                        const ir_value *values, int count, int step) {
    int first = -1;
    for (int i = 0; i < count; i += step)
        if (coefficients[i] != 0 && (first < 0 || coefficients[i] == 1))
            first = i;
    if (first < 0)
        return 0;
    ir_value sum = values[first];
    if (coefficients[first] != 1)
        sum = ir_emit_binary(ir, IR_MUL, sum, ir_emit_constant_like(ir, sum, coefficients[first]));
    for (int i = 0; i < count; i += step)
        if (i != first && coefficients[i] != 0)
            sum = ir_emit_fma(ir, values[i], ir_emit_constant_like(ir, sum, coefficients[i]), sum);
    return sum;
}

/// Applies the input transform to `line` in place. The points +p and -p share their sums over the
/// even and the odd inputs.
static void apply_input_transform(const struct winograd *w, ir_value *line) {
    struct ir *ir = w->e->ir;
    int last = w->points - 1;
    ir_value values[MAX_WINOGRAD_POINTS] = {0};
    values[0] = emit_linear_combination(ir, w->matrices.input[0], line, w->points, 1);
    values[last] = emit_linear_combination(ir, w->matrices.input[last], line, w->points, 1);
    for (int i = 1; i < last; i += 2) {
        ir_value even = emit_linear_combination(ir, w->matrices.input[i], line, w->points, 2);
        ir_value odd = emit_linear_combination(ir, w->matrices.input[i] + 1, line + 1, last, 2);
        values[i] = ir_emit_binary(ir, IR_ADD, even, odd);
        values[i + 1] = ir_emit_binary(ir, IR_SUB, even, odd);
    }
    memcpy(line, values, sizeof values);
}

/// Applies the output transform to `line` in place. An even output needs only the sum of each pair
/// of points, and an odd output only its difference.
static void apply_output_transform(const struct winograd *w, ir_value *line) {
    struct ir *ir = w->e->ir;
    ir_value outputs[MAX_WINOGRAD_POINTS] = {0};
    for (int output_index = 0; output_index < w->tile; output_index++) {
        ir_value values[MAX_WINOGRAD_POINTS] = {0};
        double coefficients[MAX_WINOGRAD_POINTS];
        memcpy(values, line, sizeof values);
        memcpy(coefficients, w->matrices.output[output_index], sizeof coefficients);
        for (int i = 1; i < w->points - 1; i += 2) {
            values[i] =
                ir_emit_binary(ir, output_index % 2 ? IR_SUB : IR_ADD, line[i], line[i + 1]);
            coefficients[i + 1] = 0;
        }
        outputs[output_index] = emit_linear_combination(ir, coefficients, values, w->points, 1);
    }
    memcpy(line, outputs, sizeof outputs);
}

// ---- Groups

static int64_t count_groups(const struct node *convolution) {
    return winograd_is_grouped(convolution) ? convolution->shape.dims[GROUP] : 1;
}

/// Returns the output channels of one group.
static int64_t count_outputs(const struct node *convolution) {
    return convolution->shape.dims[get_column_axis(convolution)];
}

/// Converts a `region` within the task's group to the convolution's own index variables.
static struct region insert_group_axis(const struct winograd *w, struct region region) {
    if (winograd_is_grouped(w->node)) {
        region.intervals[GROUP_OUTPUT] = region.intervals[OUTPUT];
        region.intervals[GROUP] = (struct interval){w->group_index, dim_add(w->group_index, 1), 1};
    }
    return region;
}

/// The inverse, for an `address`.
static struct address remove_group_axis(const struct winograd *w, struct address address) {
    dim indices[INDEX_VAR_COUNT] = {[GROUP] = w->group_index,
                                    [GROUP_OUTPUT] = make_unbounded_index(w->e, OUTPUT)};
    if (winograd_is_grouped(w->node))
        address.offset = dim_substitute(
            address.offset, INDEX_VAR_BIT(GROUP) | INDEX_VAR_BIT(GROUP_OUTPUT), indices);
    return address;
}

/// Returns the number of packed filters before the current block.
static dim count_preceding_filters(const struct winograd *w) {
    return dim_add(dim_mul(w->group_index, round_up(count_outputs(w->node), w->block_width)),
                   w->first_column);
}

// ---- Addresses

static struct planes allocate_planes(const struct winograd *w, int64_t channels, kiln_dtype dtype) {
    // Both strides are odd numbers of cache lines, which avoids cache set conflicts. An integer
    // panel stores its sums densely.
    int64_t line_length = DATA_ALIGNMENT / dtype_get_size(dtype);
    int64_t row_stride =
        dtype == KILN_I32 ? channels : (ceil_divide(channels, line_length) | 1) * line_length;
    dim rows = 1;
    for (int axis = BATCH; axis <= X; axis++)
        rows = dim_mul(rows, w->task.intervals[axis].max_length);
    dim plane_stride = dim_mul(dim_add(dim_mul(dim_div(rows, 2), 2), 1), row_stride);
    dim bytes = dim_mul(plane_stride, (int64_t)dtype_get_size(dtype) * w->points * w->points);
    return (struct planes){emit_scratch(w->e, bytes), dtype, row_stride, plane_stride};
}

static struct planes generalize_planes(struct emitter *e, struct planes planes) {
    planes.buffer = emit_generic_pointer(e, (struct address){planes.buffer}, planes.dtype);
    planes.row_stride = emit_generic_size(e, planes.row_stride);
    planes.plane_stride = emit_generic_size(e, planes.plane_stride);
    return planes;
}

/// Returns the address of the channels of the task's tile `tile` at `point`, indexed by
/// `index_var`.
static struct address get_plane_address(const struct winograd *w, const struct planes *planes,
                                        dim point, dim tile, int index_var) {
    dim row = dim_add(dim_mul(point, planes->plane_stride), dim_mul(tile, planes->row_stride));
    return (struct address){planes->buffer, dim_add(row, make_unbounded_index(w->e, index_var))};
}

/// Opens the loops over the task's tiles. Returns the position of the tile's first pixel, and
/// stores its index in the task in `tile`.
static struct loop_position open_tile_loops(const struct winograd *w, dim *tile) {
    struct loop_position position = loop_position_create(w->e, w->lanes);
    struct shape index = {.rank = w->tiles.rank};
    for (int axis = BATCH; axis <= X; axis++) {
        index.dims[axis] = emit_loop(w->e, w->tile_ranges[axis].begin, w->tile_ranges[axis].end, 1);
        loop_position_bind(&position, axis, dim_mul(index.dims[axis], axis == BATCH ? 1 : w->tile));
    }
    *tile = emit_local(w->e, dim_substitute_index(w->tile_offset, &index));
    loop_position_bind(&position, TAP_Y, 0);
    loop_position_bind(&position, TAP_X, 0);
    return position;
}

// ---- The phases of a task

static int count_input_lanes(const struct winograd *w) {
    return w->e->target->vector_bytes / dtype_get_size(w->e->descriptor->a_dtype);
}

static void transform_input_patch(const struct winograd *w, const struct loop_position *position,
                                  dim tile) {
    patch columns = {0};
    for (int x = 0; x < w->points; x++) {
        for (int y = 0; y < w->points; y++) {
            struct loop_position pixel = offset_pixel(*position, y, x);
            columns[x][y] = ir_emit_convert(
                w->e->ir, emit_vector_load(&pixel, 0, w->node->operands[0]->dtype, w->input),
                w->transformed.dtype);
        }
        apply_input_transform(w, columns[x]);
    }
    for (int y = 0; y < w->points; y++) {
        ir_value row[MAX_WINOGRAD_POINTS] = {0};
        for (int x = 0; x < w->points; x++)
            row[x] = columns[x][y];
        apply_input_transform(w, row);
        for (int x = 0; x < w->points; x++)
            emit_vector_store(
                position, 0, row[x],
                get_plane_address(w, &w->transformed, y * w->points + x, tile, INPUT));
    }
}

static void transform_input(struct winograd generic) {
    const struct winograd *w = &generic;
    generic.transformed = generalize_planes(w->e, w->transformed);
    int depth = ir_get_depth(w->e->ir);
    begin_strided_microkernel(w->e, "Winograd input transform");
    dim tile = 0;
    struct loop_position position = open_tile_loops(w, &tile);
    position.lanes = position.usable_lanes = count_input_lanes(w);
    for (struct vector_loop loop = vector_loop_start(&position, INPUT, 0, w->input_range.end, 1);
         vector_loop_next(&loop);)
        transform_input_patch(w, &loop.position, tile);
    ir_end_to_depth(w->e->ir, depth);
}

static void multiply_points(const struct winograd *w) {
    struct emitter *e = w->e;
    struct node node = {NODE_CONTRACT, KILN_F32, w->tiles};
    shape_append(&node.shape, w->block_width);
    node.access = &w->gemm_access;

    int depth = ir_get_depth(e->ir), points = w->points * w->points;
    dim point = emit_loop(e, 0, points, 1);
    struct shape identity = shape_make_identity_index(e->dims, &w->tiles);
    dim tile = dim_sub(shape_flatten_index(&w->tiles, &identity), w->first_tile);
    dim preceding_columns =
        dim_add(dim_mul(count_preceding_filters(w), points), dim_mul(point, w->block_width));
    struct sub_gemm sub_gemm = {
        .contraction = &node,
        .tile = w->register_tile,
        .region = w->task,
        .a = get_plane_address(w, &w->transformed, point, tile, FIRST_REDUCTION_VAR),
        .result = get_plane_address(w, &w->products, point, tile, OUTPUT),
        .weights = {w->transformed_filters, dim_mul(preceding_columns, w->input_count)},
        .k_chunk_size = w->tile == MAX_WINOGRAD_TILE ? K_CHUNK_SIZE * w->register_tile.kr : 0,
    };
    sub_gemm.region.intervals[OUTPUT] = make_full_interval(w->block_width);
    sub_gemm.region.intervals[FIRST_REDUCTION_VAR] = make_full_interval(w->input_count);
    gemm_emit_sub_gemm(e, &sub_gemm);
    ir_end_to_depth(e->ir, depth);
}

/// Transforms and stores one vector of a tile's outputs. Returns a vector that is NaN where any is
/// not finite.
static ir_value transform_output_patch(const struct winograd *w,
                                       const struct loop_position *position, dim tile) {
    struct ir *ir = w->e->ir;
    struct loop_position in_block = *position;
    in_block.indices[OUTPUT] = dim_sub(position->indices[OUTPUT], w->first_column);
    patch columns = {0};
    for (int x = 0; x < w->points; x++) {
        for (int y = 0; y < w->points; y++)
            columns[x][y] = emit_vector_load(
                &in_block, 0, w->node->dtype,
                get_plane_address(w, &w->products, y * w->points + x, tile, OUTPUT));
        apply_output_transform(w, columns[x]);
    }
    ir_value zero = ir_emit_constant_like(ir, columns[0][0], 0), nan_check = zero;
    for (int y = 0; y < w->tile; y++) {
        ir_value row[MAX_WINOGRAD_POINTS] = {0}, sum = 0;
        for (int x = 0; x < w->points; x++)
            row[x] = columns[x][y];
        apply_output_transform(w, row);
        for (int x = 0; x < w->tile; x++) {
            struct loop_position pixel = offset_pixel(*position, y, x);
            if (w->is_integer)
                row[x] = winograd_emit_exact_division(ir, row[x], w->tile);
            emit_vector_store(&pixel, 0, row[x], w->result);
            sum = x ? ir_emit_binary(ir, IR_ADD, sum, row[x]) : row[x];
        }
        nan_check = ir_emit_fma(ir, sum, zero, nan_check);
    }
    return nan_check;
}

/// Makes the addresses of the current block of output channels generic.
static void generalize_block(struct winograd *w, const struct region *pixels) {
    struct emitter *e = w->e;
    struct loop_position origin = make_origin(e, pixels->intervals, INDEX_VAR_BIT(OUTPUT + 1) - 1);
    w->result = emit_generic_address(&origin, w->result, w->node->dtype, 0);
    w->products = generalize_planes(e, w->products);
    w->column_count = emit_generic_size(e, w->block_width);
    if (w->is_integer)
        return;
    struct address filters = {emit_cold_buffer(e, e->descriptor->direct_weights),
                              dim_mul(count_preceding_filters(w), FILTER_TAPS * w->input_count)};
    w->filters = emit_generic_pointer(e, filters, KILN_F32);
    w->guard.sensitivities = emit_generic_address(&origin, w->guard.sensitivities, KILN_F32, 0);
}

static void transform_output(struct winograd generic, const struct region *pixels) {
    const struct winograd *w = &generic;
    struct emitter *e = w->e;
    generalize_block(&generic, pixels);
    int depth = ir_get_depth(e->ir);
    begin_strided_microkernel(e, "Winograd output transform");
    dim tile = 0;
    struct loop_position position = open_tile_loops(w, &tile);
    dim column = emit_loop(e, 0, w->column_count, w->lanes);
    dim count = w->block_width % w->lanes
                    ? emit_local(e, dim_min(dim_sub(w->column_count, column), w->lanes))
                    : w->lanes;
    loop_position_bind_vector(&position, OUTPUT, dim_add(w->first_column, column), count);
    ir_value nan_check = transform_output_patch(w, &position, tile);
    if (!w->is_integer) {
        emit_if_any(e, ir_emit_binary(e->ir, IR_OR, ir_emit_is_nan(e->ir, nan_check),
                                      winograd_guard_test(&w->guard, &position)));
        winograd_convolve_directly(w, &position);
    }
    ir_end_to_depth(e->ir, depth);
}

// ---- The kernel

/// How many tiles `convolution` has along its batch, y and x.
static struct shape count_tiles(const struct node *convolution) {
    const dim *sizes = convolution->shape.dims;
    int tile = convolution->algorithm->winograd_tile;
    return (struct shape){
        3, {sizes[BATCH], dim_ceil_div(sizes[Y], tile), dim_ceil_div(sizes[X], tile)}};
}

static int64_t count_inputs(const struct node *convolution) {
    return convolution->access->reduction_extents.dims[INPUT - FIRST_REDUCTION_VAR];
}

/// Returns the reduction of the sub-GEMM at one point, which is over the input channels.
static struct access create_gemm_access(struct dim_pool *dims, const struct node *convolution) {
    int64_t input_count = count_inputs(convolution);
    return (struct access){
        .reduction_vars = {1, {dim_make_index_var(dims, FIRST_REDUCTION_VAR, input_count)}},
        .reduction_extents = {1, {input_count}}};
}

static void choose_blocks(const struct graph *graph, const struct node *convolution,
                          struct contraction_descriptor *descriptor) {
    struct access access = create_gemm_access(graph->dim_pool, convolution);
    struct node sub_gemm = *convolution;
    sub_gemm.shape = count_tiles(convolution);
    shape_append(&sub_gemm.shape, count_outputs(convolution));
    sub_gemm.access = &access;
    set_register_tile(descriptor, gemm_choose_register_tile(graph->target, &sub_gemm, true, true));
    int64_t panel_count = ceil_divide(count_outputs(convolution), descriptor->nr);
    bool has_few_tiles =
        dim_get_upper_bound(shape_get_product(&sub_gemm.shape, Y, X + 1)) <= MAX_FEW_TILES;
    int64_t block_columns = has_few_tiles ? BLOCK_COLUMNS / 2 : BLOCK_COLUMNS;
    int64_t block_count = ceil_divide(panel_count, max_i64(block_columns / descriptor->nr, 1));
    descriptor->nc = ceil_divide(panel_count, block_count) * descriptor->nr;
}

struct node *winograd_arrange_filters(struct graph *graph, const struct node *convolution,
                                      const struct contraction_descriptor *descriptor) {
    int64_t input_count = count_inputs(convolution), nc = descriptor->nc;
    int64_t block_count = ceil_divide(count_outputs(convolution), nc);
    struct node *filters = arrange_weights_by_k(graph, convolution, (int)nc);
    int64_t group_count = count_groups(convolution);
    filters =
        graph_reshape(graph, filters,
                      &(struct shape){5, {group_count, FILTER_TAPS, input_count, block_count, nc}});
    filters = graph_reshape(
        graph, graph_move_axis(graph, filters, 3, 1),
        &(struct shape){3, {group_count * block_count * FILTER_TAPS, input_count, nc}});
    filters = arrange_weights_in_panels(graph, filters, descriptor->nr, descriptor->kr);
    struct shape by_block = {2, {group_count * block_count, FILTER_TAPS}};
    for (int axis = 1; axis < filters->shape.rank; axis++)
        shape_append(&by_block, filters->shape.dims[axis]);
    return graph_reshape(graph, filters, &by_block);
}

void winograd_pack_weights(struct graph *graph, const struct node *convolution,
                           struct contraction_descriptor *descriptor) {
    choose_blocks(graph, convolution, descriptor);
    struct node *filters = winograd_arrange_filters(graph, convolution, descriptor);
    int tile = convolution->algorithm->winograd_tile;
    descriptor->direct_weights = filters;
    descriptor->packed_weights = graph_winograd_filters(graph, filters, tile);
    descriptor->weight_statistics =
        graph_winograd_statistics(graph, filters, count_groups(convolution), tile);
}

static void describe_tiling(const struct winograd *w) {
    struct tiling *tiling = &w->e->kernel->tiling;
    tiling_add(tiling, TILE_FIXED, count_groups(w->node), 1, 0);
    tiling_add(tiling, TILE_COLUMNS, count_outputs(w->node), w->block_width, 0);
    for (int axis = BATCH; axis <= X; axis++) {
        tiling_add(tiling, TILE_ROWS, w->tiles.dims[axis], axis == X ? w->register_tile.mr : 1,
                   INDEX_VAR_BIT(axis));
        tiling->axes[tiling->rank - 1].root_stride = axis == BATCH ? 1 : w->tile;
    }
    int64_t points = (int64_t)w->points * w->points;
    int64_t tile_bytes = points * (w->input_count * dtype_get_size(w->e->descriptor->a_dtype) +
                                   w->block_width * dtype_get_size(w->node->dtype));
    // Each task loads all filters of its columns, so it needs enough tiles to amortise that.
    tiling->row_limit = 4 * (int64_t)w->lanes;
    tiling->row_cache_bytes = 2 * (double)tile_bytes;
    tiling->row_cost = (double)(points * w->input_count) * TRANSFORM_WORK / 2 / w->lanes;
    tiling->column_cost = (double)(points * w->input_count) / 4;
    tiling->element_work = points * (w->input_count + TRANSFORM_WORK);
    tiling->lanes = w->lanes;
}

/// Returns the task's output pixels, rounded up to whole tiles.
static struct region get_task_pixels(const struct winograd *w) {
    struct region pixels = contraction_get_region(w->node);
    pixels.intervals[OUTPUT] = make_full_interval(count_outputs(w->node));
    pixels.intervals[BATCH] = w->task.intervals[BATCH];
    for (int axis = Y; axis <= X; axis++) {
        struct interval interval = w->task.intervals[axis];
        pixels.intervals[axis] =
            (struct interval){dim_mul(interval.begin, w->tile), dim_mul(interval.end, w->tile),
                              dim_mul(interval.max_length, w->tile)};
    }
    return pixels;
}

/// Makes the input and the loops over the task's tiles generic.
static void generalize_task(struct winograd *w, const struct region *pixels) {
    struct emitter *e = w->e;
    index_var_set pixel_vars = INDEX_VAR_BIT(X + 1) - 1;
    index_var_set window_vars = INDEX_VAR_BIT(TAP_Y) | INDEX_VAR_BIT(TAP_X) | INDEX_VAR_BIT(INPUT);
    struct loop_position origin = make_origin(e, pixels->intervals, pixel_vars | window_vars);
    w->input = emit_generic_address(&origin, w->input, w->node->operands[0]->dtype, 0);
    w->input_range =
        emit_generic_interval(e, make_full_interval(w->input_count), count_input_lanes(w));

    dim stride = 1;
    for (int axis = X; axis >= BATCH; axis--) {
        struct interval range = w->task.intervals[axis];
        w->tile_ranges[axis] = emit_generic_interval(e, range, 1);
        dim distance = dim_sub(make_unbounded_index(e, axis), range.begin);
        w->tile_offset = dim_add(w->tile_offset,
                                 dim_mul(distance, axis == X ? 1 : emit_generic_size(e, stride)));
        stride = dim_mul(stride, w->tiles.dims[axis]);
    }
}

static void emit_blocks(struct winograd *w, const struct fusion_group *group,
                        struct region pixels) {
    struct emitter *e = w->e;
    w->first_column = emit_loop(e, w->task.intervals[OUTPUT].begin, w->task.intervals[OUTPUT].end,
                                w->block_width);
    pixels.intervals[OUTPUT] = (struct interval){
        w->first_column, dim_add(w->first_column, w->block_width), w->block_width};
    w->products = allocate_planes(w, w->block_width, w->node->dtype);
    struct region block = insert_group_axis(w, pixels);
    struct address result =
        allocate_region_buffer(e, w->node, &block, (int[]){BATCH, Y, X, GROUP, GROUP_OUTPUT});
    w->result = remove_group_axis(w, result);
    (w->is_integer ? winograd_multiply_integers : multiply_points)(w);
    transform_output(*w, &pixels);
    for (int axis = Y; axis <= OUTPUT; axis++) {
        dim size = axis == OUTPUT ? count_outputs(w->node) : w->node->shape.dims[axis];
        if (dim_mod(size, axis == OUTPUT ? w->block_width : w->tile) != 0)
            pixels.intervals[axis].end = emit_local(e, dim_min(pixels.intervals[axis].end, size));
    }
    epilogue_close(&(struct epilogue){expression_graph_create(e, group), .buffer = result,
                                      .tile = insert_group_axis(w, pixels)});
}

void winograd_emit_kernel(struct emitter *e, const struct fusion_group *group) {
    const struct node *node = group->contraction;
    int tile = node->algorithm->winograd_tile;
    bool is_integer = node_is_integer_contraction(node);
    struct winograd w = {.e = e,
                         .node = node,
                         .tile = tile,
                         .points = winograd_count_points(tile),
                         .lanes = get_column_lanes(e->target, node),
                         .is_integer = is_integer,
                         .input_count = count_inputs(node),
                         .block_width = e->descriptor->nc,
                         .matrices =
                             (is_integer ? winograd_integer_matrices : winograd_matrices)(tile),
                         .tiles = count_tiles(node),
                         .register_tile = get_register_tile(e),
                         .gemm_access = create_gemm_access(e->dims, node)};
    w.transformed_filters = emit_buffer(e, e->descriptor->packed_weights);
    describe_tiling(&w);

    struct interval intervals[MAX_RANK];
    emit_task_loop(e, intervals);
    w.group_index = winograd_is_grouped(node) ? intervals[0].begin : 0;
    w.task =
        (struct region){{intervals[2 + BATCH], intervals[2 + Y], intervals[2 + X], intervals[1]}};
    struct shape first = {
        3, {w.task.intervals[BATCH].begin, w.task.intervals[Y].begin, w.task.intervals[X].begin}};
    w.first_tile = shape_flatten_index(&w.tiles, &first);
    struct region pixels = get_task_pixels(&w);
    struct region in_group = insert_group_axis(&w, pixels);
    w.input =
        remove_group_axis(&w, prepare_operand_tile(e, group, 0, &in_group, ACCESS_COLUMNS, true));
    generalize_task(&w, &pixels);
    if (!is_integer)
        w.guard = winograd_guard_emit(e, node, &pixels, w.group_index, w.input, w.input_range.end);
    w.transformed = allocate_planes(&w, w.input_count, e->descriptor->a_dtype);
    transform_input(w);
    emit_blocks(&w, group, pixels);
}
