// Quantised models: results against each framework's, the instructions that the compiler needs to
// select integer kernels, and errors. The Paddle fixtures' results are checked with the other ops'.
#include "tests/support/models.h"

#include <string.h>

static kiln_program *load_fixture(const char *path) {
    return kiln_load(get_source_path(test_format("tests/frontend/%s", path)));
}

Test(quantization, onnx_ops_match_their_references) {
    expect_all_stored_results("tests/frontend/onnx_quantized/*");
}

Test(quantization, integer_results_are_exact_on_every_target) {
    const char *names[] = {"*integer_products", "quantize_linear", "requantized_ties"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        for_each_match(test_format("tests/frontend/onnx_quantized/%s", names[i]),
                       expect_stored_results_on_every_target);
}

Test(quantization, tensorflow_ops_match_tensorflow) {
    expect_all_stored_results("tests/frontend/tensorflow/*quantiz*");
}

Test(quantization, corrupt_onnx_models_load_or_fail_cleanly) {
    expect_corruption_is_handled("tests/frontend/onnx_quantized/*/model.onnx");
}

// ---- Instructions

/// Returns the instruction that defines `value`, skipping views. NULL for an input.
static const kiln_instruction *find_source(const kiln_program *p, kiln_var value) {
    for (int i = kiln_program_size(p) - 1; i >= 0; i--) {
        const kiln_instruction *instruction = kiln_instruction_at(p, i);
        if (instruction->result_count != 1 || instruction->results[0].id != value.id)
            continue;
        if (!strstr(" reshape transpose slice ", test_format(" %s ", instruction->op)))
            return instruction;
        value = instruction->operands[0];
    }
    return NULL;
}

/// Whether `value` is computed by the ops in the NULL-terminated `chain`, each of which takes the
/// result of the next as its first operand.
static bool matches_chain(const kiln_program *p, kiln_var value, const char *const *chain) {
    const kiln_instruction *source = find_source(p, value);
    return source && strcmp(source->op, chain[0]) == 0 &&
           (!chain[1] || matches_chain(p, source->operands[0], chain + 1));
}

/// Counts the instructions of `op` in a fixture whose second operand matches the chain of ops.
#define COUNT_PRODUCTS(path, op, ...) count_products(path, op, (const char *[]){__VA_ARGS__, NULL})
static int count_products(const char *path, const char *op, const char *const *chain) {
    kiln_program *p = load_fixture(path);
    cr_assert(p, "%s", kiln_last_error());
    int count = 0;
    for (int i = 0; i < kiln_program_size(p); i++) {
        const kiln_instruction *product = kiln_instruction_at(p, i);
        count += strcmp(product->op, op) == 0 && matches_chain(p, product->operands[1], chain);
    }
    kiln_program_destroy(p);
    return count;
}

Test(quantization, onnx_weights_stay_narrow) {
    const char *integers = "onnx_quantized/integer_products";
    cr_expect_eq(COUNT_PRODUCTS(integers, "matmul", "primitive_subtract", "cast", "constant"), 6);
    cr_expect_eq(COUNT_PRODUCTS(integers, "conv2d", "primitive_subtract", "cast", "constant"), 4);
#define INT4_WEIGHTS "dequantize", "unpack_int4", "constant"
    cr_expect_eq(COUNT_PRODUCTS("onnx_quantized/matmul_4_bits_depth_41", "matmul", INT4_WEIGHTS),
                 5);
    cr_expect_eq(COUNT_PRODUCTS("onnx_quantized/half_block_weights", "matmul", INT4_WEIGHTS), 2);
    cr_expect_eq(
        COUNT_PRODUCTS("onnx_quantized/matmul_int8_accuracy", "quantized_matmul", INT4_WEIGHTS), 1);
}

/// One filter of linear_quantization has fractions, and must stay f32.
Test(quantization, integer_valued_paddle_weights_become_i8) {
#define CAST_WEIGHTS "dequantize", "cast", "constant"
    cr_expect_eq(COUNT_PRODUCTS("legacy/ops/linear_quantization", "conv2d", CAST_WEIGHTS), 1);
    cr_expect_eq(COUNT_PRODUCTS("legacy/ops/frozen_quantization", "conv2d", CAST_WEIGHTS), 1);
    cr_expect_eq(COUNT_PRODUCTS("paddle/ops/linear_quantization", "matmul", CAST_WEIGHTS), 1);
}

/// In the mode MIN_COMBINED no integer represents 0, so the minimum is added after dequantising.
Test(quantization, tensorflow_weights_stay_narrow) {
    const char *path = "tensorflow/quantized_constants";
    cr_expect_eq(COUNT_PRODUCTS(path, "matmul", "dequantize", "constant"), 4);
    cr_expect_eq(COUNT_PRODUCTS(path, "matmul", "add", "dequantize", "constant"), 2);
}

// ---- Errors

Test(quantization, int4_is_rejected_outside_supported_ops) {
    EXPECT_FAILURE(!load_fixture("refused/int4_input.onnx"), "the input \"packed\" is \"int4\"");
    EXPECT_FAILURE(!load_fixture("refused/int4_output.onnx"), "the output \"y\" is int4");
    EXPECT_FAILURE(!load_fixture("refused/int4_arithmetic.onnx"), "\"Add\"", "operand 0 is int4");
}

Test(quantization, unsupported_block_settings_are_named) {
    EXPECT_FAILURE(!load_fixture("refused/unusual_blocks.onnx"), "bits is 3", "g_idx",
                   "weight_prepacked is 1", "block_size is 0", "quant_type is 2");
}

Test(quantization, unsupported_paddle_settings_are_named) {
    const char *directory = get_source_path("tests/frontend/paddle/ops/linear_quantization");
    struct file_contents graph = read_file(test_format("%s/inference.json", directory)),
                         weights = read_file(test_format("%s/inference.pdiparams", directory));
    graph = PATCH_CONTENTS(graph, "\"D\":127}", "\"D\":448}");
    EXPECT_FAILURE(!kiln_load_from_memory(graph.data, graph.size, weights.data, weights.size),
                   "quantize_linear", "qmax is 448");
}

Test(quantization, unsupported_tensorflow_settings_are_named) {
    const char *path = get_source_path("tests/frontend/tensorflow/quantize_v2/graph.pb");
    EXPECT_FAILURE(!load_contents(PATCH_CONTENTS(read_file(path), "MIN_FIRST", "MAX_FIRST")),
                   "QuantizeV2", "attribute mode", "MAX_FIRST");
}
