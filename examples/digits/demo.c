// Classifies a few handwritten digits with a Paddle model, and shows what Kiln did to run it.
//
//     kiln-demo examples/digits
#include <kiln/kiln.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { IMAGE_SIDE = 8, MAX_INTENSITY = 16, CLASS_COUNT = 10, MAX_DIGITS = 8, TIMED_RUNS = 1000 };

struct digits {
    int count;
    int labels[MAX_DIGITS];
    float pixels[MAX_DIGITS][IMAGE_SIDE][IMAGE_SIDE];
};

static void check_success(bool succeeded) {
    if (!succeeded) {
        fprintf(stderr, "kiln-demo: %s\n", kiln_last_error());
        exit(EXIT_FAILURE);
    }
}

static double get_time_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

/// Each line is a label and then the pixels, from 0 to MAX_INTENSITY.
static struct digits read_digits(const char *directory) {
    char path[PATH_MAX], line[512];
    snprintf(path, sizeof path, "%s/digits.txt", directory);
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    struct digits digits = {0};
    for (; digits.count < MAX_DIGITS && fgets(line, sizeof line, file); digits.count++) {
        char *next = line;
        digits.labels[digits.count] = (int)strtol(next, &next, 10);
        for (int i = 0; i < IMAGE_SIDE * IMAGE_SIDE; i++)
            digits.pixels[digits.count][i / IMAGE_SIDE][i % IMAGE_SIDE] =
                strtof(next, &next) / MAX_INTENSITY;
    }
    fclose(file);
    return digits;
}

static void draw_digits(const struct digits *digits) {
    static const char shades[] = " .:-+*#%@";
    for (int y = 0; y < IMAGE_SIDE; y++) {
        for (int i = 0; i < digits->count; i++) {
            for (int x = 0; x < IMAGE_SIDE; x++)
                putchar(shades[(int)(digits->pixels[i][y][x] * (sizeof shades - 2))]);
            printf("  ");
        }
        putchar('\n');
    }
}

/// Prints the predictions, and returns how many are correct.
static int print_predictions(const struct digits *digits, float probabilities[][CLASS_COUNT]) {
    int correct_count = 0;
    for (int i = 0; i < digits->count; i++) {
        int best = 0;
        for (int digit = 1; digit < CLASS_COUNT; digit++)
            best = probabilities[i][digit] > probabilities[i][best] ? digit : best;
        printf("%d (%3.0f%%)  ", best, 100 * probabilities[i][best]);
        correct_count += best == digits->labels[i];
    }
    printf("\n\n%d of %d match their labels.\n", correct_count, digits->count);
    return correct_count;
}

static void print_kernels(const kiln_program *program, kiln_context *context, int count) {
    kiln_kernel_profile *kernels = calloc(count, sizeof *kernels);
    check_success(kernels && kiln_run_profiled(context, kernels, count) == KILN_OK);
    printf("%d instructions became %d kernels:\n", kiln_program_size(program), count);
    for (int i = 0; i < count; i++)
        printf("  %d  %s\n", i, kernels[i].ops);
    free(kernels);
}

int main(int argc, char **argv) {
    const char *directory = argc > 1 ? argv[1] : "examples/digits";
    struct digits digits = read_digits(directory);
    float probabilities[MAX_DIGITS][CLASS_COUNT];
    kiln_tensor images = {KILN_F32, KILN_SHAPE(digits.count, 1, IMAGE_SIDE, IMAGE_SIDE),
                          digits.pixels};

    double start = get_time_ms();
    kiln_program *program = kiln_load(directory);
    kiln_executable *executable = kiln_compile(program, NULL);
    kiln_context *context = kiln_context_create(executable);
    check_success(kiln_bind_input(context, "image", &images) == KILN_OK);
    check_success(kiln_bind_output(context, kiln_output_at(program, 0).name, probabilities,
                                   sizeof probabilities) == KILN_OK);
    check_success(kiln_prepare(context) == KILN_OK);
    double prepare_end = get_time_ms();
    for (int run = 0; run < TIMED_RUNS; run++)
        check_success(kiln_run(context) == KILN_OK);
    double run_end = get_time_ms();

    kiln_executable_info info = kiln_executable_describe(executable);
    draw_digits(&digits);
    int correct_count = print_predictions(&digits, probabilities);
    print_kernels(program, context, info.kernels);
    if (info.compiled)
        printf("Loading, and compiling %d kernels for %s, took %.0f ms.\n", info.compiled,
               info.target, prepare_end - start);
    else
        printf("Nothing was compiled: loading, with kernels from the cache, took %.1f ms.\n",
               prepare_end - start);
    printf("A run over %d digits takes %.1f us.\n", digits.count,
           1e3 * (run_end - prepare_end) / TIMED_RUNS);

    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    kiln_program_destroy(program);
    return correct_count > digits.count / 2 ? EXIT_SUCCESS : EXIT_FAILURE;
}
