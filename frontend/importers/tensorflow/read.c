// Reading a GraphDef. Each call of one of its functions is inlined.
#include "frontend/importers/tensorflow/read.h"

#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/ops_complex.h"
#include "frontend/importers/tensorflow/ragged_arrays.h"
#include "frontend/importers/tensorflow/saved_model/variables.h"
#include "frontend/importers/tensorflow/tensorflow.h"
#include "frontend/importers/tensorflow/values.h"

#include <string.h>

#define VARIABLE_TYPES "VarHandleOp|VariableV2|Variable"

/// The graph, or one call of a function.
struct scope {
    struct reader *reader;
    struct body body;
    struct model_block *block;
    const char *prefix; ///< Prepended to its nodes' names.
};

static void read_body(struct scope *scope, dependency_list order);

static model_values create_values(int count) {
    model_values values = {0};
    while (values.count < count)
        PUSH(get_scratch_arena(), values, value_create((struct model_value){"?"}));
    return values;
}

struct model_value *get_edge_value(struct edge edge) {
    if (edge.source->role == ROLE_MERGE && edge.result_index == 1)
        UNSUPPORTED("a node reads the result value_index of the Merge %s",
                    quote_name(edge.source->def->name));
    REQUIRE(edge.result_index >= 0 && edge.result_index < edge.source->results.count,
            "the node %s has no result %d", quote_name(edge.source->def->name), edge.result_index);
    return edge.source->results.items[edge.result_index];
}

static struct model_block *get_sides(struct region *region) {
    if (!region->sides)
        region->sides = NEW_ARRAY(get_scratch_arena(), struct model_block, region->side_count);
    return region->sides;
}

static struct model_block *get_block(const struct scope *scope, struct tf_location location) {
    return location.region ? &get_sides(region_find_root(location.region))[location.side]
                           : scope->block;
}

// ---- Branches and loops

/// While the graph is being read, only assertions and the ops around them are marked as live.
static bool has_assertions(const struct model_block *sides, int count) {
    for (int side = 0; sides && side < count; side++)
        FOR_EACH (op, sides[side].ops)
            if (op->is_live)
                return true;
    return false;
}

/// Converts the condition of an If or a While, which may be any tensor, to a bool scalar.
static struct model_value *add_predicate(struct model_block *block, const char *name,
                                         struct model_value *condition) {
    struct model_op op = {"ToBool", name, .outputs = create_values(1)};
    PUSH(get_scratch_arena(), op.inputs, condition);
    PUSH(get_scratch_arena(), block->ops, op);
    return op.outputs.items[0];
}

static model_values copy_values(model_values values) {
    model_values copy = {0};
    FOR_EACH (value, values)
        PUSH(get_scratch_arena(), copy, *value);
    return copy;
}

static void add_branch(struct model_block *block, struct model_op op, struct model_block sides[2]) {
    if (has_assertions(sides,
                       2)) { // A branch needs a live result, and the condition serves as one.
        PUSH(get_scratch_arena(), op.outputs,
             value_create((struct model_value){"?", .is_live = true}));
        for (int side = 0; side < 2; side++)
            PUSH(get_scratch_arena(), sides[side].yields, op.inputs.items[0]);
        op.is_live = true;
    }
    for (int side = 1; side >= 0; side--) {
        REQUIRE(sides[side].yields.count == op.outputs.count,
                "the %s branch of %s has %d results, but must have %d", side ? "true" : "false",
                quote_name(op.name), sides[side].yields.count, op.outputs.count);
        PUSH(get_scratch_arena(), op.blocks, sides[side]);
    }
    op.kind = OP_BRANCH;
    op.phi_types = NEW_ARRAY(get_scratch_arena(), struct phi_type, op.outputs.count);
    PUSH(get_scratch_arena(), block->ops, op);
}

