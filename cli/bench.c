// kiln bench
#include "cli/cli.h"
#include "cli/machine.h"

#include <stdio.h>
#include <stdlib.h>

enum { MIN_SAMPLES = 5, MAX_SAMPLES = 1 << 16 };

static const double min_sample_ms = 0.05; // Shorter runs are timed in batches.

struct timing {
    double first_result, median, lower_quartile, upper_quartile; ///< In milliseconds.
    int64_t run_count;
    double throughput; ///< With --callers, in runs per second; or else 0.
};

static double get_time_ms(void) {
    return 1e3 * get_time_seconds();
}

static double time_runs(kiln_context *context, int64_t count) {
    double start = get_time_ms();
    for (int64_t i = 0; i < count; i++)
        check_status(kiln_run(context));
    return (get_time_ms() - start) / (double)count;
}

static void measure_latency(kiln_context *context, double seconds, struct timing *timing) {
    int64_t runs_per_sample = 1;
    while ((double)runs_per_sample * time_runs(context, runs_per_sample) < min_sample_ms)
        runs_per_sample *= 2;
    double *samples = allocate_permanent(MAX_SAMPLES * sizeof *samples);
    double end = get_time_ms() + 1e3 * seconds;
    int count = 0;
    while (count < MIN_SAMPLES || (count < MAX_SAMPLES && get_time_ms() < end))
        samples[count++] = time_runs(context, runs_per_sample);
    sort_doubles(samples, count);
    timing->lower_quartile = samples[count / 4];
    timing->median = samples[count / 2];
    timing->upper_quartile = samples[count * 3 / 4];
    timing->run_count = runs_per_sample * count;
}

static void print_as_json(const struct timing *timing, kiln_executable_info info,
                          const struct profile *profile) {
    cJSON *root = cJSON_CreateObject();
    cJSON_AddNumberToObject(root, "median_ms", timing->median);
    cJSON_AddNumberToObject(root, "lower_quartile_ms", timing->lower_quartile);
    cJSON_AddNumberToObject(root, "upper_quartile_ms", timing->upper_quartile);
    cJSON_AddNumberToObject(root, "runs", (double)timing->run_count);
    if (timing->throughput)
        cJSON_AddNumberToObject(root, "runs_per_second", timing->throughput);
    cJSON_AddNumberToObject(root, "first_result_ms", timing->first_result);
    cJSON_AddNumberToObject(root, "compiled", info.compiled);
    cJSON_AddNumberToObject(root, "kernels", info.kernels);
    cJSON_AddNumberToObject(root, "threads", info.threads);
    cJSON_AddStringToObject(root, "target", info.target);
    if (profile)
        cJSON_AddItemToObject(root, "profile", profile_to_json(profile));
    write_json(stdout, root);
}

static void print_as_text(const struct timing *timing, kiln_executable_info info,
                          const struct profile *profile) {
    if (profile)
        profile_print(profile);
    printf("median        %.4g ms (quartiles %.4g to %.4g, %lld runs)\n", timing->median,
           timing->lower_quartile, timing->upper_quartile, (long long)timing->run_count);
    if (timing->throughput)
        printf("all callers   %.4g runs a second\n", timing->throughput);
    printf("first result  %.4g ms, with %d kernels compiled\n", timing->first_result,
           info.compiled);
    printf("each run      %d kernels for %s, on up to %d threads\n", info.kernels, info.target,
           info.threads);
}

int command_bench(const struct arguments *arguments) {
    double start = get_time_ms();
    struct session session = session_open(arguments);
    session_bind(&session, arguments, INPUTS_GENERATED);
    check_status(kiln_run(session.context));
    struct timing timing = {get_time_ms() - start};
    measure_latency(session.context, arguments->seconds, &timing);
    if (arguments->client_thread_count)
        timing.throughput = measure_concurrent_throughput(&session, arguments);

    kiln_executable_info info = kiln_executable_describe(session.executable);
    if (arguments->trace)
        trace_write(&session, arguments->trace);
    const struct profile *profile = arguments->profile ? profile_collect(&session) : NULL;
    (arguments->json ? print_as_json : print_as_text)(&timing, info, profile);
    session_close(&session);
    return EXIT_DONE;
}
