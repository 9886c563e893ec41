// kiln-generate, on the tiny decoders of tests/conformance/formats/onnx_decoders.py.
#include "tests/support/models.h"

#include <string.h>

#define GENERATE(...) SPAWN(get_build_path("examples/generate/kiln-generate"), __VA_ARGS__)
#define PROMPT "3", "14", "15", "9"

static const char *get_decoder_path(const char *name) {
    return get_source_path(test_format("tests/examples/decoders/%s", name));
}

static void check_decoder(const char *directory) {
    struct process_result result = GENERATE("--count", "12", directory, PROMPT);
    cr_expect_eq(result.status, 0, "%s", result.errors);
    cr_expect_str_eq(result.output, read_file(test_format("%s/expected.txt", directory)).data);
}

Test(generate, tokens_match_onnx_runtime) {
    for_each_match("tests/examples/decoders/*", check_decoder);
}

Test(generate, the_stop_token_is_the_last) {
    char *first_line = read_file(get_decoder_path("genai/expected.txt")).data;
    *strchr(first_line, '\n') = '\0';
    struct process_result result =
        GENERATE("--stop", first_line, get_decoder_path("genai"), PROMPT);
    cr_expect_eq(result.status, 0, "%s", result.errors);
    cr_expect_str_eq(result.output, test_format("%s\n", first_line));
}

static void expect_error(struct process_result result, int status, const char *message) {
    cr_expect_eq(result.status, status);
    cr_expect(strstr(result.errors, message), "%s", result.errors);
}

Test(generate, failures_report_their_cause) {
    const char *decoder = get_decoder_path("genai");
    expect_error(GENERATE(decoder), 2, "usage");
    expect_error(GENERATE(decoder, "three"), 2, "ID is \"three\"");
    expect_error(GENERATE("--count", "0", decoder, "3"), 2, "--count is \"0\"");
    expect_error(GENERATE(decoder, "32"), 1, "out of range");
    expect_error(GENERATE("--count", "14", decoder, PROMPT), 1, "row count of cos_cache");
    expect_error(GENERATE(get_source_path("examples/digits"), "3"), 1, "no output \"logits\"");
}
