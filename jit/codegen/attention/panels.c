// Attention for many rows, a panel of two vectors of them at a time.
//
//   transpose each panel's queries
//   for each block of keys: copy its keys and values
//       for each panel: scores, weights, and their product with the values
//   divide and transpose each panel's results
//
// With a row in each lane, the softmax needs no horizontal reduction, and the keys and values are
// only broadcast. So they are not transposed or padded, and any range of them can be skipped.
#include "base/integer.h"
#include "jit/codegen/attention/attention.h"
#include "jit/codegen/constant_operands.h"
#include "jit/codegen/microkernel.h"

enum {
    BLOCK_LENGTH = 144, // Keys: a multiple of every tile height.
    PANEL_VECTORS = 2,
    MAX_TILE_HEIGHT = 8,
    K_UNROLL_FACTOR = 4,
    // With queries and keys up to this, no product can make up for MIN_MASKING_GAP.
    MAX_SKIPPED_MAGNITUDE = 512,
};

static const double max_skipped_value = 0x1p64; // Sums of these cannot overflow.

_Static_assert(8LL * MAX_SKIPPED_MAGNITUDE * MAX_SKIPPED_MAGNITUDE * MAX_ATTENTION_FEATURES <=
                   MIN_MASKING_GAP,
               "the weight of a skipped key must be 0");

/// A panel's scratch memory is lines of one element for each row: these, and then a line for each
/// feature of its results and of its queries. Features are padded to whole vectors.
enum { MAXIMUM_LINE, NEW_MAXIMUM_LINE, CORRECTION_LINE, SUM_LINE, RESULT_LINE };

static int64_t get_query_line(const struct attention *a) {
    return RESULT_LINE + round_up(a->value_features, a->type.lanes);
}

static int64_t count_panel_lines(const struct attention *a) {
    return get_query_line(a) + round_up(a->key_features, a->type.lanes);
}

/// Returns the offset of `vector` of `line`.
static dim get_line_offset(const struct attention *a, dim line, int vector) {
    return dim_add(dim_mul(line, a->panel_width), (int64_t)vector * a->type.lanes);
}

static ir_value emit_line_pointer(const struct attention *a, ir_value panel, int64_t line) {
    return emit_element_pointer(a->e, (struct address){panel, get_line_offset(a, line, 0)},
                                KILN_F32);
}

/// The bias or the gate of a panel, from its first key.
struct mask {
    ir_value pointer;
    bool is_broadcast; ///< Whether it has one element for each key, instead of a line.
};

/// One panel and a range of keys, as the microkernels see them.
struct key_range {
    const struct attention *a;
    ir_value panel, keys, values;
    ir_value scores; ///< A line for each key.
    dim key_count;
    struct mask bias, gate;
};

// ---- Register tiles

static int get_tile_height(const struct attention *a) {
    return a->e->target->vector_register_count < 32 ? 6 : MAX_TILE_HEIGHT;
}

/// sums[i] = the sum over k of scalars[i][k * scalar_stride] * line k of `lines`, for i < `height`.
struct tile {
    int height;
    ir_value lines, scalars[MAX_TILE_HEIGHT];
    int64_t scalar_stride;
    ir_value sums[MAX_TILE_HEIGHT][PANEL_VECTORS]; ///< IR variables, and in the end their values.
};

static void multiply_line(const struct attention *a, const struct tile *tile, dim k) {
    struct ir *ir = a->e->ir;
    ir_value line[PANEL_VECTORS];
    for (int v = 0; v < PANEL_VECTORS; v++)
        line[v] = attention_load(a, tile->lines, get_line_offset(a, k, v));
    for (int i = 0; i < tile->height; i++) {
        struct address address = {tile->scalars[i], dim_mul(k, tile->scalar_stride)};
        ir_value element = ir_emit_splat(
            ir, emit_load(a->e, ir_make_vector_type(KILN_F32, 1), address, 1), a->type.lanes);
        for (int v = 0; v < PANEL_VECTORS; v++)
            ir_emit_set(ir, tile->sums[i][v],
                        ir_emit_fma(ir, element, line[v], ir_emit_get(ir, tile->sums[i][v])));
    }
}

