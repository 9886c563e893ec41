// The ops of ONNX Runtime's domain, com.microsoft, on the models of onnx_contrib_cases.py.
#include "tests/support/models.h"

#include <string.h>

#define ASSERT_OK(call) cr_assert_eq(call, KILN_OK, "%s", kiln_last_error())

static kiln_program *load_fixture(const char *path) {
    kiln_program *p = kiln_load(get_source_path(test_format("tests/%s", path)));
    cr_assert(p, "%s", kiln_last_error());
    return p;
}

Test(onnx, contrib_ops_match_onnx_runtime) {
    expect_all_stored_results("tests/frontend/onnx_contrib/*");
}

Test(onnx, corrupt_contrib_models_load_or_fail_cleanly) {
    expect_corruption_is_handled("tests/frontend/onnx_contrib/*/model.onnx");
}

Test(onnx, unsupported_contrib_settings_are_named) {
    const char *causes[] = {
        "k_quant_type has the unsupported value \"PER_TENSOR\"",
        "sliding_window_cache is 1",
        "num_heads is 4, but must be a multiple of kv_num_heads, which is 3",
        "past_present_share_buffer is 1",
        "operand 8, past_sequence_length",
        "scale is 0.5",
        "activation has the unsupported value \"ScaledTanh\"",
        "result 1, mean",
    };
    kiln_check_report *report =
        kiln_check(get_source_path("tests/frontend/refused/contrib_settings.onnx"));
    cr_assert(report && report->problem_count == sizeof causes / sizeof *causes);
    for (int i = 0; i < report->problem_count; i++)
        cr_expect(strstr(report->problems[i].cause, causes[i]), "%s", report->problems[i].cause);
    kiln_check_report_destroy(report);
}

Test(onnx, other_versions_of_the_contrib_domain_are_rejected) {
    struct file_contents model =
        read_file(get_source_path("tests/frontend/onnx_contrib/rotary/model.onnx"));
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(model, "microsoft\x10\x01", "microsoft\x10\x02")),
                   "version 2 of com.microsoft");
}

// ---- GroupQueryAttention's cache

/// Checks that one token after a past of 5 fails with `message`.
static void expect_lengths_to_fail(int last_index, int total_length, const char *message) {
    kiln_program *p = load_fixture("frontend/onnx_contrib/decoder_layer");
    kiln_tensor past = tensor_zeros(KILN_F32, KILN_SHAPE(1, 2, 5, 16));
    kiln_tensor table = tensor_zeros(KILN_F32, KILN_SHAPE(8, 8));
    const char *error = NULL;
    cr_assert_null(
        try_run(p, NULL,
                TENSORS(tensor_zeros(KILN_F32, KILN_SHAPE(1, 1, 128)), past, past,
                        (kiln_tensor){KILN_I32, KILN_SHAPE(1), &last_index},
                        (kiln_tensor){KILN_I32, KILN_SCALAR, &total_length}, table, table),
                &error));
    cr_expect(strstr(error, message), "%s", error);
    kiln_program_destroy(p);
}

Test(onnx, a_past_with_padding_or_spare_capacity_fails_the_run) {
    expect_lengths_to_fail(3, 6, "only if past_key is empty");
    expect_lengths_to_fail(6, 6, "seqlens_k must be in [0, total_sequence_length)");
    expect_lengths_to_fail(3, 4, "length of past_key plus that of query");
}

Test(onnx, a_dynamic_cache_width_becomes_constant) {
    kiln_program *p = load_fixture("examples/decoders/genai");
    for (int i = 2; i < 4; i++)
        cr_expect_eq(kiln_var_shape(p, kiln_input_at(p, i).value).at[3], 16);
    kiln_program_destroy(p);
}

enum { PAST_LENGTH = 15, CAPACITY = 16, MAX_KERNELS = 64 };

/// Binds the input `past`, and its output, to one array. Returns the size of one token's rows.
static size_t bind_cache(const kiln_program *p, kiln_context *context, kiln_port past) {
    kiln_dims shape = kiln_var_shape(p, past.value);
    kiln_tensor cache = tensor_zeros(KILN_F32, KILN_SHAPE(1, shape.at[1], CAPACITY, shape.at[3]));
    size_t size = kiln_tensor_bytes(&cache);
    ASSERT_OK(kiln_bind_output_strided(context,
                                       replace_first(past.name, "past_key_values", "present"),
                                       (void *)cache.data, size, 2, CAPACITY));
    cache.shape.at[2] = PAST_LENGTH;
    ASSERT_OK(kiln_bind_input_strided(context, past.name, &cache, 2, CAPACITY));
    return size / CAPACITY;
}

/// A kernel that only concatenates must move fewer bytes than a cache has.
static void check_cache_traffic(const char *directory) {
    kiln_program *p = kiln_load(directory);
    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    cr_assert(context, "%s", kiln_last_error());
    size_t row_bytes = 0;
    for (int i = 0; i < kiln_input_count(p); i++) {
        kiln_port input = kiln_input_at(p, i);
        int64_t length = strcmp(input.name, "attention_mask") == 0 ? PAST_LENGTH + 1 : 1;
        kiln_tensor ones = TENSOR(KILN_I64, KILN_SHAPE(1, length), 1);
        if (strstr(input.name, "past"))
            row_bytes = bind_cache(p, context, input);
        else
            ASSERT_OK(kiln_bind_input(context, input.name, &ones));
    }
    kiln_kernel_profile kernels[MAX_KERNELS];
    ASSERT_OK(kiln_run_profiled(context, kernels, MAX_KERNELS));
    int append_count = 0;
    for (const kiln_kernel_profile *kernel = kernels; kernel < kernels + MAX_KERNELS; kernel++) {
        const char *last_op = strrchr(test_format(" %s", kernel->ops), ' ');
        if (strcmp(last_op, " concat") != 0 || kernel->bytes == 0)
            continue;
        cr_expect_lt(kernel->bytes, (double)(PAST_LENGTH * row_bytes), "%s", kernel->ops);
        append_count++;
    }
    cr_expect_eq(append_count, 2, "%s", directory);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
}

Test(onnx, a_decoder_appends_to_its_cache_in_place) {
    for_each_match("tests/examples/decoders/*", check_cache_traffic);
}
