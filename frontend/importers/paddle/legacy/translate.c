// Applying a legacy op's mapping to its attributes, operands and results.
#include "frontend/importers/paddle/legacy/translate.h"

#include "frontend/importers/paddle/legacy/emit.h"
#include "frontend/importers/paddle/legacy/variables.h"
#include "frontend/importers/paddle/types.h"

#include <string.h>

typedef LIST(char *) word_list;

static word_list split_words(const char *text, const char *separators) {
    word_list list = {0};
    char *rest = arena_copy_string(get_scratch_arena(), text ? text : "");
    for (char *word; (word = strtok_r(rest, separators, &rest));)
        PUSH(get_scratch_arena(), list, word);
    return list;
}

/// Removes the '*' suffix of `word`, and returns whether it had one.
static bool strip_star_suffix(char *word) {
    char *star = strchr(word, '*');
    if (star)
        *star = '\0';
    return star;
}

// ---- Attributes

static double get_number(const Legacy__Number *number) {
    return number->has_f64 ? number->f64 : number->has_i64 ? (double)number->i64 : number->flag;
}

/// A list of 64-bit integers as an i64 vector, since a double rounds those above 2^53. NULL for any
/// other attribute.
static struct model_value *read_exact_integers(const Legacy__Attribute *a) {
    int64_t count = (int64_t)(a->n_i64s ? a->n_i64s : a->n_numbers);
    if (count == 0)
        return NULL;
    int64_t *integers = NEW_ARRAY(get_scratch_arena(), int64_t, count);
    for (int64_t i = 0; i < count; i++) {
        if (!a->n_i64s && !a->numbers[i]->has_i64)
            return NULL;
        integers[i] = a->n_i64s ? a->i64s[i] : a->numbers[i]->i64;
    }
    struct model_value *vector = value_create(make_typed_value("i64", &count, 1));
    vector->data = integers;
    return vector;
}

static struct model_attribute read_attribute(const Legacy__Attribute *a) {
    if (a->text || a->variable || a->n_variables)
        return (struct model_attribute){a->name, a->text, .count = -1};
    LIST(double) list = {0};
#define APPEND_NUMBERS(count, number)                                                              \
    for (size_t i = 0; i < (size_t)(count); i++)                                                   \
    PUSH(get_scratch_arena(), list, (double)(number))
    APPEND_NUMBERS(a->has_i32, a->i32);
    APPEND_NUMBERS(a->has_i64, a->i64);
    APPEND_NUMBERS(a->has_f32, a->f32);
    APPEND_NUMBERS(a->has_f64, a->f64);
    APPEND_NUMBERS(a->has_flag, a->flag);
    APPEND_NUMBERS(a->has_block, a->block);
    APPEND_NUMBERS(a->number != NULL, get_number(a->number));
    APPEND_NUMBERS(a->n_i32s, a->i32s[i]);
    APPEND_NUMBERS(a->n_i64s, a->i64s[i]);
    APPEND_NUMBERS(a->n_f32s, a->f32s[i]);
    APPEND_NUMBERS(a->n_f64s, a->f64s[i]);
    APPEND_NUMBERS(a->n_flags, a->flags[i]);
    APPEND_NUMBERS(a->n_numbers, get_number(a->numbers[i]));
#undef APPEND_NUMBERS
    return (struct model_attribute){a->name, NULL, list.items, list.count, read_exact_integers(a)};
}

static void apply_attribute_rule(struct translation *t, char *name) {
    char *separator = strpbrk(name, "<=:"), rule = *separator, *argument = separator + 1;
    *separator = '\0';
    const struct model_attribute *attribute =
        legacy_find_attribute(t, rule == '<' ? argument : name);
    double number = 0;
    bool is_number = *argument && parse_double(argument, &number);
    if (rule == '<' && attribute && attribute->count != 0) {
        struct model_attribute renamed = *attribute;
        renamed.name = name;
        legacy_set_attribute(&t->op, renamed);
    }
    if (rule == '=' && legacy_get_number(t, name, number) != number)
        legacy_reject_op(t, scratch_format("its %s is %g, and Kiln supports only %s", name,
                                           legacy_get_number(t, name, number), argument));
    if (rule == ':' && !attribute)
        legacy_set_numbers(&t->op, name, &number, is_number);
}

