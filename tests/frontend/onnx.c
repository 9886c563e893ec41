// ONNX import: results against ONNX Runtime's stored outputs, and errors for invalid files.
#include "tests/support/models.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *get_fixture_path(const char *path) {
    return get_source_path(test_format("tests/frontend/onnx/%s", path));
}

static struct file_contents read_model(const char *name) {
    return read_file(get_fixture_path(test_format("%s/model.onnx", name)));
}

Test(onnx, ops_match_onnx_runtime) {
    expect_all_stored_results("tests/frontend/onnx/*");
}

Test(onnx, unusual_settings_match_their_references) {
    expect_all_stored_results("tests/frontend/onnx_settings/*");
}

Test(onnx, corrupt_models_load_or_fail_cleanly) {
    expect_corruption_is_handled("tests/frontend/onnx/*/model.onnx");
}

Test(onnx, a_loaded_model_can_be_saved) {
    const char *names[] = {"settings_as_inputs", "control_flow"};
    for (int i = 0; i < 2; i++) {
        const char *path = test_format("%s/saved.json", create_test_directory());
        kiln_program *p = kiln_load(get_fixture_path(names[i]));
        cr_assert_eq(kiln_save(p, path), KILN_OK, "%s", kiln_last_error());
        kiln_program_destroy(p);
        expect_stored_results(kiln_load(path), get_fixture_path(names[i]));
    }
}

Test(onnx, dimensions_keep_their_names) {
    kiln_check_report *report = kiln_check(get_fixture_path("recurrent"));
    cr_assert(report && report->problem_count == 0 && report->input_count == 2);
    cr_expect_str_eq(report->inputs[0].type, "f32[t, n, 3]");
    cr_expect_str_eq(report->inputs[1].type, "i32[n]");
    cr_expect_str_eq(report->outputs[0].type, "f32[t, 2, n, 2]");
    kiln_check_report_destroy(report);
}

Test(onnx, reshapes_between_layers_fold_away) {
    kiln_program *p = kiln_load(get_fixture_path("reshapes_between_layers"));
    cr_assert(p, "%s", kiln_last_error());
    cr_expect_eq(count_program_kernels(p, NULL), 2);
    cr_expect_eq(kiln_var_shape(p, kiln_output_at(p, 0).value).at[1], kiln_symbol(p, "t"));

    // The reshape from [0, 4] to [0, 0, 4] copies the 4, and so gives the shape [0, 4, 4].
    const char *error = NULL;
    cr_assert_null(try_run(p, NULL, TENSORS(tensor_zeros(KILN_F32, KILN_SHAPE(0, 0, 4))), &error));
    cr_expect(strstr(error, "\"grouped\"") && strstr(error, "would copy"), "%s", error);
    kiln_program_destroy(p);
}

/// The third unsupported op reads the result of the second, whose type is undeclared.
Test(onnx, all_unsupported_ops_are_reported_together) {
    struct file_contents model =
        PATCH_CONTENTS(read_model("transformer"), "RMSNormalization", "RMSLocalisations");
    model = PATCH_CONTENTS(PATCH_CONTENTS(model, "Einsum", "Ensoul"), "Attention", "Intention");
    EXPECT_FAILURE(!load_contents(model) && kiln_last_status() == KILN_UNSUPPORTED,
                   "\"RMSLocalisations\" (1, first at \"normal\")",
                   "\"Intention\" (1, first at \"y0\")", "Ensoul");

    model = PATCH_CONTENTS(PATCH_CONTENTS(read_model("windows"), "ReduceMax", "ReduceMix"),
                           "SAME_UPPER", "SAME_OUTER");
    const char *directory = create_test_directory();
    write_file_in(directory, "weights.bin", read_file(get_fixture_path("windows/weights.bin")));
    kiln_check_report *report = kiln_check(write_file_in(directory, "m.onnx", model));
    cr_assert(report && report->problem_count == 3);
    cr_expect_str_eq(report->problems[0].first, "y3");
    cr_expect_str_eq(report->problems[1].cause,
                     "attribute auto_pad has the unsupported value \"SAME_OUTER\"");
    cr_expect_str_eq(report->problems[2].op, "ReduceMix");
    kiln_check_report_destroy(report);
}

