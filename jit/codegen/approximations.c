// Inline code for the f32 functions that are common in hot epilogues. Coefficients are minimax fits
// of the stated functions.
#include "jit/codegen/constant_operands.h"

#include <math.h>

// Adding this rounds an f32 to an integer, which is then the sum's low bits.
#define ROUNDING_BIAS 0x1.8p23
enum { EXPONENT_BIAS = 127, FRACTION_BITS = 23 };

// The leading bits of ln(2), whose product with an exponent is exact.
#define LN2_HIGH 0.693359375

// With this bias, the low bits are the sum of the biased exponents of two factors.
#define SCALING_BIAS (ROUNDING_BIAS + 2 * EXPONENT_BIAS)

/// a * factor + c
static ir_value emit_fma_constant(struct ir *ir, ir_value a, double factor, ir_value c) {
    return ir_emit_fma(ir, a, ir_emit_constant_like(ir, a, factor), c);
}

/// Horner's method. `coefficients` starts with the highest power.
static ir_value emit_polynomial(struct ir *ir, ir_value x, const double *coefficients, int count) {
    ir_value value = coefficients[0] == 1
                         ? emit_add_constant(ir, x, coefficients[1])
                         : emit_fma_constant(ir, x, coefficients[0],
                                             ir_emit_constant_like(ir, x, coefficients[1]));
    for (int i = 2; i < count; i++)
        value = ir_emit_fma(ir, value, x, ir_emit_constant_like(ir, x, coefficients[i]));
    return value;
}

/// As emit_polynomial, but with the even and the odd powers in separate chains, which halves the
/// latency. `square` is x^2.
static ir_value emit_split_polynomial(struct ir *ir, ir_value x, ir_value square,
                                      const double *coefficients, int count) {
    ir_value chains[2] = {0}; // By the parity of the power.
    for (int i = 0; i < count; i++) {
        ir_value *chain = &chains[(count - 1 - i) % 2];
        ir_value coefficient = ir_emit_constant_like(ir, x, coefficients[i]);
        *chain = *chain ? ir_emit_fma(ir, *chain, square, coefficient) : coefficient;
    }
    return ir_emit_fma(ir, chains[1], x, chains[0]);
}

/// exp(x) = 2^n * (1 + expm1_r), and biased_n = n + SCALING_BIAS.
struct exp_parts {
    ir_value n, biased_n, expm1_r;
};

/// Range reduction for exp(x + correction), without rounding the sum. `correction` is 0 if absent.
static struct exp_parts split_exponential(struct ir *ir, ir_value x, ir_value correction) {
    // (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
    static const double coefficients[] = {0.00138825073, 0.00836658012, 0.0416672006, 0.166665435,
                                          0.49999997};
    ir_value sum = correction ? ir_emit_binary(ir, IR_ADD, x, correction) : x;
    struct exp_parts parts = {.biased_n = emit_fma_constant(
                                  ir, sum, M_LOG2E, ir_emit_constant_like(ir, x, SCALING_BIAS))};
    parts.n = emit_add_constant(ir, parts.biased_n, -SCALING_BIAS);
    ir_value r = emit_fma_constant(ir, parts.n, -LN2_HIGH, x);
    r = correction ? ir_emit_binary(ir, IR_ADD, r,
                                    emit_fma_constant(ir, parts.n, LN2_HIGH - M_LN2, correction))
                   : emit_fma_constant(ir, parts.n, LN2_HIGH - M_LN2, r);
    ir_value square = ir_emit_binary(ir, IR_MUL, r, r);
    parts.expm1_r = ir_emit_fma(
        ir, square, emit_split_polynomial(ir, r, square, coefficients, COUNT_OF(coefficients)), r);
    return parts;
}

/// Emits the normal power of two whose biased exponent is in the low bits of `exponent`.
static ir_value emit_power_of_two(struct ir *ir, ir_value exponent) {
    return ir_emit_bitcast(ir, emit_integer_constant_op(ir, IR_SHIFT_LEFT, exponent, FRACTION_BITS),
                           KILN_F32);
}

/// Emits `fraction` * 2^n for the n of `parts`, after adding 1 to `fraction` if `adds_one`.
static ir_value emit_power_scaling(struct emitter *e, ir_value fraction, bool adds_one,
                                   struct exp_parts parts) {
    struct ir *ir = e->ir;
    if (e->target->has_scalef)
        return ir_emit_binary(ir, IR_SCALE,
                              adds_one ? emit_add_constant(ir, fraction, 1) : fraction, parts.n);
    // Scaling in two steps covers subnormal results and the top binade.
    ir_value sum = ir_emit_integer_bitcast(ir, parts.biased_n);
    ir_value half = emit_integer_constant_op(ir, IR_SHIFT_RIGHT, sum, 1);
    ir_value first = emit_power_of_two(ir, half);
    fraction = adds_one ? ir_emit_fma(ir, fraction, first, first)
                        : ir_emit_binary(ir, IR_MUL, fraction, first);
    return ir_emit_binary(ir, IR_MUL, fraction,
                          emit_power_of_two(ir, ir_emit_binary(ir, IR_SUB, sum, half)));
}

