#include "jit/codegen/microkernel.h"

#include "base/dim_intern.h"

void begin_microkernel(struct emitter *e, const char *name) {
    PUSH(e->arena, e->microkernel_names, name);
    ir_begin_microkernel(e->ir, e->microkernel_names.count - 1);
    e->pointer_chains = NULL;
}

void begin_strided_microkernel(struct emitter *e, const char *name) {
    begin_microkernel(e, name);
    e->pointer_chains = NEW(e->arena, struct table);
}

dim emit_generic_size(struct emitter *e, dim size) {
    return dim_make_local(e->dims, add_argument(e, (struct argument){ARGUMENT_SIZE, .size = size}));
}

dim emit_generic_value(struct emitter *e, dim value) {
    return dim_make_local(e->dims, ir_emit_unary(e->ir, IR_OPAQUE, emit_dim(e, value), 0));
}

ir_value emit_generic_pointer(struct emitter *e, struct address address, kiln_dtype dtype) {
    return ir_emit_unary(e->ir, IR_OPAQUE, emit_element_pointer(e, address, dtype), 0);
}

struct interval emit_generic_interval(struct emitter *e, struct interval interval,
                                      int64_t alignment) {
    dim length = dim_sub(interval.end, interval.begin);
    int64_t step = dim_mod(length, alignment) == 0 ? alignment : 1;
    dim step_count = dim_div(length, step);
    interval.end = dim_add(interval.begin, dim_mul(emit_generic_value(e, step_count), step));
    return interval;
}

bool has_generic_form(dim offset, index_var_set index_vars) {
    dim stride = 0;
    FOR_EACH_INDEX_VAR (index_var, dim_get_index_vars(offset))
        if (!(index_vars & INDEX_VAR_BIT(index_var)) ||
            !dim_get_stride(offset, index_var, &stride) ||
            !(dim_is_constant(stride) || dim_is_size(dim_get_node(stride))))
            return false;
    return true;
}

dim emit_generic_offset(const struct loop_position *origin, dim offset,
                        index_var_set unrolled_vars) {
    dim generic_offset = 0, stride = 0;
    FOR_EACH_INDEX_VAR (index_var, dim_get_index_vars(offset)) {
        dim_get_stride(offset, index_var, &stride);
        if (stride != 1 && !(unrolled_vars & INDEX_VAR_BIT(index_var)))
            stride = emit_generic_size(origin->e, stride);
        dim distance =
            dim_sub(make_unbounded_index(origin->e, index_var), origin->indices[index_var]);
        generic_offset = dim_add(generic_offset, dim_mul(stride, distance));
    }
    return generic_offset;
}

struct address emit_generic_address(const struct loop_position *origin, struct address address,
                                    kiln_dtype dtype, index_var_set unrolled_vars) {
    if (!has_generic_form(address.offset, origin->bound_vars))
        return address;
    struct address start = {address.buffer, loop_position_substitute(origin, address.offset)};
    ir_value pointer = emit_generic_pointer(origin->e, start, dtype);
    return (struct address){pointer, emit_generic_offset(origin, address.offset, unrolled_vars)};
}

struct loop_position make_origin(struct emitter *e, const struct interval *intervals,
                                 index_var_set index_vars) {
    struct loop_position origin = loop_position_create(e, 1);
    FOR_EACH_INDEX_VAR (index_var, index_vars)
        loop_position_bind(&origin, index_var, intervals[index_var].begin);
    return origin;
}
