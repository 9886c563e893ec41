// Copying instructions: from lists into a new program, or from one program into another.
#include "frontend/program/program.h"
#include "kiln/control.h"
#include "kiln/ops.h"
#include <string.h>

struct copier {
    kiln_program *program;
    const kiln_program *source;
    struct table values; ///< Maps the id of a source value to the value in `program`.
};

static void map_value(struct copier *c, kiln_var source_value, kiln_var value) {
    if (source_value.id)
        *table_find_or_insert(&c->values, get_scratch_arena(), &source_value.id,
                              sizeof source_value.id) =
            arena_copy(get_scratch_arena(), &value, sizeof value);
}

static kiln_var get_mapped_value(const struct copier *c, kiln_var source_value) {
    const kiln_var *found = table_find(&c->values, &source_value.id, sizeof source_value.id);
    return found ? *found : KILN_NO_VAR;
}

/// Imports `size` into the new program. A foreign size is returned unchanged, for the builder to
/// reject.
static kiln_dim import_size(const struct copier *c, kiln_dim size) {
    if (!c->source || !dim_pool_accepts(c->source->graph->dim_pool, size))
        return size;
    dim imported = dim_import(c->program->graph->dim_pool, size);
    dim_pool_register(c->program->graph->dim_pool, imported);
    return imported;
}

static void *copy_array(const void *items, int count, size_t size) {
    return items && count > 0 ? arena_copy(get_scratch_arena(), items, count * size) : NULL;
}

static kiln_attribute import_attribute(const struct copier *c, kiln_attribute attribute) {
    if (attribute.type == KILN_ATTRIBUTE_INT)
        attribute.as.integer = import_size(c, attribute.as.integer);
    if (attribute.type == KILN_ATTRIBUTE_INTS) {
        kiln_dim *sizes = copy_array(attribute.as.ints.at, attribute.as.ints.count, sizeof *sizes);
        for (int i = 0; sizes && i < attribute.as.ints.count; i++)
            sizes[i] = import_size(c, sizes[i]);
        attribute.as.ints.at = sizes;
    }
    return attribute;
}

/// `blob`, unless NULL, is the data of a constant.
static void copy_instruction(struct copier *c, kiln_instruction instruction, struct blob *blob) {
    kiln_var *operands =
        copy_array(instruction.operands, instruction.operand_count, sizeof *operands);
    for (int i = 0; operands && i < instruction.operand_count; i++)
        operands[i] = get_mapped_value(c, operands[i]);
    kiln_attribute *attributes =
        copy_array(instruction.attributes, instruction.attribute_count, sizeof *attributes);
    for (int i = 0; attributes && i < instruction.attribute_count; i++)
        attributes[i] = import_attribute(c, attributes[i]);
    instruction.operands = operands;
    instruction.attributes = attributes;
    program_append(c->program, &instruction, blob ? blob_get_range(blob) : (struct blob_range){0});
    if (!program_is_valid(c->program))
        return;
    int index = kiln_program_size(c->program) - 1;
    const kiln_instruction *appended = program_get_instruction(c->program, index);
    for (int i = 0; instruction.results && i < instruction.result_count; i++) {
        REQUIRE(i < appended->result_count, "%s: result_count is %d, but the op has only %d",
                format_instruction_label(appended, index), instruction.result_count,
                appended->result_count);
        map_value(c, instruction.results[i], appended->results[i]);
    }
}

static void copy_input(struct copier *c, kiln_placeholder input) {
    for (int axis = 0; axis < input.shape.count && axis < KILN_MAX_DIMS; axis++)
        input.shape.at[axis] = import_size(c, input.shape.at[axis]);
    map_value(c, input.value, kiln_input(c->program, input.name, input.dtype, input.shape));
}

static void copy_outputs(const struct copier *c) {
    for (int i = 0; i < kiln_output_count(c->source); i++) {
        kiln_port output = kiln_output_at(c->source, i);
        if (get_mapped_value(c, output.value).id)
            kiln_output(c->program, output.name, get_mapped_value(c, output.value));
    }
}

static void copy_lists(kiln_program *program, const kiln_program *source,
                       const kiln_placeholder *inputs, int input_count,
                       const kiln_instruction *instructions, int instruction_count) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return);
    REQUIRE(input_count == 0 || (inputs && input_count > 0),
            "inputs is not a valid list: the pointer is %s and input_count is %d",
            inputs ? "set" : "NULL", input_count);
    REQUIRE(instruction_count == 0 || (instructions && instruction_count > 0),
            "instructions is not a valid list: the pointer is %s and instruction_count is %d",
            instructions ? "set" : "NULL", instruction_count);
    struct copier copier = {program, source};
    for (int i = 0; i < input_count; i++)
        copy_input(&copier, inputs[i]);
    for (int i = 0; i < instruction_count; i++)
        copy_instruction(&copier, instructions[i], NULL);
    copy_outputs(&copier);
    error_scope_leave(&scope);
}

kiln_program *kiln_program_create_from(const kiln_program *source, const kiln_placeholder *inputs,
                                       int input_count, const kiln_instruction *instructions,
                                       int instruction_count) {
    kiln_program *program = kiln_program_create();
    copy_lists(program, source, inputs, input_count, instructions, instruction_count);
    return program;
}

// ---- Inlining one program into another

