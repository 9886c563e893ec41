#include "frontend/importers/tensorflow/saved_model/signature.h"

#include <stdlib.h>
#include <string.h>

// ---- Meta graphs

/// Tags such as gpu and tpu accompany serve. TensorFlow Hub's modules have no tag for inference.
enum tag_priority { OTHER_TAGS, NO_TAGS, SERVE_AND_OTHERS, ONLY_SERVE };

static enum tag_priority get_tag_priority(const Tf__MetaInfo *info) {
    if (!info || !info->n_tags)
        return NO_TAGS;
    for (size_t i = 0; i < info->n_tags; i++)
        if (strcmp(info->tags[i], "serve") == 0)
            return info->n_tags == 1 ? ONLY_SERVE : SERVE_AND_OTHERS;
    return OTHER_TAGS;
}

static const char *list_tag_sets(const Tf__SavedModel *model) {
    struct text text = text_create(get_scratch_arena());
    for (size_t i = 0; i < model->n_meta_graphs; i++) {
        const Tf__MetaInfo *info = model->meta_graphs[i]->info;
        text_append(&text, "%s{", i ? ", " : "");
        for (size_t tag = 0; info && tag < info->n_tags; tag++)
            text_append(&text, "%s%s", tag ? ", " : "", quote_name(info->tags[tag]));
        text_append(&text, "}");
    }
    return text.chars;
}

const Tf__MetaGraph *select_meta_graph(const Tf__SavedModel *model) {
    REQUIRE(model->n_meta_graphs, "the SavedModel has no meta graph");
    const Tf__MetaGraph *best = model->meta_graphs[0];
    enum tag_priority highest = get_tag_priority(best->info);
    bool is_tied = false;
    for (size_t i = 1; i < model->n_meta_graphs; i++) {
        enum tag_priority priority = get_tag_priority(model->meta_graphs[i]->info);
        is_tied = priority == highest || (is_tied && priority < highest);
        if (priority > highest) {
            best = model->meta_graphs[i];
            highest = priority;
        }
    }
    REQUIRE(!is_tied,
            "the SavedModel's meta graphs have the tags %s, but exactly one must have the tag "
            "\"serve\" alone",
            list_tag_sets(model));
    REQUIRE(best->graph, "the SavedModel's meta graph has no graph");
    return best;
}

// ---- Ports

static void add_port(signature_ports *ports, const char *name, Tf__DensePort declared) {
    enum { REFERENCE_TYPE_OFFSET = 100 }; // A TensorFlow 1 variable's type is a reference.
    declared.type %= REFERENCE_TYPE_OFFSET;
    PUSH(get_scratch_arena(), *ports, (struct signature_port){name, declared});
}

static Tf__Shape *create_dynamic_shape(size_t rank) {
    Tf__Shape *shape = NEW(get_scratch_arena(), Tf__Shape);
    Tf__Axis *axis = NEW(get_scratch_arena(), Tf__Axis);
    axis->size = -1;
    shape->axes = NEW_ARRAY(get_scratch_arena(), Tf__Axis *, rank);
    while (shape->n_axes < rank)
        shape->axes[shape->n_axes++] = axis;
    return shape;
}

static void add_sparse_ports(signature_ports *ports, const char *name, const Tf__Port *port) {
    enum { TYPE_I64 = 9 };
    const Tf__SparsePort *sparse = port->sparse;
    Tf__Shape *matrix = create_dynamic_shape(2), *vector = create_dynamic_shape(1);
    add_port(ports, scratch_format("%s.indices", name),
             (Tf__DensePort){.tensor = sparse->indices, .type = TYPE_I64, .shape = matrix});
    add_port(ports, scratch_format("%s.values", name),
             (Tf__DensePort){.tensor = sparse->values, .type = port->type, .shape = vector});
    add_port(ports, scratch_format("%s.dense_shape", name),
             (Tf__DensePort){.tensor = sparse->dense_shape, .type = TYPE_I64, .shape = vector});
}

static void add_composite_ports(signature_ports *ports, const char *name,
                                const Tf__CompositePort *composite) {
    enum { SPARSE_TENSOR_SPEC = 1 };
    static const char *const sparse_names[] = {"indices", "values", "dense_shape"};
    bool is_sparse = composite->spec && composite->spec->kind == SPARSE_TENSOR_SPEC &&
                     composite->n_components == COUNT_OF(sparse_names);
    for (size_t i = 0; i < composite->n_components; i++)
        add_port(ports,
                 is_sparse ? scratch_format("%s.%s", name, sparse_names[i])
                           : scratch_format("%s.%zu", name, i),
                 *composite->components[i]);
}

static int compare_port_names(const void *left, const void *right) {
    return strverscmp((*(Tf__NamedPort *const *)left)->name,
                      (*(Tf__NamedPort *const *)right)->name);
}

/// Sorts `entries`, because a protobuf map has no order.
static signature_ports read_ports(Tf__NamedPort **entries, size_t count) {
    signature_ports ports = {0};
    if (count)
        qsort(entries, count, sizeof(Tf__NamedPort *), compare_port_names);
    for (size_t i = 0; i < count; i++) {
        const char *name = entries[i]->name;
        const Tf__Port *port = entries[i]->value;
        REQUIRE(port, "the signature has no tensor for %s", quote_name(name));
        if (port->sparse)
            add_sparse_ports(&ports, name, port);
        else if (port->composite)
            add_composite_ports(&ports, name, port->composite);
        else
            add_port(
                &ports, name,
                (Tf__DensePort){.tensor = port->tensor, .type = port->type, .shape = port->shape});
    }
    return ports;
}

// ---- Signatures

const Tf__EntryPoint *find_entry_point(const Tf__MetaGraph *meta_graph, const char *name) {
    for (size_t i = 0; i < meta_graph->n_entry_points; i++)
        if (strcmp(meta_graph->entry_points[i]->name, name) == 0)
            return meta_graph->entry_points[i]->value;
    return NULL;
}

static int compare_names(const void *left, const void *right) {
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

static const char *join_sorted_names(const char **names, int count) {
    qsort(names, count, sizeof *names, compare_names);
    struct text text = text_create(get_scratch_arena());
    for (int i = 0; i < count; i++)
        text_append(&text, "%s%s", i ? ", " : "", quote_name(names[i]));
    return text.chars;
}

struct signature select_signature(const Tf__MetaGraph *meta_graph, const char *name) {
    LIST(const char *) names = {0};
    for (size_t i = 0; i < meta_graph->n_entry_points; i++)
        if (find_choice_index(INIT_SIGNATURE "|__saved_model_train_op",
                              meta_graph->entry_points[i]->name) < 0)
            PUSH(get_scratch_arena(), names, meta_graph->entry_points[i]->name);
    REQUIRE(names.count, "the SavedModel has no signature: save it again with "
                         "tf.saved_model.save(model, directory, signatures=function)");
    const char *default_name = names.count == 1 ? names.items[0] : "serving_default";
    const Tf__EntryPoint *found = find_entry_point(meta_graph, name ? name : default_name);
    REQUIRE(found,
            "the SavedModel has no signature %s: set the option signature, or --signature, to one "
            "of %s",
            quote_name(name ? name : default_name), join_sorted_names(names.items, names.count));
    return (struct signature){read_ports(found->inputs, found->n_inputs),
                              read_ports(found->outputs, found->n_outputs)};
}
