// Small inputs of the kinds that tensor compilers are known to get wrong.
#include "tests/support/run.h"

#include <sys/mman.h>

/// Whether an example's operands are inputs or constants.
enum operand_kind { ALL_INPUTS, ALL_CONSTANTS, FIRST_IS_INPUT, OPERAND_KIND_COUNT };

enum { MAX_TENSORS = 8, WIDE_REPEAT_COUNT = 67 }; // More than a vector of bytes, with a remainder.

struct example {
    kiln_program *p;
    int n; ///< 1, or WIDE_REPEAT_COUNT.
    enum operand_kind operand_kind;
    kiln_tensor inputs[MAX_TENSORS], expected[MAX_TENSORS];
};

static kiln_var add_operand(struct example *e, kiln_tensor value) {
    int index = kiln_input_count(e->p);
    if (e->operand_kind == ALL_CONSTANTS || (e->operand_kind == FIRST_IS_INPUT && index > 0))
        return add_tensor_constant(e->p, value);
    e->inputs[index] = value;
    return add_input_like(e->p, value);
}

static void expect_result(struct example *e, kiln_var value, kiln_tensor expected) {
    e->expected[kiln_output_count(e->p)] = expected;
    add_output(e->p, value);
}

static void expect_unfused(const kiln_program *p, const kiln_tensor *inputs,
                           const kiln_tensor *expected) {
    kiln_tensor *actual = run_program(p, &(kiln_options){.disable = "fusion"}, inputs);
    for (int i = 0; i < kiln_output_count(p); i++) {
        const char *difference = tensor_find_difference(actual[i], expected[i], 0);
        cr_assert(!difference, "without fusion, output %d: %s", i, difference);
    }
}

static void check_example(void (*build)(struct example *)) {
    for (int operand_kind = 0; operand_kind < OPERAND_KIND_COUNT; operand_kind++) {
        for (int wide = 0; wide < 2; wide++) {
            struct example e = {create_test_program(), wide ? WIDE_REPEAT_COUNT : 1, operand_kind};
            build(&e);
            expect_outputs(e.p, e.inputs, e.expected, 0);
            expect_unfused(e.p, e.inputs, e.expected);
        }
    }
}

