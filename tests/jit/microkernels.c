// Code that layers and programs share: microkernels, literals and offsets as arguments, and the
// precompiled file.
#include "driver/compile.h"
#include "driver/options.h"
#include "jit/cache/precompiled.h"
#include "target/host.h"
#include "tests/support/system.h"

#include <unistd.h>

struct convolution {
    int size, input_count, output_count, window, stride, group_count;
};

/// Adds relu(conv2d(x) + bias) of a new channels-last input, and returns that input's value.
static kiln_tensor add_layer(kiln_program *p, struct convolution c) {
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, c.size, c.size, c.input_count));
    kiln_var filter = add_random_weights(
        p, KILN_SHAPE(c.output_count, c.input_count / c.group_count, c.window, c.window));
    kiln_var y = kiln_conv2d(p, add_input_like(p, x), filter,
                             &(kiln_conv_options){.stride = KILN_DIMS(c.stride, c.stride),
                                                  .padding = KILN_DIMS(c.window / 2, c.window / 2),
                                                  .data_format = KILN_NHWC});
    add_output(p, kiln_relu(p, kiln_add(p, y, add_random_weights(p, KILN_SHAPE(c.output_count)))));
    return x;
}

/// Calls `check` with the plan of `p` for `target`, which need not run here.
static void check_plan(const kiln_program *p, const char *target,
                       void (*check)(const struct plan *plan)) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        cr_assert_fail("%s", kiln_last_error());
    kiln_options options = options_resolve(p, NULL);
    options.target = target;
    check(compile_plan(p, &options, get_scratch_arena(), NULL, NULL));
    error_scope_leave(&scope);
}

static bool calls_microkernel(const struct dispatch *dispatch, int index) {
    FOR_EACH (argument, dispatch->kernel->arguments)
        if (argument->kind == ARGUMENT_MICROKERNEL && argument->microkernel_index == index)
            return true;
    return false;
}

/// Whether the microkernel holds a contraction's own arithmetic, rather than copies or control.
static bool is_arithmetic(const struct microkernel *microkernel) {
    return strcmp(microkernel->name, "GEMM") == 0 ||
           strcmp(microkernel->name, "sliding window") == 0 ||
           strstr(microkernel->name, "Winograd");
}

static void expect_shared_arithmetic(const struct plan *plan) {
    int shared_count = 0;
    for (int i = 0; i < plan->microkernels.list.count; i++) {
        const struct microkernel *microkernel = &plan->microkernels.list.items[i];
        shared_count += is_arithmetic(microkernel);
        FOR_EACH (dispatch, plan->dispatches)
            cr_expect(!is_arithmetic(microkernel) || calls_microkernel(dispatch, i),
                      "%s has its own %s", plan->target->name, microkernel->name);
    }
    cr_expect_gt(shared_count, 0);
}

// Each pair has the same kind of layer, in different sizes.
static const struct convolution pairs[][2] = {
    {{18, 40, 64, 1, 1, 1}, {11, 100, 128, 1, 1, 1}},
    {{12, 520, 64, 1, 1, 1}, {9, 770, 128, 1, 1, 1}},
    {{40, 64, 64, 3, 1, 1}, {34, 96, 128, 3, 1, 1}},
    {{32, 64, 64, 3, 1, 64}, {48, 128, 128, 3, 1, 128}},
};

Test(microkernels, layers_of_different_sizes_share_their_arithmetic) {
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        kiln_program *p = create_test_program();
        kiln_tensor first = add_layer(p, pairs[i][0]), second = add_layer(p, pairs[i][1]);
        check_plan(p, "avx2", expect_shared_arithmetic);
        check_plan(p, "avx512", expect_shared_arithmetic);
        expect_fused(p, TENSORS(first, second), 2);
    }
}

// ---- Arguments

/// Runs max(x + shift, minimum), and returns the number of kernels that it compiled.
static int run_with_literals(kiln_dtype dtype, double shift, double minimum, kiln_tensor expected) {
    kiln_program *p = create_test_program();
    kiln_tensor x = TENSOR(dtype, KILN_SHAPE(3), -9, 0, 9);
    kiln_var y =
        kiln_add(p, add_input_like(p, x), kiln_primitive_const_scalar(p, dtype, shift, NULL));
    add_output(p, kiln_primitive_max(p, y, kiln_primitive_const_scalar(p, dtype, minimum, NULL)));
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(!kiln_bind_input(context, "x0", &x) && !kiln_run(context), "%s", kiln_last_error());
    const char *difference =
        tensor_find_difference(copy_context_output(context, "y0"), expected, 0);
    cr_expect_null(difference, "%s", difference);
    int compiled_count = kiln_executable_describe(executable).compiled;
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return compiled_count;
}

