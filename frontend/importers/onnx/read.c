// Reading an ONNX model's graph. Calls of the model's functions are inlined.
#include "frontend/importers/common/limits.h"
#include "frontend/importers/common/protobuf.h"
#include "frontend/importers/common/topological_sort.h"
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/onnx/int4.h"
#include "frontend/importers/onnx/onnx.h"
#include "frontend/importers/onnx/tensors.h"

#include <inttypes.h>
#include <string.h>

enum { BROADCASTING_OPSET = 7, MAX_OPSET = 29, CONTRIB_OPSET = 1 };
// Attribute kinds. They are needed because a file may omit a value that is zero or empty.
enum { KIND_FLOAT = 1, KIND_INTEGER, KIND_STRING };

struct reader {
    struct table functions;
    struct external_data external;
    struct graph_size size;
};

/// The versions of the standard domain, and of ONNX Runtime's `com.microsoft`.
struct opsets {
    int64_t standard, contrib;
};

/// The model's graph, or one call of a function.
struct frame {
    struct opsets opsets;
    const char *prefix; ///< Prepended to the names of its nodes.
    const Onnx__Function *function;
    const Onnx__Node *call;
    const struct frame *caller;
};

/// The names in a graph or a function. A subgraph sees those of its parent.
struct scope {
    struct reader *reader;
    const struct frame *frame;
    struct model_block *block;
    const struct scope *parent;
    struct table values, declarations;
};

static bool is_standard_domain(const char *domain) {
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

static bool is_contrib_domain(const char *domain) {
    return strcmp(domain, "com.microsoft") == 0;
}

/// A domain that `imports` omits keeps its version in `opsets`.
static struct opsets read_opsets(Onnx__Opset **imports, size_t count, struct opsets opsets) {
    while (count--) { // In reverse, so that the first import of a domain takes precedence.
        if (is_standard_domain(imports[count]->domain))
            opsets.standard = imports[count]->version;
        else if (is_contrib_domain(imports[count]->domain))
            opsets.contrib = imports[count]->version;
    }
    return opsets;
}

// ---- Names

static void define_value(struct scope *scope, const char *name, struct model_value *value) {
    void **entry = table_find_or_insert_name(&scope->values, get_scratch_arena(), name);
    REQUIRE(!*entry || !*name, "the value %s is defined twice", quote_name(name));
    *entry = value ? value : (void *)scope; // The scope's address marks an omitted value.
}

/// Returns NULL for an omitted value. Fails if `name` is undefined.
static struct model_value *look_up_value(const struct scope *scope, const char *name) {
    for (; scope && *name; scope = scope->parent) {
        void *found = table_find_name(&scope->values, name);
        if (found)
            return found == scope ? NULL : found;
    }
    REQUIRE(!*name, "the value %s is used, but nothing defines it", quote_name(name));
    return NULL;
}

static struct model_value *declare_value(struct scope *scope, const char *name,
                                         const Onnx__Declaration *declaration) {
    struct model_value *value =
        value_create(onnx_make_declared_value(declaration ? declaration->type : NULL));
    define_value(scope, name, value);
    return value;
}

static const char *get_node_name(const struct scope *scope, const Onnx__Node *node) {
    const char *local_name = *node->name || !node->n_outputs ? node->name : node->outputs[0];
    return scratch_format("%s%s", scope->frame->prefix, local_name);
}

// ---- Attributes

static const Onnx__Attribute *find_proto_attribute(Onnx__Attribute **list, size_t count,
                                                   const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(list[i]->name, name) == 0)
            return list[i];
    return NULL;
}

/// In a function, `attribute` may refer to an attribute of the call. Returns NULL if the call omits
/// that and it has no default.
static const Onnx__Attribute *resolve_attribute(const struct frame *frame,
                                                const Onnx__Attribute *attribute) {
    if (!attribute || !*attribute->reference)
        return attribute;
    REQUIRE(frame->call,
            "attribute %s refers to the function attribute %s, but is not in a function",
            quote_name(attribute->name), quote_name(attribute->reference));
    const char *name = attribute->reference;
    const Onnx__Attribute *argument =
        resolve_attribute(frame->caller, find_proto_attribute(frame->call->attributes,
                                                              frame->call->n_attributes, name));
    return argument
               ? argument
               : find_proto_attribute(frame->function->defaults, frame->function->n_defaults, name);
}

