// Importing one signature of a SavedModel.
#include "frontend/importers/common/liveness.h"
#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/ragged_arrays.h"
#include "frontend/importers/tensorflow/read.h"
#include "frontend/importers/tensorflow/saved_model/signature.h"
#include "frontend/importers/tensorflow/saved_model/subgraph.h"
#include "frontend/importers/tensorflow/saved_model/tables.h"
#include "frontend/importers/tensorflow/saved_model/variables.h"
#include "frontend/importers/tensorflow/tensorflow.h"
#include "frontend/importers/tensorflow/values.h"

#include <string.h>

struct saved_model {
    const Tf__MetaGraph *meta_graph;
    struct signature signature;
    const kiln_load_options *options;
    struct reader reader;
    struct subgraph empty_subgraph;
};

/// Returns the body of `subgraph`. The limits on size apply to each subgraph separately.
static struct body read_ops(const struct saved_model *model, const struct subgraph *subgraph,
                            struct value_search *search, struct model_block *block) {
    struct reader *reader = arena_copy(get_scratch_arena(), &model->reader, sizeof *reader);
    reader->search = search;
    return read_subgraph(reader, subgraph->nodes.items, subgraph->nodes.count, block);
}

static struct model_port declare_port(const struct signature_port *port) {
    const Tf__Shape *shape = port->declared.shape;
    return (struct model_port){
        port->name, tf_create_tensor_value(port->declared.type,
                                           shape ? shape : &(Tf__Shape){.unknown_rank = true})};
}

// ---- What TensorFlow runs when it loads a model

static void read_restore_op(const struct saved_model *model) {
    const Tf__Saver *saver = model->meta_graph->saver;
    if (!saver || !*saver->restore_op) {
        variables_bind_default_keys(model->reader.variables);
        return;
    }
    struct subgraph subgraph = model->empty_subgraph;
    struct model_block block = {0};
    subgraph_include(&subgraph, saver->restore_op);
    read_ops(model, &subgraph, NULL, &block);
    variables_bind_keys(model->reader.variables, &block);
}

/// TensorFlow 1 names the init op in a collection, and TensorFlow 2 in a signature.
static void include_init_op(const Tf__MetaGraph *meta_graph, struct subgraph *subgraph) {
    const Tf__EntryPoint *entry_point = find_entry_point(meta_graph, INIT_SIGNATURE);
    for (size_t i = 0; entry_point && i < entry_point->n_outputs; i++)
        if (entry_point->outputs[i]->value)
            subgraph_include(subgraph, entry_point->outputs[i]->value->tensor);
    for (size_t i = 0; i < meta_graph->n_collections; i++) {
        const Tf__NamedCollection *collection = meta_graph->collections[i];
        const Tf__NodeNames *nodes = collection->value ? collection->value->nodes : NULL;
        if (nodes && nodes->n_names &&
            find_choice_index("saved_model_main_op|legacy_init_op", collection->name) >= 0)
            subgraph_include(subgraph, nodes->names[0]);
    }
}

static void read_init_op(const struct saved_model *model, const struct model_graph *graph) {
    struct subgraph subgraph = model->empty_subgraph;
    struct model_block *block = NEW(get_scratch_arena(), struct model_block);
    include_init_op(model->meta_graph, &subgraph);
    read_ops(model, &subgraph, NULL, block);
    tables_bind_contents(&graph->root_block, block);
    variables_bind_initial_values(model->reader.variables, block);
    variables_resolve_uses(model->reader.variables, block, "the model's init op");
}

// ---- Outputs

static bool is_chosen_output(const kiln_load_options *options, const char *name) {
    for (int i = 0; i < options->output_count; i++)
        if (strcmp(options->outputs[i], name) == 0)
            return true;
    return !options->output_count;
}

static bool is_signature_output(const struct signature *signature, const char *name) {
    FOR_EACH (port, signature->outputs)
        if (strcmp(port->name, name) == 0)
            return true;
    return false;
}

/// Includes the graph's own nodes that are chosen as outputs. Adds any other name to `search`.
static void include_chosen_nodes(const struct saved_model *model, struct subgraph *subgraph,
                                 struct value_search *search) {
    for (int i = 0; i < model->options->output_count; i++) {
        const char *name = model->options->outputs[i];
        if (is_signature_output(&model->signature, name))
            continue;
        if (subgraph_find_node(subgraph, name))
            subgraph_include(subgraph, name);
        else
            PUSH(get_scratch_arena(), search->names, name);
    }
}

/// Returns the tensor in `subgraph` for each output of the signature, or NULL if it is not needed.
static const char **include_outputs(const struct saved_model *model, struct subgraph *subgraph,
                                    bool includes_all) {
    signature_ports outputs = model->signature.outputs;
    const char **tensors = NEW_ARRAY(get_scratch_arena(), const char *, outputs.count);
    for (int i = 0; i < outputs.count; i++)
        if (includes_all || is_chosen_output(model->options, outputs.items[i].name))
            tensors[i] = subgraph_include(subgraph, outputs.items[i].declared.tensor);
    return tensors;
}

