// State that persists between runs: the caller's buffers, and parameters.
#include "tests/support/run.h"

#include "tests/support/resources.h"

#include <stdlib.h>
#include <string.h>

#define ASSERT_OK(call) cr_assert_eq(call, KILN_OK, "%s", kiln_last_error())

static void expect_close(kiln_tensor actual, kiln_tensor expected, double tolerance) {
    const char *difference = tensor_find_difference(actual, expected, tolerance);
    cr_assert(!difference, "%s", difference);
}

/// Calls `check` for every target, and for the best one with no fusion.
static void check_with_each_option(void (*check)(const kiln_options *)) {
    for (int i = 0; get_test_target(i); i++)
        check(&(kiln_options){.threads = 2, .target = get_test_target(i)});
    check(&(kiln_options){.disable = "fusion"});
}

/// A context whose input and output of the name "state" are one buffer.
static kiln_context *create_stateful_context(const kiln_program *p, const kiln_options *options,
                                             kiln_tensor state) {
    kiln_executable *executable = kiln_compile(p, options);
    kiln_context *context = kiln_context_create(executable);
    kiln_executable_destroy(executable);
    ASSERT_OK(kiln_bind_input(context, "state", &state));
    ASSERT_OK(kiln_bind_output(context, "state", (void *)state.data, kiln_tensor_bytes(&state)));
    return context;
}

// ---- A filter

enum { TAPS = 31, SAMPLES = 1000 };

/// The state is the latest TAPS - 1 samples. The new state is computed before the filter reads the
/// old one.
static kiln_program *build_fir_filter(kiln_tensor taps) {
    kiln_program *p = create_test_program();
    kiln_var state = kiln_input(p, "state", KILN_F32, KILN_SHAPE(1, 1, TAPS - 1));
    kiln_var block = kiln_input(p, "x", KILN_F32, KILN_SHAPE(1, 1, kiln_symbol(p, "samples")));
    kiln_var history = kiln_concat(p, VARS(state, block), 2);
    kiln_output(p, "state",
                kiln_slice(p, history, KILN_DIMS(2), KILN_DIMS(1 - TAPS), KILN_DIMS(INT64_MAX),
                           KILN_NO_DIMS));
    kiln_output(
        p, "y",
        kiln_conv1d(p, history, kiln_flip(p, add_tensor_constant(p, taps), KILN_DIMS(2)), NULL));
    return p;
}

static kiln_tensor compute_reference_filter(kiln_tensor x, kiln_tensor taps) {
    kiln_tensor y = tensor_zeros(KILN_F32, x.shape);
    for (int i = 0; i < SAMPLES; i++) {
        double sum = 0;
        for (int tap = 0; tap < TAPS && tap <= i; tap++)
            sum += tensor_get(taps, tap) * tensor_get(x, i - tap);
        tensor_set(y, i, sum);
    }
    return y;
}

static void check_filter(const kiln_options *options) {
    // Shorter than the state, as long, and longer. An empty one is rejected, with no side effect.
    static const int blocks[] = {1, 7, 0, 29, 30, 31, 64, 64, 64, 3, 707};
    kiln_tensor taps = tensor_random(KILN_F32, KILN_SHAPE(1, 1, TAPS));
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 1, SAMPLES));
    kiln_tensor state = tensor_zeros(KILN_F32, KILN_SHAPE(1, 1, TAPS - 1));
    kiln_tensor y = tensor_zeros(KILN_F32, x.shape);
    kiln_program *p = build_fir_filter(taps);
    kiln_tensor *single_run = run_program(p, options, TENSORS(state, x));
    kiln_context *context = create_stateful_context(p, options, state);
    for (int i = 0, offset = 0; offset < SAMPLES; offset += blocks[i++]) {
        kiln_tensor block = {KILN_F32, KILN_SHAPE(1, 1, blocks[i]), (const float *)x.data + offset};
        ASSERT_OK(kiln_bind_input(context, "x", &block));
        ASSERT_OK(
            kiln_bind_output(context, "y", (float *)y.data + offset, kiln_tensor_bytes(&block)));
        if (blocks[i] == 0)
            EXPECT_FAILURE(kiln_run(context), "the window must fit");
        else
            ASSERT_OK(kiln_run(context));
    }
    kiln_context_destroy(context);
    expect_close(state, single_run[0], 0);
    expect_close(y, single_run[1], 0);
    expect_close(y, compute_reference_filter(x, taps), 1e-6);
}