static struct model_attribute read_attribute(const struct scope *scope,
                                             const Onnx__Attribute *attribute, const char *name,
                                             const char *location) {
    if (attribute->tensor)
        return (struct model_attribute){
            name, .count = -1,
            .tensor = onnx_read_constant(&scope->reader->external, attribute->tensor, location)};
    if (attribute->text || attribute->n_texts || attribute->kind == KIND_STRING) {
        struct text text = text_create(get_scratch_arena());
        for (size_t i = 0; i < attribute->n_texts; i++)
            text_append(&text, "%s%s", i ? "," : "", attribute->texts[i]);
        return (struct model_attribute){name, attribute->text ? attribute->text : text.chars,
                                        .count = -1};
    }
    if (attribute->kind ? attribute->kind == KIND_FLOAT : attribute->has_float_value)
        return make_floats_attribute(name, &attribute->float_value, 1);
    if (attribute->kind ? attribute->kind == KIND_INTEGER : attribute->has_integer)
        return make_ints_attribute(name, &attribute->integer, 1);
    return attribute->n_floats
               ? make_floats_attribute(name, attribute->floats, attribute->n_floats)
               : make_ints_attribute(name, attribute->integers, attribute->n_integers);
}

// ---- Nodes

static void read_nodes(struct scope *scope, Onnx__Node **nodes, size_t count);
static void read_graph(struct scope *scope, const Onnx__Graph *graph);

/// A Constant node may hold its value as a tensor, a number or a list.
static struct model_value *read_constant_node(const struct scope *scope, const Onnx__Node *node) {
    const Onnx__Attribute *attribute =
        node->n_attributes == 1 ? resolve_attribute(scope->frame, node->attributes[0]) : NULL;
    REQUIRE(attribute && node->n_outputs == 1,
            "the Constant %s has %zu attributes and %zu outputs, but must have one value and one "
            "output",
            quote_name(get_node_name(scope, node)), node->n_attributes, node->n_outputs);
    const char *attribute_name = node->attributes[0]->name;
    bool is_integer = strstr(attribute_name, "_int");
    bool is_float = strstr(attribute_name, "_float");
    bool is_list = strstr(attribute_name, "_ints") || strstr(attribute_name, "_floats");
    if (attribute->tensor)
        return onnx_read_constant(&scope->reader->external, attribute->tensor,
                                  get_node_name(scope, node));
    int64_t count =
        !is_list ? 1 : (int64_t)(is_integer ? attribute->n_integers : attribute->n_floats);
    const char *type = is_integer ? "i64" : is_float ? "f32" : attribute_name;
    struct model_value *value = value_create(make_typed_value(type, &count, is_list));
    value->parameter_name = get_node_name(scope, node);
    if (is_integer)
        value_set_data(value, is_list ? attribute->integers : &attribute->integer, count,
                       sizeof(int64_t), false);
    else if (is_float)
        value_set_data(value, is_list ? attribute->floats : &attribute->float_value, count,
                       sizeof(float), false);
    return value;
}

static void read_call(struct scope *scope, const Onnx__Node *node, const Onnx__Function *function) {
    REQUIRE(node->n_inputs <= function->n_inputs && node->n_outputs <= function->n_outputs,
            "the call %s has more inputs or outputs than its function: %zu and %zu, against %zu "
            "and %zu",
            quote_name(get_node_name(scope, node)), node->n_inputs, node->n_outputs,
            function->n_inputs, function->n_outputs);
    struct frame frame = {read_opsets(function->opsets, function->n_opsets, scope->frame->opsets),
                          scratch_format("%s/", get_node_name(scope, node)), function, node,
                          scope->frame};
    struct scope inner = {scope->reader, &frame, scope->block};
    for (size_t i = 0; i < function->n_inputs; i++)
        define_value(&inner, function->inputs[i],
                     i < node->n_inputs ? look_up_value(scope, node->inputs[i]) : NULL);
    read_nodes(&inner, function->nodes, function->n_nodes);
    for (size_t i = 0; i < node->n_outputs; i++)
        if (*node->outputs[i])
            define_value(scope, node->outputs[i], look_up_value(&inner, function->outputs[i]));
}

