// The Cooley-Tukey transform of vectors, by decimation in time. It recurses depth-first, so that
// each level works in the smallest cache that holds it.
#pragma once

#include "ops/fft/plan.h"
#include "ops/fft/vectors.h"

#include <math.h>

#define UNROLL _Pragma("GCC unroll 16")

/// Butterflies whose element j is read from input[i * input_step + j * input_stride], for each i
/// below `count`, and likewise written.
struct pass {
    const struct complex_vector *input;
    struct complex_vector *output;
    int64_t count, input_step, input_stride, output_step, output_stride;
    /// Element j is first multiplied by roots[i * j * twiddle_stride].
    int64_t twiddle_stride;
    const struct complex_scalar *roots;
    int64_t root_count;
    bool is_inverse;
};

// ---- Butterflies. Those of even radix are forward transforms, in place.

ALWAYS_INLINE void apply_radix_2(struct complex_vector *a, struct complex_vector *b) {
    struct complex_vector difference = {a->re - b->re, a->im - b->im};
    *a = (struct complex_vector){a->re + b->re, a->im + b->im};
    *b = difference;
}

ALWAYS_INLINE struct complex_vector multiply_by_minus_i(struct complex_vector x) {
    return (struct complex_vector){x.im, -x.re};
}

ALWAYS_INLINE void apply_radix_4(struct complex_vector *x) {
    struct complex_vector a = x[0], b = x[1], c = x[2], d = x[3];
    apply_radix_2(&a, &c);
    apply_radix_2(&b, &d);
    d = multiply_by_minus_i(d);
    apply_radix_2(&a, &b);
    apply_radix_2(&c, &d);
    x[0] = a, x[1] = c, x[2] = b, x[3] = d;
}

ALWAYS_INLINE void apply_radix_8(struct complex_vector *x) {
    const real scale = (real)M_SQRT1_2;
    struct complex_vector even[] = {x[0], x[2], x[4], x[6]}, odd[] = {x[1], x[3], x[5], x[7]};
    apply_radix_4(even);
    apply_radix_4(odd);
    UNROLL for (int j = 0; j < 4; j++) {
        struct complex_vector y = odd[j];
        if (j % 2)
            y = (struct complex_vector){(y.re + y.im) * scale, (y.im - y.re) * scale};
        x[j] = even[j], x[j + 4] = j < 2 ? y : multiply_by_minus_i(y);
        apply_radix_2(&x[j], &x[j + 4]);
    }
}

/// A direct transform that pairs elements j and radix - j, whose roots are conjugate. `roots` has
/// the roots of order `radix`. It overwrites `x`.
ALWAYS_INLINE void apply_odd_radix(struct complex_vector *x, int radix,
                                   const struct complex_scalar *roots,
                                   struct complex_vector *output, int64_t stride) {
    struct complex_vector sum = x[0];
    for (int j = 1; j <= radix / 2; j++) {
        apply_radix_2(&x[j], &x[radix - j]);
        sum.re += x[j].re, sum.im += x[j].im;
    }
    output[0] = sum;
    for (int k = 1; k <= radix / 2; k++) {
        struct complex_vector even = {x[0].re + x[1].re * roots[k].re,
                                      x[0].im + x[1].im * roots[k].re};
        struct complex_vector odd = {x[radix - 1].re * roots[k].im, x[radix - 1].im * roots[k].im};
        for (int j = 2, index = k; j <= radix / 2; j++) {
            index = index + k < radix ? index + k : index + k - radix;
            even.re += x[j].re * roots[index].re, even.im += x[j].im * roots[index].re;
            odd.re += x[radix - j].re * roots[index].im;
            odd.im += x[radix - j].im * roots[index].im;
        }
        output[k * stride] = (struct complex_vector){even.re - odd.im, even.im + odd.re};
        output[(radix - k) * stride] = (struct complex_vector){even.re + odd.im, even.im - odd.re};
    }
}

// ---- Passes