/// Adds a binary search for the one of `sides[first]` to `sides[end - 1]` that the input of `op`
/// selects. An index that is out of range selects the last case.
static void add_cases(struct model_block *block, struct model_op op, struct model_block *sides,
                      int first, int end) {
    int bounds[] = {first, (first + end) / 2, end};
    struct model_block halves[2] = {0};
    for (int i = 0; i < 2; i++) {
        struct model_block *half = &halves[1 - i];
        struct model_op inner = {op.type, op.name, op.inputs, create_values(op.outputs.count)};
        if (bounds[i + 1] - bounds[i] == 1) {
            *half = sides[bounds[i]];
        } else {
            add_cases(half, inner, sides, bounds[i], bounds[i + 1]);
            half->yields = copy_values(inner.outputs);
        }
    }
    struct model_op test = {"_IsCaseBelow", op.name, op.inputs, create_values(1)};
    PUSH(get_scratch_arena(), test.attributes,
         make_ints_attribute("limit", &(int64_t){bounds[1]}, 1));
    PUSH(get_scratch_arena(), block->ops, test);
    add_branch(block, (struct model_op){op.type, op.name, test.outputs, copy_values(op.outputs)},
               halves);
}

/// Returns `values` preceded by NULL: a loop with a test block has no condition operand.
static model_values prepend_null_condition(model_values values) {
    model_values extended = {0};
    for (int i = -1; i < values.count; i++)
        PUSH(get_scratch_arena(), extended, i < 0 ? NULL : values.items[i]);
    return extended;
}

/// TensorFlow carries even the weights through a loop, so this marks the loop-invariant values.
static void add_loop(struct model_block *block, struct model_op op, struct model_block test,
                     struct model_block body) {
    REQUIRE(test.yields.count == 1 && test.yields.items[0],
            "the loop %s does not have exactly one condition", quote_name(op.name));
    REQUIRE(body.yields.count == op.inputs.count && op.outputs.count == op.inputs.count,
            "the loop %s has %d initial values, but %d next values and %d results",
            quote_name(op.name), op.inputs.count, body.yields.count, op.outputs.count);
    op.kind = OP_LOOP;
    op.is_live = has_assertions((struct model_block[]){test, body}, 2);
    op.phi_types = NEW_ARRAY(get_scratch_arena(), struct phi_type, op.outputs.count);
    for (int i = 0; i < op.outputs.count; i++)
        op.phi_types[i].is_invariant = body.yields.items[i] == body.arguments.items[i];
    op.inputs = prepend_null_condition(op.inputs);
    body.yields = prepend_null_condition(body.yields);
    PUSH(get_scratch_arena(), op.blocks, body);
    PUSH(get_scratch_arena(), op.blocks, test);
    PUSH(get_scratch_arena(), block->ops, op);
}

// ---- Branches and loops that freezing has lowered to dataflow nodes

/// The results of a loop's Merge: the carried value in the test, then results 0 and 1 of its
/// Switch.
enum { IN_TEST, AFTER_LOOP, IN_BODY, MERGE_RESULT_COUNT };

static void set_region_condition(struct tf_node *node, struct region *region,
                                 struct model_value *condition) {
    if (region->condition && region->condition != condition)
        UNSUPPORTED("the node %s gives a branch or a loop a second condition",
                    quote_name(node->def->name));
    region->condition = condition;
}

static model_values repeat_value(struct model_value *value, int count) {
    model_values values = {0};
    while (values.count < count)
        PUSH(get_scratch_arena(), values, value);
    return values;
}

static model_values read_control_flow_node(struct tf_node *node, model_values inputs) {
    if (node->back_edge_source)
        return create_values(MERGE_RESULT_COUNT);
    if (node->role == ROLE_MERGE && node->boundary_region)
        return node->results; // Its region has set them.
    if (node->role == ROLE_LOOP_CONDITION)
        set_region_condition(node, node->location.region, inputs.items[0]);
    if (node->role == ROLE_FORWARD)
        return repeat_value(inputs.items[0], node->live_result + 1);
    if (node->role != ROLE_SWITCH)
        return inputs;
    if (node->boundary_region->is_loop)
        return (model_values){node->inputs.items[0].source->results.items + AFTER_LOOP, 2};
    struct model_value *predicate = inputs.items[1];
    if (predicate->missing_rank) // It must be a scalar.
        predicate->missing_rank = RANK_UNKNOWN_OR_ZERO;
    FOR_EACH (region, node->switched_regions)
        set_region_condition(node, region_find_root(*region), predicate);
    return repeat_value(inputs.items[0], node->result_count); // Each side gets the value itself.
}