/// Returns NULL if the subgraph is corrupt.
static const Onnx__Graph *unpack_subgraph(const Onnx__Attribute *attribute) {
    return protobuf_unpack(&onnx__graph__descriptor,
                           (struct bytes){attribute->graph.data, attribute->graph.len});
}

/// Appends the node's subgraphs to `op->blocks`, in the order that the converters expect.
static void read_blocks(const struct scope *scope, const Onnx__Node *node, struct model_op *op) {
    static const char *const names[] = {"then_branch", "else_branch", "body", "score_mod",
                                        "prob_mod"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const Onnx__Attribute *attribute = resolve_attribute(
            scope->frame, find_proto_attribute(node->attributes, node->n_attributes, names[i]));
        if (!attribute || !attribute->has_graph)
            continue;
        const Onnx__Graph *graph = unpack_subgraph(attribute);
        REQUIRE(graph, "attribute %s of %s is corrupt", names[i], quote_name(op->name));
        struct model_block block = {0};
        read_graph(&(struct scope){scope->reader, scope->frame, &block, scope}, graph);
        PUSH(get_scratch_arena(), op->blocks, block);
    }
    if (!op->blocks.count)
        return;
    op->phi_count = 2 * op->blocks.items[0].yields.count; // A batched Scan is two nested loops.
    op->phi_types = NEW_ARRAY(get_scratch_arena(), struct phi_type, op->phi_count);
}

/// Sets `is_sequence` of the results of `op`. A loop's body argument has only its declaration.
static void infer_sequence_results(const struct model_op *op) {
    bool creates = strstr(op->type, "Sequence") && !strstr("SequenceAt SequenceLength "
                                                           "ConcatFromSequence ReverseSequence",
                                                           op->type);
    bool forwards = strstr("Identity Optional OptionalGetElement", op->type);
    int offset = strcmp(op->type, "Loop") == 0; // The body's first result is the condition.
    for (int i = 0; i < op->outputs.count; i++) {
        const model_values *sources = op->blocks.count ? &op->blocks.items->yields
                                      : forwards       ? &op->inputs
                                                       : &(model_values){0};
        const struct model_value *source =
            offset + i < sources->count ? sources->items[offset + i] : NULL;
        op->outputs.items[i]->is_sequence |= creates || (source && source->is_sequence);
    }
}

static void check_branch(struct model_op *op) {
    bool is_valid = op->blocks.count == 2 && op->inputs.count == 1 && op->inputs.items[0];
    FOR_EACH (block, op->blocks)
        is_valid &= block->arguments.count == 0 && block->yields.count == op->outputs.count;
    REQUIRE(is_valid,
            "the If %s has %d operands and %d branches, but must have one condition, and two "
            "branches with no inputs and %d outputs",
            quote_name(op->name), op->inputs.count, op->blocks.count, op->outputs.count);
    op->kind = OP_BRANCH;
}

/// Returns why `node` is unsupported in `opset`, or NULL. Before opset 7, attributes specified
/// behaviour that is now implicit, and PRelu's slopes were per channel.
static const char *get_opset_rejection_reason(const Onnx__Node *node, int64_t opset) {
    bool is_version_independent = !node->n_attributes && strcmp(node->type, "Dropout") != 0 &&
                                  strcmp(node->type, "PRelu") != 0 &&
                                  strcmp(node->type, "BatchNormalization") != 0;
    if (opset <= MAX_OPSET && (opset >= BROADCASTING_OPSET || is_version_independent))
        return NULL;
    return scratch_format("the op is from opset %" PRId64
                          ", but Kiln supports %d to %d: use onnx.version_converter",
                          opset, BROADCASTING_OPSET, MAX_OPSET);
}

