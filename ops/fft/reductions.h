// Reduces real transforms, and lengths with large prime factors, to a plan's core transform.
//
// kernel.c includes this file twice: for vectors and for scalars. It first defines:
// - ELEMENT, their type, and COMPLEX, a pair of those;
// - NAME, which makes function names distinct, NAME(transform_core) and
//   NAME(convolve_with_chirp);
// - LOAD and STORE, which transfer the STEP elements that fill a vector, or `count` if that is
// less;
// - LOAD_TABLE, which is LOAD for a table, and REVERSE, which reverses a vector's elements.
// Each function's `work` is its part of the scratch memory.

static void NAME(transform_complex)(const struct job *job, const COMPLEX *input, COMPLEX *output,
                                    real scale) {
    if (fft_is_convolution(job->plan))
        NAME(convolve_with_chirp)(job, input, output, scale);
    else
        NAME(transform_core)(job, input, output, scale);
}

/// Updates bins from `low` up and from `high` down: STEP of each, or only one if `count` is 1.
ALWAYS_INLINE void NAME(combine_bins)(const struct complex_scalar *twiddles, const COMPLEX *input,
                                      COMPLEX *output, real scale, int64_t low, int64_t high,
                                      int64_t count) {
    high -= count - 1;
    struct complex_vector a = LOAD(input + low, count), b = LOAD(input + high, count);
    b = count == 1 ? b : REVERSE(b);
    a.re *= scale, a.im *= scale, b.re *= scale, b.im *= scale;
    struct complex_vector even = {a.re + b.re, a.im - b.im};
    struct complex_vector difference = {a.re - b.re, a.im + b.im};
    struct complex_vector odd = MULTIPLY(difference, LOAD_TABLE(twiddles + low, count));
    a = (struct complex_vector){even.re + odd.re, even.im + odd.im};
    b = (struct complex_vector){even.re - odd.re, odd.im - even.im};
    STORE(output + low, count, a);
    STORE(output + high, count, count == 1 ? b : REVERSE(b));
}

/// Converts between a real signal's bins and those of its sample pairs, in the plan's direction,
/// except for the first and the last bin. `output` may be `input`.
static void NAME(combine_mirrored_bins)(const struct fft_plan *plan, const COMPLEX *input,
                                        COMPLEX *output, real scale) {
    const struct complex_scalar *twiddles = get_table(plan, plan->real_twiddles);
    int64_t length = plan->complex_length, low = 1;
    for (; low + STEP - 1 <= length / 2; low += STEP)
        NAME(combine_bins)(twiddles, input, output, scale, low, length - low, STEP);
    for (; low <= length / 2; low++)
        NAME(combine_bins)(twiddles, input, output, scale, low, length - low, 1);
}

static void NAME(transform_real)(const struct job *job, const ELEMENT *input, COMPLEX *output,
                                 COMPLEX *work) {
    int64_t length = job->plan->length;
    if (length % 2) {
        for (int64_t i = 0; i < length; i++)
            work[i] = (COMPLEX){input[i]};
        NAME(transform_complex)(job, work, work + length, 1);
        memcpy(output, work + length, (length / 2 + 1) * sizeof *output);
        output[0] = (COMPLEX){output[0].re};
        return;
    }
    NAME(transform_complex)(job, (const COMPLEX *)input, output, 1);
    NAME(combine_mirrored_bins)(job->plan, output, output, (real)0.5);
    output[length / 2] = (COMPLEX){output[0].re - output[0].im};
    output[0] = (COMPLEX){output[0].re + output[0].im};
}

static void NAME(invert_real)(const struct job *job, const COMPLEX *input, ELEMENT *output,
                              real scale, COMPLEX *work) {
    int64_t length = job->plan->length;
    if (length % 2) {
        work[0] = (COMPLEX){input[0].re};
        for (int64_t i = 1; i <= length / 2; i++) // Each bin also stands for its conjugate.
            work[i] = (COMPLEX){input[i].re * 2, input[i].im * 2};
        memset(work + length / 2 + 1, 0, length / 2 * sizeof *work);
        NAME(transform_complex)(job, work, work + length, 1);
        for (int64_t i = 0; i < length; i++)
            output[i] = work[length + i].re * scale;
        return;
    }
    ELEMENT first = input[0].re * scale, last = input[length / 2].re * scale;
    work[0] = (COMPLEX){first + last, first - last};
    NAME(combine_mirrored_bins)(job->plan, input, work, scale);
    NAME(transform_complex)(job, work, (COMPLEX *)output, 1);
}

static void NAME(transform_signal)(const struct job *job, const ELEMENT *input, ELEMENT *output,
                                   COMPLEX *work) {
    real scale = fft_is_inverse(job->plan) ? (real)(1 / (double)job->plan->length) : 1;
    if (job->plan->kind == FFT_REAL_FORWARD)
        NAME(transform_real)(job, input, (COMPLEX *)output, work);
    else if (job->plan->kind == FFT_REAL_INVERSE)
        NAME(invert_real)(job, (const COMPLEX *)input, output, scale, work);
    else
        NAME(transform_complex)(job, (const COMPLEX *)input, (COMPLEX *)output, scale);
}

#undef ELEMENT
#undef COMPLEX
#undef NAME
#undef STEP
#undef LOAD
#undef LOAD_TABLE
#undef STORE
#undef REVERSE