/// Replaces the numeric code in the attribute `dtype` with the type's name. A negative code selects
/// the declared type of the result.
static void convert_dtype_code(struct translation *t) {
    const struct model_attribute *attribute = legacy_find_attribute(t, "dtype");
    if (!attribute || attribute->count != 1)
        return;
    double code = attribute->numbers[0];
    struct model_value type = code >= 0 && code < INT32_MAX
                                  ? paddle_make_tensor_type((int)code, NULL, 0)
                                  : *get_declared_result(t);
    if (!type.is_tensor)
        legacy_reject_op(t, scratch_format("its dtype is %s, which Kiln does not support",
                                           format_declared_type(&type)));
    legacy_set_string(&t->op, "dtype", paddle_get_dtype_name(type.dtype));
}

// ---- Operands

static struct model_value *read_variables(struct translation *t, char *const *names, size_t count,
                                          bool as_tuple) {
    model_values values = {0};
    for (size_t i = 0; i < count; i++)
        PUSH(get_scratch_arena(), values, variable_read(t, names[i]));
    return count == 0              ? NULL
           : count > 1 || as_tuple ? legacy_emit_tuple(t, values)
                                   : values.items[0];
}

/// Converts the attribute `name` to an operand. It holds either numbers or variable names.
static struct model_value *convert_attribute_to_operand(struct translation *t, const char *name) {
    bool is_floating = false;
    for (size_t i = 0; i < t->source->n_attributes; i++) {
        const Legacy__Attribute *a = t->source->attributes[i];
        if (strcmp(a->name, name) != 0)
            continue;
        if (a->variable)
            return variable_read(t, a->variable);
        if (a->n_variables)
            return read_variables(t, a->variables, a->n_variables, false);
        is_floating = a->has_f32 || a->has_f64 || a->number;
    }
    const struct model_attribute *attribute = legacy_find_attribute(t, name);
    if (!attribute || attribute->count < 0)
        return NULL;
    return is_floating ? legacy_emit_number(t, legacy_get_number(t, name, 0), KILN_F64)
                       : legacy_emit_integers(t, attribute->numbers, attribute->count);
}

static struct model_value *choose_operand(struct translation *t, const char *word) {
    struct model_value *value = NULL;
    word_list alternatives = split_words(word, "|");
    for (int i = 0; i < alternatives.count && !value; i++) {
        bool as_tuple = strip_star_suffix(alternatives.items[i]);
        const Legacy__Slot *slot = get_input_slot(t, alternatives.items[i]);
        value = slot->n_variables ? read_variables(t, slot->variables, slot->n_variables, as_tuple)
                                  : convert_attribute_to_operand(t, alternatives.items[i]);
    }
    return value;
}

// ---- The op

static bool contains_name(const char *list, const char *name) {
    word_list names = split_words(list, " |*!");
    FOR_EACH (word, names)
        if (strcmp(*word, name) == 0)
            return true;
    return false;
}

/// Rejects unknown inputs and "fuse*" attributes, by which Paddle's optimiser fuses adjacent ops.
static void reject_fused_ops(struct translation *t) {
    static const char *const ignored_attributes = "fuse_alpha fuse_beta fuse_brelu_threshold";
    for (size_t i = 0; i < t->source->n_inputs; i++) {
        const Legacy__Slot *slot = t->source->inputs[i];
        if (slot->n_variables && !contains_name(t->mapping->operands, slot->name))
            legacy_reject_op(
                t, scratch_format("it has the unsupported input %s", quote_name(slot->name)));
    }
    FOR_EACH (a, t->op.attributes) {
        bool is_set = a->string ? *a->string : a->count > 1 || (a->count == 1 && a->numbers[0]);
        if (is_set && strncmp(a->name, "fuse", 4) == 0 &&
            !contains_name(ignored_attributes, a->name))
            legacy_reject_op(
                t, scratch_format("it has the unsupported attribute %s", quote_name(a->name)));
        if (!a->string && a->count < 0 && !contains_name(t->mapping->operands, a->name))
            legacy_reject_op(
                t, scratch_format("its attribute %s is computed at run time", quote_name(a->name)));
    }
}

