// Minimised regression tests for bugs that `./dev fuzz` has found.
#include "tests/support/models.h"

static kiln_var add_dynamic_input(kiln_program *p, kiln_dtype dtype, kiln_dims shape, int axis) {
    shape.at[axis] = kiln_symbol(p, "n");
    return kiln_input(p, "x", dtype, shape);
}

Test(findings, a_dynamic_tensor_is_reshaped_to_a_scalar_only_if_it_has_one_element) {
    for (int columns = 1; columns <= 2; columns++) {
        kiln_program *p = create_test_program();
        kiln_tensor x = F32(KILN_SHAPE(1, columns), -3);
        kiln_var y = kiln_primitive_abs(p, add_dynamic_input(p, KILN_F32, x.shape, 0));
        add_output(p, kiln_reshape(p, y, KILN_SCALAR));
        const char *failure = NULL;
        const kiln_tensor *outputs = try_run(p, NULL, &x, &failure);
        if (columns == 1)
            cr_expect(outputs && tensor_get(*outputs, 0) == 3, "%s", failure);
        else
            EXPECT_FAILURE(!outputs, "reshape #1");
    }
}

Test(findings, overflowing_quotient_is_not_mistaken_for_a_dynamic_size) {
    for (int i = 0; i < 3; i++) {
        kiln_program *p = create_test_program();
        kiln_dim n = kiln_symbol(p, "n");
        kiln_dim dividends[] = {INT64_MIN, kiln_dim_add(p, n, INT64_MIN),
                                kiln_dim_multiply(p, n, INT64_MIN)};
        kiln_dim_floor_divide(p, dividends[i], 2);
        EXPECT_FAILURE(kiln_program_status(p) == KILN_UNSUPPORTED, "overflows");
    }
}
