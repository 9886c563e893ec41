// Paddle 3's graph file: its PIR program, as JSON with short keys.
#include "frontend/importers/common/json.h"
#include "frontend/importers/paddle/graph.h"
#include "frontend/importers/paddle/types.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MAX_VERSION = 4 };

struct reader {
    struct paddle_graph graph;
    struct table values; ///< By id.
    int op_index;        ///< Of the next op, counting those in all blocks.
};

static const char *get_tag(const cJSON *object, const char *description) {
    return json_get_string(json_find(object, "#"), description);
}

// ---- Values

static void read_type(const cJSON *type, struct model_value *value) {
    value->type_name = get_tag(type, "a value's type");
    if (strcmp(value->type_name, "0.t_dtensor") != 0)
        return;
    const cJSON *parts = json_get_array(json_find(type, "D"), "a tensor type");
    const cJSON *sizes = json_get_array(cJSON_GetArrayItem(parts, 1), "a tensor type's shape");
    const cJSON *size = NULL;
    value->type_name = get_tag(parts->child, "a tensor's element type");
    cJSON_ArrayForEach (size, sizes) {
        if (value->shape.count == KILN_MAX_RANK)
            fail(KILN_UNSUPPORTED, "a tensor's rank, %d, is above the limit of %d",
                 cJSON_GetArraySize(sizes), KILN_MAX_RANK);
        int64_t number = json_get_integer(size, "a size");
        value->shape.at[value->shape.count++] = number < 0 ? -1 : number;
    }
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(value->type_name, paddle_dtypes[i].tag) == 0) {
            value->dtype = paddle_dtypes[i].dtype;
            value->is_tensor = true;
        }
    }
}

/// `overwritten` is the operand that becomes the result, if the op works in place.
static struct model_value *read_result(struct reader *r, const cJSON *result,
                                       struct model_value *overwritten) {
    int64_t id =
        json_get_integer(json_find(result, json_find(result, "#") ? "#" : "%"), "a result's id");
    struct model_value *value = value_create((struct model_value){""});
    if (id == 0)
        return value;
    read_type(json_find(result, "TT"), value);
    void **entry = table_find_or_insert(&r->values, get_scratch_arena(), &id, sizeof id);
    REQUIRE(!*entry, "value %" PRId64 " is defined twice", id);
    return *entry = overwritten ? overwritten : value;
}

static struct model_value *read_operand(const struct reader *r, const cJSON *operand) {
    int64_t id = json_get_integer(json_find(operand, "%"), "an operand's id");
    struct model_value *value = table_find(&r->values, &id, sizeof id);
    REQUIRE(value || id == 0, "value %" PRId64 " is used, but nothing before it defines it", id);
    return value;
}

// ---- Attributes

/// Reads a number, which may be wrapped in a tagged object. Returns false if `json` is not one.
static bool read_number(const cJSON *json, double *number) {
    const cJSON *non_finite = json_find(json, "VD");
    if (cJSON_IsString(non_finite)) {
        const char *name = non_finite->valuestring;
        *number = strcmp(name, "INF") == 0 ? INFINITY : strcmp(name, "-INF") == 0 ? -INFINITY : NAN;
        return true;
    }
    if (cJSON_IsObject(json))
        json = json_find(json, "D");
    *number = cJSON_IsNumber(json) ? json->valuedouble : cJSON_IsTrue(json);
    return cJSON_IsNumber(json) || cJSON_IsBool(json);
}

/// An attribute that is neither numeric nor a string, such as a device, has a `count` of -1.
static struct model_attribute read_attribute(const cJSON *json) {
    struct model_attribute attribute = {
        json_get_string(json_find(json, "N"), "an attribute's name")};
    const cJSON *value = json_find(json, "AT"), *payload = json_find(value, "D"), *item = NULL;
    if (cJSON_IsString(payload))
        attribute.string = payload->valuestring;
    if (strcmp(get_tag(value, "an attribute's type"), "1.a_scalar") == 0)
        value = payload = cJSON_GetArrayItem(payload, 1);

    attribute.count = cJSON_IsArray(payload) ? cJSON_GetArraySize(payload) : 1;
    double *numbers = NEW_ARRAY(get_scratch_arena(), double, attribute.count);
    attribute.numbers = numbers;
    bool is_numeric = cJSON_IsArray(payload) || read_number(value, numbers);
    if (cJSON_IsArray(payload))
        cJSON_ArrayForEach (item, payload)
            is_numeric &= read_number(item, numbers++);
    if (!is_numeric)
        attribute.count = -1;
    return attribute;
}

// ---- Ops

