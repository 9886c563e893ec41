// Quantisation: conversions between f32 and scaled integers.
#include "hlir/int4.h"
#include "ops/compose.h"

#include <inttypes.h>

enum { QUANTIZED_TYPES = BYTE_TYPES | 1 << KILN_I16 };
enum { X, SCALE, ZERO_POINT };

static void require_operand_type(const struct lowering *l, int operand, const char *name,
                                 unsigned types) {
    kiln_dtype dtype = l->operands[operand]->dtype;
    REQUIRE(dtype_is_in(dtype, types), "%s is %s, but must be %s: use cast", name,
            kiln_dtype_name(dtype), format_dtype_set(types));
}

static struct node *broadcast_blocks(struct graph *graph, struct node *parameter,
                                     const struct shape *shape, int axis, int64_t block_size) {
    struct shape block_shape = *shape, index = shape_make_identity_index(graph->dim_pool, shape);
    block_shape.dims[axis] = dim_ceil_div(shape->dims[axis], block_size);
    index.dims[axis] = dim_div(index.dims[axis], block_size);
    parameter = conform_to_shape(graph, parameter, &block_shape,
                                 "with a block_size, scale and zero_point must have the shape of "
                                 "x, except for ceil(size / block_size) along axis");
    return graph_add_view(graph, parameter, shape, &index);
}

/// Returns `operand`, a scale or a zero point, with the shape of x.
static struct node *broadcast_parameter(const struct lowering *l, int operand, int64_t block_size) {
    struct node *x = l->operands[X], *parameter = l->operands[operand];
    REQUIRE(block_size >= 0, "block_size is %" PRId64 ", but cannot be negative", block_size);
    if (shape_count_elements(&parameter->shape) == 1)
        return graph_broadcast(l->graph, graph_reshape(l->graph, parameter, &(struct shape){0}),
                               &x->shape);
    if (block_size == 0 && parameter->shape.rank > 1)
        return broadcast_to_shape(l->graph, parameter, &x->shape, NULL);
    int axis = lowering_get_axis(l, "axis", x->shape.rank);
    if (block_size)
        return broadcast_blocks(l->graph, parameter, &x->shape, axis, block_size);
    // The vector's size may be dynamic, and 1 at run time.
    return broadcast_to_shape(l->graph, parameter, &x->shape, &axis);
}

static struct node *lower_quantize(const struct lowering *l) {
    require_operand_type(l, X, "x", 1 << KILN_F32);
    require_operand_type(l, SCALE, "scale", 1 << KILN_F32);
    require_operand_type(l, ZERO_POINT, "zero_point", QUANTIZED_TYPES);
    kiln_dtype dtype = l->operands[ZERO_POINT]->dtype;
    int64_t block_size = lowering_get_integer(l, "block_size");
    bool is_int4 = lowering_get_attribute(l, "int4")->as.boolean;
    if (is_int4)
        require_operand_type(l, ZERO_POINT, "with int4, zero_point", BYTE_TYPES);
    struct node *scaled = graph_add_binary(l->graph, ELEMENTWISE_DIV, l->operands[X],
                                           broadcast_parameter(l, SCALE, block_size));
    struct node *quantized = graph_add_quantization(l->graph, ELEMENTWISE_QUANTIZE, scaled,
                                                    compose_full_like(l->graph, scaled, 1),
                                                    broadcast_parameter(l, ZERO_POINT, block_size));
    int lowest = int4_get_lowest(dtype);
    return is_int4 ? compose_clamp(l->graph, quantized, lowest, lowest + INT4_MASK) : quantized;
}

static struct node *lower_dequantize(const struct lowering *l) {
    require_operand_type(l, X, "x", QUANTIZED_TYPES | 1 << KILN_I32);
    require_operand_type(l, SCALE, "scale", 1 << KILN_F32);
    require_operand_type(l, ZERO_POINT, "zero_point", 1 << l->operands[X]->dtype);
    int64_t block_size = lowering_get_integer(l, "block_size");
    struct node *scale = broadcast_parameter(l, SCALE, block_size);
    return graph_add_quantization(l->graph, ELEMENTWISE_DEQUANTIZE, l->operands[X], scale,
                                  broadcast_parameter(l, ZERO_POINT, block_size));
}

static struct node *lower_requantize(const struct lowering *l) {
    require_operand_type(l, X, "x", 1 << KILN_I32);
    require_operand_type(l, SCALE, "multiplier", 1 << KILN_F32);
    require_operand_type(l, ZERO_POINT, "zero_point", QUANTIZED_TYPES);
    struct node *x = graph_cast(l->graph, l->operands[X], KILN_F32);
    struct node *multiplier = broadcast_parameter(l, SCALE, 0);
    bool rounds_first = lowering_get_attribute(l, "round_first")->as.boolean;
    return graph_add_quantization(l->graph,
                                  rounds_first ? ELEMENTWISE_QUANTIZE : ELEMENTWISE_REQUANTIZE, x,
                                  multiplier, broadcast_parameter(l, ZERO_POINT, 0));
}

static struct node *lower_unpack_int4(const struct lowering *l) {
    REQUIRE(l->operands[X]->shape.rank > 0, "x has rank 0, but must have rank 1 or more");
    return graph_unpack_int4(l->graph, l->operands[X]);
}

#define AXIS OPTIONAL("axis", INT, .integer = -1)
#define BLOCK_SIZE OPTIONAL("block_size", INT, .integer = 0)

const struct op quantization_ops[] = {
    {"quantize", 3, 0, lower_quantize,
     ATTRIBUTES(AXIS, BLOCK_SIZE, OPTIONAL("int4", BOOL, .boolean = false)),
     .operand_names = "x scale zero_point",
     .doc = "round_even(x / scale) + zero_point, saturated to the type of `zero_point` (i8, u8 or "
            "i16), or with `int4` to 4 bits of that signedness. x and `scale` are f32, and NaN "
            "gives the lowest value. The two parameters are shaped as for dequantize."},
    {"dequantize", 3, 0, lower_dequantize, ATTRIBUTES(AXIS, BLOCK_SIZE),
     .operand_names = "x scale zero_point",
     .doc = "(x - zero_point) * scale, in f32. x and `zero_point` are both i8, u8, i16 or i32. "
            "Each parameter has one element, or is a vector along `axis`, or broadcasts to x. "
            "With a `block_size`, it has one element, or the shape of x with one index for each "
            "block along `axis`."},
    {"requantize", 3, 0, lower_requantize,
     ATTRIBUTES(AXIS, OPTIONAL("round_first", BOOL, .boolean = false)),
     .operand_names = "x multiplier zero_point",
     .doc = "round_even(x * multiplier + zero_point), saturated to the type of `zero_point`. With "
            "`round_first`, the zero point is added after rounding, which changes only ties. The "
            "i32 x is converted to f32, and nothing else is rounded before the result. The two "
            "parameters are shaped as for dequantize."},
    {"unpack_int4", 1, BYTE_TYPES, lower_unpack_int4,
     .doc = "Each byte of x as two 4-bit integers, low half first, which doubles the last axis. "
            "They are signed if x is."},
    {0},
};
