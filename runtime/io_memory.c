// Decides which memory the kernels use for each input and output: the caller's or a copy.
#include "runtime/context.h"

// ---- Layouts

static const struct node_schedule *get_node_schedule(const struct context *context, int io_index) {
    const struct plan *plan = context->plan;
    return &plan->schedule->node_schedules[plan->buffers.items[io_index].node->id];
}

/// Returns the capacity along `axis` that describes the strided `binding->layout`, or 0 if none
/// does. The caller may have named another axis, if the axes between the two have size 1.
static int64_t find_capacity(const struct io_binding *binding, int axis) {
    struct row_layout layout = binding->layout;
    if (shape_get_product(&binding->shape, 0, axis) != layout.row_count)
        return 0;
    int64_t index_bytes = layout.row_bytes / binding->shape.dims[axis];
    return layout.stride % index_bytes == 0 ? layout.stride / index_bytes : 0;
}

static void evaluate_layout(struct context *context, int io_index) {
    struct io_binding *binding = &context->io_bindings[io_index];
    const struct buffer *buffer = &context->plan->buffers.items[io_index];
    const struct node_schedule *node_schedule = get_node_schedule(context, io_index);
    // check_output reports an output that does not fit, since its shape can be queried before.
    binding->layout =
        binding->is_strided && !buffer_is_dynamically_allocated(buffer) &&
                binding_fits_capacity(binding)
            ? make_row_layout(buffer->node->dtype, &binding->shape, binding->axis_capacity.axis,
                              binding->axis_capacity.size)
            : make_dense_layout(context->layout.sizes[io_index]);
    binding->is_staged = binding->layout.row_count > 1;
    if (!node_schedule->capacity)
        return;
    int axis = node_schedule->capacity_axis;
    int64_t capacity = binding->is_staged ? find_capacity(binding, axis) : 0;
    binding->is_staged &= capacity == 0;
    dim_bind(&context->bindings, node_schedule->capacity,
             capacity ? capacity : binding->shape.dims[axis]);
}

void context_evaluate_layouts(struct context *context) {
    for (int i = 0; i < plan_get_io_count(context->plan); i++)
        evaluate_layout(context, i);
}

/// A dynamically allocated output counts with its whole capacity, since a run may overwrite or free
/// all of it.
int64_t context_get_io_bytes(const struct context *context, int io_index) {
    const struct io_binding *binding = &context->io_bindings[io_index];
    if (buffer_is_dynamically_allocated(&context->plan->buffers.items[io_index]))
        return (int64_t)binding->owned_buffer.capacity;
    return binding->is_staged ? context->layout.sizes[io_index]
                              : row_layout_get_span(binding->layout);
}

// ---- Overlaps

struct memory_range {
    uintptr_t start;
    int64_t bytes;
};

static bool ranges_overlap(struct memory_range a, struct memory_range b) {
    return a.bytes && b.bytes && a.start < b.start + b.bytes && b.start < a.start + a.bytes;
}

static struct memory_range get_kernel_range(const struct context *context, int io_index) {
    return (struct memory_range){(uintptr_t)context_get_buffer_data(context, io_index),
                                 context_get_io_bytes(context, io_index)};
}

/// Returns the memory that the caller reads or writes.
static struct memory_range get_caller_range(const struct context *context, int io_index) {
    const struct io_binding *binding = &context->io_bindings[io_index];
    return binding->is_bound ? (struct memory_range){(uintptr_t)binding->data,
                                                     row_layout_get_span(binding->layout)}
                             : get_kernel_range(context, io_index);
}

static void check_output(const struct context *context, int output) {
    const struct plan *plan = context->plan;
    const struct io_binding *binding = &context->io_bindings[output];
    context_require_bindable(context, output);
    context_require_capacity(context, output);
    struct memory_range range = get_caller_range(context, output);
    REQUIRE(binding->capacity >= (size_t)range.bytes,
            "%s is %s, which needs %zu bytes, but it is bound to %zu",
            signature_format_label(context->signature, output),
            tensor_type_format(plan->buffers.items[output].node->dtype, &binding->shape),
            (size_t)range.bytes, binding->capacity);
    for (int other = plan->graph->inputs.count; other < plan_get_io_count(plan); other++)
        REQUIRE(other == output || !ranges_overlap(range, get_caller_range(context, other)),
                "%s overlaps %s", signature_format_label(context->signature, output),
                signature_format_label(context->signature, other));
}