Test(state, a_filter_run_in_blocks_equals_one_long_run) {
    check_with_each_option(check_filter);
}

// ---- A stencil

enum { ROWS = 203, COLUMNS = 331, STEPS = 4 };

/// Replaces each cell that is off the border with the mean of its four neighbours.
static kiln_var add_jacobi_step(kiln_program *p, kiln_var grid) {
    static const int corners[4][2] = {{0, 1}, {2, 1}, {1, 0}, {1, 2}};
    kiln_var sum = KILN_NO_VAR;
    for (int i = 0; i < 4; i++) {
        int row = corners[i][0], column = corners[i][1];
        kiln_var neighbours =
            kiln_slice(p, grid, KILN_NO_DIMS, KILN_DIMS(row, column),
                       KILN_DIMS(row + ROWS - 2, column + COLUMNS - 2), KILN_NO_DIMS);
        sum = i ? kiln_add(p, sum, neighbours) : neighbours;
    }
    return kiln_update_slice(p, grid, kiln_scale(p, sum, 0.25, 0, true), KILN_NO_DIMS,
                             KILN_DIMS(1, 1), KILN_DIMS(-1, -1), KILN_NO_DIMS);
}

static kiln_program *build_stencil(int steps) {
    kiln_program *p = create_test_program();
    kiln_var grid = kiln_input(p, "state", KILN_F64, KILN_SHAPE(ROWS, COLUMNS));
    for (int step = 0; step < steps; step++)
        grid = add_jacobi_step(p, grid);
    kiln_output(p, "state", grid);
    return p;
}

