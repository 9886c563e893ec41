#include "frontend/importers/onnx/int4.h"

#include "frontend/importers/onnx/convert.h"

#include <string.h>

bool find_int4_storage(int64_t code, kiln_dtype *storage_dtype) {
    enum { UINT4_CODE = 21, INT4_CODE = 22 };
    if (code != UINT4_CODE && code != INT4_CODE)
        return false;
    *storage_dtype = code == INT4_CODE ? KILN_I8 : KILN_U8;
    return true;
}

// ---- Type inference

enum { NO_OPERAND = -1 };

/// The ops that accept 4-bit values, and what determines the element type of their results.
static const struct int4_rule {
    const char *op_type;
    int type_operand;
    const char *type_attribute; ///< Applies if `type_operand` is omitted.
} rules[] = {
    {"Identity"},
    {"Reshape"},
    {"Flatten"},
    {"Squeeze"},
    {"Unsqueeze"},
    {"Transpose"},
    {"Gather"},
    {"Slice"},
    {"Split"},
    {"Concat"},
    {"Expand"},
    {"Pad"},
    {"Cast", NO_OPERAND, "to"},
    {"CastLike", 1},
    {"QuantizeLinear", 2, "output_dtype"},
    {"com.microsoft.QuantizeLinear", 2},
    {"Shape", NO_OPERAND},
    {"Size", NO_OPERAND},
    {"DequantizeLinear", NO_OPERAND},
    {"com.microsoft.DequantizeLinear", NO_OPERAND},
    {"com.microsoft.GatherBlockQuantized", NO_OPERAND},
};

static const struct int4_rule *find_rule(const char *op_type) {
    for (int i = 0; i < COUNT_OF(rules); i++)
        if (strcmp(rules[i].op_type, op_type) == 0)
            return &rules[i];
    return NULL;
}

static bool produces_int4(const struct model_op *op, const struct int4_rule *rule) {
    int index = rule->type_operand;
    if (index != NO_OPERAND && index < op->inputs.count && op->inputs.items[index])
        return op->inputs.items[index]->is_int4;
    double code = rule->type_attribute ? op_get_number_attribute(op, rule->type_attribute, 0) : 0;
    return find_int4_storage(scalar_from_double(code, KILN_I32).integer, &(kiln_dtype){0});
}

static void reject_int4_values(struct model_op *op, model_values values, const char *role) {
    for (int i = 0; i < values.count && !op->unsupported_reason; i++)
        if (values.items[i] && values.items[i]->is_int4)
            op->unsupported_reason = scratch_format(
                "%s %d is int4 or uint4, which this op does not support: cast it to 8 bits", role,
                i);
}

void infer_int4_results(struct model_op *op) {
    const struct int4_rule *rule = find_rule(op->type);
    if (!rule)
        reject_int4_values(op, op->inputs, "operand");
    FOR_EACH (block, op->blocks)
        reject_int4_values(op, block->yields, "subgraph output");
    FOR_EACH (output, op->outputs)
        (*output)->is_int4 = rule && produces_int4(op, rule);
}

// ---- Conversion

bool has_int4_result(const struct conversion *c) {
    return c->op->outputs.count && c->op->outputs.items[0]->is_int4;
}

kiln_dtype get_storage_dtype(const struct conversion *c, const char *name,
                             kiln_dtype default_value) {
    kiln_dtype dtype = default_value;
    return find_int4_storage(get_int_attribute(c, name, 0), &dtype)
               ? dtype
               : get_dtype_attribute(c, name, default_value);
}

kiln_var cast_to_int4(const struct conversion *c, kiln_var x, kiln_dtype storage_dtype) {
    enum { MASK = 15, SIGN_BIT = 8 };
    int offset = storage_dtype == KILN_I8 ? SIGN_BIT : 0;
    x = apply_with_scalar(c, kiln_add, cast_to_dtype(c, x, KILN_I64), offset);
    x = apply_with_scalar(c, kiln_primitive_bitwise_and, x, MASK);
    return kiln_cast(c->p, apply_with_scalar(c, kiln_add, x, -offset), storage_dtype);
}
