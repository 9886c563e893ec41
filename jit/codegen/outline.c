#include "jit/codegen/outline.h"

/// The arguments of a function's callee, which are appended to its own once those are known.
struct call {
    int offset_index; ///< The caller's argument that says where they start.
    argument_list arguments;
};

/// The kernel or a microkernel, as it is copied from the emitter's code.
struct function {
    struct emitter *e;
    struct microkernel_set *microkernels;
    bool *is_copied; ///< By the emitter's argument index, for all functions.
    bool is_kernel;
    bool hides_constants; ///< Whether each use of a size gets its own argument.
    ir_value *values;     ///< By source value: its copy, or 0.
    LIST(struct ir_instruction) code;
    argument_list arguments;
    LIST(struct call) calls;
    LIST(ir_value) parameters; ///< Source values, which the caller passes.
};

static const struct ir_instruction *get_source(const struct emitter *e, ir_value value) {
    return &e->ir->code.items[value];
}

static ir_value append(struct function *f, struct ir_instruction instruction) {
    PUSH(f->e->arena, f->code, instruction);
    return f->code.count - 1;
}

static struct function create_function(struct emitter *e, struct microkernel_set *microkernels,
                                       bool *is_copied) {
    struct function f = {e, microkernels, is_copied,
                         .values = NEW_ARRAY(e->arena, ir_value, e->ir->code.count)};
    append(&f, *get_source(e, 0));
    return f;
}

// ---- Operands

static int append_argument(struct function *f, struct argument argument) {
    PUSH(f->e->arena, f->arguments, argument);
    return f->arguments.count - 1;
}

/// Gives `f` a copy of the emitter's argument `index`, and returns the index of the copy.
static int copy_argument(struct function *f, int64_t index) {
    struct argument argument = f->e->kernel->arguments.items[index];
    argument.is_duplicate = f->is_copied[index];
    f->is_copied[index] = true;
    return append_argument(f, argument);
}

static ir_value append_size(struct function *f, dim size) {
    int index = append_argument(f, (struct argument){ARGUMENT_SIZE, .size = size});
    return append(f, (struct ir_instruction){IR_ARGUMENT, IR_INDEX, .immediate = index});
}

/// Returns whether `in` reads an argument that every launch leaves as it is.
static bool reads_fixed_argument(const struct emitter *e, const struct ir_instruction *in) {
    return (in->op == IR_ARGUMENT || in->op == IR_BUFFER || in->op == IR_LITERAL) &&
           !e->kernel->arguments.items[in->immediate].is_mutable;
}

static bool is_hidden_constant(const struct function *f, const struct ir_instruction *in) {
    return f->hides_constants && in->op == IR_CONSTANT && in->type.dtype == KILN_I64 &&
           (in->immediate < -1 || in->immediate > 1) && dim_is_constant(in->immediate);
}

static ir_value append_parameter(struct function *f, ir_value value) {
    const struct ir_instruction *in = get_source(f->e, value);
    bool is_index = in->type.lanes == 1 && in->type.dtype == KILN_I64;
    INVARIANT(in->op != IR_VARIABLE && (is_index || in->type.lanes == 0));
    PUSH(f->e->arena, f->parameters, value);
    return append(
        f, (struct ir_instruction){IR_PARAMETER, in->type, .immediate = f->parameters.count - 1});
}

/// Returns the copy of `value`. If it is invariant, or defined outside the function's block, the
/// first use makes that copy.
static ir_value map_value(struct function *f, ir_value value) {
    struct ir_instruction in = *get_source(f->e, value);
    if (!value || f->values[value])
        return f->values[value];
    if (is_hidden_constant(f, &in))
        return append_size(f, in.immediate);
    if (reads_fixed_argument(f->e, &in)) {
        in.immediate = copy_argument(f, in.immediate);
        return f->hides_constants ? append(f, in) : (f->values[value] = append(f, in));
    }
    bool is_own = f->is_kernel || in.op == IR_CONSTANT || in.op == IR_LANE_INDICES;
    return f->values[value] = is_own ? append(f, in) : append_parameter(f, value);
}

// ---- Blocks

/// Returns the IR_END of the block that `start` opens.
static ir_value find_block_end(const struct emitter *e, ir_value start) {
    ir_value value = start;
    for (int depth = 1; depth > 0;) {
        enum ir_op op = get_source(e, ++value)->op;
        depth += (op == IR_LOOP || op == IR_IF || op == IR_MICROKERNEL) - (op == IR_END);
    }
    return value;
}

/// Returns whether the instructions [begin, end) call microkernels, and only those access memory.
static bool only_makes_calls(const struct emitter *e, ir_value begin, ir_value end) {
    bool has_calls = false;
    for (ir_value value = begin; value < end; value++) {
        enum ir_op op = get_source(e, value)->op;
        if (op == IR_LOAD || op == IR_STORE)
            return false;
        has_calls |= op == IR_MICROKERNEL;
        value = op == IR_MICROKERNEL ? find_block_end(e, value) : value;
    }
    return has_calls;
}

