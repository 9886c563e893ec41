#include "driver/output_ranks.h"

#include <inttypes.h>
#include <string.h>

/// Returns the rank operand of the set_output_rank that gives output `index`, or NULL.
static struct node *find_rank_node(const kiln_program *program, int index) {
    const struct value *value = program_find_value(program, program->outputs.items[index].value);
    const kiln_instruction *definition = program_get_instruction(program, value->instruction_index);
    if (!definition || strcmp(definition->op, "set_output_rank") != 0)
        return NULL;
    return program_find_value(program, definition->operands[1])->node;
}

const struct graph *append_rank_outputs(const kiln_program *program) {
    struct arena *arena = get_scratch_arena();
    struct graph *graph = arena_copy(arena, program->graph, sizeof *graph);
    graph->outputs = (node_list){0};
    FOR_EACH (output, program->graph->outputs)
        PUSH(arena, graph->outputs, *output);
    for (int i = 0; i < program->outputs.count; i++)
        if (find_rank_node(program, i))
            PUSH(arena, graph->outputs, find_rank_node(program, i));
    return graph;
}

void declare_rank_outputs(const kiln_program *program, struct signature *signature) {
    for (int i = 0; i < program->outputs.count; i++)
        if (find_rank_node(program, i))
            signature_add_rank(signature, signature->input_count + i);
}

kiln_tensor get_ranked_output(const struct context *context, int io_index) {
    kiln_tensor tensor = context_get_output(context, io_index);
    int rank_index = context->signature->ios.items[io_index].rank_index;
    if (!rank_index)
        return tensor;
    const int64_t *rank = context_get_output(context, rank_index).data;
    REQUIRE(context->has_results && rank,
            "the rank of %s depends on data: call kiln_get_output after a run",
            signature_format_label(context->signature, io_index));
    kiln_dims padded = tensor.shape;
    bool is_valid = *rank >= 0 && *rank <= padded.count;
    for (int axis = 0; is_valid && axis < padded.count - *rank; axis++)
        is_valid = padded.at[axis] == 1;
    REQUIRE(is_valid, "%s has shape %s, whose leading axes of size 1 do not allow rank %" PRId64,
            signature_format_label(context->signature, io_index),
            dims_format(padded.at, padded.count), *rank);
    tensor.shape = (kiln_dims){(int)*rank};
    memcpy(tensor.shape.at, padded.at + padded.count - *rank, *rank * sizeof *padded.at);
    return tensor;
}
