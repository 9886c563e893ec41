// Reading a saved program. These may be hand-written, so an unknown key is an error.
#include "base/cancellation.h"
#include "frontend/importers/common/wrong_formats.h"
#include "frontend/serialization/format.h"

#include "frontend/program/program.h"
#include "ops/op.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    struct import *import;
    kiln_program *program;
    const struct model_file *weights;
    struct arena *arena;
    struct table values; ///< By label.
};

static const char *describe_json(const cJSON *json) {
    if (cJSON_IsString(json))
        return scratch_format("the string %s", quote_name(json->valuestring));
    if (cJSON_IsNumber(json))
        return scratch_format("the number %s", format_double(json->valuedouble));
    return cJSON_IsBool(json)     ? "a bool"
           : cJSON_IsArray(json)  ? "a list"
           : cJSON_IsObject(json) ? "an object"
                                  : "null";
}

/// Fails unless `json` is an object with distinct keys, all in `keys`, which are separated by '|'.
static void require_object(const cJSON *json, const char *keys) {
    REQUIRE(cJSON_IsObject(json), "expected an object with keys among %s, but got %s", keys,
            describe_json(json));
    for (const cJSON *member = json->child; member; member = member->next) {
        REQUIRE(find_choice_index(keys, member->string) >= 0, "key %s is not one of %s",
                quote_name(member->string), keys);
        REQUIRE(json_find(json, member->string) == member, "key %s is given twice",
                quote_name(member->string));
    }
}

/// Returns the first item of the optional list `key` of `object`, or NULL.
static const cJSON *get_first_item(const cJSON *object, const char *key) {
    return json_find(object, key) ? json_get_array(json_find(object, key), key)->child : NULL;
}

// ---- Numbers and sizes

/// Stricter than strtoll, which would take a symbol such as " 5" for a number.
static bool parse_integer(const char *text, int64_t *value) {
    if (!text || text[strspn(text, "+-0123456789")])
        return false;
    char *end = NULL;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0;
}

static int64_t read_integer(const cJSON *json, const char *name) {
    int64_t value = 0;
    if (parse_integer(cJSON_GetStringValue(json), &value))
        return value;
    value = json_get_integer(json, name);
    REQUIRE(value > -SAVED_EXACT_LIMIT && value < SAVED_EXACT_LIMIT,
            "%s is %s, which is too large to be exact as a JSON number: write it as a string", name,
            format_double(json->valuedouble));
    return value;
}

static double read_float(const cJSON *json, const char *name) {
    double value = 0;
    if (cJSON_IsString(json) && parse_double(json->valuestring, &value))
        return value;
    value = json_get_double(json, name);
    REQUIRE(isfinite(value), "%s is too large for f64: an infinity is written \"inf\"", name);
    return value;
}

static dim read_dim(const struct reader *r, const cJSON *json, const char *name) {
    static dim (*const operations[])(dim, dim) = {dim_add, dim_sub, dim_mul, dim_div,
                                                  dim_mod, dim_min, dim_max};
    static const char operators[] = "+|-|*|//|%|min|max";
    dim value = 0;
    if (cJSON_IsString(json) && !parse_integer(json->valuestring, &value)) {
        value = kiln_symbol(r->program, json->valuestring);
        import_check_builder(r->import);
        return value;
    }
    if (!cJSON_IsArray(json)) {
        value = read_integer(json, name);
        REQUIRE(dim_is_constant(value),
                "%s holds %" PRId64 ", which is in the range reserved for dynamic sizes", name,
                value);
        return value;
    }
    int operation =
        cJSON_IsString(json->child) ? find_choice_index(operators, json->child->valuestring) : -1;
    REQUIRE(operation >= 0 && cJSON_GetArraySize(json) > 2,
            "an expression in %s is a list of length %d that starts with %s, but must be one of %s "
            "followed by two or more operands",
            name, cJSON_GetArraySize(json), describe_json(json->child), operators);
    value = read_dim(r, json->child->next, name);
    bool is_division = operations[operation] == dim_div || operations[operation] == dim_mod;
    for (const cJSON *item = json->child->next->next; item; item = item->next) {
        dim operand = read_dim(r, item, name);
        REQUIRE(!is_division || operand != 0, "an expression in %s divides by 0", name);
        value = operations[operation](value, operand);
    }
    return value;
}

