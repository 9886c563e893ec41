// Sets, and arrays that grow, from the builder. The expected values are TensorFlow's.
#include "tests/support/run.h"

#define I32(shape, ...) tensor_from_values(KILN_I32, shape, DOUBLES(__VA_ARGS__))
#define I64(shape, ...) tensor_from_values(KILN_I64, shape, DOUBLES(__VA_ARGS__))

typedef kiln_var operand_factory(kiln_program *p, kiln_tensor tensor);
static operand_factory *const operand_factories[] = {add_tensor_constant, add_input_like};

static void add_sparse_output(kiln_program *p, kiln_sparse sparse) {
    add_output(p, sparse.indices);
    add_output(p, sparse.values);
    add_output(p, sparse.dense_shape);
}

Test(sets, the_intersection_of_two_selections) {
    const kiln_tensor *data =
        TENSORS(TENSOR(KILN_BOOL, KILN_SHAPE(3, 3), 1, 0, 0, 0, 1, 0, 1, 1, 1),
                I32(KILN_SHAPE(3, 3), 1, 2, 3, 4, 5, 6, 7, 8, 9),
                I32(KILN_SHAPE(3, 3), 11, 12, 13, 14, 15, 16, 17, 18, 19));
    for (int factory = 0; factory < 2; factory++) {
        kiln_program *p = create_test_program();
        kiln_var v[3], sets[2];
        for (int i = 0; i < 3; i++)
            v[i] = operand_factories[factory](p, data[i]);
        for (int i = 0; i < 2; i++)
            sets[i] = kiln_expand_dims(p, kiln_select(p, v[0], v[1], v[2]), KILN_DIMS(0));
        add_sparse_output(p, kiln_set_operation(p, sets[0], sets[1], KILN_SET_INTERSECTION));
        add_sparse_output(p, kiln_set_operation(p, sets[0], sets[1], KILN_SET_A_MINUS_B));
        expect_outputs(p, data,
                       TENSORS(I64(KILN_SHAPE(9, 3), 0, 0, 0, 0, 0, 1, 0, 0, 2, 0, 1, 0, 0, 1, 1, 0,
                                   1, 2, 0, 2, 0, 0, 2, 1, 0, 2, 2),
                               I32(KILN_SHAPE(9), 1, 12, 13, 5, 14, 16, 7, 8, 9),
                               I64(KILN_SHAPE(3), 1, 3, 3), I64(KILN_SHAPE(0, 3), 0),
                               I32(KILN_SHAPE(0), 0), I64(KILN_SHAPE(3), 1, 3, 0)),
                       0);
    }
}

Test(sets, each_operation_on_rows_with_repeats) {
    kiln_program *p = create_test_program();
    kiln_dim rows = kiln_symbol(p, "rows");
    kiln_var a = kiln_input(p, "a", KILN_I32, KILN_SHAPE(rows, kiln_symbol(p, "m")));
    kiln_var b = kiln_input(p, "b", KILN_I32, KILN_SHAPE(rows, kiln_symbol(p, "n")));
    for (kiln_set_operator operation = 0; operation <= KILN_SET_B_MINUS_A; operation++)
        add_sparse_output(p, kiln_set_operation(p, a, b, operation));
    expect_outputs(
        p, TENSORS(I32(KILN_SHAPE(2, 3), 3, -1, 3, 5, 5, 5), I32(KILN_SHAPE(2, 2), 3, 3, 7, 6)),
        TENSORS(I64(KILN_SHAPE(1, 2), 0, 0), I32(KILN_SHAPE(1), 3), I64(KILN_SHAPE(2), 2, 1),
                I64(KILN_SHAPE(5, 2), 0, 0, 0, 1, 1, 0, 1, 1, 1, 2),
                I32(KILN_SHAPE(5), -1, 3, 5, 6, 7), I64(KILN_SHAPE(2), 2, 3),
                I64(KILN_SHAPE(2, 2), 0, 0, 1, 0), I32(KILN_SHAPE(2), -1, 5),
                I64(KILN_SHAPE(2), 2, 1), I64(KILN_SHAPE(2, 2), 1, 0, 1, 1),
                I32(KILN_SHAPE(2), 6, 7), I64(KILN_SHAPE(2), 2, 2)),
        0);
    kiln_set_operation(p, a, b, KILN_SET_B_MINUS_A + 1);
    EXPECT_FAILURE(kiln_program_status(p), "is 4, which is not a kiln_set_operator");
}

Test(sets, an_array_of_one_element_grows_to_two) {
    const kiln_tensor *data = TENSORS(I32(KILN_SHAPE(2), 2, 3), I32(KILN_SHAPE(2), 4, 5));
    for (int factory = 0; factory < 2; factory++) {
        kiln_program *p = create_test_program();
        kiln_var array = kiln_fill_constant(p, KILN_I32, KILN_SHAPE(1, 2), 0, NULL);
        for (int i = 0; i < 2; i++)
            array = kiln_array_write(p, array, add_tensor_constant(p, I64(KILN_SCALAR, i)),
                                     operand_factories[factory](p, data[i]));
        add_output(p, array);
        expect_outputs(p, data, TENSORS(I32(KILN_SHAPE(2, 2), 2, 3, 4, 5)), 0);
    }
}

Test(sets, only_a_first_element_can_give_empty_ones_a_shape) {
    kiln_program *p = create_test_program();
    kiln_var array = kiln_input(p, "array", KILN_I32, KILN_SHAPE(2, kiln_symbol(p, "width")));
    kiln_var index = kiln_input(p, "index", KILN_I64, KILN_SCALAR);
    add_output(p,
               kiln_array_write(p, array, index, add_tensor_constant(p, I32(KILN_SHAPE(2), 4, 5))));
    kiln_tensor empty_elements = I32(KILN_SHAPE(2, 0), 0);
    expect_outputs(p, TENSORS(empty_elements, I64(KILN_SCALAR, 0)),
                   TENSORS(I32(KILN_SHAPE(2, 2), 4, 5, 0, 0)), 0);
    const char *error_message = NULL;
    EXPECT_FAILURE(!try_run(p, NULL, TENSORS(empty_elements, I64(KILN_SCALAR, 1)), &error_message),
                   "same shape");
}
