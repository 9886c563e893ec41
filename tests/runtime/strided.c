// Tensors with spare capacity along an axis, and caches that grow in place.
#include "tests/support/run.h"

#include "tests/support/resources.h"

#include <string.h>

#define ASSERT_OK(call) cr_assert_eq(call, KILN_OK, "%s", kiln_last_error())

enum { BATCH = 2, HEADS = 3, CAPACITY = 21, SIZE = 20, SENTINEL = 99 };

/// Returns a dense copy of the first `length` indices along axis 2 of `cache`.
static kiln_tensor copy_prefix(kiln_tensor cache, int64_t length) {
    kiln_tensor prefix = tensor_zeros(KILN_F32, KILN_SHAPE(BATCH, HEADS, length, SIZE));
    for (int64_t i = 0; i < tensor_count_elements(prefix); i++)
        tensor_set(prefix, i,
                   tensor_get(cache, i / (length * SIZE) * cache.shape.at[2] * SIZE +
                                         i % (length * SIZE)));
    return prefix;
}

static kiln_tensor create_cache(int64_t capacity) {
    return F32(KILN_SHAPE(BATCH, HEADS, capacity, SIZE), SENTINEL);
}

/// Checks that `cache` starts with `expected`, and is otherwise unwritten.
static void expect_cache(kiln_tensor cache, kiln_tensor expected) {
    int64_t length = expected.shape.at[2];
    cr_assert_null(tensor_find_difference(copy_prefix(cache, length), expected, 0));
    for (int64_t i = 0; i < tensor_count_elements(cache); i++)
        if (i / SIZE % cache.shape.at[2] >= length)
            cr_assert_eq(tensor_get(cache, i), SENTINEL);
}

/// One step of attention, with one cache for both keys and values.
static kiln_program *build_attention(void) {
    kiln_program *p = create_test_program();
    kiln_dim batch = kiln_symbol(p, "batch");
    kiln_var past =
        kiln_input(p, "past", KILN_F32, KILN_SHAPE(batch, HEADS, kiln_symbol(p, "length"), SIZE));
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(batch, HEADS, 1, SIZE));
    kiln_var present = kiln_concat(p, VARS(past, kiln_primitive_tanh(p, x)), 2);
    kiln_var scores = kiln_softmax(p, kiln_matmul(p, x, present, false, true, 0.5), -1);
    kiln_output(p, "present", present);
    kiln_output(p, "y", kiln_matmul(p, scores, present, false, false, 1));
    return p;
}

static kiln_context *create_context(const kiln_program *p, const kiln_options *options) {
    kiln_executable *executable = kiln_compile(p, options);
    kiln_context *context = kiln_context_create(executable);
    kiln_executable_destroy(executable);
    return context;
}

static void bind_past(kiln_context *context, kiln_tensor cache, int64_t length) {
    kiln_tensor past = {KILN_F32, KILN_SHAPE(BATCH, HEADS, length, SIZE), cache.data};
    ASSERT_OK(kiln_bind_input_strided(context, "past", &past, 2, cache.shape.at[2]));
}

static void bind_present(kiln_context *context, kiln_tensor cache) {
    ASSERT_OK(kiln_bind_output_strided(context, "present", (void *)cache.data,
                                       kiln_tensor_bytes(&cache), 2, cache.shape.at[2]));
}

/// Runs one step on `length` indices of `past`, and compares with the evaluator on dense tensors.
static void check_step(const kiln_program *p, kiln_context *context, kiln_tensor past,
                       int64_t length, kiln_tensor present) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(BATCH, HEADS, 1, SIZE));
    kiln_tensor *expected = evaluate_program(p, TENSORS(copy_prefix(past, length), x));
    bind_past(context, past, length);
    bind_present(context, present);
    ASSERT_OK(kiln_bind_input(context, "x", &x));
    ASSERT_OK(kiln_run(context));
    cr_assert_null(tensor_find_difference(copy_prefix(present, length + 1), expected[0], 1e-6));
    cr_assert_null(tensor_find_difference(copy_context_output(context, "y"), expected[1], 1e-5));
}

static void check_growth(const kiln_options *options) {
    kiln_program *p = build_attention();
    kiln_context *context = create_context(p, options);
    kiln_tensor cache = create_cache(CAPACITY);
    for (int length = 0; length < CAPACITY; length++) {
        check_step(p, context, cache, length, cache);
        expect_cache(cache, copy_prefix(cache, length + 1));
    }
    kiln_context_destroy(context);
}

Test(strided, a_cache_grows_from_empty_to_full) {
    for (int i = 0; get_test_target(i); i++)
        check_growth(&(kiln_options){2, get_test_target(i)});
    check_growth(&(kiln_options){.disable = "fusion"});
    check_growth(&(kiln_options){.disable = "placement"});
}

Test(strided, a_cache_moves_to_an_array_of_another_capacity) {
    kiln_program *p = build_attention();
    kiln_context *context = create_context(p, NULL);
    kiln_tensor small = tensor_random(KILN_F32, KILN_SHAPE(BATCH, HEADS, 7, SIZE));
    kiln_tensor large = create_cache(CAPACITY), reinterpreted = large;
    check_step(p, context, small, 5, large);
    expect_cache(large, copy_prefix(large, 6));
    reinterpreted.shape.at[2] = 9; // The same address, so the input must be copied.
    check_step(p, context, large, 6, reinterpreted);
    check_step(p, context, reinterpreted, 7, large);
    kiln_context_destroy(context);
}

