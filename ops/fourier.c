// Discrete Fourier transforms along the last axis. One call makes the plan, which is a constant
// unless the length is dynamic, and another transforms the signals.
#include "ops/compose.h"

#include "base/integer.h"
#include "hlir/call.h"
#include "ops/fft/kernel.h"

static const struct fft_kernels *get_kernels(int64_t dtype) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return dtype == KILN_F32 ? &fft_kernels_f32_avx2 : &fft_kernels_f64_avx2;
#endif
    return dtype == KILN_F32 ? &fft_kernels_f32 : &fft_kernels_f64;
}

static dim count_complex_bytes(dim count, kiln_dtype dtype) {
    return dim_mul(count, 2 * (dim)dtype_get_size(dtype));
}

// ---- Planning

static int run_planning(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)begin, (void)end;
    CALL_ARGUMENTS({
        struct fft_plan *plan;
        int64_t length, scratch_bytes, dtype, kind;
    });
    *call.plan = fft_create_plan(call.kind, call.length);
    fft_fill_tables(call.plan, call.dtype);
    get_kernels(call.dtype)->transform_filter(call.plan, scratch);
    return 0;
}

static struct work_estimate estimate_planning_work(const dim *sizes) {
    return (struct work_estimate){1, sizes[0], sizes[1]};
}

/// Returns a struct fft_plan with its tables, and sets `*scratch_bytes`.
static struct node *build_plan(struct graph *graph, enum fft_kind kind, dim length,
                               kiln_dtype dtype, dim *scratch_bytes) {
    static const struct builtin_kernel kernel = {"fft_plan", run_planning, estimate_planning_work};
    struct fft_plan plan = {0};
    if (dim_is_constant(length))
        plan = fft_create_plan(kind, length);
    dim table_length = plan.length ? plan.table_length : fft_bound_table_length(length);
    *scratch_bytes = count_complex_bytes(
        plan.length ? plan.scratch_length : fft_bound_scratch_length(length), dtype);
    dim bytes = dim_add(sizeof plan, count_complex_bytes(table_length, dtype));
    return graph_add_call(graph,
                          &(struct node){.dtype = KILN_I64,
                                         .shape = {1, {dim_ceil_div(bytes, sizeof(int64_t))}},
                                         .builtin_kernel = &kernel,
                                         .sizes = {4, {length, *scratch_bytes, dtype, kind}}});
}

// ---- Transforms

/// A task fills the vector lanes with signals, unless any plan for `length` has a long core.
static dim get_rows_per_task(dim length) {
    dim is_short = dim_min(dim_max(dim_sub(2 * FFT_MAX_SHORT_LENGTH + 1, length), 0), 1);
    return dim_add(1, dim_mul(is_short, FFT_MAX_LANES - 1));
}

static int run_transform(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    CALL_ARGUMENTS({
        char *output;
        const char *input;
        const struct fft_plan *plan;
        int64_t length, scratch_bytes, dtype, row_count, rows_per_task;
        struct cancellation *cancellation;
    });
    int64_t first_row = begin * call.rows_per_task, size = dtype_get_size(call.dtype);
    int64_t row_count = min_i64(end * call.rows_per_task, call.row_count) - first_row;
    if (call.length == 0) { // Only rfft has a result then, whose one bin is an empty sum.
        memset(call.output + 2 * first_row * size, 0, 2 * row_count * size);
        return 0;
    }
    get_kernels(call.dtype)
        ->transform_rows(call.plan,
                         call.input + first_row * fft_get_row_size(call.plan, true) * size,
                         call.output + first_row * fft_get_row_size(call.plan, false) * size,
                         row_count, scratch, call.cancellation);
    return 0;
}

static struct work_estimate estimate_transform_work(const dim *sizes) {
    enum { CYCLES_PER_SAMPLE = 4 };
    return (struct work_estimate){dim_ceil_div(sizes[3], sizes[4]),
                                  dim_mul(dim_mul(sizes[0], sizes[4]), CYCLES_PER_SAMPLE),
                                  sizes[1]};
}

