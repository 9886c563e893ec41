// Assigns workspace offsets to temporary buffers, by their lifetimes.
#pragma once

#include "plan/plan.h"

enum { NO_LINE_BUFFER = -1 };

/// Padding that keeps tensors of power-of-two sizes from starting in the same cache set.
enum { CACHE_CONFLICT_PADDING = 5 * DATA_ALIGNMENT };

/// Temporaries with disjoint lifetimes share a region, which has the size of the largest of them.
struct memory_layout {
    int64_t *sizes;   ///< By buffer. The caller fills these in.
    int64_t *offsets; ///< By buffer, for the temporaries.
    int64_t total_bytes;

    // Tile pipelines change these three. memory_layout_reset restores them.
    /// By buffer: its offset in a pipeline's scratch memory, or NO_LINE_BUFFER.
    int64_t *line_buffer_offsets;
    /// By command: the first command of its tile pipeline, or the command itself.
    int *pipeline_starts;
    int *in_place_sources; ///< By buffer: the buffer that it overwrites, or NO_BUFFER.

    int *regions; ///< By buffer.
    int *free_regions;
    int *region_owners; ///< By region: the latest buffer assigned to it.
    int64_t *region_sizes;
};

struct memory_layout memory_layout_create(const struct plan *plan, struct arena *arena);

void memory_layout_reset(struct memory_layout *layout, const struct plan *plan);

/// Computes `offsets` and `total_bytes` from `sizes`, in linear time. Allocates nothing.
void memory_layout_assign_offsets(struct memory_layout *layout, const struct plan *plan);
