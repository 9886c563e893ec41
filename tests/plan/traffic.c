// The bytes that a profile attributes to each kernel.
#include "tests/support/run.h"

enum { ROWS = 5000, WIDTH = 64, ROW_BYTES = WIDTH * 4, MAX_KERNELS = 8 };

/// The sum over all kernels of one run.
static kiln_kernel_profile profile_run(const kiln_program *p, const kiln_tensor *inputs) {
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    for (int i = 0; i < kiln_input_count(p); i++)
        cr_assert_eq(kiln_bind_input(context, kiln_input_at(p, i).name, &inputs[i]), KILN_OK);
    kiln_kernel_profile kernels[MAX_KERNELS], total = {0};
    cr_assert_eq(kiln_run_profiled(context, kernels, MAX_KERNELS), KILN_OK, "%s",
                 kiln_last_error());
    for (int i = 0; i < MAX_KERNELS; i++) {
        total.bytes += kernels[i].bytes;
        total.weight_bytes += kernels[i].weight_bytes;
    }
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return total;
}

Test(traffic, a_gather_reads_only_its_rows_and_never_more_than_the_table) {
    kiln_program *p = create_test_program();
    kiln_var indices = kiln_input(p, "indices", KILN_I64, KILN_SHAPE(kiln_symbol(p, "n")));
    add_output(p, kiln_gather(p, add_random_weights(p, KILN_SHAPE(ROWS, WIDTH)), indices, 0));
    kiln_kernel_profile few = profile_run(p, TENSORS(tensor_zeros(KILN_I64, KILN_SHAPE(3))));
    cr_expect_eq(few.weight_bytes, 3 * ROW_BYTES);
    cr_expect(few.bytes >= 3 * (8 + 2 * ROW_BYTES) && few.bytes < 7 * ROW_BYTES, "%g", few.bytes);
    kiln_tensor many = tensor_zeros(KILN_I64, KILN_SHAPE(2 * ROWS));
    cr_expect_eq(profile_run(p, &many).weight_bytes, ROWS * ROW_BYTES);
}

Test(traffic, a_slice_reads_only_its_part) {
    kiln_tensor x = tensor_zeros(KILN_F32, KILN_SHAPE(ROWS, WIDTH));
    kiln_program *p = create_test_program();
    kiln_var rows = kiln_slice(p, add_input_like(p, x), KILN_DIMS(0), KILN_DIMS(10), KILN_DIMS(14),
                               KILN_NO_DIMS);
    add_output(p, kiln_reduce_sum(p, rows, KILN_DIMS(1), false));
    cr_expect_eq(profile_run(p, &x).bytes, 4 * (ROW_BYTES + 4));
}

Test(traffic, a_producer_writes_only_its_part_of_a_concat) {
    kiln_tensor x = tensor_zeros(KILN_F32, KILN_SHAPE(ROWS, WIDTH));
    kiln_program *p = create_test_program();
    kiln_var parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = kiln_matmul(p, add_input_like(p, x),
                               add_random_weights(p, KILN_SHAPE(WIDTH, WIDTH)), false, false, 1);
    add_output(p, kiln_concat(p, parts, 2, 0));
    cr_assert_eq(count_program_kernels(p, NULL), 2);
    kiln_kernel_profile total = profile_run(p, TENSORS(x, x));
    cr_expect_eq(total.bytes - total.weight_bytes, 4.0 * ROWS * ROW_BYTES);
}
