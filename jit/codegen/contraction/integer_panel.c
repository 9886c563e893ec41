#include "jit/codegen/contraction/integer_panel.h"

#include "base/integer.h"
#include "jit/codegen/constant_operands.h"
#include "jit/codegen/contraction/integer_products.h"
#include "jit/codegen/microkernel.h"

enum {
    MAX_PANEL_VECTORS = 4,
    EVEN_BYTES = 0x00ff,
    ODD_BYTES = ~EVEN_BYTES,
};

_Static_assert(CHUNK_STEPS - PLANE_COUNT == 0, "each step of a chunk has a plane");

int integer_panel_choose_width(const struct target *target, kiln_dtype a_dtype,
                               int64_t column_count) {
    enum { VECTOR_COST = 4, PANEL_COST = 1 };
    int lanes = target->vector_bytes / STEP_BYTES;
    // Bytes also need registers for their 16-bit sums.
    int reserved_count = a_dtype == KILN_U8 && !target->has_integer_dot ? 8 : 4;
    int64_t max_vectors =
        min_i64((target->vector_register_count - reserved_count) / CHUNK_STEPS, MAX_PANEL_VECTORS);
    int64_t best_cost = INT64_MAX, best_count = 0;
    for (int64_t count = 1; count <= max_vectors; count++) {
        int64_t cost =
            ceil_divide(column_count, count * lanes) * (count * VECTOR_COST + PANEL_COST);
        best_count = cost <= best_cost ? count : best_count;
        best_cost = min_i64(cost, best_cost);
    }
    return (int)best_count * lanes;
}

/// One chunk of a panel, and the rows that it is multiplied by.
struct chunk {
    const struct integer_panel *panel;
    struct emitter *e;
    struct ir_type type;
    int vector_count;
    struct byte_rows a;
    kiln_dtype a_dtype;
    dim index;
    ir_value weights[MAX_PANEL_VECTORS][CHUNK_STEPS];
};

// ---- Operands

static struct address get_sum_address(const struct chunk *c, dim row, int v) {
    return (struct address){
        c->panel->sums, dim_add(dim_mul(row, c->panel->sum_stride), (int64_t)v * c->type.lanes)};
}

static ir_value load_sums(const struct chunk *c, dim row, int v) {
    return emit_load(c->e, c->type, get_sum_address(c, row, v), c->type.lanes);
}

static void store_sums(const struct chunk *c, dim row, int v, ir_value sums) {
    emit_store(c->e, sums, get_sum_address(c, row, v), c->type.lanes);
}

static ir_value load_step(const struct chunk *c, dim chunk_index, dim step, int v) {
    struct address address = get_step_address(c->e, &c->panel->weights, chunk_index, step);
    address.offset = dim_add(address.offset, (int64_t)v * c->type.lanes);
    return emit_load(c->e, c->type, address, c->type.lanes);
}

static void load_weights(struct chunk *c) {
    prefetch_planes(c->e, &c->panel->weights, c->index);
    for (int step = 0; step < CHUNK_STEPS; step++)
        for (int v = 0; v < c->vector_count; v++)
            c->weights[v][step] = load_step(c, c->index, step, v);
}

static ir_value emit_row_pointer(const struct chunk *c, dim row) {
    dim offset = dim_add(dim_mul(row, c->a.stride), dim_mul(c->index, CHUNK_BYTES));
    return emit_element_pointer(c->e, (struct address){c->a.data, offset}, KILN_U8);
}

static ir_value emit_products(const struct chunk *c, const ir_value *a, const ir_value *weights,
                              int count, ir_value sums) {
    if (c->a_dtype == KILN_I16)
        return emit_word_dot(c->e, *a, *weights, sums);
    struct byte_dot_sum sum = {sums};
    for (int i = 0; i < count; i++)
        add_byte_dot(c->e, &sum, a[i], weights[i]);
    return finish_byte_dots(c->e, sum);
}

