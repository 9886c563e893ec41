// Converters for random ops. The keys and counters that TensorFlow types as uint64 are i64.
#include "frontend/importers/common/random.h"
#include "frontend/importers/tensorflow/convert.h"

// ---- Keys

/// A converter's variant: where its key comes from. The op's other operands follow those.
enum key_source { STATEFUL, SEED_OPERAND, KEY_AND_COUNTER_OPERANDS };

enum { ALGORITHM_PHILOX = 1, ALGORITHM_AUTO_SELECT = 3 };

static kiln_var get_i64_vector(const struct conversion *c, int index) {
    get_shape_of_rank(c, get_operand(c, index), 1);
    return cast_to_dtype(c, get_operand(c, index), KILN_I64);
}

/// Returns the key that TensorFlow derives from the two integers of operand `index`: one Philox
/// block, with a fixed key, has the new key and the high half of its counter.
static kiln_var scramble_seed(const struct conversion *c, int index) {
    kiln_program *p = c->p;
    kiln_var fixed_key = kiln_constant(p, KILN_I64, KILN_SHAPE(1), &(int64_t){0x02461E293EC8F720});
    kiln_var seed = check_axis_size(c, get_i64_vector(c, index), 0, 2);
    kiln_var block = kiln_random_bits(p, kiln_concat(p, (kiln_var[]){fixed_key, seed}, 2, 0),
                                      KILN_I64, KILN_SHAPE(2));
    kiln_var parts[] = {slice_axis(c, block, 0, 0, 1),
                        kiln_fill_constant(p, KILN_I64, KILN_SHAPE(1), 0, NULL),
                        slice_axis(c, block, 0, 1, 2)};
    return kiln_concat(p, parts, COUNT_OF(parts), 0);
}

static kiln_var join_key_and_counter(const struct conversion *c) {
    double algorithm = 0;
    if (!try_get_constant_operand(c, 3, &algorithm))
        UNSUPPORTED("its operand alg is not a constant");
    if (algorithm != ALGORITHM_PHILOX && algorithm != ALGORITHM_AUTO_SELECT)
        UNSUPPORTED("alg is %g, but must be %d (Philox) or %d (auto-select)", algorithm,
                    ALGORITHM_PHILOX, ALGORITHM_AUTO_SELECT);
    kiln_var parts[] = {check_axis_size(c, get_i64_vector(c, 1), 0, 1),
                        slice_axis(c, get_i64_vector(c, 2), 0, 0, 2)};
    return kiln_concat(c->p, parts, COUNT_OF(parts), 0);
}

static kiln_var draw_key(const struct conversion *c) {
    double seeds[] = {get_float_attribute(c, "seed", 0), get_float_attribute(c, "seed2", 0)};
    return kiln_random_key(c->p, seeds[0] == 0 && seeds[1] == 0 ? NO_SEED : hash_seeds(seeds, 2));
}

static kiln_var build_key(const struct conversion *c) {
    switch (c->converter->variant) {
    case SEED_OPERAND: return scramble_seed(c, 1);
    case KEY_AND_COUNTER_OPERANDS: return join_key_and_counter(c);
    default: return draw_key(c);
    }
}

static kiln_var convert_get_algorithm(const struct conversion *c) {
    return kiln_constant(c->p, KILN_I32, KILN_SCALAR, &(int32_t){ALGORITHM_PHILOX});
}

static kiln_var convert_get_key_counter(const struct conversion *c) {
    kiln_var key = scramble_seed(c, 0);
    set_result(c, 1, slice_axis(c, key, 0, 1, 3));
    set_result(c, 2, convert_get_algorithm(c));
    return slice_axis(c, key, 0, 0, 1);
}

// ---- Distributions

static kiln_var convert_uniform(const struct conversion *c) {
    return kiln_random_uniform(c->p, build_key(c),
                               tensorflow_get_dtype_attribute(c, "dtype", "f32"),
                               get_dims_operand(c, 0), 0, 1);
}

static kiln_var convert_normal(const struct conversion *c) {
    return kiln_random_normal(c->p, build_key(c), tensorflow_get_dtype_attribute(c, "dtype", "f32"),
                              get_dims_operand(c, 0), 0, 1);
}

static kiln_var convert_truncated_normal(const struct conversion *c) {
    return build_truncated_normal(
        c, build_key(c), tensorflow_get_dtype_attribute(c, "dtype", "f32"), get_dims_operand(c, 0));
}

static kiln_var convert_uniform_integers(const struct conversion *c) {
    static const int low_indices[] = {
        [STATEFUL] = 1, [SEED_OPERAND] = 2, [KEY_AND_COUNTER_OPERANDS] = 4};
    int index = low_indices[c->converter->variant];
    kiln_dtype dtype = kiln_var_dtype(c->p, get_operand(c, index));
    return build_random_integers(c, build_key(c), get_dims_operand(c, 0),
                                 get_scalar_operand(c, index, dtype),
                                 get_scalar_operand(c, index + 1, dtype));
}

static kiln_var convert_full_integers(const struct conversion *c) {
    return kiln_random_bits(c->p, build_key(c),
                            tensorflow_get_dtype_attribute(c, "dtype", "uint64"),
                            get_dims_operand(c, 0));
}

static kiln_var convert_multinomial(const struct conversion *c) {
    kiln_var key = c->converter->variant == STATEFUL ? draw_key(c) : scramble_seed(c, 2);
    return cast_to_dtype(c, sample_by_logits(c, key, get_operand(c, 0), get_int_operand(c, 1)),
                         tensorflow_get_dtype_attribute(c, "output_dtype", "i64"));
}

const struct converter tensorflow_random_converters[] = {
    {"RandomUniform", convert_uniform},
    {"RandomStandardNormal", convert_normal},
    {"TruncatedNormal", convert_truncated_normal},
    {"RandomUniformInt", convert_uniform_integers},
    {"Multinomial", convert_multinomial},
    {"StatelessRandomUniform", convert_uniform, .variant = SEED_OPERAND},
    {"StatelessRandomNormal", convert_normal, .variant = SEED_OPERAND},
    {"StatelessTruncatedNormal", convert_truncated_normal, .variant = SEED_OPERAND},
    {"StatelessRandomUniformInt", convert_uniform_integers, .variant = SEED_OPERAND},
    {"StatelessRandomUniformFullInt", convert_full_integers, .variant = SEED_OPERAND},
    {"StatelessMultinomial", convert_multinomial, .variant = SEED_OPERAND},
    {"StatelessRandomGetAlg", convert_get_algorithm},
    {"StatelessRandomGetKeyCounter", convert_get_key_counter},
    {"StatelessRandomGetKeyCounterAlg", convert_get_key_counter},
    {"StatelessRandomUniformV2", convert_uniform, .variant = KEY_AND_COUNTER_OPERANDS},
    {"StatelessRandomNormalV2", convert_normal, .variant = KEY_AND_COUNTER_OPERANDS},
    {"StatelessTruncatedNormalV2", convert_truncated_normal, .variant = KEY_AND_COUNTER_OPERANDS},
    {"StatelessRandomUniformIntV2", convert_uniform_integers, .variant = KEY_AND_COUNTER_OPERANDS},
    {"StatelessRandomUniformFullIntV2", convert_full_integers, .variant = KEY_AND_COUNTER_OPERANDS},
    {0},
};
