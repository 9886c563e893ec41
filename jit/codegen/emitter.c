#include "jit/codegen/emitter.h"

#include "base/dim_intern.h"
#include "base/integer.h"

struct interval make_full_interval(dim extent) {
    return (struct interval){0, extent, extent};
}

struct region make_full_region(const struct shape *shape) {
    struct region region = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        region.intervals[axis] = make_full_interval(shape->dims[axis]);
    return region;
}

// ---- Arguments

ir_value add_argument(struct emitter *e, struct argument argument) {
    bool is_size = argument.kind == ARGUMENT_SIZE;
    PUSH(e->arena, e->kernel->arguments, argument);
    return ir_append(e->ir, (struct ir_instruction){is_size ? IR_ARGUMENT : IR_BUFFER,
                                                    is_size ? IR_INDEX : IR_POINTER,
                                                    .immediate = e->kernel->arguments.count - 1});
}

static ir_value emit_argument(struct emitter *e, struct argument argument) {
    int64_t key[] = {argument.size, (intptr_t)argument.buffer, (intptr_t)argument.function};
    void **entry = table_find_or_insert(&e->arguments, e->arena, key, sizeof key);
    if (!*entry)
        *entry = arena_copy(e->arena, &(ir_value){add_argument(e, argument)}, sizeof(ir_value));
    return *(ir_value *)*entry;
}

ir_value emit_buffer(struct emitter *e, struct node *owner) {
    return emit_argument(e, (struct argument){ARGUMENT_BUFFER, .buffer = owner});
}

ir_value emit_cold_buffer(struct emitter *e, struct node *owner) {
    return emit_argument(
        e, (struct argument){ARGUMENT_BUFFER, .buffer = owner, .is_rarely_read = true});
}

ir_value emit_function_pointer(struct emitter *e, void (*function)(void)) {
    return emit_argument(e, (struct argument){ARGUMENT_FUNCTION, .function = function});
}

ir_value emit_literal(struct emitter *e, const struct node *constant, int lanes) {
    int64_t key[] = {constant->id, lanes};
    void **entry = table_find_or_insert(&e->arguments, e->arena, key, sizeof key);
    if (!*entry) {
        struct argument argument = {ARGUMENT_LITERAL};
        scalars_store(&constant->value, constant->dtype, &argument.literal, 1, 1);
        PUSH(e->arena, e->kernel->arguments, argument);
        ir_value value = ir_append(
            e->ir, (struct ir_instruction){IR_LITERAL, ir_make_vector_type(constant->dtype, lanes),
                                           .immediate = e->kernel->arguments.count - 1});
        *entry = arena_copy(e->arena, &value, sizeof value);
    }
    return *(ir_value *)*entry;
}

// ---- Index arithmetic

static bool has_locals(dim value) {
    return !dim_is_constant(value) && dim_get_node(value)->has_locals;
}

/// Returns the latest local of `value` that is earlier than `limit`, or -1.
static int64_t find_latest_local(dim value, int64_t limit) {
    if (!has_locals(value))
        return -1;
    const struct dim_node *node = dim_get_node(value);
    int64_t latest = node->kind == DIM_LOCAL && node->immediate < limit ? node->immediate : -1;
    for (int i = 0; i < node->term_count; i++)
        latest = max_i64(latest, find_latest_local(node->terms[i].monomial, limit));
    return max_i64(latest,
                   max_i64(find_latest_local(node->a, limit), find_latest_local(node->b, limit)));
}

/// Compares the locals of `a` and `b`, latest first. Operands are emitted in this order, and not in
/// that of their pool, which depends on the other kernels.
static bool has_earlier_locals(dim a, dim b) {
    int64_t local_a = INT64_MAX, local_b = INT64_MAX;
    while (local_a == local_b && local_a >= 0) {
        local_a = find_latest_local(a, local_a);
        local_b = find_latest_local(b, local_b);
    }
    return local_a < local_b;
}

