#include "tests/support/scaling.h"

/// Doubles and adds, because a literal factor would be an argument of one shared kernel.
static kiln_var multiply_by_additions(kiln_program *p, kiln_var x, int factor) {
    if (factor == 1)
        return x;
    kiln_var half = multiply_by_additions(p, x, factor / 2), doubled = kiln_add(p, half, half);
    return factor % 2 ? kiln_add(p, doubled, x) : doubled;
}

kiln_executable *compile_scaling(int factor, const kiln_options *options) {
    kiln_program *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n")));
    kiln_output(p, "y", multiply_by_additions(p, x, factor));
    kiln_executable *executable = kiln_compile(p, options);
    kiln_program_destroy(p);
    return executable;
}

bool check_scaled_output(kiln_executable *executable, int factor, int length) {
    float *x = malloc(length * sizeof *x);
    for (int i = 0; i < length; i++)
        x[i] = (float)(i % 100);
    kiln_context *context = kiln_context_create(executable);
    kiln_tensor y;
    bool is_correct =
        !kiln_bind_input(context, "x", &(kiln_tensor){KILN_F32, KILN_SHAPE(length), x}) &&
        !kiln_run(context) && !kiln_get_output(context, "y", &y);
    for (int i = 0; is_correct && i < length; i++)
        is_correct = ((const float *)y.data)[i] == (float)factor * x[i];
    kiln_context_destroy(context);
    free(x);
    return is_correct;
}

int count_scaling_compilations(int factor) {
    kiln_executable *executable = compile_scaling(factor, NULL);
    int compiled_count = check_scaled_output(executable, factor, 3)
                             ? kiln_executable_describe(executable).compiled
                             : -1;
    kiln_executable_destroy(executable);
    return compiled_count;
}
