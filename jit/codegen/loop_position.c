#include "jit/codegen/loop_position.h"

#include "base/integer.h"

#include <stdlib.h>

struct loop_position loop_position_create(struct emitter *e, int lanes) {
    return (struct loop_position){.e = e,
                                  .lanes = lanes,
                                  .row_length = 1,
                                  .usable_lanes = lanes,
                                  .vector_var = NO_INDEX_VAR,
                                  .unroll_factor = 1,
                                  .last_lane_count = lanes};
}

void loop_position_bind(struct loop_position *position, int index_var, dim index) {
    position->bound_vars |= INDEX_VAR_BIT(index_var);
    position->indices[index_var] = index;
}

void loop_position_bind_vector(struct loop_position *position, int index_var, dim index,
                               dim length) {
    loop_position_bind(position, index_var, index);
    position->vector_var = index_var;
    position->unroll_factor =
        dim_is_constant(length) ? (int)ceil_divide(length, position->usable_lanes) : 1;
    position->last_lane_count =
        dim_sub(length, (int64_t)(position->unroll_factor - 1) * position->usable_lanes);
}

bool varies_across_lanes(const struct loop_position *position, index_var_set index_vars) {
    return position->vector_var != NO_INDEX_VAR && index_vars & INDEX_VAR_BIT(position->vector_var);
}

dim loop_position_substitute(const struct loop_position *position, dim value) {
    return dim_simplify_div_mod(dim_substitute(value, position->bound_vars, position->indices));
}

/// Returns the number of active lanes in unrolled vector `vector_index`.
static dim get_active_lane_count(const struct loop_position *position, int vector_index) {
    return vector_index == position->unroll_factor - 1 ? position->last_lane_count
                                                       : position->usable_lanes;
}

// ---- Lanes

static ir_value emit_lane_numbers(const struct loop_position *position, struct ir_type type) {
    return ir_append(position->e->ir, (struct ir_instruction){IR_LANE_INDICES, type});
}

static ir_value emit_dim_splat(const struct loop_position *position, kiln_dtype dtype, dim value) {
    struct ir *ir = position->e->ir;
    return ir_emit_splat(ir, ir_emit_convert(ir, emit_dim(position->e, value), dtype),
                         position->lanes);
}

ir_value emit_active_lane_mask(const struct loop_position *position, int vector_index,
                               struct ir_type value_type) {
    dim active_count = get_active_lane_count(position, vector_index);
    if (active_count == position->lanes)
        return 0;
    struct ir_type type = ir_get_integer_type(value_type);
    ir_value numbers = emit_lane_numbers(position, type);
    return ir_emit_binary(position->e->ir, IR_LESS, numbers,
                          emit_dim_splat(position, type.dtype, active_count));
}

/// Returns the index expression `value` in `lane`. Inactive lanes repeat the last active lane.
static dim substitute_for_lane(const struct loop_position *position, int vector_index, int lane,
                               dim value) {
    struct loop_position lane_position = *position;
    if (position->vector_var != NO_INDEX_VAR) {
        dim active_lane =
            lane ? dim_min(lane, dim_sub(get_active_lane_count(position, vector_index), 1)) : 0;
        dim *index = &lane_position.indices[position->vector_var];
        *index =
            dim_add(*index, dim_add((int64_t)vector_index * position->usable_lanes, active_lane));
    }
    return loop_position_substitute(&lane_position, value);
}

static struct address get_lane_address(const struct loop_position *position, int vector_index,
                                       int lane, struct address address) {
    return (struct address){address.buffer,
                            substitute_for_lane(position, vector_index, lane, address.offset)};
}

/// Returns whether `value` is linear in the lane number, and if so sets `*stride`.
static bool get_lane_stride(const struct loop_position *position, dim value, dim *stride) {
    *stride = 0;
    if (!varies_across_lanes(position, dim_get_index_vars(value)))
        return true;
    bool is_linear = dim_get_stride(value, position->vector_var, stride);
    *stride = loop_position_substitute(position, *stride);
    return is_linear;
}

// ---- Loads, stores and indices

ir_value emit_lane_load(const struct loop_position *position, int vector_index, int lane,
                        kiln_dtype dtype, struct address address) {
    return emit_load(position->e, ir_make_vector_type(dtype, 1),
                     get_lane_address(position, vector_index, lane, address), 1);
}

