// Loop IR as text.
#include "jit/ir/ir.h"

#include <inttypes.h>

static const char *const op_names[] = {
#define X(op, name, purity) name,
    IR_OPS(X)
#undef X
};

static void print_result(struct text *text, const struct ir_instruction *instruction, int value) {
    struct ir_type type = instruction->type;
    enum ir_op op = instruction->op;
    if (op == IR_BUFFER || op == IR_SCRATCH || op == IR_ADVANCE || op == IR_BARRIER ||
        (op == IR_PARAMETER && !type.lanes))
        text_append(text, "v%d = ", value);
    else if (type.lanes == 1 && op != IR_PREFETCH)
        text_append(text, "v%d: %s = ", value, kiln_dtype_name(type.dtype));
    else if (type.lanes > 1)
        text_append(text, "v%d: %sx%d = ", value, kiln_dtype_name(type.dtype), type.lanes);
}

static void print_instruction(struct text *text, const struct ir_instruction *instruction) {
    enum ir_op op = instruction->op;
    int64_t immediate = instruction->immediate;
    text_append(text, "%s", op_names[op]);
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        if (instruction->operands[i])
            text_append(text, " v%d", instruction->operands[i]);
    if (op == IR_HEADER)
        text_append(text, " %s", target_get_for_isa(immediate)->name);
    else if (op == IR_CONSTANT)
        text_append(text, " %s",
                    scalar_format((scalar){.integer = immediate}, instruction->type.dtype));
    else if (immediate || op == IR_ARGUMENT || op == IR_BUFFER || op == IR_LITERAL ||
             op == IR_PARAMETER || op == IR_PASS || op == IR_INVOKE)
        text_append(text, " #%" PRId64, immediate);
    text_append(text, "\n");
}

void ir_print(struct text *text, const struct ir_instruction *code, int count) {
    for (int value = 0, depth = 0; value < count; value++) {
        enum ir_op op = code[value].op;
        depth -= op == IR_ELSE || op == IR_END;
        text_append(text, "%*s", 2 * depth, "");
        print_result(text, &code[value], value);
        print_instruction(text, &code[value]);
        depth += op == IR_LOOP || op == IR_IF || op == IR_ELSE;
    }
}
