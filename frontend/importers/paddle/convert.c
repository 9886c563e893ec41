#include "frontend/importers/paddle/convert.h"

#include "frontend/importers/paddle/casts.h"
#include "frontend/importers/paddle/graph.h"
#include "frontend/importers/paddle/types.h"

#include <string.h>

const struct converter_family paddle_converter_families[] = {
    {"Elementwise", paddle_math_converters},
    {"Activations", paddle_activation_converters},
    {"Reductions and ordering", paddle_reduction_converters},
    {"Matrix products", paddle_matmul_converters},
    {"Diagonals and inverses", paddle_matrix_converters},
    {"New tensors", paddle_creation_converters},
    {"Random tensors", paddle_random_converters},
    {"Shapes and tuples", paddle_shape_converters},
    {"Slices and padding", paddle_slice_converters},
    {"Indexing by data", paddle_index_converters},
    {"Convolution and pooling", paddle_window_converters},
    {"Normalisation and dropout", paddle_norm_converters},
    {"Resampling", paddle_resize_converters},
    {"Losses", paddle_loss_converters},
    {"Losses of sequences", paddle_sequence_loss_converters},
    {"Detection", paddle_detection_converters},
    {"Priors and box decoding", paddle_box_converters},
    {"Recurrent layers", paddle_rnn_converters},
    {"Signals", paddle_signal_converters},
    {"Quantisation", paddle_quantisation_converters},
    {"Arrays", paddle_array_converters},
    {0},
};

bool follows_paddle_2(const struct conversion *c) {
    return c->op->opset_version == PADDLE_2_OPS;
}

kiln_dtype get_declared_result_dtype(const struct conversion *c) {
    REQUIRE(c->op->outputs.count > 0, "it has no result");
    const struct model_value *result = c->op->outputs.items[0];
    if (!result->is_tensor)
        UNSUPPORTED("Kiln has no element type %s", format_declared_type(result));
    return result->dtype;
}

kiln_data_format paddle_get_data_format(const struct conversion *c) {
    enum { CHANNELS_FIRST = 6 };
    int choice = GET_ENUM_ATTRIBUTE(c, "data_format", "NCHW", "NC", "NCL", "NCW", "NCDHW",
                                    "AnyLayout", "NHWC", "NLC", "NWC", "NDHWC");
    return choice < CHANNELS_FIRST ? KILN_NCHW : KILN_NHWC;
}

kiln_dtype paddle_get_dtype_attribute(const struct conversion *c, const char *name) {
    const char *dtype_name = get_string_attribute(c, name, NULL);
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (strcmp(dtype_name, paddle_dtypes[i].name) == 0)
            return paddle_dtypes[i].dtype;
    UNSUPPORTED("Kiln has no element type %s, which is its %s", quote_name(dtype_name), name);
}

int get_first_spatial_axis(const struct conversion *c) {
    return paddle_get_data_format(c) == KILN_NCHW ? 2 : 1;
}

kiln_var build_constant_from_attributes(const struct conversion *c, kiln_dtype dtype) {
    const struct model_attribute *values = find_attribute(c, "values");
    REQUIRE(values, "its attribute values is missing");
    kiln_dims shape = get_dims_attribute(c, "shape");
    const struct model_value *exact = values->tensor;
    if (exact && dtype == KILN_I64)
        return reshape_exact(c, kiln_constant(c->p, dtype, exact->shape, exact->data), shape);
    kiln_dtype staging_dtype = get_staging_dtype(dtype);
    return cast_tensor(c, build_constant(c, staging_dtype, shape, values->numbers, values->count),
                       dtype);
}

kiln_var transpose_to_nchw(const struct conversion *c, kiln_var x) {
    return paddle_get_data_format(c) == KILN_NCHW ? x : move_axis(c, x, -1, 1);
}

kiln_var transpose_from_nchw(const struct conversion *c, kiln_var x) {
    return paddle_get_data_format(c) == KILN_NCHW ? x : move_axis(c, x, 1, -1);
}
