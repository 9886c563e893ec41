#include "ops/fft/kernel.h"

#include "ops/fft/mixed_radix.h"

struct job {
    const struct fft_plan *plan;
    struct complex_vector *columns; ///< For a long core: two buffers of its longer stage's length.
    struct complex_vector *convolution; ///< The buffers of Bluestein's algorithm.
    void *work;                         ///< The rest of the scratch memory.
    struct cancellation *cancellation;
};

static struct job create_job(const struct fft_plan *plan, void *scratch,
                             struct cancellation *cancellation) {
    struct complex_vector *columns = scratch, *convolution = columns + 2 * plan->stages[1].length;
    int64_t vector_count = fft_is_long(plan) ? plan->core_length / LANES : 2 * plan->core_length;
    return (struct job){plan, columns, convolution,
                        convolution + (fft_is_convolution(plan) ? vector_count : 0), cancellation};
}

// ---- Short signals: one in each lane

static void transform_core_of_vectors(const struct job *job, const struct complex_vector *input,
                                      struct complex_vector *output, real scale) {
    run_stage(job->plan, &job->plan->stages[0], input, output);
    for (int64_t i = 0; scale != 1 && i < job->plan->core_length; i++)
        output[i].re *= scale, output[i].im *= scale;
}

/// output[i] = input[i] * table[i], with the input's two parts first multiplied by `scales`.
ALWAYS_INLINE void multiply_by_table(const struct complex_vector *input,
                                     struct complex_scalar scales,
                                     const struct complex_scalar *table,
                                     struct complex_vector *output, int64_t length) {
    for (int64_t i = 0; i < length; i++) {
        struct complex_vector x = {input[i].re * scales.re, input[i].im * scales.im};
        output[i] = (struct complex_vector)MULTIPLY(x, table[i]);
    }
}

/// Bluestein's algorithm. The inverse of the convolution's transform is the conjugate of the
/// transform of the conjugate.
static void convolve_with_chirp_of_vectors(const struct job *job,
                                           const struct complex_vector *input,
                                           struct complex_vector *output, real scale) {
    const struct fft_plan *plan = job->plan;
    const struct complex_scalar *chirp = get_table(plan, plan->chirp),
                                *filter = get_table(plan, plan->filter);
    int64_t length = plan->input_count, core_length = plan->core_length;
    struct complex_vector *a = job->convolution, *b = a + core_length;
    multiply_by_table(input, (struct complex_scalar){1, 1}, chirp, a, length);
    memset(a + length, 0, (core_length - length) * sizeof *a);
    transform_core_of_vectors(job, a, b, 1);
    multiply_by_table(b, (struct complex_scalar){1, -1}, filter, b, core_length);
    transform_core_of_vectors(job, b, a, 1);
    multiply_by_table(a, (struct complex_scalar){scale, -scale}, chirp, output, plan->output_count);
}

#define ELEMENT vector
#define COMPLEX struct complex_vector
#define NAME(name) name##_of_vectors
#define STEP 1
#define LOAD(data, count) ((struct complex_vector){(data)->re, (data)->im})
#define LOAD_TABLE(data, count) (*(data))
#define STORE(data, count, ...) (*(data) = __VA_ARGS__)
#define REVERSE(x) (x)
#include "ops/fft/reductions.h"

// ---- Long signals: one column of a matrix in each lane

static void apply_twiddles(const struct fft_plan *plan, struct complex_vector *vectors,
                           int64_t column, real scale) {
    int64_t row_count = plan->stages[0].length;
    const struct complex_scalar *block_twiddles =
        get_table(plan, plan->block_twiddles + column / FFT_MAX_LANES * row_count);
    const real *lanes = (const real *)get_table(plan, plan->lane_twiddles) + column % FFT_MAX_LANES;
    for (int64_t row = 0; row < row_count; row++, lanes += 2 * (int64_t)FFT_MAX_LANES) {
        struct complex_vector lane_twiddle = {*(const unaligned_vector *)lanes * scale,
                                              *(const unaligned_vector *)(lanes + FFT_MAX_LANES) *
                                                  scale};
        struct complex_vector twiddle = MULTIPLY(lane_twiddle, block_twiddles[row]);
        vectors[row] = (struct complex_vector)MULTIPLY(vectors[row], twiddle);
    }
}