// ---- Several rows

/// Sets the sums of each row to `base` times the sums of the weights, or to zeros if it is 0.
static void initialize_sums(const struct chunk *c, ir_value base) {
    struct ir *ir = c->e->ir;
    ir_value initial[MAX_PANEL_VECTORS];
    for (int v = 0; v < c->vector_count; v++)
        initial[v] = base ? ir_emit_binary(ir, IR_MUL, base,
                                           emit_load(c->e, c->type,
                                                     (struct address){c->panel->column_sums,
                                                                      (int64_t)v * c->type.lanes},
                                                     c->type.lanes))
                          : ir_emit_integer(ir, c->type, 0);
    dim row = emit_loop(c->e, 0, c->a.count, 1);
    for (int v = 0; v < c->vector_count; v++)
        store_sums(c, row, v, initial[v]);
    ir_end_block(ir);
}

/// Adds the chunk's products to the sums of all rows, widening them after `group_size` steps.
static void accumulate_rows(const struct chunk *c, int group_size) {
    struct emitter *e = c->e;
    dim row = emit_loop(e, 0, c->a.count, 1);
    ir_value pointer = emit_row_pointer(c, row), sums[MAX_PANEL_VECTORS], a[CHUNK_STEPS];
    for (int step = 0; step < CHUNK_STEPS; step += group_size) {
        for (int i = 0; i < group_size; i++)
            a[i] = emit_broadcast_word(e, pointer, step + i);
        for (int v = 0; v < c->vector_count; v++) {
            if (step == 0)
                sums[v] = load_sums(c, row, v);
            sums[v] = emit_products(c, a, c->weights[v] + step, group_size, sums[v]);
            if (step + group_size == CHUNK_STEPS)
                store_sums(c, row, v, sums[v]);
        }
    }
    ir_end_block(e->ir);
}

static void accumulate_chunks(struct chunk c) {
    struct emitter *e = c.e;
    int depth = ir_get_depth(e->ir);
    c.index = emit_loop(e, 0, c.a.chunk_count, 1);
    load_weights(&c);
    for (int plan = WIDEN_ONCE; c.panel->plans && plan < WIDEN_EVERY_STEP; plan++) {
        ir_value chosen = emit_load(e, ir_make_vector_type(KILN_U8, 1),
                                    (struct address){c.panel->plans, c.index}, 1);
        ir_begin_if_less(e->ir, ir_emit_convert(e->ir, chosen, KILN_I64), emit_dim(e, plan + 1));
        accumulate_rows(&c, CHUNK_STEPS >> plan);
        ir_begin_else(e->ir);
    }
    accumulate_rows(&c, 1);
    ir_end_to_depth(e->ir, depth);
}

// ---- Separated rows

static void add_outliers(const struct chunk *c, dim count) {
    struct emitter *e = c->e;
    ir_value list = c->panel->separated.rest;
    dim outlier = dim_mul(emit_loop(e, 0, count, 1), OUTLIER_LENGTH);
    dim row = emit_field_load(e, list, dim_add(outlier, OUTLIER_ROW));
    dim step = emit_field_load(e, list, dim_add(outlier, OUTLIER_STEP));
    ir_value excess = emit_broadcast_word(e, list, dim_add(outlier, OUTLIER_EXCESS));
    ir_value deficit = emit_broadcast_word(e, list, dim_add(outlier, OUTLIER_DEFICIT));
    for (int v = 0; v < c->vector_count; v++) {
        ir_value weights = load_step(c, dim_div(step, CHUNK_STEPS), dim_mod(step, CHUNK_STEPS), v);
        store_sums(c, row, v,
                   emit_difference_dot(e, excess, deficit, weights, load_sums(c, row, v)));
    }
    ir_end_block(e->ir);
}

