#include "frontend/importers/tensorflow/saved_model/object_graph.h"

#include "frontend/importers/common/protobuf.h"

#include <string.h>

/// An object's ids in the model and in the checkpoint.
struct match {
    size_t id, stored_id;
};

/// Returns the key of the edge `name` from the object `parent_id`.
static const char *format_edge_key(size_t parent_id, const char *name) {
    return scratch_format("%zu/%s", parent_id, name);
}

static struct table index_edges(const Tf__CheckpointObjectGraph *stored) {
    struct table edges = {0};
    for (size_t id = 0; id < stored->n_objects; id++) {
        for (size_t i = 0; i < stored->objects[id]->n_children; i++) {
            Tf__Child *child = stored->objects[id]->children[i];
            if (child->id < stored->n_objects)
                *table_find_or_insert_name(&edges, get_scratch_arena(),
                                           format_edge_key(id, child->name)) = child;
        }
    }
    return edges;
}

static const char *find_value_key(const Tf__CheckpointObject *object) {
    for (size_t i = 0; i < object->n_attributes; i++)
        if (strcmp(object->attributes[i]->name, "VARIABLE_VALUE") == 0)
            return object->attributes[i]->key;
    return NULL;
}

const char **find_object_keys(const Tf__ObjectGraph *objects, struct checkpoint *checkpoint) {
    struct arena *arena = get_scratch_arena();
    const Tf__CheckpointObjectGraph *stored =
        protobuf_unpack(&tf__checkpoint_object_graph__descriptor,
                        checkpoint_read_string(checkpoint, "_CHECKPOINTABLE_OBJECT_GRAPH"));
    REQUIRE(stored && stored->n_objects, "the object graph in the checkpoint of %s is corrupt",
            checkpoint->index_label);
    struct table edges = index_edges(stored);
    const char **keys = NEW_ARRAY(arena, const char *, objects->n_objects);
    bool *is_visited = NEW_ARRAY(arena, bool, objects->n_objects);
    LIST(struct match) matches = {0};
    PUSH(arena, matches, (struct match){0, 0}); // The roots. The search is breadth-first.
    for (int next = 0; next < matches.count; next++) {
        struct match match = matches.items[next];
        if (match.id >= objects->n_objects || is_visited[match.id])
            continue;
        is_visited[match.id] = true;
        keys[match.id] = find_value_key(stored->objects[match.stored_id]);
        const Tf__Object *object = objects->objects[match.id];
        for (size_t i = 0; i < object->n_children; i++) {
            const Tf__Child *child = table_find_name(
                &edges, format_edge_key(match.stored_id, object->children[i]->name));
            if (child)
                PUSH(arena, matches, (struct match){object->children[i]->id, child->id});
        }
    }
    return keys;
}
