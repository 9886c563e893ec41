// kiln bench --profile and --trace
#include "cli/cli.h"
#include "cli/machine.h"

#include <math.h>
#include <stdio.h>

enum { PROFILE_RUNS = 31, TRACE_RUNS = 5, MIN_FOOTPRINT = 32 << 10, FOOTPRINT_COUNT = 7 };

struct profile {
    kiln_executable_info info;
    kiln_kernel_profile *kernels; ///< With their median times.
    double gflops;
    /// In GB/s, at a footprint of MIN_FOOTPRINT * 4^i bytes. 0 until measured.
    double bandwidths[FOOTPRINT_COUNT];
    struct roofline {
        double seconds;
        const char *bottleneck;
    } *limits;
};

// ---- Limits

static double estimate_transfer_seconds(struct profile *profile, double bytes, double footprint) {
    int footprint_index =
        (int)fmin(fmax(round(log2(footprint / MIN_FOOTPRINT) / 2), 0), FOOTPRINT_COUNT - 1);
    if (!profile->bandwidths[footprint_index])
        profile->bandwidths[footprint_index] = measure_peak_bandwidth(
            profile->info.target, profile->info.threads, ldexp(MIN_FOOTPRINT, 2 * footprint_index));
    return 1e-9 * bytes / profile->bandwidths[footprint_index];
}

/// Returns the lower bound on the time of `kernel`. The reuse distance of a weight is all the
/// weights, since it was last read one run ago. A tile pipeline's tensors stay in the cache of the
/// core that produced them.
static struct roofline estimate_roofline(struct profile *profile, const kiln_kernel_profile *kernel,
                                         bool in_pipeline) {
    const double row_tile_bytes = 512 << 10;
    double tensor_bytes = kernel->bytes - kernel->weight_bytes;
    double memory_seconds =
        estimate_transfer_seconds(profile, tensor_bytes,
                                  in_pipeline ? fmin(tensor_bytes, row_tile_bytes) : tensor_bytes) +
        estimate_transfer_seconds(profile, kernel->weight_bytes,
                                  (double)profile->info.weight_bytes);
    double arithmetic_seconds = 1e-9 * kernel->arithmetic / profile->gflops;
    return arithmetic_seconds > memory_seconds ? (struct roofline){arithmetic_seconds, "arithmetic"}
                                               : (struct roofline){memory_seconds, "memory"};
}

static bool is_in_pipeline(const kiln_kernel_profile *kernels, int count, int i) {
    return kernels[i].chain != i || (i + 1 < count && kernels[i + 1].chain == i);
}

// ---- Profiles

const struct profile *profile_collect(const struct session *session) {
    struct profile *profile = allocate_permanent(sizeof *profile);
    profile->info = kiln_executable_describe(session->executable);
    int count = profile->info.kernels;
    kiln_kernel_profile *kernels = profile->kernels = allocate_permanent(count * sizeof *kernels);
    double (*samples)[PROFILE_RUNS] = allocate_permanent(count * sizeof *samples);
    for (int run = 0; run < PROFILE_RUNS; run++) {
        check_status(kiln_run_profiled(session->context, kernels, count));
        for (int i = 0; i < count; i++)
            samples[i][run] = kernels[i].seconds;
    }
    profile->gflops = measure_peak_gflops(profile->info.target, profile->info.threads);
    profile->limits = allocate_permanent(count * sizeof *profile->limits);
    for (int i = 0; i < count; i++) {
        sort_doubles(samples[i], PROFILE_RUNS);
        kernels[i].seconds = fmax(samples[i][PROFILE_RUNS / 2], 1e-9);
        profile->limits[i] =
            estimate_roofline(profile, &kernels[i], is_in_pipeline(kernels, count, i));
    }
    return profile;
}

