// Values whose rank depends on the run: the results of a branch whose sides differ in rank, and of
// a squeeze that removes every axis of size 1.
//
// The builder's values have fixed ranks, so such an op becomes a variants op, which has one block
// for each case. Whenever a result cannot be merged, its consumers are copied into every block and
// the import restarts, until the ranks agree. A variant that fails to convert is dropped, and a run
// that selects it fails. A graph's output may keep a rank that varies.
//
// This reorders ops, so each value of the graph must be assigned only once.
#pragma once

#include "frontend/importers/common/conversion.h"

/// The converter for OP_BRANCH_VARIANTS and OP_SQUEEZE_VARIANTS.
kiln_var convert_rank_variants(const struct conversion *c);

/// Requests a restart, on which the op of `c` has `count` variants, numbered down from `first`.
void request_rank_variants(const struct conversion *c, int first, int count);

/// Removes every axis of size 1 from operand 0, including those that are 1 only at run time.
kiln_var squeeze_unit_axes(const struct conversion *c);

/// Call when the op of `c` has failed. If it is in one of several variants, drops that one,
/// requests a restart and returns true.
bool drop_failed_variant(const struct conversion *c);
