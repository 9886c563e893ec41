// Replays cases whose results come from NumPy and ONNX Runtime, by the scripts in reference/.
//
// A file has a JSON value on each line. A string, such as "f32[?2,3] 1 nan", is a tensor whose
// values repeat to fill it. An object is a case:
//   op, with     the instruction and its attributes
//   in, out      its operands, by their index among the file's tensors, and its results
//   ulps, scale  each float may differ by `ulps` times epsilon times its magnitude, or `scale`
//   any_zero     the sign of a zero is not specified
// A size that follows a '?', in a shape or an attribute, is a symbol when shapes are dynamic.
#include "ops/op.h"
#include "tests/support/system.h"

#include <cjson/cJSON.h>
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define CATEGORIES(X)                                                                              \
    X(unary) X(casts) X(binary) X(constants) X(reductions) X(ordering) X(normalisation) X(shapes)  \
    X(slicing) X(indexing) X(products) X(convolutions) X(pooling) X(resizing) X(detection) X(quantization)

enum { MAX_LINES = 1024, MAX_PORTS = 4096, MAX_OPERANDS = 32 };

// ---- Reading

struct operand {
    kiln_tensor tensor;
    unsigned dynamic_axes;
};

struct category {
    const char *name;
    struct operand operands[MAX_LINES];
    struct reference_case {
        cJSON *json;
        int line;
    } cases[MAX_LINES];
    int operand_count, case_count;
};

static const cJSON *get_member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static kiln_dtype parse_dtype(const char *text) {
    size_t length = strcspn(text, "[");
    kiln_dtype dtype = 0;
    while (strncmp(kiln_dtype_name(dtype), text, length) != 0)
        dtype++;
    return dtype;
}

static struct operand parse_tensor(const char *text) {
    struct operand operand = {0};
    kiln_dims shape = {0};
    char *next = strchr(text, '[') + 1;
    for (; *next != ']'; next += *next == ',', shape.count++) {
        operand.dynamic_axes |= (unsigned)(*next == '?') << shape.count;
        shape.at[shape.count] = strtoll(next + (*next == '?'), &next, 10);
    }
    kiln_tensor tensor = operand.tensor = tensor_zeros(parse_dtype(text), shape);
    char *first = ++next;
    for (int64_t i = 0; i < tensor_count_elements(tensor); i++, next = *next ? next : first) {
        if (tensor.dtype == KILN_I64) // A double would not hold it.
            ((int64_t *)tensor.data)[i] = strtoll(next, &next, 10);
        else
            tensor_set(tensor, i, strtod(next, &next));
    }
    return operand;
}

static struct category *read_category(const char *name) {
    struct category *category = test_allocate(sizeof *category);
    category->name = name;
    char *remaining =
        read_file(get_source_path(test_format("tests/ops/reference/%s.jsonl", name))).data;
    for (int line = 1; *remaining; line++) {
        cJSON *json = cJSON_Parse(strsep(&remaining, "\n"));
        cr_assert(json && remaining && line <= MAX_LINES, "%s.jsonl:%d cannot be read", name, line);
        if (cJSON_IsString(json)) {
            category->operands[category->operand_count++] = parse_tensor(json->valuestring);
            cJSON_Delete(json);
        } else {
            category->cases[category->case_count++] = (struct reference_case){json, line};
        }
    }
    return category;
}

// ---- Building one program of many cases, so that their kernels compile together

enum operand_form {
    STATIC,    ///< Every operand is an input.
    DYNAMIC,   ///< The same, with a symbol of its own for each size.
    WEIGHTS,   ///< The first operand is a dynamic input, and the others are constants.
    CONSTANTS, ///< Every operand is a constant.
};

struct batch {
    const struct category *category;
    enum operand_form form;
    kiln_program *p;
    int symbol_count;
    kiln_tensor inputs[MAX_PORTS], expected[MAX_PORTS];
    const struct reference_case *sources[MAX_PORTS]; ///< The case of each output.
};

static bool has_symbols(const struct batch *b) {
    return b->form == DYNAMIC || b->form == WEIGHTS;
}

static kiln_var add_input(struct batch *b, struct operand operand) {
    kiln_tensor declared = b->inputs[kiln_input_count(b->p)] = operand.tensor;
    for (int axis = 0; axis < declared.shape.count; axis++)
        if (has_symbols(b) && operand.dynamic_axes >> axis & 1)
            declared.shape.at[axis] = kiln_symbol(b->p, test_format("n%d", b->symbol_count++));
    return add_input_like(b->p, declared);
}

/// A dynamic integer is the size of an otherwise unused input.
static kiln_dim read_integer(struct batch *b, const cJSON *json) {
    if (cJSON_IsNumber(json))
        return scalar_from_double(json->valuedouble, KILN_I64).integer;
    int64_t value = strtoll(json->valuestring + 1, NULL, 10);
    if (b->form != DYNAMIC)
        return value;
    kiln_tensor dummy_input = tensor_zeros(KILN_BOOL, KILN_SHAPE(llabs(value)));
    kiln_dim size = kiln_var_shape(b->p, add_input(b, (struct operand){dummy_input, 1})).at[0];
    return value < 0 ? kiln_dim_subtract(b->p, 0, size) : size;
}