/// Substitutes actual[i] for each symbol sizes[i] of the source, in later imports.
static void bind_symbols(const struct copier *c, kiln_dims sizes, kiln_dims actual) {
    for (int i = 0; i < sizes.count && i < actual.count; i++)
        if (dim_has_kind(sizes.at[i], DIM_SYMBOL))
            dim_import_as(c->program->graph->dim_pool, sizes.at[i], actual.at[i]);
}

static void bind_inputs(struct copier *c, const kiln_var *inputs) {
    const kiln_program *source = c->source;
    for (int i = 0; i < source->inputs.count; i++) {
        const struct value *actual = program_find_value(c->program, inputs[i]);
        const struct node *expected = source->graph->inputs.items[i];
        REQUIRE(actual && actual->node->dtype == expected->dtype &&
                    actual->node->shape.rank == expected->shape.rank,
                "inputs[%d] is %s, but the included program's input %s is %s", i,
                actual ? tensor_type_format(actual->node->dtype, &actual->node->shape)
                       : "not a value of this program",
                quote_name(source->inputs.items[i].name),
                tensor_type_format(expected->dtype, &expected->shape));
        bind_symbols(c, shape_export(&expected->shape), shape_export(&actual->node->shape));
        map_value(c, source->inputs.items[i].value, inputs[i]);
    }
    c->program->graph->instruction_index = NO_INSTRUCTION;
    for (int i = 0; i < source->inputs.count; i++) {
        kiln_dims expected = kiln_var_shape(source, source->inputs.items[i].value);
        for (int axis = 0; axis < expected.count; axis++)
            graph_add_check(
                c->program->graph, SIZES_EQUAL, kiln_var_shape(c->program, inputs[i]).at[axis],
                import_size(c, expected.at[axis]),
                "each entry of inputs must have the sizes that the included program declares");
    }
}

/// In the including program, the elements may be known before a run and need no symbols.
static void include_dims_of(struct copier *c, const kiln_instruction *instruction) {
    kiln_dims actual = kiln_dims_of(c->program, get_mapped_value(c, instruction->operands[0])),
              symbols = {actual.count};
    struct dim_pool *dims = c->source->graph->dim_pool;
    for (int i = 0; i < actual.count; i++) {
        const char *name = format_symbol_name(instruction->attributes[0].as.string, i);
        symbols.at[i] = table_find_name(&dims->symbols, name) ? dim_make_symbol(dims, name) : 0;
    }
    bind_symbols(c, symbols, actual);
}

/// Whether `instruction` is a reshape to a dynamic size that is a constant 0 in the copy. Reshape
/// would interpret that constant as "copy the input size".
static bool reshapes_to_zero(const struct copier *c, const kiln_instruction *instruction) {
    if (strcmp(instruction->op, "reshape") != 0)
        return false;
    kiln_ints shape = instruction->attributes[0].as.ints;
    for (int axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] != 0 && import_size(c, shape.at[axis]) == 0)
            return true;
    return false;
}

static void include_empty_reshape(struct copier *c, const kiln_instruction *instruction) {
    kiln_program *p = c->program;
    kiln_var x = get_mapped_value(c, instruction->operands[0]);
    kiln_dims shape = kiln_var_shape(c->source, instruction->results[0]);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = import_size(c, shape.at[axis]);
    kiln_split(p, kiln_reshape(p, x, KILN_SHAPE(-1)), 0, KILN_DIMS(0),
               &x); // Checks that x is empty.
    map_value(c, instruction->results[0],
              kiln_fill_constant(p, kiln_var_dtype(p, x), shape, 0, NULL));
}

/// Gives new names to the symbols that `instruction` binds, so a program can be included twice.
static void include_instruction(struct copier *c, kiln_instruction instruction) {
    int last = instruction.attribute_count - 1;
    instruction.attribute_count -=
        last >= 0 && strcmp(instruction.attributes[last].name, "symbol") == 0;
    copy_instruction(c, instruction, instruction_get_blob(&instruction));
    for (int i = 0; i < instruction.result_count; i++)
        bind_symbols(c, kiln_var_shape(c->source, instruction.results[i]),
                     kiln_var_shape(c->program, get_mapped_value(c, instruction.results[i])));
}

static void include_program(struct copier *c, const kiln_var *inputs, kiln_var *outputs) {
    const kiln_program *source = c->source;
    program_require_valid(source);
    REQUIRE(source != c->program,
            "kiln_include: source is program itself, but a program cannot include itself");
    REQUIRE(inputs || !source->inputs.count,
            "kiln_include: inputs is NULL, but the input count of source is %d",
            source->inputs.count);
    REQUIRE(outputs || !source->outputs.count,
            "kiln_include: outputs is NULL, but the output count of source is %d",
            source->outputs.count);
    dim_clear_import_cache(c->program->graph->dim_pool);
    bind_inputs(c, inputs);
    FOR_EACH (instruction, source->instructions) {
        if (strcmp((*instruction)->op, "dims_of") == 0)
            include_dims_of(c, *instruction);
        else if (reshapes_to_zero(c, *instruction))
            include_empty_reshape(c, *instruction);
        else
            include_instruction(c, **instruction);
    }
    for (int i = 0; i < source->outputs.count; i++)
        outputs[i] = get_mapped_value(c, source->outputs.items[i].value);
}

void kiln_include(kiln_program *program, const kiln_program *source, const kiln_var *inputs,
                  kiln_var *outputs) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return);
    include_program(&(struct copier){program, source}, inputs, outputs);
    error_scope_leave(&scope);
}