/// `stride` is 0, 1, or -1. With -1, all lanes must be active.
static ir_value emit_unit_or_zero_stride_load(const struct loop_position *position,
                                              int vector_index, kiln_dtype dtype,
                                              struct address address, int stride) {
    struct address first = get_lane_address(position, vector_index, 0, address);
    if (stride == 0)
        return ir_emit_splat(position->e->ir,
                             emit_lane_load(position, vector_index, 0, dtype, address),
                             position->lanes);
    struct ir_type type = ir_make_vector_type(dtype, position->lanes);
    if (stride == 1)
        return emit_load(position->e, type, first, get_active_lane_count(position, vector_index));
    first.offset = dim_sub(first.offset, position->lanes - 1);
    return ir_emit_unary(position->e->ir, IR_SWAP,
                         emit_load(position->e, type, first, position->lanes), position->lanes - 1);
}

bool can_permute_loads(const struct target *target, kiln_dtype dtype, int lanes) {
    int size = dtype_get_size(dtype);
    return (target->permute_element_sizes & size) != 0 &&
           (size == 1 ? lanes == 16 : lanes * size >= (size == 2 ? 16 : 32));
}

/// Sets `lane_offsets[i]` to `value` in lane i minus `value` in lane 0, or to 0 for an inactive
/// lane. Returns false if any of them is not constant.
static bool get_lane_offsets(const struct loop_position *position, int vector_index, dim value,
                             int64_t *lane_offsets) {
    dim active_count = get_active_lane_count(position, vector_index),
        first = substitute_for_lane(position, vector_index, 0, value);
    for (int lane = 0; lane < position->lanes; lane++) {
        if (!dim_is_constant(active_count))
            return false;
        lane_offsets[lane] =
            lane < active_count
                ? dim_sub(substitute_for_lane(position, vector_index, lane, value), first)
                : 0;
        if (!dim_is_constant(lane_offsets[lane]))
            return false;
    }
    return true;
}

static ir_value emit_constant_vector(struct ir *ir, struct ir_type type, const int64_t *values) {
    ir_value lanes[IR_MAX_LANES];
    for (int lane = 0; lane < type.lanes; lane++)
        lanes[lane] = ir_emit_integer(ir, ir_make_vector_type(type.dtype, 1), values[lane]);
    return ir_emit_vector(ir, lanes, type.lanes);
}

/// Loads `length` elements from `source`, one vector at a time, and selects the elements at
/// `lane_indices`. `lane_offsets` determines, at compile time, which vector each lane comes from.
static ir_value emit_permuted_load(struct emitter *e, struct ir_type type, struct address source,
                                   dim length, ir_value lane_indices, const int64_t *lane_offsets) {
    struct ir *ir = e->ir;
    ir_value result = 0;
    for (int64_t start = 0; start < dim_get_upper_bound(length); start += type.lanes) {
        int64_t blend_mask[IR_MAX_LANES];
        for (int lane = 0; lane < type.lanes; lane++)
            blend_mask[lane] = -(lane_offsets[lane] >= start);
        struct address chunk = {source.buffer, dim_add(source.offset, start)};
        ir_value permuted = ir_emit_permute(
            ir, emit_load(e, type, chunk, dim_clamp(dim_sub(length, start), 0, type.lanes)),
            lane_indices);
        result = start ? ir_emit_select(
                             ir, emit_constant_vector(ir, ir_get_integer_type(type), blend_mask),
                             permuted, result)
                       : permuted;
    }
    return result;
}

/// `stride` is -1 or small and positive. Any number of lanes may be active.
static ir_value emit_strided_load(const struct loop_position *position, int vector_index,
                                  kiln_dtype dtype, struct address address, int64_t stride) {
    struct ir *ir = position->e->ir;
    struct ir_type type = ir_make_vector_type(dtype, position->lanes),
                   integer_type = ir_get_integer_type(type);
    struct address source = get_lane_address(position, vector_index, 0, address);
    dim last_lane =
        dim_clamp(dim_sub(get_active_lane_count(position, vector_index), 1), 0, type.lanes - 1);
    dim reverse_offset = stride < 0 ? last_lane : 0;
    int64_t lane_offsets[IR_MAX_LANES];
    for (int lane = 0; lane < type.lanes; lane++)
        lane_offsets[lane] = lane * stride;
    ir_value lane_indices =
        ir_emit_binary(ir, IR_ADD, emit_constant_vector(ir, integer_type, lane_offsets),
                       emit_dim_splat(position, integer_type.dtype, reverse_offset));
    source.offset = dim_sub(source.offset, reverse_offset);
    return emit_permuted_load(position->e, type, source,
                              dim_add(dim_mul(last_lane, llabs(stride)), 1), lane_indices,
                              lane_offsets);
}

