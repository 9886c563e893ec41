// Converters for RNN, GRU and LSTM. Each direction is a loop over time.
#include "frontend/importers/common/quantization.h"
#include "frontend/importers/common/recurrence.h"
#include "frontend/importers/onnx/convert.h"

#include <math.h>
#include <string.h>

enum { RNN, GRU, LSTM }; // The converter's `variant`. They have one, two and three activations.
// The operands.
enum { INPUT, WEIGHTS, RECURRENCE, BIASES, LENGTHS, INITIAL_STATES, PEEPHOLES = 7 };
// In DynamicQuantizeLSTM, a zero point follows each of these.
enum { WEIGHTS_SCALE = 8, RECURRENCE_SCALE = 10 };
enum { HIDDEN, CELL }; // The states.
enum { MAX_ACTIVATIONS = 3 };

struct activation {
    const char *type; ///< The op that computes it, or "Affine" or "ScaledTanh".
    int parameter_count;
    float parameters[2]; ///< Alpha and beta.
};

/// What remains of the attributes that list the activations of all directions.
struct activation_lists {
    char *names;
    int parameter_indices[2]; ///< In `activation_alpha` and `activation_beta`.
};

/// The parameters of one direction.
struct rnn_cell {
    kiln_var projected_input;        ///< For all time steps.
    struct quantized_tensor weights; ///< For the hidden state. See read_weights.
    kiln_var bias, peepholes;        ///< For the hidden state. `peepholes` may be KILN_NO_VAR.
    struct activation activations[MAX_ACTIVATIONS];
};

// ---- Weights

/// Returns one direction of operand `index`, with a row for each output. Floating-point weights
/// have no scale or zero point.
static struct quantized_tensor read_weights(const struct conversion *c, int index, int scale_index,
                                            int direction) {
    struct quantized_tensor weights = {select_index(c, get_operand(c, index), 0, direction)};
    if (!has_operand(c, scale_index))
        return weights;
    weights.values = move_axis(c, weights.values, 0, 1);
    weights.scale = select_index(c, get_operand(c, scale_index), 0, direction);
    weights.zero_point = select_index(c, get_operand(c, scale_index + 1), 0, direction);
    return weights;
}

/// Returns x * weights^T. If the weights are quantised, so is `x`, by its own range.
static kiln_var multiply_by_weights(const struct conversion *c, kiln_var x,
                                    struct quantized_tensor weights) {
    if (!weights.scale.id)
        return kiln_matmul(c->p, x, weights.values, false, true, 1);
    weights.values = move_axis(c, weights.values, 0, 1);
    return multiply_quantized(c, quantize_dynamically(c, x), weights);
}

// ---- One step

static kiln_var build_activation(const struct conversion *c, const struct activation *activation,
                                 kiln_var x) {
    const float *parameters = activation->parameters;
    if (strcmp(activation->type, "Affine") == 0)
        return kiln_scale(c->p, x, parameters[0], parameters[1], true);
    if (strcmp(activation->type, "ScaledTanh") == 0)
        return apply_with_scalar(
            c, kiln_multiply,
            kiln_primitive_tanh(c->p, apply_with_scalar(c, kiln_multiply, x, parameters[1])),
            parameters[0]);
    struct model_op op = {activation->type, c->op->name, .opset_version = c->op->opset_version};
    PUSH(get_scratch_arena(), op.inputs, value_create((struct model_value){.var = x}));
    for (int i = 0; i < activation->parameter_count; i++)
        PUSH(get_scratch_arena(), op.attributes,
             make_floats_attribute(i ? "beta" : "alpha", &parameters[i], 1));
    return convert_substitute_op(c, &op);
}

static kiln_var apply_activation(const struct conversion *c, const struct rnn_cell *cell,
                                 int activation_index, kiln_var x) {
    double limit = get_float_attribute(c, "clip", INFINITY);
    return build_activation(c, &cell->activations[activation_index],
                            kiln_clip(c->p, x, -limit, limit));
}

/// Returns state * weights^T + bias for gates [first, end).
static kiln_var project_state(const struct conversion *c, const struct rnn_cell *cell,
                              kiln_var state, int first, int end) {
    struct quantized_tensor weights = cell->weights;
    kiln_dim size = get_axis_size(c, weights.values, 1);
    kiln_dim from = kiln_dim_multiply(c->p, size, first), to = kiln_dim_multiply(c->p, size, end);
    weights.values = slice_axis(c, weights.values, 0, from, to);
    kiln_var product = multiply_by_weights(c, state, weights);
    return kiln_add(c->p, product, slice_axis(c, cell->bias, 0, from, to));
}

