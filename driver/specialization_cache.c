#include "driver/specialization_cache.h"

#include "driver/compile.h"
#include "frontend/program/program.h"
#include "hlir/pipeline.h"
#include "kiln/ops.h"

#include <string.h>

// ---- Copies of the program

/// Returns a program that has only the inputs of `source`, and lasts as long as `arena`.
static kiln_program *create_program_with_inputs(const kiln_program *source, struct arena *arena) {
    kiln_program **holder = program_create_owner(arena);
    *holder = kiln_program_create();
    if (!*holder)
        rethrow_error();
    FOR_EACH (input, source->inputs) {
        kiln_dims shape = kiln_var_shape(source, input->value);
        for (int axis = 0; axis < shape.count; axis++)
            shape.at[axis] = dim_import((*holder)->graph->dim_pool, shape.at[axis]);
        kiln_input(*holder, input->name, kiln_var_dtype(source, input->value), shape);
    }
    return *holder;
}

/// Copies `source`. If `values` and `values[i]` are not NULL, input i becomes a constant with that
/// data.
static kiln_program *copy_program(const kiln_program *source, const void **values,
                                  struct arena *arena) {
    kiln_program *p = create_program_with_inputs(source, arena);
    kiln_var *inputs = NEW_ARRAY(get_scratch_arena(), kiln_var, source->inputs.count);
    kiln_var *outputs = NEW_ARRAY(get_scratch_arena(), kiln_var, source->outputs.count);
    for (int i = 0; i < source->inputs.count; i++) {
        inputs[i] = kiln_input_at(p, i).value;
        if (values && values[i])
            inputs[i] = kiln_constant(p, kiln_var_dtype(p, inputs[i]), kiln_var_shape(p, inputs[i]),
                                      values[i]);
    }
    kiln_include(p, source, inputs, outputs);
    for (int i = 0; i < source->outputs.count; i++)
        kiln_output(p, source->outputs.items[i].name, outputs[i]);
    program_require_valid(p);
    return p;
}

// ---- The cache

static void release_entry(const struct specialization *entry) {
    if (entry)
        instance_release(entry->instance);
}

static void release_entries(void *cache) {
    for (int i = 0; i < MAX_SPECIALIZATIONS; i++)
        release_entry(((struct specialization_cache *)cache)->entries[i]);
}

struct specialization_cache *specialization_cache_create(const kiln_program *program,
                                                         const kiln_options *options,
                                                         atomic_int *compiled_count,
                                                         struct arena *arena) {
    REQUIRE(program->outputs.count > 0, "the program has no outputs: name one with kiln_output");
    if (program->parameters.count)
        fail(KILN_UNSUPPORTED,
             "a program cannot have both parameters and axes that an input gives: it has parameter "
             "%s, and input %s gives axes",
             quote_name(program->parameters.items[0]),
             quote_name(program->inputs.items[program->static_inputs.items[0]].name));
    pipeline_check_pass_names(options->disable);
    struct specialization_cache *cache = arena_defer(arena, release_entries, sizeof *cache);
    cache->program = copy_program(program, NULL, arena);
    FOR_EACH (node, cache->program->graph->nodes)
        if ((*node)->blob)
            blob_load((*node)->blob); // An executable must not depend on the model's file.
    cache->options = *options;
    cache->options.disable = arena_copy_string(arena, options->disable);
    cache->compiled_count = compiled_count;
    return cache;
}

bool specialization_accepts_input(const struct specialization *specialization,
                                  const struct context *context, int input) {
    const struct io_binding *binding = &context->io_bindings[input];
    const void *value = specialization->values[input];
    return !value || (binding->is_bound && binding->data && !binding->is_strided &&
                      memcmp(binding->data, value,
                             specialization->instance->plan->buffers.items[input].bytes) == 0);
}

bool specialization_matches(const struct specialization *specialization,
                            const struct context *context) {
    bool matches = specialization;
    for (int input = 0; matches && input < context->signature->input_count; input++)
        matches = specialization_accepts_input(specialization, context, input);
    return matches;
}

/// Returns, by input, a copy of the bound data of each static one.
static const void **copy_static_inputs(const kiln_program *program, const struct context *context,
                                       struct arena *arena) {
    const void **values = NEW_ARRAY(arena, const void *, program->inputs.count);
    FOR_EACH (input, program->static_inputs) {
        const struct io_binding *binding = &context->io_bindings[*input];
        REQUIRE(binding->is_bound && binding->data && !binding->is_strided,
                "%s gives axes, so the code depends on its value: bind its data with "
                "kiln_bind_input",
                signature_format_label(context->signature, *input));
        values[*input] = arena_copy(arena, binding->data,
                                    node_count_bytes(program->graph->inputs.items[*input]));
    }
    return values;
}

static void release_pending_instance(void *holder) {
    instance_release(*(struct instance **)holder);
}

/// The result's instance has one reference.
static const struct specialization *compile_specialization(const struct specialization_cache *cache,
                                                           const struct context *context) {
    const void **values = copy_static_inputs(cache->program, context, get_scratch_arena());
    struct instance **holder =
        arena_defer(get_scratch_arena(), release_pending_instance, sizeof *holder);
    struct instance *instance = *holder =
        compile_instance(copy_program(cache->program, values, get_scratch_arena()), &cache->options,
                         cache->compiled_count);
    struct specialization *entry = NEW(instance->arena, struct specialization);
    *entry = (struct specialization){instance,
                                     copy_static_inputs(cache->program, context, instance->arena)};
    *holder = NULL;
    return entry;
}

static const struct specialization *find_or_compile(struct specialization_cache *cache,
                                                    const struct context *context) {
    for (int i = 0; i < MAX_SPECIALIZATIONS; i++)
        if (specialization_matches(cache->entries[i], context))
            return cache->entries[i];
    const struct specialization *entry = compile_specialization(cache, context);
    release_entry(atomic_exchange(&cache->entries[cache->next_index], entry));
    cache->next_index = (cache->next_index + 1) % MAX_SPECIALIZATIONS;
    if (entry->instance->plan->dispatches.count > cache->max_kernel_count)
        cache->max_kernel_count = entry->instance->plan->dispatches.count;
    return entry;
}

const struct specialization *specialization_cache_select(struct specialization_cache *cache,
                                                         struct context *context) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        rethrow_error();
    lock_acquire_scoped(&cache->lock);
    const struct specialization *entry = find_or_compile(cache, context);
    context_set_instance(context, entry->instance);
    error_scope_leave(&scope);
    return entry;
}