static void multiply_tile(const struct attention *a, struct tile *tile, dim k_count) {
    struct emitter *e = a->e;
    struct ir *ir = e->ir;
    for (int i = 0; i < tile->height; i++)
        for (int v = 0; v < PANEL_VECTORS; v++)
            tile->sums[i][v] = ir_emit_variable(ir, ir_emit_integer(ir, a->type, 0));
    int depth = ir_get_depth(ir);
    dim unrolled_count = dim_mul(dim_div(k_count, K_UNROLL_FACTOR), K_UNROLL_FACTOR);
    dim first = emit_loop(e, 0, unrolled_count, K_UNROLL_FACTOR);
    for (int i = 0; i < K_UNROLL_FACTOR; i++)
        multiply_line(a, tile, dim_add(first, i));
    ir_end_to_depth(ir, depth);
    if (unrolled_count != k_count)
        multiply_line(a, tile, emit_loop(e, unrolled_count, k_count, 1));
    ir_end_to_depth(ir, depth);
    for (int i = 0; i < tile->height; i++)
        for (int v = 0; v < PANEL_VECTORS; v++)
            tile->sums[i][v] = ir_emit_get(ir, tile->sums[i][v]);
}

// ---- Scores

static ir_value load_mask(const struct attention *a, struct mask mask, kiln_dtype dtype, dim key,
                          int vector) {
    int lanes = mask.is_broadcast ? 1 : a->type.lanes;
    struct address address = {mask.pointer,
                              mask.is_broadcast ? key : get_line_offset(a, key, vector)};
    ir_value value = emit_load(a->e, ir_make_vector_type(dtype, lanes), address, lanes);
    return mask.is_broadcast ? ir_emit_splat(a->e->ir, value, a->type.lanes) : value;
}

static ir_value apply_masks(const struct key_range *r, ir_value score, dim key, int vector) {
    const struct attention *a = r->a;
    return attention_apply_masks(
        a, score, r->bias.pointer ? load_mask(a, r->bias, KILN_F32, key, vector) : 0,
        r->gate.pointer ? load_mask(a, r->gate, KILN_I32, key, vector) : 0);
}

/// Sets the scores, and raises the new maxima. The last tile repeats the last key.
static void compute_scores(const struct key_range *r) {
    const struct attention *a = r->a;
    struct emitter *e = a->e;
    int height = get_tile_height(a);
    dim first = emit_loop(e, 0, r->key_count, height), keys[MAX_TILE_HEIGHT];
    struct tile tile = {height, emit_line_pointer(a, r->panel, get_query_line(a)),
                        .scalar_stride = 1};
    for (int i = 0; i < height; i++) {
        keys[i] = emit_local(e, dim_min(dim_add(first, i), dim_sub(r->key_count, 1)));
        tile.scalars[i] = emit_element_pointer(
            e, (struct address){r->keys, dim_mul(keys[i], a->key_features)}, KILN_F32);
    }
    multiply_tile(a, &tile, a->key_features);
    for (int v = 0; v < PANEL_VECTORS; v++) {
        dim offset = get_line_offset(a, NEW_MAXIMUM_LINE, v);
        ir_value maximum = attention_load(a, r->panel, offset);
        for (int i = 0; i < height; i++) {
            ir_value score = apply_masks(r, tile.sums[i][v], keys[i], v);
            attention_store(a, score, r->scores, get_line_offset(a, keys[i], v));
            maximum = ir_emit_binary(e->ir, IR_MAX, score, maximum); // Ignores a NaN score.
        }
        attention_store(a, maximum, r->panel, offset);
    }
}

// ---- Weights