static kiln_ints read_dims(const struct reader *r, const cJSON *json, const char *name) {
    LIST(dim) list = {0};
    for (const cJSON *item = json_get_array(json, name)->child; item; item = item->next)
        PUSH(get_scratch_arena(), list, read_dim(r, item, name));
    return (kiln_ints){list.items, list.count};
}

// ---- Tensors

static kiln_dtype read_dtype(const cJSON *json, const char *name) {
    const char *text = json_get_string(json, name);
    kiln_dtype dtype = KILN_F32;
    REQUIRE(dtype_find(text, &dtype), "%s is %s, but must be %s", name, quote_name(text),
            format_dtype_set(ANY_TYPE));
    return dtype;
}

static kiln_tensor read_type(const struct reader *r, const cJSON *json) {
    kiln_ints sizes = read_dims(r, json_find(json, "shape"), "shape");
    struct shape shape = shape_from_dims(sizes.at, sizes.count);
    return (kiln_tensor){read_dtype(json_find(json, "dtype"), "dtype"), shape_export(&shape)};
}

/// A floating-point element may be rounded, but not to infinity.
static scalar read_element(const cJSON *json, kiln_dtype dtype) {
    if (dtype_is_floating(dtype)) {
        double number = read_float(json, "an element");
        scalar value = scalar_from_double(number, dtype);
        REQUIRE(isfinite(value.floating) || !isfinite(number), "%s cannot represent the element %s",
                kiln_dtype_name(dtype), format_double(number));
        return value;
    }
    scalar value = {.integer =
                        cJSON_IsBool(json) ? cJSON_IsTrue(json) : read_integer(json, "an element")};
    REQUIRE(scalar_cast(value, KILN_I64, dtype).integer == value.integer,
            "%s cannot represent the element %" PRId64, kiln_dtype_name(dtype), value.integer);
    return value;
}

static const void *read_elements(const cJSON *list, kiln_dtype dtype, size_t bytes) {
    size_t size = kiln_dtype_size(dtype), count = cJSON_GetArraySize(json_get_array(list, "data"));
    REQUIRE(count == bytes / size, "data has %zu element%s, but the shape has %zu", count,
            count == 1 ? "" : "s", bytes / size);
    char *data = arena_allocate(get_scratch_arena(), count, size), *next = data;
    for (const cJSON *item = list->child; item; item = item->next, next += size) {
        scalar value = read_element(item, dtype);
        scalars_store(&value, dtype, next, 1, 1);
    }
    return data;
}

/// Sets `*file_data` if the data is in the weights file.
static const kiln_tensor *read_tensor(const struct reader *r, const cJSON *json,
                                      struct blob_range *file_data) {
    require_object(json, json_find(json, "offset") ? "dtype|shape|offset" : "dtype|shape|data");
    kiln_tensor tensor = read_type(r, json);
    size_t bytes = tensor_validate(&tensor), available = r->weights->contents.size;
    if (json_find(json, "offset")) {
        if (r->weights->read_error)
            fail(KILN_IO, "the tensor's data is in the weights file, but %s",
                 r->weights->read_error);
        uint64_t offset = read_integer(json_find(json, "offset"), "offset");
        REQUIRE(offset <= available && bytes <= available - offset,
                "%zu bytes at offset %" PRIu64 " extend beyond the end of %s, which has %zu bytes",
                bytes, offset, r->weights->label, available);
        *file_data = blob_slice(r->weights->contents, offset, bytes);
    } else {
        tensor.data = read_elements(json_find(json, "data"), tensor.dtype, bytes);
    }
    return arena_copy(get_scratch_arena(), &tensor, sizeof tensor);
}

// ---- Instructions, inputs and outputs

