// The builder's state and its errors.
#include "tests/support/run.h"

#include <string.h>

static kiln_var add_matrix_input(kiln_program *p, int row_count, int column_count) {
    return add_input_like(p, (kiln_tensor){KILN_F32, KILN_SHAPE(row_count, column_count)});
}

Test(program, the_first_error_is_kept_and_names_the_instruction) {
    kiln_program *p = create_test_program();
    kiln_var a = add_matrix_input(p, 2, 3), b = add_matrix_input(p, 4, 5);
    kiln_set_name(p, "layer 1");
    kiln_var bad = kiln_matmul(p, a, b, false, false, 1);
    kiln_output(p, "y", kiln_softmax(p, kiln_relu(p, bad), 9));
    EXPECT_FAILURE(kiln_program_validate(p) == KILN_INVALID, "matmul \"layer 1\"",
                   "f32[2, 3], f32[4, 5]", "3 against 4");
    EXPECT_FAILURE(!kiln_compile(p, NULL), "matmul \"layer 1\"");
    cr_expect_eq(kiln_program_size(p), 0);
}

Test(program, mixed_types_are_an_error_that_names_cast) {
    kiln_program *p = create_test_program();
    kiln_var a = add_matrix_input(p, 2, 3);
    kiln_add(p, a, kiln_input(p, "n", KILN_I32, KILN_SHAPE(3)));
    EXPECT_FAILURE(kiln_program_validate(p), "add #0", "i32[3]", "cast");
}

Test(program, values_and_sizes_of_another_program_are_rejected) {
    kiln_program *p = create_test_program(), *q = create_test_program(),
                 *other = create_test_program();
    add_matrix_input(p, 2, 2);
    kiln_relu(p, add_matrix_input(other, 2, 2));
    EXPECT_FAILURE(kiln_program_validate(p), "not a value of this program");
    kiln_input(q, "x", KILN_F32, KILN_SHAPE(kiln_symbol(other, "n")));
    EXPECT_FAILURE(kiln_program_validate(q), "input \"x\"", "dynamic size of this program");
}

Test(program, shapes_can_be_read_while_building) {
    kiln_program *p = create_test_program();
    kiln_dim n = kiln_symbol(p, "n");
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(n, 6, 4));
    kiln_dims shape =
        kiln_var_shape(p, kiln_reshape(p, kiln_concat(p, VARS(x, x), 0), KILN_SHAPE(-1, 8)));
    cr_expect_eq(shape.count, 2);
    cr_expect_eq(shape.at[0], kiln_dim_multiply(p, n, 6));
    cr_expect(!kiln_dim_is_constant(shape.at[0]) && shape.at[1] == 8);
}

Test(program, prints_in_a_stable_form) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x\n", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n"), 2));
    kiln_var sum = kiln_add(p, x, add_tensor_constant(p, F32(KILN_SHAPE(2), 0.5, -1)));
    kiln_output(p, "y", kiln_reduce_max(p, sum, KILN_DIMS(1), false));
    char *text = kiln_program_print(p);
    cr_expect_str_eq(text, "%1: f32[n, 2] = input \"x\\u000a\"\n"
                           "%2: f32[2] = constant(value=[0.5, -1])\n"
                           "%3: f32[n, 2] = add(%1, %2)\n"
                           "%4: f32[n] = reduce_max(%3, axes=[1])\n"
                           "output \"y\" = %4\n");
    kiln_free(text);
}

Test(program, an_empty_program_is_not_valid_and_needs_outputs_to_compile) {
    kiln_program *p = create_test_program();
    EXPECT_FAILURE(kiln_program_validate(p), "no instructions");
    kiln_relu(p, add_matrix_input(p, 1, 1));
    cr_expect_eq(kiln_program_validate(p), KILN_OK);
    EXPECT_FAILURE(!kiln_compile(p, NULL), "no outputs");
}

static void expect_printed(const kiln_program *p, const char *expected) {
    char *text = kiln_program_print(p);
    cr_expect_str_eq(text, expected);
    kiln_free(text);
}

