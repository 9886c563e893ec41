// Choosing a target on a processor with AMX. Nothing here runs a kernel.
#include "target/host.h"
#include "tests/support/amx.h"
#include "tests/support/system.h"

static void set_up(void) {
    if (!(host_get_architecture_features() & FEATURE_AMX_BF16))
        cr_skip_test("this architecture has no AMX");
    unsetenv("KILN_ISA");
    mock_amx_support();
}

TestSuite(target, .init = set_up);

static kiln_program *build_large_matmul(void) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(512, 512));
    add_output(p, kiln_matmul(p, x, add_random_weights(p, KILN_SHAPE(512, 512)), false, false, 1));
    return p;
}

static void expect_target(const kiln_program *p, const char *requested, const char *expected) {
    int request_count = get_amx_request_count();
    kiln_executable *executable = kiln_compile(p, &(kiln_options){.target = requested});
    cr_assert(executable, "%s", kiln_last_error());
    cr_expect_str_eq(kiln_executable_describe(executable).target, expected);
    cr_expect_eq(get_amx_request_count() - request_count, strcmp(expected, "amx") == 0);
    kiln_executable_destroy(executable);
}

Test(target, amx_is_used_only_when_requested) {
    const kiln_program *p = build_large_matmul();
    expect_target(p, NULL, "avx512bf16");
    expect_target(p, "amx", "amx");
    setenv("KILN_ISA", "amx", 1);
    expect_target(p, NULL, "amx");
}

// No AVX-512 target has the features of avxvnni, although a processor may run both.
Test(target, bundled_avxvnni_code_is_used_on_an_avx512_processor) {
    const char *path = test_format("%s/matmul.kiln", create_test_directory());
    cr_assert_eq(kiln_save_bundle(build_large_matmul(), NULL, "avx2,avxvnni", path), KILN_OK, "%s",
                 kiln_last_error());
    kiln_program *p = kiln_load(path);
    expect_target(p, NULL, "avxvnni");
    expect_target(p, "avx2", "avx2");
    kiln_program_destroy(p);
}

Test(target, bundled_zen3_code_runs_wherever_avx2_code_does) {
    const char *path = test_format("%s/matmul.kiln", create_test_directory());
    const char *targets[] = {"zen3,portable", "zen3,avx2"}, *chosen[] = {"zen3", "avx2"};
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(kiln_save_bundle(build_large_matmul(), NULL, targets[i], path), KILN_OK, "%s",
                     kiln_last_error());
        kiln_program *p = kiln_load(path);
        expect_target(p, "avx2", chosen[i]); // As on a processor without spare adders.
        expect_target(p, NULL, "zen3");
        kiln_program_destroy(p);
    }
}

Test(target, bundled_amx_code_is_used_only_when_requested) {
    const char *path = test_format("%s/matmul.kiln", create_test_directory());
    const char *targets[] = {NULL, "amx", "amx,avx2"},
               *defaults[] = {"avx512bf16", "avx512bf16", "avx2"};
    for (int i = 0; i < 3; i++) {
        cr_assert_eq(kiln_save_bundle(build_large_matmul(), NULL, targets[i], path), KILN_OK, "%s",
                     kiln_last_error());
        kiln_program *p = kiln_load(path);
        expect_target(p, NULL, defaults[i]);
        expect_target(p, "amx", targets[i] ? "amx" : "avx512bf16");
        kiln_program_destroy(p);
    }
}
