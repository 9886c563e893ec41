// A program as text.
#include "frontend/program/program.h"
#include "ops/op.h"

#include <string.h>

const char *format_instruction_label(const kiln_instruction *instruction, int index) {
    const char *op = instruction->op;
    if (!*op || op[strspn(op, "abcdefghijklmnopqrstuvwxyz0123456789_")])
        op = quote_name(op);
    return instruction->name ? scratch_format("%s %s", op, quote_name(instruction->name))
                             : scratch_format("%s #%d", op, index);
}

static const char *format_tensor(const kiln_tensor *tensor) {
    enum { MAX_PRINTED_ELEMENTS = 8 };
    size_t count = kiln_tensor_bytes(tensor) / kiln_dtype_size(tensor->dtype);
    struct text text = text_create(get_scratch_arena());
    for (size_t i = 0; i < count && count <= MAX_PRINTED_ELEMENTS; i++)
        text_append(
            &text, "%s%s", i ? ", " : "",
            scalar_format(scalar_load(tensor->dtype, tensor->data, (int64_t)i), tensor->dtype));
    return scratch_format("[%s]", count <= MAX_PRINTED_ELEMENTS ? text.chars : "...");
}

static const char *format_attribute(const kiln_attribute *attribute) {
    switch (attribute->type) {
    case KILN_ATTRIBUTE_BOOL: return attribute->as.boolean ? "true" : "false";
    case KILN_ATTRIBUTE_INT: return dim_format(attribute->as.integer);
    case KILN_ATTRIBUTE_REAL: return format_double(attribute->as.real);
    case KILN_ATTRIBUTE_STRING: return quote_name(attribute->as.string);
    case KILN_ATTRIBUTE_DTYPE: return kiln_dtype_name(attribute->as.dtype);
    case KILN_ATTRIBUTE_INTS: return dims_format(attribute->as.ints.at, attribute->as.ints.count);
    default: return format_tensor(attribute->as.tensor);
    }
}

const char *program_format_value_type(const kiln_program *program, kiln_var value) {
    const struct node *node = program_find_value(program, value)->node;
    return tensor_type_format(node->dtype, &node->shape);
}

bool attribute_is_default(const kiln_instruction *instruction, int index) {
    const struct attribute_spec *spec = &op_find(instruction->op)->attributes[index];
    return !spec->required && strcmp(format_attribute(&instruction->attributes[index]),
                                     format_attribute(&spec->default_value)) == 0;
}

static void print_instruction(struct text *text, const kiln_program *program,
                              const kiln_instruction *instruction) {
    const char *separator = "";
    for (int i = 0; i < instruction->result_count; i++)
        text_append(text, "%s%%%u: %s", i ? ", " : "", instruction->results[i].id,
                    program_format_value_type(program, instruction->results[i]));
    text_append(text, "%s%s(", instruction->result_count ? " = " : "", instruction->op);
    for (int i = 0; i < instruction->operand_count; i++, separator = ", ")
        text_append(text, "%s%%%u", separator, instruction->operands[i].id);
    for (int i = 0; i < instruction->attribute_count; i++) {
        const kiln_attribute *attribute = &instruction->attributes[i];
        if (!attribute_is_default(instruction, i)) {
            text_append(text, "%s%s=%s", separator, attribute->name, format_attribute(attribute));
            separator = ", ";
        }
    }
    text_append(text, ")%s%s\n", instruction->name ? " " : "",
                instruction->name ? quote_name(instruction->name) : "");
}

void program_print(struct text *text, const kiln_program *program) {
    FOR_EACH (input, program->inputs)
        text_append(text, "%%%u: %s = input %s\n", input->value.id,
                    program_format_value_type(program, input->value), quote_name(input->name));
    FOR_EACH (instruction, program->instructions)
        print_instruction(text, program, *instruction);
    FOR_EACH (output, program->outputs)
        text_append(text, "output %s = %%%u\n", quote_name(output->name), output->value.id);
}

/// A failed call returns a NULL program or an invalid value, so its error is the one to keep.
static void rethrow_program_error(const kiln_program *program) {
    if (kiln_program_status(program) != KILN_OK)
        rethrow_error();
}

char *kiln_program_print(const kiln_program *program) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    if (!program)
        rethrow_program_error(program);
    struct text text = text_create(get_scratch_arena());
    program_print(&text, program);
    char *result = string_export(text.chars);
    error_scope_leave(&scope);
    return result;
}

char *kiln_var_print(const kiln_program *program, kiln_var value) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    if (!program_find_value(program, value)) {
        rethrow_program_error(program);
        fail(KILN_INVALID, "kiln_var_print: value %u is not a value of this program", value.id);
    }
    char *result = string_export(program_format_value_type(program, value));
    error_scope_leave(&scope);
    return result;
}

char *kiln_dim_print(const kiln_program *program, kiln_dim size) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return NULL;
    if (!program || !dim_pool_accepts(program->graph->dim_pool, size))
        rethrow_program_error(program);
    program_require_dim(program, size, "size");
    char *result = string_export(dim_format(size));
    error_scope_leave(&scope);
    return result;
}
