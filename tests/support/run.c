#include "tests/support/run.h"

#include "base/integer.h"
#include "frontend/program/program.h"
#include "hlir/evaluate.h"
#include "target/host.h"
#include "target/target.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

kiln_program *create_test_program(void) {
    kiln_program **reference = test_allocate(sizeof(kiln_program *));
    return *reference = kiln_program_create();
}

kiln_var add_input_like(kiln_program *p, kiln_tensor tensor) {
    return kiln_input(p, test_format("x%d", kiln_input_count(p)), tensor.dtype, tensor.shape);
}

kiln_var add_tensor_constant(kiln_program *p, kiln_tensor tensor) {
    return kiln_constant(p, tensor.dtype, tensor.shape, tensor.data);
}

kiln_var add_random_weights(kiln_program *p, kiln_dims shape) {
    return add_tensor_constant(p, tensor_random(KILN_F32, shape));
}

void add_output(kiln_program *p, kiln_var value) {
    kiln_output(p, test_format("y%d", kiln_output_count(p)), value);
}

/// At the default precision, avx512bf16 generates the same code as avx512vnni. zen3 differs from
/// avx2 only in large products, which tests/jit/paired.c covers.
static bool is_tested_target(const struct target *target) {
    return target_runs_on(target, host_get_features()) && strcmp(target->name, "avx512bf16") != 0 &&
           strcmp(target->name, "zen3") != 0;
}

const char *get_test_target(int index) {
    int target_count = 0;
    while (target_get(target_count))
        target_count++;
    for (int i = target_count - 1; i >= 0; i--)
        if (is_tested_target(target_get(i)) && index-- == 0)
            return target_get(i)->name;
    return NULL;
}

// ---- Guarded runs

struct guarded_buffer {
    char *mapping, *data;
    size_t length, bytes;
};

static struct guarded_buffer allocate_guarded(size_t bytes, bool at_end) {
    size_t page_size = sysconf(_SC_PAGESIZE),
           data_length = round_up((int64_t)bytes, (int64_t)page_size);
    struct guarded_buffer g = {.length = data_length + 2 * page_size, .bytes = bytes};
    g.mapping = mmap(NULL, g.length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert(g.mapping != MAP_FAILED &&
              mprotect(g.mapping + page_size, data_length, PROT_READ | PROT_WRITE) == 0);
    g.data = g.mapping + page_size + (at_end ? data_length - bytes : 0);
    return g;
}

static bool bind_guarded(const kiln_program *p, kiln_context *context, const kiln_tensor *inputs,
                         kiln_tensor *outputs, struct guarded_buffer *buffers, bool at_end) {
    for (int i = 0; i < kiln_input_count(p); i++, buffers++) {
        *buffers = allocate_guarded(kiln_tensor_bytes(&inputs[i]), at_end);
        memcpy(buffers->data, inputs[i].data, buffers->bytes);
        if (kiln_bind_input(context, kiln_input_at(p, i).name,
                            &(kiln_tensor){inputs[i].dtype, inputs[i].shape, buffers->data}))
            return false;
    }
    for (int i = 0; i < kiln_output_count(p); i++, buffers++) {
        if (shape_get_block(&program_find_value(p, kiln_output_at(p, i).value)->node->shape))
            continue;
        if (kiln_get_output(context, kiln_output_at(p, i).name, &outputs[i]))
            return false;
        *buffers = allocate_guarded(kiln_tensor_bytes(&outputs[i]), at_end);
        // Bytes that are not written will differ between the two runs.
        memset(buffers->data, at_end ? 0xff : 0x55, buffers->bytes);
        if (kiln_bind_output(context, kiln_output_at(p, i).name, buffers->data, buffers->bytes))
            return false;
    }
    return true;
}

kiln_context *create_bound_context(kiln_executable *executable, const kiln_program *p,
                                   const kiln_tensor *inputs) {
    kiln_context *context = kiln_context_create(executable);
    for (int i = 0; i < kiln_input_count(p); i++)
        cr_assert_eq(kiln_bind_input(context, kiln_input_at(p, i).name, &inputs[i]), KILN_OK, "%s",
                     kiln_last_error());
    return context;
}

kiln_tensor copy_context_output(kiln_context *context, const char *name) {
    kiln_tensor output;
    cr_assert_eq(kiln_get_output(context, name, &output), KILN_OK, "%s", kiln_last_error());
    size_t bytes = kiln_tensor_bytes(&output);
    output.data = memcpy(test_allocate(bytes), output.data, bytes);
    return output;
}

static kiln_tensor *run_guarded(const kiln_program *p, kiln_context *context,
                                const kiln_tensor *inputs, bool at_end) {
    int input_count = kiln_input_count(p), count = input_count + kiln_output_count(p);
    struct guarded_buffer *buffers = test_allocate(count * sizeof *buffers);
    kiln_tensor *outputs = test_allocate(kiln_output_count(p) * sizeof *outputs);
    bool succeeded =
        bind_guarded(p, context, inputs, outputs, buffers, at_end) && kiln_run(context) == KILN_OK;
    for (int i = 0; i < count; i++) {
        if (succeeded && i >= input_count)
            outputs[i - input_count] =
                copy_context_output(context, kiln_output_at(p, i - input_count).name);
        if (buffers[i].mapping)
            munmap(buffers[i].mapping, buffers[i].length);
    }
    return succeeded ? outputs : NULL;
}

kiln_tensor *try_run(const kiln_program *p, const kiln_options *options, const kiln_tensor *inputs,
                     const char **error) {
    kiln_executable *executable = kiln_compile(p, options);
    kiln_context *context = kiln_context_create(executable);
    kiln_tensor *first = run_guarded(p, context, inputs, false);
    kiln_tensor *second = first ? run_guarded(p, context, inputs, true) : NULL;
    *error = second ? NULL : kiln_last_error();
    for (int i = 0; second && i < kiln_output_count(p); i++)
        if (memcmp(first[i].data, second[i].data, kiln_tensor_bytes(&first[i])) != 0)
            *error = test_format("output %d differs between two runs", i);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return *error ? NULL : second;
}

kiln_tensor *run_program(const kiln_program *p, const kiln_options *options,
                         const kiln_tensor *inputs) {
    const char *error = NULL;
    kiln_tensor *outputs = try_run(p, options, inputs, &error);
    cr_assert(outputs, "%s", error);
    return outputs;
}

// ---- The evaluator

static kiln_tensor *evaluate_outputs(const kiln_program *p, const kiln_tensor *inputs) {
    program_require_valid(p);
    const struct graph *graph = p->graph;
    struct bindings bindings = bindings_create(get_scratch_arena(), graph->dim_pool);
    const void **data = test_allocate(graph->inputs.count * sizeof(void *));
    for (int i = 0; i < graph->inputs.count; i++) {
        data[i] = inputs[i].data;
        const struct shape *shape = &graph->inputs.items[i]->shape;
        for (int axis = 0; axis < shape->rank; axis++)
            if (dim_has_kind(shape->dims[axis], DIM_SYMBOL))
                dim_bind(&bindings, shape->dims[axis], inputs[i].shape.at[axis]);
    }
    FOR_EACH (check, graph->checks)
        REQUIRE(is_relation_satisfied(check->relation, dim_evaluate(&bindings, check->a),
                                      dim_evaluate(&bindings, check->b)),
                "%s", check->message);
    kiln_tensor *outputs = test_allocate(graph->outputs.count * sizeof *outputs);
    void **destinations = test_allocate(graph->outputs.count * sizeof(void *));
    for (int i = 0; i < graph->outputs.count; i++) {
        struct shape shape = shape_evaluate(&bindings, &graph->outputs.items[i]->shape);
        outputs[i] = tensor_zeros(graph->outputs.items[i]->dtype, shape_export(&shape));
        destinations[i] = (void *)outputs[i].data;
    }
    graph_evaluate(graph, &(struct evaluation){&bindings, data}, graph->outputs.items, destinations,
                   graph->outputs.count);
    return outputs;
}

kiln_tensor *evaluate_program(const kiln_program *p, const kiln_tensor *inputs) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    kiln_tensor *outputs = evaluate_outputs(p, inputs);
    error_scope_leave(&scope);
    return outputs;
}

