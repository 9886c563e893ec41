// Random tensors. Only random_key has state: the other ops are functions of a key.
//
// The bits are those of Philox-4x32-10 (Salmon et al., 2011). They become numbers as in TensorFlow,
// whose stateless ops promise the same values in every implementation.
#include "base/random.h"
#include "ops/compose.h"

#include "base/inline.h"
#include "base/integer.h"
#include "hlir/call.h"

#include <math.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { KEY_LENGTH = sizeof(struct random_key) / sizeof(int64_t) };

// ---- Keys

static int run_random_key(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)begin, (void)end, (void)scratch;
    CALL_ARGUMENTS({
        struct random_key *key;
        int64_t seed;
        struct cancellation *cancellation;
        struct random_generator *generator;
    });
    struct random_generator unseeded = {0};
    *call.key = random_generator_draw(call.generator ? call.generator : &unseeded, call.seed);
    return 0;
}

static struct work_estimate estimate_key_work(const dim *sizes) {
    (void)sizes;
    return (struct work_estimate){1, 1};
}

static struct node *lower_random_key(const struct lowering *l) {
    static const struct builtin_kernel kernel = {"random_key", run_random_key, estimate_key_work,
                                                 .is_random = true};
    return graph_add_call(l->graph,
                          &(struct node){.dtype = KILN_I64,
                                         .shape = {1, {KEY_LENGTH}},
                                         .builtin_kernel = &kernel,
                                         .sizes = {1, {lowering_get_integer(l, "seed")}}});
}

// ---- Bits

enum {
    BLOCK_WORDS = 4, // The 32-bit words that one counter gives.
    LANES = 4,
    BATCH_VECTORS = 3, // Independent blocks hide the latency of a round.
    BATCH_BLOCKS = BATCH_VECTORS * LANES,
    BATCH_WORDS = BATCH_BLOCKS * BLOCK_WORDS,
};

/// One word of a block in the low half of each lane. The high halves are arbitrary.
typedef uint64_t word_vector __attribute__((vector_size(LANES * sizeof(uint64_t))));

/// Replaces each lane with the 64-bit product of its word and `factor`.
typedef void word_multiplier(word_vector *x, uint32_t factor);

ALWAYS_INLINE void apply_round(word_vector state[BLOCK_WORDS], uint64_t key, uint32_t round,
                               word_multiplier *multiply) {
    const uint32_t factors[] = {0xD2511F53, 0xCD9E8D57}, increments[] = {0x9E3779B9, 0xBB67AE85};
    word_vector a = state[0], b = state[2];
    multiply(&a, factors[0]);
    multiply(&b, factors[1]);
    state[0] = b >> 32 ^ state[1] ^ ((uint32_t)key + round * increments[0]);
    state[2] = a >> 32 ^ state[3] ^ ((uint32_t)(key >> 32) + round * increments[1]);
    state[1] = b, state[3] = a;
}

/// Writes the BATCH_BLOCKS blocks of the stream of `key` from index `first_block` on.
ALWAYS_INLINE void generate_batch(struct random_key key, uint64_t first_block, uint32_t *words,
                                  word_multiplier *multiply) {
    enum { ROUND_COUNT = 10 };
    word_vector states[BATCH_VECTORS][BLOCK_WORDS];
    for (int64_t i = 0; i < BATCH_VECTORS; i++) {
        // This order of lanes lets shuffles within 128 bits put the blocks in order.
        word_vector low = (word_vector){0, 2, 1, 3} + (key.counter_low + first_block + i * LANES);
        word_vector high = key.counter_high - (word_vector)(low < key.counter_low);
        states[i][0] = low, states[i][1] = low >> 32;
        states[i][2] = high, states[i][3] = high >> 32;
    }
    _Pragma("GCC unroll 10") for (uint32_t round = 0; round < ROUND_COUNT;
                                  round++) for (int i = 0; i < BATCH_VECTORS; i++)
        apply_round(states[i], key.key, round, multiply);
    for (int i = 0; i < BATCH_VECTORS; i++, words += (int64_t)LANES * BLOCK_WORDS) {
        word_vector low = (states[i][0] & UINT32_MAX) | states[i][1] << 32;
        word_vector high = (states[i][2] & UINT32_MAX) | states[i][3] << 32;
        word_vector first = __builtin_shufflevector(low, high, 0, 4, 2, 6);
        word_vector second = __builtin_shufflevector(low, high, 1, 5, 3, 7);
        memcpy(words, &first, sizeof first);
        memcpy((char *)words + sizeof first, &second, sizeof second);
    }
}