static void read_region(const struct scope *scope, struct region *region) {
    struct arena *arena = get_scratch_arena();
    if (region->merged_into ||
        (!region->merges.count && !has_assertions(region->sides, region->side_count)))
        return;
    const char *name = region->merges.count ? region->merges.items[0]->def->name : region->name;
    struct model_op op = {region->is_loop ? "While" : "If",
                          scratch_format("%s%s", scope->prefix, name)};
    struct model_block *sides = get_sides(region);
    FOR_EACH (entry, region->merges) {
        struct tf_node *merge = *entry;
        if (region->is_loop) {
            PUSH(arena, op.inputs, get_edge_value(merge->inputs.items[0]));
            PUSH(arena, sides[0].arguments, merge->results.items[IN_TEST]);
            PUSH(arena, sides[1].arguments, merge->results.items[IN_BODY]);
            PUSH(arena, sides[1].yields, get_edge_value((struct edge){merge->back_edge_source}));
        } else {
            merge->results = create_values(1);
            for (int side = 0; side < region->side_count; side++)
                PUSH(arena, sides[side].yields, get_edge_value(merge->inputs.items[side]));
        }
        PUSH(arena, op.outputs, merge->results.items[region->is_loop ? AFTER_LOOP : 0]);
    }
    if (region->is_loop) {
        PUSH(arena, sides[0].yields, region->condition);
        add_loop(get_block(scope, region->parent), op, sides[0], sides[1]);
    } else {
        PUSH(arena, op.inputs, region->condition);
        if (tf_node_has_type(region->switch_node, "_SwitchN"))
            add_cases(get_block(scope, region->parent), op, sides, 0, region->side_count);
        else
            add_branch(get_block(scope, region->parent), op, sides);
    }
}

// ---- Functions

static const char *find_output_source(const Tf__Function *function, const char *output) {
    for (size_t i = 0; i < function->n_returns; i++)
        if (strcmp(function->returns[i]->output, output) == 0)
            return function->returns[i]->source;
    fail(KILN_INVALID, "the function %s does not define its output %s",
         quote_name(function->signature->name), quote_name(output));
}

/// Marks a function's results, and the nodes that it runs for their effects, as reachable.
static void mark_returns(const struct body *body, const Tf__Function *function,
                         const struct edge *returns) {
    for (size_t i = 0; i < function->signature->n_outputs; i++)
        returns[i].source->is_reachable = true;
    for (size_t i = 0; i < function->n_control_returns; i++) {
        struct tf_node *node =
            table_find_name(&body->nodes_by_name, function->control_returns[i]->source);
        REQUIRE(node, "the function %s has the control output %s, which is not one of its nodes",
                quote_name(function->signature->name),
                quote_name(function->control_returns[i]->source));
        node->is_reachable = true;
    }
}

/// Inlines the function `name` into `block`, and returns its results.
static model_values inline_call(struct reader *reader, const char *name,
                                const struct model_op *call, bool is_reachable,
                                model_values arguments, struct model_block *block) {
    const Tf__Function *function = table_find_name(&reader->functions, name);
    REQUIRE(function, "the node %s calls %s, which is not in the file", quote_name(call->name),
            quote_name(name));
    const Tf__Signature *signature = function->signature;
    REQUIRE(signature->n_inputs == (size_t)arguments.count,
            "the node %s passes %d arguments to a function that takes %zu", quote_name(call->name),
            arguments.count, signature->n_inputs);
    struct scope scope = {
        reader, body_create(function->nodes, function->n_nodes, signature, &reader->functions),
        block, scratch_format("%s/", call->name)};
    for (int i = 0; i < arguments.count; i++)
        scope.body.nodes[i].results = (model_values){&arguments.items[i], 1};
    struct edge *returns = NEW_ARRAY(get_scratch_arena(), struct edge, signature->n_outputs);
    for (size_t i = 0; i < signature->n_outputs; i++)
        returns[i] =
            body_find_edge(&scope.body, find_output_source(function, signature->outputs[i]->name));
    if (is_reachable)
        mark_returns(&scope.body, function, returns);
    read_body(&scope, body_find_regions_and_sort(&scope.body));
    if (reader->search && block == reader->root_block)
        FOR_EACH (chosen, reader->search->names)
            body_find_named_value(&scope.body, scope.prefix, *chosen, reader->search->named_values);
    model_values results = {0};
    for (size_t i = 0; i < signature->n_outputs; i++)
        PUSH(get_scratch_arena(), results, get_edge_value(returns[i]));
    return results;
}

