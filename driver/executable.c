#include "driver/executable.h"

#include "driver/compile.h"
#include "driver/options.h"
#include "driver/output_ranks.h"
#include "frontend/program/program.h"
#include "kiln/inspect.h"

static const struct signature *create_signature(const kiln_program *program, struct arena *arena) {
    struct signature *signature = signature_create(arena);
    FOR_EACH (input, program->inputs) {
        const struct node *node = program_find_value(program, input->value)->node;
        signature_add_input(signature, input->name, node->dtype, &node->shape);
    }
    FOR_EACH (output, program->outputs)
        signature_add_output(signature, output->name, kiln_var_dtype(program, output->value));
    declare_rank_outputs(program, signature);
    return signature;
}

static void release_instance(void *executable) {
    instance_release(((kiln_executable *)executable)->instance);
}

static kiln_executable *create_executable(const kiln_program *program, const kiln_options *options,
                                          struct arena *arena) {
    kiln_executable *executable = arena_defer(arena, release_instance, sizeof *executable);
    *executable = (kiln_executable){.arena = arena,
                                    .reference_count = 1,
                                    .signature = create_signature(program, arena),
                                    .thread_count = options->threads};
    if (program->static_inputs.count)
        executable->specializations =
            specialization_cache_create(program, options, &executable->compiled_count, arena);
    else
        executable->instance = compile_instance(program, options, &executable->compiled_count);
    return executable;
}

kiln_executable *kiln_compile(const kiln_program *program, const kiln_options *options) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    kiln_options resolved_options = options_resolve(program, options);
    kiln_executable *executable = create_executable(program, &resolved_options, get_result_arena());
    error_scope_leave(&scope);
    return executable;
}

void kiln_executable_destroy(kiln_executable *executable) {
    if (executable && atomic_fetch_sub(&executable->reference_count, 1) == 1)
        arena_destroy(executable->arena);
}

bool kiln_output_depends_on_data(const kiln_executable *executable, int index) {
    if (!executable)
        return false;
    const struct signature *signature = executable->signature;
    int input_count = signature->input_count;
    return index >= 0 && index < signature->ios.count - input_count &&
           (executable->specializations || signature->ios.items[input_count + index].rank_index ||
            buffer_is_dynamically_allocated(
                &executable->instance->plan->buffers.items[input_count + index]));
}

kiln_executable_info kiln_executable_describe(const kiln_executable *executable) {
    if (!executable)
        return (kiln_executable_info){0};
    const struct instance *instance = executable->instance;
    const struct specialization_cache *cache = executable->specializations;
    return (kiln_executable_info){
        .target = instance ? instance->plan->target->name : cache->options.target,
        .threads = executable->thread_count,
        .kernels = instance ? instance->plan->dispatches.count : cache->max_kernel_count,
        .compiled = executable->compiled_count,
        .weight_bytes = instance ? instance->weights->size : 0};
}

kiln_status kiln_set_parameter(kiln_executable *executable, const char *name,
                               const kiln_tensor *value) {
    if (!executable)
        return get_null_handle_status("executable");
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return kiln_last_status();
    REQUIRE(executable->instance, "there is no parameter %s", quote_name(name ? name : ""));
    instance_set_parameter(executable->instance, name, value);
    return error_scope_leave(&scope);
}
