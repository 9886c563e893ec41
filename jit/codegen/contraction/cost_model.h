// The cost model of contractions: it chooses their algorithms and register tiles, and gives
// profiles their limits. hlir/algorithm.h has the contracts of the functions that the table of
// algorithms holds.
#pragma once

#include "jit/codegen/contraction/gemm.h"

/// For the direct algorithms and Winograd's.
double estimate_f32_cycles(const struct contraction_algorithm *algorithm,
                           const struct target *target, const struct node *contraction);
double get_f32_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                const struct target *target);

double estimate_paired_cycles(const struct contraction_algorithm *algorithm,
                              const struct target *target, const struct node *contraction);
double get_paired_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                   const struct target *target);

/// Returns the cycles to prepare one row of A for paired products.
double estimate_paired_row_cycles(const struct target *target, const struct node *contraction);

enum { SPARSE_BLOCK_SIZE = 64, MAX_SPARSE_VECTORS = 12 };

/// For a rectified first operand. These assume that half of its elements are zero.
struct register_tile choose_sparse_tile(const struct target *target,
                                        const struct node *contraction);
double estimate_sparse_cycles(const struct contraction_algorithm *algorithm,
                              const struct target *target, const struct node *contraction);
double get_sparse_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                   const struct target *target);

double estimate_bf16_cycles(const struct contraction_algorithm *algorithm,
                            const struct target *target, const struct node *contraction);
double get_bf16_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                 const struct target *target);

/// For 8-bit and 4-bit integers.
double estimate_integer_cycles(const struct contraction_algorithm *algorithm,
                               const struct target *target, const struct node *contraction);
double get_integer_arithmetic_ratio(const struct contraction_algorithm *algorithm,
                                    const struct target *target);

/// Returns the peak rate of u8 by i8 multiply-adds with exact sums, relative to that of f32.
int get_integer_speedup(const struct target *target);

/// Returns the cycles for one row of `contraction`, in register tiles of the shape `tile`.
double estimate_row_cycles(const struct node *contraction, struct register_tile tile);