static kiln_attribute read_attribute(const struct reader *r, const struct op *op, const cJSON *json,
                                     struct blob_range *tensor_data) {
    const char *name = json->string;
    kiln_attribute attribute = {
        name, op->attributes[op_get_attribute_index(op, name)].default_value.type};
    switch (attribute.type) {
    case KILN_ATTRIBUTE_BOOL:
        REQUIRE(cJSON_IsBool(json), "%s is %s, but must be true or false", name,
                describe_json(json));
        attribute.as.boolean = cJSON_IsTrue(json);
        break;
    case KILN_ATTRIBUTE_INT: attribute.as.integer = read_dim(r, json, name); break;
    case KILN_ATTRIBUTE_REAL: attribute.as.real = read_float(json, name); break;
    case KILN_ATTRIBUTE_STRING: attribute.as.string = json_get_string(json, name); break;
    case KILN_ATTRIBUTE_DTYPE: attribute.as.dtype = read_dtype(json, name); break;
    case KILN_ATTRIBUTE_INTS: attribute.as.ints = read_dims(r, json, name); break;
    case KILN_ATTRIBUTE_TENSOR: attribute.as.tensor = read_tensor(r, json, tensor_data); break;
    }
    return attribute;
}

static void define_value(struct reader *r, const char *label, kiln_var value) {
    void **entry = table_find_or_insert_name(&r->values, r->arena, label);
    REQUIRE(!*entry, "the value %s is defined twice", quote_name(label));
    *entry = arena_copy(r->arena, &value, sizeof value);
}

static kiln_var get_value(const struct reader *r, const char *label) {
    const kiln_var *value = table_find_name(&r->values, label);
    REQUIRE(value, "the value %s is used, but nothing before it defines it", quote_name(label));
    return *value;
}

static void read_instruction(struct reader *r, const cJSON *json) {
    require_object(json, "op|operands|results|name|attributes");
    const struct op *op = op_find(json_get_string(json_find(json, "op"), "op"));
    const cJSON *attributes_json = json_find(json, "attributes"), *name = json_find(json, "name");
    REQUIRE(!attributes_json || cJSON_IsObject(attributes_json),
            "attributes is %s, but must be an object", describe_json(attributes_json));
    LIST(kiln_var) operands = {0};
    LIST(kiln_attribute) attributes = {0};
    struct blob_range tensor_data = {0};
    for (const cJSON *item = get_first_item(json, "operands"); item; item = item->next)
        PUSH(get_scratch_arena(), operands, get_value(r, json_get_string(item, "an operand")));
    for (const cJSON *item = attributes_json ? attributes_json->child : NULL; item;
         item = item->next)
        PUSH(get_scratch_arena(), attributes, read_attribute(r, op, item, &tensor_data));
    kiln_var first = program_append(
        r->program,
        &(kiln_instruction){op->name, operands.items, operands.count, attributes.items,
                            attributes.count, name ? json_get_string(name, "name") : NULL},
        tensor_data);
    import_check_builder(r->import);
    int count = 0;
    for (const cJSON *item = get_first_item(json, "results"); item; item = item->next, count++) {
        REQUIRE(kiln_result(r->program, first, count).id, "%s has only %d result%s", op->name,
                count, count == 1 ? "" : "s");
        define_value(r, json_get_string(item, "a result"), kiln_result(r->program, first, count));
    }
}

/// Returns the label of an input's or output's value: its "value" key, or else its name.
static const char *get_label(const cJSON *port) {
    const cJSON *label = json_find(port, "value");
    return label ? json_get_string(label, "value")
                 : json_get_string(json_find(port, "name"), "name");
}

static kiln_check_port describe_port(const struct reader *r, const char *name, kiln_var value) {
    import_check_builder(r->import);
    return (kiln_check_port){
        arena_copy_string(r->import->arena, name),
        arena_copy_string(r->import->arena, format_port_type(kiln_var_dtype(r->program, value),
                                                             kiln_var_shape(r->program, value)))};
}

