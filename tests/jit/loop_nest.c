// The fast paths of loop nests, compared with the evaluator, with guard pages around the buffers.
// The general path gives the same results, so each test also checks that its fast path is emitted.
#include "base/arena.h"
#include "target/host.h"
#include "tests/support/run.h"

#include <regex.h>

/// Checks whether a line of the loop IR of `p` for `target` matches the extended regex `pattern`.
static void expect_ir_match(const kiln_program *p, const char *target, const char *pattern,
                            bool expected) {
    char *ir = kiln_dump(p, &(kiln_options){.target = target}, "loops");
    cr_assert(ir, "%s", kiln_last_error());
    regex_t regex;
    cr_assert_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
    bool matches = regexec(&regex, ir, 0, NULL, 0) == 0;
    regfree(&regex);
    kiln_free(ir);
    if (matches != expected)
        cr_assert_fail("expected %s for \"%s\" in the %s loop IR of\n%s",
                       expected ? "a match" : "no match", pattern, target, kiln_program_print(p));
}

static void expect_in_ir(const kiln_program *p, const char *target, const char *pattern) {
    expect_ir_match(p, target, pattern, true);
}

static void expect_not_in_ir(const kiln_program *p, const char *target, const char *pattern) {
    expect_ir_match(p, target, pattern, false);
}

/// Checks that `p` permutes whole f32 vectors and has no scalar loads. The portable target has no
/// permutes, so this needs a host with AVX2.
static void expect_permuted_loads(const kiln_program *p) {
    if (!(host_get_features() & FEATURE_AVX2))
        return;
    expect_in_ir(p, "avx2", "f32x8 = permute");
    expect_not_in_ir(p, "avx2", "f32 = load");
}

static void expect_matches_evaluator(const kiln_program *p, const kiln_tensor *inputs) {
    expect_outputs(p, inputs, evaluate_program(p, inputs), 1e-6);
}

/// Adds an input like `tensor`, with a new symbol for each axis from `first_dynamic_axis` on.
static kiln_var add_dynamic_input(kiln_program *p, kiln_tensor tensor, int first_dynamic_axis) {
    int input_index = kiln_input_count(p);
    for (int axis = first_dynamic_axis; axis < tensor.shape.count; axis++)
        tensor.shape.at[axis] = kiln_symbol(p, test_format("n%d_%d", input_index, axis));
    return kiln_input(p, test_format("x%d", input_index), tensor.dtype, tensor.shape);
}

Test(loop_nest, loads_short_strides_with_permutes) {
    const kiln_dtype dtypes[] = {KILN_U8, KILN_I16, KILN_F32, KILN_F64};
    const int strides[] = {-1, 2, 3, 4, 7}, counts[] = {1, 15, 16, 33, 130};
    for (int type = 0; type < COUNT_OF(dtypes); type++) {
        for (int i = 0; i < COUNT_OF(strides); i++) {
            for (int j = 0; j < COUNT_OF(counts); j++) {
                int stride = strides[i], length = (counts[j] - 1) * abs(stride) + 1;
                kiln_tensor x = tensor_random(dtypes[type], KILN_SHAPE(length));
                kiln_program *p = create_test_program();
                add_output(p, kiln_slice(p, add_dynamic_input(p, x, j == 3), KILN_NO_DIMS,
                                         KILN_DIMS(stride < 0 ? -1 : 0),
                                         KILN_DIMS(stride < 0 ? INT64_MIN : INT64_MAX),
                                         KILN_DIMS(stride)));
                expect_matches_evaluator(p, &x);
                if (dtypes[type] == KILN_F32 && stride <= 4) // At most half of the 8 lanes.
                    expect_permuted_loads(p);
            }
        }
    }
}

Test(loop_nest, vectorises_the_interior_of_pooling_windows) {
    const int widths[] = {1, 2, 5, 19, 70};
    for (int variant = 0; variant < 4; variant++) {
        for (int i = 0; i < COUNT_OF(widths); i++) {
            kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 2, 4, widths[i]));
            kiln_pool_options options = {variant % 2 ? KILN_POOL_AVG : KILN_POOL_MAX,
                                         KILN_DIMS(3, 5), KILN_DIMS(2, 1 + variant / 2),
                                         KILN_DIMS(1, 2), .ceil_mode = variant == 3};
            kiln_program *p = create_test_program();
            add_output(p, kiln_pool2d(p, add_dynamic_input(p, x, i == 3 ? 4 : 3), &options));
            expect_matches_evaluator(p, &x);
            // With clamped windows, every load is scalar.
            if (variant == 0) // The cost model vectorises max pooling at stride 1 on any target.
                expect_in_ir(p, "portable", "f32x4 = load");
        }
    }
}

