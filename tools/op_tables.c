// Prints the op table and the converters' tables as JSON, for tools/generate and tests.
#include "frontend/importers/onnx/convert.h"
#include "frontend/importers/paddle/convert.h"
#include "frontend/importers/paddle/graph.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/result_names.h"
#include "ops/op.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <string.h>

static cJSON *encode_default(const kiln_attribute *value) {
    switch (value->type) {
    case KILN_ATTRIBUTE_BOOL: return cJSON_CreateBool(value->as.boolean);
    case KILN_ATTRIBUTE_INT: return cJSON_CreateNumber((double)value->as.integer);
    case KILN_ATTRIBUTE_REAL: return cJSON_CreateString(format_double(value->as.real));
    case KILN_ATTRIBUTE_STRING: return cJSON_CreateString(value->as.string);
    case KILN_ATTRIBUTE_DTYPE: return cJSON_CreateString(kiln_dtype_name(value->as.dtype));
    default: return cJSON_CreateNull(); // An empty list, or no tensor.
    }
}

static cJSON *encode_attribute(const struct attribute_spec *spec) {
    static const char *const types[] = {"bool", "int", "real", "string", "dtype", "ints", "tensor"};
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", spec->default_value.name);
    cJSON_AddStringToObject(json, "type", types[spec->default_value.type]);
    cJSON_AddBoolToObject(json, "required", spec->required);
    cJSON_AddStringToObject(json, "choices", spec->choices ? spec->choices : "");
    cJSON_AddItemToObject(json, "default",
                          spec->required ? cJSON_CreateNull()
                                         : encode_default(&spec->default_value));
    return json;
}

static cJSON *encode_op(const struct op *op) {
    cJSON *json = cJSON_CreateObject(), *attributes = cJSON_AddArrayToObject(json, "attributes");
    cJSON_AddStringToObject(json, "name", op->name);
    cJSON_AddNumberToObject(json, "arity", op->arity);
    cJSON_AddNumberToObject(json, "optional", op->optional_operand_count);
    cJSON_AddStringToObject(
        json, "types", !op->types || op->types == ANY_TYPE ? "any" : format_dtype_set(op->types));
    cJSON_AddStringToObject(json, "operand_constraints",
                            op->operand_constraints ? op->operand_constraints : "");
    cJSON_AddStringToObject(json, "doc", op->doc ? op->doc : "");
    cJSON_AddStringToObject(json, "operands", op->operand_names ? op->operand_names : "");
    for (int i = 0; i < op_count_attributes(op); i++)
        cJSON_AddItemToArray(attributes, encode_attribute(&op->attributes[i]));
    return json;
}

static void add_converters(cJSON *formats, const char *name,
                           const struct converter_family *families) {
    cJSON *json = cJSON_AddObjectToObject(formats, name);
    for (const struct converter_family *family = families; family->name; family++) {
        cJSON *types = cJSON_AddArrayToObject(json, family->name);
        for (const struct converter *converter = family->converters; converter->type; converter++)
            cJSON_AddItemToArray(types, cJSON_CreateString(converter->type));
    }
}

/// Lists each legacy op under the family of the converter that it is translated to.
static void add_legacy_ops(cJSON *formats) {
    cJSON *json = cJSON_AddObjectToObject(formats, "Paddle 1 and 2");
    for (const struct converter_family *family = paddle_converter_families; family->name;
         family++) {
        cJSON *types = cJSON_AddArrayToObject(json, family->name);
        for (const struct converter *converter = family->converters; converter->type; converter++)
            for (int i = 0; paddle_get_legacy_op_types(i).type; i++)
                if (strcmp(paddle_get_legacy_op_types(i).type, converter->type) == 0)
                    cJSON_AddItemToArray(
                        types, cJSON_CreateString(paddle_get_legacy_op_types(i).source_type));
    }
}

static void add_tensorflow_result_names(cJSON *root) {
    cJSON_AddStringToObject(root, "tensorflow_single_result_names", tensorflow_single_result_names);
    cJSON *json = cJSON_AddObjectToObject(root, "tensorflow_multi_result_ops");
    for (const struct named_results *entry = tensorflow_multi_result_ops; entry->types; entry++)
        cJSON_AddStringToObject(json, entry->types, entry->names);
}

int main(void) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        fprintf(stderr, "%s\n", kiln_last_error());
        return 1;
    }
    cJSON *root = cJSON_CreateObject(), *ops = cJSON_AddArrayToObject(root, "ops");
    for (int index = 0; op_get_by_index(index); index++)
        cJSON_AddItemToArray(ops, encode_op(op_get_by_index(index)));
    cJSON *formats = cJSON_AddObjectToObject(root, "converters");
    add_converters(formats, "Paddle", paddle_converter_families);
    add_legacy_ops(formats);
    add_converters(formats, "ONNX", onnx_converter_families);
    add_converters(formats, "TensorFlow", tensorflow_converter_families);
    add_tensorflow_result_names(root);
    char *text = cJSON_Print(root);
    puts(text);
    cJSON_free(text);
    cJSON_Delete(root);
    return error_scope_leave(&scope);
}
