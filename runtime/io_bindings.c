// Binds a context's inputs and outputs, and describes its results.
#include "runtime/context.h"

#include <inttypes.h>

static void limit_state(struct context *context, enum context_state state) {
    if (context->state > state)
        context->state = state;
}

static size_t get_element_size(const struct signature *signature, int io_index) {
    return kiln_dtype_size(signature->ios.items[io_index].dtype);
}

static bool is_aligned(const struct signature *signature, int io_index, const void *data) {
    return ((uintptr_t)data & (get_element_size(signature, io_index) - 1)) == 0;
}

static void require_aligned(const struct signature *signature, int io_index, const void *data) {
    REQUIRE(is_aligned(signature, io_index, data),
            "%s is not aligned to its element's %zu bytes: data is %p",
            signature_format_label(signature, io_index), get_element_size(signature, io_index),
            data);
}

bool binding_fits_capacity(const struct io_binding *binding) {
    int axis = binding->axis_capacity.axis;
    return !binding->is_strided || (axis >= 0 && axis < binding->shape.rank &&
                                    binding->shape.dims[axis] <= binding->axis_capacity.size);
}

void context_require_capacity(const struct context *context, int io_index) {
    const struct io_binding *binding = &context->io_bindings[io_index];
    REQUIRE(binding_fits_capacity(binding),
            "%s has shape %s, which does not fit axis_capacity %" PRId64 " on axis %d",
            signature_format_label(context->signature, io_index), shape_format(&binding->shape),
            binding->axis_capacity.size, binding->axis_capacity.axis);
}

/// Returns whether that changes `binding`.
static bool set_axis_capacity(struct io_binding *binding, const struct axis_capacity *requested) {
    struct axis_capacity value = requested ? *requested : (struct axis_capacity){0};
    bool is_changed = binding->is_strided != (requested != NULL) ||
                      binding->axis_capacity.axis != value.axis ||
                      binding->axis_capacity.size != value.size;
    binding->is_strided = requested != NULL;
    binding->axis_capacity = value;
    return is_changed;
}

void context_bind_input(struct context *context, int index, const kiln_tensor *tensor,
                        const struct axis_capacity *axis_capacity) {
    const struct signature *signature = context->signature;
    struct io_binding *binding = &context->io_bindings[index];
    const struct io_description *declared = &signature->ios.items[index];
    enum context_state previous_state = context->state;
    binding->is_bound = false;
    context->state = UNPREPARED;

    tensor_validate(tensor);
    struct shape shape = shape_from_dims(tensor->shape.at, tensor->shape.count);
    if (declared->shape.rank == 0 && shape.rank == 1 && shape.dims[0] == 1)
        shape.rank = 0; // Programs written for other engines send a scalar so.
    bool matches = tensor->dtype == declared->dtype && shape.rank == declared->shape.rank;
    for (int axis = 0; matches && axis < shape.rank; axis++)
        matches = !dim_is_constant(declared->shape.dims[axis]) ||
                  declared->shape.dims[axis] == shape.dims[axis];
    REQUIRE(matches, "%s is %s, but the program expects %s",
            signature_format_label(signature, index), tensor_type_format(tensor->dtype, &shape),
            tensor_type_format(declared->dtype, &declared->shape));
    require_aligned(signature, index, tensor->data);

    bool is_changed =
        set_axis_capacity(binding, axis_capacity) || !shape_equal(&shape, &binding->shape);
    binding->shape = shape;
    context_require_capacity(context, index);

    if (!is_changed)
        context->state = previous_state;
    if (tensor->data != binding->data)
        limit_state(context, MEMORY_RESERVED);
    binding->data = (void *)tensor->data;
    binding->is_bound = true;
}

void context_require_bindable(const struct context *context, int output) {
    REQUIRE(!buffer_is_dynamically_allocated(&context->plan->buffers.items[output]),
            "the size of %s depends on data, so it cannot be bound to the caller's memory",
            signature_format_label(context->signature, output));
}

static void set_output_binding(struct context *context, int index, void *data, size_t capacity,
                               const struct axis_capacity *axis_capacity) {
    struct io_binding *binding = &context->io_bindings[index];
    if (set_axis_capacity(binding, data ? axis_capacity : NULL))
        context->state = UNPREPARED;
    if (data != binding->data || capacity != binding->capacity)
        limit_state(context, data ? MEMORY_RESERVED : SIZES_EVALUATED);
    binding->is_bound = data != NULL;
    binding->data = data;
    binding->capacity = capacity;
}

void context_bind_output(struct context *context, int index, void *data, size_t capacity,
                         const struct axis_capacity *axis_capacity) {
    const struct signature *signature = context->signature;
    if (!is_aligned(signature, index, data)) // A rejected binding still clears the previous one.
        set_output_binding(context, index, NULL, 0, NULL);
    require_aligned(signature, index, data);
    set_output_binding(context, index, data, capacity, axis_capacity);
}

kiln_tensor context_get_output(const struct context *context, int index) {
    const struct buffer *buffer = &context->plan->buffers.items[index];
    const struct io_binding *binding = &context->io_bindings[index];
    REQUIRE(context->has_results || !buffer_is_dynamically_allocated(buffer),
            "the size of %s depends on data: call kiln_get_output after a run",
            signature_format_label(context->signature, index));
    kiln_tensor tensor = {.dtype = buffer->node->dtype, .shape = shape_export(&binding->shape)};
    if (binding->is_bound)
        tensor.data = binding->data;
    else if (context->state >= MEMORY_RESERVED || buffer_is_dynamically_allocated(buffer))
        tensor.data = binding->owned_buffer.data;
    return tensor;
}

bool context_is_bound(const struct context *context) {
    for (int i = 0; i < context->signature->input_count; i++)
        if (!context->io_bindings[i].is_bound)
            return false;
    return true;
}
