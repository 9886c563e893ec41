#include "frontend/importers/common/blocks.h"

#include "frontend/importers/common/builder_helpers.h"
#include "frontend/importers/common/liveness.h"
#include "frontend/importers/common/loop_dummies.h"
#include "frontend/importers/common/rank_variants.h"

/// The indices of a branch's or loop's live, non-invariant results, and a variable for each.
struct live_phis {
    int count;
    int *results;
    kiln_var *vars;
};

static struct live_phis find_live_phis(const struct model_op *op) {
    struct live_phis phis = {0, NEW_ARRAY(get_scratch_arena(), int, op->outputs.count),
                             NEW_ARRAY(get_scratch_arena(), kiln_var, op->outputs.count)};
    for (int i = 0; i < op->outputs.count; i++)
        if (is_phi_live(op, i) && !op->phi_types[i].is_invariant)
            phis.results[phis.count++] = i;
    return phis;
}

// ---- Branches

/// Returns whether the import can continue. A block with a diagnostic may yield no values.
static bool convert_branch_block(const struct conversion *c, const struct live_phis *phis,
                                 int side) {
    if (!convert_nested_block(c, side))
        return false;
    struct model_value **yields = c->op->blocks.items[side].yields.items;
    for (int i = 0; i < phis->count; i++)
        if (c->import->diagnostics.count && !yields[phis->results[i]]->var.id)
            return false;
    return true;
}

static struct sequence read_branch_result(const struct conversion *c, int side, int result) {
    struct sequence value = read_sequence(c, c->op->blocks.items[side].yields.items[result]);
    value.elements = get_phi_operand(c->import, &c->op->phi_types[result], side, value.elements);
    return value;
}

/// Returns the live values of a converted side, followed by the sizes of each ragged one.
static var_list read_branch_results(const struct conversion *c, const struct live_phis *phis,
                                    int side) {
    var_list vars = {0}, sizes = {0};
    for (int i = 0; i < phis->count; i++) {
        struct phi_type *phi = &c->op->phi_types[phis->results[i]];
        struct sequence value = read_branch_result(c, side, phis->results[i]);
        c->import->needs_restart |= side && (value.ragged.axes & ~phi->ragged_axes);
        phi->ragged_axes |= value.ragged.axes;
        PUSH(get_scratch_arena(), vars, value.elements);
        if (phi->ragged_axes)
            PUSH(get_scratch_arena(), sizes, get_element_sizes(c, value));
    }
    FOR_EACH (var, sizes)
        PUSH(get_scratch_arena(), vars, *var);
    return vars;
}

static void bind_branch_results(const struct conversion *c, const struct live_phis *phis,
                                const kiln_var *vars) {
    for (int i = 0, sizes_index = phis->count; i < phis->count; i++) {
        unsigned axes = c->op->phi_types[phis->results[i]].ragged_axes;
        bind_sequence(c->op->outputs.items[phis->results[i]],
                      (struct sequence){vars[i], {axes ? vars[sizes_index++] : KILN_NO_VAR, axes}});
    }
}

/// A tuple stays one, so that its members may still differ in rank.
static void convert_only_branch(const struct conversion *c, const struct live_phis *phis,
                                int side) {
    if (!convert_branch_block(c, phis, side))
        return;
    struct model_value *results = NEW_ARRAY(get_scratch_arena(), struct model_value, phis->count);
    for (int i = 0; i < phis->count; i++) { // A result may also be another result's yield.
        results[i] = *c->op->blocks.items[side].yields.items[phis->results[i]];
        if (!results[i].members)
            bind_sequence(&results[i], read_branch_result(c, side, phis->results[i]));
    }
    for (int i = 0; i < phis->count; i++) {
        struct model_value *output = c->op->outputs.items[phis->results[i]];
        bind_sequence(output, (struct sequence){results[i].var, results[i].ragged});
        output->members = results[i].members;
        output->member_count = results[i].member_count;
    }
}

