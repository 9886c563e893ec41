// How much of each buffer a kernel touches, for profiles. A gather or a slice reads only a part of
// its operand, and a producer may write only its part of a concat.
#pragma once

#include "base/dim_evaluate.h"
#include "hlir/schedule.h"

/// One load or store. It touches at most the product of `extents` elements of `owner`.
struct access_count {
    const struct node *owner;
    LIST(dim) extents;
};
typedef LIST(struct access_count) access_counts;

/// Returns the accesses of `group` and of its contraction's operands, in the graph's arena.
access_counts traffic_analyze(const struct schedule *schedule, const struct fusion_group *group);

/// Returns an upper bound on the accessed bytes of `owner`. Returns infinity if `accesses` has no
/// entry for it, as for packed weights and the operands of a builtin kernel.
double traffic_get_bytes(access_counts accesses, const struct node *owner,
                         struct bindings *bindings);
