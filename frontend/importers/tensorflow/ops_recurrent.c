// Converters for the fused recurrent cells of tf.contrib.rnn.
#include "frontend/importers/common/movement.h"
#include "frontend/importers/common/recurrence.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

// ---- LSTM

enum { INPUT_GATE, CELL, FORGET_GATE, OUTPUT_GATE, CANDIDATE, SQUASHED_CELL, HIDDEN, RESULT_COUNT };
enum { VERSION_1, VERSION_2 }; // A converter's `variant`.

/// The operands, in order.
struct lstm {
    kiln_var x, cell, hidden, weights, peepholes[3], bias;
};

static struct lstm read_lstm(const struct conversion *c, int first_operand) {
    const kiln_var *x = get_operands(c, first_operand, 8);
    return (struct lstm){x[0], x[1], x[2], x[3], {x[4], x[5], x[6]}, x[7]};
}

static kiln_var activate_gate(const struct conversion *c, kiln_var gate, kiln_var cell,
                              kiln_var peephole) {
    if (get_bool_attribute(c, "use_peephole", false))
        gate = kiln_add(c->p, gate, kiln_multiply(c->p, cell, peephole));
    return kiln_sigmoid(c->p, gate);
}

/// Fills `results` for one time step. `gates` is the product with the weights, plus the bias.
static void compute_lstm_step(const struct conversion *c, const struct lstm *lstm, kiln_var gates,
                              kiln_var cell, kiln_var results[RESULT_COUNT]) {
    kiln_program *p = c->p;
    bool is_v2 = c->converter->variant == VERSION_2; // It swaps the middle two gates.
    kiln_var forget = apply_with_scalar(c, kiln_add, select_gate(c, gates, 2 - is_v2, 4),
                                        get_float_attribute(c, "forget_bias", !is_v2));
    results[INPUT_GATE] = activate_gate(c, select_gate(c, gates, 0, 4), cell, lstm->peepholes[0]);
    results[FORGET_GATE] = activate_gate(c, forget, cell, lstm->peepholes[1]);
    results[CANDIDATE] = kiln_primitive_tanh(p, select_gate(c, gates, 1 + is_v2, 4));
    cell = kiln_add(p, kiln_multiply(p, results[INPUT_GATE], results[CANDIDATE]),
                    kiln_multiply(p, results[FORGET_GATE], cell));
    double limit = get_float_attribute(c, "cell_clip", is_v2 ? 0 : 3);
    results[CELL] = cell = limit > 0 ? kiln_clip(p, cell, -limit, limit) : cell;
    results[OUTPUT_GATE] = activate_gate(c, select_gate(c, gates, 3, 4), cell, lstm->peepholes[2]);
    results[SQUASHED_CELL] = kiln_primitive_tanh(p, cell);
    results[HIDDEN] = kiln_multiply(p, results[SQUASHED_CELL], results[OUTPUT_GATE]);
}

/// [x, hidden] * weights + bias
static kiln_var project_pair(const struct conversion *c, kiln_var x, kiln_var hidden,
                             kiln_var weights, kiln_var bias) {
    kiln_var pair = kiln_concat(c->p, (kiln_var[]){x, hidden}, 2, 1);
    return kiln_add(c->p, kiln_matmul(c->p, pair, weights, false, false, 1), bias);
}

static kiln_var convert_lstm_cell(const struct conversion *c) {
    struct lstm lstm = read_lstm(c, 0);
    kiln_var results[RESULT_COUNT];
    compute_lstm_step(c, &lstm, project_pair(c, lstm.x, lstm.hidden, lstm.weights, lstm.bias),
                      lstm.cell, results);
    for (int i = 0; i < RESULT_COUNT; i++)
        set_result(c, i, results[i]);
    return KILN_NO_VAR;
}

/// Lists the results that a sequence needs: the two states, and then the other live ones.
static kiln_dims list_stored_results(const struct conversion *c) {
    kiln_dims stored = KILN_DIMS(CELL, HIDDEN);
    for (int i = 0; i < RESULT_COUNT; i++)
        if (i != CELL && i != HIDDEN && is_result_live(c, i))
            stored.at[stored.count++] = i;
    return stored;
}