static kiln_ints read_integers(struct batch *b, const cJSON *json) {
    kiln_dim *list = test_allocate(cJSON_GetArraySize(json) * sizeof *list);
    int count = 0;
    for (const cJSON *entry = json->child; entry; entry = entry->next)
        list[count++] = read_integer(b, entry);
    return (kiln_ints){list, count};
}

static const kiln_tensor *read_tensor(const cJSON *json) {
    kiln_tensor *tensor = test_allocate(sizeof *tensor);
    *tensor = parse_tensor(json->valuestring).tensor;
    return tensor;
}

static kiln_attribute read_attribute(struct batch *b, const struct op *op, const cJSON *json) {
    kiln_attribute parsed = op->attributes[op_get_attribute_index(op, json->string)].default_value;
    switch (parsed.type) {
    case KILN_ATTRIBUTE_BOOL: parsed.as.boolean = cJSON_IsTrue(json); break;
    case KILN_ATTRIBUTE_INT: parsed.as.integer = read_integer(b, json); break;
    case KILN_ATTRIBUTE_REAL: parsed.as.real = json->valuedouble; break;
    case KILN_ATTRIBUTE_STRING: parsed.as.string = json->valuestring; break;
    case KILN_ATTRIBUTE_DTYPE: parsed.as.dtype = parse_dtype(json->valuestring); break;
    case KILN_ATTRIBUTE_INTS: parsed.as.ints = read_integers(b, json); break;
    case KILN_ATTRIBUTE_TENSOR: parsed.as.tensor = read_tensor(json); break;
    }
    return parsed;
}

static void add_case(struct batch *b, const struct reference_case *source) {
    const struct op *op = op_find(get_member(source->json, "op")->valuestring);
    kiln_var operands[MAX_OPERANDS];
    kiln_attribute attributes[MAX_OPERANDS];
    const char *name = test_format("%s.jsonl:%d", b->category->name, source->line);
    kiln_instruction instruction = {op->name, operands, .attributes = attributes, .name = name};
    const cJSON *entry = NULL;
    cJSON_ArrayForEach (entry, get_member(source->json, "in")) {
        struct operand operand = b->category->operands[entry->valueint];
        bool constant = b->form == CONSTANTS || (b->form == WEIGHTS && instruction.operand_count);
        operands[instruction.operand_count++] =
            constant ? add_tensor_constant(b->p, operand.tensor) : add_input(b, operand);
    }
    cJSON_ArrayForEach (entry, get_member(source->json, "with"))
        attributes[instruction.attribute_count++] = read_attribute(b, op, entry);
    kiln_var first = kiln_append(b->p, &instruction);
    int result = 0;
    cJSON_ArrayForEach (entry, get_member(source->json, "out")) {
        b->expected[kiln_output_count(b->p)] = parse_tensor(entry->valuestring).tensor;
        b->sources[kiln_output_count(b->p)] = source;
        add_output(b->p, kiln_result(b->p, first, result++));
    }
    cr_assert(kiln_program_status(b->p) == KILN_OK, "%s", kiln_last_error());
}

// ---- Checking

static double get_number_or_zero(const cJSON *json, const char *key) {
    return get_member(json, key) ? get_member(json, key)->valuedouble : 0;
}

static bool floats_match(const cJSON *json, kiln_dtype dtype, double actual, double expected) {
    double ulps = get_number_or_zero(json, "ulps"), scale = get_number_or_zero(json, "scale");
    if (!isfinite(expected))
        return isnan(expected) ? isnan(actual) : actual == expected;
    if (actual == 0 && expected == 0 && scale == 0 && !get_member(json, "any_zero"))
        return !signbit(actual) == !signbit(expected);
    double magnitude = fmax(fmax(fabs(expected), scale), dtype == KILN_F64 ? DBL_MIN : FLT_MIN);
    return fabs(actual - expected) <=
           ulps * (dtype == KILN_F64 ? DBL_EPSILON : FLT_EPSILON) * magnitude;
}

/// Unlike tensor_find_difference, this scales the tolerance by each element's own magnitude.
static const char *describe_difference(const cJSON *json, kiln_tensor actual,
                                       kiln_tensor expected) {
    bool is_comparable = actual.dtype == expected.dtype &&
                         tensor_count_elements(actual) == tensor_count_elements(expected);
    if (!is_comparable || !dtype_is_floating(expected.dtype))
        return tensor_find_difference(actual, expected, 0);
    for (int64_t i = 0; i < tensor_count_elements(expected); i++)
        if (!floats_match(json, expected.dtype, tensor_get(actual, i), tensor_get(expected, i)))
            return test_format("element %" PRId64 " is %.17g, not %.17g", i, tensor_get(actual, i),
                               tensor_get(expected, i));
    return tensor_find_difference(actual, (kiln_tensor){actual.dtype, expected.shape, actual.data},
                                  0);
}

