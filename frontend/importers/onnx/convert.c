#include "frontend/importers/onnx/convert.h"

#include "frontend/importers/onnx/tensors.h"

const struct converter_family onnx_converter_families[] = {
    {"Elementwise", onnx_math_converters, true},
    {"Activations", onnx_activation_converters, true},
    {"Reductions, ordering and losses", onnx_reduction_converters, true},
    {"Normalisation and dropout", onnx_norm_converters, true},
    {"Matrix products", onnx_matmul_converters, true},
    {"Convolution and pooling", onnx_window_converters, true},
    {"Resampling", onnx_resize_converters, true},
    {"Types and shapes", onnx_shape_converters},
    {"Slices and padding", onnx_slice_converters},
    {"New tensors", onnx_creation_converters},
    {"Random tensors", onnx_random_converters},
    {"Indexing by data", onnx_index_converters},
    {"N-grams", onnx_ngram_converters},
    {"Quantisation", onnx_quantisation_converters},
    {"Integer products", onnx_integer_product_converters},
    {"Quantised forms of other ops", onnx_qlinear_converters},
    {"Weights quantised in blocks", onnx_block_quantisation_converters, true},
    {"Packed codes", onnx_packing_converters},
    {"Attention", onnx_attention_converters, true},
    {"Recurrent layers", onnx_rnn_converters, true},
    {"Signals", onnx_signal_converters, true},
    {"Detection", onnx_detection_converters, true},
    {"Loops, sequences and optionals", onnx_control_converters},
    {"ONNX Runtime's attention", onnx_contrib_attention_converters, true},
    {"ONNX Runtime's decoder layers", onnx_contrib_decoder_converters, true},
    {"ONNX Runtime's normalisation", onnx_contrib_norm_converters, true},
    {"ONNX Runtime's activations and fusions", onnx_contrib_fused_converters, true},
    {0},
};

kiln_dtype get_dtype_attribute(const struct conversion *c, const char *name,
                               kiln_dtype default_value) {
    int code = get_int_attribute(c, name, 0);
    return code ? get_dtype_by_name(onnx_get_type_name(code)) : default_value;
}

kiln_var cast_to_exact_float(const struct conversion *c, kiln_var x) {
    kiln_dtype dtype = kiln_var_dtype(c->p, x);
    if (dtype_is_floating(dtype))
        return x;
    return kiln_cast(c->p, x,
                     dtype_get_size(dtype) < dtype_get_size(KILN_F32) ? KILN_F32 : KILN_F64);
}