static const char *get_function_name(const struct tf_node *node, const char *attribute) {
    const Tf__Named *function = tf_node_get_attribute(node->def, attribute)->function;
    return function ? function->name : "";
}

static model_values read_if(const struct scope *scope, const struct tf_node *node,
                            struct model_op op) {
    REQUIRE(op.inputs.count > 0, "the If %s has no condition", quote_name(op.name));
    model_values arguments = {op.inputs.items + 1, op.inputs.count - 1};
    struct model_block sides[2] = {0};
    for (int side = 0; side < 2; side++)
        sides[side].yields = inline_call(
            scope->reader, get_function_name(node, side ? "then_branch" : "else_branch"), &op,
            node->is_reachable, arguments, &sides[side]);
    op.inputs.items[0] =
        add_predicate(get_block(scope, node->location), op.name, op.inputs.items[0]);
    op.inputs.count = 1;
    op.outputs = create_values(sides[0].yields.count);
    add_branch(get_block(scope, node->location), op, sides);
    return op.outputs;
}

static model_values read_case(const struct scope *scope, const struct tf_node *node,
                              struct model_op op) {
    const Tf__List *branches = tf_node_get_attribute(node->def, "branches")->list;
    int count = branches ? (int)branches->n_functions : 0;
    REQUIRE(op.inputs.count > 0 && count > 0, "the Case %s has no branch_index or no branches",
            quote_name(op.name));
    model_values arguments = {op.inputs.items + 1, op.inputs.count - 1};
    struct model_block *block = get_block(scope, node->location);
    struct model_block *sides = NEW_ARRAY(get_scratch_arena(), struct model_block, count);
    for (int side = 0; side < count; side++)
        sides[side].yields =
            inline_call(scope->reader, branches->functions[side]->name, &op, node->is_reachable,
                        arguments, count > 1 ? &sides[side] : block);
    if (count == 1)
        return sides[0].yields;
    op.inputs.count = 1;
    op.outputs = create_values(sides[0].yields.count);
    add_cases(block, op, sides, 0, count);
    return op.outputs;
}

static bool is_variable_handle(const struct scope *scope, struct model_value *value) {
    return variables_dereference(scope->reader->variables, value) != value;
}

/// Returns `values`, with each variable's handle among `inputs` in place of the corresponding one.
static model_values substitute_handles(const struct scope *scope, model_values values,
                                       model_values inputs) {
    model_values substituted = {0};
    for (int i = 0; i < inputs.count; i++)
        PUSH(get_scratch_arena(), substituted,
             (is_variable_handle(scope, inputs.items[i]) ? inputs : values).items[i]);
    return substituted;
}

/// A loop's functions get a variable's handle itself. Unless the body replaces the handle, what the
/// loop carries instead is a value that nothing uses.
static void stop_carrying_handles(const struct scope *scope, model_values inputs,
                                  const struct model_block *body) {
    for (int i = 0; i < inputs.count && i < body->yields.count; i++) {
        if (is_variable_handle(scope, inputs.items[i]) &&
            body->yields.items[i] == inputs.items[i]) {
            inputs.items[i] = create_values(1).items[0];
            body->yields.items[i] = body->arguments.items[i];
        }
    }
}

static model_values read_while(const struct scope *scope, const struct tf_node *node,
                               struct model_op op) {
    struct model_block sides[2] = {0};
    for (int side = 0; side < 2; side++) {
        sides[side].arguments = create_values(op.inputs.count);
        sides[side].yields = inline_call(
            scope->reader, get_function_name(node, side ? "body" : "cond"), &op, node->is_reachable,
            substitute_handles(scope, sides[side].arguments, op.inputs), &sides[side]);
    }
    FOR_EACH (condition, sides[0].yields)
        *condition = add_predicate(&sides[0], op.name, *condition);
    op.outputs = create_values(op.inputs.count);
    model_values results = substitute_handles(scope, op.outputs, op.inputs);
    stop_carrying_handles(scope, op.inputs, &sides[1]);
    add_loop(get_block(scope, node->location), op, sides[0], sides[1]);
    return results;
}

