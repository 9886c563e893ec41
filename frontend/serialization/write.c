// Writing a program as JSON, with a line for each instruction.
#include "base/integer.h"
#include "frontend/serialization/format.h"

#include "base/cancellation.h"
#include "frontend/program/program.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_INLINE_ELEMENTS = 256 }; // Larger constants go in the weights file.
enum { MAX_EXPRESSION_LENGTH = 1 << 16 };

struct external_tensor {
    size_t offset; ///< In the weights file.
    struct blob_range data;
};

struct writer {
    struct text text;
    size_t alignment;
    LIST(struct external_tensor) external_tensors; ///< In the order of the weights file.
    size_t weight_bytes;
};

/// JSON's numbers are doubles, and finite. Anything else is written as a string.
static const char *format_json_integer(int64_t value) {
    bool is_exact = value > -SAVED_EXACT_LIMIT && value < SAVED_EXACT_LIMIT;
    return scratch_format(is_exact ? "%" PRId64 : "\"%" PRId64 "\"", value);
}

static const char *format_json_float(double value, kiln_dtype dtype) {
    const char *text = scalar_format((scalar){.floating = value}, dtype);
    return isfinite(value) ? text : quote_name(text);
}

static void write_dim(struct text *text, dim value) {
    static const char *const operators[] = {[DIM_DIV] = "//",
                                            [DIM_MOD] = "%",
                                            [DIM_MIN] = "min",
                                            [DIM_MAX] = "max",
                                            [DIM_PRODUCT] = "*"};
    if (dim_is_constant(value) || dim_has_kind(value, DIM_SYMBOL)) {
        text_append(text, "%s",
                    dim_is_constant(value) ? format_json_integer(value)
                                           : quote_name_losslessly(dim_get_node(value)->name));
        return;
    }
    const struct dim_node *node = dim_get_node(value);
    if (node->tree_size > MAX_EXPRESSION_LENGTH)
        fail(KILN_UNSUPPORTED,
             "cannot save a size expression of %d operations, above the limit of %d",
             node->tree_size, MAX_EXPRESSION_LENGTH);
    if (node->kind != DIM_SUM) {
        text_append(text, "[\"%s\", ", operators[node->kind]);
        write_dim(text, node->a);
        text_append(text, ", ");
        write_dim(text, node->b);
    } else {
        text_append(text, "[\"+\", %s", format_json_integer(node->immediate));
    }
    for (int i = 0; i < node->term_count; i++) {
        bool is_scaled = node->terms[i].coefficient != 1;
        text_append(text, is_scaled ? ", [\"*\", %s, " : ", ",
                    format_json_integer(node->terms[i].coefficient));
        write_dim(text, node->terms[i].monomial);
        text_append(text, "%s", is_scaled ? "]" : "");
    }
    text_append(text, "]");
}

static void write_dims(struct text *text, const dim *values, int count) {
    text_append(text, "[");
    for (int i = 0; i < count; i++) {
        text_append(text, "%s", i ? ", " : "");
        write_dim(text, values[i]);
    }
    text_append(text, "]");
}

static void write_type(struct text *text, kiln_dtype dtype, kiln_dims shape) {
    text_append(text, "\"dtype\": \"%s\", \"shape\": ", kiln_dtype_name(dtype));
    write_dims(text, shape.at, shape.count);
}

/// `blob`, unless NULL, is the data of `tensor`.
static void write_tensor(struct writer *w, const kiln_tensor *tensor, struct blob *blob) {
    size_t bytes = kiln_tensor_bytes(tensor), count = bytes / kiln_dtype_size(tensor->dtype);
    text_append(&w->text, "{");
    write_type(&w->text, tensor->dtype, tensor->shape);
    if (count > MAX_INLINE_ELEMENTS) {
        w->weight_bytes = round_up((int64_t)w->weight_bytes, (int64_t)w->alignment);
        blob = blob ? blob : blob_borrow(get_scratch_arena(), (struct bytes){tensor->data, bytes});
        text_append(&w->text, ", \"offset\": %zu}", w->weight_bytes);
        PUSH(get_scratch_arena(), w->external_tensors,
             (struct external_tensor){w->weight_bytes, blob_get_range(blob)});
        w->weight_bytes += bytes;
        return;
    }
    text_append(&w->text, ", \"data\": [");
    for (size_t i = 0; i < count; i++) {
        scalar value = scalar_load(tensor->dtype, tensor->data, (int64_t)i);
        text_append(&w->text, "%s%s", i ? ", " : "",
                    dtype_is_floating(tensor->dtype)
                        ? format_json_float(value.floating, tensor->dtype)
                        : format_json_integer(value.integer));
    }
    text_append(&w->text, "]}");
}

