#include "ops/op.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

static const struct op *const categories[] = {
    constant_ops,     unary_ops,       binary_ops,
    activation_ops,   reduction_ops,   normalisation_ops,
    shape_ops,        slicing_ops,     padding_ops,
    layout_ops,       gather_ops,      scatter_ops,
    cumsum_ops,       topk_ops,        matmul_ops,
    quantization_ops, convolution_ops, transposed_convolution_ops,
    pooling_ops,      resize_ops,      roi_pooling_ops,
    control_ops,      data_size_ops,   suppression_ops,
    assertion_ops,    bitcast_ops,     random_ops,
    fourier_ops,
};

const struct op *op_get_by_index(int index) {
    for (int category = 0; category < COUNT_OF(categories); category++)
        for (const struct op *op = categories[category]; op->name; op++)
            if (index-- == 0)
                return op;
    return NULL;
}

const struct op *op_find(const char *name) {
    for (int category = 0; category < COUNT_OF(categories); category++)
        for (const struct op *op = categories[category]; op->name; op++)
            if (op->name[0] == name[0] && strcmp(op->name, name) == 0)
                return op;
    fail(KILN_INVALID, "unknown op %s", quote_name(name));
}

int op_count_attributes(const struct op *op) {
    int count = 0;
    while (op->attributes && op->attributes[count].default_value.name)
        count++;
    return count;
}

const char *format_dtype_set(unsigned types) {
    struct text text = text_create(get_scratch_arena());
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (dtype_is_in(dtype, types))
            text_append(&text, "%s%s",
                        !text.length          ? ""
                        : types >> dtype == 1 ? " or "
                                              : ", ",
                        kiln_dtype_name(dtype));
    return text.chars;
}

static void check_operand_count(const struct op *op, int count) {
    if (op->arity == VARIADIC)
        REQUIRE(count > 0, "expected at least 1 operand, but got %d", count);
    else if (op->optional_operand_count)
        REQUIRE(count >= op->arity && count - op->arity <= op->optional_operand_count,
                "expected %d to %d operands, but got %d", op->arity,
                op->arity + op->optional_operand_count, count);
    else
        REQUIRE(count == op->arity, "expected %d operand%s, but got %d", op->arity,
                op->arity == 1 ? "" : "s", count);
}

void op_lower(const struct lowering *l) {
    const struct op *op = l->op;
    check_operand_count(op, l->operand_count);
    const struct node *first_operand = NULL;
    for (int i = 0; op->types && i < l->operand_count; i++) {
        kiln_dtype dtype = l->operands[i]->dtype;
        if (op->operand_constraints && op->operand_constraints[i] != 'x') {
            unsigned types = op->operand_constraints[i] == 'b' ? BOOL_TYPES : INTEGER_TYPES;
            REQUIRE(dtype_is_in(dtype, types), "operand %d is %s, but must be %s: use cast", i,
                    kiln_dtype_name(dtype), format_dtype_set(types));
            continue;
        }
        first_operand = first_operand ? first_operand : l->operands[i];
        REQUIRE(dtype == first_operand->dtype,
                "operand %d is %s, but must have the dtype of the earlier operands, %s: use cast",
                i, kiln_dtype_name(dtype), kiln_dtype_name(first_operand->dtype));
        REQUIRE(dtype_is_in(dtype, op->types), "operand %d is %s, but must be %s: use cast", i,
                kiln_dtype_name(dtype), format_dtype_set(op->types));
    }
    struct node *last_result = op->lower(l);
    if (last_result)
        lowering_add_result(l, last_result);
}

void lowering_add_result(const struct lowering *l, struct node *result) {
    PUSH(get_scratch_arena(), *l->results, result);
}

// ---- Attributes

int op_get_attribute_index(const struct op *op, const char *name) {
    for (int index = 0; op->attributes && op->attributes[index].default_value.name; index++)
        if (strcmp(op->attributes[index].default_value.name, name) == 0)
            return index;
    fail(KILN_INVALID, "%s has no attribute %s", op->name, quote_name(name));
}

const kiln_attribute *lowering_get_attribute(const struct lowering *l, const char *name) {
    return &l->attributes[op_get_attribute_index(l->op, name)];
}

int64_t require_constant_dim(dim value, const char *name) {
    REQUIRE(dim_is_constant(value), "%s cannot be dynamic, but got %s", name, dim_format(value));
    return value;
}

int64_t lowering_get_integer(const struct lowering *l, const char *name) {
    return require_constant_dim(lowering_get_attribute(l, name)->as.integer, name);
}

int lowering_get_choice(const struct lowering *l, const char *name) {
    int index = op_get_attribute_index(l->op, name);
    return find_choice_index(l->op->attributes[index].choices, l->attributes[index].as.string);
}

const char *lowering_get_symbol_name(const struct lowering *l, int index) {
    return format_symbol_name(lowering_get_attribute(l, "symbol")->as.string, index);
}

int normalize_op_axis(dim axis, int rank, const char *name) {
    require_constant_dim(axis, name);
    REQUIRE(axis >= -rank && axis < rank,
            "axis %" PRId64 " is out of range for rank %d, in attribute %s", axis, rank, name);
    return (int)(axis < 0 ? axis + rank : axis);
}

int lowering_get_axis(const struct lowering *l, const char *name, int rank) {
    return normalize_op_axis(lowering_get_attribute(l, name)->as.integer, rank, name);
}

index_var_set lowering_get_axes(const struct lowering *l, const char *name, int rank) {
    kiln_ints list = lowering_get_attribute(l, name)->as.ints;
    index_var_set axes = 0;
    for (int i = 0; i < list.count; i++) {
        int axis = normalize_op_axis(list.at[i], rank, name);
        REQUIRE(!(axes & INDEX_VAR_BIT(axis)), "axis %d appears twice in %s", axis, name);
        axes |= INDEX_VAR_BIT(axis);
    }
    return axes;
}

dim require_non_negative_size(struct graph *graph, dim size, const char *rule) {
    graph_add_check(graph, SIZE_AT_MOST, 0, size, rule);
    return dim_max(size, 0);
}

struct shape lowering_get_shape(const struct lowering *l, const char *name, const char *rule) {
    kiln_ints list = lowering_get_attribute(l, name)->as.ints;
    struct shape shape = shape_from_dims(list.at, list.count);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = require_non_negative_size(l->graph, shape.dims[axis], rule);
    return shape;
}

void require_rank(const struct node *x, int rank, const char *name) {
    REQUIRE(x->shape.rank == rank, "%s must have rank %d, not %d", name, rank, x->shape.rank);
}