// ---- Nodes

static model_values read_plain_op(const struct scope *scope, const struct tf_node *node,
                                  struct model_op op) {
    graph_size_add_ops(&scope->reader->inlined_size,
                       node->result_count > 1 ? node->result_count : 0);
    op.outputs = create_values(node->result_count);
    for (size_t i = 0; i < node->def->n_attributes; i++)
        PUSH(get_scratch_arena(), op.attributes, tf_convert_attribute(node->def->attributes[i]));
    op.unsupported_reason = node->unsupported_reason;
    if (tf_node_has_type(node, VARIABLE_TYPES))
        op.unsupported_reason =
            "it is a variable, whose value a GraphDef lacks: load the SavedModel instead, or "
            "freeze the graph with convert_variables_to_constants_v2";
    if (strstr(op.type, "HashTable"))
        op.unsupported_reason = "an output depends on this lookup table, but Kiln supports only a "
                                "HashTableV2 that a SavedModel fills with constant numbers";
    if (scope->reader->variables && tf_node_has_type(node, "RestoreV2"))
        variables_record_restore(scope->reader->variables, node, op.outputs);
    PUSH(get_scratch_arena(), get_block(scope, node->location)->ops, op);
    return op.outputs;
}

/// Adds the check that a node makes, as an op that is live although it has no consumer.
static void read_assertion(const struct scope *scope, const struct tf_node *node,
                           struct model_op op) {
    REQUIRE(op.inputs.count > 0, "the node %s has no input to check", quote_name(op.name));
    if (tf_node_has_type(node, "Assert"))
        PUSH(get_scratch_arena(), op.attributes,
             create_message_attribute((model_values){op.inputs.items + 1, op.inputs.count - 1}));
    op.inputs.count = 1;
    op.is_live = true;
    read_plain_op(scope, node, op);
}

static model_values make_single_value_list(struct model_value *value) {
    return (model_values){arena_copy(get_scratch_arena(), &value, sizeof(struct model_value *)), 1};
}

static model_values read_complex_op(const struct scope *scope, const struct tf_node *node,
                                    struct model_op op) {
    if (tf_node_has_type(node, "Const"))
        op.inputs =
            make_single_value_list(tf_read_constant(scope->reader->file, node->def, op.name));
    op.original_type = op.type;
    op.type = COMPLEX_OP_TYPE;
    return read_plain_op(scope, node, op);
}

/// Returns the node's results.
static model_values read_node(const struct scope *scope, struct tf_node *node) {
    struct model_op op = {node->def->type, scratch_format("%s%s", scope->prefix, node->def->name)};
    FOR_EACH (edge, node->inputs)
        if (edge->result_index != CONTROL_EDGE)
            PUSH(get_scratch_arena(), op.inputs, get_edge_value(*edge));
    if (node->role != ROLE_OP)
        return node->role == ROLE_ARGUMENT ? node->results
                                           : read_control_flow_node(node, op.inputs);
    if (node->is_reachable && tf_node_is_assertion(node))
        read_assertion(scope, node, op);
    struct variables *variables = scope->reader->variables;
    if (variables && tf_node_has_type(node, VARIABLE_TYPES))
        return make_single_value_list(
            variables_declare(variables, node, scope->reader->graph_version));
    if (op.inputs.count && tf_node_has_type(node, "ReadVariableOp"))
        return make_single_value_list(variables_dereference(variables, op.inputs.items[0]));
    if (tf_node_is_identity(node) || tf_node_is_assertion(node))
        return op.inputs;
    if (tf_node_is_complex_op(node))
        return read_complex_op(scope, node, op);
    if (tf_node_has_type(node, "Const"))
        return make_single_value_list(tf_read_constant(scope->reader->file, node->def, op.name));
    if (tf_node_has_type(node, PLACEHOLDER_TYPES) && !*scope->prefix)
        return make_single_value_list(tf_read_placeholder(node->def, scope->reader->graph_version));
    if (tf_node_has_type(node, "If|StatelessIf"))
        return read_if(scope, node, op);
    if (tf_node_has_type(node, "Case|StatelessCase"))
        return read_case(scope, node, op);
    if (tf_node_has_type(node, "While|StatelessWhile"))
        return read_while(scope, node, op);
    bool is_call = tf_node_has_type(node, "PartitionedCall|StatefulPartitionedCall");
    if (is_call || table_find_name(&scope->reader->functions, op.type))
        return inline_call(scope->reader, is_call ? get_function_name(node, "f") : op.type, &op,
                           node->is_reachable, op.inputs, get_block(scope, node->location));
    return read_plain_op(scope, node, op);
}

