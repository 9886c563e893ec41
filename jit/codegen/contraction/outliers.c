#include "jit/codegen/contraction/outliers.h"

#include "jit/codegen/constant_operands.h"
#include "jit/codegen/contraction/integer_products.h"
#include "jit/codegen/contraction/overflow_plan.h"
#include "jit/codegen/microkernel.h"

enum { SAMPLE_COUNT = 32, LOW_RANGE = 128 };

struct separator {
    struct emitter *e;
    const struct byte_rows *source;
    struct separated_rows result;
    struct ir_type type; ///< Of a vector of bytes.
    dim row_bytes;
    ir_value spill; ///< Scratch memory for two vectors.
};

int64_t choose_row_stride(int64_t row_bytes) {
    return row_bytes % DATA_ALIGNMENT ? row_bytes
                                      : (row_bytes / DATA_ALIGNMENT | 1) * DATA_ALIGNMENT;
}

static ir_value load_scalar(struct emitter *e, kiln_dtype dtype, ir_value pointer, dim index) {
    ir_value value =
        emit_load(e, ir_make_vector_type(dtype, 1), (struct address){pointer, index}, 1);
    return ir_emit_convert(e->ir, value, KILN_I64);
}

dim emit_field_load(struct emitter *e, ir_value pointer, dim index) {
    return dim_make_local(e->dims, load_scalar(e, KILN_I32, pointer, index));
}

static void store_field(struct emitter *e, ir_value pointer, dim index, ir_value value) {
    emit_store(e, ir_emit_convert(e->ir, value, KILN_I32), (struct address){pointer, index}, 1);
}

static struct address get_byte_address(const struct byte_rows *rows, dim row, dim column) {
    return (struct address){rows->data, dim_add(dim_mul(row, rows->stride), column)};
}

/// Centres the 7-bit range on the mean of a diagonal of the rows.
static ir_value estimate_base(const struct separator *s) {
    struct emitter *e = s->e;
    ir_value sum = ir_emit_variable(e->ir, emit_dim(e, 0));
    dim sample = emit_loop(e, 0, SAMPLE_COUNT, 1);
    struct address address =
        get_byte_address(s->source, dim_div(dim_mul(sample, s->source->count), SAMPLE_COUNT),
                         dim_div(dim_mul(sample, s->row_bytes), SAMPLE_COUNT));
    ir_value value = load_scalar(e, KILN_U8, address.buffer, address.offset);
    ir_emit_set(e->ir, sum, ir_emit_binary(e->ir, IR_ADD, value, ir_emit_get(e->ir, sum)));
    ir_end_block(e->ir);
    dim mean = dim_div(dim_make_local(e->dims, ir_emit_get(e->ir, sum)), SAMPLE_COUNT);
    return emit_dim(e, dim_clamp(dim_sub(mean, LOW_RANGE / 2), 0, INT8_MAX));
}

/// Appends to the list each word of the spilled vectors that is not zero in both.
static void append_outliers(const struct separator *s, dim row, dim column, ir_value count) {
    struct emitter *e = s->e;
    struct ir *ir = e->ir;
    int word_count = s->type.lanes / STEP_BYTES;
    dim word = emit_loop(e, 0, word_count, 1);
    ir_value excess = load_scalar(e, KILN_I32, s->spill, word);
    ir_value deficit = load_scalar(e, KILN_I32, s->spill, dim_add(word, word_count));
    ir_value old_count = ir_emit_get(ir, count);
    ir_value fields[OUTLIER_LENGTH] = {emit_dim(e, row), 0, excess, deficit};
    fields[OUTLIER_STEP] = emit_dim(e, dim_add(dim_div(column, STEP_BYTES), word));
    // Every word is stored, and then kept or not, as a branch would be mispredicted.
    for (int i = 0; i < OUTLIER_LENGTH; i++)
        store_field(e, s->result.rest,
                    dim_add(dim_mul(dim_make_local(e->dims, old_count), OUTLIER_LENGTH), i),
                    fields[i]);
    ir_value is_outlier =
        emit_integer_constant_op(ir, IR_NOT_EQUAL, ir_emit_binary(ir, IR_OR, excess, deficit), 0);
    ir_emit_set(ir, count, ir_emit_binary(ir, IR_SUB, old_count, is_outlier));
    ir_end_block(ir);
}

/// Stores one row of the low plane, and lists its outliers.
static void separate_row(const struct separator *s, dim row, ir_value lowest, ir_value count) {
    struct emitter *e = s->e;
    struct ir *ir = e->ir;
    int depth = ir_get_depth(ir), lanes = s->type.lanes;
    ir_value highest = emit_integer_constant_op(ir, IR_ADD, lowest, LOW_RANGE - 1);
    dim column = emit_loop(e, 0, s->row_bytes, lanes);
    ir_value bytes = emit_load(e, s->type, get_byte_address(s->source, row, column), lanes);
    ir_value raised = ir_emit_binary(ir, IR_MAX, bytes, lowest),
             clamped = ir_emit_binary(ir, IR_MIN, raised, highest);
    emit_store(e, ir_emit_binary(ir, IR_SUB, clamped, lowest),
               get_byte_address(&s->result.low, row, column), lanes);
    emit_if_any(e, ir_emit_binary(ir, IR_XOR, clamped, bytes));
    emit_store(e, ir_emit_binary(ir, IR_SUB, raised, clamped), (struct address){s->spill}, lanes);
    emit_store(e, ir_emit_binary(ir, IR_SUB, raised, bytes), (struct address){s->spill, lanes},
               lanes);
    append_outliers(s, row, column, count);
    ir_end_to_depth(ir, depth);
}

