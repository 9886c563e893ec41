// Each loop carries an iteration counter, then the body's state values, then an array for each scan
// output, and last the sizes of each of those that is a ragged sequence.
#include "frontend/importers/onnx/loops.h"

#include "frontend/importers/common/arrays.h"
#include "frontend/importers/common/blocks.h"
#include "frontend/importers/common/builder_helpers.h"

/// A loop while its body is converted.
struct onnx_loop {
    const struct model_block *body;
    int state_count; ///< The number of body results that feed the next iteration.
    struct loop_builder loop;
};

/// Each result of the body has a phi type. The first `state_count` start as `initial_values`.
static struct onnx_loop create_onnx_loop(const struct conversion *c, struct phi_type *phi_types,
                                         const struct sequence *initial_values, int state_count) {
    int count = c->op->blocks.items->yields.count;
    struct onnx_loop state = {c->op->blocks.items, state_count, loop_create(1 + 2 * count)};
    loop_add_auxiliary_value(&state.loop, build_dim_scalar(c, KILN_I64, 0), 0);
    for (int i = 0; i < count; i++)
        loop_add_carried_value(&state.loop, &phi_types[i],
                               i < state_count ? initial_values[i].elements
                                               : build_unshaped_array(c->p, 0));
    for (int i = 0; i < count; i++)
        loop_add_ragged_sizes(c, &state.loop, 1 + i,
                              i < state_count ? initial_values[i].ragged
                                              : (struct ragged_sizes){0});
    return state;
}

static struct sequence get_carried_value(const struct onnx_loop *state, int result) {
    return loop_get_sequence(&state->loop, state->loop.vars, 1 + result);
}

/// Returns the carried values for the next iteration, given one of `values` for each body result.
/// Returns NULL if the import must restart.
static kiln_var *make_next_values(const struct conversion *c, const struct onnx_loop *state,
                                  const struct sequence *values) {
    kiln_var *next = NEW_ARRAY(get_scratch_arena(), kiln_var, state->loop.count);
    next[0] = apply_with_scalar(c, kiln_add, state->loop.vars[0], 1);
    for (int i = 0; i < state->body->yields.count; i++)
        loop_set_next_sequence(c, &state->loop, next, 1 + i, values[i]);
    return c->import->needs_restart ? NULL : next;
}

static struct sequence *allocate_sequences(int count) {
    return NEW_ARRAY(get_scratch_arena(), struct sequence, count);
}

/// Converts the body. Returns its results, or NULL if the import cannot continue.
static struct sequence *convert_body(const struct conversion *c) {
    if (!convert_nested_block(c, 0) || c->import->diagnostics.count)
        return NULL;
    model_values yields = c->op->blocks.items->yields;
    struct sequence *results = allocate_sequences(yields.count + 1);
    for (int i = 0; i < yields.count; i++)
        results[i] = read_sequence(c, yields.items[i]);
    return results;
}

/// Appends the `results` that are not states to their arrays, and returns the next carried values.
/// Returns NULL if `results` is NULL, or if the import must restart.
static kiln_var *finish_iteration(const struct conversion *c, const struct onnx_loop *state,
                                  struct sequence *results) {
    for (int i = state->state_count; results && i < state->body->yields.count; i++)
        results[i] = (struct sequence){build_array_write(c, state->loop.vars[1 + i],
                                                         state->loop.vars[0], results[i].elements)};
    return results ? make_next_values(c, state, results) : NULL;
}

// ---- Loop

/// A Loop without a condition operand ignores the condition that its body yields.
static kiln_var build_loop_condition(const struct conversion *c, const kiln_var *carried) {
    kiln_var condition = has_operand(c, 1) ? carried[1] : build_scalar(c, KILN_BOOL, 1);
    if (!has_operand(c, 0))
        return condition;
    return kiln_primitive_logical_and(
        c->p, condition, kiln_primitive_less(c->p, carried[0], get_scalar_operand(c, 0, KILN_I64)));
}

/// Describes the signature of the body of `op`, for error messages.
static const char *describe_body(const struct model_op *op) {
    if (op->blocks.count != 1)
        return scratch_format("%d graphs", op->blocks.count);
    return scratch_format("%d inputs and %d outputs", op->blocks.items->arguments.count,
                          op->blocks.items->yields.count);
}