/// Before opset 14, a BatchNormalization with statistics outputs is in training mode, even if none
/// is used.
static bool implies_training(const Onnx__Node *node, int64_t opset) {
    enum { TRAINING_MODE_OPSET = 14 };
    bool has_statistics_outputs = false;
    for (size_t i = 1; i < node->n_outputs; i++)
        has_statistics_outputs |= *node->outputs[i] != '\0';
    return has_statistics_outputs && opset < TRAINING_MODE_OPSET &&
           strcmp(node->type, "BatchNormalization") == 0;
}

/// The input of `op` whose elements it does not read, or NULL.
static struct model_value *find_type_input(const struct model_op *op) {
    int index = strcmp(op->type, "CastLike") == 0;
    bool reads_type = index || strcmp(op->type, "Shape") == 0 || strcmp(op->type, "Size") == 0;
    return reads_type && index < op->inputs.count ? op->inputs.items[index] : NULL;
}

/// Outside the standard domain, an op's type has its domain as a prefix: "com.microsoft.Gelu".
static void read_op(struct scope *scope, const Onnx__Node *node) {
    struct arena *arena = get_scratch_arena();
    struct opsets opsets = scope->frame->opsets;
    struct model_op op = {scratch_format("%s.%s", node->domain, node->type),
                          get_node_name(scope, node)};
    if (is_standard_domain(node->domain)) {
        op.type = node->type;
        op.unsupported_reason = get_opset_rejection_reason(node, opsets.standard);
        op.opset_version = (int)opsets.standard;
    } else if (is_contrib_domain(node->domain) && opsets.contrib != CONTRIB_OPSET) {
        op.unsupported_reason = scratch_format("the op is from version %" PRId64
                                               " of com.microsoft, but Kiln supports only %d",
                                               opsets.contrib, CONTRIB_OPSET);
    }
    for (size_t i = 0; i < node->n_inputs; i++)
        PUSH(arena, op.inputs, look_up_value(scope, node->inputs[i]));
    op.type_input = find_type_input(&op);
    for (size_t i = 0; i < node->n_attributes; i++) {
        const Onnx__Attribute *attribute = resolve_attribute(scope->frame, node->attributes[i]);
        if (attribute)
            PUSH(arena, op.attributes,
                 read_attribute(scope, attribute, node->attributes[i]->name, op.name));
    }
    if (implies_training(node, opsets.standard))
        PUSH(arena, op.attributes, make_ints_attribute("training_mode", (int64_t[]){1}, 1));
    read_blocks(scope, node, &op);
    for (size_t i = 0; i < node->n_outputs; i++)
        PUSH(arena, op.outputs,
             declare_value(scope, node->outputs[i],
                           table_find_name(&scope->declarations, node->outputs[i])));
    infer_int4_results(&op);
    infer_sequence_results(&op);
    if (strcmp(op.type, "If") == 0)
        check_branch(&op);
    PUSH(arena, scope->block->ops, op);
}

static const char *make_function_key(const char *domain, const char *name, const char *overload) {
    return scratch_format("%s\n%s\n%s", domain, name, overload);
}

/// Returns NULL if `node` is not a call.
static const Onnx__Function *find_callee(const struct reader *reader, const Onnx__Node *node) {
    if (!reader->functions.count)
        return NULL;
    return table_find_name(&reader->functions,
                           make_function_key(node->domain, node->type, node->overload));
}

