// A random program with its inputs, and the functions that build it.
#pragma once

#include "base/arena.h"
#include "base/dim_evaluate.h"
#include "base/error.h"
#include "tests/support/run.h"

enum { MAX_SYMBOLS = 24 };

/// Generated code may round sums and transcendentals differently from the evaluator. Such a value
/// has `is_exact` clear, and only ops that cannot amplify a rounding error are applied to it.
struct sample_value {
    kiln_var var;
    kiln_dtype dtype;
    kiln_dims shape;
    bool is_exact;
    /// For floating point: bounds the value and every rounded intermediate that it depends on.
    double magnitude_bound;
};

struct sample {
    kiln_program *p;
    int max_element_count;
    bool is_quantized; ///< Whether values and weights are rounded to 8 bits, at random.
    LIST(struct sample_value) values, outputs;
    LIST(kiln_tensor) inputs;
    kiln_dim symbols[MAX_SYMBOLS];
    int symbol_count;
    struct bindings sizes; ///< The value of each symbol for `inputs`.
};

/// Generates the sample for `seed`. Needs an active error scope. The caller destroys the program.
struct sample sample_create(int seed);

/// Adds one or a few random ops that read `x`, and returns the result.
struct sample_value apply_random_op(struct sample *s, struct sample_value x);

/// Returns `x` quantised and dequantised, or `x` itself unless it is an exact f32 value.
struct sample_value apply_quantization(struct sample *s, struct sample_value x);

/// The operands of a matmul or a convolution.
struct sample_factors {
    kiln_var x, weights;
    /// Bounds the magnitude of a product.
    double magnitude_bound;
    /// Sums of fewer products than this are exact in any order.
    int max_exact_length;
};

/// Adds weights of `shape` for `x`. In a quantised sample, either may be dequantised.
struct sample_factors sample_add_factors(struct sample *s, struct sample_value x, kiln_dims shape);

/// Returns true with probability 1 / `n`.
static inline bool is_one_in(int n) {
    return random_below(n) == 0;
}

#define CHOOSE_ONE(type, ...)                                                                      \
    ((type[]){__VA_ARGS__})[random_below(COUNT_OF(((type[]){__VA_ARGS__})))]

/// Returns the value of `size` for the sample's inputs.
int sample_evaluate_size(struct sample *s, kiln_dim size);

/// Returns `size` or, at random, a new symbol bound to `size`.
kiln_dim sample_make_size(struct sample *s, int size);

/// Adds an input or a constant with finite random values.
struct sample_value sample_add_operand(struct sample *s, kiln_dtype dtype, kiln_dims shape);

/// Returns an existing or new value that broadcasts to the shape of `x`. It is exact if `is_exact`.
struct sample_value sample_choose_operand(struct sample *s, struct sample_value x, kiln_dtype dtype,
                                          bool is_exact);

/// Adds an input of random indices in [-size, size).
kiln_var sample_add_indices(struct sample *s, kiln_dims shape, int size);

struct sample_value sample_make_value(const struct sample *s, kiln_var var, bool is_exact,
                                      double magnitude_bound);