static kiln_tensor compute_reference_step(kiln_tensor grid) {
    const double (*old)[COLUMNS] = (const double (*)[COLUMNS])grid.data;
    double (*next)[COLUMNS] = memcpy(test_allocate(ROWS * sizeof *old), old, ROWS * sizeof *old);
    for (int i = 1; i < ROWS - 1; i++)
        for (int j = 1; j < COLUMNS - 1; j++)
            next[i][j] = (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4;
    return (kiln_tensor){KILN_F64, grid.shape, next};
}

static void check_stencil(const kiln_options *options) {
    kiln_tensor grid = tensor_random(KILN_F64, KILN_SHAPE(ROWS, COLUMNS)), expected = grid;
    kiln_tensor *single_run = run_program(build_stencil(STEPS), options, &grid);
    kiln_context *context = create_stateful_context(build_stencil(1), options, grid);
    for (int step = 0; step < STEPS; step++) {
        expected = compute_reference_step(expected);
        ASSERT_OK(kiln_run(context));
    }
    kiln_context_destroy(context);
    expect_close(grid, *single_run, 0);
    expect_close(grid, expected, 0);
}

Test(state, a_stencil_stepped_in_place_equals_one_long_run) {
    check_with_each_option(check_stencil);
}

Test(state, two_buffers_can_be_swapped) {
    kiln_program *p = create_test_program();
    kiln_tensor a = F32(KILN_SHAPE(37), 1), b = F32(KILN_SHAPE(37), 2);
    kiln_var first = kiln_input(p, "state", a.dtype, a.shape);
    kiln_output(p, "state", kiln_input(p, "other", b.dtype, b.shape));
    kiln_output(p, "other", first);
    kiln_context *context = create_stateful_context(p, NULL, a);
    ASSERT_OK(kiln_bind_input(context, "other", &b));
    ASSERT_OK(kiln_bind_output(context, "other", (void *)b.data, kiln_tensor_bytes(&b)));
    ASSERT_OK(kiln_run(context));
    kiln_context_destroy(context);
    expect_close(a, F32(a.shape, 2), 0);
    expect_close(b, F32(b.shape, 1), 0);
}

// ---- Parameters

enum { FILTER, SCALE, BIAS, MEAN, VARIANCE, MATRIX, GAIN, UNUSED, WEIGHT_COUNT };
enum { CHANNELS = 32, SIDE = 16, CLASSES = 19 };

static const char *const weight_names[WEIGHT_COUNT] = {"filter",   "scale",  "bias", "mean",
                                                       "variance", "matrix", "gain", "unused"};

static kiln_tensor create_random_weight(int weight_index) {
    kiln_tensor weight =
        tensor_random(KILN_F32, weight_index == FILTER   ? KILN_SHAPE(CHANNELS, CHANNELS, 3, 3)
                                : weight_index == MATRIX ? KILN_SHAPE(CHANNELS, CLASSES)
                                : weight_index == GAIN   ? KILN_SCALAR
                                                         : KILN_SHAPE(CHANNELS));
    for (int i = 0; weight_index == VARIANCE && i < CHANNELS; i++)
        tensor_set(weight, i, tensor_get(weight, i) + 1.5);
    return weight;
}

/// A convolution with a batch norm, and a dense layer. The weights in `parameter_mask` are
/// parameters, and the rest are constants.
static kiln_program *build_classifier(const kiln_tensor *weights, unsigned parameter_mask) {
    kiln_program *p = kiln_program_create();
    kiln_var w[WEIGHT_COUNT];
    for (int i = 0; i < WEIGHT_COUNT; i++)
        w[i] = parameter_mask >> i & 1
                   ? kiln_parameter(p, weight_names[i], KILN_F32, weights[i].shape, weights[i].data)
                   : add_tensor_constant(p, weights[i]);
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(1, CHANNELS, SIDE, SIDE));
    x = kiln_conv2d(p, x, w[FILTER], &(kiln_conv_options){.padding = KILN_DIMS(1, 1)});
    x = kiln_batchnorm(p, x, w[SCALE], w[BIAS], w[MEAN], w[VARIANCE], 1e-5, KILN_NCHW);
    x = kiln_reduce_mean(p, kiln_relu(p, x), KILN_DIMS(2, 3), false);
    kiln_output(p, "y", kiln_multiply(p, kiln_matmul(p, x, w[MATRIX], false, false, 1), w[GAIN]));
    return p;
}

struct model {
    kiln_tensor x, weights[WEIGHT_COUNT];
    kiln_executable *executable;
    kiln_context *context;
};

static struct model model_create(unsigned parameter_mask, const kiln_options *options) {
    struct model m = {tensor_random(KILN_F32, KILN_SHAPE(1, CHANNELS, SIDE, SIDE))};
    for (int i = 0; i < WEIGHT_COUNT; i++)
        m.weights[i] = create_random_weight(i);
    kiln_program *p = build_classifier(m.weights, parameter_mask);
    m.executable = kiln_compile(p, options);
    kiln_program_destroy(p);
    m.context = kiln_context_create(m.executable);
    ASSERT_OK(kiln_bind_input(m.context, "x", &m.x));
    return m;
}

static void model_destroy(const struct model *m) {
    kiln_context_destroy(m->context);
    kiln_executable_destroy(m->executable);
}

/// Overwrites the argument of kiln_set_parameter after the call, to check that the executable
/// copied it.
static void replace_parameter(struct model *m, int weight_index, kiln_tensor value) {
    m->weights[weight_index] = value;
    size_t bytes = kiln_tensor_bytes(&value);
    value.data = memcpy(test_allocate(bytes), value.data, bytes);
    ASSERT_OK(kiln_set_parameter(m->executable, weight_names[weight_index], &value));
    memset((void *)value.data, 0xff, bytes);
}

