// The converter for Paddle's SimpleRNN, GRU and LSTM layers. Each direction of each layer is a loop
// over the first axis, which is time.
#include "frontend/importers/common/recurrence.h"
#include "frontend/importers/paddle/convert.h"

enum mode { RNN_TANH, RNN_RELU, GRU, LSTM };
enum { INPUT, INITIAL_STATES, WEIGHTS, LENGTHS }; // The operands.
enum { FINAL_STATES = 2 };                        // A result.
enum { HIDDEN, CELL };                            // The states.

/// One direction of one layer.
struct rnn_pass {
    enum mode mode;
    kiln_var input_weights, hidden_weights, input_bias, hidden_bias;
    kiln_var input_projection; ///< The input projection of all time steps.
    struct recurrence loop;
};

// ---- One step

static void build_gru_step(const struct conversion *c, kiln_var input_projection,
                           kiln_var hidden_projection, kiln_var *states) {
    enum { RESET, UPDATE, CANDIDATE, GATE_COUNT };
    kiln_program *p = c->p;
    kiln_var sum = kiln_add(p, input_projection, hidden_projection);
    kiln_var reset = kiln_sigmoid(p, select_gate(c, sum, RESET, GATE_COUNT));
    kiln_var update = kiln_sigmoid(p, select_gate(c, sum, UPDATE, GATE_COUNT));
    kiln_var reset_hidden =
        kiln_multiply(p, reset, select_gate(c, hidden_projection, CANDIDATE, GATE_COUNT));
    kiln_var candidate = kiln_primitive_tanh(
        p, kiln_add(p, select_gate(c, input_projection, CANDIDATE, GATE_COUNT), reset_hidden));
    states[HIDDEN] = build_lerp(c, candidate, states[HIDDEN], update);
}

static void build_lstm_step(const struct conversion *c, kiln_var sum, kiln_var *states) {
    enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, GATE_COUNT };
    kiln_program *p = c->p;
    kiln_var gates[GATE_COUNT];
    for (int i = 0; i < GATE_COUNT; i++)
        gates[i] = (i == CANDIDATE ? kiln_primitive_tanh
                                   : kiln_sigmoid)(p, select_gate(c, sum, i, GATE_COUNT));
    kiln_var retained_cell = kiln_multiply(p, gates[FORGET_GATE], states[CELL]);
    states[CELL] =
        kiln_add(p, retained_cell, kiln_multiply(p, gates[INPUT_GATE], gates[CANDIDATE]));
    states[HIDDEN] = kiln_multiply(p, gates[OUTPUT_GATE], kiln_primitive_tanh(p, states[CELL]));
}

static kiln_var apply_linear(const struct conversion *c, kiln_var x, kiln_var weights,
                             kiln_var bias) {
    return kiln_add(c->p, kiln_matmul(c->p, x, weights, false, true, 1), bias);
}

static void build_time_step(const struct conversion *c, const void *cell, kiln_var time,
                            kiln_var *states) {
    const struct rnn_pass *pass = cell;
    kiln_var input_projection = kiln_gather(c->p, pass->input_projection, time, 0);
    kiln_var hidden_projection =
        apply_linear(c, states[HIDDEN], pass->hidden_weights, pass->hidden_bias);
    if (pass->mode == GRU)
        build_gru_step(c, input_projection, hidden_projection, states);
    else if (pass->mode == LSTM)
        build_lstm_step(c, kiln_add(c->p, input_projection, hidden_projection), states);
    else
        states[HIDDEN] = (pass->mode == RNN_RELU ? kiln_relu : kiln_primitive_tanh)(
            c->p, kiln_add(c->p, input_projection, hidden_projection));
}

// ---- Layers

