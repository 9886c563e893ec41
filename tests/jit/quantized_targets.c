// Every quantised algorithm must compile for each x86-64 target, with that target's instructions.
// Nothing here runs a kernel.
#include "tests/support/host_features.h"
#include "tests/support/narrow_matrices.h"

#include <string.h>

static void set_up(void) {
    if (!(host_get_architecture_features() & FEATURE_AVX512))
        cr_skip_test("this architecture has no AVX-512");
    add_host_features(host_get_architecture_features());
}

TestSuite(quantized_targets, .init = set_up);

static void add_requantized_convolution(kiln_program *p, kiln_dims x_shape, kiln_dims filter_shape,
                                        kiln_dtype output_dtype) {
    kiln_var scale = add_scalar(p, KILN_F32, 0.1),
             x = add_input_like(p, tensor_zeros(KILN_U8, x_shape));
    kiln_var filter = add_tensor_constant(p, make_bytes(KILN_I8, filter_shape, UNIFORM));
    x = kiln_dequantize(p, x, scale, add_scalar(p, KILN_U8, 5), 0, 0);
    filter = kiln_dequantize(p, filter, scale, add_scalar(p, KILN_I8, 0), 0, 0);
    kiln_var y = kiln_conv2d(
        p, x, filter, &(kiln_conv_options){.padding = KILN_DIMS(1, 1), .data_format = KILN_NHWC});
    add_output(p, kiln_quantize(p, y, scale, add_scalar(p, output_dtype, 3), 0, 0, false));
}

static void add_narrow_product(kiln_program *p, struct narrow_format format, int column_count) {
    struct narrow_matrix w = make_narrow_matrix(format, 2752, column_count);
    kiln_var x = kiln_input(p, test_format("x%d", kiln_input_count(p)), KILN_F32,
                            KILN_SHAPE(kiln_symbol(p, "rows"), 2752));
    add_output(p, kiln_quantized_matmul(p, x, add_narrow_matrix(p, &w), false, false));
}

static kiln_program *build_all_algorithms(void) {
    kiln_program *p = create_test_program();
    add_requantized_convolution(p, KILN_SHAPE(1, 9, 9, 3), KILN_SHAPE(61, 3, 3, 3), KILN_U8);
    add_requantized_convolution(p, KILN_SHAPE(1, 9, 9, 128), KILN_SHAPE(5, 128, 1, 1), KILN_I16);
    add_requantized_convolution(p, KILN_SHAPE(1, 9, 9, 19), KILN_SHAPE(19, 1, 3, 3), KILN_I8);
    add_requantized_convolution(p, KILN_SHAPE(1, 32, 32, 168), KILN_SHAPE(250, 168, 3, 3), KILN_U8);
    add_narrow_product(p, (struct narrow_format){KILN_F16}, 130);
    add_narrow_product(p, (struct narrow_format){KILN_BF16}, 3);
    add_narrow_product(p, (struct narrow_format){KILN_I8, PER_COLUMN, VARYING_ZERO_POINT}, 130);
    add_narrow_product(p, (struct narrow_format){KILN_U8, 16, UNIFORM_ZERO_POINT, true}, 38);
    add_narrow_product(p, (struct narrow_format){KILN_I8, 32, VARYING_ZERO_POINT, true}, 38);
    return p;
}

/// Returns whether `assembly` has the instruction `mnemonic` with a register of the class `prefix`.
static bool has_instruction(const char *assembly, const char *mnemonic, const char *prefix) {
    for (const char *line = strstr(assembly, mnemonic); line; line = strstr(line + 1, mnemonic))
        if (memmem(line, strcspn(line, "\n"), prefix, strlen(prefix)))
            return true;
    return false;
}

static void expect_instructions(const char *target, const char *register_prefix,
                                bool has_dot_products) {
    kiln_program *p = build_all_algorithms();
    kiln_options options = {.target = target};
    cr_expect_eq(count_method(p, &options, "int8"), 2);
    cr_expect_eq(count_method(p, &options, "int8 winograd 4"), 1);
    cr_expect_eq(count_method(p, &options, "narrow weights"), 4);
    cr_expect_eq(count_method(p, &options, "int4"), 1);
    char *assembly = kiln_dump(p, &options, "asm");
    cr_assert(assembly, "%s", kiln_last_error());
    cr_expect(has_instruction(assembly, "vcvtph2ps", register_prefix));
    cr_expect_eq(has_instruction(assembly, "vpmaddubsw", register_prefix), !has_dot_products);
    cr_expect_eq(has_instruction(assembly, "vpdpbusd", register_prefix), has_dot_products);
    cr_expect_eq(has_instruction(assembly, "vpdpwssd", register_prefix), has_dot_products);
    kiln_free(assembly);
    size_t size = 0;
    void *bundle = kiln_bundle_to_memory(p, NULL, target, &size); // This also runs the assembler.
    cr_expect(bundle, "%s", kiln_last_error());
    kiln_free(bundle);
}

Test(quantized_targets, avx512) {
    expect_instructions("avx512", "zmm", false);
}

Test(quantized_targets, avx512vnni) {
    expect_instructions("avx512vnni", "zmm", true);
}