static void read_input(struct reader *r, const cJSON *json) {
    require_object(json, "name|value|dtype|shape");
    const char *name = json_get_string(json_find(json, "name"), "name");
    kiln_tensor type = read_type(r, json);
    kiln_var value = kiln_input(r->program, name, type.dtype, type.shape);
    PUSH(r->import->arena, r->import->inputs, describe_port(r, name, value));
    define_value(r, get_label(json), value);
}

static void read_output(struct reader *r, const cJSON *json) {
    require_object(json, "name|value");
    const char *name = json_get_string(json_find(json, "name"), "name");
    kiln_var value = get_value(r, get_label(json));
    kiln_output(r->program, name, value);
    PUSH(r->import->arena, r->import->outputs, describe_port(r, name, value));
}

// ---- The file

typedef void item_reader(struct reader *, const cJSON *);

static void read_items(struct reader *r, const cJSON *first, const char *key, item_reader *read) {
    volatile int index = 0;
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        fail(kiln_last_status(), "%s[%d]: %s", key, index, kiln_last_error());
    for (const cJSON *item = first; item; item = item->next, index++) {
        fail_if_interrupted();
        read(r, item);
    }
    error_scope_leave(&scope);
}

/// Reads nothing after an error, since later items may depend on the one that failed.
static void read_list(struct reader *r, const cJSON *root, const char *key, item_reader *read) {
    if (r->import->diagnostics.count)
        return;
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        import_record_failure(r->import, "", "");
        return;
    }
    read_items(r, get_first_item(root, key), key, read);
    error_scope_leave(&scope);
}

static void report_if_unknown(struct import *import, const char *op, int index) {
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        import_record_failure(import, op, scratch_format("instructions[%d]", index));
        return;
    }
    op_find(op);
    error_scope_leave(&scope);
}

static void report_unknown_ops(struct import *import, const cJSON *root) {
    int index = 0;
    for (const cJSON *item = get_first_item(root, "instructions"); item; item = item->next, index++)
        if (cJSON_IsString(json_find(item, "op")))
            report_if_unknown(import, json_find(item, "op")->valuestring, index);
}

static void read_metadata(const struct import *import, const cJSON *metadata) {
    REQUIRE(!metadata || cJSON_IsObject(metadata), "metadata must be an object of strings");
    for (const cJSON *entry = metadata ? metadata->child : NULL; entry; entry = entry->next)
        kiln_set_metadata(import->program, entry->string,
                          json_get_string(entry, "a value of metadata"));
    import_check_builder(import);
}

bool saved_is_program(const cJSON *root) {
    return json_find(root, SAVED_VERSION_KEY) || json_find(root, "instructions");
}

void saved_import(struct import *import, const cJSON *root, const struct model_file *weights,
                  bool verifies_checksum) {
    int64_t version = json_get_integer(json_find(root, SAVED_VERSION_KEY),
                                       "the format version, " SAVED_VERSION_KEY ",");
    if (version < 1 || version > SAVED_VERSION)
        fail(KILN_UNSUPPORTED, "the format version is %" PRId64 ", and this Kiln reads 1 to %d",
             version, SAVED_VERSION);
    require_object(root,
                   SAVED_VERSION_KEY "|inputs|instructions|outputs|metadata|" SAVED_CHECKSUM_KEY);
    const cJSON *checksum = json_find(root, SAVED_CHECKSUM_KEY);
    if (verifies_checksum && checksum && !weights->read_error &&
        strcmp(json_get_string(checksum, SAVED_CHECKSUM_KEY),
               saved_compute_checksum(weights->contents)) != 0) {
        reject_known_wrong_formats(weights);
        fail(KILN_INVALID,
             "%s is truncated or corrupt, or belongs to another program: its checksum is %s, "
             "but " SAVED_CHECKSUM_KEY " is %s",
             weights->label, saved_compute_checksum(weights->contents),
             quote_name(checksum->valuestring));
    }
    read_metadata(import, json_find(root, "metadata"));
    struct reader reader = {import, import->program, weights, get_scratch_arena()};
    read_list(&reader, root, "inputs", read_input);
    report_unknown_ops(import, root);
    read_list(&reader, root, "instructions", read_instruction);
    read_list(&reader, root, "outputs", read_output);
}
