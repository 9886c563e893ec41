// Prepares a contraction's operands in the layout that its register tiles read. Addresses are in
// terms of the contraction's output and reduction variables.
#pragma once

#include "jit/codegen/emitter.h"

/// Rows whose stride is a multiple of this map to only a few cache sets.
enum { CACHE_CONFLICT_STRIDE = 2048 };

/// The access pattern that an operand's layout must support.
enum access_pattern {
    ACCESS_SCALARS, ///< Scalar loads, so any layout works.
    ACCESS_ALONG_K, ///< Vector loads along the last reduction axis.
    ACCESS_COLUMNS, ///< Vector loads along the columns, up to the region's end.
    ACCESS_PANELS,  ///< Vector loads along the columns, up to the region's capacity.
};

/// Returns the address of the elements of `operand` that `region` reads. They are read in place if
/// their layout supports `pattern` and `forces_copy` is false, and otherwise computed into scratch
/// memory.
struct address prepare_operand_tile(struct emitter *e, const struct fusion_group *group,
                                    int operand, const struct region *region,
                                    enum access_pattern pattern, bool forces_copy);

/// Sets values[v], for each variable v that indexes the second operand, to the operand's own index
/// variable for that axis.
void invert_second_operand_index(struct dim_pool *pool, const struct node *contraction,
                                 dim *values);

/// Computes the elements of the second operand that `region` reads into `destination`.
void copy_second_operand(struct emitter *e, const struct fusion_group *group,
                         const struct region *region, struct address destination);

/// Returns whether the data that `operand` is computed from is contiguous along `index_var`.
bool operand_is_contiguous(struct emitter *e, const struct fusion_group *group, int operand,
                           int index_var);

/// An operand that is zero padding around data in memory, with contiguous columns.
struct padded_operand {
    struct address address; ///< Of the data.
    int padding_count;
    struct axis_padding {
        dim index, size; ///< The data is where 0 <= index < size.
        /// The padding widths: how far out of that range the index can be.
        dim before, after;
    } paddings[MAX_RANK];
};

/// Returns whether the first operand is such a padded load, and if so describes it in `padded`.
bool operand_is_padded(struct emitter *e, const struct fusion_group *group,
                       struct padded_operand *padded);

/// Allocates scratch memory for the region `bounds` of `node`, addressed by the node's identity
/// index. `order` lists the axes, outermost first.
struct address allocate_region_buffer(struct emitter *e, const struct node *node,
                                      const struct region *bounds, const int *order);