Test(strided, an_append_moves_only_the_new_elements) {
    enum { LARGE_CAPACITY = 4096, MAX_KERNELS = 4 };
    kiln_program *p = create_test_program();
    kiln_tensor cache = create_cache(LARGE_CAPACITY), x = F32(KILN_SHAPE(BATCH, HEADS, 1, SIZE), 1);
    kiln_var past =
        kiln_input(p, "past", KILN_F32, KILN_SHAPE(BATCH, HEADS, kiln_symbol(p, "length"), SIZE));
    kiln_output(p, "present", kiln_concat(p, VARS(past, kiln_input(p, "x", KILN_F32, x.shape)), 2));
    kiln_context *context = create_context(p, NULL);
    bind_present(context, cache);
    ASSERT_OK(kiln_bind_input(context, "x", &x));
    for (int length = LARGE_CAPACITY - 2; length < LARGE_CAPACITY; length++) {
        kiln_kernel_profile kernels[MAX_KERNELS];
        size_t working_bytes = 1;
        bind_past(context, cache, length);
        ASSERT_OK(kiln_run_profiled(context, kernels, MAX_KERNELS));
        ASSERT_OK(kiln_context_bytes(context, &working_bytes));
        double moved_bytes = 0;
        for (int i = 0; i < MAX_KERNELS; i++)
            moved_bytes += kernels[i].bytes;
        cr_expect_eq(moved_bytes, 2.0 * (double)kiln_tensor_bytes(&x));
        cr_expect_eq(working_bytes, 0);
        cr_expect_eq(tensor_get(cache, (int64_t)length * SIZE), 1);
    }
    kiln_context_destroy(context);
}

Test(strided, an_append_is_not_fused_into_its_consumer) {
    kiln_program *p = create_test_program();
    kiln_var past =
        kiln_input(p, "past", KILN_F16, KILN_SHAPE(HEADS, kiln_symbol(p, "length"), SIZE));
    kiln_var x = kiln_input(p, "x", KILN_F16, KILN_SHAPE(HEADS, 1, SIZE));
    kiln_var present = kiln_concat(p, VARS(past, x), 1);
    kiln_output(p, "present", present);
    kiln_output(p, "widened", kiln_cast(p, present, KILN_F32));
    kiln_context *context = create_context(p, NULL);
    char *explanation = kiln_explain(context);
    const char *first_copy = strstr(explanation, "in place for");
    cr_expect(first_copy && strstr(first_copy + 1, "in place for"), "%s", explanation);
    kiln_free(explanation);
    kiln_context_destroy(context);
}

Test(strided, any_input_and_output_can_be_strided) {
    kiln_program *p = create_test_program();
    kiln_var past = kiln_input(p, "past", KILN_F32, KILN_SHAPE(BATCH, HEADS, 5, SIZE));
    kiln_output(p, "present", kiln_cumsum(p, past, 2, false, false));
    kiln_context *context = create_context(p, NULL);
    kiln_tensor source = tensor_random(KILN_F32, KILN_SHAPE(BATCH, HEADS, 8, SIZE));
    kiln_tensor destination = create_cache(CAPACITY);
    bind_past(context, source, 5);
    bind_present(context, destination);
    ASSERT_OK(kiln_run(context));
    expect_cache(destination, *run_program(p, NULL, TENSORS(copy_prefix(source, 5))));
    kiln_context_destroy(context);
}

Test(strided, a_tensor_that_does_not_fit_is_rejected_and_nothing_is_written) {
    kiln_context *context = create_context(build_attention(), NULL);
    kiln_tensor cache = create_cache(CAPACITY), x = F32(KILN_SHAPE(BATCH, HEADS, 1, SIZE), 1);
    EXPECT_FAILURE(kiln_bind_input_strided(context, "past", &cache, 2, 20), "input \"past\"",
                   "[2, 3, 21, 20]", "axis_capacity 20 on axis 2");
    EXPECT_FAILURE(kiln_bind_input_strided(context, "past", &cache, 4, 30), "axis 4");
    EXPECT_FAILURE(kiln_bind_input_strided(context, "past", &cache, -1, 30), "axis -1");
    ASSERT_OK(kiln_bind_input(context, "x", &x));
    EXPECT_FAILURE(kiln_run(context), "is not bound");
    ASSERT_OK(kiln_bind_input_strided(context, "past", &cache, 2, INT64_MAX));
    cr_expect_neq(kiln_run(context), KILN_OK);

    bind_past(context, cache, CAPACITY);
    bind_present(context, cache);
    EXPECT_FAILURE(kiln_run(context), "output \"present\"", "[2, 3, 22, 20]", "axis_capacity 21");
    bind_past(context, cache, 3);
    ASSERT_OK(kiln_bind_output_strided(context, "present", (void *)cache.data, 4000, 2, CAPACITY));
    EXPECT_FAILURE(kiln_run(context), "needs 8720 bytes", "bound to 4000");
    expect_cache(cache, copy_prefix(cache, 0));
    kiln_context_destroy(context);
}

Test(strided, a_length_up_to_a_prepared_one_allocates_nothing) {
    count_allocations();
    kiln_context *context = create_context(build_attention(), &(kiln_options){.threads = 1});
    kiln_tensor cache = create_cache(CAPACITY), x = F32(KILN_SHAPE(BATCH, HEADS, 1, SIZE), 1);
    ASSERT_OK(kiln_bind_input(context, "x", &x));
    bind_present(context, cache);
    bind_past(context, cache, CAPACITY - 1);
    ASSERT_OK(kiln_prepare(context));
    long allocated_count = allocations.allocated_count;
    for (int length = 0; length < CAPACITY; length++) {
        bind_past(context, cache, length);
        ASSERT_OK(kiln_run(context));
    }
    cr_expect_eq(allocations.allocated_count, allocated_count);
    kiln_context_destroy(context);
}
