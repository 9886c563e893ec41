#include "frontend/importers/tensorflow/convert.h"

const struct converter_family tensorflow_converter_families[] = {
    {"Elementwise and activations", tensorflow_math_converters, true},
    {"Reductions and ordering", tensorflow_reduction_converters, true},
    {"Products, windows and normalisation", tensorflow_layer_converters, true},
    {"Resizing", tensorflow_resize_converters, true},
    {"Recurrent cells", tensorflow_recurrent_converters, true},
    {"Fused by TensorFlow's optimisers", tensorflow_fused_converters, true},
    {"Segments and partitions", tensorflow_segment_converters, true},
    {"Searches and tables", tensorflow_search_converters, true},
    {"Diagonals", tensorflow_diagonal_converters},
    {"Types, shapes and new tensors", tensorflow_shape_converters},
    {"Random tensors", tensorflow_random_converters},
    {"Signals", tensorflow_signal_converters},
    {"Slices and padding", tensorflow_slice_converters},
    {"Indexing", tensorflow_index_converters},
    {"Detection", tensorflow_detection_converters, true},
    {"Quantisation", tensorflow_quantisation_converters},
    {"8-bit layers", tensorflow_quantized_layer_converters},
    {"Arrays and lists", tensorflow_array_converters},
    {"Assertions", tensorflow_assertion_converters},
    {0},
};

kiln_dtype tensorflow_get_dtype_attribute(const struct conversion *c, const char *name,
                                          const char *default_name) {
    return get_dtype_by_name(get_string_attribute(c, name, default_name));
}

kiln_data_format tensorflow_get_data_format(const struct conversion *c) {
    enum { CHANNELS_LAST = 2 };
    int choice = GET_ENUM_ATTRIBUTE(c, "data_format", "NHWC", "NDHWC", "NCHW", "NCDHW");
    return choice < CHANNELS_LAST ? KILN_NHWC : KILN_NCHW;
}

kiln_var tensorflow_apply_op(const struct conversion *c, const char *type, const kiln_var *operands,
                             int count) {
    struct model_op op = {type, c->op->name};
    op.attributes = c->op->attributes;
    for (int i = 0; i < count; i++)
        PUSH(get_scratch_arena(), op.inputs,
             value_create((struct model_value){"?", .var = operands[i]}));
    return convert_substitute_op(c, &op);
}