static void build_gru_step(const struct conversion *c, const struct rnn_cell *cell,
                           kiln_var projected_input, kiln_var *states) {
    enum { UPDATE, RESET, CANDIDATE, GRU_GATES };
    kiln_program *p = c->p;
    bool linear_before_reset = get_bool_attribute(c, "linear_before_reset", false);
    int count = linear_before_reset ? GRU_GATES : CANDIDATE;
    kiln_var projected_state = project_state(c, cell, states[HIDDEN], 0, count), gates[GRU_GATES];
    for (int i = 0; i < CANDIDATE; i++)
        gates[i] = apply_activation(c, cell, 0,
                                    kiln_add(p, select_gate(c, projected_input, i, GRU_GATES),
                                             select_gate(c, projected_state, i, count)));
    kiln_var reset_state =
        linear_before_reset
            ? kiln_multiply(p, gates[RESET], select_gate(c, projected_state, CANDIDATE, GRU_GATES))
            : project_state(c, cell, kiln_multiply(p, gates[RESET], states[HIDDEN]), CANDIDATE,
                            GRU_GATES);
    kiln_var candidate = apply_activation(
        c, cell, 1,
        kiln_add(p, select_gate(c, projected_input, CANDIDATE, GRU_GATES), reset_state));
    states[HIDDEN] = build_lerp(c, candidate, states[HIDDEN], gates[UPDATE]);
}

enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE, LSTM_GATES };
enum { PEEPHOLE_GATES = CELL_GATE }; // The first three have one.

static kiln_var build_lstm_gate(const struct conversion *c, const struct rnn_cell *cell,
                                kiln_var preactivations, int index, kiln_var cell_state) {
    kiln_var sum = select_gate(c, preactivations, index, LSTM_GATES);
    if (cell->peepholes.id)
        sum = kiln_add(c->p, sum,
                       kiln_multiply(c->p, cell_state,
                                     select_gate(c, cell->peepholes, index, PEEPHOLE_GATES)));
    return apply_activation(c, cell, 0, sum);
}

static void build_lstm_step(const struct conversion *c, const struct rnn_cell *cell,
                            kiln_var projected_input, kiln_var *states) {
    kiln_program *p = c->p;
    kiln_var preactivations =
        kiln_add(p, projected_input, project_state(c, cell, states[HIDDEN], 0, LSTM_GATES));
    kiln_var input = build_lstm_gate(c, cell, preactivations, INPUT_GATE, states[CELL]);
    kiln_var forget = get_bool_attribute(c, "input_forget", false)
                          ? build_one_minus(c, input)
                          : build_lstm_gate(c, cell, preactivations, FORGET_GATE, states[CELL]);
    kiln_var cell_update = kiln_multiply(
        p, input,
        apply_activation(c, cell, 1, select_gate(c, preactivations, CELL_GATE, LSTM_GATES)));
    states[CELL] = kiln_add(p, kiln_multiply(p, forget, states[CELL]), cell_update);
    kiln_var output = build_lstm_gate(c, cell, preactivations, OUTPUT_GATE, states[CELL]);
    states[HIDDEN] =
        kiln_multiply(p, output, build_activation(c, &cell->activations[2], states[CELL]));
}

static void build_rnn_step(const struct conversion *c, const void *context, kiln_var time,
                           kiln_var *states) {
    const struct rnn_cell *cell = context;
    kiln_var projected_input = kiln_gather(c->p, cell->projected_input, time, 0);
    if (c->converter->variant == RNN)
        states[HIDDEN] = apply_activation(
            c, cell, 0,
            kiln_add(c->p, projected_input, project_state(c, cell, states[HIDDEN], 0, 1)));
    else
        (c->converter->variant == GRU ? build_gru_step : build_lstm_step)(c, cell, projected_input,
                                                                          states);
}

// ---- Layers

static struct activation find_activation(const char *name) {
    static const struct activation defaults[] = {
        {"Sigmoid"},
        {"Tanh"},
        {"Relu"},
        {"Softsign"},
        {"Softplus"},
        {"Elu", 1, {1}},
        {"LeakyRelu", 1, {0.01F}},
        {"ThresholdedRelu", 1, {1}},
        {"HardSigmoid", 2, {0.2F, 0.5F}},
        {"Affine", 2, {1, 0}},
        {"ScaledTanh", 2, {1, 1}},
    };
    for (int i = 0; i < COUNT_OF(defaults); i++)
        if (strcasecmp(name, defaults[i].type) == 0)
            return defaults[i];
    UNSUPPORTED("attribute activations has the unsupported value %s", quote_name(name));
}

