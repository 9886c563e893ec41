// Models that exceed a limit or are malformed are rejected in bounded memory and time.
#include "tests/support/system.h"

#include <string.h>

#define SAVED(inputs, instructions)                                                                \
    "{\"kiln_program\": 1, \"inputs\": [" inputs "], \"instructions\": [" instructions             \
    "], \"outputs\": [{\"name\": \"y\"}]}"
#define X(shape) "{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": " shape "}"
#define RELU(operand, result)                                                                      \
    "{\"op\": \"relu\", \"operands\": [\"" operand "\"], \"results\": [\"" result "\"]}"

#ifdef __SANITIZE_ADDRESS__ // Which reserves terabytes of addresses.
#define RESOURCE_LIMITS "ulimit -t 20"
#else
#define RESOURCE_LIMITS "ulimit -t 5; ulimit -v 262144"
#endif

static void expect_file_rejected(const char *path, const char *shape, const char *expected_error) {
    const char *script = RESOURCE_LIMITS "; exec \"$0\" explain \"$@\"";
    struct process_result result =
        SPAWN("sh", "-c", script, get_build_path("kiln"), path, shape ? "--shape" : NULL, shape);
    cr_expect(result.status == 1 && strstr(result.errors, expected_error),
              "expected \"%s\", but status %d: %s", expected_error, result.status, result.errors);
}

static void expect_text_rejected(const char *text, const char *shape, const char *expected_error) {
    expect_file_rejected(write_file_in(create_test_directory(), "model", make_text_contents(text)),
                         shape, expected_error);
}

static char *repeat_string(const char *string, int count) {
    char *text = test_allocate(count * strlen(string) + 1), *end = text;
    while (count--)
        end = stpcpy(end, string);
    return text;
}

Test(limits, rank_and_bytes) {
    expect_text_rejected(SAVED(X("[1, 1, 1, 1, 1, 1, 1, 1, 1]"), RELU("x", "y")), NULL, "rank 9");
    expect_text_rejected(SAVED(X("[1048576, 262145]"), RELU("x", "y")), NULL,
                         "past the limit of 1099511627776");
    expect_text_rejected(SAVED(X("[\"n\", 4]"), RELU("x", "y")), "99999999999,4", "past the limit");
    expect_text_rejected(
        SAVED("", "{\"op\": \"fill_constant\", \"results\": [\"y\"], \"attributes\": "
                  "{\"dtype\": \"f32\", \"shape\": [9999999, 9999999], \"value\": 1}}"),
        NULL, "past the limit");
}

Test(limits, sizes_that_overflow) {
    expect_text_rejected(SAVED(X("[4294967296, 4294967296]"), RELU("x", "y")), NULL, "overflow");
    expect_text_rejected(SAVED(X("[\"n\", \"m\"]"), RELU("x", "y")), "4294967296,4294967296",
                         "64 bits");
}

Test(limits, cycles_and_dangling_names) {
    expect_text_rejected(SAVED(X("[1]"), RELU("z", "y") "," RELU("y", "z")), NULL, "\"z\"");
    expect_text_rejected(SAVED(X("[1]"), RELU("y", "y")), NULL, "\"y\"");
    expect_text_rejected(SAVED(X("[1]"), RELU("x", "z")), NULL, "\"y\"");
}

Test(limits, cycles_and_dangling_ids_in_each_format) {
    const char *paddle =
        read_file(get_source_path("tests/frontend/paddle/ops/activations/inference.json")).data;
    expect_text_rejected(replace_first(paddle, "\"I\":[{\"%\":1}", "\"I\":[{\"%\":30}"), NULL,
                         "nothing before it defines");
    expect_file_rejected(get_source_path("tests/frontend/refused/cycle.onnx"), NULL,
                         "depends on its own result");
    expect_file_rejected(get_source_path("tests/frontend/refused/dangling.onnx"), NULL,
                         "nothing defines");
    // GraphDefs of one node: its name, its op and its input.
    expect_text_rejected("\n\x0b\n\x01y\x12\x03"
                         "Abs\x1a\x01y",
                         NULL, "own result");
    expect_text_rejected("\n\x0b\n\x01y\x12\x03"
                         "Abs\x1a\x01z",
                         NULL, "\"z\"");
}

Test(limits, functions_that_grow_exponentially_when_inlined) {
    expect_file_rejected(get_source_path("tests/frontend/refused/doubling_calls.onnx"), NULL,
                         "more than 1048576 ops");
    expect_file_rejected(get_source_path("tests/frontend/refused/wide_calls.onnx"), NULL,
                         "more than 256 MB");
}

Test(limits, nesting) {
    expect_text_rejected(test_format("{\"a\": %s", repeat_string("[", 1000000)), NULL,
                         "limit of 1000 deep");
    const char *branch = "{\"op\": \"if\", \"operands\": [\"c\"], \"results\": []},";
    expect_text_rejected(
        replace_first(
            SAVED("{\"name\": \"c\", \"dtype\": \"bool\", \"shape\": []}", "IFS" RELU("c", "y")),
            "IFS", repeat_string(branch, 10000)),
        NULL, "64");
}

#ifndef __SANITIZE_ADDRESS__
Test(limits, a_file_that_exceeds_memory_is_not_reported_as_invalid) {
    expect_text_rejected(test_format("{\"a\": [%s0]}", repeat_string("0,", 4000000)), NULL,
                         "out of memory");
}
#endif

Test(limits, instructions) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SCALAR);
    for (int i = 0; i < KILN_MAX_INSTRUCTIONS; i++)
        kiln_primitive_negative(p, x);
    cr_assert_eq(kiln_program_status(p), KILN_OK);
    kiln_primitive_negative(p, x);
    EXPECT_FAILURE(kiln_program_status(p) == KILN_UNSUPPORTED, "limit of 1048576 instructions");
}