/// Loads lanes whose offsets are constant and close together. Returns 0 if they are not.
static ir_value emit_pattern_load(const struct loop_position *position, int vector_index,
                                  kiln_dtype dtype, struct address address) {
    struct ir_type type = ir_make_vector_type(dtype, position->lanes);
    int64_t lane_offsets[IR_MAX_LANES], low = 0, high = 0;
    if (!get_lane_offsets(position, vector_index, address.offset, lane_offsets))
        return 0;
    for (int lane = 0; lane < type.lanes; lane++) {
        low = min_i64(low, lane_offsets[lane]);
        high = max_i64(high, lane_offsets[lane]);
    }
    if (high - low >= type.lanes * min_i64(type.lanes / 2, MAX_PERMUTE_STRIDE))
        return 0;
    for (int lane = 0; lane < type.lanes; lane++)
        lane_offsets[lane] -= low;
    struct address source = {
        address.buffer,
        dim_add(substitute_for_lane(position, vector_index, 0, address.offset), low)};
    return emit_permuted_load(
        position->e, type, source, high - low + 1,
        emit_constant_vector(position->e->ir, ir_get_integer_type(type), lane_offsets),
        lane_offsets);
}

/// A dynamic size that may be broadcast has a stride of 0 or 1, known only at run time.
static ir_value emit_load_or_broadcast(const struct loop_position *position, int vector_index,
                                       kiln_dtype dtype, struct address address, dim stride) {
    struct ir *ir = position->e->ir;
    ir_value result =
        ir_emit_variable(ir, ir_emit_integer(ir, ir_make_vector_type(dtype, position->lanes), 0));
    emit_if_less(position->e, 0, stride);
    ir_emit_set(ir, result,
                emit_unit_or_zero_stride_load(position, vector_index, dtype, address, 1));
    ir_begin_else(ir);
    ir_emit_set(ir, result,
                emit_unit_or_zero_stride_load(position, vector_index, dtype, address, 0));
    ir_end_block(ir);
    return ir_emit_get(ir, result);
}

ir_value emit_vector_load(const struct loop_position *position, int vector_index, kiln_dtype dtype,
                          struct address address) {
    dim stride = 0;
    bool can_permute = can_permute_loads(position->e->target, dtype, position->lanes);
    if (position->lanes > 1 && get_lane_stride(position, address.offset, &stride)) {
        bool is_full = get_active_lane_count(position, vector_index) == position->lanes;
        if (stride == 0 || stride == 1 || (stride == -1 && is_full))
            return emit_unit_or_zero_stride_load(position, vector_index, dtype, address,
                                                 (int)stride);
        if (can_permute && stride >= -1 &&
            stride <= min_i64(position->lanes / 2, MAX_PERMUTE_STRIDE))
            return emit_strided_load(position, vector_index, dtype, address, stride);
        if (dim_get_lower_bound(stride) == 0 && dim_get_upper_bound(stride) == 1)
            return emit_load_or_broadcast(position, vector_index, dtype, address, stride);
    }
    ir_value permuted = can_permute ? emit_pattern_load(position, vector_index, dtype, address) : 0;
    if (permuted)
        return permuted;
    ir_value lanes[IR_MAX_LANES];
    for (int lane = 0; lane < position->lanes; lane++)
        lanes[lane] = lane < dim_get_upper_bound(get_active_lane_count(position, vector_index))
                          ? emit_lane_load(position, vector_index, lane, dtype, address)
                          : lanes[0];
    return ir_emit_vector(position->e->ir, lanes, position->lanes);
}