Test(program, inputs_are_set_and_read_back_as_lists) {
    kiln_program *p = create_test_program();
    kiln_placeholder declared[] = {{"a", KILN_I32, KILN_SHAPE(kiln_symbol(p, "n"), 2)},
                                   {"b", KILN_BOOL, KILN_SCALAR}},
                     read_back[3];
    add_matrix_input(p, 1, 1);
    kiln_set_inputs(p, declared, 2);
    cr_assert(kiln_input_count(p) == 3 && kiln_program_size(p) == 0);
    kiln_get_inputs(p, read_back);
    for (int i = 0; i < 2; i++) {
        cr_expect_str_eq(read_back[i + 1].name, declared[i].name);
        cr_expect(read_back[i + 1].dtype == declared[i].dtype &&
                  read_back[i + 1].value.id == declared[i].value.id &&
                  read_back[i + 1].shape.count == declared[i].shape.count);
    }
    cr_expect_eq(read_back[1].shape.at[0], kiln_symbol(p, "n"));
    kiln_set_inputs(p, declared, 1);
    EXPECT_FAILURE(kiln_program_validate(p), "input \"a\"", "already in use");
    cr_expect_eq(declared[0].value.id, 0);
}

Test(program, an_instruction_appended_by_name_is_copied_and_given_its_defaults) {
    kiln_program *p = create_test_program();
    kiln_var x = add_matrix_input(p, 3, 5);
    char name[] = "best";
    kiln_attribute attributes[] = {{"largest", KILN_ATTRIBUTE_BOOL, {.boolean = false}},
                                   {"k", KILN_ATTRIBUTE_INT, {.integer = 2}}};
    kiln_var values = kiln_append(p, &(kiln_instruction){"topk", &x, 1, attributes, 2, name});
    memset(attributes, 0, sizeof attributes);
    name[0] = 0;
    const kiln_instruction *stored = kiln_instruction_at(p, 0);
    for (int i = 0; i < 100; i++) // Later instructions do not move it.
        kiln_relu(p, x);
    cr_assert_eq(kiln_program_size(p), 101);
    cr_expect(!kiln_instruction_at(p, -1) && !kiln_instruction_at(p, 101));
    cr_expect(strcmp(stored->op, "topk") == 0 && strcmp(stored->name, "best") == 0);
    cr_assert(stored->operand_count == 1 && stored->result_count == 2 &&
              stored->attribute_count == 3);
    cr_expect(stored->operands[0].id == x.id && stored->results[0].id == values.id);
    cr_expect(strcmp(stored->attributes[0].name, "k") == 0 &&
              stored->attributes[0].as.integer == 2);
    cr_expect(strcmp(stored->attributes[1].name, "axis") == 0 &&
              stored->attributes[1].as.integer == -1);
    cr_expect_eq(kiln_var_dtype(p, kiln_result(p, values, 1)), KILN_I64);
    cr_expect(!kiln_result(p, values, 2).id && !kiln_result(p, x, 0).id);
}

static kiln_status append_with_matrix_operand(const char *op, const kiln_attribute *attributes,
                                              int count) {
    kiln_program *p = create_test_program();
    kiln_append(p, &(kiln_instruction){op, VARS(add_matrix_input(p, 2, 3)), attributes, count});
    return kiln_program_validate(p);
}

Test(program, an_invalid_instruction_is_rejected_with_its_cause) {
    kiln_attribute axis = {"axis", KILN_ATTRIBUTE_INT}, float_axis = {"axis", KILN_ATTRIBUTE_REAL},
                   mode = {"mode", KILN_ATTRIBUTE_STRING, {.string = "mirror"}};
    EXPECT_FAILURE(append_with_matrix_operand("knead", NULL, 0), "unknown op \"knead\"");
    EXPECT_FAILURE(append_with_matrix_operand(NULL, NULL, 0), "op is NULL");
    EXPECT_FAILURE(append_with_matrix_operand("add", NULL, 0), "add #0 of f32[2, 3]",
                   "expected 2 operands, but got 1");
    EXPECT_FAILURE(append_with_matrix_operand("relu", &axis, 1), "no attribute \"axis\"");
    EXPECT_FAILURE(append_with_matrix_operand("topk", &axis, 1), "required attribute k is missing");
    EXPECT_FAILURE(append_with_matrix_operand("softmax", &float_axis, 1),
                   "axis must be an integer, but is a float");
    EXPECT_FAILURE(append_with_matrix_operand("softmax", (kiln_attribute[]){axis, axis}, 2),
                   "given twice");
    EXPECT_FAILURE(append_with_matrix_operand("pad", &mode, 1), "\"mirror\"", "reflect");
}

