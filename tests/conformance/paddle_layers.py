"""Small Paddle models over each op's attributes.

Run as a module, this rewrites the fixtures of ./dev test: the models in FIXTURE_MODELS, each with
an input and Paddle's output.
"""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional

from bench import compute_relative_error
from tests.conformance.command import check_errors, run_single_input

FIXTURES = Path(__file__).parent.parent / "frontend" / "paddle"


class Function(nn.Layer):
    """A function of the input and of some layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.LayerList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def build_batch_norm(channels, **options):
    layer = nn.BatchNorm2D(channels, **options)
    for parameter in (layer.weight, layer.bias, layer._mean, layer._variance):
        parameter.set_value(paddle.uniform([channels], min=0.5, max=1.5))
    return layer


def build_residual():
    def apply_block(x, first, second):
        y = first(x)
        return functional.relu(second(y) + y)

    return nn.Sequential(
        Function(
            apply_block,
            nn.Sequential(
                nn.Conv2D(3, 8, 5, 2, 2), build_batch_norm(8), nn.ReLU(), nn.MaxPool2D(3, 2, 1)
            ),
            nn.Sequential(nn.Conv2D(8, 8, 3, padding=1, bias_attr=False), build_batch_norm(8)),
        ),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Linear(8, 5),
    )


def build_mobile():
    gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(20, 20, 1), nn.Hardsigmoid())
    return nn.Sequential(
        nn.Conv2D(3, 20, 1),
        nn.ReLU6(),
        nn.Conv2D(20, 20, 5, 2, 2, groups=20),
        build_batch_norm(20),
        nn.Hardswish(),
        Function(lambda x, gate: x * gate(x), gate),
        nn.Conv2D(20, 6, 1),
        nn.Dropout(0.25, mode="downscale_in_infer"),
        nn.Softmax(axis=1),
    )


def build_branches():
    return Function(
        lambda x, *layers: (
            paddle.concat([layer(x) for layer in layers], 1).transpose([0, 2, 1, 3]).mean(-1)
        ),
        nn.Conv2D(3, 6, (3, 2), padding=[2, 0, 0, 2], dilation=(1, 2), groups=3),
        nn.Sequential(nn.Conv2D(3, 4, 2, padding="SAME"), nn.Silu()),
        nn.AvgPool2D(3, 1, 1, exclusive=False),
    )


FIXTURE_MODELS = {"residual": build_residual, "mobile": build_mobile, "branches": build_branches}


def list_cases():
    """Yields (name, function that builds the layer, input shape)."""
    for name, build_layer in FIXTURE_MODELS.items():
        yield name, build_layer, (2, 3, 13, 11)
    paddings = (0, (2, 1), [1, 0, 0, 2], "SAME", "VALID")
    for padding, (stride, dilation), groups in itertools.product(
        paddings, ((1, 2), ((2, 3), 1)), (1, 2, 6)
    ):
        build_layer = partial(nn.Conv2D, 6, 18, (3, 2), stride, padding, dilation, groups)
        yield f"conv2d {padding} stride {stride} groups {groups}", build_layer, (2, 6, 11, 14)
    yield "conv2d NHWC", partial(nn.Conv2D, 5, 7, 3, 2, 1, data_format="NHWC"), (2, 9, 8, 5)
    yield "batch_norm NHWC", partial(build_batch_norm, 5, data_format="NHWC"), (2, 9, 8, 5)
    for pool, padding, ceil in itertools.product(
        (nn.MaxPool2D, nn.AvgPool2D), (0, 1, "SAME"), (False, True)
    ):
        build_layer = partial(pool, (3, 4), 2, padding, ceil_mode=ceil)
        yield f"{pool.__name__} {padding} ceil {ceil}", build_layer, (2, 3, 12, 15)
    yield "adaptive pool", partial(nn.AdaptiveAvgPool2D, (5, 3)), (2, 3, 12, 10)
    for reduce, axis in itertools.product(
        (paddle.sum, paddle.mean, paddle.max, paddle.min, paddle.prod), (1, [0, -1], None)
    ):
        yield (
            f"{reduce.__name__} over {axis}",
            partial(Function, partial(reduce, axis=axis)),
            (2, 3, 5),
        )


def export_layer(build_layer, shape, directory, dynamic_axes):
    """Saves a model, and returns an input and Paddle's output for it."""
    paddle.seed(0)
    layer = build_layer()
    layer.eval()
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    y = layer(paddle.to_tensor(x)).numpy()
    sizes = [None if axis in dynamic_axes else size for axis, size in enumerate(shape)]
    paddle.jit.save(
        layer, f"{directory}/inference", [paddle.static.InputSpec(sizes, "float32", "x")]
    )
    return x, y


def check_layer(build_layer, shape):
    errors = []
    for dynamic_axes in ((), (0, 2)):
        with tempfile.TemporaryDirectory() as directory:
            x, y = export_layer(build_layer, shape, directory, dynamic_axes)
            errors.append(compute_relative_error(run_single_input(directory, x)[0], y))
    return check_errors(errors)


def list_checks():
    for name, build_layer, shape in list_cases():
        yield name, partial(check_layer, build_layer, shape)


if __name__ == "__main__":
    for name, build_layer, shape in itertools.islice(list_cases(), len(FIXTURE_MODELS)):
        x, y = export_layer(build_layer, shape, FIXTURES / name, dynamic_axes=(0, 2, 3))
        np.save(FIXTURES / name / "x.npy", x)
        np.save(FIXTURES / name / "y.npy", y)
