// Branches, loops, assertions, arrays, and sizes that depend on data. A function here may append
// several instructions.
//
// The instructions between an opening call and its end are a block. They can use any earlier value
// whose block is still open. A condition is a bool tensor of one element.
#ifndef KILN_CONTROL_H
#define KILN_CONTROL_H

#include "kiln/program.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Branches: kiln_if, one branch, kiln_else, the other, kiln_end_if

void kiln_if(kiln_program *p, kiln_var condition);

/// Takes the values of the branch that runs if the condition holds.
void kiln_else(kiln_program *p, const kiln_var *values, int count);

/// Takes the other branch's values, which match those in type and rank, and replaces them with the
/// results. Their sizes may differ.
void kiln_end_if(kiln_program *p, kiln_var *values, int count);

// ---- Loops: kiln_while, the body, kiln_end_while

/// Takes the initial `condition` and loop-carried `values`, and replaces `values` with their values
/// at the start of an iteration. Value k keeps its shape, except for each axis i whose bit `1 << i`
/// is set in `varying[k]`. `varying` may be NULL.
void kiln_while(kiln_program *p, kiln_var condition, kiln_var *values, int count,
                const unsigned *varying);

/// Takes the next iteration's `condition` and `values`, and replaces `values` with the loop's
/// results.
void kiln_end_while(kiln_program *p, kiln_var condition, kiln_var *values, int count);

// ---- Assertions

/// Fails a run that reaches this instruction, with KILN_INVALID and `message`, unless every element
/// of the bool tensor `condition` is true. It runs even if no output depends on its block. A small
/// condition that follows from constants or input shapes launches no kernel.
void kiln_assert_all(kiln_program *p, kiln_var condition, const char *message);

// ---- Arrays. An array is a tensor whose first axis counts its elements, so it is its own stack,
// and kiln_gather along axis 0 selects several. In a loop, let that axis vary.

/// An array of no elements.
kiln_var kiln_array_create(kiln_program *p, kiln_dtype dtype, kiln_dims element_shape);

/// The array with the element at `index`, an integer scalar, replaced or added. Any gap is filled
/// with zeros. An array of no elements takes on the element's shape, and so does one of empty
/// elements when its first is written. In a loop that does not use the old array afterwards, this
/// takes amortised constant time.
kiln_var kiln_array_write(kiln_program *p, kiln_var array, kiln_var index, kiln_var element);

kiln_var kiln_array_read(kiln_program *p, kiln_var array, kiln_var index);

/// The number of elements, as an i64 scalar.
kiln_var kiln_array_size(kiln_program *p, kiln_var array);

// ---- Sizes from data. An output of such a size belongs to the context, and is sized by a run.

/// The elements of a small integer tensor, for use as sizes, bounds or paddings. Those that follow
/// from constants and shapes are evaluated now, and the rest during each run.
///
/// They can also be an op's `axis`, `axes`, `order` or slice `strides`, if they follow from small
/// integer inputs. The executable is then compiled for each value that those inputs are given, and
/// every size of that op's results is dynamic while you build.
kiln_dims kiln_dims_of(kiln_program *p, kiln_var values);

/// The indices of the elements that are not 0, in row-major order, as i64[count, rank].
kiln_var kiln_nonzero(kiln_program *p, kiln_var x);

/// x itself. If the result is an output, kiln_get_output gives only its last `rank` axes, and fails
/// unless the others have size 1. `rank` is an i64 scalar, so each run may give another.
kiln_var kiln_set_output_rank(kiln_program *p, kiln_var x, kiln_var rank);

/// A vector of x's elements where a bool mask, which broadcasts to x, holds.
kiln_var kiln_masked_select(kiln_program *p, kiln_var x, kiln_var mask);

/// All are vectors, and all but the values are i64.
typedef struct {
    kiln_var values;  ///< Ascending. Each NaN counts as a value of its own.
    kiln_var first;   ///< Where each value first occurs.
    kiln_var inverse; ///< For each of x's elements, the index of its value.
    kiln_var counts;
} kiln_unique_results;

/// The distinct elements of x, taken as a vector.
kiln_unique_results kiln_unique(kiln_program *p, kiln_var x);

typedef enum {
    KILN_SET_INTERSECTION,
    KILN_SET_UNION,
    KILN_SET_A_MINUS_B,
    KILN_SET_B_MINUS_A,
} kiln_set_operator;

/// The elements that a sparse tensor has, in row-major order.
typedef struct {
    kiln_var indices;     ///< i64[count, rank]
    kiln_var values;      ///< [count]
    kiln_var dense_shape; ///< i64[rank]
} kiln_sparse;

/// Takes each row along the last axis as a set; a's and b's other sizes are equal. A row of the
/// result has its values in ascending order, and the last dense size is the longest row's.
kiln_sparse kiln_set_operation(kiln_program *p, kiln_var a, kiln_var b,
                               kiln_set_operator operation);

#ifdef __cplusplus
}
#endif

#endif