/// Only ONNX and Paddle 2, whose ops have versions, allow the sides to differ in rank.
static void compare_branch_ranks(const struct conversion *c, int result, kiln_var first,
                                 kiln_var second) {
    if (get_var_rank(c, first) == get_var_rank(c, second))
        return;
    if (!c->op->opset_version)
        UNSUPPORTED("result %d has different ranks in the two branches, %d and %d; squeezing a "
                    "dynamic axis can cause this",
                    result, get_var_rank(c, first), get_var_rank(c, second));
    request_rank_variants(c, 1, 2);
}

/// If the condition is a constant, the branch not taken need not be valid for the shapes.
kiln_var convert_branch(const struct conversion *c) {
    const struct model_op *op = c->op;
    struct live_phis phis = find_live_phis(op);
    double condition = 0;
    if (try_get_constant_operand(c, 0, &condition)) {
        convert_only_branch(c, &phis, condition == 0);
        return KILN_NO_VAR;
    }
    for (int i = 0; i < phis.count; i++) // The first branch may overwrite them.
        phis.vars[i] = op->outputs.items[phis.results[i]]->var;
    kiln_if(c->p, cast_to_dtype(c, get_operand(c, 0), KILN_BOOL));
    import_check_builder(c->import);
    bool has_first = convert_branch_block(c, &phis, 0);
    var_list first = has_first ? read_branch_results(c, &phis, 0) : (var_list){0};
    kiln_else(c->p, first.items, first.count);
    for (int i = 0; i < phis.count; i++)
        op->outputs.items[phis.results[i]]->var = phis.vars[i];
    if (!convert_branch_block(c, &phis, 1))
        return KILN_NO_VAR;
    var_list second = has_first ? read_branch_results(c, &phis, 1) : (var_list){0};
    for (int i = 0; i < phis.count && has_first; i++)
        unify_branch_types(c->import, &op->phi_types[phis.results[i]], first.items[i],
                           second.items[i]);
    for (int i = 0; i < phis.count && has_first && !c->import->needs_restart; i++)
        compare_branch_ranks(c, phis.results[i], first.items[i], second.items[i]);
    kiln_end_if(c->p, second.items, second.count);
    if (has_first && !c->import->needs_restart)
        bind_branch_results(c, &phis, second.items);
    return KILN_NO_VAR;
}

// ---- Loops

struct loop_builder loop_create(int capacity) {
    return (struct loop_builder){0, NEW_ARRAY(get_scratch_arena(), kiln_var, capacity),
                                 NEW_ARRAY(get_scratch_arena(), struct phi_type *, capacity),
                                 NEW_ARRAY(get_scratch_arena(), int, capacity)};
}

void loop_add_carried_value(struct loop_builder *loop, struct phi_type *phi, kiln_var initial) {
    loop->phi_types[loop->count] = phi;
    loop->vars[loop->count++] = initial;
}

void loop_add_auxiliary_value(struct loop_builder *loop, kiln_var initial, unsigned dynamic_axes) {
    struct phi_type *phi = NEW(get_scratch_arena(), struct phi_type);
    phi->dynamic_axes = dynamic_axes;
    loop_add_carried_value(loop, phi, initial);
}

void loop_add_ragged_sizes(const struct conversion *c, struct loop_builder *loop, int index,
                           struct ragged_sizes initial) {
    struct phi_type *phi = loop->phi_types[index];
    phi->ragged_axes |= initial.axes;
    if (!phi->ragged_axes)
        return;
    kiln_var elements = get_phi_operand(c->import, phi, 0, loop->vars[index]);
    loop->sizes_indices[index] = loop->count;
    loop_add_auxiliary_value(loop, get_element_sizes(c, (struct sequence){elements, initial}), 1);
}