/// Returns the factor with the latest locals among all terms of `sum`.
static dim find_latest_factor(const struct dim_sum *sum) {
    dim latest = 1;
    for (int i = 0; i < sum->term_count; i++) {
        for (dim rest = dim_sum_get_term(sum, i).monomial; rest != 1;) {
            dim factor = dim_split_first_factor(rest, &rest);
            latest = has_earlier_locals(factor, latest) ? latest : factor;
        }
    }
    return latest;
}

/// Returns `term` divided by `divisor` if that is one of its factors, and otherwise 0.
static dim remove_factor(struct dim_term term, dim divisor) {
    dim quotient = term.coefficient;
    for (dim rest = term.monomial; rest != 1;) {
        dim factor = dim_split_first_factor(rest, &rest);
        if (factor == divisor)
            return dim_mul(quotient, rest);
        quotient = dim_mul(quotient, factor);
    }
    return 0;
}

/// Emits remainder + coefficient * factor, for the factor with the latest locals. The other two are
/// then loop-invariant, or single arguments.
static ir_value emit_polynomial(struct emitter *e, dim value) {
    struct dim_sum sum = dim_as_sum(value);
    dim factor = find_latest_factor(&sum), coefficient = 0;
    for (int i = 0; i < sum.term_count; i++)
        coefficient = dim_add(coefficient, remove_factor(dim_sum_get_term(&sum, i), factor));
    dim remainder = dim_sub(value, dim_mul(coefficient, factor));
    ir_value partial_sum = remainder == 0 ? 0 : emit_dim(e, remainder);
    ir_value term = emit_dim(e, factor);
    if (partial_sum && coefficient == -1)
        return ir_emit_binary(e->ir, IR_SUB, partial_sum, term);
    if (coefficient != 1)
        term = ir_emit_binary(e->ir, IR_MUL, term, emit_dim(e, coefficient));
    return partial_sum ? ir_emit_binary(e->ir, IR_ADD, partial_sum, term) : term;
}

/// Divisors are sizes. A divisor of 0 means that no element is accessed, so any result is valid.
static ir_value emit_division(struct emitter *e, const struct dim_node *node) {
    struct ir *ir = e->ir;
    ir_value a = emit_dim(e, node->a), b = emit_dim(e, dim_max(node->b, 1)), quotient = 0;
    if (dim_get_lower_bound(node->a) >= 0) {
        quotient = ir_emit_binary(ir, IR_QUOTIENT, a, b);
    } else { // For a negative a, floor(a / b) is ~(~a / b).
        ir_value sign = ir_emit_binary(ir, IR_SHIFT_RIGHT, a, emit_dim(e, 63));
        quotient = ir_emit_binary(ir, IR_QUOTIENT, ir_emit_binary(ir, IR_XOR, a, sign), b);
        quotient = ir_emit_binary(ir, IR_XOR, quotient, sign);
    }
    return node->kind == DIM_DIV
               ? quotient
               : ir_emit_binary(ir, IR_SUB, a, ir_emit_binary(ir, IR_MUL, quotient, b));
}

ir_value emit_dim(struct emitter *e, dim value) {
    INVARIANT(!dim_get_index_vars(value));
    if (dim_is_constant(value))
        return ir_emit_integer(e->ir, IR_INDEX, value);
    if (!has_locals(value))
        return emit_argument(e, (struct argument){ARGUMENT_SIZE, .size = value});
    const struct dim_node *node = dim_get_node(value);
    if (node->kind == DIM_LOCAL)
        return (ir_value)node->immediate;
    if (node->kind == DIM_SUM || node->kind == DIM_PRODUCT)
        return emit_polynomial(e, value);
    if (node->kind == DIM_DIV || node->kind == DIM_MOD)
        return emit_division(e, node);
    bool swaps = has_earlier_locals(node->b, node->a);
    ir_value a = emit_dim(e, swaps ? node->b : node->a);
    return ir_emit_binary(e->ir, node->kind == DIM_MIN ? IR_MIN : IR_MAX, a,
                          emit_dim(e, swaps ? node->a : node->b));
}

dim emit_local(struct emitter *e, dim value) {
    return has_locals(value) ? dim_make_local(e->dims, emit_dim(e, value)) : value;
}