Test(program, is_created_from_lists_written_by_hand) {
    kiln_var x = {.id = 70}, doubled = {.id = 8};
    kiln_placeholder input = {"x", KILN_F32, KILN_SHAPE(2), x};
    kiln_instruction list[] = {{"add", VARS(x, x), .results = &doubled, 1}, {"relu", &doubled, 1}};
    kiln_program *p = kiln_program_create_from(NULL, &input, 1, list, 2);
    kiln_output(p, "y", kiln_instruction_at(p, 1)->results[0]);
    expect_printed(p, "%1: f32[2] = input \"x\"\n"
                      "%2: f32[2] = add(%1, %1)\n"
                      "%3: f32[2] = relu(%2)\n"
                      "output \"y\" = %3\n");
    kiln_program_destroy(p);
}

static kiln_status validate_from_lists(const kiln_placeholder *inputs, int input_count,
                                       const kiln_instruction *instructions,
                                       int instruction_count) {
    kiln_program *p =
        kiln_program_create_from(NULL, inputs, input_count, instructions, instruction_count);
    kiln_status status = kiln_program_validate(p);
    kiln_program_destroy(p);
    return status;
}

Test(program, errors_in_lists_are_recorded_in_the_new_program) {
    kiln_var x = {.id = 1}, y = {.id = 2};
    kiln_placeholder input = {"x", KILN_F32, KILN_SHAPE(2), x};
    kiln_instruction list[] = {{"relu", &y, 1}, {"relu", &x, 1, .results = VARS(y, x)}};
    EXPECT_FAILURE(validate_from_lists(&input, 1, list, 2), "relu #0", "operand 0");
    EXPECT_FAILURE(validate_from_lists(&input, 1, list + 1, 1), "relu #0", "result_count is 2",
                   "only 1");
    EXPECT_FAILURE(validate_from_lists(NULL, 1, list, 2), "not a valid list");
    EXPECT_FAILURE(validate_from_lists(&input, 1, list, -1), "not a valid list");
    input.shape.at[0] = kiln_symbol(create_test_program(), "n");
    EXPECT_FAILURE(validate_from_lists(&input, 1, list, 2), "input \"x\"", "dynamic size");
}

/// Creates a program that returns the indices of x's largest elements, and those elements plus one.
static kiln_program *create_topk_program(void) {
    kiln_program *p = kiln_program_create();
    kiln_dim n = kiln_symbol(p, "n");
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(n, 2)), indices;
    kiln_var flat = kiln_reshape(p, x, KILN_SHAPE(kiln_dim_multiply(p, n, 2)));
    kiln_var top_values = kiln_topk(p, flat, kiln_dim_min(p, n, 3), 0, true, &indices);
    kiln_output(p, "positions", indices);
    kiln_output(p, "best", kiln_add(p, top_values, add_tensor_constant(p, F32(KILN_SCALAR, 1))));
    return p;
}

Test(program, is_created_from_changed_parts_of_another_which_it_outlives) {
    kiln_program *source = create_topk_program();
    kiln_placeholder input;
    kiln_instruction list[4];
    kiln_get_inputs(source, &input);
    for (int i = 0; i < 4; i++)
        list[i] = *kiln_instruction_at(source, i);
    list[3].op = "primitive_subtract";
    kiln_program *changed = kiln_program_create_from(source, &input, 1, list, 4);
    kiln_program *head = kiln_program_create_from(source, &input, 1, list, 2);
    kiln_var flat = list[0].results[0];
    kiln_placeholder intermediate_input = {"flat", KILN_F32, KILN_SHAPE(input.shape.at[0]), flat};
    kiln_program *tail = kiln_program_create_from(source, &intermediate_input, 1, list + 1, 3);
    kiln_program_destroy(source);

    kiln_tensor x = F32(KILN_SHAPE(3, 2), 5, 9, 1, 7, 0, 2);
    kiln_tensor expected[] = {TENSOR(KILN_I64, KILN_SHAPE(3), 1, 3, 0),
                              F32(KILN_SHAPE(3), 8, 6, 4)};
    cr_expect(kiln_output_count(changed) == 2 && kiln_output_count(head) == 1 &&
              kiln_output_count(tail) == 2);
    expect_outputs(changed, &x, expected, 0);
    expect_outputs(head, &x, expected, 0);
    expect_outputs(tail, &(kiln_tensor){KILN_F32, KILN_SHAPE(6), x.data}, expected, 0);
    kiln_program_destroy(changed);
    kiln_program_destroy(head);
    kiln_program_destroy(tail);
}

