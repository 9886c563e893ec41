// Appending an instruction: checking it against the op table, copying it, and lowering it.
#include "frontend/program/deferred.h"
#include "hlir/control.h"
#include "ops/op.h"

#include <string.h>

static const char *const type_names[] = {"a bool",   "an integer",      "a float",
                                         "a string", "an element type", "a list of integers",
                                         "a tensor"};

/// A tensor attribute in a program.
struct stored_tensor {
    kiln_tensor tensor;
    struct blob *blob; ///< If set, tensor.data is NULL until instruction_load_data.
};

static bool is_constant_op(const char *name) {
    return name == constant_ops[0].name;
}

/// `data`, if it has a blob, replaces tensor->data.
static const kiln_tensor *copy_tensor(kiln_program *program, const struct op *op,
                                      const kiln_tensor *tensor, const char *name,
                                      struct blob_range data) {
    for (int axis = 0; tensor && axis < tensor->shape.count && axis < MAX_RANK; axis++)
        program_require_dim(program, tensor->shape.at[axis], "the tensor's shape");
    size_t size = tensor_validate(tensor);
    struct bytes bytes = {data.blob ? NULL : tensor->data, size};
    REQUIRE(bytes.data || data.blob || bytes.size == 0, "%s has %zu bytes, but its data is NULL",
            name, bytes.size);
    INVARIANT(!data.blob || data.size == bytes.size);
    struct stored_tensor *copy = NEW(program->arena, struct stored_tensor);
    copy->tensor = (kiln_tensor){tensor->dtype, tensor->shape};
    if (is_constant_op(op->name) && bytes.size > MAX_INLINE_CONSTANT_BYTES) {
        copy->blob =
            data.blob ? blob_retain_range(program->arena, data) : blob_copy(program->arena, bytes);
    } else {
        bytes = data.blob ? blob_read_bytes(get_scratch_arena(), data) : bytes;
        copy->tensor.data = arena_copy(program->arena, bytes.data, bytes.size);
    }
    return &copy->tensor;
}

static struct blob *get_blob(const char *op_name, const kiln_attribute *attributes) {
    return is_constant_op(op_name) ? ((const struct stored_tensor *)attributes[0].as.tensor)->blob
                                   : NULL;
}

static kiln_ints copy_ints(kiln_program *program, kiln_ints list, const char *name) {
    REQUIRE(list.count >= 0 && (list.at || list.count == 0),
            "%s is not a valid list: the pointer is %s and count is %d", name,
            list.at ? "set" : "NULL", list.count);
    for (int i = 0; i < list.count; i++)
        program_require_dim(program, list.at[i], name);
    return (kiln_ints){arena_copy(program->arena, list.at, list.count * sizeof *list.at),
                       list.count};
}

static const char *copy_string(kiln_program *program, const char *string,
                               const struct attribute_spec *spec) {
    REQUIRE(string || spec->choices, "%s is NULL", spec->default_value.name);
    REQUIRE(string, "%s is NULL or an invalid enumerator, but must be one of %s",
            spec->default_value.name, spec->choices);
    REQUIRE(!spec->choices || find_choice_index(spec->choices, string) >= 0,
            "%s is %s, but must be one of %s", spec->default_value.name, quote_name(string),
            spec->choices);
    return arena_copy_string(program->arena, string);
}

static kiln_attribute copy_attribute(kiln_program *program, kiln_attribute copy,
                                     const struct attribute_spec *spec) {
    const char *name = copy.name = spec->default_value.name;
    REQUIRE(copy.type == spec->default_value.type, "%s must be %s, but is %s", name,
            type_names[spec->default_value.type],
            (unsigned)copy.type < COUNT_OF(type_names)
                ? type_names[copy.type]
                : scratch_format("of the invalid type %d", copy.type));
    switch (copy.type) {
    case KILN_ATTRIBUTE_INT: program_require_dim(program, copy.as.integer, name); break;
    case KILN_ATTRIBUTE_STRING: copy.as.string = copy_string(program, copy.as.string, spec); break;
    case KILN_ATTRIBUTE_INTS: copy.as.ints = copy_ints(program, copy.as.ints, name); break;
    case KILN_ATTRIBUTE_DTYPE:
        REQUIRE(kiln_dtype_name(copy.as.dtype), "%s is %d, which is not an element type", name,
                copy.as.dtype);
        break;
    default: break;
    }
    return copy;
}