// ---- Expectations

static void expect_equal(const kiln_program *p, const char *configuration,
                         const kiln_tensor *actual, const kiln_tensor *expected, double tolerance) {
    cr_assert(actual && expected, "%s: %s", configuration, kiln_last_error());
    for (int i = 0; i < kiln_output_count(p); i++) {
        const char *difference = tensor_find_difference(actual[i], expected[i], tolerance);
        if (difference)
            cr_assert_fail("%s, output %d: %s, in\n%s", configuration, i, difference,
                           kiln_program_print(p));
    }
}

static bool has_effects(const kiln_program *p) {
    FOR_EACH (node, p->graph->nodes)
        if (node_is_effect(*node))
            return true;
    return false;
}

/// Returns the comma-separated names of all passes but the first, which cannot be disabled.
static const char *join_optional_pass_names(void) {
    const char *names = kiln_pass_name(1);
    for (int i = 2; kiln_pass_name(i); i++)
        names = test_format("%s,%s", names, kiln_pass_name(i));
    return names;
}

void expect_outputs(const kiln_program *p, const kiln_tensor *inputs, const kiln_tensor *expected,
                    double tolerance) {
    if (!has_effects(p))
        expect_equal(p, "the evaluator", evaluate_program(p, inputs), expected, tolerance);
    for (int i = 0; get_test_target(i); i++)
        expect_equal(p, get_test_target(i),
                     run_program(p, &(kiln_options){.target = get_test_target(i)}, inputs),
                     expected, tolerance);
    kiln_options unoptimized = {.disable = join_optional_pass_names()};
    expect_equal(p, "with no optimisations", run_program(p, &unoptimized, inputs), expected,
                 tolerance);
}

int count_program_kernels(const kiln_program *p, const char *disable) {
    kiln_executable *executable = kiln_compile(p, &(kiln_options){.disable = disable});
    cr_assert(executable, "%s", kiln_last_error());
    int count = kiln_executable_describe(executable).kernels;
    kiln_executable_destroy(executable);
    return count;
}

void expect_fused(const kiln_program *p, const kiln_tensor *inputs, int expected_count) {
    if (count_program_kernels(p, NULL) != expected_count)
        cr_assert_fail("expected %d kernels, but got\n%s", expected_count,
                       kiln_dump(p, NULL, "fusion"));
    expect_outputs(p, inputs, evaluate_program(p, inputs), 1e-5);
}

void expect_failure(bool failed, const char *const *substrings) {
    cr_assert(failed, "expected a failure about \"%s\"", substrings[0]);
    for (; *substrings; substrings++)
        cr_expect(strstr(kiln_last_error(), *substrings), "\"%s\" is not in: %s", *substrings,
                  kiln_last_error());
}