void profile_print(const struct profile *profile) {
    double seconds = 0, roofline_seconds = 0;
    puts("kernel  chain        us   GFLOP/s     GB/s  share of limit   ops");
    for (int i = 0; i < profile->info.kernels; i++) {
        const kiln_kernel_profile *k = &profile->kernels[i];
        bool in_pipeline = is_in_pipeline(profile->kernels, profile->info.kernels, i);
        printf("%6d %6s %9.1f %9.1f %8.1f  %3.0f%% %-10s  %s%s\n", i,
               in_pipeline ? format_permanent("%d", k->chain) : "", 1e6 * k->seconds,
               1e-9 * k->operations / k->seconds, 1e-9 * k->bytes / k->seconds,
               100 * profile->limits[i].seconds / k->seconds, profile->limits[i].bottleneck, k->ops,
               *k->method ? format_permanent(" (%s)", k->method) : "");
        seconds += k->seconds;
        roofline_seconds += profile->limits[i].seconds;
    }
    printf("in all        %.0f%% of the limits, with an FMA peak of %.0f GFLOP/s\n",
           100 * roofline_seconds / fmax(seconds, 1e-9), profile->gflops);
}

static cJSON *kernel_to_json(const kiln_kernel_profile *kernel) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "ops", kernel->ops);
    cJSON_AddStringToObject(object, "method", kernel->method);
    cJSON_AddNumberToObject(object, "chain", kernel->chain);
    cJSON_AddNumberToObject(object, "ms", 1e3 * kernel->seconds);
    cJSON_AddNumberToObject(object, "operations", kernel->operations);
    cJSON_AddNumberToObject(object, "bytes", kernel->bytes);
    return object;
}

cJSON *profile_to_json(const struct profile *profile) {
    cJSON *list = cJSON_CreateArray();
    for (int i = 0; i < profile->info.kernels; i++) {
        cJSON *kernel = kernel_to_json(&profile->kernels[i]);
        cJSON_AddStringToObject(kernel, "limit", profile->limits[i].bottleneck);
        cJSON_AddNumberToObject(kernel, "share_of_limit",
                                profile->limits[i].seconds / profile->kernels[i].seconds);
        cJSON_AddItemToArray(list, kernel);
    }
    return list;
}

// ---- Traces

/// Times are in whole nanoseconds, so that rounding cannot make neighbours overlap.
static cJSON *add_event(cJSON *events, const char *name, double start, double end) {
    cJSON *event = cJSON_CreateObject();
    cJSON_AddStringToObject(event, "name", name);
    cJSON_AddStringToObject(event, "ph", "X");
    cJSON_AddNumberToObject(event, "ts", round(1e9 * start) / 1e3);
    cJSON_AddNumberToObject(event, "dur", (round(1e9 * end) - round(1e9 * start)) / 1e3);
    cJSON_AddNumberToObject(event, "pid", 1);
    cJSON_AddNumberToObject(event, "tid", 1);
    cJSON_AddItemToArray(events, event);
    return event;
}

/// A kernel in a loop has one event for all iterations, so the later events are shifted to follow
/// it.
static void add_run(cJSON *events, const kiln_kernel_profile *kernels, int count, double start,
                    double end) {
    add_event(events, "run", start, end);
    double now = start;
    for (int i = 0; i < count; i++) {
        double begin = fmax(now, start + kernels[i].start);
        now = fmin(begin + kernels[i].seconds, end);
        if (now > begin)
            cJSON_AddItemToObject(
                add_event(events, format_permanent("%d: %s", i, kernels[i].ops), begin, now),
                "args", kernel_to_json(&kernels[i]));
    }
}

void trace_write(const struct session *session, const char *path) {
    int count = kiln_executable_describe(session->executable).kernels;
    kiln_kernel_profile *kernels = allocate_permanent(count * sizeof *kernels);
    cJSON *root = cJSON_CreateObject(), *events = cJSON_AddArrayToObject(root, "traceEvents");
    double trace_start = get_time_seconds();
    for (int run = 0; run < TRACE_RUNS; run++) {
        double start = get_time_seconds() - trace_start;
        check_status(kiln_run_profiled(session->context, kernels, count));
        add_run(events, kernels, count, start, get_time_seconds() - trace_start);
    }
    FILE *file = output_file_open(path, true);
    write_json(file, root);
    output_file_close(file, path);
    output_files_commit();
}
