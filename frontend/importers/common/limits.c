#include "frontend/importers/common/limits.h"

enum { MAX_NESTING_DEPTH = 64, MAX_DUPLICATED_MEGABYTES = 256 };

void graph_size_enter_block(struct graph_size *size) {
    if (++size->depth > MAX_NESTING_DEPTH)
        UNSUPPORTED("functions, branches and loops nest more than %d deep", MAX_NESTING_DEPTH);
}

void graph_size_add_ops(struct graph_size *size, size_t count) {
    if (count > (size_t)(KILN_MAX_INSTRUCTIONS - size->op_count))
        UNSUPPORTED("the model has more than %d ops after its calls are inlined",
                    KILN_MAX_INSTRUCTIONS);
    size->op_count += (int)count;
}

// ---- Calls

struct inlined_size {
    int ops;
    size_t bytes;
};

static struct inlined_size measure_function(struct inline_size_counter *counter,
                                            const ProtobufCMessage *function) {
    struct inlined_size before = {counter->size.op_count, counter->inlined_bytes};
    size_t function_bytes = protobuf_c_message_get_packed_size(function);
    counter->inlined_bytes += function_bytes;
    counter->unique_bytes += function_bytes;
    graph_size_enter_block(&counter->size);
    counter->count_function(counter, function);
    counter->size.depth--;
    return (struct inlined_size){counter->size.op_count - before.ops,
                                 counter->inlined_bytes - before.bytes};
}

void count_inlined_call(struct inline_size_counter *counter, const char *name) {
    const ProtobufCMessage *function = table_find_name(counter->functions, name);
    const struct inlined_size *cached = table_find_name(&counter->function_sizes, name);
    if (cached) {
        graph_size_add_ops(&counter->size, cached->ops);
        counter->inlined_bytes += cached->bytes;
    } else if (function) {
        struct inlined_size inlined = measure_function(counter, function);
        *table_find_or_insert_name(&counter->function_sizes, get_scratch_arena(), name) =
            arena_copy(get_scratch_arena(), &inlined, sizeof inlined);
    }
    if (counter->inlined_bytes - counter->unique_bytes > (size_t)MAX_DUPLICATED_MEGABYTES << 20)
        UNSUPPORTED("inlining duplicates %zu bytes of functions, which is more than %d MB",
                    counter->inlined_bytes - counter->unique_bytes, MAX_DUPLICATED_MEGABYTES);
}
