// Names from a model are escaped wherever the command writes them.
#include "tests/support/system.h"

#include <cjson/cJSON.h>

// A CSI sequence, its C1 form, invalid UTF-8, a right-to-left override, and string and line
// terminators.
#define NAME "../\x1b[2J\xc2\x9b\xff\xe2\x80\xae\"];\\\n.byte 0 %s caf\xc3\xa9"
#define ESCAPED_NAME "../\\u001b[2J\\u009b\\ufffd\\u202e"

static const char *save_model_with_unsafe_names(void) {
    const char *path = test_format("%s/model.json", create_test_directory());
    kiln_program *p = create_test_program();
    kiln_set_name(p, NAME);
    kiln_var x = kiln_input(p, NAME, KILN_F32, KILN_SHAPE(kiln_symbol(p, NAME), 2));
    kiln_output(p, NAME,
                kiln_add(p, x, kiln_parameter(p, NAME, KILN_F32, KILN_SCALAR, &(float){1})));
    cr_assert_eq(kiln_save(p, path), KILN_OK, "%s", kiln_last_error());
    return path;
}

static const char *check_escaped_output(struct process_result result, int status) {
    const char *text = test_format("%s%s", result.output, result.errors);
    cr_expect_eq(result.status, status, "%s", text);
    cr_expect(!strpbrk(text, "\x1b\x9b\xff\xae") && !strstr(text, "\n.byte"), "%s", text);
    return text;
}

#define KILN(status, ...) check_escaped_output(SPAWN(get_build_path("kiln"), __VA_ARGS__), status)

Test(names, are_escaped_for_a_terminal) {
    const char *model = save_model_with_unsafe_names();
    cr_expect(strstr(KILN(0, "check", model), ESCAPED_NAME) &&
              strstr(KILN(0, "check", model), "caf\xc3\xa9"));
    cr_expect(strstr(KILN(0, "explain", model), ESCAPED_NAME));
    cr_expect(strstr(KILN(1, "bench", model), ESCAPED_NAME));
    cr_expect(strstr(KILN(1, "bench", model, "--shape", "3,3"), ESCAPED_NAME));
    cr_expect(strstr(KILN(1, "run", model, "--output-dir", create_test_directory()), ESCAPED_NAME));
    const char *stages[] = {"program", "fold", "fusion", "loops"};
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++)
        KILN(0, "explain", model, "--dump", stages[i]);
}

Test(names, never_reach_the_compiler) {
    const char *cache = use_new_cache(), *entry = NULL, *model = save_model_with_unsafe_names();
    cr_expect_null(strstr(KILN(0, "explain", model, "--dump", "asm"), "caf"));
    KILN(0, "bench", model, "--shape", "3,2", "--seconds", "0", "--profile");
    cr_assert_eq(count_directory_entries(cache, &entry), 1);
    cr_expect_null(memmem(read_file(entry).data, read_file(entry).size, "caf", 3));
}

Test(names, round_trip_through_json_as_valid_utf8) {
    cJSON *report = cJSON_Parse(KILN(0, "check", save_model_with_unsafe_names(), "--json"));
    cJSON *input = cJSON_GetArrayItem(cJSON_GetObjectItem(report, "inputs"), 0);
    cr_expect_str_eq(cJSON_GetStringValue(cJSON_GetObjectItem(input, "name")),
                     replace_first(NAME, "\xff", "\xef\xbf\xbd"));
    cJSON_Delete(report);
}

Test(names, cannot_terminate_a_dot_string) {
    const char *text = KILN(0, "explain", save_model_with_unsafe_names(), "--dot");
    bool in_string = false;
    for (const char *c = text; *c; c++) {
        in_string ^= *c == '"';
        cr_assert(in_string ? *c != '\n' : *c != '%', "%s", text);
        c += in_string && *c == '\\';
    }
    cr_expect(strstr(text, "caf"));
}

Test(names, only_well_formed_utf8_is_left_unescaped) {
    const char *cases[][2] = {{"\xf0\x9f\x94\xa5 \xe7\xaa\x91", "\xf0\x9f\x94\xa5 \xe7\xaa\x91"},
                              {"\xc0\x9b", "\\ufffd\\ufffd"},
                              {"\xed\xa0\x80", "\\ufffd\\ufffd\\ufffd"},
                              {"\xf4\x90\x80\x80", "\\ufffd\\ufffd\\ufffd\\ufffd"},
                              {"\xe7\xaa", "\\ufffd\\ufffd"},
                              {"\x7f\t", "\\u007f\\u0009"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char *escaped = kiln_printable(cases[i][0]);
        cr_expect_str_eq(escaped, cases[i][1]);
        kiln_free(escaped);
    }
}
