// assert_all and check_indices: when they fail a run, and what they cost.
#include "tests/support/system.h"

#define I32(shape, ...) tensor_from_values(KILN_I32, shape, DOUBLES(__VA_ARGS__))
#define INTEGER(value) I32(KILN_SCALAR, value)

static kiln_var build_integer(kiln_program *p, int value) {
    return kiln_primitive_const_scalar(p, KILN_I32, value, NULL);
}

static kiln_status run_with_input(kiln_context *context, kiln_tensor x) {
    cr_assert_eq(kiln_bind_input(context, "x", &x), KILN_OK, "%s", kiln_last_error());
    return kiln_run(context);
}

/// Also destroys `p`, so that an error message cannot depend on its memory.
static kiln_context *create_context(kiln_program *p) {
    kiln_executable *executable = kiln_compile(p, NULL);
    cr_assert(executable, "%s", kiln_last_error());
    kiln_context *context = kiln_context_create(executable);
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
    return context;
}

Test(assertions, a_false_element_fails_the_run_and_the_context_stays_usable) {
    kiln_program *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_I32, KILN_SHAPE(kiln_symbol(p, "n")));
    kiln_output(p, "y", x);
    kiln_set_name(p, "guard");
    kiln_assert_all(p, kiln_primitive_greater(p, x, build_integer(p, 0)), "x must be positive");
    kiln_context *context = create_context(p);
    cr_expect_eq(run_with_input(context, tensor_zeros(KILN_I32, KILN_SHAPE(0))), KILN_OK);
    EXPECT_FAILURE(run_with_input(context, I32(KILN_SHAPE(3), 1, 0, 2)) == KILN_INVALID, "guard",
                   "x must be positive");
    cr_expect_eq(run_with_input(context, I32(KILN_SHAPE(3), 1, 3, 2)), KILN_OK);
    kiln_context_destroy(context);
}

Test(assertions, only_a_run_that_reaches_the_block_fails) {
    kiln_program *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_I32, KILN_SCALAR), i = build_integer(p, 0);
    kiln_output(p, "y", x); // No output depends on the loop.
    kiln_while(p, kiln_primitive_less(p, i, x), &i, 1, NULL);
    kiln_var next = kiln_add(p, i, build_integer(p, 1));
    kiln_if(p, kiln_primitive_less(p, i, build_integer(p, 3)));
    kiln_else(p, &i, 1);
    kiln_assert_all(p, kiln_primitive_const_scalar(p, KILN_BOOL, 0, NULL), "too many iterations");
    kiln_end_if(p, &i, 1);
    kiln_end_while(p, kiln_primitive_less(p, next, x), &next, 1);
    kiln_context *context = create_context(p);
    cr_expect_eq(run_with_input(context, INTEGER(0)), KILN_OK);
    EXPECT_FAILURE(run_with_input(context, INTEGER(4)), "too many iterations");
    cr_expect_eq(run_with_input(context, INTEGER(3)), KILN_OK);
    kiln_context_destroy(context);
}

Test(assertions, a_condition_on_constants_or_shapes_launches_no_kernel) {
    kiln_program *p = kiln_program_create();
    kiln_dim length = kiln_symbol(p, "n");
    kiln_output(p, "y", kiln_relu(p, kiln_input(p, "x", KILN_I32, KILN_SHAPE(length))));
    kiln_assert_all(p, kiln_primitive_isfinite(p, add_random_weights(p, KILN_SHAPE(9))),
                    "not finite");
    kiln_var size = kiln_dims_tensor(p, KILN_I32, KILN_DIMS(length));
    kiln_assert_all(p, kiln_primitive_less_equal(p, size, build_integer(p, 2)), "x is too long");
    cr_expect_eq(count_program_kernels(p, NULL), 1);
    kiln_context *context = create_context(p);
    cr_expect_eq(run_with_input(context, I32(KILN_SHAPE(2), 1, 2)), KILN_OK);
    EXPECT_FAILURE(run_with_input(context, I32(KILN_SHAPE(3), 1, 2, 3)), "x is too long",
                   "3 against 2");
    kiln_context_destroy(context);
}

Test(assertions, an_assertion_is_saved_with_its_program) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_I32, KILN_SCALAR);
    kiln_output(p, "y", x);
    kiln_assert_all(p, kiln_cast(p, x, KILN_BOOL), "x is 0");
    const char *path = test_format("%s/model.json", create_test_directory());
    cr_assert_eq(kiln_save(p, path), KILN_OK, "%s", kiln_last_error());
    kiln_context *context = create_context(kiln_load(path));
    cr_expect_eq(run_with_input(context, INTEGER(1)), KILN_OK);
    EXPECT_FAILURE(run_with_input(context, INTEGER(0)), "x is 0");
    kiln_context_destroy(context);
}

Test(assertions, check_indices_rejects_an_index_that_gather_would_count_from_the_end) {
    kiln_program *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_I32, KILN_SHAPE(2));
    kiln_var table = add_tensor_constant(p, I32(KILN_SHAPE(3), 10, 20, 30));
    kiln_output(p, "y", kiln_gather(p, table, kiln_check_indices(p, x, build_integer(p, 3)), 0));
    expect_outputs(p, TENSORS(I32(KILN_SHAPE(2), 2, 0)), TENSORS(I32(KILN_SHAPE(2), 30, 10)), 0);
    kiln_context *context = create_context(p);
    EXPECT_FAILURE(run_with_input(context, I32(KILN_SHAPE(2), 0, -1)), "out of range");
    EXPECT_FAILURE(run_with_input(context, I32(KILN_SHAPE(2), 3, 0)), "out of range");
    kiln_context_destroy(context);
}
