// Fused attention, against the reference evaluator, which computes the primitives as written.
#include "tests/support/run.h"

#include "base/arena.h"

#include <float.h>

enum { QUERIES, KEYS, VALUES, MASK, INPUT_COUNT };
enum { KEY_HEADS = 2 };

enum mask_kind { NO_MASK, KEY_BIAS, FULL_BIAS, BOOLEAN_MASK };

struct layer {
    int key_features, value_features, group_size;
    enum mask_kind mask;
    bool zeroes_nan;
    bool is_self_attention; ///< Whether one symbol counts both rows and keys.
};

/// Repeats each head of `x` for the query heads of its group, as exporters do.
static kiln_var repeat_heads(kiln_program *p, kiln_var x, int group_size) {
    kiln_dims shape = kiln_var_shape(p, x);
    x = kiln_primitive_broadcast_to(p, x,
                                    KILN_SHAPE(1, KEY_HEADS, group_size, shape.at[2], shape.at[3]),
                                    KILN_DIMS(0, 1, 3, 4));
    shape.at[1] *= group_size;
    return kiln_reshape(p, x, shape);
}

static kiln_var add_scalar(kiln_program *p, double value) {
    return add_tensor_constant(p, F32(KILN_SHAPE(1), value));
}

static kiln_program *build_attention(struct layer layer) {
    kiln_program *p = create_test_program();
    kiln_dim rows = kiln_symbol(p, "rows"),
             keys = layer.is_self_attention ? rows : kiln_symbol(p, "keys");
    kiln_var q = kiln_input(p, "q", KILN_F32,
                            KILN_SHAPE(1, KEY_HEADS * layer.group_size, rows, layer.key_features));
    kiln_var k = kiln_input(p, "k", KILN_F32, KILN_SHAPE(1, KEY_HEADS, keys, layer.key_features));
    kiln_var v = kiln_input(p, "v", KILN_F32, KILN_SHAPE(1, KEY_HEADS, keys, layer.value_features));
    kiln_var mask = kiln_input(p, "mask", layer.mask == BOOLEAN_MASK ? KILN_BOOL : KILN_F32,
                               KILN_SHAPE(layer.mask == KEY_BIAS ? 1 : rows, keys));
    kiln_var scores = kiln_matmul(p, q, repeat_heads(p, k, layer.group_size), false, true, 1);
    scores = kiln_primitive_divide(p, scores, add_scalar(p, 0.75));
    if (layer.mask == BOOLEAN_MASK)
        scores = kiln_select(p, mask, scores, add_scalar(p, -INFINITY));
    else if (layer.mask != NO_MASK)
        scores = kiln_add(p, scores, mask);
    kiln_var weights = kiln_softmax(p, scores, -1);
    if (layer.zeroes_nan)
        weights = kiln_select(p, kiln_primitive_not_equal(p, weights, weights), add_scalar(p, 0),
                              weights);
    add_output(p, kiln_matmul(p, weights, repeat_heads(p, v, layer.group_size), false, false, 1));
    return p;
}

struct inputs {
    kiln_tensor tensors[INPUT_COUNT];
};

/// A row sees the `window` keys up to its own, and the others get `masked_bias`.
static struct inputs draw_inputs(struct layer layer, int row_count, int key_count, int window,
                                 double masked_bias) {
    int mask_rows = layer.mask == KEY_BIAS ? 1 : row_count;
    bool is_boolean = layer.mask == BOOLEAN_MASK;
    struct inputs inputs = {{
        tensor_random(KILN_F32,
                      KILN_SHAPE(1, KEY_HEADS * layer.group_size, row_count, layer.key_features)),
        tensor_random(KILN_F32, KILN_SHAPE(1, KEY_HEADS, key_count, layer.key_features)),
        tensor_random(KILN_F32, KILN_SHAPE(1, KEY_HEADS, key_count, layer.value_features)),
        tensor_zeros(is_boolean ? KILN_BOOL : KILN_F32, KILN_SHAPE(mask_rows, key_count)),
    }};
    for (int i = 0; i < mask_rows * key_count; i++) {
        int distance = i / key_count + key_count - mask_rows - i % key_count;
        bool is_visible = distance >= 0 && distance < window;
        tensor_set(inputs.tensors[MASK], i,
                   is_boolean   ? is_visible
                   : is_visible ? draw_normal()
                                : masked_bias);
    }
    return inputs;
}

static void expect_reference(const kiln_program *p, const char *target, struct inputs inputs) {
    const char *difference =
        tensor_find_difference(run_program(p, &(kiln_options){.target = target}, inputs.tensors)[0],
                               evaluate_program(p, inputs.tensors)[0], 3e-6);
    cr_expect_null(difference, "%ld rows, %ld keys: %s", inputs.tensors[QUERIES].shape.at[2],
                   inputs.tensors[KEYS].shape.at[2], difference);
}

static const struct layer plain = {7, 13, 1, NO_MASK, .is_self_attention = true},
                          biased = {7, 13, 1, FULL_BIAS, .is_self_attention = true};