// ---- Control flow

dim emit_loop(struct emitter *e, dim begin, dim end, int64_t step) {
    dim length = dim_sub(end, begin);
    if (dim_get_lower_bound(length) > 0 && dim_get_upper_bound(length) <= step)
        return begin;
    dim origin = ir_find_open_microkernel(e->ir) ? begin : 0; // See microkernel.h.
    ir_value begin_value = emit_dim(e, dim_sub(begin, origin));
    ir_value counter = ir_begin_loop(e->ir, begin_value, emit_dim(e, dim_sub(end, origin)), step);
    return dim_add(origin, dim_make_local(e->dims, counter));
}

void emit_if_less(struct emitter *e, dim a, dim b) {
    if (dim_is_provably_le(dim_add(a, 1), b))
        return;
    ir_value a_value = emit_dim(e, a);
    ir_begin_if_less(e->ir, a_value, emit_dim(e, b));
}

/// Adds an argument that is not shared with equal values, so that a launch may overwrite it.
static dim add_mutable_argument(struct emitter *e, dim value) {
    return dim_make_local(e->dims, add_argument(e, (struct argument){ARGUMENT_SIZE, .size = value,
                                                                     .is_mutable = true}));
}

/// Returns the interval of tile `*task % tile_count` along `axis`, and divides `*task` by
/// tile_count.
static struct interval emit_tile_interval(struct emitter *e, struct tile_axis *axis, dim *task) {
    dim size = axis->size, begin = 0, end = axis->extent, tile_count = dim_ceil_div(end, size);
    bool is_tile_full = dim_is_constant(size) && dim_mod(end, size) == 0;
    if (axis->root_axes) {
        axis->range_argument = e->kernel->arguments.count;
        begin = add_mutable_argument(e, begin);
        end = add_mutable_argument(e, end);
        tile_count = add_mutable_argument(e, tile_count);
        is_tile_full = size == 1;
    }
    dim tile_begin = emit_local(e, dim_add(begin, dim_mul(dim_mod(*task, tile_count), size)));
    dim tile_end = dim_add(tile_begin, size);
    *task = emit_local(e, dim_div(*task, tile_count));
    return (struct interval){tile_begin,
                             is_tile_full ? tile_end : emit_local(e, dim_min(tile_end, end)), size};
}

void emit_task_loop(struct emitter *e, struct interval *intervals) {
    struct tiling *tiling = &e->kernel->tiling;
    tiling_finish(tiling, e->dims, e->target->nominal_cache_bytes);
    ir_value begin = ir_append(e->ir, (struct ir_instruction){IR_TASK_BEGIN, IR_INDEX});
    ir_value end = ir_append(e->ir, (struct ir_instruction){IR_TASK_END, IR_INDEX});
    dim task = dim_make_local(e->dims, ir_begin_loop(e->ir, begin, end, 1));
    for (int i = tiling->rank - 1; i >= 0; i--) {
        struct tile_axis *axis = &tiling->axes[i];
        intervals[i] = dim_is_provably_le(axis->extent, axis->size)
                           ? make_full_interval(axis->extent)
                           : emit_tile_interval(e, axis, &task);
    }
}

// ---- Memory

static ir_value emit_pointer_add(struct emitter *e, ir_value pointer, dim count, int element_size) {
    if (count == 0)
        return pointer;
    return ir_append(e->ir, (struct ir_instruction){IR_ADVANCE, IR_POINTER,
                                                    .operands = {pointer, emit_dim(e, count)},
                                                    .immediate = element_size});
}

ir_value emit_scratch(struct emitter *e, dim bytes) {
    dim start = e->kernel->scratch_bytes;
    e->kernel->scratch_bytes = dim_add(start, dim_round_up(bytes, DATA_ALIGNMENT));
    return emit_pointer_add(e, ir_append(e->ir, (struct ir_instruction){IR_SCRATCH}), start, 1);
}

struct address emit_node_address(struct emitter *e, struct node *node) {
    struct storage storage = schedule_get_storage(e->schedule, node);
    return (struct address){emit_buffer(e, storage.owner), storage.offset};
}

