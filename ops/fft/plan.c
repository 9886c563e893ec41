#include "ops/fft/plan.h"

#include "base/dtype.h"
#include "base/integer.h"

#include <math.h>
#include <string.h>

// ---- Lengths

/// A matrix whose size is a multiple of this can fill all lanes along both axes.
enum { TILE_SIZE = FFT_MAX_LANES * FFT_MAX_LANES };

/// Returns the cycles per element of a mixed-radix transform, or infinity if a prime factor of
/// `length` is above FFT_MAX_RADIX.
static double estimate_element_cycles(int64_t length) {
    double cycles = 0;
    for (int factor = 2; factor <= FFT_MAX_RADIX && length > 1; factor++)
        for (; length % factor == 0; length /= factor)
            cycles += 0.6 * factor;
    return length == 1 ? cycles : INFINITY;
}

/// Returns the least product of powers of 2, 3 and 5 that is at least `minimum`.
static int64_t find_smooth_length(int64_t minimum) {
    int64_t best = INT64_MAX;
    for (int64_t fives = 1; fives < best; fives *= 5)
        for (int64_t odd_part = fives; odd_part < best; odd_part *= 3) {
            int64_t length = odd_part;
            while (length < minimum)
                length *= 2;
            best = min_i64(best, length);
        }
    return best;
}

static int64_t choose_core_length(const struct fft_plan *plan) {
    enum { TRANSFER_CYCLES = 4 }; // To load and store an element.
    int64_t length = plan->complex_length, min_length = plan->input_count + plan->output_count - 1;
    int64_t unit = min_length > FFT_MAX_SHORT_LENGTH ? TILE_SIZE : 1;
    int64_t padded_length = unit * find_smooth_length(ceil_divide(min_length, unit));
    double convolution_cycles =
        2 * (double)padded_length * (estimate_element_cycles(padded_length) + TRANSFER_CYCLES);
    return convolution_cycles < (double)length * estimate_element_cycles(length) ? padded_length
                                                                                 : length;
}

/// Returns a divisor of `length` that is near its square root, and not above it.
static int64_t choose_row_count(int64_t length) {
    int64_t unit = length % TILE_SIZE ? 1 : FFT_MAX_LANES, unit_count = length / (unit * unit);
    int64_t divisor = (int64_t)sqrt((double)unit_count);
    while (unit_count % divisor)
        divisor--;
    return unit * divisor;
}

// ---- Layout

static int64_t reserve_table(struct fft_plan *plan, int64_t length) {
    plan->table_length += length;
    return plan->table_length - length;
}

/// The first pass has no twiddles, which saves the most with a large radix.
static void plan_stage(struct fft_plan *plan, struct fft_stage *stage, int64_t length) {
    stage->length = length;
    stage->roots = reserve_table(plan, length);
    int count = 0, twos = __builtin_ctzll(length);
    int fours = twos % 3 == 2 ? 1 : twos % 3 == 1 && twos > 1 ? 2 : 0;
    if (twos == 1)
        stage->radices[count++] = 2;
    for (int i = 0; i < fours; i++)
        stage->radices[count++] = 4;
    length >>= twos;
    for (int radix = 3; length > 1; radix += 2)
        for (; length % radix == 0; length /= radix)
            stage->radices[count++] = radix;
    for (int i = 0; i < (twos - 2 * fours) / 3; i++)
        stage->radices[count++] = 8;
}

/// Must match how kernel.c and reductions.h divide their scratch memory.
static int64_t count_scratch_elements(const struct fft_plan *plan) {
    int64_t count = fft_is_convolution(plan) ? (fft_is_long(plan) ? 1 : 2) * plan->core_length : 0;
    if (plan->kind >= FFT_REAL_FORWARD)
        count += plan->length % 2 ? 2 * plan->length : plan->complex_length;
    return fft_is_long(plan) ? count + 2 * plan->stages[1].length * FFT_MAX_LANES
                             : (count + 2 * plan->length) * FFT_MAX_LANES;
}

struct fft_plan fft_create_plan(enum fft_kind kind, int64_t length) {
    struct fft_plan plan = {.kind = kind, .length = length, .complex_length = length};
    if (kind >= FFT_REAL_FORWARD && length % 2 == 0) {
        plan.complex_length = length / 2;
        plan.real_twiddles = reserve_table(&plan, length / 4 + 1);
    }
    plan.input_count = plan.output_count = plan.complex_length;
    if (kind >= FFT_REAL_FORWARD && length % 2)
        *(kind == FFT_REAL_FORWARD ? &plan.output_count : &plan.input_count) = length / 2 + 1;
    plan.core_length = choose_core_length(&plan);
    if (fft_is_convolution(&plan)) {
        plan.chirp = reserve_table(&plan, plan.complex_length);
        plan.filter = reserve_table(&plan, plan.core_length);
    }
    int64_t row_count = fft_is_long(&plan) ? choose_row_count(plan.core_length) : plan.core_length;
    plan_stage(&plan, &plan.stages[0], row_count);
    if (fft_is_long(&plan)) {
        plan_stage(&plan, &plan.stages[1], plan.core_length / row_count);
        plan.block_twiddles =
            reserve_table(&plan, ceil_divide(plan.stages[1].length, FFT_MAX_LANES) * row_count);
        plan.lane_twiddles = reserve_table(&plan, row_count * FFT_MAX_LANES);
    }
    plan.scratch_length = count_scratch_elements(&plan);
    return plan;
}

