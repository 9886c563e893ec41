// The direct convolution of the tiles for which Winograd's algorithm would be inaccurate.
#include "jit/codegen/contraction/winograd.h"

enum {
    DIRECT_ROWS = 2,    // Tile rows computed at once: enough accumulators to hide FMA latency.
    DIRECT_BLOCK = 128, // Direct sums restart this often, which bounds their rounding error.
};

/// Returns the address of the untransformed weights of `tap` and `input`, by output channel.
static struct address get_filter_address(const struct winograd *w, dim tap, dim input) {
    int nr = w->register_tile.nr, kr = w->register_tile.kr;
    dim column = dim_sub(make_unbounded_index(w->e, OUTPUT), w->first_column);
    dim panel = dim_add(dim_mul(tap, w->column_count), dim_mul(dim_div(column, nr), nr));
    dim panel_offset = dim_add(dim_mul(dim_div(input, kr), nr), dim_mod(column, nr));
    return (struct address){w->filters,
                            dim_add(dim_mul(panel, w->input_range.end),
                                    dim_add(dim_mul(panel_offset, kr), dim_mod(input, kr)))};
}

/// The accumulators of DIRECT_ROWS rows of a tile, in row-major order.
typedef ir_value direct_accumulators[DIRECT_ROWS * MAX_WINOGRAD_TILE];

static void create_direct_accumulators(const struct winograd *w, direct_accumulators accumulators) {
    struct ir *ir = w->e->ir;
    for (int i = 0; i < DIRECT_ROWS * w->tile; i++)
        accumulators[i] =
            ir_emit_variable(ir, ir_emit_integer(ir, ir_make_vector_type(KILN_F32, w->lanes), 0));
}

/// Adds to `totals` the products of one tap, for up to DIRECT_BLOCK inputs from `first_input` on.
static void accumulate_direct_block(const struct winograd *w, struct loop_position position,
                                    dim tap, dim first_input, const direct_accumulators totals) {
    struct ir *ir = w->e->ir;
    int depth = ir_get_depth(ir), count = DIRECT_ROWS * w->tile;
    direct_accumulators accumulators;
    create_direct_accumulators(w, accumulators);
    loop_position_bind(&position, TAP_Y, dim_div(tap, WINOGRAD_TAPS));
    loop_position_bind(&position, TAP_X, dim_mod(tap, WINOGRAD_TAPS));
    dim end = dim_min(dim_add(first_input, DIRECT_BLOCK), w->input_range.end);
    loop_position_bind(&position, INPUT, emit_loop(w->e, first_input, end, 1));
    ir_value weights = emit_vector_load(&position, 0, KILN_F32,
                                        get_filter_address(w, tap, position.indices[INPUT]));
    for (int i = 0; i < count; i++) {
        struct loop_position pixel = offset_pixel(position, i / w->tile, i % w->tile);
        ir_value element = emit_vector_load(&pixel, 0, KILN_F32, w->input);
        ir_emit_set(ir, accumulators[i],
                    ir_emit_fma(ir, element, weights, ir_emit_get(ir, accumulators[i])));
    }
    ir_end_to_depth(ir, depth);
    for (int i = 0; i < count; i++)
        ir_emit_set(ir, totals[i],
                    ir_emit_binary(ir, IR_ADD, ir_emit_get(ir, totals[i]),
                                   ir_emit_get(ir, accumulators[i])));
}

void winograd_convolve_directly(const struct winograd *w, const struct loop_position *first) {
    struct emitter *e = w->e;
    struct loop_position row = offset_pixel(*first, emit_loop(e, 0, w->tile, DIRECT_ROWS), 0);
    direct_accumulators totals;
    create_direct_accumulators(w, totals);
    int depth = ir_get_depth(e->ir);
    dim tap = emit_loop(e, 0, FILTER_TAPS, 1);
    accumulate_direct_block(w, row, tap, emit_loop(e, 0, w->input_range.end, DIRECT_BLOCK), totals);
    ir_end_to_depth(e->ir, depth);
    for (int i = 0; i < DIRECT_ROWS * w->tile; i++) {
        struct loop_position pixel = offset_pixel(row, i / w->tile, i % w->tile);
        emit_vector_store(&pixel, 0, ir_emit_get(e->ir, totals[i]), w->result);
    }
}
