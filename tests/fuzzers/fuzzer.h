// What the libFuzzer targets share. `./dev fuzz` builds and runs them.
#pragma once

#include "kiln/kiln.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/// Compiles `program`, which may be NULL or invalid, plans its memory, and destroys it. Runs
/// nothing.
void plan_and_destroy(kiln_program *program);

/// Returns a random number in [0, limit), or 0 if `limit` is 0.
size_t draw_random_below(unsigned *seed, size_t limit);

/// Maps `choice` to a boundary value for sizes and axes: a small integer, or one near an overflow.
int64_t get_boundary_integer(size_t choice);

/// Mutations that keep a file parsable, so that the fuzzer exercises the code after the parser.
/// Each returns the new size.
typedef size_t mutator(uint8_t *data, size_t size, size_t capacity, unsigned *seed);
mutator mutate_json, mutate_protobuf;

/// Mutates the first `graph_size` bytes of an input, which are JSON or a protobuf message, and
/// keeps the rest. `size` is less than `capacity`. Returns the new size.
size_t mutate_graph(uint8_t *data, size_t graph_size, size_t size, size_t capacity, unsigned *seed);