struct sequence loop_get_sequence(const struct loop_builder *loop, const kiln_var *vars,
                                  int index) {
    struct sequence value = {vars[index]};
    if (loop->sizes_indices[index])
        value.ragged = (struct ragged_sizes){vars[loop->sizes_indices[index]],
                                             loop->phi_types[index]->ragged_axes};
    return value;
}

void loop_set_next_sequence(const struct conversion *c, const struct loop_builder *loop,
                            kiln_var *next, int index, struct sequence value) {
    struct phi_type *phi = loop->phi_types[index];
    next[index] = value.elements;
    if (loop->sizes_indices[index])
        next[loop->sizes_indices[index]] = get_element_sizes(c, value);
    c->import->needs_restart |= (value.ragged.axes & ~phi->ragged_axes) != 0;
    phi->ragged_axes |= value.ragged.axes;
}

static bool is_probing(const struct model_op *op) {
    return op->probe == PROBE_SMALL_AXES || op->probe == PROBE_ALL_AXES;
}

bool loop_can_probe(const struct model_op *op) {
    return op->probe == PROBE_NOT_NEEDED || is_probing(op);
}

bool loop_start_probe(const struct conversion *c) {
    for (const struct conversion *outer = c->outer; outer; outer = outer->outer) {
        struct model_op *op = (struct model_op *)outer->op;
        if (loop_can_probe(op)) {
            op->probe++;
            c->import->needs_restart = true;
            return true;
        }
    }
    return false;
}

void loop_open(const struct conversion *c, struct loop_builder *loop, kiln_var condition) {
    struct model_op *op = (struct model_op *)c->op;
    if (op->probe == PROBE_NO_LOOP)
        op->probe = PROBE_NOT_NEEDED;
    unsigned *dynamic_axes = NEW_ARRAY(get_scratch_arena(), unsigned, loop->count);
    for (int i = 0; i < loop->count; i++) {
        dynamic_axes[i] = loop->phi_types[i]->dynamic_axes;
        loop->vars[i] = get_phi_operand(c->import, loop->phi_types[i], 0, loop->vars[i]);
        if (is_probing(op))
            dynamic_axes[i] |= find_probe_axes(c->import, loop->phi_types[i], loop->vars[i],
                                               op->probe == PROBE_SMALL_AXES ? 1 : INT64_MAX);
    }
    kiln_while(c->p, condition, loop->vars, loop->count, dynamic_axes);
    import_check_builder(c->import);
}

void loop_close(const struct conversion *c, struct loop_builder *loop, kiln_var condition,
                const kiln_var *next) {
    import_check_builder(c->import);
    for (int i = 0; i < loop->count; i++) {
        widen_loop_type(c->import, loop->phi_types[i], loop->vars[i], next[i]);
        loop->vars[i] = next[i];
    }
    kiln_end_while(c->p, condition, loop->vars, loop->count);
    if (is_probing(c->op)) {
        ((struct model_op *)c->op)->probe = PROBE_FINISHED;
        c->import->needs_restart = true;
    }
}

/// For a variable that only the body sets, Paddle declares the body's type but gives a scalar.
static bool is_initially_undefined(const struct conversion *c, int result, kiln_var carried) {
    const struct model_value *initial = c->op->inputs.items[1 + result];
    bool matches_declaration = initial->shape.count == kiln_var_shape(c->p, carried).count &&
                               initial->dtype == kiln_var_dtype(c->p, carried);
    return c->op->phi_types[result].allows_dummies && !matches_declaration &&
           !c->op->blocks.items[0].arguments.items[result]->is_live;
}

static struct sequence read_carried_value(const struct conversion *c, struct model_value *value) {
    return (struct sequence){get_value_var(c, value), value->ragged};
}

static void bind_carried_value(struct model_value *value, struct sequence sequence) {
    value->var = sequence.elements;
    value->ragged = sequence.ragged;
}

