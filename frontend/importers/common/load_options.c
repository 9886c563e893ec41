#include "frontend/importers/common/load_options.h"

#include "frontend/importers/common/liveness.h"

#include <inttypes.h>
#include <string.h>

static const char *list_port_names(const struct model_port *ports, int count) {
    enum { MAX_LISTED = 20 };
    struct text text = text_create(get_scratch_arena());
    for (int i = 0; i < count && i < MAX_LISTED; i++)
        text_append(&text, "%s%s", i ? ", " : "", quote_name(ports[i].name));
    text_append(&text, "%s", count > MAX_LISTED ? ", ..." : "");
    return text.chars;
}

static struct model_value *find_port(const struct model_port *ports, int count, const char *name) {
    for (int i = 0; i < count; i++)
        if (strcmp(ports[i].name, name) == 0)
            return ports[i].value;
    return NULL;
}

// ---- Outputs

static void choose_outputs(const kiln_load_options *options, struct model_graph *graph) {
    struct model_graph declared = *graph;
    graph->outputs.items = NULL;
    graph->outputs.count = graph->outputs.capacity = 0;
    for (int i = 0; i < options->output_count; i++) {
        const char *name = options->outputs[i];
        struct model_value *value = find_port(declared.outputs.items, declared.outputs.count, name);
        value = value ? value : table_find_name(&graph->named_values, name);
        REQUIRE(value, "the model has no value %s; its own outputs are %s", quote_name(name),
                list_port_names(declared.outputs.items, declared.outputs.count));
        PUSH(get_scratch_arena(), graph->outputs, (struct model_port){name, value});
    }
}

/// ONNX lets a graph list one output several times.
static void drop_repeated_outputs(struct model_graph *graph) {
    struct table values = {0};
    int kept_count = 0;
    FOR_EACH (port, graph->outputs) {
        void **value = table_find_or_insert_name(&values, get_scratch_arena(), port->name);
        if (*value != port->value)
            graph->outputs.items[kept_count++] = *port;
        *value = port->value;
    }
    graph->outputs.count = kept_count;
}

static void drop_unused_inputs(struct model_graph *graph) {
    int kept_count = 0;
    FOR_EACH (port, graph->inputs)
        if (port->value->is_live)
            graph->inputs.items[kept_count++] = *port;
    graph->inputs.count = kept_count;
}

// ---- Inputs

const kiln_dims *find_given_shape(const struct import *import, const struct model_graph *graph,
                                  const char *name) {
    const kiln_load_options *options = import->options;
    for (int i = 0; i < options->input_shape_count; i++) {
        const char *given = options->input_shapes[i].name;
        if (!given && graph->inputs.count == 1)
            given = graph->inputs.items[0].name;
        if (given && strcmp(given, name) == 0)
            return &options->input_shapes[i].shape;
    }
    return NULL;
}

static void add_optional_inputs(const struct import *import, struct model_graph *graph) {
    FOR_EACH (input, graph->optional_inputs) {
        if (!find_given_shape(import, graph, input->port.name))
            continue;
        *input->port.value = input->declared;
        PUSH(get_scratch_arena(), graph->inputs, input->port);
    }
}

static void check_given_shape(const kiln_input_shape *given, const struct model_graph *graph,
                              bool is_example) {
    const struct model_port *inputs = graph->inputs.items;
    int count = graph->inputs.count;
    // Binding an input reports a wrong name of an example.
    REQUIRE(is_example ||
                (given->name ? find_port(inputs, count, given->name) != NULL : count == 1),
            "input_shapes names %s, but the model's inputs are %s",
            given->name ? quote_name(given->name) : "no input", list_port_names(inputs, count));
    const char *label = given->name ? quote_name(given->name) : "the input";
    REQUIRE(given->shape.count >= 0 && given->shape.count <= KILN_MAX_RANK,
            "the shape of %s has rank %d, which is out of range [0, %d]", label, given->shape.count,
            KILN_MAX_RANK);
    for (int axis = 0; axis < given->shape.count; axis++)
        REQUIRE(given->shape.at[axis] >= KILN_UNKNOWN && dim_is_constant(given->shape.at[axis]),
                "the shape of %s has size %" PRId64 " on axis %d: a dynamic size is -1", label,
                given->shape.at[axis], axis);
}

