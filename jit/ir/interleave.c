// Reordering for instruction-level parallelism. GCC cannot do it, as it does not know the latencies
// of inline assembly, and a processor's window is shorter than a polynomial and its exponential.
#include "jit/ir/ir.h"

/// Instructions that were removed from the end of the code, to be appended again.
struct removed_code {
    struct ir *ir;
    ir_value first;
    const struct ir_instruction *instructions;
    ir_value *new_values; ///< By old value - `first`. 0 until it is appended.
};

/// Returns the new value of `old`, and first appends it if necessary.
static ir_value append_again(const struct removed_code *code, ir_value old) {
    if (old < code->first)
        return old;
    ir_value *value = &code->new_values[old - code->first];
    if (!*value) {
        struct ir_instruction instruction = code->instructions[old - code->first];
        for (int i = 0; i < IR_MAX_OPERANDS; i++)
            instruction.operands[i] = append_again(code, instruction.operands[i]);
        *value = ir_append(code->ir, instruction);
    }
    return *value;
}

void ir_interleave(struct ir *ir, const ir_value *starts, ir_value *results, int count) {
    ir_value first = starts[0], end = ir->code.count;
    for (ir_value value = first; value < end; value++)
        if (ir_get_purity(ir->code.items[value].op) != IR_PURE &&
            ir->code.items[value].op != IR_CONSTANT)
            return;
    struct removed_code code = {
        ir, first,
        arena_copy(ir->arena, ir->code.items + first, (end - first) * sizeof *ir->code.items),
        NEW_ARRAY(ir->arena, ir_value, end - first)};
    ir->code.count = ir->enclosing_blocks.count = first;
    // Each computation advances by one instruction in turn. Constants do not count, since only the
    // first computation defines them.
    ir_value *cursors = arena_copy(ir->arena, starts, count * sizeof *starts);
    for (ir_value step = first; step < starts[1]; step++) {
        for (int i = 0; i < count; i++) {
            ir_value limit = i + 1 < count ? starts[i + 1] : end;
            while (cursors[i] < limit && code.instructions[cursors[i] - first].op == IR_CONSTANT)
                cursors[i]++;
            if (cursors[i] < limit)
                append_again(&code, cursors[i]++);
        }
    }
    for (int i = 0; i < count; i++)
        results[i] = append_again(&code, results[i]);
}