// The second term of each bound covers short cores, and the terms that grow as a square root.

dim fft_bound_table_length(dim length) {
    return dim_add(dim_mul(length, 4), dim_min(dim_mul(length, 4), 8192));
}

dim fft_bound_scratch_length(dim length) {
    return dim_add(dim_mul(length, 7), dim_min(dim_mul(length, 80), 65536));
}

// ---- Tables

struct root {
    double real, imaginary;
};

/// Returns exp(2 pi i * index / order). Reducing the angle in integers keeps it accurate.
static struct root compute_root(int64_t index, int64_t order) {
    index = (index % order + order) % order;
    int64_t quadrant = (4 * index + order / 2) / order;
    double angle = M_PI_2 * (double)(4 * index - quadrant * order) / (double)order;
    double cosine = cos(angle), sine = sin(angle);
    return (struct root[]){
        {cosine, sine}, {-sine, cosine}, {-cosine, -sine}, {sine, -cosine}}[quadrant % 4];
}

/// A strided sequence of complex elements. Offsets count real elements.
struct sequence {
    void *data;
    kiln_dtype dtype;
    int64_t offset, stride, imaginary_offset;
};

static struct sequence get_table(struct fft_plan *plan, kiln_dtype dtype, int64_t offset) {
    return (struct sequence){plan + 1, dtype, 2 * offset, 2, 1};
}

static void store_root(const struct sequence *table, int64_t index, struct root root) {
    int64_t offset = table->offset + index * table->stride;
    if (table->dtype == KILN_F32) {
        ((float *)table->data)[offset] = (float)root.real;
        ((float *)table->data)[offset + table->imaginary_offset] = (float)root.imaginary;
    } else {
        ((double *)table->data)[offset] = root.real;
        ((double *)table->data)[offset + table->imaginary_offset] = root.imaginary;
    }
}

/// Sets table[i] = compute_root(first + i * step, order) for i < count. Each is the product of two
/// roots, since a sine costs more than an element's share of the transform.
static void fill_roots(struct sequence table, int64_t count, int64_t first, int64_t step,
                       int64_t order) {
    enum { BLOCK_SIZE = 32 };
    struct root factors[BLOCK_SIZE], base = {0};
    for (int i = 0; i < min_i64(count, BLOCK_SIZE); i++)
        factors[i] = compute_root(i * step, order);
    for (int64_t i = 0; i < count; i++) {
        if (i % BLOCK_SIZE == 0)
            base = compute_root(first + i * step, order);
        struct root factor = factors[i % BLOCK_SIZE];
        store_root(&table, i,
                   (struct root){base.real * factor.real - base.imaginary * factor.imaginary,
                                 base.real * factor.imaginary + base.imaginary * factor.real});
    }
}

/// chirp[i] = exp(sign * pi i * i^2 / length), and the filter is its conjugate at i and -i.
static void fill_chirp(struct fft_plan *plan, kiln_dtype dtype, int64_t sign) {
    struct sequence chirp = get_table(plan, dtype, plan->chirp),
                    filter = get_table(plan, dtype, plan->filter);
    int64_t order = 2 * plan->complex_length;
    for (int64_t i = 0, square = 0; i < plan->complex_length; i++) {
        struct root root = compute_root(sign * square, order);
        store_root(&chirp, i, root);
        root.imaginary = -root.imaginary;
        if (i < plan->output_count)
            store_root(&filter, i, root);
        if (i > 0 && i < plan->input_count)
            store_root(&filter, plan->core_length - i, root);
        square = (square + 2 * i + 1) % order;
    }
}

static void fill_four_step_twiddles(struct fft_plan *plan, kiln_dtype dtype, int64_t sign) {
    int64_t row_count = plan->stages[0].length;
    for (int64_t column = 0; column < plan->stages[1].length; column += FFT_MAX_LANES)
        fill_roots(
            get_table(plan, dtype, plan->block_twiddles + column / FFT_MAX_LANES * row_count),
            row_count, 0, sign * column, plan->core_length);
    for (int lane = 0; lane < FFT_MAX_LANES; lane++)
        fill_roots((struct sequence){plan + 1, dtype, 2 * plan->lane_twiddles + lane,
                                     2 * (int64_t)FFT_MAX_LANES, FFT_MAX_LANES},
                   row_count, 0, sign * lane, plan->core_length);
}

void fft_fill_tables(struct fft_plan *plan, kiln_dtype dtype) {
    int64_t sign = fft_is_inverse(plan) ? 1 : -1, length = plan->length;
    memset(plan + 1, 0, 2 * plan->table_length * dtype_get_size(dtype));
    for (int i = 0; i < 1 + fft_is_long(plan); i++) {
        const struct fft_stage *stage = &plan->stages[i];
        fill_roots(get_table(plan, dtype, stage->roots), stage->length, 0, sign, stage->length);
    }
    if (plan->complex_length != length) // Each is a root of order `length`, times sign * i.
        fill_roots(get_table(plan, dtype, plan->real_twiddles), length / 4 + 1, sign * length,
                   sign * 4, 4 * length);
    if (fft_is_convolution(plan))
        fill_chirp(plan, dtype, sign);
    if (fft_is_long(plan))
        fill_four_step_twiddles(plan, dtype, sign);
}