/// Replaces the scores with weights, and updates the maxima, corrections and sums.
static void compute_weights(const struct key_range *r) {
    const struct attention *a = r->a;
    struct ir *ir = a->e->ir;
    ir_value maxima[PANEL_VECTORS], sums[PANEL_VECTORS], weights[PANEL_VECTORS];
    for (int v = 0; v < PANEL_VECTORS; v++) {
        maxima[v] = attention_load(a, r->panel, get_line_offset(a, NEW_MAXIMUM_LINE, v));
        sums[v] = ir_emit_variable(ir, ir_emit_integer(ir, a->type, 0));
    }
    int depth = ir_get_depth(ir);
    dim key = emit_loop(a->e, 0, r->key_count, 1);
    for (int v = 0; v < PANEL_VECTORS; v++)
        weights[v] = attention_emit_weight(
            a, attention_load(a, r->scores, get_line_offset(a, key, v)), maxima[v]);
    for (int v = 0; v < PANEL_VECTORS; v++) {
        attention_store(a, attention_sanitize_factor(a, weights[v]), r->scores,
                        get_line_offset(a, key, v));
        ir_emit_set(ir, sums[v], ir_emit_binary(ir, IR_ADD, ir_emit_get(ir, sums[v]), weights[v]));
    }
    ir_end_to_depth(ir, depth);
    for (int v = 0; v < PANEL_VECTORS; v++) {
        dim maximum = get_line_offset(a, MAXIMUM_LINE, v), sum = get_line_offset(a, SUM_LINE, v);
        ir_value correction =
            attention_emit_weight(a, attention_load(a, r->panel, maximum), maxima[v]);
        attention_store(a, maxima[v], r->panel, maximum);
        attention_store(a, attention_sanitize_factor(a, correction), r->panel,
                        get_line_offset(a, CORRECTION_LINE, v));
        attention_store(
            a,
            ir_emit_fma(ir, attention_load(a, r->panel, sum), correction, ir_emit_get(ir, sums[v])),
            r->panel, sum);
    }
}

// ---- Values

/// Emits tiles of `height` features over [begin, end).
static void accumulate_features(const struct key_range *r, int64_t begin, int64_t end, int height) {
    const struct attention *a = r->a;
    struct emitter *e = a->e;
    if (begin == end)
        return;
    int depth = ir_get_depth(e->ir);
    dim first = emit_loop(e, begin, end, height);
    struct tile tile = {height, r->scores, .scalar_stride = a->value_features};
    for (int i = 0; i < height; i++)
        tile.scalars[i] =
            emit_element_pointer(e, (struct address){r->values, dim_add(first, i)}, KILN_F32);
    multiply_tile(a, &tile, r->key_count);
    for (int v = 0; v < PANEL_VECTORS; v++) {
        ir_value correction = attention_load(a, r->panel, get_line_offset(a, CORRECTION_LINE, v));
        for (int i = 0; i < height; i++) {
            dim offset = get_line_offset(a, dim_add(first, RESULT_LINE + i), v);
            attention_store(a,
                            ir_emit_fma(e->ir, attention_load(a, r->panel, offset), correction,
                                        tile.sums[i][v]),
                            r->panel, offset);
        }
    }
    ir_end_to_depth(e->ir, depth);
}

/// A low tile is bound by latency, so the tiles' heights differ by at most 1.
static void accumulate_values(const struct key_range *r) {
    int64_t count = r->a->value_features, tile_count = ceil_divide(count, get_tile_height(r->a));
    int height = (int)(count / tile_count);
    int64_t split = count % tile_count * (height + 1);
    accumulate_features(r, 0, split, height + 1);
    accumulate_features(r, split, count, height);
}

static void accumulate_range(const struct key_range *r) {
    static const struct {
        const char *name;
        void (*emit)(const struct key_range *r);
    } stages[] = {{"attention scores", compute_scores},
                  {"attention weights", compute_weights},
                  {"attention values", accumulate_values}};
    struct emitter *e = r->a->e;
    int depth = ir_get_depth(e->ir);
    for (int i = 0; i < COUNT_OF(stages); i++) {
        begin_microkernel(e, stages[i].name);
        stages[i].emit(r);
        ir_end_to_depth(e->ir, depth);
    }
}

// ---- Tasks