Test(loop_nest, specialises_softmax_for_rows_that_fit_one_vector) {
    const int lengths[] = {1, 7, 8, 15, 16, 31, 32, 33, 200};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(3, lengths[i]));
        tensor_set(x, lengths[i] - 1, NAN);
        kiln_program *p = create_test_program();
        add_output(p, kiln_softmax(p, add_dynamic_input(p, x, 0), 1));
        expect_matches_evaluator(p, &x);
        expect_in_ir(p, "portable", "^ *else$"); // The only branch is on the row length.
        cr_assert(isnan(tensor_get(*run_program(p, NULL, &x), 0)));
    }
}

Test(loop_nest, flattens_dynamic_shapes_unless_they_broadcast) {
    for (int broadcast_mask = 0; broadcast_mask < 16; broadcast_mask++) {
        kiln_dims a = KILN_SHAPE(broadcast_mask & 8 ? 1 : 90, 301, 3), b = KILN_SHAPE(90, 301, 3);
        for (int axis = 0; axis < 3; axis++)
            b.at[axis] = broadcast_mask >> axis & 1 ? 1 : b.at[axis];
        const kiln_tensor *inputs = TENSORS(tensor_random(KILN_F32, a), tensor_random(KILN_F32, b));
        kiln_program *p = create_test_program();
        kiln_var first = add_dynamic_input(p, inputs[0], 0);
        add_output(p, kiln_primitive_subtract(p, first, add_dynamic_input(p, inputs[1], 0)));
        expect_matches_evaluator(p, inputs);
        // The flat case is a vector loop at depth 2: in the task loop and the run-time check.
        expect_in_ir(p, "portable", "^    v[0-9]+: i64 = loop .* #4$");
        // The general case loads or splats whole vectors, and never assembles them by lane.
        expect_not_in_ir(p, "portable", "= insert");
    }
}

Test(loop_nest, computes_division_and_power_for_all_byte_pairs) {
    const kiln_dtype dtypes[] = {KILN_I8, KILN_U8};
    for (int type = 0; type < COUNT_OF(dtypes); type++) {
        kiln_tensor inputs[] = {tensor_zeros(dtypes[type], KILN_SHAPE(256, 1)),
                                tensor_zeros(dtypes[type], KILN_SHAPE(256))};
        for (int i = 0; i < 256; i++)
            ((uint8_t *)inputs[0].data)[i] = ((uint8_t *)inputs[1].data)[i] = i;
        kiln_program *p = create_test_program();
        kiln_var a = add_input_like(p, inputs[0]), b = add_input_like(p, inputs[1]);
        add_output(p, kiln_primitive_divide(p, a, b));
        add_output(p, kiln_primitive_floor_mod(p, a, b));
        add_output(p, kiln_primitive_power(p, a, b));
        expect_matches_evaluator(p, inputs);
        // Division is vectorised through f32.
        expect_in_ir(p, "portable", "f32x4 = div");
        expect_not_in_ir(p, "portable", "[iu]8(x[0-9]+)? = div");
    }
}

Test(loop_nest, splits_long_reductions_with_few_results) {
    const kiln_dims shapes[] = {KILN_SHAPE(0), KILN_SHAPE(5), KILN_SHAPE(140001),
                                KILN_SHAPE(3001, 7, 13)};
    for (int i = 0; i < 2 * COUNT_OF(shapes); i++) {
        kiln_tensor x = tensor_random(KILN_I32, shapes[i / 2]);
        kiln_program *p = create_test_program();
        kiln_var input = add_dynamic_input(p, x, i % 2 ? 0 : KILN_MAX_RANK);
        add_output(p, kiln_reduce_sum(p, input, KILN_NO_DIMS, false));
        add_output(p, kiln_reduce_max(p, input, x.shape.count > 1 ? KILN_DIMS(0, 1) : KILN_NO_DIMS,
                                      false));
        expect_matches_evaluator(p, &x);
        // A static reduction is split from 2^18 elements on, and a dynamic one always.
        bool expected_split = i % 2 || tensor_count_elements(x) >= 1 << 18;
        int count = count_program_kernels(p, NULL),
            unsplit_count = count_program_kernels(p, "spread");
        cr_assert_eq(count > unsplit_count, expected_split,
                     "case %d: %d kernels with the spread pass, %d without", i, count,
                     unsplit_count);
    }
}