/// `x` and `roots` are temporaries of `radix` elements.
ALWAYS_INLINE void run_butterflies(struct pass pass, int radix, bool is_odd,
                                   struct complex_vector *x, struct complex_scalar *roots) {
    for (int j = 0; is_odd && j < radix; j++)
        roots[j] = pass.roots[j * (pass.root_count / radix)];
    // An inverse butterfly is a forward one with the outputs after the first in reverse order.
    int64_t origin = pass.is_inverse ? radix * pass.output_stride : 0;
    int64_t stride = pass.is_inverse ? -pass.output_stride : pass.output_stride;
    for (int64_t i = 0; i < pass.count; i++) {
        const struct complex_vector *input = pass.input + i * pass.input_step;
        struct complex_vector *output = pass.output + i * pass.output_step;
        int64_t twiddle_step = i * pass.twiddle_stride;
        x[0] = input[0];
        if (twiddle_step) {
            UNROLL for (int j = 1; j < radix; j++) x[j] = (struct complex_vector)MULTIPLY(
                input[j * pass.input_stride], pass.roots[j * twiddle_step]);
        } else {
            UNROLL for (int j = 1; j < radix; j++) x[j] = (struct complex_vector){
                input[j * pass.input_stride].re, input[j * pass.input_stride].im};
        }
        if (is_odd) {
            apply_odd_radix(x, radix, roots, output, pass.output_stride);
            continue;
        }
        if (radix == 2)
            apply_radix_2(&x[0], &x[1]);
        else if (radix == 4)
            apply_radix_4(x);
        else
            apply_radix_8(x);
        UNROLL for (int j = 0; j < radix; j++) output[j ? origin + j * stride : 0] = x[j];
    }
}

/// Each common radix is a function of its own, whose temporaries are registers.
#define FOR_EACH_UNROLLED_RADIX(X) X(2) X(3) X(4) X(5) X(7) X(8) X(11) X(13)
#define DEFINE_PASS(radix)                                                                         \
    static void run_radix_##radix##_pass(const struct pass *pass) {                                \
        struct complex_vector x[radix];                                                            \
        struct complex_scalar roots[radix];                                                        \
        run_butterflies(*pass, radix, (radix) % 2, x, roots);                                      \
    }
FOR_EACH_UNROLLED_RADIX(DEFINE_PASS)

__attribute__((noinline)) static void run_large_radix_pass(const struct pass *pass, int radix) {
    struct complex_vector x[FFT_MAX_RADIX];
    struct complex_scalar roots[FFT_MAX_RADIX];
    run_butterflies(*pass, radix, true, x, roots);
}

static void run_pass(const struct pass *pass, int radix) {
#define CASE(radix)                                                                                \
    case radix: run_radix_##radix##_pass(pass); break;
    switch (radix) {
        FOR_EACH_UNROLLED_RADIX(CASE)
    default: run_large_radix_pass(pass, radix);
    }
}

/// Transforms the `length` elements of `input` that are `stride` apart. `pass` has the roots and
/// the direction, and its other members are overwritten.
static void transform_recursively(struct pass *pass, const uint8_t *radices,
                                  const struct complex_vector *input, int64_t stride,
                                  struct complex_vector *output, int64_t length) {
    int radix = radices[0];
    int64_t part_length = radices[1] ? length / radix : 1;
    if (radices[1] && !radices[2]) {
        pass->input = input, pass->input_step = stride, pass->input_stride = stride * radix;
        pass->output = output, pass->output_step = part_length, pass->output_stride = 1;
        pass->count = radix, pass->twiddle_stride = 0;
        run_pass(pass, radices[1]);
    } else if (radices[1]) {
        for (int part = 0; part < radix; part++)
            transform_recursively(pass, radices + 1, input + part * stride, stride * radix,
                                  output + part * part_length, part_length);
    }
    pass->input = radices[1] ? output : input, pass->output = output;
    pass->input_step = pass->output_step = 1;
    pass->input_stride = pass->output_stride = pass->count = part_length;
    pass->twiddle_stride = stride;
    run_pass(pass, radix);
}

static const struct complex_scalar *get_table(const struct fft_plan *plan, int64_t offset) {
    return (const struct complex_scalar *)(plan + 1) + offset;
}

/// `input` and `output` must not overlap.
static void run_stage(const struct fft_plan *plan, const struct fft_stage *stage,
                      const struct complex_vector *input, struct complex_vector *output) {
    struct pass pass; // Zeroing it would take as long as a short transform.
    pass.roots = get_table(plan, stage->roots);
    pass.root_count = stage->length;
    pass.is_inverse = fft_is_inverse(plan);
    if (stage->length == 1)
        *output = *input;
    else
        transform_recursively(&pass, stage->radices, input, 1, output, stage->length);
}