static void check_outputs(const struct batch *b, const char *engine, const kiln_tensor *outputs,
                          const char *failure) {
    static const char *const forms[] = {"static", "dynamic", "constant weights", "constant"};
    cr_expect(outputs, "%s, %s: %s", forms[b->form], engine, failure);
    for (int i = 0; outputs && i < kiln_output_count(b->p); i++) {
        const cJSON *json = b->sources[i]->json;
        const char *error_message = describe_difference(json, outputs[i], b->expected[i]);
        if (error_message)
            cr_expect_fail("%s.jsonl:%d, %s, %s, %s: %s", b->category->name, b->sources[i]->line,
                           get_member(json, "op")->valuestring, forms[b->form], engine,
                           error_message);
    }
}

/// Builds a batch of every `stride`th case, starting at `first`.
static struct batch *build_batch(const struct category *category, enum operand_form form, int first,
                                 int stride) {
    struct batch *b = test_allocate(sizeof *b);
    b->category = category;
    b->form = form;
    b->p = create_test_program();
    for (int i = first; i < category->case_count; i += stride)
        add_case(b, &category->cases[i]);
    return b;
}

/// Compiling every case in every configuration takes minutes, so each configuration has a subset:
/// all cases are compiled for the best target, and some for the others. KILN_REFERENCE_ALL=1
/// compiles all of them in each.
static const struct configuration {
    enum operand_form form;
    int target; ///< For get_test_target.
    int first, stride;
    const char *disable;
} configurations[] = {
    {CONSTANTS, 0, 0, 1},
    {STATIC, 0, 0, 3},
    {DYNAMIC, 0, 1, 3},
    {WEIGHTS, 0, 2, 3},
    {DYNAMIC, 1, 0, 6},
    {STATIC, 2, 2, 6},
    {STATIC, 0, 1, 12, "fold,layout,affine,winograd,fusion,placement"},
};

static void check_compiled(const struct category *category, struct configuration configuration) {
    kiln_options options = {.target = get_test_target(configuration.target),
                            .disable = configuration.disable};
    if (!options.target)
        return;
    const struct batch *b =
        getenv("KILN_REFERENCE_ALL")
            ? build_batch(category, configuration.form, 0, 1)
            : build_batch(category, configuration.form, configuration.first, configuration.stride);
    const char *error_message = NULL;
    const kiln_tensor *outputs = try_run(b->p, &options, b->inputs, &error_message);
    check_outputs(b, configuration.disable ? "unoptimised" : options.target, outputs,
                  error_message);
}

static void replay_category(const char *name) {
    const struct category *category = read_category(name);
    for (enum operand_form form = STATIC; form <= CONSTANTS; form++) {
        const struct batch *b = build_batch(category, form, 0, 1);
        const kiln_tensor *outputs = evaluate_program(b->p, b->inputs);
        check_outputs(b, "the evaluator", outputs, kiln_last_error());
    }
    for (int i = 0; i < COUNT_OF(configurations); i++)
        check_compiled(category, configurations[i]);
}

#define REPLAY(category)                                                                           \
    Test(reference, category) {                                                                    \
        replay_category(#category);                                                                \
    }
CATEGORIES(REPLAY)

// ---- Coverage

/// Returns the dtypes that the cases of `op` in `category` use for the operands that op->types
/// constrains.
static unsigned get_tested_types(const struct category *category, const struct op *op) {
    unsigned types = 0;
    for (int i = 0; i < category->case_count; i++) {
        const cJSON *json = category->cases[i].json;
        if (strcmp(get_member(json, "op")->valuestring, op->name) != 0)
            continue;
        const cJSON *operand = cJSON_GetArrayItem(
            get_member(json, "in"),
            op->operand_constraints ? (int)strcspn(op->operand_constraints, "x") : 0);
        types |= operand ? 1U << category->operands[operand->valueint].tensor.dtype : ANY_TYPE;
    }
    return types;
}

Test(reference, every_op_has_a_case_for_each_of_its_types) {
#define READ(category) read_category(#category),
    const struct category *categories[] = {CATEGORIES(READ)};
    // The last categories, from control_ops on, have suites of their own.
    for (int row = 0; op_get_by_index(row) != control_ops; row++) {
        const struct op *op = op_get_by_index(row);
        unsigned types = 0;
        for (int i = 0; i < COUNT_OF(categories); i++)
            types |= get_tested_types(categories[i], op);
        cr_expect(types, "%s has no case", op->name);
        for (kiln_dtype dtype = 0; types && kiln_dtype_name(dtype); dtype++)
            cr_expect(dtype_is_in(dtype, types | ~op->types), "%s has no case of %s", op->name,
                      kiln_dtype_name(dtype));
    }
}