/// A test whose body builds an example, which must be exact in every form.
#define EXAMPLE(name)                                                                              \
    static void name(struct example *e, kiln_program *p);                                          \
    static void build_##name(struct example *e) {                                                  \
        name(e, e->p);                                                                             \
    }                                                                                              \
    Test(hard_cases, name) {                                                                       \
        check_example(build_##name);                                                               \
    }                                                                                              \
    static void name(struct example *e, __attribute__((unused)) kiln_program *p)

/// A vector of the values, repeated `e->n` times.
#define TILED(dtype, ...) tile_values(e, dtype, DOUBLES(__VA_ARGS__))

static kiln_tensor tile_values(const struct example *e, kiln_dtype dtype, const double *values,
                               size_t count) {
    return tensor_from_values(dtype, KILN_SHAPE(e->n * (kiln_dim)count), values, count);
}

/// An f32 tensor with each element repeated `e->n` times along the last axis.
#define REPEATED(shape, ...) repeat_elements(e->n, F32(shape, __VA_ARGS__))

static kiln_tensor repeat_elements(int n, kiln_tensor narrow) {
    kiln_dims shape = narrow.shape;
    shape.at[shape.count - 1] *= n;
    kiln_tensor wide = tensor_zeros(narrow.dtype, shape);
    for (int64_t i = 0; i < tensor_count_elements(wide); i++)
        tensor_set(wide, i, tensor_get(narrow, i / n));
    return wide;
}

/// first, first + step, and so on.
static kiln_tensor make_sequence(kiln_dims shape, double first, double step) {
    kiln_tensor tensor = tensor_zeros(KILN_F32, shape);
    for (int64_t i = 0; i < tensor_count_elements(tensor); i++)
        tensor_set(tensor, i, first + step * (double)i);
    return tensor;
}

static kiln_var add_scalar(kiln_program *p, kiln_var x, double number) {
    return kiln_scale(p, x, 1, number, true);
}

// ---- Concatenation, slicing and indexing

EXAMPLE(a_concat_is_both_an_output_and_an_operand) {
    kiln_var a = add_operand(e, REPEATED(KILN_SHAPE(1, 2), 2, 3)),
             c = kiln_concat(p, VARS(a, a), 0);
    expect_result(e, c, REPEATED(KILN_SHAPE(2, 2), 2, 3, 2, 3));
    expect_result(e, kiln_multiply(p, c, c), REPEATED(KILN_SHAPE(2, 2), 4, 9, 4, 9));
}

EXAMPLE(concatenating_split_outputs_in_another_order_is_not_the_identity) {
    kiln_var outputs[3];
    kiln_split(p, add_operand(e, REPEATED(KILN_SHAPE(6), 0, 1, 2, 3, 4, 5)), 0,
               KILN_DIMS(2 * e->n, e->n, 3 * e->n), outputs);
    expect_result(e, kiln_concat(p, VARS(outputs[1], outputs[0], outputs[2]), 0),
                  REPEATED(KILN_SHAPE(6), 2, 0, 1, 3, 4, 5));
}

EXAMPLE(concat_inputs_of_size_one_on_the_concat_axis) {
    kiln_var a = add_operand(e, REPEATED(KILN_SHAPE(2, 1, 2), 1, 2, 3, 4));
    expect_result(e, kiln_concat(p, VARS(add_scalar(p, a, 10), add_scalar(p, a, 20)), 1),
                  REPEATED(KILN_SHAPE(2, 2, 2), 11, 12, 21, 22, 13, 14, 23, 24));
}

EXAMPLE(unstacking_and_restacking_loads_nothing_before_the_buffer) {
    kiln_dims shape = KILN_SHAPE(4, 2, 3 * e->n);
    kiln_var x = add_operand(e, make_sequence(shape, 0, 1)), slices[2];
    for (int i = 0; i < 2; i++) {
        kiln_var slice =
            kiln_slice(p, x, KILN_DIMS(1), KILN_DIMS(i), KILN_DIMS(i + 1), KILN_NO_DIMS);
        kiln_var squeezed = kiln_squeeze(p, slice, KILN_DIMS(1));
        slices[i] = kiln_expand_dims(p, add_scalar(p, squeezed, 1), KILN_DIMS(1));
    }
    expect_result(e, kiln_concat(p, slices, 2, 1), make_sequence(shape, 1, 1));
}

EXAMPLE(empty_inputs_add_nothing_to_a_concat) {
    kiln_var x = add_operand(e, TILED(KILN_F32, 7, 8));
    kiln_var empty = add_operand(e, tensor_zeros(KILN_F32, KILN_SHAPE(0)));
    expect_result(e, kiln_concat(p, VARS(empty, x, empty), 0), TILED(KILN_F32, 7, 8));
}

EXAMPLE(a_backward_slice_reaches_the_first_element_only_with_an_open_end) {
    int size = 4 * e->n;
    kiln_var x = add_operand(e, make_sequence(KILN_SHAPE(size), 5, 1));
    kiln_dims axes = KILN_DIMS(0), last = KILN_DIMS(size - 1), reverse = KILN_DIMS(-1);
    expect_result(e, kiln_slice(p, x, axes, last, KILN_DIMS(INT64_MIN), reverse),
                  make_sequence(KILN_SHAPE(size), 4 + size, -1));
    expect_result(e, kiln_slice(p, x, axes, last, KILN_DIMS(-1), reverse),
                  tensor_zeros(KILN_F32, KILN_SHAPE(0)));
}

EXAMPLE(negative_indices_count_from_the_end) {
    kiln_var x = add_operand(e, F32(KILN_SHAPE(3), 10, 20, 30));
    expect_result(e, kiln_gather(p, x, add_operand(e, TILED(KILN_I64, -1, -3)), 0),
                  TILED(KILN_F32, 30, 10));
}

static void expect_index_rejected(struct example *e, int index) {
    kiln_tensor indices = TILED(KILN_I64, 0);
    tensor_set(indices, e->n - 1, index);
    kiln_var x = add_operand(e, F32(KILN_SHAPE(3), 10, 20, 30));
    add_output(e->p, add_scalar(e->p, kiln_gather(e->p, x, add_operand(e, indices), 0), 1));
    const char *error_message = NULL;
    EXPECT_FAILURE(!try_run(e->p, &(kiln_options){.disable = "fusion"}, e->inputs, &error_message),
                   "out of range");
    for (int i = 0; get_test_target(i); i++)
        EXPECT_FAILURE(!try_run(e->p, &(kiln_options){.target = get_test_target(i)}, e->inputs,
                                &error_message),
                       "out of range");
}

Test(hard_cases, an_index_past_either_end_is_an_error) {
    for (int operand_kind = 0; operand_kind < OPERAND_KIND_COUNT; operand_kind++) {
        for (int wide = 0; wide < 2; wide++) {
            int n = wide ? WIDE_REPEAT_COUNT : 1;
            expect_index_rejected(&(struct example){create_test_program(), n, operand_kind}, 3);
            expect_index_rejected(&(struct example){create_test_program(), n, operand_kind}, -4);
        }
    }
}

// ---- Broadcasts, contractions and windows

EXAMPLE(a_vector_broadcasts_along_the_requested_axis) {
    kiln_var x = add_operand(e, REPEATED(KILN_SHAPE(2, 2), 10, 20, 30, 40));
    expect_result(e, kiln_add(p, x, add_operand(e, REPEATED(KILN_SHAPE(2), 1, 2))),
                  REPEATED(KILN_SHAPE(2, 2), 11, 22, 31, 42));
    expect_result(e, kiln_elementwise_add(p, x, add_operand(e, F32(KILN_SHAPE(2), 1, 2)), 0),
                  REPEATED(KILN_SHAPE(2, 2), 11, 21, 32, 42));
}

EXAMPLE(an_addition_may_enlarge_a_matrix_product) {
    kiln_var a = add_operand(e, F32(KILN_SHAPE(2, 2), 1, 2, 3, 4));
    kiln_var product = kiln_matmul(p, a, add_operand(e, F32(KILN_SHAPE(2, 1), 1)), false, false, 1);
    expect_result(e, kiln_add(p, product, add_operand(e, REPEATED(KILN_SHAPE(1, 3), 10, 20, 30))),
                  REPEATED(KILN_SHAPE(2, 3), 13, 23, 33, 17, 27, 37));
}

EXAMPLE(ceil_mode_adds_no_window_that_starts_in_the_padding) {
    kiln_pool_options options = {KILN_POOL_MAX, KILN_DIMS(2), KILN_DIMS(2), KILN_DIMS(1), true};
    expect_result(e,
                  kiln_pool1d(p,
                              add_operand(e, make_sequence(KILN_SHAPE(1, 1, 2 * e->n + 1), 1, 1)),
                              &options),
                  make_sequence(KILN_SHAPE(1, 1, e->n + 1), 1, 2));
    expect_result(e, kiln_pool1d(p, add_operand(e, F32(KILN_SHAPE(1, e->n, 3), 1, 2, 3)), &options),
                  F32(KILN_SHAPE(1, e->n, 2), 1, 3));
}

EXAMPLE(same_padding_puts_the_extra_element_on_the_requested_side) {
    kiln_var x = add_operand(e, F32(KILN_SHAPE(1, 1, 4), 1, 2, 3, 4));
    kiln_var ones = add_operand(e, F32(KILN_SHAPE(e->n, 1, 3), 1));
    kiln_conv_options options = {KILN_DIMS(2), .padding_algorithm = KILN_PADDING_SAME};
    expect_result(e, kiln_conv1d(p, x, ones, &options), F32(KILN_SHAPE(1, e->n, 2), 6, 7));
    options.padding_algorithm = KILN_PADDING_SAME_LOWER;
    expect_result(e, kiln_conv1d(p, x, ones, &options), F32(KILN_SHAPE(1, e->n, 2), 3, 9));
}

EXAMPLE(same_padding_differs_between_axes_of_unequal_strides) {
    kiln_var x = add_operand(e, F32(KILN_SHAPE(1, 1, 4, 4), 1));
    kiln_conv_options options = {KILN_DIMS(1, 2), .padding_algorithm = KILN_PADDING_SAME};
    expect_result(e, kiln_conv2d(p, x, add_operand(e, F32(KILN_SHAPE(e->n, 1, 3, 3), 1)), &options),
                  F32(KILN_SHAPE(1, e->n, 4, 2), 6, 4, 9, 6, 9, 6, 6, 4));
}

// ---- Reductions

EXAMPLE(reducing_an_axis_of_size_one) {
    kiln_var x = add_operand(e, REPEATED(KILN_SHAPE(1, 1, 3), 4, 5, 6));
    expect_result(e, kiln_reduce_sum(p, x, KILN_DIMS(0), false),
                  REPEATED(KILN_SHAPE(1, 3), 4, 5, 6));
}

EXAMPLE(sums_of_a_square_along_different_axes_are_not_merged) {
    int size = 2 * e->n;
    kiln_var x = add_operand(e, make_sequence(KILN_SHAPE(size, size), 1, 1));
    double triangular_number = size * (size - 1) / 2.0;
    expect_result(e, kiln_reduce_sum(p, x, KILN_DIMS(0), false),
                  make_sequence(KILN_SHAPE(size), size + size * triangular_number, size));
    expect_result(e, kiln_reduce_sum(p, x, KILN_DIMS(1), false),
                  make_sequence(KILN_SHAPE(size), size + triangular_number, size * size));
}

EXAMPLE(empty_reductions_still_write_their_results) {
    kiln_var a = add_operand(e, tensor_zeros(KILN_F32, KILN_SHAPE(2, 0)));
    kiln_var b = add_operand(e, tensor_zeros(KILN_F32, KILN_SHAPE(0, 3 * e->n)));
    expect_result(e, kiln_matmul(p, a, b, false, false, 1), REPEATED(KILN_SHAPE(2, 3), 0));
    expect_result(e, kiln_reduce_sum(p, a, KILN_NO_DIMS, false), F32(KILN_SCALAR, 0));
    expect_result(e, kiln_reduce_prod(p, b, KILN_DIMS(0), false), REPEATED(KILN_SHAPE(3), 1));
}

EXAMPLE(max_and_relu_keep_a_nan_in_any_lane) {
    int size = 36 + e->n;
    kiln_tensor ones = F32(KILN_SHAPE(size, size), 1);
    for (int i = 0; i < size; i++)
        tensor_set(ones, i * size + i, NAN);
    kiln_var x = add_operand(e, ones);
    expect_result(e, kiln_reduce_max(p, x, KILN_DIMS(1), false), F32(KILN_SHAPE(size), NAN));
    expect_result(e, kiln_relu(p, x), ones);
    kiln_var zeros = kiln_matmul(p, add_operand(e, F32(KILN_SHAPE(size, 2), 1)),
                                 add_operand(e, F32(KILN_SHAPE(2, size), 0)), false, false, 1);
    expect_result(e, kiln_relu(p, kiln_add(p, zeros, x)), ones);
}

static void expect_extremes_of_nines(struct example *e, kiln_var nines, kiln_var minus_nines) {
    expect_result(e, kiln_reduce_min(e->p, nines, KILN_NO_DIMS, false),
                  TENSOR(KILN_U8, KILN_SCALAR, 9));
    expect_result(e, kiln_reduce_max(e->p, minus_nines, KILN_NO_DIMS, false),
                  TENSOR(KILN_I8, KILN_SCALAR, -9));
}

EXAMPLE(inactive_lanes_do_not_affect_a_min_or_max) {
    kiln_var nines = add_operand(e, TILED(KILN_U8, 9, 9, 9));
    expect_extremes_of_nines(e, nines, add_operand(e, TILED(KILN_I8, -9, -9, -9)));
}

Test(hard_cases, inactive_lanes_are_ignored_at_every_length) {
    struct example e = {create_test_program()};
    kiln_dims shape = KILN_SHAPE(kiln_symbol(e.p, "length"));
    kiln_var nines = kiln_input(e.p, "nines", KILN_U8, shape);
    expect_extremes_of_nines(&e, nines, kiln_input(e.p, "minus_nines", KILN_I8, shape));
    for (int length = 1; length <= 70; length++) {
        e.inputs[0] = TENSOR(KILN_U8, KILN_SHAPE(length), 9);
        e.inputs[1] = TENSOR(KILN_I8, KILN_SHAPE(length), -9);
        expect_outputs(e.p, e.inputs, e.expected, 0);
        expect_unfused(e.p, e.inputs, e.expected);
    }
}

EXAMPLE(argmax_finds_the_first_nan_or_the_first_of_equals) {
    kiln_var x = add_operand(e, REPEATED(KILN_SHAPE(2, 3), 1, NAN, 9, 4, 9, 9));
    expect_result(e, kiln_argmax(p, x, 1, false), TENSOR(KILN_I64, KILN_SHAPE(2), e->n));
}

// ---- Arithmetic

EXAMPLE(integer_division_raises_no_signal) {
    kiln_var a = add_operand(e, TILED(KILN_I32, INT32_MIN, -7, 5));
    kiln_var b = add_operand(e, TILED(KILN_I32, -1, 2, 0));
    expect_result(e, kiln_primitive_floor_divide(p, a, b), TILED(KILN_I32, INT32_MIN, -4, 0));
    expect_result(e, kiln_primitive_floor_mod(p, a, b), TILED(KILN_I32, 0, 1, 0));
    expect_result(e, kiln_primitive_divide(p, a, b), TILED(KILN_I32, INT32_MIN, -3, 0));
    expect_result(e, kiln_primitive_mod(p, a, b), TILED(KILN_I32, 0, -1, 0));
}

EXAMPLE(a_shift_count_does_not_wrap) {
    kiln_var x = add_operand(e, TILED(KILN_I32, 5, -5));
    kiln_var count = add_operand(e, TILED(KILN_I32, 32, 40));
    expect_result(e, kiln_primitive_left_shift(p, x, count), TILED(KILN_I32, 0, 0));
    expect_result(e, kiln_primitive_right_shift(p, x, count), TILED(KILN_I32, 0, -1));
}

EXAMPLE(truncating_division_is_not_simplified_as_flooring) {
    kiln_var dividend = kiln_scale(p, add_operand(e, TILED(KILN_I32, -1)), 4, 1, true);
    kiln_var four = kiln_primitive_const_scalar(p, KILN_I32, 4, NULL);
    expect_result(e, kiln_primitive_divide(p, dividend, four), TILED(KILN_I32, 0));
    expect_result(e, kiln_primitive_floor_divide(p, dividend, four), TILED(KILN_I32, -1));
}

EXAMPLE(a_comparison_cast_to_a_float_is_zero_or_one) {
    kiln_var x = add_operand(e, F32(KILN_SHAPE(31 + e->n), -2, 3));
    kiln_var mask =
        kiln_primitive_greater_equal(p, x, kiln_primitive_const_scalar(p, KILN_F32, 0, NULL));
    kiln_var y = kiln_multiply(p, x, kiln_cast(p, mask, KILN_F32));
    expect_result(e, y, F32(KILN_SHAPE(31 + e->n), -0.0, 3));
    // Dividing by a zero shows its sign.
    expect_result(e, kiln_primitive_divide(p, kiln_primitive_abs(p, x), y),
                  F32(KILN_SHAPE(31 + e->n), -INFINITY, 1));
}

EXAMPLE(each_rounding_has_its_own_rule_for_halves) {
    kiln_var x = add_operand(e, TILED(KILN_F32, 6.5, 7.5, -6.5));
    expect_result(e, kiln_round_even(p, x), TILED(KILN_F32, 6, 8, -6));
    expect_result(e, kiln_primitive_round(p, x), TILED(KILN_F32, 7, 8, -7));
}

EXAMPLE(softmax_of_huge_scaled_scores_is_finite) {
    kiln_tensor scores = TILED(KILN_F32, 1e20, 1e20), one_hot = TILED(KILN_F32, 0, 0);
    tensor_set(scores, 0, 7e20);
    tensor_set(one_hot, 0, 1);
    expect_result(e, kiln_softmax(p, kiln_scale(p, add_operand(e, scores), 0.3, 0, true), 0),
                  one_hot);
}

EXAMPLE(tanh_and_sigmoid_saturate) {
    kiln_var x = add_operand(e, TILED(KILN_F32, 200, -200));
    expect_result(e, kiln_primitive_tanh(p, x), TILED(KILN_F32, 1, -1));
    expect_result(e, kiln_sigmoid(p, x), TILED(KILN_F32, 1, 0));
}

// ---- Similar kernels

static void add_to_itself(struct example *e) {
    kiln_var a = add_operand(e, TILED(KILN_F32, 1, 2));
    add_operand(e, TILED(KILN_F32, 10, 20));
    expect_result(e, kiln_add(e->p, a, a), TILED(KILN_F32, 2, 4));
}

static void add_distinct_operands(struct example *e) {
    kiln_var a = add_operand(e, TILED(KILN_F32, 1, 2));
    expect_result(e, kiln_add(e->p, a, add_operand(e, TILED(KILN_F32, 10, 20))),
                  TILED(KILN_F32, 11, 22));
}

static void add_a_row_to_a_column(struct example *e) {
    kiln_var column = add_operand(e, F32(KILN_SHAPE(2, 1), 1, 2));
    expect_result(e, kiln_add(e->p, column, add_operand(e, REPEATED(KILN_SHAPE(1, 2), 10, 20))),
                  REPEATED(KILN_SHAPE(2, 2), 11, 21, 12, 22));
}

static void add_matrices(struct example *e) {
    kiln_var a = add_operand(e, REPEATED(KILN_SHAPE(2, 2), 1, 2, 3, 4));
    expect_result(e, kiln_add(e->p, a, add_operand(e, REPEATED(KILN_SHAPE(2, 2), 10, 20, 30, 40))),
                  REPEATED(KILN_SHAPE(2, 2), 11, 22, 33, 44));
}

Test(hard_cases, the_cache_distinguishes_repeated_operands_and_broadcasts) {
    check_example(add_to_itself);
    check_example(add_distinct_operands);
    check_example(add_a_row_to_a_column);
    check_example(add_matrices);
}

// ---- The caller's memory

/// Runs a program of one input, which is not copied, and returns the context. Its first output goes
/// to `destination`, unless that is NULL.
static kiln_context *run_with_input(const kiln_program *p, kiln_options options, kiln_tensor x,
                                    void *destination) {
    kiln_executable *executable = kiln_compile(p, &options);
    kiln_context *context = kiln_context_create(executable);
    kiln_executable_destroy(executable);
    size_t bytes = 0;
    cr_assert(!kiln_bind_input(context, "x0", &x) &&
                  !kiln_bind_output(context, "y0", destination, kiln_tensor_bytes(&x)) &&
                  !kiln_context_bytes(context, &bytes),
              "%s", kiln_last_error());
    cr_assert_lt(bytes, 1 << 26, "it would take %zu bytes of working memory", bytes);
    cr_assert(!kiln_run(context), "%s", kiln_last_error());
    return context;
}

static double get_scalar_output(kiln_context *context, const char *name) {
    kiln_tensor output;
    cr_assert(!kiln_get_output(context, name, &output));
    return tensor_get(output, 0);
}

Test(hard_cases, an_output_that_aliases_an_input_overwrites_no_unread_element) {
    for (int i = 0; i < 4; i++) {
        int n = i % 2 ? WIDE_REPEAT_COUNT : 1;
        kiln_program *p = create_test_program();
        kiln_tensor x = repeat_elements(n, F32(KILN_SHAPE(4), 1, 2, 3, 10));
        kiln_var input = add_input_like(p, x);
        add_output(p, kiln_add(p, input, kiln_flip(p, input, KILN_DIMS(0))));
        kiln_options options = {.disable = i < 2 ? NULL : "fusion"};
        kiln_context_destroy(run_with_input(p, options, x, (void *)x.data));
        cr_expect_null(
            tensor_find_difference(x, repeat_elements(n, F32(KILN_SHAPE(4), 11, 5, 5, 11)), 0));
    }
}

Test(hard_cases, a_sum_of_two_billion_ones_does_not_saturate) {
    kiln_program *p = create_test_program();
    kiln_tensor one = F32(KILN_SHAPE(1), 1);
    kiln_var ones = kiln_primitive_broadcast_to(p, add_input_like(p, one),
                                                KILN_SHAPE((int64_t)1 << 31), KILN_NO_DIMS);
    add_output(p, kiln_reduce_mean(p, ones, KILN_NO_DIMS, false));
    for (int fused = 0; fused < 2; fused++) {
        kiln_options options = {.threads = 1, .disable = fused ? NULL : "fusion"};
        kiln_context *context = run_with_input(p, options, one, NULL);
        cr_expect_eq(get_scalar_output(context, "y0"), 1);
        kiln_context_destroy(context);
    }
}

Test(hard_cases, indices_above_two_billion_do_not_overflow) {
    const int64_t size = ((int64_t)1 << 31) + 8;
    // Pages that are only read share one page of zeros.
    uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    cr_assert(bytes != MAP_FAILED);
    madvise(bytes, size, MADV_HUGEPAGE);
    bytes[size - 1] = 7;
    kiln_program *p = create_test_program();
    kiln_tensor x = {KILN_U8, KILN_SHAPE(size), bytes};
    kiln_var input = add_input_like(p, x);
    add_output(p, kiln_reduce_max(p, input, KILN_NO_DIMS, false));
    add_output(p, kiln_argmax(p, input, 0, false));
    kiln_context *context = run_with_input(p, (kiln_options){0}, x, NULL);
    cr_expect_eq(get_scalar_output(context, "y0"), 7);
    cr_expect_eq(get_scalar_output(context, "y1"), 2147483655.0);
    kiln_context_destroy(context);
    munmap(bytes, size);
}

Test(hard_cases, downsampling_by_an_integer_factor_follows_the_source_coordinates) {
    // With half-pixel coordinates, the first source coordinate is 1.5 for a factor of 4, and 1 for
    // 3.
    const int first_index_by_rounding[] = {[KILN_ROUND_HALF_UP] = 2,
                                           [KILN_ROUND_HALF_DOWN] = 1,
                                           [KILN_ROUND_DOWN] = 1,
                                           [KILN_ROUND_UP] = 2};
    kiln_tensor x = TENSOR(KILN_I8, KILN_SHAPE(12), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
    for (int rounding = 0; rounding < 4; rounding++) {
        kiln_program *p = create_test_program();
        kiln_var input = add_input_like(p, x);
        kiln_resize_options options = {.rounding = rounding};
        add_output(p, kiln_resize(p, input, KILN_SHAPE(3), &options));
        add_output(p, kiln_resize(p, input, KILN_SHAPE(4), &options));
        options.coordinates = KILN_ASYMMETRIC;
        add_output(p, kiln_resize(p, input, KILN_SHAPE(2), &options));
        int first = first_index_by_rounding[rounding];
        expect_outputs(p, &x,
                       TENSORS(TENSOR(KILN_I8, KILN_SHAPE(3), first, first + 4, first + 8),
                               TENSOR(KILN_I8, KILN_SHAPE(4), 1, 4, 7, 10),
                               TENSOR(KILN_I8, KILN_SHAPE(2), 0, 6)),
                       0);
    }
}

/// The expected values are NumPy's and ml_dtypes'.
EXAMPLE(a_cast_to_16_bits_and_back_rounds_to_even) {
    kiln_var x = add_operand(e, TILED(KILN_F32, 0.1, 2049, -2051, 257, 65519, -65520, 3.4e38,
                                      0x1p-25, 0x1.8p-24, -0.0, -INFINITY, NAN));
    expect_result(e, kiln_cast(p, kiln_cast(p, x, KILN_F16), KILN_F32),
                  TILED(KILN_F32, 0.0999755859375, 2048, -2052, 257, 65504, -INFINITY, INFINITY, 0,
                        0x1p-23, -0.0, -INFINITY, NAN));
    expect_result(e, kiln_cast(p, kiln_cast(p, x, KILN_BF16), KILN_F32),
                  TILED(KILN_F32, 0.10009765625, 2048, -2048, 256, 65536, -65536, INFINITY, 0x1p-25,
                        0x1.8p-24, -0.0, -INFINITY, NAN));
}