/// Returns whether each element of the input of `update` has the address of the output's element at
/// the same index.
static bool shares_elements(struct context *context, const struct in_place_update *update) {
    if (context_get_buffer_data(context, update->input) !=
        context_get_buffer_data(context, update->output))
        return false;
    const struct node_schedule *input = get_node_schedule(context, update->input),
                               *output = get_node_schedule(context, update->output);
    if (!output->capacity) {
        const struct io_binding *binding = &context->io_bindings[update->input];
        return binding->is_staged || binding->layout.row_count == 1;
    }
    const struct shape *shape = &context->io_bindings[update->output].shape;
    return shape_get_product(shape, 0, output->capacity_axis) == 1 ||
           (input->capacity && dim_evaluate(&context->bindings, input->capacity) ==
                                   dim_evaluate(&context->bindings, output->capacity));
}

static bool is_updated_in_place(struct context *context, int input, int output) {
    FOR_EACH (update, context->plan->in_place_updates)
        if (update->input == input && update->output == output)
            return shares_elements(context, update) &&
                   tile_pipeline_allows_overwrite(context, update->dispatch_index, input);
    return false;
}

static int get_first_write_index(const struct context *context, int output) {
    int command_index = context->plan->buffers.items[output].first_use;
    return command_index < 0 ? command_index : context->layout.pipeline_starts[command_index];
}

/// Returns whether an output would overwrite elements of `input` before their last use.
static bool is_overwritten_early(struct context *context, int input) {
    const struct plan *plan = context->plan;
    struct memory_range range = get_caller_range(context, input);
    for (int output = plan->graph->inputs.count; output < plan_get_io_count(plan); output++)
        if (ranges_overlap(range, get_kernel_range(context, output)) &&
            plan->buffers.items[input].last_use >= get_first_write_index(context, output) &&
            !is_updated_in_place(context, input, output))
            return true;
    return false;
}

static void choose_input_memory(struct context *context, int input) {
    struct io_binding *binding = &context->io_bindings[input];
    REQUIRE(binding->data || context->layout.sizes[input] == 0, "%s has a shape but no data",
            signature_format_label(context->signature, input));
    binding->is_copied = false;
    if (!binding->is_staged && !is_overwritten_early(context, input))
        return;
    int64_t bytes = context_get_io_bytes(context, input);
    context_require_memory(context, binding->is_staged ? 0 : bytes); // Staging is already counted.
    growable_buffer_reserve(&binding->owned_buffer, bytes);
    binding->is_copied = true;
}

void context_resolve_overlaps(struct context *context) {
    const struct plan *plan = context->plan;
    context->has_copies = false;
    for (int output = plan->graph->inputs.count; output < plan_get_io_count(plan); output++) {
        if (context->io_bindings[output].is_bound)
            check_output(context, output);
        context->has_copies |= context->io_bindings[output].is_staged;
    }
    for (int input = 0; input < plan->graph->inputs.count; input++) {
        choose_input_memory(context, input);
        context->has_copies |= context->io_bindings[input].is_copied;
    }
    FOR_EACH (update, plan->in_place_updates)
        if (update->is_copy)
            context->dispatch_states[update->dispatch_index].is_skipped =
                shares_elements(context, update);
}

// ---- Copies

void context_copy_inputs(const struct context *context) {
    for (int i = 0; i < context->plan->graph->inputs.count; i++) {
        const struct io_binding *binding = &context->io_bindings[i];
        struct row_layout layout = binding->layout;
        if (binding->is_copied)
            copy_rows(layout, binding->owned_buffer.data,
                      binding->is_staged ? layout.row_bytes : layout.stride, binding->data,
                      layout.stride);
    }
}

void context_copy_outputs(const struct context *context) {
    for (int i = context->plan->graph->inputs.count; i < plan_get_io_count(context->plan); i++) {
        const struct io_binding *binding = &context->io_bindings[i];
        if (binding->is_staged)
            copy_rows(binding->layout, binding->data, binding->layout.stride,
                      binding->owned_buffer.data, binding->layout.row_bytes);
    }
}
