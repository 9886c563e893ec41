#include "frontend/importers/tensorflow/ops_complex.h"

#include "frontend/importers/common/fourier.h"
#include "frontend/importers/tensorflow/convert.h"
#include "frontend/importers/tensorflow/values.h"

#include <string.h>

struct complex_parts {
    kiln_var real, imaginary;
};

static struct complex_parts get_operand_parts(const struct conversion *c, int index) {
    kiln_var x = get_complex_operand(c, index);
    return (struct complex_parts){select_index(c, x, -1, 0), select_index(c, x, -1, 1)};
}

static kiln_var set_result_parts(const struct conversion *c, kiln_var real, kiln_var imaginary) {
    return set_complex_result(c, kiln_stack(c->p, (kiln_var[]){real, imaginary}, 2, -1));
}

// ---- Ops that act on each part separately

static bool has_complex_operand_at(const struct model_op *op, int index) {
    if (find_choice_index("Add|AddV2|AddN|Sub|Pack", op->original_type) >= 0)
        return true;
    if (find_choice_index("Select|SelectV2", op->original_type) >= 0)
        return index > 0;
    if (strcmp(op->original_type, "ConcatV2") == 0)
        return index < op->inputs.count - 1;
    return index == 0 || (index == 2 && strcmp(op->original_type, "PadV2") == 0);
}

/// Applies the real op to `part` of each complex operand: REAL_PART or IMAGINARY_PART.
static kiln_var apply_to_part(const struct conversion *c, int part) {
    struct model_op op = {c->op->original_type, c->op->name};
    op.attributes = c->op->attributes;
    for (int i = 0; i < c->op->inputs.count; i++) {
        kiln_var operand = has_complex_operand_at(c->op, i)
                               ? select_index(c, get_complex_operand(c, i), -1, part)
                               : get_operand(c, i);
        PUSH(get_scratch_arena(), op.inputs,
             value_create((struct model_value){"?", .var = operand}));
    }
    // Some converters set their result instead of returning it.
    PUSH(get_scratch_arena(), op.outputs, value_create((struct model_value){"?", .is_live = true}));
    kiln_var result = convert_substitute_op(c, &op);
    return result.id ? result : op.outputs.items[0]->var;
}

static kiln_var convert_linear_op(const struct conversion *c) {
    kiln_var real = apply_to_part(c, REAL_PART);
    return set_result_parts(c, real, apply_to_part(c, IMAGINARY_PART));
}

static kiln_var convert_squeeze(const struct conversion *c) {
    if (!get_dims_attribute_or(c, "squeeze_dims", KILN_NO_DIMS).count)
        UNSUPPORTED("its squeeze_dims is empty, but must list the axes of a complex operand");
    return convert_linear_op(c);
}

static kiln_var convert_shape_query(const struct conversion *c) {
    return apply_to_part(c, REAL_PART);
}

// ---- Arithmetic

static struct complex_parts multiply_parts(kiln_program *p, struct complex_parts x,
                                           struct complex_parts y) {
    kiln_var real = kiln_primitive_subtract(p, kiln_multiply(p, x.real, y.real),
                                            kiln_multiply(p, x.imaginary, y.imaginary));
    return (struct complex_parts){real, kiln_add(p, kiln_multiply(p, x.real, y.imaginary),
                                                 kiln_multiply(p, x.imaginary, y.real))};
}

static kiln_var convert_product(const struct conversion *c) {
    struct complex_parts x = get_operand_parts(c, 0);
    struct complex_parts product = multiply_parts(c->p, x, get_operand_parts(c, 1));
    return set_result_parts(c, product.real, product.imaginary);
}

/// x * conj(y) / |y|^2, where conj(y) is first scaled so that the square does not overflow.
static kiln_var convert_quotient(const struct conversion *c) {
    kiln_program *p = c->p;
    struct complex_parts x = get_operand_parts(c, 0), y = get_operand_parts(c, 1);
    kiln_var scale =
        kiln_primitive_max(p, kiln_primitive_abs(p, y.real), kiln_primitive_abs(p, y.imaginary));
    struct complex_parts conjugate = {
        kiln_primitive_divide(p, y.real, scale),
        kiln_primitive_divide(p, kiln_primitive_negative(p, y.imaginary), scale)};
    struct complex_parts numerator = multiply_parts(p, x, conjugate);
    kiln_var denominator = multiply_parts(p, y, conjugate).real;
    return set_result_parts(c, kiln_primitive_divide(p, numerator.real, denominator),
                            kiln_primitive_divide(p, numerator.imaginary, denominator));
}

