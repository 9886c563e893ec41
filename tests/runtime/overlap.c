// Outputs that overlap their inputs, wholly or in part.
#include "tests/support/run.h"

enum { SIDE = 200, ELEMENTS = SIDE * SIDE, OP_COUNT = 7 };

static kiln_var build_op(kiln_program *p, kiln_var x, int op_index) {
    switch (op_index) {
    case 0: return kiln_scale(p, x, 2, 1, true);
    case 1: return kiln_flip(p, x, KILN_DIMS(0, 1));
    case 2: return kiln_transpose(p, x, KILN_DIMS(1, 0));
    case 3: return kiln_matmul(p, x, x, false, false, 1);
    case 4: return kiln_softmax(p, x, 0);
    case 5: return kiln_cumsum(p, x, 1, true, false);
    default: return x;
    }
}

Test(overlap, every_offset_gives_the_same_result_as_separate_buffers) {
    const int shifts[] = {0, 1, -1, 17, -SIDE, ELEMENTS - 1, 1 - ELEMENTS, ELEMENTS};
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(SIDE, SIDE));
    float *memory = test_allocate(3 * sizeof(float[ELEMENTS])), *input = memory + ELEMENTS;
    for (int op_index = 0; op_index < OP_COUNT; op_index++) {
        kiln_program *p = create_test_program();
        add_output(p, build_op(p, add_input_like(p, x), op_index));
        kiln_tensor expected = *run_program(p, NULL, &x);
        kiln_executable *executable = kiln_compile(p, NULL);
        kiln_context *context = kiln_context_create(executable);
        cr_assert(!kiln_bind_input(context, "x0", &(kiln_tensor){KILN_F32, x.shape, input}));
        for (size_t i = 0; i < sizeof shifts / sizeof *shifts; i++) {
            memcpy(input, x.data, sizeof(float[ELEMENTS]));
            cr_assert(
                !kiln_bind_output(context, "y0", input + shifts[i], sizeof(float[ELEMENTS])) &&
                !kiln_run(context));
            cr_expect_null(tensor_find_difference(copy_context_output(context, "y0"), expected, 0),
                           "op %d, shift %d", op_index, shifts[i]);
        }
        kiln_context_destroy(context);
        kiln_executable_destroy(executable);
    }
}

Test(overlap, two_outputs_cannot_share_a_byte) {
    kiln_program *p = create_test_program();
    kiln_tensor x = F32(KILN_SHAPE(4), 1);
    kiln_var input = add_input_like(p, x);
    add_output(p, build_op(p, input, 0));
    add_output(p, input);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    float memory[7];
    cr_assert(!kiln_bind_input(context, "x0", &x) && !kiln_bind_output(context, "y0", memory, 16) &&
              !kiln_bind_output(context, "y1", memory + 3, 16));
    EXPECT_FAILURE(kiln_run(context), "output \"y0\" overlaps output \"y1\"");
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}
