#include "frontend/importers/paddle/legacy/blocks.h"

#include "frontend/importers/paddle/legacy/ops.h"
#include "frontend/importers/paddle/legacy/translate.h"
#include "frontend/importers/paddle/legacy/variables.h"
#include "frontend/importers/paddle/types.h"

#include <string.h>

enum { MAX_BLOCK_DEPTH = 64 };

static void define_variable(struct scope *scope, const char *name, struct variable variable) {
    *table_find_or_insert_name(&scope->variables, get_scratch_arena(), name) =
        arena_copy(get_scratch_arena(), &variable, sizeof variable);
}

static struct variable make_variable(const Legacy__Type *type) {
    bool is_array = type->kind == ARRAY_KIND;
    const Legacy__Contents *contents = is_array ? type->array : type->tensor;
    struct variable variable = {{"something other than a tensor"}, is_array};
    if (contents && (is_array || type->kind == TENSOR_KIND))
        variable.declared = paddle_make_tensor_type(
            contents->layout->dtype, contents->layout->sizes, contents->layout->n_sizes);
    if (is_array)
        variable.declared = (struct model_value){"an array", .dtype = variable.declared.dtype};
    return variable;
}

const Legacy__Block *legacy_enter_block(struct scope *scope, size_t index) {
    REQUIRE(index < scope->file->n_blocks, "block %zu is missing: the graph has %zu blocks", index,
            scope->file->n_blocks);
    REQUIRE(!scope->visited[index], "block %zu is used twice", index);
    if (scope->depth > MAX_BLOCK_DEPTH)
        fail(KILN_UNSUPPORTED, "its blocks are nested more than %d deep", MAX_BLOCK_DEPTH);
    scope->visited[index] = true;
    const Legacy__Block *block = scope->file->blocks[index];
    for (size_t i = 0; i < block->n_variables; i++)
        if (!scope->outer || !block->variables[i]->persistent)
            define_variable(scope, block->variables[i]->name,
                            make_variable(block->variables[i]->type));
    return block;
}

/// Returns the op's location for diagnostics. Ops have no names, but their results are named after
/// their layers.
static const char *format_location(const Legacy__Op *op, size_t index) {
    for (size_t i = op->n_outputs; i-- > 0;)
        if (op->outputs[i]->n_variables && strcmp(op->outputs[i]->name, "XShape") != 0)
            return scratch_format("%s op %zu", op->outputs[i]->variables[0], index);
    return scratch_format("op %zu", index);
}

/// Paddle 3 can also save this format, and its ops then have their newer meaning.
static int get_op_version(const Legacy__Graph *file) {
    enum { PADDLE_3_0_0 = 3000000 };
    return file->version && file->version->number >= PADDLE_3_0_0 ? PADDLE_3_OPS : PADDLE_2_OPS;
}

/// Returns the current values of the variables that the op's block writes.
static model_values get_written_values(struct translation *t) {
    const Legacy__Slot *written = get_output_slot(t, "Out");
    model_values values = {0};
    for (size_t i = 0; i < written->n_variables; i++) {
        const struct variable *variable = legacy_find_variable(t, written->variables[i]);
        struct model_value *value =
            variable->value ? variable->value : emit_initial_value(t, variable);
        PUSH(get_scratch_arena(), values, value);
    }
    return values;
}

/// Reads the op's nested block, which yields the variables that it writes. For a loop, `condition`
/// names the condition variable, and the block takes the written variables as arguments too.
static struct model_block read_nested_block(struct translation *t, const char *condition) {
    struct scope scope = {t->scope->file, t->scope->visited, t->scope, t->scope->depth + 1};
    const Legacy__Slot *written = get_output_slot(t, "Out");
    double index = legacy_get_number(t, "sub_block", 0);
    const Legacy__Block *block =
        legacy_enter_block(&scope, index > 0 && index < INT32_MAX ? (size_t)index : 0);
    for (size_t i = 0; i < written->n_variables; i++) {
        struct variable variable = *legacy_find_variable(t, written->variables[i]);
        if (condition)
            PUSH(get_scratch_arena(), scope.block.arguments,
                 variable.value = value_create(variable.declared));
        define_variable(&scope, written->variables[i], variable);
    }
    legacy_read_ops(&scope, block);

    struct translation block_end = {&scope, t->source, t->mapping, t->op};
    if (condition)
        PUSH(get_scratch_arena(), scope.block.yields, variable_read(&block_end, condition));
    model_values final_values = get_written_values(&block_end);
    FOR_EACH (value, final_values)
        PUSH(get_scratch_arena(), scope.block.yields, *value);
    return scope.block;
}

static void rewrite_while(struct translation *t) {
    model_values initial_values = get_written_values(t);
    FOR_EACH (value, initial_values)
        PUSH(get_scratch_arena(), t->op.inputs, *value);
    struct model_block body =
        read_nested_block(t, get_first_variable_name(t, get_input_slot(t, "Condition")));
    PUSH(get_scratch_arena(), t->op.blocks, body);
}

/// A conditional_block becomes an `if` whose else branch yields the variables unchanged.
static void rewrite_conditional_block(struct translation *t) {
    if (!legacy_get_number(t, "is_scalar_condition", 0))
        legacy_reject_op(t, "its is_scalar_condition is false, and Kiln supports only true");
    struct model_block else_block = {.yields = get_written_values(t)},
                       then_block = read_nested_block(t, NULL);
    PUSH(get_scratch_arena(), t->op.blocks, then_block);
    PUSH(get_scratch_arena(), t->op.blocks, else_block);
}

static const struct legacy_op_mapping *find_mapping(const char *type) {
    static const struct legacy_op_mapping block_ops[] = {
        {"while", "while", "Condition !X", "Out", NULL, rewrite_while},
        {"conditional_block", "if", "Cond !Input", "Out", NULL, rewrite_conditional_block},
    };
    for (int i = 0; i < COUNT_OF(block_ops); i++)
        if (strcmp(block_ops[i].source_type, type) == 0)
            return &block_ops[i];
    return legacy_find_mapping(type);
}

void legacy_read_ops(struct scope *scope, const Legacy__Block *block) {
    for (size_t i = 0; i < block->n_ops; i++)
        legacy_translate(scope, block->ops[i], find_mapping(block->ops[i]->type),
                         format_location(block->ops[i], i));
    FOR_EACH (op, scope->block.ops)
        op->opset_version = get_op_version(scope->file);
}