ir_value emit_exp(struct emitter *e, ir_value x) {
    struct ir *ir = e->ir;
    // Outside these bounds the result is 0 or infinite.
    struct exp_parts parts =
        split_exponential(ir, emit_min_constant(ir, emit_max_constant(ir, x, -104), 89), 0);
    return emit_power_scaling(e, parts.expm1_r, true, parts);
}

/// 2^n * 2^r, where n + r = x * log2(e).
ir_value emit_nonpositive_exp(struct emitter *e, ir_value x) {
    // 2^r, for |r| <= 1/2.
    static const double coefficients[] = {0.00132647273, 0.00967151299, 0.0555073358,
                                          0.240222424,   0.693147004,   1};
    struct ir *ir = e->ir;
    const double bias = ROUNDING_BIAS + EXPONENT_BIAS;
    x = emit_max_constant(ir, x, -88); // The biased exponent is then 0, and so is the power.
    ir_value biased_n = emit_fma_constant(ir, x, M_LOG2E, ir_emit_constant_like(ir, x, bias));
    ir_value r = emit_fma_constant(ir, x, M_LOG2E, emit_rsub_constant(ir, biased_n, bias));
    return ir_emit_binary(ir, IR_MUL, emit_polynomial(ir, r, coefficients, COUNT_OF(coefficients)),
                          emit_power_of_two(ir, ir_emit_integer_bitcast(ir, biased_n)));
}

/// With x = r - n ln(2), sigmoid(x) = 1 / (1 + 2^n exp(-r)). exp(-r) is (c - r) / (c + r) for
/// c = r coth(r / 2), which needs few terms, and the two divisions merge into one.
ir_value emit_sigmoid(struct emitter *e, ir_value x) {
    // c in powers of r^2, for |r| <= ln(2) / 2.
    static const double coefficients[] = {-0.00276658, 0.16666623, 2};
    struct ir *ir = e->ir;
    // Both terms of the divisor are scaled by 2^-FRACTION_BITS, so that 2^n overflows only where
    // the result rounds to 0.
    const double bias = ROUNDING_BIAS + EXPONENT_BIAS - FRACTION_BITS;
    x = emit_min_constant(ir, emit_max_constant(ir, x, -104.5), 20);
    ir_value biased_n = emit_fma_constant(ir, x, -M_LOG2E, ir_emit_constant_like(ir, x, bias));
    ir_value n = emit_add_constant(ir, biased_n, -bias);
    ir_value r = emit_fma_constant(ir, n, M_LN2 - LN2_HIGH, emit_fma_constant(ir, n, LN2_HIGH, x));
    ir_value c =
        emit_polynomial(ir, ir_emit_binary(ir, IR_MUL, r, r), coefficients, COUNT_OF(coefficients));
    ir_value dividend =
        emit_mul_constant(ir, ir_emit_binary(ir, IR_ADD, c, r), ldexp(1, -FRACTION_BITS));
    ir_value difference = ir_emit_binary(ir, IR_SUB, c, r);
    ir_value power = emit_power_of_two(ir, ir_emit_integer_bitcast(ir, biased_n));
    return ir_emit_binary(ir, IR_DIV, dividend, ir_emit_fma(ir, difference, power, dividend));
}

/// t / (t + 2) with t = exp(2|x|) - 1, which keeps its precision near 0.
ir_value emit_tanh(struct emitter *e, ir_value x) {
    struct ir *ir = e->ir;
    ir_value magnitude = emit_min_constant(ir, emit_float_abs(ir, x), 10);
    struct exp_parts parts =
        split_exponential(ir, ir_emit_binary(ir, IR_ADD, magnitude, magnitude), 0);
    ir_value power = emit_power_of_two(
        ir, emit_add_constant(ir, ir_emit_integer_bitcast(ir, parts.biased_n), -EXPONENT_BIAS));
    ir_value t = ir_emit_fma(ir, power, parts.expm1_r, emit_add_constant(ir, power, -1));
    return emit_copy_sign(ir, ir_emit_binary(ir, IR_DIV, t, emit_add_constant(ir, t, 2)), x);
}

