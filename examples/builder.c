#include <kiln/kiln.h>
#include <stdio.h>

int main(void) {
    float weights[] = {1, -1, 2, 0, -1, 1}, bias[] = {0.5F, 0}, rows[] = {1, 2, 3, 0, 1, 2};

    kiln_program *p = kiln_program_create();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "batch"), 3));
    kiln_var w = kiln_constant(p, KILN_F32, KILN_SHAPE(3, 2), weights);
    kiln_var b = kiln_constant(p, KILN_F32, KILN_SHAPE(2), bias);
    kiln_var h = kiln_relu(p, kiln_add(p, kiln_matmul(p, x, w, false, false, 1), b));
    kiln_output(p, "y", kiln_softmax(p, h, -1));

    kiln_executable *executable = kiln_compile(p, NULL);
    kiln_context *context = kiln_context_create(executable);
    float y[2][2];
    bool failed = kiln_bind_input(context, "x", &(kiln_tensor){KILN_F32, KILN_SHAPE(2, 3), rows}) ||
                  kiln_bind_output(context, "y", y, sizeof y) || kiln_run(context);
    if (failed)
        fprintf(stderr, "%s\n", kiln_last_error());
    else
        printf("%.3f %.3f\n%.3f %.3f\n", y[0][0], y[0][1], y[1][0], y[1][1]);

    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
    return failed;
}