Test(onnx, invalid_files_report_their_cause) {
    struct file_contents model = read_model("opset_9");
    const char *directory = create_test_directory();
    EXPECT_FAILURE(!load_contents((struct file_contents){model.data, model.size / 2}), "ONNX",
                   "cut short");
    EXPECT_FAILURE(!kiln_load(write_file_in(directory, "a.onnx", LITERAL(""))), "a.onnx", "empty");
    EXPECT_FAILURE(!load_contents(LITERAL("\x14\0\0\0ORTM")), "ONNX Runtime's own format");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(model, "\x12\x08positive", "\x12\x08negative")),
                   "\"positive\" is used, but nothing defines it");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(model, "\x12\x02y3", "\x12\x02y2")),
                   "\"y2\" is defined twice");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(model, "\x10\x09\x42", "\x10\x63\x42")),
                   "opset 99");
    EXPECT_FAILURE(
        !load_contents(PATCH_CONTENTS(read_model("functions"), "\x22\x05Twice", "\x22\x05Layer")),
        "more inputs or outputs than its function");
}

Test(onnx, recursion_is_rejected) {
    EXPECT_FAILURE(!kiln_load(get_fixture_path("../refused/endless_calls.onnx")),
                   "nest more than 64 deep");
}

Test(onnx, unsupported_semantics_are_rejected) {
    EXPECT_FAILURE(!kiln_load(get_fixture_path("../refused/slopes_by_channel.onnx")), "PRelu",
                   "opset 6");
}

Test(onnx, default_file_name_is_preferred_in_a_directory) {
    const char *directory = create_test_directory();
    write_file_in(directory, "config.json", LITERAL("{}"));
    write_file_in(directory, "model_quantized.onnx", read_model("stored_types"));
    write_file_in(directory, "model_fp16.onnx", read_model("stored_types"));
    EXPECT_FAILURE(!kiln_load(directory), "model_fp16.onnx", "model_quantized.onnx");
    write_file_in(directory, "model.onnx", read_model("functions"));
    expect_stored_results(kiln_load(directory), get_fixture_path("functions"));
}

// ---- External data

Test(onnx, external_data_may_be_in_memory) {
    struct file_contents model = read_model("windows"),
                         data = read_file(get_fixture_path("windows/weights.bin"));
    expect_stored_results(kiln_load_from_memory(model.data, model.size, data.data, data.size),
                          get_fixture_path("windows"));
    EXPECT_FAILURE(!load_contents(model), "weights.bin", "no weights were given");
    char pointer[] = "version https://git-lfs.github.com/spec/v1";
    EXPECT_FAILURE(!kiln_load_from_memory(model.data, model.size, pointer, sizeof pointer),
                   "weights.bin", "Git LFS");
    EXPECT_FAILURE(!kiln_load_from_memory(model.data, model.size, data.data, data.size - 1),
                   "weights.bin", "cut short");
}

Test(onnx, external_data_must_be_in_the_model_directory) {
    struct file_contents model = read_model("windows");
    const char *outer = create_test_directory(), *inner = test_format("%s/m", outer);
    cr_assert_eq(mkdir(inner, 0700), 0);
    const char *outside =
        write_file_in(outer, "ghts.bin", read_file(get_fixture_path("windows/weights.bin")));
    const char *locations[] = {"../ghts.bin", "/eights.bin", "weights.bin"};
    cr_assert_eq(symlink(outside, test_format("%s/weights.bin", inner)), 0);
    for (int i = 0; i < 3; i++)
        EXPECT_FAILURE(!kiln_load(write_file_in(inner, "m.onnx",
                                                patch_contents(model, LITERAL("weights.bin"),
                                                               make_text_contents(locations[i])))),
                       locations[i], "outside the model's directory");

    // As in a download cache, where both files are symlinks into one other directory.
    const char *link = test_format("%s/linked.onnx", inner);
    cr_assert_eq(symlink(write_file_in(outer, "blob", model), link), 0);
    expect_stored_results(kiln_load(link), get_fixture_path("windows"));
    EXPECT_FAILURE(!kiln_load(test_format("%s/blob", outer)), "weights.bin", "No such file");
}
