// Allocates, limits and frees a context's memory.
#include "base/error.h"
#include "runtime/context.h"

#include <inttypes.h>

int64_t context_get_bytes(const struct context *context) {
    int64_t bytes = dim_add(context->layout.total_bytes,
                            dim_mul(context->scratch_bytes, context->max_thread_count));
    for (int i = 0; i < plan_get_io_count(context->plan); i++) {
        const struct io_binding *binding = &context->io_bindings[i];
        if (!binding->is_bound)
            bytes = dim_add(bytes, context->layout.sizes[i]);
        else if (binding->is_staged || (binding->is_copied && context->state == ARGUMENTS_BOUND))
            bytes = dim_add(bytes, context_get_io_bytes(context, i));
    }
    return dim_add(bytes, context->pool.total_bytes);
}

void context_require_memory(const struct context *context, int64_t extra_bytes) {
    int64_t required_bytes = dim_add(context_get_bytes(context), extra_bytes);
    if (required_bytes > context->memory_limit)
        fail(KILN_NO_MEMORY, "the run needs %" PRId64 " bytes, but the context's limit is %" PRId64,
             required_bytes, context->memory_limit);
}

void context_reserve_scratch(struct context *context) {
    context_require_memory(context, 0);
    growable_buffer_reserve(&context->scratch, context->scratch_bytes * context->max_thread_count);
    for (int i = 0; i < context->max_thread_count; i++)
        context->launcher.partitions[i].scratch =
            context->scratch.data + i * context->scratch_bytes;
}

void context_reserve(struct context *context) {
    const struct plan *plan = context->plan;
    if (context_get_bytes(context) > context->memory_limit)
        pool_free_all(&context->pool);
    context_reserve_scratch(context);
    growable_buffer_reserve(&context->workspace, context->layout.total_bytes);
    for (int i = plan->graph->inputs.count; i < plan_get_io_count(plan); i++) {
        struct io_binding *binding = &context->io_bindings[i];
        if (binding->is_bound && !binding->is_staged)
            continue;
        if (binding->owned_buffer.capacity < (size_t)context->layout.sizes[i] &&
            !binding->previous_buffer.data) {
            binding->previous_buffer = binding->owned_buffer;
            binding->owned_buffer = (struct growable_buffer){0};
        }
        growable_buffer_reserve(&binding->owned_buffer, context->layout.sizes[i]);
    }
}

void *context_get_buffer_data(const struct context *context, int buffer) {
    switch (context->plan->buffers.items[buffer].kind) {
    case BUFFER_WEIGHT: return context->instance->weights->data[buffer];
    case BUFFER_TEMPORARY: return context->workspace.data + context->layout.offsets[buffer];
    case BUFFER_POOLED: return context->pool.allocations[buffer].data;
    case BUFFER_IN_OUTPUT: buffer = context->plan->buffers.items[buffer].output; break;
    default: break;
    }
    const struct io_binding *binding = &context->io_bindings[buffer];
    bool is_owned = !binding->is_bound || binding->is_copied || binding->is_staged;
    return is_owned ? binding->owned_buffer.data : binding->data;
}

void context_set_limit(struct context *context, size_t bytes) {
    context->memory_limit = bytes && bytes < INT64_MAX ? (int64_t)bytes : INT64_MAX;
    if (context->state >= MEMORY_RESERVED && context_get_bytes(context) > context->memory_limit)
        context->state = UNPREPARED;
}

void context_trim(struct context *context) {
    for (int i = 0; i < context->signature->ios.count; i++) {
        growable_buffer_free(&context->io_bindings[i].owned_buffer);
        growable_buffer_free(&context->io_bindings[i].previous_buffer);
    }
    growable_buffer_free(&context->workspace);
    growable_buffer_free(&context->scratch);
    pool_free_all(&context->pool);
    context->has_results = false;
    context->state = UNPREPARED;
}