static void write_attribute(struct writer *w, const kiln_attribute *attribute, struct blob *blob) {
    struct text *text = &w->text;
    switch (attribute->type) {
    case KILN_ATTRIBUTE_BOOL:
        text_append(text, "%s", attribute->as.boolean ? "true" : "false");
        break;
    case KILN_ATTRIBUTE_INT: write_dim(text, attribute->as.integer); break;
    case KILN_ATTRIBUTE_REAL:
        text_append(text, "%s", format_json_float(attribute->as.real, KILN_F64));
        break;
    case KILN_ATTRIBUTE_STRING:
        text_append(text, "%s", quote_name_losslessly(attribute->as.string));
        break;
    case KILN_ATTRIBUTE_DTYPE:
        text_append(text, "\"%s\"", kiln_dtype_name(attribute->as.dtype));
        break;
    case KILN_ATTRIBUTE_INTS:
        write_dims(text, attribute->as.ints.at, attribute->as.ints.count);
        break;
    case KILN_ATTRIBUTE_TENSOR: write_tensor(w, attribute->as.tensor, blob); break;
    }
}

static void write_values(struct text *text, const char *key, const kiln_var *values, int count) {
    for (int i = 0; i < count; i++)
        text_append(text, "%s\"v%u\"%s", i ? ", " : scratch_format(", \"%s\": [", key),
                    values[i].id, i == count - 1 ? "]" : "");
}

static void write_instruction(struct writer *w, const kiln_instruction *instruction) {
    struct text *text = &w->text;
    text_append(text, "{\"op\": \"%s\"", instruction->op);
    write_values(text, "operands", instruction->operands, instruction->operand_count);
    write_values(text, "results", instruction->results, instruction->result_count);
    if (instruction->name)
        text_append(text, ", \"name\": %s", quote_name_losslessly(instruction->name));
    int written_count = 0;
    for (int i = 0; i < instruction->attribute_count; i++) {
        if (attribute_is_default(instruction, i))
            continue;
        text_append(text, ", %s\"%s\": ", written_count++ ? "" : "\"attributes\": {",
                    instruction->attributes[i].name);
        write_attribute(w, &instruction->attributes[i], instruction_get_blob(instruction));
    }
    text_append(text, "%s", written_count ? "}}" : "}");
}

static void write_lists(struct writer *w, const kiln_program *program) {
    struct text *text = &w->text;
    text_append(text, "{\n  \"" SAVED_VERSION_KEY "\": %d,\n  \"inputs\": [", SAVED_VERSION);
    FOR_EACH (input, program->inputs) {
        text_append(text, "%s\n    {\"name\": %s, \"value\": \"v%u\", ",
                    input == program->inputs.items ? "" : ",", quote_name_losslessly(input->name),
                    input->value.id);
        write_type(text, kiln_var_dtype(program, input->value),
                   kiln_var_shape(program, input->value));
        text_append(text, "}");
    }
    text_append(text, "\n  ],\n  \"instructions\": [");
    for (int i = 0; i < program->instructions.count; i++) {
        fail_if_interrupted();
        text_append(text, "%s\n    ", i ? "," : "");
        write_instruction(w, program->instructions.items[i]);
    }
    text_append(text, "\n  ],\n  \"outputs\": [");
    FOR_EACH (output, program->outputs)
        text_append(text, "%s\n    {\"name\": %s, \"value\": \"v%u\"}",
                    output == program->outputs.items ? "" : ",",
                    quote_name_losslessly(output->name), output->value.id);
    text_append(text, "\n  ]");
}

static void write_metadata(struct text *text, const kiln_program *program) {
    for (int i = 0; i < program->metadata.count; i++) {
        const kiln_metadata_entry *entry = program->metadata.items[i];
        text_append(text, "%s\n    %s: %s", i ? "," : ",\n  \"metadata\": {",
                    quote_name_losslessly(entry->key), quote_name_losslessly(entry->value));
    }
    text_append(text, "%s", program->metadata.count ? "\n  }" : "");
}

const char *saved_compute_checksum(struct blob_range weights) {
    return scratch_format("%0*" PRIx64, SAVED_CHECKSUM_DIGITS, blob_compute_checksum(weights));
}

static struct bytes join_weights(const struct writer *w) {
    char *data = arena_allocate_data(get_scratch_arena(), w->weight_bytes);
    size_t end = 0;
    FOR_EACH (tensor, w->external_tensors) {
        fail_if_interrupted();
        memset(data + end, 0, tensor->offset - end);
        blob_read(tensor->data, data + tensor->offset);
        end = tensor->offset + tensor->data.size;
    }
    return (struct bytes){data, w->weight_bytes};
}

struct saved_program saved_encode(const kiln_program *program, size_t alignment) {
    program_require_valid(program);
    struct writer w = {text_create(get_scratch_arena()), alignment};
    write_lists(&w, program);
    write_metadata(&w.text, program);
    struct bytes weights = join_weights(&w);
    const char *checksum =
        weights.size
            ? saved_compute_checksum(blob_get_range(blob_borrow(get_scratch_arena(), weights)))
            : NULL;
    if (checksum)
        text_append(&w.text, ",\n  \"" SAVED_CHECKSUM_KEY "\": \"%s\"", checksum);
    text_append(&w.text, "\n}\n");
    return (struct saved_program){{w.text.chars, w.text.length}, weights, checksum};
}