static bool is_cancelled(const struct job *job, int64_t column) {
    enum { POLL_INTERVAL = 256 };
    return column % POLL_INTERVAL == POLL_INTERVAL - LANES && job->cancellation &&
           cancellation_poll(job->cancellation);
}

/// The first step transposes the matrix into `output`, where the second works in place.
static void transform_core_of_scalars(const struct job *job, const struct complex_scalar *input,
                                      struct complex_scalar *output, real scale) {
    const struct fft_plan *plan = job->plan;
    int64_t height = plan->stages[0].length, width = plan->stages[1].length;
    struct complex_vector *loaded = job->columns, *transformed = loaded + width;
    for (int64_t column = 0; column < width && !is_cancelled(job, column); column += LANES) {
        load_columns(loaded, input + column, height, width, width - column);
        run_stage(plan, &plan->stages[0], loaded, transformed);
        apply_twiddles(plan, transformed, column, scale);
        store_rows((vector *)transformed, (real *)(output + column * height), 2 * height,
                   width - column);
    }
    for (int64_t column = 0; column < height && !is_cancelled(job, column); column += LANES) {
        load_columns(loaded, output + column, width, height, height - column);
        run_stage(plan, &plan->stages[1], loaded, transformed);
        store_columns(transformed, output + column, width, height, height - column);
    }
}

// ---- Long convolutions
//
// The second transform takes the four steps in reverse order, so the two share their pass over the
// transposed matrix. Both sizes of the matrix are multiples of LANES. Transposed, it is stored as
// panels: each has LANES columns, and one vector for each row.

/// Multiplies the columns of `input` from `column` on by the chirp, and transforms them.
static void transform_chirped_columns(const struct job *job, const struct complex_scalar *input,
                                      int64_t column, struct complex_vector *output) {
    const struct fft_plan *plan = job->plan;
    const struct complex_scalar *chirp = get_table(plan, plan->chirp);
    int64_t row = 0, width = plan->stages[1].length, count = plan->input_count;
    for (int64_t i = column; i < count; i += width) {
        struct complex_vector x = load_lanes(input + i, count - i),
                              factor = load_lanes(chirp + i, count - i);
        job->columns[row++] = (struct complex_vector)MULTIPLY(x, factor);
    }
    memset(job->columns + row, 0, (plan->stages[0].length - row) * sizeof *job->columns);
    run_stage(plan, &plan->stages[0], job->columns, output);
}

/// Transforms `panel`, multiplies its conjugate by the columns at `filter`, and transforms it
/// again.
static void convolve_panel(const struct job *job, struct complex_vector *panel,
                           const struct complex_scalar *filter) {
    const struct fft_stage *stage = &job->plan->stages[1];
    run_stage(job->plan, stage, panel, job->columns);
    for (int64_t i = 0; i < stage->length; i++) {
        struct complex_vector x = {job->columns[i].re, -job->columns[i].im},
                              factor = load_lanes(filter + i * job->plan->stages[0].length, LANES);
        job->columns[i] = (struct complex_vector)MULTIPLY(x, factor);
    }
    run_stage(job->plan, stage, job->columns, panel);
}

/// Multiplies the conjugates of `vectors` by the chirp, and stores them as the columns of `output`
/// from `column` on.
static void store_chirped_columns(const struct fft_plan *plan, const struct complex_vector *vectors,
                                  int64_t column, struct complex_scalar *output) {
    const struct complex_scalar *chirp = get_table(plan, plan->chirp);
    int64_t width = plan->stages[1].length, count = plan->output_count;
    for (int64_t i = column; i < count; i += width, vectors++) {
        struct complex_vector x = {vectors->re, -vectors->im},
                              factor = load_lanes(chirp + i, count - i);
        store_lanes(output + i, count - i, (struct complex_vector)MULTIPLY(x, factor));
    }
}

