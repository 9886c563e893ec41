//   for each input pixel: the sum of squares and the maximum of its scaled channels, lane by lane
//   for each tile:        combine those of its pixels into its ratio
#include "jit/codegen/contraction/winograd_guard.h"

#include "jit/codegen/arithmetic.h"
#include "jit/codegen/contraction/axes.h"
#include "jit/codegen/contraction/winograd_transforms.h"
#include "jit/codegen/microkernel.h"

#include <float.h>
#include <math.h>

enum { PIXEL_UNROLL = 2 }; // Divides the width of every region's input.

struct guard_emitter {
    struct emitter *e;
    struct region pixels;
    int tile;
    struct ir_type type;
    struct address input;
    dim input_count;
    dim read_lengths[X + 1];         ///< By axis: how much of the input stored outputs read.
    struct address scales, masks;    ///< By INPUT.
    ir_value lane_slack;             ///< A pointer.
    struct address maxima, energies; ///< A vector for each input pixel.
};

/// How far the input of a region extends past its outputs.
static int get_halo(int axis) {
    return axis == BATCH ? 0 : WINOGRAD_TAPS - 1;
}

/// Returns the generic address, by INPUT, of the statistic at `offset`.
static struct address locate_statistic(struct emitter *e, dim offset) {
    struct address start = {emit_buffer(e, e->descriptor->weight_statistics), offset};
    return (struct address){emit_generic_pointer(e, start, KILN_F32),
                            make_unbounded_index(e, INPUT)};
}

/// Generic scratch memory with `length` floats for each input pixel.
static struct address allocate_per_pixel(const struct guard_emitter *g, int length) {
    dim offset = 0, stride = length;
    for (int axis = X; axis >= BATCH; axis--) {
        struct interval interval = g->pixels.intervals[axis];
        offset = dim_add(
            offset, dim_mul(dim_sub(make_unbounded_index(g->e, axis), interval.begin), stride));
        stride = dim_mul(stride, dim_add(interval.max_length, get_halo(axis)));
    }
    struct address buffer = {emit_scratch(g->e, dim_mul(stride, sizeof(float))), offset};
    struct loop_position origin = make_origin(g->e, g->pixels.intervals, INDEX_VAR_BIT(X + 1) - 1);
    return emit_generic_address(&origin, buffer, KILN_F32, INDEX_VAR_BIT(X));
}

/// The address in `buffer` of the pixel at offset (`y`, `x`) from `position`.
static struct address locate_pixel(struct loop_position position, struct address buffer, dim y,
                                   dim x) {
    position.indices[Y] = dim_add(position.indices[Y], y);
    position.indices[X] = dim_add(position.indices[X], x);
    return (struct address){buffer.buffer, loop_position_substitute(&position, buffer.offset)};
}

static ir_value create_accumulator(const struct guard_emitter *g, double initial) {
    return ir_emit_variable(g->e->ir,
                            ir_emit_constant(g->e->ir, g->type, (scalar){.floating = initial}));
}

static void accumulate(struct ir *ir, enum ir_op op, ir_value accumulator, ir_value value) {
    ir_emit_set(ir, accumulator, ir_emit_binary(ir, op, ir_emit_get(ir, accumulator), value));
}

// ---- Pixels

/// A pixel that only pads the image to whole tiles is in no window whose output is stored, so its
/// maximum is infinite, which removes those windows from the tile's minimum.
static void exclude_tile_padding(const struct guard_emitter *g,
                                 const struct loop_position *position, int x) {
    struct emitter *e = g->e;
    for (int axis = Y; axis <= X; axis++) {
        int depth = ir_get_depth(e->ir);
        dim index = dim_sub(position->indices[axis], g->pixels.intervals[axis].begin);
        emit_if_less(e, g->read_lengths[axis], dim_add(index, axis == X ? x + 1 : 1));
        emit_store(e, ir_emit_constant(e->ir, g->type, (scalar){.floating = INFINITY}),
                   locate_pixel(*position, g->maxima, 0, x), g->type.lanes);
        ir_end_to_depth(e->ir, depth);
    }
}

