#include "frontend/importers/tensorflow/preconditions.h"

#include "base/dim.h"
#include "frontend/importers/common/builder_helpers.h"

static void assert_comparison(const struct conversion *c, binary_builder *compare, kiln_dim a,
                              kiln_dim b, const char *message) {
    kiln_var left = build_dim_scalar(c, KILN_I64, a), right = build_dim_scalar(c, KILN_I64, b);
    kiln_assert_all(c->p, compare(c->p, left, right), message);
}

void assert_sizes_equal(const struct conversion *c, kiln_dim a, kiln_dim b, const char *message) {
    if (a != b)
        assert_comparison(c, kiln_primitive_equal, a, b, message);
}

void assert_size_at_most(const struct conversion *c, kiln_dim a, kiln_dim b, const char *message) {
    if (dim_get_upper_bound(a) > dim_get_lower_bound(b))
        assert_comparison(c, kiln_primitive_less_equal, a, b, message);
}

static bool is_nonnegative_constant(const struct conversion *c, kiln_var indices) {
    kiln_tensor constant;
    if (!kiln_var_evaluate(c->p, indices, &constant))
        return false;
    for (size_t i = 0; i < kiln_tensor_bytes(&constant) / kiln_dtype_size(constant.dtype); i++)
        if (scalar_load(constant.dtype, constant.data, i).integer < 0)
            return false;
    return true;
}

kiln_var check_index_range(const struct conversion *c, kiln_var indices, kiln_dim size) {
    if (is_nonnegative_constant(c, indices)) // It stays a constant, so a gather can be a view.
        return indices;
    // In the type that the gather or scatter would choose, this replaces its own check.
    kiln_dtype dtype = kiln_var_dtype(c->p, indices);
    REQUIRE(dtype_is_in(dtype, INTEGER_TYPES), "its indices are %s, but must be integers",
            kiln_dtype_name(dtype));
    dtype = dtype == KILN_I64 || dim_get_upper_bound(size) > INT32_MAX ? KILN_I64 : KILN_I32;
    return kiln_check_indices(c->p, cast_to_dtype(c, indices, dtype),
                              build_dim_scalar(c, dtype, size));
}