/// As convolve_with_chirp_of_vectors.
static void convolve_with_chirp_of_scalars(const struct job *job,
                                           const struct complex_scalar *input,
                                           struct complex_scalar *output, real scale) {
    const struct fft_plan *plan = job->plan;
    int64_t height = plan->stages[0].length, width = plan->stages[1].length;
    struct complex_vector *transformed = job->columns + width, *panels = job->convolution;
    for (int64_t column = 0; column < width && !is_cancelled(job, column); column += LANES) {
        transform_chirped_columns(job, input, column, transformed);
        apply_twiddles(plan, transformed, column, 1);
        for (int64_t row = 0; row < height; row += LANES)
            transpose_tile(transformed + row, panels + row / LANES * width + column);
    }
    for (int64_t row = 0; row < height && !is_cancelled(job, row); row += LANES)
        convolve_panel(job, panels + row / LANES * width, get_table(plan, plan->filter + row));
    for (int64_t column = 0; column < width && !is_cancelled(job, column); column += LANES) {
        for (int64_t row = 0; row < height; row += LANES)
            transpose_tile(panels + row / LANES * width + column, job->columns + row);
        apply_twiddles(plan, job->columns, column, scale);
        run_stage(plan, &plan->stages[0], job->columns, transformed);
        store_chirped_columns(plan, transformed, column, output);
    }
}

#define ELEMENT real
#define COMPLEX struct complex_scalar
#define NAME(name) name##_of_scalars
#define STEP LANES
#define LOAD load_lanes
#define LOAD_TABLE load_lanes
#define STORE store_lanes
#define REVERSE reverse_lanes
#include "ops/fft/reductions.h"

// ---- Entry points

static void transform_filter(struct fft_plan *plan, void *scratch) {
    if (!fft_is_convolution(plan))
        return;
    struct job job = create_job(plan, scratch, NULL);
    struct complex_scalar *filter = (struct complex_scalar *)(plan + 1) + plan->filter;
    int64_t length = plan->core_length;
    real scale = (real)(1 / (double)length);
    if (fft_is_long(plan)) {
        memcpy(job.convolution, filter, length * sizeof *filter);
        transform_core_of_scalars(&job, (struct complex_scalar *)job.convolution, filter, scale);
    } else {
        load_columns(job.columns, filter, length, 1, 1);
        transform_core_of_vectors(&job, job.columns, job.columns + length, scale);
        store_columns(job.columns + length, filter, length, 1, 1);
    }
    for (int64_t i = 0; i < length; i++)
        filter[i].im = -filter[i].im;
}

static void transform_rows(const struct fft_plan *plan, const void *input, void *output,
                           int64_t row_count, void *scratch, struct cancellation *cancellation) {
    struct job job = create_job(plan, scratch, cancellation);
    int64_t input_size = fft_get_row_size(plan, true), output_size = fft_get_row_size(plan, false);
    for (int64_t row = 0; row < row_count; row += fft_is_long(plan) ? 1 : LANES) {
        const real *signals = (const real *)input + row * input_size;
        real *results = (real *)output + row * output_size;
        if (fft_is_long(plan)) {
            transform_signal_of_scalars(&job, signals, results, job.work);
            continue;
        }
        struct complex_vector *loaded = job.work,
                              *transformed = loaded + ceil_divide(input_size, 2);
        load_rows((vector *)loaded, signals, input_size, row_count - row);
        transform_signal_of_vectors(&job, (vector *)loaded, (vector *)transformed,
                                    transformed + ceil_divide(output_size, 2));
        store_rows((vector *)transformed, results, output_size, row_count - row);
    }
}

// The build defines FFT_KERNELS as one of the names in kernel.h.
const struct fft_kernels FFT_KERNELS = {transform_filter, transform_rows};
