// Small layers with random weights, and an input for them.
#pragma once

#include "tests/support/run.h"

static inline kiln_var build_batchnorm(kiln_program *p, kiln_var x) {
    kiln_dims channels = KILN_SHAPE(kiln_var_shape(p, x).at[1]);
    kiln_var scale = add_random_weights(p, channels), bias = add_random_weights(p, channels),
             mean = add_random_weights(p, channels);
    return kiln_batchnorm(p, x, scale, bias, mean, add_tensor_constant(p, F32(channels, 0.5, 2, 1)),
                          1e-5, KILN_NCHW);
}

static inline kiln_var build_conv(kiln_program *p, kiln_var x, int output_channels,
                                  int kernel_size) {
    kiln_var filter = add_random_weights(
        p, KILN_SHAPE(output_channels, kiln_var_shape(p, x).at[1], kernel_size, kernel_size));
    return kiln_conv2d(
        p, x, filter, &(kiln_conv_options){.padding = KILN_DIMS(kernel_size / 2, kernel_size / 2)});
}

static inline kiln_tensor make_random_image(int channels) {
    return tensor_random(KILN_F32, KILN_SHAPE(2, channels, 9, 7));
}