static void set_shape(struct model_value *value, kiln_dims shape) {
    value->type_name = kiln_dtype_name(value->dtype);
    value->is_tensor = true;
    value->shape = shape;
    value->symbol_names = NULL;
}

static void set_rank(struct model_value *value, int rank) {
    kiln_dims shape = {rank};
    for (int axis = 0; axis < rank; axis++)
        shape.at[axis] = KILN_UNKNOWN;
    set_shape(value, shape);
}

static void shape_input(struct import *import, const struct model_graph *graph,
                        const struct model_port *port) {
    struct model_value *value = port->value;
    const kiln_dims *given = find_given_shape(import, graph, port->name);
    if (given && !import->options->shapes_are_examples &&
        (value->is_tensor || value->missing_rank)) {
        set_shape(value, *given);
        value->missing_rank = RANK_NOT_NEEDED;
    } else if (given && value->missing_rank) {
        set_rank(value, given->count);
    } else if (value->missing_rank) {
        if (import->inferred_ranks)
            set_rank(value, import->inferred_ranks[import->unranked_inputs.count]);
        PUSH(import->arena, import->unranked_inputs,
             (struct unranked_input){arena_copy_string(import->arena, port->name),
                                     value->missing_rank == RANK_UNKNOWN_OR_ZERO});
    }
}

void apply_load_options(struct import *import, struct model_graph *graph) {
    const kiln_load_options *options = import->options;
    add_optional_inputs(import, graph);
    for (int i = 0; i < options->input_shape_count; i++)
        check_given_shape(&options->input_shapes[i], graph, options->shapes_are_examples);
    if (options->output_count)
        choose_outputs(options, graph);
    drop_repeated_outputs(graph);
    mark_live_ops(graph);
    if (options->output_count)
        drop_unused_inputs(graph);
    FOR_EACH (port, graph->inputs)
        shape_input(import, graph, port);
}

// ---- Declarations

static kiln_declaration describe_value(struct arena *arena, const char *name,
                                       const struct model_value *value) {
    bool has_dtype = value->is_tensor || value->missing_rank;
    kiln_declaration declaration = {arena_copy_string(arena, name),
                                    has_dtype ? kiln_dtype_name(value->dtype)
                                              : arena_copy_string(arena, value->type_name),
                                    value->is_tensor ? value->shape : (kiln_dims){KILN_UNKNOWN}};
    for (int axis = 0; value->symbol_names && axis < declaration.shape.count; axis++)
        if (value->symbol_names[axis])
            declaration.axis_names[axis] = arena_copy_string(arena, value->symbol_names[axis]);
    return declaration;
}

static const kiln_declaration *describe_ports(struct arena *arena, const struct model_port *ports,
                                              int count) {
    kiln_declaration *declarations = NEW_ARRAY(arena, kiln_declaration, count);
    for (int i = 0; i < count; i++)
        declarations[i] = describe_value(arena, ports[i].name, ports[i].value);
    return declarations;
}

void describe_graph(struct import *import, const struct model_graph *graph) {
    struct arena *arena = import->arena;
    kiln_model_info *info = &import->info;
    LIST(kiln_declaration) optional_inputs = {0};
    FOR_EACH (input, graph->optional_inputs)
        PUSH(arena, optional_inputs, describe_value(arena, input->port.name, &input->declared));
    LIST(kiln_metadata_entry) metadata = {0};
    FOR_EACH (entry, graph->metadata)
        PUSH(arena, metadata,
             (kiln_metadata_entry){arena_copy_string(arena, entry->key),
                                   arena_copy_string(arena, entry->value)});
    info->inputs = describe_ports(arena, graph->inputs.items, graph->inputs.count);
    info->input_count = graph->inputs.count;
    info->outputs = describe_ports(arena, graph->outputs.items, graph->outputs.count);
    info->output_count = graph->outputs.count;
    info->optional_inputs = optional_inputs.items;
    info->optional_input_count = optional_inputs.count;
    info->metadata = metadata.items;
    info->metadata_count = metadata.count;
}
