#include "tests/support/quantized.h"

#include <string.h>

static int generate_byte(enum byte_pattern pattern, int64_t index) {
    switch (pattern) {
    case ALL_LOWEST: return 0;
    case ALL_HIGHEST: return UINT8_MAX;
    case ALTERNATING: return index % 2 ? UINT8_MAX : 0;
    case UNIFORM: return random_below(256);
    default:
        return pattern == NARROW_OUTLIERS && random_below(150) == 0 ? random_below(2) * UINT8_MAX
                                                                    : 104 + random_below(49);
    }
}

kiln_tensor make_bytes(kiln_dtype dtype, kiln_dims shape, enum byte_pattern pattern) {
    kiln_tensor tensor = tensor_zeros(dtype, shape);
    for (int64_t i = 0, count = tensor_count_elements(tensor); i < count; i++)
        tensor_set(tensor, i, generate_byte(pattern, i) + (dtype == KILN_I8 ? INT8_MIN : 0));
    return tensor;
}

kiln_tensor make_scales(kiln_dims shape) {
    kiln_tensor scales = tensor_zeros(KILN_F32, shape);
    for (int64_t i = 0; i < tensor_count_elements(scales); i++)
        tensor_set(scales, i, ldexp(1, -3 - random_below(4)));
    return scales;
}

double get_broadcast_element(kiln_tensor t, int64_t row, int64_t column) {
    const kiln_dim *sizes = t.shape.at;
    return tensor_get(t, t.shape.count ? row % sizes[0] * sizes[1] + column % sizes[1] : 0);
}

kiln_tensor transpose_matrix(kiln_tensor t) {
    int64_t row_count = t.shape.at[0], column_count = t.shape.at[1];
    kiln_tensor result = tensor_zeros(t.dtype, KILN_SHAPE(column_count, row_count));
    for (int64_t i = 0; i < row_count * column_count; i++)
        tensor_set(result, i % column_count * row_count + i / column_count, tensor_get(t, i));
    return result;
}

kiln_var add_scalar(kiln_program *p, kiln_dtype dtype, double value) {
    return add_tensor_constant(p, TENSOR(dtype, KILN_SCALAR, value));
}

kiln_var add_centered(kiln_program *p, kiln_var x, kiln_var zero_point) {
    kiln_var wide = kiln_cast(p, x, KILN_I32);
    return kiln_primitive_subtract(p, wide, kiln_cast(p, zero_point, KILN_I32));
}

int count_method(const kiln_program *p, const kiln_options *options, const char *method) {
    char *dump = kiln_dump(p, options, "fusion");
    cr_assert(dump, "%s", kiln_last_error());
    const char *label = test_format(" by %s", method);
    int count = 0;
    for (const char *match = strstr(dump, label); match; match = strstr(match + 1, label))
        count += strncmp(match + strlen(label), " winograd", strlen(" winograd")) != 0;
    kiln_free(dump);
    return count;
}

void expect_exact_run(const kiln_program *p, const kiln_options *options, const kiln_tensor *inputs,
                      kiln_tensor expected) {
    const char *error = NULL;
    kiln_tensor *outputs = try_run(p, options, inputs, &error);
    error = outputs ? tensor_find_difference(outputs[0], expected, 0) : error;
    if (error)
        cr_assert_fail("target %s, threads %d: %s, in\n%s",
                       options->target ? options->target : "NULL", options->threads, error,
                       kiln_program_print(p));
}

void expect_exact_output(const kiln_program *p, const kiln_tensor *inputs, kiln_tensor expected,
                         const char *method) {
    for (int i = 0; get_test_target(i); i++) {
        kiln_options options = {.target = get_test_target(i)};
        if (method && count_method(p, &options, method) == 0)
            cr_expect_fail("%s does not use \"%s\" in\n%s%s", options.target, method,
                           kiln_program_print(p), kiln_dump(p, &options, "fusion"));
        expect_exact_run(p, &options, inputs, expected);
    }
}

bool explanation_contains(const kiln_program *p, const kiln_options *options,
                          const kiln_tensor *inputs, const char *substring) {
    kiln_executable *executable = kiln_compile(p, options);
    kiln_context *context = create_bound_context(executable, p, inputs);
    char *text = kiln_explain(context);
    cr_assert(text, "%s", kiln_last_error());
    bool is_found = strstr(text, substring);
    kiln_free(text);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return is_found;
}
