// Converters for the checks that a graph makes. The reader supplies these nodes' results.
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/preconditions.h"

#include <inttypes.h>

static const char *get_quoted_message(const struct conversion *c) {
    return quote_name(get_string_attribute(c, "message", ""));
}

static kiln_var convert_assert(const struct conversion *c) {
    kiln_assert_all(c->p, get_operand(c, 0),
                    scratch_format("assertion failed: %s", get_quoted_message(c)));
    return KILN_NO_VAR;
}

static kiln_var convert_check_numerics(const struct conversion *c) {
    kiln_var is_finite = kiln_primitive_isfinite(c->p, widen_half(c, get_operand(c, 0)));
    kiln_assert_all(
        c->p, is_finite,
        scratch_format("the tensor has NaN or infinite values: %s", get_quoted_message(c)));
    return KILN_NO_VAR;
}

/// A tensor list is a scalar to TensorFlow, so its array's shape is not checked.
static kiln_var convert_ensure_shape(const struct conversion *c) {
    const struct model_attribute *shape = find_attribute(c, "shape");
    if (!shape || shape->count < 0 || attribute_equals(c, "T", "variant"))
        return KILN_NO_VAR;
    kiln_dims actual = get_var_shape(c, get_operand(c, 0)),
              expected = get_dims_attribute(c, "shape");
    assert_sizes_equal(c, actual.count, expected.count,
                       scratch_format("the input must have rank %d", expected.count));
    for (int axis = 0; actual.count == expected.count && axis < actual.count; axis++)
        if (expected.at[axis] >= 0)
            assert_sizes_equal(c, actual.at[axis], expected.at[axis],
                               scratch_format("axis %d of the input must have size %" PRId64, axis,
                                              expected.at[axis]));
    return KILN_NO_VAR;
}

const struct converter tensorflow_assertion_converters[] = {
    {"Assert", convert_assert},
    {"CheckNumerics", convert_check_numerics},
    {"CheckNumericsV2", convert_check_numerics},
    {"EnsureShape", convert_ensure_shape},
    {0},
};
