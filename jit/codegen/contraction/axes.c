#include "jit/codegen/contraction/axes.h"

struct region contraction_get_region(const struct node *contraction) {
    struct region region = make_full_region(&contraction->shape);
    for (int i = 0; i < contraction->access->reduction_extents.rank; i++)
        region.intervals[FIRST_REDUCTION_VAR + i] =
            make_full_interval(contraction->access->reduction_extents.dims[i]);
    return region;
}

struct shape contraction_get_row_shape(const struct node *contraction) {
    struct shape rows = contraction->shape;
    index_var_set non_row_vars = shape_get_index_vars(&contraction->access->index[1]) |
                                 INDEX_VAR_BIT(get_column_axis(contraction));
    FOR_EACH_INDEX_VAR (index_var, non_row_vars & (INDEX_VAR_BIT(MAX_RANK) - 1))
        rows.dims[index_var] = 1;
    return rows;
}
