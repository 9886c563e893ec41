#include "plan/instructions.h"

#include "base/text.h"

#include <stdlib.h>

const char *get_instruction_label(const struct instruction_names *instructions, int index) {
    return index == NO_INSTRUCTION ? "an input" : instructions[index].label;
}

static int compare_indices(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static void collect_instructions(const struct fusion_group *group, instruction_indices *indices) {
    FOR_EACH (node_entry, group->nodes)
        if ((*node_entry)->instruction_index != NO_INSTRUCTION)
            PUSH(get_scratch_arena(), *indices, (*node_entry)->instruction_index);
    for (int i = 0; group->contraction && i < group->contraction->operand_count; i++)
        collect_instructions(group->operand_groups[i], indices);
}

instruction_indices list_instructions(const struct fusion_group *group) {
    instruction_indices indices = {0};
    collect_instructions(group, &indices);
    if (indices.count)
        qsort(indices.items, indices.count, sizeof *indices.items, compare_indices);
    int distinct_count = 0;
    FOR_EACH (index, indices)
        if (distinct_count == 0 || indices.items[distinct_count - 1] != *index)
            indices.items[distinct_count++] = *index;
    indices.count = distinct_count;
    return indices;
}

const char *format_ops(const struct instruction_names *instructions,
                       const struct fusion_group *group, struct arena *arena) {
    struct text text = text_create(arena);
    instruction_indices indices = list_instructions(group);
    FOR_EACH (index, indices)
        text_append(&text, "%s%s", text.length ? " + " : "", instructions[*index].op);
    return text.length ? text.chars : "copy";
}
