// ONNX values whose rank depends on the run, and sequences whose elements differ in shape.
#include "tests/support/models.h"

#include <string.h>

static const char *get_fixture_path(const char *name) {
    return get_source_path(test_format("tests/frontend/onnx_control/%s", name));
}

Test(onnx_control, results_match_their_references) {
    expect_all_stored_results("tests/frontend/onnx_control/*");
}

Test(onnx_control, corrupt_models_load_or_fail_cleanly) {
    expect_corruption_is_handled("tests/frontend/onnx_control/*/model.onnx");
}

Test(onnx_control, a_saved_program_keeps_its_output_ranks) {
    const char *path = test_format("%s/saved.json", create_test_directory());
    kiln_program *p = kiln_load(get_fixture_path("nested_ranks_of_1"));
    cr_assert_eq(kiln_save(p, path), KILN_OK, "%s", kiln_last_error());
    kiln_program_destroy(p);
    expect_stored_results(kiln_load(path), get_fixture_path("nested_ranks_of_1"));
}

Test(onnx_control, a_rank_that_a_consumer_rejects_fails_only_its_runs) {
    kiln_program *p = kiln_load(get_fixture_path("one_valid_rank"));
    cr_assert(p, "%s", kiln_last_error());
    cr_expect_eq(count_program_kernels(p, NULL), 1);
    const char *error = NULL;
    cr_assert_null(try_run(p, NULL, TENSORS(tensor_zeros(KILN_F32, KILN_SHAPE(2, 3, 4))), &error));
    cr_expect(strstr(error, "do not accept the rank"), "%s", error);
    kiln_program_destroy(p);
}

Test(onnx_control, an_output_rank_is_checked_after_each_run) {
    kiln_program *p = create_test_program();
    kiln_tensor x = tensor_random(KILN_F32, KILN_SHAPE(1, 2, 3)), y;
    kiln_var input = kiln_input(p, "x", x.dtype, x.shape);
    kiln_output(p, "y",
                kiln_set_output_rank(p, input, kiln_input(p, "rank", KILN_I64, KILN_SCALAR)));
    kiln_executable *executable = kiln_compile(p, NULL);
    cr_assert(kiln_output_depends_on_data(executable, 0), "%s", kiln_last_error());
    kiln_context *context = kiln_context_create(executable);
    int64_t rank = 0;
    kiln_bind_input(context, "x", &x);
    kiln_bind_input(context, "rank", &(kiln_tensor){KILN_I64, KILN_SCALAR, &rank});
    EXPECT_FAILURE(kiln_get_output(context, "y", &y) == KILN_INVALID, "after a run");
    for (rank = -1; rank <= 4; rank++) {
        cr_assert_eq(kiln_run(context), KILN_OK, "%s", kiln_last_error());
        bool is_valid = rank == 2 || rank == 3;
        cr_assert_eq(kiln_get_output(context, "y", &y), is_valid ? KILN_OK : KILN_INVALID);
        cr_expect(!is_valid || (y.shape.count == rank && y.shape.at[rank - 1] == 3));
    }
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
}