/// A task's scratch memory.
struct task {
    const struct attention *a;
    ir_value panels, keys, values, scores;
    ir_value rows; ///< A panel's queries or results, as [row, padded feature].
    /// If there is a bias, IR variables: whether a query, and whether a key or value, rules out
    /// skipping masked keys. The task is then repeated.
    ir_value has_extreme_query, has_extreme_input;
    dim is_repeated; ///< 1 or 0.
};

struct panel {
    ir_value pointer;
    dim index; ///< Among all of the result's panels.
    struct interval rows;
};

/// Opens the loop over the task's panels.
static struct panel open_panel(const struct task *t) {
    const struct attention *a = t->a;
    struct interval rows = a->region.intervals[a->row_axis];
    dim first = emit_loop(a->e, rows.begin, rows.end, a->panel_width);
    struct address address = {t->panels, dim_mul(dim_sub(first, rows.begin), count_panel_lines(a))};
    return (struct panel){emit_generic_pointer(a->e, address, KILN_F32),
                          emit_local(a->e, dim_div(first, a->panel_width)),
                          attention_make_block(a, first, a->panel_width, rows.end)};
}

/// Sets the IR variable `flag` to 1 if any of `count` elements is NaN or above `limit` in
/// magnitude.
static void flag_extreme_elements(const struct attention *a, ir_value pointer, dim count,
                                  double limit, ir_value flag) {
    struct emitter *e = a->e;
    struct ir *ir = e->ir;
    ir_value limit_bits =
        ir_emit_integer_bitcast(ir, ir_emit_constant(ir, a->type, (scalar){.floating = limit}));
    ir_value maximum = ir_emit_variable(ir, limit_bits);
    struct loop_position origin = loop_position_create(e, a->type.lanes);
    struct address address = {pointer, make_unbounded_index(e, 0)};
    struct vector_loop loop = vector_loop_start(&origin, 0, 0, count, 4);
    while (vector_loop_next(&loop)) {
        ir_value bits = ir_emit_get(ir, maximum);
        for (int v = 0; v < loop.position.unroll_factor; v++) {
            ir_value x = emit_vector_load(&loop.position, v, KILN_F32, address);
            bits = ir_emit_binary(ir, IR_MAX, bits,
                                  ir_emit_integer_bitcast(ir, emit_float_abs(ir, x)));
        }
        ir_emit_set(ir, maximum, bits);
    }
    emit_if_any(e, ir_emit_binary(ir, IR_XOR, ir_emit_get(ir, maximum), limit_bits));
    ir_emit_set(ir, flag, emit_dim(e, 1));
    ir_end_block(ir);
}

/// Transposes `source`, which has `row_count` rows, to `destination`. Sizes are whole vectors.
static void transpose_matrix(const struct attention *a, ir_value source, ir_value destination,
                             int64_t row_count, int64_t column_count) {
    struct emitter *e = a->e;
    int depth = ir_get_depth(e->ir), lanes = a->type.lanes;
    source = emit_generic_pointer(e, (struct address){source}, KILN_F32);
    destination = emit_generic_pointer(e, (struct address){destination}, KILN_F32);
    begin_microkernel(e, "transpose");
    dim row = emit_loop(e, 0, row_count, lanes), column = emit_loop(e, 0, column_count, lanes);
    ir_value vectors[IR_MAX_LANES];
    for (int i = 0; i < lanes; i++)
        vectors[i] =
            attention_load(a, source, dim_add(dim_mul(dim_add(row, i), column_count), column));
    ir_emit_transpose(e->ir, vectors);
    for (int i = 0; i < lanes; i++)
        attention_store(a, vectors[i], destination,
                        dim_add(dim_mul(dim_add(column, i), row_count), row));
    ir_end_to_depth(e->ir, depth);
}

static dim get_flag(struct emitter *e, ir_value variable) {
    return dim_make_local(e->dims, ir_emit_get(e->ir, variable));
}

/// With extreme values, a repetition keeps the maxima, so that leading masked keys get no weight
/// and cannot overflow the sums. Extreme queries must not change the rounding of their task's other
/// rows.
static void reset_maxima(const struct task *t, const struct panel *panel) {
    struct emitter *e = t->a->e;
    int depth = ir_get_depth(e->ir);
    if (t->has_extreme_input)
        emit_if_less(e, get_flag(e, t->has_extreme_input), 1);
    attention_fill(t->a, panel->pointer, (int64_t)CORRECTION_LINE * t->a->panel_width,
                   INITIAL_MAXIMUM);
    ir_end_to_depth(e->ir, depth);
}

