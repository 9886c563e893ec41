// The ops with builtin kernels, at sizes that reach each code path, against reference loops.
#include "base/arena.h"
#include "tests/support/run.h"

static bool outranks(double a, double b, bool largest) {
    bool above = !isnan(b) && (isnan(a) || a > b), below = !isnan(a) && (isnan(b) || a < b);
    return largest ? above : below;
}

static kiln_tensor compute_topk_indices(kiln_tensor row, int k, bool largest) {
    kiln_tensor indices = tensor_zeros(KILN_I64, KILN_SHAPE(k));
    bool *is_selected = test_allocate(tensor_count_elements(row));
    for (int rank = 0; rank < k; rank++) {
        int best = -1;
        for (int i = 0; i < tensor_count_elements(row); i++)
            if (!is_selected[i] &&
                (best < 0 || outranks(tensor_get(row, i), tensor_get(row, best), largest)))
                best = i;
        is_selected[best] = true;
        tensor_set(indices, rank, best);
    }
    return indices;
}

Test(builtin_kernels, topk_orders_short_and_long_rows_with_ties_and_nan) {
    const kiln_dtype dtypes[] = {KILN_BOOL, KILN_I8, KILN_I64, KILN_F32, KILN_F64};
    const int sizes[][2] = {{1, 1}, {24, 5}, {25, 25}, {500, 1}, {500, 7}, {500, 70}};
    for (int type = 0; type < COUNT_OF(dtypes); type++) {
        for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
            int length = sizes[i / 2][0], k = sizes[i / 2][1];
            kiln_tensor row = tensor_random(dtypes[type], KILN_SHAPE(length));
            for (int n = 0; n < 3 && dtype_is_floating(row.dtype); n++)
                tensor_set(row, random_below(length), NAN);
            kiln_program *p = create_test_program();
            kiln_var indices = KILN_NO_VAR;
            kiln_topk(p, add_input_like(p, row), k, 0, i % 2, &indices);
            add_output(p, indices);
            const char *difference = tensor_find_difference(*run_program(p, NULL, &row),
                                                            compute_topk_indices(row, k, i % 2), 0);
            cr_assert(!difference, "%d of %d %s: %s", k, length, kiln_dtype_name(row.dtype),
                      difference);
        }
    }
}

Test(builtin_kernels, scatter_updates_many_batches_with_slices_of_any_width) {
    enum { BATCH_COUNT = 700, LENGTH = 5 };
    const int widths[] = {1, 3, 40}, normalized_indices[] = {3, 0, 3};
    for (int variant = 0; variant < 2 * COUNT_OF(widths); variant++) {
        int width = widths[variant / 2], is_add = variant % 2;
        kiln_tensor x = tensor_random(KILN_I32, KILN_SHAPE(BATCH_COUNT, LENGTH, width));
        kiln_tensor updates = tensor_random(KILN_I32, KILN_SHAPE(BATCH_COUNT, 3, width));
        kiln_tensor expected = tensor_zeros(KILN_I32, x.shape);
        for (int i = 0; i < tensor_count_elements(x); i++)
            tensor_set(expected, i, tensor_get(x, i));
        for (int i = 0; i < tensor_count_elements(updates); i++) {
            int destination =
                (i / width / 3 * LENGTH + normalized_indices[i / width % 3]) * width + i % width;
            tensor_set(expected, destination,
                       is_add * tensor_get(expected, destination) + tensor_get(updates, i));
        }
        kiln_program *p = create_test_program();
        kiln_var data = add_input_like(p, x),
                 indices = add_tensor_constant(p, TENSOR(KILN_I64, KILN_SHAPE(3), 3, 0, -2));
        add_output(p, kiln_scatter(p, data, indices, add_input_like(p, updates), 1,
                                   is_add ? KILN_SCATTER_ADD : KILN_SCATTER_REPLACE));
        expect_outputs(p, TENSORS(x, updates), &expected, 0);
    }
}
