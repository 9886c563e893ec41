"""Single layers, including odd-sized and skinny ones, each as a separate model."""

from functools import partial
from pathlib import Path

import numpy as np

from bench import Array
from bench.zoo import Model, save_layer

MATMUL_SIZES = [
    (1, 1024, 1024),
    (4, 4096, 1000),
    (17, 333, 129),
    (128, 768, 3072),
    (128, 3072, 768),
    (1000, 1000, 1000),
    (4096, 512, 7),
    (5000, 9, 200),
    (3136, 64, 24),
]
"""(M, K, N) of an M x K by K x N product."""

CONVOLUTION_SIZES = [
    (3, 64, 224, 7, 2, 1),
    (64, 64, 56, 3, 1, 1),
    (256, 256, 14, 3, 1, 1),
    (512, 512, 7, 3, 1, 1),
    (37, 53, 45, 3, 1, 1),
    (128, 128, 56, 3, 2, 1),
    (48, 6, 99, 5, 1, 1),
    (256, 1024, 14, 1, 1, 1),
    (256, 256, 28, 3, 1, 32),
    (144, 144, 56, 3, 1, 144),
    (200, 200, 31, 5, 2, 200),
]
"""Input channels, output channels, image size, kernel size, stride and group count."""


def make_random_input(batch: int, shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(0).standard_normal((batch, *shape), np.float32)


def save_seeded_layer(
    class_name: str,
    layer_arguments: tuple[int, ...],
    shape: tuple[int, ...],
    directory: Path,
    _published_directory: Path | None,
) -> None:
    import paddle

    paddle.seed(0)
    save_layer(getattr(paddle.nn, class_name)(*layer_arguments), directory, (1, *shape))


def define_layer(
    name: str, class_name: str, layer_arguments: tuple[int, ...], shape: tuple[int, ...]
) -> Model:
    return Model(
        name,
        partial(save_seeded_layer, class_name, layer_arguments, shape),
        shape,
        sample_input=make_random_input,
    )


def define_convolution(
    input_channels: int,
    output_channels: int,
    image_size: int,
    kernel_size: int,
    stride: int,
    groups: int,
) -> Model:
    name = f"conv {kernel_size}x{kernel_size}, {input_channels} to {output_channels}"
    name += f", {image_size}x{image_size}"
    name += f", stride {stride}" * (stride > 1) + f", {groups} groups" * (groups > 1)
    layer_arguments = (
        input_channels,
        output_channels,
        kernel_size,
        stride,
        kernel_size // 2,
        1,
        groups,
    )
    return define_layer(name, "Conv2D", layer_arguments, (input_channels, image_size, image_size))


LAYERS = [
    *(
        define_layer(f"matmul {m}x{k} by {k}x{n}", "Linear", (k, n), (m, k))
        for m, k, n in MATMUL_SIZES
    ),
    *(define_convolution(*sizes) for sizes in CONVOLUTION_SIZES),
]
