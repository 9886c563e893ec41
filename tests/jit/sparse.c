// Products that skip the zeros of a rectified operand, against the evaluator.
#include "tests/support/run.h"

#include "base/arena.h"
#include "target/host.h"

#include <string.h>

static const kiln_options avx2 = {.target = "avx2"};

static void skip_without_target(void) {
    if (!(host_get_features() & FEATURE_AVX2))
        cr_skip_test("the host cannot run the target avx2");
}

TestSuite(sparse, .init = skip_without_target);

static bool is_sparse(const kiln_program *p) {
    char *dump = kiln_dump(p, &avx2, "sparse");
    bool is_selected = strstr(dump, "sparse");
    kiln_free(dump);
    return is_selected;
}

static void expect_sparse_result(const kiln_program *p, kiln_tensor x) {
    cr_expect(is_sparse(p));
    kiln_tensor y = run_program(p, &avx2, &x)[0];
    const char *difference = tensor_find_difference(y, evaluate_program(p, &x)[0], 1e-6);
    cr_expect_null(difference, "%s", difference);
    cr_expect_null(tensor_find_difference(
        run_program(p, &(kiln_options){.target = "avx2", .threads = 1}, &x)[0], y, 0));
}

static kiln_program *build_product(kiln_tensor w) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "rows"), w.shape.at[0]));
    add_output(p, kiln_matmul(p, kiln_relu(p, x), kiln_parameter(p, "w", w.dtype, w.shape, w.data),
                              false, false, 1));
    return p;
}

Test(sparse, partial_blocks_and_panels_match) {
    const int sizes[][2] = {{64, 64}, {203, 170}, {61, 96}};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        kiln_program *p =
            build_product(tensor_random(KILN_F32, KILN_SHAPE(sizes[i][0], sizes[i][1])));
        for (int row_count = 0; row_count < 400; row_count = 300 * row_count + 1)
            expect_sparse_result(p, tensor_random(KILN_F32, KILN_SHAPE(row_count, sizes[i][0])));
    }
}

Test(sparse, rows_may_be_all_zeros_or_have_none) {
    kiln_program *p = build_product(tensor_random(KILN_F32, KILN_SHAPE(203, 170)));
    expect_sparse_result(p, F32(KILN_SHAPE(9, 203), -1));
    expect_sparse_result(p, F32(KILN_SHAPE(9, 203), 1, 2, 3));
}

Test(sparse, values_that_are_not_finite_are_kept) {
    const float values[] = {INFINITY, NAN};
    for (int i = 0; i < 2 * COUNT_OF(values); i++) {
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(9, 203)),
                    w = tensor_random(KILN_F32, KILN_SHAPE(203, 170));
        tensor_set(i % 2 ? w : x, 700, values[i / 2]);
        expect_sparse_result(build_product(w), x);
    }
}

Test(sparse, convolutions_match) {
    const struct {
        int input_count, window, stride, group_count;
    } layers[] = {{123, 1, 2, 1}, {123, 3, 2, 1}, {128, 2, 1, 2}};
    for (int i = 0; i < COUNT_OF(layers); i++) {
        int window = layers[i].window, stride = layers[i].stride,
            group_count = layers[i].group_count;
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(2, layers[i].input_count, 9, 7));
        kiln_program *p = create_test_program();
        kiln_var w = add_random_weights(
            p, KILN_SHAPE(64 * group_count, layers[i].input_count / group_count, window, window));
        add_output(p, kiln_conv2d(p, kiln_relu6(p, add_input_like(p, x)), w,
                                  &(kiln_conv_options){.stride = KILN_DIMS(stride, stride),
                                                       .padding = KILN_DIMS(window / 2, window / 2),
                                                       .groups = group_count}));
        expect_sparse_result(p, x);
    }
}

Test(sparse, an_operand_that_has_lost_its_zeros_is_dense) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(32, 64));
    add_output(p, kiln_matmul(p, kiln_add(p, kiln_relu(p, x), x),
                              add_random_weights(p, KILN_SHAPE(64, 64)), false, false, 1));
    cr_expect(!is_sparse(p));
}
