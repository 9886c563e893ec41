// Programs whose axes come from static inputs.
#include "tests/support/run.h"

#include <pthread.h>

#define I64(shape, ...) tensor_from_values(KILN_I64, shape, DOUBLES(__VA_ARGS__))

/// Twice the sums of x, over the axis that the second input gives.
static kiln_program *build_doubled_sums(void) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "rows"), 3));
    kiln_var sums = kiln_reduce_sum(
        p, x, kiln_dims_of(p, kiln_input(p, "axis", KILN_I64, KILN_SHAPE(1))), false);
    kiln_output(p, "y", kiln_add(p, sums, sums));
    return p;
}

static void expect_run(kiln_context *context, kiln_tensor expected) {
    kiln_tensor y;
    cr_assert(!kiln_run(context) && !kiln_get_output(context, "y", &y), "%s", kiln_last_error());
    cr_expect_null(tensor_find_difference(y, expected, 0));
}

Test(specialization, a_run_uses_the_current_value_of_a_static_input) {
    kiln_executable *executable = kiln_compile(build_doubled_sums(), NULL);
    kiln_context *context = kiln_context_create(executable);
    kiln_tensor x = F32(KILN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6), axis = I64(KILN_SHAPE(1), 0), y;
    cr_assert(!kiln_bind_input(context, "x", &x) && !kiln_bind_input(context, "axis", &axis));
    cr_assert(!kiln_get_output(context, "y", &y) && y.shape.at[0] == 3);
    for (int iteration = 0; iteration < 3; iteration++) {
        tensor_set(axis, 0, 0);
        expect_run(context, F32(KILN_SHAPE(3), 10, 14, 18));
        tensor_set(axis, 0, -1);
        expect_run(context, F32(KILN_SHAPE(2), 12, 30));
    }
    tensor_set(axis, 0, 2);
    EXPECT_FAILURE(kiln_run(context), "reduce_sum", "axis 2 is out of range");
    kiln_executable_destroy(executable);

    float sum = 0;
    x.shape.at[0] = 1;
    tensor_set(axis, 0, 1);
    cr_assert(!kiln_bind_input(context, "x", &x) &&
              !kiln_bind_output(context, "y", &sum, sizeof sum) && !kiln_run(context));
    cr_expect_eq(sum, 12);
    axis.data = NULL;
    cr_assert(!kiln_bind_input(context, "axis", &axis));
    EXPECT_FAILURE(kiln_prepare(context), "\"axis\" gives axes", "bind its data");
    kiln_context_destroy(context);
}

static void *slice_by_many_strides(void *executable) {
    kiln_context *context = kiln_context_create(executable);
    int64_t stride = 0, values[40];
    for (int i = 0; i < 40; i++)
        values[i] = i;
    bool is_correct =
        !kiln_bind_input(context, "x", &(kiln_tensor){KILN_I64, KILN_SHAPE(40), values}) &&
        !kiln_bind_input(context, "stride", &(kiln_tensor){KILN_I64, KILN_SCALAR, &stride});
    for (int iteration = 0; iteration < 40 && is_correct; iteration++) {
        kiln_tensor y;
        stride = 1 + iteration % 20;
        is_correct = !kiln_run(context) && !kiln_get_output(context, "y", &y) &&
                     y.shape.at[0] == 39 / stride + 1 && ((const int64_t *)y.data)[1] == stride;
    }
    kiln_context_destroy(context);
    return is_correct ? executable : NULL;
}

Test(specialization, threads_share_more_specializations_than_the_cache_holds) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_I64, KILN_SHAPE(40));
    kiln_dims stride = kiln_dims_of(p, kiln_input(p, "stride", KILN_I64, KILN_SCALAR));
    kiln_output(p, "y", kiln_slice(p, x, KILN_NO_DIMS, KILN_DIMS(0), KILN_DIMS(40), stride));
    kiln_executable *executable = kiln_compile(p, NULL);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, slice_by_many_strides, executable);
    for (int i = 0; i < 3; i++) {
        void *is_correct = NULL;
        pthread_join(threads[i], &is_correct);
        cr_expect_not_null(is_correct);
    }
    kiln_executable_destroy(executable);
}

Test(specialization, a_constant_for_a_static_input_needs_no_specialization) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
    kiln_var inputs[] = {add_input_like(p, x), add_tensor_constant(p, I64(KILN_SHAPE(1), 1))}, y;
    EXPECT_FAILURE(!kiln_dump(build_doubled_sums(), NULL, "loops"), "value of the input \"axis\"");
    kiln_include(p, build_doubled_sums(), inputs, &y);
    add_output(p, y);
    cr_expect_eq(count_program_kernels(p, NULL), 1);
    expect_outputs(p, &x, TENSORS(F32(KILN_SHAPE(2), 12, 30)), 0);
}

Test(specialization, an_axis_cannot_depend_on_other_data) {
    kiln_program *p = create_test_program(), *sized = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(2));
    kiln_flip(p, x, kiln_dims_of(p, kiln_argmax(p, x, 0, false)));
    EXPECT_FAILURE(kiln_program_status(p), "flip", "more than small integer inputs");
    kiln_dim n = kiln_symbol(sized, "n");
    kiln_flip(sized, kiln_input(sized, "x", KILN_F32, KILN_SHAPE(n)), KILN_DIMS(n));
    EXPECT_FAILURE(kiln_program_status(sized), "axes cannot be dynamic");
}