Test(microkernels, another_literal_compiles_nothing) {
    use_new_cache();
    const kiln_dtype dtypes[] = {KILN_I8, KILN_I16, KILN_I32, KILN_I64, KILN_F32, KILN_F64};
    for (const kiln_dtype *dtype = dtypes; dtype < dtypes + COUNT_OF(dtypes); dtype++) {
        cr_expect_eq(run_with_literals(*dtype, 3, 1, TENSOR(*dtype, KILN_SHAPE(3), 1, 3, 12)), 1);
        cr_expect_eq(run_with_literals(*dtype, -2, -5, TENSOR(*dtype, KILN_SHAPE(3), -5, -2, 7)),
                     0);
    }
}

Test(microkernels, a_nan_literal_propagates) {
    run_with_literals(KILN_F32, 3, NAN, F32(KILN_SHAPE(3), NAN));
    run_with_literals(KILN_F32, NAN, 3, F32(KILN_SHAPE(3), NAN));
}

Test(microkernels, slices_at_different_offsets_share_a_kernel) {
    enum { STEP_COUNT = 8, WIDTH = 24 };
    use_new_cache();
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(STEP_COUNT * WIDTH));
    kiln_var steps = add_input_like(p, x);
    for (kiln_dim step = 1; step < STEP_COUNT; step++) {
        kiln_var slice = kiln_slice(p, steps, KILN_DIMS(0), KILN_DIMS(step * WIDTH),
                                    KILN_DIMS((step + 1) * WIDTH), (kiln_dims){0});
        add_output(p, kiln_relu(p, slice));
    }
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(!kiln_bind_input(context, "x0", &x) && !kiln_prepare(context));
    kiln_executable_info info = kiln_executable_describe(executable);
    cr_expect(info.kernels == STEP_COUNT - 1 && info.compiled == 1, "%d kernels, %d compiled",
              info.kernels, info.compiled);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    expect_fused(p, TENSORS(x), STEP_COUNT - 1);
}

// ---- The precompiled file

static const char *get_compiler_path(void) {
    return getenv("KILN_COMPILER") ? getenv("KILN_COMPILER") : get_build_path("kiln-compiler");
}

static struct file_contents read_precompiled_file(void) {
    const char *compiler = get_compiler_path();
    int directory_length = (int)(strrchr(compiler, '/') - compiler);
    return read_file(test_format("%.*s/" PRECOMPILED_FILE_NAME, directory_length, compiler));
}

static void expect_precompiled_arithmetic(const struct plan *plan) {
    struct file_contents file = read_precompiled_file();
    FOR_EACH (microkernel, plan->microkernels.list)
        cr_expect(
            !is_arithmetic(microkernel) ||
                precompiled_find((struct bytes){file.data, file.size}, microkernel->code).size,
            "%s of %s is not precompiled", microkernel->name, plan->target->name);
}

Test(microkernels, common_layers_are_precompiled) {
    kiln_program *p = create_test_program();
    for (int i = 0; i < COUNT_OF(pairs); i++)
        add_layer(p, pairs[i][1]);
    bool is_x86 = host_get_architecture_features() & FEATURE_AVX2;
    check_plan(p, is_x86 ? "avx2" : "portable", expect_precompiled_arithmetic);
    check_plan(p, is_x86 ? "avxvnni" : "portable", expect_precompiled_arithmetic);
    check_plan(p, is_x86 ? "avx512" : "portable", expect_precompiled_arithmetic);
}

Test(microkernels, a_missing_or_corrupt_precompiled_file_gives_the_same_bits) {
    kiln_program *p = create_test_program();
    kiln_tensor x = add_layer(p, pairs[0][0]);
    use_new_cache();
    kiln_tensor expected = run_program(p, NULL, TENSORS(x))[0];
    struct file_contents file = read_precompiled_file();
    const char *directory = create_test_directory(), *link = test_format("%s/compiler", directory);
    cr_assert_eq(symlink(get_compiler_path(), link), 0);
    setenv("KILN_COMPILER", link, 1);
    for (int round = 0; round < 2; round++) {
        use_new_cache();
        cr_expect_null(tensor_find_difference(run_program(p, NULL, TENSORS(x))[0], expected, 0));
        for (size_t i = 100; i < file.size; i += 509)
            file.data[i] ^= 0x55;
        write_file_in(directory, PRECOMPILED_FILE_NAME, file);
    }
}