static void measure_pixels(const struct guard_emitter *g, const struct loop_position *position) {
    struct ir *ir = g->e->ir;
    ir_value maxima[PIXEL_UNROLL], energies[PIXEL_UNROLL];
    for (int x = 0; x < PIXEL_UNROLL; x++) {
        maxima[x] = create_accumulator(g, 0);
        energies[x] = create_accumulator(g, 0);
    }
    for (struct vector_loop loop = vector_loop_start(position, INPUT, 0, g->input_count, 1);
         vector_loop_next(&loop);) {
        ir_value scale = emit_vector_load(&loop.position, 0, KILN_F32, g->scales);
        ir_value mask = emit_vector_load(&loop.position, 0, KILN_I32, g->masks);
        for (int x = 0; x < PIXEL_UNROLL; x++) {
            struct loop_position pixel = loop.position;
            loop_position_bind(&pixel, TAP_X, x);
            ir_value value =
                ir_emit_binary(ir, IR_MUL, emit_vector_load(&pixel, 0, KILN_F32, g->input), scale);
            ir_emit_set(ir, energies[x],
                        ir_emit_fma(ir, value, value, ir_emit_get(ir, energies[x])));
            ir_value bits = ir_emit_binary(ir, IR_AND, ir_emit_integer_bitcast(ir, value), mask);
            accumulate(ir, IR_MAX, maxima[x], ir_emit_bitcast(ir, bits, KILN_F32));
        }
    }
    for (int x = 0; x < PIXEL_UNROLL; x++) {
        // This term distinguishes a pixel whose squares underflow from a pixel of zeros.
        ir_value maximum = ir_emit_get(ir, maxima[x]);
        accumulate(
            ir, IR_ADD, energies[x],
            ir_emit_binary(ir, IR_MIN, maximum, ir_emit_constant_like(ir, maximum, 0x1p-100)));
        emit_store(g->e, ir_emit_get(ir, energies[x]), locate_pixel(*position, g->energies, 0, x),
                   g->type.lanes);
        emit_store(g->e, maximum, locate_pixel(*position, g->maxima, 0, x), g->type.lanes);
        exclude_tile_padding(g, position, x);
    }
}

// ---- Tiles

/// Combines `count` vectors of `buffer`, from the pixel at (`y`, `x`) on, along a row or a column.
static ir_value reduce_line(const struct guard_emitter *g, const struct loop_position *position,
                            enum ir_op op, struct address buffer, dim y, dim x, int axis,
                            int count) {
    ir_value result = 0;
    for (int i = 0; i < count; i++) {
        struct address pixel = locate_pixel(*position, buffer, dim_add(y, axis == Y ? i : 0),
                                            dim_add(x, axis == X ? i : 0));
        ir_value value = emit_load(g->e, g->type, pixel, g->type.lanes);
        result = i ? ir_emit_binary(g->e->ir, op, result, value) : value;
    }
    return result;
}

static ir_value emit_patch_norm(const struct guard_emitter *g,
                                const struct loop_position *position) {
    struct ir *ir = g->e->ir;
    int depth = ir_get_depth(ir), points = winograd_count_points(g->tile);
    ir_value energy = create_accumulator(g, 0);
    dim y = emit_loop(g->e, 0, points, 1);
    accumulate(ir, IR_ADD, energy, reduce_line(g, position, IR_ADD, g->energies, y, 0, X, points));
    ir_end_to_depth(ir, depth);
    return ir_emit_unary(
        ir, IR_SQRT,
        emit_horizontal_reduction(g->e, ELEMENTWISE_ADD, KILN_F32, ir_emit_get(ir, energy)), 0);
}

/// Returns a magnitude that every window of the tile reaches, in an even channel and in an odd one.
/// One large input is not enough, because its weight may be near zero. If the filters have many
/// zeros, every lane must also reach a quarter of it.
static ir_value emit_window_bound(const struct guard_emitter *g,
                                  const struct loop_position *position) {
    struct ir *ir = g->e->ir;
    int depth = ir_get_depth(ir);
    ir_value minimum = create_accumulator(g, INFINITY), columns[MAX_WINOGRAD_POINTS];
    dim y = emit_loop(g->e, 0, g->tile, 1);
    for (int x = 0; x < winograd_count_points(g->tile); x++)
        columns[x] = reduce_line(g, position, IR_MAX, g->maxima, y, x, Y, WINOGRAD_TAPS);
    for (int x = 0; x < g->tile; x += 2) { // Two adjacent windows share two columns.
        ir_value shared = ir_emit_binary(ir, IR_MAX, columns[x + 1], columns[x + 2]);
        ir_value outer = ir_emit_binary(ir, IR_MIN, columns[x], columns[x + 3]);
        accumulate(ir, IR_MIN, minimum, ir_emit_binary(ir, IR_MAX, shared, outer));
    }
    ir_end_to_depth(ir, depth);
    ir_value bound = ir_emit_get(ir, minimum), lane_minimum = bound;
    for (int distance = g->type.lanes / 2; distance > 0; distance /= 2) {
        bound = ir_emit_binary(ir, distance > 1 ? IR_MAX : IR_MIN, bound,
                               ir_emit_unary(ir, IR_SWAP, bound, distance));
        lane_minimum = ir_emit_binary(ir, IR_MIN, lane_minimum,
                                      ir_emit_unary(ir, IR_SWAP, lane_minimum, distance));
    }
    ir_value slack =
        emit_load(g->e, ir_make_vector_type(KILN_F32, 1), (struct address){g->lane_slack}, 1);
    slack = ir_emit_splat(ir, slack, g->type.lanes);
    return ir_emit_binary(
        ir, IR_MIN, bound,
        ir_emit_fma(ir, lane_minimum, ir_emit_constant_like(ir, lane_minimum, 4), slack));
}

