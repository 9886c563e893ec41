// Times each category of ops beside the machine's limit, as a Markdown table.
//
//     kiln-micro [THREADS [FILTER]]       FILTER is a part of a category's or a workload's name
//     kiln-micro --limits THREADS BYTES   only the limits, at that footprint, as JSON
#include "bench/workloads.h"
#include "cli/machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUND_COUNT = 9, MAX_INPUTS = 4, MAX_KERNELS = 16 };

#define ROUND_SECONDS 0.02

struct measurement {
    double seconds, operations;
    double bytes; ///< Of the inputs and the output. Temporaries are not counted.
};

static void check_status(kiln_status status) {
    if (status != KILN_OK) {
        fprintf(stderr, "kiln-micro: %s\n", kiln_last_error());
        exit(1);
    }
}

static const char *get_default_target(void) {
    kiln_program *p = kiln_program_create();
    kiln_output(p, "y", kiln_input(p, "x", KILN_F32, KILN_SHAPE(1)));
    kiln_executable *executable = kiln_compile(p, NULL);
    check_status(executable ? KILN_OK : kiln_last_status());
    const char *target = kiln_executable_describe(executable).target;
    kiln_executable_destroy(executable);
    kiln_program_destroy(p);
    return target;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double time_runs(kiln_context *context, int run_count) {
    double start = get_time_seconds();
    for (int run = 0; run < run_count; run++)
        check_status(kiln_run(context));
    return (get_time_seconds() - start) / run_count;
}

static double measure_median_seconds(kiln_context *context) {
    int run_count = (int)ceil(ROUND_SECONDS / time_runs(context, 3));
    double samples[ROUND_COUNT];
    for (int i = 0; i < ROUND_COUNT; i++)
        samples[i] = time_runs(context, run_count);
    qsort(samples, ROUND_COUNT, sizeof *samples, compare_doubles);
    return samples[ROUND_COUNT / 2];
}

static struct measurement measure_program(const kiln_program *p, int thread_count) {
    struct measurement m = {0};
    kiln_executable *executable = kiln_compile(p, &(kiln_options){thread_count});
    kiln_context *context = kiln_context_create(executable);
    kiln_placeholder inputs[MAX_INPUTS];
    void *data[MAX_INPUTS] = {0};
    kiln_get_inputs(p, inputs);
    for (int i = 0; i < kiln_input_count(p); i++) {
        kiln_tensor tensor = {inputs[i].dtype, inputs[i].shape};
        tensor.data = data[i] = create_random_data(&tensor);
        check_status(kiln_bind_input(context, inputs[i].name, &tensor));
        m.bytes += (double)kiln_tensor_bytes(&tensor);
    }
    kiln_kernel_profile kernels[MAX_KERNELS] = {0};
    kiln_tensor output;
    check_status(kiln_run_profiled(context, kernels, MAX_KERNELS));
    check_status(kiln_get_output(context, "y", &output));
    m.bytes += (double)kiln_tensor_bytes(&output);
    for (int i = 0; i < MAX_KERNELS; i++)
        m.operations += kernels[i].operations;
    m.seconds = measure_median_seconds(context);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    for (int i = 0; i < MAX_INPUTS; i++)
        free(data[i]);
    return m;
}

/// Compares the workload with the arithmetic limit or the memory limit, whichever takes longer.
static void print_cells(const struct workload *workload, kiln_dim n, int thread_count,
                        double gflops) {
    kiln_program *p = kiln_program_create();
    kiln_output(p, "y", workload->build(p, n));
    struct measurement m = measure_program(p, thread_count);
    kiln_program_destroy(p);
    double bandwidth = measure_peak_bandwidth(get_default_target(), thread_count, m.bytes);
    bool is_compute_bound = m.operations / gflops > m.bytes / bandwidth;
    double rate = 1e-9 * (is_compute_bound ? m.operations : m.bytes) / m.seconds;
    printf(" %d | %.*f | %.0f of %.0f %s |", (int)n, m.seconds < 1e-4 ? 2 : 0, 1e6 * m.seconds,
           rate, is_compute_bound ? gflops : bandwidth, is_compute_bound ? "GFLOP/s" : "GB/s");
}

/// Prints the fixed overhead of a run, measured with a one-element kernel.
static void print_call_time(int thread_count) {
    kiln_program *p = kiln_program_create();
    kiln_output(p, "y", kiln_relu(p, kiln_input(p, "x", KILN_F32, KILN_SHAPE(1))));
    printf("\nA run of one kernel on one element takes %.0f ns.\n",
           1e9 * measure_program(p, thread_count).seconds);
    kiln_program_destroy(p);
}

int main(int argc, char **argv) {
    bool only_limits = argc > 1 && strcmp(argv[1], "--limits") == 0;
    int thread_count = argc > 1 + only_limits ? (int)strtol(argv[1 + only_limits], NULL, 10) : 1;
    if (thread_count < 1 || (only_limits ? argc != 4 : argc > 3)) {
        fputs("usage: kiln-micro [THREADS [FILTER]] | --limits THREADS BYTES\n", stderr);
        return 2;
    }
    double gflops = measure_peak_gflops(get_default_target(), thread_count);
    if (only_limits) {
        printf("{\"gflops\": %.1f, \"gigabytes\": %.1f}\n", gflops,
               measure_peak_bandwidth(get_default_target(), thread_count, strtod(argv[3], NULL)));
        return 0;
    }
    puts("| family | workload | small n | µs | rate and limit | large n | µs | rate and limit "
         "|\n|---|---|---|---|---|---|---|---|");
    for (const struct workload *workload = workloads; workload->name; workload++) {
        if (argc > 2 && !strstr(workload->category, argv[2]) && !strstr(workload->name, argv[2]))
            continue;
        printf("| %s | %s |", workload->category, workload->name);
        for (int i = 0; i < 2; i++)
            print_cells(workload, workload->sizes[i], thread_count, gflops);
        puts("");
        fflush(stdout);
    }
    print_call_time(thread_count);
    return 0;
}