static void initialize_panels(const struct task *t) {
    const struct attention *a = t->a;
    int depth = ir_get_depth(a->e->ir), width = a->panel_width;
    int64_t stride = round_up(a->key_features, a->type.lanes);
    // The lanes past the last row then repeat an earlier row or are 0, so they are never slow.
    attention_fill(a, t->rows, stride * width, 0);
    struct panel panel = open_panel(t);
    ir_value queries = emit_line_pointer(a, panel.pointer, get_query_line(a));
    attention_fill(a, emit_line_pointer(a, panel.pointer, CORRECTION_LINE),
                   (get_query_line(a) - CORRECTION_LINE) * width, 0);
    reset_maxima(t, &panel);
    attention_copy_operand(a, ATTENTION_QUERIES, panel.rows, t->rows, stride);
    transpose_matrix(a, t->rows, queries, width, stride);
    if (t->has_extreme_query)
        flag_extreme_elements(a, queries, a->key_features * width, MAX_SKIPPED_MAGNITUDE,
                              t->has_extreme_query);
    ir_end_to_depth(a->e->ir, depth);
}

static void copy_block(const struct task *t, struct interval keys) {
    const struct attention *a = t->a;
    attention_copy_operand(a, ATTENTION_KEYS, keys, t->keys, a->key_features);
    attention_copy_operand(a, ATTENTION_VALUES, keys, t->values, a->value_features);
    if (!t->has_extreme_input)
        return;
    dim count = dim_sub(keys.end, keys.begin);
    flag_extreme_elements(a, t->keys, dim_mul(count, a->key_features), MAX_SKIPPED_MAGNITUDE,
                          t->has_extreme_input);
    flag_extreme_elements(a, t->values, dim_mul(count, a->value_features), max_skipped_value,
                          t->has_extreme_input);
}

/// Returns the address of the mask `operand` at the first row of `panel`, for `key`.
static struct address get_mask_address(const struct attention *a, enum attention_operand operand,
                                       const struct panel *panel, dim key) {
    struct address address = attention_get_address(a, operand);
    struct shape index = {a->row_axis + 3};
    index.dims[a->row_axis] = panel->index;
    index.dims[a->row_axis + 1] = key;
    address.offset = dim_substitute_index(address.offset, &index);
    return address;
}

static struct mask get_mask(const struct attention *a, enum attention_operand operand,
                            const struct panel *panel, dim key) {
    if ((int)operand >= a->node->operand_count)
        return (struct mask){0};
    index_var_set index_vars = dim_get_index_vars(attention_get_address(a, operand).offset);
    return (struct mask){
        emit_generic_pointer(a->e, get_mask_address(a, operand, panel, key), KILN_F32),
        !(index_vars & INDEX_VAR_BIT(a->row_axis + 2))};
}

static dim load_key_bound(const struct attention *a, enum attention_operand operand,
                          const struct panel *panel) {
    return dim_make_local(a->e->dims,
                          emit_load(a->e, IR_INDEX, get_mask_address(a, operand, panel, 0), 1));
}

/// Returns the part of `keys` that `panel` cannot skip. The other keys would add exact zeros.
static struct interval remove_masked_keys(const struct task *t, const struct panel *panel,
                                          struct interval keys) {
    const struct attention *a = t->a;
    struct emitter *e = a->e;
    dim margin = dim_mul(t->is_repeated, a->key_count);
    dim begin = dim_sub(load_key_bound(a, ATTENTION_KEY_BEGIN, panel), margin);
    dim end = dim_add(load_key_bound(a, ATTENTION_KEY_END, panel), margin);
    keys.begin = emit_local(e, dim_max(keys.begin, begin));
    keys.end = emit_local(e, dim_min(keys.end, end));
    return keys;
}