/// Returns the outputs of all time steps, and leaves the final states in `pass->loop`.
static kiln_var build_pass(const struct conversion *c, struct rnn_pass *pass, kiln_var x) {
    kiln_dims shape = get_shape_of_rank(c, x, 3);
    kiln_dims state = KILN_SHAPE(shape.at[1], get_shape_of_rank(c, pass->hidden_weights, 2).at[1]);
    pass->input_projection = apply_linear(c, x, pass->input_weights, pass->input_bias);
    pass->loop.step_count = shape.at[0];
    pass->loop.build_step = build_time_step;
    pass->loop.cell = pass;
    for (int i = 0; i < pass->loop.state_count; i++)
        pass->loop.states[i] = build_broadcast(c, pass->loop.states[i], state);
    return build_recurrence(c, &pass->loop);
}

/// Returns `*count` passes, in the scratch arena. The WEIGHTS operand holds an (input, hidden) pair
/// of weights for each pass, followed by a pair of biases for each.
static struct rnn_pass *read_passes(const struct conversion *c, int direction_count, int *count) {
    struct rnn_pass common = {GET_ENUM_ATTRIBUTE(c, "mode", "RNN_TANH", "RNN_RELU", "GRU", "LSTM")};
    int layer_count = get_int_attribute(c, "num_layers", 1), weight_count = 0;
    const kiln_var *states = get_tuple_operand(c, INITIAL_STATES, &common.loop.state_count);
    const kiln_var *weights = get_tuple_operand(c, WEIGHTS, &weight_count);
    REQUIRE(common.loop.state_count == 1 + (common.mode == LSTM),
            "it has %d initial states, but its mode requires %d", common.loop.state_count,
            1 + (common.mode == LSTM));
    if (weight_count != (int64_t)4 * layer_count * direction_count)
        UNSUPPORTED("its weight list has %d tensors, but must have two weights and two biases for "
                    "each of %d layers and %d directions",
                    weight_count, layer_count, direction_count);
    if (has_operand(c, LENGTHS))
        common.loop.lengths =
            reshape_for_broadcast(c, cast_to_dtype(c, get_operand(c, LENGTHS), KILN_I64), 0, 2);
    *count = layer_count * direction_count;
    struct rnn_pass *passes = NEW_ARRAY(get_scratch_arena(), struct rnn_pass, *count);
    for (int i = 0; i < *count; i++) {
        struct rnn_pass *pass = &passes[i];
        *pass = common;
        pass->loop.is_reversed = i % direction_count;
        pass->input_weights = weights[2 * i];
        pass->hidden_weights = weights[2 * i + 1];
        pass->input_bias = weights[2 * (*count + i)];
        pass->hidden_bias = weights[2 * (*count + i) + 1];
        for (int state = 0; state < common.loop.state_count; state++)
            pass->loop.states[state] = select_index(c, states[state], 0, i);
    }
    return passes;
}

static void set_final_states(const struct conversion *c, const struct rnn_pass *passes, int count) {
    kiln_var stacked_states[MAX_RECURRENT_STATES],
        *pass_states = NEW_ARRAY(get_scratch_arena(), kiln_var, count);
    for (int state = 0; state < passes->loop.state_count; state++) {
        for (int i = 0; i < count; i++)
            pass_states[i] = passes[i].loop.states[state];
        stacked_states[state] = kiln_stack(c->p, pass_states, count, 0);
    }
    set_tuple_result(c, FINAL_STATES, stacked_states, passes->loop.state_count);
}

static kiln_var convert_rnn(const struct conversion *c) {
    int direction_count = 1 + get_bool_attribute(c, "is_bidirec", false), count = 0;
    struct rnn_pass *passes = read_passes(c, direction_count, &count);
    bool has_dropout = count > direction_count && get_float_attribute(c, "dropout_prob", 0) != 0;
    require_evaluation_mode(!has_dropout || get_bool_attribute(c, "is_test", false));
    kiln_var x = get_operand(c, INPUT), outputs[2];
    for (int first = 0; first < count; first += direction_count) {
        for (int i = 0; i < direction_count; i++)
            outputs[i] = build_pass(c, &passes[first + i], x);
        x = kiln_concat(c->p, outputs, direction_count, -1);
    }
    if (is_result_live(c, FINAL_STATES))
        set_final_states(c, passes, count);
    return x;
}

const struct converter paddle_rnn_converters[] = {
    {"rnn", convert_rnn},
    {0},
};
