// Fuzzes the model readers. An input is a graph file, optionally followed by SEPARATOR and weights.
// If KILN_FUZZ_WEIGHTS is set only the weights are mutated, and otherwise only the graph.
#include "tests/fuzzers/fuzzer.h"

#include <stdlib.h>
#include <string.h>

#define SEPARATOR "--weights--"

static size_t find_graph_size(const uint8_t *data, size_t size) {
    const uint8_t *found = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
    return found ? (size_t)(found - data) : size;
}

/// Each file ends where a heap allocation ends, so that the sanitizer detects reads past its end.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t graph_size = find_graph_size(data, size),
           weights_offset = graph_size + strlen(SEPARATOR);
    void *graph = memcpy(malloc(graph_size), data, graph_size);
    plan_and_destroy(kiln_load_from_memory(graph, graph_size,
                                           weights_offset <= size ? data + weights_offset : NULL,
                                           size - weights_offset));
    free(graph);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    size_t graph_size = find_graph_size(data, size);
    size_t weights_offset = graph_size + strlen(SEPARATOR);
    if (getenv("KILN_FUZZ_WEIGHTS") && weights_offset < size)
        return weights_offset + LLVMFuzzerMutate(data + weights_offset, size - weights_offset,
                                                 capacity - weights_offset);
    if (size >= capacity)
        return LLVMFuzzerMutate(data, capacity, capacity);
    return mutate_graph(data, graph_size, size, capacity, &seed);
}
