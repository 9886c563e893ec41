#include "frontend/importers/common/topological_sort.h"

#include "base/error.h"

int *compute_topological_order(const dependency_list *dependencies, int count, int *cycle_item) {
    enum { UNVISITED, ON_STACK, SORTED };
    struct arena *arena = get_scratch_arena();
    int *order = NEW_ARRAY(arena, int, count), *stack = NEW_ARRAY(arena, int, count);
    int *states = NEW_ARRAY(arena, int, count), *next_edge = NEW_ARRAY(arena, int, count);
    for (int root = 0, sorted_count = 0; root < count; root++) {
        int depth = states[root] == UNVISITED;
        for (stack[0] = root; depth > 0;) {
            int item = stack[depth - 1];
            states[item] = ON_STACK;
            if (next_edge[item] == dependencies[item].count) {
                states[item] = SORTED;
                order[sorted_count++] = stack[--depth];
                continue;
            }
            *cycle_item = dependencies[item].items[next_edge[item]++];
            if (states[*cycle_item] == ON_STACK)
                return NULL;
            if (states[*cycle_item] == UNVISITED)
                stack[depth++] = *cycle_item;
        }
    }
    return order;
}