/// Separates rows for as long as the outliers are likely to stay below `limit`. Returns their
/// count, or at least `limit` if it stopped.
static ir_value separate_sparse(const struct separator *s, ir_value base, dim limit) {
    struct emitter *e = s->e;
    struct ir *ir = e->ir;
    int depth = ir_get_depth(ir);
    ir_value count = ir_emit_variable(ir, emit_dim(e, 0));
    ir_value lowest = ir_emit_splat(ir, ir_emit_convert(ir, base, KILN_U8), s->type.lanes);
    dim row_count = s->source->count, row = emit_loop(e, 0, row_count, 1);
    dim allowed_rows = dim_min(dim_add(row, dim_add(dim_div(row_count, 4), 1)), row_count);
    emit_if_less(e, dim_mul(dim_make_local(e->dims, ir_emit_get(ir, count)), row_count),
                 dim_mul(limit, allowed_rows));
    separate_row(s, row, lowest, count);
    ir_begin_else(ir);
    ir_emit_set(ir, count, emit_dim(e, limit));
    ir_end_to_depth(ir, depth);
    return ir_emit_get(ir, count);
}

static void separate_dense(const struct separator *s) {
    struct emitter *e = s->e;
    struct ir *ir = e->ir;
    int depth = ir_get_depth(ir), lanes = s->type.lanes;
    dim row = emit_loop(e, 0, s->source->count, 1), column = emit_loop(e, 0, s->row_bytes, lanes);
    ir_value pairs = ir_emit_vector_bitcast(
        ir, emit_load(e, s->type, get_byte_address(s->source, row, column), lanes), KILN_I16);
    for (int is_odd = 0; is_odd < 2; is_odd++) {
        struct address address = get_byte_address(&s->result.low, row, column);
        address.buffer = is_odd ? s->result.rest : address.buffer;
        emit_store(e, ir_emit_vector_bitcast(ir, emit_lane_half(ir, pairs, is_odd, false), KILN_U8),
                   address, lanes);
    }
    ir_end_to_depth(ir, depth);
}

/// Returns how many words there must be for each outlier, for the list to be faster than two
/// planes. Listing an outlier costs about as much as multiplying it by 200 columns.
static int64_t get_words_per_outlier(int64_t column_count) {
    enum { MIN_COLUMN_COUNT = 33, LISTING_COLUMNS = 200 };
    return column_count < MIN_COLUMN_COUNT
               ? INT32_MAX
               : OUTLIER_LENGTH * (column_count + LISTING_COLUMNS) / column_count;
}

static void store_header(const struct separator *s, ir_value base, ir_value outlier_count,
                         int plane_count) {
    store_field(s->e, s->result.header, HEADER_BASE, base);
    store_field(s->e, s->result.header, HEADER_OUTLIER_COUNT, outlier_count);
    store_field(s->e, s->result.header, HEADER_PLANE_COUNT, emit_dim(s->e, plane_count));
}

static ir_value allocate(struct emitter *e, dim bytes) {
    return emit_generic_pointer(e, (struct address){emit_scratch(e, bytes)}, KILN_U8);
}

struct separated_rows emit_outlier_separation(struct emitter *e, const struct byte_rows *rows,
                                              dim row_capacity, int64_t row_bytes,
                                              int64_t column_count) {
    int lanes = e->target->vector_bytes;
    while (row_bytes % lanes != 0)
        lanes /= 2;
    struct separator s = {e,
                          rows,
                          {.low = *rows},
                          ir_make_vector_type(KILN_U8, lanes),
                          dim_mul(rows->chunk_count, CHUNK_BYTES)};
    dim plane_bytes = dim_mul(row_capacity, choose_row_stride(row_bytes));
    s.spill = allocate(e, 2 * (int64_t)lanes);
    s.result.header = allocate(e, HEADER_LENGTH * sizeof(int32_t));
    s.result.low.data = allocate(e, plane_bytes);
    s.result.low.stride = emit_generic_size(e, choose_row_stride(row_bytes));
    // The limit is at most a plane of outliers, and the last row may pass it.
    s.result.rest = allocate(e, dim_add(plane_bytes, (row_bytes + STEP_BYTES) * OUTLIER_LENGTH));
    dim bytes_per_outlier = emit_generic_size(e, STEP_BYTES * get_words_per_outlier(column_count));

    int depth = ir_get_depth(e->ir);
    begin_microkernel(e, "separate outliers");
    emit_if_less(e, 1, rows->count);
    dim limit = emit_local(e, dim_div(dim_mul(rows->count, s.row_bytes), bytes_per_outlier));
    ir_value base = estimate_base(&s), count = separate_sparse(&s, base, limit);
    ir_begin_if_less(e->ir, count, emit_dim(e, limit));
    store_header(&s, base, count, 1);
    ir_begin_else(e->ir);
    separate_dense(&s);
    store_header(&s, emit_dim(e, 0), emit_dim(e, 0), 2);
    ir_end_to_depth(e->ir, depth);
    return s.result;
}
