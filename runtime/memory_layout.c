#include "runtime/memory_layout.h"

#include "base/integer.h"
#include "runtime/buffer_pool.h"

enum {
    // Only the most recently freed regions are considered, since they are the likeliest to be in
    // cache.
    MAX_CANDIDATES = 32,
    // A workspace holds the tensors of an input that is too small for tile pipelines, so that such
    // an input allocates nothing after a larger one.
    MIN_PIPELINED_BYTES = 128 << 10,
};

struct memory_layout memory_layout_create(const struct plan *plan, struct arena *arena) {
    int count = plan->buffers.count;
    return (struct memory_layout){
        .sizes = NEW_ARRAY(arena, int64_t, count),
        .offsets = NEW_ARRAY(arena, int64_t, count),
        .line_buffer_offsets = NEW_ARRAY(arena, int64_t, count),
        .pipeline_starts = NEW_ARRAY(arena, int, plan->commands.count),
        .in_place_sources = NEW_ARRAY(arena, int, count),
        .regions = NEW_ARRAY(arena, int, count),
        .free_regions = NEW_ARRAY(arena, int, count),
        .region_owners = NEW_ARRAY(arena, int, count),
        .region_sizes = NEW_ARRAY(arena, int64_t, count),
    };
}

void memory_layout_reset(struct memory_layout *layout, const struct plan *plan) {
    for (int i = 0; i < plan->buffers.count; i++) {
        layout->line_buffer_offsets[i] = NO_LINE_BUFFER;
        layout->in_place_sources[i] = plan->buffers.items[i].in_place_source;
    }
    for (int i = 0; i < plan->commands.count; i++)
        layout->pipeline_starts[i] = i;
}

static bool needs_region(const struct memory_layout *layout, const struct plan *plan, int buffer) {
    return plan->buffers.items[buffer].kind == BUFFER_TEMPORARY &&
           layout->line_buffer_offsets[buffer] == NO_LINE_BUFFER;
}

/// Removes and returns the smallest free region of at least `size`, or else the largest, to be
/// grown.
static int take_free_region(struct memory_layout *layout, int *free_count, int64_t size) {
    int best = *free_count - 1;
    for (int i = best - 1; i >= 0 && i >= *free_count - MAX_CANDIDATES; i--) {
        int64_t region_size = layout->region_sizes[layout->free_regions[i]];
        int64_t best_size = layout->region_sizes[layout->free_regions[best]];
        if (is_better_fit(region_size, best_size, size))
            best = i;
    }
    int region = layout->free_regions[best];
    layout->free_regions[best] = layout->free_regions[--*free_count];
    return region;
}

/// Returns the region count. Relies on the buffers being in order of first use.
static int assign_regions(struct memory_layout *layout, const struct plan *plan) {
    int region_count = 0, free_count = 0, command_index = 0;
    for (int i = 0; i < plan->buffers.count; i++) {
        if (!needs_region(layout, plan, i))
            continue;
        for (; command_index < layout->pipeline_starts[plan->buffers.items[i].first_use];
             command_index++)
            for (int dead_buffer = plan->commands.items[command_index].first_dead_buffer;
                 dead_buffer != NO_BUFFER;
                 dead_buffer = plan->buffers.items[dead_buffer].next_dead_buffer)
                if (needs_region(layout, plan, dead_buffer) &&
                    layout->region_owners[layout->regions[dead_buffer]] == dead_buffer)
                    layout->free_regions[free_count++] = layout->regions[dead_buffer];
        if (layout->in_place_sources[i] != NO_BUFFER &&
            needs_region(layout, plan, layout->in_place_sources[i])) {
            layout->regions[i] = layout->regions[layout->in_place_sources[i]];
            layout->region_owners[layout->regions[i]] = i;
            continue;
        }
        if (free_count == 0) {
            layout->region_sizes[region_count] = 0;
            layout->free_regions[free_count++] = region_count++;
        }
        int region = layout->regions[i] = take_free_region(layout, &free_count, layout->sizes[i]);
        layout->region_owners[region] = i;
        layout->region_sizes[region] = max_i64(layout->region_sizes[region], layout->sizes[i]);
    }
    return region_count;
}

/// Returns half of `bytes`, in whole units of DATA_ALIGNMENT.
static int64_t get_half_size(int64_t bytes) {
    return ceil_divide(bytes, DATA_ALIGNMENT) / 2 * DATA_ALIGNMENT;
}

/// A buffer is centred in its region. Threads divide each buffer in proportion, so the successive
/// buffers of a region then give most of its cache lines to the same thread, or to a neighbour.
void memory_layout_assign_offsets(struct memory_layout *layout, const struct plan *plan) {
    int region_count = assign_regions(layout, plan);
    int64_t *region_centres = layout->region_sizes; // Each centre overwrites its size.
    layout->total_bytes = 0;
    for (int region = 0; region < region_count; region++) {
        int64_t size = dim_round_up(layout->region_sizes[region], DATA_ALIGNMENT);
        region_centres[region] = dim_add(layout->total_bytes, get_half_size(size));
        layout->total_bytes = dim_add(layout->total_bytes, dim_add(size, CACHE_CONFLICT_PADDING));
    }
    for (int i = 0; i < plan->buffers.count; i++)
        if (layout->line_buffer_offsets[i] != NO_LINE_BUFFER)
            layout->total_bytes = max_i64(layout->total_bytes, MIN_PIPELINED_BYTES);
        else if (needs_region(layout, plan, i))
            layout->offsets[i] =
                region_centres[layout->regions[i]] - get_half_size(layout->sizes[i]);
}
