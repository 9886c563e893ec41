// Winograd's algorithm for u8 by i8, which is exact.
//
// At the points 0, 1, -1, 2 and -2, a transformed input is at most 100 times a u8, and fits i16.
// The filter transform has fractions, so it is scaled to integers, by 2 along each axis for tiles
// of 2 and by 24 for tiles of 4. All sums wrap, so the output transform gives 4 or 576 times each
// output, modulo 2^32. The odd factor, 9, has an inverse, and the rest is a shift that loses high
// bits.
#include "base/error.h"
#include "base/integer.h"
#include "hlir/call.h"
#include "jit/codegen/constant_operands.h"
#include "jit/codegen/contraction/integer_panel.h"
#include "jit/codegen/contraction/winograd.h"
#include "jit/codegen/microkernel.h"

#include <math.h>

enum {
    INVERSE_OF_9 = 0x38e38e39,
    /// For tiles of 4, the output transform applies this part of the last point's scale, so that
    /// filters fit i16.
    DEFERRED_SCALE = 4,
    /// The transformed filters are up to 8 times as large, which is too much for the largest
    /// layers.
    MAX_TRANSFORMED_BYTES = 5 << 20,
    FILTER_BATCH = 64,
};

static int get_output_shift(int tile) {
    return tile == 2 ? 2 : 6;
}

struct winograd_matrices winograd_integer_matrices(int tile) {
    struct winograd_matrices m = winograd_matrices_at(tile, (double[]){0, 1, -1, 2, -2});
    int last = winograd_count_points(tile) - 1, deferred_scale = tile == 2 ? 1 : DEFERRED_SCALE;
    for (int point = 0; point <= last; point++)
        for (int tap = 0; tap < WINOGRAD_TAPS; tap++)
            m.filter[point][tap] = rint(m.filter[point][tap] * (tile == 2 ? 2 : 24) /
                                        (point == last ? deferred_scale : 1));
    m.output[tile - 1][last] *= deferred_scale;
    return m;
}

ir_value winograd_emit_exact_division(struct ir *ir, ir_value multiple, int tile) {
    if (tile != 2)
        multiple = emit_integer_constant_op(ir, IR_MUL, multiple, INVERSE_OF_9);
    return emit_integer_constant_op(ir, IR_SHIFT_RIGHT, multiple, get_output_shift(tile));
}

// ---- Selection

/// Returns the weights if they are a constant with one filter after another, or else NULL.
static const struct node *find_stored_filters(const struct node *convolution) {
    const struct node *weights = convolution->operands[1];
    dim first_index = convolution->access->index[1].dims[0];
    return weights->kind == NODE_CONSTANT &&
                   dim_get_index_vars(first_index) == INDEX_VAR_BIT(OUTPUT)
               ? weights
               : NULL;
}

/// Returns whether no input can give a sum whose magnitude exceeds `limit`.
static bool has_sums_within(const struct node *convolution, int64_t limit) {
    const struct node *filters = find_stored_filters(convolution);
    int64_t k_size = get_contraction_k_size(convolution), largest = k_size * -INT8_MIN;
    if (!filters || largest * UINT8_MAX <= limit)
        return largest * UINT8_MAX <= limit;
    struct arena *arena = arena_create_child(get_scratch_arena());
    scalar *filter = NEW_ARRAY(arena, scalar, k_size);
    largest = 0;
    for (int64_t start = 0; start < shape_count_elements(&filters->shape); start += k_size) {
        int64_t positive = 0, negative = 0;
        constant_read_elements(filters, start, k_size, filter);
        for (int64_t k = 0; k < k_size; k++) {
            positive += max_i64(filter[k].integer, 0);
            negative += max_i64(-filter[k].integer, 0);
        }
        largest = max_i64(largest, max_i64(positive, negative));
    }
    arena_clear(arena);
    return largest * UINT8_MAX <= limit;
}

bool integer_winograd_is_applicable(const struct contraction_algorithm *algorithm,
                                    const struct selection_options *options,
                                    const struct node *contraction) {
    if (!node_is_integer_contraction(contraction) || !options->target->has_pair_products ||
        !winograd_fits_convolution(contraction) || winograd_is_grouped(contraction))
        return false;
    int64_t input_count = get_contraction_k_size(contraction) / FILTER_TAPS;
    int64_t points = winograd_count_points(algorithm->winograd_tile);
    int64_t sum_limit = INT32_MAX >> get_output_shift(algorithm->winograd_tile);
    return input_count % (CHUNK_BYTES / 2) == 0 &&
           points * points * input_count * contraction->shape.dims[OUTPUT] * 2 <=
               MAX_TRANSFORMED_BYTES &&
           has_sums_within(contraction, sum_limit);
}