static void read_parameter(struct reader *r, const cJSON *json) {
    enum { NAME_INDEX = 3 };
    struct model_value *value = read_result(r, json_find(json, "O"), NULL);
    const cJSON *name = cJSON_GetArrayItem(
        json_get_array(json_find(json, "A"), "a parameter's attributes"), NAME_INDEX);
    const cJSON *persistable = cJSON_GetArrayItem(json_find(json, "OA"), 0);
    value->parameter_name = json_get_string(name, "a parameter's name");
    r->op_index++;
    if (!cJSON_IsNumber(persistable) || persistable->valuedouble != 0)
        PUSH(get_scratch_arena(), r->graph.parameters, value);
}

/// Converts `tag`, which starts with a dialect number, to an op type. The type is prefixed with the
/// dialect's name, except for Paddle's own ops.
static const char *parse_op_type(const char *tag) {
    static const char *const dialects[] = {"builtin.", "", "cf.", "custom_op."};
    bool has_dialect = tag[0] >= '0' && tag[0] < '0' + COUNT_OF(dialects) && tag[1] == '.';
    return has_dialect ? scratch_format("%s%s", dialects[tag[0] - '0'], tag + 2) : tag;
}

static const cJSON *get_first_item(const cJSON *object, const char *key) {
    return json_get_array(json_find(object, key), scratch_format("the list of %s", key))->child;
}

/// Returns the operand that the first result of `op` overwrites, or NULL. Some ops are in place
/// only for their later results, which training uses.
static struct model_value *find_overwritten_operand(const struct model_op *op) {
    const char *last_underscore = strrchr(op->type, '_');
    int operand_index = strcmp(op->type, "assign_out_") == 0;
    bool in_place = last_underscore && !last_underscore[1] && !strstr(op->type, "batch_norm_") &&
                    strcmp(op->type, "rnn_") != 0;
    in_place |= strcmp(op->type, "array_pop") == 0;
    return in_place && op->outputs.count == 0 && operand_index < op->inputs.count
               ? op->inputs.items[operand_index]
               : NULL;
}

static struct model_block read_region(struct reader *r, const cJSON *region);

static struct model_op read_op(struct reader *r, const cJSON *json) {
    struct arena *arena = get_scratch_arena();
    struct model_op op = {parse_op_type(get_tag(json, "an op's name")),
                          scratch_format("op %d", r->op_index)};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json_get_array(json_find(json, "I"), "an op's operands"))
        PUSH(arena, op.inputs, read_operand(r, item));
    cJSON_ArrayForEach (item, json_get_array(json_find(json, "O"), "an op's results"))
        PUSH(arena, op.outputs, read_result(r, item, find_overwritten_operand(&op)));
    cJSON_ArrayForEach (item, json_get_array(json_find(json, "A"), "an op's attributes")) {
        struct model_attribute attribute = read_attribute(item);
        if (strcmp(attribute.name, "struct_name") == 0 && attribute.string)
            op.name = scratch_format("%s op %d", attribute.string, r->op_index);
        PUSH(arena, op.attributes, attribute);
    }
    r->op_index++;
    cJSON_ArrayForEach (item, json_find(json, "regions"))
        PUSH(arena, op.blocks, read_region(r, item));
    return op;
}

static struct model_block read_region(struct reader *r, const cJSON *region) {
    const cJSON *json = get_first_item(region, "blocks"), *item = NULL;
    struct model_block block = {0};
    cJSON_ArrayForEach (item, json_find(json, "args"))
        PUSH(get_scratch_arena(), block.arguments, read_result(r, item, NULL));
    for (item = get_first_item(json, "ops"); item; item = item->next) {
        const char *tag = get_tag(item, "an op's name");
        if (strcmp(tag, "p") == 0)
            read_parameter(r, item);
        else if (strcmp(tag, "2.yield") == 0)
            block.yields = read_op(r, item).inputs;
        else
            PUSH(get_scratch_arena(), block.ops, read_op(r, item));
    }
    return block;
}

struct paddle_graph paddle_read_json(const cJSON *root) {
    const cJSON *base = json_find(root, "base_code");
    const char *magic = cJSON_GetStringValue(json_find(base, "magic"));
    REQUIRE(magic && strcmp(magic, "pir") == 0,
            "it is JSON, but not a Paddle graph: base_code.magic is %s, not \"pir\"",
            magic ? quote_name(magic) : "missing");
    int64_t version = json_get_integer(json_find(base, "version"), "the version");
    if (version > MAX_VERSION)
        fail(KILN_UNSUPPORTED,
             "its format version is %" PRId64 ", and the latest that Kiln supports is %d", version,
             MAX_VERSION);

    struct reader reader = {0};
    reader.graph.top = read_region(&reader, get_first_item(json_find(root, "program"), "regions"));
    return reader.graph;
}
