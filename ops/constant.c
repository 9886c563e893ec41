// Ops with no operands.
#include "base/text.h"
#include "ops/compose.h"
#include "ops/indices.h"
#include "ops/op.h"

#include <errno.h>
#include <stdlib.h>

static struct node *lower_constant(const struct lowering *l) {
    const kiln_tensor *tensor = lowering_get_attribute(l, "value")->as.tensor;
    struct shape shape = shape_from_dims(tensor->shape.at, tensor->shape.count);
    return l->blob ? graph_add_blob_constant(l->graph, tensor->dtype, &shape, l->blob)
                   : graph_add_constant(l->graph, tensor->dtype, &shape, tensor->data);
}

static scalar parse_value(const char *text, kiln_dtype dtype) {
    char *end = NULL;
    errno = 0;
    scalar value = {.integer = strtoll(text, &end, 10)};
    if (dtype == KILN_I64 && errno == 0 && *end == '\0')
        return value;
    REQUIRE(parse_double(text, &value.floating), "str_value is %s, which is not a number",
            quote_name(text));
    return scalar_cast(value, KILN_F64, dtype);
}

static struct node *lower_fill_constant(const struct lowering *l) {
    kiln_dtype dtype = lowering_get_attribute(l, "dtype")->as.dtype;
    const char *text = lowering_get_attribute(l, "str_value")->as.string;
    struct shape shape = lowering_get_shape(l, "shape", "an entry of shape cannot be negative");
    return graph_add_splat(
        l->graph, dtype, &shape,
        *text ? parse_value(text, dtype)
              : scalar_from_double(lowering_get_attribute(l, "value")->as.real, dtype));
}

static struct node *lower_parameter(const struct lowering *l) {
    const kiln_tensor *tensor = lowering_get_attribute(l, "value")->as.tensor;
    struct shape shape = shape_from_dims(tensor->shape.at, tensor->shape.count);
    return graph_add_parameter(l->graph, tensor->dtype, &shape, tensor->data);
}

static struct node *lower_scalar(const struct lowering *l) {
    kiln_dtype dtype = lowering_get_attribute(l, "dtype")->as.dtype;
    double value =
        require_representable(lowering_get_attribute(l, "value")->as.real, dtype, "value");
    return graph_add_splat(l->graph, dtype, &(struct shape){0}, scalar_from_double(value, dtype));
}

static struct node *lower_arange(const struct lowering *l) {
    struct graph *graph = l->graph;
    kiln_dtype dtype = lowering_get_attribute(l, "dtype")->as.dtype;
    REQUIRE(dtype_is_in(dtype, NUMERIC_TYPES), "dtype is %s, but must be %s: use cast",
            kiln_dtype_name(dtype), format_dtype_set(NUMERIC_TYPES));
    struct shape shape = {
        1,
        {require_non_negative_size(graph, lowering_get_attribute(l, "count")->as.integer,
                                   "count cannot be negative")}};
    double start = lowering_get_attribute(l, "start")->as.real,
           step = lowering_get_attribute(l, "step")->as.real;
    // Computed in a 64-bit type, so that each element is rounded or wrapped only once.
    kiln_dtype wide_dtype = dtype_is_floating(dtype) ? KILN_F64 : KILN_I64;
    struct node *x = compose_iota(graph, start == 0 && step == 1 ? dtype : wide_dtype, &shape, 0);
    if (step != 1)
        x = compose_with_scalar(graph, ELEMENTWISE_MUL, x,
                                require_representable(step, wide_dtype, "step"));
    if (start != 0)
        x = compose_with_scalar(graph, ELEMENTWISE_ADD, x,
                                require_representable(start, wide_dtype, "start"));
    return graph_cast(graph, x, dtype);
}

static struct node *lower_dims_tensor(const struct lowering *l) {
    kiln_ints list = lowering_get_attribute(l, "values")->as.ints;
    kiln_dtype dtype = lowering_get_attribute(l, "dtype")->as.dtype;
    if (list.count == 0)
        return graph_add_splat(l->graph, dtype, &(struct shape){1, {0}}, (scalar){0});
    struct node **elements = NEW_ARRAY(get_scratch_arena(), struct node *, list.count);
    for (int i = 0; i < list.count; i++)
        elements[i] = graph_add_index(l->graph, dtype, &(struct shape){1, {1}}, list.at[i]);
    return graph_concat(l->graph, elements, list.count, 0);
}

const struct op constant_ops[] = {
    {"constant", 0, 0, lower_constant, ATTRIBUTES(REQUIRED("value", TENSOR))},
    {"fill_constant", 0, 0, lower_fill_constant,
     ATTRIBUTES(REQUIRED("dtype", DTYPE), REQUIRED("shape", INTS),
                OPTIONAL("value", REAL, .real = 0), OPTIONAL("str_value", STRING, .string = ""))},
    {"primitive_const_scalar", 0, 0, lower_scalar,
     ATTRIBUTES(REQUIRED("dtype", DTYPE), REQUIRED("value", REAL))},
    {"parameter", 0, 0, lower_parameter,
     ATTRIBUTES(REQUIRED("name", STRING), REQUIRED("value", TENSOR))},
    {"arange", 0, 0, lower_arange,
     ATTRIBUTES(REQUIRED("dtype", DTYPE), REQUIRED("count", INT),
                OPTIONAL("start", REAL, .real = 0), OPTIONAL("step", REAL, .real = 1)),
     .doc = "start, start + step, and so on: `count` elements."},
    {"dims_tensor", 0, 0, lower_dims_tensor,
     ATTRIBUTES(REQUIRED("dtype", DTYPE), REQUIRED("values", INTS)),
     .doc = "A vector of sizes, which may be dynamic. It gives a shape as a tensor."},
    {0},
};