// ---- The filters

/// Transforms `count` filters, whose taps and points are `stride` apart.
static void transform_filter_batch(const struct winograd_matrices *m, int points,
                                   const int8_t *source, int16_t *destination, int64_t stride,
                                   int64_t count) {
    for (int row = 0; row < points; row++) {
        int16_t rows[WINOGRAD_TAPS][FILTER_BATCH] = {0};
        for (int tap = 0; tap < FILTER_TAPS; tap++) {
            int16_t factor = (int16_t)m->filter[row][tap / WINOGRAD_TAPS],
                    *sums = rows[tap % WINOGRAD_TAPS];
            for (int64_t i = 0; i < count; i++)
                sums[i] = (int16_t)(sums[i] + factor * source[tap * stride + i]);
        }
        for (int column = 0; column < points; column++) {
            const double *g = m->filter[column];
            int16_t g0 = (int16_t)g[0], g1 = (int16_t)g[1], g2 = (int16_t)g[2];
            int16_t *point = destination + (row * points + column) * stride;
            for (int64_t i = 0; i < count; i++)
                point[i] = (int16_t)(g0 * rows[0][i] + g1 * rows[1][i] + g2 * rows[2][i]);
        }
    }
}

static int transform_filters(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
    CALL_ARGUMENTS({
        int16_t *destination;
        const int8_t *source;
        int64_t block_count, filter_count, tile;
    });
    struct winograd_matrices m = winograd_integer_matrices((int)call.tile);
    int points = winograd_count_points((int)call.tile);
    for (int64_t block = begin; block < end; block++)
        for (int64_t i = 0; i < call.filter_count; i += FILTER_BATCH)
            transform_filter_batch(
                &m, points, call.source + block * FILTER_TAPS * call.filter_count + i,
                call.destination + block * points * points * call.filter_count + i,
                call.filter_count, min_i64(call.filter_count - i, FILTER_BATCH));
    return KERNEL_OK;
}

void integer_winograd_pack_weights(struct graph *graph, const struct node *convolution,
                                   struct contraction_descriptor *descriptor) {
    static const struct builtin_kernel kernel = {"integer_winograd_filters", transform_filters,
                                                 winograd_estimate_filter_work};
    descriptor->a_dtype = descriptor->b_dtype = KILN_I16;
    descriptor->mr = 1;
    descriptor->kr = 2;
    descriptor->nc = descriptor->nr =
        integer_panel_choose_width(graph->target, KILN_I16, convolution->shape.dims[OUTPUT]);
    descriptor->packed_weights =
        graph_transform_filters(graph, winograd_arrange_filters(graph, convolution, descriptor),
                                convolution->algorithm->winograd_tile, &kernel, KILN_I16);
}

// ---- The products

void winograd_multiply_integers(const struct winograd *w) {
    struct emitter *e = w->e;
    struct integer_panel panel = {e, KILN_I16, (int)w->block_width,
                                  .sum_stride = (int)w->block_width};
    struct shape last_tile = {3};
    for (int axis = BATCH; axis <= X; axis++)
        last_tile.dims[axis] = dim_sub(w->task.intervals[axis].end, 1);
    panel.a.count = emit_generic_value(
        e, dim_add(dim_sub(shape_flatten_index(&w->tiles, &last_tile), w->first_tile), 1));
    panel.a.chunk_count = emit_generic_size(e, w->input_count * 2 / CHUNK_BYTES);
    panel.a.stride = emit_generic_size(e, dim_mul(w->transformed.row_stride, 2));

    int depth = ir_get_depth(e->ir), points = w->points * w->points;
    dim point = emit_loop(e, 0, points, 1);
    dim preceding_columns =
        dim_add(dim_mul(w->first_column, points), dim_mul(point, w->block_width));
    panel.a.data = emit_generic_pointer(
        e, (struct address){w->transformed.buffer, dim_mul(point, w->transformed.plane_stride)},
        KILN_I16);
    panel.sums = emit_generic_pointer(
        e, (struct address){w->products.buffer, dim_mul(point, w->products.plane_stride)},
        KILN_I32);
    // The steps are contiguous, since many rows share the cost of reading them.
    panel.weights = (struct weight_planes){
        .plane_stride = panel.nr, .group_stride = (int64_t)CHUNK_STEPS * panel.nr, .nr = panel.nr};
    panel.weights.data = emit_generic_pointer(
        e, (struct address){w->transformed_filters, dim_mul(preceding_columns, w->input_count)},
        KILN_I16);
    integer_panel_emit(&panel);
    ir_end_to_depth(e->ir, depth);
}
