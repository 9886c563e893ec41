// Differential tests: random programs must match the evaluator on every target, with guard pages
// around their buffers.
//
// KILN_FUZZ_SEEDS=FIRST,COUNT overrides the default seeds.
#include "target/target.h"
#include "tests/fuzz/sample.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_SEED_COUNT = 200, SHARD_COUNT = 2 };

static const char *describe_difference(kiln_tensor actual, kiln_tensor expected,
                                       const struct sample_value *value) {
    double tolerance =
        value->is_exact ? 0 : value->magnitude_bound * (value->dtype == KILN_F64 ? 1e-14 : 2e-6);
    for (int64_t i = 0;
         tolerance > 0 && i < tensor_count_elements(expected) && i < tensor_count_elements(actual);
         i++)
        if (fabs(tensor_get(actual, i) - tensor_get(expected, i)) <= tolerance)
            tensor_set(actual, i, tensor_get(expected, i));
    return tensor_find_difference(actual, expected, 0);
}

/// Returns a program that runs `inner` in a branch in a loop. Its inputs and outputs are
/// loop-carried, so even their sizes are data-dependent.
static kiln_program *wrap_in_control_flow(const kiln_program *inner) {
    kiln_program *p = kiln_program_create();
    int input_count = kiln_input_count(inner), output_count = kiln_output_count(inner),
        carried_count = input_count + output_count + 1;
    kiln_var *values = test_allocate(carried_count * sizeof *values),
             *results = test_allocate(output_count * sizeof *values);
    unsigned *dynamic_axes = test_allocate(carried_count * sizeof *dynamic_axes);
    for (int i = 0; i < input_count + output_count; i++) {
        kiln_port port =
            i < input_count ? kiln_input_at(inner, i) : kiln_output_at(inner, i - input_count);
        kiln_dims shape = kiln_var_shape(inner, port.value);
        for (int axis = 0; axis < shape.count; axis++) {
            if (kiln_dim_is_constant(shape.at[axis]))
                continue;
            dynamic_axes[i] |= 1U << axis;
            shape.at[axis] = i < input_count ? kiln_symbol(p, test_format("%d_%d_", i, axis)) : 0;
        }
        kiln_dtype dtype = kiln_var_dtype(inner, port.value);
        values[i] = i < input_count ? kiln_input(p, port.name, dtype, shape)
                                    : kiln_fill_constant(p, dtype, shape, 0, NULL);
    }
    kiln_var *is_first = &values[carried_count - 1];
    *is_first = kiln_fill_constant(p, KILN_BOOL, KILN_SCALAR, 1, NULL);
    kiln_while(p, *is_first, values, carried_count, dynamic_axes);
    kiln_var condition = *is_first;
    kiln_if(p, condition);
    kiln_include(p, inner, values, results);
    kiln_else(p, results, output_count);
    kiln_end_if(p, values + input_count, output_count);
    *is_first = kiln_primitive_logical_not(p, condition);
    kiln_end_while(p, condition, values, carried_count);
    for (int i = 0; i < output_count; i++)
        add_output(p, values[input_count + i]);
    return p;
}

/// Runs `p`, which is equivalent to `s->p`, on the first `target_count` targets. Returns the first
/// mismatch with the evaluator, or NULL.
static const char *find_mismatch(const struct sample *s, const kiln_program *p, int target_count) {
    const kiln_tensor *expected = evaluate_program(s->p, s->inputs.items);
    if (!expected)
        return kiln_last_error();
    for (int t = 0; t < target_count && get_test_target(t); t++) {
        const char *failure = NULL;
        const kiln_tensor *actual =
            try_run(p, &(kiln_options){.target = get_test_target(t)}, s->inputs.items, &failure);
        for (int i = 0; !failure && i < s->outputs.count; i++)
            failure = describe_difference(actual[i], expected[i], &s->outputs.items[i]);
        if (failure)
            return test_format("%s: %s", get_test_target(t), failure);
    }
    return NULL;
}

static void check_seed(int seed) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        cr_assert_fail("seed %d: %s", seed, kiln_last_error());
    struct sample s = sample_create(seed);
    kiln_program *nested = seed % 4 < 2 ? wrap_in_control_flow(s.p) : NULL;
    const kiln_program *p = s.p;
    const char *failure = find_mismatch(&s, p, INT_MAX);
    if (!failure && nested)
        failure = find_mismatch(&s, p = nested, 1);
    if (failure)
        cr_expect_fail("seed %d, %s, in\n%s%s", seed, failure, kiln_program_print(p),
                       kiln_dump(p, NULL, "fusion"));
    kiln_program_destroy(nested);
    kiln_program_destroy(s.p);
    release_test_memory();
    error_scope_leave(&scope);
}

/// Shards run in parallel.
static void check_shard(int shard) {
    char *seed_range = getenv("KILN_FUZZ_SEEDS");
    long first = seed_range ? strtol(seed_range, &seed_range, 10) : 0;
    long count = seed_range && *seed_range ? strtol(seed_range + 1, NULL, 10)
                 : seed_range              ? 1
                                           : DEFAULT_SEED_COUNT;
    for (long seed = first + shard; seed < first + count; seed += SHARD_COUNT) {
        if (seed_range) // Shows the progress of a long run, and which seed crashed.
            fprintf(stderr, "seed %ld\n", seed);
        check_seed((int)seed);
    }
}

Test(fuzz, even_seeds) {
    check_shard(0);
}

Test(fuzz, odd_seeds) {
    check_shard(1);
}

Test(fuzz, regression_seeds) {
    check_seed(483);  // An i32 division, which GCC could not vectorise for the portable target.
    check_seed(1050); // A size that the cost model estimates as 0.
}