/// Reserves the symbol name prefix `requested`, or generates one if it is empty. The prefix is
/// stored in the instruction, so its symbols keep their names in a copy or a file.
static const char *reserve_symbol_prefix(kiln_program *program, const struct op *op,
                                         const char *requested) {
    const char *prefix =
        *requested ? requested : scratch_format("%s%d", op->name, program->instructions.count);
    while (!*requested && table_find_name(&program->symbol_prefixes, prefix))
        prefix = scratch_format("%s_", prefix);
    return program_reserve_name(program, &program->symbol_prefixes, prefix);
}

/// Returns all attributes of `op` in the table's order, with defaults for those that are omitted.
static kiln_attribute *complete_attributes(kiln_program *program, const struct op *op,
                                           const kiln_instruction *instruction,
                                           struct blob_range tensor_data) {
    int count = op_count_attributes(op);
    kiln_attribute *attributes = NEW_ARRAY(program->arena, kiln_attribute, count);
    REQUIRE(instruction->attributes || instruction->attribute_count == 0,
            "attributes is NULL, but attribute_count is %d", instruction->attribute_count);
    for (int i = 0; i < instruction->attribute_count; i++) {
        const char *name = instruction->attributes[i].name ? instruction->attributes[i].name : "";
        int index = op_get_attribute_index(op, name);
        REQUIRE(!attributes[index].name, "attribute %s is given twice", name);
        attributes[index] = instruction->attributes[i];
    }
    for (int index = 0; index < count; index++) {
        const char *name = attributes[index].name;
        if (!name)
            continue;
        attributes[index] = copy_attribute(program, attributes[index], &op->attributes[index]);
        if (attributes[index].type == KILN_ATTRIBUTE_TENSOR)
            attributes[index].as.tensor =
                copy_tensor(program, op, attributes[index].as.tensor, name, tensor_data);
    }
    for (int i = 0; i < count; i++) {
        REQUIRE(attributes[i].name || !op->attributes[i].required,
                "required attribute %s is missing", op->attributes[i].default_value.name);
        if (!attributes[i].name)
            attributes[i] = op->attributes[i].default_value;
        if (strcmp(attributes[i].name, "symbol") == 0)
            attributes[i].as.string = reserve_symbol_prefix(program, op, attributes[i].as.string);
    }
    return attributes;
}

static struct node **get_operand_nodes(const kiln_program *program,
                                       const kiln_instruction *instruction) {
    REQUIRE(instruction->operand_count >= 0 &&
                (instruction->operands || instruction->operand_count == 0),
            "operands is not a valid list: the pointer is %s and operand_count is %d",
            instruction->operands ? "set" : "NULL", instruction->operand_count);
    struct node **nodes = NEW_ARRAY(get_scratch_arena(), struct node *, instruction->operand_count);
    for (int i = 0; i < instruction->operand_count; i++) {
        const struct value *value = program_find_value(program, instruction->operands[i]);
        REQUIRE(value, "operand %d (id %u) is not a value of this program", i,
                instruction->operands[i].id);
        REQUIRE(graph_is_block_in_scope(program->graph, value->block),
                "operand %d (id %u) belongs to a block that has ended", i,
                instruction->operands[i].id);
        nodes[i] = value->node;
    }
    return nodes;
}

static kiln_var append_instruction(kiln_program *program, const kiln_instruction *instruction,
                                   struct blob_range tensor_data) {
    const struct op *op = op_find(instruction->op);
    if (program->instructions.count == KILN_MAX_INSTRUCTIONS)
        fail(KILN_UNSUPPORTED, "the program would exceed the limit of %d instructions",
             KILN_MAX_INSTRUCTIONS);
    int index = program->graph->instruction_index = program->instructions.count;
    node_list nodes = {0};
    struct lowering lowering = {program->graph,
                                op,
                                get_operand_nodes(program, instruction),
                                instruction->operand_count,
                                complete_attributes(program, op, instruction, tensor_data),
                                &nodes};
    lowering.blob = get_blob(op->name, lowering.attributes);
    if (strcmp(op->name, "parameter") == 0)
        PUSH(program->arena, program->parameters,
             program_reserve_name(program, &program->parameter_names,
                                  lowering.attributes[0].as.string));
    if (!lower_deferred(program, &lowering))
        op_lower(&lowering);

    kiln_var *results = NEW_ARRAY(program->arena, kiln_var, nodes.count + 1);
    for (int i = 0; i < nodes.count; i++)
        results[i] = program_add_value(program, nodes.items[i], index);
    kiln_instruction *stored = NEW(program->arena, kiln_instruction);
    *stored = (kiln_instruction){op->name,
                                 .operand_count = instruction->operand_count,
                                 .attributes = lowering.attributes,
                                 .attribute_count = op_count_attributes(op),
                                 .results = results,
                                 .result_count = nodes.count};
    stored->operands = arena_copy(program->arena, instruction->operands,
                                  instruction->operand_count * sizeof(kiln_var));
    stored->name = instruction->name ? arena_copy_string(program->arena, instruction->name)
                                     : program->instruction_name;
    PUSH(program->arena, program->instructions, stored);
    return results[0];
}

