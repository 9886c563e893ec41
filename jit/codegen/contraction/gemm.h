// The interface of the GEMM generator, which the other algorithms build on. gemm.c
// emits the loops around the register tiles, and gemm_tile.c the tiles.
#pragma once

#include "jit/codegen/contraction/axes.h"
#include "jit/codegen/contraction/epilogue.h"

enum {
    MAX_MR = 12,
    MIN_ROWS_PER_COPY = 512, ///< The rows that amortise a task's own copy of B.
    MAX_ROW_POINTERS = 8, ///< Rows each take a general register, unless their stride is constant.
    ROW_VAR = FIRST_FREE_VAR, ///< The flattened row, relative to `first_row`.
};

/// The shape of the accumulators: `mr` rows by `vector_count` vectors of columns.
struct register_tile {
    int mr, vector_count;
    /// 1, or 2 if each column has two lanes, for even and odd k. That fills the vectors when the
    /// column count is an odd multiple of half a vector. Unlike the descriptor's `kr`, it counts
    /// lanes, not elements.
    int kr;
    int nr; ///< The columns of a panel.
};

/// Returns the cheapest register tile. `has_uniform_stride` means that the rows are equally spaced,
/// and so can share one pointer. `allows_pairs` permits kr = 2, which needs packed weights.
struct register_tile gemm_choose_register_tile(const struct target *target,
                                               const struct node *contraction,
                                               bool has_uniform_stride, bool allows_pairs);

/// The same for a kernel that reads A through gemm_prepare_a.
struct register_tile gemm_choose_kernel_tile(const struct target *target,
                                             const struct node *contraction, bool allows_pairs);

/// Convert between a register tile and a descriptor's `mr`, `nr` and `kr`.
void set_register_tile(struct contraction_descriptor *descriptor, struct register_tile tile);
struct register_tile get_register_tile(const struct emitter *e);

/// A GEMM inside a larger kernel. The operand nodes of `contraction` are not used.
struct sub_gemm {
    const struct node *contraction;
    struct register_tile tile; ///< Its `nr` must divide the column count.
    struct region region;
    struct address a, result;
    struct address weights; ///< Where the packed panels start.
    int k_chunk_size;       ///< If not 0, the accumulators restart after this many values of k.
};

void gemm_emit_sub_gemm(struct emitter *e, const struct sub_gemm *sub_gemm);

/// The state of a GEMM kernel or sub-GEMM during code generation.
struct gemm {
    struct emitter *e;
    /// NULL if there is no epilogue, and the sums are only stored.
    const struct fusion_group *group;
    const struct node *node;
    int column_axis, lanes;
    struct shape row_shape; ///< The result's shape, with size 1 along the axes that are not rows.
    struct register_tile tile;
    bool tiles_per_image_row; ///< Whether tiles must not cross image rows.

    int k_alignment; ///< A k block starts at a multiple of this.
    /// If not NULL, computes B for the current panel and k block, and returns its address.
    struct address (*compute_b_block)(const struct gemm *g);

    // Set as the loops are opened.
    struct region region;
    struct address a, b, partial_sums;
    struct address packed_weights; ///< The packed weights, if B is known before the run.
    bool prefetches;
    int k_chunk_size;
    struct epilogue epilogue;
    dim first_row;
    dim k_begin, k_end; ///< The flattened reduction range of the current k block.
    /// If not 0, a table of each row's offset in A, which `a` then omits.
    ir_value row_offsets;

    // Set by gemm_generalize.
    dim k_offset;                  ///< The flattened reduction index, minus `k_begin`.
    dim k_block_size, remaining_k; ///< `remaining_k` follows the block.
    dim prefetch_step;     ///< The elements that a tile's prefetches advance by, for each k.
    dim remaining_columns; ///< From the start of the panel.
};

/// Returns the reduction extents, with 1 for each axis that is a loop rather than unrolled.
struct shape gemm_get_unrolled_extents(const struct gemm *g, const struct region *region);

/// If the task's rows of A are not equally spaced, emits `g->row_offsets`.
void gemm_prepare_row_offsets(struct gemm *g);

/// Makes the state of one panel and k block generic (jit/codegen/microkernel.h).
void gemm_generalize(struct gemm *g);

/// After gemm_generalize, emits the current k block for the flattened rows [row, row + row_count).
void gemm_emit_tile(const struct gemm *g, dim row, int row_count);

/// Rows [first, first + count) of the flattened row axes.
struct row_range {
    dim first, count;
};

/// Describes the kernel's tiling, which the caller may adjust before it opens the task loop.
/// `row_bytes` is a task's working set per row.
struct gemm gemm_create(struct emitter *e, const struct fusion_group *group,
                        struct register_tile tile, double row_bytes);
void gemm_open_task(struct gemm *g);

/// Returns the position of the first row, column and k of the current region.
struct loop_position gemm_make_origin(const struct gemm *g);

/// The same for the flattened `row`.
struct loop_position gemm_make_row_origin(const struct gemm *g, dim row);

/// Returns the element of `address` at the origin, as a generic pointer.
ir_value gemm_emit_origin_pointer(const struct gemm *g, struct address address, kiln_dtype dtype);

/// The same for the flattened `row`.
ir_value gemm_emit_row_pointer(const struct gemm *g, dim row, struct address address,
                               kiln_dtype dtype);

/// Returns a generic pointer to the current panel of `packed`, whose shape is [batch, panel, ...]
/// for panels of `nr` columns.
ir_value gemm_emit_panel_pointer(const struct gemm *g, struct node *packed, int nr);

/// Returns the most rows that a task can have.
dim gemm_get_row_capacity(const struct gemm *g);

/// Returns the index variables of the row axes.
index_var_set gemm_get_row_vars(const struct gemm *g);

/// Returns whether the linear `offset` has one stride across all rows, and if so sets
/// `*row_stride`.
bool gemm_get_row_stride(const struct gemm *g, dim offset, dim *row_stride);

/// Sets `g->a`, from which gemm_emit_panels reads. `is_along_k` requires contiguous rows.
void gemm_prepare_a(struct gemm *g, bool is_along_k);

/// For a kernel with separate code for at most `max_rows` rows in all. The two forms round
/// differently, so the choice must not depend on a task's share of the rows.
///
///     if (gemm_begin_few_rows(g, max_rows)) emit that code;
///     if (gemm_begin_many_rows(g, max_rows)) emit the other;
bool gemm_begin_few_rows(const struct gemm *g, int max_rows);
bool gemm_begin_many_rows(const struct gemm *g, int max_rows);

/// Returns the rows of the current task.
struct row_range gemm_get_task_rows(const struct gemm *g);

/// Returns a position that is bound to the flattened `row`, and vectorised across the panel.
struct loop_position gemm_make_row_position(const struct gemm *g, dim row);

/// Opens loops over all of the outer reduction axes of the flattened `row`, and returns the vector
/// loop along the innermost.
struct vector_loop gemm_start_k_loop(const struct gemm *g, dim row, int unroll_factor);

/// Opens a loop over blocks of `length` along `index_var`, and narrows the region to one.
void gemm_open_block(struct gemm *g, int index_var, int64_t length);

/// Opens the loop over the task's panels, and narrows the region to one.
void gemm_open_panel(struct gemm *g);

/// Emits the loops over panels, k blocks and register tiles. `g->a` must be set.
void gemm_emit_panels(struct gemm *g);

/// Applies the epilogue to `row_count` rows of the panel. `accumulators` are IR variables.
void gemm_emit_epilogue(const struct gemm *g, const struct loop_position *rows,
                        ir_value (*accumulators)[MAX_UNROLL_FACTOR], int row_count);