/// Loop-invariant values are not carried, so constants stay constants.
static void forward_invariants(const struct conversion *c) {
    const struct model_op *op = c->op;
    for (int i = 0; i < op->outputs.count; i++) {
        if (!op->phi_types[i].is_invariant || !is_phi_live(op, i))
            continue;
        struct sequence value = read_carried_value(c, op->inputs.items[1 + i]);
        bind_carried_value(op->outputs.items[i], value);
        FOR_EACH (block, op->blocks)
            bind_carried_value(block->arguments.items[i], value);
    }
}

/// `vars` has the layout of `loop->vars`. `values` is indexed by result, like an op's outputs or a
/// block's arguments.
static void bind_carried_values(const struct live_phis *phis, const struct loop_builder *loop,
                                const kiln_var *vars, struct model_value *const *values) {
    for (int i = 0; i < phis->count; i++)
        bind_carried_value(values[phis->results[i]], loop_get_sequence(loop, vars, i));
}

/// Returns `condition` as a bool. If that is NULL, converts the condition block for the carried
/// values `vars` instead. Returns KILN_NO_VAR if the import cannot continue.
static kiln_var convert_loop_condition(const struct conversion *c, const struct live_phis *phis,
                                       const struct loop_builder *loop, const kiln_var *vars,
                                       struct model_value *condition) {
    if (!condition) {
        bind_carried_values(phis, loop, vars, c->op->blocks.items[1].arguments.items);
        condition = c->op->blocks.items[1].yields.items[0];
        if (!convert_nested_block(c, 1))
            return KILN_NO_VAR;
    }
    return cast_to_dtype(c, get_value_var(c, condition), KILN_BOOL);
}

/// Returns a loop that carries the values of `phis`, and then the sizes of the ragged ones.
static struct loop_builder create_loop_for_phis(const struct conversion *c,
                                                const struct live_phis *phis) {
    struct model_value **initial_values = c->op->inputs.items + 1;
    struct loop_builder loop = loop_create(2 * phis->count);
    for (int i = 0; i < phis->count; i++) {
        struct phi_type *phi = &c->op->phi_types[phis->results[i]];
        kiln_var initial = get_value_var(c, initial_values[phis->results[i]]);
        initial = expand_copied_dummy(c, phis->results[i], initial);
        phi->starts_undefined = is_initially_undefined(c, phis->results[i], initial);
        loop_add_carried_value(&loop, phi, initial);
    }
    for (int i = 0; i < phis->count; i++)
        loop_add_ragged_sizes(c, &loop, i, initial_values[phis->results[i]]->ragged);
    return loop;
}

kiln_var convert_loop(const struct conversion *c) {
    const struct model_op *op = c->op;
    const struct model_block *body = op->blocks.items;
    struct live_phis phis = find_live_phis(op);
    forward_invariants(c);
    struct loop_builder loop = create_loop_for_phis(c, &phis);
    kiln_var condition = convert_loop_condition(c, &phis, &loop, loop.vars, op->inputs.items[0]);
    if (!condition.id)
        return KILN_NO_VAR;
    loop_open(c, &loop, condition);
    bind_carried_values(&phis, &loop, loop.vars, body->arguments.items);
    if (!convert_nested_block(c, 0) || c->import->diagnostics.count)
        return KILN_NO_VAR;
    kiln_var *next = NEW_ARRAY(get_scratch_arena(), kiln_var, loop.count);
    for (int i = 0; i < phis.count; i++)
        loop_set_next_sequence(c, &loop, next, i,
                               read_carried_value(c, body->yields.items[1 + phis.results[i]]));
    if (c->import->needs_restart)
        return KILN_NO_VAR;
    condition = convert_loop_condition(c, &phis, &loop, next, body->yields.items[0]);
    if (condition.id)
        loop_close(c, &loop, condition, next);
    bind_carried_values(&phis, &loop, loop.vars, op->outputs.items);
    return KILN_NO_VAR;
}
