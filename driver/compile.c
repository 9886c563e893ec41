#include "driver/compile.h"

#include "driver/bundled_code.h"
#include "driver/bundled_weights.h"
#include "driver/options.h"
#include "driver/output_ranks.h"
#include "frontend/program/program.h"
#include "hlir/pipeline.h"
#include "jit/codegen/contraction/algorithms.h"
#include "jit/codegen/contraction/bf16_terms.h"
#include "target/host.h"

static const struct instruction_names *collect_instruction_names(const kiln_program *program,
                                                                 struct arena *arena) {
    struct instruction_names *names =
        NEW_ARRAY(arena, struct instruction_names, program->instructions.count);
    for (int i = 0; i < program->instructions.count; i++) {
        const kiln_instruction *instruction = program->instructions.items[i];
        names[i] = (struct instruction_names){
            instruction->op, arena_copy_string(arena, format_instruction_label(instruction, i))};
    }
    return names;
}

const struct plan *compile_plan(const kiln_program *program, const kiln_options *options,
                                struct arena *arena, const char *dump_name, struct text *dump) {
    static const int term_counts[] = {[KILN_PRECISION_F32] = MAX_BF16_TERMS,
                                      [KILN_PRECISION_BF16X3] = 2,
                                      [KILN_PRECISION_BF16] = 1,
                                      [KILN_PRECISION_INT8] = MAX_BF16_TERMS};
    REQUIRE(program->outputs.count > 0, "the program has no outputs: name one with kiln_output");
    if (program->static_inputs.count)
        fail(KILN_UNSUPPORTED, "its code depends on the value of the input %s, which gives axes",
             quote_name(program->inputs.items[program->static_inputs.items[0]].name));
    const struct target *target = target_find(options->target, "the target");
    struct pipeline_options pipeline = {options->disable,
                                        dump_name,
                                        dump,
                                        {target, term_counts[options->precision]},
                                        contraction_algorithms,
                                        .quantizes_products =
                                            options->precision == KILN_PRECISION_INT8};
    return plan_create(pipeline_run(append_rank_outputs(program), &pipeline, arena), target,
                       collect_instruction_names(program, arena));
}

static bool uses_amx(const struct plan *plan) {
    FOR_EACH (dispatch, plan->dispatches)
        if (dispatch->kernel->group->contraction &&
            dispatch->kernel->group->contraction->algorithm->term_count)
            return target_has_feature(plan->target, FEATURE_AMX_BF16);
    return false;
}

struct instance *compile_instance(const kiln_program *program, const kiln_options *options,
                                  atomic_int *compiled_count) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        rethrow_error();
    struct arena *arena = get_result_arena();
    kiln_options effective_options = *options;
    const struct plan *plan = compile_plan(program, &effective_options, arena, NULL, NULL);
    if (uses_amx(plan) && !host_request_amx()) {
        effective_options.target =
            target_choose_within(plan->target->features & ~FEATURE_AMX_BF16)->name;
        effective_options = options_resolve(program, &effective_options);
        plan = compile_plan(program, &effective_options, arena, NULL, NULL);
    }
    struct cache_request *code = create_code_requests(plan, arena);
    struct compile_settings settings = {options->progress, options->progress_state,
                                        bundle_supply_libraries(program->bundle, &effective_options,
                                                                code, plan_count_functions(plan),
                                                                arena),
                                        compiled_count};
    struct blob **packed_weights =
        bundle_is_current(program->bundle) && !settings.bundle_miss_reason
            ? bundle_find_packed_weights(program->bundle, plan)
            : NULL;
    struct instance *instance = instance_create(plan, program->parameters.items, packed_weights,
                                                code, options->threads, settings, arena);
    error_scope_leave(&scope);
    return instance;
}