ALWAYS_INLINE void generate_bits(const int64_t *arguments, int64_t begin, int64_t end,
                                 word_multiplier *multiply) {
    CALL_ARGUMENTS({
        uint32_t *words;
        const struct random_key *key;
        int64_t word_count;
    });
    struct random_key key = *call.key;
    for (int64_t batch = begin; batch < end; batch++) {
        uint32_t tail[BATCH_WORDS], *words = call.words + batch * BATCH_WORDS;
        int64_t count = min_i64(call.word_count - batch * BATCH_WORDS, BATCH_WORDS);
        generate_batch(key, batch * BATCH_BLOCKS, count == BATCH_WORDS ? words : tail, multiply);
        if (count < BATCH_WORDS)
            memcpy(words, tail, count * sizeof *words);
    }
}

static void multiply_words(word_vector *x, uint32_t factor) {
    *x = (*x & UINT32_MAX) * factor;
}

#ifdef __x86_64__
/// GCC does not find this instruction for multiply_words.
__attribute__((target("avx2"))) static void multiply_words_avx2(word_vector *x, uint32_t factor) {
    *x = (word_vector)_mm256_mul_epu32((__m256i)*x, _mm256_set1_epi64x(factor));
}

__attribute__((target("avx2"))) static void generate_bits_avx2(const int64_t *arguments,
                                                               int64_t begin, int64_t end) {
    generate_bits(arguments, begin, end, multiply_words_avx2);
}
#endif

static int run_random_bits(const int64_t *arguments, int64_t begin, int64_t end, void *scratch) {
    (void)scratch;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        generate_bits_avx2(arguments, begin, end);
        return 0;
    }
#endif
    generate_bits(arguments, begin, end, multiply_words);
    return 0;
}

static struct work_estimate estimate_bits_work(const dim *sizes) {
    return (struct work_estimate){dim_ceil_div(sizes[0], BATCH_WORDS), 2 * (dim)BATCH_WORDS};
}

/// `dtype` is i32 or i64.
static struct node *build_bits(const struct lowering *l, kiln_dtype dtype,
                               const struct shape *shape) {
    static const struct builtin_kernel kernel = {"random_bits", run_random_bits,
                                                 estimate_bits_work};
    require_rank(l->operands[0], 1, "key");
    struct node *key = conform_to_shape(l->graph, l->operands[0], &(struct shape){1, {KEY_LENGTH}},
                                        "key must have 3 elements");
    dim word_count = dim_mul(shape_count_elements(shape), dtype == KILN_I64 ? 2 : 1);
    return graph_add_call(l->graph, &(struct node){.dtype = dtype,
                                                   .shape = *shape,
                                                   .operand_count = 1,
                                                   .operands = &key,
                                                   .builtin_kernel = &kernel,
                                                   .sizes = {1, {word_count}}});
}

static kiln_dtype get_result_dtype(const struct lowering *l, unsigned types) {
    kiln_dtype dtype = lowering_get_attribute(l, "dtype")->as.dtype;
    REQUIRE(dtype_is_in(dtype, types), "dtype is %s, but must be %s", kiln_dtype_name(dtype),
            format_dtype_set(types));
    return dtype;
}