static struct bytes get_code(const struct function *f) {
    return (struct bytes){f->code.items, f->code.count * sizeof *f->code.items};
}

static int intern_microkernel(const struct function *f, const char *name) {
    struct arena *arena = f->e->schedule->graph->arena;
    struct microkernel_set *set = f->microkernels;
    struct bytes code = get_code(f);
    void **index = table_find_or_insert(&set->indices, arena, code.data, code.size);
    if (!*index) {
        code.data = arena_copy(arena, code.data, code.size);
        PUSH(arena, set->list, (struct microkernel){name, code});
        *index = arena_copy(arena, &(int){set->list.count - 1}, sizeof(int));
    }
    return *(int *)*index;
}

static void copy_function(struct function *f, ir_value begin, ir_value end);

/// Makes a microkernel of the block from `start` to `end`, and appends its call to `caller`.
static void outline_block(struct function *caller, ir_value start, ir_value end) {
    struct emitter *e = caller->e;
    struct function callee = create_function(e, caller->microkernels, caller->is_copied);
    copy_function(&callee, start + 1, end);
    for (int i = 0; i < callee.parameters.count; i++) {
        ir_value value = map_value(caller, callee.parameters.items[i]);
        append(caller, (struct ir_instruction){IR_PASS, .operands = {value}, .immediate = i});
    }
    const char *name = e->microkernel_names.items[get_source(e, start)->immediate];
    struct argument function = {ARGUMENT_MICROKERNEL,
                                .microkernel_index = intern_microkernel(&callee, name)};
    append(caller,
           (struct ir_instruction){IR_INVOKE, .immediate = append_argument(caller, function)});
    int offset_index = append_argument(caller, (struct argument){ARGUMENT_SIZE});
    PUSH(e->arena, caller->calls, (struct call){offset_index, callee.arguments});
}

static ir_value copy_instruction(struct function *f, struct ir_instruction in) {
    for (int i = 0; i < IR_MAX_OPERANDS; i++)
        in.operands[i] = map_value(f, in.operands[i]);
    if (in.op == IR_LOOP && f->hides_constants && in.immediate > 1) {
        in.operands[2] = append_size(f, in.immediate);
        in.immediate = 0;
    }
    return in.op == IR_OPAQUE ? in.operands[0] : append(f, in);
}

/// Fills `f` from the source instructions [begin, end).
static void copy_function(struct function *f, ir_value begin, ir_value end) {
    f->hides_constants = only_makes_calls(f->e, begin, end);
    for (ir_value value = begin; value < end; value++) {
        const struct ir_instruction *in = get_source(f->e, value);
        if (in->op == IR_MICROKERNEL) {
            ir_value start = value;
            value = find_block_end(f->e, start);
            outline_block(f, start, value);
        } else if (ir_get_purity(in->op) != IR_KERNEL_INVARIANT) {
            f->values[value] = copy_instruction(f, *in);
        }
    }
    FOR_EACH (call, f->calls) {
        f->arguments.items[call->offset_index].size = f->arguments.count;
        FOR_EACH (argument, call->arguments)
            append_argument(f, *argument);
    }
}

// ---- The kernel

/// Makes the tiling's ranges the kernel's first arguments, in their order, and reads them.
static void copy_mutable_arguments(struct function *f) {
    struct kernel *kernel = f->e->kernel;
    int *indices = NEW_ARRAY(f->e->arena, int, kernel->arguments.count);
    for (ir_value value = 1; value < f->e->ir->code.count; value++) {
        struct ir_instruction in = *get_source(f->e, value);
        if (in.op == IR_ARGUMENT && !reads_fixed_argument(f->e, &in)) {
            indices[in.immediate] = copy_argument(f, in.immediate);
            in.immediate = indices[in.immediate];
            f->values[value] = append(f, in);
        }
    }
    for (int i = 0; i < kernel->tiling.rank; i++)
        if (kernel->tiling.axes[i].range_argument != NO_RANGE)
            kernel->tiling.axes[i].range_argument = indices[kernel->tiling.axes[i].range_argument];
}

void outline_microkernels(struct emitter *e, struct microkernel_set *microkernels) {
    struct kernel *kernel = e->kernel;
    struct function f =
        create_function(e, microkernels, NEW_ARRAY(e->arena, bool, kernel->arguments.count));
    f.is_kernel = true;
    copy_mutable_arguments(&f);
    copy_function(&f, 1, e->ir->code.count);
    for (int i = 0; i < kernel->arguments.count; i++)
        if (kernel->arguments.items[i].kind == ARGUMENT_BUFFER && !f.is_copied[i])
            copy_argument(&f, i); // The plan expects every buffer of the group.

    struct arena *arena = e->schedule->graph->arena;
    kernel->code = arena_copy(arena, f.code.items, get_code(&f).size);
    kernel->code_length = f.code.count;
    kernel->arguments = (argument_list){
        arena_copy(arena, f.arguments.items, f.arguments.count * sizeof *f.arguments.items),
        f.arguments.count, f.arguments.count};
}