/// The condition is the first state value.
kiln_var onnx_convert_loop(const struct conversion *c) {
    const struct model_op *op = c->op;
    int state_count = op->inputs.count < 2 ? 1 : op->inputs.count - 1;
    REQUIRE(op->blocks.count == 1 && op->blocks.items->arguments.count == 1 + state_count &&
                op->blocks.items->yields.count >= state_count &&
                op->blocks.items->yields.count > op->outputs.count,
            "body has %s, which does not match the op's %d operands and %d results",
            describe_body(op), op->inputs.count, op->outputs.count);
    struct sequence *initial_values = allocate_sequences(state_count);
    initial_values[0].elements =
        has_operand(c, 1) ? get_scalar_operand(c, 1, KILN_BOOL) : build_scalar(c, KILN_BOOL, 1);
    for (int i = 1; i < state_count; i++)
        initial_values[i] = read_sequence(c, get_operand_value(c, 1 + i));
    struct onnx_loop state = create_onnx_loop(c, op->phi_types, initial_values, state_count);
    loop_open(c, &state.loop, build_loop_condition(c, state.loop.vars));
    for (int i = 0; i <= state_count; i++) {
        struct model_value *argument = state.body->arguments.items[i];
        bind_sequence(argument,
                      i ? get_carried_value(&state, i - 1) : (struct sequence){state.loop.vars[0]});
        // The counter and the condition may be declared as vectors of one element.
        if (i < 2 && argument->is_tensor && argument->shape.count == 1)
            argument->var = flatten_tensor(c, argument->var);
    }
    kiln_var *next = finish_iteration(c, &state, convert_body(c));
    if (!next)
        return KILN_NO_VAR;
    next[1] = kiln_reshape(c->p, next[1], KILN_SCALAR);
    loop_close(c, &state.loop, build_loop_condition(c, next), next);
    for (int i = 0; i < op->outputs.count; i++)
        bind_sequence(op->outputs.items[i], get_carried_value(&state, 1 + i));
    return KILN_NO_VAR;
}

// ---- Loops over a known number of iterations

static void open_counted_loop(const struct conversion *c, struct onnx_loop *state,
                              kiln_var length) {
    loop_open(c, &state->loop, kiln_primitive_less(c->p, state->loop.vars[0], length));
}

/// Returns whether the import can continue. `next` may be NULL.
static bool close_counted_loop(const struct conversion *c, struct onnx_loop *state, kiln_var length,
                               const kiln_var *next) {
    if (next)
        loop_close(c, &state->loop, kiln_primitive_less(c->p, next[0], length), next);
    return next && !c->import->needs_restart;
}

/// An operand that is a tensor is passed whole to each iteration.
kiln_var onnx_convert_sequence_map(const struct conversion *c) {
    const struct model_op *op = c->op;
    REQUIRE(op->blocks.count == 1 && op->blocks.items->arguments.count == op->inputs.count &&
                op->blocks.items->yields.count == op->outputs.count,
            "body has %s, which does not match the op's %d operands and %d results",
            describe_body(op), op->inputs.count, op->outputs.count);
    kiln_var length = kiln_array_size(c->p, read_sequence(c, get_operand_value(c, 0)).elements);
    struct onnx_loop state = create_onnx_loop(c, op->phi_types, NULL, 0);
    open_counted_loop(c, &state, length);
    for (int i = 0; i < op->inputs.count; i++) {
        struct model_value *operand = get_operand_value(c, i);
        struct sequence value = read_sequence(c, operand);
        if (i == 0 || operand->is_sequence) {
            check_axis_size(c, value.elements, 0, read_scalar_as_dim(c, length));
            value = (struct sequence){read_element(c, value, state.loop.vars[0])};
        }
        bind_sequence(state.body->arguments.items[i], value);
    }
    struct sequence *results = convert_body(c);
    for (int i = 0; results && i < op->outputs.count; i++)
        results[i] = append_element(c, get_carried_value(&state, i), results[i].elements);
    if (!close_counted_loop(c, &state, length,
                            results ? make_next_values(c, &state, results) : NULL))
        return KILN_NO_VAR;
    for (int i = 0; i < op->outputs.count; i++)
        bind_sequence(op->outputs.items[i], get_carried_value(&state, i));
    return KILN_NO_VAR;
}

// ---- Scan

/// Returns entry `index` of the list attribute `name`, or 0 if that is absent.
static int get_scan_attribute(const struct conversion *c, const char *name, int index) {
    kiln_ints list = find_attribute(c, name) ? get_int_list_attribute(c, name) : (kiln_ints){0};
    REQUIRE(list.count == 0 || index < list.count,
            "attribute %s has %d entries, but needs at least %d", name, list.count, index + 1);
    return list.count ? get_constant_axis(list.at[index]) : 0;
}

static kiln_var apply_scan_direction(const struct conversion *c, kiln_var x, const char *name,
                                     int index) {
    return get_scan_attribute(c, name, index) ? kiln_flip(c->p, x, KILN_DIMS(0)) : x;
}

enum { UNBATCHED_OPSET = 9 };

