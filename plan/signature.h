// The names and types of a program's inputs and outputs. Its I/O indices count the inputs and then
// the outputs, each in the program's order.
#pragma once

#include "base/shape.h"
#include "base/table.h"

struct io_description {
    const char *name;
    kiln_dtype dtype;
    struct shape shape; ///< The declared shape. Inputs only.
    int rank_index;     ///< The I/O index of the scalar that holds this output's rank, or 0.
    bool is_rank;       ///< Whether it is such a scalar.
};

struct signature {
    struct arena *arena;
    struct dim_pool *dims;
    LIST(struct io_description) ios;
    int input_count;
    struct table input_indices, output_indices; ///< By name.
};

struct signature *signature_create(struct arena *arena);

/// These copy their arguments. Add every input before any output.
void signature_add_input(struct signature *signature, const char *name, kiln_dtype dtype,
                         const struct shape *shape);
void signature_add_output(struct signature *signature, const char *name, kiln_dtype dtype);

/// Adds the scalar that holds the rank of the output at `io_index`. No name finds it.
void signature_add_rank(struct signature *signature, int io_index);

/// Returns the I/O index of the input or the output `name`. Fails, listing the names, if it is
/// absent.
int signature_find(const struct signature *signature, const char *name, bool is_input);

/// Returns `input "x"` or `output "y"`, in the scratch arena.
const char *signature_format_label(const struct signature *signature, int io_index);