static void accumulate_block(const struct task *t, struct interval block_keys) {
    const struct attention *a = t->a;
    struct emitter *e = a->e;
    struct panel panel = open_panel(t);
    struct interval keys =
        t->has_extreme_input ? remove_masked_keys(t, &panel, block_keys) : block_keys;
    emit_if_less(e, keys.begin, keys.end);
    dim first = dim_sub(keys.begin, block_keys.begin);
    struct key_range r = {a, panel.pointer};
    r.keys = emit_generic_pointer(e, (struct address){t->keys, dim_mul(first, a->key_features)},
                                  KILN_F32);
    r.values = emit_generic_pointer(
        e, (struct address){t->values, dim_mul(first, a->value_features)}, KILN_F32);
    r.scores = emit_generic_pointer(e, (struct address){t->scores}, KILN_F32);
    r.key_count = emit_generic_value(e, dim_sub(keys.end, keys.begin));
    r.bias = get_mask(a, ATTENTION_BIAS, &panel, keys.begin);
    r.gate = get_mask(a, ATTENTION_GATE, &panel, keys.begin);
    accumulate_range(&r);
}

static void store_panels(const struct task *t) {
    const struct attention *a = t->a;
    struct ir *ir = a->e->ir;
    struct panel panel = open_panel(t);
    ir_value results = emit_line_pointer(a, panel.pointer, RESULT_LINE), factors[PANEL_VECTORS];
    for (int v = 0; v < PANEL_VECTORS; v++)
        factors[v] = attention_invert_sum(
            a, attention_load(a, panel.pointer, get_line_offset(a, SUM_LINE, v)));
    int depth = ir_get_depth(ir);
    dim feature = emit_loop(a->e, 0, a->value_features, 1);
    for (int v = 0; v < PANEL_VECTORS; v++) {
        dim offset = get_line_offset(a, feature, v);
        attention_store(a,
                        ir_emit_binary(ir, IR_MUL, attention_load(a, results, offset), factors[v]),
                        results, offset);
    }
    ir_end_to_depth(ir, depth);
    int64_t stride = round_up(a->value_features, a->type.lanes);
    transpose_matrix(a, results, t->rows, stride, a->panel_width);
    attention_store_rows(a, panel.rows, t->rows, stride);
}

/// Opens a block that runs once, and again if it finds an extreme input. An extreme key in any
/// block can give weight to the masked keys of all others.
static void open_attempts(struct task *t) {
    struct emitter *e = t->a->e;
    t->has_extreme_input = ir_emit_variable(e->ir, emit_dim(e, 0));
    t->has_extreme_query = ir_emit_variable(e->ir, emit_dim(e, 0));
    t->is_repeated = emit_loop(e, 0, 2, 1);
    emit_if_less(
        e, t->is_repeated,
        dim_add(dim_add(get_flag(e, t->has_extreme_query), get_flag(e, t->has_extreme_input)), 1));
}

void attention_emit_panels(const struct attention *a) {
    struct emitter *e = a->e;
    dim row_capacity = dim_round_up(a->region.intervals[a->row_axis].max_length, a->panel_width);
    struct task t = {a, attention_allocate(a, dim_mul(row_capacity, count_panel_lines(a)))};
    t.keys = attention_allocate(a, BLOCK_LENGTH * a->key_features);
    t.values = attention_allocate(a, BLOCK_LENGTH * a->value_features);
    t.scores = attention_allocate(a, (int64_t)BLOCK_LENGTH * a->panel_width);
    t.rows = attention_allocate(a, count_panel_lines(a) * a->panel_width);
    int depth = ir_get_depth(e->ir);
    if (a->node->operand_count > ATTENTION_BIAS)
        open_attempts(&t);
    initialize_panels(&t);
    struct interval keys = attention_make_block(a, emit_loop(e, 0, a->key_count, BLOCK_LENGTH),
                                                BLOCK_LENGTH, a->key_count);
    copy_block(&t, keys);
    accumulate_block(&t, keys);
    ir_end_to_depth(e->ir, depth);
    store_panels(&t);
    ir_end_to_depth(e->ir, depth);
}