static void read_body(struct scope *scope, dependency_list order) {
    struct body *body = &scope->body;
    graph_size_enter_block(&scope->reader->inlined_size);
    graph_size_add_ops(&scope->reader->inlined_size, body->count);
    body_propagate_reachability(body);
    body_check_arrays(body, order);
    FOR_EACH (item, order) {
        if (*item < body->count)
            body->nodes[*item].results = read_node(scope, &body->nodes[*item]);
        else
            read_region(scope, body->regions.items[*item - body->count]);
    }
    scope->reader->inlined_size.depth--;
}

// ---- Estimating the size after inlining

static void count_attribute(struct inline_size_counter *counter, const Tf__Value *value) {
    if (value && value->function)
        count_inlined_call(counter, value->function->name);
    for (size_t i = 0; value && value->list && i < value->list->n_functions; i++)
        count_inlined_call(counter, value->list->functions[i]->name);
}

static void count_nodes(struct inline_size_counter *counter, Tf__Node **nodes, size_t count) {
    graph_size_add_ops(&counter->size, count);
    for (Tf__Node **node = nodes; count--; node++) {
        count_inlined_call(counter, (*node)->type);
        for (size_t i = 0; i < (*node)->n_attributes; i++)
            count_attribute(counter, (*node)->attributes[i]->value);
    }
}

static void count_function(struct inline_size_counter *counter, const void *message) {
    const Tf__Function *function = message;
    count_nodes(counter, function->nodes, function->n_nodes);
}

// ---- The graph

struct reader reader_create(struct blob_range file, const Tf__Graph *graph) {
    struct reader reader = {file, graph->versions ? graph->versions->producer : 0};
    for (size_t i = 0; graph->library && i < graph->library->n_functions; i++) {
        Tf__Function *function = graph->library->functions[i];
        if (function->signature)
            *table_find_or_insert_name(&reader.functions, get_scratch_arena(),
                                       function->signature->name) = function;
    }
    return reader;
}

/// Fails if `nodes` would exceed a limit once their calls are inlined.
static struct scope create_root_scope(struct reader *reader, Tf__Node **nodes, size_t count,
                                      struct model_block *block) {
    count_nodes(&(struct inline_size_counter){&reader->functions, count_function}, nodes, count);
    reader->root_block = block;
    return (struct scope){reader, body_create(nodes, count, NULL, &reader->functions), block, ""};
}

struct body read_subgraph(struct reader *reader, Tf__Node **nodes, size_t count,
                          struct model_block *block) {
    struct scope scope = create_root_scope(reader, nodes, count, block);
    for (int i = 0; i < scope.body.count; i++)
        scope.body.nodes[i].is_reachable = true;
    read_body(&scope, body_find_regions_and_sort(&scope.body));
    return scope.body;
}

bool tensorflow_recognises(struct bytes file) {
    return protobuf_starts_with(file, "\n\n"); // Tags: a node, its name.
}

void tensorflow_import(struct import *import, struct blob_range file) {
    const Tf__Graph *def = protobuf_parse(&tf__graph__descriptor, file, "a TensorFlow graph");
    struct reader reader = reader_create(file, def);
    struct model_graph graph = {0};
    struct scope scope = create_root_scope(&reader, def->nodes, def->n_nodes, &graph.root_block);
    body_cut_at_inputs(&scope.body, import->options);
    dependency_list order = body_find_regions_and_sort(&scope.body);
    body_mark_outputs(&scope.body, import->options);
    read_body(&scope, order);
    body_find_ports(&scope.body, import->options, &graph);
    mark_ragged_writes(&graph);
    convert_graph(import, &graph, tensorflow_converter_families);
}