static kiln_var convert_exponential(const struct conversion *c) {
    kiln_program *p = c->p;
    struct complex_parts x = get_operand_parts(c, 0);
    kiln_var magnitude = kiln_primitive_exp(p, x.real);
    return set_result_parts(c, kiln_multiply(p, magnitude, kiln_primitive_cos(p, x.imaginary)),
                            kiln_multiply(p, magnitude, kiln_primitive_sin(p, x.imaginary)));
}

static kiln_var convert_conjugate(const struct conversion *c) {
    return set_complex_result(c, build_conjugate(c, get_complex_operand(c, 0)));
}

// ---- Constants and casts

static kiln_var convert_constant(const struct conversion *c) {
    return set_complex_result(c, get_operand(c, 0));
}

static bool has_complex_attribute(const struct conversion *c, const char *name) {
    return find_choice_index("complex64|complex128", get_string_attribute(c, name, NULL)) >= 0;
}

/// A cast to a real type discards the imaginary part.
static kiln_var convert_cast(const struct conversion *c) {
    const char *type = get_string_attribute(c, "DstT", NULL);
    if (get_bool_attribute(c, "Truncate", false) || strcmp(type, "bool") == 0)
        UNSUPPORTED("its Truncate is true or its DstT is bool, which Kiln does not support for a "
                    "complex type");
    if (!has_complex_attribute(c, "DstT"))
        return apply_to_part(c, REAL_PART);
    kiln_dtype dtype = strcmp(type, "complex64") == 0 ? KILN_F32 : KILN_F64;
    if (has_complex_attribute(c, "SrcT"))
        return set_complex_result(c, cast_to_dtype(c, get_complex_operand(c, 0), dtype));
    kiln_var real = cast_to_dtype(c, get_operand(c, 0), dtype);
    return set_result_parts(c, real,
                            build_broadcast(c, build_scalar(c, dtype, 0), get_var_shape(c, real)));
}

// ---- Dispatch

static const struct complex_converter {
    const char *types; ///< Separated by '|'.
    kiln_var (*convert)(const struct conversion *c);
} complex_converters[] = {
    {"Add|AddV2|AddN|Sub|Neg|Sum|Mean|ZerosLike|Select|SelectV2|Reshape|ExpandDims|Transpose|"
     "ReverseV2|BroadcastTo|Tile|Slice|StridedSlice|GatherV2|Pad|PadV2|ConcatV2|Pack",
     convert_linear_op},
    {"Squeeze", convert_squeeze},
    {"Shape|Size|Rank", convert_shape_query},
    {"Mul", convert_product},
    {"RealDiv|Div", convert_quotient},
    {"Exp", convert_exponential},
    {"Conj", convert_conjugate},
    {"Const", convert_constant},
    {"Cast", convert_cast},
};

static const struct complex_converter *find_complex_converter(const char *type) {
    for (int i = 0; i < COUNT_OF(complex_converters); i++)
        if (find_choice_index(complex_converters[i].types, type) >= 0)
            return &complex_converters[i];
    return NULL;
}

bool tf_node_is_complex_op(const struct tf_node *node) {
    static const char *const attributes[] = {"T", "Tparams", "SrcT", "DstT"};
    const Tf__Tensor *tensor = tf_node_get_attribute(node->def, "value")->tensor;
    // A SavedModel omits the T of Conj if it is the default, complex64.
    bool is_complex = tensor ? tf_is_complex_type(tensor->type) : tf_node_has_type(node, "Conj");
    for (int i = 0; i < COUNT_OF(attributes) && !tensor; i++)
        is_complex |= tf_is_complex_type(tf_node_get_attribute(node->def, attributes[i])->type);
    return is_complex && find_complex_converter(node->def->type);
}

kiln_var convert_complex_op(const struct conversion *c) {
    const char *type = c->op->original_type;
    const struct complex_converter *converter = type ? find_complex_converter(type) : NULL;
    REQUIRE(converter, "the op type %s is internal to Kiln", c->op->type);
    return converter->convert(c);
}
