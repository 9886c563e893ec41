#include "driver/bundled_weights.h"

#include "base/integer.h"
#include "hlir/fingerprint.h"

#include <inttypes.h>

static bool is_computed_weight(const struct buffer *buffer) {
    return buffer->kind == BUFFER_WEIGHT && buffer->node->kind != NODE_CONSTANT;
}

const char **bundle_make_weight_keys(const struct plan *plan) {
    node_list nodes = {0};
    FOR_EACH (buffer, plan->buffers)
        if (is_computed_weight(buffer))
            PUSH(get_scratch_arena(), nodes, buffer->node);
    const struct fingerprint **fingerprints =
        graph_compute_fingerprints(plan->graph, nodes.items, nodes.count);
    const char **keys = NEW_ARRAY(get_scratch_arena(), const char *, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++) {
        const struct fingerprint *fingerprint = fingerprints[plan->buffers.items[i].node->id];
        if (is_computed_weight(&plan->buffers.items[i]) && fingerprint)
            keys[i] =
                scratch_format("%016" PRIx64 "%016" PRIx64, fingerprint->high, fingerprint->low);
    }
    return keys;
}

struct blob **bundle_find_packed_weights(const struct bundle *bundle, const struct plan *plan) {
    const char **keys = bundle_make_weight_keys(plan);
    struct blob **blobs = NEW_ARRAY(get_scratch_arena(), struct blob *, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++) {
        struct blob *blob = keys[i] ? table_find_name(&bundle->packed_weights, keys[i]) : NULL;
        if (blob && blob_get_range(blob).size ==
                        (size_t)round_up(plan->buffers.items[i].bytes, DATA_ALIGNMENT))
            blobs[i] = blob;
    }
    return blobs;
}