/// Compares a run with the evaluator's result for the current weights as constants.
static void expect_current_result(const struct model *m) {
    kiln_tensor y;
    ASSERT_OK(kiln_run(m->context));
    ASSERT_OK(kiln_get_output(m->context, "y", &y));
    kiln_program *p = build_classifier(m->weights, 0);
    expect_close(y, *evaluate_program(p, &m->x), 2e-5);
    kiln_program_destroy(p);
}

static void check_replacements(unsigned parameter_mask, const kiln_options *options) {
    struct model m = model_create(parameter_mask, options);
    expect_current_result(&m);
    int compiled = kiln_executable_describe(m.executable).compiled;
    for (int i = 0; i < WEIGHT_COUNT; i++) {
        if (parameter_mask >> i & 1) {
            replace_parameter(&m, i, create_random_weight(i));
            expect_current_result(&m);
        }
    }
    cr_expect_eq(kiln_executable_describe(m.executable).compiled, compiled);
    model_destroy(&m);
}

Test(parameters, each_replacement_gives_the_new_result_and_compiles_nothing) {
    check_replacements(~0U, NULL);
    check_replacements(~0U, &(kiln_options){.target = "portable", .disable = "winograd"});
}

Test(parameters, constants_that_are_folded_with_them_outlive_the_program) {
    check_replacements(1 << FILTER | 1 << MATRIX, NULL);
    check_replacements(1 << VARIANCE | 1 << GAIN, NULL);
}

Test(parameters, they_cost_no_more_kernels_than_constants) {
    struct model with_parameters = model_create(~0U, NULL), with_constants = model_create(0, NULL);
    cr_expect_eq(kiln_executable_describe(with_parameters.executable).kernels,
                 kiln_executable_describe(with_constants.executable).kernels);
    model_destroy(&with_parameters);
    model_destroy(&with_constants);
}

Test(parameters, a_scale_that_becomes_infinite_gives_infinities_and_not_nan) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(3, 2), 1, 2), scale = F32(KILN_SHAPE(20), 1), y;
    kiln_var weights = add_tensor_constant(p, F32(KILN_SHAPE(2, 20), 1, 0, -1));
    kiln_var product = kiln_matmul(p, add_input_like(p, x), weights, false, false, 1);
    add_output(p, kiln_multiply(p, product,
                                kiln_parameter(p, "scale", KILN_F32, scale.shape, scale.data)));
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    ASSERT_OK(kiln_set_parameter(executable, "scale", TENSORS(F32(scale.shape, INFINITY))));
    cr_assert(!kiln_bind_input(context, "x0", &x) && !kiln_run(context) &&
              !kiln_get_output(context, "y0", &y));
    // The first row of the product starts with -1, 2 and -1.
    cr_expect(tensor_get(y, 0) == -INFINITY && tensor_get(y, 1) == INFINITY &&
              tensor_get(y, 2) == -INFINITY);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}

Test(parameters, every_context_sees_a_replacement_and_no_other_executable_does) {
    kiln_program *p = create_test_program();
    kiln_output(p, "y", kiln_parameter(p, "w", KILN_I32, KILN_SHAPE(2), (int32_t[]){1, 2}));
    kiln_executable *changed = kiln_compile(p, NULL), *other = kiln_compile(p, NULL);
    kiln_context *contexts[] = {kiln_context_create(changed), kiln_context_create(changed),
                                kiln_context_create(other)};
    kiln_tensor old = TENSOR(KILN_I32, KILN_SHAPE(2), 1, 2),
                new = TENSOR(KILN_I32, old.shape, 3, 4);
    ASSERT_OK(kiln_run(contexts[0]));
    ASSERT_OK(kiln_set_parameter(changed, "w", &new));
    for (int i = 0; i < 3; i++) {
        kiln_tensor y;
        cr_assert(!kiln_run(contexts[i]) && !kiln_get_output(contexts[i], "y", &y));
        expect_close(y, i < 2 ? new : old, 0);
        kiln_context_destroy(contexts[i]);
    }
    expect_close(*run_program(p, NULL, NULL), old, 0);
    kiln_executable_destroy(changed);
    kiln_executable_destroy(other);
}