void emit_vector_store(const struct loop_position *position, int vector_index, ir_value value,
                       struct address address) {
    dim stride = 0, active_count = get_active_lane_count(position, vector_index);
    bool is_linear = get_lane_stride(position, address.offset, &stride);
    if (is_linear && stride == 1) {
        emit_store(position->e, value, get_lane_address(position, vector_index, 0, address),
                   active_count);
        return;
    }
    // Store in descending order, so that the last active lane overwrites the inactive lanes, which
    // have the same address.
    int lanes = is_linear && stride == 0
                    ? 1
                    : (int)min_i64(dim_get_upper_bound(active_count), position->lanes);
    for (int lane = lanes - 1; lane >= 0; lane--)
        emit_store(position->e, ir_emit_extract(position->e->ir, value, lane),
                   get_lane_address(position, vector_index, lane, address), 1);
}

ir_value emit_vector_index(const struct loop_position *position, int vector_index, kiln_dtype dtype,
                           dim value) {
    struct ir *ir = position->e->ir;
    dim stride = 0;
    if (get_lane_stride(position, value, &stride)) {
        ir_value first =
            emit_dim_splat(position, dtype, substitute_for_lane(position, vector_index, 0, value));
        if (stride == 0)
            return first;
        ir_value numbers = emit_lane_numbers(position, ir_get_type(ir, first));
        return ir_emit_fma(ir, numbers, emit_dim_splat(position, dtype, stride), first);
    }
    int64_t lane_offsets[IR_MAX_LANES];
    if (get_lane_offsets(position, vector_index, value, lane_offsets)) {
        ir_value first =
            emit_dim_splat(position, dtype, substitute_for_lane(position, vector_index, 0, value));
        return ir_emit_binary(ir, IR_ADD, first,
                              emit_constant_vector(ir, ir_get_type(ir, first), lane_offsets));
    }
    ir_value lanes[IR_MAX_LANES];
    for (int lane = 0; lane < position->lanes; lane++)
        lanes[lane] = ir_emit_convert(
            ir, emit_dim(position->e, substitute_for_lane(position, vector_index, lane, value)),
            dtype);
    return ir_emit_vector(ir, lanes, position->lanes);
}

// ---- Vector loops

struct vector_loop vector_loop_start(const struct loop_position *outer, int index_var, dim begin,
                                     dim end, int unroll_factor) {
    return (struct vector_loop){.position = *outer,
                                .index_var = index_var,
                                .unroll_factor = unroll_factor,
                                .depth = ir_get_depth(outer->e->ir),
                                .begin = begin,
                                .end = end};
}

static bool begin_main_loop(struct vector_loop *loop) {
    struct emitter *e = loop->position.e;
    int64_t row_length = loop->position.row_length,
            step = loop->unroll_factor * loop->position.usable_lanes / row_length;
    dim length = dim_sub(loop->end, loop->begin), begin = loop->begin;
    if (dim_get_upper_bound(length) < step || step == 1)
        return false;
    dim main_length = dim_mul(dim_div(dim_max(length, 0), step), step);
    loop->begin =
        dim_add(begin, dim_is_constant(main_length) ? main_length : emit_local(e, main_length));
    loop_position_bind_vector(&loop->position, loop->index_var,
                              dim_mul(emit_loop(e, begin, loop->begin, step), row_length),
                              step * row_length);
    return true;
}

/// A remainder of constant length is straight-line code. Any other is a loop over single masked
/// vectors or, with row packing, over single rows, which keeps the lane offsets constant.
static bool begin_remainder(struct vector_loop *loop) {
    struct emitter *e = loop->position.e;
    dim length = dim_sub(loop->end, loop->begin), index = loop->begin;
    int step = loop->position.row_length > 1 ? 1 : loop->position.lanes;
    if (dim_get_upper_bound(length) <= 0)
        return false;
    if (!dim_is_constant(length) ||
        loop->unroll_factor * loop->position.usable_lanes == loop->position.row_length) {
        index = emit_loop(e, loop->begin, loop->end, step);
        length = step == 1 ? 1
                           : dim_make_local(e->dims,
                                            emit_dim(e, dim_min(dim_sub(loop->end, index), step)));
    }
    loop_position_bind_vector(&loop->position, loop->index_var,
                              dim_mul(index, loop->position.row_length),
                              dim_mul(length, loop->position.row_length));
    return true;
}

bool vector_loop_next(struct vector_loop *loop) {
    static bool (*const phases[])(struct vector_loop *) = {begin_main_loop, begin_remainder};
    ir_end_to_depth(loop->position.e->ir, loop->depth);
    while (loop->next_phase < COUNT_OF(phases))
        if (phases[loop->next_phase++](loop))
            return true;
    return false;
}