/// Transforms the signals of `x`, whose first `batch_rank` axes index them. `signal_shape` is the
/// rest of the result's shape.
static struct node *build_transform(struct graph *graph, struct node *x, enum fft_kind kind,
                                    dim length, int batch_rank, struct shape signal_shape) {
    static const struct builtin_kernel kernel = {"fft", run_transform, estimate_transform_work};
    graph_add_check(graph, SIZE_AT_MOST, length, FFT_MAX_LENGTH,
                    "the transform length must be at most 2^40");
    struct shape shape = {0};
    append_axes(&shape, &x->shape, 0, batch_rank);
    append_axes(&shape, &signal_shape, 0, signal_shape.rank);
    dim scratch_bytes = 0, row_count = shape_get_product(&shape, 0, batch_rank);
    struct node *operands[] = {
        x, build_plan(graph, kind, dim_max(length, 1), x->dtype, &scratch_bytes)};
    struct shape sizes = {5,
                          {length, scratch_bytes, x->dtype, row_count, get_rows_per_task(length)}};
    return graph_add_call(graph, &(struct node){.dtype = x->dtype,
                                                .shape = shape,
                                                .operand_count = 2,
                                                .operands = operands,
                                                .builtin_kernel = &kernel,
                                                .sizes = sizes});
}

/// Checks that the last axis of `x` holds complex numbers, and returns the axis before it.
static int get_complex_signal_axis(struct graph *graph, const struct node *x) {
    REQUIRE(x->shape.rank >= 2, "x has rank %d, but must have the shape [..., length, 2]",
            x->shape.rank);
    graph_add_check(graph, SIZES_EQUAL, x->shape.dims[x->shape.rank - 1], 2,
                    "the last axis of x must have size 2, for the real and imaginary parts");
    return x->shape.rank - 2;
}

static dim count_bins(dim length) {
    return dim_add(dim_div(length, 2), 1);
}

static struct node *lower_fft(const struct lowering *l) {
    struct node *x = l->operands[0];
    int axis = get_complex_signal_axis(l->graph, x);
    bool is_inverse = lowering_get_attribute(l, "inverse")->as.boolean;
    dim length = x->shape.dims[axis];
    return build_transform(l->graph, x, is_inverse ? FFT_INVERSE : FFT_FORWARD, length, axis,
                           (struct shape){2, {length, 2}});
}

static struct node *lower_rfft(const struct lowering *l) {
    struct node *x = l->operands[0];
    int axis = x->shape.rank - 1;
    REQUIRE(axis >= 0 && axis < MAX_RANK - 1, "x has rank %d, but must have rank 1 to %d",
            x->shape.rank, MAX_RANK - 1);
    dim length = x->shape.dims[axis];
    return build_transform(l->graph, x, FFT_REAL_FORWARD, length, axis,
                           (struct shape){2, {count_bins(length), 2}});
}

static struct node *lower_irfft(const struct lowering *l) {
    struct node *x = l->operands[0];
    int axis = get_complex_signal_axis(l->graph, x);
    dim length = require_non_negative_size(
        l->graph, lowering_get_attribute(l, "length")->as.integer, "length cannot be negative");
    graph_add_check(l->graph, SIZES_EQUAL, x->shape.dims[axis], count_bins(length),
                    "x must have length / 2 + 1 bins");
    return build_transform(l->graph, x, FFT_REAL_INVERSE, length, axis,
                           (struct shape){1, {length}});
}

const struct op fourier_ops[] = {
    {"fft", 1, FLOAT_TYPES, lower_fft, ATTRIBUTES(OPTIONAL("inverse", BOOL, .boolean = false)),
     .doc = "The discrete Fourier transform of complex signals [..., length, 2], whose last axis "
            "has the real and imaginary parts. The inverse divides by the length. Any length "
            "takes O(n log n) time."},
    {"rfft", 1, FLOAT_TYPES, lower_rfft,
     .doc = "The bins [..., length / 2 + 1, 2] of the Fourier transform of real signals [..., "
            "length]. The other bins are their conjugates."},
    {"irfft", 1, FLOAT_TYPES, lower_irfft, ATTRIBUTES(REQUIRED("length", INT)),
     .doc = "The inverse of rfft. It ignores the imaginary parts of the bins that must be real."},
    {0},
};