Test(loop_nest, packs_short_rows_into_vectors) {
    const kiln_dtype dtypes[] = {KILN_I8, KILN_I16, KILN_F32, KILN_F64};
    const int lengths[] = {2, 3, 7};
    for (int i = 0; i < COUNT_OF(dtypes) * COUNT_OF(lengths); i++) {
        kiln_dtype dtype = dtypes[i / 3];
        int rows = 37 + i, length = lengths[i % 3];
        kiln_tensor inputs[] = {tensor_random(dtype, KILN_SHAPE(rows, length)),
                                tensor_random(dtype, KILN_SHAPE(rows, 1)),
                                tensor_random(dtype, KILN_SHAPE(length))};
        kiln_program *p = create_test_program();
        kiln_dim n = i % 2 ? rows : kiln_symbol(p, "n");
        kiln_var x = kiln_input(p, "x", dtype, KILN_SHAPE(n, length)),
                 column = kiln_input(p, "column", dtype, KILN_SHAPE(n, 1));
        kiln_var sum = kiln_add(p, kiln_flip(p, x, KILN_DIMS(1)), add_input_like(p, inputs[2]));
        add_output(p, kiln_primitive_less(p, kiln_add(p, sum, kiln_arange(p, dtype, length, 0, 1)),
                                          column));
        add_output(p, kiln_resize(p, kiln_reshape(p, column, KILN_SHAPE(n)),
                                  KILN_SHAPE(kiln_dim_multiply(p, n, length)), NULL));
        add_output(p, kiln_transpose(p, x, KILN_DIMS(1, 0)));
        expect_matches_evaluator(p, inputs);
        if (dtype == KILN_F32 && length <= 4) // Two rows fit in 8 lanes.
            expect_permuted_loads(p);
    }
}

Test(loop_nest, packs_rows_of_several_short_axes) {
    const kiln_dtype dtypes[] = {KILN_U8, KILN_F32, KILN_F64};
    for (int i = 0; i < 3 * COUNT_OF(dtypes); i++) {
        kiln_tensor x = tensor_random(dtypes[i / 3], KILN_SHAPE(41 + i, 2 + i % 3, 2 + i % 2));
        kiln_program *p = create_test_program();
        kiln_dims shape = x.shape;
        shape.at[0] = i % 2 ? shape.at[0] : kiln_symbol(p, "n");
        kiln_var input = kiln_input(p, "x", x.dtype, shape);
        add_output(p, kiln_tile(p, input, KILN_DIMS(2, 1, 3)));
        add_output(p, kiln_transpose(p, input, KILN_DIMS(0, 2, 1)));
        add_output(p, kiln_flip(p, input, KILN_DIMS(1)));
        expect_matches_evaluator(p, &x);
        if (x.dtype == KILN_F32 && shape.at[1] * shape.at[2] <= 8) // Both axes fit in 8 lanes.
            expect_permuted_loads(p);
    }
}

Test(loop_nest, packs_rows_within_each_concat_input) {
    for (int i = 0; i < 8; i++) {
        int row_length = i < 4 ? 5 : 2;
        kiln_pad_mode mode = i & 2 ? KILN_PAD_REFLECT : KILN_PAD_CONSTANT;
        kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(3, 43, row_length));
        kiln_program *p = create_test_program();
        kiln_dim n = i % 2 ? 43 : kiln_symbol(p, "n");
        kiln_var input = kiln_input(p, "x", KILN_F32, KILN_SHAPE(3, n, row_length));
        add_output(p, kiln_pad(p, input, KILN_DIMS(0, 7, 0), KILN_DIMS(0, 1, 0), mode, 0));
        expect_matches_evaluator(p, &x);
        if (row_length == 2 && mode == KILN_PAD_CONSTANT) // Two rows fit in 4 lanes.
            expect_in_ir(p, "portable", "= loop .* #2$");
    }
}