Test(program, small_values_are_evaluated_while_building) {
    kiln_program *p = create_test_program();
    kiln_var x = kiln_input(p, "x", KILN_F32, KILN_SHAPE(kiln_symbol(p, "n"), 10));
    kiln_var sizes = kiln_dims_tensor(p, KILN_I64, kiln_var_shape(p, x));
    kiln_var width = kiln_gather(p, sizes, kiln_primitive_const_scalar(p, KILN_I64, 1, NULL), 0);
    kiln_var scaled = kiln_scale(p, kiln_cast(p, width, KILN_F32), 0.75, 0, true);
    kiln_tensor constant;
    cr_assert(kiln_var_evaluate(p, scaled, &constant));
    cr_expect_null(tensor_find_difference(constant, F32(KILN_SCALAR, 7.5), 0));
    cr_expect_eq(kiln_dims_of(p, kiln_cast(p, scaled, KILN_I64)).at[0], 7);
    cr_expect_not(kiln_var_evaluate(p, sizes, &constant));
    cr_expect_not(kiln_var_evaluate(p, kiln_add(p, x, scaled), &constant));
    cr_expect_not(kiln_var_evaluate(p, kiln_parameter(p, "w", KILN_F32, KILN_SCALAR, constant.data),
                                    &constant));
}

Test(program, inspecting_a_failed_result_keeps_its_error) {
    kiln_program *p = create_test_program();
    kiln_var failed = kiln_add(p, add_matrix_input(p, 2, 3), add_matrix_input(p, 2, 4));
    const char *expected_error = test_format("%s", kiln_last_error());
    kiln_tensor tensor;
    cr_expect(!kiln_var_print(p, failed) && !kiln_var_evaluate(p, failed, &tensor) &&
              !kiln_dim_print(p, kiln_symbol(create_test_program(), "n")) &&
              !kiln_printable(kiln_output_at(p, 0).name) && !kiln_dump(p, NULL, "program"));
    cr_expect_str_eq(kiln_last_error(), expected_error);

    p = kiln_load("/no/such/model.json");
    expected_error = test_format("%s", kiln_last_error());
    cr_expect(!kiln_program_print(p) && !kiln_var_print(p, failed) && !kiln_dim_print(p, 1) &&
              !kiln_explain(kiln_context_create(kiln_compile(p, NULL))));
    cr_expect_str_eq(kiln_last_error(), expected_error);
    cr_expect_eq(kiln_last_status(), KILN_IO);
}

Test(program, an_included_dynamic_size_of_zero_copies_nothing) {
    kiln_program *source = create_test_program(), *p = create_test_program();
    kiln_dim m = kiln_symbol(source, "m"), n = kiln_symbol(source, "n");
    kiln_var x = kiln_input(source, "x", KILN_F32, KILN_SHAPE(m, n, 2));
    add_output(source, kiln_reshape(source, x, KILN_SHAPE(n, -1)));
    kiln_tensor empty = tensor_zeros(KILN_F32, KILN_SHAPE(3, 0, 2));
    kiln_var input = add_input_like(p, empty), output = KILN_NO_VAR;
    kiln_include(p, source, &input, &output);
    add_output(p, output);
    expect_outputs(p, &empty, TENSORS(tensor_zeros(KILN_F32, KILN_SHAPE(0, 6))), 0);
}
