#include "frontend/importers/common/affine_grid.h"

/// A point's homogeneous coordinates are in reverse axis order, followed by 1: (x, y, z, 1).
kiln_var build_affine_grid(const struct conversion *c, kiln_var theta, kiln_dims shape,
                           bool align_corners) {
    kiln_var columns[4];
    int spatial_rank = shape.count - 2;
    REQUIRE(spatial_rank == 2 || spatial_rank == 3, "size has %d entries, but must have 4 or 5",
            shape.count);
    for (int i = 0; i < spatial_rank; i++) {
        kiln_dim size = shape.at[2 + i];
        kiln_var numerators = kiln_arange(c->p, KILN_F64, size, !align_corners, 2);
        kiln_dim span = kiln_dim_max(c->p, kiln_dim_subtract(c->p, size, align_corners), 1);
        kiln_var x = kiln_primitive_divide(c->p, numerators, build_dim_scalar(c, KILN_F64, span));
        columns[spatial_rank - 1 - i] =
            reshape_for_broadcast(c, apply_with_scalar(c, kiln_add, x, -1), i, spatial_rank);
    }
    columns[spatial_rank] = build_scalar_like(c, columns[0], 1);
    broadcast_to_common_shape(c, columns, spatial_rank + 1);
    kiln_var points = cast_to_dtype(c, kiln_stack(c->p, columns, spatial_rank + 1, -1),
                                    kiln_var_dtype(c->p, theta));
    return kiln_matmul(c->p, points,
                       kiln_expand_dims(c->p, theta, make_arithmetic_dims(spatial_rank - 1, 1, 1)),
                       false, true, 1);
}