/// Multiplies the even and then the odd bytes of A by those of the weights, as i16.
static void accumulate_planes(struct chunk c) {
    struct emitter *e = c.e;
    c.a_dtype = KILN_I16;
    c.index = emit_loop(e, 0, c.a.chunk_count, 1);
    for (int is_odd = 0; is_odd < 2; is_odd++) {
        c.a.data = is_odd ? c.panel->separated.rest : c.a.data;
        load_weights(&c);
        for (int i = 0; i < CHUNK_STEPS * c.vector_count; i++) {
            ir_value *weights = &c.weights[i / CHUNK_STEPS][i % CHUNK_STEPS];
            *weights = emit_lane_half(e->ir, ir_emit_vector_bitcast(e->ir, *weights, KILN_I16),
                                      is_odd, true);
        }
        accumulate_rows(&c, 1);
    }
    ir_end_block(e->ir);
}

static void accumulate_separated(struct chunk c) {
    struct emitter *e = c.e;
    ir_value header = c.panel->separated.header;
    c.a = c.panel->separated.low;
    initialize_sums(&c, emit_broadcast_word(e, header, HEADER_BASE));
    emit_if_less(e, 1, emit_field_load(e, header, HEADER_PLANE_COUNT));
    accumulate_planes(c);
    ir_begin_else(e->ir);
    accumulate_chunks(c);
    add_outliers(&c, emit_field_load(e, header, HEADER_OUTLIER_COUNT));
    ir_end_block(e->ir);
}

// ---- One row

/// Adds the products of one step to the variables `totals`.
static void accumulate_step(const struct chunk *c, ir_value a, int step, const ir_value *totals) {
    for (int v = 0; v < c->vector_count; v++)
        ir_emit_set(
            c->e->ir, totals[v],
            emit_products(c, &a, &c->weights[v][step], 1, ir_emit_get(c->e->ir, totals[v])));
}

/// One row keeps its sums in registers. It is bound by memory, and cannot amortise a mispredicted
/// branch, so instead of following the plans it multiplies the even and the odd bytes of A
/// separately.
static void accumulate_single_row(struct chunk c) {
    struct emitter *e = c.e;
    ir_value totals[MAX_PANEL_VECTORS];
    for (int v = 0; v < c.vector_count; v++)
        totals[v] = ir_emit_variable(e->ir, ir_emit_integer(e->ir, c.type, 0));
    c.index = emit_loop(e, 0, c.a.chunk_count, 1);
    load_weights(&c);
    for (int step = 0; step < CHUNK_STEPS; step++) {
        ir_value a = emit_broadcast_word(e, emit_row_pointer(&c, 0), step);
        if (c.panel->plans) {
            a = ir_emit_vector_bitcast(e->ir, a,
                                       KILN_I16); // GCC would mask 32 bits before the broadcast.
            accumulate_step(&c, emit_integer_constant_op(e->ir, IR_AND, a, ODD_BYTES), step,
                            totals);
            a = emit_integer_constant_op(e->ir, IR_AND, a, EVEN_BYTES);
        }
        accumulate_step(&c, a, step, totals);
    }
    ir_end_block(e->ir);
    for (int v = 0; v < c.vector_count; v++)
        store_sums(&c, 0, v, ir_emit_get(e->ir, totals[v]));
}

void integer_panel_emit(const struct integer_panel *panel) {
    struct emitter *e = panel->e;
    struct chunk c = {panel, e, get_word_vector_type(e), .a = panel->a, .a_dtype = panel->a_dtype};
    c.vector_count = panel->nr / c.type.lanes;
    int depth = ir_get_depth(e->ir);
    begin_microkernel(e, "integer GEMM");
    emit_if_less(e, panel->a.count, 2);
    accumulate_single_row(c);
    ir_begin_else(e->ir);
    if (panel->plans) {
        accumulate_separated(c);
    } else {
        initialize_sums(&c, 0);
        accumulate_chunks(c);
    }
    ir_end_to_depth(e->ir, depth);
}