static void write_slot(struct translation *t, struct model_op *op, const Legacy__Slot *slot) {
    for (size_t i = 0; i < slot->n_variables; i++)
        PUSH(get_scratch_arena(), op->outputs, variable_write(t, slot->variables[i]));
}

static void emit_with_results(struct translation *t) {
    struct arena *arena = get_scratch_arena();
    LIST(struct model_op) unpack_ops = {0};
    word_list results = split_words(t->mapping->results, " ");
    FOR_EACH (word, results) {
        bool is_tuple = strip_star_suffix(*word);
        const Legacy__Slot *slot = get_output_slot(t, *word);
        if (!is_tuple && (slot->n_variables || t->op.blocks.count)) {
            write_slot(t, &t->op, slot);
            continue;
        }
        struct model_value *result = create_temporary_value();
        PUSH(arena, t->op.outputs, result);
        PUSH(arena, unpack_ops, legacy_create_op(t, "builtin.split", VALUES(result)));
        write_slot(t, &unpack_ops.items[unpack_ops.count - 1], slot);
    }
    PUSH(arena, t->scope->block.ops, t->op);
    FOR_EACH (op, unpack_ops)
        PUSH(arena, t->scope->block.ops, *op);
}

/// The op keeps its data dependencies, so that it is reported only if it is live.
static void emit_unsupported_op(struct translation *t) {
    struct model_op op = legacy_create_op(t, "refused", (model_values){0});
    op.unsupported_reason = t->unsupported_reason;
    op.is_live = strcmp(t->source->type, "fetch") == 0;
    for (size_t i = 0; i < t->source->n_inputs; i++) {
        const Legacy__Slot *slot = t->source->inputs[i];
        for (size_t j = 0; j < slot->n_variables; j++)
            PUSH(get_scratch_arena(), op.inputs,
                 legacy_find_variable(t, slot->variables[j])->value);
    }
    for (size_t i = 0; i < t->source->n_outputs; i++)
        write_slot(t, &op, t->source->outputs[i]);
    PUSH(get_scratch_arena(), t->scope->block.ops, op);
}

static void apply_mapping(struct translation *t) {
    t->op.type = t->mapping->type;
    for (size_t i = 0; i < t->source->n_attributes; i++)
        PUSH(get_scratch_arena(), t->op.attributes, read_attribute(t->source->attributes[i]));
    reject_fused_ops(t);
    word_list attributes = split_words(t->mapping->attributes, " "),
              operands = split_words(t->mapping->operands, " ");
    FOR_EACH (word, attributes)
        apply_attribute_rule(t, *word);
    convert_dtype_code(t);
    FOR_EACH (word, operands)
        if (**word != '!')
            PUSH(get_scratch_arena(), t->op.inputs, choose_operand(t, *word));
    if (t->mapping->rewrite)
        t->mapping->rewrite(t);
}

void legacy_translate(struct scope *scope, const Legacy__Op *source,
                      const struct legacy_op_mapping *mapping, const char *location) {
    struct translation t = {scope, source, mapping};
    t.op = (struct model_op){.name = location, .original_type = source->type};
    if (t.mapping)
        apply_mapping(&t);
    else
        legacy_reject_op(&t, "Kiln has no converter for this op");
    if (t.unsupported_reason)
        emit_unsupported_op(&t);
    else
        emit_with_results(&t);
}
