// Tensors of more than 2^31 elements. The inputs are untouched zero pages, except for two elements.
#include "tests/support/run.h"

#include <sys/mman.h>

enum { COLUMNS = 1 << 15, ROWS = (1 << 16) + 8, FAR_ROW = (1 << 16) + 1 };
static const int64_t element_count = (int64_t)ROWS * COLUMNS,
                     far_index = (int64_t)FAR_ROW * COLUMNS + 5;

static kiln_tensor create_sparse_input(kiln_dtype dtype, kiln_dims shape) {
    kiln_tensor x = {dtype, shape};
    void *data = mmap(NULL, kiln_tensor_bytes(&x), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cr_assert_neq(data, MAP_FAILED);
    madvise(data, kiln_tensor_bytes(&x), MADV_HUGEPAGE);
    x.data = data;
    tensor_set(x, 5, 3);
    tensor_set(x, far_index, 7);
    return x;
}

/// The outputs are the context's, which lasts until the test ends.
static kiln_tensor *run_without_copying(const kiln_program *p, const kiln_tensor *inputs) {
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = *(kiln_context **)test_allocate(sizeof(void *)) =
        kiln_context_create(executable);
    kiln_tensor *outputs = test_allocate(kiln_output_count(p) * sizeof *outputs);
    for (int i = 0; i < kiln_input_count(p); i++)
        cr_assert(!kiln_bind_input(context, kiln_input_at(p, i).name, &inputs[i]), "%s",
                  kiln_last_error());
    cr_assert_eq(kiln_run(context), KILN_OK, "%s", kiln_last_error());
    for (int i = 0; i < kiln_output_count(p); i++)
        cr_assert_eq(kiln_get_output(context, kiln_output_at(p, i).name, &outputs[i]), KILN_OK);
    return outputs;
}

Test(large, a_vector_is_reduced_searched_and_indexed) {
    kiln_tensor inputs[] = {create_sparse_input(KILN_U8, KILN_SHAPE(element_count)),
                            TENSOR(KILN_I64, KILN_SHAPE(2), far_index, far_index - element_count)};
    for (int is_dynamic = 0; is_dynamic < 2; is_dynamic++) {
        kiln_program *p = create_test_program();
        kiln_var x = kiln_input(p, "x", KILN_U8,
                                KILN_SHAPE(is_dynamic ? kiln_symbol(p, "n") : element_count));
        add_output(p, kiln_reduce_sum(p, x, KILN_NO_DIMS, false));
        add_output(p, kiln_argmax(p, x, 0, false));
        add_output(p, kiln_gather(p, x, add_input_like(p, inputs[1]), 0));
        kiln_tensor *y = run_without_copying(p, inputs);
        cr_expect_eq(tensor_get(y[0], 0), 10);
        cr_expect_eq(tensor_get(y[1], 0), far_index);
        cr_expect_null(tensor_find_difference(y[2], TENSOR(KILN_U8, KILN_SHAPE(2), 7), 0));
    }
}

Test(large, rows_are_multiplied_and_gathered_by_i32_indices) {
    kiln_tensor inputs[] = {create_sparse_input(KILN_F32, KILN_SHAPE(ROWS, COLUMNS)),
                            TENSOR(KILN_I32, KILN_SHAPE(1), FAR_ROW)};
    kiln_program *p = create_test_program();
    kiln_var x = add_input_like(p, inputs[0]);
    add_output(p, kiln_matmul(p, x, add_tensor_constant(p, F32(KILN_SHAPE(COLUMNS, 1), 1, 2)),
                              false, false, 1));
    add_output(p, kiln_gather(p, x, add_input_like(p, inputs[1]), 0));
    kiln_tensor *y = run_without_copying(p, inputs),
                expected = tensor_zeros(KILN_F32, KILN_SHAPE(ROWS, 1));
    tensor_set(expected, 0, 6);
    tensor_set(expected, FAR_ROW, 14);
    cr_expect_null(tensor_find_difference(y[0], expected, 0));
    cr_expect_eq(tensor_get(y[1], 5), 7);
}

Test(large, a_result_is_written_to_its_end) {
    kiln_tensor x = create_sparse_input(KILN_U8, KILN_SHAPE(ROWS, COLUMNS));
    kiln_program *p = create_test_program();
    add_output(p, kiln_scale(p, kiln_flip(p, add_input_like(p, x), KILN_DIMS(0, 1)), 2, 1, true));
    kiln_tensor y = *run_without_copying(p, &x);
    cr_expect(tensor_get(y, element_count - 6) == 7 &&
              tensor_get(y, element_count - 1 - far_index) == 15);
    cr_expect(tensor_get(y, 0) == 1 && tensor_get(y, element_count - 1) == 1);
}
