// The table of legacy ops covers Paddle's converters, so that both formats have the same ops.
#include "frontend/importers/paddle/convert.h"
#include "frontend/importers/paddle/graph.h"
#include "tests/support/models.h"

#include <string.h>

/// The converters that no entry of the legacy table names, between spaces.
static const char exempt_types[] =
    // The translation generates these, or a rewrite selects them by the legacy op's operands.
    " builtin.combine builtin.split create_array full full_int_array"
    " repeat_interleave_with_tensor_index set_value shape64 slice_array slice_array_dense"
    " split_with_num triu"
    // Paddle saves these as another legacy op, or as several.
    " assign_array assign_out builtin.slice create_array_like empty_like full_batch_size_like"
    " linear_v2 masked_fill sync_batch_norm"
    // These have no legacy form.
    " array_pop baddbmm ";

static bool is_exempt(const char *type) {
    return strstr(exempt_types, test_format(" %s ", type));
}

static bool has_legacy_op(const char *type) {
    for (int i = 0; paddle_get_legacy_op_types(i).type; i++)
        if (strcmp(paddle_get_legacy_op_types(i).type, type) == 0)
            return true;
    return false;
}

Test(paddle_tables, each_converter_has_a_legacy_op_or_is_exempt) {
    for (const struct converter_family *family = paddle_converter_families; family->name; family++)
        for (const struct converter *converter = family->converters; converter->type; converter++)
            cr_expect_neq(has_legacy_op(converter->type), is_exempt(converter->type),
                          "%s must be in exactly one of legacy/ops.c and exempt_types",
                          converter->type);
}

Test(paddle_tables, each_legacy_op_has_a_converter) {
    for (int i = 0; paddle_get_legacy_op_types(i).type; i++) {
        struct legacy_op_types op = paddle_get_legacy_op_types(i);
        cr_expect(has_converter(paddle_converter_families, op.type) ||
                      strstr(" feed fetch if ", test_format(" %s ", op.type)),
                  "%s becomes %s, which has no converter", op.source_type, op.type);
    }
}
