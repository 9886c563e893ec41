// The functions of kiln/special_ops.h for convolution and pooling.
#include "frontend/program/builder/instruction_macros.h"

static const char *const padding_algorithms[] = {"EXPLICIT", "SAME", "SAME_LOWER", "VALID"};

/// A member of the options `o`, as the attribute of the same name.
#define OPTION_INTS(name) encode_ints_attribute(#name, &o.name)
#define PADDING_ALGORITHM CHOICE("padding_algorithm", o.padding_algorithm, padding_algorithms)
#define WINDOW OPTION_INTS(stride), OPTION_INTS(padding), OPTION_INTS(dilation), PADDING_ALGORITHM
#define GROUPS {"groups", KILN_ATTRIBUTE_INT, {.integer = o.groups}}

#define CONVOLUTION(op, ...)                                                                       \
    kiln_var kiln_##op(kiln_program *p, kiln_var x, kiln_var filter,                               \
                       const kiln_conv_options *options) {                                         \
        kiln_conv_options o = options ? *options : (kiln_conv_options){0};                         \
        return APPEND(OPERANDS(x, filter), ATTRIBUTES(WINDOW, __VA_ARGS__));                       \
    }

CONVOLUTION(conv1d, GROUPS, DATA_FORMAT(o.data_format))
CONVOLUTION(conv2d, GROUPS, DATA_FORMAT(o.data_format))
CONVOLUTION(conv3d, GROUPS, DATA_FORMAT(o.data_format))
CONVOLUTION(depthwise_conv2d, DATA_FORMAT(o.data_format))
CONVOLUTION(conv2d_nchwc, GROUPS)

#define TRANSPOSED(op)                                                                             \
    kiln_var kiln_##op(kiln_program *p, kiln_var x, kiln_var filter,                               \
                       const kiln_conv_options *options, kiln_dims output_padding) {               \
        kiln_conv_options o = options ? *options : (kiln_conv_options){0};                         \
        return APPEND(OPERANDS(x, filter),                                                         \
                      ATTRIBUTES(WINDOW, GROUPS, DATA_FORMAT(o.data_format),                       \
                                 INTS(output_padding)));                                           \
    }

TRANSPOSED(conv2d_transpose)
TRANSPOSED(conv3d_transpose)

static kiln_var append_pool(kiln_program *p, const char *op, kiln_var x,
                            const kiln_pool_options *options) {
    static const char *const pool_types[] = {"max", "avg"};
    kiln_pool_options o = options ? *options : (kiln_pool_options){0};
    bool ceil_mode = o.ceil_mode, exclusive = !o.inclusive, global_pooling = o.global_pooling,
         adaptive = o.adaptive;
    return kiln_append(
        p, &(kiln_instruction){op, OPERANDS(x),
                               ATTRIBUTES(CHOICE("pool_type", o.pool_type, pool_types),
                                          OPTION_INTS(kernel_size), OPTION_INTS(stride_size),
                                          OPTION_INTS(padding_size), PADDING_ALGORITHM,
                                          BOOL(ceil_mode), BOOL(exclusive), BOOL(global_pooling),
                                          BOOL(adaptive), DATA_FORMAT(o.data_format))});
}

kiln_var kiln_pool1d(kiln_program *p, kiln_var x, const kiln_pool_options *options) {
    return append_pool(p, "pool1d", x, options);
}

kiln_var kiln_pool2d(kiln_program *p, kiln_var x, const kiln_pool_options *options) {
    return append_pool(p, "pool2d", x, options);
}

kiln_var kiln_pool3d(kiln_program *p, kiln_var x, const kiln_pool_options *options) {
    return append_pool(p, "pool3d", x, options);
}