struct address emit_advance(struct emitter *e, struct address address, kiln_dtype dtype) {
    struct dim_sum sum = dim_as_sum(address.offset);
    dim folded_offset = 0;
    for (int i = 0; i < sum.term_count; i++) {
        struct dim_term term = dim_sum_get_term(&sum, i);
        if (!dim_get_index_vars(term.monomial))
            folded_offset = dim_add(folded_offset, dim_mul(term.coefficient, term.monomial));
    }
    return (struct address){
        emit_pointer_add(e, address.buffer, folded_offset, dtype_get_size(dtype)),
        dim_sub(address.offset, folded_offset)};
}

ir_value emit_element_pointer(struct emitter *e, struct address address, kiln_dtype dtype) {
    address = emit_advance(e, address, dtype);
    return emit_pointer_add(e, address.buffer, address.offset, dtype_get_size(dtype));
}

/// Returns whether every term of `value` is a multiple of an argument.
static bool is_sum_of_arguments(const struct emitter *e, dim value) {
    struct dim_sum sum = dim_as_sum(value);
    for (int i = 0; i < sum.term_count; i++) {
        const struct dim_node *node = dim_get_node(dim_sum_get_term(&sum, i).monomial);
        if (node->has_locals &&
            (node->kind != DIM_LOCAL || e->ir->code.items[node->immediate].op != IR_ARGUMENT))
            return false;
    }
    return true;
}

/// Returns the pointer to `address`, from that of the previous access to its buffer if possible.
static ir_value emit_chained_pointer(struct emitter *e, struct address address, int element_size) {
    void **entry =
        table_find_or_insert(e->pointer_chains, e->arena, &address.buffer, sizeof address.buffer);
    struct address *previous = *entry = *entry ? *entry : NEW(e->arena, struct address);
    dim distance = dim_sub(address.offset, previous->offset);
    ir_value pointer = previous->buffer;
    if (pointer && ir_is_in_scope(e->ir, pointer) && is_sum_of_arguments(e, distance))
        pointer = emit_pointer_add(e, pointer, distance, element_size);
    else
        pointer =
            ir_emit_unary(e->ir, IR_BARRIER,
                          emit_pointer_add(e, address.buffer, address.offset, element_size), 0);
    *previous = (struct address){pointer, address.offset};
    return pointer;
}

/// The constant part of the offset goes into the immediate, so that unrolled accesses share the
/// rest.
static struct ir_instruction make_memory_access(struct emitter *e, enum ir_op op,
                                                struct ir_type type, struct address address,
                                                dim count) {
    int64_t constant = dim_as_sum(address.offset).constant;
    address.offset = dim_sub(address.offset, constant);
    if (e->pointer_chains && ir_find_open_microkernel(e->ir))
        address = (struct address){emit_chained_pointer(e, address, dtype_get_size(type.dtype))};
    struct ir_instruction access = {op, type, {address.buffer}, .immediate = constant};
    access.operands[1] = emit_dim(e, address.offset);
    access.operands[2] = count == type.lanes ? 0 : emit_dim(e, count);
    return access;
}

ir_value emit_load(struct emitter *e, struct ir_type type, struct address address, dim count) {
    return ir_append(e->ir, make_memory_access(e, IR_LOAD, type, address, count));
}

void emit_store(struct emitter *e, ir_value value, struct address address, dim count) {
    struct ir_instruction store =
        make_memory_access(e, IR_STORE, ir_get_type(e->ir, value), address, count);
    store.type = IR_POINTER;
    store.operands[3] = value;
    ir_append(e->ir, store);
}

dim emit_index_load(struct emitter *e, ir_value pointer, dim offset) {
    return dim_make_local(e->dims, emit_load(e, IR_INDEX, (struct address){pointer, offset}, 1));
}

void emit_prefetch(struct emitter *e, kiln_dtype dtype, struct address address) {
    ir_append(e->ir, make_memory_access(e, IR_PREFETCH, ir_make_vector_type(dtype, 1), address, 1));
}