/// Returns the node indices in topological order. ONNX requires that order, but some model editing
/// tools do not preserve it.
static const int *sort_nodes(const struct scope *scope, Onnx__Node **nodes, int count) {
    struct arena *arena = get_scratch_arena();
    dependency_list *dependencies = NEW_ARRAY(arena, dependency_list, count);
    struct table producers = {0};
    for (int n = 0; n < count; n++)
        for (size_t i = 0; i < nodes[n]->n_outputs; i++)
            *table_find_or_insert_name(&producers, arena, nodes[n]->outputs[i]) = &dependencies[n];
    for (int n = 0; n < count; n++) {
        for (size_t i = 0; i < nodes[n]->n_inputs; i++) {
            const dependency_list *producer = table_find_name(&producers, nodes[n]->inputs[i]);
            if (producer && *nodes[n]->inputs[i])
                PUSH(arena, dependencies[n], (int)(producer - dependencies));
        }
    }
    int cycle_node = 0;
    const int *order = compute_topological_order(dependencies, count, &cycle_node);
    REQUIRE(order, "the node %s depends on its own result",
            quote_name(get_node_name(scope, nodes[cycle_node])));
    return order;
}

static void read_nodes(struct scope *scope, Onnx__Node **nodes, size_t count) {
    struct reader *reader = scope->reader;
    graph_size_enter_block(&reader->size);
    graph_size_add_ops(&reader->size, count);
    const int *order = sort_nodes(scope, nodes, (int)count);
    for (size_t i = 0; i < count; i++) {
        const Onnx__Node *node = nodes[order[i]];
        const Onnx__Function *function = find_callee(reader, node);
        if (function) {
            read_call(scope, node, function);
        } else if (is_standard_domain(node->domain) && strcmp(node->type, "Constant") == 0) {
            struct model_value *value = read_constant_node(scope, node);
            define_value(scope, node->outputs[0], value);
        } else {
            read_op(scope, node);
        }
    }
    reader->size.depth--;
}

// ---- Measuring the size after inlining

static void count_nodes(struct inline_size_counter *counter, Onnx__Node **nodes, size_t count) {
    graph_size_add_ops(&counter->size, count);
    for (Onnx__Node **node = nodes; count--; node++) {
        count_inlined_call(counter,
                           make_function_key((*node)->domain, (*node)->type, (*node)->overload));
        for (size_t i = 0; i < (*node)->n_attributes; i++) {
            const Onnx__Graph *graph =
                (*node)->attributes[i]->has_graph ? unpack_subgraph((*node)->attributes[i]) : NULL;
            if (!graph)
                continue;
            graph_size_enter_block(&counter->size);
            count_nodes(counter, graph->nodes, graph->n_nodes);
            counter->size.depth--;
        }
    }
}

static void count_function(struct inline_size_counter *counter, const void *message) {
    const Onnx__Function *function = message;
    count_nodes(counter, function->nodes, function->n_nodes);
}

// ---- Graphs

static void record_declarations(struct scope *scope, Onnx__Declaration **list, size_t count) {
    for (size_t i = 0; i < count; i++)
        *table_find_or_insert_name(&scope->declarations, get_scratch_arena(), list[i]->name) =
            list[i];
}

/// An input that has an initializer is a constant.
static void read_graph(struct scope *scope, const Onnx__Graph *graph) {
    struct arena *arena = get_scratch_arena();
    for (size_t i = 0; i < graph->n_initializers; i++) {
        const Onnx__Tensor *tensor = graph->initializers[i];
        define_value(scope, tensor->name,
                     onnx_read_constant(&scope->reader->external, tensor, tensor->name));
    }
    for (size_t i = 0; i < graph->n_sparse_initializers; i++) {
        const Onnx__Tensor *values = graph->sparse_initializers[i]->values;
        struct model_value sparse = {"sparse tensor", .parameter_name = values ? values->name : ""};
        define_value(scope, sparse.parameter_name, value_create(sparse));
    }
    for (size_t i = 0; i < graph->n_inputs; i++)
        if (!table_find_name(&scope->values, graph->inputs[i]->name))
            PUSH(arena, scope->block->arguments,
                 declare_value(scope, graph->inputs[i]->name, graph->inputs[i]));
    record_declarations(scope, graph->others, graph->n_others);
    record_declarations(scope, graph->outputs, graph->n_outputs);
    read_nodes(scope, graph->nodes, graph->n_nodes);
    for (size_t i = 0; i < graph->n_outputs; i++) {
        struct model_value *value = look_up_value(scope, graph->outputs[i]->name);
        REQUIRE(value, "the output %s has no value", quote_name(graph->outputs[i]->name));
        PUSH(arena, scope->block->yields, value);
    }
}

