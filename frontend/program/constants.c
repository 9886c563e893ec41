// Constants whose data the program shares instead of copying.
#include "frontend/program/program.h"
#include "kiln/ops.h"

kiln_var program_add_constant(kiln_program *program, kiln_dtype dtype, kiln_dims shape,
                              struct blob_range data) {
    kiln_attribute value = {
        "value", KILN_ATTRIBUTE_TENSOR, {.tensor = &(kiln_tensor){dtype, shape}}};
    return program_append(
        program, &(kiln_instruction){"constant", .attributes = &value, .attribute_count = 1}, data);
}

static struct bytes get_tensor_bytes(const kiln_tensor *tensor) {
    return (struct bytes){tensor->data, kiln_tensor_bytes(tensor)};
}

/// Returns whether a blob has taken over the call of `release`, which it may have made already.
static bool add_lent_constant(kiln_program *program, const kiln_tensor *tensor,
                              void (*release)(void *state), void *state, kiln_var *result) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return false);
    struct blob *blob = blob_lend(get_scratch_arena(), get_tensor_bytes(tensor), release, state);
    *result = program_add_constant(program, tensor->dtype, tensor->shape, blob_get_range(blob));
    error_scope_leave(&scope);
    return true;
}

kiln_var kiln_lend_constant(kiln_program *p, kiln_dtype dtype, kiln_dims shape, const void *data,
                            void (*release)(void *state), void *state) {
    kiln_var result = KILN_NO_VAR;
    size_t element_size = kiln_dtype_size(dtype);
    if (!data || !element_size || (uintptr_t)data % element_size != 0)
        result = kiln_constant(p, dtype, shape, data);
    else if (add_lent_constant(p, &(kiln_tensor){dtype, shape, data}, release, state, &result))
        return result;
    if (release)
        release(state);
    return result;
}
