// Converters for the CTC and RNN transducer losses. Both run the forward algorithm, whose state is
// the log-probability of each prefix of the labels: [batch, prefixes].
#include "frontend/importers/common/composite_ops.h"
#include "frontend/importers/common/recurrence.h"
#include "frontend/importers/paddle/convert.h"

#include <math.h>

enum { SCORES, LABELS, INPUT_LENGTHS, LABEL_LENGTHS }; // The operands.

/// Returns the lengths in operand `index` as an i64 column. A run fails if one exceeds `limit`.
static kiln_var get_lengths(const struct conversion *c, int index, kiln_dim limit) {
    if (!has_operand(c, index))
        UNSUPPORTED("it lacks the lengths in operand %d, and Kiln has no LoD sequences", index);
    kiln_var lengths = cast_to_dtype(c, get_operand(c, index), KILN_I64);
    lengths = kiln_check_indices(c->p, lengths,
                                 build_dim_scalar(c, KILN_I64, kiln_dim_add(c->p, limit, 1)));
    return reshape_for_broadcast(c, lengths, 0, 2);
}

/// Returns the labels as i64, with the blank past each of `lengths`.
static kiln_var get_masked_labels(const struct conversion *c, kiln_var lengths) {
    kiln_var labels = cast_to_dtype(c, get_operand(c, LABELS), KILN_I64);
    kiln_var is_inside =
        kiln_primitive_less(c->p, build_iota(c, get_axis_size(c, labels, 1), 1, 2), lengths);
    return build_where(c, is_inside, labels, get_int_attribute(c, "blank", 0));
}

/// Moves each row of `x` `distance` columns to the right, and fills the gap with `value`.
static kiln_var shift_columns(const struct conversion *c, kiln_var x, int distance, double value) {
    kiln_var padded =
        kiln_pad(c->p, x, KILN_DIMS(0, distance), KILN_DIMS(0, 0), KILN_PAD_CONSTANT, value);
    return slice_axis(c, padded, 1, 0, get_axis_size(c, x, 1));
}

/// Runs `loop` from a state of `shape` in which only the empty prefix is possible, and returns the
/// final state.
static kiln_var run_forward_algorithm(const struct conversion *c, struct recurrence loop,
                                      kiln_dims shape) {
    kiln_var is_first =
        apply_with_scalar(c, kiln_primitive_equal, build_iota(c, shape.at[1], 1, 2), 0);
    kiln_var zero = build_scalar_like(c, get_operand(c, SCORES), 0);
    loop.state_count = 1;
    loop.states[0] = build_broadcast(c, build_where(c, is_first, zero, -INFINITY), shape);
    build_recurrence(c, &loop);
    return loop.states[0];
}

// ---- CTC. The symbols are the labels with a blank before, between and after them.

struct ctc_lattice {
    kiln_var log_probabilities; ///< [time, batch, classes]
    kiln_var symbols;
    kiln_var may_skip_blank; ///< Whether a symbol differs from the one two before it.
};

static void build_ctc_step(const struct conversion *c, const void *cell, kiln_var time,
                           kiln_var *states) {
    const struct ctc_lattice *lattice = cell;
    kiln_var sum = build_log_add_exp(c, states[0], shift_columns(c, states[0], 1, -INFINITY));
    kiln_var skipping = shift_columns(c, states[0], 2, -INFINITY);
    sum = build_log_add_exp(c, sum, build_where(c, lattice->may_skip_blank, skipping, -INFINITY));
    kiln_var frame = kiln_gather(c->p, lattice->log_probabilities, time, 0);
    states[0] = kiln_add(c->p, sum, kiln_gather_elements(c->p, frame, lattice->symbols, 1));
}

static kiln_var interleave_blanks(const struct conversion *c, kiln_var labels) {
    int blank = get_int_attribute(c, "blank", 0);
    kiln_var pairs = kiln_pad(c->p, kiln_expand_dims(c->p, labels, KILN_DIMS(2)),
                              KILN_DIMS(0, 0, 1), KILN_DIMS(0, 0, 0), KILN_PAD_CONSTANT, blank);
    return kiln_pad(c->p, merge_axes(c, pairs, 1, 2), KILN_DIMS(0, 0), KILN_DIMS(0, 1),
                    KILN_PAD_CONSTANT, blank);
}