/// Fails with the last error, prefixed by the instruction's label and its operands' types.
static _Noreturn void fail_with_instruction(const kiln_program *program,
                                            kiln_instruction instruction) {
    enum { MAX_PRINTED_OPERANDS = 8 };
    struct text text = text_create(get_scratch_arena());
    instruction.name = instruction.name ? instruction.name : program->instruction_name;
    text_append(&text, "%s", format_instruction_label(&instruction, program->instructions.count));
    for (int i = 0;
         instruction.operands && i < instruction.operand_count && i <= MAX_PRINTED_OPERANDS; i++) {
        kiln_var operand = instruction.operands[i];
        const char *type = program_find_value(program, operand)
                               ? program_format_value_type(program, operand)
                               : "?";
        text_append(&text, "%s%.300s", i ? ", " : " of ", i == MAX_PRINTED_OPERANDS ? "..." : type);
    }
    fail(kiln_last_status(), "%s: %s", text.chars, kiln_last_error());
}

static void record_instruction_error(kiln_program *program, const kiln_instruction *instruction) {
    struct error_scope scope;
    if (!CATCH_ERROR(&scope))
        fail_with_instruction(program, *instruction);
    program_record_error(program);
}

kiln_var program_append(kiln_program *program, const kiln_instruction *instruction,
                        struct blob_range tensor_data) {
    if (!program_is_valid(program))
        return KILN_NO_VAR;
    if (!instruction || !instruction->op) {
        set_last_error(KILN_INVALID, "instruction #%d: %s is NULL", program->instructions.count,
                       instruction ? "op" : "instruction");
        program_record_error(program);
        return KILN_NO_VAR;
    }
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        record_instruction_error(program, instruction);
        return KILN_NO_VAR;
    }
    kiln_var result = append_instruction(program, instruction, tensor_data);
    error_scope_leave(&scope);
    return result;
}

kiln_var kiln_append(kiln_program *program, const kiln_instruction *instruction) {
    return program_append(program, instruction, (struct blob_range){0});
}

void kiln_set_name(kiln_program *program, const char *name) {
    struct error_scope scope;
    ENTER_BUILDER_SCOPE_OR(&scope, program, return);
    program->instruction_name = name ? arena_copy_string(program->arena, name) : NULL;
    error_scope_leave(&scope);
}

int kiln_program_size(const kiln_program *program) {
    return program ? program->instructions.count : 0;
}

const kiln_instruction *program_get_instruction(const kiln_program *program, int index) {
    return index >= 0 && index < kiln_program_size(program) ? program->instructions.items[index]
                                                            : NULL;
}

struct blob *instruction_get_blob(const kiln_instruction *instruction) {
    return get_blob(instruction->op, instruction->attributes);
}

bool instruction_load_data(const kiln_instruction *instruction) {
    if (!instruction_get_blob(instruction))
        return true;
    struct error_scope scope;
    if (CATCH_ERROR(&scope))
        return false;
    // Several threads may read one program. Only the first stores the pointer.
    const void *expected = NULL;
    __atomic_compare_exchange_n(&((kiln_tensor *)instruction->attributes[0].as.tensor)->data,
                                &expected, blob_load(instruction_get_blob(instruction)), false,
                                __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    error_scope_leave(&scope);
    return true;
}

const kiln_instruction *kiln_instruction_at(const kiln_program *program, int index) {
    const kiln_instruction *instruction = program_get_instruction(program, index);
    if (instruction)
        instruction_load_data(instruction);
    return instruction;
}
