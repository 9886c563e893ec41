#include "frontend/importers/tensorflow/saved_model/variables.h"
#include "frontend/importers/tensorflow/read.h"

#include "frontend/importers/tensorflow/saved_model/object_graph.h"
#include "frontend/importers/tensorflow/values.h"

#include <string.h>

/// The shared_name of a VarHandleOp that shares its variable with no other.
#define ANONYMOUS_NAME "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

struct restored_slice {
    const char *key, *slice_spec;
};

struct variable {
    const char *name; ///< Of its first node.
    struct model_value *value;
    struct model_value *reference;           ///< Its handle, or `value` for a VariableV2.
    struct restored_slice source;            ///< Its key is NULL if it is not restored.
    size_t object_id;                        ///< 0, which is the root object's, if it is unknown.
    const struct model_value *initial_value; ///< A constant that replaces `source`, or NULL.
    const struct model_op *writer;           ///< The first op that modifies it, or NULL.
    const char *writer_context;
};

static void *find_by_address(const struct table *table, const struct model_value *value) {
    return table_find(table, &value, sizeof(struct model_value *));
}

static void insert_by_address(struct table *table, const struct model_value *value, void *item) {
    *table_find_or_insert(table, get_scratch_arena(), &value, sizeof(struct model_value *)) = item;
}