/// The state is the stack of the stored results. `x` is projected already, and `weights` has only
/// the rows for the hidden state.
static void build_sequence_step(const struct conversion *c, const void *cell, kiln_var time,
                                kiln_var *state) {
    const struct lstm *lstm = cell;
    kiln_var gates =
        kiln_matmul(c->p, select_index(c, *state, 0, 1), lstm->weights, false, false, 1);
    gates = kiln_add(c->p, gates, kiln_gather(c->p, lstm->x, time, 0));
    kiln_var results[RESULT_COUNT], parts[RESULT_COUNT];
    compute_lstm_step(c, lstm, gates, select_index(c, *state, 0, 0), results);
    kiln_dims stored = list_stored_results(c);
    for (int i = 0; i < stored.count; i++)
        parts[i] = results[stored.at[i]];
    *state = reshape_exact(c, kiln_stack(c->p, parts, stored.count, 0), get_var_shape(c, *state));
}

/// The results are zeros from step seq_len_max on.
static kiln_var convert_lstm_sequence(const struct conversion *c) {
    struct lstm lstm = read_lstm(c, 1);
    kiln_dims shape = get_shape_of_rank(c, lstm.x, 3), stored = list_stored_results(c);
    kiln_dim step_count = get_int_operand(c, 0);
    assert_size_at_most(c, 0, step_count, "seq_len_max must not be negative");
    assert_size_at_most(c, step_count, shape.at[0], "seq_len_max must not exceed the length of x");
    kiln_dim width =
        kiln_dim_subtract(c->p, get_axis_size(c, lstm.weights, 0),
                          kiln_dim_floor_divide(c->p, get_axis_size(c, lstm.weights, 1), 4));
    kiln_var input_weights = slice_axis(c, lstm.weights, 0, 0, width);
    lstm.x = kiln_add(c->p, kiln_matmul(c->p, lstm.x, input_weights, false, false, 1), lstm.bias);
    lstm.weights = slice_axis(c, lstm.weights, 0, width, INT64_MAX);
    kiln_var initial[RESULT_COUNT] = {lstm.cell};
    for (int i = 1; i < stored.count; i++)
        initial[i] = lstm.hidden;
    struct recurrence loop = {kiln_dim_max(c->p, step_count, 0), .state_count = 1,
                              .states = {kiln_stack(c->p, initial, stored.count, 0)},
                              .build_step = build_sequence_step, .cell = &lstm};
    kiln_var steps = build_recurrence(c, &loop);
    steps = kiln_pad(c->p, steps, KILN_DIMS(0, 0, 0, 0),
                     KILN_DIMS(kiln_dim_subtract(c->p, shape.at[0], loop.step_count), 0, 0, 0),
                     KILN_PAD_CONSTANT, 0);
    for (int i = 0; i < stored.count; i++)
        set_result(c, (int)stored.at[i], select_index(c, steps, 1, i));
    return KILN_NO_VAR;
}

// ---- GRU

static kiln_var convert_gru_cell(const struct conversion *c) {
    enum { X, STATE, GATE_WEIGHTS, CANDIDATE_WEIGHTS, GATE_BIAS, CANDIDATE_BIAS, OPERAND_COUNT };
    const kiln_var *x = get_operands(c, 0, OPERAND_COUNT);
    kiln_var gates =
        kiln_sigmoid(c->p, project_pair(c, x[X], x[STATE], x[GATE_WEIGHTS], x[GATE_BIAS]));
    kiln_var reset = select_gate(c, gates, 0, 2), update = select_gate(c, gates, 1, 2);
    kiln_var candidate =
        kiln_primitive_tanh(c->p, project_pair(c, x[X], kiln_multiply(c->p, x[STATE], reset),
                                               x[CANDIDATE_WEIGHTS], x[CANDIDATE_BIAS]));
    set_result(c, 1, update);
    set_result(c, 2, candidate);
    set_result(c, 3, build_lerp(c, candidate, x[STATE], update));
    return reset;
}

const struct converter tensorflow_recurrent_converters[] = {
    {"LSTMBlockCell", convert_lstm_cell},
    {"BlockLSTM", convert_lstm_sequence},
    {"BlockLSTMV2", convert_lstm_sequence, .variant = VERSION_2},
    {"GRUBlockCell", convert_gru_cell},
    {0},
};