Test(attention, is_one_kernel_on_every_target) {
    kiln_program *p = build_attention(plain);
    cr_expect_eq(count_program_kernels(p, NULL), 1);
    cr_expect_eq(count_program_kernels(p, "attention"), 3);
    for (int i = 0; get_test_target(i); i++)
        for (int length = 0; length < 130; length = 5 * length + 1 + (length == 6) * 70)
            expect_reference(p, get_test_target(i), draw_inputs(plain, length, length, 0, 0));
}

Test(attention, decoder_handles_any_row_and_key_count) {
    struct layer layer = {16, 8, 3, FULL_BIAS, .zeroes_nan = true};
    kiln_program *p = build_attention(layer);
    static const int sizes[][2] = {{1, 150}, {8, 20}, {9, 1}, {9, 0}, {0, 5}, {41, 230}, {20, 11}};
    for (int i = 0; i < COUNT_OF(sizes); i++)
        expect_reference(p, NULL, draw_inputs(layer, sizes[i][0], sizes[i][1], 110, -INFINITY));
}

Test(attention, padding_mask_applies_to_every_row) {
    struct layer layer = biased;
    layer.mask = KEY_BIAS;
    expect_reference(build_attention(layer), NULL, draw_inputs(layer, 120, 120, 13, -1e9));
}

Test(attention, fully_masked_rows_are_uniform_or_nan) {
    kiln_program *p = build_attention(biased);
    expect_reference(p, NULL, draw_inputs(biased, 40, 40, 0, -FLT_MAX));
    expect_reference(p, NULL, draw_inputs(biased, 40, 40, 0, -INFINITY));
}

/// Sets one element of each input in turn to an extreme value. Most rows mask that key.
static void expect_extreme_inputs_kept(struct layer layer, double masked_bias) {
    static const double extremes[] = {NAN, INFINITY, -INFINITY, 0x1p60};
    kiln_program *p = build_attention(layer);
    for (int input = 0; input < INPUT_COUNT; input++) {
        for (int i = 0; i < COUNT_OF(extremes); i++) {
            struct inputs inputs = draw_inputs(layer, 50, 50, 9, masked_bias);
            tensor_set(inputs.tensors[input],
                       40 * inputs.tensors[input].shape.at[input < MASK ? 3 : 1], extremes[i]);
            expect_reference(p, NULL, inputs);
        }
    }
}

Test(attention, additive_mask_keeps_extreme_inputs) {
    expect_extreme_inputs_kept(biased, -1e9);
}

// With so many keys, the masked ones are in another block than those that lose their weight.
Test(attention, masked_keys_count_if_the_others_have_far_lower_scores) {
    enum { KEY_COUNT = 300, UNMASKED_COUNT = 100 };
    struct layer layer = biased;
    layer.mask = KEY_BIAS;
    struct inputs inputs = draw_inputs(layer, KEY_COUNT, KEY_COUNT, 0, 0);
    kiln_tensor queries = inputs.tensors[QUERIES], keys = inputs.tensors[KEYS],
                mask = inputs.tensors[MASK];
    for (int64_t i = 0; i < tensor_count_elements(queries); i++)
        tensor_set(queries, i, 1);
    for (int64_t i = 0; i < tensor_count_elements(keys); i++)
        tensor_set(keys, i, i / keys.shape.at[3] % KEY_COUNT < UNMASKED_COUNT ? -1e10 : 0);
    for (int64_t i = 0; i < tensor_count_elements(mask); i++)
        tensor_set(mask, i, i % KEY_COUNT < UNMASKED_COUNT ? 0 : -1e9);
    expect_reference(build_attention(layer), NULL, inputs);
}

Test(attention, huge_values_in_leading_padding_do_not_overflow) {
    enum { KEY_COUNT = 300, PADDING_COUNT = 200 };
    struct layer layer = biased;
    layer.mask = KEY_BIAS;
    struct inputs inputs = draw_inputs(layer, KEY_COUNT, KEY_COUNT, 0, 0);
    kiln_tensor values = inputs.tensors[VALUES];
    for (int64_t i = 0; i < PADDING_COUNT * values.shape.at[3]; i++)
        tensor_set(values, i, 1e38);
    for (int key = 0; key < KEY_COUNT; key++)
        tensor_set(inputs.tensors[MASK], key, key < PADDING_COUNT ? -1e4 : 0);
    expect_reference(build_attention(layer), NULL, inputs);
}

Test(attention, boolean_mask_and_nan_replacement_drop_only_what_they_select) {
    struct layer layer = biased;
    layer.mask = BOOLEAN_MASK;
    layer.zeroes_nan = true;
    expect_extreme_inputs_kept(layer, 0);
}

Test(attention, bits_do_not_depend_on_thread_count) {
    kiln_program *p = build_attention(biased);
    struct inputs inputs = draw_inputs(biased, 500, 500, 200, -INFINITY);
    tensor_set(inputs.tensors[QUERIES], 0, 1000); // Its task cannot skip keys.
    cr_expect_null(tensor_find_difference(
        run_program(p, &(kiln_options){.threads = 1}, inputs.tensors)[0],
        run_program(p, &(kiln_options){.threads = 7}, inputs.tensors)[0], 0));
}