static bool has_prefix(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

// ---- Declarations

/// Nodes with the same container and shared name are one variable.
static const char *get_resource_name(const Tf__Node *node) {
    const char *container = tf_node_get_attribute(node, "container")->text;
    const char *name = tf_node_get_attribute(node, "shared_name")->text;
    bool is_shared = name && *name && strcmp(name, ANONYMOUS_NAME) != 0;
    return scratch_format("%s\n%s", container ? container : "", is_shared ? name : node->name);
}

struct model_value *variables_declare(struct variables *variables, const struct tf_node *node,
                                      int graph_version) {
    struct arena *arena = get_scratch_arena();
    void **entry =
        table_find_or_insert_name(&variables->by_name, arena, get_resource_name(node->def));
    if (*entry)
        return ((struct variable *)*entry)->reference;
    const char *name = node->def->name;
    struct variable *variable = *entry = NEW(arena, struct variable);
    variable->name = name;
    variable->reference = variable->value = tf_read_placeholder(node->def, graph_version);
    variable->value->parameter_name = name;
    if (tf_node_has_type(node, "VarHandleOp"))
        variable->reference =
            value_create((struct model_value){"resource", .parameter_name = name});
    insert_by_address(&variables->by_reference, variable->reference, variable);
    PUSH(arena, variables->all, variable);
    return variable->reference;
}

struct model_value *variables_dereference(const struct variables *variables,
                                          struct model_value *operand) {
    const struct variable *variable =
        variables ? find_by_address(&variables->by_reference, operand) : NULL;
    return variable ? variable->value : operand;
}

// ---- Checkpoint keys

/// Returns element `index` of the constant that is input `input_index` of `node`, or NULL.
static const char *find_input_string(const struct tf_node *node, int input_index, size_t index) {
    if (input_index >= node->inputs.count)
        return NULL;
    const Tf__Tensor *tensor =
        tf_node_get_attribute(node->inputs.items[input_index].source->def, "value")->tensor;
    if (!tensor)
        return NULL;
    if (!tensor->n_strings)
        return "";
    // The last element of a short list repeats.
    ProtobufCBinaryData text =
        tensor->strings[index < tensor->n_strings ? index : tensor->n_strings - 1];
    return text.len ? scratch_format("%.*s", (int)text.len, (const char *)text.data) : "";
}

void variables_record_restore(struct variables *variables, const struct tf_node *node,
                              model_values results) {
    enum { KEYS_INPUT = 1, SLICES_INPUT };
    for (int i = 0; i < results.count; i++) {
        struct restored_slice slice = {find_input_string(node, KEYS_INPUT, i),
                                       find_input_string(node, SLICES_INPUT, i)};
        if (slice.key && slice.slice_spec)
            insert_by_address(&variables->restored_slices, results.items[i],
                              arena_copy(get_scratch_arena(), &slice, sizeof slice));
    }
}

/// Returns NULL unless `op` assigns its second input to a variable.
static struct variable *find_assigned_variable(const struct variables *variables,
                                               const struct model_op *op) {
    return find_choice_index("Assign|AssignVariableOp", op->type) >= 0 && op->inputs.count == 2
               ? find_by_address(&variables->by_reference, op->inputs.items[0])
               : NULL;
}

void variables_bind_keys(struct variables *variables, const struct model_block *restore_block) {
    FOR_EACH (op, restore_block->ops) {
        struct variable *variable = find_assigned_variable(variables, op);
        if (!variable)
            continue;
        const struct restored_slice *slice =
            find_by_address(&variables->restored_slices, op->inputs.items[1]);
        variable->source = slice ? *slice : (struct restored_slice){0};
    }
}

void variables_bind_initial_values(struct variables *variables, struct model_block *init_block) {
    int kept_count = 0;
    FOR_EACH (op, init_block->ops) {
        struct variable *variable = find_assigned_variable(variables, op);
        if (variable && !variable->initial_value &&
            (op->inputs.items[1]->data || op->inputs.items[1]->file_data.blob))
            variable->initial_value = op->inputs.items[1];
        else
            init_block->ops.items[kept_count++] = *op;
    }
    init_block->ops.count = kept_count;
}

static void bind_captures(const struct variables *variables, const struct tf_node *call,
                          const Tf__ConcreteFunction *function) {
    size_t capture_count = function->n_captured_ids;
    for (int i = call->inputs.count - 1; i >= 0 && capture_count > 0; i--) {
        struct edge edge = call->inputs.items[i];
        if (edge.result_index == CONTROL_EDGE)
            continue;
        size_t id = function->captured_ids[--capture_count];
        struct variable *variable = find_by_address(&variables->by_reference, get_edge_value(edge));
        if (variable && id < variables->objects->n_objects)
            variable->object_id = id;
    }
}

void variables_bind_objects(struct variables *variables, const struct body *body) {
    struct table functions = {0};
    for (size_t i = 0; variables->objects && i < variables->objects->n_functions; i++)
        *table_find_or_insert_name(&functions, get_scratch_arena(),
                                   variables->objects->functions[i]->name) =
            variables->objects->functions[i]->value;
    for (const struct tf_node *node = body->nodes; node < body->nodes + body->count; node++) {
        const Tf__Named *callee = tf_node_get_attribute(node->def, "f")->function;
        const Tf__ConcreteFunction *function =
            callee ? table_find_name(&functions, callee->name) : NULL;
        if (function)
            bind_captures(variables, node, function);
    }
}

void variables_bind_default_keys(struct variables *variables) {
    FOR_EACH (variable, variables->all)
        (*variable)->source = (struct restored_slice){(*variable)->name, ""};
}

// ---- Reads and writes

/// If `op` only reads the variable whose handle it takes, makes it an op that takes the value.
static bool convert_to_value_reader(struct model_op *op) {
    static const struct {
        const char *type, *replacement;
    } readers[] = {
        {"ResourceGather", "ResourceGather"},
        {"ResourceGatherNd", "GatherNd"},
        {"VariableShape", "Shape"},
        {"VarIsInitializedOp", "VarIsInitializedOp"},
        {"DisableCopyOnRead", "DisableCopyOnRead"},
    };
    for (int i = 0; i < COUNT_OF(readers); i++) {
        if (strcmp(op->type, readers[i].type) == 0) {
            op->original_type = op->type;
            op->type = readers[i].replacement;
            return true;
        }
    }
    return false;
}

/// Whether an op of `type` modifies a VariableV2 that is its input `input_index`.
static bool modifies_reference(const char *type, int input_index) {
    if (has_prefix(type, "Apply") || has_prefix(type, "SparseApply"))
        return true; // An optimizer updates several inputs.
    return input_index == 0 &&
           (has_prefix(type, "Assign") || has_prefix(type, "Scatter") ||
            find_choice_index("CountUpTo|StridedSliceAssign", type) >= 0) &&
           find_choice_index("ScatterNd|ScatterNdNonAliasingAdd", type) < 0;
}

static void record_writer(struct variable *variable, const struct model_op *op,
                          const char *context) {
    if (!variable->writer) {
        variable->writer = op;
        variable->writer_context = context;
    }
}

/// Any other use of a handle counts as a write, since its effect on the variable is unknown.
static void resolve_inputs(struct variables *variables, struct model_op *op, const char *context) {
    for (int i = 0; i < op->inputs.count; i++) {
        struct variable *variable = find_by_address(&variables->by_reference, op->inputs.items[i]);
        if (!variable)
            continue;
        bool is_handle = variable->reference != variable->value;
        if (is_handle && convert_to_value_reader(op)) {
            op->inputs.items[i] = variable->value;
        } else if (is_handle || modifies_reference(op->type, i)) {
            record_writer(variable, op, context);
            if (op->kind == OP_REGULAR)
                op->unsupported_reason = scratch_format(
                    "it modifies the variable %s, but Kiln reads variables as constants",
                    quote_name(variable->name));
        }
    }
}

void variables_resolve_uses(struct variables *variables, const struct model_block *block,
                            const char *context) {
    FOR_EACH (op, block->ops) {
        resolve_inputs(variables, op, context);
        FOR_EACH (inner, op->blocks) {
            variables_resolve_uses(variables, inner, context);
            FOR_EACH (yield, inner->yields)
                if (variables_dereference(variables, *yield) != *yield)
                    record_writer(find_by_address(&variables->by_reference, *yield), op, context);
        }
    }
}

// ---- Loading

static bool matches_declaration(const struct model_value *stored,
                                const struct model_value *declared) {
    if (!stored->is_tensor || stored->dtype != declared->dtype)
        return false;
    if (declared->missing_rank)
        return true;
    bool matches = stored->shape.count == declared->shape.count;
    for (int axis = 0; matches && axis < stored->shape.count; axis++)
        matches =
            declared->shape.at[axis] < 0 || declared->shape.at[axis] == stored->shape.at[axis];
    return matches;
}

static void set_variable_value(const struct variable *variable, struct model_value value) {
    value.parameter_name = variable->name;
    value.is_live = true;
    *variable->value = value;
}

/// The data lasts as long as `arena`.
static void load_variable(struct checkpoint *checkpoint, const struct variable *variable,
                          struct restored_slice source, struct arena *arena) {
    struct model_value stored = checkpoint_read_tensor(checkpoint, source.key, source.slice_spec);
    REQUIRE(matches_declaration(&stored, variable->value),
            "the variable %s is %s, but is %s in %s, which may be another model's",
            quote_name(variable->name), format_declared_type(variable->value),
            format_declared_type(&stored), checkpoint->index_label);
    if (stored.file_data.blob)
        blob_retain(arena, stored.file_data.blob);
    else
        stored.data = arena_copy(arena, stored.data,
                                 kiln_tensor_bytes(&(kiln_tensor){stored.dtype, stored.shape}));
    set_variable_value(variable, stored);
}

/// The consumers of a variable of any other type report that type.
static bool needs_data(const struct variable *variable) {
    const struct model_value *value = variable->value;
    return value->is_live && !variable->initial_value && (value->is_tensor || value->missing_rank);
}

static void require_key(const struct variable *variable, bool has_key) {
    if (!has_key)
        UNSUPPORTED("an output depends on the variable %s, which the model neither restores "
                    "directly from its checkpoint nor initialises to a constant",
                    quote_name(variable->name));
}

static void load_checkpoint(const struct variables *variables, const char *model_path,
                            bool verifies_tensors, struct arena *arena) {
    struct checkpoint checkpoint = {0};
    const char **object_keys = NULL;
    FOR_EACH (entry, variables->all) {
        const struct variable *variable = *entry;
        if (!needs_data(variable))
            continue;
        struct restored_slice source = variable->source;
        require_key(variable, source.key || variable->object_id);
        REQUIRE(model_path, "the SavedModel's variables are in other files: load it by its path");
        if (!checkpoint.prefix)
            checkpoint = checkpoint_open(path_replace_file_name(model_path, "variables/variables"),
                                         verifies_tensors);
        if (!source.key) {
            object_keys =
                object_keys ? object_keys : find_object_keys(variables->objects, &checkpoint);
            source = (struct restored_slice){object_keys[variable->object_id], ""};
            require_key(variable, source.key);
        }
        load_variable(&checkpoint, variable, source, arena);
    }
}

static void report_writer(struct import *import, const struct variable *variable) {
    set_last_error(KILN_UNSUPPORTED,
                   "%s modifies the variable %s, on which an output depends, but Kiln reads "
                   "variables as constants",
                   variable->writer_context, quote_name(variable->name));
    import_record_failure(import, variable->writer->type, variable->writer->name);
}

void variables_load(const struct variables *variables, struct import *import,
                    const char *model_path) {
    FOR_EACH (variable, variables->all) {
        if (!(*variable)->value->is_live)
            continue;
        if ((*variable)->writer)
            report_writer(import, *variable);
        if ((*variable)->initial_value)
            set_variable_value(*variable, *(*variable)->initial_value);
    }
    struct arena *arena = get_scratch_arena();
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        import_record_failure(import, "", "");
        return;
    }
    load_checkpoint(variables, model_path, import->mode != IMPORT_TRIAL, arena);
    error_scope_leave(&scope);
}