/// An activation takes an entry of a parameter's list only if it has that parameter.
static struct activation read_next_activation(const struct conversion *c,
                                              struct activation_lists *lists) {
    struct activation activation = find_activation(strsep(&lists->names, ","));
    for (int i = 0; i < activation.parameter_count; i++) {
        const struct model_attribute *list =
            find_attribute(c, i ? "activation_beta" : "activation_alpha");
        if (list && lists->parameter_indices[i] < list->count)
            activation.parameters[i] = (float)list->numbers[lists->parameter_indices[i]++];
    }
    return activation;
}

static struct rnn_cell read_cell(const struct conversion *c, kiln_var x, int direction,
                                 struct activation_lists *activations) {
    struct rnn_cell cell = {.weights = read_weights(c, RECURRENCE, RECURRENCE_SCALE, direction)};
    kiln_var biases =
        has_operand(c, BIASES)
            ? split_axis(c, select_index(c, get_operand(c, BIASES), 0, direction), 0, 2)
            : build_broadcast(c, build_scalar_like(c, x, 0),
                              KILN_SHAPE(2, get_axis_size(c, cell.weights.values, 0)));
    cell.projected_input =
        multiply_by_weights(c, x, read_weights(c, WEIGHTS, WEIGHTS_SCALE, direction));
    cell.projected_input = kiln_add(c->p, cell.projected_input, select_index(c, biases, 0, 0));
    cell.bias = select_index(c, biases, 0, 1);
    if (has_operand(c, PEEPHOLES))
        cell.peepholes = slice_axis(c, get_operand(c, PEEPHOLES), 0, direction, direction + 1);
    int activation_count = c->converter->variant + 1;
    for (int i = 0; i < activation_count; i++) {
        REQUIRE(activations->names,
                "attribute activations has %d entries, but needs %d for each direction",
                direction * activation_count + i, activation_count);
        cell.activations[i] = read_next_activation(c, activations);
    }
    return cell;
}

static struct recurrence make_recurrence(const struct conversion *c, const struct rnn_cell *cell,
                                         int direction, int layout) {
    kiln_dims shape = get_shape_of_rank(c, cell->projected_input, 3);
    struct recurrence loop = {shape.at[0], .state_count = 1 + (c->converter->variant == LSTM),
                              .build_step = build_rnn_step, .cell = cell};
    if (has_operand(c, LENGTHS))
        loop.lengths =
            reshape_for_broadcast(c, cast_to_dtype(c, get_operand(c, LENGTHS), KILN_I64), 0, 2);
    for (int i = 0; i < loop.state_count; i++) {
        kiln_var initial =
            has_operand(c, INITIAL_STATES + i)
                ? select_index(c, get_operand(c, INITIAL_STATES + i), layout, direction)
                : build_scalar_like(c, cell->projected_input, 0);
        loop.states[i] = build_broadcast(
            c, initial, KILN_SHAPE(shape.at[1], get_axis_size(c, cell->weights.values, 1)));
    }
    return loop;
}

/// A layout of 1 has the batch first in every operand and result.
static kiln_var convert_layer(const struct conversion *c) {
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    static const char *const default_activations[] = {"Tanh", "Sigmoid,Tanh", "Sigmoid,Tanh,Tanh"};
    const char *defaults = default_activations[c->converter->variant];
    struct activation_lists activations = {scratch_format(
        "%s", get_string_attribute(c, "activations", scratch_format("%s,%s", defaults, defaults)))};
    int direction_mode = GET_ENUM_ATTRIBUTE(c, "direction", "forward", "reverse", "bidirectional");
    int direction_count = direction_mode == BIDIRECTIONAL ? 2 : 1;
    int layout = get_bool_attribute(c, "layout", false);
    kiln_var x = move_axis(c, get_operand(c, INPUT), layout, 0);
    kiln_var outputs[2];
    kiln_var final_states[MAX_RECURRENT_STATES][2];
    for (int direction = 0; direction < direction_count; direction++) {
        struct rnn_cell cell = read_cell(c, x, direction, &activations);
        struct recurrence loop = make_recurrence(c, &cell, direction, layout);
        loop.is_reversed = direction_mode == REVERSE || direction == 1;
        outputs[direction] = build_recurrence(c, &loop);
        for (int i = 0; i < MAX_RECURRENT_STATES; i++)
            final_states[i][direction] = loop.states[i];
    }
    for (int i = 0; i <= (c->converter->variant == LSTM); i++)
        set_result(c, 1 + i, kiln_stack(c->p, final_states[i], direction_count, layout));
    return move_axis(c, kiln_stack(c->p, outputs, direction_count, 1), 2, layout ? 0 : 2);
}

const struct converter onnx_rnn_converters[] = {
    {"RNN", convert_layer, .variant = RNN},
    {"GRU", convert_layer, .variant = GRU},
    {"LSTM", convert_layer, .variant = LSTM},
    {"com.microsoft.DynamicQuantizeLSTM", convert_layer, .variant = LSTM},
    {0},
};