static void store_ratio(const struct guard_emitter *g, const struct loop_position *position,
                        struct address ratios) {
    struct ir *ir = g->e->ir;
    ir_value norm = emit_patch_norm(g, position), bound = emit_window_bound(g, position);
    bound = ir_emit_binary(ir, IR_MAX, bound,
                           ir_emit_constant_like(ir, bound, FLT_MIN)); // Zeros give a ratio of 0.
    emit_store(g->e, ir_emit_extract(ir, ir_emit_binary(ir, IR_DIV, norm, bound), 0),
               locate_pixel(*position, ratios, 0, 0), 1);
}

// ---- The guard

static struct loop_position open_pixel_loops(const struct guard_emitter *g, bool includes_halo,
                                             int y_step, int x_step) {
    const int steps[] = {[BATCH] = 1, [Y] = y_step, [X] = x_step};
    struct loop_position position = loop_position_create(g->e, g->type.lanes);
    for (int axis = BATCH; axis <= X; axis++) {
        struct interval interval = g->pixels.intervals[axis];
        dim end = dim_add(interval.end, includes_halo ? get_halo(axis) : 0);
        loop_position_bind(&position, axis, emit_loop(g->e, interval.begin, end, steps[axis]));
    }
    loop_position_bind(&position, TAP_Y, 0);
    return position;
}

struct winograd_guard winograd_guard_emit(struct emitter *e, const struct node *convolution,
                                          const struct region *pixels, dim group_index,
                                          struct address input, dim input_count) {
    struct winograd_statistics_layout layout = winograd_lay_out_statistics(
        convolution->access->reduction_extents.dims[INPUT - FIRST_REDUCTION_VAR]);
    struct guard_emitter g = {
        .e = e,
        .pixels = *pixels,
        .tile = convolution->algorithm->winograd_tile,
        .type = ir_make_vector_type(KILN_F32, get_column_lanes(e->target, convolution)),
        .input = input,
        .input_count = input_count,
    };
    dim start = dim_mul(group_index, e->descriptor->weight_statistics->shape.dims[1]);
    g.scales = locate_statistic(e, dim_add(start, layout.scales));
    g.masks = locate_statistic(e, dim_add(start, layout.masks));
    g.lane_slack = locate_statistic(e, dim_add(start, layout.lane_slack)).buffer;
    g.maxima = allocate_per_pixel(&g, g.type.lanes);
    g.energies = allocate_per_pixel(&g, g.type.lanes);
    struct winograd_guard guard = {.ratios = allocate_per_pixel(&g, 1)};
    guard.sensitivities = (struct address){
        emit_buffer(e, e->descriptor->weight_statistics),
        dim_add(dim_add(start, layout.sensitivities), make_unbounded_index(e, OUTPUT))};
    for (int axis = BATCH; axis <= X; axis++) {
        dim end = dim_add(convolution->shape.dims[axis], get_halo(axis));
        if (axis != BATCH)
            g.read_lengths[axis] =
                emit_generic_value(e, dim_sub(end, pixels->intervals[axis].begin));
        g.pixels.intervals[axis] = emit_generic_interval(e, pixels->intervals[axis], 1);
    }

    int depth = ir_get_depth(e->ir);
    begin_strided_microkernel(e, "Winograd guard");
    struct loop_position position = open_pixel_loops(&g, true, 1, PIXEL_UNROLL);
    measure_pixels(&g, &position);
    ir_end_to_depth(e->ir, depth + 1);
    position = open_pixel_loops(&g, false, g.tile, g.tile);
    store_ratio(&g, &position, guard.ratios);
    ir_end_to_depth(e->ir, depth);
    return guard;
}

ir_value winograd_guard_test(const struct winograd_guard *guard,
                             const struct loop_position *position) {
    struct ir *ir = position->e->ir;
    ir_value risk =
        ir_emit_binary(ir, IR_MUL, emit_vector_load(position, 0, KILN_F32, guard->ratios),
                       emit_vector_load(position, 0, KILN_F32, guard->sensitivities));
    return ir_emit_binary(ir, IR_OR,
                          ir_emit_binary(ir, IR_LESS, ir_emit_constant_like(ir, risk, 1), risk),
                          ir_emit_is_nan(ir, risk));
}
