#include "frontend/importers/onnx/contrib_operands.h"

void reject_operand(const struct conversion *c, int index, const char *name) {
    if (has_operand(c, index))
        UNSUPPORTED("operand %d, %s, is present but not supported", index, name);
}

void reject_result(const struct conversion *c, int index, const char *name) {
    if (is_result_live(c, index))
        UNSUPPORTED("result %d, %s, is used but not supported", index, name);
}

void reject_nonzero_attribute(const struct conversion *c, const char *name) {
    int value = get_int_attribute(c, name, 0);
    if (value)
        UNSUPPORTED("attribute %s is %d, but only 0 is supported", name, value);
}

int get_positive_attribute(const struct conversion *c, const char *name) {
    REQUIRE(find_attribute(c, name), "attribute %s is missing", name);
    int value = get_int_attribute(c, name, 0);
    REQUIRE(value > 0, "attribute %s is %d, but must be positive", name, value);
    return value;
}

void assert_sizes(const struct conversion *c, binary_builder *compare, kiln_dim a, kiln_dim b,
                  const char *message) {
    kiln_assert_all(
        c->p, compare(c->p, build_dim_scalar(c, KILN_I64, a), build_dim_scalar(c, KILN_I64, b)),
        message);
}