static struct shape get_result_shape(const struct lowering *l) {
    return lowering_get_shape(l, "shape", "an entry of shape cannot be negative");
}

static struct node *lower_random_bits(const struct lowering *l) {
    struct shape shape = get_result_shape(l);
    return build_bits(l, get_result_dtype(l, 1 << KILN_I32 | 1 << KILN_I64), &shape);
}

// ---- Distributions

static kiln_dtype get_bits_dtype(kiln_dtype dtype) {
    return dtype == KILN_F64 ? KILN_I64 : KILN_I32;
}

/// Converts `bits` to values in [0, 1) that `dtype` represents exactly, as f64 or else as f32.
static struct node *convert_to_unit_interval(struct graph *graph, struct node *bits,
                                             kiln_dtype dtype) {
    static const int mantissa_bits[] = {
        [KILN_F16] = 10, [KILN_BF16] = 7, [KILN_F32] = 23, [KILN_F64] = 52};
    if (dtype == KILN_F64) { // The first of its two words is the high one.
        struct node *low = compose_with_scalar(graph, ELEMENTWISE_SHIFT_RIGHT, bits, 32);
        bits = graph_add_binary(graph, ELEMENTWISE_OR,
                                compose_with_scalar(graph, ELEMENTWISE_SHIFT_LEFT, bits, 32),
                                compose_with_scalar(graph, ELEMENTWISE_AND, low, UINT32_MAX));
    }
    double value_count = ldexp(1, mantissa_bits[dtype]);
    struct node *mantissa = compose_with_scalar(graph, ELEMENTWISE_AND, bits, value_count - 1);
    return compose_with_scalar(graph, ELEMENTWISE_MUL,
                               graph_cast(graph, mantissa, dtype == KILN_F64 ? dtype : KILN_F32),
                               1 / value_count);
}

static struct node *apply_affine(struct graph *graph, struct node *x, double scale, double shift) {
    x = scale == 1 ? x : compose_with_scalar(graph, ELEMENTWISE_MUL, x, scale);
    return shift == 0 ? x : compose_with_scalar(graph, ELEMENTWISE_ADD, x, shift);
}

static struct node *lower_random_uniform(const struct lowering *l) {
    kiln_dtype dtype = get_result_dtype(l, FLOAT_TYPES | HALF_TYPES);
    struct shape shape = get_result_shape(l);
    double low = lowering_get_attribute(l, "low")->as.real,
           high = lowering_get_attribute(l, "high")->as.real;
    struct node *x =
        convert_to_unit_interval(l->graph, build_bits(l, get_bits_dtype(dtype), &shape), dtype);
    return graph_cast(l->graph, apply_affine(l->graph, x, high - low, low), dtype);
}

/// Returns the Taylor series of the cosine of `x` if `parity` is 0, and of sin(x) / x if it is 1,
/// given the `square` of x. It is accurate to the type's precision up to a magnitude of pi / 2.
static struct node *build_trigonometric_series(struct graph *graph, struct node *square,
                                               int parity) {
    int last_term = square->dtype == KILN_F64 ? 10 : 6;
    struct node *sum = NULL;
    for (int term = last_term; term >= 0; term--) {
        double coefficient = (term % 2 ? -1 : 1) / tgamma(2 * term + parity + 1);
        sum = sum ? apply_affine(graph, graph_add_binary(graph, ELEMENTWISE_MUL, sum, square), 1,
                                 coefficient)
                  : compose_full_like(graph, square, coefficient);
    }
    return sum;
}

/// Sets `point` to the sine and the cosine of 2 pi u, for u in [0, 1). The series of half the angle
/// cost far less than the general functions.
static void build_point_on_circle(struct graph *graph, struct node *u, struct node *point[2]) {
    struct node *angle = apply_affine(graph, apply_affine(graph, u, 1, -0.5), M_PI, 0);
    struct node *square = graph_add_binary(graph, ELEMENTWISE_MUL, angle, angle);
    struct node *cosine = build_trigonometric_series(graph, square, 0);
    struct node *sine = graph_add_binary(graph, ELEMENTWISE_MUL, angle,
                                         build_trigonometric_series(graph, square, 1));
    point[0] = apply_affine(graph, graph_add_binary(graph, ELEMENTWISE_MUL, sine, cosine), -2, 0);
    point[1] = apply_affine(graph, graph_add_binary(graph, ELEMENTWISE_MUL, cosine, cosine), -2, 1);
}

