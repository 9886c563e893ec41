// Microkernels: blocks of a kernel that become functions, so that layers share their code.
//
// Any block without outer variables or vectors is a correct microkernel. It is also shared if its
// code mentions no size of its layer. So a generator first replaces the block's sizes, loop ranges
// and addresses with generic ones, which have the same values but hide them:
//
//     for y in [y0, y1): x[56 * y + 3]     becomes     for i in [0, count): pointer[stride * i]
//
// Inside a microkernel, emit_loop counts from 0 and returns begin + counter. A generic address is
// relative to the same begin, so the two cancel symbolically.
#pragma once

#include "jit/codegen/loop_position.h"

/// Opens a microkernel, which ir_end_to_depth closes. `name` must be a static string.
void begin_microkernel(struct emitter *e, const char *name);

/// Like begin_microkernel, for code that makes many accesses at multiples of generic strides. Each
/// pointer is then the previous one plus a stride. GCC would otherwise precompute and spill them
/// all.
void begin_strided_microkernel(struct emitter *e, const char *name);

/// Returns `size`, which must contain no locals or index variables, as an argument of its own. A
/// negative size may only be added and multiplied.
dim emit_generic_size(struct emitter *e, dim size);

/// Returns the non-negative `value`, which must contain no index variables, as a parameter.
dim emit_generic_value(struct emitter *e, dim value);

/// Returns the pointer to the element at `address`, whose offset must contain no index variables,
/// as a parameter.
ir_value emit_generic_pointer(struct emitter *e, struct address address, kiln_dtype dtype);

/// Hides the length of `interval`, except that it stays a multiple of `alignment` if it provably
/// is.
struct interval emit_generic_interval(struct emitter *e, struct interval interval,
                                      int64_t alignment);

/// Returns whether `offset` is linear, with strides that are sizes, in variables of `index_vars`.
bool has_generic_form(dim offset, index_var_set index_vars);

/// Returns `offset` minus its value at `origin`, where has_generic_form must hold for the variables
/// that `origin` binds. Its strides are hidden, except for 1 and those of `unrolled_vars`.
dim emit_generic_offset(const struct loop_position *origin, dim offset,
                        index_var_set unrolled_vars);

/// Returns `address` as a pointer to the element at `origin`, and a generic offset. An address with
/// no such form is returned unchanged.
struct address emit_generic_address(const struct loop_position *origin, struct address address,
                                    kiln_dtype dtype, index_var_set unrolled_vars);

/// Returns a position that binds each of `index_vars` to the start of its interval.
struct loop_position make_origin(struct emitter *e, const struct interval *intervals,
                                 index_var_set index_vars);