/// z / sqrt(1 + z^2) for an odd polynomial z. This form needs one range, cannot exceed 1, and damps
/// the error of z as it approaches 1.
static ir_value emit_erf_by_root(struct ir *ir, ir_value x) {
    // z / x - 1 in powers of x^2.
    static const double coefficients[] = {
        1.36083651e-08, -1.37543765e-07, 2.05738093e-06, 6.26599058e-06, 0.000146205755,
        0.00137955777,  0.012653403,     0.0804573223,   0.342222601,    0.128379151};
    x = emit_min_constant(ir, emit_max_constant(ir, x, -4.5), 4.5);
    ir_value square = ir_emit_binary(ir, IR_MUL, x, x);
    ir_value ratio = emit_split_polynomial(ir, square, ir_emit_binary(ir, IR_MUL, square, square),
                                           coefficients, COUNT_OF(coefficients));
    ir_value z = ir_emit_fma(ir, ratio, x, x);
    ir_value norm =
        ir_emit_unary(ir, IR_SQRT, ir_emit_fma(ir, z, z, ir_emit_constant_like(ir, x, 1)), 0);
    return ir_emit_binary(ir, IR_DIV, z, norm);
}

enum { TABLE_LANES = 16 };

/// Uses one polynomial for each interval of width 1/4. A row of the table is one vector, with a
/// lane for each interval, so a permute looks up the coefficients.
static ir_value emit_erf_by_table(struct ir *ir, ir_value x) {
    // erf((n + t) / 4) in powers of t, for |t| <= 1 / 2. The polynomial for n = 0 omits the term x,
    // which is added exactly. The last one is biased upwards so that it reaches 1.
    static const double table[][TABLE_LANES] = {
        {0.000108462038, 7.93078361e-05, 8.63232708e-06, -5.10556347e-05, -6.73512623e-05,
         -4.59640032e-05, -1.46322118e-05, 6.3321495e-06, 1.27038111e-05, 1.03922075e-05,
         5.98685074e-06, 2.7084609e-06, 1.00312218e-06, 3.11005351e-07, 8.17598291e-08,
         1.83779854e-08},
        {1.03522132e-06, 0.000492492225, 0.000711274333, 0.000587316987, 0.000269952958,
         -2.16334647e-05, -0.00017171372, -0.000186365869, -0.000133379101, -7.38387243e-05,
         -3.53788673e-05, -1.23935342e-05, -5.31164505e-06, -5.66307563e-07, 1.15432545e-06,
         -1.10441101e-06},
        {-0.00587719213, -0.00483123166, -0.00228893687, 0.00041838325, 0.00216202787,
         0.00261773053, 0.00216801278, 0.00140871981, 0.000753491477, 0.000339447724,
         0.000130468819, 4.31289191e-05, 1.23284017e-05, 3.05895401e-06, 6.60669798e-07,
         1.24470461e-07},
        {1.59456643e-08, -0.0165624246, -0.0274617411, -0.030137524, -0.0259440336, -0.0184785463,
         -0.0111501096, -0.00577256456, -0.00258372957, -0.00100466702, -0.000339882332,
         -0.000100903831, -2.57397805e-05, -6.10716916e-06, -1.62608239e-06, 1.21257258e-07},
        {0.0320947915, 0.265003562, 0.219695672, 0.160732776, 0.103776872, 0.0591302812,
         0.0297325719, 0.0131937489, 0.00516674621, 0.00178557972, 0.000544571085, 0.000146569379,
         3.48133035e-05, 7.29727435e-06, 1.34986294e-06, 2.50359761e-07},
        {0, 0.276326388, 0.520499885, 0.711155653, 0.842700779, 0.92290014, 0.966105163,
         0.986671686, 0.995322287, 0.998537302, 0.999593019, 0.999899387, 0.999977887, 0.999995708,
         0.999999285, 0.999999881}};
    ir_value magnitude = emit_min_constant(ir, emit_float_abs(ir, x), 3.874);
    ir_value biased_n =
        emit_fma_constant(ir, magnitude, 4, ir_emit_constant_like(ir, x, ROUNDING_BIAS));
    ir_value t = emit_fma_constant(ir, magnitude, 4,
                                   emit_rsub_constant(ir, biased_n, ROUNDING_BIAS)),
             value = 0;
    for (int power = 0; power < COUNT_OF(table); power++) {
        ir_value table_row[TABLE_LANES];
        for (int n = 0; n < TABLE_LANES; n++)
            table_row[n] = ir_emit_constant(ir, ir_make_vector_type(KILN_F32, 1),
                                            (scalar){.floating = table[power][n]});
        ir_value coefficient = ir_emit_permute(ir, ir_emit_vector(ir, table_row, TABLE_LANES),
                                               ir_emit_integer_bitcast(ir, biased_n));
        if (power == COUNT_OF(table) - 1)
            coefficient = ir_emit_select(ir, emit_equal_constant(ir, biased_n, ROUNDING_BIAS),
                                         magnitude, coefficient);
        value = value ? ir_emit_fma(ir, value, t, coefficient) : coefficient;
    }
    return emit_copy_sign(ir, value, x);
}

