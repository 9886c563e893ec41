#include "hlir/fingerprint.h"

#include "base/text.h"
#include "hlir/call.h"
#include "hlir/liveness.h"

#include <inttypes.h>
#include <xxhash.h>

/// Appends the fields that graph_add_node compares, other than operands and the algorithm.
static void describe_node(struct text *text, const struct node *node) {
    text_append(text, "%d %d %d %d %" PRIx64 " %s %s %s %s", node->kind, node->dtype, node->op,
                node->key_word, node->value.integer, dim_format(node->index_expression),
                shape_format(&node->shape), shape_format(&node->sizes),
                node->builtin_kernel ? node->builtin_kernel->name : "");
    const struct access *access = node->access;
    if (access)
        text_append(text, " %s %s %s %s", shape_format(&access->index[0]),
                    shape_format(&access->index[1]), shape_format(&access->reduction_vars),
                    shape_format(&access->reduction_extents));
    if (node->blob)
        text_append(text, " instruction %d", node->instruction_index);
    if (node->data)
        text_append(text, " data %" PRIx64,
                    (uint64_t)XXH3_64bits(node->data, node_count_bytes(node)));
}

static const struct fingerprint *compute_fingerprint(const struct node *node,
                                                     const struct fingerprint **fingerprints) {
    if (node->kind == NODE_INPUT || node->kind == NODE_PARAMETER || node_is_effect(node))
        return NULL;
    struct text text = text_create(get_scratch_arena());
    describe_node(&text, node);
    for (int i = 0; i < node->operand_count; i++) {
        const struct fingerprint *operand = fingerprints[node->operands[i]->id];
        if (!operand)
            return NULL;
        text_append(&text, " %" PRIx64 ":%" PRIx64, operand->high, operand->low);
    }
    XXH128_hash_t hash = XXH3_128bits(text.chars, text.length);
    return arena_copy(get_scratch_arena(), &(struct fingerprint){hash.high64, hash.low64},
                      sizeof(struct fingerprint));
}

const struct fingerprint **graph_compute_fingerprints(const struct graph *graph,
                                                      struct node *const *targets, int count) {
    const int *use_counts = graph_count_uses(graph, targets, count, get_scratch_arena());
    const struct fingerprint **fingerprints =
        NEW_ARRAY(get_scratch_arena(), const struct fingerprint *, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++)
        if (use_counts[id])
            fingerprints[id] = compute_fingerprint(graph->nodes.items[id], fingerprints);
    return fingerprints;
}