static void add_ports(const struct scope *scope, const Onnx__Graph *source,
                      struct model_graph *graph) {
    struct arena *arena = get_scratch_arena();
    for (size_t i = 0; i < source->n_inputs; i++) {
        struct model_port port = {source->inputs[i]->name};
        port.value = look_up_value(scope, port.name);
        if (port.value && !port.value->parameter_name)
            PUSH(arena, graph->inputs, port);
        else if (port.value)
            PUSH(arena, graph->optional_inputs,
                 (struct optional_input){port, onnx_make_declared_value(source->inputs[i]->type)});
    }
    for (size_t i = 0; i < source->n_outputs; i++)
        PUSH(arena, graph->outputs,
             (struct model_port){source->outputs[i]->name, graph->root_block.yields.items[i]});
}

/// Makes the results of the graph's nodes available as outputs, if the caller chooses any.
static void add_named_values(const struct import *import, const struct scope *scope,
                             struct model_graph *graph) {
    for (int i = 0; i < import->options->output_count; i++) {
        const char *name = import->options->outputs[i];
        if (table_find_name(&scope->values, name))
            *table_find_or_insert_name(&graph->named_values, get_scratch_arena(), name) =
                look_up_value(scope, name);
    }
}

static void read_metadata(struct import *import, const Onnx__Model *model,
                          struct model_graph *graph) {
    for (size_t i = 0; i < model->n_metadata; i++)
        PUSH(get_scratch_arena(), graph->metadata,
             (kiln_metadata_entry){model->metadata[i]->key, model->metadata[i]->value});
    kiln_model_info *info = &import->info;
    info->producer = arena_copy_string(import->arena, model->producer);
    info->domain = arena_copy_string(import->arena, model->domain);
    info->description = arena_copy_string(import->arena, model->description);
    info->graph_name = arena_copy_string(import->arena, model->graph->name);
    info->graph_description = arena_copy_string(import->arena, model->graph->description);
    info->version = model->has_version ? model->version : KILN_UNKNOWN;
}

bool onnx_matches_signature(struct bytes file) {
    return file.size > 0 && *(const char *)file.data == 0x08; // The tag of its version.
}

void onnx_import(struct import *import, struct blob_range file, const char *path,
                 const struct model_file *data) {
    struct arena *arena = get_scratch_arena();
    const Onnx__Model *model = protobuf_parse(&onnx__model__descriptor, file, "an ONNX model");
    REQUIRE(model->graph && model->graph->n_outputs,
            "the file is not an ONNX model with a graph and outputs");
    REQUIRE(model->n_opsets, "the model imports no opset, so the file is cut short or incomplete");
    struct reader reader = {.external = {arena, path, data, file}};
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__Function *f = model->functions[i];
        *table_find_or_insert_name(&reader.functions, arena,
                                   make_function_key(f->domain, f->name, f->overload)) = f;
    }
    if (model->n_functions)
        count_nodes(&(struct inline_size_counter){&reader.functions, count_function},
                    model->graph->nodes, model->graph->n_nodes);
    struct model_graph graph = {0};
    struct frame frame = {
        read_opsets(model->opsets, model->n_opsets, (struct opsets){MAX_OPSET, CONTRIB_OPSET}), ""};
    struct scope scope = {&reader, &frame, &graph.root_block};
    read_graph(&scope, model->graph);
    add_ports(&scope, model->graph, &graph);
    add_named_values(import, &scope, &graph);
    read_metadata(import, model, &graph);
    convert_graph(import, &graph, onnx_converter_families);
}
