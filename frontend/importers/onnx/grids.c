#include "frontend/importers/onnx/grids.h"

#include "frontend/importers/common/affine_grid.h"
#include "frontend/importers/common/sampling.h"

kiln_var onnx_convert_grid_sample(const struct conversion *c) {
    enum { NEAREST = 2, CUBIC };
    int mode = GET_ENUM_ATTRIBUTE(c, "mode", "linear", "bilinear", "nearest", "cubic", "bicubic");
    return build_grid_sample(c, (struct grid_sample_options){
                                    mode == NEAREST, get_bool_attribute(c, "align_corners", false),
                                    .cubic = mode >= CUBIC});
}

kiln_var onnx_convert_affine_grid(const struct conversion *c) {
    kiln_var theta = get_operand(c, 0);
    return build_affine_grid(c, theta, get_dims_operand(c, 1),
                             get_bool_attribute(c, "align_corners", false));
}
