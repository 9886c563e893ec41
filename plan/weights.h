// The constants and parameters that a plan's kernels read, folded and packed.
#pragma once

#include "hlir/evaluate.h"
#include "plan/plan.h"

struct weights {
    const struct plan *plan;
    void **data;                  ///< By buffer index, for BUFFER_WEIGHT buffers.
    size_t size;                  ///< Their total size, in bytes.
    struct parameter *parameters; ///< By the graph's parameter index.
    struct table parameters_by_name;
};

/// Computes every weight buffer, and gives the plan's graph its own copy of the data that
/// weights_update needs. A buffer that equals a constant in memory shares it. Afterwards nothing
/// depends on the program, or reads a file that is not mapped.
///
/// `packed`, unless NULL, has by buffer index the contents of buffers that need not be computed,
/// padded to at most a multiple of DATA_ALIGNMENT, or NULL. None may depend on a parameter.
struct weights *weights_create(const struct plan *plan, const char *const *parameter_names,
                               struct blob *const *packed, struct row_executor executor,
                               struct arena *arena);

/// Copies `value` into the parameter `name`. Fails if the name is unknown, or the type differs.
void weights_set_parameter(struct weights *weights, const char *name, const kiln_tensor *value);

/// Recomputes the buffers that depend on a parameter that has been set.
void weights_update(struct weights *weights, struct row_executor executor);
