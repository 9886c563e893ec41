// What the builder accepts as a kiln_dim.
#include "base/arena.h"
#include "tests/support/system.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/// Not near a round number, so it resembles the result of arithmetic on handles.
static const int64_t irregular_constant = 1234567890123456789;

static kiln_var slice_vector(kiln_program *p, kiln_var x, kiln_dim start, kiln_dim end) {
    return kiln_slice(p, x, KILN_NO_DIMS, KILN_DIMS(start), KILN_DIMS(end), KILN_NO_DIMS);
}

// ---- C arithmetic on handles

enum { EXPRESSION_COUNT = 21, ENTRY_POINT_COUNT = 8 };

/// What a user would get from C's operators. Unsigned arithmetic stands for signed overflow.
static kiln_dim compute_in_c(kiln_program *p, int expression_index) {
    kiln_dim n = kiln_symbol(p, "n"), m = kiln_symbol(p, "m");
    uint64_t a = n, b = m, c = kiln_symbol(p, "k");
    kiln_dim foreign = kiln_symbol(create_test_program(), "n");
    const kiln_dim results[EXPRESSION_COUNT] = {n / 2,
                                                n / 3,
                                                n / 1000,
                                                n >> 1,
                                                (n + 7) / 8 * 8,
                                                (n - 3) / 2 + 1,
                                                n + 1,
                                                n - 1,
                                                n + 160,
                                                -n,
                                                (kiln_dim)(a * 2),
                                                (kiln_dim)(a * 4),
                                                (kiln_dim)(a * b),
                                                (kiln_dim)(a * a),
                                                (kiln_dim)(a * b * c * 3),
                                                (kiln_dim)(a + b),
                                                (kiln_dim)(a * 3) / 4,
                                                (kiln_dim)(2 * b - a),
                                                (kiln_dim)(a + c - b),
                                                n - m,
                                                foreign};
    return results[expression_index];
}

static void pass_to_builder(kiln_program *p, int entry_point_index, kiln_dim value) {
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(1, 1, 8));
    kiln_dims list = KILN_DIMS(value);
    switch (entry_point_index) {
    case 0: slice_vector(p, x, 0, value); break;
    case 1: kiln_input(p, "y", KILN_U8, KILN_SHAPE(0, value)); break;
    case 2: kiln_topk(p, x, value, -1, true, NULL); break;
    case 3: kiln_dims_tensor(p, KILN_I64, list); break;
    case 4: kiln_dim_min(p, value, 8); break;
    case 5: kiln_dim_max(p, 8, value); break;
    case 6: kiln_constant(p, KILN_U8, KILN_SHAPE(0, value), NULL); break;
    default: kiln_pool1d(p, x, &(kiln_pool_options){.kernel_size = list}); break;
    }
}

Test(sizes, c_arithmetic_on_a_handle_is_rejected) {
    for (int expression = 0; expression < EXPRESSION_COUNT; expression++) {
        for (int entry_point = 0; entry_point < ENTRY_POINT_COUNT; entry_point++) {
            kiln_program *p = create_test_program();
            kiln_dim value = compute_in_c(p, expression);
            // A difference of handles is small enough for a size once in half a million times.
            if (expression == EXPRESSION_COUNT - 2 && llabs(value) <= 2 * KILN_MAX_TENSOR_BYTES &&
                llabs(value) > INT32_MAX)
                continue;
            EXPECT_FAILURE(!kiln_dim_print(p, value), "kiln_dim_*");
            pass_to_builder(p, entry_point, value);
            EXPECT_FAILURE(kiln_program_status(p), "kiln_dim_*", test_format("%" PRId64, value));
        }
    }
}

Test(sizes, a_handle_of_a_destroyed_program_is_rejected) {
    for (int i = 0; i < 8; i++) { // The allocator soon returns the same addresses.
        kiln_program *p = kiln_program_create();
        kiln_dim stale = kiln_symbol(p, "n");
        kiln_program_destroy(p);
        p = kiln_program_create();
        kiln_symbol(p, "m");
        kiln_dim_add(p, stale, 1);
        EXPECT_FAILURE(kiln_program_status(p), "kiln_dim_*");
        kiln_program_destroy(p);
    }
}

// ---- Large constants

Test(sizes, round_bounds_of_any_magnitude_are_clamped) {
    const int64_t bounds[] = {INT32_MAX,     1234567890123,    INT64_MAX,
                              INT64_MAX - 1, INT64_MAX / 4,    (int64_t)1 << 50,
                              (int64_t)1e18, (int64_t)9.22e18, 999999999999999};
    kiln_tensor x = F32(KILN_SHAPE(3), 1, 2, 3);
    kiln_program *p = create_test_program();
    kiln_var input = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n")));
    add_output(p, slice_vector(p, input, INT64_MIN, (int64_t)1 << 62));
    for (int i = 0; i < COUNT_OF(bounds); i++)
        add_output(p, slice_vector(p, input, -bounds[i], bounds[i]));
    const kiln_tensor *outputs = evaluate_program(p, &x);
    cr_assert(outputs, "%s", kiln_last_error());
    for (int i = 0; i < kiln_output_count(p); i++)
        cr_expect_null(tensor_find_difference(outputs[i], x, 0), "output %d", i);
}

static void expect_irregular_output(kiln_program *p) {
    const kiln_tensor *outputs = evaluate_program(p, NULL);
    cr_assert(outputs, "%s", kiln_last_error());
    cr_expect_eq(*(const int64_t *)outputs[0].data, irregular_constant);
}

Test(sizes, any_constant_that_the_library_returns_is_accepted) {
    for (int source = 0; source < 3; source++) {
        kiln_program *p = create_test_program();
        kiln_dim value = 0;
        if (source == 0)
            value = kiln_dim_from_integer(p, irregular_constant);
        else if (source == 1)
            value =
                kiln_dims_of(p, kiln_constant(p, KILN_I64, KILN_SCALAR, &irregular_constant)).at[0];
        else
            value = kiln_dim_add(p, kiln_dim_multiply(p, 1234567890, 1000000000), 123456789);
        add_output(p, kiln_dims_tensor(p, KILN_I64, KILN_DIMS(value)));
        expect_irregular_output(p);
    }
    kiln_program *p = create_test_program();
    kiln_dim_from_integer(p, kiln_symbol(p, "n"));
    EXPECT_FAILURE(kiln_program_status(p), "reserved");
}

Test(sizes, a_model_file_may_hold_any_constant) {
    const char *text = test_format(
        "{\"kiln_program\": 1, \"outputs\": [{\"name\": \"y\"}], \"instructions\": [{\"op\": "
        "\"dims_tensor\", \"results\": [\"y\"], \"attributes\": {\"dtype\": \"i64\", \"values\": "
        "[\"%" PRId64 "\"]}}]}",
        irregular_constant);
    kiln_program *loaded = kiln_load_from_memory(text, strlen(text), NULL, 0),
                 *p = create_test_program();
    kiln_var output = KILN_NO_VAR;
    kiln_include(p, loaded, NULL, &output);
    add_output(p, output);
    expect_irregular_output(p);

    kiln_dim_add(loaded, kiln_symbol(loaded, "n") / 2, 0);
    EXPECT_FAILURE(kiln_program_status(loaded), "kiln_dim_*");
    kiln_program_destroy(loaded);
}