static bool has_table_lookup(const struct target *target) {
    return target->permute_element_sizes & sizeof(float) &&
           target->vector_bytes == TABLE_LANES * sizeof(float);
}

ir_value emit_erf(struct emitter *e, ir_value x) {
    return has_table_lookup(e->target) ? emit_erf_by_table(e->ir, x) : emit_erf_by_root(e->ir, x);
}

/// Emits twice the normal distribution's tail beyond `a`, for 0 <= a <= 5.6, as
/// (1 - t)^2 / (1 + t^2) for an odd rational function t = p / (2 q). This form takes one division,
/// and damps the error of t as the tail approaches 0.
static ir_value emit_normal_tails(struct ir *ir, ir_value a) {
    // p / a and q, in powers of a^2.
    static const double p_coefficients[] = {-0.00104445219, 0.19635199, 12.6309652, 202.619034,
                                            2873.63623},
                        q_coefficients[] = {1, 32.0491943, 280.997131, 3601.56958};
    ir_value square = ir_emit_binary(ir, IR_MUL, a, a);
    ir_value p = ir_emit_binary(
        ir, IR_MUL, emit_polynomial(ir, square, p_coefficients, COUNT_OF(p_coefficients)), a);
    ir_value q = emit_polynomial(ir, square, q_coefficients, COUNT_OF(q_coefficients));
    ir_value difference = emit_fma_constant(ir, p, -0.5, q);
    ir_value dividend = ir_emit_binary(ir, IR_MUL, difference, difference);
    return ir_emit_binary(ir, IR_DIV, dividend, ir_emit_fma(ir, p, q, dividend));
}

ir_value emit_normal_cdf(struct emitter *e, ir_value x) {
    struct ir *ir = e->ir;
    if (has_table_lookup(e->target))
        return emit_fma_constant(ir, emit_erf_by_table(ir, emit_mul_constant(ir, x, M_SQRT1_2)),
                                 0.5, ir_emit_constant_like(ir, x, 0.5));
    ir_value a = emit_float_abs(ir, x), tails = emit_normal_tails(ir, a);
    tails = ir_emit_select(ir, emit_greater_constant(ir, a, 5.6), ir_emit_constant_like(ir, x, 0),
                           tails);
    ir_value step = ir_emit_binary(ir, IR_AND, emit_greater_constant(ir, x, 0),
                                   ir_emit_integer_bitcast(ir, ir_emit_constant_like(ir, x, 1)));
    return emit_float_abs(ir,
                          emit_fma_constant(ir, tails, -0.5, ir_emit_bitcast(ir, step, KILN_F32)));
}

/// For a = |x|, erfc(a) = exp(-a^2) * (1 + p) / (1 + 2 a), where p is in [0, 0.3].
ir_value emit_erfc(struct emitter *e, ir_value x) {
    // p / q in powers of q = a / (a + 2), for a <= 10.1. Above that, erfc(a) rounds to 0.
    static const double coefficients[] = {-0.20534727, 0.6091291,   -0.42018107,
                                          -0.08467998, -0.44472796, 0.5440074,
                                          1.6706367,   -3.2837906,  1.7432424};
    struct ir *ir = e->ir;
    ir_value a = emit_min_constant(ir, emit_float_abs(ir, x), 10.1);
    ir_value q = ir_emit_binary(ir, IR_DIV, a, emit_add_constant(ir, a, 2));
    ir_value p =
        ir_emit_binary(ir, IR_MUL, q, emit_polynomial(ir, q, coefficients, COUNT_OF(coefficients)));
    // exp amplifies the rounding error of a^2, so split off `high`, whose square is exact.
    ir_value high = emit_add_constant(ir, emit_add_constant(ir, a, 0x1p15), -0x1p15);
    ir_value correction = ir_emit_binary(ir, IR_MUL, ir_emit_binary(ir, IR_SUB, high, a),
                                         ir_emit_binary(ir, IR_ADD, high, a));
    struct exp_parts parts = split_exponential(
        ir, ir_emit_binary(ir, IR_MUL, emit_mul_constant(ir, high, -1), high), correction);
    ir_value fraction_minus_one =
        ir_emit_binary(ir, IR_ADD, ir_emit_fma(ir, parts.expm1_r, p, p), parts.expm1_r);
    ir_value fraction =
        ir_emit_binary(ir, IR_DIV, emit_add_constant(ir, fraction_minus_one, 1),
                       emit_fma_constant(ir, a, 2, ir_emit_constant_like(ir, x, 1)));
    ir_value tail = emit_power_scaling(e, fraction, false, parts);
    ir_value is_negative = ir_emit_binary(ir, IR_LESS, x, ir_emit_constant_like(ir, x, 0));
    return ir_emit_select(ir, is_negative, emit_rsub_constant(ir, tail, 2), tail);
}