/// Runs the body over `inputs`: `state_count` states, and then the scan inputs. Returns the op's
/// results, or NULL if the import cannot continue.
static struct sequence *build_scan(const struct conversion *c, kiln_var *inputs, int state_count) {
    const struct model_op *op = c->op;
    const char *directions =
        op->opset_version < UNBATCHED_OPSET ? "directions" : "scan_input_directions";
    int count = op->blocks.items->arguments.count;
    struct sequence *initial_values = allocate_sequences(state_count);
    for (int i = 0; i < state_count; i++)
        initial_values[i].elements = inputs[i];
    for (int i = state_count; i < count; i++) {
        inputs[i] =
            move_axis(c, inputs[i], get_scan_attribute(c, "scan_input_axes", i - state_count), 0);
        inputs[i] = apply_scan_direction(c, inputs[i], directions, i - state_count);
        inputs[i] = check_axis_size(c, inputs[i], 0, get_axis_size(c, inputs[state_count], 0));
    }
    kiln_var length = kiln_array_size(c->p, inputs[state_count]);
    struct onnx_loop state = create_onnx_loop(c, op->phi_types, initial_values, state_count);
    open_counted_loop(c, &state, length);
    for (int i = 0; i < count; i++)
        state.body->arguments.items[i]->var =
            i < state_count ? state.loop.vars[1 + i]
                            : kiln_gather(c->p, inputs[i], state.loop.vars[0], 0);
    if (!close_counted_loop(c, &state, length, finish_iteration(c, &state, convert_body(c))))
        return NULL;
    struct sequence *results = allocate_sequences(op->outputs.count + 1);
    for (int i = 0; i < op->outputs.count; i++) {
        kiln_var result = state.loop.vars[1 + i];
        if (i >= state_count) {
            result = apply_scan_direction(c, result, "scan_output_directions", i - state_count);
            result =
                move_axis(c, result, 0, get_scan_attribute(c, "scan_output_axes", i - state_count));
        }
        results[i].elements = result;
    }
    return results;
}

/// Before opset 9, axis 0 of every tensor is a batch, and operand 0 may give each entry's length.
/// Scan outputs are zero past that length.
static void convert_batched_scan(const struct conversion *c, kiln_var *inputs, int state_count) {
    const struct model_op *op = c->op;
    kiln_dim max_length = get_axis_size(c, inputs[state_count], 1);
    kiln_dim batch_size = get_axis_size(c, inputs[state_count], 0), length = max_length;
    kiln_var entry_count = build_dim_scalar(c, KILN_I64, batch_size);
    struct onnx_loop batch = create_onnx_loop(c, op->phi_types + op->outputs.count, NULL, 0);
    open_counted_loop(c, &batch, entry_count);
    if (has_operand(c, 0))
        length =
            read_scalar_as_dim(c, kiln_array_read(c->p, get_operand(c, 0), batch.loop.vars[0]));
    for (int i = 0; i < batch.body->arguments.count; i++) {
        inputs[i] =
            kiln_array_read(c->p, check_axis_size(c, inputs[i], 0, batch_size), batch.loop.vars[0]);
        if (i >= state_count)
            inputs[i] = check_axis_size(c, slice_axis(c, inputs[i], 0, 0, length), 0, length);
    }
    struct sequence *results = build_scan(c, inputs, state_count);
    for (int i = state_count; results && i < op->outputs.count; i++) {
        kiln_dims shape = get_var_shape(c, results[i].elements), after = {shape.count};
        after.at[0] = kiln_dim_subtract(c->p, max_length, shape.at[0]);
        results[i].elements = kiln_pad(c->p, results[i].elements, (kiln_dims){shape.count}, after,
                                       KILN_PAD_CONSTANT, 0);
    }
    if (close_counted_loop(c, &batch, entry_count, finish_iteration(c, &batch, results)))
        set_results(c, batch.loop.vars + 1, op->outputs.count);
}

kiln_var onnx_convert_scan(const struct conversion *c) {
    const struct model_op *op = c->op;
    bool is_batched = op->opset_version < UNBATCHED_OPSET;
    int count = op->inputs.count - is_batched;
    int scan_input_count = get_int_attribute(c, "num_scan_inputs", 0);
    REQUIRE(scan_input_count > 0 && scan_input_count <= count && op->blocks.count == 1 &&
                op->blocks.items->arguments.count == count &&
                op->blocks.items->yields.count == op->outputs.count &&
                op->outputs.count >= count - scan_input_count,
            "body has %s, which does not match the op's %d operands, %d results and "
            "num_scan_inputs of %d",
            describe_body(op), count, op->outputs.count, scan_input_count);
    kiln_var *inputs = get_operands(c, is_batched, count);
    if (is_batched) {
        convert_batched_scan(c, inputs, count - scan_input_count);
        return KILN_NO_VAR;
    }
    const struct sequence *results = build_scan(c, inputs, count - scan_input_count);
    for (int i = 0; results && i < op->outputs.count; i++)
        set_result(c, i, results[i].elements);
    return KILN_NO_VAR;
}