/// The Box-Muller transform, which makes two normal values of each two uniform ones.
static struct node *lower_random_normal(const struct lowering *l) {
    const double min_uniform = 1e-7; // Keeps the logarithm finite.
    struct graph *graph = l->graph;
    kiln_dtype dtype = get_result_dtype(l, FLOAT_TYPES | HALF_TYPES);
    struct shape shape = get_result_shape(l);
    dim count = shape_count_elements(&shape), pair_count = dim_ceil_div(count, 2);
    struct shape flat_shape = {1, {dim_mul(pair_count, 2)}};
    struct node *bits = build_bits(l, get_bits_dtype(dtype), &flat_shape), *uniforms[2];
    for (int i = 0; i < 2; i++)
        uniforms[i] = convert_to_unit_interval(graph, graph_slice(graph, bits, 0, i, 2, pair_count),
                                               dtype == KILN_F64 ? dtype : KILN_F32);
    struct node *logarithm =
        graph_add_unary(graph, ELEMENTWISE_LOG,
                        compose_with_scalar(graph, ELEMENTWISE_MAX, uniforms[0], min_uniform));
    struct node *radius =
        graph_add_unary(graph, ELEMENTWISE_SQRT, apply_affine(graph, logarithm, -2, 0));
    struct node *pair[2];
    build_point_on_circle(graph, uniforms[1], pair);
    for (int i = 0; i < 2; i++)
        pair[i] = graph_add_binary(graph, ELEMENTWISE_MUL, radius, pair[i]);
    struct node *x = graph_reshape(graph, compose_stack(graph, pair, 2, 1), &flat_shape);
    x = graph_reshape(graph, graph_slice(graph, x, 0, 0, 1, count), &shape);
    x = apply_affine(graph, x, lowering_get_attribute(l, "stddev")->as.real,
                     lowering_get_attribute(l, "mean")->as.real);
    return graph_cast(graph, x, dtype);
}

#define RESULT_TYPE REQUIRED("dtype", DTYPE), REQUIRED("shape", INTS)

const struct op random_ops[] = {
    {"random_key", 0, 0, lower_random_key, ATTRIBUTES(OPTIONAL("seed", INT, .integer = -1)),
     .doc = "A key for one random op, as i64[3]. Each execution draws a new one. Unless it is "
            "negative, `seed` is used where the caller has set none."},
    {"random_bits", 1, 1 << KILN_I64, lower_random_bits, ATTRIBUTES(RESULT_TYPE),
     .doc = "Uniform i32 or i64 values: the Philox-4x32-10 stream with the key key[0], from the "
            "counter whose low and high halves are key[1] and key[2].",
     .operand_names = "key"},
    {"random_uniform", 1, 1 << KILN_I64, lower_random_uniform,
     ATTRIBUTES(RESULT_TYPE, OPTIONAL("low", REAL, .real = 0), OPTIONAL("high", REAL, .real = 1)),
     .doc = "low + u * (high - low), for floating-point values u that are uniform in [0, 1). Equal "
            "keys give equal values.",
     .operand_names = "key"},
    {"random_normal", 1, 1 << KILN_I64, lower_random_normal,
     ATTRIBUTES(RESULT_TYPE, OPTIONAL("mean", REAL, .real = 0),
                OPTIONAL("stddev", REAL, .real = 1)),
     .doc = "Normally distributed floating-point values. Equal keys give equal values.",
     .operand_names = "key"},
    {0},
};
