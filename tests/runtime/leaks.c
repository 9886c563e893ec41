// Memory, mappings and descriptors, when allocations fail and when many programs are created and
// destroyed.
#include "cli/npy.h"
#include "tests/support/resources.h"
#include "tests/support/scaling.h"

#include <malloc.h>

struct scenario {
    const char *model;
    kiln_tensor inputs[16];
    bool has_cold_cache; ///< Whether each attempt has to compile.
};

/// Loads, compiles, runs and destroys the model.
static kiln_status load_and_run(const struct scenario *scenario) {
    kiln_program *p = kiln_load(scenario->model);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    kiln_status status = context ? KILN_OK : kiln_last_status();
    for (int i = 0; !status && i < kiln_input_count(p); i++)
        status = kiln_bind_input(context, kiln_input_at(p, i).name, &scenario->inputs[i]);
    if (!status && kiln_run(context) != KILN_OK) {
        status = kiln_last_status();
        cr_assert_eq(kiln_run(context), KILN_OK, "a second try: %s", kiln_last_error());
    }
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
    return status;
}

static void fail_each_allocation(const struct scenario *scenario) {
    cr_assert_eq(load_and_run(scenario), KILN_OK, "%s", kiln_last_error());
    count_allocations();
    int descriptor_count = count_open_descriptors();
    long failure_count = 0;
    for (long failing_index = 0; allocations.failure_countdown < 0; failing_index++) {
        if (scenario->has_cold_cache)
            use_new_cache();
        allocations.failure_countdown = failing_index;
        kiln_status status = load_and_run(scenario);
        cr_assert(status == KILN_OK ||
                      (status == KILN_NO_MEMORY && strstr(kiln_last_error(), "out of memory")),
                  "%s, allocation %ld: %s", scenario->model, failing_index, kiln_last_error());
        cr_assert_eq(allocations.allocated_count, allocations.released_count,
                     "%s, allocation %ld leaks", scenario->model, failing_index);
        failure_count += status != KILN_OK;
    }
    cr_expect(failure_count > 20 && count_open_descriptors() == descriptor_count &&
              !has_children());
    kiln_set_allocator(NULL);
}

static void fail_each_allocation_for(const char *fixture) {
    struct scenario scenario = {get_source_path(test_format("tests/frontend/%s", fixture))};
    kiln_program *p = kiln_load(scenario.model);
    FILE *file = fopen(test_format("%s/tensors.npy", scenario.model), "rb");
    file = file ? file : fopen(test_format("%s/x.npy", scenario.model), "rb");
    int count = kiln_input_count(p);
    kiln_program_destroy(p);
    for (int i = 0; i < count; i++)
        cr_assert(file && !npy_read(file, &scenario.inputs[i]));
    fail_each_allocation(&scenario);
    for (int i = 0; i < count; i++)
        free((void *)scenario.inputs[i].data);
    cr_assert(file && fclose(file) == 0);
}

Test(leaks, any_allocation_may_fail_for_paddle) {
    fail_each_allocation_for("paddle/residual");
    fail_each_allocation_for("paddle/ops/growing_array");
}

Test(leaks, any_allocation_may_fail_for_legacy_paddle) {
    fail_each_allocation_for("legacy/decoder");
}

Test(leaks, any_allocation_may_fail_for_onnx) {
    fail_each_allocation_for("onnx/functions");
    fail_each_allocation_for("onnx/settings_as_inputs");
}

Test(leaks, any_allocation_may_fail_for_tensorflow) {
    fail_each_allocation_for("tensorflow/array_growing_in_a_loop_frozen");
}

Test(leaks, any_allocation_may_fail_while_compiling_a_saved_program) {
    struct scenario scenario = {
        test_format("%s/saved.json", create_test_directory()), {F32(KILN_SHAPE(3), 1)}, true};
    kiln_program *p = create_test_program();
    add_output(p, kiln_relu(p, add_input_like(p, scenario.inputs[0])));
    cr_assert_eq(kiln_save(p, scenario.model), KILN_OK);
    fail_each_allocation(&scenario);
}

Test(leaks, a_thousand_programs_leak_nothing) {
    enum { WARM_UP = 20, PROGRAMS = 1000, SLACK_BYTES = 64 << 10, SLACK_MAPPINGS = 20 };
    enum { DISTINCT_PROGRAMS = 250 }; // The others load their kernels from the cache.
    count_allocations();
    for (int i = 0; i < WARM_UP; i++)
        cr_assert_geq(count_scaling_compilations(2 + i), 0);
    int descriptor_count = count_open_descriptors(), mappings = count_mappings();
    size_t heap_bytes = mallinfo2().uordblks; // The loader's, besides Kiln's own.
    for (int i = WARM_UP; i < WARM_UP + PROGRAMS; i++)
        cr_assert_geq(count_scaling_compilations(2 + i % DISTINCT_PROGRAMS), 0, "%s",
                      kiln_last_error());
    cr_expect_eq(allocations.live_bytes, 0);
    cr_expect_lt(mallinfo2().uordblks, heap_bytes + SLACK_BYTES);
    cr_expect_lt(count_mappings(), mappings + SLACK_MAPPINGS);
    cr_expect_eq(count_open_descriptors(), descriptor_count);
}

Test(leaks, any_allocation_may_fail_for_a_saved_model) {
    fail_each_allocation_for("saved_model/sharded_checkpoint");
}
