// A program's inputs and outputs.
#include "frontend/program/program.h"
#include "ops/op.h"

static void record_port_error(kiln_program *program, const char *kind, const char *name) {
    struct error_scope scope;
    if (!CATCH_ERROR(&scope))
        fail(kiln_last_status(), "%s %s: %s", kind, quote_name(name ? name : ""),
             kiln_last_error());
    program_record_error(program);
}

kiln_var kiln_input(kiln_program *program, const char *name, kiln_dtype dtype, kiln_dims sizes) {
    if (!program_is_valid(program))
        return KILN_NO_VAR;
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        record_port_error(program, "input", name);
        return KILN_NO_VAR;
    }
    kiln_port port = {program_reserve_name(program, &program->input_names, name)};
    REQUIRE(kiln_dtype_name(dtype), "dtype is %d, which is not an element type", dtype);
    struct shape shape = shape_from_dims(sizes.at, sizes.count);
    program->graph->instruction_index = NO_INSTRUCTION;
    for (int axis = 0; axis < shape.rank; axis++) {
        program_require_dim(program, shape.dims[axis], "shape");
        REQUIRE(!dim_get_block(shape.dims[axis]),
                "shape[%d] is %s, but an input size cannot depend on data", axis,
                dim_format(shape.dims[axis]));
        shape.dims[axis] = require_non_negative_size(
            program->graph, shape.dims[axis],
            "an entry of shape cannot be negative; kiln_symbol creates a dynamic size");
    }
    port.value =
        program_add_value(program, graph_add_input(program->graph, dtype, &shape), NO_INSTRUCTION);
    PUSH(program->arena, program->inputs, port);
    error_scope_leave(&scope);
    return port.value;
}

void kiln_output(kiln_program *program, const char *name, kiln_var value) {
    if (!program_is_valid(program))
        return;
    struct error_scope scope;
    if (CATCH_ERROR(&scope)) {
        record_port_error(program, "output", name);
        return;
    }
    kiln_port port = {program_reserve_name(program, &program->output_names, name), value};
    REQUIRE(program_find_value(program, value), "value (id %u) is not a value of this program",
            value.id);
    REQUIRE(program_find_value(program, value)->block == TOP_BLOCK,
            "value (id %u) is defined inside an if or a while: make it a result of that block",
            value.id);
    PUSH(program->arena, program->graph->outputs, program_find_value(program, value)->node);
    PUSH(program->arena, program->outputs, port);
    error_scope_leave(&scope);
}

int kiln_input_count(const kiln_program *program) {
    return program ? program->inputs.count : 0;
}

int kiln_output_count(const kiln_program *program) {
    return program ? program->outputs.count : 0;
}

kiln_port kiln_input_at(const kiln_program *program, int index) {
    return index >= 0 && index < kiln_input_count(program) ? program->inputs.items[index]
                                                           : (kiln_port){0};
}

kiln_port kiln_output_at(const kiln_program *program, int index) {
    return index >= 0 && index < kiln_output_count(program) ? program->outputs.items[index]
                                                            : (kiln_port){0};
}

void kiln_set_inputs(kiln_program *program, kiln_placeholder *inputs, int count) {
    for (int i = 0; i < count; i++)
        inputs[i].value = kiln_input(program, inputs[i].name, inputs[i].dtype, inputs[i].shape);
}

void kiln_get_inputs(const kiln_program *program, kiln_placeholder *inputs) {
    for (int i = 0; i < kiln_input_count(program); i++) {
        kiln_port port = program->inputs.items[i];
        inputs[i] = (kiln_placeholder){port.name, kiln_var_dtype(program, port.value),
                                       kiln_var_shape(program, port.value), port.value};
    }
}
