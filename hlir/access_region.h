// Bounds inference: the region of each buffer that a region of a kernel's output reads or writes.
// Tile pipelines depend on it.
#pragma once

#include "hlir/schedule.h"

/// Index p along an axis of a fusion group's root accesses indices [scale * p + first, scale * p +
/// last] along the same axis of a tensor, clipped to the tensor's bounds.
struct axis_region {
    int64_t scale, first, last;
};

/// One read or write of the buffer of `owner`.
struct access_region {
    struct node *owner;
    bool is_write;
    struct shape index;           ///< Into `owner`, as a function of the group's index variables.
    int identity_axis_count;      ///< Leading axes on which `owner` is indexed as the root is.
    struct axis_region next_axis; ///< The region along the first axis after those.
};

typedef LIST(struct access_region) access_region_list;

/// Returns the accesses of `group`, which must not be a call, to the inputs and to the values that
/// kernels store. Allocated in the scratch arena.
access_region_list group_find_access_regions(const struct schedule *schedule,
                                             const struct fusion_group *group);

/// Returns the region along `axis`, which must be at most region->identity_axis_count.
static inline struct axis_region access_region_get_axis(const struct access_region *region,
                                                        int axis) {
    return axis < region->identity_axis_count ? (struct axis_region){.scale = 1}
                                              : region->next_axis;
}
