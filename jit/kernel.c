#include "jit/kernel.h"

#include "hlir/call.h"
#include "jit/codegen/contraction/algorithms.h"
#include "jit/codegen/loops/loop_nest.h"
#include "jit/codegen/outline.h"

#include <inttypes.h>

static struct kernel *create_builtin_kernel(const struct graph *graph,
                                            const struct fusion_group *group) {
    struct node *call = group->root;
    struct work_estimate work = call->builtin_kernel->estimate_work(call->sizes.dims);
    struct kernel *kernel = NEW(graph->arena, struct kernel);
    *kernel = (struct kernel){.group = group,
                              .builtin_function = call->builtin_kernel->run,
                              .tiling = {.element_work = dim_mul(work.task_cycles, 2), .lanes = 1}};
    kernel->scratch_bytes = dim_round_up(work.scratch_bytes, DATA_ALIGNMENT);
    // An empty result needs no tasks, whatever its number of rows.
    dim task_count = dim_mul(work.task_count, dim_min(shape_count_elements(&call->shape), 1));
    tiling_add(&kernel->tiling, TILE_FIXED, task_count, 1, 0);
    PUSH(graph->arena, kernel->arguments, (struct argument){ARGUMENT_BUFFER, .buffer = call});
    for (int i = 0; i < call->operand_count; i++)
        PUSH(graph->arena, kernel->arguments,
             (struct argument){ARGUMENT_BUFFER, .buffer = call->operands[i]});
    for (int i = 0; i < call->sizes.rank; i++)
        PUSH(graph->arena, kernel->arguments,
             (struct argument){ARGUMENT_SIZE, .size = call->sizes.dims[i]});
    PUSH(graph->arena, kernel->arguments, (struct argument){ARGUMENT_CANCELLATION});
    if (node_is_random(call))
        PUSH(graph->arena, kernel->arguments, (struct argument){ARGUMENT_RANDOM_GENERATOR});
    return kernel;
}

struct kernel *kernel_generate(const struct schedule *schedule, const struct fusion_group *group,
                               const struct contraction_descriptor *descriptor,
                               const struct target *target, struct microkernel_set *microkernels) {
    const struct graph *graph = schedule->graph;
    if (group->root->kind == NODE_CALL)
        return create_builtin_kernel(graph, group);
    struct arena *arena = arena_create_child(get_scratch_arena());
    struct kernel *kernel = NEW(graph->arena, struct kernel);
    struct ir ir = ir_create(arena, target->isa);
    struct emitter e = {.arena = arena,
                        .schedule = schedule,
                        .target = target,
                        .dims = graph->dim_pool,
                        .descriptor = descriptor,
                        .kernel = kernel,
                        .ir = &ir,
                        .vector_bytes = target->vector_bytes};
    (descriptor ? descriptor->algorithm->emit : loop_nest_emit_kernel)(&e, group);
    ir_end_to_depth(&ir, 0);

    if (kernel->checks.count)
        kernel->scratch_bytes = dim_max(kernel->scratch_bytes, sizeof(struct index_failure));
    kernel->group = group;
    outline_microkernels(&e, microkernels);
    arena_clear(arena);
    return kernel;
}

void kernel_evaluate_sizes(const struct kernel *kernel, struct bindings *bindings,
                           int64_t *arguments) {
    for (int i = 0; i < kernel->arguments.count; i++)
        if (kernel->arguments.items[i].kind == ARGUMENT_SIZE)
            arguments[i] = dim_evaluate(bindings, kernel->arguments.items[i].size);
}

void kernel_print(struct text *text, const struct kernel *kernel) {
    for (int i = 0; i < kernel->arguments.count; i++) {
        const struct argument *argument = &kernel->arguments.items[i];
        if (argument->kind == ARGUMENT_BUFFER)
            text_append(text, "#%d = n%d\n", i, argument->buffer->id);
        else if (argument->kind == ARGUMENT_LITERAL)
            text_append(text, "#%d = %#" PRIx64 "\n", i, argument->literal);
        else if (argument->kind == ARGUMENT_MICROKERNEL)
            text_append(text, "#%d = microkernel %d\n", i, argument->microkernel_index);
        else
            text_append(text, "#%d = %s\n", i,
                        argument->kind == ARGUMENT_SIZE ? dim_format(argument->size)
                                                        : "a function");
    }
    ir_print(text, kernel->code, kernel->code_length);
}