Test(parameters, an_invalid_replacement_is_rejected_and_changes_nothing) {
    struct model m = model_create(1 << FILTER | 1 << MATRIX, NULL);
    kiln_executable *x = m.executable;
    expect_current_result(&m);
    replace_parameter(&m, MATRIX, create_random_weight(MATRIX));
    kiln_dims shape = m.weights[MATRIX].shape;
    kiln_tensor transposed = tensor_zeros(KILN_F32, KILN_SHAPE(CLASSES, CHANNELS));
    kiln_tensor wide = tensor_zeros(KILN_F64, shape);
    EXPECT_FAILURE(kiln_set_parameter(x, "matrix", &transposed), "\"matrix\"", "f32[32, 19]",
                   "f32[19, 32]");
    EXPECT_FAILURE(kiln_set_parameter(x, "matrix", &wide), "f64[32, 19]");
    EXPECT_FAILURE(kiln_set_parameter(x, "matrix", &(kiln_tensor){KILN_F32, shape}), "no data");
    EXPECT_FAILURE(kiln_set_parameter(x, "matrix", NULL), "NULL");
    EXPECT_FAILURE(kiln_set_parameter(x, "scale", &m.weights[SCALE]), "no parameter \"scale\"");
    EXPECT_FAILURE(kiln_set_parameter(x, NULL, &transposed), "no parameter");
    cr_expect_neq(kiln_set_parameter(NULL, "matrix", &transposed), KILN_OK);
    expect_current_result(&m);
    model_destroy(&m);
}

Test(parameters, two_cannot_share_a_name) {
    kiln_program *p = create_test_program();
    for (int i = 0; i < 2; i++)
        kiln_parameter(p, "w", KILN_F32, KILN_SCALAR, &(float){1});
    EXPECT_FAILURE(kiln_program_validate(p), "parameter #1", "already in use");
}

/// Repacking needs working memory, and a prepared run needs none, so this shows which took place.
static long count_run_allocations(const struct model *m) {
    long before = allocations.allocated_count;
    ASSERT_OK(kiln_run(m->context));
    return allocations.allocated_count - before;
}

Test(parameters, several_replacements_are_repacked_once) {
    count_allocations();
    struct model m = model_create(~0U, &(kiln_options){.threads = 1});
    ASSERT_OK(kiln_prepare(m.context));
    replace_parameter(&m, FILTER, create_random_weight(FILTER));
    long repack_allocations = count_run_allocations(&m);
    cr_expect_gt(repack_allocations, 0);
    cr_expect_eq(count_run_allocations(&m), 0);
    for (int i = 0; i < 3; i++)
        replace_parameter(&m, FILTER, create_random_weight(FILTER));
    cr_expect_eq(count_run_allocations(&m), repack_allocations);
    replace_parameter(&m, MATRIX, create_random_weight(MATRIX));
    ASSERT_OK(kiln_prepare(m.context));
    cr_expect_eq(count_run_allocations(&m), 0);
    expect_current_result(&m);
    model_destroy(&m);
}

Test(parameters, a_repacking_that_runs_out_of_memory_is_finished_by_the_next_run) {
    count_allocations();
    struct model m = model_create(~0U, &(kiln_options){.threads = 1});
    ASSERT_OK(kiln_prepare(m.context));
    replace_parameter(&m, SCALE, create_random_weight(SCALE));
    long repack_allocations = count_run_allocations(&m);
    for (int half = 0; half <= 2; half++) { // The first allocation, the middle one and the last.
        replace_parameter(&m, SCALE, create_random_weight(SCALE));
        allocations.failure_countdown = (repack_allocations - 1) * half / 2;
        cr_expect_eq(kiln_run(m.context), KILN_NO_MEMORY);
        expect_current_result(&m);
    }
    model_destroy(&m);
}