/// The loss is 0 if the input is too short for the labels, as in Paddle.
static kiln_var convert_ctc_loss(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var logits = get_operand(c, SCORES);
    kiln_var label_lengths =
        get_lengths(c, LABEL_LENGTHS, get_axis_size(c, get_operand(c, LABELS), 1));
    kiln_dim frame_count = get_shape_of_rank(c, logits, 3).at[0];
    struct ctc_lattice lattice = {build_log_softmax(c, logits, KILN_DIMS(2), INFINITY)};
    lattice.symbols = interleave_blanks(c, get_masked_labels(c, label_lengths));
    lattice.may_skip_blank =
        kiln_primitive_not_equal(p, lattice.symbols, shift_columns(c, lattice.symbols, 2, -1));
    struct recurrence loop = {frame_count, .lengths = get_lengths(c, INPUT_LENGTHS, frame_count),
                              .build_step = build_ctc_step, .cell = &lattice};
    kiln_var prefixes = run_forward_algorithm(c, loop, get_var_shape(c, lattice.symbols));
    prefixes = build_log_add_exp(c, prefixes, shift_columns(c, prefixes, 1, -INFINITY));
    kiln_var losses =
        kiln_gather_elements(p, prefixes, kiln_add(p, label_lengths, label_lengths), 1);
    losses = kiln_primitive_negative(p, losses);
    return build_where(c, apply_with_scalar(c, kiln_primitive_not_equal, losses, INFINITY), losses,
                       0);
}

// ---- The transducer. Step n extends prefix u at time n - u, so that no step needs a scan.

struct transducer_lattice {
    kiln_var blank_scores, label_scores; ///< [batch, time, prefixes]
    kiln_var input_lengths;
};

static void build_transducer_step(const struct conversion *c, const void *cell, kiln_var step,
                                  kiln_var *states) {
    kiln_program *p = c->p;
    const struct transducer_lattice *lattice = cell;
    kiln_dims shape = get_var_shape(c, states[0]);
    kiln_var times = kiln_primitive_subtract(p, step, build_iota(c, shape.at[1], 1, 2));
    kiln_var is_inside = kiln_primitive_less(p, times, lattice->input_lengths);
    times = kiln_expand_dims(p, build_where(c, is_inside, kiln_relu(p, times), 0), KILN_DIMS(1));
    kiln_var moves[] = {lattice->blank_scores, lattice->label_scores};
    for (int i = 0; i < 2; i++) {
        kiln_var scores =
            kiln_squeeze(p, kiln_gather_elements(p, moves[i], times, 1), KILN_DIMS(1));
        moves[i] = build_where(c, is_inside, kiln_add(p, states[0], scores), -INFINITY);
    }
    states[0] = build_log_add_exp(c, moves[0], shift_columns(c, moves[1], 1, -INFINITY));
}

/// As in Paddle's CPU kernel, the scores are log-probabilities: [batch, time, prefixes, classes].
static kiln_var convert_transducer_loss(const struct conversion *c) {
    kiln_program *p = c->p;
    kiln_var scores = get_operand(c, SCORES);
    kiln_dims shape = get_shape_of_rank(c, scores, 4);
    kiln_var label_lengths = get_lengths(c, LABEL_LENGTHS, kiln_dim_subtract(p, shape.at[2], 1));
    kiln_var labels = kiln_pad(p, get_masked_labels(c, label_lengths), KILN_DIMS(0, 0),
                               KILN_DIMS(0, 1), KILN_PAD_CONSTANT, 0);
    shape.at[3] = 1;
    labels = build_broadcast(c, kiln_expand_dims(p, labels, KILN_DIMS(1, 3)), shape);
    struct transducer_lattice lattice = {
        select_index(c, scores, 3, get_int_attribute(c, "blank", 0))};
    lattice.label_scores =
        kiln_squeeze(p, kiln_gather_elements(p, scores, labels, 3), KILN_DIMS(3));
    lattice.input_lengths = get_lengths(c, INPUT_LENGTHS, shape.at[1]);
    struct recurrence loop = {kiln_dim_add(p, shape.at[1], shape.at[2]),
                              .lengths = kiln_add(p, lattice.input_lengths, label_lengths),
                              .build_step = build_transducer_step, .cell = &lattice};
    kiln_var prefixes = run_forward_algorithm(c, loop, KILN_SHAPE(shape.at[0], shape.at[2]));
    kiln_var totals = flatten_tensor(c, kiln_gather_elements(p, prefixes, label_lengths, 1));
    return kiln_primitive_negative(p, totals);
}

const struct converter paddle_sequence_loss_converters[] = {
    {"warpctc", convert_ctc_loss},
    {"warprnnt", convert_transducer_loss},
    {0},
};