static struct model_value *get_tensor_value(const struct body *body, const char *tensor) {
    return get_edge_value(body_find_edge(body, tensor));
}

/// Marks what the chosen outputs depend on, ahead of conversion, so that only that is loaded.
static void mark_live_values(const kiln_load_options *options, const struct model_graph *graph) {
    struct model_graph chosen = {graph->root_block};
    FOR_EACH (port, graph->outputs)
        if (is_chosen_output(options, port->name))
            PUSH(get_scratch_arena(), chosen.outputs, *port);
    for (int i = 0; i < options->output_count; i++) {
        struct model_port port = {options->outputs[i],
                                  table_find_name(&graph->named_values, options->outputs[i])};
        if (port.value)
            PUSH(get_scratch_arena(), chosen.outputs, port);
    }
    mark_live_ops(&chosen);
}

// ---- Inputs

/// The signature may give the shape of an input whose Placeholder does not.
static void adopt_declared_shape(struct model_value *input, const struct signature_port *port) {
    const struct model_value *declared = declare_port(port).value;
    if (input->missing_rank && declared->is_tensor && declared->shape.count) {
        bool is_live = input->is_live;
        *input = make_typed_value(kiln_dtype_name(input->dtype), declared->shape.at,
                                  declared->shape.count);
        input->is_live = is_live;
    }
}

/// The first nodes of `body` are the signature's inputs. One that no output needs is dropped if
/// Kiln cannot declare it. Any other Placeholder that an output needs keeps its node's name.
static void add_inputs(const struct signature *signature, const struct body *body,
                       struct model_graph *graph) {
    for (int i = 0; i < body->count; i++) {
        const struct tf_node *node = &body->nodes[i];
        if (!tf_node_has_type(node, PLACEHOLDER_TYPES) || node->role == ROLE_DEAD)
            continue;
        bool is_listed = i < signature->inputs.count;
        struct model_port port = {is_listed ? signature->inputs.items[i].name : node->def->name,
                                  node->results.items[0]};
        if (is_listed)
            adopt_declared_shape(port.value, &signature->inputs.items[i]);
        if (port.value->is_live || (is_listed && port.value->is_tensor))
            PUSH(get_scratch_arena(), graph->inputs, port);
    }
}

// ---- The signature

static void read_signature(const struct saved_model *model, struct model_graph *graph) {
    const struct signature *signature = &model->signature;
    struct subgraph subgraph = model->empty_subgraph;
    FOR_EACH (port, signature->inputs)
        subgraph_add_feed(&subgraph, &port->declared);
    struct value_search search = {.named_values = &graph->named_values};
    include_chosen_nodes(model, &subgraph, &search);
    const char **tensors = include_outputs(model, &subgraph, search.names.count > 0);
    struct body body = read_ops(model, &subgraph, &search, &graph->root_block);
    for (int i = 0; i < model->options->output_count; i++)
        if (!is_signature_output(signature, model->options->outputs[i]))
            body_find_named_value(&body, "", model->options->outputs[i], &graph->named_values);
    for (int i = 0; i < signature->outputs.count; i++)
        if (tensors[i])
            graph->outputs.items[i].value = get_tensor_value(&body, tensors[i]);
    variables_bind_objects(model->reader.variables, &body);
    variables_resolve_uses(model->reader.variables, &graph->root_block, "the signature");
    mark_live_values(model->options, graph);
    add_inputs(signature, &body, graph);
}

bool saved_model_recognises(struct bytes file) {
    // Schema version 1 and a meta graph, or only a meta graph, which starts with its tags.
    return bytes_match_at(file, 0, "\x08\x01\x12") || protobuf_starts_with(file, "\x12\n");
}

void saved_model_import(struct import *import, struct blob_range file, const char *path) {
    const Tf__MetaGraph *meta_graph = select_meta_graph(
        protobuf_parse(&tf__saved_model__descriptor, file, "a TensorFlow SavedModel"));
    struct saved_model model = {
        meta_graph, select_signature(meta_graph, import->options->signature), import->options,
        reader_create(file, meta_graph->graph), subgraph_create(meta_graph->graph)};
    struct variables variables = {.objects = meta_graph->objects};
    model.reader.variables = &variables;
    struct model_graph graph = {0};
    FOR_EACH (port, model.signature.outputs)
        PUSH(get_scratch_arena(), graph.outputs, declare_port(port));
    if (import->mode == IMPORT_INFO) {
        FOR_EACH (port, model.signature.inputs)
            PUSH(get_scratch_arena(), graph.inputs, declare_port(port));
    } else {
        REQUIRE(graph.outputs.count || import->options->output_count,
                "the signature has no output");
        read_signature(&model, &graph);
        read_restore_op(&model);
        read_init_op(&model, &graph);
        variables_load(&variables, import, path);
    }
    mark_ragged_writes(&graph);
    convert_graph(import, &graph, tensorflow_converter_families);
}
