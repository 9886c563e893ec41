// Which buffers a kernel can overwrite while it reads them, and a kernel order that allows it.
#pragma once

#include "hlir/access_region.h"

/// Returns whether `group` computes the same values if the buffer of `result`, which it writes, has
/// the address of the buffer of `source`, which it reads. Other kernels' reads are not considered.
bool group_can_overwrite(const struct schedule *schedule, const struct fusion_group *group,
                         const struct node *source, const struct node *result);

/// Moves each kernel that could overwrite an input with an output after the other kernels that read
/// that input, as far as the consumers of its results allow.
void schedule_delay_updates(struct schedule *schedule);
