#include "cli/machine.h"

#include <math.h>
#include <pthreadpool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ACCUMULATOR_COUNT = 12, ITERATION_COUNT = 1 << 20, TRIAL_COUNT = 15 };

double get_time_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

struct arrays {
    float *a, *b, *sum;
    size_t elements_per_thread; ///< A multiple of the vector width.
    int repeat_count;
};

// The same two loops for each vector width.
#define DEFINE_KERNELS(name, bytes, attributes)                                                    \
    typedef float name##_vector __attribute__((vector_size(bytes)));                               \
    attributes static void name##_multiply_add(void *unused, size_t thread) {                      \
        volatile float seed = (float)thread + (unused ? 1 : 0.5F);                                 \
        name##_vector accumulators[ACCUMULATOR_COUNT];                                             \
        name##_vector factor = (name##_vector){0} + seed / 1024;                                   \
        for (int i = 0; i < ACCUMULATOR_COUNT; i++)                                                \
            accumulators[i] = factor + seed;                                                       \
        for (int iteration = 0; iteration < ITERATION_COUNT; iteration++)                          \
            _Pragma("GCC unroll 12") for (int i = 0; i < ACCUMULATOR_COUNT; i++)                   \
                accumulators[i] = accumulators[i] * factor + factor;                               \
        for (int i = 0; i < ACCUMULATOR_COUNT; i++)                                                \
            seed += accumulators[i][0];                                                            \
    }                                                                                              \
    attributes static void name##_add(void *state, size_t thread) {                                \
        const struct arrays *arrays = state;                                                       \
        size_t start = thread * arrays->elements_per_thread;                                       \
        size_t count = arrays->elements_per_thread * sizeof(float) / (bytes);                      \
        const name##_vector *a = (void *)(arrays->a + start), *b = (void *)(arrays->b + start);    \
        volatile name##_vector *sum = (void *)(arrays->sum + start);                               \
        for (int repeat = 0; repeat < arrays->repeat_count; repeat++)                              \
            for (size_t i = 0; i < count; i++)                                                     \
                sum[i] = a[i] + b[i];                                                              \
    }

struct kernels {
    int lanes;
    pthreadpool_task_1d_t multiply_add, add;
};

DEFINE_KERNELS(portable, 16, )
#ifdef __x86_64__
DEFINE_KERNELS(avx2, 32, __attribute__((target("avx2,fma"))))
DEFINE_KERNELS(avx512, 64, __attribute__((target("avx512f"))))
#endif

static struct kernels get_kernels(const char *target) {
#ifdef __x86_64__
    if (strstr(target, "avx512") || strcmp(target, "amx") == 0)
        return (struct kernels){16, avx512_multiply_add, avx512_add};
    if (strcmp(target, "portable") != 0)
        return (struct kernels){8, avx2_multiply_add, avx2_add};
#endif
    (void)target;
    return (struct kernels){4, portable_multiply_add, portable_add};
}

static double measure_min_seconds(pthreadpool_task_1d_t task, void *state, int thread_count) {
    pthreadpool_t pool = pthreadpool_create(thread_count);
    double best = INFINITY;
    for (int trial = 0; trial < TRIAL_COUNT; trial++) {
        double start = get_time_seconds();
        pthreadpool_parallelize_1d(pool, task, state, thread_count, 0);
        best = fmin(best, get_time_seconds() - start);
    }
    pthreadpool_destroy(pool);
    return best;
}

double measure_peak_gflops(const char *target, int thread_count) {
    struct kernels kernels = get_kernels(target);
    return 2e-9 * kernels.lanes * ACCUMULATOR_COUNT * ITERATION_COUNT * thread_count /
           measure_min_seconds(kernels.multiply_add, NULL, thread_count);
}

double measure_peak_bandwidth(const char *target, int thread_count, double bytes) {
    enum {
        CACHE_LINE_BYTES = 64,
        CACHE_LINE_FLOATS = CACHE_LINE_BYTES / sizeof(float),
        CACHE_CONFLICT_PADDING = 5 * CACHE_LINE_FLOATS
    };
    size_t elements_per_thread =
               (size_t)ceil(bytes / 3 / thread_count / CACHE_LINE_BYTES) * CACHE_LINE_FLOATS,
           length = elements_per_thread * thread_count + CACHE_CONFLICT_PADDING;
    float *memory = aligned_alloc(CACHE_LINE_BYTES, 3 * length * sizeof(float));
    if (!memory)
        return NAN;
    memset(memory, 0, 3 * length * sizeof(float));
    struct arrays arrays = {memory, memory + length, memory + 2 * length, elements_per_thread,
                            (int)ceil(1e8 / bytes)};
    double seconds = measure_min_seconds(get_kernels(target).add, &arrays, thread_count);
    free(memory);
    return 3e-9 * sizeof(float) * (double)elements_per_thread * thread_count * arrays.repeat_count /
           seconds;
}
