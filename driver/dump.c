// Prints each compilation stage as text. It always recompiles, and bypasses the kernel cache.
#include "driver/compile.h"
#include "driver/options.h"
#include "frontend/program/program.h"
#include "hlir/pipeline.h"
#include "jit/cache/processes.h"
#include "jit/ir/ir.h"
#include "kiln/inspect.h"
#include "target/topology.h"

#include <string.h>

const char *kiln_pass_name(int index) {
    return pipeline_get_pass_name(index);
}

static void print_heading(struct text *text, const struct plan *plan, int function_index) {
    int index = function_index - plan->dispatches.count;
    if (index < 0)
        text_append(text, "%s# kernel %d: %s\n", function_index ? "\n" : "", function_index,
                    plan->dispatches.items[function_index].ops);
    else
        text_append(text, "\n# microkernel %d: %s\n", index,
                    plan->microkernels.list.items[index].name);
}

static void dump_loops(struct text *text, const struct plan *plan) {
    int function_index = 0;
    FOR_EACH (dispatch, plan->dispatches) {
        print_heading(text, plan, function_index++);
        kernel_print(text, dispatch->kernel);
    }
    FOR_EACH (microkernel, plan->microkernels.list) {
        print_heading(text, plan, function_index++);
        ir_print(text, microkernel->code.data,
                 (int)(microkernel->code.size / sizeof(struct ir_instruction)));
    }
}

static void dump_assembly(struct text *text, const struct plan *plan) {
    const struct cache_request *requests = create_code_requests(plan, get_scratch_arena());
    LIST(struct compile_job) jobs = {0};
    for (int i = 0; i < plan_count_functions(plan); i++)
        if (requests[i].code.size)
            PUSH(get_scratch_arena(), jobs, (struct compile_job){requests[i].code});
    compile_jobs(jobs.items, jobs.count, MESSAGE_ASSEMBLY, count_available_processors(), NULL,
                 NULL);
    for (int i = 0, job_index = 0; i < plan_count_functions(plan); i++) {
        print_heading(text, plan, i);
        if (requests[i].code.size)
            text_append(text, "%s", (const char *)jobs.items[job_index++].artifact.data);
    }
}

char *kiln_dump(const kiln_program *program, const kiln_options *requested_options,
                const char *stage) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    kiln_options options = options_resolve(program, requested_options);
    REQUIRE(stage, "kiln_dump: stage is NULL");
    struct text text = text_create(get_scratch_arena());
    bool as_assembly = strcmp(stage, "asm") == 0;
    if (strcmp(stage, "program") == 0)
        program_print(&text, program);
    else if (as_assembly || strcmp(stage, "loops") == 0)
        (as_assembly ? dump_assembly : dump_loops)(
            &text, compile_plan(program, &options, get_scratch_arena(), NULL, NULL));
    else
        compile_plan(program, &options, get_scratch_arena(), stage, &text);
    char *result = string_export(text.chars);
    error_scope_leave(&scope);
    return result;
}
